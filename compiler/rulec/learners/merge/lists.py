"""Merging finished lists. No row loses its rule, so a row on which all the lists agree keeps its answer."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rulec.base import progress
from rulec.language.limits import MAX_LIST_RULES
from rulec.learners.merge.claims import Claim, RuleSet, expand, space_of
from rulec.learners.merge.conflicts import count_conflicts, enforce, find_conflicts, rule_on
from rulec.learners.merge.counting import Part, count_covered, count_listed
from rulec.learners.merge.declarations import Declarations, Named
from rulec.learners.merge.listing import as_program, by_precision, with_counts
from rulec.learners.merge.reporting import ruling_text
from rulec.learners.merge.tidying import widened, without_redundant
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Program, Rule, Target


@dataclass(frozen=True)
class Merged:
    """`conflicts` says in words what each conflict was, and how it was settled."""

    program: Program
    conflicts: list[str]


def merge_lists(lists: Named, declared: Declarations, data: Part, scope_limit: float) -> Merged:
    if not data.table.row_count:
        raise RulecError("the data has no labelled rows to settle conflicts on")
    with progress.stage("expanding the lists"):
        sets = [expand(own, name, space_of(own, declared.features), declared.target) for name, own in lists]
    conflicts: list[str] = []
    while len(sets) > 1:
        merged = []
        for left, right in zip(sets[::2], sets[1::2], strict=False):
            with progress.stage("resolving conflicts"):
                dispute = find_conflicts(left, right, scope_limit)
                rulings = rule_on(dispute, count_conflicts(data, dispute))
                rules = enforce(dispute.rules, rulings)
                conflicts += [ruling_text(ruling, dispute.rules, declared.target) for ruling in rulings]
                merged.append(rules if len(sets) == 2 else _regrouped(_compacted(rules, data)))
        sets = merged + sets[2 * len(merged) :]
    with progress.stage("dropping redundant rules"):
        program = _listed(sets[0], [own.lists[0].default for _, own in lists], data, declared.target)
    return Merged(with_counts(program, count_listed(data, program)), conflicts)


def _compacted(rules: RuleSet, data: Part, skipped: Collection[int] = ()) -> RuleSet:
    """The same answers from fewer boxes. Those with the most rows, then the fewest tests, grow first."""
    rules = rules.one_box_each()
    sizes = count_covered(data, rules).sum(axis=1)[:-1]
    order = np.lexsort(([len(box) for box in rules.boxes()], -sizes))
    return without_redundant(widened(rules.holding(rules.claims[place] for place in order), skipped))


def _regrouped(rules: RuleSet) -> RuleSet:
    """The boxes that came from one rule act as one again, so that a conflict of theirs is settled once."""
    groups: dict[str, list[Claim]] = {}
    for claim in rules.claims:
        groups.setdefault(claim.name, []).append(claim)
    return rules.holding(replace(group[0], boxes=tuple(rules.holding(group).boxes())) for group in groups.values())


def _listed(rules: RuleSet, defaults: Sequence[Rule], data: Part, target: Target) -> Program:
    """The inputs' default stays if they share it. Otherwise it is the class that would need the most rules."""
    boxes = Counter(claim.label for claim in rules.claims for _ in claim.boxes)
    given = {list[object](target.classes).index(rule.outcome) for rule in defaults}
    default = given.pop() if len(given) == 1 and given <= boxes.keys() else boxes.most_common(1)[0][0]
    rules = _compacted(rules, data, skipped=[default])
    if len(rules.claims) > MAX_LIST_RULES:
        raise RulecError(f"the merged list has {len(rules.claims):,} rules; the limit is {MAX_LIST_RULES:,}")
    order = by_precision(range(len(rules.claims)), [claim.label for claim in rules.claims], count_covered(data, rules))
    reason = next((rule.reason for rule in defaults if rule.outcome == target.classes[default] and rule.reason), None)
    return as_program(rules.holding(rules.claims[place] for place in order), default, target, reason)

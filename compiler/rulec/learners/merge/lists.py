"""Merging finished lists. No row loses its rule, so a row on which all the lists agree keeps its answer."""

from dataclasses import dataclass, replace

import numpy as np

from rulec.analysis.boxes import Box
from rulec.base import progress
from rulec.learners.assembly import with_counts
from rulec.learners.merge.claims import RuleSet, aligned, claims_of, expand
from rulec.learners.merge.conflicts import Dispute, conflict_counts, rule_on
from rulec.learners.merge.counting import Part, Rows, count_covered, count_listed
from rulec.learners.merge.declarations import Declarations, Named
from rulec.learners.merge.interleaving import best_order, interleaved, open_conflicts, without_idle
from rulec.learners.merge.listing import as_program, by_precision
from rulec.learners.merge.reporting import ruling_text, scoping_text
from rulec.learners.merge.scoping import like_pairs
from rulec.learners.merge.tidying import widened, without_redundant
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Program

MAX_RULES = 2_000  # in each input, and in each merged list


@dataclass(frozen=True)
class Merged:
    """In words: which rules were widened, and what each conflict was and how it was settled."""

    program: Program
    widenings: list[str]
    conflicts: list[str]


def merge_lists(lists: Named, declared: Declarations, data: Part, scope_limit: float, disjoint: bool) -> Merged:
    if not data.table.row_count:
        raise RulecError("the data has no labelled rows to settle conflicts on")
    for name, program in lists:
        _check_size(name, len(program.rules))
    sets = [claims_of(own.lists[0].all_rules, declared.features, declared.target, name) for name, own in lists]
    merger = _Merger(data, scope_limit)
    with progress.stage("resolving conflicts"):
        while len(sets) > 1:
            merged = list(map(merger.merge, sets[::2], sets[1::2]))
            sets = merged + sets[2 * len(merged) :]
    program = as_program(_disjoint(sets[0], data) if disjoint else sets[0], declared.target)
    program = replace(with_counts(program, count_listed(data, program)), seen=declared.seen_by(program))
    return Merged(program, merger.widenings, merger.conflicts)


class _Merger:
    """Merges two lists at a time, and keeps a record."""

    def __init__(self, data: Part, scope_limit: float) -> None:
        self._data, self._scope_limit = data, scope_limit
        self.widenings: list[str] = []
        self.conflicts: list[str] = []

    def merge(self, left: RuleSet, right: RuleSet) -> RuleSet:
        left, right = aligned([left, right])
        rows, split = Rows(self._data, left.space), len(left.claims)
        for ours, theirs, box in list(like_pairs(left, right, self._scope_limit)):
            left, right = self._scoped(left, ours, box, rows), self._scoped(right, theirs, box, rows)
        rules = left.holding([*left.claims, *right.claims])
        dispute = Dispute(rules, open_conflicts(rules, split))
        decided = [*rows.decided(left.boxes), *rows.decided(right.boxes)]
        rulings = rule_on(dispute, conflict_counts(rows, decided, dispute))
        order = best_order(rulings, split, len(rules.claims))
        rank = np.argsort(order).tolist()
        for ruling in rulings:
            in_order = rank[ruling.winner] < rank[ruling.loser]
            self.conflicts.append(ruling_text(ruling, in_order, rules, self._data.goal.target))
        merged = interleaved(rules, split, order, rulings)
        _check_size("the merged list", len(merged.claims) - 1)
        return without_idle(merged)

    def _scoped(self, rules: RuleSet, place: int, box: Box, rows: Rows) -> RuleSet:
        """A wider rule conflicts with later ones of its own list. It wins unless that adds errors."""
        claim = rules.claims[place]
        if box == claim.box:
            return rules
        wider = rules.holding([*rules.claims[:place], claim.with_box(box), *rules.claims[place + 1 :]])
        if _correct(wider, rows) < _correct(rules, rows):
            return rules
        self.widenings.append(scoping_text(claim, box, rules.space))
        return wider


def _correct(ordered: RuleSet, rows: Rows) -> int:
    return int(rows.counts(rows.decided(ordered.boxes))[np.arange(len(ordered.claims)), ordered.labels].sum())


def _disjoint(ordered: RuleSet, data: Part) -> RuleSet:
    """The same answers from rules that overlap none of another class. Those with the most rows grow first."""
    with progress.stage("expanding the list into boxes"):
        rules, default = expand(ordered), ordered.claims[-1]
        sizes = count_covered(data, rules).sum(axis=1)[:-1]
        rules = rules.take(np.lexsort(([len(box) for box in rules.boxes], -sizes)).tolist())
        rules = without_redundant(widened(rules, skipped=[default.label]))
    if not all(rules.boxes):  # no row reaches the default's class, and one other class has them all
        return rules.take([0])
    order = by_precision(range(len(rules.claims)), rules.labels, count_covered(data, rules))
    return rules.holding([*rules.take(order).claims, default])


def _check_size(name: str, rules: int) -> None:
    if rules > MAX_RULES:
        raise RulecError(f"{name} has {rules:,} rules; merging takes lists of at most {MAX_RULES:,}")

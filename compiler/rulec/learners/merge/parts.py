"""Learning on one part, and joining what all the parts learned.

The rule sets are merged two at a time until one is left. Provost and Hennessy's alternative keeps each rule that is
satisfactory on its own part and then on all.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.learners.merge.claims import Claim, Claims, Space, aligned, claims_of, expand
from rulec.learners.merge.conflicts import count_conflicts, find_conflicts, resolved
from rulec.learners.merge.counting import Counts, Part, Rows, count_covered, count_decided, count_missing
from rulec.learners.merge.listing import Limits, as_program, shortlist
from rulec.learners.merge.options import MergeOptions
from rulec.learners.merge.runners import Pending, Runner, summed
from rulec.learners.merge.tidying import widened, without_unseen_missing
from rulec.learners.registry import Method, find_method
from rulec.learners.task import Learned, Task
from rulec.learners.tree.method import grow
from rulec.learners.tree.rules import leaf_rules
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Program, Target, Test

MAX_CLAIMS = 1_000  # carried from one round into the next
_PIECES_GROWN = 3 * MAX_CLAIMS
_LEAD_DIVISOR = 30  # with pruning, a claim must lead by the square root of its class's rows, over this


def part_learner(options: MergeOptions) -> tuple[Method, Any]:
    """The method for each part, and its checked options."""
    if options.part_method == "merge":
        raise RulecError("part_method cannot be merge itself; choose the method that learns on each part")
    method = find_method(options.part_method)
    as_c45 = {
        "criterion": "c45",
        "max_depth": None,
        "min_samples_leaf": 2,
        "overfit": "prune" if options.pruning else "none",
    }
    return method, method.configure({**(as_c45 if method.name == "tree" else {}), **options.part_options})


def learn_part(task: Task, options: MergeOptions) -> Claims:
    """The part's rules as disjoint boxes. A box without a row of the part is left for other parts to claim."""
    part = Part(task.table, task.goal)
    method, settings = part_learner(options)
    if (task.goal.values == task.goal.values[0]).all():
        rules = _of_leaves([((), task.goal.values[0])], task)
    elif method.name == "tree":
        rules = _of_leaves([(leaf.tests, leaf.outcome) for leaf in leaf_rules(grow(task, settings), task)], task)
    else:
        rules = _of_list(method.learn(task, settings), part)
    return without_unseen_missing(rules, count_missing(part))


def _of_leaves(leaves: Sequence[tuple[tuple[Test, ...], int]], task: Task) -> Claims:
    space = Space(task.table.features, (test for tests, _ in leaves for test in tests))
    return Claims(space, tuple(Claim(int(label), space.box(tests) or {}) for tests, label in leaves))


def _of_list(learned: Learned, part: Part) -> Claims:
    if learned.files:
        raise RulecError(f"every part would write {next(iter(learned.files))}; leave that option out when merging")
    if learned.program.combine is not None:
        raise RulecError("the method for each part gives a vote, but only first-match lists can be merged")
    ordered = claims_of(learned.program.lists[0].all_rules, part.table.features, part.goal.target)
    rows = Rows(part, ordered.space)
    pieces = expand(ordered, wanted=lambda box: bool(rows.in_box(box).any()))
    return pieces.holding(Claim(claim.label, claim.box) for claim in pieces.claims)


def joined(
    runner: Runner,
    sets: Sequence[Pending],
    parts: Sequence[Pending],
    options: MergeOptions,
    target: Target,
    limits: Limits,
) -> Pending:
    """One program, as yet without statistics, from each part's rules."""
    if options.combine == "satisfactory":
        return keep_satisfactory(runner, sets, parts, options, target, limits)
    rules = merge_all(runner, sets, parts, options)
    return runner.submit(shortlist, rules, summed(runner, count_decided, parts, rules), target, limits)


def merge_all(runner: Runner, sets: Sequence[Pending], parts: Sequence[Pending], options: MergeOptions) -> Pending:
    """Neighbours are merged in a fixed order, each pair on the rows that it came from. An odd set waits a round."""
    if len(sets) == 1:
        return _tidied(runner, sets[0], parts, options)
    groups = [
        (runner.submit(worthwhile, rules, runner.submit(count_decided, part, rules), options.pruning), [part])
        for rules, part in zip(sets, parts, strict=True)
    ]
    while len(groups) > 1:
        merged = []
        for (left, left_parts), (right, right_parts) in zip(groups[::2], groups[1::2], strict=False):
            both = left_parts + right_parts
            dispute = runner.submit(find_conflicts, left, right, options.scope_limit)
            settled = runner.submit(resolved, dispute, summed(runner, count_conflicts, both, dispute))
            merged.append((_tidied(runner, settled, both, options), both))
        groups = merged + groups[2 * len(merged) :]
    return groups[0][0]


def _tidied(runner: Runner, rules: Pending, parts: Sequence[Pending], options: MergeOptions) -> Pending:
    rules = runner.submit(supported, rules, summed(runner, count_covered, parts, rules))
    rules = runner.submit(without_unseen_missing, rules, summed(runner, count_missing, parts))
    rules = runner.submit(widened, rules)
    rules = runner.submit(worthwhile, rules, summed(runner, count_decided, parts, rules), options.pruning)
    return runner.submit(widened, rules)  # into the gaps that this left


def supported(rules: Claims, covered: Counts) -> Claims:
    """The claims that have rows, among which no other class leads; the largest first."""
    correct, rival = _votes(rules, covered)
    by_size = np.argsort(-correct, kind="stable")
    return rules.take(by_size[(correct >= np.maximum(rival, 1))[by_size]][:_PIECES_GROWN])


def worthwhile(rules: Claims, decided: Counts, pruning: bool) -> Claims:
    """The claims that add enough to those before them."""
    correct, rival = _votes(rules, decided)
    needed = np.sqrt(decided.sum(axis=0))[rules.labels] // _LEAD_DIVISOR if pruning else 0
    kept = np.flatnonzero((correct > 0) & (correct - rival >= needed))
    return rules.take(np.sort(kept[np.argsort((rival - correct)[kept], kind="stable")[:MAX_CLAIMS]]))


def _votes(rules: Claims, counts: Counts) -> tuple[Counts, Counts]:
    """For each claim, the rows of its class, and of the commonest other class."""
    lines = counts[: len(rules.claims)]
    is_claimed = np.arange(lines.shape[1]) == np.array(rules.labels, np.intp)[:, None]
    return lines[is_claimed], np.where(is_claimed, 0, lines).max(axis=1)


def keep_satisfactory(
    runner: Runner,
    sets: Sequence[Pending],
    parts: Sequence[Pending],
    options: MergeOptions,
    target: Target,
    limits: Limits,
) -> Pending:
    """A list of the satisfactory rules. They may overlap, so the most certain come first."""
    proposed = [
        runner.submit(satisfactory, rules, runner.submit(count_covered, part, rules), options.min_certainty)
        for rules, part in zip(sets, parts, strict=True)
    ]
    rules = runner.submit(_pooled, proposed, limits)
    rules = runner.submit(satisfactory, rules, summed(runner, count_covered, parts, rules), options.min_certainty)
    rules = runner.submit(worthwhile, rules, summed(runner, count_decided, parts, rules), options.pruning)
    rules = runner.submit(_within, rules, summed(runner, count_decided, parts, rules), limits.max_rules)
    return runner.submit(_listed, rules, summed(runner, count_decided, parts, rules), target)


def certainty(rules: Claims, covered: Counts) -> NDArray[np.float64]:
    """Equation 4: (TP - 0.5) / (TP + rho FP), where rho is the ratio of positive rows to negative ones."""
    labels, totals = np.array(rules.labels, np.intp), covered[-1]
    true = covered[np.arange(len(labels)), labels]
    false = covered[:-1].sum(axis=1) - true
    rho = totals[labels] / np.maximum(totals.sum() - totals[labels], 1)
    return np.where(true > 0, (true - 0.5) / np.maximum(true + rho * false, 1), -np.inf)


def satisfactory(rules: Claims, covered: Counts, least: float) -> Claims:
    factors = certainty(rules, covered)
    return rules.take(place for place in np.argsort(-factors, kind="stable") if factors[place] >= least)


def _pooled(sets: Sequence[Claims], limits: Limits) -> Claims:
    sets = aligned(sets)
    return sets[0].holding(claim for rules in sets for claim in rules.claims if limits.allow(claim, rules.space))


def _within(rules: Claims, decided: Counts, max_rules: int | None) -> Claims:
    """Past the limit, the claims that gain most over a guess of the commonest class."""
    if max_rules is None or len(rules.claims) <= max_rules:
        return rules
    commonest = decided.sum(axis=0).argmax()
    gains = np.array([line[claim.label] - line[commonest] for claim, line in zip(rules.claims, decided, strict=False)])
    return rules.take(sorted(np.argsort(-gains, kind="stable")[:max_rules]))


def _listed(rules: Claims, decided: Counts, target: Target) -> Program:
    default = int((decided[-1] if decided[-1].any() else decided.sum(axis=0)).argmax())
    claims = list(rules.claims)
    while claims and claims[-1].label == default:
        claims.pop()
    return as_program(rules.holding([*claims, Claim(default, {})]), target)

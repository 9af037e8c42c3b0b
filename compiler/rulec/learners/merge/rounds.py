"""Merging the parts' rule sets two at a time, until one is left."""

from collections.abc import Sequence

import numpy as np

from rulec.learners.merge.claims import Claims
from rulec.learners.merge.conflicts import count_conflicts, find_conflicts, resolved
from rulec.learners.merge.counting import Counts, count_covered, count_decided, count_missing
from rulec.learners.merge.options import MergeOptions
from rulec.learners.merge.runners import Pending, Runner, summed
from rulec.learners.merge.tidying import widened, without_unseen_missing

MAX_CLAIMS = 1_000  # carried from one round into the next
_PIECES_GROWN = 3 * MAX_CLAIMS
_LEAD_DIVISOR = 30  # with pruning, a claim must lead by the square root of its class's rows, over this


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
    own, rival = _votes(rules, covered)
    by_size = np.argsort(-own, kind="stable")
    return rules.take(by_size[(own >= np.maximum(rival, 1))[by_size]][:_PIECES_GROWN])


def worthwhile(rules: Claims, decided: Counts, pruning: bool) -> Claims:
    """The claims that add enough to those before them."""
    own, rival = _votes(rules, decided)
    needed = np.sqrt(decided.sum(axis=0))[rules.labels] // _LEAD_DIVISOR if pruning else 0
    kept = np.flatnonzero((own > 0) & (own - rival >= needed))
    return rules.take(np.sort(kept[np.argsort((rival - own)[kept], kind="stable")[:MAX_CLAIMS]]))


def _votes(rules: Claims, counts: Counts) -> tuple[Counts, Counts]:
    """For each claim, the rows of its class, and of the commonest other class."""
    lines = counts[: len(rules.claims)]
    is_own = np.arange(lines.shape[1]) == np.array(rules.labels, np.intp)[:, None]
    return lines[is_own], np.where(is_own, 0, lines).max(axis=1)

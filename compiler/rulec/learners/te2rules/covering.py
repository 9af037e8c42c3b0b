"""Step 5: greedy set cover."""

import numpy as np
from numpy.typing import NDArray

from rulec.base.jit import kernel, popcount
from rulec.coverage.bitsets import Bits, group_bits, term_bits
from rulec.coverage.conditions import Conditions
from rulec.coverage.counting import Ids, intersect
from rulec.language.limits import MAX_LIST_RULES
from rulec.learners.task import Task
from rulec.learners.te2rules.sides import Side


def cover_side(ids: Ids, lengths: NDArray[np.intp], side: Side) -> NDArray[np.intp]:
    """The rules that cover a side's rows, in the order picked."""
    outcomes, weights = np.zeros(len(ids), np.intp), np.ones(len(ids))
    return _greedy(side.bits, np.ascontiguousarray(ids), lengths, outcomes, weights, side.every_row[None], len(ids))


def cover_task(
    conditions: Conditions, outcomes: NDArray[np.intp], weights: NDArray[np.float64], task: Task
) -> NDArray[np.intp]:
    """A first-match list of rules, which may be of several classes, within the task's limits."""
    weights = np.where(conditions.lengths <= (task.max_conditions or np.inf), weights, 0.0)
    bits, classes = term_bits(conditions.terms, task.table), group_bits(task.goal.values, len(task.target.classes))
    limit = min(task.max_rules or MAX_LIST_RULES, MAX_LIST_RULES)
    return _greedy(bits, np.ascontiguousarray(conditions.ids), conditions.lengths, outcomes, weights, classes, limit)


@kernel
def _greedy(
    bits: Bits,
    ids: Ids,
    lengths: NDArray[np.intp],
    outcomes: NDArray[np.intp],
    weights: NDArray[np.float64],
    classes: Bits,
    limit: int,
) -> NDArray[np.intp]:
    """Pick the rule whose weight times its undecided rows of its class is largest; tie: shorter, then earlier.

    A gain never rises, so a rule is counted again only if its last gain could still win.
    """
    undecided, rows = np.empty(classes.shape[1], np.uint64), np.empty(classes.shape[1], np.uint64)
    for word in range(len(undecided)):
        undecided[word] = ~np.uint64(0)
    gains, picks = np.empty(len(ids)), np.empty(limit, np.intp)
    for rule in range(len(ids)):
        gains[rule] = np.inf if weights[rule] > 0 else 0.0
    for pick in range(limit):
        best, best_gain, best_length = -1, 0.0, 0
        for rule in range(len(ids)):
            if not _beats(gains[rule], lengths[rule], best_gain, best_length):
                continue
            intersect(bits, ids[rule], undecided, rows)
            outcome, found = outcomes[rule], 0
            for word in range(len(rows)):
                found += popcount(rows[word] & classes[outcome, word])
            gains[rule] = found * weights[rule]
            if _beats(gains[rule], lengths[rule], best_gain, best_length):
                best, best_gain, best_length = rule, gains[rule], lengths[rule]
        if best < 0:
            return picks[:pick]
        picks[pick] = best
        intersect(bits, ids[best], undecided, rows)
        for word in range(len(rows)):
            undecided[word] ^= rows[word]
    return picks


@kernel
def _beats(gain: float, length: int, best_gain: float, best_length: int) -> bool:
    return gain > best_gain or (gain == best_gain and length < best_length)

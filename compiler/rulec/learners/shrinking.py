"""Cut an ordered list down to a number of rules, giving up as little as possible."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.base.jit import kernel, popcount
from rulec.coverage.bitsets import Bits
from rulec.evaluation.metrics import best_constant, losses
from rulec.tables.labels import Labels


def shrink(covered: Bits, outcomes: NDArray[Any], goal: Labels, max_rules: int) -> NDArray[np.intp]:
    """The rules to keep. Again and again, the one whose loss costs least goes. `outcomes` ends with the default's."""
    kept, outcomes = np.arange(len(covered)), outcomes.copy()
    while len(kept) > max_rules:
        first, second = first_two_matches(covered[kept], len(goal.values))
        if (undecided := first == len(kept)).any():
            outcomes[-1] = best_constant(goal.take(undecided))
        given = np.append(outcomes[kept], outcomes[-1])
        cost = np.bincount(first, losses(given[second], goal) - losses(given[first], goal), len(kept) + 1)[:-1]
        kept = np.delete(kept, len(cost) - 1 - cost[::-1].argmin())
    return kept


def refit_outcomes(covered: Bits, goal: Labels) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The best outcome of each rule and of the default on the rows that it decides, and each row's rule."""
    first, _ = first_two_matches(covered, len(goal.values))
    parts = (goal.take(first == rule) for rule in range(len(covered) + 1))
    return np.array([best_constant(part if len(part.values) else goal) for part in parts]), first


@kernel
def first_two_matches(covered: Bits, row_count: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """For each row, the first and the second rule that cover it; `len(covered)` stands for the default."""
    first, second = np.full(row_count, len(covered), np.intp), np.full(row_count, len(covered), np.intp)
    one = np.uint64(1)
    for word in range(covered.shape[1]):
        once = twice = np.uint64(0)
        for rule in range(len(covered)):
            rest = covered[rule, word] & ~twice
            twice |= rest & once
            once |= rest
            while rest:
                row = word * 64 + popcount(~rest & (rest - one))
                if first[row] == len(covered):
                    first[row] = rule
                else:
                    second[row] = rule
                rest &= rest - one
    return first, second

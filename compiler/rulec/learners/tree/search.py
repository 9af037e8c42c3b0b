"""The compiled split search.

A node keeps its rows once per column, sorted by that column with missing values last. Rows with equal values form
a group; the groups are put in a sequence, and a cut sends a prefix of the sequence to the left.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulec.base.jit import kernel
from rulec.learners.tree.auc import Floats
from rulec.learners.tree.criteria import Criterion, score_cuts

Rows = NDArray[np.uint32]

SCORE, BALANCE, MISSING_FIRST, CUT = range(4)
"""The numbers that describe a cut that was found."""

_SCORE_STEPS = 1e12  # scores that agree to this many parts are tied, whatever rounding did to them
_POWER_ITERATIONS = 60


class NodeRows(NamedTuple):
    """Each row's class and case weight (empty if all are 1), and what the costs make each class weigh."""

    classes: NDArray[np.uint32]
    weights: Floats
    class_weights: Floats
    heavy_rows_repeat: bool  # a row of weight 3 adds 3 to the size of its leaf, not 1


class Demands(NamedTuple):
    """What a cut must meet. A node's class is the one with the largest weight x `favour`.

    Each child must take more than `min_share` of the node's weight of some class.
    """

    min_size: float
    favour: Floats
    distinct_classes: bool
    max_errors: float
    min_share: float


@kernel
def best_cuts(
    rows: Rows,
    values: Floats,
    is_ordered: NDArray[np.bool_],
    cases: NodeRows,
    criterion: Criterion,
    demands: Demands,
    found: Floats,
) -> None:
    """Fill `found[column]`, which starts as zeros, with the column's best cuts, the best first."""
    size = rows.shape[1]
    classes = len(cases.class_weights)
    group_values = np.empty(size)
    totals = np.empty((size, classes + 1))
    running = np.empty((size, classes + 1))
    masses = np.empty((size, classes))
    scores = np.empty(size)
    for column in range(len(rows)):
        count = tally(rows[column], values[column], cases, group_values, totals)
        if count < 2:
            continue
        best = found[column]
        for missing_first in range(2 if is_ordered[column] and math.isnan(group_values[count - 1]) else 1):
            sequence = arrange(totals[:count], is_ordered[column], missing_first == 1)
            _accumulate(totals, sequence, cases.class_weights, running, masses)
            score_cuts(criterion, masses, masses[count - 1], running[count - 1, classes], scores[: count - 1])
            for cut in range(missing_first, count - 1):  # missing against present is tried once
                score = np.rint(scores[cut] * _SCORE_STEPS) / _SCORE_STEPS
                if score > 0 and score >= best[-1, SCORE]:
                    balance = _balance(running, masses, cut, count - 1, demands)
                    if balance > 0:
                        _insert(best, score, balance, missing_first, cut)


@kernel
def tally(rows: Rows, values: Floats, cases: NodeRows, group_values: Floats, totals: Floats) -> int:
    """Write each group's value, and its class weights followed by its size. Returns the number of groups."""
    classes = cases.classes
    weights = cases.weights
    last = totals.shape[1] - 1
    group = 0
    previous = values[rows[0]]
    size = 0.0
    group_values[0] = previous
    for label in range(last):
        totals[0, label] = 0.0
    for row in rows:
        value = values[row]
        if value != previous and not math.isnan(previous):
            totals[group, last] = size
            group = group + 1
            previous = value
            size = 0.0
            group_values[group] = value
            for label in range(last):
                totals[group, label] = 0.0
        weight = weights[row] if len(weights) else 1.0
        totals[np.uint64(group), classes[row]] += weight
        size += max(weight, 1.0) if cases.heavy_rows_repeat else 1.0
    totals[group, last] = size
    return group + 1


@kernel
def arrange(totals: Floats, is_ordered: bool, missing_first: bool) -> NDArray[np.intp]:
    """The sequence of the groups. Among unordered categories, missing is one more."""
    if not is_ordered:
        return np.argsort(_category_keys(totals), kind="mergesort")
    sequence = np.empty(len(totals), np.intp)
    for place in range(len(totals)):
        sequence[place] = place - missing_first
    if missing_first:
        sequence[0] = len(totals) - 1
    return sequence


@kernel
def partition(rows: Rows, goes_left: NDArray[np.bool_], left: Rows, right: Rows) -> None:
    """Deal each column's rows to the children, keeping their order."""
    size = rows.shape[1]
    left_size = np.uint64(left.shape[1])
    dealt = np.empty(size, np.uint32)
    for column in range(len(rows)):
        lefts, rights = np.uint64(0), left_size
        for row in rows[column]:
            side = np.uint64(goes_left[row])  # arithmetic, as a branch here is mispredicted half the time
            dealt[side * lefts + (np.uint64(1) - side) * rights] = row
            lefts += side
            rights += np.uint64(1) - side
        for place in range(left.shape[1]):
            left[column, place] = dealt[place]
        for place in range(right.shape[1]):
            right[column, place] = dealt[left.shape[1] + place]


@kernel
def _category_keys(totals: Floats) -> Floats:
    """The second class's share or, with more classes, the first principal component of the shares."""
    count = len(totals)
    classes = totals.shape[1] - 1
    keys = np.zeros(count)
    weights = np.zeros(count)
    shares = np.empty((count, classes))
    for group in range(count):
        weights[group] = totals[group, :classes].sum()
        for label in range(classes):
            shares[group, label] = totals[group, label] / weights[group]
        keys[group] = shares[group, 1]
    if classes == 2:
        return keys
    weight = weights.sum()
    for label in range(classes):
        mean = totals[:, label].sum() / weight
        for group in range(count):
            shares[group, label] -= mean
    _project_on_first_component(shares, weights, keys)
    return keys


@kernel
def _project_on_first_component(centred: Floats, weights: Floats, keys: Floats) -> None:
    """By power iteration, which needs no LAPACK and gives the same sign on every machine."""
    count, classes = centred.shape
    axis = np.empty(classes)
    for label in range(classes):
        axis[label] = math.sqrt(label + 2)  # irrational, so that no symmetry in the counts hides the component
    for _ in range(_POWER_ITERATIONS):
        length = 0.0
        for label in range(classes):
            length = math.hypot(length, axis[label])
        if length == 0:
            return
        for group in range(count):
            keys[group] = 0.0
            for label in range(classes):
                keys[group] += centred[group, label] * axis[label] / length
        for label in range(classes):
            axis[label] = 0.0
            for group in range(count):
                axis[label] += weights[group] * keys[group] * centred[group, label]


@kernel
def _accumulate(
    totals: Floats, sequence: NDArray[np.intp], class_weights: Floats, running: Floats, masses: Floats
) -> None:
    """Running totals along the sequence, and the same weighted by the costs."""
    for label in range(totals.shape[1]):
        total = 0.0
        for place in range(len(sequence)):
            total += totals[sequence[place], label]
            running[place, label] = total
            if label < len(class_weights):
                masses[place, label] = total * class_weights[label]


@kernel
def _balance(running: Floats, masses: Floats, cut: int, last: int, demands: Demands) -> float:
    """The mass of the lighter child, or 0 if the cut does not meet the demands."""
    classes = masses.shape[1]
    favour = demands.favour
    if min(running[cut, classes], running[last, classes] - running[cut, classes]) < demands.min_size:
        return 0.0
    left = right = 0.0
    left_is_ample = right_is_ample = False
    left_class = right_class = 0
    for label in range(classes):
        left += masses[cut, label]
        right += masses[last, label] - masses[cut, label]
        least = demands.min_share * running[last, label]
        left_is_ample |= running[cut, label] > least
        right_is_ample |= running[last, label] - running[cut, label] > least
        if running[cut, label] * favour[label] > running[cut, left_class] * favour[left_class]:
            left_class = label
        leader = (running[last, right_class] - running[cut, right_class]) * favour[right_class]
        if (running[last, label] - running[cut, label]) * favour[label] > leader:
            right_class = label
    errors = left - masses[cut, left_class] + right - (masses[last, right_class] - masses[cut, right_class])
    if errors >= demands.max_errors or (demands.distinct_classes and left_class == right_class):
        return 0.0
    return min(left, right) if demands.min_share == 0 or (left_is_ample and right_is_ample) else 0.0


@kernel
def _insert(best: Floats, score: float, balance: float, missing_first: int, cut: int) -> None:
    """Of equal scores the more even cut ranks higher, and then the one that was found first."""
    place = len(best)
    while place > 0 and (score, balance) > (best[place - 1, SCORE], best[place - 1, BALANCE]):
        place -= 1
        if place + 1 < len(best):
            for part in range(best.shape[1]):
                best[place + 1, part] = best[place, part]
    if place < len(best):
        best[place, SCORE], best[place, BALANCE] = score, balance
        best[place, MISSING_FIRST], best[place, CUT] = missing_first, cut

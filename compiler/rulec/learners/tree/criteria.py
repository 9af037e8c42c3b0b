"""How good a cut is. A criterion sees class totals only, and knows nothing of columns or rows."""

import math
from typing import NamedTuple

import numpy as np

from rulec.base.jit import kernel
from rulec.learners.tree.auc import Floats, Ranking, auc_gains
from rulec.learners.tree.entropies import SHANNON, entropy

GAIN_RATIO, AUC_GAIN, PENALISED_GAIN = range(3)

_NO_GAIN = 1e-12  # a gain below this is rounding


class Criterion(NamedTuple):
    """`others` are the leaves that an AUC ranks a node's children against.

    `n_log_n` is a table of n log2 n, which serves where totals are counts of rows; otherwise it is empty.
    """

    kind: int
    family: int
    order: float
    degree: float
    others: Ranking
    n_log_n: Floats


@kernel
def score_cuts(criterion: Criterion, lefts: Floats, total: Floats, size: float, scores: Floats) -> None:
    """`lefts` has the class totals on the left of each cut of one column. Only a score above 0 is of use."""
    for cut in range(len(scores)):
        scores[cut] = 0.0
    if criterion.kind == AUC_GAIN:
        auc_gains(criterion.others, lefts, total, scores)
    elif criterion.family == SHANNON:
        _shannon_gains(criterion.n_log_n, lefts, total, scores)
    else:
        _entropy_gains(criterion.family, criterion.order, criterion.degree, lefts, total, scores)

    # C4.5 release 8 charges a column for the number of cuts that it could choose from.
    penalty = math.log2(len(scores)) / size if criterion.kind == PENALISED_GAIN else 0.0
    mass = total.sum()
    table = criterion.n_log_n
    whole = _x_log_x(table, mass)
    for cut in range(len(scores)):
        gain = scores[cut] - penalty
        scores[cut] = gain if gain > _NO_GAIN else 0.0
        if criterion.kind == GAIN_RATIO and gain > _NO_GAIN:
            left = _mass(lefts, cut, len(total))
            scores[cut] = gain * mass / (whole - (_x_log_x(table, left) + _x_log_x(table, mass - left)))


@kernel
def _shannon_gains(table: Floats, lefts: Floats, total: Floats, gains: Floats) -> None:
    """The usual criterion has a form with no shares: n H = n log n - the sum of n_j log n_j."""
    mass = total.sum()
    parent = _x_log_x(table, mass)
    for mass_of_class in total:
        parent -= _x_log_x(table, mass_of_class)
    for cut in range(len(gains)):
        left = within = 0.0
        for label in range(len(total)):
            left += lefts[cut, label]
            within += _x_log_x(table, lefts[cut, label]) + _x_log_x(table, total[label] - lefts[cut, label])
        gains[cut] = (parent + within - (_x_log_x(table, left) + _x_log_x(table, mass - left))) / mass


@kernel
def _entropy_gains(family: int, order: float, degree: float, lefts: Floats, total: Floats, gains: Floats) -> None:
    mass = total.sum()
    classes = len(total)
    left_shares, right_shares = np.empty(classes), np.empty(classes)
    for label in range(classes):
        left_shares[label] = total[label] / mass
    parent = entropy(family, order, degree, left_shares)
    for cut in range(len(gains)):
        left = _mass(lefts, cut, classes)
        for label in range(classes):
            left_shares[label] = lefts[cut, label] / left
            right_shares[label] = (total[label] - lefts[cut, label]) / (mass - left)
        children = left * entropy(family, order, degree, left_shares)
        children += (mass - left) * entropy(family, order, degree, right_shares)
        gains[cut] = parent - children / mass


@kernel
def _mass(lefts: Floats, cut: int, classes: int) -> float:
    mass = 0.0
    for label in range(classes):
        mass += lefts[cut, label]
    return mass


@kernel
def _x_log_x(table: Floats, x: float) -> float:
    if len(table):
        return float(table[np.uint32(x)])
    return x * math.log2(x) if x > 0 else 0.0

"""The AUC of a tree, from the class totals of its leaves (Hand and Till's for several classes).

For each class i, the leaves are ranked by their share of i. A leaf's positives are its rows of class i, and its
negatives are its other rows, each weighted for the pair of classes. The AUC is then the sum of positives x
negatives over the pairs of leaves that are in the right order, a tie counting half.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulec.base.jit import kernel

Floats = NDArray[np.float64]

_TIE = 1e-12  # shares that differ by less than this differ only by rounding


class Ranking(NamedTuple):
    """Some leaves, with a row per class: their shares in ascending order, and running totals in that order."""

    pair_weights: Floats
    shares: Floats
    positives_from: Floats
    negatives_before: Floats


def pair_weights(totals: Floats, importance: Floats) -> Floats:
    """What one pair of rows of classes i and j adds to the AUC. Classes that are absent take no part."""
    pairs = np.outer(totals, totals)
    importance = importance * (pairs > 0) * (1 - np.eye(len(totals)))
    weights = np.zeros_like(pairs)
    np.divide(importance, pairs * importance.sum(), out=weights, where=importance > 0)
    return weights


def rank(weights: Floats, totals: Floats, shares: Floats) -> Ranking:
    """`totals` and `shares` have a row per leaf."""
    order = np.argsort(shares, axis=0, kind="stable")
    ranked, positives, negatives = (np.take_along_axis(part, order, 0).T for part in (shares, totals, totals @ weights))
    positives_from, negatives_before = np.zeros((2, len(weights), len(totals) + 1))
    positives_from[:, :-1] = positives[:, ::-1].cumsum(axis=1)[:, ::-1]
    negatives_before[:, 1:] = negatives.cumsum(axis=1)
    return Ranking(weights, np.ascontiguousarray(ranked), positives_from, negatives_before)


@kernel
def auc_gains(others: Ranking, lefts: Floats, total: Floats, gains: Floats) -> None:
    """How much each cut of a leaf raises the AUC of that leaf together with the `others`."""
    weights = others.pair_weights
    classes = len(total)
    mass = total.sum()
    for label in range(classes):
        ranked, above, below = others.shares[label], others.positives_from[label], others.negatives_before[label]
        negatives = 0.0
        for other in range(classes):
            negatives += weights[label, other] * total[other]
        unsplit = _credit(ranked, above, below, total[label] / mass, total[label], negatives)
        for cut in range(len(gains)):
            left_mass = left_negatives = 0.0
            for other in range(classes):
                left_mass += lefts[cut, other]
                left_negatives += weights[label, other] * lefts[cut, other]
            left = lefts[cut, label]
            right = total[label] - lefts[cut, label]
            right_negatives = negatives - left_negatives
            left_share, right_share = left / left_mass, right / (mass - left_mass)
            # While the children were one leaf, the pairs between them were tied; now one child ranks higher.
            between = (left * right_negatives - right * left_negatives) / 2
            if abs(left_share - right_share) > _TIE:
                gains[cut] += between if left_share > right_share else -between
            if len(ranked):
                gains[cut] += _credit(ranked, above, below, left_share, left, left_negatives) - unsplit
                gains[cut] += _credit(ranked, above, below, right_share, right, right_negatives)


@kernel
def _credit(ranked: Floats, above: Floats, below: Floats, share: float, positives: float, negatives: float) -> float:
    """The part of the AUC that comes from pairs of a row in one leaf and a row in the ranked leaves."""
    first, past = _count_below(ranked, share - _TIE), _count_below(ranked, share + _TIE)
    return float(positives * (below[first] + below[past]) + negatives * (above[first] + above[past])) / 2


@kernel
def _count_below(ranked: Floats, share: float) -> int:
    low, high = 0, len(ranked)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ranked[middle] < share else (low, middle)
    return low

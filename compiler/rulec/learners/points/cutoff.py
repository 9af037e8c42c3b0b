"""The points below which a card flags a row."""

import math

import numpy as np
from numpy.typing import NDArray
from sklearn.isotonic import isotonic_regression

from rulec.learners.costs import Costs
from rulec.learners.operating_point import OperatingPoint
from rulec.learners.points.fitting import Floats
from rulec.tables.labels import Labels
from rulec_runtime.ir import Card

Points = NDArray[np.integer]


def by_costs(card: Card, costs: Costs, positive: int) -> float:
    """Where flagging a row costs as much as clearing it, by the card's own probabilities."""
    missed, false_alarm = costs[positive, 1 - positive], costs[1 - positive, positive]
    if not missed or not false_alarm:
        return math.inf if missed else -math.inf
    return card.at + card.double * (math.log2(missed / false_alarm) - math.log2(card.odds))


def by_agreement(points: Points, answers: Labels, weights: Floats, costs: Costs, positive: int) -> float:
    """Where the card best agrees with a model's classes, whatever cut-off the model has."""
    totals, group = np.unique(points, return_inverse=True)
    savings = (costs[:, 1 - positive] - costs[:, positive])[answers.values] * weights
    flagged = int(np.append(0, np.cumsum(np.bincount(group, savings))).argmax())
    return _between(totals, flagged)


def by_operating_point(
    point: OperatingPoint, points: Points, weights: Floats, rows: float, sample: tuple[Points, Floats, Floats]
) -> float:
    """`sample` has the points, the weights and the risks of some of the rows.

    A card is surest of the many rows in the middle. So the precision at its end is taken from those risks, made to
    fall as the points rise.
    """
    totals, group = np.unique(points, return_inverse=True)
    sampled, sampled_group = np.unique(sample[0], return_inverse=True)
    sizes = np.bincount(sampled_group, sample[1])
    rates = np.bincount(sampled_group, sample[1] * sample[2]) / sizes
    risks = np.interp(totals, sampled, isotonic_regression(rates, sample_weight=sizes, increasing=False))
    risks -= 1e-12 * np.arange(len(totals))  # equal risks would have to be flagged together
    lowest = point.lowest_flagged(risks, np.bincount(group, weights), rows)
    if lowest is None:
        raise point.unmet(float(risks[0]))
    return float(totals[risks >= lowest][-1] + 1)


def _between(totals: Points, flagged: int) -> float:
    if 0 < flagged < len(totals):
        return float(totals[flagged - 1] + totals[flagged]) / 2
    return float(totals[-1] + 1 if flagged else totals[0])

"""The points below which a card flags a row."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from sklearn.isotonic import isotonic_regression

from rulec.language.limits import MAX_POINTS
from rulec.learners.cases import Cases
from rulec.learners.constraints import Constraints
from rulec.learners.costs import Costs
from rulec.learners.operating_point import OperatingPoint
from rulec.learners.points.evidence import Teaching
from rulec_runtime.batch import evaluate
from rulec_runtime.cards import points_of
from rulec_runtime.ir import Card, Program


def cutoff(
    program: Program, teaching: Teaching, truth: Teaching, constraints: Constraints, earlier: Card | None
) -> int:
    """`truth` is what the card's probabilities estimate. An `earlier` card on the same scale keeps its cut-off."""
    card = program.card
    assert card is not None and constraints.costs is not None and constraints.positive is not None
    if constraints.point:
        below = _by_operating_point(program, constraints.point, truth)
    elif teaching.imitates:
        below = _by_agreement(program, teaching.cases, constraints.costs, constraints.positive)
    elif earlier and replace(earlier, base=card.base) == card:
        below = earlier.below
    else:
        below = _by_costs(card, constraints.costs, constraints.positive)
    if program.rules:  # a row that lost no points would be flagged with no reason to give
        below = min(below, card.base + sum(max(points_of(rule_list)) for rule_list in program.lists))
    return math.ceil(min(max(below, -MAX_POINTS), MAX_POINTS))


def _by_costs(card: Card, costs: Costs, positive: int) -> float:
    """Where flagging a row costs as much as clearing it, by the card's own probabilities."""
    missed, false_alarm = costs[positive, 1 - positive], costs[1 - positive, positive]
    if not missed or not false_alarm:
        return math.inf if missed else -math.inf
    return card.at + card.double * (math.log2(missed / false_alarm) - math.log2(card.odds))


def _by_agreement(program: Program, cases: Cases, costs: Costs, positive: int) -> float:
    """Where the card best agrees with a model's classes, whatever cut-off the model has."""
    totals, group = _totals(program, cases)
    savings = (costs[:, 1 - positive] - costs[:, positive])[cases.goal.values] * cases.weights
    flagged = int(np.append(0, np.cumsum(np.bincount(group, savings))).argmax())
    if 0 < flagged < len(totals):
        return float(totals[flagged - 1] + totals[flagged]) / 2
    return float(totals[-1] + 1 if flagged else totals[0])


def _by_operating_point(program: Program, point: OperatingPoint, truth: Teaching) -> float:
    """A card is surest of the many rows in the middle, so the precision at its end is estimated anew."""
    cases = truth.cases
    sample = truth.soft.cases
    totals, group = _totals(program, cases)
    sampled, sampled_group = _totals(program, sample)
    sizes = np.bincount(sampled_group, sample.weights)
    rates = np.bincount(sampled_group, sample.weights * truth.risks()) / sizes
    risks = np.interp(totals, sampled, isotonic_regression(rates, sample_weight=sizes, increasing=False))
    risks -= 1e-12 * np.arange(len(totals))  # equal risks would have to be flagged together
    weights = np.bincount(group, cases.weights).astype(np.float64)
    lowest = point.lowest_flagged(risks, weights, float(cases.repeats.sum()))
    if lowest is None:
        raise point.unmet(risks, weights)
    return float(totals[risks >= lowest][-1] + 1)


def _totals(program: Program, cases: Cases) -> tuple[NDArray[np.integer], NDArray[np.intp]]:
    """The distinct totals, lowest first, and which of them each case has."""
    points = evaluate(program, cases.table).points
    assert points is not None
    return np.unique(points, return_inverse=True)

"""The scale of a card: from weights to whole points, and the total below which it flags a row."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.isotonic import isotonic_regression

from rulec.language.limits import MAX_POINTS
from rulec.learners.cases import Cases
from rulec.learners.constraints import Constraints
from rulec.learners.costs import Costs
from rulec.learners.operating_point import OperatingPoint
from rulec.learners.points.evidence import Teaching
from rulec.learners.points.fitting import Fit
from rulec.learners.points.given import Start
from rulec.learners.points.layout import Floats
from rulec_runtime.batch import evaluate
from rulec_runtime.cards import points_of
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Card, Program, Target

_LARGEST_BASE = 1e14  # of a regression, so that a double holds every total
_CLEAR_CHANGE = 2.5  # standard errors
_POINTS_PER_SPREAD = 20  # of a regression: at least this many, and fewer than ten times as many


def card_scale(target: Target, teaching: Teaching, earlier: Card | None, given: Mapping[str, Any]) -> Card:
    """A card whose base and cut-off are yet to be set."""
    if teaching.positive is not None:
        return replace(earlier or Card(0), flagged=target.classes[teaching.positive], **given)
    unit = max(teaching.spread / _POINTS_PER_SPREAD, abs(teaching.centre) / _LARGEST_BASE, 1e-100)
    return earlier or Card(0, unit=float(f"1e{math.floor(math.log10(unit))}"))


def whole_points(found: Fit, card: Card, teaching: Teaching, start: Start) -> Floats:
    """Those of each term."""
    if card.flagged is None:
        factor, base = 1 / card.unit, 0.0
    else:
        factor, base = -card.double / math.log(2), card.at - card.double * math.log2(card.odds)
    points = found.weights * teaching.spread * factor
    before = start.weights(found.layout, card.flagged) * factor
    points[0] += teaching.centre * factor + base
    before[0] += base
    if np.abs(points[card.flagged is None :]).sum() > MAX_POINTS:
        raise RulecError(f"on this scale the card would pass {MAX_POINTS:,} points; choose a smaller one")
    covariance = found.covariance * (teaching.spread * factor) ** 2 * teaching.noise(found)
    return _rounded(points, covariance, found.layout.signs(found.weights) * (1 if factor > 0 else -1), before)


def _rounded(points: Floats, covariance: Floats, signs: NDArray[np.intp], earlier: Floats) -> Floats:
    """Terms are settled one by one, and the open ones make up for each. The constant, term 0, comes last.

    First, a term keeps its `earlier` points unless the rows clearly speak against them.
    """
    points = points.copy()
    covariance = covariance.copy()
    is_open = np.ones(len(points), np.bool_)

    def settle(term: int, value: float) -> None:
        value = 0 if signs[term] * value < 0 else round(value)
        shared = covariance[term] / max(covariance[term, term], 1e-300) * is_open
        points[:] += shared * (value - points[term])
        covariance[:] -= np.outer(shared, covariance[term])
        points[term] = value
        is_open[term] = False

    while True:
        gaps = np.abs(points - earlier) / np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
        gaps[~is_open | np.isnan(gaps)] = np.inf
        if gaps[1:].min(initial=np.inf) > _CLEAR_CHANGE:
            break
        settle(term := 1 + int(gaps[1:].argmin()), earlier[term])
    for term in 1 + np.argsort(covariance.diagonal()[1:], kind="stable"):
        if is_open[term]:
            settle(int(term), points[term])
    is_kept = abs(points[0] - earlier[0]) <= _CLEAR_CHANGE * np.sqrt(max(covariance[0, 0], 0))
    settle(0, earlier[0] if is_kept else points[0])
    return points + 0.0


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

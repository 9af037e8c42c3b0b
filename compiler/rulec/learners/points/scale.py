"""From weights to whole points, on the card's scale."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.language.limits import MAX_POINTS
from rulec.learners.points.evidence import Teaching
from rulec.learners.points.fitting import Fit
from rulec.learners.points.given import Start
from rulec.learners.points.layout import Floats
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Card, Target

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

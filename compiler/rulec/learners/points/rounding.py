"""From weights to whole points."""

import numpy as np

from rulec.learners.points.fitting import Floats

_CLEAR_CHANGE = 2.5  # standard errors


def whole_points(points: Floats, covariance: Floats, signs: Floats, earlier: Floats) -> Floats:
    """Terms are settled one by one, and the open ones make up for each. The constant, term 0, comes last.

    First, a term keeps its `earlier` points unless the rows clearly speak against them.
    """
    points, covariance, is_open = points.copy(), covariance.copy(), np.ones(len(points), np.bool_)

    def settle(term: int, value: float) -> None:
        value = 0 if signs[term] * value < 0 else round(value)
        shared = covariance[term] / max(covariance[term, term], 1e-300) * is_open
        points[:] += shared * (value - points[term])
        covariance[:] -= np.outer(shared, covariance[term])
        points[term], is_open[term] = value, False

    while True:
        gaps = np.abs(points - earlier) / np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
        gaps[~is_open | np.isnan(gaps)] = np.inf
        if gaps[1:].min(initial=np.inf) > _CLEAR_CHANGE:
            break
        settle(term := 1 + int(gaps[1:].argmin()), earlier[term])
    for term in 1 + np.argsort(covariance.diagonal()[1:], kind="stable"):
        if is_open[term]:
            settle(term, points[term])
    is_kept = abs(points[0] - earlier[0]) <= _CLEAR_CHANGE * np.sqrt(max(covariance[0, 0], 0))
    settle(0, earlier[0] if is_kept else points[0])
    return points + 0.0

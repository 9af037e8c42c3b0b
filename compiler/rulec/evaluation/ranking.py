"""How well a stated risk ranks the rows of one class against the others, with intervals."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from rulec.evaluation.intervals import Estimate, Z, difference, mean, share_of
from rulec.evaluation.metrics import Floats, auc_of
from rulec.tables.weights import Weights, effective_rows


@dataclass(frozen=True, eq=False)
class Discrimination:
    """`placements` holds, for each row, the share of the other class's rows that it is rightly ranked against."""

    auc: Estimate
    ks: Estimate
    brier: Estimate
    placements: Floats

    @property
    def gini(self) -> Estimate:
        return self.auc.through(lambda area: 2 * area - 1)


def discrimination(risk: Floats, is_positive: NDArray[np.bool_], weights: Weights = None) -> Discrimination | None:
    """None unless both classes have rows.

    The AUC has DeLong's interval, taken on the log odds. That of KS is for the gap at the cut where it is widest.
    """
    levels, rank = np.unique(risk, return_inverse=True)
    counts = np.bincount(2 * rank + is_positive, weights, 2 * len(levels)).reshape(-1, 2)
    if not counts.any(axis=0).all():
        return None
    shares = counts / counts.sum(axis=0)
    below = shares.cumsum(axis=0) - shares / 2
    placements = np.where(is_positive, below[rank, 0], 1 - below[rank, 1])
    area = auc_of(levels, counts[:, 1], counts[:, 0])
    margin = _margin(placements, is_positive, weights)
    ends = None
    if margin and 1e-12 < area < 1 - 1e-12:
        step = margin / (area * (1 - area))
        ends = float(expit(logit(area) - step)), float(expit(logit(area) + step))

    is_low = rank <= np.abs((shares[:, 0] - shares[:, 1]).cumsum()).argmax()
    sides = (share_of(is_low[of], None if weights is None else weights[of]) for of in (is_positive, ~is_positive))
    less, more = sorted(filter(None, sides), key=lambda side: side.value)
    brier = mean((risk - is_positive) ** 2, weights)
    assert brier is not None
    ks = difference(more, less).through(_not_negative)
    return Discrimination(Estimate(area, ends), ks, brier.through(_not_negative), placements)


def auc_gap(
    first: Discrimination, second: Discrimination, is_positive: NDArray[np.bool_], weights: Weights = None
) -> Estimate:
    """The first AUC less the second, on the same rows, by DeLong's paired test."""
    gap = first.auc.value - second.auc.value
    margin = _margin(first.placements - second.placements, is_positive, weights)
    return Estimate(gap, None if margin is None else (gap - margin, gap + margin))


def equal_bands(values: NDArray[Any], count: int, weights: Weights = None) -> NDArray[Any]:
    """The upper ends of at most `count` bands of about equal size. Equal values share a band."""
    if weights is not None and weights.any():
        values, weights = values[weights > 0], weights[weights > 0]
    levels, rank = np.unique(values, return_inverse=True)
    if len(levels) <= count:
        return levels
    sizes = np.bincount(rank, weights)
    band = np.minimum((sizes.cumsum() - sizes / 2) * count // sizes.sum(), count - 1)
    return np.asarray(levels[np.append(band[1:] != band[:-1], True)])


def _margin(placements: Floats, is_positive: NDArray[np.bool_], weights: Weights) -> float | None:
    variance = 0.0
    for side in (is_positive, ~is_positive):
        values = placements[side]
        part = None if weights is None else weights[side]
        if (size := effective_rows(len(values), part)) < 2:
            return None
        variance += np.average((values - np.average(values, weights=part)) ** 2, weights=part) / (size - 1)
    return Z * math.sqrt(variance)


def _not_negative(value: float) -> float:
    return max(value, 0.0)

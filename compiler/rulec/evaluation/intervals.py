"""Figures with their 95% intervals.

Weighted rows count as their effective number.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from rulec.tables.weights import Weights, effective_rows

_UPPER_TAIL = 0.975
Z = float(ndtri(_UPPER_TAIL))
_FEWEST_FOR_SPREAD = 5


@dataclass(frozen=True)
class Estimate:
    """`interval` is None where there are too few rows for one."""

    value: float
    interval: tuple[float, float] | None

    def is_apart_from(self, other: "Estimate") -> bool:
        if self.interval is None or other.interval is None:
            return False
        return self.interval[1] < other.interval[0] or other.interval[1] < self.interval[0]

    def excludes(self, value: float) -> bool:
        return self.interval is not None and not self.interval[0] - 1e-12 <= value <= self.interval[1] + 1e-12

    def through(self, rising: Callable[[float], float]) -> "Estimate":
        ends = self.interval
        return Estimate(rising(self.value), None if ends is None else (rising(ends[0]), rising(ends[1])))


def share(count: float, total: float) -> Estimate | None:
    """With Wilson's interval, which holds up for few rows and for shares near 0 or 1."""
    if not total:
        return None
    centre = (count + Z**2 / 2) / (total + Z**2)
    margin = Z * (count * (total - count) / total + Z**2 / 4) ** 0.5 / (total + Z**2)
    return Estimate(count / total, (max(0.0, centre - margin) if count else 0.0, min(1.0, centre + margin)))


def share_of(holds: NDArray[np.bool_], weights: Weights = None) -> Estimate | None:
    if not (total := effective_rows(len(holds), weights)):
        return None
    return share(total * float(np.average(holds, weights=weights)), total)


def mean(values: NDArray[Any], weights: Weights = None) -> Estimate | None:
    """With Student's interval."""
    if not (total := effective_rows(len(values), weights)):
        return None
    centre = float(np.average(values, weights=weights))
    if total < _FEWEST_FOR_SPREAD:
        return Estimate(centre, None)
    variance = np.average((values - centre) ** 2, weights=weights) / (total - 1)
    margin = float(stdtrit(total - 1, _UPPER_TAIL) * variance**0.5)
    return Estimate(centre, (centre - margin, centre + margin))


def root_mean_square(errors: NDArray[Any], weights: Weights = None) -> Estimate | None:
    squared = mean(errors**2, weights)
    return squared and squared.through(lambda value: math.sqrt(max(value, 0)))


def difference(first: Estimate, second: Estimate) -> Estimate:
    """Of figures from separate rows, by Newcombe's combination of their intervals."""
    gap = first.value - second.value
    if first.interval is None or second.interval is None:
        return Estimate(gap, None)
    below = math.hypot(first.value - first.interval[0], second.interval[1] - second.value)
    above = math.hypot(first.interval[1] - first.value, second.value - second.interval[0])
    return Estimate(gap, (gap - below, gap + above))


def ratio(first: Estimate, second: Estimate) -> Estimate | None:
    """Of shares from separate rows, by Donner and Zou's combination of their intervals."""
    if not second.value:
        return None
    if first.interval is None or second.interval is None:
        return Estimate(first.value / second.value, None)

    def lowest(top: float, top_low: float, bottom: float, bottom_high: float) -> float:
        cross, of_top = top * bottom, top_low * (2 * top - top_low)
        root = math.sqrt(max(cross**2 - of_top * bottom_high * (2 * bottom - bottom_high), 0))
        return of_top / (cross + root) if of_top else 0.0

    low = lowest(first.value, first.interval[0], second.value, second.interval[1])
    high = 1 / lowest(second.value, second.interval[0], first.value, first.interval[1])
    return Estimate(first.value / second.value, (low, high))

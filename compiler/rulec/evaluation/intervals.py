"""Figures with their 95% intervals."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

_UPPER_TAIL = 0.975
_Z = float(ndtri(_UPPER_TAIL))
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


def share(count: int, total: int) -> Estimate | None:
    """With Wilson's interval, which holds up for few rows and for shares near 0 or 1."""
    if not total:
        return None
    centre = (count + _Z**2 / 2) / (total + _Z**2)
    margin = _Z * (count * (total - count) / total + _Z**2 / 4) ** 0.5 / (total + _Z**2)
    return Estimate(count / total, (max(0.0, centre - margin), min(1.0, centre + margin)))


def share_of(holds: NDArray[np.bool_]) -> Estimate | None:
    return share(int(holds.sum()), len(holds))


def mean(values: NDArray[Any]) -> Estimate | None:
    """With Student's interval."""
    if not len(values):
        return None
    centre = float(values.mean())
    if len(values) < _FEWEST_FOR_SPREAD:
        return Estimate(centre, None)
    margin = float(stdtrit(len(values) - 1, _UPPER_TAIL) * values.std(ddof=1) / len(values) ** 0.5)
    return Estimate(centre, (centre - margin, centre + margin))


def root_mean_square(errors: NDArray[Any]) -> Estimate | None:
    if (squared := mean(errors**2)) is None:
        return None
    ends = squared.interval
    return Estimate(squared.value**0.5, None if ends is None else (max(ends[0], 0) ** 0.5, ends[1] ** 0.5))

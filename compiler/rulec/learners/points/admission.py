"""Whether the labels give a band enough evidence to have points of its own."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import rel_entr

from rulec.learners.cases import Cases
from rulec.learners.points.layout import Floats, Mask

ROWS, REPEATS, WEIGHT, LABEL = range(4)
"""The columns of a tally: the rows, the rows that they are evidence for, their weight, and their weighted labels."""

FEW_ROWS = 10
"""Missing values or a code on fewer rows than this count as never seen."""

_FEWEST_ROWS = 5
_AMPLE_EVENTS, _AMPLE_ROWS = 10, 20  # of the rarer class, and in a regression
_CLEAR = 7.0  # a log likelihood ratio that chance passes about once in 5,000 times


@dataclass(frozen=True)
class Admission:
    """A band is admitted if it holds or should hold many events, or if its few rows clearly differ from the others.

    `labels` are 1 for the rarer class, or else standardized numbers. Any band must hold `min_rows`.
    """

    cases: Cases
    labels: Floats
    min_rows: int | None = None

    @staticmethod
    def of(cases: Cases, labels: Floats, min_rows: int | None = None) -> "Admission":
        is_common = cases.goal.target.classes and np.average(labels, weights=cases.weights) > 0.5
        return Admission(cases, 1 - labels if is_common else labels, min_rows)

    @cached_property
    def _amounts(self) -> tuple[Floats, ...]:
        return self.cases.rows, self.cases.repeats, self.cases.weights, self.cases.weights * self.labels

    @cached_property
    def total(self) -> Floats:
        return np.array([amount.sum() for amount in self._amounts])

    @property
    def fewest_rows(self) -> float:
        return self.min_rows or min(_FEWEST_ROWS, float(self.total[ROWS]) / 10)

    def tallies(self, groups: NDArray[Any], size: int) -> Floats:
        return np.column_stack([np.bincount(groups, amount, size) for amount in self._amounts]).astype(np.float64)

    def admits(self, one: Floats, other: Floats) -> Mask:
        """Whether bands with these tallies may be told apart."""
        is_large = np.minimum(one[..., ROWS], other[..., ROWS]) >= self.fewest_rows - 1e-6
        return np.asarray(is_large & ((self._is_ample(one) & self._is_ample(other)) | self.differ(one, other)))

    def differ(self, one: Floats, other: Floats) -> Mask:
        return self.contrast(one, other) >= _CLEAR

    def contrast(self, one: Floats, other: Floats) -> Floats:
        """The log likelihood that is gained by giving each of two bands its own mean."""
        pooled = _mean(one + other)
        if not self.cases.goal.target.classes:
            return np.asarray(sum(half[..., REPEATS] * (_mean(half) - pooled) ** 2 / 2 for half in (one, other)))
        pooled = pooled.clip(1e-12, 1 - 1e-12)
        rates = [_mean(half).clip(0, 1) for half in (one, other)]
        gains = [rel_entr(rate, pooled) + rel_entr(1 - rate, 1 - pooled) for rate in rates]
        return np.asarray(one[..., REPEATS] * gains[0] + other[..., REPEATS] * gains[1])

    def _is_ample(self, tally: Floats) -> Mask:
        """A small table has few events in any band, so less is asked of it."""
        if not self.cases.goal.target.classes:
            return np.asarray(tally[..., REPEATS] >= min(_AMPLE_ROWS, self.total[REPEATS] / 20))
        base_rate = _mean(self.total)
        events = tally[..., REPEATS] * np.maximum(_mean(tally), base_rate)
        return np.asarray(events >= min(_AMPLE_EVENTS, base_rate * self.total[REPEATS] / 5))


def _mean(tally: Floats) -> Floats:
    return np.asarray(tally[..., LABEL] / np.maximum(tally[..., WEIGHT], 1e-9))

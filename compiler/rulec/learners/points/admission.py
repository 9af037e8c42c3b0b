"""What the labels say of a band: whether it may have points of its own, and whether the teacher is wrong about it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import rel_entr

from rulec.learners.cases import Cases
from rulec.learners.points.fitting import Observations
from rulec.learners.points.layout import Floats, Mask

ROWS, REPEATS, WEIGHT, LABEL = range(4)
"""The columns of a tally: the rows, the rows that they are evidence for, their weight, and their weighted labels."""

FEW_ROWS = 10
"""Missing values or a code on fewer rows than this count as never seen."""

CLEAR = 7.0
"""A log likelihood ratio that chance passes about once in 5,000 times."""

_FEWEST_ROWS = 5
_FEWEST_TO_OVERRULE = 3
_AMPLE_EVENTS, _AMPLE_ROWS = 10, 20  # of the rarer class, and in a regression
_AMPLE_SHARE = 0.05


@dataclass(frozen=True)
class Admission:
    """A band is admitted if it holds or should hold many events, or if its few rows clearly differ from the others.

    `labels` are 1 for the event, or else standardized numbers. Any band must hold `min_rows`.
    """

    cases: Cases
    labels: Floats
    min_rows: int | None = None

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

    def admits(self, one: Floats, other: Floats, luck: Floats | float = 0.0) -> Mask:
        """Whether bands with these tallies may be told apart. `luck` is what picking their categories could gain."""
        is_large = np.minimum(one[..., ROWS], other[..., ROWS]) >= self.fewest_rows - 1e-6
        is_ample = self._is_ample(one, luck) & self._is_ample(other, luck)
        return np.asarray(is_large & (is_ample | (self.contrast(one, other) >= CLEAR + luck)))

    def contrast(self, one: Floats, other: Floats) -> Floats:
        """The log likelihood that is gained by giving each of two bands its own mean."""
        pooled = _mean(one + other)
        return self._surprise(one, pooled) + self._surprise(other, pooled)

    def separates(self, one: Floats, other: Floats) -> Mask:
        """Whether each band holds one class alone, on too many rows for that to be chance."""
        is_pure = np.abs(_mean(one) - _mean(other)) > 1 - 1e-9
        return np.asarray(is_pure & (self.contrast(one, other) >= CLEAR) & bool(self.cases.goal.target.classes))

    def corrected(self, evidence: Observations, groups: NDArray[Any], tallies: Floats, bar: Any) -> Observations:
        """The evidence, moved to the labels' mean in each group where they contradict it by a log likelihood of `bar`.

        A smooth teacher understates a small group of very high risk.
        """
        sizes = np.bincount(groups, evidence.weights, len(tallies))
        taught = np.bincount(groups, evidence.weights * evidence.answers, len(tallies)) / sizes.clip(1e-300)
        is_wrong = (self._surprise(tallies, taught) >= bar) & (sizes > 0) & (tallies[:, REPEATS] >= _FEWEST_TO_OVERRULE)
        if not is_wrong.any():
            return evidence
        moves = is_wrong * (_mean(tallies) - taught) * tallies[:, REPEATS] / (tallies[:, REPEATS] + 1)
        if not evidence.is_logistic:
            return replace(evidence, answers=evidence.answers + moves[groups])
        shares = moves / np.where(moves > 0, 1 - taught, taught).clip(1e-300)  # of the way to 1 or to 0
        room = np.where(shares[groups] > 0, 1 - evidence.answers, evidence.answers)
        return replace(evidence, answers=evidence.answers + shares[groups] * room)

    def _surprise(self, tally: Floats, expected: Floats) -> Floats:
        """The log likelihood of a group's own mean, less that of the `expected` one."""
        if not self.cases.goal.target.classes:
            return np.asarray(tally[..., REPEATS] * (_mean(tally) - expected) ** 2 / 2)
        rate = _mean(tally).clip(0, 1)
        expected = expected.clip(1e-12, 1 - 1e-12)
        return np.asarray(tally[..., REPEATS] * (rel_entr(rate, expected) + rel_entr(1 - rate, 1 - expected)))

    def _is_ample(self, tally: Floats, luck: Floats | float) -> Mask:
        """A small table has few events in any band, so less is asked of it."""
        if not self.cases.goal.target.classes:
            return np.asarray(tally[..., REPEATS] >= min(_AMPLE_ROWS, self.total[REPEATS] * _AMPLE_SHARE))
        rate, base_rate = _mean(tally), _mean(self.total)
        if base_rate > 0.5:
            rate, base_rate = 1 - rate, 1 - base_rate
        events = tally[..., REPEATS] * np.maximum(rate * np.equal(luck, 0), base_rate)
        return np.asarray(events >= min(_AMPLE_EVENTS, base_rate * self.total[REPEATS] * _AMPLE_SHARE))


def _mean(tally: Floats) -> Floats:
    return np.asarray(tally[..., LABEL] / np.maximum(tally[..., WEIGHT], 1e-9))

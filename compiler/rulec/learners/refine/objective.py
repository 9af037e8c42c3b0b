"""What the search minimises.

A loss is a subclass of `Objective`, and a case in each of the three kernels here. The kernels see a set of rows only
through the sum of its `row_sums`, so the search needs to know nothing else about the loss.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from rulec.base.jit import kernel
from rulec.evaluation.counts import class_counts
from rulec.learners.cases import Cases
from rulec.learners.costs import Costs

Sums = NDArray[np.float64]

_EXPECTED_COST, _SQUARED_ERROR = 0, 1
# A regression's outcomes move in steps, so that small changes to a list leave most gains as they are.
_STEPS_PER_SPREAD = 64


class Objective(ABC):
    """`loss` picks the case in the kernels. `omitted_loss` is the constant that `segment_loss` leaves out."""

    loss: ClassVar[int]
    omitted_loss: ClassVar[float] = 0.0

    @abstractmethod
    def row_sums(self, truth: NDArray[Any], answers: Sums | None, weights: Sums) -> Sums:
        """For the real rows and then a teacher's `answers`, scaled so that a list with no rules loses 1."""

    @abstractmethod
    def losses(self, truth: NDArray[Any], outcomes: NDArray[Any]) -> NDArray[np.float64]:
        """Each row's."""

    @abstractmethod
    def _fitted(self, cases: Cases, deciding: NDArray[np.intp], weights: Sums) -> NDArray[Any]:
        """Each rule's best outcome, given the rules' total `weights`."""

    @abstractmethod
    def measure(self, imitates: bool) -> str:
        """The name of what `quality` gives."""

    @abstractmethod
    def quality(self, mean_loss: float) -> float: ...

    def distinct_outcomes(self, rules: int) -> int:
        return rules

    def second_best(self, sums: Sums) -> float | None:
        """Another default that is worth trying, if there is one."""
        return None

    def trial_outcomes(self, wanted: Sums, given: Sums) -> Sums:
        """What new rules start with, round rows that have the `given` outcomes and are best off with the `wanted`."""
        return wanted

    def total(self, cases: Cases, outcomes: NDArray[Any]) -> float:
        return float((cases.weights * self.losses(cases.goal.values, outcomes)).sum())

    def best_outcomes(self, cases: Cases, deciding: NDArray[np.intp], if_empty: NDArray[Any]) -> NDArray[Any]:
        """Each rule's best outcome on the cases that it decides."""
        weights = np.bincount(deciding, cases.weights, len(if_empty)).astype(np.float64)
        best = self._fitted(cases, deciding, weights)
        return np.where(weights > 0, best, if_empty).astype(best.dtype)

    def best_constant(self, cases: Cases) -> NDArray[Any]:
        """The outcome of a list with no rules, as an array of one."""
        return self.best_outcomes(cases, np.zeros(len(cases), np.intp), np.zeros(1))


@dataclass(frozen=True)
class ExpectedCost(Objective):
    """`costs[true, predicted]`, with the class weights multiplied in. A row's sums are the cost of each class."""

    costs: Costs
    loss = _EXPECTED_COST

    @property
    def _is_accuracy(self) -> bool:
        return np.array_equal(self.costs, 1 - np.eye(len(self.costs)))

    def row_sums(self, truth: NDArray[Any], answers: Sums | None, weights: Sums) -> Sums:
        costs = self.costs[truth] if answers is None else np.concatenate([self.costs[truth], answers @ self.costs])
        losses = weights[:, None] * costs
        return np.asarray(losses / (losses.sum(axis=0).min() or 1))

    def losses(self, truth: NDArray[Any], outcomes: NDArray[Any]) -> NDArray[np.float64]:
        return np.asarray(self.costs[truth, outcomes])

    def _fitted(self, cases: Cases, deciding: NDArray[np.intp], weights: Sums) -> NDArray[Any]:
        return np.asarray((class_counts(deciding, len(weights), cases.goal, cases.weights) @ self.costs).argmin(axis=1))

    def measure(self, imitates: bool) -> str:
        return ("fidelity" if imitates else "accuracy") if self._is_accuracy else "mean cost"

    def quality(self, mean_loss: float) -> float:
        return round(float(1 - mean_loss), 4) if self._is_accuracy else float(f"{mean_loss:.4g}")

    def distinct_outcomes(self, rules: int) -> int:
        return min(rules, len(self.costs))

    def second_best(self, sums: Sums) -> float:
        return float(np.argsort(sums[:, :-1].sum(axis=0), kind="stable")[1])


class SquaredError(Objective):
    """A row's sums are its weight, and its weighted target in standard units."""

    loss = _SQUARED_ERROR
    omitted_loss = 1.0  # the sum of the squared targets, which no outcome changes

    def row_sums(self, truth: NDArray[Any], answers: Sums | None, weights: Sums) -> Sums:
        values = truth if answers is None else np.concatenate([truth, answers])
        centred = values - np.average(values, weights=weights)
        spread = np.sqrt(np.average(centred**2, weights=weights)) or 1
        return np.column_stack([weights, weights * centred / spread])

    def losses(self, truth: NDArray[Any], outcomes: NDArray[Any]) -> NDArray[np.float64]:
        return np.asarray((truth - outcomes) ** 2)

    def _fitted(self, cases: Cases, deciding: NDArray[np.intp], weights: Sums) -> NDArray[Any]:
        return np.bincount(deciding, cases.weights * cases.goal.values, len(weights)) / np.where(weights, weights, 1)

    def measure(self, imitates: bool) -> str:
        return "RMSE"

    def quality(self, mean_loss: float) -> float:
        return float(f"{np.sqrt(mean_loss):.4g}")

    def trial_outcomes(self, wanted: Sums, given: Sums) -> Sums:
        return (wanted + given) / 2  # a group of rows lies nearer than its most telling member


@kernel
def segment_loss(loss: int, sums: Sums, outcome: float) -> float:
    """Of rows whose sums add up to `sums`, when they all get `outcome`."""
    if loss == _SQUARED_ERROR:
        return float(outcome * (sums[0] * outcome - 2 * sums[1]))
    return float(sums[int(outcome)])


@kernel
def row_gain(loss: int, sums: Sums, row: np.uint64, own: float, other: float) -> float:
    """A row's loss under the `other` outcome, less that under its `own`."""
    if loss == _SQUARED_ERROR:
        return float((other - own) * (sums[row, 0] * (other + own) - 2 * sums[row, 1]))
    return float(sums[row, np.uint64(other)] - sums[row, np.uint64(own)])


@kernel
def best_outcome(loss: int, sums: Sums, if_tied: float) -> float:
    if loss == _SQUARED_ERROR:
        return float(np.rint(sums[1] / sums[0] * _STEPS_PER_SPREAD) / _STEPS_PER_SPREAD) if sums[0] > 0 else if_tied
    best = int(if_tied)
    for position in range(len(sums) - 1):
        if sums[position] < sums[best]:
            best = position
    return float(best)


def make_objective(costs: Costs | None) -> Objective:
    return SquaredError() if costs is None else ExpectedCost(costs)

"""What a wrong outcome costs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.base.names import class_position
from rulec.learners.costs import Costs, cost_matrix
from rulec.learners.refine.cases import Cases
from rulec.learners.refine.options import RefineOptions
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Target


@dataclass(frozen=True)
class Objective:
    """The squared error or, for classes, `costs[true, predicted]` with the class weights multiplied in."""

    costs: Costs | None

    @property
    def is_accuracy(self) -> bool:
        return self.costs is not None and np.array_equal(self.costs, 1 - np.eye(len(self.costs)))

    def losses(self, truth: NDArray[Any], outcomes: NDArray[Any]) -> NDArray[np.float64]:
        return np.asarray((truth - outcomes) ** 2 if self.costs is None else self.costs[truth, outcomes])

    def total(self, cases: Cases, outcomes: NDArray[Any]) -> float:
        return float((cases.weights * self.losses(cases.goal.values, outcomes)).sum())

    def best_outcomes(self, cases: Cases, deciding: NDArray[np.intp], if_empty: NDArray[Any]) -> NDArray[Any]:
        """Each rule's best outcome on the cases that it decides. Of tied classes, the first wins."""
        rules, weight = len(if_empty), np.bincount(deciding, cases.weights, len(if_empty))
        if self.costs is None:
            best = np.bincount(deciding, cases.weights * cases.goal.values, rules) / np.where(weight, weight, 1)
        else:
            classes = len(self.costs)
            by_class = np.bincount(deciding * classes + cases.goal.values, cases.weights, rules * classes)
            best = (by_class.reshape(rules, classes) @ self.costs).argmin(axis=1)
        return np.where(weight > 0, best, if_empty).astype(best.dtype)

    def best_constant(self, cases: Cases) -> NDArray[Any]:
        """The outcome of a list with no rules, as an array of one."""
        return self.best_outcomes(cases, np.zeros(len(cases), np.intp), np.zeros(1))

    def measure(self, imitates: bool) -> str:
        """The name of what `quality` gives."""
        if self.is_accuracy:
            return "fidelity" if imitates else "accuracy"
        return "RMSE" if self.costs is None else "mean cost"

    def quality(self, mean_loss: float) -> float:
        if self.is_accuracy:
            return round(float(1 - mean_loss), 4)
        return float(f"{np.sqrt(mean_loss) if self.costs is None else mean_loss:.4g}")


def make_objective(cases: Cases, options: RefineOptions) -> Objective:
    target = cases.goal.target
    if not target.classes and options.costs is None and options.class_weight is None:
        return Objective(None)
    costs = 1 - np.eye(len(target.classes)) if options.costs is None else cost_matrix(options.costs, target)
    if options.class_weight is not None:
        costs = costs * _class_weights(options.class_weight, cases)[:, None]
    return Objective(costs)


def _class_weights(given: Any, cases: Cases) -> NDArray[np.float64]:
    target = cases.goal.target
    if not target.classes:
        raise RulecError(f"class_weight needs classes, but target {target.name!r} is a number")
    if isinstance(given, str) and given == "balanced":
        totals = np.bincount(cases.goal.values, cases.weights, len(target.classes))
        return np.asarray(totals.sum() / np.count_nonzero(totals) / np.where(totals, totals, np.inf))
    if isinstance(given, str) and all("=" in part for part in given.split(",")):
        given = dict(part.strip().rsplit("=", 1) for part in given.split(","))
    if not isinstance(given, Mapping):
        raise RulecError(f"class_weight must be 'balanced', a mapping, or text such as yes=5,no=1; got {given!r}")
    return _listed_weights(given, target)


def _listed_weights(given: Mapping[Any, Any], target: Target) -> NDArray[np.float64]:
    weights, positions = np.ones(len(target.classes)), [class_position(target, label) for label in given]
    try:
        weights[positions] = [float(weight) for weight in given.values()]
    except (TypeError, ValueError):
        weights[positions] = np.nan
    if not np.isfinite(weights).all() or (weights < 0).any() or not weights.any():
        raise RulecError(f"class weights must be finite numbers, not negative, and not all zero; got {dict(given)!r}")
    return weights

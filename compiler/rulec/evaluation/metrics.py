"""Every metric of how predictions match the truth."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rulec.evaluation.counts import class_counts, rule_counts, rule_outcomes
from rulec.tables.labels import Labels, labels_for
from rulec.tables.table import Table
from rulec.tables.weights import Weights
from rulec_runtime.batch import evaluate
from rulec_runtime.ir import Program, has_probabilities

Floats = NDArray[np.float64]

_SMALLEST_PROBABILITY = float(np.finfo(np.float64).eps)  # keeps the log loss finite


@dataclass(frozen=True, eq=False)
class ClassQuality:
    """Groups of rows that get one answer: their `counts` by true class, their class and their probabilities.

    A metric that needs probabilities is None without them. What the rows cannot tell is NaN.
    """

    counts: NDArray[Any]
    outcomes: NDArray[Any]
    probabilities: Floats | None = None

    @cached_property
    def actual(self) -> NDArray[Any]:
        """The rows of each class."""
        return np.asarray(self.counts.sum(axis=0))

    @cached_property
    def said(self) -> NDArray[Any]:
        """The rows that are predicted as each class."""
        return np.bincount(self.outcomes, self.counts.sum(axis=1), len(self.actual))

    @cached_property
    def right(self) -> NDArray[Any]:
        return np.bincount(self.outcomes, self.counts[np.arange(len(self.counts)), self.outcomes], len(self.actual))

    @cached_property
    def confusion(self) -> NDArray[Any]:
        """A line per true class, and a column per predicted class."""
        by_prediction = np.zeros((len(self.actual),) * 2, self.counts.dtype)
        np.add.at(by_prediction, self.outcomes, self.counts)
        return by_prediction.T

    @property
    def accuracy(self) -> float:
        return float(_shares(self.right.sum(), self.actual.sum()))

    @property
    def recall(self) -> Floats:
        return _shares(self.right, self.actual)

    @property
    def precision(self) -> Floats:
        return _shares(self.right, self.said)

    def recall_of(self, classes: NDArray[np.bool_]) -> float:
        """Of some classes together."""
        return float(_shares(self.right[classes].sum(), self.actual[classes].sum()))

    def mean_cost(self, costs: Floats) -> float:
        return float((self.confusion * costs).sum() / self.actual.sum())

    @cached_property
    def auc(self) -> float | None:
        """For more than two classes it is Hand and Till's mean over the pairs that have rows."""
        if self.probabilities is None:
            return None
        present = np.flatnonzero(self.actual)
        if len(present) < 2:
            return float("nan")
        if len(self.actual) == 2:
            return auc_of(self.probabilities[:, 1], self.counts[:, 1], self.counts[:, 0])
        shares = self.counts[:, present] / self.actual[present]
        of_all = shares.sum(axis=1)
        areas = [auc_of(self.probabilities[:, at], of, of_all - of) for at, of in zip(present, shares.T, strict=True)]
        return float(np.mean(areas))

    @property
    def gini(self) -> float | None:
        return None if self.auc is None else 2 * self.auc - 1

    @property
    def ks(self) -> float | None:
        """The largest gap between the two classes' distributions of the probability."""
        if self.probabilities is None or len(self.actual) != 2:
            return None
        first, second = _by_score(self.probabilities[:, 1], *_shares(self.counts, self.actual).T)
        return float(np.abs(np.cumsum(first - second)).max())

    @property
    def log_loss(self) -> float | None:
        if self.probabilities is None:
            return None
        logs = np.log(np.maximum(self.probabilities, _SMALLEST_PROBABILITY))
        return float(-(self.counts * logs).sum() / self.actual.sum())

    @property
    def brier(self) -> float | None:
        """For two classes, the squared error of one probability; for more, the sum over the classes."""
        if self.probabilities is None:
            return None
        errors = (self.probabilities**2).sum(axis=1, keepdims=True) - 2 * self.probabilities + 1
        return float((self.counts * errors).sum() / self.actual.sum() / (2 if len(self.actual) == 2 else 1))


@dataclass(frozen=True, eq=False)
class NumberQuality:
    """`errors` are the predictions less the truth."""

    errors: Floats
    weights: Weights = None

    @property
    def rmse(self) -> float:
        return float(np.sqrt(np.average(self.errors**2, weights=self.weights)))

    @property
    def mae(self) -> float:
        return float(np.average(np.abs(self.errors), weights=self.weights))


Quality = ClassQuality | NumberQuality


def quality_of(
    predictions: NDArray[Any], truth: Labels, probabilities: Floats | None = None, weights: Weights = None
) -> Quality:
    """Of predictions that are given row by row, as positions in the classes or as numbers."""
    if not truth.target.classes:
        return NumberQuality(predictions - truth.values, weights)
    if probabilities is None:
        outcomes, groups = np.unique(predictions, return_inverse=True)
    else:
        outcomes, groups = predictions, np.arange(len(predictions))
    return ClassQuality(class_counts(groups, len(outcomes), truth, weights), outcomes, probabilities)


def program_quality(program: Program, table: Table, truth: Labels, weights: Weights = None) -> Quality:
    if program.combine is None and program.target.classes:
        return list_quality(program, rule_counts(program, table, truth, weights))
    answers = evaluate(program, table)
    return quality_of(labels_for(program.target, answers.predictions).values, truth, answers.probabilities, weights)


def list_quality(program: Program, counts: NDArray[Any]) -> ClassQuality:
    """Of a first-match list, from its `rule_counts`."""
    stated = [rule.probabilities for rule in program.lists[0].all_rules]
    return ClassQuality(counts, rule_outcomes(program), np.array(stated) if has_probabilities(program) else None)


def headline(quality: Quality) -> float:
    """The accuracy or, for a regression, the root mean squared error."""
    return quality.accuracy if isinstance(quality, ClassQuality) else quality.rmse


def best_constant(goal: Labels, weights: Weights = None) -> Any:
    """The majority class (tie: the first), or the mean."""
    if goal.target.classes:
        return np.bincount(goal.values, weights).argmax()
    return np.average(goal.values, weights=weights)


def losses(predictions: NDArray[Any], goal: Labels) -> NDArray[np.float64]:
    """Per row: 1 for a wrong class, or the squared error."""
    errors = predictions != goal.values if goal.target.classes else (predictions - goal.values) ** 2
    return np.asarray(errors, np.float64)


def auc_of(scores: Floats, positives: NDArray[Any], negatives: NDArray[Any]) -> float:
    """Of groups of rows, each with its score and its weight in the two classes. Ties count half."""
    events, rest = _by_score(scores, positives, negatives)
    return float(events @ (np.cumsum(rest) - rest / 2) / (events.sum() * rest.sum()))


def weight_of_evidence(events: ArrayLike, non_events: ArrayLike) -> tuple[Floats, Floats]:
    """Each band's weight of evidence, which is positive where events are scarce, and its information value.

    The bands hold all the rows between them, and their information values add up to their column's.
    Both figures are 0 for a band that lacks one of the classes. The signs and conventions are optbinning's.
    """
    counts = np.array([events, non_events], np.float64)
    of_events, of_others = counts / counts.sum(axis=1, keepdims=True).clip(np.finfo(np.float64).tiny)
    has_both = (counts > 0).all(axis=0)
    weights = np.log(np.divide(of_others, of_events, out=np.ones_like(of_events), where=has_both))
    return weights, (of_others - of_events) * weights + 0.0


def _shares(parts: Any, wholes: Any) -> Floats:
    return np.asarray(parts / np.where(wholes, wholes, np.nan))


def _by_score(scores: Floats, *amounts: Floats) -> list[NDArray[Any]]:
    """The totals at each distinct score, from the lowest up."""
    rank = np.unique(scores, return_inverse=True)[1]
    return [np.bincount(rank, amount) for amount in amounts]

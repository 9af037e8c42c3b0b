"""What a card is fitted to: a teacher's answers and, as far as they are many, the labels."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rulec.learners.cases import Cases
from rulec.learners.points.axes import CardAxis, cells_of
from rulec.learners.points.fitting import Fit, Observations
from rulec.learners.points.layout import Floats
from rulec.learners.soft_labels import Answers, SoftLabels, answers_of, as_answers

_SEARCHED_CASES, _WEIGHED_CASES = 16_000, 200_000
_TEACHER_EVENTS = 1000.0  # with this many rows of the rarer class, their labels count for as much as the teacher
# A model has often learned its own rows by heart, so it is asked about synthetic ones as well.
_SYNTHETIC_ROWS = 8000
_SYNTHETIC_WEIGHT = 3.0  # for each real row of a small table
_FADING_ROWS = 4000


@dataclass(frozen=True)
class Teaching:
    """`cases` are all the rows, of which `soft` may hold a sample. A regression has no `positive` class.

    Samples are drawn with fixed seeds, so that the same rows always give the same card.
    """

    cases: Cases
    soft: SoftLabels
    axes: tuple[CardAxis, ...]
    positive: int | None
    imitates: bool

    @cached_property
    def centre(self) -> float:
        if self.positive is not None:
            return 0.0
        return float(np.average(self.cases.goal.values, weights=self.cases.weights))

    @cached_property
    def spread(self) -> float:
        """Of a regression's target. A score is in these units, from the `centre`."""
        if self.positive is not None:
            return 1.0
        gaps = self.cases.goal.values - self.centre
        largest = float(np.abs(gaps).max()) or 1.0
        return largest * float(np.sqrt(np.average((gaps / largest) ** 2, weights=self.cases.weights))) or 1.0

    def answers(self, given: Answers) -> Floats:
        return (given[:, self.positive or 0] - self.centre) / self.spread

    def labels(self, cases: Cases) -> Floats:
        return self.answers(as_answers(cases.goal))

    def evidence(self, cases: Cases, answers: Floats) -> Observations:
        weights = cases.weights * (self.cases.weights.sum() / cases.weights.sum())
        return Observations(cells_of(self.axes, cases.table), answers, weights, self.positive is not None)

    def noise(self, found: Fit) -> float:
        """What turns a loss into a log likelihood: 1 for classes, else the variance that the fit leaves."""
        if self.positive is not None:
            return 1.0
        cases = self._searched
        errors = self.labels(cases) - found.weights @ found.layout.design(cells_of(self.axes, cases.table))
        return float(np.average(errors**2, weights=cases.weights)) + 1e-12

    def risks(self) -> Floats:
        """For each case of `soft`, an answer that a card fitted to these rows cannot have learned by heart."""
        return self._with_labels(self.answers(self.soft.expected), self.soft.cases)

    def for_search(self) -> Observations:
        cases = self._searched
        rows = float(self.cases.weights.sum())
        real = self.evidence(cases, self._with_labels(self._taught, cases))
        if not self.imitates or len(cases) > _SEARCHED_CASES - _SYNTHETIC_ROWS:
            return real
        table, given, shares = self.soft.synthetic_rows(_SYNTHETIC_ROWS)
        synthetic = replace(real, cells=cells_of(self.axes, table), answers=self.answers(given), weights=rows * shares)
        share = _SYNTHETIC_WEIGHT / (1 + rows / _FADING_ROWS)
        return _mixed(real, synthetic, share / (1 + share))

    def for_points(self) -> Observations:
        """As for the search, but a large table gives many more of its labels."""
        if self.imitates or len(self._searched) == len(self.cases):
            return self.for_search()
        cases = self.cases.sample(_WEIGHED_CASES, seed=1)
        taught = self.evidence(self._searched, self._taught)
        return _mixed(taught, self.evidence(cases, self.labels(cases)), self._label_share)

    @cached_property
    def _searched(self) -> Cases:
        return self.soft.cases.sample(_SEARCHED_CASES, seed=1)

    @cached_property
    def _taught(self) -> Floats:
        """The teacher's answers on the searched cases. Half are given without the case's own label."""
        answers = answers_of(self.soft.teacher, self._searched.table)
        return self.answers((answers + self.soft.expected) / 2 if self._searched is self.soft.cases else answers)

    @cached_property
    def _label_share(self) -> float:
        goal = self.cases.goal
        repeats = self.cases.repeats
        events = repeats.sum() / 2 if self.positive is None else np.bincount(goal.values, repeats, 2).min()
        return 0.0 if self.imitates else float(events / (events + _TEACHER_EVENTS))

    def _with_labels(self, answers: Floats, cases: Cases) -> Floats:
        return answers + self._label_share * (self.labels(cases) - answers)


def _mixed(first: Observations, second: Observations, second_share: float) -> Observations:
    weights = np.append(first.weights * (1 - second_share), second.weights * second_share)
    cells = np.hstack([first.cells, second.cells])
    answers = np.append(first.answers, second.answers)
    return Observations(cells, answers, weights, first.is_logistic)

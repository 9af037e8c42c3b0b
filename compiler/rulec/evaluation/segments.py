"""A program run on one table, and how it does on parts of it: a rule's rows, a band of risk, a group of people."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.ensembles.teacher import Teacher
from rulec.evaluation.assessment import model_answers
from rulec.evaluation.counts import rule_outcomes
from rulec.evaluation.intervals import Estimate, mean, root_mean_square, share, share_of
from rulec.evaluation.metrics import Floats
from rulec.tables.labels import Labels, labels_for
from rulec.tables.table import Table
from rulec.tables.weights import Weights, effective_rows
from rulec_runtime.batch import Answers, evaluate, rule_masks
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Program, Sum, Vote

Positions = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Grouping:
    """A `column` that puts each row in a group: `codes` are positions in `names`."""

    column: str
    names: Sequence[str]
    codes: Positions

    def take(self, rows: NDArray[Any]) -> "Grouping":
        return Grouping(self.column, self.names, self.codes[rows])


@dataclass(frozen=True, eq=False)
class Cohort:
    """Rows of which some may have no outcome yet. `labels` are those of the rows that are `labelled`."""

    table: Table
    labels: Labels | None
    labelled: NDArray[np.bool_]
    weights: Weights = None


@dataclass(frozen=True)
class Segment:
    """Some of the rows. What needs an outcome rests on the `labelled` ones, and is None if there are none.

    For classes, `actual` is the rate of the positive class, `stated` the mean probability that the rules give it,
    `flagged` the share predicted as it, and `error` the share that is wrong. For a regression they are the mean
    outcome, the mean prediction, None, and the root mean squared error. `from_model` is the error against the model.
    """

    rows: int
    labelled: int
    share: Estimate | None
    flagged: Estimate | None
    stated: Estimate | None
    actual: Estimate | None
    error: Estimate | None
    from_model: Estimate | None

    @property
    def right(self) -> Estimate | None:
        return _complement(self.error)

    @property
    def fidelity(self) -> Estimate | None:
        return _complement(self.from_model)


class Scored:
    """Each array has an entry per row: a class's position, or a number. `truth` counts only where `labelled`.

    `positive` is the position of the class that rates speak of; by default it is the rarest. Segments are held
    against the model only if the rules are meant to imitate it.
    """

    def __init__(
        self,
        program: Program,
        cohort: Cohort,
        model: Teacher | None = None,
        positive: int | None = None,
        imitates: bool = True,
    ) -> None:
        self.program, self.table, self.weights, self.labelled = program, cohort.table, cohort.weights, cohort.labelled
        if not self.table.row_count:
            raise RulecError("there are no rows to report on")
        self.answers: Answers = evaluate(program, self.table)
        self.predictions = labels_for(program.target, self.answers.predictions).values
        self.truth = np.zeros_like(self.predictions)
        if cohort.labels is not None:
            self.truth[self.labelled] = cohort.labels.values
        self.known: Positions = np.flatnonzero(self.labelled)
        of_model = None if model is None else model_answers(model, program, self.table)
        self.model_predictions = None if of_model is None else of_model[0].values
        self.imitated = self.model_predictions if imitates else None
        self._model_probabilities = None if of_model is None else of_model[1]
        self.positive = self._rarest() if positive is None else positive

    @property
    def risk(self) -> Floats | None:
        return None if self.answers.probabilities is None else self.answers.probabilities[:, self.positive]

    @property
    def model_risk(self) -> Floats | None:
        return None if self._model_probabilities is None else self._model_probabilities[:, self.positive]

    @cached_property
    def whole(self) -> Segment:
        return self.segment(np.arange(self.table.row_count))

    @cached_property
    def rules(self) -> list[Segment]:
        """For a list or a vote, the rows that each rule decides or votes on, with the default last."""
        if isinstance(self.program.combine, Sum):
            return []
        if isinstance(self.program.combine, Vote):
            rows = (np.flatnonzero(mask) for mask in self._voters())
            return list(map(self.segment, rows, rule_outcomes(self.program)))
        assert self.answers.chosen is not None
        return self.segments(self.answers.chosen, len(self.program.rules) + 1)

    @cached_property
    def votes(self) -> Positions:
        """The number of rules that hold for each row."""
        return np.asarray(sum(rule_masks(self.program, self.table), np.zeros(self.table.row_count, np.intp)))

    def segments(self, codes: NDArray[Any], size: int) -> list[Segment]:
        return list(map(self.segment, rows_by_value(codes, size)))

    def segment(self, rows: Positions, outcome: Any = None) -> Segment:
        """Errors are those of the predictions or, for a voter, of its own `outcome`."""
        said = self.predictions[rows] if outcome is None else np.full(len(rows), outcome)
        weights, is_known = self.weights_of(rows), self.labelled[rows]
        truth, known_weights = self.truth[rows[is_known]], self.weights_of(rows[is_known])
        if self.program.target.classes:
            flagged, actual = share_of(said == self.positive, weights), share_of(truth == self.positive, known_weights)
            stated = None if self.risk is None else mean(self.risk[rows], weights)
        else:
            flagged, actual, stated = None, mean(truth, known_weights), mean(said, weights)
        error = self.error(said[is_known], truth, known_weights)
        from_model = None if self.imitated is None else self.error(said, self.imitated[rows], weights)
        part = len(rows) / self.table.row_count if weights is None else min(weights.sum() / self._total_weight, 1)
        return Segment(
            len(rows), len(truth), share(part * self._size, self._size), flagged, stated, actual, error, from_model
        )

    def error(self, said: NDArray[Any], truth: NDArray[Any], weights: Weights) -> Estimate | None:
        if self.program.target.classes:
            return share_of(said != truth, weights)
        return root_mean_square(truth - said, weights)

    def share_among(self, rows: Positions, holds: NDArray[np.bool_]) -> Estimate | None:
        return share_of(holds[rows], self.weights_of(rows))

    def weights_of(self, rows: Positions) -> Weights:
        return None if self.weights is None else self.weights[rows]

    @cached_property
    def _size(self) -> float:
        return effective_rows(self.table.row_count, self.weights)

    @cached_property
    def _total_weight(self) -> float:
        return self.table.row_count if self.weights is None else float(self.weights.sum())

    def _voters(self) -> Iterator[NDArray[np.bool_]]:
        yield from rule_masks(self.program, self.table)
        yield self.votes == 0

    def _rarest(self) -> int:
        """Of the classes that occur. Of two that do not both occur, it is the absent one; a tie goes to the later."""
        if not (classes := self.program.target.classes):
            return 0
        counts = np.bincount(self.truth[self.known] if len(self.known) else self.predictions, minlength=len(classes))
        if len(classes) > 2:
            counts = np.where(counts, counts, self.table.row_count + 1)
        return len(classes) - 1 - int(counts[::-1].argmin())


def rows_by_value(values: NDArray[Any], size: int) -> list[Positions]:
    return np.split(np.argsort(values, kind="stable"), np.cumsum(np.bincount(values, minlength=size))[:-1])


def _complement(part: Estimate | None) -> Estimate | None:
    return part and Estimate(1 - part.value, part.interval and (1 - part.interval[1], 1 - part.interval[0]))

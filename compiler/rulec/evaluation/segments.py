"""A program run on one table, and how it does on parts of it: a rule's rows, a band of risk, a group of people.

Reports go to people who may not see the rows, so no rate or mean is given for fewer than `FEW_ROWS` of them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.ensembles.teacher import Teacher
from rulec.evaluation.assessment import model_answers
from rulec.evaluation.counts import event_of, rule_outcomes, rule_positions
from rulec.evaluation.intervals import Estimate, mean, root_mean_square, share, share_of
from rulec.evaluation.metrics import Floats
from rulec.evaluation.ranking import Discrimination, discrimination
from rulec.tables.frames import declared_table
from rulec.tables.labels import Labels, labels_for
from rulec.tables.table import Table
from rulec.tables.weights import Counts, Weights, cases_per_row, effective_rows
from rulec_runtime.batch import Answers, evaluate, rule_masks
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Outcome, Program, Vote

FEW_ROWS = 10

Positions = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Grouping:
    """A `column` that puts each row in a group: `codes` are positions in `names`."""

    column: str
    names: Sequence[str]
    codes: NDArray[np.intp]

    def take(self, rows: NDArray[Any]) -> "Grouping":
        return Grouping(self.column, self.names, self.codes[rows])


@dataclass(frozen=True, eq=False)
class Cohort:
    """Rows of which some may have no outcome yet. `labels` are those of the rows that are `labelled`.

    `dates` are in seconds, for figures by period.
    """

    table: Table
    labels: Labels | None
    labelled: NDArray[np.bool_]
    weights: Weights = None
    dates: Floats | None = None

    def take(self, rows: Positions) -> "Cohort":
        labels = self.labels and self.labels.take((self.labelled.cumsum() - 1)[rows[self.labelled[rows]]])
        weights = None if self.weights is None else self.weights[rows]
        return Cohort(self.table.take(rows), labels, self.labelled[rows], weights)


@dataclass(frozen=True)
class Segment:
    """Some of the rows, or the cases that they stand for.

    What needs an outcome rests on the `labelled` ones. If it `is_thin`, figures are withheld.

    For classes, `actual` is the rate of the event, `stated` the mean probability that the rules give it, `flagged` the
    share predicted as it, and `error` the share that is wrong. For a regression they are the mean outcome, the mean
    prediction, None, and the root mean squared error. `from_model` is the error against the model.
    """

    rows: int
    labelled: int
    is_thin: bool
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

    `event` is the position of the class that rates speak of. Many classes have none, unless one is named.
    Segments are held against the model only if the rules are meant to imitate it.
    """

    def __init__(
        self, program: Program, cohort: Cohort, model: Teacher | None = None, event: Any = None, imitates: bool = True
    ) -> None:
        if not cohort.table.row_count:
            raise RulecError("there are no rows to report on")
        self.program = program
        self.cohort = cohort
        self.table = cohort.table
        self.weights = cohort.weights
        self.cases = cases_per_row(self.table.row_count, self.weights)
        self.is_weighted = self.weights is not None and not isinstance(self.weights, Counts)
        self.labelled = cohort.labelled
        self.everyone: Positions = np.arange(self.table.row_count)
        self.known: Positions = np.flatnonzero(self.labelled)
        self.answers: Answers = evaluate(program, self.table)
        self.predictions = labels_for(program.target, self.answers.predictions).values
        self.truth = np.zeros_like(self.predictions)
        if cohort.labels is not None:
            self.truth[self.labelled] = cohort.labels.values
        of_model = None if model is None else model_answers(model, program, self.table)
        self.model_predictions = None if of_model is None else of_model[0].values
        self.imitated = self.model_predictions if imitates else None
        self.event = None
        if classes := program.target.classes:
            rows = self.known if len(self.known) else self.everyone
            seen = (self.truth if len(self.known) else self.predictions)[rows]
            self.event = event_of(program, event, np.bincount(seen, self.cases[rows], len(classes)))
        self.risk = self._of_event(self.answers.probabilities)
        self.model_risk = self._of_event(None if of_model is None else of_model[1])
        self._by_rule: dict[int, list[Segment]] = {}

    def on(self, cohort: Cohort) -> "Scored":
        """The same program, and the same event, on other rows."""
        classes = self.program.target.classes
        return Scored(self.program, cohort, event=None if self.event is None else classes[self.event])

    @cached_property
    def columns(self) -> Table:
        """As the rules read them: with their codes for missing applied, and with the derived values."""
        return declared_table(self.table, self.program.inputs).with_derived(self.program.needed_lets)

    @cached_property
    def whole(self) -> Segment:
        return self.segment(self.everyone)

    @cached_property
    def ranking(self) -> Discrimination | None:
        return self.ranking_by(self.risk)

    @cached_property
    def votes(self) -> Positions:
        """The number of rules that hold for each row."""
        return np.asarray(sum(rule_masks(self.program, self.table), np.zeros(self.table.row_count, np.intp)))

    @cached_property
    def reached(self) -> list[NDArray[Any]]:
        """For each list, the position of each row's rule."""
        return list(rule_positions(self.answers))

    @cached_property
    def decided(self) -> list[list[Segment]]:
        """For each decision, the rows of each of its rules."""
        pairs = zip(self.program.decisions, self.answers.decided, strict=True)
        return [self.segments(chosen, len(decision.all_rules)) for decision, chosen in pairs]

    def outcomes(self, decision: int) -> tuple[list[Outcome], Positions]:
        """Those that a decision can give, and the position of each row's among them."""
        outcomes = [rule.outcome for rule in self.program.decisions[decision].all_rules]
        distinct = list(dict.fromkeys(outcomes))
        return distinct, np.array(list(map(distinct.index, outcomes)))[self.answers.decided[decision]]

    def by_outcome(self, decision: int) -> dict[Outcome, Segment]:
        outcomes, codes = self.outcomes(decision)
        return dict(zip(outcomes, self.segments(codes, len(outcomes)), strict=True))

    def by_rule(self, position: int = 0) -> list[Segment]:
        """The rows that each rule of a list decides, or votes on. The default comes last."""
        if position not in self._by_rule:
            if isinstance(self.program.combine, Vote):
                found = list(map(self.segment, self._voters(), rule_outcomes(self.program)))
            else:
                found = self.segments(self.reached[position], len(self.program.lists[position].all_rules))
            self._by_rule[position] = found
        return self._by_rule[position]

    def segments(self, codes: NDArray[Any], size: int) -> list[Segment]:
        return list(map(self.segment, rows_by_value(codes, size)))

    def segment(self, rows: Positions, outcome: Any = None) -> Segment:
        """Errors are those of the predictions or, for a voter, of its own `outcome`."""
        said = self.predictions if outcome is None else np.broadcast_to(outcome, self.predictions.shape)
        known = rows[self.labelled[rows]]
        flagged = stated = actual = None
        if not self.program.target.classes:
            stated = self.mean_among(rows, said)
            actual = self.mean_among(known, self.truth)
        elif self.event is not None:
            flagged = self._share(rows, said[rows] == self.event)
            stated = None if self.risk is None else self.mean_among(rows, self.risk)
            actual = self._share(known, self.truth[known] == self.event)
        count, labelled = self.count(rows), self.count(known)
        is_thin = count > 0 and not self.are_enough(known if labelled else rows)
        error = self.error_among(known, said, self.truth)
        from_model = None if self.imitated is None else self.error_among(rows, said, self.imitated)
        return Segment(count, labelled, is_thin, self.part(rows), flagged, stated, actual, error, from_model)

    def count(self, rows: NDArray[Any]) -> int:
        return int(self.cases[rows].sum())

    def are_enough(self, rows: Positions) -> bool:
        weights = self.weights_of(rows) if self.is_weighted else None
        return bool((self.count(rows) if weights is None else np.count_nonzero(weights)) >= FEW_ROWS)

    def part(self, rows: Positions) -> Estimate | None:
        """Their share of all the rows. Like their number, it tells nothing about them, and is never withheld."""
        weight = len(rows) if self.weights is None else float(self.weights[rows].sum())
        return share(min(weight / (self._total_weight or 1), 1) * self._size, self._size)

    def share_among(self, rows: Positions, holds: NDArray[np.bool_]) -> Estimate | None:
        return self._share(rows, holds[rows])

    def mean_among(self, rows: Positions, values: NDArray[Any]) -> Estimate | None:
        return mean(values[rows], self.weights_of(rows)) if self.are_enough(rows) else None

    def error_among(self, rows: Positions, said: NDArray[Any], truth: NDArray[Any]) -> Estimate | None:
        if self.program.target.classes:
            return self._share(rows, said[rows] != truth[rows])
        return root_mean_square(truth[rows] - said[rows], self.weights_of(rows)) if self.are_enough(rows) else None

    def ranking_by(self, risk: Floats | None) -> Discrimination | None:
        """None without two classes, and outcomes of both."""
        if risk is None or len(self.program.target.classes) != 2 or not self.are_enough(self.known):
            return None
        return discrimination(risk[self.known], self.truth[self.known] == self.event, self.weights_of(self.known))

    def weights_of(self, rows: Positions) -> Weights:
        return None if self.weights is None else self.weights[rows]

    def _share(self, rows: Positions, holds: NDArray[np.bool_]) -> Estimate | None:
        return share_of(holds, self.weights_of(rows)) if self.are_enough(rows) else None

    def _of_event(self, probabilities: Floats | None) -> Floats | None:
        return None if probabilities is None or self.event is None else probabilities[:, self.event]

    @cached_property
    def _size(self) -> float:
        return effective_rows(self.table.row_count, self.weights)

    @cached_property
    def _total_weight(self) -> float:
        return self.table.row_count if self.weights is None else float(self.weights.sum())

    def _voters(self) -> Iterator[Positions]:
        return map(np.flatnonzero, chain(rule_masks(self.program, self.table), [self.votes == 0]))


def rows_by_value(values: NDArray[Any], size: int) -> list[Positions]:
    return np.split(np.argsort(values, kind="stable"), np.cumsum(np.bincount(values, minlength=size))[:-1])


def _complement(part: Estimate | None) -> Estimate | None:
    if part is None:
        return None
    return replace(part, value=1 - part.value, interval=part.interval and (1 - part.interval[1], 1 - part.interval[0]))

"""The measures of each rule on a table, from counts that add up over batches of rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from rulec.base import progress
from rulec.coverage.bitsets import Bits, all_rows, group_bits, term_bits, unpack
from rulec.coverage.conditions import EMPTY, Terms
from rulec.coverage.counting import Ids, cover, tally, totals
from rulec.evaluation.counts import class_counts, event_of, rule_outcomes, rule_positions
from rulec.evaluation.metrics import losses, weight_of_evidence
from rulec.evaluation.rule_sets import RuleSet, predictions, tests_of
from rulec.tables.files import Dataset
from rulec.tables.labels import Labels, labels_for
from rulec.tables.table import Table
from rulec.tables.weights import Weights
from rulec_runtime.batch import evaluate, rule_masks
from rulec_runtime.cards import points_of
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Program, Sum, Target, Vote, every_rule
from rulec_runtime.text import counted, format_condition

NO_CONDITION = np.full((1, 1), EMPTY, np.int32)
_NOISE = 1e-13  # a variance this far below the mean square is rounding error


@dataclass(frozen=True)
class Measured:
    """Per condition. `error` is the share of wrong classes or the mean squared error, and 0 with no rows."""

    rows: NDArray[Any]
    outcome: NDArray[Any]
    error: NDArray[np.float64]


class Meter:
    """Measures conditions over one table of terms against one goal."""

    def __init__(
        self, terms: Terms, table: Table, goal: Labels, centre: float | None = None, weights: Weights = None
    ) -> None:
        """A regression's sums are taken about `centre`, by default the mean, so that squares do not cancel."""
        self.goal = goal
        self.bits = term_bits(terms, table)
        self.every_row = all_rows(table.row_count)
        self._weights = weights
        if goal.target.classes:
            self._classes = group_bits(goal.values, len(goal.target.classes))
        else:
            self._centre = goal.values.mean() if centre is None else centre
            self._powers = (goal.values - self._centre)[:, None] ** np.arange(3)
            if weights is not None:
                self._powers *= weights[:, None]

    def sums(self, ids: Ids, within: Bits | None = None) -> NDArray[Any]:
        """Per condition: its rows in each class or, for a regression, its rows, their sum and their sum of squares."""
        within = self.every_row if within is None else within
        if not self.goal.target.classes:
            return totals(self.bits, ids, self._powers, within)
        if self._weights is None:
            return tally(self.bits, ids, self._classes, within)
        return np.hstack([totals(self.bits, ids, self._weights[:, None], within & of) for of in self._classes])

    def measure(self, ids: Ids, outcome: NDArray[Any] | None = None, within: Bits | None = None) -> Measured:
        """A class is kept if `outcome` gives one, and is the majority otherwise. A mean is always worked out anew."""
        sums = self.sums(ids, within)
        return of_classes(sums, outcome) if self.goal.target.classes else of_numbers(sums, self._centre)


def of_classes(counts: NDArray[Any], outcome: NDArray[Any] | None = None) -> Measured:
    rows = counts.sum(axis=1)
    outcome = counts.argmax(axis=1) if outcome is None else outcome
    return Measured(rows, outcome, (rows - counts[np.arange(len(counts)), outcome]) / np.where(rows, rows, 1))


def of_numbers(sums: NDArray[np.float64], centre: float, outcome: NDArray[Any] | None = None) -> Measured:
    rows = sums[:, 0]
    mean, mean_square = (sums[:, 1:] / np.where(rows, rows, 1)[:, None]).T
    variance = mean_square - mean**2
    variance[variance < _NOISE * mean_square] = 0
    if outcome is None:
        return Measured(rows, mean + centre, variance)
    return Measured(rows, outcome, np.where(rows, variance + (mean + centre - outcome) ** 2, 0))


def measured(rules: RuleSet, meter: Meter) -> RuleSet:
    """The rules that cover a row, with their frequency and error. A condition with no class gets the majority."""
    found = meter.measure(rules.conditions.ids, rules.outcomes)
    statistics = {"frequency": found.rows / len(meter.goal.values), "error": found.error}
    return replace(rules, target=meter.goal.target, outcomes=found.outcome, statistics=statistics)[found.rows > 0]


def with_medians(rules: RuleSet, meter: Meter) -> RuleSet:
    """Measured regression rules, each predicting the median of its rows in place of their mean."""
    assert rules.outcomes is not None
    values = meter.goal.values
    masks = (unpack(cover(meter.bits, ids[None], meter.every_row)[0], len(values)) for ids in rules.conditions.ids)
    medians = np.array([np.median(values[mask]) for mask in masks])
    error = rules.statistics["error"] + (rules.outcomes - medians) ** 2
    return replace(rules, outcomes=medians, statistics={**rules.statistics, "error": error})


def class_measures(
    rows: float, covered: ArrayLike, of_class: ArrayLike, correct: ArrayLike, class_count: int
) -> dict[str, NDArray[np.float64]]:
    """Support, confidence, lift, conviction, added value, cosine, Jaccard, Laplace and leverage, in that order.

    Of all `rows`, a rule has `covered` some, `of_class` have its class, and `correct` are both. Each may be
    one number or an array with an entry per rule. A measure that is 0/0 is NaN, and conviction is infinite for
    a rule that is never wrong.
    """
    covered, of_class, correct = (np.asarray(count, np.float64) for count in (covered, of_class, correct))
    with np.errstate(divide="ignore", invalid="ignore"):
        confidence, prior = correct / covered, of_class / rows
        return {
            "support": correct / rows,
            "confidence": confidence,
            "lift": confidence / prior,
            "conviction": np.where(confidence == 1, np.inf, (1 - prior) / (1 - confidence)),
            "added_value": confidence - prior,
            "cosine": correct / np.sqrt(covered * of_class),
            "jaccard": correct / (covered + of_class - correct),
            "laplace": (correct + 1) / (covered + class_count),
            "leverage": (correct - covered * prior) / rows,
        }


class _Tally(ABC):
    """Per rule: its rows in each class or, for a regression, its rows, their sum and their sum of squares.

    With weights, a row counts as its weight everywhere but in `rows`.
    """

    def __init__(self, target: Target, rule_count: int) -> None:
        self.rows = 0
        self._target = target
        self._sums = np.zeros((rule_count, len(target.classes) or 3))
        self._class_rows = np.zeros(len(target.classes))
        self._weight = 0.0
        self._is_weighted = False
        self._centre = 0.0

    def over(self, batches: Iterable[Dataset]) -> pd.DataFrame:
        with progress.stage("measuring") as describe:
            for batch in batches:
                if batch.labels is not None and batch.table.row_count:
                    self._count(batch.labels, batch.weights)
                    self.add(batch.table, batch.labels, batch.weights)
                describe(f"measured {counted(self.rows, 'row')}")
        if not self.rows:
            raise RulecError("the table has no rows with a value of the target")
        return self.frame()

    @abstractmethod
    def add(self, table: Table, truth: Labels, weights: Weights) -> None: ...

    @abstractmethod
    def frame(self) -> pd.DataFrame: ...

    def _count(self, truth: Labels, weights: Weights) -> None:
        if self._target.classes:
            self._class_rows += np.bincount(truth.values, weights, len(self._class_rows))
        elif not self.rows:
            self._centre = float(truth.values.mean())  # sums about the first batch's mean do not cancel
        self.rows += len(truth.values)
        self._weight += len(truth.values) if weights is None else float(weights.sum())
        self._is_weighted = weights is not None

    def _frame(self, names: dict[str, Any], lengths: Any, outcomes: NDArray[Any] | None) -> pd.DataFrame:
        """Rules without `outcomes` are measured as predicting their majority class or their mean."""
        classes = len(self._target.classes)
        found = of_classes(self._sums, outcomes) if classes else of_numbers(self._sums, self._centre, outcomes)
        prediction = pd.Series(predictions(self._target, found.outcome), dtype=object if classes else None)
        columns = names | {
            "prediction": prediction if outcomes is not None else prediction.where(found.rows > 0),
            "length": lengths,
            "rows": found.rows if self._is_weighted else found.rows.astype(np.int64),
            "frequency": found.rows / self._weight,
            "error": np.where(found.rows, found.error, np.nan),
        }
        if classes:
            correct = self._sums[np.arange(len(self._sums)), found.outcome]
            columns |= class_measures(self._weight, found.rows, self._class_rows[found.outcome], correct, classes)
        else:
            columns["mean"] = np.where(found.rows, of_numbers(self._sums, self._centre).outcome, np.nan)
        frame = pd.DataFrame(columns).infer_objects()
        frame.attrs["rows"] = self.rows
        return frame


class RuleSetTally(_Tally):
    """Each rule counts all the rows on which it holds."""

    def __init__(self, rules: RuleSet) -> None:
        assert rules.target is not None
        super().__init__(rules.target, len(rules))
        self._rules = rules

    def add(self, table: Table, truth: Labels, weights: Weights) -> None:
        self._sums += meter_for(self._rules, table, truth, self._centre, weights).sums(self._rules.conditions.ids)

    def frame(self) -> pd.DataFrame:
        names = {"condition": [format_condition(tests) for tests in tests_of(self._rules)]}
        return self._frame(names, self._rules.conditions.lengths, self._rules.outcomes)


class ProgramTally(_Tally):
    """A rule counts the rows that it decides in its list or, in a vote or if `alone`, all on which it holds."""

    def __init__(self, program: Program, alone: bool, event: Any = None) -> None:
        self._rules = list(every_rule(program))
        super().__init__(program.target, len(self._rules))
        self._program = program
        self._event = event
        self._is_alone = alone or isinstance(program.combine, Vote)
        self._loss = 0.0
        self._starts = np.cumsum([0, *(len(rule_list.all_rules) for rule_list in program.lists)])

    def add(self, table: Table, truth: Labels, weights: Weights) -> None:
        answers = evaluate(self._program, table)
        weights = np.ones(table.row_count) if weights is None else np.asarray(weights)
        self._loss += float(losses(labels_for(self._target, answers.predictions).values, truth) @ weights)
        sums = np.zeros_like(self._sums)
        for (start, end), reached in zip(pairwise(self._starts), rule_positions(answers), strict=True):
            sums[start:end] = self._totals(reached, end - start, truth, weights)
        if self._is_alone:
            places = [place for place, rule in enumerate(self._rules) if rule.tests]
            for place, rows in zip(places, map(np.flatnonzero, rule_masks(self._program, table)), strict=True):
                sums[place] = self._totals(np.zeros_like(rows), 1, truth.take(rows), weights[rows])[0]
        self._sums += sums

    def frame(self) -> pd.DataFrame:
        program = self._program
        event = event_of(program, self._event, self._class_rows)
        names: dict[str, Any] = {
            "rule_id": [rule.id for rule in self._rules],
            "condition": [format_condition(rule.tests) or "else" for rule in self._rules],
        }
        if isinstance(program.combine, Sum):
            names = {"list": [rule_list.name for rule_list in program.lists for _ in rule_list.all_rules]} | names
        if program.card:
            names["points"] = [points for rule_list in program.lists for points in points_of(rule_list)]
        outcomes = None if isinstance(program.combine, Sum) else rule_outcomes(program)
        if program.card and event is not None:  # a band has no class of its own, so each is measured for the event
            outcomes = np.full(len(self._rules), event)
        frame = self._frame(names, [rule.length for rule in self._rules], outcomes)
        if event is not None:
            self._add_event_figures(frame, event)
        loss = self._loss / self._weight
        frame.attrs |= {"accuracy": 1 - loss} if program.target.classes else {"rmse": loss**0.5}
        return frame

    def _add_event_figures(self, frame: pd.DataFrame, event: int) -> None:
        rows = self._sums.sum(axis=1)
        events = self._sums[:, event]
        figures: dict[str, Any] = {
            "event": self._target.classes[event],
            "event_rate": events / np.where(rows, rows, np.nan),
        }
        if self._program.card and not self._is_alone:
            lists = [slice(start, end) for start, end in pairwise(self._starts)]
            evidence = [weight_of_evidence(events[bands], (rows - events)[bands]) for bands in lists]
            figures["woe"], figures["iv"] = np.concatenate(evidence, axis=1)
        for name, values in figures.items():
            frame.insert(list(frame).index("error"), name, values)

    def _totals(self, groups: NDArray[Any], size: int, truth: Labels, weights: NDArray[np.float64]) -> NDArray[Any]:
        if self._target.classes:
            return class_counts(groups, size, truth, weights)
        powers = ((truth.values - self._centre) ** power * weights for power in range(3))
        return np.column_stack([np.bincount(groups, amounts, size) for amounts in powers])


def meter_for(
    rules: RuleSet, table: Table, goal: Labels, centre: float | None = None, weights: Weights = None
) -> Meter:
    """A meter on a table that has the rules' `inputs`, in any order and with any levels."""
    terms = rules.conditions.terms
    tested, position = np.unique(terms.feature, return_inverse=True)
    table = table.select([rules.features[feature].name for feature in tested])
    table = table.with_levels(tuple(rules.levels[feature] for feature in tested))
    return Meter(replace(terms, feature=position.astype(np.int32)), table, goal, centre, weights)

"""Counts per rule that add up over batches of rows, and the table of measures that they give."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulec.learners.measures import class_measures
from rulec.learners.quality import predicted
from rulec.learners.shrinking import losses
from rulec.learners.stel.adopting import as_rule_set
from rulec.learners.stel.matching import meter_for
from rulec.learners.stel.measuring import of_classes, of_numbers
from rulec.learners.stel.rule_set import RuleSet, predictions, tests_of
from rulec.tables.labels import Labels, labels_for
from rulec.tables.table import Table
from rulec_runtime.batch import evaluate
from rulec_runtime.ir import Program, RuleList, Sum, Target, Vote, every_rule
from rulec_runtime.text import format_condition


class _Tally:
    """Per rule: its rows in each class or, for a regression, its rows, their sum and their sum of squares."""

    def __init__(self, target: Target, rule_count: int) -> None:
        self.rows = 0
        self._target = target
        self._sums: NDArray[Any] = np.zeros((rule_count, len(target.classes) or 3), int if target.classes else float)
        self._class_rows = np.zeros(len(target.classes), np.int64)
        self._centre = 0.0

    def _begin_batch(self, truth: Labels) -> None:
        if self._target.classes:
            self._class_rows += np.bincount(truth.values, minlength=len(self._class_rows))
        elif not self.rows:
            self._centre = float(truth.values.mean())  # sums about the first batch's mean do not cancel
        self.rows += len(truth.values)

    def _frame(self, names: dict[str, Any], lengths: Any, outcomes: NDArray[Any] | None) -> pd.DataFrame:
        """Rules without `outcomes` are measured as predicting their majority class or their mean."""
        classes = len(self._target.classes)
        found = of_classes(self._sums, outcomes) if classes else of_numbers(self._sums, self._centre, outcomes)
        prediction = pd.Series(predictions(self._target, found.outcome), dtype=object if classes else None)
        columns = names | {
            "prediction": prediction if outcomes is not None else prediction.where(found.rows > 0),
            "length": lengths,
            "rows": found.rows,
            "frequency": found.rows / self.rows,
            "error": np.where(found.rows, found.error, np.nan),
        }
        if classes:
            correct = self._sums[np.arange(len(self._sums)), found.outcome]
            columns |= class_measures(self.rows, found.rows, self._class_rows[found.outcome], correct, classes)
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

    def add(self, table: Table, truth: Labels) -> None:
        self._begin_batch(truth)
        self._sums += meter_for(self._rules, table, truth, self._centre).sums(self._rules.conditions.ids)

    def frame(self) -> pd.DataFrame:
        names = {"condition": [format_condition(tests) for tests in tests_of(self._rules)]}
        return self._frame(names, self._rules.conditions.lengths, self._rules.outcomes)


class ProgramTally(_Tally):
    """A rule counts the rows that it decides in its list or, in a vote or if `alone`, all on which it holds."""

    def __init__(self, program: Program, alone: bool) -> None:
        self._rules = list(every_rule(program))
        super().__init__(program.target, len(self._rules))
        self._program, self._loss = program, 0.0
        self._finders = [_position_finder(program, rule_list) for rule_list in program.lists]
        self._separate = as_rule_set(program) if alone or isinstance(program.combine, Vote) else None

    def add(self, table: Table, truth: Labels) -> None:
        self._begin_batch(truth)
        self._loss += float(losses(predicted(self._program, table).values, truth).sum())
        sums = np.concatenate([self._decided(finder, table, truth) for finder in self._finders])
        if self._separate is not None:
            meter = meter_for(self._separate, table, truth, self._centre)
            sums[[bool(rule.tests) for rule in self._rules]] = meter.sums(self._separate.conditions.ids)
        self._sums += sums

    def frame(self) -> pd.DataFrame:
        program, rules = self._program, self._rules
        names = {
            "rule_id": [rule.id for rule in rules],
            "condition": [format_condition(rule.tests) or "else" for rule in rules],
        }
        if isinstance(program.combine, Sum):
            names, outcomes = {"list": [own.name for own in program.lists for _ in own.all_rules]} | names, None
        else:
            outcomes = labels_for(program.target, np.array([rule.outcome for rule in rules], object)).values
        frame, loss = self._frame(names, [rule.length for rule in rules], outcomes), self._loss / self.rows
        frame.attrs |= {"accuracy": 1 - loss} if program.target.classes else {"rmse": loss**0.5}
        return frame

    def _decided(self, finder: Program, table: Table, truth: Labels) -> NDArray[Any]:
        position, size = evaluate(finder, table).predictions.astype(np.intp), len(finder.rules) + 1
        if classes := len(self._target.classes):
            return np.bincount(position * classes + truth.values, minlength=size * classes).reshape(size, classes)
        return np.column_stack([np.bincount(position, (truth.values - self._centre) ** n, size) for n in range(3)])


def _position_finder(program: Program, rule_list: RuleList) -> Program:
    """A program that predicts the position of the list's first match. As a sum, a tree is scored as a tree."""
    *rules, default = (replace(rule, outcome=(float(place),)) for place, rule in enumerate(rule_list.all_rules))
    return Program(program.features, Target("position"), (RuleList("main", tuple(rules), default),), Sum((0.0,)))

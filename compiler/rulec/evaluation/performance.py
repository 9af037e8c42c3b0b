"""What `rulec.evaluate` gives: a program's figures as a whole, by class, by rule and by decision."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from rulec.base.text import Printable, amount_text, columns_text, figure_text, loss_text
from rulec.ensembles.teacher import Teacher
from rulec.evaluation.assessment import assess, model_answers
from rulec.evaluation.counts import event_of
from rulec.evaluation.levels import in_classes_of
from rulec.evaluation.measures import ProgramTally
from rulec.evaluation.metrics import ClassQuality, Quality, headline
from rulec.tables.files import Dataset
from rulec.tables.weights import Counts
from rulec_runtime.batch import evaluate
from rulec_runtime.ir import Program, Sum
from rulec_runtime.text import counted, name_text, plain_text, value_text

_METRICS = {
    "accuracy": "accuracy",
    "auc": "AUC",
    "gini": "Gini",
    "ks": "KS",
    "log_loss": "log loss",
    "brier": "Brier",
    "rmse": "RMSE",
    "mae": "MAE",
}
_STYLES: dict[str, Callable[[float], str]] = {"rows": "{:,.0f}".format, "weight": amount_text, "mean": amount_text}


class Metrics:
    """How predictions match the labels. A metric that does not apply is None."""

    def __init__(self, quality: Quality | None) -> None:
        found: dict[str, float | None] = {name: getattr(quality, name, None) for name in _METRICS}
        self.accuracy, self.auc, self.gini, self.ks, self.log_loss, self.brier, self.rmse, self.mae = found.values()

    def __repr__(self) -> str:
        return ", ".join(f"{name}={value:.4g}" for name in _METRICS if (value := getattr(self, name)) is not None)


class Evaluation(Printable, Metrics):
    """The metrics of the rules, with those of the `model` beside them.

    `fidelity` is the share of rows on which the two agree or, for a regression, the RMSE between them.
    `event` is the class that event rates speak of, if there is one.
    """

    def __init__(self, program: Program, data: Dataset, model: Teacher | None, event: Any = None) -> None:
        self._program = program
        self._data = replace(data, labels=data.labels and in_classes_of(program, data.labels))
        self._model = model
        self._assessment = found = assess(program, data, model)
        super().__init__(found.rules)
        self.rows = found.rows
        self.model = None if found.model is None else Metrics(found.model)
        self.fidelity = None if found.fidelity is None else headline(found.fidelity)
        position = event_of(program, event, getattr(found.rules, "actual", None))
        self.event = None if position is None else program.target.classes[position]

    @cached_property
    def by_class(self) -> pd.DataFrame:
        """A row per class: its rows, precision and recall, and the fidelity on the rows that the model gives it."""
        columns = {}
        if isinstance(rules := self._assessment.rules, ClassQuality):
            columns = {"rows": rules.actual, "precision": rules.precision, "recall": rules.recall}
        if isinstance(fidelity := self._assessment.fidelity, ClassQuality):
            columns["fidelity"] = fidelity.recall
        return pd.DataFrame(columns, pd.Index(self._program.target.classes, name="class"))

    @cached_property
    def by_rule(self) -> pd.DataFrame:
        """What `rulec.measure` gives and, with a model and classes, each rule's fidelity."""
        program = self._program

        def measured(rows: Dataset) -> pd.DataFrame:
            return ProgramTally(program, False, self.event).over([rows])

        if self._model is None:
            return measured(self._data)
        of_model = replace(self._data, labels=model_answers(self._model, program, self._data.table)[0])
        frame = measured(self._data if self._data.labels else of_model)
        if program.target.classes and not isinstance(program.combine, Sum):
            frame["fidelity"] = measured(of_model)["confidence"]
        return frame

    @cached_property
    def by_decision(self) -> pd.DataFrame:
        """For each decision, a row per outcome, which has no `rule_id`, and then one for each rule that gives it.

        Beside `rows` and `share` stands the `event_rate` or, for a regression, the target's `mean`.
        """
        names = ["decision", "outcome", "rule_id", "rows", "share"]
        rate = "event_rate" if self._program.target.classes else "mean"
        frame = pd.DataFrame(self._decided(), columns=[*names, rate], dtype=object)
        frame = frame.astype({"rows": np.int64 if self._data.weights is None else float, "share": float, rate: float})
        return frame if frame[rate].notna().any() else frame[names]

    def _decided(self) -> Iterator[tuple[Any, ...]]:
        program = self._program
        weights = np.ones(self.rows) if self._data.weights is None else np.asarray(self._data.weights)
        truth = np.full(self.rows, np.nan)
        if self._data.labels and not program.target.classes:
            truth = self._data.labels.values
        elif self._data.labels and self.event is not None:
            truth = self._data.labels.values == program.target.classes.index(self.event)
        decided = evaluate(program, self._data.table).decided if program.decisions else []
        for decision, chosen in zip(program.decisions, decided, strict=True):
            rules = decision.all_rules
            sums = np.array([np.bincount(chosen, amounts, len(rules)) for amounts in (weights, weights * truth)])
            for outcome in dict.fromkeys(rule.outcome for rule in rules):
                giving = [place for place, rule in enumerate(rules) if rule.outcome == outcome]
                for rule_id, places in [(None, giving), *((rules[place].id, [place]) for place in giving)]:
                    rows, total = sums[:, places].sum(axis=1)
                    yield decision.name, outcome, rule_id, rows, rows / weights.sum(), total / (rows or np.nan)

    def __str__(self) -> str:
        tables = [self._overall_lines(), self._class_lines(), *self._decision_lines()]
        return "\n\n".join(columns_text(lines) for lines in tables if lines)

    def _overall_lines(self) -> list[list[str]]:
        predictors = {"rules": self, **({"model": self.model} if self.model else {})}
        spelled = figure_text if self._program.target.classes else amount_text
        weights = self._data.weights
        how = "" if weights is None else ", weighted"
        if isinstance(weights, Counts):
            how = f" of {weights.sum():,.0f} cases"
        lines = [[f"On {counted(self.rows, 'row')}{how}", *predictors]]
        for name, words in _METRICS.items():
            values = [getattr(metrics, name) for metrics in predictors.values()]
            if any(value is not None for value in values):
                spell = loss_text if name == "log_loss" else spelled
                lines.append([f"  {words}", *(spell(np.nan if value is None else value) for value in values)])
        if self.fidelity is not None:
            words = "fidelity" if self._program.target.classes else "RMSE from the model"
            lines.append([f"  {words}", spelled(self.fidelity), *[""] * (len(predictors) - 1)])
        return lines

    def _class_lines(self) -> list[list[str]]:
        if self.by_class.empty:
            return []
        labels = [f"  {plain_text(label)}" for label in self._program.target.classes]
        return self._table("By class", labels, self.by_class)

    def _decision_lines(self) -> Iterator[list[list[str]]]:
        for name, frame in self.by_decision.groupby("decision", sort=False):
            labels = [
                f"  {value_text(outcome)}" if rule_id is None else f"    {name_text(rule_id)}"
                for outcome, rule_id in zip(frame["outcome"], frame["rule_id"], strict=True)
            ]
            yield self._table(f"Decision {name_text(str(name))}", labels, frame.iloc[:, 3:])

    def _table(self, title: str, labels: list[str], frame: pd.DataFrame) -> list[list[str]]:
        weights = self._data.weights
        if weights is not None and not isinstance(weights, Counts):
            frame = frame.rename(columns={"rows": "weight"})
        if self.event is not None:
            frame = frame.rename(columns={"event_rate": f"rate of {value_text(self.event)}"})
        columns = [[name, *map(_STYLES.get(name, figure_text), frame[name])] for name in frame.columns]
        return [list(line) for line in zip([title, *labels], *columns, strict=True)]

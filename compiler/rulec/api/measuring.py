"""`rulec.evaluate` and `rulec.measure`."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rulec.analysis.staleness import warn_if_stale
from rulec.api.models import rows_and_model
from rulec.api.options import Data
from rulec.api.provenance import recorded_weights
from rulec.api.rows import (
    has_target,
    is_path,
    require_a_name,
    scan_columns,
    stream_rows,
    target_in,
    truth_target,
    values_of,
    with_names,
)
from rulec.api.rule_tables import read_rules
from rulec.base import progress
from rulec.base.options import only_options
from rulec.base.text import Printable, amount_text, columns_text, figure_text, loss_text
from rulec.ensembles.options import Source
from rulec.ensembles.teacher import Teacher
from rulec.evaluation import rule_sets
from rulec.evaluation.assessment import assess, model_answers
from rulec.evaluation.levels import in_classes_of
from rulec.evaluation.measures import ProgramTally, RuleSetTally
from rulec.evaluation.metrics import ClassQuality, Quality, headline
from rulec.evaluation.rule_sets import RuleSet, as_rule_set
from rulec.language.parser import as_program
from rulec.tables.files import Dataset
from rulec.tables.labels import as_labels
from rulec.tables.reading import Reading
from rulec.tables.unseen import UnseenCategories
from rulec.tables.weights import weights_or_counts
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Program, Sum
from rulec_runtime.text import counted, plain_text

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
    """

    def __init__(self, program: Program, data: Dataset, model: Teacher | None) -> None:
        self._program, self._data, self._model = program, data, model
        self._assessment = found = assess(program, data, model)
        super().__init__(found.rules)
        self.rows = found.rows
        self.model = None if found.model is None else Metrics(found.model)
        self.fidelity = None if found.fidelity is None else headline(found.fidelity)

    @cached_property
    def by_class(self) -> pd.DataFrame:
        """A row per class: its rows, precision and recall, and the fidelity on the rows that the model gives it."""
        rules, fidelity, columns = self._assessment.rules, self._assessment.fidelity, {}
        if isinstance(rules, ClassQuality):
            columns = {"rows": rules.actual, "precision": rules.precision, "recall": rules.recall}
        if isinstance(fidelity, ClassQuality):
            columns["fidelity"] = fidelity.recall
        return pd.DataFrame(columns, pd.Index(self._program.target.classes, name="class"))

    @cached_property
    def by_rule(self) -> pd.DataFrame:
        """What `rulec.measure` gives and, with a model and classes, each rule's fidelity."""
        program, data = self._program, self._data
        answers = (
            None if self._model is None else replace(data, labels=model_answers(self._model, program, data.table)[0])
        )
        frame = _tallied(
            ProgramTally(program, False), _as_predicted(program, [data if data.labels or not answers else answers])
        )
        if answers and program.target.classes and not isinstance(program.combine, Sum):
            frame["fidelity"] = _tallied(ProgramTally(program, False), [answers])["confidence"]
        return frame

    def __str__(self) -> str:
        predictors = {"rules": self, **({"model": self.model} if self.model else {})}
        spelled = figure_text if self._program.target.classes else amount_text
        rows = [[f"On {counted(self.rows, 'row')}", *predictors]]
        for name, words in _METRICS.items():
            values = [getattr(metrics, name) for metrics in predictors.values()]
            if any(value is not None for value in values):
                spell = loss_text if name == "log_loss" else spelled
                rows.append([f"  {words}", *(spell(np.nan if value is None else value) for value in values)])
        if self.fidelity is not None:
            words = "fidelity" if self._program.target.classes else "RMSE from the model"
            rows.append([f"  {words}", spelled(self.fidelity), *[""] * (len(predictors) - 1)])
        if self.by_class.empty:
            return columns_text(rows)
        classes = [["By class", *self.by_class.columns]]
        for label, line in zip(self._program.target.classes, self.by_class.to_dict("records"), strict=True):
            cells = (f"{value:,.0f}" if name == "rows" else figure_text(value) for name, value in line.items())
            classes.append([f"  {plain_text(label)}", *cells])
        return f"{columns_text(rows)}\n\n{columns_text(classes)}"


def evaluate(
    program: Program | str | PathLike[str],
    X: Any,
    y: Any = None,
    model: Any = None,
    *,
    sample_weight: Any = None,
    counts: Any = None,
    cutoff: float | None = None,
    xgboost_missing: float | None = None,
    ignore: Collection[str] = (),
    **reading: Any,
) -> Evaluation:
    """How well a program does on some rows: accuracy, AUC, Gini, KS, log loss and Brier, or RMSE and MAE.

    The result also has the frames `by_class` and `by_rule` and, with a `model`, its metrics and the `fidelity` to it.
    `X` is a table or a path. `y` and `sample_weight` hold values or name a column; by default they are the columns
    that the rules were learned with.
    The other keywords are as in `rulec.learn`.
    """
    program, options = as_program(program), only_options(Reading, reading, "evaluate")
    warn_if_stale(program)
    if y is None and (model is None or has_target(X, program, options)):
        y = program.target.name
    weights = recorded_weights(program, with_names(X, program), options, weights_or_counts(sample_weight, counts))
    data = Data(y, ignore=(ignore,) if isinstance(ignore, str) else tuple(ignore), weights=weights)
    with progress.stage("evaluating"):
        rows, teacher = rows_and_model(program, X, data, Source(model, cutoff, xgboost_missing), options)
        unseen = UnseenCategories(program)
        unseen.add(rows.table)
        unseen.warn()
        return Evaluation(program, rows, teacher)


def measure(
    rules: Program | RuleSet | pd.DataFrame | str | PathLike[str],
    X: Any,
    y: Any = None,
    *,
    alone: bool = False,
    sample_weight: Any = None,
    counts: Any = None,
    task: str | None = None,
    **reading: Any,
) -> pd.DataFrame:
    """A row per rule, with its length, rows, frequency and error and, for classes, nine more measures.

    `X` is a table, or the path of a file, a folder or a pattern of files, which is read in batches. `y` holds
    the true values or names their column; by default that is the rules' target. A rule of a first-match list is
    measured on the rows that it decides, unless `alone`. With `sample_weight`, values or a column, a row counts as
    its weight. The frame's `attrs` give the number of `rows` and, for a program, its `accuracy` or `rmse`.
    """
    rules = read_rules(Path(rules)) if isinstance(rules, str | PathLike) else rules
    options, y = only_options(Reading, reading, "measure"), _target_name(rules) if y is None else y
    if is_path(X):
        require_a_name(y)
    sample_weight = weights_or_counts(sample_weight, counts)
    if isinstance(rules, Program):
        X, unseen = with_names(X, rules), UnseenCategories(rules)
        sample_weight = recorded_weights(rules, X, options, sample_weight)
        batches = stream_rows(X, rules.inputs, options, truth_target(rules, X, y, options), y, sample_weight)
        frame = _tallied(ProgramTally(rules, alone), _as_predicted(rules, batches, unseen))
        unseen.warn()
        return frame
    # A rule set does not declare its data's classes and kinds as a program does, so those are found first.
    if is_path(X):
        found = as_rule_set(
            rules, lambda names: scan_columns(Path(X), names, y, options).table.features if names else ()
        )
        if isinstance(rules, RuleSet) and rules.target is not None and y == rules.target.name:
            task = task or ("classification" if rules.target.classes else "regression")
        target = target_in(X, y, options, task)
    else:
        found, y = as_rule_set(rules, rule_sets.declared_by(X)), values_of(X, y)
        target = (as_labels(y, task) if task else rule_sets.labels_like(found, y)).target
    found = rule_sets.aimed(rule_sets.compacted(found), target)
    return _tallied(
        RuleSetTally(found), stream_rows(X, rule_sets.inputs(found), options, found.target, y, sample_weight)
    )


def _as_predicted(
    program: Program, batches: Iterable[Dataset], unseen: UnseenCategories | None = None
) -> Iterator[Dataset]:
    for batch in batches:
        if unseen:
            unseen.add(batch.table)
        yield replace(batch, labels=batch.labels and in_classes_of(program, batch.labels))


def _tallied(tally: ProgramTally | RuleSetTally, batches: Iterable[Dataset]) -> pd.DataFrame:
    with progress.stage("measuring") as describe:
        for batch in batches:
            if batch.labels is not None and batch.table.row_count:
                tally.add(batch.table, batch.labels, batch.weights)
            describe(f"measured {counted(tally.rows, 'row')}")
    if not tally.rows:
        raise RulecError("the table has no rows with a value of the target")
    return tally.frame()


def _target_name(rules: Any) -> str:
    if isinstance(rules, Program | RuleSet) and rules.target is not None:
        return rules.target.name
    raise RulecError("a table of rules does not say what it predicts; name the target column")

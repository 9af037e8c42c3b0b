"""`rulec.evaluate` and `rulec.measure`."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rulec.analysis.staleness import warn_if_stale
from rulec.api.models import rows_and_model
from rulec.api.options import Data
from rulec.api.provenance import recorded, recorded_weights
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
from rulec.ensembles.options import Source
from rulec.evaluation import rule_sets
from rulec.evaluation.levels import in_classes_of
from rulec.evaluation.measures import ProgramTally, RuleSetTally
from rulec.evaluation.performance import Evaluation
from rulec.evaluation.rule_sets import RuleSet, as_rule_set
from rulec.language.parser import as_program
from rulec.tables.files import Dataset
from rulec.tables.labels import as_labels
from rulec.tables.reading import Reading
from rulec.tables.unseen import UnseenCategories
from rulec.tables.weights import weights_or_counts
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Program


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
    positive_class: Any = None,
    **reading: Any,
) -> Evaluation:
    """How well a program does on some rows: accuracy, AUC, Gini, KS, log loss and Brier, or RMSE and MAE.

    The result also has the frames `by_class`, `by_rule` and `by_decision` and, with a `model`, its metrics and the
    `fidelity` to it. Event rates are those of `positive_class`, by default the file's own, or the rarer of two.
    `X` is a table or a path. `y` and `sample_weight` hold values or name a column; by default they are the columns
    that the rules were learned with.
    The other keywords are as in `rulec.learn`.
    """
    program = as_program(program)
    options = only_options(Reading, reading, "evaluate")
    warn_if_stale(program)
    if y is None and (model is None or has_target(X, program, options)):
        y = program.target.name
    require_a_scale(program, X, y, options)
    weights = recorded_weights(program, with_names(X, program), options, weights_or_counts(sample_weight, counts))
    data = Data(y, ignore=(ignore,) if isinstance(ignore, str) else tuple(ignore), weights=weights)
    with progress.stage("evaluating"):
        rows, teacher = rows_and_model(program, X, data, Source(model, cutoff, xgboost_missing), options)
        unseen = UnseenCategories(program)
        unseen.add(rows.table)
        unseen.warn()
        return Evaluation(program, rows, teacher, positive_class)


def measure(
    rules: Program | RuleSet | pd.DataFrame | str | PathLike[str],
    X: Any,
    y: Any = None,
    *,
    alone: bool = False,
    sample_weight: Any = None,
    counts: Any = None,
    task: str | None = None,
    positive_class: Any = None,
    **reading: Any,
) -> pd.DataFrame:
    """A row per rule, with its length, rows, frequency and error and, for classes, nine more measures.

    `X` is a table, or the path of a file, a folder or a pattern of files, which is read in batches. `y` holds
    the true values or names their column; by default that is the rules' target. A rule of a first-match list is
    measured on the rows that it decides, unless `alone`. With `sample_weight`, values or a column, a row counts as
    its weight. The frame's `attrs` give the number of `rows` and, for a program, its `accuracy` or `rmse`.
    A program of two classes also gets the `event_rate` of `positive_class`, and a card `woe` and `iv`.
    """
    rules = read_rules(Path(rules)) if isinstance(rules, str | PathLike) else rules
    options = only_options(Reading, reading, "measure")
    y = _target_name(rules) if y is None else y
    if is_path(X):
        require_a_name(y)
    sample_weight = weights_or_counts(sample_weight, counts)
    if isinstance(rules, Program):
        X = with_names(X, rules)
        require_a_scale(rules, X, y, options)
        sample_weight = recorded_weights(rules, X, options, sample_weight)
        batches = stream_rows(X, rules.inputs, options, truth_target(rules, X, y, options), y, sample_weight)
        return ProgramTally(rules, alone, positive_class).over(_noting_categories(rules, batches))
    # A rule set does not declare its data's classes and kinds as a program does, so those are found first.
    if is_path(X):
        found = as_rule_set(
            rules, lambda names: scan_columns(Path(X), names, y, options).table.features if names else ()
        )
        if isinstance(rules, RuleSet) and rules.target is not None and y == rules.target.name:
            task = task or ("classification" if rules.target.classes else "regression")
        target = target_in(X, y, options, task)
    else:
        found = as_rule_set(rules, rule_sets.declared_by(X))
        y = values_of(X, y)
        target = (as_labels(y, task) if task else rule_sets.labels_like(found, y)).target
    found = rule_sets.aimed(rule_sets.compacted(found), target)
    return RuleSetTally(found).over(stream_rows(X, rule_sets.inputs(found), options, found.target, y, sample_weight))


def require_a_scale(program: Program, X: Any, y: Any, reading: Reading) -> None:
    """An imported card may predict only its points, whose distance from a yes or a no means nothing."""
    if y is None or not program.card or program.target.classes or recorded(program, "method"):
        return
    if isinstance(y, str) and not has_target(X, program, reading, y):
        return
    if is_path(X):
        require_a_name(y)
        outcomes = target_in(X, y, reading).classes
    else:
        outcomes = tuple(pd.Series(np.asarray(values_of(X, y), object).ravel()).dropna().unique())
    if len(outcomes) == 2 and not all(isinstance(label, int | float) and abs(label) > 2 for label in outcomes):
        raise RulecError(
            "this card has no scale and no cut-off, so it states no risk to hold against two classes; "
            "rulec refresh fits both to rows with known outcomes"
        )


def _noting_categories(program: Program, batches: Iterable[Dataset]) -> Iterator[Dataset]:
    unseen = UnseenCategories(program)
    for batch in batches:
        unseen.add(batch.table)
        yield replace(batch, labels=batch.labels and in_classes_of(program, batch.labels))
    unseen.warn()


def _target_name(rules: Any) -> str:
    if isinstance(rules, Program | RuleSet) and rules.target is not None:
        return rules.target.name
    raise RulecError("a table of rules does not say what it predicts; name the target column")

"""`rulec.write_report`."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulec.analysis.staleness import warn_if_stale
from rulec.api.measuring import require_a_scale
from rulec.api.models import rows_and_model
from rulec.api.options import Data
from rulec.api.provenance import learned_from, recorded, recorded_weights
from rulec.api.rows import has_target, is_path, name_of, read_rows, require_a_name, truth_target, values_of
from rulec.api.verifying import MOST_DATA_ROWS, Verification, plain_rows, verified
from rulec.base import progress
from rulec.base.files import write_files
from rulec.base.options import only_options
from rulec.ensembles.options import Source
from rulec.ensembles.sample import frame_of
from rulec.ensembles.teacher import Teacher
from rulec.evaluation.grouping import PERIODS, groups_by_value
from rulec.evaluation.segments import Cohort, Grouping
from rulec.language.parser import as_program
from rulec.report.page import report_html
from rulec.tables.files import stream_declared
from rulec.tables.frames import declared_table
from rulec.tables.labels import labels_for
from rulec.tables.reading import Reading
from rulec.tables.weights import Counts
from rulec.targets.registry import chosen_targets, generate_each, targets_for
from rulec.targets.settings import CodeOptions
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Feature, Kind, Program, Target
from rulec_runtime.text import counted


@dataclass(frozen=True)
class Reporting:
    """What a report is asked for, beyond the figures of one table."""

    X_newer: Any = None
    y_newer: Any = None
    group: Any = None
    positive_class: Any = None
    verify: bool | Sequence[str] = False
    date: str | None = None
    period: str | None = None

    def __post_init__(self) -> None:
        if self.X_newer is None and self.y_newer is not None:
            raise RulecError("y_newer is given without X_newer")
        if not isinstance(self.date, str | None):
            raise RulecError(f"date must be the name of a column; got {type(self.date).__name__}")
        if self.period not in (None, *PERIODS):
            raise RulecError(f"period must be one of {', '.join(PERIODS)}; got {self.period!r}")


def write_report(
    program: Program | str | PathLike[str],
    path: str | PathLike[str],
    X: Any,
    y: Any = None,
    *,
    model: Any = None,
    cutoff: float | None = None,
    xgboost_missing: float | None = None,
    X_newer: Any = None,
    y_newer: Any = None,
    date: str | None = None,
    period: str | None = None,
    group: Any = None,
    weights: Any = None,
    counts: Any = None,
    positive_class: Any = None,
    verify: bool | Sequence[str] = False,
    **reading: Any,
) -> None:
    """Write one self-contained HTML page about the rules, measured on rows that they were not learned from.

    `X` is a table or a path. A `model` is shown beside the rules; `cutoff` and `xgboost_missing` describe it as in
    `learn`. With `X_newer`, the page shows what has moved, and with a column `date`, it does so by `period`: month,
    quarter or year. `group` and `weights` are a column's name or its values: the page compares the groups, and weighs
    the rows. Rates speak of `positive_class`, by default the file's own, or the rarer of two classes.
    `verify` runs the compiled code in its engines: True for all that are installed, or the names of some targets.
    Other keywords say how a file is read.
    """
    source = Source(model, cutoff, xgboost_missing)
    options = only_options(Reading, reading, "write_report")
    asked = Reporting(X_newer, y_newer, group, positive_class, verify, date, period)
    page, _ = report(as_program(program), X, Data(y, weights=weights, counts=counts), source, options, asked)
    write_files({Path(path): page})


def report(
    program: Program, X: Any, data: Data, source: Source, reading: Reading, asked: Reporting
) -> tuple[str, Verification | None]:
    """The page, and what the engines said. Where no `y` is given for a file, it is the column that has the target."""
    targets = targets_for(program) if asked.verify is True else chosen_targets(asked.verify or ())
    name = data.target if isinstance(data.target, str) else program.target.name
    warn_if_stale(program)
    with progress.stage(f"reading {name_of(X) or 'the table'}"):
        if source.model is not None and source.cutoff is None:
            source = replace(source, cutoff=recorded(program, "cutoff"))
        data = replace(data, weights=recorded_weights(program, X, reading, data.weights))
        date = asked.date or _date_column(program, [X] if asked.X_newer is None else [X, asked.X_newer], reading)
        if asked.period and not date:
            raise RulecError("a period needs a column of dates; name one with --date (date=)")
        rows, model = _cohort(program, X, data, name, source, reading)
        rows = _dated(rows, program, X, date, reading)
        y = name if data.target is None else data.target
        counts = rows.weights if isinstance(rows.weights, Counts) and rows.labelled.all() else None
        task = learned_from(program, X, y, rows.labels, counts, reading)
        repeated = int(task.hold_out(recorded(program, "holdout") or 0)[0].cases_per_row.sum()) if task else 0
        grouping = None if asked.group is None else _grouping(rows, X, asked.group, reading)
        newer = None
        if asked.X_newer is not None:
            newer = _newer(program, replace(asked, date=date), name, data.weights, reading)
    verification = None
    if targets:
        checked = list(islice(plain_rows(program, [rows.table]), MOST_DATA_ROWS))
        sources, refusals = generate_each(program, targets, CodeOptions())
        verification = verified(program, sources, refusals, checked, CodeOptions(), asked.verify is not True)
    with progress.stage("drawing the report"):
        page = report_html(
            program,
            rows,
            model=model,
            cutoff=source.cutoff,
            repeated=repeated,
            grouping=grouping,
            positive_class=asked.positive_class,
            verdicts=verification.verdicts if verification else (),
            newer=newer,
            period=asked.period,
            data_name=name_of(X),
            newer_name=name_of(asked.X_newer),
            weights_name=data.weights if isinstance(data.weights, str) else "",
        )
    return page, verification


def read_grouping(X: Any, group: Any, reading: Reading, y: Any = None, target: Target | None = None) -> Grouping:
    """The groups of a column, named or given as values. Many numbers are cut into quarters.

    With `y`, the name of a file's column that holds the `target`, only the rows that have a value there count.
    """
    return groups_by_value(*_group_values(X, group, reading, replace(target, name=y) if target and y else None))


def _grouping(rows: Cohort, X: Any, group: Any, reading: Reading) -> Grouping:
    column, values = _group_values(X, group, reading)
    if len(values) != rows.table.row_count:
        raise RulecError(f"the table has {counted(rows.table.row_count, 'row')}, but group has {len(values):,}")
    return groups_by_value(column, values, rows.weights)


def _group_values(X: Any, group: Any, reading: Reading, goal: Target | None = None) -> tuple[str, NDArray[Any]]:
    column = group if isinstance(group, str) else str(getattr(group, "name", None) or "group")
    if isinstance(group, str) and is_path(X):
        with warnings.catch_warnings(action="ignore", category=RulecWarning):  # the main pass gives them
            parts = [
                part for batch in stream_declared(Path(X), [], reading, goal, [group]) for part in batch.kept.values()
            ]
        return column, np.concatenate([np.array([*part.levels, None], object)[part.codes] for part in parts])
    return column, np.asarray(values_of(X, group), object).ravel()


def _date_column(program: Program, tables: Sequence[Any], reading: Reading) -> str | None:
    """That by which the latest rows were held out, if these rows have it."""
    feature = program.variables.get(recorded(program, "split_by"))
    if feature and feature.kind.is_date and all(has_target(X, program, reading, feature.name) for X in tables):
        return feature.name
    return None


def _dated(rows: Cohort, program: Program, X: Any, column: str | None, reading: Reading) -> Cohort:
    if column is None:
        return rows
    feature = program.variables.get(column, Feature(column, Kind.TIMESTAMP))
    if not has_target(X, program, reading, column):
        raise RulecError(f"the table has no column {column!r} to take the dates from")
    if not feature.kind.is_date:
        raise RulecError(f"date must name a column of dates, but the rules have {column!r} as a {feature.kind}")
    with warnings.catch_warnings(action="ignore", category=RulecWarning):  # the main pass gives them
        dates = declared_table(read_rows(X, [feature], reading).table, [feature]).values[0]
    if np.isnan(dates).all():
        raise RulecError(f"column {column!r} holds no dates")
    return replace(rows, dates=dates)


def _newer(program: Program, asked: Reporting, name: str, weights: Any, reading: Reading) -> Cohort:
    X = asked.X_newer
    try:
        if not isinstance(weights, str | None):
            raise RulecError("the measured rows are weighted, so these need a column of weights of the same name")
        rows, _ = _cohort(program, X, Data(asked.y_newer, weights=weights), name, Source(), reading)
        return _dated(rows, program, X, asked.date, reading)
    except RulecError as error:
        origin = str(X) if is_path(X) else "X_newer"
        raise RulecError(str(error) if origin in str(error) else f"{origin}: {error}") from None


def _cohort(
    program: Program, X: Any, data: Data, name: str, source: Source, reading: Reading
) -> tuple[Cohort, Teacher | None]:
    """Every row, whether or not it has an outcome yet."""
    y = _if_present(program, X, name, reading) if data.target is None else data.target
    require_a_scale(program, X, y, reading)
    others = replace(data, target=None, ignore=(*data.ignore, y) if isinstance(y, str) else data.ignore)
    rows, model = rows_and_model(program, X, others, source, reading)
    labels = None
    labelled = np.zeros(rows.table.row_count, np.bool_)
    if y is not None:
        outcomes = _outcomes(program, X, y, reading)
        if len(outcomes) != len(labelled):
            raise RulecError(f"the table has {counted(len(labelled), 'row')}, but the target has {len(outcomes):,}")
        labelled[:] = ~pd.isna(outcomes).reshape(len(outcomes), -1).any(axis=1)
        if labelled.any():
            labels = labels_for(truth_target(program, None, outcomes[labelled], reading), outcomes[labelled])
    return Cohort(rows.table, labels, labelled, rows.weights), model


def _outcomes(program: Program, X: Any, y: Any, reading: Reading) -> NDArray[Any]:
    if not is_path(X):
        return np.atleast_1d(np.asarray(values_of(X, y), object))
    require_a_name(y)
    classes = truth_target(program, X, y, reading).classes
    kind = {str: Kind.CATEGORY, bool: Kind.BOOLEAN}.get(type(classes[0]), Kind.NUMBER) if classes else Kind.NUMBER
    feature = Feature(y, kind, format=program.target.format)
    return np.asarray(frame_of(read_rows(X, [feature], reading).table)[y], object)


def _if_present(program: Program, X: Any, name: str, reading: Reading) -> str | None:
    if not is_path(X):
        return None
    if has_target(X, program, reading, name):
        return name
    message = f"{X} has no column {name!r}, so errors are not measured on it; --target names another column"
    warnings.warn(message, RulecWarning, stacklevel=2)
    return None

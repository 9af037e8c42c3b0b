"""A fitted model beside the user's rows, which supply the names that it lacks."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulec.api.options import Data
from rulec.api.rows import is_path, read_rows, sample_from, target_in, truth_target, with_names
from rulec.base import progress
from rulec.ensembles.adapting import has_numbered_classes, shares_of, with_classes_of, with_cutoff
from rulec.ensembles.options import Source
from rulec.ensembles.sample import AbsentColumn, frame_of
from rulec.ensembles.teacher import Hints, Teacher
from rulec.tables.files import Dataset, declared_as_in
from rulec.tables.frames import declared_table
from rulec.tables.header import find_columns
from rulec.tables.reading import Reading
from rulec.tables.table import Table
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Feature, Program, Target


def teacher_for_file(source: Source, path: Path, data: Data, reading: Reading) -> Teacher:
    """The model, in the file's names for its columns. Its cutoff is yet to be applied."""
    task = data.task or source.task
    hints = Hints(task, data.categorical, lambda: data.target and target_in(path, data.target, reading, task))
    with progress.stage("reading the model"):
        model = _read(source, path, data, reading, hints)
    model = replace(model, features=declared_as_in(path, model.features, reading))
    if data.target is None:
        return model

    def shares() -> NDArray[np.float64]:
        return shares_of(model, read_rows(path, model.features, reading).table.with_levels(model.levels))

    named = with_classes_in_file(replace(model.target, name=data.target), path, reading, shares)
    return replace(model, target=named)


def with_classes_in_file(
    target: Target, path: Path, reading: Reading, shares: Callable[[], NDArray[np.float64]] | None = None
) -> Target:
    """The target with the labels of the file's column, if the model only numbers its classes."""
    if not has_numbered_classes(target):
        return target
    sample = sample_from(path, reading)
    name = sample.names[find_columns(path, sample.names, [target.name])[target.name]]
    labels = sample.read([name])[name].astype("category").cat
    rows = None if shares is None else lambda: (labels.codes.to_numpy(), shares())
    return with_classes_of(target, labels.categories.tolist(), rows)


def rows_and_model(
    program: Program, X: Any, data: Data, source: Source, reading: Reading
) -> tuple[Dataset, Teacher | None]:
    """The rows to measure a program on, and its model in their names for the columns and its own for the classes."""
    X = with_names(X, program)
    model = None
    if source.model is not None:
        model = _read(source, X, data, reading, Hints(source.task, target=lambda: program.target), program)
        model = with_cutoff(model, source.cutoff)
    # The rules and the model each apply their own codes for missing later.
    declared = {feature.name: feature for feature in (*(model.features if model else ()), *program.inputs)}
    derived = [let.name for let in program.lets if declared.pop(let.name, None)]
    features = [Feature(feature.name, feature.kind, format=feature.format) for feature in declared.values()]
    target = None if data.target is None else truth_target(program, X, data.target, reading)
    rows = read_rows(X, features, reading, target, data.target, data.weights)
    if not rows.table.row_count:
        raise RulecError(f"{X} has no rows to measure on" if is_path(X) else "there are no rows to measure on")
    if derived:
        rows = replace(rows, table=rows.table.beside(_derived(program, X, reading).select(derived)))
    return rows, model and replace(model, target=_named_as_in(program, model, rows))


def _named_as_in(program: Program, model: Teacher, rows: Dataset) -> Target:
    """The true labels or, without any, the program's own predictions show which of its classes a number means."""
    classes = program.target.classes

    def matching() -> tuple[NDArray[Any], NDArray[np.float64]]:
        table = declared_table(rows.table, model.features).with_levels(model.levels)
        if rows.labels and rows.labels.target.classes == classes:
            return rows.labels.values, shares_of(model, table)
        return pd.Index(classes).get_indexer(pd.Index(program.predict(rows.table))), shares_of(model, table)

    return with_classes_of(model.target, classes, matching)


def _read(
    source: Source, X: Any, data: Data, reading: Reading, hints: Hints, program: Program | None = None
) -> Teacher:
    from rulec.importers.teachers import read_teacher  # loads scikit-learn

    try:
        sample = sample_from(X, reading, [*data.ignore, data.target, data.weights])
        return read_teacher(source.model, sample, source.xgboost_missing, hints)
    except AbsentColumn:  # it may be the weights, such as the amount of a loan, or a derived value
        sample = sample_from(X, reading, [*data.ignore, data.target])
        if program and program.lets:
            sample = sample.beside(frame_of(_derived(program, X, reading)))
        return read_teacher(source.model, sample, source.xgboost_missing, hints)


def _derived(program: Program, X: Any, reading: Reading) -> Table:
    sources = {name: program.variables[name] for let in program.lets for name in program.sources(let.name)}
    table = read_rows(X, list(sources.values()), reading).table
    return table.with_derived(program.lets).select([let.name for let in program.lets])

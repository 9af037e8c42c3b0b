"""The run that `learn` and `build` share: read, hold rows out, learn."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rulec.base import progress
from rulec.base.jit import limited_threads
from rulec.cli.flags import MethodOptions
from rulec.cli.learning_flags import Data, Learning, Source
from rulec.cli.terminal import notice
from rulec.ensembles.ensemble import Ensemble
from rulec.learners.preparing import prepare_task
from rulec.learners.registry import find_method
from rulec.learners.task import Learned, Task
from rulec.tables.files import Dataset, read_declared, read_training
from rulec.tables.header import loosely
from rulec.tables.reading import Reading
from rulec.tables.splitting import held_out_rows
from rulec.tables.table import Table
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Feature, Kind
from rulec_runtime.text import counted, name_text

_NAMES_SHOWN = 40


@dataclass(frozen=True)
class Run:
    """`task` holds the rows that were learned from. The held-out table has the same features and leading levels."""

    task: Task
    learned: Learned
    held_out: Dataset | None


def train(path: Path, data: Data, source: Source, learning: Learning, options: MethodOptions, reading: Reading) -> Run:
    method = find_method(learning.method)
    settings = method.configure(options)
    with limited_threads(learning.jobs):
        task, held_out = hold_out(read_task(path, data, source, learning, reading), learning, reading)
        with progress.stage(f"learning by {method.name}"):
            return Run(task, method.learn(task, settings), held_out)


def read_task(path: Path, data: Data, source: Source, learning: Learning, reading: Reading) -> Task:
    """A task on all the rows of a file."""
    if data.target is None and source.model is None:
        raise RulecError("say what to learn: --target COLUMN, or --model FILE")
    model = None if source.model is None else _read_model(path, data, source, reading)
    with progress.stage(f"reading {path.name}"):
        read = _read_rows(path, data, model, reading)
    table, weights = _without_weights(read.table, data.weights)
    task = prepare_task(
        table,
        read.labels,
        model=model,
        fit_to=source.fit_to,
        cutoff=source.cutoff,
        xgboost_missing=source.xgboost_missing,
        task=data.task,
        categorical=data.categorical,
        sample_weight=weights,
        max_rules=learning.max_rules,
        max_conditions=learning.max_conditions,
        seed=learning.seed,
    )
    notice(_types_text(task))
    return task


def _read_model(path: Path, data: Data, source: Source, reading: Reading) -> Ensemble:
    """The model, in the file's names for its columns and classes."""
    from rulec.cli.model_data import file_sample, target_in_file
    from rulec.ensembles.sources import read_model

    left_out = [name for name in (*data.ignore, data.target, data.weights) if name is not None]
    with progress.stage("reading the model"):
        model = read_model(source.model, file_sample(path, reading, left_out), source.xgboost_missing)
    if data.target is None:
        return model
    return replace(model, target=target_in_file(replace(model.target, name=data.target), path, reading))


def _read_rows(path: Path, data: Data, model: Ensemble | None, reading: Reading) -> Dataset:
    """A model declares the types of its columns; without one, they are inferred."""
    if model is None:
        return read_training(
            path, data.target, reading, task=data.task, categorical=data.categorical, ignore=data.ignore
        )
    weights = [] if data.weights is None else [Feature(data.weights, Kind.NUMBER)]
    return read_declared(path, [*model.features, *weights], reading, None if data.target is None else model.target)


def _without_weights(table: Table, column: str | None) -> tuple[Table, NDArray[np.float64] | None]:
    if column is None:
        return table, None
    if column not in table:
        column = next((name for name in table if loosely(name) == loosely(column)), column)
    if column not in table or table.is_categorical[table.position[column]]:
        raise RulecError(f"--weights needs a column of numbers, and there is none named {column!r}")
    return table.select([name for name in table if name != column]), table.values[table.position[column]]


def hold_out(task: Task, learning: Learning, reading: Reading) -> tuple[Task, Dataset | None]:
    if learning.test is not None:
        test = read_declared(learning.test, task.table.features, reading, task.target if task.labels else None)
        if not test.table.row_count:
            raise RulecError(f"{learning.test} has no rows to measure on")
        return task, Dataset(test.table.with_levels(task.table.levels), test.labels)
    held = held_out_rows(task.labels or task.goal, learning.holdout, learning.seed)
    if not held.any():
        return task, None
    return task.take(~held), Dataset(task.table.take(held), task.labels.take(held) if task.labels else None)


def _types_text(task: Task) -> str:
    classes = len(task.target.classes)
    aim = f"has {classes} classes" if classes else "is a number"
    lines = [f"Read {counted(task.table.row_count, 'row')}; target {name_text(task.target.name)} {aim}."]
    sizes = Counter(feature.kind for feature in task.table.features)
    for kind in filter(sizes.get, Kind):
        names = [name_text(feature.name) for feature in task.table.features if feature.kind is kind]
        rest = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
        lines.append(f"  {kind}: {', '.join(names[:_NAMES_SHOWN])}{rest}")
    return "\n".join(lines)

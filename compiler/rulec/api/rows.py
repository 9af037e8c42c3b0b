"""The rows that a function is given: a table in memory, or the path of a file, a folder or a pattern.

Beside a path, the target and the weights are names of columns. Beside a table they may also be the values.
"""

import warnings
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rulec.base.names import suggestion
from rulec.ensembles.sample import Sample, frame_of, sample_of
from rulec.evaluation.levels import recorded_cuts
from rulec.tables.files import Dataset, column_names, has_column, read_declared, read_training, stream_declared
from rulec.tables.frames import as_frame, declared_table, paired, refuse_total_row, require_a_label_each
from rulec.tables.header import find_columns, loosely
from rulec.tables.labels import as_labels, labels_for
from rulec.tables.reading import Reading
from rulec.tables.weights import Weights, case_weights
from rulec_runtime.columns import is_numbered
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Feature, Kind, Program, Target


def is_path(X: Any) -> bool:
    return isinstance(X, str | PathLike)


def refuse_for_frames(reading: Reading) -> None:
    """For rows in memory, where `missing=-999` would leave -999 a number."""
    if reading.missing:
        raise RulecError(
            "missing= says how a file is read; give the table's path, or make those values NaN in the table itself"
        )
    of_files = vars(replace(reading, date_format=None))
    if given := [name for name, value in of_files.items() if value != getattr(Reading, name)]:
        message = f"{given[0]}= says how a file is read, and has no effect on a table in memory"
        warnings.warn(message, RulecWarning, stacklevel=3)


def name_of(X: Any) -> str:
    return Path(X).name if is_path(X) else ""


def with_names(X: Any, program: Program) -> Any:
    """A bare array has the declared features in their order, as it does for `predict`."""
    if isinstance(X, np.ndarray) and X.shape[1:] == (len(program.features),):
        return pd.DataFrame(X, columns=[feature.name for feature in program.features])
    if isinstance(X, pd.DataFrame) and is_numbered(list(map(str, X.columns)), program.features):
        return X.set_axis([feature.name for feature in program.features], axis="columns")
    return X


def read_rows(
    X: Any,
    features: Sequence[Feature],
    reading: Reading,
    target: Target | None = None,
    y: Any = None,
    weights: Any = None,
) -> Dataset:
    """The features as they are declared. With a `target`, also the labels: `y`, or else the column of its name."""
    if not is_path(X):
        refuse_for_frames(reading)
        if target and isinstance(X, pd.DataFrame):
            refuse_total_row(X)
        table = declared_table(X, features, reading.date_format)
        labels = labels_for(target, values_of(X, target.name if y is None else y)) if target else None
        if labels:
            require_a_label_each(table, labels)
        return Dataset(table, labels, weights=weights_in(X, weights, table.row_count))
    read = read_declared(Path(X), _with_weights(features, weights), reading, _named(target, y))
    return without_weights(read, weights, [feature.name for feature in features])


def stream_rows(
    X: Any,
    features: Sequence[Feature],
    reading: Reading,
    target: Target | None = None,
    y: Any = None,
    weights: Any = None,
) -> Iterator[Dataset]:
    """As `read_rows`, in batches if they come from files."""
    if not is_path(X):
        return iter([read_rows(X, features, reading, target, y, weights)])
    batches = stream_declared(Path(X), _with_weights(features, weights), reading, _named(target, y))
    return (without_weights(batch, weights, [feature.name for feature in features]) for batch in batches)


def without_weights(read: Dataset, column: str | None, wanted: Collection[str] = ()) -> Dataset:
    """The column becomes the weights, and stays in the table only if it is among those `wanted`."""
    if column is None:
        return read
    table, source = read.table, column
    if column not in table:
        column = next((name for name in table if loosely(name) == loosely(column or "")), column)
    if column not in table or table.is_categorical[table.position[column]]:
        raise RulecError(f"weights and counts need a column of numbers, and there is none named {column!r}")
    weights = table.values[table.position[column]]
    kept = table if column in wanted else table.without([column])
    return replace(read, table=kept, weights=case_weights(weights, table.row_count, source))


def weights_column(X: Any, used: Any, reading: Reading, beside: Sequence[Feature]) -> str | None:
    """The column of weights or counts that learning `used`, if these other rows have it too."""
    if isinstance(used, str) and (has_column(Path(X), used, reading, beside) if is_path(X) else used in as_frame(X)):
        return used
    if used is not None:
        which = f"column {used!r}, which these rows lack" if isinstance(used, str) else "case weights"
        warnings.warn(f"the rules were made with {which}; now every row counts once", RulecWarning, stacklevel=3)
    return None


def weights_in(X: Any, column: Any, row_count: int) -> Weights:
    return case_weights(values_of(X, column), row_count, column)


def values_of(X: Any, column: Any) -> Any:
    """The column that is named, or the values that are given."""
    if not isinstance(column, str):
        return paired(X, column)
    frame = as_frame(X)
    if column not in frame:
        raise RulecError(
            f"the table has no column {column!r}{suggestion(column, frame.columns) or '; pass its values'}"
        )
    return frame[column]


def has_target(X: Any, program: Program, reading: Reading, name: str | None = None) -> bool:
    name = name or program.target.name
    return has_column(Path(X), name, reading, program.inputs) if is_path(X) else name in as_frame(X)


def truth_target(program: Program, X: Any, y: Any, reading: Reading) -> Target:
    """How the true values are read: as the program's target or, if it has cuts and they are no text, as numbers."""
    if recorded_cuts(program):
        truth = program.target.name if y is None else y
        found = (
            target_in(X, truth, reading)
            if is_path(X)
            else as_labels(values_of(X, truth) if isinstance(truth, str) else truth).target
        )
        if not any(isinstance(label, str) for label in found.classes):
            return Target(program.target.name)
    return program.target


def target_in(path: Any, name: str, reading: Reading, task: str | None = None) -> Target:
    labels = scan_columns(Path(path), [], name, reading, task).labels
    assert labels is not None
    return labels.target


def scan_columns(path: Path, columns: Sequence[str], target: str, reading: Reading, task: str | None = None) -> Dataset:
    """Just these columns, with their kinds inferred."""
    wanted = [*columns, target]
    others = [name for name in column_names(path, reading, wanted) if name not in wanted]
    with warnings.catch_warnings(action="ignore", category=RulecWarning):  # the main pass gives them
        return read_training(path, target, reading, task=task, ignore=others)


def sample_from(X: Any, reading: Reading, left_out: Sequence[Any] = ()) -> Sample:
    """The rows as a source of what a model leaves out, without those of `left_out` that name columns.

    Of a file, only the columns that the model's reader asks for are read, so that no other can get in its way.
    """
    left_out = [name for name in left_out if isinstance(name, str)]
    if not is_path(X):
        return sample_of(without_columns(X, left_out))
    path = Path(X)
    names = column_names(path, reading, left_out)
    skipped = set(find_columns(path, names, left_out).values())

    def read(wanted: Sequence[str]) -> pd.DataFrame:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RulecWarning)  # types are only guessed here; the model decides them
            others = [name for name in names if name not in wanted]
            table = read_training(path, None, reading, ignore=others).table
            if dates := [name for name in names if name in wanted and name not in table]:  # as text, as pandas has them
                table = read_training(path, None, reading, categorical=dates, ignore=others).table
        return frame_of(table).astype(dict.fromkeys(dates, object)).reindex(columns=list(wanted))

    return Sample([name for position, name in enumerate(names) if position not in skipped], read, is_from_file=True)


def without_columns(X: Any, names: Sequence[str]) -> Any:
    for name in names:
        values_of(X, name)
    return as_frame(X).drop(columns=list(names)) if names else X


def _with_weights(features: Sequence[Feature], weights: Any) -> Sequence[Feature]:
    if weights is not None and not isinstance(weights, str):
        raise RulecError("with the path of a table, the weights must be the name of a column")
    if weights is None or weights in (feature.name for feature in features):
        return features
    return [*features, Feature(weights, Kind.NUMBER)]


def _named(target: Target | None, y: Any) -> Target | None:
    require_a_name(y)
    return target and replace(target, name=y or target.name)


def require_a_name(y: Any) -> None:
    if y is not None and not isinstance(y, str):
        raise RulecError("with the path of a table, y must be the name of its target column")

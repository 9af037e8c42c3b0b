"""What each file holds, and the one set of column types that suits them all."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from rulec.tables.files import Dataset, read_declared, read_training
from rulec.tables.parts import open_part
from rulec.tables.reading import Reading
from rulec.tables.screening import learnable
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import CellFormat, Feature, Kind, Label, Target


@dataclass(frozen=True)
class Columns:
    """The user's say in what the columns mean."""

    target: str | None
    task: str | None = None
    categorical: Sequence[str] = ()
    ignore: Sequence[str] = ()


@dataclass(frozen=True)
class Survey:
    """`kinds` has the file's columns in order, with None for one that has no value there.

    `usable` are those that a rule could test, going by this file alone.
    """

    path: Path
    rows: int = 0
    kinds: Mapping[str, Kind | None] = field(default_factory=dict)
    usable: Sequence[str] = ()
    target: Target | None = None
    warnings: Sequence[str] = ()
    units: Mapping[str, str] = field(default_factory=dict)


@contextmanager
def working_on(path: Path) -> Iterator[list[warnings.WarningMessage]]:
    """Errors name the file. Warnings are held back, as a worker has nobody to show them to."""
    try:
        with warnings.catch_warnings(record=True) as held:
            warnings.simplefilter("always", RulecWarning)
            yield held
    except OSError as error:
        raise RulecError(f"cannot read {path}: {error.strerror or error}") from None
    except RulecError as error:
        raise RulecError(str(error) if str(path) in str(error) else f"{path}: {error}") from None


def survey_file(path: Path, columns: Columns, reading: Reading) -> Survey:
    with working_on(path) as held:
        if (read := _read_unless_empty(path, columns, reading)) is None:
            return Survey(path, warnings=[f"{path} has no rows"])
        messages = [str(warning.message) for warning in held if warning.category is RulecWarning]
        table, usable = read.table, []
        with suppress(RulecError):  # other files may have values where this one has none
            usable = list(learnable(table))
        kinds: dict[str, Kind | None] = {}
        for feature, values in zip(table.features, table.values, strict=True):
            if np.isinf(values).any():
                raise RulecError(f"column {feature.name!r} holds infinity; make it missing, or a finite number")
            kinds[feature.name] = None if np.isnan(values).all() else feature.kind
    units = {feature.name: feature.format.unit for feature in table.features if feature.format and feature.format.unit}
    return Survey(path, table.row_count, kinds, usable, read.labels.target if read.labels else None, messages, units)


def _read_unless_empty(path: Path, columns: Columns, reading: Reading) -> Dataset | None:
    try:
        return read_training(
            path, columns.target, reading, task=columns.task, categorical=columns.categorical, ignore=columns.ignore
        )
    except RulecError:
        if next(open_part(path, reading).batches([0]), None) is None:
            return None
        raise


def shared_features(surveys: Sequence[Survey]) -> tuple[Feature, ...]:
    """A file in which a column is empty has no say in its kind. Where the others differ, it is text."""
    kinds: dict[str, set[Kind]] = {}
    for survey in surveys:
        for name, kind in survey.kinds.items():
            kinds.setdefault(name, set()).update([kind] if kind else [])
    usable = {name for survey in surveys for name in survey.usable}
    if not usable:
        raise RulecError("there is no column to learn from: all are empty, or look like ids")
    if left_out := [repr(name) for name in kinds if name not in usable]:
        warnings.warn(f"columns left out, as empty or id-like: {', '.join(left_out)}", RulecWarning, stacklevel=2)
    units = {name: unit for survey in reversed(surveys) for name, unit in survey.units.items()}
    shared = {name: next(iter(found)) if len(found) == 1 else Kind.CATEGORY for name, found in kinds.items()}
    return tuple(
        Feature(name, kind, format=CellFormat(units.get(name, "") if kind is Kind.NUMBER else ""))
        for name, kind in shared.items()
        if name in usable
    )


def classes_as_text(path: Path, target: str, reading: Reading) -> tuple[Label, ...]:
    """The classes as the file spells them."""
    with working_on(path):
        return read_declared(path, [Feature(target, Kind.CATEGORY)], reading).table.levels[0]

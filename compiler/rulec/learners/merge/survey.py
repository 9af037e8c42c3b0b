"""What each file holds, and the one set of column types that suits them all."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rulec.learners.declarations import warn_of_codes, with_apparent_order
from rulec.tables.files import Dataset, read_declared, read_training
from rulec.tables.order import MOST_LEVELS
from rulec.tables.parts import open_part
from rulec.tables.reading import Reading
from rulec.tables.screening import apparent_codes, learnable, sure_amounts
from rulec.tables.table import Table
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import CellFormat, Feature, Kind, Label, SpecialCode, Target


@dataclass(frozen=True)
class Columns:
    """The user's say in what the columns mean."""

    target: str | None
    task: str | None = None
    categorical: Sequence[str] = ()
    ignore: Sequence[str] = ()
    finds_codes: bool = True


@dataclass(frozen=True)
class Sketch:
    """What one file shows of a column: its apparent `codes` and the range of its `amounts`, or its first `levels`."""

    feature: Feature
    has_values: bool
    has_missing: bool
    codes: Sequence[float] = ()
    amounts: tuple[float, float] = (np.inf, -np.inf)
    levels: Sequence[Label] = ()


@dataclass(frozen=True)
class Survey:
    """`usable` names the columns that a rule could test, going by this file alone."""

    path: Path
    rows: int = 0
    columns: Sequence[Sketch] = ()
    usable: Sequence[str] = ()
    target: Target | None = None
    warnings: Sequence[str] = ()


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
        sketches = [_sketch(table, position, columns.finds_codes) for position in range(len(table.features))]
    return Survey(path, table.row_count, sketches, usable, read.labels.target if read.labels else None, messages)


def _sketch(table: Table, position: int, finds_codes: bool) -> Sketch:
    feature, values = table.features[position], table.values[position]
    if np.isinf(values).any():
        raise RulecError(f"column {feature.name!r} holds infinity; make it missing, or a finite number")
    sketch = Sketch(feature, not np.isnan(values).all(), bool(table.has_missing[position]))
    if feature.kind is Kind.NUMBER and finds_codes:
        return replace(sketch, codes=apparent_codes(values), amounts=sure_amounts(values))
    return replace(sketch, levels=table.levels[position][: MOST_LEVELS + 1])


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
    columns: dict[str, list[Sketch]] = {}
    for survey in surveys:
        for sketch in survey.columns:
            columns.setdefault(sketch.feature.name, []).extend([sketch] if sketch.has_values else [])
    usable = {name for survey in surveys for name in survey.usable}
    if not usable:
        raise RulecError("there is no column to learn from: all are empty, or look like ids")
    if left_out := [repr(name) for name in columns if name not in usable]:
        warnings.warn(f"columns left out, as empty or id-like: {', '.join(left_out)}", RulecWarning, stacklevel=2)
    features = tuple(_shared_feature(name, sketches) for name, sketches in columns.items() if name in usable)
    warn_of_codes({feature.name: feature.codes for feature in features})
    return features


def _shared_feature(name: str, sketches: Sequence[Sketch]) -> Feature:
    """Where files differ in its kind, it is text. One file's code is none if it lies among another's amounts."""
    kinds = {sketch.feature.kind for sketch in sketches}
    feature = Feature(name, kinds.pop() if len(kinds) == 1 else Kind.CATEGORY, format=CellFormat())
    if all(sketch.feature.kind is Kind.CATEGORY for sketch in sketches):
        return with_apparent_order(feature, sorted({level for sketch in sketches for level in sketch.levels}))
    if feature.kind is not Kind.NUMBER:
        return feature
    unit = next(filter(None, (sketch.feature.format.unit for sketch in sketches if sketch.feature.format)), "")
    low, high = min(sketch.amounts[0] for sketch in sketches), max(sketch.amounts[1] for sketch in sketches)
    codes = sorted({code for sketch in sketches for code in sketch.codes if not low < code < high})
    return replace(feature, format=CellFormat(unit), special=tuple(map(SpecialCode, codes)))


def classes_as_text(path: Path, target: str, reading: Reading) -> tuple[Label, ...]:
    """The classes as the file spells them."""
    with working_on(path):
        return read_declared(path, [Feature(target, Kind.CATEGORY)], reading).table.levels[0]

"""Reading table files. Every command goes through the functions here; a path may also be a folder or a pattern."""

import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.tables.amounts import Mark, Notation
from rulec.tables.cells import Cells, Copied, TableFile, data_batches, without_levels
from rulec.tables.dates import are_dates, date_feature, date_pattern, read_dates, warn_of_dates
from rulec.tables.frames import each_column, table_of
from rulec.tables.header import find_columns, loosely
from rulec.tables.inference import TextColumn, infer_kind, numbers_of, text_kind
from rulec.tables.labels import Labels, as_labels, labels_for
from rulec.tables.parts import open_part, open_parts, part_paths
from rulec.tables.reading import Reading
from rulec.tables.screening import warn_of_spellings
from rulec.tables.spelling import CODE, NOT_A_NUMBER, read_numbers
from rulec.tables.table import Table, stacked
from rulec.tables.units import (
    PERCENT,
    as_percent,
    as_recorded,
    declaring,
    declaring_target,
    refuse_fractions,
    unit_mistake,
)
from rulec_runtime.columns import Coded
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import CellFormat, Feature, Kind, Target
from rulec_runtime.text import counted


@dataclass(frozen=True)
class Dataset:
    """`kept` holds further columns as the file's text, and `copied` in its own types, both under the file's names."""

    table: Table
    labels: Labels | None
    kept: Mapping[str, Coded] = field(default_factory=dict)
    weights: NDArray[np.float64] | None = None
    copied: Mapping[str, Coded | Copied] = field(default_factory=dict)


def column_names(path: Path, reading: Reading, expected: Sequence[str] = ()) -> list[str]:
    """The `expected` names help to find the header."""
    return [name for name in open_part(part_paths(path)[0], reading, expected).names if name]


def has_column(path: Path, name: str, reading: Reading, beside: Sequence[Feature]) -> bool:
    names = column_names(path, reading, [name, *(feature.name for feature in beside)])
    return loosely(name) in map(loosely, names)


def read_training(
    path: Path,
    target: str | None,
    reading: Reading,
    *,
    task: str | None = None,
    categorical: Sequence[str] = (),
    ignore: Sequence[str] = (),
    earlier: Sequence[Feature] = (),
    dates: Collection[str] = (),
    spelled: Collection[str] = (),
) -> Dataset:
    """Read a table whose types are yet to be inferred. Only the rows that have the `target` count.

    A column that has the name and the kind of an `earlier` feature is read as that one is declared.
    Of the columns of dates, only those named in `dates` are read. A column whose name differs from one that is
    `spelled` only in letter case or spaces takes that name.
    """
    named = [*categorical, *ignore, *([] if target is None else [target])]
    parts = open_parts(path, reading, named)
    file = next(parts)
    respelled = {loosely(name): name for name in spelled if name not in file.names}
    file.names = [name if name in spelled else respelled.get(loosely(name), name) for name in file.names]
    in_file = {name: file.names[position] for name, position in find_columns(file.path, file.names, named).items()}
    target = None if target is None else in_file[target]
    left_out, forced = {"", *(in_file[name] for name in ignore)} - {target}, {in_file[name] for name in categorical}
    if target is not None and task == "classification":
        forced.add(target)
    _warn_of_unnamed(file)
    names = [name for name in file.names if name not in left_out]
    named += file.names  # these help to find the headers of the other parts
    files = [file, *parts]
    known = {feature.name: feature for feature in earlier if feature.kind.is_date and feature.name in dates}
    for name, feature in known.items():
        if reading.date_format and feature.format and feature.format.date:
            known[name] = replace(feature, format=replace(feature.format, date=reading.date_format))
    inferred = _infer_features(files, [name for name in names if name not in known], target, forced, dates, reading)
    declared = {(feature.name, feature.kind): feature for feature in earlier}
    known |= {feature.name: declared.get((feature.name, feature.kind), feature) for feature in inferred}
    features = [known[name] for name in names if name in known]
    goal = next((feature for feature in features if feature.name == target), None)
    table = stacked([batch.table for batch in _batches(path, files, features, reading, goal, inferred=True)])
    if len(files) > 1:
        _refuse_numbers_as_text(path, table.without({*forced, target}))
    if not table.row_count:
        raise RulecError(f"{path} has no rows" + ("" if target is None else f" with a value of {target!r}"))
    warn_of_spellings(table)
    if goal is None:
        return Dataset(table.take(np.flatnonzero(~np.isnan(table.values).all(axis=0))) if features else table, None)
    labels = as_labels(_values(table, goal.name), task or ("classification" if target in forced else None), goal.name)
    labels = replace(labels, target=declaring_target(replace(labels.target, format=goal.format), reading))
    return Dataset(table.without([target]), labels)


def declared_as_in(path: Path, features: Sequence[Feature], reading: Reading) -> tuple[Feature, ...]:
    """A model's features, with the reading's missing codes, and the units that the file writes beside its numbers."""
    names = [feature.name for feature in features]
    file = next(open_parts(path, reading, names))
    position = find_columns(file.path, file.names, names)
    numeric = {position[feature.name] for feature in features if feature.kind is Kind.NUMBER}
    cells = next(file.batches(numeric.difference(file.kinds)), None)
    units = {place: _written_unit(_text_column(file, cells, place, ()), file) for place in cells.text} if cells else {}
    found = (replace(feature, format=CellFormat(units.get(position[feature.name], ""))) for feature in features)
    return tuple(declaring(feature, reading) for feature in found)


def read_declared(path: Path, features: Sequence[Feature], reading: Reading, target: Target | None = None) -> Dataset:
    """Read the given features as declared. With a `target`, read that too, and only the rows that have it."""
    tables, labels = [], []
    for batch in stream_declared(path, features, reading, target):
        tables.append(batch.table)
        labels += [batch.labels.values] if batch.labels else []
    return Dataset(stacked(tables), None if target is None else Labels(target, np.concatenate(labels)))


def stream_declared(
    path: Path,
    features: Sequence[Feature],
    reading: Reading,
    target: Target | None = None,
    keep: Sequence[str] = (),
    copy: Sequence[str] = (),
) -> Iterator[Dataset]:
    """As `read_declared`, in batches that each have their own levels. A table with no rows gives one empty batch."""
    goal = None if target is None else Feature(target.name, _kind_of(target), format=target.format)
    if goal is not None and goal.name in (feature.name for feature in features):
        raise RulecError(f"{goal.name!r} is both the target and a feature")
    columns = [*features, *([] if goal is None else [goal])]
    names = [column.name for column in columns]
    reading = as_recorded(reading, columns)
    files = open_parts(path, reading, [*names, *keep, *copy])
    for batch in _batches(path, files, columns, reading, goal, keep=keep, copy=copy):
        if target is None:
            yield batch
        else:
            labels = labels_for(target, _values(batch.table, target.name))
            yield replace(batch, table=batch.table.select(names[:-1]), labels=labels)


def _batches(
    path: Path,
    files: Iterable[TableFile],
    features: Sequence[Feature],
    reading: Reading,
    goal: Feature | None,
    inferred: bool = False,
    keep: Sequence[str] = (),
    copy: Sequence[str] = (),
) -> Iterator[Dataset]:
    """Typed batches, without the rows in which `goal`, one of the features, is missing."""
    unlabelled = 0
    features = [declaring(feature, reading) for feature in features]
    for file in files:
        position = find_columns(file.path, file.names, [feature.name for feature in features])
        kept, copied = (find_columns(file.path, file.names, names).values() for names in (keep, copy))
        places = ((position[feature.name], feature.kind) for feature in features)
        numbers = {place for place, kind in places if _is_numeric(kind, file.kinds.get(place))}
        text = {*position.values()} - numbers | {*kept}
        reader = _ColumnReader(file, reading, inferred, text)
        if not inferred:
            _check_types(file, features, position)
        for cells in _at_least_one(data_batches(file, text, numbers, copied), {*text, *numbers, *copied}):
            if goal is not None:
                values = reader.read(cells, position[goal.name], goal)
                present = values.codes >= 0 if isinstance(values, Coded) else ~np.isnan(values)
                cells, unlabelled = cells.take(present), unlabelled + int((~present).sum())
            columns = reader.read_all(cells, position, features)
            verbatim = {file.names[place]: without_levels(cells.text[place], reading.missing) for place in kept}
            copies = {file.names[place]: cells.copied.get(place) or cells.text[place] for place in copied}
            yield Dataset(table_of(columns, features, len(cells.rows)), None, verbatim, copied=copies)
        for remark in sorted(file.remarks) + reader.remarks():
            warnings.warn(f"{file.path}: {remark}", RulecWarning, stacklevel=3)
    if goal is not None and unlabelled:
        message = f"{path}: left out {counted(unlabelled, 'row')} with no value of {goal.name!r}"
        warnings.warn(message, RulecWarning, stacklevel=3)


def _is_numeric(kind: Kind, stored: Kind | None) -> bool:
    return stored is Kind.BOOLEAN if kind is Kind.BOOLEAN else kind in (Kind.NUMBER, Kind.INTEGER)


def _at_least_one(batches: Iterator[Cells], positions: set[int]) -> Iterator[Cells]:
    nothing = np.empty(0, np.intp)
    yield next(batches, Cells(nothing, dict.fromkeys(positions, Coded(nothing, []))))
    yield from batches


def _check_types(file: TableFile, features: Sequence[Feature], position: Mapping[str, int]) -> None:
    """A typed file's 1234 may have been 01234, so it is not taken for text."""
    for feature in features:
        if feature.kind is Kind.CATEGORY and file.kinds.get(position[feature.name]) is Kind.NUMBER:
            for cells in file.batches([position[feature.name]]):
                if any(map(CODE.fullmatch, levels := cells.text[position[feature.name]].levels)):
                    break  # too long for a number, and so learned as text
                if levels:
                    raise RulecError(f"{file.path}: column {feature.name!r} holds numbers, but the rules need text")


class _ColumnReader:
    """Gives the cells of one file their meaning, batch by batch. It adds to `text` the columns that are not plain."""

    def __init__(self, file: TableFile, reading: Reading, inferred: bool, text: set[int]) -> None:
        self._file = file
        self._reading = reading
        self._inferred = inferred
        self._text = text
        self._date_patterns: dict[int, str] = {}
        self._notations = [Notation(_mark(file, position)) for position in range(len(file.names))]

    def read_all(self, cells: Cells, position: Mapping[str, int], features: Sequence[Feature]) -> dict[str, Any]:
        by_name = {feature.name: feature for feature in features}
        return each_column(by_name, lambda name: self.read(cells, position[name], by_name[name]))

    def read(self, cells: Cells, position: int, feature: Feature) -> Any:
        missing = (*self._reading.missing, *(feature.format.missing if feature.format else ()))
        if feature.kind is Kind.CATEGORY:
            return without_levels(cells.text[position], missing)
        if feature.kind.is_date:
            return self._dates(_text_column(self._file, cells, position, missing), position, feature)
        notation = self._notations[position]
        if position in cells.numbers:
            notation.note_plain(numbers := cells.numbers[position])
        else:
            column = _text_column(self._file, cells, position, missing)
            numbers = numbers_of(column, feature.kind, notation, self._inferred)
        if notation.example:
            self._text.add(position)
        if missing and feature.kind is not Kind.BOOLEAN:  # so that -999 also stands for -999.0
            numbers = np.where(np.isin(numbers, read_numbers(missing, self._file.mark.decimal)[0]), np.nan, numbers)
        return self._in_unit(numbers, position, feature)

    def _dates(self, column: TextColumn, position: int, feature: Feature) -> NDArray[np.datetime64]:
        """In the pattern that the user gives, or else the recorded one, or else the only one that the cells allow."""
        given = self._reading.date_format or (feature.format.date if feature.format else None)
        self._date_patterns[position] = self._date_patterns.get(position) or date_pattern(column, given)
        return read_dates(column, self._date_patterns[position])

    def _in_unit(self, numbers: NDArray[np.float64], position: int, feature: Feature) -> NDArray[np.float64]:
        written = self._notations[position].unit
        found = written or self._file.units.get(position, "")
        if mistake := unit_mistake(feature, found, is_shown_only=not written):
            raise RulecError(f"{self._file.path}: column {feature.name!r} {mistake}")
        if not found:
            refuse_fractions(feature, numbers)
        elif found == PERCENT and not written:
            if feature.format and feature.format.unit == PERCENT:
                is_code = np.isin(numbers, [low for low, _ in feature.missing_ranges])
                return np.where(is_code, np.nan, as_percent(numbers))
            stored = "are read as they are stored, 8.9% as 0.089, since the rules state no unit"
            self._file.remarks.add(f"the percent cells of {feature.name!r} {stored}")
        return numbers

    def remarks(self) -> list[str]:
        examples = zip(self._file.names, (notation.example for notation in self._notations), strict=True)
        return [f"column {name!r} is read as numbers, such as {example}" for name, example in examples if example]


def _mark(file: TableFile, position: int) -> Mark:
    return Mark() if file.kinds.get(position) is Kind.NUMBER else file.mark


def _text_column(file: TableFile, cells: Cells, position: int, missing: Sequence[str]) -> TextColumn:
    text = without_levels(cells.text[position], missing)
    return TextColumn(str(file.path), file.names[position], text, cells.rows, _mark(file, position).decimal)


def _written_unit(column: TextColumn, file: TableFile) -> str:
    notation = Notation(file.mark)
    notation.read(column.cells.levels)
    return notation.unit


def _warn_of_unnamed(file: TableFile) -> None:
    unnamed = [position for position, name in enumerate(file.names) if not name]
    for cells in islice(file.batches(unnamed), bool(unnamed)):
        for position in (position for position in unnamed if cells.text[position].levels):
            warnings.warn(
                f"{file.path}: column {position + 1} has no name, and is left out", RulecWarning, stacklevel=3
            )


def _infer_features(
    files: Sequence[TableFile],
    names: Sequence[str],
    target: str | None,
    categorical: set[str],
    dates: Collection[str],
    reading: Reading,
) -> list[Feature]:
    """In each file, a column is judged by the first batch in which it has a value. Later cells must fit.

    Where files differ, as when one has only the digits among a column's codes, it is text.
    """
    features: dict[str, Feature] = {}
    left_out: dict[str, Kind | None] = {}
    may_be_dates = dates if reading.date_format else ()  # such as 20240131

    def note(name: str, kind: Kind, unit: str = "") -> None:
        if features.setdefault(name, _plain(name, kind, unit)).kind is not kind:
            features[name] = _plain(name, Kind.CATEGORY)

    def judge(file: TableFile, name: str, cells: Cells, place: int) -> bool:
        column = _text_column(file, cells, place, reading.missing)
        if all(level in NOT_A_NUMBER for level in column.cells.levels):
            return False
        is_date = name in may_be_dates and are_dates(column.cells.levels, reading.date_format)
        kind = Kind.DATE if is_date else _kind(column, file.kinds.get(place), name in categorical, name == target)
        if kind is Kind.DATE and name in dates:
            features[name] = replace(date_feature(column, reading.date_format), name=name)
        elif kind is None or kind is Kind.DATE:
            left_out[name] = kind
        else:
            note(name, kind, (_written_unit(column, file) or file.units.get(place, "")) if kind is Kind.NUMBER else "")
        return True

    def judge_all(file: TableFile, position: dict[str, int]) -> None:
        for name in [name for name in position if file.kinds.get(position[name]) is Kind.NUMBER]:
            if name not in categorical and name not in may_be_dates:
                note(name, Kind.NUMBER)
                del position[name]
        of_target = position.get(target or "")
        for cells in data_batches(file, set(position.values())):
            if of_target is not None:
                cells = cells.take(without_levels(cells.text[of_target], reading.missing).codes >= 0)
            judged = each_column(position, lambda name: judge(file, name, cells, position[name]))  # noqa: B023
            if not (position := {name: place for name, place in position.items() if not judged[name]}):
                break

    for file in files:
        settled = [name for name, feature in features.items() if feature.kind is Kind.CATEGORY or feature.kind.is_date]
        undecided = [name for name in names if name not in settled and name not in left_out]
        judge_all(file, find_columns(file.path, file.names, undecided))
    for name in names:
        features.setdefault(name, _plain(name, Kind.CATEGORY if name in categorical else Kind.NUMBER))
    if target is not None and (target in left_out or features[target].kind.is_date):
        raise RulecError(f"target {target!r} holds dates; derive a number, or give --task classification")
    warn_of_dates(left_out, [name for name in features if features[name].kind.is_date], is_file=True)
    return [features[name] for name in names if name not in left_out]


def _refuse_numbers_as_text(path: Path, table: Table) -> None:
    """One file with nothing but "?" in a column does not make text of the others' numbers."""
    rows = np.arange(table.row_count) + 1
    with warnings.catch_warnings(action="ignore", category=RulecWarning):  # each file gave them
        for name in table:
            if isinstance(cells := table[name], Coded):
                text_kind(TextColumn(str(path), name, cells, rows))


def _plain(name: str, kind: Kind, unit: str = "") -> Feature:
    return Feature(name, kind, format=CellFormat(unit))


def _kind(column: TextColumn, declared: Kind | None, categorical: bool, is_target: bool) -> Kind | None:
    if declared is Kind.NUMBER and not categorical:
        return declared
    if declared is not Kind.CATEGORY:
        return infer_kind(column, categorical, is_target)
    return Kind.CATEGORY if categorical else text_kind(column, is_target)


def _kind_of(target: Target) -> Kind:
    if not target.classes:
        return Kind.NUMBER
    return {str: Kind.CATEGORY, bool: Kind.BOOLEAN}.get(type(target.classes[0]), Kind.NUMBER)


def _values(table: Table, name: str) -> NDArray[np.generic]:
    """A column with no missing values, as plain labels or numbers."""
    position = table.position[name]
    if not table.is_categorical[position]:
        return np.asarray(table.values[position])
    return np.array(table.levels[position], object)[table.codes(position)]

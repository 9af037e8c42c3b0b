"""Writing tables of results, batch by batch."""

import gzip
import math
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.base.files import replacing
from rulec.tables.cells import Copied, coded
from rulec.tables.formats import PARQUET, WORKBOOK, format_named
from rulec.tables.header import shown
from rulec_runtime.columns import Coded, factorized
from rulec_runtime.errors import RulecError
from rulec_runtime.text import number_text, plain_text

_SHEET_ROWS, _SHEET_COLUMNS = 1_048_576, 16_384
_SHEET_INTEGERS = 10**15  # a spreadsheet keeps 15 digits
_CELL_CHARACTERS = 32_767
_FORMULA = re.compile(r"[\t\r\n]|\s*[-+=@＝＋－＠]")
_NEGATIVE_NUMBER = re.compile(r"-\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?")
_NEEDS_QUOTES = re.compile(r'[",\t\r\n]|^ | $|^$')
_NOT_IN_XML = re.compile("[\0-\b\v\f\x0e-\x1f\ufffe\uffff]")


@dataclass(frozen=True)
class Repeated:
    """The column `values[codes]`, such as what each row's rule gives. Neighbours with the same `codes` are quick."""

    values: NDArray[Any]
    codes: NDArray[Any]


Written = NDArray[Any] | Repeated | Coded | Copied
Batch = Mapping[str, Written]
"""Columns of one length, by name. None is an empty cell."""


def write_table(batches: Iterable[Batch], output: Path | None, spreadsheet: bool = True) -> None:
    """CSV on standard output, or the format that the name of `output` asks for. There is at least one batch."""
    if output is None:
        sys.stdout.writelines(_delimited(batches, ",", spreadsheet))
        return
    name = output.name.lower()
    if (known := format_named(output)) and (known not in (PARQUET, WORKBOOK) or name.endswith(".gz")):
        raise RulecError(
            f"cannot write {output}: results are written as .csv, .tsv (either with .gz), .parquet or .xlsx"
        )
    with replacing(output) as scratch:
        if known is PARQUET:
            from rulec.tables.parquet import write_parquet

            write_parquet(({name: _stored(column) for name, column in batch.items()} for batch in batches), scratch)
        elif known is WORKBOOK:
            _write_workbook(batches, scratch)
        else:
            separator = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
            with scratch.open("wb") as file:
                for text in _delimited(batches, separator, spreadsheet):
                    file.write(gzip.compress(text.encode(), 6, mtime=0) if name.endswith(".gz") else text.encode())


def unpacked(column: Written) -> NDArray[Any]:
    """A value for each row."""
    if isinstance(column, Copied):
        values = column.values
        return np.asarray(values.to_numpy(object, na_value=None) if values.isna().any() else values)
    if isinstance(column, np.ndarray):
        return column
    column = _repeated(column)
    return np.asarray(column.values[column.codes])


def spreadsheet_safe(text: str) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return f"'{text}" if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text) else text


def _repeated(column: Written) -> Repeated:
    """Results repeat, so each distinct one is spelled once."""
    if isinstance(column, Repeated):
        return column
    if isinstance(column, Coded):
        return Repeated(np.array([*column.levels, None], object), column.codes)
    column = unpacked(column)
    if column.dtype == np.float64:
        bits, codes = np.unique(column.view(np.int64), return_inverse=True)  # by bits, as -0.0 equals 0.0
        return Repeated(bits.view(np.float64), codes)
    if column.dtype.kind in "iu":
        return Repeated(*np.unique(column, return_inverse=True))
    codes, distinct = factorized("", column)
    return Repeated(np.array(distinct, object), codes)


def _stored(column: Written) -> Copied:
    """As DuckDB takes it: text as categories, and anything else in a NumPy type."""
    import pandas as pd

    if isinstance(column, Copied):
        return column
    if isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
        return Copied(column)
    column = _repeated(column)
    values: Any = pd.array(column.values.tolist())
    if values.dtype.kind in "biuf":
        return Copied(values[column.codes])
    text = coded([value if value is None or isinstance(value, str) else plain_text(value) for value in column.values])
    categories = pd.Index(list(text.levels) or [""], dtype=object)
    return Copied(pd.Categorical.from_codes(text.codes[column.codes], categories, validate=False), "VARCHAR")


def _delimited(batches: Iterable[Batch], separator: str, spreadsheet: bool) -> Iterator[str]:
    for number, batch in enumerate(batches):
        header = [separator.join(_cell(name, spreadsheet) for name in batch)] if number == 0 else []
        runs = []
        for _, sharing in groupby([*map(_repeated, batch.values())], lambda column: id(column.codes)):
            columns = list(sharing)
            texts = _joined([_cells(column.values, spreadsheet) for column in columns], separator)
            runs.append(np.array(texts, object)[columns[0].codes].tolist())
        yield "\n".join([*header, *_joined(runs, separator), ""])


def _joined(columns: list[list[str]], separator: str) -> list[str]:
    return columns[0] if len(columns) == 1 else list(map(separator.join, zip(*columns, strict=True)))


def _cells(values: NDArray[Any], spreadsheet: bool) -> list[str]:
    if values.dtype == np.float64:
        return ["" if number != number else number_text(number) for number in values.tolist()]
    if values.dtype.kind in "iu":
        return list(map(str, values.tolist()))
    return [_cell(value, spreadsheet) for value in values.tolist()]


def _cell(value: Any, spreadsheet: bool) -> str:
    """Unlike the csv module, this quotes outer spaces and empty text, so that they are read back as they are."""
    if not isinstance(value, str):
        return "" if value is None else plain_text(value)
    text = spreadsheet_safe(value) if spreadsheet else value
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _write_workbook(batches: Iterable[Batch], path: Path) -> None:
    from openpyxl import Workbook

    held, rows = [], 1
    for packed in batches:  # all are gathered first, so that too many rows are refused before the slow part
        held.append(batch := {name: unpacked(column) for name, column in packed.items()})
        rows += len(next(iter(batch.values())))
        if rows > _SHEET_ROWS or len(batch) > _SHEET_COLUMNS:
            limits = f"{_SHEET_ROWS:,} rows and {_SHEET_COLUMNS:,} columns"
            raise RulecError(f"a sheet holds at most {limits}; write CSV")
        _check_texts({*batch, *(value for column in batch.values() if column.dtype == object for value in column)})
    book = Workbook(write_only=True)
    sheet = book.create_sheet("results")
    sheet.freeze_panes = "A2"
    sheet.append([_sheet_cell(sheet, name) for name in held[0]])
    for batch in held:
        for row in zip(*(column.tolist() for column in batch.values()), strict=True):
            sheet.append([_sheet_cell(sheet, value) for value in row])
    book.save(path)


def _check_texts(values: Iterable[Any]) -> None:
    for value in values:
        if isinstance(value, str) and (len(value) > _CELL_CHARACTERS or _NOT_IN_XML.search(value)):
            raise RulecError(f"xlsx cannot hold {shown(value)}, which is too long or has control characters; write CSV")


def _sheet_cell(sheet: Any, value: Any) -> Any:
    from openpyxl.cell import WriteOnlyCell

    if isinstance(value, float) and math.isfinite(value):
        text, data_type = repr(value), "n"  # openpyxl's own 16 digits may name another double
    elif isinstance(value, str) or (isinstance(value, int | float) and abs(value) >= _SHEET_INTEGERS):
        text, data_type = str(value), "s"  # and it would store text that starts with = as a formula
    else:
        return value
    cell = WriteOnlyCell(sheet, text)
    cell.data_type = data_type
    return cell


def batch_of(frame: Any) -> Batch:
    """A data frame's columns, with None for what is missing."""
    return {str(name): cells.astype(object).where(cells.notna(), None).to_numpy() for name, cells in frame.items()}

"""Writing tables of results, batch by batch."""

import gzip
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.base.files import replacing
from rulec.tables.header import shown
from rulec_runtime.errors import RulecError
from rulec_runtime.text import number_text, plain_text

Batch = Mapping[str, NDArray[Any]]
"""Columns of one length, by name. None is an empty cell."""

_SHEET_ROWS = 1_048_576
_CELL_CHARACTERS = 32_767
_FORMULA = re.compile(r"[\t\r\n]|\s*[-+=@＝＋－＠]")
_NEGATIVE_NUMBER = re.compile(r"-\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?")
_NEEDS_QUOTES = re.compile(r'[",\t\r\n]|^ | $|^$')
_NOT_IN_XML = re.compile("[\0-\b\v\f\x0e-\x1f\ufffe\uffff]")


def write_table(batches: Iterable[Batch], output: Path | None, spreadsheet: bool = False) -> None:
    """CSV on standard output, or the format that the name of `output` asks for. There is at least one batch."""
    if output is None:
        sys.stdout.writelines(_delimited(batches, ",", spreadsheet))
        return
    name = output.name.lower()
    if name.endswith((".parquet", ".pq", ".xls", ".ods")):
        raise RulecError(f"cannot write {output}: results are written as .csv, .tsv (either with .gz) or .xlsx")
    with replacing(output) as scratch:
        if name.endswith(".xlsx"):
            _write_workbook(batches, scratch)
            return
        separator = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
        with scratch.open("wb") as file:
            for text in _delimited(batches, separator, spreadsheet):
                file.write(gzip.compress(text.encode(), 6, mtime=0) if name.endswith(".gz") else text.encode())


def spreadsheet_safe(text: str) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return f"'{text}" if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text) else text


def _delimited(batches: Iterable[Batch], separator: str, spreadsheet: bool) -> Iterator[str]:
    for number, batch in enumerate(batches):
        header = [separator.join(_cell(name, spreadsheet) for name in batch)] if number == 0 else []
        rows = zip(*(_cells(column, spreadsheet) for column in batch.values()), strict=True)
        yield "\n".join([*header, *map(separator.join, rows), ""])


def _cells(column: NDArray[Any], spreadsheet: bool) -> Iterable[str]:
    """Results repeat, so each distinct one is spelled once."""
    if column.dtype == np.float64:
        bits, codes = np.unique(column.view(np.int64), return_inverse=True)  # by bits, as -0.0 equals 0.0
        texts = ["" if number != number else number_text(number) for number in bits.view(np.float64).tolist()]
        return map(texts.__getitem__, codes.tolist())
    values = column.tolist()
    return map({value: _cell(value, spreadsheet) for value in set(values)}.__getitem__, values)


def _cell(value: Any, spreadsheet: bool) -> str:
    """Unlike the csv module, this quotes outer spaces and empty text, so that they are read back as they are."""
    if not isinstance(value, str):
        return "" if value is None else plain_text(value)
    text = spreadsheet_safe(value) if spreadsheet else value
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _write_workbook(batches: Iterable[Batch], path: Path) -> None:
    from openpyxl import Workbook

    held, rows = [], 1
    for batch in batches:  # all are gathered first, so that too many rows are refused before the slow part
        held.append(batch)
        rows += len(next(iter(batch.values())))
        if rows > _SHEET_ROWS:
            raise RulecError(f"a sheet holds at most {_SHEET_ROWS:,} rows; write CSV, with --spreadsheet")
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

    if not isinstance(value, str):
        return value
    cell = WriteOnlyCell(sheet, value)
    cell.data_type = "s"  # or openpyxl would store text that starts with = as a formula
    return cell


def batch_of(frame: Any) -> Batch:
    """A data frame's columns, with None for what is missing."""
    return {str(name): cells.astype(object).where(cells.notna(), None).to_numpy() for name, cells in frame.items()}

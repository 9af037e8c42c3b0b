"""One sheet of an xlsx file. Its cells are turned into text, and then mean what they would in a CSV file."""

import warnings
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import numpy as np
from openpyxl import load_workbook

from rulec.tables.cells import Cells, coded
from rulec.tables.header import HEAD_ROWS, column_titles, header_position, listed, loosely
from rulec.tables.reading import Reading
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Kind


class WorkbookFile:
    def __init__(self, path: Path, reading: Reading, wanted: Collection[str]) -> None:
        self.path, self.decimal, self._missing = path, reading.decimal or ".", {"", *reading.missing}
        self.kinds: Mapping[int, Kind] = {}
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # about styles and the like
                rows = self._read(reading.sheet)
        except (BadZipFile, KeyError, ParseError, zlib.error):
            raise RulecError(f"{path} is not an xlsx workbook, or is damaged or protected by a password") from None
        if not any(map(any, rows)):
            raise RulecError(f"{path} is empty; if the table is on another sheet, name it with --sheet")
        filled = [(number, row) for number, row in enumerate(rows, 1) if any(row)]
        header = header_position([row for _, row in filled[:HEAD_ROWS]], wanted)
        self.names = column_titles([name.strip() for name in filled[header][1]])
        self._body = filled[header + 1 :]

    def batches(self, text: Collection[int], numbers: Collection[int] = ()) -> Iterator[Cells]:
        columns = {
            position: coded([row[position] if position < len(row) else "" for _, row in self._body], self._missing)
            for position in {*text, *numbers}
        }
        yield Cells(np.array([number for number, _ in self._body], np.intp), columns)

    def _read(self, sheet: str | None) -> list[list[str]]:
        rows, formulas = [], set()
        for cells in self._sheet_rows(sheet, results=False):
            rows.append([self._text(cell.value) for cell in cells])
            formulas |= {cell.coordinate for cell in cells if cell.data_type == "f"}
        if not formulas:
            return rows
        for row, cells in zip(rows, self._sheet_rows(sheet, results=True), strict=True):
            row[:] = [self._text(cell.value) for cell in cells]
            for cell in cells:
                if cell.value is None and cell.data_type == "n" and getattr(cell, "coordinate", None) in formulas:
                    raise RulecError(
                        f"{self.path}, cell {cell.coordinate}: the formula has no saved result; "
                        "open the file in a spreadsheet and save it"
                    )
        return rows

    def _sheet_rows(self, name: str | None, results: bool) -> Iterator[tuple[Any, ...]]:
        with self.path.open("rb") as file, closing(load_workbook(file, read_only=True, data_only=results)) as book:
            if name is None:
                sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            else:
                sheets = [sheet for sheet in book.worksheets if loosely(sheet.title) == loosely(name)]
            if not sheets:
                raise RulecError(f"{self.path} has no such sheet; give --sheet one of {listed(book.sheetnames)}")
            sheets[0].reset_dimensions()  # some writers state a size that would cut rows off
            yield from sheets[0].iter_rows()

    def _text(self, value: Any) -> str:
        if isinstance(value, float):
            return repr(value).removesuffix(".0").replace(".", self.decimal)
        return "" if value is None else str(value)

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
from rulec.tables.header import HEAD_ROWS, column_titles, header_position, listed, loosely, names_found, totals_remarks
from rulec.tables.reading import Reading
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Kind


class WorkbookFile:
    def __init__(self, path: Path, reading: Reading, wanted: Collection[str]) -> None:
        self.path, self.decimal, self._missing = path, reading.decimal or ".", {"", *reading.missing}
        self._sheet, self._wanted = reading.sheet, wanted
        self.kinds: Mapping[int, Kind] = {}
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # about styles and the like
                rows = self._read()
        except (BadZipFile, KeyError, ParseError, zlib.error):
            raise RulecError(f"{path} is not an xlsx workbook, or is damaged or protected by a password") from None
        if not any(map(any, rows)):
            raise RulecError(f"{path} is empty; if the table is on another sheet, name it with --sheet")
        filled = [(number, row) for number, row in enumerate(rows, 1) if any(row)]
        header = header_position([row for _, row in filled[:HEAD_ROWS]], wanted)
        self.names = column_titles([name.strip() for name in filled[header][1]])
        self._body = filled[header + 1 :]
        self.remarks = totals_remarks([next(filter(None, row)) for _, row in self._body[-HEAD_ROWS:]])

    def batches(self, text: Collection[int], numbers: Collection[int] = ()) -> Iterator[Cells]:
        columns = {
            position: coded([row[position] if position < len(row) else "" for _, row in self._body], self._missing)
            for position in {*text, *numbers}
        }
        yield Cells(np.array([number for number, _ in self._body], np.intp), columns)

    def _read(self) -> list[list[str]]:
        rows, formulas = [], set()
        for cells in self._sheet_rows(results=False):
            rows.append([self._text(cell.value) for cell in cells])
            formulas |= {cell.coordinate for cell in cells if cell.data_type == "f"}
        if not formulas:
            return rows
        for row, cells in zip(rows, self._sheet_rows(results=True), strict=True):
            row[:] = [self._text(cell.value) for cell in cells]
            for cell in cells:
                if cell.value is None and cell.data_type == "n" and getattr(cell, "coordinate", None) in formulas:
                    raise RulecError(
                        f"{self.path}, cell {cell.coordinate}: the formula has no saved result; "
                        "open the file in a spreadsheet and save it"
                    )
        return rows

    def _sheet_rows(self, results: bool) -> Iterator[tuple[Any, ...]]:
        with self.path.open("rb") as file, closing(load_workbook(file, read_only=True, data_only=results)) as book:
            if self._sheet is None:
                sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            else:
                sheets = [sheet for sheet in book.worksheets if loosely(sheet.title) == loosely(self._sheet)]
            if not sheets:
                raise RulecError(f"{self.path} has no such sheet; give --sheet one of {listed(book.sheetnames)}")
            for sheet in sheets:
                sheet.reset_dimensions()  # some writers state a size that would cut rows off
            yield from max(sheets, key=self._names_found).iter_rows()

    def _names_found(self, sheet: Any) -> int:
        head = sheet.iter_rows(max_row=HEAD_ROWS, values_only=True)
        return max((names_found([self._text(value) for value in row], self._wanted) for row in head), default=0)

    def _text(self, value: Any) -> str:
        if isinstance(value, float):
            return repr(value).removesuffix(".0").replace(".", self.decimal)
        return "" if value is None else str(value)

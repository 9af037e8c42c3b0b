"""One sheet of an xlsx file. Its cells are turned into text, and then mean what they would in a CSV file."""

import warnings
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cached_property
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from openpyxl import load_workbook

from rulec.tables.amounts import Mark
from rulec.tables.cells import Cells, coded
from rulec.tables.header import HEAD_ROWS, find_header, listed, loosely, names_found, totals_remarks
from rulec.tables.reading import Reading
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Kind
from rulec_runtime.text import counted

Rows = dict[int, list[str]]
"""The rows that hold anything, by their numbers."""


class WorkbookFile:
    def __init__(self, path: Path, reading: Reading, wanted: Collection[str]) -> None:
        self.path, self._missing = path, {"", *reading.missing}
        self.mark = Mark(reading.decimal or ".", given=bool(reading.decimal))
        self.kinds: Mapping[int, Kind] = {}
        self.remarks: set[str] = set()
        self._percent_columns: set[int] = set()
        with self._opened(results=True) as book:
            if reading.sheet is None:
                sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            else:
                sheets = [sheet for sheet in book.worksheets if loosely(sheet.title) == loosely(reading.sheet)]
            if not sheets:
                raise RulecError(f"{path} has no such sheet; give --sheet one of {listed(book.sheetnames)}")
            heads = {sheet.title: dict(islice(self._filled_rows(sheet), HEAD_ROWS)) for sheet in sheets}
        found = {
            name: max((names_found(row, wanted) for row in head.values()), default=-1) for name, head in heads.items()
        }
        self._sheet = max(found, key=found.__getitem__)
        if not (head := heads[self._sheet]):
            raise RulecError(f"{path} is empty; if the table is on another sheet, name it with --sheet")
        header = find_header(list(head.values()), wanted, reading.header)
        self.names = [name.strip() for name in header.checked(path)]
        self._first_row = [0, *head][header.rows_above] + 1

    def batches(
        self, text: Collection[int], numbers: Collection[int] = (), copied: Collection[int] = ()
    ) -> Iterator[Cells]:
        rows, positions = self._body, {*text, *numbers, *copied}
        columns = {position: coded([row[position] for row in rows.values()], self._missing) for position in positions}
        if percents := [self.names[position] for position in sorted(self._percent_columns.intersection(numbers))]:
            self.remarks.add(f"the percent cells of {listed(percents)} are read as they are stored: 8.9% as 0.089")
        yield Cells(np.array(list(rows), np.intp), columns)

    @cached_property
    def _body(self) -> Rows:
        rows, blanks = {}, set()
        with self._opened(results=True) as book:
            for number, cells in self._below_header(book):
                if any(row := [self._text(cell.value) for cell in cells]):
                    rows[number] = row
                stored = [cell for cell in cells if cell.data_type == "n" and hasattr(cell, "coordinate")]
                blanks |= {cell.coordinate for cell in stored if cell.value is None}
                if len(rows) <= HEAD_ROWS:
                    self._percent_columns |= {
                        cell.column - 1 for cell in stored if cell.value and "%" in cell.number_format
                    }
        if blanks:
            with self._opened(results=False) as book:
                for cell in chain.from_iterable(cells for _, cells in self._below_header(book)):
                    if cell.data_type == "f" and cell.coordinate in blanks:
                        raise RulecError(
                            f"{self.path}, cell {cell.coordinate}: the formula has no saved result; "
                            "open the file in a spreadsheet and save it"
                        )
        self.remarks |= totals_remarks([next(filter(None, row)) for row in list(rows.values())[-HEAD_ROWS:]])
        spanned = range(self._first_row, max(rows, default=0) + 1)
        if len(self.names) == 1:  # an empty row is then a missing value, as in a CSV file
            return {number: rows.get(number, [""]) for number in spanned}
        if empty := len(spanned) - len(rows):
            first = next(number for number in spanned if number not in rows)
            self.remarks.add(f"left out {counted(empty, 'empty row')}, from row {first}; the later rows move up")
        return rows

    def _below_header(self, book: Any) -> Iterator[tuple[int, Any]]:
        """A formatted cell at the sheet's foot makes a million empty rows. They are one tuple, given once."""
        rows = book[self._sheet].iter_rows(min_row=self._first_row, max_col=len(self.names))
        pairs = enumerate(pairwise(chain([None], rows)), self._first_row)
        return ((number, cells) for number, (above, cells) in pairs if cells is not above)

    @contextmanager
    def _opened(self, results: bool) -> Iterator[Any]:
        with self.path.open("rb") as file, warnings.catch_warnings(action="ignore", category=UserWarning):  # of styles
            try:
                with closing(load_workbook(file, read_only=True, data_only=results)) as book:
                    for sheet in book.worksheets:
                        sheet.reset_dimensions()  # some writers state a size that would cut rows off
                    yield book
            except (RulecError, MemoryError):
                raise
            except Exception:  # a damaged file fails in many ways
                raise RulecError(
                    f"{self.path} is not an xlsx workbook, or is damaged or protected by a password"
                ) from None

    def _filled_rows(self, sheet: Any) -> Iterator[tuple[int, list[str]]]:
        """Each without the empty cells at its end, which formatting may have spread to the sheet's edge."""
        for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
            if filled := len(values) - values.count(None):
                *_, last = islice((place for place, value in enumerate(values) if value is not None), filled)
                if any(row := list(map(self._text, values[: last + 1]))):
                    yield number, row

    def _text(self, value: Any) -> str:
        if isinstance(value, float):
            return repr(value).removesuffix(".0").replace(".", self.mark.decimal)
        return "" if value is None else str(value)

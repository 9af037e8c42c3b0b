"""One sheet of an xlsx file. Its cells are turned into text, and then mean what they would in a CSV file."""

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import timedelta
from functools import cache, cached_property
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from openpyxl import load_workbook

from rulec.tables.amounts import CURRENCY, Mark
from rulec.tables.cells import Cells, coded
from rulec.tables.header import HEAD_ROWS, find_header, listed, loosely, names_found
from rulec.tables.reading import Reading
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Kind
from rulec_runtime.text import counted

Rows = dict[int, list[str]]
"""The rows that hold anything, by their numbers."""

EVERY_SHEET = "*"
_SHOWN_CURRENCY = re.compile(rf'(?:^|\[\$|["\\ (0])({CURRENCY})')


class WorkbookFile:
    def __init__(self, path: Path, reading: Reading, wanted: Collection[str]) -> None:
        self.path = path
        self.mark = Mark(reading.decimal or ".", given=bool(reading.decimal))
        self.kinds: Mapping[int, Kind] = {}
        self.remarks: set[str] = set()
        self._shown_units: dict[int, Counter[str]] = defaultdict(Counter)
        with self._opened(results=True) as book:
            if reading.sheet in (None, EVERY_SHEET):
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
        names = set(map(loosely, filter(None, self.names)))
        headers = {name: find_header(list(rows.values()), names, reading.header) for name, rows in heads.items()}
        alike = [name for name, other in headers.items() if set(map(loosely, filter(None, other.names))) == names]
        self.further_sheets = [name for name in alike if name != self._sheet]
        if reading.sheet is None and self.further_sheets:
            raise RulecError(
                f"the sheets {listed(alike)} of {path} have the same columns; "
                f"give --sheet with the name of one, or --sheet '{EVERY_SHEET}' to read them all"
            )

    @cached_property
    def units(self) -> Mapping[int, str]:
        if not self._body:
            return {}
        return {position: units.most_common(1)[0][0] for position, units in self._shown_units.items()}

    def batches(
        self, text: Collection[int], numbers: Collection[int] = (), copied: Collection[int] = ()
    ) -> Iterator[Cells]:
        rows, positions = self._body, {*text, *numbers, *copied}
        columns = {position: coded([row[position] for row in rows.values()], [""]) for position in positions}
        yield Cells(np.array(list(rows), np.intp), columns, last_row=rows[max(rows)] if rows else ())

    @cached_property
    def _body(self) -> Rows:
        rows, blanks = {}, set()
        with self._opened(results=True) as book:
            for number, cells in self._below_header(book):
                if any(row := [self._text(cell.value) for cell in cells]):
                    rows[number] = row
                stored = [cell for cell in cells if cell.data_type == "n" and hasattr(cell, "coordinate")]
                blanks |= {cell.coordinate for cell in stored if cell.value is None}
                for cell in stored:
                    if cell.value and (unit := _shown_unit(cell.number_format)):
                        self._shown_units[cell.column - 1][unit] += 1
        if blanks:
            with self._opened(results=False) as book:
                for cell in chain.from_iterable(cells for _, cells in self._below_header(book)):
                    if cell.data_type == "f" and cell.coordinate in blanks:
                        raise RulecError(
                            f"{self.path}, cell {cell.coordinate}: the formula has no saved result; "
                            "open the file in a spreadsheet and save it"
                        )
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
        if isinstance(value, timedelta):  # as a spreadsheet shows it
            minutes, seconds = divmod(abs(round(value.total_seconds())), 60)
            return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
        return "" if value is None else str(value)


@cache
def _shown_unit(number_format: str) -> str:
    """A percent sign in quotes is only a label: the cell then holds the number that it shows."""
    if "%" in re.sub(r'"[^"]*"|\\.', "", number_format):
        return "%"
    found = _SHOWN_CURRENCY.search(number_format)
    return found[1] if found else ""

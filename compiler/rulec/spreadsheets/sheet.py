"""The cells of a card's table, each with its address, and the columns that it is known to have."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from openpyxl.utils import get_column_letter

from rulec.tables.amounts import Mark, amount_of, mark_of
from rulec.tables.header import listed, loosely, shown
from rulec.tables.parts import open_part
from rulec.tables.reading import Reading
from rulec_runtime.errors import RulecError
from rulec_runtime.text import number_text, string_text, value_text

_HEADINGS = {
    "list": "list|variable|variable name|var name|characteristic|feature|feature name|name|column|attribute",
    "band": "band|bin|bin label|value|category name|category|range|interval|attribute",
    "points": "points|points rounded|score|score - final|final score|point",
    "from": "min value|min|minimum|from|lower",
    "to": "max value|max|maximum|to|upper",
    "reason": "reason",
    "rows": "rows|count",
    "rate": "rate|event rate|bad rate",
    "base": "base points|basepoints",
    "id": "id",
    "unrounded": "unrounded",
}
"""For each kind of column, its names in order of preference. An underscore counts as a space."""

_NAMES = [name.replace(" ", mark) for names in _HEADINGS.values() for name in names.split("|") for mark in " _"]


@dataclass(frozen=True)
class Cell:
    text: str = ""
    address: str = ""

    def __str__(self) -> str:
        return f"{self.address} {shown(self.text)}"

    @property
    def unquoted(self) -> str:
        """Text in double quotes stands as the rule language writes it."""
        with suppress(ValueError):
            if self.text.startswith('"'):
                return str(json.loads(self.text))
        return self.text


Row = Mapping[str, Cell]
"""A cell for each kind of column. It is empty if the table has no such column."""


@dataclass(frozen=True)
class Sheet:
    """`headings` are those of the columns that were found, by kind. `rows` leaves out the empty ones."""

    title: str
    headings: Mapping[str, str]
    rows: Sequence[Row]
    mark: Mark

    def error(self, cell: Cell, message: str) -> RulecError:
        return RulecError(f"{self.title}, cell {cell.address}: {message}")

    def number(self, cell: Cell) -> float:
        amount = amount_of(cell.text, self.mark.given)
        number = amount.by(self.mark.decimal)
        if len(amount.marks) == 1:  # such as 2,5 typed among points that had no fractions
            number = amount.by(amount.marks)
        elif amount.is_number and amount.by_point != amount.by_comma and not (self.mark.given or self.mark.proven):
            readings = " or ".join(map(number_text, (amount.by_point, amount.by_comma)))
            raise self.error(cell, f"{shown(cell.text)} may be {readings}; give --decimal with '.' or ','")
        if not math.isfinite(number):
            raise self.error(cell, f"this must be a number, but it is {shown(cell.text) if cell.text else 'empty'}")
        return round(number / 100, 12) if amount.unit == "%" else number


def headings_in(names: Sequence[str]) -> dict[str, int]:
    """The position of each kind of column that is there."""
    spelled = [loosely(name.replace("_", " ")) for name in names]
    found: dict[str, int] = {}
    for kind, headings in _HEADINGS.items():
        places = (spelled.index(heading) for heading in headings.split("|") if heading in spelled)
        if (place := next((place for place in places if place not in found.values()), None)) is not None:
            found[kind] = place
    return found


def read_sheet(source: Path | pd.DataFrame, reading: Reading) -> Sheet:
    """A data frame's cells have the addresses that they would have in a file without its index."""
    if isinstance(source, pd.DataFrame):
        names = list(map(str, source.columns))
        places = _required(names, "the table")
        lines = enumerate(([_cell_text(value) for value in row] for row in source.to_numpy(object)), 2)
        return _sheet("the table", names, places, lines, Mark(".", given=True))
    file = open_part(source, reading, _NAMES)
    places = _required(file.names, str(source))
    rows = []
    for cells in file.batches(set(places.values())):
        for position, number in enumerate(cells.rows.tolist()):
            row = [""] * len(file.names)
            for place, column in cells.text.items():
                row[place] = column.levels[code] if (code := column.codes[position]) >= 0 else ""
            rows.append((number, row))
    mark = file.mark
    if source.suffix.lower().startswith(".xls"):
        mark = mark._replace(proven=True)  # its numbers were stored as numbers
    elif not mark.given:  # a bin such as 1,3 is no evidence of a decimal comma
        numbers = [row[places[kind]] for _, row in rows for kind in ("points", "rate") if kind in places]
        if (evident := mark_of(numbers, ";")).proven:
            mark = evident
        elif mark.decimal == ".":
            mark = mark._replace(proven=True)
    return _sheet(str(source), file.names, places, rows, mark)


def _required(names: Sequence[str], title: str) -> dict[str, int]:
    places = headings_in(names)
    needed = {"list": "variable", "points": "points"} | ({} if {"from", "to"} <= places.keys() else {"band": "bin"})
    if absent := [name for kind, name in needed.items() if kind not in places]:
        raise RulecError(
            f"{title} is read as a card, but it has no column {listed(absent)}; "
            f"its columns are {listed([name for name in names if name])}"
        )
    return places


def _sheet(
    title: str, names: Sequence[str], places: Mapping[str, int], lines: Iterable[tuple[int, list[str]]], mark: Mark
) -> Sheet:
    rows = []
    for number, texts in lines:
        row = dict.fromkeys(_HEADINGS, Cell())
        for kind, place in places.items():
            row[kind] = Cell(texts[place].strip(), f"{get_column_letter(place + 1)}{number}")
        is_header_again = all(row[kind].text == names[place] for kind, place in places.items())
        if any(cell.text for cell in row.values()) and not is_header_again:
            rows.append(row)
    if not rows:
        raise RulecError(f"{title} has no rows")
    return Sheet(title, {kind: names[place] for kind, place in places.items()}, rows, mark)


def _cell_text(value: Any) -> str:
    if pd.api.types.is_list_like(value):  # optbinning's categories
        members = (string_text(member) if isinstance(member, str) else str(member) for member in value)
        return f"{{{', '.join(members)}}}"
    return "" if pd.isna(value) else value_text(value) if isinstance(value, float) else str(value)

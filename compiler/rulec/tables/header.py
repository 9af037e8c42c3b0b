"""Which rows are not data, and which column a name means."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from rulec.base.names import nearest
from rulec.tables.spelling import NOT_A_NUMBER
from rulec_runtime.errors import RulecError

HEAD_ROWS = 200  # the header is among these

_NAMES_SHOWN = 12
_COLUMNS_JUDGED = 50
_LETTER = re.compile(r"(?<!\d)[eE]|[^\W\d_eE]")  # not the e of an exponent


def loosely(text: str) -> str:
    """Text without the differences that a reader overlooks: letter case, spaces and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def names_found(row: Sequence[str], wanted: Collection[str]) -> int:
    return len({loosely(cell) for cell in row} & {loosely(name) for name in wanted})


class HeaderRow(NamedTuple):
    """`rows_above` counts the rows down to the header, and is 0 if the file has none."""

    names: list[str]
    rows_above: int
    looks_like_data: bool = False

    def checked(self, path: Path) -> list[str]:
        if self.looks_like_data:
            raise RulecError(
                f"{path} seems to have no header, as {listed(self.names, 4)} look like the cells below them; "
                "give --no-header to call the columns x0, x1 and so on, or --header if these are their names"
            )
        if not self.names:
            raise RulecError(f"{path} has no header row that names its columns")
        return self.names


class _Signs(NamedTuple):
    """How many of a row's cells are like the rest of their column, and how many stand out as names do."""

    recurring: int
    numbers: int
    new_categories: int
    words_over_numbers: int


def find_header(rows: Sequence[Sequence[str]], wanted: Collection[str], stated: bool | None) -> HeaderRow:
    """Titles fill few cells, so the header is the first wide row, or a later one with more of the wanted names."""
    if stated is False:
        width = max([len(next(filter(any, rows), ())), *map(filled_width, rows)])
        return HeaderRow([f"x{position}" for position in range(width)], 0)
    # A blank first cell counts, because pandas and R leave the name of their row index empty.
    filled = [sum(map(bool, row)) + (any(row) and not row[0]) for row in rows]
    widest = max(filled, default=0)
    found = {place: names_found(rows[place], wanted) for place, count in enumerate(filled) if 2 * count > widest}
    if not found:
        return HeaderRow([], 0)
    if not any(found.values()):  # the header may leave most of its columns unnamed
        above = {place: names_found(rows[place], wanted) for place in range(min(found))[-1:] if filled[place] > 1}
        found |= {place: count for place, count in above.items() if count}
    wide, first, best = [rows[place] for place in found], min(found), max(found, key=found.__getitem__)
    if best != first:
        signs = _signs(rows[best], wide)
        alike, unlike = signs.recurring + signs.numbers, signs.new_categories + signs.words_over_numbers
        may_be_below_titles = found[best] > 1 or max(filled[:best]) < filled[best]
        if signs.words_over_numbers > alike or (may_be_below_titles and (unlike > alike or not alike)):
            return HeaderRow(list(rows[best][: filled_width(rows[best])]), best + 1)
    signs = _signs(rows[first], wide)
    is_alike = signs.recurring > signs.new_categories or (signs.numbers > 0 and not signs.new_categories)
    is_data = is_alike and not (signs.words_over_numbers or stated or found[first] > 1)
    return HeaderRow(list(rows[first][: filled_width(rows[first])]), first + 1, is_data)


def filled_width(row: Sequence[str]) -> int:
    """Without the empty cells that trailing separators leave."""
    return max((position + 1 for position, cell in enumerate(row) if cell), default=0)


def _signs(row: Sequence[str], rows: Sequence[Sequence[str]]) -> _Signs:
    # Files that were joined repeat their header, but far less often than a table of a few categories repeats a row.
    is_common = rows.count(row) > max(2, len(rows) / 10)
    others = [other for other in rows if other is not row and (is_common or other != row)]
    cells = {place: cell for place, cell in enumerate(row[:_COLUMNS_JUDGED]) if cell and cell not in NOT_A_NUMBER}
    counting = [int(cell) for cell in cells.values() if cell.isdecimal() and len(cell) < 5]
    steps = {later - earlier for earlier, later in pairwise(counting)}
    are_evenly_spaced = steps == {1} or (len(steps) == 1 and len(counting) > 2 and min(steps) > 0)
    are_names = are_evenly_spaced and not 0 < counting[0] < 100
    recurring = numbers = new_categories = words = 0
    for place, cell in cells.items():
        if are_names and cell.isdecimal():  # such as years, or the 0, 1, 2 of pandas
            continue
        column = [other[place] for other in others if place < len(other) and other[place] not in ("", *NOT_A_NUMBER)]
        if cell in column:
            recurring += 1
        elif 2 * sum(map(_is_numeric, column)) > len(column):
            numbers, words = numbers + _is_numeric(cell), words + bool(_LETTER.search(cell))
        else:
            new_categories += 0 < 2 * len(set(column)) <= len(column)
    return _Signs(recurring, numbers, new_categories, words)


def _is_numeric(cell: str) -> bool:
    """Loosely: amounts and dates count."""
    return not _LETTER.search(cell) and any(map(str.isdigit, cell))


def find_columns(path: Path, names: Sequence[str], wanted: Sequence[str]) -> dict[str, int]:
    """The position of each wanted column: the one of that exact name or, failing that, the only one like it."""
    exact: dict[str, list[int]] = {}
    alike: dict[str, list[int]] = {}
    claimed = set(wanted)
    for position, name in enumerate(names):
        exact.setdefault(name, []).append(position)
        if name not in claimed:
            alike.setdefault(loosely(name), []).append(position)
    found = {name: exact.get(name) or alike.get(loosely(name), []) for name in wanted}
    if absent := [name for name, positions in found.items() if not positions]:
        raise _absent(path, names, absent)
    for name, positions in found.items():
        if len(positions) > 1:
            places = " and ".join(str(position + 1) for position in positions)
            raise RulecError(f"{path} has more than one column named {name!r} (columns {places}); rename one")
    return {name: positions[0] for name, positions in found.items()}


def listed(names: Sequence[str], limit: int = _NAMES_SHOWN) -> str:
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(map(shown, names[:limit])) + rest


def shown(text: str) -> str:
    """A cell as it stands in a message. Accents that are separate characters are escaped, or they would not show."""
    spell = repr if unicodedata.is_normalized("NFC", text) else ascii
    return spell(text if len(text) <= 60 else text[:57] + "...")


def _absent(path: Path, names: Sequence[str], absent: Sequence[str]) -> RulecError:
    match = nearest(absent[0], names) if len(absent) == 1 else None
    hint = f"its columns are {listed(names)}" if match is None else f"did you mean {match!r}?"
    return RulecError(f"{path} has no column{'s' * (len(absent) > 1)} {', '.join(map(repr, absent))}; {hint}")

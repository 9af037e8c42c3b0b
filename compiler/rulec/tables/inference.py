"""What a column of text holds, and the message for a cell that does not fit."""

import re
import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rulec.tables.amounts import CURRENCY, Notation, amount_of
from rulec.tables.header import shown
from rulec.tables.order import order_by_numbers
from rulec.tables.spelling import CODE, LARGEST_EXACT, NOT_A_NUMBER, is_date, is_time, read_numbers, read_truths
from rulec_runtime.columns import Coded
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Kind

_RARE_SHARE = 0.1  # words in no more of the rows than this are strays among numbers
_MANY_NUMBERS = 10  # more distinct numbers than this are measurements, not the names of categories
_FEW_WORDS = 3
_LEVELS_SAMPLED = 1000

_DIGITS = r"(?:\d{1,3}(?:[,.' \u00a0\u202f’]\d{2,3})+(?:[.,]\d+)?|\d+(?:[.,]\d+)?|[.,]\d+)"
_DRESSED = re.compile(rf"[-+−(]?(?:{CURRENCY})? ?[-−]?{_DIGITS}[-)]?\s?(?P<unit>[^\d\s][^\d]{{0,11}})?")
_SIGNS = ("", "%", "$", "€", "£", "¥")  # after a number, these never make it the name of a category
_PLACEHOLDER = re.compile(r"[-?.*–—]+|#[A-Z/0]+[!?]|n\.?/?[ad]\.?|nan|null|none|missing|unknown", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class TextColumn:
    """A column with what a message needs to point at one of its cells. `origin` is empty for data in memory."""

    origin: str
    name: str
    cells: Coded
    rows: NDArray[np.intp]
    decimal: str = "."

    def first(self, levels: NDArray[np.bool_]) -> tuple[str, str]:
        """Where the first cell with one of these levels stands, and its text."""
        index = int(np.append(levels, False)[self.cells.codes].argmax())
        place = f"column {self.name!r}, row {self.rows[index]}"
        return f"{self.origin}, {place}" if self.origin else place, self.cells.levels[self.cells.codes[index]]


def infer_kind(column: TextColumn, categorical: bool, is_target: bool) -> Kind | None:
    """The kind of a column that came without a type; None for times of day."""
    levels = [level for level in column.cells.levels if level not in NOT_A_NUMBER]
    if levels and all(level.lower() in ("true", "false") for level in levels):
        return Kind.BOOLEAN
    numbers, stray = read_numbers(column.cells.levels, column.decimal)
    has_codes = any(map(CODE.fullmatch, levels))
    if not stray.any() and not has_codes:
        if not categorical:
            return Kind.NUMBER
        whole = (numbers == np.floor(numbers)) & (np.abs(numbers) <= LARGEST_EXACT)
        return Kind.INTEGER if (whole | np.isnan(numbers)).all() else Kind.CATEGORY
    return Kind.CATEGORY if categorical else text_kind(column, is_target)


def text_kind(column: TextColumn, is_target: bool = False) -> Kind | None:
    """A category, a date, or None for times of day. A file's amounts are numbers; numbers with strays are refused."""
    levels = column.cells.levels
    counts = np.bincount(column.cells.codes + 1, minlength=len(levels) + 1)[1:]
    counts[[level in NOT_A_NUMBER for level in levels]] = 0
    dates = np.array([is_date(level) for level in levels[:_LEVELS_SAMPLED]], np.bool_)
    if 2 * counts[:_LEVELS_SAMPLED][dates].sum() > counts[:_LEVELS_SAMPLED].sum():
        return None if is_time(levels[int(dates.argmax())]) else Kind.DATE
    if order_by_numbers(levels):
        return Kind.CATEGORY
    numbers, stray = read_numbers(levels, column.decimal)
    if stray.any() and not any(map(CODE.fullmatch, levels)):
        is_number = ~np.isnan(numbers)
        if column.origin:  # in memory, text is not scored as numbers, so it is not learned as them
            is_number[stray] = [amount_of(levels[place]).is_number for place in np.flatnonzero(stray).tolist()]
            if not (stray := stray & ~is_number).any():
                return Kind.NUMBER
        _check_not_numbers(column, counts, is_number, stray, is_target)
    return Kind.CATEGORY


def numbers_of(column: TextColumn, kind: Kind, notation: Notation, inferred: bool) -> NDArray[np.float64]:
    """The cells as numbers or, for a boolean, as ones and zeros."""
    levels = column.cells.levels
    numbers, stray = read_truths(levels) if kind is Kind.BOOLEAN else notation.read(levels)
    if stray.any():
        raise _misfit(column, stray, kind, inferred, notation)
    return np.append(numbers, np.nan)[column.cells.codes]


def _check_not_numbers(
    column: TextColumn, counts: NDArray[np.intp], plain: NDArray[np.bool_], stray: NDArray[np.bool_], is_target: bool
) -> None:
    """Refuse what is surely a column of numbers, and warn where it may be one, such as 2, 4 and "more" doors."""
    numeric, words = plain.copy(), set()
    for position in np.flatnonzero(stray).tolist():
        text = column.cells.levels[position].strip()
        match = _DRESSED.fullmatch(text)
        numeric[position] = match is not None
        word = (match["unit"] or "") if match else text
        if word not in _SIGNS and not _PLACEHOLDER.fullmatch(word):
            words.add(word)
    mostly_numbers = 2 * counts[numeric].sum() > counts.sum()
    # A rare word in a target is as likely a rare class.
    strays_are_rare = not is_target and plain.any() and counts[stray].sum() <= max(1, _RARE_SHARE * counts.sum())
    measured = numeric.sum() > _MANY_NUMBERS and len(words) <= _FEW_WORDS
    if (mostly_numbers and strays_are_rare) or measured or (numeric.any() and not words):
        raise _misfit(column, stray, Kind.NUMBER, inferred=True)
    if mostly_numbers:
        place, text = column.first(stray)
        message = f"{place}: {shown(text)} is not a number, so the whole column is read as categories"
        warnings.warn(message, RulecWarning, stacklevel=4)


def _misfit(
    column: TextColumn, stray: NDArray[np.bool_], kind: Kind, inferred: bool, notation: Notation | None = None
) -> RulecError:
    place, text = column.first(stray)
    problem = "true or false" if kind is Kind.BOOLEAN else "a number"
    if text == column.name:
        return RulecError(f"{place}: the header is repeated here, as where files were joined; remove this row")
    if kind is not Kind.BOOLEAN and notation and (objection := notation.objection(text)):
        problem, ways = f"{problem} {objection[0]}", [objection[1]]
    elif kind is Kind.BOOLEAN or not _DRESSED.fullmatch(text.strip()):
        ways = ["correct it", f"give --missing {shown(text)}" if column.origin else "make it missing"]
    else:
        ways = [f"write it like -1234{column.decimal}5, without a unit"]
        if not column.origin and amount_of(text).is_number:
            ways = ["convert the column to numbers", "give the path of its file, where such amounts are read"]
    if inferred:
        flag = f"--categorical {column.name!r}" if column.origin else f"categorical=[{column.name!r}]"
        ways.append(f"give {flag} if the column holds categories")
    return RulecError(f"{place}: {shown(text)} is not {problem}; {', or '.join(ways)}")

"""Columns of dates: how their text is written, and what to say of those that no formula uses."""

import re
import shlex
import warnings
from collections.abc import Mapping, Sequence
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from rulec.tables.header import listed, shown
from rulec.tables.inference import TextColumn
from rulec.tables.spelling import NOT_A_NUMBER
from rulec_runtime.dates import DAY, as_datetime, as_datetimes, seconds_of
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import CellFormat, Feature, Kind
from rulec_runtime.text import name_text

_NO_DATE = (*NOT_A_NUMBER, "NaT")
_IN_DIGITS = [
    mark.join(order) for order in (("%d", "%m", "%Y"), ("%m", "%d", "%Y"), ("%Y", "%m", "%d")) for mark in "/-."
]
_IN_WORDS = ["%d %b %Y", "%d-%b-%Y", "%d%b%Y", "%b %d, %Y", "%b %d %Y", "%b-%Y", "%b %Y"]
_DAYS = [*_IN_DIGITS, "%Y-%m", *_IN_WORDS, *(pattern.replace("%b", "%B") for pattern in _IN_WORDS)]
_TIMES = ["%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p"]
_CLOCKS = ["", *(space + time for space in (" ", ", ") for time in _TIMES)]
_OF_DATABASES = ["%d%b%Y:%H:%M:%S", "%Y-%m-%d %H:%M:%S UTC", "%a, %d %b %Y %H:%M:%S"]  # SAS, BigQuery, mail
_PATTERNS = [*(day + clock for day in _DAYS for clock in _CLOCKS), *_OF_DATABASES]
_SHORT_YEARS = [pattern.replace("%Y", "%y") for pattern in _PATTERNS]  # never guessed, as 01/02/03 shows
_DOUBTFUL_CENTURY = seconds_of("2050-01-01") or 0  # strptime reads 50 to 68 as 2050 to 2068
_TEXTS_TRIED = 100
_SOME_DAY = '"2025-01-01"'
_BIRTH = re.compile(r"birth|born|dob", re.IGNORECASE)
_START = re.compile(r"open|start|creat|admi|issue|since|first|sign", re.IGNORECASE)


def date_feature(column: TextColumn, given: str | None) -> Feature:
    """A date or, if any cell has a time of day, a timestamp."""
    pattern = date_pattern(column, given)
    seconds = read_dates(column, pattern)
    kind = Kind.TIMESTAMP if (seconds[~np.isnat(seconds)].view(np.int64) % DAY).any() else Kind.DATE
    return Feature(column.name, kind, format=CellFormat(date=pattern))


def date_pattern(column: TextColumn, given: str | None) -> str:
    """The one pattern in which all the cells are dates, or "" for ISO 8601. Where there are two, the user must say."""
    texts = [text.strip() for text in column.cells.levels if text.strip() not in _NO_DATE]
    if given:  # it also serves a column that differs only in having a time of day
        day = re.split(r",? %[HI]", given)[0]
        for pattern in (given, *(day + clock for clock in _CLOCKS)):
            if any(fits(text, pattern) for text in texts[:_TEXTS_TRIED]):
                return pattern
    if not (texts := [text for text in texts if seconds_of(text) is None]):
        return ""
    patterns: list[str] = []
    for text in texts:
        patterns = [pattern for pattern in patterns if fits(text, pattern)] or patterns
        patterns = patterns or [pattern for pattern in _PATTERNS if fits(text, pattern)]
        if len(patterns) == 1:
            break
    for text in texts if len(patterns) > 1 else ():
        first, second = (seconds_of(text, pattern) for pattern in patterns[:2])
        if first != second and first is not None and second is not None:
            place, _ = column.first(np.array([level.strip() == text for level in column.cells.levels]))
            readings = (
                f"{_option(column, pattern)} for {as_datetime(seconds):%d %B %Y}"
                for pattern, seconds in zip(patterns, (first, second), strict=False)
            )
            raise RulecError(
                f"{place}: in {shown(text)}, day and month could be swapped; give {', or '.join(readings)}"
            )
    return patterns[0] if patterns else ""


def read_dates(column: TextColumn, pattern: str) -> NDArray[np.datetime64]:
    levels = column.cells.levels
    seconds = np.array([*(seconds_of(text, pattern) for text in levels), None], np.float64)
    stray = np.isnan(seconds[:-1]) & np.array([text.strip() not in ("", *_NO_DATE) for text in levels], np.bool_)
    if stray.any():
        place, text = column.first(stray)
        example = f"{datetime(2024, 1, 31, 9, 30):{pattern or '%Y-%m-%d'}}"
        way_out = f"give --missing {shown(text)}" if column.origin else "make it missing"
        likely = next((other for other in _SHORT_YEARS if fits(text.strip(), other)), "%d/%m/%Y")
        raise RulecError(
            f"{place}: {shown(text)} is not a date like {example}; correct it, {way_out}, "
            f"or say how dates are written, as in {_option(column, likely)}"
        )
    if "%y" in pattern and (doubtful := seconds[:-1] >= _DOUBTFUL_CENTURY).any():
        place, text = column.first(doubtful)
        raise RulecError(f"{place}: {shown(text)} could be in either century; export the years with four digits")
    return as_datetimes(seconds[column.cells.codes])


def are_dates(texts: Sequence[str], pattern: str | None) -> bool:
    """Whether cells that may pass for numbers or words, such as 20240131, are all dates in the user's pattern."""
    texts = [text for text in texts if text not in _NO_DATE]
    return bool(pattern and texts and all(fits(text, pattern) for text in texts))


def fits(text: str, pattern: str) -> bool:
    try:
        datetime.strptime(text, pattern)
    except ValueError:
        return False
    return True


def _option(column: TextColumn, pattern: str) -> str:
    return f"--date-format {pattern!r}" if column.origin else f"date_format={pattern!r}"


def warn_of_dates(left_out: Mapping[str, Kind | None], used: Sequence[str], is_file: bool) -> None:
    """`left_out` has None for a time of day or a duration, and `used` are the other columns of dates."""
    if not left_out:
        return
    advice = "make a number of it first"
    if dates := [name for name, kind in left_out.items() if kind]:
        name, formula = _suggested_formula(dates, used)
        option = f"--derive {shlex.quote(f'{name} = {formula}')}" if is_file else f"derive={ {name: formula} }"
        advice = f"derive a number, as in {option}"
    message = f"columns of dates or times are left out: {listed(list(left_out))}; to use one, {advice}"
    warnings.warn(message, RulecWarning, stacklevel=3)


def _suggested_formula(dates: Sequence[str], used: Sequence[str]) -> tuple[str, str]:
    start = next(filter(_BIRTH.search, dates), None) or next(filter(_START.search, dates), dates[0])
    end = next((name for name in (*used, *dates) if name != start and not _BIRTH.search(name)), None)
    if _BIRTH.search(start):
        return "age", f"years({name_text(start)}, {name_text(end) if end else _SOME_DAY})"
    if end:
        return "elapsed", f"days({name_text(start)}, {name_text(end)})"
    return "day_of_week", f"weekday({name_text(start)})"

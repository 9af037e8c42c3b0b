"""How numbers, truth values, dates and missing values are spelled in a cell."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

NOT_A_NUMBER = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "\\N")
"""Missing in a column of numbers or truth values. Among text, each is a category like any other."""

TRUTH = {"true": 1.0, "t": 1.0, "yes": 1.0, "y": 1.0, "1": 1.0, "1.0": 1.0}
TRUTH |= {"false": 0.0, "f": 0.0, "no": 0.0, "n": 0.0, "0": 0.0, "0.0": 0.0}

SWAPPED_MARKS = str.maketrans(",.", ".,")
LARGEST_EXACT = 2**53
CODE = re.compile(r"0\d+|-?(?:\d{17,}|9\d{15})")
"""Digits that a number would not keep: leading zeros, or more than a double has."""

_NUMBER = re.compile(r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf|infinity)", re.ASCII | re.IGNORECASE)
_NUMBER_CHARACTERS = str.maketrans("", "", "0123456789+-.eE")

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"(?:[0-2]?\d|3[01])"
_YEAR = r"[12]\d{3}"
_TIME = r"-?\d{1,7}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?(?: ?(?:z|utc|gmt|[+-]\d\d(?::?\d\d)?))?"
_DATES = (
    rf"{_YEAR}[-/.]{_DAY}[-/.]{_DAY}",
    rf"{_YEAR}-(?:0[1-9]|1[0-2])",
    rf"{_DAY}[-/.] ?{_DAY}[-/.] ?{_YEAR}",
    rf"{_DAY}/{_DAY}/\d\d|[0-3]\d[-.][0-3]\d[-.]\d\d",
    rf"{_DAY}(?:st|nd|rd|th|\.)?[- /]?{_MONTH}[- /,]*(?:{_YEAR}|\d\d)",
    rf"{_MONTH}[- ](?:{_DAY}(?:st|nd|rd|th)?,?[- ])?{_YEAR}",
    rf"{_YEAR}年\d\d?月\d\d?日",
)
_DATE = re.compile(rf"(?:[a-z]{{3,9}},? )?(?:{'|'.join(_DATES)})(?:,?[ t:]{_TIME})?|{_TIME}", re.IGNORECASE)


def read_numbers(texts: Sequence[str], decimal: str) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Each text's number, or NaN, and which texts are neither a number nor a spelling of missing."""
    if decimal == ",":
        texts = [text.translate(SWAPPED_MARKS) for text in texts]
    if not "".join(texts).translate(_NUMBER_CHARACTERS):
        with suppress(ValueError):  # such as "1-2", which is then found below
            return np.array(texts, np.float64), np.zeros(len(texts), np.bool_)
    texts = [text.strip() for text in texts]
    numbers = np.array([text if _NUMBER.fullmatch(text) else "nan" for text in texts], np.float64)
    return numbers, np.isnan(numbers) & ~_spell_missing(texts)


def read_truths(texts: Sequence[str]) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """As `read_numbers`, with 1 for true and 0 for false."""
    texts = [text.strip() for text in texts]
    truths = np.array([TRUTH.get(text.lower(), np.nan) for text in texts], np.float64)
    return truths, np.isnan(truths) & ~_spell_missing(texts)


def is_date(text: str) -> bool:
    """Whether the text is a date, a time of day, or both."""
    return _DATE.fullmatch(text.strip()) is not None


def is_time(text: str) -> bool:
    """Whether the text is only a time of day, or a duration."""
    return re.fullmatch(_TIME, text.strip(), re.IGNORECASE) is not None


def _spell_missing(texts: Sequence[str]) -> NDArray[np.bool_]:
    return np.array([not text or text in NOT_A_NUMBER for text in texts], np.bool_)

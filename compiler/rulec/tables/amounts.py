"""Numbers as finance writes them: $67,349, 8.90%, 1.013,8 or (1 200)."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from math import isnan
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulec.tables.header import shown
from rulec.tables.spelling import SWAPPED_MARKS, read_numbers
from rulec_runtime.text import number_text

_SIGNS = r"[A-Z]{0,2}\$|[£¥￥฿\u20a0-\u20c0]|USD|EUR|GBP|CHF"  # the range has € and ₹
_WORDS = r"AED|AUD|BRL|CAD|CNY|CZK|DKK|HKD|HUF|INR|JPY|KRW|MXN|NOK|NZD|PLN|SEK|SGD|ZAR|kr\.?|zł|Kč|Rs\.?|Rp"
CURRENCY = rf"{_SIGNS}|(?:{_WORDS})(?=\s)|(?<=\s)(?:{_WORDS})"  # without its space, CAD1 is a category

_WRITTEN_WITH_A_POINT = ("$", "£", "¥", "₹")
_LONGEST = 60
_PLAIN_SIGNS = str.maketrans("−’", "-'")
_AMOUNT = re.compile(
    rf"([-+(]?) ?({CURRENCY})? ?([-(]?)([0-9.,' ]*[0-9])([eE][-+]?[0-9]+)? ?(-?\)?) ?({CURRENCY}|%)?(\)?)"
)
_ACCOUNTING_ZERO = re.compile(rf"({CURRENCY}) ?-|- ?({CURRENCY})")
_WITH_A_POINT = re.compile(r"(?:\d*|[1-9]\d{0,2}([,' ])\d{3}(?:\1\d{3})*|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.\d+)?")
_UNGROUPED = str.maketrans("", "", ",' ")
_OTHER = {".": ",", ",": "."}


class Mark(NamedTuple):
    """A file's decimal mark. It is `given` by the user, `proven` by its fractions, or else only the usual one."""

    decimal: str = "."
    given: bool = False
    proven: bool = False


class Amount(NamedTuple):
    """A cell's number if the point is the decimal mark, and if the comma is. NaN where it cannot be."""

    by_point: float = np.nan
    by_comma: float = np.nan
    unit: str = ""

    @property
    def is_number(self) -> bool:
        return bool(self.marks)

    @property
    def marks(self) -> str:
        """The decimal marks with which it is a number."""
        return "".join(mark for mark in ".," if not isnan(self.by(mark)))

    def by(self, mark: str) -> float:
        return self.by_point if mark == "." else self.by_comma


def amount_of(text: str, mark_is_given: bool = False) -> Amount:
    text = " ".join(text.split()).translate(_PLAIN_SIGNS)
    if len(text) > _LONGEST or not (match := _AMOUNT.fullmatch(text)):
        zero = _ACCOUNTING_ZERO.fullmatch(text)
        return Amount(0.0, 0.0, zero[1] or zero[2]) if zero else Amount()
    lead, prefix, sign, digits, exponent, trail, suffix, close = match.groups("")
    signs = lead + sign + trail + close
    if signs not in ("", "+", "-", "()") or (prefix and suffix) or (trail == "-" and digits.isdigit()):  # a grade, 2-
        return Amount()
    if exponent:
        by_point, by_comma = (read_numbers([signs + digits + exponent], mark)[0][0] for mark in ".,")
        return Amount(by_point, by_comma, prefix or suffix)
    by_point, by_comma = (
        float(spelled.translate(_UNGROUPED)) if _WITH_A_POINT.fullmatch(spelled) else np.nan
        for spelled in (digits, digits.translate(SWAPPED_MARKS))
    )
    if prefix in _WRITTEN_WITH_A_POINT and by_point > by_comma and not mark_is_given:
        by_comma = np.nan
    direction = -1 if signs in ("-", "()") else 1
    return Amount(direction * by_point, direction * by_comma, prefix or suffix)


def mark_of(cells: Iterable[str], separator: str) -> Mark:
    """The mark of most fractions. One such as 1,234 has no say, since its mark may group thousands."""
    marks = [amount_of(cell).marks for cell in cells if "." in cell or "," in cell]
    points, commas = marks.count("."), marks.count(",")
    if separator == "," and points:
        return Mark(".", proven=not commas)
    decimal = "." if points > commas else "," if commas > points or separator == ";" else "."
    return Mark(decimal, proven=bool(points) != bool(commas) and decimal != separator)


class Notation:
    """How one column writes its numbers. Its first cells settle that, and the later ones must agree."""

    def __init__(self, mark: Mark) -> None:
        self._file = mark
        self._decimal = mark.decimal
        self._is_settled = self._has_fractions = self._has_groups = self._is_percent = False
        self._currency = ""
        self.example = ""
        """How a cell that is not a plain number was read."""

    @property
    def unit(self) -> str:
        return "%" if self._is_percent else self._currency

    def note_plain(self, numbers: NDArray[np.float64]) -> None:
        """These were read from the column as plain numbers, with the file's mark."""
        self._is_settled = self._is_settled or bool((np.abs(numbers) > 0).any())

    def read(self, texts: Sequence[str]) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """As `read_numbers`."""
        numbers, stray = read_numbers(texts, self._file.decimal)
        if not stray.any() and not self.example:
            self.note_plain(numbers)
            return numbers, stray
        amounts = [amount_of(text, self._file.given) for text in texts]
        by_mark = {mark: np.array([amount.by(mark) for amount in amounts], np.float64) for mark in ".,"}
        for mark, found in by_mark.items():  # the other plain numbers, such as inf
            np.copyto(found, read_numbers(texts, mark)[0], where=np.isnan(found))
        units = np.array([amount.unit for amount in amounts], str)
        self._settle(texts, by_mark, units)
        read = np.where(self._unfit(by_mark, units), np.nan, by_mark[self._decimal])
        if not self.example and (dressed := stray & ~np.isnan(read)).any():
            place = int((dressed * (1 + (read != 0))).argmax())  # a zero would show nothing of the scale
            self.example = f"{shown(texts[place])} as {number_text(read[place])}"
        return read, np.isnan(read) & (stray | ~np.isnan(numbers))

    def objection(self, text: str) -> tuple[str, str] | None:
        """Why a cell that may be a number was not read as one, and the way out."""
        amount = amount_of(text, self._file.given)
        if not amount.is_number:
            return None
        if self._decimal not in amount.marks:
            other = f"give --decimal {_OTHER[self._decimal]!r} if that is the mark of all"
            return (
                f"with the column's decimal mark, {self._decimal!r}",
                f"write it like -1234{self._decimal}5, or {other}",
            )
        if (amount.unit == "%") != self._is_percent or amount.unit not in ("", "%", self._currency):
            return "in the unit of the column's other cells", "write them all in one unit"
        ways = (f"--decimal {mark!r} to read {number_text(amount.by(mark))}" for mark in ".,")
        return "until its mark is known", f"give {', or '.join(ways)}"

    def _settle(self, texts: Sequence[str], by_mark: dict[str, NDArray[np.float64]], units: NDArray[np.str_]) -> None:
        proofs = {mark: ~np.isnan(by_mark[mark]) & np.isnan(by_mark[_OTHER[mark]]) for mark in by_mark}
        if not self._is_settled:
            if not self._file.given:
                self._decimal = max((self._decimal, ".", ","), key=lambda mark: proofs[mark].sum())
            is_nonzero = np.abs(by_mark[self._decimal]) > 0
            self._is_percent = bool((units == "%").sum() > (is_nonzero & (units != "%")).sum())
            self._is_settled = bool(is_nonzero.any())
        currencies = Counter(units[(units != "") & (units != "%")].tolist())
        self._currency = self._currency or max(currencies, key=currencies.__getitem__, default="")
        proof = [texts[place] for place in np.flatnonzero(proofs[self._decimal]).tolist()]
        self._has_fractions |= bool(proof)
        self._has_groups |= any(_OTHER[self._decimal] in text for text in proof)

    def _unfit(self, by_mark: dict[str, NDArray[np.float64]], units: NDArray[np.str_]) -> NDArray[np.bool_]:
        """The cells in another unit, and those such as 1,234 where nothing shows what their mark does."""
        sizes, other = np.abs(by_mark[self._decimal]), np.abs(by_mark[_OTHER[self._decimal]])
        unfit = ((units == "%") != self._is_percent) & (sizes > 0) | ~np.isin(units, ["", "%", self._currency])
        if not (self._file.given or self._has_groups):
            if self._has_fractions or self._is_percent or not self._file.proven:
                unfit |= sizes > other
            if not (self._has_fractions or self._file.proven):
                unfit |= (sizes < other) & bool(self._currency)
        return np.asarray(unfit)

"""What a feature records of how files write it, so that every later table is read as the first one was."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.tables.reading import Reading
from rulec.tables.spelling import LARGEST_EXACT, NOT_A_NUMBER, read_numbers
from rulec_runtime.dates import as_datetime, seconds_of
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import CellFormat, Feature, Kind, Target

PERCENT = "%"
_CURRENCY_CODES = {"$": "USD", "US$": "USD", "€": "EUR", "£": "GBP", "₹": "INR", "Rs": "INR", "Rs.": "INR", "kr.": "kr"}
_FEWEST_TO_JUDGE_A_SCALE = 20


def declaring(feature: Feature, reading: Reading) -> Feature:
    """The feature with the reading's missing codes, which every target then knows, and its decimal mark."""
    if not reading.missing and not reading.decimal:
        return feature
    if feature.kind is Kind.CATEGORY:
        return replace(feature, missing_members=_joined(feature.missing_members, filter(None, reading.missing)))
    if feature.kind.is_date:
        return _declaring_date(feature, reading.missing)
    numbers = read_numbers(reading.missing, reading.decimal or ".")[0].tolist()
    codes = [number for number in numbers if math.isfinite(number) and feature.kind is not Kind.BOOLEAN]
    if feature.kind is Kind.NUMBER:
        feature = replace(feature, missing_ranges=_joined(feature.missing_ranges, zip(codes, codes, strict=True)))
    else:
        whole = (int(code) for code in codes if code.is_integer() and abs(code) <= LARGEST_EXACT)
        feature = replace(feature, missing_members=_joined(feature.missing_members, whole))
    words = [text for text, number in zip(reading.missing, numbers, strict=True) if number not in codes]
    words = [word for word in words if word and word not in NOT_A_NUMBER]
    if not words and not reading.decimal:
        return feature
    known = feature.format or CellFormat()
    found = replace(known, missing=_joined(known.missing, words), decimal=reading.decimal or known.decimal)
    return replace(feature, format=found)


def _declaring_date(feature: Feature, missing: Sequence[str]) -> Feature:
    """A day such as 9999-12-31 is missing in every target, and any other word only in files."""
    known = feature.format or CellFormat()
    seconds = {text: seconds_of(text, known.date) for text in missing if text and text not in NOT_A_NUMBER}
    days = (as_datetime(found).date().isoformat() for found in seconds.values() if found is not None)
    words = (text for text, found in seconds.items() if found is None)
    cells = replace(known, missing=_joined(known.missing, words))
    return replace(feature, missing_members=_joined(feature.missing_members, days), format=cells)


def declaring_target(target: Target, reading: Reading) -> Target:
    """A target has no missing codes of its own, so it keeps the user's spellings."""
    if not reading.missing and not reading.decimal:
        return target
    known = target.format or CellFormat()
    found = replace(known, missing=_joined(known.missing, reading.missing), decimal=reading.decimal or known.decimal)
    return replace(target, format=found)


def as_recorded(reading: Reading, columns: Sequence[Feature | Target]) -> Reading:
    """With the decimal mark that the columns record, unless the user gives one."""
    recorded = (column.format.decimal for column in columns if column.format)
    return replace(reading, decimal=reading.decimal or next(filter(None, recorded), None))


def unit_mistake(feature: Feature, found: str, is_shown_only: bool) -> str | None:
    """Why cells in the unit `found` cannot be read as the feature. A spreadsheet shows a unit that it does not hold."""
    if not found or feature.format is None:
        return None
    unit = feature.format.unit
    if not unit and found == PERCENT and not is_shown_only:
        return (
            "holds percentages, and the rules plain numbers, so 18% could be 18 or 0.18; write plain numbers or, "
            'if it is 18, add unit "%" to the line that declares it'
        )
    if unit and _CURRENCY_CODES.get(unit, unit) != _CURRENCY_CODES.get(found, found):
        return f"is in {found}, but the rules are in {unit}; convert it to {unit}"
    return None


def refuse_fractions(feature: Feature, numbers: NDArray[np.float64]) -> None:
    """pandas and most exports turn a spreadsheet's 18% into a plain 0.18."""
    if feature.format and feature.format.unit == PERCENT:
        sizes = np.abs(numbers[~np.isnan(numbers)])
        if np.count_nonzero(sizes) >= _FEWEST_TO_JUDGE_A_SCALE and sizes.max() <= 1:
            raise RulecError(
                f"column {feature.name!r} is in percent, so 18% is 18, but none of its numbers is above 1; "
                "if they are fractions, multiply them by 100, and if not, give them in a file with their % signs"
            )


def as_percent(fractions: NDArray[np.float64]) -> NDArray[np.float64]:
    """To the 15 digits that a spreadsheet keeps, so that its 18.3% is the same double as a CSV file's."""
    return np.array([f"{fraction * 100:.15g}" for fraction in fractions.tolist()], np.float64)


def _joined(first: Iterable[Any], more: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys((*first, *more)))

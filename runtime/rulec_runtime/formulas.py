"""What a formula means, for one row and for whole columns. A missing value is NaN here.

An operand that is larger than 1e30 in size is missing, and one that is smaller than 1e-30 is 0. The validator then
shows that no step can overflow or underflow, on which engines disagree.
"""

import math
import operator
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec_runtime.dates import DAY, as_datetime
from rulec_runtime.elements import Call, DateConstant, Feature, Formula, Name, names_of
from rulec_runtime.text import name_text, number_text
from rulec_runtime.threads import in_threads

__all__ = ["Call", "DateConstant", "Formula", "Name", "formula_column", "formula_text", "formula_value", "names_of"]

LARGEST_OPERAND = 1e30
SMALLEST_OPERAND = 1e-30
OF_NUMBERS = {"abs": (1, 1), "min": (2, 20), "max": (2, 20), "coalesce": (2, 20)}
"""The functions, each with its fewest and its most arguments."""
OF_DATES = {"days": (2, 2), "months": (2, 2), "years": (2, 2), "weekday": (1, 1), "month": (1, 1), "hour": (1, 1)}
PLACES_IN = {"months": 32, "years": 12 * 32}
"""A date's place is (12 * year + month) * 32 + day. Whole months and years follow from the difference of two."""

_BINDING = {"+": 1, "-": 1, "*": 2, "/": 2, "negative": 3}
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "negative": operator.neg,
    "abs": abs,
}
_UNDERFLOWING = 1e-296  # times anything below the smallest operand, this rounds to 0
_BLOCK = 32_768  # rows at a time, so that the steps stay in the processor's cache

Numbers = NDArray[np.float64]


def formula_text(formula: Formula, within: int = 0) -> str:
    if isinstance(formula, Name):
        return name_text(formula.name)
    if isinstance(formula, DateConstant):
        return f'"{formula.text}"'
    if not isinstance(formula, Call):
        return number_text(formula)
    function, arguments = formula.function, formula.arguments
    if function not in _BINDING:
        return f"{function}({', '.join(map(formula_text, arguments))})"
    binding = _BINDING[function]
    last = formula_text(arguments[-1], binding + 1)
    text = f"-{last}" if function == "negative" else f"{formula_text(arguments[0], binding)} {function} {last}"
    return f"({text})" if binding < within else text


def operand_value(feature: Feature, value: Any) -> float:
    """What a formula or a term takes a value for. To them, a special code is missing."""
    if value is None or value in feature.codes:
        return math.nan
    if feature.kind.is_date or SMALLEST_OPERAND <= abs(value) <= LARGEST_OPERAND:
        return float(value)
    return 0.0 if abs(value) < SMALLEST_OPERAND else math.nan


def formula_value(formula: Formula, features: Mapping[str, Feature], values: Mapping[str, Any]) -> float:
    """`values` are as `read_value` gives them."""
    if isinstance(formula, Name):
        return operand_value(features[formula.name], values[formula.name])
    if not isinstance(formula, Call):
        return formula.seconds if isinstance(formula, DateConstant) else formula
    function = formula.function
    arguments = [formula_value(argument, features, values) for argument in formula.arguments]
    if function == "coalesce":
        return next((argument for argument in arguments if not math.isnan(argument)), math.nan)
    if any(map(math.isnan, arguments)):
        return math.nan
    if function in _ARITHMETIC:
        return float(_ARITHMETIC[function](*arguments))
    if function == "/":
        return arguments[0] / arguments[1] if arguments[1] else math.nan
    if function in ("min", "max"):
        return min(arguments) if function == "min" else max(arguments)
    first, last = as_datetime(arguments[0]), as_datetime(arguments[-1])
    if function == "days":
        return float((last.date() - first.date()).days)
    if function in PLACES_IN:
        places = ((last.year - first.year) * 12 + last.month - first.month) * 32 + last.day - first.day
        return float(math.trunc(places / PLACES_IN[function]))
    return float({"weekday": first.isoweekday(), "month": first.month, "hour": first.hour}[function])


def operand_column(feature: Feature, values: Numbers) -> Numbers:
    if feature.codes:
        values = np.where(np.isin(values, feature.codes), np.nan, values)
    if feature.kind.is_date or not len(values):
        return values
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    if max(-low, high) > LARGEST_OPERAND:
        values = np.where(np.abs(values) > LARGEST_OPERAND, np.nan, values)
    if low < SMALLEST_OPERAND and high > -SMALLEST_OPERAND:
        try:  # one pass finds out whether any value but 0 comes near the limit
            with np.errstate(under="raise"):
                np.multiply(values, _UNDERFLOWING)
        except FloatingPointError:
            values = np.where(np.abs(values) < SMALLEST_OPERAND, 0.0, values)
    return values


def formula_column(formula: Formula, features: Mapping[str, Feature], columns: Mapping[str, Any]) -> Numbers:
    """`columns` are as `read_column` gives them."""
    names = list(dict.fromkeys(names_of(formula)))
    result = np.empty(len(columns[names[0]]))

    def fill(share: slice) -> None:
        for start in range(share.start, share.stop, _BLOCK):
            rows = slice(start, min(start + _BLOCK, share.stop))
            operands = {name: operand_column(features[name], columns[name][rows]) for name in names}
            with np.errstate(divide="ignore", invalid="ignore"):
                result[rows] = _column(formula, operands)

    in_threads(fill, len(result), 4 * len(names))
    return result


def _column(formula: Formula, operands: Mapping[str, Numbers]) -> Any:
    if isinstance(formula, Name):
        return operands[formula.name]
    if not isinstance(formula, Call):
        return np.array([formula.seconds if isinstance(formula, DateConstant) else formula])
    function = formula.function
    arguments = [_column(argument, operands) for argument in formula.arguments]
    if function in _ARITHMETIC:
        return _ARITHMETIC[function](*arguments)
    if function == "/":
        quotient = arguments[0] / arguments[1]
        np.putmask(quotient, np.isinf(quotient), np.nan)  # nothing overflows, so the divisor was 0
        return quotient
    if function == "coalesce":
        return reduce(lambda first, second: np.where(np.isnan(first), second, first), arguments)
    if function in ("min", "max"):
        return reduce(np.minimum if function == "min" else np.maximum, arguments)
    days = [np.floor(seconds / DAY) for seconds in arguments]
    if function == "days":
        return days[1] - days[0]
    if function in PLACES_IN:
        return np.trunc((_places(days[1]) - _places(days[0])) / PLACES_IN[function])
    if function == "hour":
        return np.floor((arguments[0] - days[0] * DAY) / 3600)
    if function == "weekday":
        return days[0] + 4 - 7 * np.floor((days[0] + 3) / 7)  # 1970 began on a Thursday
    months = np.floor(_places(days[0]) / 32)
    return months + 1 - 12 * np.floor(months / 12)


def _places(days: Numbers) -> Numbers:
    """But for a constant, which is a whole number of years. The calendar is slow, so each day is looked up once."""
    first, last = np.fmin.reduce(days), np.fmax.reduce(days)
    if np.isnan(first):
        return days
    is_missing = np.isnan(days)
    whole = np.where(is_missing, first, days).astype(np.int64)
    in_span = last - first < len(days)
    dates = (np.arange(int(first), int(last) + 1) if in_span else whole).view("M8[D]")
    months = dates.astype("M8[M]")
    places = months.view(np.int64) * 32.0 + (dates - months).view(np.int64)
    places = places.take(whole - int(first)) if in_span else places
    return np.where(is_missing, np.nan, places) if is_missing.any() else places

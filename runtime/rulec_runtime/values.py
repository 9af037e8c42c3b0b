"""What one input value means for a declared feature."""

from collections.abc import Container
from datetime import date
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from rulec_runtime.dates import DAY, seconds_of
from rulec_runtime.elements import Feature, Kind, Members, Missing, Test
from rulec_runtime.errors import RulecError


def is_missing(value: Any) -> bool:
    try:
        return value is None or not value == value  # noqa: SIM201 (a masked value is neither equal nor unequal)
    except TypeError:  # pandas' NA refuses to be a truth value
        return True
    except ValueError:  # as does an array
        return False


def read_value(feature: Feature, value: Any) -> str | float | None:
    """Text for a category, a double for the other kinds, and None if the value is missing."""
    if is_missing(value):
        return None
    if feature.kind.is_date:
        if (seconds := seconds_of(value, feature.format.date if feature.format else "")) is None:
            raise wrong_type(feature, value)
        day = seconds - seconds % DAY
        if day in map(seconds_of, feature.missing_members):
            return None
        return day if feature.kind is Kind.DATE else seconds
    if feature.kind is Kind.CATEGORY:
        if not isinstance(value, str):
            if type(value).__name__ != "Interval":  # a bin of pandas' cut stands for its text
                raise wrong_type(feature, value)
            value = str(value)
        return None if value in feature.missing_members else value
    is_duration = isinstance(value, np.timedelta64)  # which NumPy counts an integer
    if is_duration or not isinstance(value, Real | Decimal | np.bool_):
        raise wrong_type(feature, value)
    try:
        number = float(value)
    except OverflowError:
        raise RulecError(f"column {feature.name!r} holds a number too large for a double") from None
    if feature.kind is Kind.BOOLEAN and number not in (0.0, 1.0):
        raise wrong_type(feature, value)
    if number in feature.missing_members or any(low <= number <= high for low, high in feature.missing_ranges):
        return None
    return number


def holds(test: Test, value: Any, codes: Container[float] = ()) -> bool:
    """Whether a test holds for a value that `read_value` gave, of a feature with these special codes."""
    if isinstance(test, Missing):
        return (value is None) != test.negated
    if value is None:
        return test.or_missing
    if isinstance(test, Members):
        return (value in test.members) != test.negated
    if value in codes:
        return value in test.or_codes
    lower, upper = test.lower, test.upper
    above = lower is None or (value >= lower.value if lower.closed else value > lower.value)
    below = upper is None or (value <= upper.value if upper.closed else value < upper.value)
    return bool(above and below)


def wrong_type(feature: Feature, value: Any) -> RulecError:
    wanted = {Kind.CATEGORY: "text", Kind.BOOLEAN: "true or false"}.get(feature.kind, "numbers")
    if feature.kind.is_date:
        wanted = f"dates such as {date(2024, 1, 31):{(feature.format and feature.format.date) or '%Y-%m-%d'}}"
    shown = value.item() if isinstance(value, np.generic) and value.dtype.kind not in "mM" else value
    return RulecError(f"column {feature.name!r} must hold {wanted}, as it is a {feature.kind}; found {shown!r}")


def absent_columns(names: list[str]) -> RulecError:
    return RulecError(f"the data lacks columns that the rules test: {', '.join(map(repr, names))}")

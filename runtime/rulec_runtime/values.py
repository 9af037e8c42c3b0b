"""What one input value means for a declared feature."""

from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from rulec_runtime.elements import Feature, Kind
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
    if feature.kind is Kind.CATEGORY:
        if not isinstance(value, str):
            if type(value).__name__ != "Interval":  # a bin of pandas' cut stands for its text
                raise wrong_type(feature, value)
            value = str(value)
        return None if value in feature.missing_members else value
    if not isinstance(value, Real | Decimal | np.bool_) or isinstance(
        value, np.timedelta64
    ):  # NumPy counts it an integer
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


def wrong_type(feature: Feature, value: Any) -> RulecError:
    wanted = {Kind.CATEGORY: "text", Kind.BOOLEAN: "true or false"}.get(feature.kind, "numbers")
    shown = value.item() if isinstance(value, np.generic) and value.dtype.kind not in "mM" else value
    return RulecError(f"column {feature.name!r} must hold {wanted}, as it is a {feature.kind}; found {shown!r}")


def absent_columns(names: list[str]) -> RulecError:
    return RulecError(f"the data lacks columns that the rules test: {', '.join(map(repr, names))}")

"""Options declared once, as dataclass fields, for both the Python API and the command line."""

from collections.abc import Collection
from dataclasses import field
from numbers import Integral, Real
from typing import Any, TypeVar

from rulec_runtime.errors import RulecError

Value = TypeVar("Value")


def option(default: Value, help: str, *, typed_as: Any = None, flag: str | None = None) -> Value:
    """A dataclass field that is also a flag.

    The flag takes the field's type (a tuple is a repeatable flag) unless `typed_as` names the simpler type
    in which it is typed, such as `str` for a class label or `Path` for a matrix.
    """
    return field(default=default, metadata={"help": help, "typed_as": typed_as, "flag": flag})


def require_count(name: str, value: object, minimum: int = 1) -> None:
    """None passes, as it means "no limit"."""
    if value is not None and (isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum):
        raise RulecError(f"{name} must be a whole number of at least {minimum}; got {value!r}")


def require_between(name: str, value: object, low: float, high: float) -> None:
    if not isinstance(value, Real) or not low <= float(value) <= high:
        raise RulecError(f"{name} must be a number from {low:g} to {high:g}; got {value!r}")


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise RulecError(f"{name} must be one of {', '.join(choices)}; got {value!r}")

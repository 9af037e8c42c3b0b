"""Options declared once, as dataclass fields, for both the Python API and the command line."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import field, fields
from numbers import Integral, Real
from typing import Any, TypeVar

from rulec.base.names import suggestion
from rulec_runtime.errors import RulecError

Value = TypeVar("Value")


def option(default: Value, help: str, *, typed_as: Any = None, flag: str | None = None) -> Value:
    """A dataclass field that is also a flag.

    The flag takes the field's type (a tuple is a repeatable flag) unless `typed_as` names the simpler type
    in which it is typed, such as `str` for a class label or `Path` for a matrix.
    """
    return field(default=default, metadata={"help": help, "typed_as": typed_as, "flag": flag})


def take_options(group: type[Value], keywords: dict[str, Any]) -> Value:
    """A dataclass of options, from those of the `keywords` that are its fields. They are taken out."""
    known = {entry.name: entry for entry in fields(group) if entry.name in keywords}  # type: ignore[arg-type]
    given = {name: keywords.pop(name) for name in known}
    repeatable = {name for name in known if known[name].default == () and isinstance(given[name], str)}
    return group(**{name: (value,) if name in repeatable else value for name, value in given.items()})


def only_options(group: type[Value], keywords: Mapping[str, Any], function: str) -> Value:
    """As `take_options`, where no other keyword may be left."""
    rest = dict(keywords)
    options = take_options(group, rest)
    if unknown := next(iter(rest), None):
        known = (entry.name for entry in fields(group))  # type: ignore[arg-type]
        raise RulecError(f"{function} has no option {unknown!r}{suggestion(unknown, known)}")
    return options


def column_names(given: Any) -> tuple[Any, ...]:
    """Those of an option that takes one name or several."""
    if given is None:
        return ()
    return tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)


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

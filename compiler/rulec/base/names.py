"""Finding the name that the user meant, or one that is still free."""

from collections.abc import Container, Iterable
from difflib import get_close_matches
from typing import Any

from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Label, Target
from rulec_runtime.text import plain_text, value_text


def nearest(name: str, names: Iterable[str]) -> str | None:
    by_folded = {known.casefold(): known for known in names}
    matches = get_close_matches(name.casefold(), by_folded, n=1)
    return by_folded[matches[0]] if matches else None


def suggestion(name: str, names: Iterable[str]) -> str:
    """The end of an error message: "; did you mean ...?", or nothing."""
    match = nearest(name, names)
    return "" if match is None else f"; did you mean {match!r}?"


def class_position(target: Target, given: Any) -> int:
    """The position of a class that is given as its label, or typed as text on the command line."""
    labels: tuple[Label, ...] = target.classes
    for position, label in enumerate(labels):
        if label == given or plain_text(label) == given:
            return position
    known = ", ".join(map(value_text, labels)) or "none, as it is a number"
    raise RulecError(f"{given!r} is not a class of {target.name!r}; its classes are {known}")


def unused_name(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "_"
    return name

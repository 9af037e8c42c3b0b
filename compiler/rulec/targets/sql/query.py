"""A query as stages, each of which adds working columns to the row, and then its outputs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from rulec.targets.sql.dialect import Cascade, Dialect, Lateral
from rulec.targets.sql.names import quoted

_MOST_ARGUMENTS = 100  # the functions of SQLite and Trino take 127

Item = TypeVar("Item")


@dataclass(frozen=True)
class Selected:
    """`layout` names the template's macro that lays out `parts`. `reads` is what `Spelling.reads` gives for them."""

    name: str
    layout: str
    parts: Any
    reads: dict[str, str] = field(default_factory=dict)


@dataclass
class Query:
    """`answers` holds, for a `Join`, the outputs of each rule after its number."""

    stages: list[list[Selected]] = field(default_factory=list)
    outputs: list[Selected] = field(default_factory=list)
    answers: list[list[str]] = field(default_factory=list)


def reference(name: str, dialect: Dialect, staging: Cascade | Lateral | None = None) -> str:
    """A working column of an earlier stage. In a cascade it has become a column of `t`."""
    return "t." * isinstance(staging or dialect.stages, Cascade) + quoted(name, dialect)


def choice(name: str, key: str, values: Sequence[str], dialect: Dialect) -> Selected:
    """The value whose place, from 1, the key gives."""
    if dialect.array:
        return Selected(name, "array", (dialect.array[0], values, dialect.array[1].format(key)))
    return Selected(name, "lookup", (key, list(enumerate(values, start=1))))


def extreme(function: str, values: list[str]) -> str:
    """The greatest or the least of any number of values."""
    while len(values) > 1:
        values = [f"{function}({', '.join(own)})" if own[1:] else own[0] for own in chunks(values, _MOST_ARGUMENTS)]
    return values[0]


def chunks(items: list[Item], size: int) -> list[list[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]

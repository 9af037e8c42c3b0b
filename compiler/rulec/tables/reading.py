"""The user's say in how a table file is read. Each field is a flag of every command that reads one."""

from dataclasses import dataclass

from rulec.base.options import option


@dataclass(frozen=True)
class Reading:
    encoding: str = option("utf-8", "The text encoding of a CSV file.")
    missing: tuple[str, ...] = option((), "A spelling that means missing, beside the empty cell. Repeatable.")

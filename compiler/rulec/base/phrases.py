"""The user's reason for each column, as `--reasons` gives them."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from rulec.base.files import csv_lines
from rulec_runtime.errors import RulecError


def read_phrases(given: Any) -> dict[str, str]:
    """From a mapping or the path of a CSV file. It may name any column, so a header does no harm."""
    if isinstance(given, str | PathLike):
        given = _read_file(Path(given))
    if not isinstance(given, Mapping):
        raise RulecError(f"reasons must map columns to phrases, or be the path of a CSV file; got {given!r}")
    phrases = {name: " ".join(str(phrase).split()) for name, phrase in given.items()}
    return {name: phrase for name, phrase in phrases.items() if phrase}


def _read_file(path: Path) -> dict[str, str]:
    phrases: dict[str, str] = {}
    for line in csv_lines(path, "the reasons"):
        if len(line) < 2 or any(line[2:]):
            raise RulecError(
                f"{path}: each line must be a column, a comma and its reason, in quotes if it holds a comma; "
                f"got {','.join(line)!r}"
            )
        if phrases.setdefault(line[0].strip(), line[1]) != line[1]:
            raise RulecError(f"{path} gives {line[0].strip()!r} two different reasons")
    return phrases

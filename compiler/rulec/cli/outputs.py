"""Where the commands write their results."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from rulec_runtime.errors import RulecError

TableOutput = Annotated[
    Path | None, typer.Option("--output", "-o", help="Write this .csv, .tsv, .gz or .xlsx, not standard output.")
]
Spreadsheet = Annotated[
    bool, typer.Option("--spreadsheet", help="In CSV, put an apostrophe before text that would become a formula.")
]

_WRITTEN = ("output", "simplified", "witnesses", "save_pool", "decisions")  # the parameters that name a file to write


def refuse_overwriting(arguments: Mapping[str, Any]) -> None:
    """No file that a command writes may be one that another of its arguments names."""
    paths = [
        (name, path)
        for name, value in arguments.items()
        for path in (value if isinstance(value, list) else [value])
        if isinstance(path, Path)
    ]
    for name, written in paths:
        if name in _WRITTEN and not written.is_dir():
            for other_name, other in paths:
                if other_name in _WRITTEN and other_name != name and other.resolve() == written.resolve():
                    raise RulecError(f"{written} is given for two outputs; use two paths")
                if other_name not in _WRITTEN and written.is_file() and any(map(written.samefile, _files(other))):
                    raise RulecError(f"writing {written} would overwrite an input; choose another name")


def _files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    from rulec.tables.parts import part_paths

    with suppress(RulecError):  # the command says what is wrong with the path
        return part_paths(path)
    return []

"""The paths that a command is given: where it writes its results, and the pipes that it reads."""

import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer

from rulec.base.files import naming
from rulec.cli.terminal import aliases
from rulec_runtime.errors import RulecError

TableOutput = Annotated[
    Path | None,
    typer.Option("--output", "-o", help="Write this .csv, .tsv, .gz, .parquet or .xlsx, not standard output."),
]
Spreadsheet = Annotated[
    bool,
    typer.Option(
        "--spreadsheet/--exact-text",
        help="In CSV, put an apostrophe before text that a spreadsheet would run as a formula, or keep text exact.",
    ),
]

_WRITTEN = ("output", "simplified", "witnesses", "save_pool", "decisions")  # the parameters that name a file to write
_STANDARD_INPUT = Path("-")


@contextmanager
def checked_paths(arguments: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """A command's arguments, with a private copy in place of `-` or a pipe, since a table is opened several times."""
    refuse_overwriting(arguments)
    copies: dict[Path, Path] = {}
    with ExitStack() as stack:

        def readable(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(readable, value))
            if not isinstance(value, Path) or not (value == _STANDARD_INPUT or value.is_fifo()):
                return value
            if value not in copies:
                copies[value] = stack.enter_context(_copy_of(value))
            return copies[value]

        yield {name: value if name in _WRITTEN else readable(value) for name, value in arguments.items()}


@contextmanager
def _copy_of(pipe: Path) -> Iterator[Path]:
    name = "standard input" if pipe == _STANDARD_INPUT else str(pipe)
    with TemporaryDirectory(prefix="rulec-") as folder:
        copy = Path(folder, Path(name).name)
        with naming(folder), copy.open("wb") as file, ExitStack() as stack:
            source = sys.stdin.buffer if pipe == _STANDARD_INPUT else stack.enter_context(pipe.open("rb"))
            shutil.copyfileobj(source, file)
        aliases[str(copy)] = name
        yield copy


def refuse_overwriting(arguments: Mapping[str, Any]) -> None:
    """No file that a command writes may be one that another of its arguments names."""
    paths = [
        (name, path)
        for name, value in arguments.items()
        for path in (value if isinstance(value, list) else [value])
        if isinstance(path, Path)
    ]
    for name, written in paths:
        if name in _WRITTEN and written == _STANDARD_INPUT:
            raise RulecError("'-' is not a name for an output; leave the option out, or give a file's name")
        if name in _WRITTEN and not written.is_dir():
            for other_name, other in paths:
                if other_name in _WRITTEN and other_name != name and other.resolve() == written.resolve():
                    raise RulecError(f"{written} is given for two outputs; use two paths")
                if other_name not in _WRITTEN and written.is_file() and any(map(written.samefile, _files(other))):
                    raise RulecError(f"writing {written} would overwrite an input; choose another name")
                if other_name not in _WRITTEN and not other.is_file():
                    _refuse_writing_into(other, written)


def _refuse_writing_into(source: Path, written: Path) -> None:
    from rulec.tables.parts import would_be_read

    if would_be_read(written, source):
        raise RulecError(f"{written} would be read as a part of {source} the next time; write it elsewhere")


def _files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    from rulec.tables.parts import part_paths

    with suppress(RulecError):  # the command says what is wrong with the path
        return part_paths(path)
    return []

"""`rulec diff`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from rulec.api.checking import diff
from rulec.cli.terminal import Exit
from rulec.tables.reading import Reading


def run(
    first: Annotated[Path, typer.Argument(metavar="A", help="A .rules file.")],
    second: Annotated[Path, typer.Argument(metavar="B", help="Another .rules file.")],
    reading: Reading,
    data: Annotated[Path | None, typer.Option(help="Count the rows of this table that change, and how.")] = None,
) -> None:
    """Prove that two lists predict the same on every possible row, or show a row on which they differ."""
    difference = diff(first, second, data, **asdict(reading))
    print(difference)
    if not difference.equal:
        raise typer.Exit(Exit.DIFFERENT)

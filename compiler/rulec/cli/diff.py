"""`rulec diff`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from rulec.api.diffing import diff
from rulec.cli.arguments import Counts, Truth, Weights
from rulec.cli.terminal import Exit
from rulec.tables.reading import Reading


def run(
    first: Annotated[Path, typer.Argument(metavar="A", help="A .rules file.")],
    second: Annotated[Path, typer.Argument(metavar="B", help="Another .rules file.")],
    reading: Reading,
    data: Annotated[Path | None, typer.Option(help="Count the rows of this table that change, and how.")] = None,
    target: Truth = None,
    weights: Weights = None,
    counts: Counts = None,
    positive_class: Annotated[str | None, typer.Option(help="The class that counts as flagged.")] = None,
    accepted: Annotated[
        float | None, typer.Option(help="Compare the two where each accepts this share of the rows, not A's share.")
    ] = None,
) -> None:
    """Prove that two files agree on every possible row, or show a row and say what changed."""
    options: dict[str, Any] = asdict(reading) | {"positive_class": positive_class, "accepted": accepted}
    difference = diff(first, second, data, target, sample_weight=weights, counts=counts, **options)
    print(difference)
    if not difference.equal:
        raise typer.Exit(Exit.DIFFERENT)

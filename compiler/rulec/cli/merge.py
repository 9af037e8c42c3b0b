"""`rulec merge`."""

from pathlib import Path
from typing import Annotated

import typer

from rulec.cli.arguments import Output
from rulec.cli.terminal import emit, notice
from rulec.language.parser import load
from rulec.language.printer import dumps
from rulec.learners.merge.options import SCOPE_HELP, SCOPE_LIMIT
from rulec.tables.reading import Reading


def run(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Two or more .rules files.")],
    data: Annotated[Path, typer.Option(help="A table with the target, on which conflicts are settled.")],
    reading: Reading,
    scope_limit: Annotated[float, typer.Option(help=SCOPE_HELP)] = SCOPE_LIMIT,
    disjoint: Annotated[
        bool, typer.Option("--disjoint", help="Write rules that overlap none of another class; it takes more rules.")
    ] = False,
    output: Output = None,
) -> None:
    """Merge rule lists into one, and say how each conflict between them was settled."""
    from rulec.api.merging import merge_named

    merged, account = merge_named(
        list(map(str, files)), list(map(load, files)), data, None, scope_limit, disjoint, reading
    )
    emit(dumps(merged.program), output)
    (notice if output is None else print)(account)

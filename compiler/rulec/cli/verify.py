"""`rulec verify`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rulec.cli.arguments import RulesFile
from rulec.cli.terminal import Exit
from rulec.tables.reading import Reading
from rulec.targets.registry import TARGETS
from rulec.targets.settings import CompileOptions

if TYPE_CHECKING:
    from rulec.api.verifying import Verification

Targets = Annotated[
    list[str] | None,
    typer.Option(
        "--to",
        metavar="TARGET",
        help=f"This target, in place of the usual ones. Repeatable. One of: {', '.join(TARGETS)}.",
    ),
]


def run(
    file: RulesFile,
    settings: CompileOptions,
    reading: Reading,
    to: Targets = None,
    code: Annotated[Path | None, typer.Option(help="Run this file, as deployed, in place of fresh code.")] = None,
    data: Annotated[Path | None, typer.Option(help="Check on the rows of this table too.")] = None,
    dsn: Annotated[
        str | None,
        typer.Option(envvar="RULEC_DSN", help="Check in this database: a postgresql://, mysql:// or trino:// URL."),
    ] = None,
    witnesses: Annotated[Path | None, typer.Option(help="Write the witness rows and their answers as CSV.")] = None,
) -> None:
    """Run the compiled code in real engines, and compare every answer with the rules'."""
    from rulec.api.verifying import verify

    options = asdict(settings) | asdict(reading)
    verification = verify(file, to, data, code=code, dsn=dsn, witnesses=witnesses, **options)
    print(verification)
    exit_on(verification)


def exit_on(verification: "Verification") -> None:
    if verification.differs:
        raise typer.Exit(Exit.DIFFERENT)
    if verification.lacks_an_engine:
        raise typer.Exit(Exit.NO_ENGINE)

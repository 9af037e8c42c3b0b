"""`rulec report`."""

from pathlib import Path
from typing import Annotated

import typer

from rulec.api.options import Data
from rulec.cli.arguments import Counts, Ignored, Output, RulesFile, Weights
from rulec.cli.evaluate import Event
from rulec.cli.terminal import emit, notice
from rulec.cli.verify import Targets, exit_on
from rulec.ensembles.options import Source
from rulec.language.parser import load
from rulec.tables.reading import Reading


def run(
    file: RulesFile,
    data: Annotated[Path, typer.Option(help="The rows to measure on: best, some that the rules have not seen.")],
    source: Source,
    reading: Reading,
    output: Output = None,
    ignore: Ignored = None,
    target: Annotated[str | None, typer.Option(help="The column of actual values, if not named as in FILE.")] = None,
    newer: Annotated[Path | None, typer.Option(help="Later rows: show what has moved on them.")] = None,
    date: Annotated[str | None, typer.Option(help="A column of dates: show what has moved in each period.")] = None,
    period: Annotated[
        str | None, typer.Option(help="month, quarter or year; by default the shortest that fits.")
    ] = None,
    group: Annotated[str | None, typer.Option(help="A column whose groups to compare; no rule need test it.")] = None,
    weights: Weights = None,
    counts: Counts = None,
    positive_class: Event = None,
    verify: Annotated[bool, typer.Option("--verify", help="Run the compiled code in the installed engines.")] = False,
    to: Targets = None,
) -> None:
    """Write one HTML page for reviewers: the rules in plain words, and how they do on a table."""
    from rulec.api.reporting import Reporting, report

    columns = Data(target, ignore=tuple(ignore or ()), weights=weights, counts=counts)
    asked = Reporting(newer, None, group, positive_class, to or verify, date, period)
    page, verification = report(load(file), data, columns, source, reading, asked)
    emit(page, output)
    if verification:
        for verdict in verification.verdicts:
            notice(f"{verdict.target}: {verdict.summary}")
        exit_on(verification)

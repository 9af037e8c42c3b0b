"""`rulec predict`."""

from pathlib import Path
from typing import Annotated

import typer

from rulec.analysis.staleness import require_fresh
from rulec.cli.arguments import DataFile, RulesFile
from rulec.cli.outputs import Spreadsheet, TableOutput
from rulec.language.parser import load
from rulec.tables.reading import Reading
from rulec.tables.writing import write_table
from rulec.targets.settings import EVENT_HELP, PHRASES_HELP

Keep = Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="Copy this column, such as an id. Repeatable.")]


def run(
    file: RulesFile,
    path: DataFile,
    reading: Reading,
    output: TableOutput = None,
    keep: Keep = None,
    keep_all: Annotated[bool, typer.Option("--keep-all", help="Copy every column.")] = False,
    top_reasons: Annotated[
        bool,
        typer.Option("--top-reasons", help="For a whole model, name the four columns that count most against a row."),
    ] = False,
    reasons: Annotated[
        Path | None, typer.Option(metavar="FILE", help=f"Give the top reasons in words. {PHRASES_HELP}")
    ] = None,
    positive_class: Annotated[str | None, typer.Option(metavar="CLASS", help=EVENT_HELP)] = None,
    spreadsheet: Spreadsheet = True,
    allow_stale: Annotated[
        bool, typer.Option("--allow-stale", help="Go on although the rules were edited after they were measured.")
    ] = False,
) -> None:
    """Score a table: CSV with each row's prediction, rule id, reason and probabilities."""
    from rulec.api.predicting import predictions, scored_batches

    program = load(file)
    require_fresh(program, allow_stale)
    results = predictions(program, reasons or top_reasons, positive_class)
    write_table(scored_batches(program, results, path, reading, keep or [], keep_all), output, spreadsheet)

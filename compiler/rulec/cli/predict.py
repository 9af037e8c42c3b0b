"""`rulec predict`."""

from typing import Annotated

import typer

from rulec.analysis.staleness import require_fresh
from rulec.cli.arguments import DataFile, RulesFile
from rulec.cli.outputs import Spreadsheet, TableOutput
from rulec.language.parser import load
from rulec.tables.reading import Reading
from rulec.tables.writing import write_table


def run(
    file: RulesFile,
    path: DataFile,
    reading: Reading,
    output: TableOutput = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Copy this column, such as an id. Repeatable.")
    ] = None,
    keep_all: Annotated[bool, typer.Option("--keep-all", help="Copy every column.")] = False,
    spreadsheet: Spreadsheet = True,
    allow_stale: Annotated[
        bool, typer.Option("--allow-stale", help="Go on although the rules were edited after they were measured.")
    ] = False,
) -> None:
    """Score a table: CSV with each row's prediction, rule id, reason and probabilities."""
    from rulec.api.predicting import scored_batches

    program = load(file)
    require_fresh(program, allow_stale)
    write_table(scored_batches(program, path, reading, keep or [], keep_all), output, spreadsheet)

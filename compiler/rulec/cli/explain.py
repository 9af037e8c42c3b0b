"""`rulec explain`."""

from typing import Annotated

import typer

from rulec.cli.arguments import DataFile, RulesFile
from rulec.cli.outputs import Spreadsheet, TableOutput
from rulec.language.parser import load
from rulec.tables.reading import Reading
from rulec.tables.writing import batch_of, write_table


def run(
    file: RulesFile,
    path: DataFile,
    reading: Reading,
    row: Annotated[
        list[int] | None, typer.Option(metavar="N", help="Explain only this row; the first is 1. Repeatable.")
    ] = None,
    output: TableOutput = None,
    spreadsheet: Spreadsheet = True,
) -> None:
    """The rules that hold for each row, from rules or a saved pool: CSV with a line per row and rule."""
    from rulec.api.explaining import explained_batches

    write_table(map(batch_of, explained_batches(load(file), path, reading, row or [])), output, spreadsheet)

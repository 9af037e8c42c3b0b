"""`rulec explain`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from numpy.typing import NDArray

from rulec.base import progress
from rulec.base.options import require_count
from rulec.cli.arguments import DataFile, RulesFile
from rulec.cli.outputs import Spreadsheet, TableOutput
from rulec.language.parser import load
from rulec.tables.reading import Reading
from rulec.tables.table import Table
from rulec.tables.unseen import UnseenCategories
from rulec.tables.writing import Batch, write_table
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Program
from rulec_runtime.text import counted


def run(
    file: RulesFile,
    path: DataFile,
    reading: Reading,
    row: Annotated[
        list[int] | None, typer.Option(metavar="N", help="Explain only this row; the first is 1. Repeatable.")
    ] = None,
    output: TableOutput = None,
    spreadsheet: Spreadsheet = False,
) -> None:
    """The rules that hold for each row, from rules or a saved pool: CSV with a line per row and rule."""
    for number in row or []:
        require_count("--row", number)
    program = load(file)
    write_table(_lines(program, path, reading, row or []), output, spreadsheet)


def _lines(program: Program, path: Path, reading: Reading, wanted: list[int]) -> Iterator[Batch]:
    from rulec.api.explaining import explanations

    with progress.stage("explaining") as describe:
        batches = _numbered(program, path, reading, wanted)
        # A few chosen rows are all found before any is printed, so that a wrong number prints nothing.
        for numbers, table in list(batches) if wanted else batches:
            for lines in explanations(program, table):
                lines["row"] = numbers[lines["row"].to_numpy()]
                yield {
                    str(name): cells.astype(object).where(cells.notna(), None).to_numpy()
                    for name, cells in lines.items()
                }
            describe(f"explained {counted(int(numbers.max(initial=0)), 'row')}")


def _numbered(
    program: Program, path: Path, reading: Reading, wanted: list[int]
) -> Iterator[tuple[NDArray[np.int_], Table]]:
    """The wanted rows, or all, in batches, with their numbers."""
    from rulec.tables.files import stream_declared

    unseen, rows = UnseenCategories(program), 0
    for batch in stream_declared(path, program.inputs, reading):
        table, numbers = batch.table, rows + 1 + np.arange(batch.table.row_count)
        rows += table.row_count
        if wanted:
            kept = np.isin(numbers, wanted)
            table, numbers = table.take(kept), numbers[kept]
        unseen.add(table)
        yield numbers, table
    if max(wanted, default=0) > rows:
        raise RulecError(f"there is no row {max(wanted):,}: {path} has {counted(rows, 'row')}")
    unseen.warn()

"""`rulec predict`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from numpy.typing import NDArray

from rulec.base import progress
from rulec.cli.arguments import DataFile, RulesFile
from rulec.cli.outputs import Spreadsheet, TableOutput
from rulec.language.parser import load
from rulec.tables.reading import Reading
from rulec.tables.unseen import UnseenCategories
from rulec.tables.writing import Batch, write_table
from rulec_runtime.batch import Answers, evaluate
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Program
from rulec_runtime.text import counted, plain_text


def run(
    file: RulesFile,
    path: DataFile,
    reading: Reading,
    output: TableOutput = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Copy this column, such as an id. Repeatable.")
    ] = None,
    keep_all: Annotated[bool, typer.Option("--keep-all", help="Copy every column.")] = False,
    spreadsheet: Spreadsheet = False,
) -> None:
    """Score a table: CSV with each row's prediction, rule id, reason and probabilities."""
    from rulec.tables.files import column_names

    program = load(file)
    kept = column_names(path, reading, [feature.name for feature in program.inputs]) if keep_all else keep or []
    write_table(_scored(program, path, reading, kept), output, spreadsheet)


def _scored(program: Program, path: Path, reading: Reading, keep: Sequence[str]) -> Iterator[Batch]:
    from rulec.tables.files import stream_declared

    unseen, rows = UnseenCategories(program), 0
    with progress.stage("scoring") as describe:
        for batch in stream_declared(path, program.inputs, reading, keep=keep):
            unseen.add(batch.table)
            results = _results(evaluate(program, batch.table))
            if clashes := [name for name in batch.kept if name in results]:
                raise RulecError(f"cannot keep column {clashes[0]!r}, as the results have one of that name; rename it")
            kept = {name: np.array([*cells.levels, None], object)[cells.codes] for name, cells in batch.kept.items()}
            yield kept | results
            rows += batch.table.row_count
            describe(f"scored {counted(rows, 'row')}")
    unseen.warn()


def _results(answers: Answers) -> dict[str, NDArray[Any]]:
    columns = {"prediction": answers.predictions}
    if answers.rule_ids is not None and answers.reasons is not None:
        columns |= {"rule_id": answers.rule_ids, "reason": answers.reasons}
    if answers.probabilities is not None:
        names = [f"probability_{plain_text(label)}" for label in answers.program.target.classes]
        columns |= dict(zip(names, answers.probabilities.T, strict=True))
    return columns

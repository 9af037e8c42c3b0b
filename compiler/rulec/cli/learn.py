"""`rulec learn`."""

from pathlib import Path
from typing import Annotated

import typer

from rulec.api.options import Data, Learning, Request
from rulec.base.files import write_files
from rulec.cli.arguments import Output
from rulec.cli.flags import MethodOptions
from rulec.cli.terminal import emit, notice
from rulec.ensembles.options import Model
from rulec.language.printer import dumps
from rulec.tables.column_options import ColumnOptions
from rulec.tables.reading import Reading

TrainingData = Annotated[
    Path,
    typer.Argument(
        metavar="DATA",
        help="A table: CSV, TSV, Parquet, xlsx, SAS or Stata; - is standard input. "
        "A folder or a quoted pattern stands for its files.",
        show_default=False,
    ),
]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Learn the files on this Dask cluster, not on this machine's cores."),
]


def run(
    path: TrainingData,
    data: Data,
    columns: ColumnOptions,
    source: Model,
    learning: Learning,
    options: MethodOptions,
    reading: Reading,
    scheduler: Scheduler = None,
    output: Output = None,
) -> None:
    """Learn a rule list from a table, or from a fitted model and a table."""
    from rulec.api.summary import rules_text
    from rulec.api.training import train

    training = train(Request(path, data, source, learning, reading, options, scheduler, columns))
    text, summary = dumps(training.program), training.summary()
    write_files({**training.files, **({} if output is None else {output: text})})
    if output is None:
        emit(text, None)
        notice(summary)
    else:
        print(rules_text(training.program), summary, sep="\n\n")

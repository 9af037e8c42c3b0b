"""`rulec build`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from rulec.api.options import Data, Learning, Request
from rulec.cli.flags import MethodOptions
from rulec.cli.learn import Scheduler, TrainingData
from rulec.cli.verify import Targets, exit_on
from rulec.ensembles.options import Model
from rulec.tables.column_options import ColumnOptions
from rulec.tables.reading import Reading
from rulec.targets.settings import CodeOptions


def run(
    path: TrainingData,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write to.")],
    data: Data,
    columns: ColumnOptions,
    source: Model,
    learning: Learning,
    options: MethodOptions,
    code: CodeOptions,
    reading: Reading,
    to: Targets = None,
    scheduler: Scheduler = None,
    group: Annotated[
        str | None, typer.Option(help="In the report, give figures for each group in this column.")
    ] = None,
) -> None:
    """Learn rules, compile them for every target, verify the code in the real engines, and write a report."""
    from rulec.api.building import build_request

    request = Request(path, data, source, learning, reading, options, scheduler, columns)
    exit_on(build_request(request, output, to, code, group, partial(print, flush=True)).verification)

"""`rulec learn`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rulec.base.files import write_files
from rulec.cli.arguments import Output
from rulec.cli.flags import MethodOptions
from rulec.cli.learning_flags import Data, Learning, Source
from rulec.cli.terminal import emit, notice
from rulec.language.printer import dumps
from rulec.learners.merge.options import with_part_options
from rulec.tables.reading import Reading
from rulec_runtime.ir import Program

if TYPE_CHECKING:
    from rulec.cli.training import Run

TrainingData = Annotated[
    Path,
    typer.Argument(
        metavar="DATA",
        help="A table: CSV, TSV, Parquet or xlsx. Of a folder or a quoted pattern, each file is learned as a part.",
        show_default=False,
    ),
]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Learn the files on this Dask cluster, not on this machine's cores."),
]


@dataclass(frozen=True)
class Result:
    """`quality` says how the rules do on held-out rows. There is no `run` if the rows were never in one place."""

    program: Program
    quality: str
    files: Mapping[Path, str] = field(default_factory=dict)
    run: "Run | None" = None


def run(
    path: TrainingData,
    data: Data,
    source: Source,
    learning: Learning,
    options: MethodOptions,
    reading: Reading,
    scheduler: Scheduler = None,
    output: Output = None,
) -> None:
    """Learn a rule list from a table, or from a fitted model and a table."""
    from rulec.cli.summary import rules_text

    result = learn_rules(path, data, source, learning, options, reading, scheduler)
    text = dumps(result.program)
    write_files({**result.files, **({} if output is None else {output: text})})
    if output is None:
        emit(text, None)
        notice(result.quality)
    else:
        print(rules_text(result.program), result.quality, sep="\n\n")


def learn_rules(
    path: Path,
    data: Data,
    source: Source,
    learning: Learning,
    options: MethodOptions,
    reading: Reading,
    scheduler: str | None = None,
) -> Result:
    """Learn from one table or, part by part, from a folder or a pattern. Only classes can be merged."""
    if scheduler is not None or not (path.is_file() or data.task == "regression"):
        from rulec.cli.scale_out import learn_on_files

        return Result(*learn_on_files(path, data, source, learning, options, reading, scheduler))
    from rulec.cli.summary import quality_text
    from rulec.cli.training import train

    if learning.method == "merge":
        options = MethodOptions(with_part_options(options))
    trained = train(path, data, source, learning, options, reading)
    return Result(trained.learned.program, quality_text(trained), trained.learned.files, trained)

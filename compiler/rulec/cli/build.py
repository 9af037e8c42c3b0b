"""`rulec build`."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import typer

from rulec.analysis.witnesses import find_witnesses
from rulec.base import progress
from rulec.base.files import write_files
from rulec.cli.flags import MethodOptions
from rulec.cli.learn import Result, Scheduler, TrainingData, learn_rules
from rulec.cli.learning_flags import Data, Learning, Source
from rulec.cli.terminal import notice
from rulec.cli.verify import Targets, chosen_targets
from rulec.language.printer import dumps
from rulec.tables.reading import Reading
from rulec.targets.registry import TARGETS, check_names, file_name, file_stem, generate_each, targets_for
from rulec.targets.settings import Code
from rulec_runtime.errors import RulecError


def run(
    path: TrainingData,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write to.")],
    data: Data,
    source: Source,
    learning: Learning,
    options: MethodOptions,
    code: Code,
    reading: Reading,
    to: Targets = None,
    scheduler: Scheduler = None,
) -> None:
    """Learn rules, compile them for every target, verify the code in the real engines, and write a report."""
    from rulec.cli.summary import rules_text
    from rulec.cli.verdicts import exit_on, verdicts_text
    from rulec.report.page import report_html
    from rulec.verification.verdicts import MOST_DATA_ROWS, refused, verify_sources

    targets = chosen_targets(to)
    check_names(code)
    if output.exists() and not output.is_dir():
        raise RulecError(f"{output} is a file; -o names the folder to write to")
    result = learn_rules(path, data, source, learning, options, reading, scheduler)
    program, trained = result.program, result.run
    print(rules_text(program), result.quality, sep="\n\n", end="\n\n", flush=True)

    sources, refusals = generate_each(program, targets or targets_for(program), code)
    with progress.stage("deriving witness rows"):
        witnesses = find_witnesses(program)
    rows = list(islice(_data_rows(result, path, reading), MOST_DATA_ROWS))
    verdicts = verify_sources(program, sources, [*witnesses.rows, *rows], code) + refused(refusals)
    print(verdicts_text(verdicts, witnesses, len(rows)))

    files = {f"{file_stem(code)}.rules": dumps(program), **{file_name(to, code): text for to, text in sources.items()}}
    with progress.stage("drawing the report"):
        files["report.html"] = report_html(
            program,
            trained.held_out if trained else None,
            model=trained.learned.ensemble or trained.task.model if trained else None,
            verdicts=verdicts,
            data_name=(learning.test or path).name,
            held_out_by_rulec=True,
        )
    # Code that an earlier build left for another target would no longer match the rules beside it.
    stale = [name for to in TARGETS if (name := file_name(to, code)) not in files and (output / name).exists()]
    write_files({**{output / name: text for name, text in files.items()}, **result.files})
    print(f"\nWrote to {output}: {', '.join(files)}")
    if stale:
        notice(f"warning: not rewritten, so perhaps from other rules: {', '.join(stale)}")
    exit_on(verdicts, asked_for=bool(targets))


def _data_rows(result: Result, path: Path, reading: Reading) -> Iterator[dict[str, Any]]:
    """The held-out rows, then those that were learned from."""
    from rulec.tables.files import stream_declared

    inputs, trained = result.program.inputs, result.run
    if trained is None:
        tables = (batch.table for batch in stream_declared(path, inputs, reading))
    else:
        whole = [trained.held_out.table, trained.task.table] if trained.held_out else [trained.task.table]
        tables = (table.select([feature.name for feature in inputs]) for table in whole)
    return (table.row(index) for table in tables for index in range(table.row_count))

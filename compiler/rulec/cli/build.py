"""`rulec build`."""

from pathlib import Path
from typing import Annotated

import typer

from rulec.analysis.witnesses import find_witnesses
from rulec.base import progress
from rulec.base.files import write_files
from rulec.cli.arguments import DataFile
from rulec.cli.flags import MethodOptions
from rulec.cli.learning_flags import Data, Learning, Source
from rulec.cli.verify import Targets, chosen_targets
from rulec.language.printer import dumps
from rulec.tables.reading import Reading
from rulec.targets.registry import file_name, file_stem, generate_each, targets_for
from rulec.targets.settings import Code
from rulec.verification.jobs import Row
from rulec_runtime.errors import RulecError

_MOST_DATA_ROWS = 50_000  # that each engine is run on


def run(
    path: DataFile,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write to.")],
    data: Data,
    source: Source,
    learning: Learning,
    options: MethodOptions,
    code: Code,
    reading: Reading,
    to: Targets = None,
) -> None:
    """Learn rules, compile them for every target, verify the code in the real engines, and write a report."""
    from rulec.cli.summary import quality_text, rules_text
    from rulec.cli.training import train
    from rulec.cli.verdicts import exit_on, verdicts_text
    from rulec.verification.verdicts import refused, verify_sources

    targets, rules_path = chosen_targets(to), output / f"{file_stem(code)}.rules"
    if output.exists() and not output.is_dir():
        raise RulecError(f"{output} is a file; -o names the folder to write to")
    result = train(path, data, source, learning, options, reading)
    program = result.learned.program
    print(rules_text(program), quality_text(result), sep="\n\n", end="\n\n", flush=True)

    sources, refusals = generate_each(program, targets or targets_for(program), code)
    tables = [result.held_out.table, result.task.table] if result.held_out else [result.task.table]
    rows: list[Row] = []
    with progress.stage("deriving witness rows"):
        witnesses = find_witnesses(program)
    for table in tables:
        tested = table.select([feature.name for feature in program.inputs])
        rows += map(tested.row, range(min(table.row_count, _MOST_DATA_ROWS - len(rows))))
    verdicts = verify_sources(program, sources, [*witnesses.rows, *rows], code) + refused(refusals)
    print(verdicts_text(verdicts, witnesses, len(rows)))

    files = {rules_path: dumps(program), **{output / file_name(name, code): text for name, text in sources.items()}}
    write_files({**files, **result.learned.files})
    print(f"\nWrote to {output}: {', '.join(file.name for file in files)}")
    exit_on(verdicts, asked_for=bool(targets))

"""`rulec verify`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from rulec.analysis.witnesses import find_witnesses
from rulec.base import progress
from rulec.base.options import require_choice
from rulec.cli.arguments import RulesFile
from rulec.cli.terminal import notice
from rulec.language.parser import load
from rulec.language.printer import fingerprint
from rulec.tables.reading import Reading
from rulec.targets.registry import TARGETS, generate, generate_each, targets_for
from rulec.targets.settings import Code
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Program

Targets = Annotated[
    list[str] | None,
    typer.Option("--to", metavar="TARGET", help=f"Only this target. Repeatable. One of: {', '.join(TARGETS)}."),
]


def run(
    file: RulesFile,
    settings: Code,
    reading: Reading,
    to: Targets = None,
    code: Annotated[Path | None, typer.Option(help="Run this file, as deployed, in place of fresh code.")] = None,
    data: Annotated[Path | None, typer.Option(help="Check on the rows of this table too.")] = None,
    dsn: Annotated[
        str | None, typer.Option(envvar="RULEC_DSN", help="Check in this database: postgresql://... or mysql://...")
    ] = None,
    witnesses: Annotated[Path | None, typer.Option(help="Write the witness rows and their answers as CSV.")] = None,
) -> None:
    """Run the compiled code in real engines, and compare every answer with the rules'."""
    from rulec.cli.verdicts import exit_on, verdicts_text
    from rulec.tables.files import read_declared
    from rulec.verification.verdicts import refused, verify_sources

    program = load(file)
    targets = _asked_targets(chosen_targets(to), code, dsn)
    refusals: dict[str, str] = {}
    if code is not None:
        sources = {targets[0]: _deployed_source(code, program)}
    elif targets:
        sources = {target: generate(program, target, settings) for target in targets}
    else:
        sources, refusals = generate_each(program, targets_for(program), settings)
    table = None if data is None else read_declared(data, program.inputs, reading).table
    data_rows = [] if table is None else list(map(table.row, range(table.row_count)))
    with progress.stage("deriving witness rows"):
        derived = find_witnesses(program)
    if witnesses is not None:
        _write_witnesses(program, derived.rows, witnesses)
    verdicts = verify_sources(program, sources, [*derived.rows, *data_rows], settings, dsn) + refused(refusals)
    print(verdicts_text(verdicts, derived, len(data_rows)))
    exit_on(verdicts, asked_for=bool(targets))


def chosen_targets(to: list[str] | None) -> list[str]:
    targets = list(dict.fromkeys(target.lower() for target in to or ()))
    for target in targets:
        require_choice("--to", target, TARGETS)
    return targets


def _asked_targets(targets: list[str], code: Path | None, dsn: str | None) -> list[str]:
    from rulec.verification.server_databases import target_of

    if dsn is not None:
        if targets not in ([], [target_of(dsn)]):
            raise RulecError(f"this --dsn checks the target {target_of(dsn)} only; leave out --to")
        return [target_of(dsn)]
    if code is not None and not targets:
        targets = [name for name, own in TARGETS.items() if code.name.lower().endswith(own.extension.lower())]
    if code is not None and len(targets) != 1:
        raise RulecError(f"say with one --to which target {code.name} is for")
    return targets


def _deployed_source(path: Path, program: Program) -> str:
    source = path.read_bytes().decode("utf-8-sig", errors="replace")
    if fingerprint(program) not in source:
        notice(f"warning: {path.name} does not carry the fingerprint of these rules, {fingerprint(program)}")
    return source


def _write_witnesses(program: Program, rows: Sequence[dict[str, Any]], path: Path) -> None:
    from rulec.tables.writing import write_table
    from rulec.verification.comparison import expected_outputs

    rows = [row for row in rows if all(value == value for value in row.values())]  # CSV has one missing value
    columns = {feature.name: [row[feature.name] for row in rows] for feature in program.inputs}
    expected = expected_outputs(program, rows)
    prefix = "expected_"
    while any(prefix + name in columns for name in expected):
        prefix += "_"
    columns |= {prefix + name: answers for name, answers in expected.items() if set(answers) != {None}}
    write_table([{name: np.array(cells, object) for name, cells in columns.items()}], path)

"""`rulec compile`."""

from typing import Annotated

import typer

from rulec.analysis.staleness import require_fresh
from rulec.base.files import write_files
from rulec.cli.arguments import Output, RulesFile
from rulec.cli.terminal import emit
from rulec.language.parser import load
from rulec.spreadsheets.writing import save_card
from rulec.targets.registry import TABLE, TARGETS, file_name, generate
from rulec.targets.settings import CompileOptions
from rulec.targets.sql.dialects import DIALECTS
from rulec.targets.sql.generator import dbt_files


def run(
    file: RulesFile,
    to: Annotated[str, typer.Option(metavar="TARGET", help=f"One of: {', '.join([*TARGETS, TABLE])}.")],
    code: CompileOptions,
    output: Output = None,
) -> None:
    """Compile rules to source code that needs nothing from rulec."""
    program, target = load(file), to.lower()
    require_fresh(program, code.allow_stale)
    if target == TABLE and output and not code.contributes:  # which `generate` refuses
        save_card(program, output / file_name(target, code) if output.is_dir() else output)
        return
    is_dbt = code.form == "dbt" and target in DIALECTS
    if not (output and (output.is_dir() or (is_dbt and not output.suffix and not output.exists()))):
        emit(generate(program, target, code), output)
    elif is_dbt:
        write_files({output / path: text for path, text in dbt_files(DIALECTS[target], program, code).items()})
    else:
        emit(generate(program, target, code), output / file_name(target, code))

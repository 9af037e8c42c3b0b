"""`rulec compile`."""

from typing import Annotated

import typer

from rulec.analysis.staleness import warn_if_stale
from rulec.cli.arguments import Output, RulesFile
from rulec.cli.terminal import emit
from rulec.language.parser import load
from rulec.targets.registry import TARGETS, file_name, generate
from rulec.targets.settings import Code


def run(
    file: RulesFile,
    to: Annotated[str, typer.Option(metavar="TARGET", help=f"One of: {', '.join(TARGETS)}.")],
    code: Code,
    output: Output = None,
) -> None:
    """Compile rules to source code that needs nothing from rulec."""
    program, target = load(file), to.lower()
    warn_if_stale(program)
    source = generate(program, target, code)
    emit(source, output / file_name(target, code) if output and output.is_dir() else output)

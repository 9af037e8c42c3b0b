"""`rulec check`."""

from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from rulec.analysis.lint import find_warnings
from rulec.base import progress
from rulec.cli.arguments import RulesFile
from rulec.cli.terminal import emit, notice
from rulec.language.limits import MAX_PROBLEMS
from rulec.language.parser import parse_source, read_source
from rulec.language.printer import dumps, fingerprint
from rulec.passes.simplify import simplify
from rulec_runtime.text import counted


def run(
    file: RulesFile,
    simplified: Annotated[
        Path | None, typer.Option(help="Write a copy without dead rules and redundant tests, or comments.")
    ] = None,
) -> None:
    """Report mistakes in a rules file, and warn of rules and tests that change nothing."""
    with progress.stage(f"checking {file.name}"):
        source = read_source(file)
        program = parse_source(source)
        warnings = list(find_warnings(program))
        if simplified is not None:
            emit(dumps(simplify(program)), simplified)
    for finding in islice(warnings, MAX_PROBLEMS):
        notice(source.locate(finding).render("warning"))
    size = f"{counted(len(program.rules), 'rule')} on {counted(len(program.inputs), 'feature')}"
    doubts = f", with {counted(len(warnings), 'warning')}" if warnings else ""
    print(f"{file} is valid{doubts}: {size}, fingerprint {fingerprint(program)}")

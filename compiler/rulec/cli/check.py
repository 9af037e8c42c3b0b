"""`rulec check`."""

from pathlib import Path
from typing import Annotated

import typer

from rulec.api.checking import check
from rulec.cli.arguments import RulesFile
from rulec.cli.terminal import notice
from rulec.language.limits import MAX_PROBLEMS


def run(
    file: RulesFile,
    simplified: Annotated[
        Path | None, typer.Option(help="Write a copy without dead rules and redundant tests, or comments.")
    ] = None,
) -> None:
    """Report mistakes in a rules file, and warn of rules and tests that change nothing."""
    findings = check(file, simplified=simplified)
    for finding in findings[:MAX_PROBLEMS]:
        notice(str(finding))
    print(findings.summary)

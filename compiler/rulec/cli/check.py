"""`rulec check`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

import typer

from rulec.api.checking import check
from rulec.base.options import option
from rulec.cli.arguments import RulesFile
from rulec.cli.terminal import Exit, notice
from rulec.language.limits import MAX_PROBLEMS


@dataclass(frozen=True)
class Directions:
    increasing: tuple[str, ...] = option((), "Prove that risk never falls as this column grows. Repeatable.")
    decreasing: tuple[str, ...] = option((), "Prove that risk never rises as this column grows. Repeatable.")
    peak: tuple[str, ...] = option((), "Prove that risk never rises again once it has fallen. Repeatable.")
    valley: tuple[str, ...] = option((), "Prove that risk never falls again once it has risen. Repeatable.")
    positive_class: str | None = option(None, "The class whose probability is the risk, if not the rarer one.")


def run(
    file: RulesFile,
    directions: Directions,
    simplified: Annotated[
        Path | None, typer.Option(help="Write a copy without dead rules and redundant tests, or comments.")
    ] = None,
) -> None:
    """Report mistakes in a rules file, warn of idle rules and stale statistics, and prove directions."""
    findings = check(file, simplified=simplified, **asdict(directions))
    for finding in findings[:MAX_PROBLEMS]:
        notice(str(finding))
    print(findings.summary)
    if any(finding.severity == "error" for finding in findings):
        raise typer.Exit(Exit.DIFFERENT)

"""`rulec report`."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rulec.base import progress
from rulec.base.options import option
from rulec.cli.arguments import Output, RulesFile
from rulec.cli.learning_flags import CUTOFF_HELP, XGBOOST_MISSING_HELP
from rulec.cli.terminal import emit, notice
from rulec.cli.verify import Targets, chosen_targets
from rulec.language.parser import load
from rulec.tables.reading import Reading
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Feature, Target

if TYPE_CHECKING:
    from rulec.tables.files import Dataset


@dataclass(frozen=True)
class Source:
    """The fitted model to show beside the rules."""

    model: Path | None = option(None, "The source model. Loading a joblib or pickle file runs its code.")
    ignore: tuple[str, ...] = option((), "A column to keep from a model that has no column names. Repeatable.")
    cutoff: float | None = option(None, CUTOFF_HELP)
    xgboost_missing: float | None = option(None, XGBOOST_MISSING_HELP)


def run(
    file: RulesFile,
    data: Annotated[Path, typer.Option(help="The rows to measure on: best, some that the rules have not seen.")],
    source: Source,
    reading: Reading,
    output: Output = None,
    target: Annotated[str | None, typer.Option(help="The column of actual values, if not named as in FILE.")] = None,
    newer: Annotated[Path | None, typer.Option(help="Later rows: show how each rule has moved on them.")] = None,
    verify: Annotated[bool, typer.Option("--verify", help="Run the compiled code in the installed engines.")] = False,
    to: Targets = None,
) -> None:
    """Write one HTML page for reviewers: the rules in plain words, and how they do on a table."""
    from rulec.api.reporting import source_model, verified
    from rulec.cli.model_data import file_sample
    from rulec.cli.verdicts import exit_on
    from rulec.report.page import features_needed, report_html

    program, targets = load(file), chosen_targets(to)
    actual = program.target if target is None else replace(program.target, name=target)
    in_data = actual if target is not None else _if_present(actual, data, program.inputs, reading)
    with progress.stage(f"reading {data.name}"):
        sample = file_sample(data, reading, [*source.ignore, *([in_data.name] if in_data else [])])
        model = source_model(program, source.model, sample, source.cutoff, source.xgboost_missing)
        rows = _read(data, features_needed(program, model), reading, in_data)
        later = None
        if newer is not None:
            later = _read(newer, program.inputs, reading, _if_present(actual, newer, program.inputs, reading))
    verdicts = verified(program, targets or verify, rows.table)
    newer_name = newer.name if newer else ""
    with progress.stage("drawing the report"):
        page = report_html(
            program, rows, model=model, verdicts=verdicts, newer=later, data_name=data.name, newer_name=newer_name
        )
    emit(page, output)
    for verdict in verdicts:
        notice(f"{verdict.target}: {verdict.summary}")
    exit_on(verdicts, asked_for=bool(targets))


def _if_present(target: Target, path: Path, features: Sequence[Feature], reading: Reading) -> Target | None:
    from rulec.tables.files import has_column

    if has_column(path, target.name, reading, features):
        return target
    message = f"{path} has no column {target.name!r}, so errors are not measured on it; --target names another column"
    warnings.warn(message, RulecWarning, stacklevel=2)
    return None


def _read(path: Path, features: Sequence[Feature], reading: Reading, target: Target | None) -> "Dataset":
    from rulec.tables.files import read_declared

    rows = read_declared(path, features, reading, target)
    if not rows.table.row_count:
        raise RulecError(f"{path} has no rows to report on")
    return rows

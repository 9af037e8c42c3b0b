"""`rulec import`."""

from pathlib import Path
from typing import Annotated

import typer

from rulec.cli.arguments import Output
from rulec.cli.terminal import emit, notice
from rulec.ensembles.options import XGBOOST_MISSING_HELP
from rulec.language.printer import dumps
from rulec.tables.reading import Reading
from rulec_runtime.ir import Program
from rulec_runtime.text import counted

_MODEL_HELP = "A model file of XGBoost, LightGBM or CatBoost, R's node table as CSV, or a joblib or pickle file."
_DATA_HELP = "Rows of the training table, for the names of columns, categories and classes that the model leaves out."


def run(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help=_MODEL_HELP, show_default=False)],
    reading: Reading,
    data: Annotated[Path | None, typer.Option(help=_DATA_HELP)] = None,
    target: Annotated[str | None, typer.Option(help="The name of what is predicted, and its column in --data.")] = None,
    ignore: Annotated[list[str] | None, typer.Option(help="A column of --data to leave out. Repeatable.")] = None,
    classes: Annotated[
        list[str] | None, typer.Option("--class", help="A name for each class, in the model's order. Repeatable.")
    ] = None,
    xgboost_missing: Annotated[float | None, typer.Option(help=XGBOOST_MISSING_HELP)] = None,
    output: Output = None,
) -> None:
    """Write the whole of a fitted model as rules that give exactly its answers.

    Loading a joblib or pickle file runs its code, so trust where it comes from.
    """
    from rulec.api.importing import import_file

    program = import_file(model, data, target, ignore or [], classes, xgboost_missing, reading)
    emit(dumps(program), output)
    notice(_summary(program))


def _summary(program: Program) -> str:
    rules = counted(sum(len(rule_list.all_rules) for rule_list in program.lists), "leaf", "leaves")
    size = f"{counted(len(program.lists), 'tree')} with {rules}, which test {counted(len(program.inputs), 'column')}"
    return f"Imported {size}. The rules agree with the model on every witness row."

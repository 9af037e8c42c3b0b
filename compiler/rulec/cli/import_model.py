"""`rulec import`."""

from pathlib import Path
from typing import Annotated

import typer

from rulec.cli.arguments import Output
from rulec.cli.terminal import emit, notice
from rulec.importers.options import ImportOptions
from rulec.language.printer import dumps
from rulec.spreadsheets.options import BinOptions
from rulec.tables.reading import Reading
from rulec_runtime.ir import Program
from rulec_runtime.reasons import against
from rulec_runtime.text import counted, value_text

_MODEL_HELP = (
    "A joblib or pickle file, a model file of XGBoost, LightGBM or CatBoost, R's node table, or a card as CSV or xlsx."
)
_DATA_HELP = "Rows of the training table, for the names and the means that the model leaves out."


def run(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help=_MODEL_HELP, show_default=False)],
    options: ImportOptions,
    bins: BinOptions,
    reading: Reading,
    data: Annotated[Path | None, typer.Option(help=_DATA_HELP)] = None,
    target: Annotated[str | None, typer.Option(help="The name of what is predicted, and its column in --data.")] = None,
    ignore: Annotated[list[str] | None, typer.Option(help="A column of --data to leave out. Repeatable.")] = None,
    classes: Annotated[
        list[str] | None, typer.Option("--class", help="A name for each class, in the model's order. Repeatable.")
    ] = None,
    output: Output = None,
) -> None:
    """Write the whole of a fitted model as rules that give its answers, or read a card from a spreadsheet.

    Loading a joblib or pickle file runs its code, so trust where it comes from.
    """
    from rulec.api.importing import import_file
    from rulec.spreadsheets.reading import is_card_table

    program = import_file(model, data, target, ignore or [], classes, options, bins, reading)
    emit(dumps(program), output)
    notice(_summary(program, is_checked=not is_card_table(model)))


def _summary(program: Program, is_checked: bool) -> str:
    rules = sum(len(rule_list.all_rules) for rule_list in program.lists)
    lists = f"{counted(len(program.lists), 'list')} with {counted(rules, 'band')}"
    if program.card:
        size = f"a card of {lists}"
    elif program.lists and program.lists[0].name in ("main", "tree1"):
        size = f"{counted(len(program.lists), 'tree')} with {counted(rules, 'leaf', 'leaves')}"
        size += f", which test {counted(len(program.inputs), 'column')}"
    else:
        size = " and ".join([counted(len(program.terms), "term")] * bool(program.terms) + [lists] * bool(rules))
    text = f"Imported {size}." + " The rules agree with the model on every witness row." * is_checked
    if against(program) and (event := dict(program.made).get("positive_class")):
        text += f"\nReasons explain the risk of {value_text(event[0])}; --positive-class turns that round."
    return text

"""`rulec refresh`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from rulec.cli.arguments import Counts, DataFile, Ignored, Truth, Weights
from rulec.cli.terminal import emit
from rulec.ensembles.options import XGBOOST_MISSING_HELP
from rulec.tables.reading import Reading

_MODEL_HELP = "For rows with no true values, the model whose probabilities to state. Loading a pickle runs its code."


def run(
    # Text, not a path, as this is the one input that the output may replace.
    file: Annotated[str, typer.Argument(metavar="FILE", help="A .rules file.", show_default=False)],
    path: DataFile,
    reading: Reading,
    target: Truth = None,
    weights: Weights = None,
    counts: Counts = None,
    model: Annotated[Path | None, typer.Option(help=_MODEL_HELP)] = None,
    ignore: Ignored = None,
    xgboost_missing: Annotated[float | None, typer.Option(help=XGBOOST_MISSING_HELP)] = None,
    positive_class: Annotated[
        str | None, typer.Option(help="For a card that has no scale yet: the event, if not the usual one.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write here, which may be FILE, not to standard output.")
    ] = None,
) -> None:
    """Measure counts, rates and averages anew, keeping every rule, id, reason and comment."""
    from rulec.api.refreshing import refreshed_text
    from rulec.api.summary import rules_text

    of_model = {"model": model, "ignore": ignore or (), "xgboost_missing": xgboost_missing}
    program, text = refreshed_text(
        Path(file),
        path,
        target,
        sample_weight=weights,
        counts=counts,
        positive_class=positive_class,
        **of_model,
        **asdict(reading),
    )
    emit(text, output)
    if output is not None:
        print(rules_text(program))

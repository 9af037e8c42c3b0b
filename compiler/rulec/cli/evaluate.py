"""`rulec evaluate`."""

from dataclasses import asdict
from typing import Annotated, Any

import typer

from rulec.cli.arguments import Counts, DataFile, Ignored, RulesFile, Truth, Weights
from rulec.ensembles.options import Source
from rulec.tables.reading import Reading

Event = Annotated[str | None, typer.Option(help="The event, if it is not the class that FILE names or the rarer one.")]


def run(
    file: RulesFile,
    path: DataFile,
    source: Source,
    reading: Reading,
    target: Truth = None,
    weights: Weights = None,
    counts: Counts = None,
    ignore: Ignored = None,
    positive_class: Event = None,
) -> None:
    """Measure rules as a whole: accuracy, AUC, Gini, KS, log loss and Brier, or RMSE and MAE; and each decision."""
    from rulec.api.measuring import evaluate

    options: dict[str, Any] = (
        asdict(source) | asdict(reading) | {"ignore": ignore or (), "positive_class": positive_class}
    )
    print(evaluate(file, path, target, sample_weight=weights, counts=counts, **options))

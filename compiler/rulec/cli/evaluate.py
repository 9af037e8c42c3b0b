"""`rulec evaluate`."""

from dataclasses import asdict

from rulec.cli.arguments import Counts, DataFile, Ignored, RulesFile, Truth, Weights
from rulec.ensembles.options import Source
from rulec.tables.reading import Reading


def run(
    file: RulesFile,
    path: DataFile,
    source: Source,
    reading: Reading,
    target: Truth = None,
    weights: Weights = None,
    counts: Counts = None,
    ignore: Ignored = None,
) -> None:
    """Measure rules as a whole: accuracy, AUC, Gini, KS, log loss and Brier, or RMSE and MAE."""
    from rulec.api.measuring import evaluate

    print(
        evaluate(
            file,
            path,
            target,
            sample_weight=weights,
            counts=counts,
            ignore=ignore or (),
            **asdict(source),
            **asdict(reading),
        )
    )

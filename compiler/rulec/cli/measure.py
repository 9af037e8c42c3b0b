"""`rulec measure`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from rulec.cli.arguments import Counts, DataFile, Truth, Weights
from rulec.cli.evaluate import Event
from rulec.cli.outputs import TableOutput
from rulec.cli.terminal import notice
from rulec.tables.reading import Reading
from rulec_runtime.text import counted

AnyRules = Annotated[
    Path, typer.Argument(metavar="FILE", help="A .rules file, or a table of rules (CSV).", show_default=False)
]


def run(
    file: AnyRules,
    path: DataFile,
    reading: Reading,
    target: Truth = None,
    weights: Weights = None,
    counts: Counts = None,
    task: Annotated[str | None, typer.Option(help="For a table of rules: classification or regression.")] = None,
    alone: Annotated[bool, typer.Option("--alone", help="Measure each rule as if none stood before it.")] = False,
    positive_class: Event = None,
    output: TableOutput = None,
) -> None:
    """Measure each rule on a table: frequency, error, support, confidence, lift and more."""
    from rulec.api.measuring import measure
    from rulec.cli.rule_tables import write_rules

    options: dict[str, Any] = asdict(reading) | {"alone": alone, "task": task, "positive_class": positive_class}
    frame = measure(file, path, target, sample_weight=weights, counts=counts, **options)
    write_rules(frame, output)
    overall = "".join(
        f"; {words} {frame.attrs[name]:.4g}"
        for name, words in [("accuracy", "accuracy"), ("rmse", "RMSE")]
        if name in frame.attrs
    )
    notice(f"Measured on {counted(frame.attrs['rows'], 'row')}{overall}.")

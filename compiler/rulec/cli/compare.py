"""`rulec compare`."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from rulec.base.options import option
from rulec.cli.arguments import DataFile
from rulec.cli.learning_flags import Data, Learning, Source
from rulec.cli.terminal import columns_text
from rulec.learners.registry import METHODS
from rulec.tables.reading import Reading
from rulec_runtime.errors import RulecError
from rulec_runtime.text import counted

if TYPE_CHECKING:
    import pandas as pd

_DIGITS = {"rules": 1, "conditions": 1, "seconds": 2}


@dataclass(frozen=True)
class Comparing:
    method: tuple[str, ...] = option((), f"Run only this method: {', '.join(METHODS)}. Repeatable.")
    max_rules: int | None = option(None, "Give every method at most this many rules.")
    max_conditions: int | None = option(None, "Give every method at most this many conditions in a rule.")
    splits: int | None = option(None, "Average over this many splits (default: 3, or 1 above 10,000 rows).")
    holdout: float = option(0.2, "The share of rows that each split holds out.")
    test: Path | None = option(None, "Measure on this table instead, and learn from all of DATA.")
    seed: int = option(0, "The same seed gives the same splits and rules.")
    jobs: int | None = option(None, "Run on this many threads, not one per core.")

    def __post_init__(self) -> None:
        if self.test is not None and self.splits is not None:
            raise RulecError("--test is the only split, so leave out --splits")


def run(path: DataFile, data: Data, source: Source, comparing: Comparing, reading: Reading) -> None:
    """Run every method and a plain tree on the same splits, and tabulate size, accuracy, fidelity and time."""
    from rulec.api.comparing import Split, compare_on, find_methods, seeded_splits
    from rulec.base.jit import limited_threads
    from rulec.cli.training import hold_out, read_task

    methods = find_methods(comparing.method)
    shared = ("max_rules", "max_conditions", "holdout", "test", "seed")
    learning = Learning(**{name: getattr(comparing, name) for name in shared})
    with limited_threads(comparing.jobs):
        task = read_task(path, data, source, learning, reading)
        splits = seeded_splits(task, comparing.splits, comparing.holdout)
        if comparing.test is not None and (test := hold_out(task, learning, reading)[1]):
            splits = iter([Split(task, test.table, test.labels)])
        frame = compare_on(splits, methods)
    print(_table_text(frame), _legend(frame, has_model=task.model is not None), sep="\n\n")


def _table_text(frame: "pd.DataFrame") -> str:
    figures = frame.drop(columns="note")
    rows = [[str(name), *map(_cell, figures.columns, row)] for name, *row in figures.itertuples()]
    return columns_text([["method", *figures.columns], *rows])


def _cell(column: str, value: float) -> str:
    if math.isnan(value):
        return "-"
    if column.startswith("rmse"):
        return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"
    return f"{value:.{_DIGITS.get(column, 3)}f}".removesuffix(".0")


def _legend(frame: "pd.DataFrame", has_model: bool) -> str:
    splits, rows = frame.attrs["splits"], counted(frame.attrs["rows"], "held-out row")
    lines = [f"Means of {splits} splits with {rows} each; seconds are the quickest." if splits > 1 else f"On {rows}."]
    if "fidelity" in frame:
        lines.append(f"Fidelity is agreement with the {frame.index[-1]}: on all rows, then by the class that it gives.")
    if has_model:
        lines.append("The model may have seen these rows in its training.")
    return "\n".join([*lines, *(f"{name} did not run: {note}" for name, note in frame["note"].items() if note)])

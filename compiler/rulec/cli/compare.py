"""`rulec compare`."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from rulec.api.options import Data
from rulec.base.options import option
from rulec.base.text import amount_text, columns_text
from rulec.cli.arguments import DataFile
from rulec.ensembles.options import Model
from rulec.learners.registry import METHODS
from rulec.tables.column_options import ColumnOptions
from rulec.tables.reading import Reading
from rulec_runtime.text import counted

if TYPE_CHECKING:
    import pandas as pd

_HEADINGS = {"auc": "AUC", "log_loss": "log loss"}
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


def run(
    path: DataFile, data: Data, columns: ColumnOptions, source: Model, comparing: Comparing, reading: Reading
) -> None:
    """Run every method and a plain tree on the same splits, and tabulate size, accuracy, fidelity and time."""
    from rulec.api.comparing import compare

    options = asdict(data) | vars(columns) | asdict(source) | asdict(comparing) | asdict(reading)
    y, methods, seed, jobs = (options.pop(name) for name in ("target", "method", "seed", "jobs"))
    frame = compare(path, y, methods=methods, random_state=seed, n_jobs=jobs, **options)
    print(_table_text(frame), _legend(frame, has_model=source.model is not None), sep="\n\n")


def _table_text(frame: "pd.DataFrame") -> str:
    figures = frame.drop(columns="note")
    rows = [[str(name), *map(_cell, figures.columns, row)] for name, *row in figures.itertuples()]
    return columns_text([["method", *figures.rename(columns=_HEADINGS).columns], *rows])


def _cell(column: str, value: float) -> str:
    if math.isnan(value):
        return "-"
    if column.startswith("rmse"):
        return amount_text(value)
    return f"{value:.{_DIGITS.get(column, 3)}f}".removesuffix(".0")


def _legend(frame: "pd.DataFrame", has_model: bool) -> str:
    splits = frame.attrs["splits"]
    rows = counted(frame.attrs["rows"], "held-out row")
    lines = [f"Means of {splits} splits with {rows} each; seconds are the quickest." if splits > 1 else f"On {rows}."]
    if "fidelity" in frame:
        lines.append(f"Fidelity is agreement with the {frame.index[-1]}: on all rows, then by the class that it gives.")
    if has_model:
        lines.append("The model may have seen these rows in its training.")
    return "\n".join(
        [
            *lines,
            *frame.attrs.get("notes", ()),
            *(f"{name} did not run: {note}" for name, note in frame["note"].items() if note),
        ]
    )

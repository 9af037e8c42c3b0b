"""Showing rule sets and their measures, or writing them as table files."""

import sys
from pathlib import Path
from typing import Any

import pandas as pd

from rulec.base.text import columns_text
from rulec.tables.writing import batch_of, write_table
from rulec_runtime.text import plain_text

_WIDE_COLUMNS = ("condition", "variables")


def write_rules(frame: pd.DataFrame, output: Path | None) -> None:
    """A table file, CSV in a pipe, or aligned columns on a terminal."""
    if output is None and sys.stdout.isatty():
        print(_aligned(frame))
    else:
        write_table([batch_of(frame)], output)


def _aligned(frame: pd.DataFrame) -> str:
    """The long text goes last, where it pushes nothing aside."""
    wide = frame.filter(_WIDE_COLUMNS)
    figures = frame.drop(columns=wide.columns)
    rows = [list(figures.columns), *([_short(cell) for cell in row] for row in figures.itertuples(index=False))]
    lines = columns_text(rows, left=0).split("\n")
    ends = [list(wide.columns), *wide.to_numpy().tolist()]
    return "\n".join("  ".join([line, *end]) for line, end in zip(lines, ends, strict=True))


def _short(cell: Any) -> str:
    if pd.isna(cell):
        return "-"
    return f"{cell:.4g}" if isinstance(cell, float) else " ".join(plain_text(cell).split())

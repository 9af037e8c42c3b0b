"""Rule sets and their measures as table files."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rulec.base.text import columns_text
from rulec.evaluation.rule_sets import STATISTICS
from rulec.language.parser import load
from rulec.tables.files import column_names, read_declared
from rulec.tables.header import loosely
from rulec.tables.reading import Reading
from rulec.tables.writing import batch_of, spreadsheet_safe, write_table
from rulec_runtime.columns import Coded
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Feature, Kind, Program
from rulec_runtime.text import plain_text

_TABLE_SUFFIXES = (".csv", ".tsv", ".gz", ".xlsx")
_TEXT_COLUMNS = ("condition", "prediction")
_WIDE_COLUMNS = ("condition", "variables")


def read_rules(path: Path) -> Program | pd.DataFrame:
    """A table of rules if the name says so, and a program otherwise."""
    if path.suffix.lower() not in _TABLE_SUFFIXES:
        return load(path)
    present = set(map(loosely, column_names(path, Reading(), ["condition"])))
    if "condition" not in present:
        raise RulecError(f"{path} is not a table of rules: it has no column 'condition'")
    kinds = dict.fromkeys(_TEXT_COLUMNS, Kind.CATEGORY) | dict.fromkeys([*STATISTICS, "count"], Kind.NUMBER)
    table = read_declared(path, [Feature(name, kinds[name]) for name in kinds if name in present], Reading()).table
    frame = pd.DataFrame({name: _cells(table[name]) for name in table})
    if "prediction" in frame:
        numbers = pd.to_numeric(frame["prediction"], errors="coerce")
        # Whole numbers stay text, as only the data can tell whether they are classes.
        if np.isfinite(numbers).all() and (numbers % 1 != 0).any():
            frame["prediction"] = frame["prediction"].astype(object).map(float)
    return frame


def write_rules(frame: pd.DataFrame, output: Path | None) -> None:
    """A table file, CSV in a pipe, or aligned columns on a terminal."""
    if output is None and sys.stdout.isatty():
        print(_aligned(frame))
    else:
        write_table([batch_of(frame)], output, spreadsheet=True)


def _cells(column: Any) -> Any:
    if not isinstance(column, Coded):
        return column
    texts = [text[1:] if spreadsheet_safe(text[1:]) == text else text for text in column.levels]
    return np.array([*texts, None], object)[column.codes]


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

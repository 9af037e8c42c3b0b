"""Reading rules from either kind of file: a program, or a table of rules."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rulec.evaluation.rule_sets import STATISTICS
from rulec.language.parser import load
from rulec.tables.files import column_names, read_declared
from rulec.tables.header import loosely
from rulec.tables.reading import Reading
from rulec.tables.writing import spreadsheet_safe
from rulec_runtime.columns import Coded
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Feature, Kind, Program

_TABLE_SUFFIXES = (".csv", ".tsv", ".gz", ".xlsx")
_TEXT_COLUMNS = ("condition", "prediction")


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


def _cells(column: Any) -> Any:
    if not isinstance(column, Coded):
        return column
    texts = [text[1:] if spreadsheet_safe(text[1:]) == text else text for text in column.levels]
    return np.array([*texts, None], object)[column.codes]

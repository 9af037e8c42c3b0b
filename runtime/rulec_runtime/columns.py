"""Whole input columns as arrays. Data frames are recognised by their methods, so none is imported."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec_runtime.elements import Feature, Kind, Structure
from rulec_runtime.errors import RulecError
from rulec_runtime.values import absent_columns, read_value, wrong_type


@dataclass(frozen=True)
class Coded:
    """A text column as positions in `levels`; -1 is missing."""

    codes: NDArray[np.intp]
    levels: Sequence[str]

    def __len__(self) -> int:
        return len(self.codes)

    @cached_property
    def code_of(self) -> dict[str, int]:
        return {level: code for code, level in enumerate(self.levels)}


Column = NDArray[np.float64] | Coded
"""Numbers, integer categories and booleans are doubles with NaN for missing."""


def read_columns(program: Structure, data: Any) -> tuple[dict[str, Column], int]:
    """The columns that the program tests, and the number of rows."""
    named = _named_columns(program, data)
    if absent := [feature.name for feature in program.inputs if feature.name not in named]:
        raise absent_columns(absent)
    columns = {feature.name: read_column(feature, data[named[feature.name]]) for feature in program.inputs}
    lengths = {len(column) for column in columns.values()}
    if len(lengths) > 1:
        raise RulecError(f"the columns differ in length: {sorted(lengths)}")
    if lengths:
        return columns, lengths.pop()
    return columns, len(data[next(iter(named.values()))]) if named else len(data)


def read_column(feature: Feature, column: Any) -> Column:
    if not isinstance(column, Coded) and getattr(column, "ndim", 1) != 1:
        raise RulecError(f"the data has more than one column named {feature.name!r}")
    if isinstance(column, str) or not hasattr(column, "__len__"):
        raise RulecError(f"column {feature.name!r} must be a sequence of values; put a single value in a list")
    return _read_text(feature, column) if feature.kind is Kind.CATEGORY else _read_numbers(feature, column)


def _named_columns(program: Structure, data: Any) -> dict[str, Any]:
    """For each column name, the key that selects it from `data`."""
    if isinstance(data, np.ndarray) and data.dtype.names is None:
        if data.ndim != 2 or data.shape[1] != len(program.features):
            raise RulecError(
                f"an array needs one column per declared feature ({len(program.features)}), in their order; "
                f"this one has shape {data.shape}"
            )
        return {feature.name: np.s_[:, position] for position, feature in enumerate(program.features)}
    if isinstance(data, np.ndarray):
        keys: Any = data.dtype.names
    elif hasattr(data, "keys"):
        keys = data.keys()
    elif hasattr(data, "column_names"):
        keys = data.column_names
    elif hasattr(data, "columns"):
        keys = data.columns
    else:
        raise RulecError(f"expected a data frame or a mapping of columns, not {type(data).__name__}")
    return {str(key): key for key in keys}


def _read_numbers(feature: Feature, column: Any) -> NDArray[np.float64]:
    if isinstance(column, Coded):
        column = np.array([*column.levels, None], dtype=object)[column.codes]
    array = np.asarray(column)
    if array.dtype.kind not in "biuf":
        values = column if isinstance(column, Sequence) else array
        return np.array([read_value(feature, value) for value in values], dtype=np.float64)
    numbers = array.astype(np.float64, copy=False)
    if feature.kind is Kind.BOOLEAN and (stray := numbers[(numbers != 0) & (numbers != 1) & ~np.isnan(numbers)]).size:
        raise wrong_type(feature, stray[0])
    for low, high in feature.missing_ranges:
        numbers = np.where((numbers >= low) & (numbers <= high), np.nan, numbers)
    if feature.missing_members:
        numbers = np.where(np.isin(numbers, np.array(feature.missing_members, np.float64)), np.nan, numbers)
    return numbers


def _read_text(feature: Feature, column: Any) -> Coded:
    if isinstance(column, Coded):
        codes, distinct = column.codes, list(column.levels)
    elif hasattr(column, "factorize") and (column.dtype == "category" or "Arrow" in type(column.array).__name__):
        codes, levels = column.factorize()
        distinct = list(levels)
    else:
        # On plain objects, pandas' factorize takes text to end at its first NUL.
        values = column if isinstance(column, Sequence) else np.asarray(column, dtype=object).tolist()
        position = {value: code for code, value in enumerate(dict.fromkeys(values))}
        codes = np.fromiter(map(position.__getitem__, values), np.intp, len(values))
        distinct = list(position)
    present = [read_value(feature, value) is not None for value in distinct]
    recoded = np.append(np.where(present, np.cumsum(present) - 1, -1), -1).astype(np.intp)
    return Coded(recoded[codes], [value for value, kept in zip(distinct, present, strict=True) if kept])

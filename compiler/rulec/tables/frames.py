"""From data frames, mappings and arrays in memory to a `Table`."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulec.base.names import suggestion
from rulec.tables.cells import coded_series, without_unused
from rulec.tables.inference import TextColumn, text_kind, warn_of_dates
from rulec.tables.labels import Labels, labels_for
from rulec.tables.table import Table
from rulec_runtime.columns import Coded, read_column
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Feature, Kind, Label, Target
from rulec_runtime.text import counted
from rulec_runtime.values import absent_columns

# As pandas' infer_dtype names them.
_NUMBERS = ("integer", "floating", "mixed-integer-float", "integer-na", "decimal", "empty")
_TIMES = ("datetime64", "datetime", "date", "time", "timedelta64", "timedelta", "period")


def as_frame(data: Any) -> pd.DataFrame:
    """A pandas frame with distinct text names. An array's columns are called x0, x1 and so on."""
    if isinstance(data, pd.DataFrame):
        frame = data
    elif isinstance(data, Mapping):
        frame = pd.DataFrame(dict(data))
    elif hasattr(data, "get_columns"):  # Polars, whose own to_pandas needs pyarrow
        frame = pd.DataFrame({column.name: _from_polars(column) for column in data.get_columns()})
    elif hasattr(data, "to_pandas"):
        frame = data.to_pandas()
    elif isinstance(data, np.ndarray) and data.dtype.names:
        frame = pd.DataFrame(data)
    elif hasattr(data, "toarray"):
        raise RulecError("a sparse matrix is read only for a model that was fitted on one; give X.toarray()")
    else:
        array = np.asarray(data)
        if array.ndim != 2:
            raise RulecError(f"expected a table of rows and columns, but the data has shape {array.shape}")
        frame = pd.DataFrame(array, columns=[f"x{position}" for position in range(array.shape[1])])
    frame = frame.rename(columns=str)
    if frame.columns.has_duplicates:
        raise RulecError(f"the data has more than one column named {frame.columns[frame.columns.duplicated()][0]!r}")
    return frame


def as_table(data: Any, categorical: Collection[str] = ()) -> Table:
    """Infer each column's kind from its type. Columns named in `categorical` hold categories, even if numeric."""
    if isinstance(data, Table):
        return data
    frame = as_frame(data)
    for name in categorical:
        if name not in frame.columns:
            raise RulecError(f"there is no column {name!r}{suggestion(name, frame.columns)}")
    columns = {name: _coded_if_text(frame[name]) for name in frame.columns}
    kinds = {name: _infer_kind(name, column, name in categorical) for name, column in columns.items()}
    warn_of_dates([name for name, kind in kinds.items() if kind is None])
    return table_of(columns, [Feature(name, kind) for name, kind in kinds.items() if kind], len(frame))


def declared_table(data: Any, features: Sequence[Feature]) -> Table:
    """Read the given features, as their declarations say, and no other column."""
    frame = data if isinstance(data, Table) else as_frame(data)
    if absent := [feature.name for feature in features if feature.name not in frame]:
        raise absent_columns(absent)
    return table_of(frame, features, len(frame))


def table_of(columns: Any, features: Sequence[Feature], row_count: int) -> Table:
    """`columns` gives each feature's values by name."""
    values = np.empty((len(features), row_count))
    levels, ordered = [], set()
    for position, feature in enumerate(features):
        column = columns[feature.name]
        order = _declared_order(column)
        values[position], found = _encode(feature, column, order)
        levels.append(found)
        if order and feature.kind is not Kind.NUMBER:
            ordered.add(position)
    return Table(tuple(features), values, tuple(levels), frozenset(ordered))


def _from_polars(column: Any) -> Any:
    type_name = column.dtype.base_type().__name__
    if type_name == "Enum":
        return pd.Categorical(column.to_list(), column.dtype.categories.to_list(), ordered=True)
    return pd.Categorical(column.to_list()) if type_name == "Categorical" else column.to_numpy()


def _declared_order(column: Any) -> list[Any]:
    dtype = getattr(column, "dtype", None)
    return list(dtype.categories) if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered else []


def _encode(feature: Feature, column: Any, order: list[Any]) -> tuple[NDArray[np.float64], tuple[Label, ...]]:
    read = read_column(feature, column)
    if isinstance(read, Coded):
        read = without_unused(read.codes, read.levels)
        codes, found = read.codes, list[Label](read.levels)
    elif feature.kind is Kind.NUMBER:
        return read, ()
    else:
        codes, numbers = pd.factorize(read)
        if stray := [number for number in numbers.tolist() if not number.is_integer()]:
            raise RulecError(f"column {feature.name!r} is an integer category, but holds {stray[0]!r}")
        found = [bool(number) if feature.kind is Kind.BOOLEAN else int(number) for number in numbers]
    rank = {level: position for position, level in enumerate(order or sorted(found))}
    levels = sorted(found, key=rank.__getitem__)
    code_of = {level: code for code, level in enumerate(levels)}
    return np.array([*(code_of[level] for level in found), np.nan])[codes], tuple(levels)


def _coded_if_text(column: "pd.Series[Any]") -> "pd.Series[Any] | Coded":
    return coded_series(column) if pd.api.types.infer_dtype(column, skipna=True) == "string" else column


def _infer_kind(name: str, column: "pd.Series[Any] | Coded", categorical: bool) -> Kind | None:
    """None for dates and times."""
    if isinstance(column, Coded):
        return Kind.CATEGORY if categorical else text_kind(TextColumn("", name, column, np.arange(len(column))))
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _infer_kind(name, _coded_if_text(pd.Series(column.dtype.categories, name=name)), categorical=True)
    holds = pd.api.types.infer_dtype(column, skipna=True)
    if holds in _TIMES:
        return None
    if holds == "boolean":
        return Kind.BOOLEAN
    if holds in _NUMBERS:
        return Kind.INTEGER if categorical else Kind.NUMBER
    raise _mixed(column, holds)


def _mixed(column: "pd.Series[Any]", holds: str) -> RulecError:
    is_text = np.array([isinstance(value, str) for value in column])
    others = ~is_text & column.notna().to_numpy()
    if not is_text.any():
        return RulecError(f"column {column.name!r} holds {holds} values; rules can test numbers, text and booleans")
    row = int(min(is_text, others, key=np.count_nonzero).argmax())
    return RulecError(
        f"column {column.name!r}, row {row}: {column.iloc[row]!r} differs in type from the rest; "
        "make the column all numbers or all text"
    )


def labelled_rows(features: Sequence[Feature], target: Target, X: Any, y: Any) -> tuple[Table, Labels]:
    """Rows and their labels, as they are declared."""
    table, labels = declared_table(X, features), labels_for(target, y)
    if not table.row_count:
        raise RulecError("the table has no rows")
    require_a_label_each(table, labels)
    return table, labels


def require_a_label_each(table: Table, labels: Labels) -> None:
    if len(labels.values) != table.row_count:
        raise RulecError(f"the table has {counted(table.row_count, 'row')}, but the target has {len(labels.values):,}")


def case_weights(sample_weight: Any, table: Table) -> NDArray[np.float64] | None:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, np.float64)
    if weights.shape != (table.row_count,):
        raise RulecError(f"case weights need one number per row ({table.row_count:,}); got shape {weights.shape}")
    if not np.isfinite(weights).all() or (weights < 0).any() or not weights.any():
        raise RulecError("case weights must be finite, not negative, and not all zero")
    return weights

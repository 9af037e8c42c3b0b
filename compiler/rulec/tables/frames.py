"""From data frames, mappings and arrays in memory to a `Table`."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_scalar

from rulec.base.names import suggestion
from rulec.tables.cells import TOTAL, are_sums, coded, coded_series, without_levels, without_unused
from rulec.tables.dates import are_dates, date_feature, date_pattern, read_dates, warn_of_dates
from rulec.tables.inference import TextColumn, text_kind
from rulec.tables.labels import Labels, labels_for
from rulec.tables.spelling import LARGEST_EXACT, is_date
from rulec.tables.table import Table
from rulec.tables.units import refuse_fractions
from rulec_runtime.columns import Coded, factorized, read_column, require_one_index
from rulec_runtime.dates import DAY
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import CellFormat, Feature, Kind, Label, Target
from rulec_runtime.text import counted, number_text
from rulec_runtime.values import absent_columns

# As pandas' infer_dtype names them.
_NUMBERS = ("integer", "floating", "mixed-integer-float", "integer-na", "decimal", "empty")
_DATES = ("datetime64", "datetime", "date", "period")
_TIMES = ("time", "timedelta64", "timedelta")

Key = TypeVar("Key")
Value = TypeVar("Value")


def as_frame(data: Any) -> pd.DataFrame:
    """A pandas frame with distinct text names. An array's columns are called x0, x1 and so on."""
    if isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
        data = {name: [row.get(name) for row in data] for name in dict.fromkeys(chain.from_iterable(data))}
    if isinstance(data, pd.Series) or (isinstance(data, Mapping) and data and all(map(is_scalar, data.values()))):
        raise RulecError("expected a table, not one row or column; give [dict(row)], or column.to_frame()")
    if isinstance(data, pd.DataFrame):
        frame = data
    elif (names := _column_names(data)) is not None:
        require_one_index([data[name] for name in names])
        try:
            frame = _with_all_digits(pd.DataFrame({name: _for_pandas(data[name]) for name in names}), data)
        except ValueError as error:
            raise RulecError(f"the columns do not make a table: {error}") from None
    elif hasattr(data, "to_pandas"):
        frame = data.to_pandas()
    elif isinstance(data, np.ndarray) and data.dtype.names:
        frame = pd.DataFrame(data)
    elif hasattr(data, "toarray"):
        raise RulecError("a sparse matrix is read only for a model that was fitted on one; give X.toarray()")
    else:
        array = data if np.ma.isMaskedArray(data) else np.asarray(data)
        if array.dtype.kind == "U" and not isinstance(data, np.ndarray):  # or its numbers and NaN would be text
            array = np.asarray(data, object)
        if not array.ndim:
            raise RulecError(
                f"expected a table, such as a data frame or a 2-D array, but got {type(data).__name__}; "
                "if that was made from a frame or an array, give the frame or the array"
            )
        if array.ndim != 2:
            raise RulecError(f"expected a table of rows and columns, but the data has shape {array.shape}")
        frame = pd.DataFrame(array, columns=[f"x{position}" for position in range(array.shape[1])])
    frame = frame.set_axis([str(name) for name in frame.columns.tolist()], axis="columns")
    if frame.columns.has_duplicates:
        raise RulecError(f"the data has more than one column named {frame.columns[frame.columns.duplicated()][0]!r}")
    for name, dtype in frame.dtypes.items():
        if hasattr(getattr(dtype, "pyarrow_dtype", None), "index_type"):  # an Arrow dictionary
            frame[name] = _for_pandas(frame[name].array.__arrow_array__())
    return frame


def as_table(data: Any, categorical: Collection[str] = (), dates: Mapping[str, str | None] | None = None) -> Table:
    """Infer each column's kind from its type. Columns named in `categorical` hold categories, even if numeric.

    Of the columns of dates, only those in `dates` are read. It gives the pattern of their text, where one is known.
    """
    if isinstance(data, Table):
        return data
    frame = as_frame(data)
    for name in categorical:
        if name not in frame.columns:
            raise RulecError(f"there is no column {name!r}{suggestion(name, frame.columns)}")
    patterns = dates or {}
    columns = {
        name: _as_dates(frame[name], patterns[name]) if name in patterns else frame[name] for name in frame.columns
    }
    columns = {name: _coded_if_text(column) for name, column in columns.items()}
    spelled = {name: _as_text(columns[name]) for name in columns if patterns.get(name)}
    spelled = {name: cells for name, cells in spelled.items() if are_dates(cells.levels, patterns[name])}
    columns |= spelled
    kinds = each_column(
        columns, lambda name: Kind.DATE if name in spelled else _infer_kind(name, columns[name], name in categorical)
    )
    used = [name for name, kind in kinds.items() if kind is Kind.DATE and name in patterns]
    left_out = {name: kind for name, kind in kinds.items() if kind in (None, Kind.DATE) and name not in used}
    warn_of_dates(left_out, used, is_file=False)
    features = {name: Feature(name, kind, format=CellFormat()) for name, kind in kinds.items() if kind}
    features |= each_column(used, lambda name: _date_feature(name, columns[name], patterns[name]))
    columns |= {name: _with_dates_read(features[name], columns[name], None) for name in used}
    return table_of(columns, [features[name] for name in features if name not in left_out], len(frame))


def _as_dates(column: Any, pattern: str | None) -> Any:
    """Dates that pandas holds as categories, or as periods, which stand for their starts. Any other is as given."""
    if not isinstance(column, pd.Series):
        return column
    if isinstance(column.dtype, pd.CategoricalDtype):
        categories = column.dtype.categories
        texts = _as_text(categories.to_series()).levels
        if isinstance(categories, pd.PeriodIndex) or are_dates(texts, pattern) or any(map(is_date, texts)):
            column = column.astype(object)
    if pd.api.types.infer_dtype(column, skipna=True) == "period":
        return pd.Series(pd.PeriodIndex(column).to_timestamp(), column.index)
    return column


def _date_feature(name: str, column: "pd.Series[Any] | Coded", date_format: str | None) -> Feature:
    if isinstance(column, Coded):
        return date_feature(TextColumn("", name, column, np.arange(len(column))), date_format)
    seconds = read_column(Feature(name, Kind.TIMESTAMP), column)
    return Feature(name, Kind.TIMESTAMP if (np.asarray(seconds) % DAY > 0).any() else Kind.DATE, format=CellFormat())


def declared_table(data: Any, features: Sequence[Feature], date_format: str | None = None) -> Table:
    """Read the given features, as their declarations say, and no other column."""
    frame = data if isinstance(data, Table) else as_frame(data)
    if absent := [feature.name for feature in features if feature.name not in frame]:
        raise absent_columns(absent)
    columns = {feature.name: _with_dates_read(feature, frame[feature.name], date_format) for feature in features}
    table = table_of(columns, features, len(frame))
    if not isinstance(data, Table):
        for feature, values in zip(features, table.values, strict=True):
            refuse_fractions(feature, values)
    return table


def _with_dates_read(feature: Feature, column: Any, date_format: str | None) -> Any:
    """Text is read as it would be in a file."""
    if not feature.kind.is_date:
        return column
    recorded = feature.format or CellFormat()
    column = _as_dates(column, date_format or recorded.date)
    if not (cells := _as_text(column)).levels:
        return column
    text = TextColumn("", feature.name, without_levels(cells, recorded.missing), np.arange(len(cells)))
    return read_dates(text, date_pattern(text, date_format or recorded.date))


def _as_text(column: Any) -> Coded:
    """A column that may spell dates, as 31/01/2024 or as 20240131. Any other has no levels."""
    if isinstance(column, Coded):
        return column
    holds = pd.api.types.infer_dtype(column, skipna=True)
    if holds == "string":
        return coded_series(column)
    if holds not in _NUMBERS:
        return coded([])
    codes, numbers = pd.factorize(column)
    return Coded(codes, [number_text(float(number)) for number in numbers])


def each_column(columns: Iterable[Key], read: Callable[[Key], Value]) -> dict[Key, Value]:
    """What `read` gives for each. All the columns that it refuses are named in one error."""
    found, mistakes = {}, []
    for column in columns:
        try:
            found[column] = read(column)
        except RulecError as error:
            mistakes.append(str(error))
    if len(mistakes) > 1:
        raise RulecError("\n  ".join([f"{len(mistakes):,} columns cannot be read:", *mistakes]))
    if mistakes:
        raise RulecError(mistakes[0])
    return found


def table_of(columns: Any, features: Sequence[Feature], row_count: int) -> Table:
    """`columns` gives each feature's values by name."""
    values = np.empty((len(features), row_count))
    ordered = set()

    def encode(position: int) -> tuple[Label, ...]:
        feature = features[position]
        order = _declared_order(columns[feature.name], feature.kind)
        values[position], levels = _encode(feature, columns[feature.name], order)
        if order and levels:
            ordered.add(position)
        return levels

    levels = each_column(range(len(features)), encode)
    return Table(tuple(features), values, tuple(levels.values()), frozenset(ordered))


def _column_names(data: Any) -> list[Any] | None:
    """Of a mapping, a Polars frame or an Arrow table, which are converted a column at a time."""
    if isinstance(data, Mapping):
        return list(data)
    if hasattr(data, "get_columns"):
        return list(data.columns)
    if hasattr(data, "itercolumns") and len(set(data.column_names)) == data.num_columns:
        index = (data.schema.pandas_metadata or {}).get("index_columns", [])
        return [name for name in data.column_names if name not in index]
    return None


def _for_pandas(column: Any) -> Any:
    if hasattr(column, "dictionary_encode"):  # Arrow
        try:
            return column.to_pandas().array
        except ValueError:  # a dictionary with a null or a repeated value
            return pd.Categorical(column.to_pylist())
    if not hasattr(getattr(column, "dtype", None), "base_type"):
        return column
    type_name = column.dtype.base_type().__name__  # Polars
    if type_name == "Datetime":  # NumPy would get it in UTC
        return column.dt.replace_time_zone(None).to_numpy()
    if type_name == "Enum":
        return pd.Categorical(column.to_list(), column.dtype.categories.to_list(), ordered=True)
    return pd.Categorical(column.to_list()) if type_name == "Categorical" else column.to_numpy()


def _with_all_digits(frame: pd.DataFrame, source: Any) -> pd.DataFrame:
    """pandas makes doubles of integers that have a gap, which would change a long id."""
    for name, column in frame.select_dtypes(np.float64).items():
        if LARGEST_EXACT <= column.abs().max() <= 2**64:
            codes, distinct = factorized(str(name), source[name])
            if pd.api.types.infer_dtype(distinct, skipna=True) == "integer":
                frame[name] = pd.Series(np.array([*distinct, None], object)[codes], frame.index, object)
    return frame


def _declared_order(column: Any, kind: Kind) -> list[Any]:
    dtype = getattr(column, "dtype", None)
    order = list(dtype.categories) if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered else []
    return list(map(str, order)) if kind is Kind.CATEGORY else order


def _encode(feature: Feature, column: Any, order: list[Any]) -> tuple[NDArray[np.float64], tuple[Label, ...]]:
    read = read_column(feature, column)
    if isinstance(read, Coded):
        read = without_unused(read.codes, read.levels)
        codes, found = read.codes, list[Label](read.levels)
    elif feature.kind is Kind.NUMBER or feature.kind.is_date:
        return read, ()
    else:
        codes, numbers = pd.factorize(read)
        if stray := [number for number in numbers.tolist() if not number.is_integer()]:
            raise RulecError(
                f"column {feature.name!r} is an integer category, but holds {stray[0]!r}; "
                "categories are whole numbers or text"
            )
        found = [bool(number) if feature.kind is Kind.BOOLEAN else int(number) for number in numbers]
    rank = {level: position for position, level in enumerate(order or sorted(found))}
    levels = sorted(found, key=rank.__getitem__)
    code_of = {level: code for code, level in enumerate(levels)}
    return np.array([*(code_of[level] for level in found), np.nan])[codes], tuple(levels)


def _coded_if_text(column: "pd.Series[Any]") -> "pd.Series[Any] | Coded":
    return coded_series(column) if pd.api.types.infer_dtype(column, skipna=True) == "string" else column


def _infer_kind(name: str, column: "pd.Series[Any] | Coded", categorical: bool) -> Kind | None:
    """None for times of day and durations."""
    if isinstance(column, Coded):
        return Kind.CATEGORY if categorical else text_kind(TextColumn("", name, column, np.arange(len(column))))
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _infer_kind(name, _coded_if_text(pd.Series(column.dtype.categories, name=name)), categorical=True)
    holds = pd.api.types.infer_dtype(column, skipna=True)
    if holds in _DATES:
        return Kind.DATE
    if holds in _TIMES:
        return None
    if holds == "interval":
        return Kind.CATEGORY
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
    table, labels = declared_table(X, features), labels_for(target, paired(X, y))
    if not table.row_count:
        raise RulecError("the table has no rows")
    require_a_label_each(table, labels)
    return table, labels


def paired(X: Any, values: Any) -> Any:
    """Values go with the rows by position, as in scikit-learn. It is refused where pandas would differ."""
    if not (isinstance(X, pd.DataFrame) and isinstance(values, pd.Series | pd.DataFrame)):
        return values
    index, other = X.index.to_flat_index(), values.index.to_flat_index()
    if len(index) != len(other) or index.equals(other) or not (index.isin(other).all() and other.isin(index).all()):
        return values
    raise RulecError(
        "the target or the weights have the index of X in another order; "
        "give y.loc[X.index] to pair them by index, or y.to_numpy() to pair them by position"
    )


def refuse_total_row(frame: pd.DataFrame) -> None:
    """A file's is left out. Here the target and the weights may stand apart, so it is for the user to drop."""
    if frame.empty:
        return
    last = frame.iloc[-1]
    words = [cell for cell in last if isinstance(cell, str)]
    has_label = any(TOTAL.fullmatch(cell) for cell in (*words, str(frame.index[-1])))
    if not has_label and (words or not last.isna().any()):
        return
    numbers = frame.select_dtypes("number", exclude="timedelta").loc[:, last.notna()]
    values = np.nan_to_num(numbers.to_numpy(np.float64, na_value=np.nan), posinf=0, neginf=0)
    if values.size and are_sums(values.sum(axis=0), np.count_nonzero(values, axis=0), values[-1], has_label):
        raise RulecError("the last row holds the sums of the columns; leave it out, as in X.iloc[:-1]")


def require_a_label_each(table: Table, labels: Labels) -> None:
    if len(labels.values) != table.row_count:
        raise RulecError(f"the table has {counted(table.row_count, 'row')}, but the target has {len(labels.values):,}")

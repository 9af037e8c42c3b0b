"""Whole input columns as arrays. Data frames are recognised by their methods, so none is imported."""

import re
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec_runtime.dates import DAY, as_seconds, seconds_of
from rulec_runtime.elements import Feature, Kind, Structure
from rulec_runtime.errors import RulecError
from rulec_runtime.formulas import formula_column
from rulec_runtime.values import absent_columns, read_value, wrong_type

_NUMBER = Kind.NUMBER  # a member of an enumeration is slow to look up
_NAIVE_TYPE = re.compile(r"date32\[day\]|timestamp\[\w+\]|Date|Datetime\(.*time_zone=None\)")  # in Arrow and Polars


@dataclass(frozen=True)
class Coded:
    """A text column as positions in `levels`, some of which may be unused; -1 is missing."""

    codes: NDArray[np.intp]
    levels: Sequence[str]

    def __len__(self) -> int:
        return len(self.codes)

    @cached_property
    def code_of(self) -> dict[str, int]:
        return {level: code for code, level in enumerate(self.levels)}


Column = NDArray[np.float64] | Coded
"""Numbers, integer categories, booleans and dates are doubles with NaN for missing."""


def read_columns(program: Structure, data: Any) -> tuple[dict[str, Column], int]:
    """The columns that the program needs and the values that it derives from them, and the number of rows."""
    keys, column_at = _named_columns(program, data)
    if "0" in keys and is_numbered(list(keys), program.features):
        keys = {feature.name: key for feature, key in zip(program.features, keys.values(), strict=True)}
    if absent := [feature.name for feature in program.inputs if feature.name not in keys]:
        raise absent_columns(absent)
    columns = {feature.name: read_column(feature, column_at(keys[feature.name])) for feature in program.inputs}
    if isinstance(data, Mapping):
        require_one_index([data[keys[feature.name]] for feature in program.inputs])
    lengths = set(map(len, columns.values()))
    if len(lengths) > 1:
        raise RulecError(f"the columns differ in length: {sorted(lengths)}")
    for let in program.needed_lets:
        columns[let.name] = formula_column(let.formula, program.variables, columns)
    if lengths:
        return columns, lengths.pop()
    return columns, len(column_at(next(iter(keys.values())))) if keys else len(data)


def require_one_index(columns: Sequence[Any]) -> None:
    """pandas would pair its Series by index, and anything else by position."""
    indexes = [column.index for column in columns if hasattr(column, "iloc")]
    if not all(index.equals(indexes[0]) for index in indexes[1:]):
        raise RulecError(
            "the columns have different indexes; give pd.DataFrame(columns) to pair them by index, "
            "or each one's .to_numpy() to pair them by position"
        )


def is_numbered(names: Sequence[str], features: Sequence[Feature]) -> bool:
    """Whether a frame has only pandas' 0, 1, 2 for names, and so is as good as a bare array of the features."""
    if len(names) != len(features) or list(names[:1]) != ["0"]:
        return False
    return list(names) == list(map(str, range(len(names)))) and all(feature.name not in names for feature in features)


def read_column(feature: Feature, column: Any) -> Column:
    """The one way in for a column, whatever holds it."""
    if type(column) is not np.ndarray or column.ndim != 1:
        column = _bare(feature.name, column)
    elif (
        feature.kind is _NUMBER
        and not (feature.missing_ranges or feature.missing_members)
        and column.dtype.kind in "fiu"
    ):
        return column.astype(np.float64, copy=False)
    if feature.kind is Kind.CATEGORY:
        return _read_text(feature, column)
    if feature.kind.is_date and (dates := _datetimes(column)) is not None:
        return _read_dates(feature, dates)
    numbers = None if feature.kind.is_date else _doubles(column)
    if numbers is None:
        codes, distinct = factorized(feature.name, column)
        return np.array([*(read_value(feature, value) for value in distinct), None], np.float64)[codes]
    if feature.kind is Kind.BOOLEAN and (stray := numbers[(numbers != 0) & (numbers != 1) & ~np.isnan(numbers)]).size:
        raise wrong_type(feature, stray[0])
    for low, high in feature.missing_ranges:
        numbers = np.where((numbers >= low) & (numbers <= high), np.nan, numbers)
    if feature.missing_members:
        numbers = np.where(np.isin(numbers, np.array(feature.missing_members, np.float64)), np.nan, numbers)
    return numbers


def factorized(name: str, column: Any) -> tuple[NDArray[np.intp], list[Any]]:
    """Each row's position among the distinct values. A missing value is either one of them or -1."""
    column = _bare(name, column)
    if isinstance(column, Coded):
        return column.codes, list(column.levels)
    if hasattr(column, "isna"):  # pandas
        if len(column) == 1:
            return np.zeros(1, np.intp), [column[0]]
        if hasattr(column, "categories"):
            return column.codes.astype(np.intp), column.categories.tolist()
        if type(column).__name__.startswith("Arrow"):
            column = column.__arrow_array__()
    if hasattr(column, "dictionary_encode"):
        return _factorized_by_arrow(column)
    if hasattr(column, "to_list"):  # Polars
        values = column.to_list()
    elif isinstance(column, np.ndarray):
        values = list(column) if column.dtype.kind in "mM" else column.tolist()  # as tolist makes ticks of times
    else:
        values = np.asarray(column, object).tolist() if hasattr(column, "isna") else column
    try:  # not by pandas' factorize, which takes text to end at its first NUL
        position = {value: code for code, value in enumerate(dict.fromkeys(values))}
    except TypeError:
        raise RulecError(f"column {name!r} must hold one value in each row, not lists or the like") from None
    return np.fromiter(map(position.__getitem__, values), np.intp, len(values)), list(position)


def _factorized_by_arrow(column: Any) -> tuple[NDArray[np.intp], list[Any]]:
    try:
        if hasattr(column.type, "index_type"):  # its own dictionary may repeat a value, and differ between chunks
            column = column.cast(column.type.value_type)
        coded = column.dictionary_encode()
    except NotImplementedError:
        return np.arange(len(column)), column.to_pylist()
    coded = coded.combine_chunks() if hasattr(coded, "chunks") else coded
    indices = coded.indices.fill_null(-1) if coded.null_count else coded.indices
    return indices.to_numpy().astype(np.intp), coded.dictionary.to_pylist()


def _named_columns(program: Structure, data: Any) -> tuple[dict[str, Any], Callable[[Any], Any]]:
    """Each column's key by its name, and the function that gives the column of a key."""
    if isinstance(data, np.ndarray) and data.dtype.names is None:
        if data.ndim != 2 or data.shape[1] != len(program.features):
            raise RulecError(
                f"an array needs one column per declared feature ({len(program.features)}), in their order; "
                f"this one has shape {data.shape}"
            )
        return {feature.name: position for position, feature in enumerate(program.features)}, data.T.__getitem__
    if hasattr(type(data), "_get_column_array") and data.columns.is_unique:  # pandas, without the cost of a Series
        labels = data.columns.array  # Arrow lists its own texts in a fifth of the time that pandas takes
        is_arrow = type(labels).__name__ == "ArrowStringArray"
        names = map(str, labels.__arrow_array__().to_pylist() if is_arrow else data.columns.tolist())
        return dict(zip(names, range(data.shape[1]), strict=True)), data._get_column_array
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
    return {str(key): key for key in keys}, data.__getitem__


def _bare(name: str, column: Any) -> Any:
    """The column without pandas' index."""
    if (dimensions := getattr(column, "ndim", 1)) > 1:
        raise RulecError(f"the data has more than one column named {name!r}")
    if not dimensions or not hasattr(column, "__len__") or isinstance(column, str | bytes | Mapping | Set):
        raise RulecError(f"column {name!r} must be a sequence of values; put a single value in a list")
    return column.array if hasattr(type(column), "array") else column


def _doubles(column: Any) -> NDArray[np.float64] | None:
    """None unless the column's own type is numeric."""
    if type(column) is not np.ndarray:
        if isinstance(column, Coded) or hasattr(getattr(column, "type", None), "index_type"):
            return None  # NumPy reads a null in an Arrow dictionary as one of its values
        if hasattr(column, "isna"):
            return column.to_numpy(np.float64, na_value=np.nan) if column.dtype.kind in "biuf" else None
        if hasattr(column, "filled"):  # a masked array
            return column.astype(np.float64).filled(np.nan) if column.dtype.kind in "biuf" else None
        try:
            column = np.asarray(column)
        except ValueError:  # lists of several lengths
            return None
    return column.astype(np.float64, copy=False) if column.dtype.kind in "biuf" and column.ndim == 1 else None


def _datetimes(column: Any) -> NDArray[np.datetime64] | None:
    """None unless the column's own type is one of dates or times without a zone, or pandas' with one."""
    if hasattr(column, "tz_localize"):
        column = column.tz_localize(None) if column.tz else column
    elif hasattr(column, "filled") or (
        not isinstance(column, np.ndarray)
        and not _NAIVE_TYPE.fullmatch(str(getattr(column, "dtype", getattr(column, "type", None))))
    ):
        return None
    values = np.asarray(column)
    return values if values.dtype.kind == "M" else None


def _read_dates(feature: Feature, dates: NDArray[np.datetime64]) -> NDArray[np.float64]:
    seconds = as_seconds(dates, whole_days=feature.kind is Kind.DATE)
    for day in feature.missing_members:
        seconds[seconds - seconds % DAY == seconds_of(day)] = np.nan
    return seconds


def _read_text(feature: Feature, column: Any) -> Coded:
    codes, distinct = factorized(feature.name, column)
    if not feature.missing_members and set(map(type, distinct)) <= {str}:
        return Coded(codes, distinct)
    code_of: dict[Any, int] = {None: -1}
    recoded = [code_of.setdefault(read_value(feature, value), len(code_of) - 1) for value in distinct]
    return Coded(np.array([*recoded, -1], np.intp)[codes], list(code_of)[1:])

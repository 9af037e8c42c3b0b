"""The user's table, as a source of what a model leaves out: names of columns, of categories and of classes."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from rulec.base.names import suggestion
from rulec.tables.frames import as_frame
from rulec.tables.header import loosely
from rulec.tables.table import Table
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Kind
from rulec_runtime.text import counted

HOW_TO_GIVE_ROWS = "give rows that it was trained on (X in Python, --data on the command line)"
WAS_SPARSE = "rulec: was sparse"  # marks, in its attrs, a frame that stands for a sparse matrix


@dataclass(frozen=True)
class InputSchema:
    """What a model says of its input. With `open_ended`, unused columns may follow the `width` that it knows of."""

    width: int
    names: Sequence[str] | None = None
    open_ended: bool = False


@dataclass(frozen=True)
class Sample:
    """`read` gives some of the columns, on demand. The names of a bare array are only its positions.

    `narrow_dtypes` are the types of the columns that arithmetic does not widen to doubles. `spare` names
    columns, such as an offset, that a model without names takes only if it would else have too few.
    """

    names: Sequence[str]
    read: Callable[[Sequence[str]], pd.DataFrame]
    is_bare: bool = False
    narrow_dtypes: Mapping[str, np.dtype[Any]] = field(default_factory=dict)
    is_from_file: bool = False
    is_sparse: bool = False
    spare: Sequence[str] = ()

    def beside(self, more: pd.DataFrame) -> "Sample":
        def read(wanted: Sequence[str]) -> pd.DataFrame:
            rest = [name for name in wanted if name not in more]
            return (self.read(rest).reset_index(drop=True).join(more) if rest else more)[list(wanted)]

        return replace(self, names=list(dict.fromkeys([*self.names, *more.columns])), read=read)


def sample_of(data: Any) -> Sample:
    if isinstance(data, Table):
        return Sample(list(data), lambda names: frame_of(data.select(names)))
    frame = as_frame(data)
    names = list(frame.columns)
    is_bare = names in (position_names(len(names)), list(map(str, range(len(names)))))
    narrow = {
        name: dtype
        for name, dtype in zip(names, frame.dtypes, strict=True)
        if isinstance(dtype, np.dtype) and dtype.kind in "biuf" and np.can_cast(dtype, np.float32)
    }
    return Sample(names, lambda wanted: frame[list(wanted)], is_bare, narrow, is_sparse=WAS_SPARSE in frame.attrs)


def frame_of(table: Table) -> pd.DataFrame:
    columns: dict[str, Any] = {}
    for position, feature in enumerate(table.features):
        if feature.kind is Kind.NUMBER or feature.kind.is_date:
            columns[feature.name] = table[feature.name]
        else:
            columns[feature.name] = pd.Categorical.from_codes(table.codes(position), pd.Index(table.levels[position]))
    return pd.DataFrame(columns)


def position_names(count: int) -> list[str]:
    return [f"x{position}" for position in range(count)]


def distinct_values(column: "pd.Series[Any]") -> list[Any]:
    """A column's categories in their declared order or else, as pandas would declare them, sorted."""
    return list(column.astype("category").cat.categories.tolist())


def holds_booleans(column: "pd.Series[Any]") -> bool:
    values = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
    return pd.api.types.infer_dtype(values, skipna=True) == "boolean"


def holds_categories(column: "pd.Series[Any]") -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return not holds_booleans(column)
    return pd.api.types.infer_dtype(column, skipna=True) == "string" and bool(column.notna().any())


def matching_columns(header: InputSchema, sample: Sample) -> list[str | None]:
    """For each of the model's columns, the sample's column that holds it, or None."""
    if header.names is not None and not (sample.is_bare and set(sample.names).isdisjoint(header.names)):
        return _by_name(header.names, sample.names)
    if len(sample.names) > header.width:
        sample = replace(sample, names=[name for name in sample.names if name not in sample.spare])
    if len(sample.names) < header.width or (len(sample.names) > header.width and not header.open_ended):
        nameless = "the model has" if header.names is None else "the data has"
        raise RulecError(
            f"{nameless} no column names, so columns are taken in order; the model takes "
            f"{counted(header.width, 'column')}, but the data has {len(sample.names):,}. Give just the columns that "
            "it was fitted on (on the command line, name the others with --target and --ignore)"
        )
    return list(sample.names[: header.width])


class AbsentColumn(RulecError):
    """The model takes a column that the sample lacks."""


def absent_column(name: str, sample: Sample) -> RulecError:
    encoded = [column for column in sample.names if name.startswith(f"{column}_")]
    advice = suggestion(name, sample.names)
    if encoded:
        advice = f"; if it is a dummy of {encoded[0]!r}, give the encoded table, or a Pipeline that holds the encoder"
    return AbsentColumn(f"the model takes a column {name!r}, which the data lacks{advice}")


def _by_name(wanted: Sequence[str], present: Sequence[str]) -> list[str | None]:
    """LightGBM writes _ for a space, R writes a dot, and users do likewise for the signs that XGBoost refuses."""
    matched: dict[str, str] = {}
    for spelling in (str, _mangled, _loosely_mangled):
        taken = set(matched.values())
        alike = dict[str, list[str]]()
        for name in present:
            if name not in taken:
                alike.setdefault(spelling(name), []).append(name)
        for name in wanted:
            if name not in matched and len(found := alike.pop(spelling(name), [])) == 1:
                matched[name] = found[0]
    return [matched.get(name) for name in wanted]


def _loosely_mangled(name: str) -> str:
    return _mangled(loosely(name))


def _mangled(name: str) -> str:
    return re.sub(r"\W", "_", name).strip("_")

"""The one form in which learners see data."""

from collections.abc import Container, Iterable, Iterator, KeysView, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec_runtime.columns import Coded, Column
from rulec_runtime.dates import as_datetime, as_datetimes
from rulec_runtime.formulas import formula_column, names_of
from rulec_runtime.ir import Derived, Feature, Kind, Label

Levels = tuple[tuple[Label, ...], ...]

_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class Table:
    """Typed columns. It gives them by name as a data frame does, so a program can score it.

    `values[f]` is feature f: its numbers, its dates in seconds, or else positions in `levels[f]`. NaN is missing.
    A special code stands in `values` as it does in the data.
    `ordered` holds the positions of the categorical features whose levels have a meaningful order.
    """

    features: tuple[Feature, ...]
    values: NDArray[np.float64]
    levels: Levels
    ordered: frozenset[int] = frozenset()

    @property
    def row_count(self) -> int:
        return int(self.values.shape[1])

    @cached_property
    def position(self) -> dict[str, int]:
        return {feature.name: position for position, feature in enumerate(self.features)}

    @cached_property
    def is_categorical(self) -> NDArray[np.bool_]:
        return np.array(
            [feature.kind is not Kind.NUMBER and not feature.kind.is_date for feature in self.features], np.bool_
        )

    @cached_property
    def has_missing(self) -> NDArray[np.bool_]:
        return np.asarray(np.isnan(self.values).any(axis=1))

    def codes(self, feature: int) -> NDArray[np.intp]:
        """A categorical feature's positions in its levels, with -1 for missing."""
        return np.fmax(self.values[feature], -1).astype(np.intp)  # type: ignore[no-any-return]

    def code_positions(self, feature: int) -> NDArray[np.intp]:
        """For each row, the position of its value among the feature's special codes, or -1."""
        positions = np.full(self.row_count, -1)
        for position, code in enumerate(self.features[feature].special):
            positions[self.values[feature] == code.value] = position
        return positions

    def amounts(self, feature: int) -> NDArray[np.float64]:
        """A number's values, with NaN for its special codes."""
        return np.where(self.code_positions(feature) < 0, self.values[feature], np.nan)

    def take(self, rows: NDArray[Any]) -> "Table":
        return replace(self, values=np.ascontiguousarray(self.values[:, rows]))

    def select(self, names: Sequence[str]) -> "Table":
        kept = [self.position[name] for name in names]
        ordered = frozenset(new for new, old in enumerate(kept) if old in self.ordered)
        features, levels = tuple(self.features[old] for old in kept), tuple(self.levels[old] for old in kept)
        return Table(features, self.values[kept], levels, ordered)

    def without(self, names: Container[str | None]) -> "Table":
        kept = [name for name in self if name not in names]
        return self if len(kept) == len(self.features) else self.select(kept)

    def beside(self, other: "Table | None") -> "Table":
        """These columns, and then those of the other table that this one lacks."""
        if other is None or not (added := [name for name in other if name not in self]):
            return self
        other = other.select(added)
        ordered = self.ordered | {len(self.features) + position for position in other.ordered}
        values = np.concatenate([self.values, other.values])
        return Table(self.features + other.features, values, self.levels + other.levels, ordered)

    def with_derived(self, lets: Sequence[Derived]) -> "Table":
        """With a further column of numbers for each derived value."""
        if not lets:
            return self
        derived = tuple(Feature(let.name, Kind.NUMBER) for let in lets)
        features = {feature.name: feature for feature in (*self.features, *derived)}
        columns = dict(zip(self.position, self.values, strict=True))
        formulas = {let.name: let.formula for let in lets}
        for name in TopologicalSorter({name: list(names_of(formulas[name])) for name in formulas}).static_order():
            if name in formulas:
                columns[name] = formula_column(formulas[name], features, columns)
        return self.beside(Table(derived, np.array([columns[name] for name in formulas]), ((),) * len(lets)))

    def with_levels(self, leading: Levels) -> "Table":
        """The same data, recoded so that each feature's levels start with the given ones."""
        values = self.values.copy()
        levels = []
        ordered = set(self.ordered)
        for feature, (first, present) in enumerate(zip(leading, self.levels, strict=True)):
            code_of = {level: code for code, level in enumerate(dict.fromkeys((*first, *present)))}
            levels.append(tuple(code_of))
            if levels[-1] != present:
                values[feature] = np.array([*(code_of[level] for level in present), np.nan])[self.codes(feature)]
                ordered.discard(feature)
        return Table(self.features, values, tuple(levels), frozenset(ordered))

    def row(self, index: int) -> dict[str, Any]:
        """One row as plain Python values."""
        cells = zip(self.features, self.levels, self.values[:, index].tolist(), strict=True)
        return {feature.name: _plain_value(feature.kind, levels, value) for feature, levels, value in cells}

    def __getitem__(self, name: str) -> Column | NDArray[np.datetime64]:
        feature = self.position[name]
        kind = self.features[feature].kind
        if kind is Kind.NUMBER:
            return np.asarray(self.values[feature])
        if kind.is_date:
            return as_datetimes(self.values[feature])
        if kind is Kind.CATEGORY:
            return Coded(self.codes(feature), [str(level) for level in self.levels[feature]])
        return np.array([*self.levels[feature], np.nan], np.float64)[self.codes(feature)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.position)

    def __contains__(self, name: str) -> bool:
        return name in self.position

    def __len__(self) -> int:
        return self.row_count

    def keys(self) -> KeysView[str]:
        return self.position.keys()


def _plain_value(kind: Kind, levels: Sequence[Label], value: float) -> Any:
    if value != value:
        return None
    if kind.is_date:
        return as_datetime(value).date() if kind is Kind.DATE else as_datetime(value)
    return value if kind is Kind.NUMBER else levels[int(value)]


def stacked(tables: Sequence[Table]) -> Table:
    """The rows of tables that have the same features, with their levels merged and sorted."""
    if len(tables) == 1:
        return tables[0]
    by_feature = zip(*(table.levels for table in tables), strict=True)
    levels = tuple(tuple(sorted(set().union(*of_feature))) for of_feature in by_feature)
    values = np.empty((len(levels), sum(table.row_count for table in tables)))
    start = 0
    for table in tables:
        values[:, start : start + table.row_count] = table.with_levels(levels).values
        start += table.row_count
    return Table(tables[0].features, values, levels)


def row_hashes(columns: Iterable[NDArray[Any]], row_count: int) -> NDArray[np.uint64]:
    """Equal for equal rows. A column holds numbers or, as uint64, hashes. Stored files record the result."""
    hashes = np.zeros(row_count, np.uint64)
    for column in columns:
        is_hashed = column.dtype == np.uint64
        hashes += column if is_hashed else np.where(np.isnan(column), np.inf, column + 0.0).view(np.uint64)
        for _ in range(2):
            hashes ^= hashes >> np.uint64(32)
            hashes *= _MIXER
    return hashes

"""The bins of all columns, and the translation of conditions to and from them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rulec.coverage.conditions import ABOVE, AMONG, AT_MOST, EMPTY, Conditions, Terms
from rulec.learners.refine.axes import Axis, finer_axis
from rulec.learners.refine.problem import UNUSED
from rulec.tables.table import Table

_FINER_CUTS, _MOST_FINER_CUTS = 24, 1200  # in a bin, and in all


@dataclass(frozen=True)
class Grid:
    """The features that rules may test, with the table that declares them."""

    table: Table
    axes: tuple[Axis, ...]

    @cached_property
    def starts(self) -> NDArray[np.intp]:
        return np.cumsum([0, *(axis.size for axis in self.axes)])

    @cached_property
    def width(self) -> int:
        return max(axis.size for axis in self.axes)

    def cells(self, table: Table) -> NDArray[np.uint16]:
        cells = np.empty((table.row_count, len(self.axes)), np.uint16)
        for place, axis in enumerate(self.axes):
            cells[:, place] = self.starts[place] + axis.bins(table.values[axis.feature])
        return cells

    def zoomed(self, feature: NDArray[np.int32], allowed: NDArray[np.bool_]) -> "Grid":
        """The same cuts, and more on both sides of those that a draft uses."""
        axes = list(self.axes)
        cut_count = max(min(_FINER_CUTS, _MOST_FINER_CUTS // (2 * int((feature != UNUSED).sum()) + 1)), 1)
        for place, axis in enumerate(self.axes):
            passes = allowed[feature == place, : axis.size - 1]
            used = np.flatnonzero((passes[:, 1:] != passes[:, :-1]).any(axis=0))
            if len(used) and not self.table.is_categorical[axis.feature]:
                axes[place] = finer_axis(axis, self.table.values[axis.feature], np.union1d(used, used + 1), cut_count)
        return Grid(self.table, tuple(axes))

    def bins_within(self, coarser: "Grid") -> NDArray[np.intp]:
        """For each feature and bin, the bin of a coarser grid that holds it."""
        within = np.zeros((len(self.axes), self.width), np.intp)
        for row, axis, coarse in zip(within, self.axes, coarser.axes, strict=True):
            if axis.cuts is None:
                row[: axis.size] = np.arange(axis.size)
            else:
                row[: axis.size] = coarse.bins(np.append(axis.cuts, [np.inf, np.nan]))
        return within

    def conditions(self, feature: NDArray[np.int32], allowed: NDArray[np.bool_]) -> Conditions:
        """A draft's rules over raw columns."""
        used = feature != UNUSED
        count, codes = int(used.sum()), np.arange(max(map(len, self.table.levels)) + 1.0)
        terms = Terms(
            feature=np.zeros(count, np.int32),
            kind=np.full(count, AMONG, np.int8),
            threshold=np.zeros(count),
            members=np.full(count, -1, np.int32),
            missing=np.zeros(count, np.bool_),
            sets=np.zeros((count, len(codes)), np.bool_),
        )
        for term, (place, passes) in enumerate(zip(feature[used], allowed[used], strict=True)):
            axis = self.axes[place]
            terms.feature[term], terms.missing[term] = axis.feature, passes[axis.size - 1]
            if self.table.is_categorical[axis.feature]:
                terms.members[term], terms.sets[term] = term, passes[axis.bins(codes)]
            else:
                assert axis.cuts is not None
                terms.kind[term] = AT_MOST if passes[0] else ABOVE
                terms.threshold[term] = np.append(axis.cuts, np.inf)[(passes[: axis.size - 1] == passes[0]).sum() - 1]
        return Conditions(terms, np.where(used, np.cumsum(used).reshape(used.shape) - 1, EMPTY).astype(np.int32))

    def nearest(self, conditions: Conditions) -> tuple[NDArray[np.int32], NDArray[np.bool_]]:
        """A draft's `feature` and `allowed` for conditions over raw columns. Terms off the grid are left out."""
        terms = conditions.terms
        feature = np.full(len(terms) + 1, UNUSED, np.int32)
        allowed = np.zeros((len(terms) + 1, self.width), np.bool_)
        for place, axis in enumerate(self.axes):
            own = np.flatnonzero(terms.feature == axis.feature)
            if axis.listed is not None:
                levels = np.append(np.minimum(axis.listed, terms.sets.shape[1] - 1), -1)
                passes = terms.sets[terms.members[own]][:, levels]
            elif self.table.is_categorical[axis.feature]:
                continue  # a tree's set of ordered levels need not be a range
            else:
                below = np.arange(axis.size - 1) <= axis.bins(terms.threshold[own])[:, None]
                passes = below == (terms.kind[own] == AT_MOST)[:, None]
            feature[own], allowed[own, : axis.size - 1] = place, passes
            allowed[own, axis.size - 1] = terms.missing[own] & self.table.has_missing[axis.feature]
        return feature[conditions.ids], allowed[conditions.ids]

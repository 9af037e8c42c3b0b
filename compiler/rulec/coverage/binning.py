"""Columns cut into bins at round thresholds, and the translation of conditions to and from those bins."""

from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rulec.coverage.conditions import ABOVE, AMONG, AT_MOST, EMPTY, Conditions, Terms
from rulec.coverage.levels import FEW_LEVELS
from rulec.coverage.readable import roundest_between, shortest_decimals
from rulec.tables.table import Table

UNUSED = -1
"""In an array of features, a place that holds no condition."""

_MOST_LEVELS = 200
_FEWEST_LEVEL_ROWS = 4
_MOST_MODEL_CUTS = 48
_CUTS = 40
# Prices, in conditions. They buy short sets and round thresholds wherever those do about as well.
_LEVEL_PRICE = 0.3
_TELLING_PRICE = 0.05
_MISSING_PRICE = 0.3
_DIGIT_PRICE = 0.1

_FINER_CUTS, _MOST_FINER_CUTS = 24, 1200  # in a bin, and in all


@dataclass(frozen=True)
class Bins:
    """One feature's bins: between `cuts`, which also serve ordered levels, or one for each of the `listed` levels.

    Naming a level costs `level_price`, unless it is among the `telling` ones, which have proved themselves.
    """

    feature: int
    cuts: NDArray[np.float64] | None = None
    listed: NDArray[np.intp] | None = None
    level_price: float = _LEVEL_PRICE
    telling: tuple[int, ...] = ()

    @cached_property
    def prices(self) -> NDArray[np.float64]:
        if self.listed is not None:
            prices = np.where(np.isin(self.listed, self.telling), _TELLING_PRICE, self.level_price)
            return np.append(prices, [self.level_price, _MISSING_PRICE])
        assert self.cuts is not None
        digits = [len(Decimal(repr(cut)).normalize().as_tuple().digits) for cut in self.cuts.tolist()]
        shared = min(digits, default=1) - 1  # no choice of a date, say, could spare these
        return np.append(_DIGIT_PRICE * (np.array(digits) - shared), [0, _MISSING_PRICE])

    @property
    def size(self) -> int:
        return len(self.prices)

    def bins(self, values: NDArray[np.float64]) -> NDArray[np.intp]:
        if self.listed is None:
            assert self.cuts is not None
            found = np.searchsorted(self.cuts, values)
        else:
            bin_of = np.full(self.listed.max(initial=0) + 2, len(self.listed))
            bin_of[self.listed] = np.arange(len(self.listed))
            found = bin_of[np.fmin(values, len(bin_of) - 1).astype(np.intp)]
        return np.where(np.isnan(values), self.size - 1, found)


def column_bins(
    table: Table,
    repeats: NDArray[np.float64],
    feature: int,
    model_cuts: ArrayLike = (),
    telling: tuple[int, ...] = (),
) -> Bins:
    """Each row counts `repeats` times. `model_cuts` are a model's thresholds on this feature, most important first.

    The `telling` levels of a category get bins however rare they are.
    """
    present = ~np.isnan(table.values[feature])
    values, which = np.unique(table.values[feature, present], return_inverse=True)
    counts = np.bincount(which, repeats[present])
    if feature in table.ordered and len(values) <= _MOST_LEVELS:
        return Bins(feature, cuts=values[:-1])
    if table.is_categorical[feature]:
        return _level_bins(feature, values.astype(np.intp), counts, telling)
    first = last = np.arange(max(len(values) - 1, 0))
    if len(first) > _CUTS * 1.5:
        first = _run_starts(counts, _CUTS)
        last = np.append(first[1:], len(values) - 1) - 1
        exact = np.searchsorted(values, np.asarray(model_cuts, np.float64), "right") - 1
        exact = exact[(exact >= 0) & (exact < len(values) - 1)]
        exact = exact[np.sort(np.unique(exact, return_index=True)[1])[:_MOST_MODEL_CUTS]]
        first, last = np.append(first, exact), np.append(last, exact)
    return Bins(feature, cuts=_one_per_gap(values, _roundest(values, first, last)))


def _level_bins(feature: int, levels: NDArray[np.intp], counts: NDArray[Any], telling: tuple[int, ...]) -> Bins:
    """Among many levels some always fit by chance, so there the rare ones are not listed and the others cost more."""
    if len(levels) <= FEW_LEVELS:
        return Bins(feature, listed=np.union1d(levels, telling).astype(np.intp))
    commonest = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
    price = _LEVEL_PRICE * (len(commonest) / FEW_LEVELS) ** 1.5
    common = np.setdiff1d(levels[commonest[counts[commonest] >= _FEWEST_LEVEL_ROWS]], telling)
    return Bins(feature, listed=np.append(common, telling).astype(np.intp), level_price=price, telling=telling)


def finer_bins(axis: Bins, column: NDArray[np.float64], near: NDArray[np.intp], cut_count: int) -> Bins:
    """With up to `cut_count` more cuts in each of the bins `near`."""
    assert axis.cuts is not None
    values = np.unique(column[~np.isnan(column)])
    edges = np.searchsorted(values, np.concatenate([[-np.inf], axis.cuts, [np.inf]]), "right")
    near = near[edges[near] < edges[near + 1]]  # a pinned threshold may have no rows beyond it
    if not len(near):
        return axis
    runs = [np.unique(np.linspace(edges[at], edges[at + 1] - 1, cut_count + 1).astype(np.intp)) for at in near]
    first, last = np.concatenate([run[:-1] for run in runs]), np.concatenate([run[1:] - 1 for run in runs])
    return Bins(axis.feature, cuts=_one_per_gap(values, np.append(axis.cuts, _roundest(values, first, last))))


def _roundest(values: NDArray[np.float64], first: NDArray[np.intp], last: NDArray[np.intp]) -> NDArray[np.float64]:
    """The roundest number in each run of gaps. Gap g lies between values g and g + 1."""
    low, high = values[first], values[last + 1]
    middle = low / 2 + high / 2
    cuts = roundest_between(low, high, np.where(middle < high, middle, low))
    above = np.searchsorted(values, cuts, "right")
    return shortest_decimals(values[above - 1], values[above], cuts)


def _one_per_gap(values: NDArray[np.float64], cuts: NDArray[np.float64]) -> NDArray[np.float64]:
    return cuts[np.unique(np.searchsorted(values, cuts, "right"), return_index=True)[1]]


def _run_starts(counts: NDArray[Any], run_count: int) -> NDArray[np.intp]:
    """Runs with about equal shares of the rows, but finer in the tails, where rare classes live.

    A very common value counts for little, and the gaps on both its sides are runs of their own.
    """
    common = counts > 2 * counts.sum() / run_count
    mass = np.cumsum(np.minimum(counts, counts[~common].sum() / run_count + 1))
    shares = (1 - np.cos(np.linspace(0, np.pi, run_count, endpoint=False))) / 2
    beside_common = (np.flatnonzero(common)[:, None] + np.array([-1, 0, 1])).ravel()
    starts = np.append(np.searchsorted(mass, shares * mass[-1]), beside_common)
    return np.unique(np.clip(starts, 0, len(counts) - 2))


@dataclass(frozen=True)
class Binning:
    """The features that rules may test, with the table that declares them."""

    table: Table
    axes: tuple[Bins, ...]

    @cached_property
    def starts(self) -> NDArray[np.intp]:
        return np.cumsum([0, *(axis.size for axis in self.axes)])

    @cached_property
    def width(self) -> int:
        return max(axis.size for axis in self.axes)

    def zoomed(self, feature: NDArray[np.int32], allowed: NDArray[np.bool_]) -> "Binning":
        """The same cuts, and more on both sides of those that a draft uses."""
        axes = list(self.axes)
        cut_count = max(min(_FINER_CUTS, _MOST_FINER_CUTS // (2 * int((feature != UNUSED).sum()) + 1)), 1)
        for place, axis in enumerate(self.axes):
            passes = allowed[feature == place, : axis.size - 1]
            used = np.flatnonzero((passes[:, 1:] != passes[:, :-1]).any(axis=0))
            if len(used) and not self.table.is_categorical[axis.feature]:
                axes[place] = finer_bins(axis, self.table.values[axis.feature], np.union1d(used, used + 1), cut_count)
        return Binning(self.table, tuple(axes))

    def bins_within(self, coarser: "Binning") -> NDArray[np.intp]:
        """For each feature and bin, the bin of a coarser binning that holds it."""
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
        """A draft's `feature` and `allowed` for conditions over raw columns. Terms off the binning are left out."""
        terms = conditions.terms
        feature = np.full(len(terms) + 1, UNUSED, np.int32)
        allowed = np.zeros((len(terms) + 1, self.width), np.bool_)
        for place, axis in enumerate(self.axes):
            on_axis = np.flatnonzero(terms.feature == axis.feature)
            if axis.listed is not None:
                levels = np.append(np.minimum(axis.listed, terms.sets.shape[1] - 1), -1)
                passes = terms.sets[terms.members[on_axis]][:, levels]
            elif self.table.is_categorical[axis.feature]:
                continue  # a tree's set of ordered levels need not be a range
            else:
                below = np.arange(axis.size - 1) <= axis.bins(terms.threshold[on_axis])[:, None]
                passes = below == (terms.kind[on_axis] == AT_MOST)[:, None]
            feature[on_axis], allowed[on_axis, : axis.size - 1] = place, passes
            allowed[on_axis, axis.size - 1] = terms.missing[on_axis] & self.table.has_missing[axis.feature]
        return feature[conditions.ids], allowed[conditions.ids]

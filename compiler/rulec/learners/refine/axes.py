"""The bins into which one column is cut."""

from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.coverage.readable import shortest_decimals
from rulec.learners.refine.cases import Cases

_FEW_LEVELS, _MOST_LEVELS = 16, 200
_FEWEST_LEVEL_ROWS = 4
_MOST_MODEL_CUTS = 48
_CUTS = 40
# Prices, in conditions. They buy short sets and round thresholds wherever those do about as well.
_LEVEL_PRICE = 0.3
_MISSING_PRICE = 0.3
_DIGIT_PRICE = 0.1


@dataclass(frozen=True)
class Axis:
    """One feature's bins: between `cuts`, which also serve ordered levels, or one for each of the `listed` levels."""

    feature: int
    cuts: NDArray[np.float64] | None = None
    listed: NDArray[np.intp] | None = None
    level_price: float = _LEVEL_PRICE

    @cached_property
    def prices(self) -> NDArray[np.float64]:
        if self.listed is not None:
            return np.append(np.full(len(self.listed) + 1, self.level_price), _MISSING_PRICE)
        assert self.cuts is not None
        digits = [len(Decimal(repr(cut)).normalize().as_tuple().digits) for cut in self.cuts.tolist()]
        return np.append(_DIGIT_PRICE * np.array(digits), [0, _MISSING_PRICE])

    @property
    def size(self) -> int:
        return len(self.prices)

    def bins(self, values: NDArray[np.float64]) -> NDArray[np.intp]:
        if self.listed is None:
            assert self.cuts is not None
            found = np.searchsorted(self.cuts, values)
        else:
            found = np.searchsorted(self.listed, values)
            found[np.append(self.listed, -1)[found] != values] = len(self.listed)
        return np.where(np.isnan(values), self.size - 1, found)


def make_axis(cases: Cases, feature: int, model_cuts: NDArray[np.float64]) -> Axis:
    """`model_cuts` are the thresholds at which a model splits this feature, most important first."""
    table, present = cases.table, ~np.isnan(cases.table.values[feature])
    values, which = np.unique(table.values[feature, present], return_inverse=True)
    counts = np.bincount(which, cases.repeats[present])
    if feature in table.ordered and len(values) <= _MOST_LEVELS:
        return Axis(feature, cuts=values[:-1])
    if table.is_categorical[feature]:
        return _level_axis(feature, values.astype(np.intp), counts)
    first = last = np.arange(max(len(values) - 1, 0))
    if len(first) > _CUTS:
        first = _run_starts(counts, _CUTS)
        last = np.append(first[1:], len(values) - 1) - 1
        exact = np.searchsorted(values, model_cuts, "right") - 1
        exact = exact[(exact >= 0) & (exact < len(values) - 1)]
        exact = exact[np.sort(np.unique(exact, return_index=True)[1])[:_MOST_MODEL_CUTS]]
        first, last = np.append(first, exact), np.append(last, exact)
    return Axis(feature, cuts=_one_per_gap(values, _roundest(values, first, last)))


def _level_axis(feature: int, levels: NDArray[np.intp], counts: NDArray[Any]) -> Axis:
    """Among many levels some always fit by chance, so there the rare ones are not listed and the others cost more."""
    if len(levels) <= _FEW_LEVELS:
        return Axis(feature, listed=levels)
    commonest = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
    price = _LEVEL_PRICE * (len(commonest) / _FEW_LEVELS) ** 1.5
    return Axis(feature, listed=np.sort(levels[commonest[counts[commonest] >= _FEWEST_LEVEL_ROWS]]), level_price=price)


def finer_axis(axis: Axis, column: NDArray[np.float64], near: NDArray[np.intp], cut_count: int) -> Axis:
    """With up to `cut_count` more cuts in each of the bins `near`."""
    assert axis.cuts is not None
    values = np.unique(column[~np.isnan(column)])
    edges = np.searchsorted(values, np.concatenate([[-np.inf], axis.cuts, [np.inf]]), "right")
    runs = [np.unique(np.linspace(edges[at], edges[at + 1] - 1, cut_count + 1).astype(np.intp)) for at in near]
    first, last = np.concatenate([run[:-1] for run in runs]), np.concatenate([run[1:] - 1 for run in runs])
    return Axis(axis.feature, cuts=_one_per_gap(values, np.append(axis.cuts, _roundest(values, first, last))))


def _roundest(values: NDArray[np.float64], first: NDArray[np.intp], last: NDArray[np.intp]) -> NDArray[np.float64]:
    """The roundest number in each run of gaps. Gap g lies between values g and g + 1."""
    low, high = values[first], values[last + 1]
    middle = low / 2 + high / 2
    return shortest_decimals(low, high, np.where(middle < high, middle, low))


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

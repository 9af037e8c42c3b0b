"""The population stability index (PSI), and the changes to a column that are faults more often than drift."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri

from rulec.evaluation.ranking import equal_bands
from rulec.tables.table import Table
from rulec.tables.weights import Weights, effective_rows
from rulec_runtime.ir import Label

MODERATE, LARGE = 0.1, 0.25
"""The trade's marks on the index."""

_BANDS = 10


@dataclass(frozen=True)
class Stability:
    """Two samples of one population, of these sizes, have an `index` below `by_chance` 19 times in 20."""

    index: float
    by_chance: float

    @property
    def has_moved(self) -> bool:
        return self.index >= max(MODERATE, self.by_chance)


def stability(before: NDArray[Any], after: NDArray[Any], weights: tuple[Weights, Weights] = (None, None)) -> Stability:
    """Of rows given as the numbers of their bins. A bin that is empty on one side only gets half a row there."""
    size = int(max(before.max(), after.max())) + 1
    totals = np.array([np.bincount(bins, own, size) for bins, own in zip((before, after), weights, strict=True)])
    totals = totals[:, totals.any(axis=0)]
    rows = np.array([[effective_rows(len(bins), own)] for bins, own in zip((before, after), weights, strict=True)])
    shares = totals / totals.sum(axis=1, keepdims=True)
    # That half row may not outweigh the other side, or a small sample would seem to have gained what it lacks.
    old, new = np.where(shares > 0, shares, np.minimum(0.5 / rows, shares[::-1]))
    by_chance = chdtri(max(len(old) - 1, 1), 0.05) * (1 / rows).sum()
    return Stability(float((new - old) @ np.log(new / old)), float(by_chance))


def number_stability(
    before: NDArray[Any], after: NDArray[Any], weights: tuple[Weights, Weights] = (None, None)
) -> Stability:
    """The bins are the tenths of the earlier values, and one for missing values."""
    present = ~np.isnan(before)
    ends = equal_bands(before[present], _BANDS, None if weights[0] is None else weights[0][present])
    if len(ends) > 1:  # a constant column keeps its end, and so a bin for larger values
        ends = ends[:-1]
    elif len(ends):
        ends = np.array([np.nextafter(ends[0], -np.inf), ends[0]])
    old, new = (np.where(np.isnan(own), 0, 1 + np.searchsorted(ends, own)) for own in (before, after))
    return stability(old, new, weights)


def column_stability(before: Table, after: Table, weights: tuple[Weights, Weights] = (None, None)) -> list[Stability]:
    """For each feature of two tables that have the same ones. Each category is a bin."""
    after = after.with_levels(before.levels)
    return [
        stability(before.codes(at) + 1, after.codes(at) + 1, weights)
        if before.is_categorical[at]
        else number_stability(before.values[at], after.values[at], weights)
        for at in range(len(before.features))
    ]


def category_rows(table: Table, name: str, without: Collection[Label] = ()) -> dict[Label, int]:
    """The rows of each category that occurs, the most common first."""
    at, known = table.position[name], set(without)
    counts = np.bincount(table.codes(at) + 1, minlength=len(table.levels[at]) + 1)[1:].tolist()
    found = [(level, rows) for level, rows in zip(table.levels[at], counts, strict=True) if rows and level not in known]
    return dict(sorted(found, key=lambda pair: -pair[1]))

"""Which raw numbers go left at a split of a derived column.

The column's turns part the raw numbers into intervals, on each of which it never falls, or is NaN. Bisection in each
interval finds every number at which a split could change sides, and the column itself then says on which side each
piece lies. A model may also read some numbers as missing: XGBoost's `missing`, the zeros of a sparse matrix, LightGBM's
zero band, what a logarithm makes NaN. Where those go the way of NaN at every split, the feature declares them missing.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from rulec.ensembles.ensemble import Nodes
from rulec.ensembles.thresholds import LARGEST, last_at_most
from rulec.importers.columns import Derived, RawColumn
from rulec.importers.fitted import MissingBand
from rulec_runtime.values import is_missing

Span = tuple[float, float]
"""The numbers from one to another, both included."""

Numbers = NDArray[np.float64]


@dataclass
class Sides:
    """Split `splits[i]` has row `which[i]` of the tables. Piece j of a row holds the numbers above `ends[j - 1]`, up
    to `ends[j]`, and goes `left` or not. The side of a piece that is `free` does not matter.

    `absent` lists the spans that the estimator reads as missing.
    """

    splits: NDArray[np.intp]
    which: NDArray[np.intp]
    ends: Numbers
    left: NDArray[np.bool_]
    free: NDArray[np.bool_]
    missing_left: NDArray[np.bool_]
    absent: list[Span]

    def within(self, span: Span) -> NDArray[np.bool_]:
        return np.asarray((self._starts() >= span[0]) & (self.ends <= span[1]))

    def treats_as_missing(self, span: Span) -> bool:
        touches = (self._starts() <= span[1]) & (self.ends >= span[0]) & ~self.free
        return not (touches & (self.left != self.missing_left[:, None])).any()

    def cut_count(self, also_free: NDArray[np.bool_] | bool = False) -> int:
        return int(np.diff(self._settled(self.free | also_free), axis=1).sum(axis=1).clip(min=1).sum())

    def restate(self, nodes: Nodes) -> dict[int, list[float]]:
        """Give each split its first cut, with the lowest numbers to the left. Return all the cuts of any with more."""
        left = self._settled(self.free)
        changes = np.diff(left, axis=1, append=left[:, -1:])
        counts = changes.sum(axis=1)
        first = self.ends[np.arange(len(left)), changes.argmax(axis=1)]
        nodes.threshold[self.splits] = np.where(counts, first, np.inf)[self.which]
        nodes.missing_left[self.splits] = (self.missing_left == left[:, 0])[self.which]
        turned = self.splits[~left[self.which, 0]]
        nodes.left[turned], nodes.right[turned] = nodes.right[turned], nodes.left[turned]
        several = counts[self.which] > 1
        rows = zip(self.splits[several].tolist(), self.which[several].tolist(), strict=True)
        return {split: self.ends[row, changes[row]].tolist() for split, row in rows}

    def _starts(self) -> Numbers:
        with np.errstate(over="ignore"):
            return np.nextafter(_before(self.ends), np.inf)

    def _settled(self, free: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """A free piece takes the side of the nearest before it that is not, or else of the first."""
        places = np.where(free, (~free).argmax(axis=1)[:, None], np.arange(free.shape[1]))
        return np.take_along_axis(self.left, np.maximum.accumulate(places, axis=1), axis=1)


def sides_of(column: Derived, splits: NDArray[np.intp], nodes: Nodes, band: MissingBand) -> Sides:
    raw = column.raw
    keys = np.column_stack([part[splits] for part in (nodes.threshold, nodes.missing_left, band.nodes)])
    _, first, which = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    distinct = splits[first][:, None]
    limits = [band.low, band.high] if band.nodes[splits].any() else []
    breaks = breaks_of(column)
    crossings = _crossings(column, breaks, np.append(nodes.threshold[distinct], limits))
    cuts = crossings[: len(first)]
    band_ends = crossings[len(first) :]
    stand_in = [] if is_missing(raw.blank) else [math.nextafter(raw.blank, -math.inf), raw.blank]
    # A step that refuses NaN may lie on another of the raw column's ways through the pipeline.
    guards = [breaks_of(other) for other in raw.complete if isinstance(other, Derived) and other is not column]
    shared = np.unique(np.concatenate([breaks[1:], band_ends.ravel(), stand_in, *guards]))
    ends = np.sort(np.hstack([cuts, np.tile(shared, (len(first), 1))]), axis=1)
    members = np.append(ends.clip(-LARGEST, LARGEST), np.array([raw.blank], np.float64))
    values = column(members).astype(np.float64)
    values = np.column_stack([values[:-1].reshape(ends.shape), np.repeat(values[-1], len(first))])
    left = np.where(band.is_absent(values, distinct), nodes.missing_left[distinct], values <= nodes.threshold[distinct])
    free = (ends == _before(ends)) | raw.refuses(members[:-1]).reshape(ends.shape)
    absent = _absent_spans(column, breaks, band_ends)
    sides = Sides(splits, which.ravel(), ends, left[:, :-1], free, left[:, -1], absent)
    if stand_in:
        sides.free |= sides.within((raw.blank, raw.blank))
    return sides


def missing_spans(raw: RawColumn, uses: Sequence[Sides]) -> list[Span]:
    """The spans that the feature declares missing, as that is true and saves cuts. Their pieces become free."""
    declared = []
    for span in sorted({span for sides in uses for span in sides.absent}):
        is_true = raw.takes_missing and all(sides.treats_as_missing(span) for sides in uses)
        if is_true and any(sides.cut_count(sides.within(span)) < sides.cut_count() for sides in uses):
            declared.append(span)
            for sides in uses:
                sides.free |= sides.within(span)
    return declared


def _before(ends: Numbers) -> Numbers:
    return np.pad(ends[:, :-1], ((0, 0), (1, 0)), constant_values=-np.inf)


def breaks_of(column: Derived) -> Numbers:
    """Each interval lies above one of these, up to the next."""
    breaks = np.array([-np.inf, LARGEST])
    for earlier, limits in column.turns:
        breaks = np.union1d(breaks, _crossings(earlier, breaks, np.array(limits, np.float64)))
    return breaks


def _crossings(column: Derived, breaks: Numbers, limits: Numbers) -> Numbers:
    """For each limit and stretch, the last number there at which the column is at most the limit, or else a break."""
    found = []
    for below, last in pairwise(breaks.tolist()):
        first = math.nextafter(below, math.inf)
        lowest, highest = column(np.array([first, last])).astype(np.float64)
        if not column.steps:
            found.append(limits.clip(below, last))
        elif lowest < highest:
            found.append(last_at_most(partial(_clipped, column, first, last), limits).clip(below, last))
    return np.array(found, np.float64).reshape(len(found), len(limits)).T


def _clipped(column: Derived, first: float, last: float, numbers: Numbers) -> Numbers:
    return column(numbers.clip(first, last))


def _absent_spans(column: Derived, breaks: Numbers, band_ends: Numbers) -> list[Span]:
    is_nan = np.isnan(column(breaks[1:]).astype(np.float64))
    pieces = [*zip(breaks[:-1][is_nan].tolist(), breaks[1:][is_nan].tolist(), strict=True)]
    if len(band_ends):
        pieces += [(low, high) for low, high in band_ends.T.tolist() if -math.inf < low < high < LARGEST]
    return [(math.nextafter(below, math.inf) + 0.0, last) for below, last in pieces]

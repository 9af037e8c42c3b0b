"""The most promising next term: a band cut in two, or an interaction.

A candidate's gain is what one Newton step on all the weights would save. So what the card's terms already say of its
rows is projected out, and a column that only repeats another gains nothing.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from rulec.learners.points.fitting import RIDGE, Fit, Floats, Observations
from rulec.learners.points.layout import BandedColumn, Cells, Interaction, Part, TermSide

_PRICE_SHARE = 0.05  # how much a bin's price, in conditions, counts against a gain
_LEVEL_PRIOR = 0.02  # of a band's curvature: rare categories sort to the middle, where no short set takes them
_NEW_PARENTS = 6
_SHORTLIST = 24


@dataclass(frozen=True)
class TermCandidate:
    part: Part
    gain: float


@dataclass(frozen=True)
class TermSpace:
    """What a search may use. The bins of all columns are also numbered in one row, column after column.

    `prices` says how hard each bin's cut or category is to read. A band must hold `fewest_rows` of the real rows:
    `cells`, of which each counts for its `rows`.
    """

    columns: tuple[BandedColumn, ...]
    prices: Floats
    evidence: Observations
    cells: Cells
    rows: Floats
    fewest_rows: float

    @cached_property
    def starts(self) -> NDArray[np.intp]:
        return np.cumsum([0, *(column.size for column in self.columns)])

    @cached_property
    def owner(self) -> NDArray[np.intp]:
        return np.repeat(np.arange(len(self.columns)), np.diff(self.starts))

    @cached_property
    def is_ordered(self) -> NDArray[np.bool_]:
        return np.array([column.is_ordered for column in self.columns])[self.owner]

    @cached_property
    def is_missing(self) -> NDArray[np.bool_]:
        return np.isin(np.arange(self.starts[-1]), self.starts[1:] - 1)

    @cached_property
    def directions(self) -> NDArray[np.intp]:
        return np.array([column.direction for column in self.columns])[self.owner]

    @cached_property
    def bin_rows(self) -> Floats:
        return np.concatenate([np.bincount(self.cells[own.place], self.rows, own.size) for own in self.columns])

    @cached_property
    def members(self) -> sparse.csc_array:
        """For each bin, its rows of the evidence."""
        bins = (self.evidence.cells + self.starts[:-1, None]).T.ravel()
        ends = np.arange(0, len(bins) + 1, len(self.columns))
        return sparse.csc_array((np.ones(len(bins)), bins, ends), shape=(self.starts[-1], len(ends) - 1))

    @cached_property
    def places_of_missing(self) -> tuple[int, ...]:
        """Missing numbers are tried after all the others and, if there are any, before them."""
        return (1, -1) if self.bin_rows[self.is_missing & self.is_ordered].any() else (1,)

    def side(self, bins: NDArray[np.intp]) -> TermSide:
        column = self.columns[self.owner[bins[0]]]
        passes = np.zeros(column.size, np.bool_)
        passes[bins - self.starts[column.place]] = True
        return TermSide(column, tuple(passes.tolist()))

    def band_rows(self, part: Part) -> Floats:
        return np.bincount(part.of_rows(self.cells), self.rows, len(part.terms) + 1).astype(np.float64)


class _Cuts:
    """Every way to cut groups of bins in two. Each group is put in order, and a cut takes its first bins."""

    def __init__(
        self, space: TermSpace, groups: NDArray[np.intp], pull: Floats, curvature: Floats, missing: int
    ) -> None:
        rates = pull / (curvature + _LEVEL_PRIOR * np.bincount(groups, curvature)[groups] + 1e-12)
        self.space = space
        self.order = np.lexsort((np.where(space.is_ordered, space.is_missing * missing, rates), groups))
        in_order = groups[self.order]
        self.first, self.last = np.searchsorted(in_order, in_order), np.searchsorted(in_order, in_order, "right") - 1

    def sums(self, values: NDArray[Any]) -> tuple[Floats, Floats]:
        """What each cut takes, and what it leaves."""
        running = np.cumsum(values[self.order], axis=0)
        return running - (running - values[self.order])[self.first], running[self.last] - running

    def discounts(self) -> Floats:
        """Round thresholds and short sets win where they do about as well."""
        space = self.space
        listed = np.minimum(*self.sums(space.prices * (space.bin_rows > 0)))
        return 1 / (1 + _PRICE_SHARE * np.where(space.is_ordered[self.order], space.prices[self.order], listed))

    def cuts_values(self) -> NDArray[np.bool_]:
        """Whether a cut has values on both sides, and does not just set the missing ones apart."""
        return np.asarray(np.minimum(*self.sums(1.0 - self.space.is_missing)) > 0)

    def side(self, cut: int) -> TermSide:
        return self.space.side(self.order[self.first[cut] : cut + 1])


def _gains(pull: Floats, curvature: Floats, shared: Floats, fit: Fit) -> Floats:
    """`shared` is the curvature that each candidate has in common with each term."""
    own = curvature - ((shared @ fit.covariance) * shared).sum(axis=1)
    return np.asarray(pull**2 / (np.maximum(own, 0) + RIDGE) / 2)


def splits(space: TermSpace, fit: Fit) -> list[TermCandidate]:
    """The best split in each of the few best columns, best first."""
    pull, curvature = space.evidence.slopes(fit.scores)
    by_bin = space.members @ np.vstack([pull, fit.design * curvature]).T
    groups = space.starts[space.owner]
    for part in fit.layout.parts:
        if not isinstance(part, Interaction):
            groups[space.owner == part.column.place] += part.of_bin
    found: dict[int, TermCandidate] = {}
    for missing in space.places_of_missing:
        cuts = _Cuts(space, groups, by_bin[:, 0], by_bin[:, 1], missing)
        taken, _ = cuts.sums(by_bin)
        gains = _gains(taken[:, 0], taken[:, 1], taken[:, 1:], fit) * cuts.discounts()
        gains[np.minimum(*cuts.sums(space.bin_rows)) < space.fewest_rows - 1e-6] = 0
        gains[(space.directions[cuts.order] * taken[:, 0] > 0) & cuts.cuts_values()] = 0
        best = np.maximum.reduceat(gains, space.starts[:-1])
        for place in np.argsort(-best, kind="stable")[:_NEW_PARENTS].tolist():
            if best[place] > (found[place].gain if place in found else 0):
                side = cuts.side(space.starts[place] + gains[space.owner == place].argmax())
                found[place] = TermCandidate(fit.layout.bands(side.column).split(side), float(best[place]))
    return sorted(found.values(), key=lambda own: -own.gain)


def interaction(space: TermSpace, fit: Fit, promising: list[TermCandidate]) -> TermCandidate | None:
    """The best pair of conditions of which one is on the card already, or in a `promising` split."""
    cells = space.evidence.cells
    pull, curvature = space.evidence.slopes(fit.scores)
    parts = (*fit.layout.parts, *(candidate.part for candidate in promising))
    parents = list(dict.fromkeys(side for part in parts for side in part.sides))
    rough = sorted(_rough_pairs(space, parents, pull, curvature), key=lambda own: -own[0])[:_SHORTLIST]
    pairs = {
        Interaction.of(parent, side): discount
        for _, discount, parent, child in rough
        for side in (child, child.opposite())
    }
    if not pairs:
        return None
    holds = np.array([pair.of_rows(cells) for pair in pairs], np.float64)
    pulls, shared = holds @ pull, holds @ (fit.design * curvature).T
    gains = _gains(pulls, shared[:, 0], shared, fit) * np.array(list(pairs.values()))
    for place in np.argsort(-gains, kind="stable"):
        pair = list(pairs)[place]
        is_allowed = not pair.is_torn and pair.signs[0] * pulls[place] >= 0 and pair not in fit.layout.parts
        if is_allowed and space.band_rows(pair).min() >= space.fewest_rows:
            return TermCandidate(pair, float(gains[place]))
    return None


def _rough_pairs(
    space: TermSpace, parents: list[TermSide], pull: Floats, curvature: Floats
) -> Iterator[tuple[float, float, TermSide, TermSide]]:
    """For each parent and its opposite, the best cut of its rows alone, as in a tree: gain, discount and sides."""
    evidence = space.evidence
    amounts = np.column_stack([pull, curvature, evidence.weights * space.rows.sum() / evidence.weights.sum()])
    holds = np.column_stack([np.ones(len(pull)), *(parent.holds(evidence.cells) for parent in parents)])
    sums = space.members @ np.einsum("ra,rp->rap", amounts, holds).reshape(len(pull), -1)
    whole, *insides = sums.reshape(len(sums), amounts.shape[1], -1).transpose(2, 0, 1)
    for parent, inside in zip(parents, insides, strict=True):
        for side, by_bin in ((parent, inside), (parent.opposite(), np.maximum(whole - inside, [-np.inf, 0, 0]))):
            for missing in space.places_of_missing:
                cuts = _Cuts(space, space.owner, by_bin[:, 0], by_bin[:, 1], missing)
                taken, left = cuts.sums(by_bin)
                discounts = cuts.discounts()
                one, other, both = (own[:, 0] ** 2 / (own[:, 1] + RIDGE) for own in (taken, left, taken + left))
                gains = (one + other - both) * discounts
                gains[(np.minimum(taken, left)[:, 2] < space.fewest_rows) | (space.owner == side.column.place)] = 0
                if gains[best := int(gains.argmax())] > 0:
                    yield float(gains[best]), float(discounts[best]), side, cuts.side(best)

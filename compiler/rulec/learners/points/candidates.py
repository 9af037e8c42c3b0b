"""The most promising next term: a band cut in two, or an interaction.

A candidate's gain is what one Newton step on all the weights would save. So what the card's terms already say of its
rows is projected out, and a column that only repeats another gains nothing.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from rulec.learners.points.admission import CLEAR, ROWS, WEIGHT, Admission
from rulec.learners.points.fitting import RIDGE, Fit, Observations
from rulec.learners.points.layout import BandedColumn, Bands, Cells, Floats, Interaction, Mask, Part, TermSide

_PRICE_SHARE = 0.05  # how much a bin's price, in conditions, counts against a gain
_LEVEL_PRIOR = 0.02  # of a band's curvature: rare categories sort to the middle, where no short set takes them
_LEAST_NOVELTY, _FEWEST_NEW_ROWS = 0.15, 20  # a cut on a column that nothing else repeats has a novelty of over 0.5
_NEW_PARENTS = 6
_SHORTLIST = 24


@dataclass(frozen=True)
class TermCandidate:
    part: Part
    gain: float


@dataclass(frozen=True)
class TermSpace:
    """What a search may use. The bins of all columns are also numbered in one row, column after column.

    `prices` says how hard each bin's cut or category is to read, and `luck` what picking it can gain by chance.
    `cells` are those of all the real rows, by which a band is admitted. The `closed` columns have the bands that the
    user fixed, and get no other term.
    """

    columns: tuple[BandedColumn, ...]
    prices: Floats
    luck: Floats
    evidence: Observations
    cells: Cells
    admission: Admission
    closed: frozenset[BandedColumn]

    @cached_property
    def starts(self) -> NDArray[np.intp]:
        return np.cumsum([0, *(column.size for column in self.columns)])

    @cached_property
    def owner(self) -> NDArray[np.intp]:
        return np.repeat(np.arange(len(self.columns)), np.diff(self.starts))

    def by_bin(self, of_columns: list[Any]) -> NDArray[Any]:
        return np.asarray(np.take(of_columns, self.owner))

    @cached_property
    def has_order(self) -> Mask:
        return self.by_bin([column.ordered > 0 for column in self.columns])

    @cached_property
    def is_in_order(self) -> Mask:
        return np.concatenate([np.arange(column.size) < column.ordered for column in self.columns])

    @cached_property
    def is_closed(self) -> Mask:
        return self.by_bin([column in self.closed for column in self.columns])

    @cached_property
    def may_interact(self) -> Mask:
        return self.by_bin([not column.turns and column not in self.closed for column in self.columns])

    @cached_property
    def bin_tallies(self) -> Floats:
        return np.vstack([self.admission.tallies(self.cells[column.place], column.size) for column in self.columns])

    @cached_property
    def members(self) -> sparse.csc_array:
        """For each bin, its rows of the evidence."""
        bins = (self.evidence.cells + self.starts[:-1, None]).T.ravel()
        ends = np.arange(0, len(bins) + 1, len(self.columns))
        return sparse.csc_array((np.ones(len(bins)), bins, ends), shape=(self.starts[-1], len(ends) - 1))

    @cached_property
    def risky_ends(self) -> tuple[int, ...]:
        """Codes and missing values of high risk are tried beside the high end of an order, and beside the low end."""
        return (1, -1) if self.bin_tallies[self.has_order & ~self.is_in_order, ROWS].any() else (1,)

    def side(self, bins: NDArray[np.intp]) -> TermSide:
        column = self.columns[self.owner[bins[0]]]
        passes = np.zeros(column.size, np.bool_)
        passes[bins - self.starts[column.place]] = True
        return TermSide(column, tuple(passes.tolist()))

    def tallies(self, column: BandedColumn) -> Floats:
        return self.bin_tallies[self.starts[column.place] : self.starts[column.place + 1]]

    def with_corrected_evidence(self) -> "TermSpace":
        """The labels overrule the teacher in a bin where they clearly differ, and on a cut that parts the classes."""
        evidence = self.evidence
        for column in self.columns:
            cells = evidence.cells[column.place]
            tallies = self.tallies(column)
            evidence = self.admission.corrected(evidence, cells, tallies, CLEAR + self.luck[self.owner == column.place])
            below = np.cumsum(tallies, axis=0)
            for cut in np.flatnonzero(self.admission.separates(below, below[-1] - below))[:1]:
                halves = np.array([below[cut], below[-1] - below[cut]])
                evidence = self.admission.corrected(evidence, (cells > cut).astype(np.intp), halves, 0)
        return replace(self, evidence=evidence)

    def band_tallies(self, part: Part) -> Floats:
        return self.admission.tallies(part.of_rows(self.cells), len(part.terms) + 1)

    def admits(self, pair: Interaction) -> bool:
        """Its rows must stand apart from those that fail either side, or a thin band could hide in it."""
        first, second = (side.holds(self.cells) for side in pair.sides)
        tallies = self.admission.tallies(first + 2 * second, 4)
        of_sides = (np.bincount(side.bins, self.luck[self.owner == side.column.place], 2) for side in pair.sides)
        return bool(self.admission.admits(tallies[3], tallies[1:3], sum(map(min, of_sides))).all())

    def band_weights(self, part: Part) -> Floats:
        return self.band_tallies(part)[:, WEIGHT]


class _Cuts:
    """Every way to cut groups of bins in two. Each group is put in order, and a cut takes its first bins."""

    def __init__(self, space: TermSpace, groups: NDArray[np.intp], pull: Floats, curvature: Floats, end: int) -> None:
        group_curvature = np.bincount(groups, curvature)[groups] + 1e-12
        rates = pull / (curvature + _LEVEL_PRIOR * group_curvature)
        excess = (pull - curvature * np.bincount(groups, pull)[groups] / group_curvature) / (curvature + RIDGE)
        self.space = space
        self.order = np.lexsort((np.where(space.has_order, end * excess * ~space.is_in_order, rates), groups))
        in_order = groups[self.order]
        self.first = np.searchsorted(in_order, in_order)
        self.last = np.searchsorted(in_order, in_order, "right") - 1

    def sums(self, values: NDArray[Any]) -> tuple[Floats, Floats]:
        """What each cut takes, and what it leaves."""
        running = np.cumsum(values[self.order], axis=0)
        return running - (running - values[self.order])[self.first], running[self.last] - running

    def discounts(self) -> Floats:
        """Round thresholds and short sets win where they do about as well."""
        space = self.space
        listed = np.minimum(*self.sums(space.prices * (space.bin_tallies[:, ROWS] > 0)))
        return 1 / (1 + _PRICE_SHARE * np.where(space.has_order[self.order], space.prices[self.order], listed))

    def luck(self) -> Floats:
        return np.asarray(np.minimum(*self.sums(self.space.luck)).round(6))

    def cuts_the_order(self) -> Mask:
        """Whether a cut has amounts on both sides, and does not just set codes or missing values apart."""
        return np.asarray(np.minimum(*self.sums(self.space.is_in_order)) > 0)

    def side(self, cut: int) -> TermSide:
        return self.space.side(self.order[self.first[cut] : cut + 1])


def _unshared(shared: Floats, fit: Fit) -> Floats:
    """The curvature that is each candidate's alone, from what it has in common with each term, the constant first."""
    return np.asarray(np.maximum(shared[:, 0] - ((shared @ fit.covariance) * shared).sum(axis=1), 0))


def _gains(pull: Floats, unshared: Floats) -> Floats:
    return pull**2 / (unshared + RIDGE) / 2


def splits(space: TermSpace, fit: Fit) -> list[TermCandidate]:
    """The best split in each of the few best columns, best first."""
    pull, curvature = space.evidence.slopes(fit.scores)
    by_bin = space.members @ np.vstack([pull, fit.design * curvature]).T
    groups = space.starts[space.owner]
    directions = space.by_bin([0 if column.turns else column.direction for column in space.columns])
    for part, span in fit.layout.spans():
        if isinstance(part, Bands):
            bins = space.owner == part.column.place
            groups[bins] += part.of_bin
            directions[bins] = part.column.direction * np.sign(part.turn(fit.weights[span]) - np.array(part.of_bin))
    found: dict[int, TermCandidate] = {}
    for end in space.risky_ends:
        cuts = _Cuts(space, groups, by_bin[:, 0], by_bin[:, 1], end)
        taken, left = cuts.sums(by_bin)
        tallies = cuts.sums(space.bin_tallies)
        unshared = _unshared(taken[:, 1:], fit)
        gains = _gains(taken[:, 0], unshared) * cuts.discounts()
        gains[space.is_closed | ~space.admission.admits(*tallies, cuts.luck())] = 0
        # A cut that repeats other terms but for a few rows would set those rows apart, by points that cancel out.
        novelty = unshared / np.minimum(taken[:, 1], left[:, 1]).clip(1e-12)
        gains[(novelty < _LEAST_NOVELTY) & (novelty * np.minimum(*tallies)[:, ROWS] < _FEWEST_NEW_ROWS)] = 0
        gains[(directions[cuts.order] * taken[:, 0] > 0) & cuts.cuts_the_order()] = 0
        best = np.maximum.reduceat(gains, space.starts[:-1])
        for place in np.argsort(-best, kind="stable")[:_NEW_PARENTS].tolist():
            if best[place] > (found[place].gain if place in found else 0):
                side = cuts.side(space.starts[place] + gains[space.owner == place].argmax())
                found[place] = TermCandidate(fit.layout.bands(side.column).split(side), float(best[place]))
    return sorted(found.values(), key=lambda candidate: -candidate.gain)


def interaction(space: TermSpace, fit: Fit, promising: list[TermCandidate]) -> TermCandidate | None:
    """The best pair of conditions of which one is on the card already, or in a `promising` split."""
    pull, curvature = space.evidence.slopes(fit.scores)
    parts = (*fit.layout.parts, *(candidate.part for candidate in promising))
    sides = dict.fromkeys(side for part in parts if isinstance(part, Bands | Interaction) for side in part.sides)
    parents = [side for side in sides if space.may_interact[space.starts[side.column.place]]]
    rough = sorted(_rough_pairs(space, parents, pull, curvature), key=lambda pair: -pair[0])[:_SHORTLIST]
    pairs = {
        Interaction.of(parent, side): discount
        for _, discount, parent, child in rough
        for side in (child, child.opposite())
    }
    if not pairs:
        return None
    holds = np.array([pair.of_rows(space.evidence.cells) for pair in pairs], np.float64)
    pulls = holds @ pull
    shared = holds @ (fit.design * curvature).T
    gains = _gains(pulls, _unshared(shared, fit)) * np.array(list(pairs.values()))
    for place in np.argsort(-gains, kind="stable"):
        pair = list(pairs)[place]
        is_allowed = not pair.breaks_a_shape and pair.sign * pulls[place] >= 0 and pair not in fit.layout.parts
        if is_allowed and space.admits(pair):
            return TermCandidate(pair, float(gains[place]))
    return None


def _rough_pairs(
    space: TermSpace, parents: list[TermSide], pull: Floats, curvature: Floats
) -> Iterator[tuple[float, float, TermSide, TermSide]]:
    """For each parent and its opposite, the best cut of its rows alone, as in a tree: gain, discount and sides."""
    evidence = space.evidence
    rows = evidence.weights * space.admission.total[ROWS] / evidence.weights.sum()
    amounts = np.column_stack([pull, curvature, rows])
    holds = np.column_stack([np.ones(len(pull)), *(parent.holds(evidence.cells) for parent in parents)])
    sums = space.members @ np.einsum("ra,rp->rap", amounts, holds).reshape(len(pull), -1)
    whole, *insides = sums.reshape(len(sums), amounts.shape[1], -1).transpose(2, 0, 1)
    for parent, inside in zip(parents, insides, strict=True):
        is_barred = ~space.may_interact | (space.owner == parent.column.place)
        for side, by_bin in ((parent, inside), (parent.opposite(), np.maximum(whole - inside, [-np.inf, 0, 0]))):
            for end in space.risky_ends:
                cuts = _Cuts(space, space.owner, by_bin[:, 0], by_bin[:, 1], end)
                taken, left = cuts.sums(by_bin)
                discounts = cuts.discounts()
                one, other, both = (half[:, 0] ** 2 / (half[:, 1] + RIDGE) for half in (taken, left, taken + left))
                gains = (one + other - both) * discounts
                gains[is_barred | (np.minimum(taken, left)[:, 2] < space.admission.fewest_rows)] = 0
                if gains[best := int(gains.argmax())] > 0:
                    yield float(gains[best]), float(discounts[best]), side, cuts.side(best)

"""The lists of a card before they have points: which bins of which columns share a band.

A list has a term for each band but one. A card's score is a constant plus a weight for each term that holds.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Cells = NDArray[np.uint16]
"""For each column, each row's bin. A column's last bin holds its missing values."""


@dataclass(frozen=True)
class BandedColumn:
    """`direction` is 1 if the score may only rise with the bins, -1 if it may only fall, and otherwise 0."""

    place: int
    size: int
    is_ordered: bool
    direction: int = 0


@dataclass(frozen=True)
class TermSide:
    """One condition: the bins of a column that pass it."""

    column: BandedColumn
    bins: tuple[bool, ...]

    def holds(self, cells: Cells) -> NDArray[np.bool_]:
        return np.asarray(np.take(self.bins, cells[self.column.place]))

    def opposite(self) -> "TermSide":
        return TermSide(self.column, tuple(not passes for passes in self.bins))

    @property
    def sign(self) -> int:
        """The sign that a weight on this side must have, or 0 for either."""
        return self.column.direction * (self.bins[-2] - self.bins[0])


@dataclass(frozen=True)
class Bands:
    """A column's list: the band of each bin. Bands are numbered as they first occur.

    The bands of an ordered column are runs, and its missing values join any of them or have the last to themselves.
    """

    column: BandedColumn
    of_bin: tuple[int, ...]

    @staticmethod
    def numbered(column: BandedColumn, groups: Sequence[object]) -> "Bands":
        numbers = {group: number for number, group in enumerate(dict.fromkeys(groups))}
        return Bands(column, tuple(numbers[group] for group in groups))

    @property
    def conditions(self) -> int:
        return max(self.of_bin)

    @property
    def runs(self) -> int:
        """How many of the bands lie in order."""
        return self.of_bin[-2] + 1 if self.column.is_ordered else 0

    @cached_property
    def terms(self) -> NDArray[np.float64]:
        """For each term, the bands in which it holds. Those of runs are steps, so that a direction is a sign."""
        terms = np.eye(self.conditions + 1)
        terms[: self.runs, : self.runs] = np.triu(np.ones((self.runs, self.runs)))
        return terms[1:]

    @property
    def signs(self) -> list[int]:
        return [self.column.direction * (band < self.runs) for band in range(1, self.conditions + 1)]

    @cached_property
    def sides(self) -> tuple[TermSide, ...]:
        return tuple(TermSide(self.column, tuple(bins)) for bins in (self.terms[:, self.of_bin] > 0).tolist())

    def of_rows(self, cells: Cells) -> NDArray[np.intp]:
        return np.asarray(np.take(self.of_bin, cells[self.column.place]))

    def split(self, side: TermSide) -> "Bands":
        """`side` is part of one band."""
        return Bands.numbered(self.column, list(zip(self.of_bin, side.bins, strict=True)))

    def merged(self, first: int, second: int) -> "Bands":
        return Bands.numbered(self.column, [first if band == second else band for band in self.of_bin])

    def neighbours(self, scores: NDArray[np.float64]) -> list[tuple[int, int]]:
        """The bands that are worth merging, given the score of each."""
        if not self.runs:
            order = np.argsort(scores, kind="stable").tolist()
            return list(pairwise(order))
        pairs = [(band - 1, band) for band in range(1, self.runs)]
        if self.runs == self.conditions:
            pairs.append((int(np.abs(scores[:-1] - scores[-1]).argmin()), self.runs))
        return pairs


@dataclass(frozen=True)
class Interaction:
    """A list of one rule on several columns. Band 1 is the rows that pass all its sides."""

    sides: tuple[TermSide, ...]

    @staticmethod
    def of(*sides: TermSide) -> "Interaction":
        return Interaction(tuple(sorted(sides, key=lambda side: side.column.place)))

    @property
    def conditions(self) -> int:
        return len(self.sides)

    @property
    def terms(self) -> NDArray[np.float64]:
        return np.array([[0.0, 1.0]])

    @property
    def signs(self) -> list[int]:
        return [int(np.sign(sum(side.sign for side in self.sides)))]

    @property
    def is_torn(self) -> bool:
        """Whether its columns' directions ask for opposite signs."""
        return {-1, 1} <= {side.sign for side in self.sides}

    def of_rows(self, cells: Cells) -> NDArray[np.intp]:
        return np.asarray(np.logical_and.reduce([side.holds(cells) for side in self.sides]), np.intp)

    def neighbours(self, scores: NDArray[np.float64]) -> list[tuple[int, int]]:
        return [(0, 1)]


Part = Bands | Interaction


@dataclass(frozen=True)
class CardLayout:
    """A column has at most one `Bands`. Term 0 is the constant, and the terms of the parts follow in order."""

    parts: tuple[Part, ...] = ()

    @property
    def conditions(self) -> int:
        return sum(part.conditions for part in self.parts)

    @property
    def rules(self) -> int:
        return sum(len(part.terms) for part in self.parts)

    @property
    def signs(self) -> NDArray[np.intp]:
        return np.array([0, *(sign for part in self.parts for sign in part.signs)])

    def spans(self) -> Iterator[tuple[Part, slice]]:
        """Each part, with the places of its terms."""
        start = 1
        for part in self.parts:
            yield part, slice(start, start := start + len(part.terms))

    def design(self, cells: Cells) -> NDArray[np.float64]:
        """For each term, the rows in which it holds."""
        design = np.ones((self.rules + 1, cells.shape[1]))
        for part, span in self.spans():
            part.terms.take(part.of_rows(cells), axis=1, out=design[span], mode="clip")
        return design

    def bands(self, column: BandedColumn) -> Bands:
        found = (part for part in self.parts if isinstance(part, Bands) and part.column == column)
        return next(found, Bands(column, (0,) * column.size))

    def with_part(self, part: Part) -> "CardLayout":
        if isinstance(part, Bands) and (old := self.bands(part.column)).conditions:
            return CardLayout(tuple(part if own == old else own for own in self.parts if own != old or part.conditions))
        return CardLayout((*self.parts, part))

    def merged(self, part: Part, first: int, second: int) -> "CardLayout":
        if isinstance(part, Bands):
            return self.with_part(part.merged(first, second))
        return CardLayout(tuple(own for own in self.parts if own != part))

    def without_term(self, term: int) -> "CardLayout":
        """As if the term had no weight."""
        part, span = next((part, span) for part, span in self.spans() if term < span.stop)
        band = term - span.start + 1
        return self.merged(part, band - 1 if isinstance(part, Bands) and band < part.runs else 0, band)

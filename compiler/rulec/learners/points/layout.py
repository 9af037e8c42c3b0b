"""The lists of a card before they have points: which bins of which columns share a band.

A list has a term for each band but one. A card's score is a constant plus a weight for each term that holds.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Cells = NDArray[np.uint16]
"""For each column, each row's bin. A column's last bin holds its missing values."""


@dataclass(frozen=True)
class BandedColumn:
    """The first `ordered` bins lie in order. The others hold categories, special codes and missing values.

    `direction` is 1 if the score may only rise along the order, -1 if it may only fall, and otherwise 0.
    A column that `turns` may reverse that direction once, which makes a peak or a valley.
    """

    place: int
    size: int
    ordered: int
    direction: int = 0
    turns: bool = False


@dataclass(frozen=True)
class TermSide:
    """One condition: the bins of a column that pass it."""

    column: BandedColumn
    bins: tuple[bool, ...]

    def holds(self, cells: Cells) -> Mask:
        return np.asarray(np.take(self.bins, cells[self.column.place]))

    def opposite(self) -> "TermSide":
        return TermSide(self.column, tuple(not passes for passes in self.bins))

    @property
    def slope(self) -> int:
        """1 if the side holds the high end of the order, -1 if it holds the low end, and otherwise 0."""
        return self.bins[self.column.ordered - 1] - self.bins[0] if self.column.ordered else 0


@dataclass(frozen=True)
class Bands:
    """A column's list: the band of each bin. Bands are numbered as they first occur.

    The ordered bins form runs. Any other bin joins a run or is in a band after them.
    Bins that differ in `walls` never share a band, and pinned bands never change.
    """

    column: BandedColumn
    of_bin: tuple[int, ...]
    walls: tuple[int, ...] = field(default=(), compare=False)
    is_pinned: bool = field(default=False, compare=False)

    @staticmethod
    def whole(column: BandedColumn) -> "Bands":
        return Bands(column, (0,) * column.size)

    def regrouped(self, groups: Sequence[object]) -> "Bands":
        numbers = {group: number for number, group in enumerate(dict.fromkeys(groups))}
        return replace(self, of_bin=tuple(numbers[group] for group in groups))

    @property
    def columns(self) -> set[BandedColumn]:
        return {self.column}

    @property
    def conditions(self) -> int:
        return max(self.of_bin)

    @property
    def runs(self) -> int:
        """How many of the bands lie in order."""
        return self.of_bin[self.column.ordered - 1] + 1 if self.column.ordered else 0

    @cached_property
    def terms(self) -> Floats:
        """For each term, the bands in which it holds. Those of runs are steps, so that a direction is a sign."""
        terms = np.eye(self.conditions + 1)
        terms[: self.runs, : self.runs] = np.triu(np.ones((self.runs, self.runs)))
        return terms[1:]

    def turn(self, weights: Floats) -> int:
        """The last run that the column's direction holds up to."""
        if not self.column.turns:
            return self.runs
        return int((self.column.direction * weights @ self.terms)[: self.runs].argmax())

    def signs(self, weights: Floats) -> list[int]:
        """The sign that each weight must have, or 0 for either."""
        turn = self.turn(weights)
        signs = (0 if band >= self.runs else 1 if band <= turn else -1 for band in range(1, self.conditions + 1))
        return [self.column.direction * sign for sign in signs]

    @cached_property
    def sides(self) -> tuple[TermSide, ...]:
        return tuple(TermSide(self.column, tuple(bins)) for bins in (self.terms[:, self.of_bin] > 0).tolist())

    def of_rows(self, cells: Cells) -> NDArray[np.intp]:
        return np.asarray(np.take(self.of_bin, cells[self.column.place]))

    def split(self, side: TermSide) -> "Bands":
        """`side` is part of one band."""
        return self.regrouped(list(zip(self.of_bin, side.bins, strict=True)))

    def merged(self, first: int, second: int) -> "Bands":
        return self.regrouped([first if band == second else band for band in self.of_bin])

    def can_merge(self, *bands: int) -> bool:
        walls = {wall for wall, band in zip(self.walls, self.of_bin, strict=False) if band in bands}
        return not self.is_pinned and len(walls) < 2

    def neighbours(self, scores: Floats) -> list[tuple[int, int]]:
        """The bands that are worth merging, given the score of each."""
        pairs = list(pairwise(range(self.runs) if self.runs else np.argsort(scores, kind="stable").tolist()))
        for band in range(self.runs, len(scores)) if self.runs else ():
            gaps = np.abs(scores - scores[band])
            gaps[band] = np.inf
            pairs.append((int(gaps.argmin()), band))
        return [pair for pair in pairs if self.can_merge(*pair)]


@dataclass(frozen=True)
class Interaction:
    """A list of one rule on several columns. Band 1 is the rows that pass all its sides."""

    sides: tuple[TermSide, ...]
    is_pinned: bool = field(default=False, compare=False)

    @staticmethod
    def of(*sides: TermSide) -> "Interaction":
        return Interaction(tuple(sorted(sides, key=lambda side: side.column.place)))

    @property
    def columns(self) -> set[BandedColumn]:
        return {side.column for side in self.sides}

    @property
    def conditions(self) -> int:
        return len(self.sides)

    @property
    def terms(self) -> Floats:
        return np.array([[0.0, 1.0]])

    def signs(self, weights: Floats) -> list[int]:
        return [self.sign]

    @property
    def sign(self) -> int:
        return int(np.sign(sum(side.column.direction * side.slope for side in self.sides)))

    @property
    def breaks_a_shape(self) -> bool:
        """Whether its columns' directions ask for opposite signs, or it could add a second peak or valley."""
        signs = {side.column.direction * side.slope for side in self.sides}
        return {-1, 1} <= signs or any(column.turns for column in self.columns)

    def of_rows(self, cells: Cells) -> NDArray[np.intp]:
        return np.asarray(np.logical_and.reduce([side.holds(cells) for side in self.sides]), np.intp)

    def neighbours(self, scores: Floats) -> list[tuple[int, int]]:
        return [] if self.is_pinned else [(0, 1)]


@dataclass(frozen=True)
class PinnedRules:
    """A pinned list of a form that the search does not make. It has a band for each rule, the default among them."""

    name: str
    rules: tuple[tuple[TermSide, ...], ...]
    is_pinned = True

    @property
    def columns(self) -> set[BandedColumn]:
        return {side.column for sides in self.rules for side in sides}

    @property
    def conditions(self) -> int:
        return sum(map(len, self.rules))

    @property
    def terms(self) -> Floats:
        return np.eye(len(self.rules) + 1)[:-1]

    def signs(self, weights: Floats) -> list[int]:
        return [0] * len(self.rules)

    def of_rows(self, cells: Cells) -> NDArray[np.intp]:
        holds = [Interaction(sides).of_rows(cells) for sides in self.rules]
        return np.asarray(np.argmax([*holds, np.ones_like(holds[0])], axis=0))

    def neighbours(self, scores: Floats) -> list[tuple[int, int]]:
        return []


Part = Bands | Interaction | PinnedRules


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

    def signs(self, weights: Floats) -> NDArray[np.intp]:
        return np.array([0, *(sign for part, span in self.spans() for sign in part.signs(weights[span]))])

    def spans(self) -> Iterator[tuple[Part, slice]]:
        """Each part, with the places of its terms."""
        start = 1
        for part in self.parts:
            yield part, slice(start, start := start + len(part.terms))

    def design(self, cells: Cells) -> Floats:
        """For each term, the rows in which it holds."""
        design = np.ones((self.rules + 1, cells.shape[1]))
        for part, span in self.spans():
            part.terms.take(part.of_rows(cells), axis=1, out=design[span], mode="clip")
        return design

    def bands(self, column: BandedColumn) -> Bands:
        found = (part for part in self.parts if isinstance(part, Bands) and part.column == column)
        return next(found, Bands.whole(column))

    def with_part(self, new: Part) -> "CardLayout":
        if isinstance(new, Bands) and (old := self.bands(new.column)).conditions:
            parts = (new if part == old else part for part in self.parts)
            return CardLayout(tuple(part for part in parts if part.conditions))
        return CardLayout((*self.parts, new))

    def merged(self, part: Part, first: int, second: int) -> "CardLayout":
        if isinstance(part, Bands):
            return self.with_part(part.merged(first, second))
        return CardLayout(tuple(other for other in self.parts if other != part))

    def without_step(self, term: int) -> "CardLayout | None":
        """As if a term that has a sign had no weight. None if its bands must stay apart."""
        part, span = next((part, span) for part, span in self.spans() if term < span.stop)
        band = term - span.start + 1
        can_merge = part.can_merge(band - 1, band) if isinstance(part, Bands) else not part.is_pinned
        return self.merged(part, band - 1, band) if can_merge else None

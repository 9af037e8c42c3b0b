"""Class counts over a part's rows: all that merging ever learns about the data. Counts of parts add up."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.analysis.boxes import MISSING_CELL, Box, NumberAxis, positions
from rulec.coverage.bitsets import Bits, all_rows, count, group_bits, pack
from rulec.learners.merge.claims import Claims, Space
from rulec.tables.labels import Labels
from rulec.tables.table import Table

Counts = NDArray[np.int64]
"""A line for each set of rows, and a column for each class."""


@dataclass(frozen=True)
class Part:
    table: Table
    goal: Labels

    def take(self, rows: NDArray[Any]) -> "Part":
        return Part(self.table.take(rows), self.goal.take(rows))


class Rows:
    """The rows of a part that lie in boxes."""

    def __init__(self, part: Part, space: Space) -> None:
        self._table, self._space = part.table, space
        self._classes = group_bits(part.goal.values, len(part.goal.target.classes))
        self._sides: dict[tuple[str, int], Bits] = {}
        self._at_most: dict[tuple[str, float], Bits] = {}
        self._cells: dict[str, NDArray[np.intp]] = {}
        self.everything = all_rows(part.table.row_count)

    def in_box(self, box: Box) -> Bits:
        rows = self.everything
        for side in box.items():
            if side not in self._sides:
                self._sides[side] = self._in_cells(*side)
            rows = rows & self._sides[side]
        return rows

    def decided(self, boxes: Iterable[Box]) -> Iterator[Bits]:
        """For each box, its rows that no earlier one has."""
        left = self.everything
        for box in boxes:
            taken = self.in_box(box) & left
            left = left ^ taken
            yield taken

    def counts(self, sets: Iterable[Bits]) -> Counts:
        counts = [count(self._classes & rows) for rows in sets]
        return np.array(counts, np.int64).reshape(-1, len(self._classes))

    def _in_cells(self, name: str, cells: int) -> Bits:
        axis = self._space.axes[name]
        if not isinstance(axis, NumberAxis):
            inside = np.zeros(len(axis.values), np.bool_)
            inside[list(positions(cells))] = True
            return pack(inside[self._category_cells(name)])
        rows = self.everything ^ self._up_to(name, np.inf) if cells & MISSING_CELL else np.zeros_like(self.everything)
        # Membership flips at each cut that has an included cell on one side only.
        for cut in positions((cells >> 1) ^ (cells >> 2)):
            rows ^= self._up_to(name, axis.cuts[cut] if cut < len(axis.cuts) else np.inf)
        return rows

    def _up_to(self, name: str, cut: float) -> Bits:
        if (name, cut) not in self._at_most:
            self._at_most[name, cut] = pack(self._table.values[self._table.position[name]] <= cut)
        return self._at_most[name, cut]

    def _category_cells(self, name: str) -> NDArray[np.intp]:
        if name not in self._cells:
            feature, values = self._table.position[name], self._space.axes[name].values
            cell_of = {value: cell for cell, value in enumerate(values)}
            of_level = [cell_of.get(level, len(values) - 1) for level in self._table.levels[feature]]
            self._cells[name] = np.array([*of_level, 0], np.intp)[self._table.codes(feature)]
        return self._cells[name]


def count_covered(part: Part, rules: Claims) -> Counts:
    """For each claim, its rows; and last, all rows."""
    rows = Rows(part, rules.space)
    return rows.counts(map(rows.in_box, [*rules.boxes, {}]))


def count_decided(part: Part, rules: Claims) -> Counts:
    """For each claim, its rows that no earlier claim has; and last, the rows that none has."""
    rows = Rows(part, rules.space)
    return rows.counts(rows.decided([*rules.boxes, {}]))


def count_missing(part: Part) -> NDArray[np.int64]:
    """For each feature, 1 if the part has a missing value in it."""
    return part.table.has_missing.astype(np.int64)

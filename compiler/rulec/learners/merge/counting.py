"""Class counts over a part's rows: all that merging ever learns about the data. Counts of parts add up."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.analysis.boxes import MISSING_CELL, Box, NumberAxis
from rulec.analysis.search import positions
from rulec.learners.merge.claims import RuleSet, claims_of
from rulec.learners.merge.shapes import Space
from rulec.tables.labels import Labels
from rulec.tables.table import Table
from rulec_runtime.ir import Program

Counts = NDArray[np.int64]
"""A line for each set of rows, and a column for each class."""


@dataclass(frozen=True)
class Part:
    table: Table
    goal: Labels

    def take(self, rows: NDArray[Any]) -> "Part":
        return Part(self.table.take(rows), self.goal.take(rows))


class Rows:
    """The rows of a part that lie in boxes. A set of rows is an int with one bit for each."""

    def __init__(self, part: Part, space: Space) -> None:
        self._table, self._space = part.table, space
        self._classes = [_packed(part.goal.values == label) for label in range(len(part.goal.target.classes))]
        self._sides: dict[tuple[str, int], int] = {}
        self._at_most: dict[tuple[str, float], int] = {}
        self._cells: dict[str, NDArray[np.intp]] = {}
        self.everything = (1 << part.table.row_count) - 1

    def in_box(self, box: Box) -> int:
        rows = self.everything
        for side in box.items():
            if side not in self._sides:
                self._sides[side] = self._in_cells(*side)
            rows &= self._sides[side]
        return rows

    def decided(self, boxes: Iterable[Box]) -> Iterator[int]:
        """For each box, its rows that no earlier one has."""
        left = self.everything
        for box in boxes:
            own = self.in_box(box) & left
            left ^= own
            yield own

    def counts(self, sets: Iterable[int]) -> Counts:
        counts = [[rows and (rows & members).bit_count() for members in self._classes] for rows in sets]
        return np.array(counts, np.int64).reshape(-1, len(self._classes))

    def _in_cells(self, name: str, cells: int) -> int:
        axis = self._space.axes[name]
        if not isinstance(axis, NumberAxis):
            inside = np.zeros(len(axis.values), np.bool_)
            inside[list(positions(cells))] = True
            return _packed(inside[self._category_cells(name)])
        rows = self.everything ^ self._up_to(name, np.inf) if cells & MISSING_CELL else 0
        # Membership flips at each cut that has an included cell on one side only.
        for cut in positions((cells >> 1) ^ (cells >> 2)):
            rows ^= self._up_to(name, axis.cuts[cut] if cut < len(axis.cuts) else np.inf)
        return rows

    def _up_to(self, name: str, cut: float) -> int:
        if (name, cut) not in self._at_most:
            self._at_most[name, cut] = _packed(self._table.values[self._table.position[name]] <= cut)
        return self._at_most[name, cut]

    def _category_cells(self, name: str) -> NDArray[np.intp]:
        if name not in self._cells:
            feature, values = self._table.position[name], self._space.axes[name].values
            cell_of = {value: cell for cell, value in enumerate(values)}
            of_level = [cell_of.get(level, len(values) - 1) for level in self._table.levels[feature]]
            self._cells[name] = np.array([*of_level, 0], np.intp)[self._table.codes(feature)]
        return self._cells[name]


def count_covered(part: Part, rules: RuleSet) -> Counts:
    """For each claim, its rows; and last, all rows."""
    rows = Rows(part, rules.space)
    return rows.counts(map(rows.in_box, [*rules.boxes, {}]))


def count_decided(part: Part, rules: RuleSet) -> Counts:
    """For each claim, its rows that no earlier claim has; and last, the rows that none has."""
    rows = Rows(part, rules.space)
    return rows.counts(rows.decided([*rules.boxes, {}]))


def count_listed(part: Part, program: Program) -> Counts:
    """For each rule of a list that merging made, and its default, the rows that it decides."""
    return count_decided(part, claims_of(program.rules, program.inputs, program.target))


def count_missing(part: Part) -> NDArray[np.int64]:
    """For each feature, 1 if the part has a missing value in it."""
    return part.table.has_missing.astype(np.int64)


def _packed(mask: NDArray[np.bool_]) -> int:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")

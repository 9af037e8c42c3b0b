"""Apriori's join: from combinations of k nodes to those of k + 1, each measured as it is made.

Bitsets are kept apart for the rows of the class that is explained (positives) and the others (negatives).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.base import progress
from rulec.base.jit import kernel, popcount
from rulec.coverage.bitsets import Bits, all_rows, term_bits
from rulec.coverage.conditions import Terms
from rulec.coverage.counting import Ids, cover, intersect
from rulec.tables.table import Table
from rulec_runtime.threads import in_threads

SLACK = 1e-9  # so that a count that is exactly a share of another is not lost to rounding
COLUMNS = 5
LEFT, RIGHT, POSITIVES, ROWS, UNEXPLAINED = range(COLUMNS)
"""The columns of what a join finds: the two combinations, and counts of the rows that both cover."""

_CHUNK = 1_000_000  # pairs at a time, which bounds the memory of a join


@dataclass(frozen=True)
class Side:
    """One bitset per term or item, over this side's rows alone."""

    bits: Bits
    every_row: Bits

    def combined(self, ids: Ids) -> "Side":
        """The same rows, with a bitset per condition."""
        return Side(cover(self.bits, ids, self.every_row), self.every_row)


def split_sides(terms: Terms, table: Table, is_positive: NDArray[np.bool_]) -> tuple[Side, Side]:
    """The terms on the positives and on the negatives. The table is binned once for both."""
    positives, negatives = np.flatnonzero(is_positive), np.flatnonzero(~is_positive)
    padded = np.resize(positives, -(-len(positives) // 64) * 64)  # the negatives start at a whole word
    bits = np.hsplit(term_bits(terms, table.take(np.concatenate([padded, negatives]))), [len(padded) // 64])
    first, second = all_rows(len(positives)), all_rows(len(negatives))
    return Side(bits[0] & first, first), Side(bits[1] & second, second)


@dataclass(frozen=True)
class Level:
    """Combinations of k items that are open: imprecise, but covering a positive that is still unexplained.

    `items` has them in tree order, and `end` is the earliest tree in which the last can stand. `head` and
    `tail` name the first and the last k - 1 items by their position in the level before; `head` is sorted.
    """

    items: Ids
    end: NDArray[np.int32]
    head: NDArray[np.int32]
    tail: NDArray[np.int32]
    rows: NDArray[np.int32]
    merit: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.items)

    def take(self, index: NDArray[Any]) -> "Level":
        parts = (self.items, self.end, self.head, self.tail, self.rows, self.merit)
        return Level(*(part[index] for part in parts))

    @cached_property
    def partners(self) -> NDArray[np.intp]:
        """For each combination, the range of those that start as it ends."""
        starts = np.searchsorted(self.head, np.arange(self.tail.max(initial=0) + 2))
        return np.column_stack([starts[self.tail], starts[self.tail + 1]])

    @property
    def pair_count(self) -> int:
        return int(np.diff(self.partners).sum())

    def joined_items(self, found: NDArray[np.int32]) -> Ids:
        return np.column_stack([self.items[found[:, LEFT]], self.items[found[:, RIGHT], -1]])


@dataclass(frozen=True)
class Joiner:
    """Joins over one set of items. `support` is the number of positives that a rule must exceed."""

    positive: Side
    negative: Side
    last_trees: NDArray[np.int32]
    support: float
    rule_precision: float
    jaccard_threshold: float

    def join(self, level: Level, unexplained: Bits, precise: bool) -> Iterator[NDArray[np.int32]]:
        """The pairs that pass every filter and are precise, or are not, a chunk at a time."""
        before = np.append(0, np.cumsum(np.diff(level.partners)))
        edges = np.unique(np.append(np.searchsorted(before, np.arange(0, before[-1], _CHUNK)), len(level)))
        with progress.stage("joining") as show:
            for start, stop in pairwise(edges.tolist()):
                show(f"{before[start] / max(before[-1], 1):.0%} of {before[-1]:,} combinations")
                yield self._chunk(level, start, before[start : stop + 1], unexplained, precise)

    def _chunk(
        self, level: Level, start: int, before: NDArray[np.intp], unexplained: Bits, precise: bool
    ) -> NDArray[np.int32]:
        positive, negative = self.positive, self.negative
        sides = (positive.bits, positive.every_row, negative.bits, negative.every_row, unexplained)
        last_items = np.ascontiguousarray(level.items[:, -1])
        combinations = (level.items, last_items, level.end, level.rows, level.partners, self.last_trees)
        filters = (self.support, self.rule_precision, self.jaccard_threshold, precise)
        parts = {}

        def run(part: slice) -> None:
            found = np.empty((before[part.stop] - before[part.start], COLUMNS), np.int32)
            count = _join(start + part.start, start + part.stop, *combinations, *sides, *filters, found)
            parts[part.start] = found[:count]

        lefts, words = len(before) - 1, len(positive.every_row) + len(negative.every_row)
        in_threads(run, lefts, (before[-1] - before[0]) / lefts * words / 4)
        return np.concatenate([parts[first] for first in sorted(parts)])


@kernel
def _join(
    start: int,
    stop: int,
    items: Ids,
    last_items: Ids,
    end: NDArray[np.int32],
    rows: NDArray[np.int32],
    partners: NDArray[np.intp],
    last_trees: NDArray[np.int32],
    positive: Bits,
    every_positive: Bits,
    negative: Bits,
    every_negative: Bits,
    unexplained: Bits,
    support: float,
    rule_precision: float,
    jaccard_threshold: float,
    precise: bool,
    found: NDArray[np.int32],
) -> int:
    """The right combination adds only its last item to the left, so a pair costs one AND of bitsets."""
    left_positive, left_negative = np.empty_like(every_positive), np.empty_like(every_negative)
    # Few positives are unexplained after the first stages, so just the words that hold one are listed.
    open_words, open_rows = np.empty(len(unexplained), np.uint32), np.empty_like(unexplained)
    count = 0
    for left in range(start, stop):
        if partners[left, 0] == partners[left, 1]:
            continue
        intersect(positive, items[left], every_positive, left_positive)
        intersect(negative, items[left], every_negative, left_negative)
        listed = 0
        for word in range(len(unexplained)):
            open_words[listed], open_rows[listed] = word, left_positive[word] & unexplained[word]
            listed += open_rows[listed] != 0

        for right in range(partners[left, 0], partners[left, 1]):
            item = last_items[right]
            if last_trees[item] <= end[left]:
                continue
            shared = 0
            for place in range(listed):
                shared += popcount(open_rows[place] & positive[item, open_words[place]])
                if shared and precise:
                    break
            if not shared:
                continue
            # The most rows that the two may share before their Jaccard similarity passes the threshold.
            unlike = jaccard_threshold * (rows[left] + rows[right]) / (1 + jaccard_threshold) + SLACK
            positives = _common(left_positive, positive, item)
            if positives <= support or positives > unlike:
                continue
            both = positives + _common(left_negative, negative, item)
            if both <= unlike and (positives + SLACK >= rule_precision * both) == precise:
                found[count, LEFT], found[count, RIGHT] = left, right
                found[count, POSITIVES], found[count, ROWS], found[count, UNEXPLAINED] = positives, both, shared
                count += 1
    return count


@kernel
def _common(rows: Bits, bits: Bits, item: int) -> int:
    """One plain loop: with an early exit, numba counts references on each call, and the join takes thrice as long."""
    found = 0
    for word in range(len(rows)):
        found += popcount(rows[word] & bits[item, word])
    return found

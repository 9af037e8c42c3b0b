"""Bitsets kept apart for the rows of the class that is explained (positives) and the others (negatives)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rulec.coverage.bitsets import Bits, all_rows, term_bits
from rulec.coverage.conditions import Terms
from rulec.coverage.counting import Ids, cover
from rulec.tables.table import Table

SLACK = 1e-9  # so that a count that is exactly a share of another is not lost to rounding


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

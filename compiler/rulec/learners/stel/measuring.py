"""The outcome, frequency and error of conditions on a table."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.coverage.bitsets import Bits, all_rows, group_bits, term_bits
from rulec.coverage.conditions import Terms
from rulec.coverage.counting import Ids, tally, totals
from rulec.tables.labels import Labels
from rulec.tables.table import Table


@dataclass(frozen=True)
class Measured:
    """Per condition. `error` is the share of wrong classes or the mean squared error, and 0 with no rows."""

    rows: NDArray[np.int64]
    outcome: NDArray[Any]
    error: NDArray[np.float64]


class Meter:
    """Measures conditions over one table of terms against one goal."""

    def __init__(self, terms: Terms, table: Table, goal: Labels) -> None:
        self.goal = goal
        self.bits = term_bits(terms, table)
        self.every_row = all_rows(table.row_count)
        if goal.target.classes:
            self._classes = group_bits(goal.values, len(goal.target.classes))
        else:
            self._centre = goal.values.mean()  # centred, the sums of squares do not cancel
            self._powers = (goal.values - self._centre)[:, None] ** np.arange(3)

    def measure(self, ids: Ids, outcome: NDArray[Any] | None = None, within: Bits | None = None) -> Measured:
        """A class is kept if `outcome` gives one, and is the majority otherwise. A mean is always worked out anew."""
        within = self.every_row if within is None else within
        if not self.goal.target.classes:
            rows, first, second = totals(self.bits, ids, self._powers, within).T
            mean = first / np.maximum(rows, 1)
            variance = np.maximum(second / np.maximum(rows, 1) - mean**2, 0)
            return Measured(rows.astype(np.int64), mean + self._centre, variance)
        counts = tally(self.bits, ids, self._classes, within)
        rows = counts.sum(axis=1)
        outcome = counts.argmax(axis=1) if outcome is None else outcome
        return Measured(rows, outcome, (rows - counts[np.arange(len(ids)), outcome]) / np.maximum(rows, 1))

"""The outcome, frequency and error of conditions on a table."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.coverage.bitsets import Bits, all_rows, group_bits, term_bits, unpack
from rulec.coverage.conditions import EMPTY, Terms
from rulec.coverage.counting import Ids, cover, tally, totals
from rulec.learners.stel.rule_set import RuleSet
from rulec.tables.labels import Labels
from rulec.tables.table import Table

NO_CONDITION = np.full((1, 1), EMPTY, np.int32)
_NOISE = 1e-13  # a variance this far below the mean square is rounding error


@dataclass(frozen=True)
class Measured:
    """Per condition. `error` is the share of wrong classes or the mean squared error, and 0 with no rows."""

    rows: NDArray[np.int64]
    outcome: NDArray[Any]
    error: NDArray[np.float64]


class Meter:
    """Measures conditions over one table of terms against one goal."""

    def __init__(self, terms: Terms, table: Table, goal: Labels, centre: float | None = None) -> None:
        """A regression's sums are taken about `centre`, by default the mean, so that squares do not cancel."""
        self.goal = goal
        self.bits = term_bits(terms, table)
        self.every_row = all_rows(table.row_count)
        if goal.target.classes:
            self._classes = group_bits(goal.values, len(goal.target.classes))
        else:
            self._centre = goal.values.mean() if centre is None else centre
            self._powers = (goal.values - self._centre)[:, None] ** np.arange(3)

    def sums(self, ids: Ids, within: Bits | None = None) -> NDArray[Any]:
        """Per condition: its rows in each class or, for a regression, its rows, their sum and their sum of squares."""
        within = self.every_row if within is None else within
        if self.goal.target.classes:
            return tally(self.bits, ids, self._classes, within)
        return totals(self.bits, ids, self._powers, within)

    def measure(self, ids: Ids, outcome: NDArray[Any] | None = None, within: Bits | None = None) -> Measured:
        """A class is kept if `outcome` gives one, and is the majority otherwise. A mean is always worked out anew."""
        sums = self.sums(ids, within)
        return of_classes(sums, outcome) if self.goal.target.classes else of_numbers(sums, self._centre)


def of_classes(counts: NDArray[np.int64], outcome: NDArray[Any] | None = None) -> Measured:
    rows = counts.sum(axis=1)
    outcome = counts.argmax(axis=1) if outcome is None else outcome
    return Measured(rows, outcome, (rows - counts[np.arange(len(counts)), outcome]) / np.maximum(rows, 1))


def of_numbers(sums: NDArray[np.float64], centre: float, outcome: NDArray[Any] | None = None) -> Measured:
    rows = sums[:, 0]
    mean, mean_square = (sums[:, 1:] / np.maximum(rows, 1)[:, None]).T
    variance = mean_square - mean**2
    variance[variance < _NOISE * mean_square] = 0
    if outcome is None:
        return Measured(rows.astype(np.int64), mean + centre, variance)
    return Measured(rows.astype(np.int64), outcome, np.where(rows, variance + (mean + centre - outcome) ** 2, 0))


def measured(rules: RuleSet, meter: Meter) -> RuleSet:
    """The rules that cover a row, with their frequency and error. A condition with no class gets the majority."""
    found = meter.measure(rules.conditions.ids, rules.outcomes)
    statistics = {"frequency": found.rows / len(meter.goal.values), "error": found.error}
    return replace(rules, target=meter.goal.target, outcomes=found.outcome, statistics=statistics)[found.rows > 0]


def with_medians(rules: RuleSet, meter: Meter) -> RuleSet:
    """Measured regression rules, each predicting the median of its rows in place of their mean."""
    assert rules.outcomes is not None
    values = meter.goal.values
    masks = (unpack(cover(meter.bits, ids[None], meter.every_row)[0], len(values)) for ids in rules.conditions.ids)
    medians = np.array([np.median(values[mask]) for mask in masks])
    error = rules.statistics["error"] + (rules.outcomes - medians) ** 2
    return replace(rules, outcomes=medians, statistics={**rules.statistics, "error": error})

"""What is asked of a list: its limits, and the price of a condition."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rulec.learners.cases import Cases
from rulec.learners.constraints import Constraints
from rulec.learners.refine.given import GivenRules
from rulec.learners.refine.objective import Objective

# A model's answers are free of noise, so a small gain on them, or a small rule, is more often real.
_PRICE, _PRICE_TO_IMITATE = 0.018, 0.008
_ROOTS_PER_RULE, _ROOTS_PER_RULE_TO_IMITATE = 1 / 6, 1 / 12  # a rule's fewest rows, in square roots of the table's
_ROOTS_PER_RATE = 0.9


@dataclass(frozen=True)
class SearchSettings:
    """`features` are the positions of those that rules may test, and `min_rows` is the user's limit, if any."""

    objective: Objective
    features: tuple[int, ...]
    max_conditions: int
    min_rows: int | None
    has_model: bool
    imitates: bool
    effort: float
    seed: int

    def row_counts(self, cases: Cases) -> NDArray[np.float64]:
        """What each case adds towards `fewest_rows`. The user's limit is on actual rows."""
        return cases.repeats if self.min_rows is None else cases.rows

    def fewest_rows(self, cases: Cases) -> int:
        """Unless the user says: more on larger tables, but never so many that the rarest class could have no rule."""
        if self.min_rows is not None:
            return self.min_rows
        roots = _ROOTS_PER_RULE_TO_IMITATE if self.imitates else _ROOTS_PER_RULE
        fewest = max(float(np.sqrt(cases.repeats.sum())) * roots, 3)
        if cases.goal.target.classes:
            sizes = np.bincount(cases.goal.values, cases.repeats)
            fewest = min(fewest, max(sizes[sizes > 0].min() / 2, 2) if sizes.max() > 2 else 1)
        return round(fewest)

    def price(self, cases: Cases) -> float:
        """What a condition must save, as a share of the loss with no rules.

        Chance gains grow with the root of the number of rows that are there to be mended.
        """
        total = cases.repeats.sum()
        right = np.bincount(cases.goal.values, cases.repeats).max() if cases.goal.target.classes else total / 2
        return float((_PRICE_TO_IMITATE if self.imitates else _PRICE) / np.sqrt(max(total - right, 1)))


@dataclass(frozen=True)
class Specification:
    """All that the user has asked of a list."""

    constraints: Constraints
    settings: SearchSettings
    given: GivenRules
    by_log_loss: bool
    falling: bool
    tolerance: float
    max_rules: int | None

    @property
    def needs_annealing(self) -> bool:
        """The search by descent fits one rule at a time, so it cannot keep what is asked of the list as a whole."""
        asked = self.constraints
        of_the_whole = (asked.directions, asked.point, asked.max_total_conditions, asked.start, self.falling)
        return self.by_log_loss or any(of_the_whole)

    def fewest_rows(self, cases: Cases) -> float:
        """A rate needs more rows than a class does, but a rare class must still be able to have several rules."""
        fewest = self.settings.fewest_rows(cases)
        if self.settings.min_rows is not None or not self.by_log_loss:
            return fewest
        sizes, rows = np.bincount(cases.goal.values, cases.repeats), cases.repeats.sum()
        flagged = (self.constraints.point and self.constraints.point.max_flagged) or 1
        wanted = min(_ROOTS_PER_RATE * np.sqrt(rows), sizes[sizes > 0].min() / 4, flagged * rows / 3)
        return max(fewest, round(float(wanted)))

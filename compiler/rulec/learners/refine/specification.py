"""All that the user has asked of a list."""

from dataclasses import dataclass

import numpy as np

from rulec.learners.cases import Cases
from rulec.learners.constraints import Constraints
from rulec.learners.operating_point import MARGIN
from rulec.learners.refine.given import GivenRules

# A precision must clear its bound by this many standard errors, the second part for the search having picked lucky
# rules. The errors are those of the flagged rows and some more, as a teacher has learned from their neighbours too.
PRECISION_MARGIN, BORROWED_ROWS = MARGIN + 1.3, 100

# The rows of an ordinary rule, in square roots of the table's. A rate needs more than a class, and a model's answers,
# which are free of noise, need fewest.
_ROOTS_PER_RATE, _ROOTS_PER_CLASS, _ROOTS_TO_IMITATE = 0.9, 1 / 6, 1 / 12
_FEWEST_ROWS = 10


@dataclass(frozen=True)
class Specification:
    """`value` is the position of the feature of which a budget should catch the most."""

    constraints: Constraints
    given: GivenRules
    imitates: bool
    by_log_loss: bool
    falling: bool
    value: int | None
    tolerance: float
    max_rules: int | None
    max_conditions: int
    effort: float
    seed: int

    @property
    def ranks_risk(self) -> bool:
        """Whether the rules are bands of one event's risk."""
        costs = self.constraints.costs
        return costs is not None and len(costs) == 2 and bool(self.by_log_loss or self.constraints.point)

    @property
    def only_classifies(self) -> bool:
        """Whether nothing counts but the cost of wrong classes."""
        return self.constraints.costs is not None and not (self.by_log_loss or self.constraints.point or self.falling)

    @property
    def counts_mistakes(self) -> bool:
        """Whether, moreover, every wrong class costs 1."""
        costs = self.constraints.costs
        return self.only_classifies and costs is not None and np.array_equal(costs, 1 - np.eye(len(costs)))

    def usual_rows(self, cases: Cases) -> int:
        """A rule with fewer rows needs more evidence. It is never so many that a rare class could have no rules."""
        if self.constraints.min_rows is not None:
            return self.constraints.min_rows
        rows = float(cases.repeats.sum())
        usual = max(rows**0.5 * (_ROOTS_TO_IMITATE if self.imitates else _ROOTS_PER_CLASS), 3)
        if not cases.goal.target.classes:
            return round(usual)
        sizes = np.bincount(cases.goal.values, cases.repeats)
        rarest = float(sizes[sizes > 0].min())
        usual = min(usual, max(rarest / 2, 2) if sizes.max() > 2 else 1)
        if self.by_log_loss:
            flagged = (self.constraints.point and self.constraints.point.max_flagged) or 1
            usual = max(usual, min(_ROOTS_PER_RATE * rows**0.5, rarest / 4, flagged * rows / 3))
        return round(usual)

    def fewest_rows(self, cases: Cases) -> int:
        return self.constraints.min_rows or min(self.usual_rows(cases), _FEWEST_ROWS)

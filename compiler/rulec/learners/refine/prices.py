"""What annealing charges a list for its loss, its conditions and its changes, in shares of the loss with no rules."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rulec.coverage.binning import Binning, Bins
from rulec.coverage.conditions import Conditions
from rulec.learners.operating_point import MARGIN
from rulec.learners.refine.annealing import NO_CLASS, Scoring
from rulec.learners.refine.settings import Specification
from rulec.learners.soft_labels import SoftLabels

# A little error beside log loss puts a rule's edge where the class changes. A little log loss gives error a slope.
_ERROR_BESIDE_LOG_LOSS, _LOG_LOSS_BESIDE_ERROR = 0.15, 0.15
_RECALL_WORTH = 0.6

_TOLERANCE_PER_CONDITION = 0.3
_LIMITED_DISCOUNT = 0.35  # on the price of a condition, if the user has said how long the list may be
_TRIM_PRICE = 20  # in conditions, for a threshold that has few rows beyond it, if the labels are all noise
_FEW_LEVELS = 16

# In units of `Prices.chance`, what must be gained by a condition, by a change to a rule that is in service,
# and by a threshold that leaves the place where the teacher has it.
_CHANCE_GAIN, _REAL_GAIN, _CLEAR_GAIN = 0.3, 4.5, 5.0


@dataclass(frozen=True)
class Prices:
    """`entropy` is the log loss with no rules, of which the teacher saves the share `gain`.

    `chance` is about what one more parameter would save on the training rows by luck.
    """

    soft: SoftLabels
    spec: Specification
    class_shares: NDArray[np.float64]
    entropy: float
    gain: float
    chance: float
    condition: float

    @classmethod
    def of(cls, soft: SoftLabels, spec: Specification, class_shares: NDArray[np.float64]) -> "Prices":
        has_classes, gain = spec.constraints.positive is not None, max(soft.gain, 0.01)
        entropy = max(float(-class_shares @ np.log(class_shares)), 1e-9) if has_classes else 0.5
        chance = 0.0 if spec.settings.imitates else soft.noise / float(soft.cases.repeats.sum()) / entropy
        price = _TOLERANCE_PER_CONDITION * spec.tolerance * min(gain, 3 * (1 - gain) + 0.5) + _CHANCE_GAIN * chance
        price *= _LIMITED_DISCOUNT if spec.max_rules or spec.constraints.max_total_conditions else 1
        return cls(soft, spec, class_shares, entropy, gain, chance, float(price) + 1e-6)

    @property
    def of_change(self) -> float:
        return _REAL_GAIN * self.chance + self.condition if self.spec.constraints.start else 0.0

    @property
    def of_leaving_the_teacher(self) -> float:
        return _CLEAR_GAIN * self.chance

    def of_bins(self, axis: Bins, given: Conditions) -> NDArray[np.float64]:
        """A threshold that is in service is free, however many digits it has."""
        prices, cases = axis.prices * self.condition, self.soft.cases
        if axis.cuts is not None:
            sizes = np.bincount(axis.bins(cases.table.values[axis.feature]), cases.repeats, axis.size)[:-1]
            below = np.cumsum(sizes)[:-1]
            trims = np.minimum(below, sizes.sum() - below) < self.spec.fewest_rows(cases)
            prices[:-2] += trims * _TRIM_PRICE * self.soft.noise * self.condition + self.of_change / 4
            prices[:-2] *= ~np.isin(axis.cuts, given.terms.threshold[given.terms.feature == axis.feature])
        elif axis.size <= _FEW_LEVELS + 2:
            prices[:-1] /= 2
        return prices

    def scoring(self, binning: Binning, max_rules: int) -> Scoring:
        spec, asked, cases, point = self.spec, self.spec.constraints, self.soft.cases, self.spec.constraints.point
        fit, costs, spread, recall, flag = 1.0, np.zeros((0, 0)), 1.0, 0.0, None
        if asked.costs is not None and asked.positive is not None:
            share, flag = float(self.class_shares[asked.positive]), cases.goal.target.classes[asked.positive]
            fit = (1 if spec.by_log_loss else _LOG_LOSS_BESIDE_ERROR) / self.entropy
            weight = 0 if point else _ERROR_BESIDE_LOG_LOSS if spec.by_log_loss else 1
            costs = asked.costs * weight / max((self.class_shares @ asked.costs).min(), 1e-9)
            spread, recall = 4 * max(share * (1 - share), 1e-9) ** 0.5, _RECALL_WORTH / share if point else 0.0
        precision, evidence = float(point.min_precision or 0) if point else 0.0, float(cases.repeats.sum())
        fewest = spec.fewest_rows(cases)
        return Scoring(
            fit=fit,
            costs=costs,
            positive=NO_CLASS if asked.positive is None else asked.positive,
            risk_spread=spread,
            directions=np.array([self._direction(axis) for axis in binning.axes], np.intp),
            falling=bool(spec.falling),
            recall=recall,
            max_flagged=point.safe_share(evidence) + 1e-6 if point else 2.0,
            min_precision=precision,
            precision_error=float(MARGIN * np.sqrt(precision * (1 - precision) / evidence)),
            min_rows=fewest - 0.01,
            min_given_rows=fewest / (1 if spec.settings.min_rows else 3) - 0.01,
            max_rules=int(max_rules),
            max_length=int(spec.settings.max_conditions),
            max_total=int(min(asked.max_total_conditions or 10**6, 10**6)),
            given=len(spec.given.pins) + len(spec.given.usable),
            pinned=len(spec.given.pins),
            pin_flags=np.array([rule.outcome == flag for rule in spec.given.pins], np.bool_),
            keep=self.of_change,
        )

    def _direction(self, axis: Bins) -> int:
        """Along the bins, which for a boolean may start with true."""
        levels = self.soft.cases.table.levels[axis.feature]
        sign = self.spec.constraints.directions.get(axis.feature, 0)
        return -sign if levels and levels[0] is True else sign

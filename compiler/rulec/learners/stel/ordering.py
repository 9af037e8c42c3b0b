"""The simplified tree ensemble learner (STEL): rules in order, each the best on the rows that remain."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.coverage.conditions import EMPTY, Conditions
from rulec.coverage.counting import cover
from rulec.learners.shrinking import losses, refit_outcomes, shrink
from rulec.learners.stel.measuring import Meter

_HIGHER_FLOORS = (0.02, 0.05, 0.1)
_NO_CONDITION = np.full((1, 1), EMPTY, np.int32)

Order = tuple[NDArray[np.intp], NDArray[Any]]
"""The chosen conditions' positions, and their outcomes followed by the default's."""


def order_rules(conditions: Conditions, meter: Meter, min_frequency: float) -> Order:
    """Lowest error first; ties go to the more frequent rule, then the shorter, then the earlier."""
    ids, lengths = conditions.ids, conditions.lengths
    classes = meter.measure(ids).outcome
    min_rows = max(min_frequency * len(meter.goal.values), 1)
    remaining, live = meter.every_row.copy(), np.arange(len(ids))
    chosen, outcomes = [], []
    while True:
        default = meter.measure(_NO_CONDITION, within=remaining if remaining.any() else None)
        measured = meter.measure(ids[live], classes[live], remaining)
        frequent = np.flatnonzero(measured.rows >= min_rows)
        if not len(frequent):
            break
        best = frequent[np.lexsort((lengths[live[frequent]], -measured.rows[frequent], measured.error[frequent]))[0]]
        if measured.error[best] >= default.error[0]:
            break
        chosen.append(live[best])
        outcomes.append(measured.outcome[best])
        remaining ^= cover(meter.bits, ids[live[best : best + 1]], remaining)[0]
        live = live[frequent]
    return np.array(chosen, np.intp), np.array([*outcomes, default.outcome[0]])


def order_within_limit(conditions: Conditions, meter: Meter, min_frequency: float, max_rules: int | None) -> Order:
    """STEL, cut down if it is too long. Its first rules are pure but small, so larger floors are tried too."""
    whole = order_rules(conditions, meter, min_frequency)
    if max_rules is None or len(whole[0]) <= max_rules:
        return whole
    trials = []
    for chosen, outcomes in [
        whole,
        *(order_rules(conditions, meter, f) for f in _HIGHER_FLOORS if f > min_frequency),
    ]:
        covered = cover(meter.bits, conditions.ids[chosen], meter.every_row)
        kept = shrink(covered, outcomes, meter.goal, max_rules)
        refitted, deciding = refit_outcomes(covered[kept], meter.goal)
        trials.append((losses(refitted[deciding], meter.goal).sum(), chosen[kept], refitted))
    return min(trials, key=lambda trial: trial[0])[1:]

"""The simplified tree ensemble learner (STEL): rules in order, each the best on the rows that remain."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.coverage.conditions import Conditions
from rulec.coverage.counting import cover
from rulec.evaluation.measures import NO_CONDITION, Meter
from rulec.evaluation.metrics import losses
from rulec.evaluation.rule_sets import RuleSet, tests_of
from rulec.learners.assembly import first_match_program
from rulec.learners.shrinking import refit_outcomes, shrink
from rulec.learners.task import Task
from rulec_runtime.ir import Program

_HIGHER_FLOORS = (0.02, 0.05, 0.1)

Order = tuple[NDArray[np.intp], NDArray[Any]]
"""The chosen conditions' positions, and their outcomes followed by the default's."""


def ordered_list(rules: RuleSet, meter: Meter, task: Task, min_frequency: float) -> Program:
    chosen, outcomes = order_within_limit(rules.conditions, meter, min_frequency, task.max_rules, rules.outcomes)
    return first_match_program(task, tests_of(rules[chosen]), outcomes.tolist())


def order_rules(
    conditions: Conditions, meter: Meter, min_frequency: float, classes: NDArray[Any] | None = None
) -> Order:
    """Lowest error first; ties go to the more frequent rule, then the shorter, then the earlier."""
    ids, lengths = conditions.ids, conditions.lengths
    classes = meter.measure(ids).outcome if classes is None else classes
    min_rows = max(round(min_frequency * len(meter.goal.values), 6), 1)  # 0.07 * 100 is above 7 in doubles
    remaining, live = meter.every_row.copy(), np.arange(len(ids))
    chosen, outcomes = [], []
    while True:
        default = meter.measure(NO_CONDITION, within=remaining if remaining.any() else None)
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


def order_within_limit(
    conditions: Conditions,
    meter: Meter,
    min_frequency: float,
    max_rules: int | None,
    classes: NDArray[Any] | None = None,
) -> Order:
    """STEL, cut down if it is too long. Its first rules are pure but small, so larger floors are tried too."""
    whole = order_rules(conditions, meter, min_frequency, classes)
    if max_rules is None or len(whole[0]) <= max_rules:
        return whole
    coarser = [order_rules(conditions, meter, floor, classes) for floor in _HIGHER_FLOORS if floor > min_frequency]
    trials = []
    for chosen, outcomes in [whole, *coarser]:
        covered = cover(meter.bits, conditions.ids[chosen], meter.every_row)
        kept = shrink(covered, outcomes, meter.goal, max_rules)
        refitted, deciding = refit_outcomes(covered[kept], meter.goal)
        trials.append((losses(refitted[deciding], meter.goal).sum(), chosen[kept], refitted))
    return min(trials, key=lambda trial: trial[0])[1:]

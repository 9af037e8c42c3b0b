"""Leave-one-out pruning of conditions."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.coverage.conditions import EMPTY, Conditions
from rulec.evaluation.measures import Meter, measured
from rulec.evaluation.rule_sets import RuleSet, merged
from rulec.learners.stel.options import Pruning

_SMALLEST_BASELINE = 1e-6  # the paper's s in equation 2
_ROUNDING = 1e-12


def pruned(rules: RuleSet, meter: Meter, options: Pruning, validation: Meter | None = None) -> RuleSet:
    """Shorter rules, each once, measured by `meter`. The error that may decay is that on `validation`, if given."""
    rules = measured(rules, meter)
    is_regression = not meter.goal.target.classes
    # An absolute decay would depend on the unit of a regression's target.
    relative = options.decay == "relative" if options.decay else is_regression
    conditions = prune(rules.conditions, validation or meter, options.max_decay, relative, rules.outcomes)
    shorter = replace(rules, conditions=conditions, outcomes=None if is_regression else rules.outcomes)
    return measured(merged(shorter), meter)


def prune(
    conditions: Conditions, meter: Meter, max_decay: float, relative: bool, classes: NDArray[Any] | None = None
) -> Conditions:
    """Drop terms, last to first and never the only one, while the error decays by at most `max_decay`.

    Decay is always taken against the unpruned rule, which bounds the total loss.
    """
    ids = conditions.ids.copy()
    unpruned = meter.measure(ids, classes)
    unit = 1.0 if meter.goal.target.classes else meter.goal.values.var()
    allowed = max_decay * (np.maximum(unpruned.error, _SMALLEST_BASELINE * unit) if relative else 1.0)
    worst = unpruned.error + allowed + _ROUNDING * unit
    for place in reversed(range(ids.shape[1])):
        tried = np.flatnonzero((ids[:, place] != EMPTY) & ((ids != EMPTY).sum(axis=1) > 1))
        shorter = ids[tried]
        shorter[:, place] = EMPTY
        found = meter.measure(shorter, unpruned.outcome[tried])
        ids[tried[(found.error <= worst[tried]) & (found.rows > 0)], place] = EMPTY
    return Conditions(conditions.terms, ids)

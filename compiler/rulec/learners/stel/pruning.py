"""Leave-one-out pruning of conditions."""

import numpy as np

from rulec.coverage.conditions import EMPTY, Conditions
from rulec.learners.stel.measuring import Meter

_SMALLEST_BASELINE = 1e-6  # the paper's s in equation 2
_ROUNDING = 1e-12


def prune(conditions: Conditions, meter: Meter, max_decay: float, relative: bool) -> Conditions:
    """Drop terms, last to first and never the only one, while the error decays by at most `max_decay`.

    Decay is always taken against the unpruned rule, which bounds the total loss.
    """
    ids = conditions.ids.copy()
    unpruned = meter.measure(ids)
    allowed = max_decay * (np.maximum(unpruned.error, _SMALLEST_BASELINE) if relative else 1.0)
    worst = unpruned.error + allowed + _ROUNDING
    for place in reversed(range(ids.shape[1])):
        tried = np.flatnonzero((ids[:, place] != EMPTY) & ((ids != EMPTY).sum(axis=1) > 1))
        shorter = ids[tried]
        shorter[:, place] = EMPTY
        ids[tried[meter.measure(shorter, unpruned.outcome[tried]).error <= worst[tried]], place] = EMPTY
    return Conditions(conditions.terms, ids)

"""Seeded splits of a table's rows."""

import numpy as np
from numpy.typing import NDArray

from rulec.tables.labels import Labels

_REGRESSION_STRATA = 10


def held_out_rows(labels: Labels, share: float, seed: int) -> NDArray[np.bool_]:
    """A stratified sample of the rows. Every class keeps at least one row outside it."""
    strata = labels.values
    if not labels.target.classes:
        strata = np.argsort(np.argsort(strata, kind="stable")) * _REGRESSION_STRATA // len(strata)
    shuffled = np.random.default_rng(seed).permutation(len(strata))
    order = shuffled[np.argsort(strata[shuffled], kind="stable")]
    # Taking every (1 / share)-th row of the rows sorted by class gives each class its share.
    taken = np.diff(np.floor(np.arange(len(order) + 1) * share + 0.5)) > 0
    held_out = np.zeros(len(order), np.bool_)
    held_out[order[taken]] = True
    for stratum in np.flatnonzero(np.bincount(strata, ~held_out) == 0):
        held_out[np.flatnonzero(strata == stratum)[:1]] = False
    return held_out

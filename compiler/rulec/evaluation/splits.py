"""Seeded splits of a table's rows, and whether a given split is a real one."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulec.evaluation.intervals import share_of
from rulec.tables.labels import Labels
from rulec.tables.table import Table, row_hashes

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


def latest_rows(times: NDArray[np.float64], cases: NDArray[np.float64], share: float) -> NDArray[np.bool_]:
    """As nearly that share of the cases as can be had without parting the rows of one time."""
    distinct, which = np.unique(times, return_inverse=True)
    if not share or len(distinct) < 2:
        return np.zeros(len(times), np.bool_)
    later = 1 - np.cumsum(np.bincount(which, cases))[:-1] / cases.sum()
    return np.asarray(which > np.abs(later - share).argmin())


def repeated_rows(test: Table, training: Table) -> int:
    """How many test rows are also training rows; 0 if no more than rows of such a table repeat by chance."""
    test = test.select(list(training))
    known, given = (row_hashes(rows.values, len(rows)) for rows in (training, test.with_levels(training.levels)))
    if np.array_equal(np.sort(known), np.sort(given)):
        return len(given)
    repeats = np.isin(given, known)
    found, by_chance = share_of(repeats), share_of(pd.Series(known).duplicated(keep=False).to_numpy())
    is_more = found and by_chance and found.value > by_chance.value and found.is_apart_from(by_chance)
    return int(repeats.sum()) if is_more else 0

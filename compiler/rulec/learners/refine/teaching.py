"""Synthetic rows, labelled by an ensemble. They show the search what lies between the rows of a small table."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from rulec.ensembles.ensemble import Ensemble
from rulec.ensembles.forest import train_forest
from rulec.learners.refine.cases import Cases
from rulec.tables.table import Table

_FOREST_CASES = 30_000
_FOREST_TREE_CASES = 1_000_000  # trees x cases
_ENOUGH_ROWS = 20_000
_ROWS_PER_CASE = 30
_MOST_CELLS = 10_000_000
_SWAPPED_SHARE = 0.25
_BLEND = 0.0
_SAME = 0.0
_SOFT = 1.0
_WORTH = 3.0
_HALF = 2000


@dataclass(frozen=True)
class Lesson:
    """Rows and the teacher's answers: a share per class, or one number. Together they weigh `weight` real tables."""

    table: Table
    answers: NDArray[np.float64]
    weights: NDArray[np.float64]


def own_forest(cases: Cases, features: tuple[int, ...], seed: int, trees: int = 100) -> Ensemble:
    """A forest on the given features alone. On a large table it has fewer trees, and sees a sample."""
    cases = cases.sample(_FOREST_CASES, seed)
    visible = np.isin(np.arange(len(cases.table.features)), features)
    table = replace(cases.table, values=np.where(visible[:, None], cases.table.values, 0))
    return train_forest(table, cases.goal, seed, min(trees, _FOREST_TREE_CASES // len(cases)), cases.weights)


def synthetic_row_count(cases: Cases) -> int:
    wanted = min(_ENOUGH_ROWS - len(cases), _ROWS_PER_CASE * int(cases.repeats.sum()))
    return max(min(wanted, _MOST_CELLS // len(cases.table.features)), 0)


def teach(cases: Cases, teacher: Ensemble, imitates: bool, rng: np.random.Generator) -> Lesson:
    """Each synthetic row is a real one with some cells taken from other rows."""
    count, real = synthetic_row_count(cases), cases.table.values
    base = _spread_draw(cases.weights, count, rng)
    values = real[:, base]
    for feature, column in enumerate(values):
        swapped = np.flatnonzero(rng.random(count) < _SWAPPED_SHARE)
        donors = rng.permutation(base)[: len(swapped)]
        if _SAME:
            order = np.lexsort((rng.random(count), cases.goal.values[base]))
            like = np.empty(count, np.intp)
            like[order] = base[np.roll(order, 1)]
            donors = np.where(rng.random(len(swapped)) < _SAME, like[swapped], donors)
        new = real[feature, donors]
        if _BLEND and not cases.table.is_categorical[feature]:
            mix = new + _BLEND * rng.random(len(swapped)) * (column[swapped] - new)
            new = np.where(np.isnan(mix), new, mix)
        column[swapped] = new
    table = replace(cases.table, values=np.ascontiguousarray(values))
    total = cases.weights.sum()
    worth = min(_WORTH * total * _HALF / (_HALF + total), count)
    return Lesson(table, _answers(teacher, table, imitates), np.full(count, worth / count))


def _spread_draw(weights: NDArray[np.float64], count: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Rows in proportion to their weights, as evenly as whole numbers allow."""
    ends = np.cumsum(weights)
    return np.searchsorted(ends[:-1], (np.arange(count) + rng.random()) / count * ends[-1])


def _answers(teacher: Ensemble, table: Table, imitates: bool) -> NDArray[np.float64]:
    classes = len(teacher.target.classes)
    if not classes:
        return teacher.predict(table)
    shares = None if imitates else teacher.probabilities(table)
    if shares is not None:
        shares = shares**_SOFT
        shares /= shares.sum(axis=1, keepdims=True)
    return np.eye(classes)[teacher.predict(table)] if shares is None else shares

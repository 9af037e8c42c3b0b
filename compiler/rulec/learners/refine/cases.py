"""The rows to learn from: the distinct real ones, and synthetic ones that a teacher labels.

The real rows take a form that depends neither on their order nor on how repeats are written. The synthetic ones show
the search what lies between the rows of a small table.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.ensembles.ensemble import Ensemble
from rulec.ensembles.forest import train_forest
from rulec.ensembles.teacher import Teacher
from rulec.learners.task import Task
from rulec.tables.labels import Labels
from rulec.tables.table import Table

_FEW_ENOUGH_TO_COPY = 200_000
_MIXER = np.uint64(0x9E3779B97F4A7C15)

_FEWEST_TREES, _MOST_TREES = 10, 100
_FOREST_CASES = 30_000
_FOREST_TREE_CASES = 1_000_000  # trees x cases
_ROWS_PER_REAL_ROW = 30
_MOST_CELLS = 10_000_000
_SWAPPED_SHARE = 0.25
_WEIGHT_PER_REAL_ROW = 3.0


@dataclass(frozen=True)
class Cases:
    """Distinct rows, in an order that is as good as random.

    Each stands for `rows` of the user's, and is as much evidence as `repeats` rows. The two differ only under
    frequency weights. `weights` add up to the same as `repeats`.
    """

    table: Table
    goal: Labels
    weights: NDArray[np.float64]
    repeats: NDArray[np.float64]
    rows: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, index: NDArray[Any]) -> "Cases":
        amounts = (self.weights[index], self.repeats[index], self.rows[index])
        return Cases(self.table.take(index), self.goal.take(index), *amounts)

    def scaled(self, shares: NDArray[np.float64]) -> "Cases":
        """Each case times its share. Those with no share are left out."""
        scaled = replace(self, weights=self.weights * shares, repeats=self.repeats * shares, rows=self.rows * shares)
        return scaled.take(shares > 0)

    def sample(self, size: int, seed: int) -> "Cases":
        """About `size` cases that stand for all. Heavy cases and those of rare classes are likelier to stay."""
        if len(self) <= size:
            return self
        chance = self.weights / self.weights.sum()
        if self.goal.target.classes:
            chance += self.weights / np.bincount(self.goal.values, self.weights)[self.goal.values] / 4
        chance = np.minimum(chance * size / chance.sum(), 1)
        return self.scaled((np.random.default_rng(seed).random(len(self)) < chance) / chance)


def distinct_cases(task: Task) -> Cases:
    """Rows of no weight are left out. A large table with few repeats is taken as it stands, to spare a copy."""
    weights, repeats = scaled_weights(task)
    kept = np.flatnonzero(weights)
    _, first, which = np.unique(_fingerprints(task)[kept], return_index=True, return_inverse=True)
    if len(kept) == len(weights) and len(first) > max(_FEW_ENOUGH_TO_COPY, len(kept) / 2):
        return Cases(task.table, task.goal, weights, repeats, np.ones(len(kept)))
    amounts = sums_by(which, np.column_stack([weights[kept], repeats[kept], np.ones(len(kept))])).T
    return Cases(task.table.take(kept[first]), task.goal.take(kept[first]), *amounts)


def sums_by(groups: NDArray[np.intp], values: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each group, the sum of its rows of `values`."""
    return np.column_stack([np.bincount(groups, column) for column in values.T]).astype(np.float64)


def scaled_weights(task: Task) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each row's weight, and the number of rows that it is evidence for.

    Whole numbers from 1 up are frequencies. Other weights say only how much rows matter, so their scale is dropped.
    """
    weights = np.ones(task.table.row_count) if task.weights is None else task.weights
    counted = weights > 0
    if weights[counted].min() == 1 and (weights % 1 == 0).all():
        return weights, weights
    weights = weights / weights.max()
    return weights / weights[counted].mean(), counted.astype(np.float64)


def _fingerprints(task: Task) -> NDArray[np.uint64]:
    prints = np.zeros(task.table.row_count, np.uint64)
    for column in (*task.table.values, task.goal.values):
        prints += np.where(np.isnan(column), np.inf, column + 0.0).view(np.uint64)
        for _ in range(2):
            prints ^= prints >> np.uint64(32)
            prints *= _MIXER
    return prints


@dataclass(frozen=True)
class _Budget:
    """Real and synthetic rows together are at most `rows`. Past `fading_rows` real rows, their weight levels off."""

    rows: int
    fading_rows: int


# A model that is imitated is never wrong, so more of its answers are worth having.
_TO_PREDICT, _TO_IMITATE = _Budget(20_000, 2000), _Budget(40_000, 8000)


@dataclass(frozen=True)
class SyntheticRows:
    """Rows, the teacher's answers (a share per class, or one number), and weights on the scale of the real rows'."""

    table: Table
    answers: NDArray[np.float64]
    weights: NDArray[np.float64]


@dataclass(frozen=True)
class Guides:
    """The `teacher` labels synthetic rows, and new rules start from the paths of the `trees`. Often they are one."""

    teacher: Teacher
    trees: Ensemble


def own_forest(cases: Cases, features: tuple[int, ...], seed: int, effort: float) -> Ensemble:
    """A forest on the given features alone. On a large table it has fewer trees, and sees a sample."""
    cases = cases.sample(_FOREST_CASES, seed)
    # Repeats are written out again: trees draw as many rows as they are given, and count them in their leaves.
    copies = np.ceil(cases.repeats * min(_FOREST_CASES / cases.repeats.sum(), 1)).astype(np.intp)
    rows = np.repeat(np.arange(len(cases)), copies)
    visible = np.isin(np.arange(len(cases.table.features)), features)
    table = replace(cases.table, values=np.where(visible[:, None], cases.table.values[:, rows], 0))
    trees = max(round(min(_MOST_TREES * min(effort, 1) ** 0.5, _FOREST_TREE_CASES / len(rows))), _FEWEST_TREES)
    return train_forest(table, cases.goal.take(rows), seed, trees, (cases.weights / copies)[rows])


def synthetic_row_count(cases: Cases, imitates: bool) -> int:
    room = (_TO_IMITATE if imitates else _TO_PREDICT).rows - len(cases)
    return max(min(room, _ROWS_PER_REAL_ROW * round(cases.repeats.sum()), _MOST_CELLS // len(cases.table.features)), 0)


def synthesize(cases: Cases, teacher: Teacher, imitates: bool, rng: np.random.Generator) -> SyntheticRows | None:
    """Each synthetic row is a real one with some cells taken from other rows. A large table needs none."""
    count, real, total = synthetic_row_count(cases, imitates), cases.table.values, cases.weights.sum()
    if not count:
        return None
    base = _spread_draw(cases.weights, count, rng)
    values = real.take(base, axis=1)
    for group in _feature_groups(cases.table):
        swapped = np.flatnonzero(rng.random(count) < _SWAPPED_SHARE)
        features = np.array(group)[:, None]
        values[features, swapped] = real[features, rng.choice(base, len(swapped))]
    table = replace(cases.table, values=values)
    weight = _WEIGHT_PER_REAL_ROW * total / (1 + total / (_TO_IMITATE if imitates else _TO_PREDICT).fading_rows)
    return SyntheticRows(table, _answers(teacher, table, imitates), np.full(count, min(weight / count, 1)))


def _feature_groups(table: Table) -> list[list[int]]:
    """Features that change together: neighbouring columns of which at most one is 1 are dummies of one category."""
    groups: list[list[int]] = []
    taken = None
    for feature, column in enumerate(table.values):
        is_one = column == 1
        is_dummy = (is_one | (column == 0)).all()
        if is_dummy and taken is not None and not (taken & is_one).any():
            groups[-1].append(feature)
            taken |= is_one
        else:
            groups.append([feature])
            taken = is_one if is_dummy else None
    return groups


def _spread_draw(weights: NDArray[np.float64], count: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Rows in proportion to their weights, as evenly as whole numbers allow."""
    ends = np.cumsum(weights)
    return np.asarray(np.searchsorted(ends[:-1], (np.arange(count) + rng.random()) / count * ends[-1]))


def _answers(teacher: Teacher, table: Table, imitates: bool) -> NDArray[np.float64]:
    classes = len(teacher.target.classes)
    if not classes:
        return teacher.predict(table)
    shares = None if imitates else teacher.probabilities(table)
    if shares is None:
        return np.asarray(np.eye(classes)[teacher.predict(table)])
    sharpened = shares**2  # a forest is right more often than its votes say
    return np.asarray(sharpened / sharpened.sum(axis=1, keepdims=True))

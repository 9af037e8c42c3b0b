"""What stands in for the labels: a teacher's answers, on the real rows and on synthetic ones between them.

Labels are noisy, and a search fits their noise. A teacher's probabilities are smooth, and there can be any number.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.base import progress
from rulec.ensembles.smooth import SmoothTeacher, train_smooth_teacher
from rulec.ensembles.teacher import Teacher
from rulec.evaluation.counts import class_counts
from rulec.learners.cases import Cases
from rulec.learners.task import Task
from rulec.tables.labels import Labels
from rulec.tables.table import Table

Answers = NDArray[np.float64]
"""A line for each row: its probability of each class or, in a regression, one number."""

_MOST_CASES, _MOST_CELLS, _MOST_ANSWERS = 30_000, 3_000_000, 500_000
_FEWEST_CASES = 2000
_FEW_CASES = 3000
_SWAPPED_SHARE = 0.15
_TEACHER_ROWS = 60.0  # the teacher's word on a group of rows counts for as much as this many of their labels


@dataclass(frozen=True)
class SoftLabels:
    """`expected` has the teacher's answer for each of the `cases`, made without that case's label.

    On a large table, the cases are a weighted sample. The `teacher` of a task that imitates is the user's model.
    """

    teacher: Teacher | SmoothTeacher
    cases: Cases
    expected: Answers

    def soft_rows(self, count: int, rng: np.random.Generator) -> tuple[Table, Answers]:
        """Synthetic rows of equal weight, with the teacher's answers."""
        table = mixed_rows(self.cases.table, spread_draw(self.cases.weights, count, rng), rng)
        return table, answers_of(self.teacher, table)

    def rates(self, groups: NDArray[Any], counts: NDArray[Any]) -> Answers:
        """The class shares that groups of rows will have on new rows, though a search has picked the groups.

        `groups` has the group of each of the cases, and `counts` the weighted labels of all rows by group and class.
        """
        weights, size = self.cases.weights, len(counts)
        sums = np.column_stack([np.bincount(groups, weights * column, size) for column in self.expected.T])
        sums += 1e-6 * sums.sum(axis=0) / weights.sum()  # for a group without a case
        prior = sums / sums.sum(axis=1, keepdims=True)
        return np.asarray((counts + _TEACHER_ROWS * prior) / (counts.sum(axis=1, keepdims=True) + _TEACHER_ROWS))

    def label_counts(self, groups: NDArray[Any], size: int) -> NDArray[Any]:
        return class_counts(groups, size, self.cases.goal, self.cases.weights)


def teach(task: Task, cases: Cases, features: tuple[int, ...], effort: float = 1.0) -> SoftLabels:
    """A smooth teacher sees only the given features. It depends on the rows alone, and not on the task's seed."""
    room = min(_MOST_CASES, _MOST_CELLS // len(features), _MOST_ANSWERS // max(len(task.target.classes), 1))
    cases = cases.sample(max(room, _FEWEST_CASES), seed=0)
    if task.imitates and task.model:
        return SoftLabels(task.model, cases, answers_of(task.model, cases.table))
    with progress.stage("training a smooth teacher"):
        held = cases.held_out_shares(5 if len(cases) < _FEW_CASES and effort >= 1 else 3, seed=0)
        teacher, expected = train_smooth_teacher(cases.table, cases.goal, cases.weights, held, features, effort)
    return SoftLabels(teacher, cases, expected)


def answers_of(teacher: Teacher | SmoothTeacher, table: Table) -> Answers:
    """A model that gives no probabilities is sure of its classes."""
    shares = teacher.probabilities(table) if teacher.target.classes else None
    return as_answers(Labels(teacher.target, teacher.predict(table))) if shares is None else shares


def as_answers(labels: Labels) -> Answers:
    classes = len(labels.target.classes)
    return np.asarray(labels.values[:, None] == np.arange(classes) if classes else labels.values[:, None], np.float64)


def mixed_rows(table: Table, base: NDArray[np.intp], rng: np.random.Generator, share: float = _SWAPPED_SHARE) -> Table:
    """The rows `base`, with a share of their cells taken from others of them."""
    values = table.values.take(base, axis=1)
    for group in _feature_groups(table):
        swapped = np.flatnonzero(rng.random(len(base)) < share)
        features = np.array(group)[:, None]
        values[features, swapped] = table.values[features, rng.choice(base, len(swapped))]
    return replace(table, values=values)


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


def spread_draw(weights: NDArray[np.float64], count: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Rows in proportion to their weights, as evenly as whole numbers allow."""
    ends = np.cumsum(weights)
    return np.asarray(np.searchsorted(ends[:-1], (np.arange(count) + rng.random()) / count * ends[-1]))

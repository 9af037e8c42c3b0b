"""What stands in for the labels: a teacher's answers, on the real rows and on synthetic ones between them.

Labels are noisy, and a search fits their noise. A teacher's probabilities are smooth, and there can be any number.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv
from threadpoolctl import threadpool_limits

from rulec.base import progress
from rulec.coverage.levels import FEW_LEVELS, level_effects, telling_levels
from rulec.ensembles.smooth import train_smooth_teacher
from rulec.ensembles.teacher import Teacher
from rulec.learners.cases import Cases
from rulec.learners.task import Task
from rulec.tables.labels import Labels
from rulec.tables.table import Table

Answers = NDArray[np.float64]
"""A line for each row: its probability of each class or, in a regression, one number."""

_MOST_CASES, _MOST_CELLS, _MOST_ANSWERS = 30_000, 3_000_000, 500_000
_FEWEST_CASES = 2000
_FEW_CASES = 3000
_SWAPPED_SHARE, _SWAPPED_WITHIN_CLASSES = 0.15, 0.4
_TAIL = 0.025  # on each side of the interval that a rule's own rows allow
_TEACHER_ROWS = 200.0  # the labels that the teacher's word on a group of rows is worth, if they are all noise


@dataclass(frozen=True)
class SoftLabels:
    """`expected` has the teacher's answer for each of the `cases`, made without that case's label.

    On a large table, the cases are a weighted sample. The `teacher` of a task that imitates is the user's model.
    `telling` has, for each feature with many levels, those that stand out on all the rows.
    """

    teacher: Teacher
    cases: Cases
    expected: Answers
    telling: Mapping[int, tuple[int, ...]] = field(default_factory=dict)

    @cached_property
    def noise(self) -> float:
        """The teacher's loss on labels that it has not seen, as a share of the loss with no model."""
        weights, goal = self.cases.weights, self.cases.goal
        if goal.target.classes:
            shares = np.bincount(goal.values, weights) / weights.sum()
            taught = -np.log(self.expected[np.arange(len(weights)), goal.values] + 1e-9)
            plain = -np.log(shares[goal.values] + 1e-9)
        else:
            taught = (goal.values - self.expected[:, 0]) ** 2
            plain = (goal.values - np.average(goal.values, 0, weights)) ** 2
        return float(np.clip(weights @ taught / max(weights @ plain, 1e-300), 1e-3, 1))

    @property
    def gain(self) -> float:
        return 1 - self.noise

    @property
    def is_likeliest(self) -> bool:
        """Whether each case has its likeliest class, which the answers of a model with a cut-off do not."""
        return bool((self.expected.argmax(axis=1) == self.cases.goal.values).all())

    def synthetic_rows(
        self, count: int, hard: bool = False, within_classes: bool = False
    ) -> tuple[Table, Answers, NDArray[np.float64]]:
        """Real rows with some cells taken from others, the teacher's answers, and weights that add up to 1.

        Rows like those of a rare class are drawn more often, and weigh less. Cells that are swapped `within_classes`
        make likelier rows, so more of them are.
        """
        rng, favour = np.random.default_rng(0), np.ones(len(self.cases))
        if self.cases.goal.target.classes:
            favour = rarity(self.expected, self.cases.weights)
        base = _spread_draw(self.cases.weights * favour, count, rng)
        if within_classes:
            table = _mixed_rows(self.cases.table, base, self.cases.goal.values[base], _SWAPPED_WITHIN_CLASSES, rng)
        else:
            table = _mixed_rows(self.cases.table, base, np.zeros(count, np.intp), _SWAPPED_SHARE, rng)
        weights = 1 / favour[base]
        return table, answers_of(self.teacher, table, hard), weights / weights.sum()

    def means(self, groups: NDArray[Any], size: int) -> Answers:
        """The teacher's class shares for each of `size` groups of the cases. An empty one gets those of all."""
        sums = np.column_stack([np.bincount(groups, self.cases.weights * column, size) for column in self.expected.T])
        sums += 1e-6 * sums.sum(axis=0) / self.cases.weights.sum()
        return np.asarray(sums / sums.sum(axis=1, keepdims=True))

    def rates(self, groups: NDArray[Any], counts: NDArray[Any]) -> Answers:
        """The class shares that groups of rows will have on new rows, though a search has picked the groups.

        `groups` has the group of each of the cases, and `counts` the weighted labels of all rows by group and class.
        """
        prior = self.means(groups, len(counts))
        # Half a row more, spread over the classes, keeps any rate from 0.
        trust = min(_TEACHER_ROWS * self.noise, float(self.cases.repeats.sum()) / 2)
        drawn = counts + trust * prior + 0.5 / counts.shape[1]
        return _within_interval(drawn / drawn.sum(axis=1, keepdims=True), counts)


def _within_interval(shares: Answers, counts: NDArray[Any]) -> Answers:
    """Each line of shares, moved towards its counts until all lie in their Clopper-Pearson intervals."""
    sizes = counts.sum(axis=1, keepdims=True)
    others = np.maximum(sizes - counts, 0)
    low = np.nan_to_num(betaincinv(counts, others + 1, _TAIL), nan=0)
    high = np.nan_to_num(betaincinv(counts + 1, others, 1 - _TAIL), nan=1)
    excess, gaps = np.clip(shares, low, high) - shares, counts / sizes.clip(1e-300) - shares
    steps = np.divide(excess, gaps, np.zeros(shares.shape), where=(excess != 0) & (gaps != 0))
    return np.asarray(shares + steps.max(axis=1, keepdims=True).clip(0, 1) * gaps)


def teach(task: Task, cases: Cases, features: tuple[int, ...], effort: float = 1.0) -> SoftLabels:
    """A smooth teacher sees only the given features. It depends on the rows alone, and not on the task's seed."""
    if task.imitates and task.model:
        sample = cases.sample(_room(cases, features), seed=0)
        return SoftLabels(task.model, sample, answers_of(task.model, sample.table), _telling(cases, features))
    return smooth_labels(cases, features, effort)


def smooth_labels(cases: Cases, features: tuple[int, ...], effort: float = 1.0) -> SoftLabels:
    shares = cases.sample_shares(_room(cases, features), seed=0)
    sample, encodings = cases.scaled(shares), {}
    for feature in _with_many_levels(cases.table, features) if len(cases.goal.target.classes) <= 2 else ():
        effects, cross_fitted = level_effects(cases.table.codes(feature), cases.goal, cases.weights, cases.repeats)
        encodings[feature] = (effects, cross_fitted[shares > 0])
    # On a busy machine BLAS's threads spin for each other, and their number could change the last bits of a sum.
    with progress.stage("training a smooth teacher"), threadpool_limits(1, "blas"):
        held = sample.held_out_shares(5 if len(sample) < _FEW_CASES and effort >= 1 else 3, seed=0)
        weights = sample.weights * (sample.contrast / sample.repeats.sum())
        teacher, expected = train_smooth_teacher(sample.table, sample.goal, weights, held, features, encodings, effort)
    return SoftLabels(teacher, sample, expected, _telling(cases, features))


def _with_many_levels(table: Table, features: tuple[int, ...]) -> list[int]:
    return [feature for feature in features if len(table.levels[feature]) > FEW_LEVELS]


def _telling(cases: Cases, features: tuple[int, ...]) -> dict[int, tuple[int, ...]]:
    return {
        feature: tuple(telling_levels(cases.table.codes(feature), cases.goal, cases.repeats).tolist())
        for feature in _with_many_levels(cases.table, features)
    }


def _room(cases: Cases, features: tuple[int, ...]) -> int:
    room = min(_MOST_CASES, _MOST_CELLS // len(features), _MOST_ANSWERS // max(len(cases.goal.target.classes), 1))
    return max(room, _FEWEST_CASES)


def answers_of(teacher: Teacher, table: Table, hard: bool = False) -> Answers:
    """A model that gives no probabilities is sure of its classes, and so is any that is asked for `hard` answers."""
    shares = teacher.probabilities(table) if teacher.target.classes and not hard else None
    return as_answers(Labels(teacher.target, teacher.predict(table))) if shares is None else shares


def as_answers(labels: Labels) -> Answers:
    classes = len(labels.target.classes)
    return np.asarray(labels.values[:, None] == np.arange(classes) if classes else labels.values[:, None], np.float64)


def rarity(answers: Answers, weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """How much more often to draw each row, so that rare classes are well seen."""
    return np.asarray(1 + (answers / (np.average(answers, 0, weights) + 1e-9)).mean(axis=1))


def _mixed_rows(
    table: Table, base: NDArray[np.intp], kinds: NDArray[np.intp], share: float, rng: np.random.Generator
) -> Table:
    """The rows `base`, with a share of their cells taken from others of their kind."""
    values = table.values.take(base, axis=1)
    donors = base[np.argsort(kinds, kind="stable")]
    sizes = np.bincount(kinds)
    starts = np.cumsum(sizes) - sizes
    for group in _feature_groups(table):
        swapped = np.flatnonzero(rng.random(len(base)) < share)
        features = np.array(group)[:, None]
        drawn = starts[kinds[swapped]] + rng.integers(sizes[kinds[swapped]])
        values[features, swapped] = table.values[features, donors[drawn]]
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


def _spread_draw(weights: NDArray[np.float64], count: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Rows in proportion to their weights, as evenly as whole numbers allow."""
    ends = np.cumsum(weights)
    return np.asarray(np.searchsorted(ends[:-1], (np.arange(count) + rng.random()) / count * ends[-1]))

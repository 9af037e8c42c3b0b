"""What guides the search by error: trees whose paths start its rules, and synthetic rows that a teacher labels."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from rulec.ensembles.ensemble import Ensemble
from rulec.ensembles.forest import train_forest
from rulec.ensembles.smooth import SmoothTeacher
from rulec.ensembles.teacher import Teacher
from rulec.learners.cases import Cases
from rulec.learners.refine.settings import SearchSettings
from rulec.learners.soft_labels import SoftLabels, answers_of, mixed_rows, smooth_labels, spread_draw
from rulec.learners.task import Task
from rulec.tables.labels import Labels
from rulec.tables.table import Table

_FEWEST_TREES, _MOST_TREES = 10, 100
_FEWEST_ROWS_TO_TEACH = 30
_FOREST_CASES = 30_000
_FOREST_TREE_CASES = 1_000_000  # trees x cases
_FOREST_SHARES = 6_000_000  # trees x cases x classes, as each node holds a share of every class
_MOST_ANSWERS = 2_000_000  # synthetic rows x classes
_ROWS_PER_REAL_ROW = 30
_MOST_CELLS = 10_000_000
_SWAPPED_SHARE = 0.25
_WEIGHT_PER_REAL_ROW = 3.0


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
    """The `teacher` labels synthetic rows, and new rules start from the paths of the `trees`.

    There are `soft` labels where classes are learned from enough labels.
    """

    teacher: Teacher
    trees: Ensemble
    soft: SoftLabels | None = None


def guides_for(task: Task, cases: Cases, settings: SearchSettings) -> Guides:
    if task.model is None:
        return own_guides(cases, settings, settings.effort)
    answered = cases if task.imitates else replace(cases, goal=Labels(task.target, task.model.predict(cases.table)))
    trees = task.trees or own_forest(answered, settings.features, settings.seed, settings.effort)
    is_taught = not task.imitates and _can_teach(cases)
    return Guides(task.model, trees, smooth_labels(cases, settings.features, settings.effort) if is_taught else None)


def own_guides(cases: Cases, settings: SearchSettings, effort: float) -> Guides:
    forest = own_forest(cases, settings.features, settings.seed, effort)
    if not _can_teach(cases):
        return Guides(forest, forest)
    soft = smooth_labels(cases, settings.features, effort)
    return Guides(soft.teacher, forest, soft)


def _can_teach(cases: Cases) -> bool:
    return bool(cases.goal.target.classes) and cases.repeats.sum() >= _FEWEST_ROWS_TO_TEACH


def own_forest(cases: Cases, features: tuple[int, ...], seed: int, effort: float) -> Ensemble:
    """A forest on the given features alone. On a large table it has fewer trees, and sees a sample."""
    classes = max(len(cases.goal.target.classes), 1)
    most = min(_FOREST_CASES, _FOREST_SHARES // _FEWEST_TREES // classes)
    cases = cases.sample(most, seed)
    # Repeats are written out again: trees draw as many rows as they are given, and count them in their leaves.
    copies = np.ceil(cases.repeats * min(most / cases.repeats.sum(), 1)).astype(np.intp)
    rows = np.repeat(np.arange(len(cases)), copies)
    visible = np.isin(np.arange(len(cases.table.features)), features)
    table = replace(cases.table, values=np.where(visible[:, None], cases.table.values[:, rows], 0))
    affordable = min(_FOREST_TREE_CASES, _FOREST_SHARES / classes) / len(rows)
    trees = max(round(min(_MOST_TREES * min(effort, 1) ** 0.5, affordable)), _FEWEST_TREES)
    return train_forest(table, cases.goal.take(rows), seed, trees, (cases.weights / copies)[rows])


def synthetic_row_count(cases: Cases, imitates: bool) -> int:
    room = (_TO_IMITATE if imitates else _TO_PREDICT).rows - len(cases)
    room = min(room, _MOST_ANSWERS // max(len(cases.goal.target.classes), 1) - len(cases))
    return max(min(room, _ROWS_PER_REAL_ROW * round(cases.repeats.sum()), _MOST_CELLS // len(cases.table.features)), 0)


def synthesize(cases: Cases, guides: Guides, imitates: bool, rng: np.random.Generator) -> SyntheticRows | None:
    """Each synthetic row is a real one with some cells taken from other rows. A large table needs none."""
    count, total = synthetic_row_count(cases, imitates), cases.weights.sum()
    if not count:
        return None
    table = mixed_rows(cases.table, spread_draw(cases.weights, count, rng), rng, _SWAPPED_SHARE)
    weight = _WEIGHT_PER_REAL_ROW * total / (1 + total / (_TO_IMITATE if imitates else _TO_PREDICT).fading_rows)
    return SyntheticRows(table, _answers(guides, table, imitates), np.full(count, min(weight / count, 1)))


def _answers(guides: Guides, table: Table, imitates: bool) -> NDArray[np.float64]:
    if not guides.teacher.target.classes:
        return guides.teacher.predict(table)
    if imitates:
        return answers_of(guides.teacher, table, hard=True)
    # A forest finds the small pockets that a smooth teacher misses. It is right more often than its votes say.
    teachers = (guides.teacher, guides.trees) if isinstance(guides.teacher, SmoothTeacher) else (guides.teacher,)
    sharpened = np.mean([answers_of(teacher, table) for teacher in teachers], axis=0) ** 2
    return np.asarray(sharpened / sharpened.sum(axis=1, keepdims=True))


def with_imitated_rows(cases: Cases, synthetic: SyntheticRows) -> Cases:
    """The cases, and a model's answers on synthetic rows, which have weight but count as none of the user's rows."""
    table = replace(cases.table, values=np.hstack([cases.table.values, synthetic.table.values]))
    goal = Labels(cases.goal.target, np.append(cases.goal.values, synthetic.answers.argmax(axis=1)))
    repeats, rows = (np.pad(own, (0, len(synthetic.weights))) for own in (cases.repeats, cases.rows))
    return Cases(table, goal, np.append(cases.weights, synthetic.weights), repeats, rows)

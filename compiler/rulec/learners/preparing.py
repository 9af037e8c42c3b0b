"""From what the user passed to a checked `Task`."""

import warnings
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from rulec.base.options import require_count
from rulec.ensembles.options import Model
from rulec.ensembles.teacher import Hints, Teacher
from rulec.learners.task import Task
from rulec.tables.frames import as_table, paired, require_a_label_each
from rulec.tables.labels import Labels, as_labels, labels_for
from rulec.tables.screening import learnable
from rulec.tables.spelling import LARGEST_EXACT, NOT_A_NUMBER
from rulec.tables.table import Table
from rulec.tables.weights import case_weights
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Kind
from rulec_runtime.text import value_text

Seed = int | np.random.RandomState | None
_SEEDS = 2**32


def prepare_task(
    X: Any,
    y: Any = None,
    *,
    model: Any = None,
    fit_to: str | None = None,
    cutoff: float | None = None,
    xgboost_missing: float | None = None,
    task: str | None = None,
    categorical: Collection[str] = (),
    sample_weight: Any = None,
    max_rules: int | None = None,
    max_conditions: int | None = None,
    seed: Seed = 0,
) -> Task:
    require_count("max_rules", max_rules)
    require_count("max_conditions", max_conditions)
    seed = whole_seed(seed)
    categorical = [categorical] if isinstance(categorical, str) else categorical
    source = Model(model, cutoff, xgboost_missing, fit_to)
    if not source.imitates and y is None:
        raise RulecError("there is nothing to learn: give a target, or a model to imitate")
    y, sample_weight = paired(X, y), paired(X, sample_weight)
    labels: Labels | None
    if model is None:
        teacher, table, goal = None, _checked(as_table(X, categorical)), as_labels(y, task)
        table, labels = learnable(table), goal
        _check_labels(goal, table)
    else:
        teacher, table, labels = _with_model(X, y, source, task, categorical)
        _check_against_model(teacher, task, categorical)
        if labels:
            _check_labels(labels, table, varied=not source.imitates)
        goal = labels if labels and not source.imitates else Labels(teacher.target, teacher.predict(table))
    return Task(
        table, goal, labels, teacher, case_weights(sample_weight, table.row_count), max_rules, max_conditions, seed
    )


def whole_seed(seed: Seed) -> int:
    """As in scikit-learn, a seed is drawn from a generator or, for None, from NumPy's global one."""
    if seed is None or isinstance(seed, np.random.RandomState):
        return int((seed or np.random).randint(_SEEDS // 2))
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or not 0 <= seed < _SEEDS:
        raise RulecError(f"the seed must be a whole number from 0 to {_SEEDS - 1}; got {seed!r}")
    return int(seed)


def _with_model(
    X: Any, y: Any, source: Model, task: str | None, categorical: Collection[str]
) -> tuple[Teacher, Table, Labels | None]:
    from rulec.ensembles.adapting import with_classes_of, with_cutoff
    from rulec.ensembles.sources import read_with_rows

    hints = Hints(task or source.task, categorical, lambda: None if y is None else as_labels(y, task).target)
    teacher, table = read_with_rows(source.model, X, source.xgboost_missing, hints)
    _warn_of_foreign_categories(teacher, table)
    teacher = with_cutoff(teacher, source.cutoff)
    if y is None:
        return teacher, _checked(table), None
    target = teacher.target
    name = y.target.name if isinstance(y, Labels) else getattr(y, "name", None)
    if isinstance(name, str) and name:
        target = replace(target, name=name)
    if target.classes:
        target = with_classes_of(target, as_labels(y, "classification", target.name).target.classes)
    return replace(teacher, target=target), _checked(table), labels_for(target, y)


def _warn_of_foreign_categories(teacher: Teacher, table: Table) -> None:
    """A column that shares no category with the model is most likely spelled in another way."""
    for position, (feature, known) in enumerate(zip(teacher.features, teacher.levels, strict=True)):
        found = table.levels[position][len(known) :]
        if spelling := next((level for level in found if level in NOT_A_NUMBER), None):
            message = (
                f"{spelling!r} in column {feature.name!r} is read as a category that the model does not know; "
                f"if the model was fitted with it as missing, give --missing {spelling!r}"
            )
            warnings.warn(message, RulecWarning, stacklevel=2)
        elif feature.kind is Kind.CATEGORY and known and found and not (table.values[position] < len(known)).any():
            message = (
                f"column {feature.name!r} holds none of the categories that the model knows: "
                f"it has {value_text(found[0])}, and the model {value_text(known[0])}"
            )
            warnings.warn(message, RulecWarning, stacklevel=2)


def _check_against_model(teacher: Teacher, task: str | None, categorical: Collection[str]) -> None:
    """A model has settled its task and the types of its columns, so these options can only agree with it."""
    own_task = "classification" if teacher.target.classes else "regression"
    if task not in (None, own_task):
        raise RulecError(f"task is {task!r}, but the {teacher.name} does {own_task}; leave the task out")
    for feature in teacher.features:
        if feature.name in categorical and feature.kind is Kind.NUMBER:
            raise RulecError(f"the {teacher.name} reads {feature.name!r} as a number, so it cannot be categorical")


def _checked(table: Table) -> Table:
    if not table.row_count:
        raise RulecError("the table has no rows")
    for feature, values, levels in zip(table.features, table.values, table.levels, strict=True):
        largest = np.fmax.reduce(np.abs(np.array(levels, float) if feature.kind is Kind.INTEGER else values), initial=0)
        if largest == np.inf:
            raise RulecError(f"column {feature.name!r} holds infinity; make it missing, or a finite number")
        too_long = f"column {feature.name!r} holds integers of {LARGEST_EXACT:,} or more, which lose their last digits"
        if largest >= LARGEST_EXACT and feature.kind is Kind.INTEGER:
            raise RulecError(f"{too_long}; make them text")
        if LARGEST_EXACT <= largest <= 2**64:  # beyond that, they were never integers
            warnings.warn(f"{too_long}; if they are codes, make them text", RulecWarning, stacklevel=2)
    return table


def _check_labels(labels: Labels, table: Table, varied: bool = True) -> None:
    require_a_label_each(table, labels)
    if varied and labels.target.classes and (labels.values == labels.values[0]).all():
        only = value_text(labels.target.classes[labels.values[0]])
        raise RulecError(f"target {labels.target.name!r} has only one class, {only}; there is nothing to tell apart")

"""From what the user passed to a checked `Task`."""

import warnings
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.base.options import require_choice, require_count
from rulec.ensembles.ensemble import Ensemble
from rulec.learners.task import Task
from rulec.tables.frames import as_table
from rulec.tables.labels import Labels, as_labels, labels_for
from rulec.tables.screening import learnable
from rulec.tables.table import Table
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Kind
from rulec_runtime.text import counted, value_text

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
    fit_to = fit_to or ("labels" if model is None else "model")
    require_choice("fit_to", fit_to, ("model", "labels"))
    if fit_to == "labels" and y is None:
        raise RulecError("there is nothing to learn: give a target, or a model to imitate")
    if fit_to == "model" and model is None:
        raise RulecError("fit_to is 'model', but no model is given")
    if cutoff is not None and fit_to != "model":
        raise RulecError("a cutoff says how a model's probabilities become classes, so it needs a model to imitate")
    if xgboost_missing is not None and model is None:
        raise RulecError("xgboost_missing (--xgboost-missing) describes a model, but no model is given")

    labels: Labels | None
    if model is None:
        ensemble, table, goal = None, _checked(as_table(X, categorical)), as_labels(y, task)
        table, labels = learnable(table), goal
        _check_labels(goal, table)
    else:
        ensemble, table, labels = _with_model(X, y, model, cutoff, xgboost_missing)
        _check_against_model(ensemble, task, categorical)
        if labels:
            _check_labels(labels, table, varied=fit_to == "labels")
        goal = labels if labels and fit_to == "labels" else Labels(ensemble.target, ensemble.predict(table))
    return Task(table, goal, labels, ensemble, _weights(sample_weight, table), max_rules, max_conditions, seed)


def whole_seed(seed: Seed) -> int:
    """As in scikit-learn, a seed is drawn from a generator or, for None, from NumPy's global one."""
    if seed is None or isinstance(seed, np.random.RandomState):
        return int((seed or np.random).randint(_SEEDS // 2))
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or not 0 <= seed < _SEEDS:
        raise RulecError(f"the seed must be a whole number from 0 to {_SEEDS - 1}; got {seed!r}")
    return int(seed)


def _with_model(
    X: Any, y: Any, model: Any, cutoff: float | None, xgboost_missing: float | None
) -> tuple[Ensemble, Table, Labels | None]:
    from rulec.ensembles.adapting import with_classes_of, with_cutoff
    from rulec.ensembles.sources import read_with_rows

    ensemble, table = read_with_rows(model, X, xgboost_missing)
    _warn_of_foreign_categories(ensemble, table)
    if cutoff is not None:
        ensemble = with_cutoff(ensemble, cutoff)
    if y is None:
        return ensemble, _checked(table), None
    target = ensemble.target
    name = y.target.name if isinstance(y, Labels) else getattr(y, "name", None)
    if isinstance(name, str) and name:
        target = replace(target, name=name)
    if target.classes:
        target = with_classes_of(target, as_labels(y, "classification", target.name).target.classes)
    return replace(ensemble, target=target), _checked(table), labels_for(target, y)


def _warn_of_foreign_categories(ensemble: Ensemble, table: Table) -> None:
    """A column that shares no category with the model is most likely spelled in another way."""
    for position, (feature, known) in enumerate(zip(ensemble.features, ensemble.levels, strict=True)):
        found = table.levels[position][len(known) :]
        if feature.kind is Kind.CATEGORY and known and found and not (table.values[position] < len(known)).any():
            message = (
                f"column {feature.name!r} holds none of the categories that the model knows: "
                f"it has {value_text(found[0])}, and the model {value_text(known[0])}"
            )
            warnings.warn(message, RulecWarning, stacklevel=2)


def _check_against_model(ensemble: Ensemble, task: str | None, categorical: Collection[str]) -> None:
    """A model has settled its task and the types of its columns, so these options can only agree with it."""
    own_task = "classification" if ensemble.target.classes else "regression"
    if task not in (None, own_task):
        raise RulecError(f"task is {task!r}, but the {ensemble.name} does {own_task}; leave the task out")
    for feature in ensemble.features:
        if feature.name in categorical and feature.kind is Kind.NUMBER:
            raise RulecError(f"the {ensemble.name} reads {feature.name!r} as a number, so it cannot be categorical")


def _checked(table: Table) -> Table:
    if not table.row_count:
        raise RulecError("the table has no rows")
    for feature, values in zip(table.features, table.values, strict=True):
        if np.isinf(values).any():
            raise RulecError(f"column {feature.name!r} holds infinity; make it missing, or a finite number")
    return table


def _check_labels(labels: Labels, table: Table, varied: bool = True) -> None:
    if len(labels.values) != table.row_count:
        raise RulecError(f"the table has {counted(table.row_count, 'row')}, but the target has {len(labels.values):,}")
    if varied and labels.target.classes and (labels.values == labels.values[0]).all():
        only = value_text(labels.target.classes[labels.values[0]])
        raise RulecError(f"target {labels.target.name!r} has only one class, {only}; there is nothing to tell apart")


def _weights(sample_weight: Any, table: Table) -> NDArray[np.float64] | None:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, np.float64)
    if weights.shape != (table.row_count,):
        raise RulecError(f"case weights need one number per row ({table.row_count:,}); got shape {weights.shape}")
    if not np.isfinite(weights).all() or (weights < 0).any() or not weights.any():
        raise RulecError("case weights must be finite, not negative, and not all zero")
    return weights

"""From what the user passed to a checked `Task`."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.base.options import require_between, require_choice, require_count
from rulec.ensembles.ensemble import Ensemble
from rulec.learners.task import Task
from rulec.tables.frames import as_table, declared_table
from rulec.tables.labels import Labels, as_labels, labels_for
from rulec.tables.screening import learnable
from rulec.tables.table import Table
from rulec_runtime.errors import RulecError
from rulec_runtime.text import counted, value_text


def prepare_task(
    X: Any,
    y: Any = None,
    *,
    model: Any = None,
    fit_to: str | None = None,
    task: str | None = None,
    categorical: Collection[str] = (),
    sample_weight: Any = None,
    max_rules: int | None = None,
    max_conditions: int | None = None,
    seed: int = 0,
) -> Task:
    require_count("max_rules", max_rules)
    require_count("max_conditions", max_conditions)
    require_count("the seed", seed, minimum=0)
    require_between("the seed", seed, 0, 2**32 - 1)
    fit_to = fit_to or ("labels" if model is None else "model")
    require_choice("fit_to", fit_to, ("model", "labels"))
    if fit_to == "labels" and y is None:
        raise RulecError("there is nothing to learn: give a target, or a model to imitate")
    if fit_to == "model" and model is None:
        raise RulecError("fit_to is 'model', but no model is given")

    if model is None:
        ensemble, table, labels = None, _checked(as_table(X, categorical)), as_labels(y, task)
        table, goal = learnable(table), labels
        _check_labels(labels, table)
    else:
        ensemble, table, labels, goal = _with_model(X, y, model, fit_to)
    return Task(table, goal, labels, ensemble, _weights(sample_weight, table), max_rules, max_conditions, int(seed))


def _with_model(X: Any, y: Any, model: Any, fit_to: str) -> tuple[Ensemble, Table, Any, Labels]:
    from rulec.ensembles.sources import read_model

    ensemble = read_model(model)
    table = _checked(declared_table(X, ensemble.features).with_levels(ensemble.levels))
    labels = None
    if y is not None:
        name = y.target.name if isinstance(y, Labels) else getattr(y, "name", None)
        if isinstance(name, str) and name:
            ensemble = replace(ensemble, target=replace(ensemble.target, name=name))
        labels = labels_for(ensemble.target, y)
        _check_labels(labels, table, varied=fit_to == "labels")
    if labels is not None and fit_to == "labels":
        return ensemble, table, labels, labels
    return ensemble, table, labels, Labels(ensemble.target, ensemble.predict(table))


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

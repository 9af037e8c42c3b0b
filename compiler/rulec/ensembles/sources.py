"""Recognise a fitted model, read it into an `Ensemble` over raw columns, and gather the evidence to check that."""

import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn import ensemble as sklearn_ensemble
from sklearn.pipeline import Pipeline
from sklearn.tree import BaseDecisionTree

from rulec.ensembles import node_table, sklearn_trees
from rulec.ensembles.black_box import predictor_of, read_black_box
from rulec.ensembles.checking import QUICK, THOROUGH, Evidence, witness_columns
from rulec.ensembles.columns import Derived, Inexact, Inputs, RawColumn
from rulec.ensembles.ensemble import Ensemble
from rulec.ensembles.fitted import Fitted, ModelAnswers
from rulec.ensembles.folding import fold
from rulec.ensembles.model_files import first_line, load_model, packages_of
from rulec.ensembles.pipelines import active_steps, require_foldable, trace
from rulec.ensembles.sample import InputSchema, Sample, absent_column, matching_columns, position_names, sample_of
from rulec.ensembles.teacher import Hints, Teacher
from rulec.tables.frames import as_frame, declared_table
from rulec.tables.table import Table
from rulec_runtime.errors import RulecError, RulecWarning

_SKLEARN_READERS: dict[tuple[type, ...], Callable[[Any, Inputs], Fitted]] = {
    (
        BaseDecisionTree,
        sklearn_ensemble.RandomForestClassifier,
        sklearn_ensemble.RandomForestRegressor,
        sklearn_ensemble.ExtraTreesClassifier,
        sklearn_ensemble.ExtraTreesRegressor,
    ): sklearn_trees.read_forest,
    (
        sklearn_ensemble.GradientBoostingClassifier,
        sklearn_ensemble.GradientBoostingRegressor,
    ): sklearn_trees.read_boosting,
    (
        sklearn_ensemble.HistGradientBoostingClassifier,
        sklearn_ensemble.HistGradientBoostingRegressor,
    ): sklearn_trees.read_histogram,
}


@dataclass(frozen=True)
class Reader:
    name: str
    header: Callable[[Any], InputSchema]
    read: Callable[[Any, Inputs], Fitted]


@dataclass(frozen=True)
class Imported:
    """An ensemble that is yet to be confirmed by its `evidence`.

    `raws` has an entry for each feature; `by_position` says that no names could be compared.
    """

    ensemble: Ensemble
    evidence: Evidence
    raws: list[RawColumn]
    by_position: bool


def read_teacher(model: Any, sample: Sample, xgboost_missing: float | None, hints: Hints) -> Teacher:
    """A model, a function or the path of a file, with the names that the `sample` has for its features."""
    return model if isinstance(model, Teacher) else _teacher(_loaded(model), sample, xgboost_missing, hints)[0]


def read_with_rows(model: Any, X: Any, xgboost_missing: float | None, hints: Hints) -> tuple[Teacher, Table]:
    """The teacher, and the rows of `X` in its features and levels."""
    if isinstance(model, Teacher):
        return model, declared_table(X, model.features).with_levels(model.levels)
    model = _loaded(model)
    X = without_sparsity(X, model, xgboost_missing)
    X = X if isinstance(X, Table) else as_frame(X)
    teacher, names = _teacher(model, sample_of(X), xgboost_missing, hints)
    as_in_rows = [replace(feature, name=name) for feature, name in zip(teacher.features, names, strict=True)]
    table = replace(declared_table(X, as_in_rows), features=teacher.features)
    return teacher, table.with_levels(teacher.levels)


def _teacher(model: Any, sample: Sample, xgboost_missing: float | None, hints: Hints) -> tuple[Teacher, list[str]]:
    """Trees that gave the model's own answers on witness rows, or else a black box; and its columns in the sample."""
    try:
        imported = import_model(model, sample, xgboost_missing, QUICK)
        imported.evidence.confirm_ensemble()
    except Inexact as refusal:
        estimator = _steps(model)[-1]
        if predictor := predictor_of(model, type(estimator).__name__, _schema(model)):
            box = read_black_box(predictor, sample, hints.task, hints.categorical, hints.target)
            return box, [feature.name for feature in box.features]
        if isinstance(model, node_table.NodeTable):
            raise RulecError(refusal.args[0]) from None
        raise RulecError(
            f"cannot read a model of type {type(model).__name__}: give a fitted object that has predict, "
            "a function of a data frame, or the path of a model file"
        ) from None
    if imported.by_position:
        message = "the model has no column names, so it is given the table's columns in their order"
        warnings.warn(message, RulecWarning, stacklevel=2)
    return imported.ensemble, [raw.name_in_sample or raw.name for raw in imported.raws]


def _schema(model: Any) -> InputSchema | None:
    """What any model says of its input, if anything."""
    if packages_of(model) & {"xgboost", "lightgbm", "catboost"}:
        return _reader(model, None).header(model)
    names, width = getattr(model, "feature_names_in_", None), getattr(model, "n_features_in_", None)
    return InputSchema(len(names), list(names)) if names is not None else InputSchema(width) if width else None


def import_model(
    model: Any, sample: Sample | None, xgboost_missing: float | None, witnesses: int = THOROUGH
) -> Imported:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        imported = _import(_steps(_loaded(model)), sample, xgboost_missing, witnesses)
    for warning in caught:  # the libraries' own warnings are about witness rows, which the user never sees
        if warning.category is RulecWarning:
            warnings.warn(warning.message, stacklevel=2)
    return imported


def without_sparsity(X: Any, model: Any, xgboost_missing: float | None) -> Any:
    """The rows as a dense array, if they are a sparse matrix whose absent entries the model reads as it does zeros."""
    if not sparse.issparse(X):
        return X
    estimator = _steps(_loaded(model))[-1]
    if "xgboost" in packages_of(estimator) and 0 not in (xgboost_missing, getattr(estimator, "missing", None)):
        raise RulecError(
            "XGBoost reads what a sparse matrix leaves out as missing, and a zero that it stores as 0, but rules see "
            "a dense table; give xgboost_missing=0 if the matrix stores no zeros, or else a dense one with NaN"
        )
    return X.toarray()


def _loaded(model: Any) -> Any:
    return load_model(Path(model)) if isinstance(model, str | os.PathLike) else model


def _import(steps: list[Any], sample: Sample | None, xgboost_missing: float | None, witnesses: int) -> Imported:
    *transformers, estimator = steps
    reader = _reader(estimator, xgboost_missing)
    header = reader.header(estimator)
    if transformers:
        header = _pipeline_header(transformers)
    raws = _raw_columns(header, sample)
    inputs = Inputs([Derived(raw) for raw in raws], sample=sample, from_frame=header.names is not None)
    for step in transformers:
        inputs = trace(step, inputs)
    # Columns that a pipeline drops are not features, except in a bare array, where the others keep their places.
    reaching = {column.raw for column in inputs.columns}
    used = [raw for raw in raws if raw in reaching or (header.names is None and sample is None)]
    for raw in used:
        if sample and raw.name_in_sample is None:
            raise absent_column(raw.name, sample)
    fitted = reader.read(estimator, inputs)
    ensemble = fold(reader.name, fitted, inputs, used)
    columns = witness_columns(ensemble, used, witnesses)
    expected = _answers(transformers, fitted, _model_input(header, raws, columns), reader.name)
    evidence = Evidence(ensemble, {raw.name: column for raw, column in columns.items()}, expected)
    by_position = header.names is None and sample is not None and not sample.is_bare
    return Imported(ensemble, evidence, used, by_position)


def _steps(model: Any) -> list[Any]:
    """The transformers and then the estimator, from within any pipelines and searches."""
    if isinstance(model, Pipeline) and (steps := list(active_steps(model))):
        return [*steps[:-1], *_steps(steps[-1])]
    if hasattr(type(model), "_run_search"):
        if not hasattr(model, "best_estimator_"):
            raise RulecError(f"this {type(model).__name__} has no best estimator; fit it, with refit=True")
        return _steps(model.best_estimator_)
    return [model]


def _reader(model: Any, xgboost_missing: float | None) -> Reader:
    name, packages = type(model).__name__, packages_of(model)
    if "xgboost" in packages:
        from rulec.ensembles import xgboost_trees

        return Reader(
            "XGBoost model", xgboost_trees.header, partial(xgboost_trees.read, stated_missing=xgboost_missing)
        )
    if xgboost_missing is not None:
        raise RulecError(f"xgboost_missing (--xgboost-missing) is for XGBoost models, and this is a {name}")
    if "lightgbm" in packages:
        from rulec.ensembles import lightgbm_trees

        return Reader("LightGBM model", lightgbm_trees.header, lightgbm_trees.read)
    if "catboost" in packages:
        from rulec.ensembles import catboost_trees

        return Reader("CatBoost model", catboost_trees.header, catboost_trees.read)
    if isinstance(model, node_table.NodeTable):
        return Reader("R forest", node_table.header, node_table.read)
    for types, read in _SKLEARN_READERS.items():
        if isinstance(model, types):
            return Reader(name, sklearn_trees.header, read)
    raise Inexact(
        f"cannot read a model of type {name}; rulec reads scikit-learn's decision trees, random forests, extra trees "
        "and gradient boosting, XGBoost, LightGBM and CatBoost"
    )


def _pipeline_header(transformers: Sequence[Any]) -> InputSchema:
    require_foldable(transformers[0])
    return sklearn_trees.header(transformers[0])


def _raw_columns(header: InputSchema, sample: Sample | None) -> list[RawColumn]:
    """Features take the names that the user's table has for them, unless it is a bare array."""
    names = position_names(header.width) if header.names is None else header.names
    if sample is None:
        return [RawColumn(name) for name in names]
    keeps_own = sample.is_bare and header.names is not None
    return [
        RawColumn(name if keeps_own or match is None else match, match, match in sample.float32_names)
        for name, match in zip(names, matching_columns(header, sample), strict=True)
    ]


def _model_input(header: InputSchema, raws: Sequence[RawColumn], columns: dict[RawColumn, NDArray[Any]]) -> Any:
    """The witness rows in the form that the model was fitted on."""
    dropped = np.zeros(len(next(iter(columns.values()))), np.float32)
    arrays = [columns.get(raw, dropped) for raw in raws]
    if header.names is None:
        return np.column_stack(arrays)
    # pandas would turn objects into its own type of text, and None into NaN.
    columns_as_given = (pd.Series(array, dtype=object) if array.dtype == object else array for array in arrays)
    return pd.DataFrame(dict(zip(header.names, columns_as_given, strict=True)))


def _answers(transformers: Sequence[Any], fitted: Fitted, rows: Any, name: str) -> ModelAnswers:
    try:
        for step in transformers:
            rows = step.transform(rows)
        return fitted.ask(rows)
    except Exception as error:  # each library has its own errors
        raise Inexact(
            f"this {name} cannot be checked, as its own predict fails: {first_line(error)}. "
            "If it was saved by another version of its library, use that version"
        ) from error

"""Read a fitted model as a teacher: its trees where they can be read exactly, or else only its answers."""

import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Any

from rulec.ensembles.black_box import predictor_of, read_black_box
from rulec.ensembles.ensemble import Ensemble
from rulec.ensembles.sample import InputSchema, Sample, sample_of
from rulec.ensembles.teacher import Hints, Teacher
from rulec.importers import node_table
from rulec.importers.columns import Inexact, Misread
from rulec.importers.evidence import QUICK
from rulec.importers.sources import import_model, import_parts, is_boosting_library, loaded, reader_of, without_sparsity
from rulec.importers.wrappers import Parts, parts_of
from rulec.tables.frames import as_frame, declared_table
from rulec.tables.table import Table
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Kind


def read_teacher(model: Any, sample: Sample, xgboost_missing: float | None, hints: Hints) -> Teacher:
    """A model, a function or the path of a file, with the names that the `sample` has for its features."""
    return model if isinstance(model, Teacher) else _teacher(loaded(model), sample, xgboost_missing, hints)[0]


def read_with_rows(model: Any, X: Any, xgboost_missing: float | None, hints: Hints) -> tuple[Teacher, Table]:
    """The teacher, and the rows of `X` in its features and levels."""
    if isinstance(model, Teacher):
        return model, declared_table(X, model.features).with_levels(model.levels)
    model = loaded(model)
    X = without_sparsity(X, model, xgboost_missing)
    X = X if isinstance(X, Table) else as_frame(X)
    teacher, names = _teacher(model, sample_of(X), xgboost_missing, hints)
    as_in_rows = [replace(feature, name=name) for feature, name in zip(teacher.features, names, strict=True)]
    table = replace(declared_table(X, as_in_rows), features=teacher.features)
    return teacher, table.with_levels(teacher.levels)


def _teacher(model: Any, sample: Sample, xgboost_missing: float | None, hints: Hints) -> tuple[Teacher, list[str]]:
    """Trees that gave the model's own answers on witness rows, or else a black box; and its columns in the sample."""
    try:
        if reader_of(parts_of(model).estimator, xgboost_missing).is_additive:
            raise Inexact("it has no trees")
        imported = import_model(model, sample, xgboost_missing, QUICK)
        assert isinstance(imported.form, Ensemble)
        imported.evidence.confirm_ensemble(imported.form)
    except Inexact as refusal:
        if isinstance(model, node_table.NodeTable):
            raise RulecError(refusal.args[0]) from None
        parts = parts_of(model)
        name = type((parts.estimator, *parts.wrappers)[-1]).__name__
        predictor = predictor_of(model, name, _schema(model), xgboost_missing)
        categorical = {*hints.categorical, *_categories_inside(parts, sample)}
        box = read_black_box(predictor, sample, hints.task, categorical, hints.target)
        if isinstance(refusal, Misread):
            warnings.warn(f"{refusal.args[0]}. Only its answers are used", RulecWarning, stacklevel=2)
        return box, [feature.name for feature in box.features]
    if imported.by_position:
        message = "the model has no column names, so it is given the table's columns in their order"
        warnings.warn(message, RulecWarning, stacklevel=2)
    return imported.form, [raw.name_in_sample or raw.name for raw in imported.raws]


def _categories_inside(parts: Parts, sample: Sample) -> list[str]:
    """The columns that the trees within a wrapper read as categories, which a file of numbers does not show."""
    if parts.wrappers:
        with suppress(Exception), warnings.catch_warnings(action="ignore"):  # the wrapper is asked in any case
            raws = import_parts(replace(parts, wrappers=()), sample, None, QUICK).raws
            return [str(raw.name_in_sample) for raw in raws if raw.kind is Kind.INTEGER]
    return []


def _schema(model: Any) -> InputSchema | None:
    """What any model says of its input, if anything."""
    if is_boosting_library(model):
        return reader_of(model, None).header(model)
    names = getattr(model, "feature_names_in_", None)
    width = getattr(model, "n_features_in_", None)
    if names is None and is_boosting_library(estimator := (parts := parts_of(model)).estimator):
        return _schema(parts.transformers[0] if parts.transformers else estimator)
    return InputSchema(len(names), list(names)) if names is not None else InputSchema(width) if width else None

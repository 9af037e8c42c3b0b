"""`rulec.from_model`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rulec.api.models import with_classes_in_file
from rulec.api.rows import is_path, sample_from
from rulec.base import progress
from rulec.ensembles.adapting import renamed_classes
from rulec.ensembles.sample import Sample, sample_of
from rulec.importers.columns import RawColumn
from rulec.importers.sources import import_model, without_sparsity
from rulec.importers.tree_lists import exact_program
from rulec.language.validator import find_mistakes
from rulec.learners.assembly import with_seen_categories
from rulec.tables.files import declared_as_in, has_column
from rulec.tables.frames import as_frame
from rulec.tables.reading import Reading
from rulec.tables.table import Table
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Kind, Program, Target
from rulec_runtime.text import name_text
from rulec_runtime.values import is_missing


def from_model(
    model: Any,
    X: Any = None,
    *,
    target: str = "target",
    classes: Sequence[str | int | bool] | None = None,
    feature_names: Sequence[str] | None = None,
    xgboost_missing: float | None = None,
) -> Program:
    """The whole of a fitted model as a program with the same labels and raw scores, bit for bit.

    `model` is an estimator, a Booster, a pipeline, a search, or the path of a model file. Loading a joblib or
    pickle file runs the code in it. The program is checked against the model's own `predict`.

    `X`, training rows or their path, supplies what a model leaves out: the names of columns and of categories,
    and which columns are boolean. `feature_names` names the columns of a model that was fitted on an array.
    `target` names the prediction, and `classes` renames the model's classes, in their order.
    `xgboost_missing` is the value that meant missing in training, which a Booster or a file does not record:
    0 for a sparse matrix.
    """
    if is_path(X):
        column = target if has_column(Path(X), target, Reading(), ()) else None
        program = import_file(model, Path(X), column, (), classes, xgboost_missing, Reading())
        return with_target(program, replace(program.target, name=target))
    X = without_sparsity(X, model, xgboost_missing)
    if feature_names is not None:
        X = _renamed(X, feature_names)
    program = import_program(model, None if X is None else sample_of(X), xgboost_missing)
    named = replace(program.target, name=target)
    return with_target(program, named if classes is None else renamed_classes(named, classes))


def import_file(
    model: Any,
    data: Path | None,
    target: str | None,
    ignore: Sequence[str],
    classes: Sequence[str | int | bool] | None,
    xgboost_missing: float | None,
    reading: Reading,
) -> Program:
    """As `from_model`, beside a file in which the `target` column gives names to classes that are only numbered."""
    sample = None if data is None else sample_from(data, reading, [*ignore, target])
    program = import_program(model, sample, xgboost_missing)
    if data is not None:
        declared = {feature.name: feature for feature in declared_as_in(data, program.inputs, reading)}
        program = replace(program, features=tuple(declared.get(feature.name, feature) for feature in program.features))
    named = program.target if target is None else replace(program.target, name=target)
    if classes:
        named = renamed_classes(named, classes)
    elif data is not None and target is not None:
        named = with_classes_in_file(named, data, reading)
    return with_target(program, named)


def import_program(model: Any, sample: Sample | None, xgboost_missing: float | None) -> Program:
    """The program, in the model's own words for its target, once it has given the model's answers."""
    with progress.stage("reading the model"):
        imported = import_model(model, sample, xgboost_missing)
        program = exact_program(imported.ensemble)
    with progress.stage("checking the rules against the model"):
        imported.evidence.confirm_program(program)
    program = replace(program, notes=(*imported.notes, *_extension_notes(program, imported.raws)))
    known = tuple(tuple(raw.levels) if raw.lists_all else () for raw in imported.raws)
    return with_seen_categories(program, Table(program.features, np.empty((len(known), 0)), known))


def _extension_notes(program: Program, raws: Sequence[RawColumn]) -> Iterator[str]:
    """Rules answer every row, so the file says where that goes beyond the model."""
    tested = {feature.name for feature in program.inputs}
    refused = {
        "missing values": [raw.name for raw in raws if not raw.takes_missing or not is_missing(raw.blank)],
        "unseen categories": [raw.name for raw in raws if not raw.takes_unseen and raw.kind is not Kind.BOOLEAN],
    }
    for what, names in refused.items():
        if names := [name for name in names if name in tested]:
            where = "" if len(names) == len(tested) else f" in {', '.join(map(name_text, names))}"
            yield f"The model refuses {what}{where}. These rules give an answer there too, which is not the model's."


def with_target(program: Program, target: Target) -> Program:
    """The program with other names for its target and classes, and valid."""
    lists = program.lists
    if program.combine is None and target.classes:
        name_of = dict(zip(program.target.classes, target.classes, strict=True))
        *rules, default = (replace(rule, outcome=name_of[rule.outcome]) for rule in lists[0].all_rules)  # type: ignore[index]
        lists = (replace(lists[0], rules=tuple(rules), default=default),)
    program = replace(program, target=target, lists=lists)
    if mistake := next(find_mistakes(program), None):
        raise RulecError(f"this model cannot be written as rules: {mistake.message}")
    return program


def _renamed(X: Any, names: Sequence[str]) -> pd.DataFrame:
    if X is None:
        return pd.DataFrame(columns=list(names))
    frame = as_frame(X)
    if len(names) != frame.shape[1]:
        raise RulecError(f"feature_names has {len(names):,} names, but X has {frame.shape[1]:,} columns")
    return frame.set_axis(list(names), axis="columns")

"""`rulec.from_model`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulec.api.models import with_classes_in_file
from rulec.api.rows import is_path, read_rows, sample_from
from rulec.base.options import only_options
from rulec.ensembles.adapting import renamed_classes
from rulec.ensembles.sample import Sample, sample_of
from rulec.importers.options import ImportOptions
from rulec.importers.programs import import_program, with_target
from rulec.importers.sources import without_sparsity
from rulec.learners.assembly import with_seen_categories
from rulec.spreadsheets.options import BinOptions
from rulec.spreadsheets.reading import is_card_table, read_card
from rulec.tables.files import declared_as_in, has_column
from rulec.tables.frames import as_frame
from rulec.tables.reading import Reading
from rulec.tables.table import Table
from rulec_runtime.batch import evaluate
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Program


def from_model(
    model: Any,
    X: Any = None,
    *,
    target: str = "target",
    classes: Sequence[str | int | bool] | None = None,
    feature_names: Sequence[str] | None = None,
    offset: str | None = None,
    exposure: str | None = None,
    no_offset: bool = False,
    positive_class: Any = None,
    xgboost_missing: float | None = None,
    **bins: Any,
) -> Program:
    """The whole of a fitted model as a program: trees bit for bit, and additive models to about 1e-12.

    `model` is an estimator, a Booster, a pipeline, a search, statsmodels' results, or the path of a model file. Loading
    a joblib or pickle file runs the code in it. The program is checked against the model's own `predict`.
    It may also be a card as a table, which takes the options `closed`, `gaps`, `as_printed` and `more_points`.

    `X`, training rows or their path, supplies what a model leaves out: the names of columns and of categories, which
    columns are boolean, and the means that reasons count from. `feature_names` names the columns of a model that was
    fitted on an array. `target` names the prediction, and `classes` renames the model's classes, in their order.
    Reasons explain the risk of `positive_class`.

    `offset` names a column that is added to the raw score, and `exposure` one that multiplies the prediction. A model
    that was fitted with either is refused without it, unless `no_offset` is given.
    `xgboost_missing` is the value that meant missing in training, which a Booster or a file does not record:
    0 for a sparse matrix.
    """
    options = ImportOptions(offset, exposure, no_offset, positive_class, xgboost_missing)
    bin_options = only_options(BinOptions, bins, "from_model")
    if _is_card(model, classes, options, bin_options):
        return read_card(model, X, None if target == "target" else target, bin_options)
    if is_path(X):
        column = target if has_column(Path(X), target, Reading(), ()) else None
        program = import_file(model, Path(X), column, (), classes, options, bin_options, Reading())
        return replace(program, target=replace(program.target, name=target))
    X = without_sparsity(X, model, xgboost_missing)
    if feature_names is not None:
        X = _renamed(X, feature_names)
    program = _imported(model, None if X is None else sample_of(X), options)
    named = replace(program.target, name=target)
    return with_target(program, named if classes is None else renamed_classes(named, classes), positive_class)


def import_file(
    model: Any,
    data: Path | None,
    target: str | None,
    ignore: Sequence[str],
    classes: Sequence[str | int | bool] | None,
    options: ImportOptions,
    bins: BinOptions,
    reading: Reading,
) -> Program:
    """As `from_model`, beside a file in which the `target` column gives names to classes that are only numbered."""
    if _is_card(model, classes, options, bins):
        return read_card(model, data, target, bins, reading)
    sample = None if data is None else sample_from(data, reading, [*ignore, target])
    program = _imported(model, sample, options)
    if data is not None:
        declared = {feature.name: feature for feature in declared_as_in(data, program.inputs, reading)}
        program = replace(program, features=tuple(declared.get(feature.name, feature) for feature in program.features))
    named = program.target if target is None else replace(program.target, name=target)
    if classes:
        named = renamed_classes(named, classes)
    elif data is not None and target is not None:
        named = with_classes_in_file(named, data, reading, partial(_shares, program, data, reading))
    return with_target(program, named, options.positive_class)


def _is_card(model: Any, classes: Any, options: ImportOptions, bins: BinOptions) -> bool:
    """Whether the model is a card as a table. The options of the other kind are refused."""
    is_card = is_card_table(model)
    others = vars(options) | {"classes": classes or None} if is_card else vars(bins)
    if name := next((name for name, value in others.items() if value is not None and value is not False), None):
        raise RulecError(f"the option {name} is not for {'a card as a table' if is_card else 'a fitted model'}")
    return is_card


def _shares(program: Program, data: Path, reading: Reading) -> NDArray[np.float64]:
    answers = evaluate(program, read_rows(data, program.inputs, reading).table)
    if answers.probabilities is None:
        return np.asarray(answers.predictions[:, None] == np.array(program.target.classes), np.float64)
    return answers.probabilities


def _imported(model: Any, sample: Sample | None, options: ImportOptions) -> Program:
    program, levels = import_program(model, sample, options)
    known = tuple(tuple(levels.get(feature.name, ())) for feature in program.features)
    return with_seen_categories(program, Table(program.features, np.empty((len(known), 0)), known))


def _renamed(X: Any, names: Sequence[str]) -> pd.DataFrame:
    if X is None:
        return pd.DataFrame(columns=list(names))
    frame = as_frame(X)
    if len(names) != frame.shape[1]:
        raise RulecError(f"feature_names has {len(names):,} names, but X has {frame.shape[1]:,} columns")
    return frame.set_axis(list(names), axis="columns")

"""Follow each column through scikit-learn's transformers."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn import config_context
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
)

from rulec.ensembles.columns import Derived, Inexact, Inputs, Step, positions_in, unseen_value
from rulec_runtime.values import is_missing

_PER_COLUMN_ATTRIBUTES = ("mean_", "scale_", "center_", "min_")


def active_steps(pipeline: Any) -> Iterator[Any]:
    for _, step in pipeline.steps:
        if isinstance(step, Pipeline):
            yield from active_steps(step)
        elif step not in (None, "passthrough"):
            yield step


def trace(step: Any, inputs: Inputs) -> Inputs:
    """The columns that leave a fitted transformer."""
    require_foldable(step)
    return inputs if _changes_nothing(step) else _TRACERS[type(step)](step, inputs)


def require_foldable(step: Any) -> None:
    if type(step) not in _TRACERS and not _changes_nothing(step):  # not isinstance: a subclass may do anything
        raise Inexact(
            f"pipeline step {type(step).__name__} cannot be folded into rules, which test raw columns; these can: "
            f"{', '.join(known.__name__ for known in _TRACERS)}"
        )


def _changes_nothing(step: Any) -> bool:
    return step == "passthrough" or (type(step) is FunctionTransformer and step.func is None)


def _pipeline(pipeline: Any, inputs: Inputs) -> Inputs:
    for step in active_steps(pipeline):
        inputs = trace(step, inputs)
    return inputs


def _column_transformer(transformer: Any, inputs: Inputs) -> Inputs:
    if transformer.transformer_weights:
        raise Inexact("a ColumnTransformer's transformer_weights cannot be read; trees do not need them")
    columns: list[Derived] = []
    for name, step, _ in transformer.transformers_:
        chosen = [inputs.columns[position] for position in transformer._transformer_to_input_indices[name]]
        if chosen and step != "drop":
            columns += trace(step, replace(inputs, columns=chosen)).columns
    return replace(inputs, columns=columns, is_sparse=bool(transformer.sparse_output_))


def _scaler(scaler: Any, inputs: Inputs) -> Inputs:
    # A scaler computes in single precision if that is all it is given.
    dtype = np.float32 if all(column.raw.is_float32 and not column.is_encoded for column in inputs.columns) else float
    columns = [
        column.then(partial(_scale, scaler, position, dtype), is_scaled=True)
        for position, column in enumerate(inputs.columns)
    ]
    return replace(inputs, columns=columns)


def _scale(scaler: Any, position: int, dtype: type, values: NDArray[Any]) -> NDArray[Any]:
    """The scaler's own `transform`, on one of its columns."""
    narrow = copy.copy(scaler)
    narrow.n_features_in_ = 1
    vars(narrow).pop("feature_names_in_", None)
    vars(narrow).pop("_sklearn_output_config", None)
    for name in _PER_COLUMN_ATTRIBUTES:
        if getattr(scaler, name, None) is not None:
            setattr(narrow, name, getattr(scaler, name)[position : position + 1])
    with config_context(assume_finite=True, transform_output="default"):
        return np.asarray(narrow.transform(values.astype(dtype)[:, None])[:, 0], np.float64)


def _imputer(imputer: Any, inputs: Inputs) -> Inputs:
    blank = imputer.missing_values
    for column in inputs.columns:
        column.raw.holds_objects |= imputer.statistics_.dtype == object and not column.is_encoded
        if blank is None or not is_missing(blank):
            if column.steps:
                raise Inexact(f"a SimpleImputer of the value {blank!r} must be the first step on its columns")
            column.raw.blank = blank
    columns = [
        column.then(partial(_filled, blank, fill))
        for column, fill in zip(inputs.columns, imputer.statistics_.tolist(), strict=True)
        if fill is None or not is_missing(fill)  # the imputer drops a column that was empty
    ]
    if imputer.add_indicator:
        columns += [
            inputs.columns[position].then(partial(_is_blank, blank)) for position in imputer.indicator_.features_
        ]
    return replace(inputs, columns=columns)


def _is_blank(blank: Any, values: NDArray[Any]) -> NDArray[np.bool_]:
    if blank is pd.NA:
        return np.asarray(pd.isna(values))
    return np.asarray(values != values if blank != blank else values == blank)


def _filled(blank: Any, fill: Any, values: NDArray[Any]) -> NDArray[Any]:
    filled = values.astype(object if isinstance(fill, str) else values.dtype)
    filled[_is_blank(blank, values)] = fill
    return filled


def _one_hot_encoder(encoder: Any, inputs: Inputs) -> Inputs:
    lenient = copy.deepcopy(encoder).set_params(sparse_output=True)
    if encoder.handle_unknown == "error":
        lenient.set_params(handle_unknown="ignore")
    columns = _encoded(encoder, lenient, encoder._n_features_outs, inputs)
    return replace(inputs, columns=columns, is_sparse=encoder.sparse_output)


def _ordinal_encoder(encoder: Any, inputs: Inputs) -> Inputs:
    lenient = copy.deepcopy(encoder)
    if encoder.handle_unknown == "error":
        lenient.set_params(handle_unknown="use_encoded_value", unknown_value=np.nan, dtype=np.float64)
    return replace(inputs, columns=_encoded(encoder, lenient, [1] * len(inputs.columns), inputs))


def _encoded(encoder: Any, lenient: Any, widths: list[int], inputs: Inputs) -> list[Derived]:
    """Tabulate the encoder's own output. `lenient` is a copy of it that has an answer for unseen categories too."""
    table = sparse.csc_array(lenient.set_output(transform="default").transform(_every_category(encoder)))
    columns = []
    for column, categories, width, end in zip(
        inputs.columns, encoder.categories_, widths, accumulate(widths), strict=True
    ):
        column.raw.holds_objects |= categories.dtype == object and not column.is_encoded
        column.declare(categories.tolist(), closed=encoder.handle_unknown == "error")
        numbered = column.then(positions_in(categories.tolist()), is_encoded=True)
        columns += [numbered.then(_looked_up(table, output)) for output in range(end - width, end)]
    return columns


def _every_category(encoder: Any) -> pd.DataFrame:
    """Row i holds each column's category i or, past its last, an unseen value."""
    height = max(map(len, encoder.categories_)) + 1
    names = getattr(encoder, "feature_names_in_", range(len(encoder.categories_)))
    columns = {}
    for name, categories in zip(names, encoder.categories_, strict=True):
        known = categories.tolist()
        if categories.dtype.kind in "mM":
            raise Inexact(f"{type(encoder).__name__} encodes dates or times; turn them into text first")
        padded = [*known, *[unseen_value(known)] * (height - len(known))]
        columns[name] = pd.Series(padded, dtype=np.float64 if categories.dtype.kind in "biuf" else object)
    return pd.DataFrame(columns)


def _looked_up(table: Any, output: int) -> Step:
    return lambda rows: table[:, [output]].toarray()[rows, 0].astype(np.float64)


_TRACERS: dict[type, Callable[[Any, Inputs], Inputs]] = {
    Pipeline: _pipeline,
    ColumnTransformer: _column_transformer,
    OneHotEncoder: _one_hot_encoder,
    OrdinalEncoder: _ordinal_encoder,
    SimpleImputer: _imputer,
    StandardScaler: _scaler,
    MinMaxScaler: _scaler,
    RobustScaler: _scaler,
}

"""Follow each column through scikit-learn's transformers."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer, KBinsDiscretizer, OneHotEncoder, OrdinalEncoder, TargetEncoder
from sklearn.utils import get_tags
from sklearn.utils._set_output import _get_output_config

from rulec.importers import numeric_steps, optbinning_cards
from rulec.importers.columns import Derived, Inexact, Inputs, Line, Step, positions_in, unseen_value
from rulec.importers.numeric_steps import common_dtype
from rulec_runtime.values import is_missing

Tracer = Callable[[Any, Inputs], Inputs]


def active_steps(pipeline: Any) -> Iterator[Any]:
    for _, step in pipeline.steps:
        step = unfrozen(step)
        if isinstance(step, Pipeline):
            yield from active_steps(step)
        elif step not in (None, "passthrough"):
            yield step


def unfrozen(model: Any) -> Any:
    return unfrozen(model.estimator) if type(model) is FrozenEstimator else model


def trace(step: Any, inputs: Inputs) -> Inputs:
    """The columns that leave a fitted transformer."""
    step = unfrozen(step)
    if _changes_nothing(step):
        return inputs
    tracer = tracer_of(step)
    if _refuses_nan(step):
        for column in inputs.columns:
            column.raw.complete.append(column)
    if (shown := numeric_steps.fitted_type(step)) is not None:
        for column in inputs.columns:
            if shown in (np.float16, np.float32):
                column.raw.was_narrow = True
            elif column.raw.was_narrow is None and not column.is_scaled:
                column.raw.was_narrow = False
    outputs = replace(tracer(step, inputs), is_transformed=True)
    if type(step) in (Pipeline, FunctionTransformer) or _get_output_config("transform", step)["dense"] != "default":
        return outputs
    dtype = common_dtype(outputs.columns)  # an array has one type for all its columns
    return replace(outputs, columns=[replace(column, dtype=dtype) for column in outputs.columns])


def tracer_of(step: Any) -> Tracer:
    kind = type(step)  # not isinstance: a subclass may do anything
    if isinstance(step, SelectorMixin) and kind.__module__.startswith("sklearn."):
        return _selector
    if kind.__name__ == "BinningProcess" and kind.__module__.startswith("optbinning."):
        return optbinning_cards.trace
    if kind not in _TRACERS:
        raise Inexact(
            f"pipeline step {kind.__name__} cannot be folded into rules, which test one raw column at a time; "
            "scikit-learn's own scalers, encoders, discretizers, simple imputers and column selectors can"
        )
    return _TRACERS[kind]


def _refuses_nan(step: Any) -> bool:
    if type(step) is FunctionTransformer:
        return bool(step.validate)
    is_strict_kind = type(step) in numeric_steps.RISING or isinstance(step, SelectorMixin)
    return is_strict_kind and not get_tags(step).input_tags.allow_nan


def _changes_nothing(step: Any) -> bool:
    return step == "passthrough" or (type(step) is FunctionTransformer and step.func is None)


def _pipeline(pipeline: Any, inputs: Inputs) -> Inputs:
    for step in active_steps(pipeline):
        inputs = trace(step, inputs)
    return inputs


def _selector(selector: Any, inputs: Inputs) -> Inputs:
    return replace(inputs, columns=[inputs.columns[position] for position in selector.get_support(indices=True)])


def _union(union: Any, inputs: Inputs) -> Inputs:
    if union.transformer_weights:
        raise Inexact("a FeatureUnion's transformer_weights cannot be read; fit it without them")
    parts = [trace(step, inputs) for _, step in union.transformer_list if step != "drop"]
    columns = [column for part in parts for column in part.columns]
    return replace(inputs, columns=columns, is_sparse=any(part.is_sparse for part in parts))


def _column_transformer(transformer: Any, inputs: Inputs) -> Inputs:
    if transformer.transformer_weights:
        raise Inexact("a ColumnTransformer's transformer_weights cannot be read; fit it without them")
    columns: list[Derived] = []
    for name, step, _ in transformer.transformers_:
        chosen = [inputs.columns[position] for position in transformer._transformer_to_input_indices[name]]
        if chosen and step != "drop":
            columns += trace(step, replace(inputs, columns=chosen)).columns
    return replace(inputs, columns=columns, is_sparse=bool(transformer.sparse_output_))


def _discretizer(discretizer: Any, inputs: Inputs) -> Inputs:
    binned = numeric_steps.rising(discretizer, inputs)
    if discretizer.encode == "ordinal":
        return binned
    columns = [
        column.turning([number - 1, number]).then(partial(_is_equal, number))
        for column, count in zip(binned.columns, discretizer.n_bins_, strict=True)
        for number in range(count)
    ]
    return replace(inputs, columns=columns, is_sparse=discretizer.encode == "onehot")


def _is_equal(number: int, values: NDArray[Any]) -> NDArray[np.float64]:
    return np.asarray(values == number, np.float64)


def _imputer(imputer: Any, inputs: Inputs) -> Inputs:
    blank = imputer.missing_values
    given = _with_blank(imputer, inputs.columns)
    for column in given:
        column.raw.holds_objects |= imputer.statistics_.dtype == object and not column.is_encoded
        column.raw.leaves_none |= imputer.statistics_.dtype == object and isinstance(blank, float) and blank != blank
    dtype = common_dtype(given)
    if imputer.strategy in ("mean", "median") and dtype.kind != "f":
        dtype = np.dtype(np.float64)
    fills = imputer.statistics_
    if dtype.kind == "f" and fills.dtype.kind == "f":
        fitted = getattr(imputer, "_fill_dtype", dtype)  # newer versions round to the type that they were fitted on
        fills = fills.astype(fitted if fitted.kind == "f" else dtype).astype(dtype)
    columns = [
        column.then(partial(_filled, blank, fill), dtype=dtype).reshaped(partial(_filled_line, imputer, fill))
        for column, fill in zip(given, fills.tolist(), strict=True)
        if fill is None or not is_missing(fill)  # the imputer drops a column that was empty
    ]
    if imputer.add_indicator:
        columns += _flags(imputer.indicator_, given)
    return replace(inputs, columns=columns)


def _filled_line(imputer: Any, fill: Any, line: Line) -> Line:
    return line.filled(float(fill), imputer.strategy in ("mean", "median")) if isinstance(fill, Real) else line


def _indicator(indicator: Any, inputs: Inputs) -> Inputs:
    given = _with_blank(indicator, inputs.columns)
    if indicator.error_on_new and indicator.features == "missing-only":
        for position in set(range(len(given))).difference(indicator.features_):
            given[position].raw.complete.append(given[position])
    is_sparse = inputs.is_sparse if indicator.sparse == "auto" else indicator.sparse
    return replace(inputs, columns=_flags(indicator, given), is_sparse=is_sparse)


def _flags(indicator: Any, columns: Sequence[Derived]) -> list[Derived]:
    is_blank = partial(_is_blank, indicator.missing_values)
    return [columns[position].jumping().then(is_blank, dtype=np.dtype(np.bool_)) for position in indicator.features_]


def _with_blank(step: Any, columns: Sequence[Derived]) -> Sequence[Derived]:
    """Record the value that the step takes for missing, if that is not NaN."""
    blank = step.missing_values
    if blank is not None and is_missing(blank):
        return columns
    for column in columns:
        if column.steps:
            raise Inexact(f"a {type(step).__name__} of the value {blank!r} must be the first step on its columns")
        column.raw.blank = blank
    return columns if blank is None or isinstance(blank, str) else [column.singling_out([blank]) for column in columns]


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


def _target_encoder(encoder: Any, inputs: Inputs) -> Inputs:
    width = len(encoder.encodings_) // len(encoder.categories_)  # a column for each class, if there are several
    return replace(inputs, columns=_encoded(encoder, copy.deepcopy(encoder), [width] * len(inputs.columns), inputs))


def _encoded(encoder: Any, lenient: Any, widths: list[int], inputs: Inputs) -> list[Derived]:
    """Tabulate the encoder's own output. `lenient` is a copy of it that has an answer for unseen categories too."""
    table = sparse.csc_array(lenient.set_output(transform="default").transform(_every_category(encoder)))
    columns = []
    for column, categories, width, end in zip(
        inputs.columns, encoder.categories_, widths, accumulate(widths), strict=True
    ):
        column.raw.holds_objects |= categories.dtype == object and not column.is_encoded
        column.declare(categories.tolist(), closed=getattr(encoder, "handle_unknown", None) == "error")
        if column.is_binned:
            column = column.singling_out(categories.tolist())
        numbered = column.then(positions_in(categories.tolist()), is_encoded=True)
        columns += [numbered.then(_looked_up(table, output), dtype=table.dtype) for output in range(end - width, end)]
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


_TRACERS: dict[type, Tracer] = {
    Pipeline: _pipeline,
    ColumnTransformer: _column_transformer,
    FeatureUnion: _union,
    OneHotEncoder: _one_hot_encoder,
    OrdinalEncoder: _ordinal_encoder,
    TargetEncoder: _target_encoder,
    SimpleImputer: _imputer,
    MissingIndicator: _indicator,
    FunctionTransformer: numeric_steps.function,
    **dict.fromkeys(numeric_steps.RISING, numeric_steps.rising),
    KBinsDiscretizer: _discretizer,
}

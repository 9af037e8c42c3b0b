"""Pipeline steps that map each number alone and never fall. Each is run by its own code, one column at a time."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special
from sklearn import config_context, preprocessing

from rulec.importers.columns import DOUBLE, Derived, Inexact, Inputs, Line, Shape

RISING: dict[type, tuple[str, ...]] = {
    preprocessing.StandardScaler: ("mean_", "scale_"),
    preprocessing.MinMaxScaler: ("scale_", "min_"),
    preprocessing.MaxAbsScaler: ("scale_",),
    preprocessing.RobustScaler: ("center_", "scale_"),
    preprocessing.PowerTransformer: ("lambdas_",),
    preprocessing.QuantileTransformer: ("quantiles_",),
    preprocessing.KBinsDiscretizer: ("bin_edges_", "n_bins_"),
    preprocessing.Binarizer: (),
}
"""Each transformer, with the attributes whose last axis has an entry for each column."""

_LOWEST_ARGUMENT: dict[Any, float] = {
    **dict.fromkeys([np.log, np.log2, np.log10, np.sqrt], 0.0),
    **dict.fromkeys([np.log1p, special.log1p], -1.0),
    **dict.fromkeys([np.exp, np.exp2, np.expm1, np.cbrt, np.arcsinh, np.arctan, np.tanh, special.expit], -math.inf),
    **dict.fromkeys([np.floor, np.ceil, np.rint, np.trunc, np.sign, np.clip], -math.inf),
}
"""The functions that are known to rise. Below its lowest argument, each gives NaN."""


def common_dtype(columns: Sequence[Derived]) -> np.dtype[Any]:
    """The type of the array that holds all the columns, which is the type that a step computes in."""
    return np.result_type(*{column.dtype for column in columns} or [DOUBLE])


def fitted_type(step: Any) -> np.dtype[Any] | None:
    """Some steps keep what they learned in the type of their rows. A StandardScaler does not."""
    kept = (getattr(step, name, None) for name in ("data_min_", "max_abs_", "center_", "lambdas_", "_fit_dtype"))
    return next((np.dtype(getattr(part, "dtype", part)) for part in kept if part is not None), None)


def assume_doubles(columns: Sequence[Derived]) -> tuple[str, ...]:
    """A note for a pipeline that computes, if no rows show the types that it computes in."""
    if not any(column.is_scaled and column.raw.dtype == DOUBLE for column in columns):
        return ()
    advice = "give from_model a data frame of those types as X, or rows on a threshold may get another answer"
    return (f"The pipeline is read in doubles. If it scores float32 or other narrow types, {advice}.",)


def expects_sparse(step: Any) -> bool:
    """Whether the step has a setting that means something only for a sparse matrix."""
    return bool(getattr(step, "ignore_implicit_zeros", False))


def rising(step: Any, inputs: Inputs) -> Inputs:
    given = common_dtype(inputs.columns)
    is_binned = type(step) in (preprocessing.KBinsDiscretizer, preprocessing.Binarizer)
    columns = []
    for position, column in enumerate(inputs.columns):
        transform = partial(_transformed, _narrowed(step, position), given, inputs.is_sparse)
        dtype = transform(np.ones(1)).dtype
        if given.kind != "f" and type(step) is preprocessing.Binarizer:
            dtype = given
        if inputs.is_sparse and expects_sparse(step):  # it leaves a zero where it is, out of order
            column = column.singling_out([0.0])
        column = column.then(partial(_as_doubles, transform), is_scaled=True, dtype=dtype)
        if is_binned:
            column = column.jumping(range(step.n_bins_[position] - 1 if hasattr(step, "n_bins_") else 1))
        column = column.reshaped(partial(_scaled, step, position))
        columns.append(replace(column, is_binned=column.is_binned or (is_binned and not column.is_encoded)))
        column.raw.finite.append(column)
    return replace(inputs, columns=columns)


def function(step: Any, inputs: Inputs) -> Inputs:
    """A FunctionTransformer. On a data frame, a function works in each column's own type."""
    arguments = step.kw_args or {}
    is_known = any(step.func is known for known in _LOWEST_ARGUMENT)
    if not is_known or not all(value is None or np.isscalar(value) for value in arguments.values()):
        raise Inexact(
            f"pipeline step FunctionTransformer applies {getattr(step.func, '__name__', 'a function')}, which rulec "
            "does not know to keep the order of numbers; NumPy's log, log1p, sqrt, exp, clip and the like do"
        )
    apply = partial(step.func, **arguments)
    lowest = _LOWEST_ARGUMENT[step.func]
    columns = []
    common = common_dtype(inputs.columns)
    for column in inputs.columns:
        dtype = apply(np.ones(1, common if step.validate else column.dtype)).dtype
        if lowest > -math.inf:
            column = column.turning([_last_below(lowest, dtype)])
        column = column.reshaped(partial(_bent, step.func, arguments))
        columns.append(column.then(partial(_applied, apply, dtype), is_scaled=True, dtype=dtype))
        column.raw.finite.append(columns[-1])
    return replace(inputs, columns=columns)


def _scaled(step: Any, position: int, line: Line) -> Shape:
    def learned(name: str) -> float | None:
        return None if getattr(step, name, None) is None else float(getattr(step, name)[position])

    kind = type(step)
    if kind is preprocessing.MinMaxScaler:
        line = line.scaled(learned("scale_") or 1.0, learned("min_") or 0.0, None)
    elif kind in (preprocessing.StandardScaler, preprocessing.RobustScaler, preprocessing.MaxAbsScaler):
        factor = 1 / (learned("scale_") or 1.0)
        centre = learned("mean_" if kind is preprocessing.StandardScaler else "center_")
        is_centred = centre is not None and getattr(step, "with_mean", True)
        line = line.scaled(factor, -(centre or 0.0) * factor * is_centred, centre)
    else:
        return str(kind.__name__)
    return line.clipped(*getattr(step, "feature_range", (-1, 1))) if getattr(step, "clip", False) else line


def _bent(function: Any, arguments: dict[str, Any], line: Line) -> Shape:
    if function is not np.clip:
        return f"the function {function.__name__}"
    low, high = (arguments.get(f"a_{end}", arguments.get(end)) for end in ("min", "max"))
    return line.clipped(-math.inf if low is None else float(low), math.inf if high is None else float(high))


def _last_below(limit: float, dtype: np.dtype[Any]) -> float:
    """The largest double that is still below the limit, 0 or -1, once it is rounded to the type."""
    below = float(np.nextafter(dtype.type(limit), dtype.type(-np.inf)))
    return below if dtype == DOUBLE else math.nextafter((below + limit) / 2, -math.inf)


def _applied(apply: Any, dtype: np.dtype[Any], values: NDArray[Any]) -> NDArray[np.float64]:
    return np.asarray(apply(values.astype(_floating(dtype))), np.float64)


def _floating(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype.kind == "f" else DOUBLE


def _as_doubles(transform: Any, values: NDArray[Any]) -> NDArray[np.float64]:
    return np.asarray(transform(values), np.float64)


def _narrowed(step: Any, position: int) -> Any:
    """The transformer as if it had been fitted on one of its columns. A discretizer gives the number of the bin."""
    narrow = copy.copy(step)
    narrow.n_features_in_ = 1
    vars(narrow).pop("feature_names_in_", None)
    vars(narrow).pop("_sklearn_output_config", None)
    for name in RISING[type(step)]:
        if getattr(step, name, None) is not None:
            setattr(narrow, name, getattr(step, name)[..., position : position + 1])
    if hasattr(step, "_scaler"):
        narrow._scaler = _narrowed(step._scaler, position)
    if hasattr(step, "encode"):
        narrow.encode = "ordinal"
    return narrow


def _transformed(narrow: Any, dtype: np.dtype[Any], is_sparse: bool, values: NDArray[Any]) -> NDArray[Any]:
    """What the step refuses, being too low for it, counts as lower than all that it takes."""
    given = values.astype(_floating(dtype))[:, None]
    is_too_low = np.zeros(given.shape, np.bool_)
    if getattr(narrow, "method", None) == "box-cox":
        is_too_low = given <= 0
    elif is_sparse and hasattr(narrow, "quantiles_") and not narrow.ignore_implicit_zeros:
        is_too_low = given < 0
    is_nan = np.isnan(given)
    given[is_too_low | is_nan] = 1
    with config_context(assume_finite=True, transform_output="default"):
        found = narrow.transform(sparse.csr_matrix(given) if is_sparse else given)
    if sparse.issparse(found):  # a zero that is stored is no missing value to XGBoost, so it is kept just off zero
        found = found.tocoo()
        zeros = found.data == 0
        found.data[zeros] = np.copysign(np.finfo(found.dtype).smallest_subnormal, given[found.row[zeros], 0])
        found = found.toarray()
    found[is_too_low], found[is_nan] = -np.inf, np.nan
    return np.asarray(found[:, 0])

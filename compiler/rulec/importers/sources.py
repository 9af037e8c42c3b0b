"""Recognise a fitted model, restate it over raw columns, and gather the evidence to check that."""

import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from rulec.ensembles.black_box import can_predict
from rulec.ensembles.ensemble import Ensemble
from rulec.ensembles.introspection import first_line, packages_of
from rulec.ensembles.sample import (
    HOW_TO_GIVE_ROWS,
    WAS_SPARSE,
    InputSchema,
    Sample,
    absent_column,
    matching_columns,
    position_names,
)
from rulec.importers import ebm, node_table, optbinning_cards, sklearn_linear, sklearn_trees, statsmodels_glm
from rulec.importers.additive import fold_additive
from rulec.importers.columns import DOUBLE, Derived, Inexact, Inputs, Misread, RawColumn
from rulec.importers.evidence import THOROUGH, Evidence, Oracle, witness_columns
from rulec.importers.files import load_model
from rulec.importers.fitted import Fitted, Offsets
from rulec.importers.folding import fold
from rulec.importers.numeric_steps import assume_doubles, expects_sparse
from rulec.importers.pipelines import trace, tracer_of
from rulec.importers.wrappers import Parts, parts_of, require_statable, wrapped
from rulec.tables.frames import as_frame
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Program, Sum

_OWN_ROWS_PER_WITNESS = 10
_TOLERANCE = 1e-12  # of an additive model, whose library adds in an order of its own


@dataclass(frozen=True)
class Reader:
    name: str
    header: Callable[[Any], InputSchema]
    read: Callable[[Any, Inputs], Fitted]
    is_additive: bool = False


@dataclass(frozen=True)
class Imported:
    """Trees, or the program of an additive model, that are yet to be confirmed by the `evidence`.

    `raws` has an entry for each feature; `by_position` says that no names could be compared.
    `notes` say what had to be assumed.
    """

    form: Ensemble | Program
    evidence: Evidence
    raws: list[RawColumn]
    by_position: bool
    notes: tuple[str, ...]
    offsets: Offsets


def is_boosting_library(model: Any) -> bool:
    return bool(packages_of(model) & {"xgboost", "lightgbm", "catboost"})


def import_model(
    model: Any, sample: Sample | None, xgboost_missing: float | None, witnesses: int = THOROUGH
) -> Imported:
    model = loaded(model)
    parts = parts_of(model)
    try:
        with _only_our_warnings():
            return import_parts(parts, sample, xgboost_missing, witnesses, model)
    except RulecError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError, ArithmeticError) as error:
        # Native code would not survive being asked about a model that is damaged.
        raise (RulecError if is_boosting_library(parts.estimator) else Misread)(
            f"this {type(parts.estimator).__name__} is damaged, not fitted in full, or from a version of its library "
            f"that rulec does not know ({type(error).__name__}: {first_line(error)})"
        ) from error


@contextmanager
def _only_our_warnings() -> Iterator[None]:
    """The libraries' own warnings are about witness rows, which the user never sees."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    for warning in caught:
        if warning.category is RulecWarning:
            warnings.warn(warning.message, stacklevel=3)


def without_sparsity(X: Any, model: Any, xgboost_missing: float | None) -> Any:
    """The rows as a dense frame, if they are a sparse matrix whose absent entries the model reads as it does zeros."""
    if not sparse.issparse(X):
        return X
    estimator = parts_of(loaded(model)).estimator
    if "xgboost" in packages_of(estimator) and 0 not in (xgboost_missing, getattr(estimator, "missing", None)):
        raise RulecError(
            "XGBoost reads what a sparse matrix leaves out as missing, and a zero that it stores as 0, but rules see "
            "a dense table; give xgboost_missing=0 if the matrix stores no zeros, or else a dense one with NaN"
        )
    frame = as_frame(X.toarray())
    frame.attrs[WAS_SPARSE] = True
    return frame


def loaded(model: Any) -> Any:
    if isinstance(model, str | os.PathLike):
        model = load_model(Path(model))
    if isinstance(model, node_table.NodeTable) or can_predict(estimator := parts_of(model).estimator):
        return model
    raise RulecError(
        f"cannot read a model of type {type(estimator).__name__}{_what_it_is(estimator)}; give a fitted object that "
        "has predict, a function of a data frame, or the path of a model file"
    )


def _what_it_is(thing: Any) -> str:
    if isinstance(thing, type):
        return f", as this is the class {thing.__name__} itself"
    if type(thing).__name__ == "CVBooster":
        return ", which holds a model for each fold in its boosters"
    if any(hasattr(thing, name) for name in ("get_label", "shape")):
        return ", which holds data"
    if isinstance(thing, dict | list | tuple):
        return ", which may hold the model as one of its items"
    return ", which only transforms" if hasattr(thing, "transform") else ""


def import_parts(
    parts: Parts, sample: Sample | None, xgboost_missing: float | None, witnesses: int, whole: Any = None
) -> Imported:
    """`whole` is the object that the user gave, of which these are the parts."""
    reader = reader_of(parts.estimator, xgboost_missing)
    require_statable(parts)
    header = reader.header(parts.estimator)
    is_sparse = False
    if parts.transformers:
        first = parts.transformers[0]
        header = (optbinning_cards if tracer_of(first) is optbinning_cards.trace else sklearn_trees).header(first)
        is_sparse = sample.is_sparse if sample else expects_sparse(first)

    def traced(dtypes: Mapping[str, np.dtype[Any]]) -> tuple[list[RawColumn], Inputs]:
        raws = _raw_columns(header, sample)
        for raw in raws if parts.transformers else ():
            raw.dtype = dtypes.get(str(raw.name_in_sample), DOUBLE)
        inputs = Inputs([Derived(raw, dtype=raw.dtype) for raw in raws], is_sparse, sample, header.names is not None)
        for step in parts.transformers:
            inputs = trace(step, inputs)
        return raws, inputs

    raws, inputs = traced(sample.narrow_dtypes if sample else {})
    has_cuts = not reader.is_additive or any(column.is_binned for column in inputs.columns)
    has_typed_rows = sample is not None and not sample.is_from_file
    if has_cuts and not has_typed_rows and (narrow := _fitted_in_singles(parts, reader, inputs, traced)):
        raws, inputs = traced(narrow)
    # Columns that a pipeline drops are not features, except in a bare array, where the others keep their places.
    reaching = {column.raw for column in inputs.columns}
    used = [raw for raw in raws if raw in reaching or (header.names is None and sample is None)]
    for raw in used:
        if sample and raw.name_in_sample is None:
            raise absent_column(raw.name, sample)
    fitted = reader.read(parts.estimator, inputs)
    for wrapper in parts.wrappers:
        fitted = wrapped(fitted, wrapper)
    notes = list(fitted.notes)
    form: Ensemble | Program
    if reader.is_additive:
        form, points = fold_additive(reader.name, fitted, inputs, used)
        assert isinstance(form.combine, Sum)
        total = form.combine
        columns = witness_columns(points, form.features, used, witnesses)
        tolerance = _tolerance(inputs, used)
        notes += [
            f"Scores agree with the model's to {tolerance:.0e} of the sizes of their parts, as the order of adding "
            "differs. Only a row that near to a cutoff or a tie can get another label.",
            *form.notes,
        ]
    else:
        form = fold(reader.name, fitted, inputs, used)
        total = form.total
        columns = witness_columns(form, form.features, used, witnesses)
        tolerance = 0.0
    if whole is parts.estimator or (xgboost_missing is not None and type(whole).__module__.startswith("sklearn.")):
        whole = None  # the estimator is asked in any case, and with the user's word on what is missing
    oracle = Oracle(reader.name, header, raws, parts.transformers, fitted, is_sparse, whole)
    trials = [oracle.on_witnesses(columns)]
    # A file has no types of its own: its rows could only be put to the model as the witness rows are.
    if sample and not sample.is_from_file:
        trials += filter(None, [oracle.on_own_rows(sample, used, witnesses * _OWN_ROWS_PER_WITNESS)])
    elif not reader.is_additive:
        notes += assume_doubles(inputs.columns)
    if unfilled := [repr(raw.name) for raw in used if raw.leaves_none and raw.is_categorical]:
        notes.append(f"The model's imputer fills NaN in {', '.join(unfilled)}, but not None. These rules fill both.")
    by_position = header.names is None and sample is not None and not sample.is_bare
    evidence = Evidence(reader.name, total, fitted.classes, trials, tolerance, fitted.slack)
    return Imported(form, evidence, used, by_position, tuple(notes), fitted.offsets)


def _tolerance(inputs: Inputs, raws: Sequence[RawColumn]) -> float:
    """It is wider where the library computes in the narrow floats of the user's rows."""
    narrow = inputs.sample.narrow_dtypes if inputs.sample else {}
    given = np.result_type(*{narrow.get(str(raw.name_in_sample), DOUBLE) for raw in raws})
    met = [dtype for column in inputs.columns for dtype in (column.raw.dtype, column.dtype)]
    dtypes = {dtype for dtype in (met if inputs.is_transformed else [given]) if dtype.kind == "f"}
    return max([_TOLERANCE, *(10 * float(np.finfo(dtype).resolution) for dtype in dtypes)])


def _fitted_in_singles(
    parts: Parts, reader: Reader, inputs: Inputs, traced: Callable[[Any], tuple[list[RawColumn], Inputs]]
) -> dict[str, np.dtype[Any]]:
    """The columns that a pipeline scaled in single precision, where no typed rows say so.

    Some steps show it. XGBoost cuts at the very values of its rows, so there the precision decides many of them,
    and the rows of a file show in which one they meet the cuts.
    """
    scaled = {position: column.raw for position, column in enumerate(inputs.columns) if column.is_scaled}
    shown = [raw for raw in scaled.values() if raw.was_narrow]
    is_open = any(raw.was_narrow is None for raw in scaled.values())
    if not shown and not (is_open and "xgboost" in packages_of(parts.estimator)):
        return {}
    if inputs.sample is None:
        raise RulecError(
            f"this pipeline computes with column {(shown or list(scaled.values()))[0].name!r}, and its answers on a "
            f"threshold depend on whether it does so in float32 or in float64; {HOW_TO_GIVE_ROWS}"
        )
    singles = {str(raw.name_in_sample): np.dtype(np.float32) for raw in shown or scaled.values()}
    if shown:
        return singles
    with warnings.catch_warnings(action="ignore"):
        trees = reader.read(parts.estimator, traced({})[1]).trees
    features, thresholds = (
        np.concatenate([getattr(tree, part) for tree in trees]) for part in ("feature", "threshold")
    )
    cuts = np.nextafter(thresholds, np.inf).astype(np.float32)

    def cuts_met(tried: Inputs) -> int:
        columns = zip(scaled, tried.examples(scaled) or (), strict=False)
        return sum(int(np.isin(cuts[features == at], cells.to_numpy(np.float32)).sum()) for at, cells in columns)

    return singles if cuts_met(traced(singles)[1]) > cuts_met(inputs) else {}


def reader_of(model: Any, xgboost_missing: float | None) -> Reader:
    name = type(model).__name__
    packages = packages_of(model)
    if "xgboost" in packages:
        from rulec.importers import xgboost_trees

        return Reader(
            "XGBoost model", xgboost_trees.header, partial(xgboost_trees.read, stated_missing=xgboost_missing)
        )
    if xgboost_missing is not None:
        raise RulecError(f"xgboost_missing (--xgboost-missing) is for XGBoost models, and this is a {name}")
    if "lightgbm" in packages:
        from rulec.importers import lightgbm_trees

        return Reader("LightGBM model", lightgbm_trees.header, lightgbm_trees.read)
    if "catboost" in packages:
        from rulec.importers import catboost_trees

        return Reader("CatBoost model", catboost_trees.header, catboost_trees.read)
    if isinstance(model, node_table.NodeTable):
        return Reader("R forest", node_table.header, node_table.read)
    if "statsmodels" in packages:
        return Reader("statsmodels model", statsmodels_glm.header, statsmodels_glm.read, is_additive=True)
    if "interpret" in packages and hasattr(model, "term_importances"):
        return Reader(name, ebm.header, ebm.read, is_additive=True)
    if "optbinning" in packages and hasattr(model, "scaling_method"):
        return Reader(name, optbinning_cards.header, optbinning_cards.read, is_additive=True)
    if isinstance(model, sklearn_linear.TYPES):
        return Reader(name, sklearn_trees.header, sklearn_linear.read, is_additive=True)
    for types, read in sklearn_trees.READERS.items():
        if isinstance(model, types):
            return Reader(name, sklearn_trees.header, read)
    raise Inexact(
        f"cannot read a model of type {name}; rulec reads scikit-learn's linear models, trees, forests, bagging and "
        "boosting, XGBoost, LightGBM, CatBoost, statsmodels' GLMs, InterpretML's EBMs and optbinning's Scorecard"
    )


def _raw_columns(header: InputSchema, sample: Sample | None) -> list[RawColumn]:
    """Features take the names that the user's table has for them, unless it is a bare array."""
    names = position_names(header.width) if header.names is None else header.names
    if sample is None:
        return [RawColumn(name) for name in names]
    keeps_own = sample.is_bare and header.names is not None
    return [
        RawColumn(name if keeps_own or match is None else match, match)
        for name, match in zip(names, matching_columns(header, sample), strict=True)
    ]

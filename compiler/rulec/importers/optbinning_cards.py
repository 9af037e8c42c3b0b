"""optbinning's Scorecard, as a card with its own points, and its BinningProcess as a step of a pipeline."""

import math
import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.ensembles.introspection import classes_of, not_fitted
from rulec.ensembles.sample import InputSchema
from rulec.importers.columns import DOUBLE, Derived, Inexact, Inputs, Jumps
from rulec.importers.fitted import Effect, Fitted, ModelAnswers
from rulec_runtime.errors import RulecWarning
from rulec_runtime.ir import Card, Sum
from rulec_runtime.values import is_missing

Numbers = NDArray[np.float64]

_BINNINGS = ("OptimalBinning", "ContinuousOptimalBinning", "MulticlassOptimalBinning")
_NOTICEABLE = 1e-9  # in the log odds


def header(model: Any) -> InputSchema:
    """Of a Scorecard or a BinningProcess."""
    if not getattr(model, "_is_fitted", False):
        raise not_fitted(model)
    is_card = hasattr(model, "binning_process_")
    names = model.binning_process_.get_support(names=True) if is_card else model.variable_names
    return InputSchema(len(names), list(map(str, names)))


def trace(process: Any, inputs: Inputs) -> Inputs:
    columns = []
    for position, name in zip(process.get_support(indices=True), process.get_support(names=True), strict=True):
        binning = process.get_binned_variable(name)
        column = inputs.columns[position]
        column = column.turning(_declare(binning, column))
        transform = partial(_transformed, binning, _settings(process, name))
        if binning.dtype == "categorical":
            columns.append(column.then(transform, is_encoded=True, dtype=DOUBLE))
        else:
            columns.append(column.then(transform, is_binned=True, dtype=DOUBLE, shape=Jumps(column)))
    return replace(inputs, columns=columns)


def read(model: Any, inputs: Inputs) -> Fitted:
    process = model.binning_process_
    estimator = model.estimator_
    names = list(process.get_support(names=True))
    classes = classes_of(estimator)
    sheet = model.table(style="detailed")
    effects = []
    pairs = []  # for each column, the points and the estimator's part in each bin, and last for an unseen value
    for position, (name, coefficient) in enumerate(zip(names, np.ravel(estimator.coef_), strict=True)):
        binning = process.get_binned_variable(name)
        column = inputs.columns[position]
        limits = _declare(binning, column)
        bins = sheet[sheet["Variable"] == name]
        points = bins["Points"].to_numpy(np.float64)
        added = partial(_points, binning, points)
        average = np.array([np.average(points, weights=bins["Count"].to_numpy(np.float64))])
        effects.append(Effect((position,), added, {position: limits}, average))
        cases = np.array([np.nan, *limits, 1e300])
        if column.raw.is_categorical:
            cases = np.roll(column.raw.cases(), 1)
        settings = {"metric_special": model._metric_special, "metric_missing": model._metric_missing}
        parts = coefficient * _transformed(binning, settings | _settings(process, name), cases)
        pairs.append(np.column_stack([added(cases)[:, 0], parts]))
    base = float(model.intercept_)
    has_odds = bool(classes) and hasattr(estimator, "predict_proba") and hasattr(estimator, "decision_function")
    if classes and not has_odds:
        raise Inexact(f"the {type(estimator).__name__} of this Scorecard gives no log odds, which a card's scale needs")
    card = Card(base, rising=True)
    slack = 0.0
    notes = ["The prediction is the card's points, as its score() gives them."]
    if classes:
        card, slack, notes = _scaled(model, pairs, names)

    def ask(rows: Any) -> ModelAnswers:
        rows = rows.reindex(columns=list(process.variable_names))
        points = np.asarray(model.score(rows))
        if not classes:
            return ModelAnswers(points, points=points)
        return ModelAnswers(model.predict(rows), None, model.predict_proba(rows), points=points)

    return Fitted((), Sum((base,)), classes, ask, notes=tuple(notes), effects=effects, card=card, slack=slack)


def _scaled(model: Any, pairs: list[Numbers], names: list[str]) -> tuple[Card, float, list[str]]:
    """The card, how far its log odds can be from the estimator's, and what to say of that."""
    base = float(model.intercept_)
    intercept = float(np.ravel(model.estimator_.intercept_)[0])
    # Only a categorical column's last case is an unseen value.
    is_categorical = [model.binning_process_.get_binned_variable(name).dtype == "categorical" for name in names]
    seen = [pair[: len(pair) - flag] for pair, flag in zip(pairs, is_categorical, strict=True)]
    if model.scaling_method == "pdo_odds" and not model.reverse_scorecard:
        double, odds, at = (float(model.scaling_method_params[key]) for key in ("pdo", "odds", "scorecard_points"))
        slope = -double / math.log(2)
        even = at + slope * math.log(odds)
    else:  # the other scales are kept only in the points themselves
        points, parts = np.vstack([pair - pair.mean(axis=0) for pair in seen]).T
        slope = float(points @ parts / (parts @ parts))
        even = base - slope * intercept + sum(float(pair.mean(axis=0) @ [1, -slope]) for pair in seen)
        double, odds, at = abs(slope) * math.log(2), 1.0, even
    below = even
    if model.rounding:
        below = float(math.floor(even) if slope > 0 else math.ceil(even))
    card = Card(base, classes_of(model.estimator_)[1], below, odds, at, double, rising=slope > 0)

    def reach(cases: list[Numbers]) -> float:
        errors = [pair @ [1 / slope, -1] for pair in cases]
        return max(abs((base - even) / slope - intercept + float(sum(map(end, errors)))) for end in (np.min, np.max))

    notes = []
    if (gap := reach(seen)) > _NOTICEABLE:
        notes.append(
            "The points are the Scorecard's own. They are rounded, and the probability and the label follow from "
            f"them, so the probability may differ from its predict_proba by up to {gap / 4:.2g}."
        )
    if reach(pairs) > gap + _NOTICEABLE + model.rounding / abs(slope) * sum(is_categorical):
        notes.append(
            "An unseen category gets the points of a missing one, as in the Scorecard's score(). Its predict_proba "
            "treats the two apart, so there the probability differs."
        )
    for note in notes:
        warnings.warn(note, RulecWarning, stacklevel=2)
    return card, reach(pairs), notes


def _settings(process: Any, name: str) -> dict[str, Any]:
    return dict((process.binning_transform_params or {}).get(name, {}))


def _declare(binning: Any, column: Derived) -> list[float]:
    """Record the column's categories or special codes. Return the numbers above which its bin may change."""
    if type(binning).__name__ not in _BINNINGS:
        raise Inexact(f"optbinning's {type(binning).__name__} has no plain bins; use an OptimalBinning")
    special = binning.special_codes
    groups = special.items() if isinstance(special, dict) else [(None, [] if special is None else special)]
    codes = {code: name for name, group in groups for code in np.array(group, object).ravel() if not is_missing(code)}
    if binning.dtype == "categorical":
        members = [member for group in binning.splits for member in group]
        is_text = any(isinstance(member, str) for member in members)
        column.declare([*members, *(code for code in codes if isinstance(code, str) == is_text)])
        return []
    numbers = {float(code): name and str(name) for code, name in codes.items() if not isinstance(code, str)}
    if not column.steps:
        column.raw.special |= numbers
    return [*np.nextafter(np.array([*binning.splits, *numbers], np.float64), -np.inf).tolist(), *numbers]


def _transformed(binning: Any, settings: dict[str, Any], values: NDArray[Any]) -> Numbers:
    return np.asarray(binning.transform(values, **settings), np.float64)


def _points(binning: Any, points: Numbers, values: NDArray[Any]) -> Numbers:
    bins = binning.transform(values, metric="indices", metric_special="empirical", metric_missing="empirical")
    return np.asarray(points[bins.astype(np.intp), None])

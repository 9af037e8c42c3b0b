"""InterpretML's explainable boosting machines: a table of bins for each column, and for some pairs of them."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulec.ensembles.introspection import classes_of, not_fitted
from rulec.ensembles.sample import InputSchema, holds_categories
from rulec.importers.columns import Inexact, Inputs
from rulec.importers.fitted import Effect, Fitted, ModelAnswers, Offsets
from rulec_runtime.ir import Bound, Link, Sum
from rulec_runtime.values import is_missing

_LINKS = {
    "identity": Link.IDENTITY,
    "log": Link.EXP,
    "logit": Link.LOGISTIC,
    "vlogit": Link.LOGISTIC,
    "mlogit": Link.SOFTMAX,
}
_MISSING, _UNSEEN = 0, -1  # the first bin and the last


def header(model: Any) -> InputSchema:
    if not hasattr(model, "term_scores_"):
        raise not_fitted(model)
    names = list(model.feature_names_in_)
    is_bare = names == [f"feature_{position:04}" for position in range(len(names))]
    return InputSchema(len(names), None if is_bare else names)


def read(model: Any, inputs: Inputs) -> Fitted:
    if model.link_ not in _LINKS:
        raise Inexact(f"a sum has no link {model.link_}; it has the logit, the softmax, the log and the identity")
    classes = classes_of(model)
    start = tuple(np.ravel(model.intercept_).astype(np.float64).tolist())
    categories = {
        position: _categories(list(levels[0]), inputs, position)
        for position, levels in enumerate(model.bins_)
        if levels and isinstance(levels[0], dict)
    }
    effects = []
    for columns, scores, weights in zip(model.term_features_, model.term_scores_, model.bin_weights_, strict=True):
        bins = []
        limits = {}
        for position in columns:
            levels = model.bins_[position]
            level = levels[min(len(columns), len(levels)) - 1]  # pairs have coarser bins
            if position in categories:
                level = {value: level[text] for value, text in categories[position].items()}
                numbers = [value for value in level if not isinstance(value, str)]
                limits[position] = [*np.nextafter(np.array(numbers, np.float64), -np.inf), *numbers]
            else:
                limits[position] = np.nextafter(level, -np.inf).tolist()
            bins.append(level)
        table = scores.reshape(*weights.shape, len(start))
        average = np.average(table.reshape(-1, len(start)), axis=0, weights=weights.ravel()) if weights.any() else None
        effects.append(Effect(tuple(columns), partial(_added, table, bins), limits, average))

    def ask(rows: Any) -> ModelAnswers:
        if not classes:
            return ModelAnswers(model.predict(rows))
        return ModelAnswers(model.predict(rows), model.decision_function(rows), model.predict_proba(rows))

    cutoff = Bound(0.0, closed=False) if classes and len(start) == 1 else None
    return Fitted(
        (),
        Sum(start, link=_LINKS[model.link_], cutoff=cutoff),
        classes,
        ask,
        estimator=model,
        converters={
            position: partial(_as_text, texts)
            for position, texts in categories.items()
            if inputs.columns[position].raw.is_categorical
        },
        effects=effects,
        offsets=Offsets(are_taken=True),
    )


def _categories(texts: list[str], inputs: Inputs, position: int) -> dict[Any, str]:
    """The value that each text stands for. The model keeps only text, also for a number that has two values."""
    column = inputs.columns[position]
    examples = [] if column.steps else inputs.examples([position]) or []
    values: list[Any] = texts
    if any(map(holds_categories, examples)) and any(isinstance(cell, str) for cell in examples[0].dropna()[:1]):
        pass
    elif set(texts) <= {"False", "True"}:
        values = [text == "True" for text in texts]
    elif all(re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?(e[-+]\d+)?", text) for text in texts):
        values = list(map(float, texts))
    if len(set(values)) < len(values):
        values = texts
    if not column.is_scaled and not any(isinstance(value, float) and value % 1 for value in values):
        column.declare(values)
    return dict(zip(values, texts, strict=True))


def _added(table: NDArray[np.float64], bins: Sequence[Any], *columns: NDArray[Any]) -> NDArray[np.float64]:
    cells = []
    for level, values in zip(bins, columns, strict=True):
        if isinstance(level, dict):
            cells.append([_MISSING if is_missing(value) else level.get(value, _UNSEEN) for value in values.tolist()])
        else:
            numbers = values.astype(np.float64)
            cells.append(np.where(np.isnan(numbers), _MISSING, 1 + np.searchsorted(level, numbers, "right")).tolist())
    return np.asarray(table[tuple(cells)])


def _as_text(texts: dict[Any, str], column: "pd.Series[Any]") -> Any:
    """To the model, 1 and 1.0 are different categories."""
    return pd.Series([None if is_missing(value) else texts.get(value, str(value)) for value in column], dtype=object)

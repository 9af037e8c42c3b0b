"""The results of statsmodels' Logit, GLM, Poisson and least squares, fitted on columns or by a formula."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulec.ensembles.introspection import plain_labels
from rulec.ensembles.sample import InputSchema
from rulec.importers.columns import Inexact, Inputs, positions_in
from rulec.importers.fitted import Effect, Fitted, ModelAnswers, Offsets
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Bound, Label, Link, Sum

_MODEL_LINKS = {"Logit": "logit", "Poisson": "log", "OLS": "identity", "WLS": "identity", "GLS": "identity"}
_LINKS = {"logit": Link.LOGISTIC, "log": Link.EXP, "identity": Link.IDENTITY}
_COLUMN = r"""([^\W\d]\w*)|Q\(['"]([^'"\\]+)['"]\)|`([^`]+)`"""


@dataclass(frozen=True)
class _Variable:
    """A column of the user's, and its `span` in the design matrix. `coding` has a row of that for each level."""

    name: str
    span: slice
    levels: tuple[Any, ...] = ()
    coding: Any = None


def header(results: Any) -> InputSchema:
    if not hasattr(results, "params"):
        raise RulecError(f"this statsmodels {type(results).__name__} is not fitted; give the result of its fit()")
    names = list(dict.fromkeys(variable.name for variable in _variables(results)))
    model = results.model
    has_names = _design(model) is not None or (model.exog_names and type(model.data).__name__ != "ModelData")
    return InputSchema(len(names), names if has_names else None)


def read(results: Any, inputs: Inputs) -> Fitted:
    model = results.model
    link, classes = _link(model)
    parameters = np.asarray(results.params, np.float64)
    variables = list(_variables(results))
    names = list(dict.fromkeys(variable.name for variable in variables))
    frequencies = getattr(model, "freq_weights", None)
    means = None if model.exog is None else np.average(model.exog, axis=0, weights=frequencies)
    coefficients = {}
    centres: dict[int, float] = {}
    effects = []
    for variable in variables:
        position = names.index(variable.name)
        if variable.levels:
            inputs.columns[position].declare(variable.levels, closed=True)
            added = np.append(variable.coding @ parameters[variable.span], np.nan)
            average = None if means is None else np.array([means[variable.span] @ parameters[variable.span]])
            effects.append(Effect((position,), partial(_looked_up, variable.levels, added), average=average))
        else:
            coefficients[position] = parameters[variable.span]
            centres |= {} if means is None else {position: float(means[variable.span][0])}
    constant = _constant(model)
    level = 1.0 if constant is None or model.exog is None else float(model.exog[0, constant])
    start = 0.0 if constant is None else level * float(parameters[constant])

    def ask(rows: Any) -> ModelAnswers:
        if _design(model) is None:
            rows = np.asarray(rows, np.float64)
            rows = rows if constant is None else np.insert(rows, constant, level, axis=1)
        answers = np.asarray(results.predict(rows), np.float64)
        if np.isnan(answers).any():
            raise ValueError("it gives NaN for a row with a missing value")
        if not classes:
            return ModelAnswers(answers)
        return ModelAnswers(np.array(classes)[(answers > 0.5) * 1], None, np.column_stack([1 - answers, answers]))

    used = [f"an {kind}" for kind in ("offset", "exposure") if _has(model, kind)]
    kept = [values for kind in ("offset", "exposure") if (values := getattr(model, kind, None)) is not None]
    margins = np.asarray(sum(kept), np.float64) if kept else None  # an exposure is kept as its logarithm
    return Fitted(
        (),
        Sum((start,), link=link, cutoff=Bound(0.0, closed=False) if classes else None),
        classes,
        ask,
        takes_missing=False,
        coefficients=coefficients,
        centres=centres,
        effects=effects,
        offsets=Offsets(True, len(used), f"this model was fitted with {' and '.join(used)}", margins=margins),
    )


def _has(model: Any, kind: str) -> bool:
    return bool(getattr(model, f"_has_{kind}", False)) or getattr(model, kind, None) is not None


def _looked_up(levels: tuple[Any, ...], added: NDArray[np.float64], values: NDArray[Any]) -> NDArray[np.float64]:
    return np.asarray(added[positions_in(levels)(values), None])


def _link(model: Any) -> tuple[Link, tuple[Label, ...]]:
    kind = type(model).__name__
    if kind != "GLM" and kind not in _MODEL_LINKS:
        raise Inexact(f"cannot read statsmodels' {kind}; rulec reads its GLM, {', '.join(_MODEL_LINKS)}")
    name = type(model.family.link).__name__ if kind == "GLM" else _MODEL_LINKS[kind]
    if name.lower() not in _LINKS:
        raise Inexact(f"a sum has no link {name}; it has the logit, the log and the identity")
    link = _LINKS[name.lower()]
    if link is not Link.LOGISTIC or (kind == "GLM" and type(model.family).__name__ != "Binomial"):
        return link, ()
    # A formula gives a target of text or booleans a column for each class, and the first is the one predicted.
    names = None
    with suppress(AttributeError):  # remove_data() may have taken them
        names = model.endog_names
    columns = names if isinstance(names, list) else []
    labels = [match[1] for column in columns if (match := re.fullmatch(r".+?\[(.+)\]", str(column)))]
    if len(labels) != 2:
        return link, (0, 1)
    for typed in ((False, True), (0, 1)):
        if labels == list(map(str, typed)):
            return link, typed[::-1]
    return link, (labels[1], labels[0])


def _design(model: Any) -> Any:
    return getattr(model.data, "model_spec", None) or getattr(model.data, "design_info", None)


def _constant(model: Any) -> int | None:
    if (design := _design(model)) is not None:
        return next((span.start for term, span in design.term_slices.items() if _is_intercept(term)), None)
    position = model.data.const_idx
    return None if position is None else int(position)


def _is_intercept(term: Any) -> bool:
    return not term.factors or str(term) == "1"


def _variables(results: Any) -> Iterator[_Variable]:
    model = results.model
    _link(model)
    if (design := _design(model)) is None:
        for position, name in enumerate(model.exog_names or range(len(results.params))):
            if position != _constant(model):
                yield _Variable(str(name), slice(position, position + 1))
        return
    is_patsy = hasattr(design, "factor_infos")
    for term, span in design.term_slices.items():
        if _is_intercept(term):
            continue
        text = term.name() if is_patsy else ":".join(factor.expr for factor in term.factors)
        match = re.fullmatch(_COLUMN, text) or re.fullmatch(rf"C\((?:{_COLUMN})(?:,.*)?\)", text)
        is_quoted = not is_patsy and term.factors[0].eval_method.value == "lookup"
        if len(term.factors) > 1 or not (match or is_quoted):
            raise Inexact(
                f"the formula's term {text} is neither a plain column nor a categorical one; work it out in the "
                "table, and fit the model on that column"
            )
        name = next(filter(None, match.groups())) if match else text
        factor = term.factors[0]
        if is_patsy and design.factor_infos[factor].type == "categorical":
            levels = design.factor_infos[factor].categories
            coding = design.term_codings[term][0].contrast_matrices[factor].matrix
        elif not is_patsy and (state := design.factor_contrasts.get(factor)):
            levels = state.levels
            coding = pd.DataFrame(state.get_coding_matrix(span.stop - span.start < len(levels))).to_numpy()
        else:
            yield _Variable(name, span)
            continue
        yield _Variable(name, span, tuple(plain_labels(levels, f"the categories of {name!r}", Inexact)), coding)

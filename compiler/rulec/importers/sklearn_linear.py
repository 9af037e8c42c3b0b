"""scikit-learn's linear classifiers, regressors and GLMs."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.linear_model._base import LinearClassifierMixin, LinearModel
from sklearn.linear_model._glm import _GeneralizedLinearRegressor
from sklearn.linear_model._stochastic_gradient import BaseSGDRegressor

from rulec.ensembles.introspection import classes_of, several_targets
from rulec.importers.columns import Inputs
from rulec.importers.fitted import Fitted, ModelAnswers, Offsets
from rulec_runtime.ir import Bound, Link, Sum

TYPES = (LinearClassifierMixin, LinearModel, _GeneralizedLinearRegressor, BaseSGDRegressor)

_NO_PROBABILITIES = "The model's probabilities are no logistic or softmax of its scores, so the rules give none."


def read(model: Any, _inputs: Inputs) -> Fitted:
    coefficients = np.atleast_2d(model.coef_.toarray() if sparse.issparse(model.coef_) else model.coef_)
    start = tuple(np.broadcast_to(np.asarray(model.intercept_, np.float64), len(coefficients)).tolist())
    classes = classes_of(model) if is_classifier(model) else ()
    is_multilabel = getattr(getattr(model, "_label_binarizer", None), "y_type_", "").startswith("multilabel")
    if is_multilabel or (not classes and len(start) > 1):
        raise several_targets(model)
    link = _class_link(model, len(start)) if classes else _number_link(model)
    is_binary = bool(classes) and len(start) == 1
    # Up to scikit-learn 1.7, a multinomial model of two classes takes the softmax of the score and its negative.
    slope = 2.0 if is_binary and getattr(model, "multi_class", "") == "multinomial" else 1.0
    total = Sum(start, link=link, slope=slope, cutoff=Bound(0.0, closed=False) if is_binary else None)

    def ask(rows: Any) -> ModelAnswers:
        if not classes:
            return ModelAnswers(np.ravel(model.predict(rows)))
        shares = None if link is Link.NONE else model.predict_proba(rows)
        return ModelAnswers(model.predict(rows), model.decision_function(rows), shares)

    return Fitted(
        (),
        total,
        classes,
        ask,
        takes_missing=False,
        estimator=model,
        notes=(_NO_PROBABILITIES,) if link is Link.NONE and hasattr(model, "predict_proba") else (),
        coefficients=dict(enumerate(coefficients.T.astype(np.float64))),
        offsets=Offsets(are_taken=True),
    )


def _number_link(model: Any) -> Link:
    link = getattr(getattr(model, "_base_loss", None), "link", None)
    return Link.EXP if type(link).__name__ == "LogLink" else Link.IDENTITY


def _class_link(model: Any, scores: int) -> Link:
    if not hasattr(model, "predict_proba") or getattr(model, "loss", "") == "modified_huber":
        return Link.NONE
    if scores == 1:
        return Link.LOGISTIC
    is_one_against_rest = hasattr(model, "loss") or getattr(model, "multi_class", "") == "ovr"
    return Link.NONE if is_one_against_rest or getattr(model, "solver", "") == "liblinear" else Link.SOFTMAX

"""What scikit-learn wraps around an estimator: pipelines, searches, a threshold of its own and calibration."""

import copy
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sklearn
from numpy.typing import NDArray
from scipy.special import expit, logit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline

from rulec.ensembles.ensemble import LEAF
from rulec.ensembles.introspection import not_fitted
from rulec.ensembles.thresholds import last_at_most, shortest_bound
from rulec.importers.columns import Inexact
from rulec.importers.evidence import PROBABILITY_TOLERANCE
from rulec.importers.fitted import Fitted, ModelAnswers, Offsets
from rulec.importers.pipelines import active_steps, unfrozen
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Bound, Link
from rulec_runtime.scores import final_scores, linked

_MOST_ROUNDING = 1e-3


@dataclass(frozen=True)
class Parts:
    """Rows pass the `transformers`, and the estimator's answers then pass the `wrappers`, each in their order."""

    estimator: Any
    transformers: tuple[Any, ...] = ()
    wrappers: tuple[Any, ...] = ()


def parts_of(model: Any) -> Parts:
    model = unfrozen(model)
    if isinstance(model, Pipeline) and (steps := list(active_steps(model))):
        last = parts_of(steps[-1])
        return replace(last, transformers=(*steps[:-1], *last.transformers))
    if hasattr(type(model), "_run_search"):
        if not hasattr(model, "best_estimator_"):
            raise RulecError(f"this {type(model).__name__} has no best estimator; fit it, with refit=True")
        return parts_of(model.best_estimator_)
    if type(model) is CalibratedClassifierCV and hasattr(model, "calibrated_classifiers_"):
        inner = parts_of(model.calibrated_classifiers_[0].estimator)
    elif type(model) is FixedThresholdClassifier:
        inner = parts_of(getattr(model, "estimator_", model.estimator))
    elif type(model) is TunedThresholdClassifierCV and hasattr(model, "estimator_"):
        inner = parts_of(model.estimator_)
    elif type(model) in (CalibratedClassifierCV, TunedThresholdClassifierCV):
        raise not_fitted(model)
    else:
        return Parts(model)
    return replace(inner, wrappers=(*inner.wrappers, model))


def require_statable(parts: Parts) -> None:
    """Refuse, before any tree is read, the calibrations that no sum can state."""
    for wrapper in parts.wrappers:
        if type(wrapper) is not CalibratedClassifierCV:
            continue
        if wrapper.method != "sigmoid":
            raise Inexact(f"{wrapper.method} calibration cannot be written as a sum of rules; method='sigmoid' can")
        if (count := len(wrapper.calibrated_classifiers_)) > 1:
            raise Inexact(
                f"this CalibratedClassifierCV averages {count} calibrated models, which one sum of rules cannot; "
                "fit it with ensemble=False, or on a FrozenEstimator"
            )


def wrapped(fitted: Fitted, wrapper: Any) -> Fitted:
    """The same trees, with the wrapper's labels and probabilities. It is asked with the steps taken out of it."""
    if len(fitted.classes) != 2:
        raise Inexact(f"a {type(wrapper).__name__} can be written as rules only for two classes")
    if fitted.estimator is None:
        raise Inexact(f"a {type(wrapper).__name__} cannot be read around this model; import the model inside it")
    alone = copy.copy(wrapper)
    if type(wrapper) is CalibratedClassifierCV:
        alone.calibrated_classifiers_ = [copy.copy(wrapper.calibrated_classifiers_[0])]
        alone.calibrated_classifiers_[0].estimator = fitted.estimator
        changed = _calibrated(fitted, alone.calibrated_classifiers_[0].calibrators[0])
    else:
        alone.estimator = alone.estimator_ = fitted.estimator
        changed = _with_threshold(fitted, alone)

    def ask(rows: Any) -> ModelAnswers:
        shares = None if changed.total.link is Link.NONE else alone.predict_proba(rows)
        return ModelAnswers(alone.predict(rows), None, shares, changed.rounding)

    return replace(changed, estimator=alone, ask=ask)


def _calibrated(fitted: Fitted, sigmoid: Any) -> Fitted:
    """The sigmoid is applied to the model's `decision_function` or, if it has none, to its probability.

    From scikit-learn 1.10 on, it is applied to the logit of the probability, for every model.
    """
    name = type(fitted.estimator).__name__
    total = fitted.total
    takes_logit = tuple(map(int, sklearn.__version__.split(".")[:2])) >= (1, 10)
    has_scores = hasattr(fitted.estimator, "decision_function")
    lacks_scores = total.link is Link.NONE and not has_scores
    if total.calibration or lacks_scores or (takes_logit and total.link is Link.IDENTITY):
        raise Inexact(f"CalibratedClassifierCV works from this {name}'s probability in a way that a sum cannot state")
    fitted = replace(_with_one_score(fitted), offsets=Offsets(False, fitted.offsets.count, fitted.offsets.evidence))
    slope, intercept = -float(sigmoid.a_), -float(sigmoid.b_)
    if total.link is Link.LOGISTIC and not has_scores and not takes_logit:
        if slope <= 0:
            raise Inexact(f"the calibration reverses this {name}, which ranks no better than chance on its rows")
        stated = replace(total, calibration=(slope, intercept))
        return _labelled_by(replace(fitted, total=stated), lambda scores: sigmoid.predict(_share(fitted, scores)))
    slope *= total.slope if takes_logit else 1.0
    bias = slope * sum(total.bias) + intercept
    stated = replace(fitted.total, scale=slope * total.scale, bias=(bias,), link=Link.LOGISTIC, slope=1.0)
    if not (takes_logit and total.float32):
        return _labelled_by(replace(fitted, total=stated), expit)

    def probability(scores: NDArray[np.float64]) -> NDArray[Any]:
        least = np.finfo(np.float32).eps
        return np.asarray(sigmoid.predict(logit(_share(fitted, (scores - bias) / slope).clip(least, 1 - least))))

    return _labelled_by(_with_rounding_noted(replace(fitted, total=stated), probability), probability)


def _share(fitted: Fitted, scores: NDArray[np.float64]) -> NDArray[Any]:
    """The second class's probability, as the library rounds it."""
    return fitted.probability(scores) if fitted.probability else linked(fitted.total, scores[:, None])[:, 0]


def _labelled_by(fitted: Fitted, probability: Callable[[NDArray[np.float64]], NDArray[Any]]) -> Fitted:
    cutoff = _from_on(lambda scores: probability(scores) > 1 - probability(scores))
    return replace(fitted, total=replace(fitted.total, cutoff=cutoff), probability=probability)


def _with_rounding_noted(fitted: Fitted, probability: Callable[[NDArray[np.float64]], NDArray[Any]]) -> Fitted:
    """A float32 probability near 0 or 1 has lost digits of the score, which its logit does not bring back."""
    leaves = [tree.value[tree.left == LEAF] for tree in fitted.trees]
    low, high = (float(sum(map(extreme, leaves), fitted.total.start[0])) for extreme in (np.min, np.max))
    scores = final_scores(fitted.total, np.linspace(low, high, 100_000))
    gap = float(np.abs(probability(scores) - expit(scores)).max())
    if gap <= PROBABILITY_TOLERANCE / 2:
        return fitted
    message = (
        "scikit-learn calibrates this model's probability after it is rounded to single precision, and the rules "
        f"calibrate its score, so probabilities near 0 or 1 may differ by about {gap:.1g}"
    )
    if gap > _MOST_ROUNDING:
        raise Inexact(message)
    warnings.warn(message, RulecWarning, stacklevel=2)
    return replace(fitted, notes=(*fitted.notes, f"{message}."), rounding=2 * gap)


def _with_threshold(fitted: Fitted, wrapper: Any) -> Fitted:
    """The positive class is given where its probability, or its score, is at least the threshold."""
    is_tuned = type(wrapper) is TunedThresholdClassifierCV
    positive = wrapper._curve_scorer._get_pos_label() if is_tuned else wrapper.pos_label
    is_first = positive is not None and positive == fitted.classes[0]
    if is_first and fitted.total.cutoff is None:
        raise Inexact(
            "a forest's threshold can be written as rules only for its second class, as the first one's share is "
            "rounded apart; leave pos_label out, and give the threshold for the second class"
        )
    on_scores = wrapper.response_method == "decision_function" or not hasattr(fitted.estimator, "predict_proba")
    threshold = wrapper.best_threshold_ if is_tuned else wrapper.threshold
    if isinstance(threshold, str):
        threshold = 0.0 if on_scores else 0.5
    fitted = _with_one_score(fitted)

    def gives_second(scores: NDArray[np.float64]) -> Any:
        if is_first:
            return ~((-scores if on_scores else 1 - _share(fitted, scores)) >= threshold)
        return (scores if on_scores else _share(fitted, scores)) >= threshold

    return replace(fitted, total=replace(fitted.total, cutoff=_from_on(gives_second)))


def _from_on(gives_second: Callable[[NDArray[np.float64]], Any]) -> Bound:
    last = last_at_most(gives_second, np.zeros(1)).clip(-1e300, 1e300)[0]
    return shortest_bound(float(last), is_upper=False)


def _with_one_score(fitted: Fitted) -> Fitted:
    """Of a forest's two shares, the second."""
    if fitted.total.cutoff:
        return fitted
    if fitted.total.link is not Link.IDENTITY:
        raise Inexact(
            f"this {type(fitted.estimator).__name__} has a score for each of its two classes, so a threshold or a "
            "calibration of it cannot be written as rules; fit it with a binary objective"
        )
    trees = [replace(tree, value=tree.value[:, 1:]) for tree in fitted.trees]
    return replace(fitted, trees=trees, total=replace(fitted.total, start=fitted.total.start[1:]))

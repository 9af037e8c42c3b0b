"""LightGBM, read from its text model: unlike `dump_model`, that keeps infinite thresholds."""

import math
import re
from dataclasses import replace
from itertools import pairwise
from typing import Any

import lightgbm
import numpy as np
from numpy.typing import NDArray

from rulec.ensembles.ensemble import LEAF, NUMERIC, Nodes
from rulec.ensembles.introspection import classes_of, not_fitted
from rulec.ensembles.sample import HOW_TO_GIVE_ROWS, InputSchema, holds_categories
from rulec.ensembles.thresholds import last_at_most
from rulec.importers.columns import Inexact, Inputs
from rulec.importers.fitted import Fitted, MissingBand, ModelAnswers, Offsets, set_bits
from rulec.importers.integrity import lightgbm_fields
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Bound, Label, Link, Sum
from rulec_runtime.scores import EXP_LIMIT

_ZERO = float(np.float32(1e-35))  # LightGBM reads any value this close to 0 as 0
_BELOW_ZERO = math.nextafter(-_ZERO, -math.inf)
_BY_SET, _DEFAULT_LEFT, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2, 4, 8  # the bits of a decision type
_LINKS = {
    **dict.fromkeys(["regression", "regression_l1", "huber", "fair", "quantile", "mape"], Link.IDENTITY),
    **dict.fromkeys(["lambdarank", "rank_xendcg", "custom"], Link.IDENTITY),
    **dict.fromkeys(["poisson", "gamma", "tweedie"], Link.EXP),
    **dict.fromkeys(["binary", "multiclassova", "cross_entropy"], Link.LOGISTIC),
    "multiclass": Link.SOFTMAX,
}
_OWN_LOSS = "The model has a loss of its own, and so no probabilities. The label is read off the raw score."

Fields = dict[str, str]


def header(model: Any) -> InputSchema:
    names = _booster(model).feature_name()
    return InputSchema(len(names), None if names == [f"Column_{place}" for place in range(len(names))] else names)


def read(model: Any, inputs: Inputs) -> Fitted:
    booster = _booster(model)
    text = booster.model_to_string()  # stops at the best iteration, as predict does
    settings, *blocks = lightgbm_fields(text)
    if any(block.get("is_linear") == "1" for block in blocks):
        raise Inexact("LightGBM's linear trees have formulas in their leaves; fit it with linear_tree=False")
    code_sets: list[list[int]] = []
    trees = [_tree(block, code_sets, inputs.is_sparse) for block in blocks]
    total, classes = _total(model, settings, len(trees))
    categories = _categories(booster, text, settings, inputs)
    banded = [flag for block in blocks for flag in _padded(block, _decisions(block) & _ZERO_IS_MISSING > 0)]

    def ask(rows: Any) -> ModelAnswers:
        scores = model.predict(rows, raw_score=True) / total.divisor
        predictions = model.predict(rows)
        if not classes:
            return ModelAnswers(predictions, scores)
        if total.link is Link.NONE:  # under a loss of the user's own, the library gives scores and no labels
            codes = predictions.argmax(axis=1) if predictions.ndim == 2 else (predictions > 0).astype(np.intp)
            return ModelAnswers(np.array(classes)[codes], scores)
        if model is not booster:
            return ModelAnswers(predictions, scores, model.predict_proba(rows))
        shares = predictions if predictions.ndim == 2 else np.column_stack([1 - predictions, predictions])
        return ModelAnswers(shares.argmax(axis=1), scores, shares)

    band = MissingBand(_BELOW_ZERO, _ZERO, np.array(banded)) if any(banded) else None
    converters = dict.fromkeys(categories, lambda column: column.astype("category"))
    notes = (_OWN_LOSS,) if total.link is Link.NONE else ()
    fitted = Fitted(trees, total, classes, ask, code_sets=code_sets, categories=categories, band=band)
    return replace(fitted, offsets=Offsets(are_taken=True), estimator=model, converters=converters, notes=notes)


def _booster(model: Any) -> Any:
    if isinstance(model, lightgbm.Booster):
        return model
    if not model.__sklearn_is_fitted__():
        raise not_fitted(model)
    return model.booster_


def _numbers(block: Fields, name: str, dtype: type = np.float64) -> NDArray[Any]:
    return np.array(block.get(name, "").split(), dtype)


def _decisions(block: Fields) -> NDArray[np.int32]:
    return _numbers(block, "decision_type", np.int32)


def _padded(block: Fields, of_splits: NDArray[Any], fill: int = 0) -> NDArray[Any]:
    """The nodes of a tree are its splits, then its leaves."""
    return np.pad(of_splits, (0, int(block["num_leaves"])), constant_values=fill)


def _tree(block: Fields, code_sets: list[list[int]], is_sparse: bool) -> Nodes:
    decision = _decisions(block)
    threshold = _numbers(block, "threshold")
    by_set = decision & _BY_SET > 0
    members = np.where(by_set, len(code_sets) + threshold, NUMERIC).astype(np.int32)
    words = _numbers(block, "cat_threshold", np.uint32)
    ends = _numbers(block, "cat_boundaries", np.intp)
    code_sets += (set_bits(words[start:end]) for start, end in pairwise(ends))
    # At a split that knows no missing values, NaN is read as 0.
    knows_missing = decision & (_ZERO_IS_MISSING | _NAN_IS_MISSING) > 0
    missing_left = np.where(knows_missing, decision & _DEFAULT_LEFT > 0, threshold >= 0) & ~by_set
    if not is_sparse:  # only dense rows have their tiny values made 0
        threshold = np.where(np.abs(threshold) <= _ZERO, np.where(threshold < 0, _BELOW_ZERO, _ZERO), threshold)
    children = (_numbers(block, side, np.int32) for side in ("left_child", "right_child"))
    left, right = (_padded(block, np.where(child < 0, len(decision) + ~child, child), LEAF) for child in children)
    counts = _numbers(block, "leaf_count")
    if len(counts) != len(decision) + 1:
        counts = np.full(len(decision) + 1, np.nan)
    return Nodes(
        left=left,
        right=right,
        feature=_padded(block, _numbers(block, "split_feature", np.int32)),
        threshold=_padded(block, threshold),
        members=_padded(block, members, NUMERIC),
        missing_left=_padded(block, missing_left),
        value=np.pad(_numbers(block, "leaf_value"), (len(decision), 0))[:, None],
        cover=np.pad(counts, (len(decision), 0)),
    )


def _total(model: Any, settings: Fields, tree_count: int) -> tuple[Sum, tuple[Label, ...]]:
    objective, *words = settings.get("objective", "custom").split()
    scores = int(settings["num_tree_per_iteration"])
    classes = classes_of(model)
    if isinstance(model, lightgbm.Booster) and objective in ("binary", "multiclass", "multiclassova"):
        classes = tuple(range(max(scores, 2)))
    divisor = float(tree_count // scores) if "average_output" in settings else 1.0
    if objective == "custom" and (classes or scores > 1):
        total = Sum((0.0,) * scores, divisor=divisor, link=Link.NONE, cutoff=None if scores > 1 else Bound(0.0, False))
        return total, classes or tuple(range(scores))
    link = Link.SQUARE if "sqrt" in words else _LINKS.get(objective)
    if link is None or ((classes or scores > 1) and link not in (Link.LOGISTIC, Link.SOFTMAX)):
        raise Inexact(
            f"LightGBM's objective {objective!r} is not supported here; "
            "use binary, multiclass, multiclassova or one of the regression objectives"
        )
    slope = next((float(word.removeprefix("sigmoid:")) for word in words if word.startswith("sigmoid:")), 1.0)
    cutoff = _cutoff(slope) if classes and scores == 1 else None
    return Sum((0.0,) * scores, divisor=divisor, link=link, slope=slope, cutoff=cutoff), classes


def _cutoff(slope: float) -> Bound:
    """The label is read off the probability, which is still exactly 0.5 a little above a score of 0."""
    probability = np.vectorize(lambda score: 1 / (1 + math.exp(min(-slope * score, EXP_LIMIT))))
    return Bound(float(last_at_most(probability, np.array([0.5]))[0]), closed=False)


def _categories(booster: Any, text: str, settings: Fields, inputs: Inputs) -> dict[int, list[Any]]:
    """The model lists the categories of each pandas column that had some, but not which columns those were."""
    listed = booster.pandas_categorical
    if not listed:
        return {}
    examples = inputs.examples(range(len(inputs.columns))) or []
    in_sample = [position for position, column in enumerate(examples) if holds_categories(column)]
    declared = re.search(r"^\[categorical_feature: ([\d,]+)\]$", text, re.MULTILINE)
    split_by_set = set(map(int, declared[1].split(","))) if declared else set()
    split_by_set |= {place for place, info in enumerate(settings["feature_infos"].split()) if info[0] not in "[n"}
    for positions in (in_sample, sorted(split_by_set), sorted(split_by_set.union(in_sample))):
        if len(positions) == len(listed):
            return dict(zip(positions, listed, strict=True))
    raise RulecError(
        "this LightGBM model does not say which columns its lists of categories belong to, as some were ordered "
        f"or held codes; {HOW_TO_GIVE_ROWS}"
    )

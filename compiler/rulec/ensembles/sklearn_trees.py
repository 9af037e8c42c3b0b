"""scikit-learn's trees, forests and gradient boosting."""

import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import get_tags

from rulec.ensembles.columns import Inexact, Inputs
from rulec.ensembles.ensemble import LEAF, NUMERIC, Nodes
from rulec.ensembles.fitted import Fitted, ModelAnswers, classes_of, not_fitted, set_bits, several_targets
from rulec.ensembles.float32 import at_most_as_float32
from rulec.ensembles.sample import InputSchema
from rulec_runtime.ir import Bound, Link, Sum
from rulec_runtime.values import is_missing


def tree_nodes(tree: Any, value: NDArray[np.float64] | None = None) -> Nodes:
    """The nodes of a fitted `tree_`, with its own leaf values unless others are given."""
    return Nodes(
        left=tree.children_left.astype(np.int32),
        right=tree.children_right.astype(np.int32),
        feature=np.maximum(tree.feature, 0).astype(np.int32),
        threshold=at_most_as_float32(np.ascontiguousarray(tree.threshold)),
        members=np.full(tree.node_count, NUMERIC, np.int32),
        missing_left=tree.missing_go_to_left.astype(np.bool_),
        value=tree.value[:, 0, :] if value is None else value,
    )


def header(estimator: Any) -> InputSchema:
    """The input of any fitted estimator or transformer that follows scikit-learn's conventions."""
    if not hasattr(estimator, "n_features_in_"):
        raise not_fitted(estimator)
    names = getattr(estimator, "feature_names_in_", None)
    return InputSchema(estimator.n_features_in_, None if names is None else list(map(str, names)))


def read_forest(model: Any, inputs: Inputs) -> Fitted:
    """A forest averages its trees' class shares or numbers. A single tree is a forest of one."""
    if model.n_outputs_ > 1:
        raise several_targets(model)
    trees = [tree_nodes(tree.tree_) for tree in getattr(model, "estimators_", [model])]
    classes = classes_of(model)
    serial = copy.copy(model)
    serial.n_jobs, serial.verbose = 1, 0  # threads would add the trees in another order each time

    def ask(rows: Any) -> ModelAnswers:
        predictions = serial.predict(rows)
        return ModelAnswers(predictions, serial.predict_proba(rows) if classes else predictions)

    total = Sum((0.0,) * max(len(classes), 1), divisor=float(len(trees)))
    takes_missing = get_tags(model).input_tags.allow_nan and not inputs.is_sparse
    return Fitted(trees, total, classes, ask, takes_missing=takes_missing)


def read_boosting(model: Any, _inputs: Inputs) -> Fitted:
    if model.init not in (None, "zero"):
        raise Inexact(
            f"{type(model).__name__} with a custom init estimator starts from a value that depends on the row; "
            "fit it with the default init"
        )
    stages = [tree.tree_ for tree in model.estimators_.ravel()]
    trees = [tree_nodes(tree, model.learning_rate * tree.value[:, 0, :]) for tree in stages]
    start = tuple(model._raw_predict_init(np.zeros((1, model.n_features_in_), np.float32))[0].tolist())
    classes = classes_of(model)
    if len(classes) == 2:
        slope = 2.0 if model.loss == "exponential" else 1.0
        total = Sum(start, link=Link.LOGISTIC, slope=slope, cutoff=Bound(0.0, closed=True))
    else:
        total = Sum(start, link=Link.SOFTMAX if classes else Link.IDENTITY)

    def ask(rows: Any) -> ModelAnswers:
        predictions = model.predict(rows)
        if not classes:
            return ModelAnswers(predictions, predictions)
        return ModelAnswers(predictions, model.decision_function(rows), model.predict_proba(rows))

    return Fitted(trees, total, classes, ask, takes_missing=False)


def read_histogram(model: Any, _inputs: Inputs) -> Fitted:
    categories = _categories(model)
    # The estimator moves its categorical columns to the front.
    column_of = np.array([*categories, *(place for place in range(model.n_features_in_) if place not in categories)])
    code_sets: list[list[int]] = []
    trees = [_tree(predictor, column_of, code_sets) for stage in model._predictors for predictor in stage]
    start, classes = tuple(model._baseline_prediction.ravel().tolist()), classes_of(model)
    if len(classes) == 2:
        total = Sum(start, link=Link.LOGISTIC, cutoff=Bound(0.0, closed=False))
    elif classes:
        total = Sum(start, link=Link.SOFTMAX)
    else:
        total = Sum(start, link=Link.EXP if model.loss in ("poisson", "gamma") else Link.IDENTITY)

    def ask(rows: Any) -> ModelAnswers:
        return ModelAnswers(
            model.predict(rows), model._raw_predict(rows), model.predict_proba(rows) if classes else None
        )

    return Fitted(trees, total, classes, ask, code_sets=code_sets, categories=categories)


def _categories(model: Any) -> dict[int, list[Any]]:
    if model.is_categorical_ is None:
        return {}
    found = model._preprocessor.named_transformers_["encoder"].categories_
    return {
        position: [value for value in values.tolist() if not is_missing(value)]
        for position, values in zip(np.flatnonzero(model.is_categorical_).tolist(), found, strict=True)
    }


def _tree(predictor: Any, column_of: NDArray[np.intp], code_sets: list[list[int]]) -> Nodes:
    nodes = predictor.nodes
    is_leaf = nodes["is_leaf"].astype(np.bool_)
    by_set = nodes["is_categorical"].astype(np.bool_) & ~is_leaf
    members = np.where(by_set, len(code_sets) + nodes["bitset_idx"].astype(np.int32), NUMERIC)
    code_sets += map(set_bits, predictor.raw_left_cat_bitsets)
    return Nodes(
        left=np.where(is_leaf, LEAF, nodes["left"].astype(np.int32)),
        right=np.where(is_leaf, LEAF, nodes["right"].astype(np.int32)),
        feature=column_of[nodes["feature_idx"]].astype(np.int32),
        threshold=nodes["num_threshold"].copy(),
        members=members.astype(np.int32),
        missing_left=nodes["missing_go_to_left"].astype(np.bool_),
        value=nodes["value"][:, None].copy(),
    )

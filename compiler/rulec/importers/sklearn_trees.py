"""scikit-learn's trees, forests, bagging and boosting."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import ensemble
from sklearn.tree import BaseDecisionTree
from sklearn.utils import get_tags

from rulec.ensembles.ensemble import LEAF, NUMERIC, Nodes
from rulec.ensembles.forest import tree_nodes
from rulec.ensembles.introspection import classes_of, not_fitted, several_targets
from rulec.ensembles.sample import InputSchema
from rulec.importers.columns import Inexact, Inputs
from rulec.importers.fitted import Fitted, ModelAnswers, Offsets, set_bits
from rulec_runtime.ir import Bound, Link, Sum
from rulec_runtime.values import is_missing


def header(estimator: Any) -> InputSchema:
    """The input of any fitted estimator or transformer that follows scikit-learn's conventions."""
    if not hasattr(estimator, "n_features_in_"):
        raise not_fitted(estimator)
    names = getattr(estimator, "feature_names_in_", None)
    return InputSchema(estimator.n_features_in_, None if names is None else list(map(str, names)))


def _read_forest(model: Any, inputs: Inputs) -> Fitted:
    """A forest averages its trees' class shares or numbers. A single tree is a forest of one."""
    if model.n_outputs_ > 1:
        raise several_targets(model)
    categories = _categories(model)
    code_sets: list[list[int]] = []
    members = getattr(model, "estimators_", [model])
    trees = [_with_sets(member.tree_, categories, code_sets) for member in members]
    return replace(_averaging(model, trees, members[0], inputs), code_sets=code_sets, categories=categories)


def _read_bagging(model: Any, inputs: Inputs) -> Fitted:
    """Each tree has its own choice of the columns, and may not have met every class."""
    trees = []
    width = len(classes_of(model))
    for member, columns in zip(_plain_trees(model), model.estimators_features_, strict=True):
        tree = tree_nodes(member.tree_)
        value = np.zeros((len(tree.left), width or 1))
        value[:, member.classes_ if width else [0]] = tree.value
        trees.append(replace(tree, feature=columns[tree.feature].astype(np.int32), value=value))
    return _averaging(model, trees, model.estimators_[0], inputs)


def _averaging(model: Any, trees: list[Nodes], member: Any, inputs: Inputs) -> Fitted:
    classes = classes_of(model)
    serial = copy.copy(model)
    serial.n_jobs, serial.verbose = 1, 0  # threads would add the trees in another order each time

    def ask(rows: Any) -> ModelAnswers:
        predictions = serial.predict(rows)
        return ModelAnswers(predictions, serial.predict_proba(rows) if classes else predictions)

    total = Sum((0.0,) * max(len(classes), 1), divisor=float(len(trees)))
    takes_missing = get_tags(member).input_tags.allow_nan and member.monotonic_cst is None and not inputs.is_sparse
    return Fitted(trees, total, classes, ask, takes_missing=takes_missing, estimator=serial)


def _read_adaboost(model: Any, _inputs: Inputs) -> Fitted:
    """Each tree adds its weight to the class that it gives, and takes as much from the others together."""
    classes = classes_of(model)
    trees = []
    if not classes:
        raise Inexact("AdaBoostRegressor gives the weighted median of its trees, which is not a sum of rules")
    others = len(classes) - 1
    for member, weight in zip(_plain_trees(model), model.estimator_weights_, strict=False):
        given = member.classes_[member.tree_.value[:, 0, :].argmax(axis=1)]
        value = np.where(given[:, None] == model.classes_, weight, -1 / others * weight)
        trees.append(tree_nodes(member.tree_, value[:, 1:] if others == 1 else value))
    divisor = float(model.estimator_weights_.sum())
    if others == 1:
        total = Sum((0.0,), divisor=divisor, scale=2.0, link=Link.LOGISTIC, cutoff=Bound(0.0, closed=False))
    else:
        total = Sum((0.0,) * len(classes), divisor=divisor, scale=1 / others, link=Link.SOFTMAX)

    def ask(rows: Any) -> ModelAnswers:
        scores = model.decision_function(rows) * (1 / others)
        return ModelAnswers(model.predict(rows), scores, model.predict_proba(rows))

    return Fitted(trees, total, classes, ask, takes_missing=False, estimator=model)


def _plain_trees(model: Any) -> list[Any]:
    first = model.estimators_[0]
    if not isinstance(first, BaseDecisionTree) or _categories(first):
        raise Inexact(
            f"{type(model).__name__} can be written as rules only over decision trees on numbers, and this one is "
            f"over {type(first).__name__}"
        )
    if first.n_outputs_ > 1:
        raise several_targets(model)
    return list(model.estimators_)


def _with_sets(tree: Any, categories: dict[int, list[Any]], code_sets: list[list[int]]) -> Nodes:
    """From scikit-learn 1.10 on, a split of categories holds a bitset or, in a random tree, the seed of a hash."""
    nodes = tree_nodes(tree)
    if not categories:
        return nodes
    from sklearn.tree._utils import SPLIT_CATEGORICAL_HASH, _py_mix_uint32

    kinds = tree.split_kind
    bitsets = tree.__getstate__()["nodes"]["left_cat_bitset"]
    for node in np.flatnonzero(kinds > 0).tolist():
        nodes.members[node] = len(code_sets)
        if kinds[node] == SPLIT_CATEGORICAL_HASH:
            codes = range(len(categories[nodes.feature[node]]))
            code_sets.append([code for code in codes if _py_mix_uint32(int(bitsets[node, 0]) ^ code) & 1])
        else:
            code_sets.append(set_bits(bitsets[node]))
    return nodes


def _read_boosting(model: Any, _inputs: Inputs) -> Fitted:
    if model.init is not None and model.init != "zero":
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

    return Fitted(trees, total, classes, ask, takes_missing=False, estimator=model)


def _read_histogram(model: Any, _inputs: Inputs) -> Fitted:
    categories = _categories(model)
    # The estimator moves its categorical columns to the front.
    column_of = np.array([*categories, *(place for place in range(model.n_features_in_) if place not in categories)])
    code_sets: list[list[int]] = []
    trees = [_tree(predictor, column_of, code_sets) for stage in model._predictors for predictor in stage]
    start = tuple(model._baseline_prediction.ravel().tolist())
    classes = classes_of(model)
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

    return Fitted(
        trees, total, classes, ask, code_sets=code_sets, categories=categories, estimator=model, offsets=Offsets(True)
    )


def _categories(model: Any) -> dict[int, list[Any]]:
    if getattr(model, "is_categorical_", None) is None:
        return {}
    steps = model._preprocessor.named_transformers_.values()
    found = next(step.categories_ for step in steps if hasattr(step, "categories_"))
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
        cover=nodes["count"].astype(np.float64),
    )


READERS: dict[tuple[type, ...], Callable[[Any, Inputs], Fitted]] = {
    (BaseDecisionTree,): _read_forest,
    (ensemble.RandomForestClassifier, ensemble.RandomForestRegressor): _read_forest,
    (ensemble.ExtraTreesClassifier, ensemble.ExtraTreesRegressor): _read_forest,
    (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor): _read_boosting,
    (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor): _read_histogram,
    (ensemble.BaggingClassifier, ensemble.BaggingRegressor): _read_bagging,
    (ensemble.AdaBoostClassifier, ensemble.AdaBoostRegressor): _read_adaboost,
}

"""scikit-learn's trees, forests and gradient boosting."""

import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import get_tags

from rulec.ensembles.columns import Inputs
from rulec.ensembles.ensemble import NUMERIC, Nodes
from rulec.ensembles.fitted import Fitted, Outputs, classes_of, not_fitted, several_targets
from rulec.ensembles.float32 import at_most_as_float32
from rulec.ensembles.sample import Header
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Bound, Link, Sum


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


def header(estimator: Any) -> Header:
    """The input of any fitted estimator or transformer that follows scikit-learn's conventions."""
    if not hasattr(estimator, "n_features_in_"):
        raise not_fitted(estimator)
    names = getattr(estimator, "feature_names_in_", None)
    return Header(estimator.n_features_in_, None if names is None else list(map(str, names)))


def read_forest(model: Any, inputs: Inputs) -> Fitted:
    """A forest averages its trees' class shares or numbers. A single tree is a forest of one."""
    if model.n_outputs_ > 1:
        raise several_targets(model)
    trees = [tree_nodes(tree.tree_) for tree in getattr(model, "estimators_", [model])]
    classes = classes_of(model)
    serial = copy.copy(model)
    serial.n_jobs, serial.verbose = 1, 0  # threads would add the trees in another order each time

    def ask(rows: Any) -> Outputs:
        predictions = serial.predict(rows)
        return Outputs(predictions, serial.predict_proba(rows) if classes else predictions)

    total = Sum((0.0,) * max(len(classes), 1), divisor=float(len(trees)))
    takes_missing = get_tags(model).input_tags.allow_nan and not inputs.is_sparse
    return Fitted(trees, total, classes, ask, takes_missing=takes_missing)


def read_boosting(model: Any, _inputs: Inputs) -> Fitted:
    if model.init not in (None, "zero"):
        raise RulecError(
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

    def ask(rows: Any) -> Outputs:
        predictions = model.predict(rows)
        if not classes:
            return Outputs(predictions, predictions)
        return Outputs(predictions, model.decision_function(rows), model.predict_proba(rows))

    return Fitted(trees, total, classes, ask, takes_missing=False)

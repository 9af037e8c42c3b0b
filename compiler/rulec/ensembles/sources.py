"""Recognise a fitted model and read it."""

from typing import Any

import numpy as np
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier

from rulec.ensembles.ensemble import Ensemble, join_trees
from rulec.ensembles.sklearn_trees import tree_nodes
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Bound, Feature, Kind, Link, Sum, Target


def read_model(model: Any) -> Ensemble:
    if isinstance(model, Ensemble):
        return model
    if isinstance(model, RandomForestClassifier):
        trees = [tree_nodes(tree.tree_) for tree in model.estimators_]
        total = Sum((0.0,) * model.n_classes_, divisor=float(len(trees)))
    elif isinstance(model, GradientBoostingClassifier) and model.n_classes_ == 2:
        fitted = [tree.tree_ for tree in model.estimators_[:, 0]]
        trees = [tree_nodes(tree, model.learning_rate * tree.value[:, 0, :]) for tree in fitted]
        start = float(model._raw_predict_init(np.zeros((1, model.n_features_in_), np.float32))[0, 0])
        total = Sum((start,), link=Link.LOGISTIC, cutoff=Bound(0.0, closed=True))
    else:
        raise RulecError(f"cannot read a {type(model).__name__}")
    names = getattr(model, "feature_names_in_", [f"x{position}" for position in range(model.n_features_in_)])
    features = tuple(Feature(str(name), Kind.NUMBER) for name in names)
    target = Target("target", tuple(model.classes_.tolist()))
    nodes, roots = join_trees(trees)
    slots, sets = np.zeros(len(trees), np.int32), np.zeros((0, 1), np.bool_)
    return Ensemble(type(model).__name__, features, ((),) * len(features), target, total, nodes, roots, slots, sets)

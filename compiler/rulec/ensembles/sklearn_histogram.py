"""scikit-learn's HistGradientBoosting."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.ensembles.columns import Inputs
from rulec.ensembles.ensemble import LEAF, NUMERIC, Nodes
from rulec.ensembles.fitted import Fitted, Outputs, classes_of, set_bits
from rulec_runtime.ir import Bound, Link, Sum
from rulec_runtime.values import is_missing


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

    def ask(rows: Any) -> Outputs:
        return Outputs(model.predict(rows), model._raw_predict(rows), model.predict_proba(rows) if classes else None)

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

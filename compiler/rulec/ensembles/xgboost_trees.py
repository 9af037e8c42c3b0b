"""XGBoost, read from its JSON dump."""

import copy
import json
import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pandas as pd
import xgboost
from numpy.typing import NDArray

from rulec.ensembles.bisection import last_at_most
from rulec.ensembles.columns import Inexact, Inputs
from rulec.ensembles.ensemble import LEAF, NUMERIC, Nodes
from rulec.ensembles.fitted import Band, Fitted, ModelAnswers, classes_of, not_fitted, several_targets, with_columns
from rulec.ensembles.float32 import at_most_as_float32, below_as_float32
from rulec.ensembles.sample import HOW_TO_GIVE_ROWS, InputSchema, distinct_values
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Bound, Label, Link, Sum

_LINKS = {
    **dict.fromkeys(["reg:squarederror", "reg:squaredlogerror", "reg:pseudohubererror"], Link.IDENTITY),
    **dict.fromkeys(["reg:absoluteerror", "reg:quantileerror"], Link.IDENTITY),
    **dict.fromkeys(["rank:pairwise", "rank:ndcg", "rank:map"], Link.IDENTITY),
    **dict.fromkeys(["count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft"], Link.EXP),
    **dict.fromkeys(["binary:logistic", "reg:logistic"], Link.LOGISTIC),
    **dict.fromkeys(["binary:logitraw", "binary:hinge"], Link.NONE),
    **dict.fromkeys(["multi:softprob", "multi:softmax"], Link.SOFTMAX),
}
_PAST_ONE = float(np.float32(2.00001))  # where XGBoost cuts a column whose every stored value is 1
_SPARSE_ADVICE = "give xgboost_missing=0 (--xgboost-missing 0) if it was, or nan if it was not"

Json = dict[str, Any]


def header(model: Any) -> InputSchema:
    booster = _booster(model)
    return InputSchema(booster.num_features(), booster.feature_names)


def read(model: Any, inputs: Inputs, stated_missing: float | None = None) -> Fitted:
    """`stated_missing` is the value that the user says meant missing: a dump does not record it."""
    booster = _booster(model)
    dump = json.loads(booster.save_raw("json"))
    forest, weights = _forest(model, dump["learner"])
    count = _tree_count(model, forest)
    stump = _adding_nothing(dump, forest)
    total, classes = _total(model, dump["learner"], stump)
    code_sets: list[list[int]] = []
    trees = [_tree(tree, code_sets) for tree in forest["trees"][:count]]
    if weights:
        # An estimator's dart adds each leaf to the base score and takes that away again, which rounds it.
        bases = [0 if model is booster else total.start[slot] for slot in forest["tree_info"]]
        trees = [_weighted(tree, weights[place], bases[place]) for place, tree in enumerate(trees)]
    missing = _missing_value(model, stated_missing)
    if stated_missing is None and math.isnan(missing) and not inputs.from_frame and not inputs.is_sparse:
        _question_sparse_training(forest["trees"])
    categories = _categories(forest, inputs)
    ask = partial(_ask, model, missing, classes, total, categories)
    band = _band(missing, inputs.is_sparse, sum(len(tree.left) for tree in trees))
    slots = forest["tree_info"][:count]
    return Fitted(trees, total, classes, ask, slots, code_sets, categories, band=band)


def _booster(model: Any) -> Any:
    if isinstance(model, xgboost.Booster):
        return model
    if not model.__sklearn_is_fitted__():
        raise not_fitted(model)
    return model.get_booster()


def _forest(model: Any, learner: Json) -> tuple[Json, list[float]]:
    """The part of the dump that holds the trees, and dart's weight for each."""
    booster = learner["gradient_booster"]
    if booster["name"] == "gblinear":
        raise Inexact("XGBoost's gblinear booster is a linear model, with no trees; fit it with booster='gbtree'")
    if int(learner["learner_model_param"]["num_target"]) > 1:
        raise several_targets(model)
    forest = booster.get("gbtree", booster)["model"]
    if not forest["trees"]:
        raise not_fitted(model)
    if any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in forest["trees"]):
        raise Inexact("XGBoost's multi_output_tree is not supported; fit it with the default multi_strategy")
    return forest, booster.get("weight_drop", [])


def _tree_count(model: Any, forest: Json) -> int:
    """After early stopping an estimator predicts with its best rounds, but a Booster with all of them."""
    best, count = _booster(model).attr("best_iteration"), len(forest["trees"])
    best_count = count if best is None else int(forest["iteration_indptr"][int(best) + 1])
    if not isinstance(model, xgboost.Booster):
        return best_count
    if best_count < count:
        message = (
            f"this Booster stopped early, yet its predict uses all {count:,} trees, and so does rulec; "
            f"for the best rounds alone, give booster[:{int(best) + 1}]"
        )
        warnings.warn(message, RulecWarning, stacklevel=2)
    return count


def _adding_nothing(dump: Json, forest: Json) -> Any:
    """A Booster of one tree of zeros, through which XGBoost itself says how its base score and link round."""
    first = forest["trees"][0]
    tree = first | {"split_conditions": [0.0] * len(first["split_conditions"])}
    parameters = {"num_parallel_tree": "1", "num_trees": "1"}
    model = {"gbtree_model_param": parameters, "iteration_indptr": [0, 1], "tree_info": [0], "trees": [tree]}
    learner = dump["learner"] | {"gradient_booster": {"name": "gbtree", "model": model}}
    learner |= {"feature_names": [], "feature_types": []}
    return xgboost.Booster({"nthread": 1}, model_file=bytearray(json.dumps(dump | {"learner": learner}).encode()))


def _total(model: Any, learner: Json, stump: Any) -> tuple[Sum, tuple[Label, ...]]:
    objective = learner["objective"]["name"]
    start = tuple(stump.predict(_blank_rows(stump, 1), output_margin=True).ravel().tolist())
    classes = classes_of(model)
    if isinstance(model, xgboost.Booster) and objective.startswith(("binary:", "multi:")):
        classes = tuple(range(max(len(start), 2)))
    link = _LINKS.get(objective)
    if link is None or (not classes and link in (Link.NONE, Link.SOFTMAX)):
        raise Inexact(
            f"XGBoost's objective {objective!r} is not supported in a {type(model).__name__}; "
            "use binary:logistic or multi:softprob in a classifier, or a reg: objective in a regressor"
        )
    if not classes or len(start) > 1:
        return Sum(start, float32=True, link=link), classes

    def prediction(margins: NDArray[np.float64]) -> NDArray[Any]:
        finite = np.clip(margins, -1e30, 1e30).astype(np.float32)
        return np.asarray(stump.predict(_blank_rows(stump, len(margins), finite)))

    # A classifier's label is read off the float32 output, which is 0.5 for a while around a margin of 0.
    is_margin = isinstance(model, xgboost.Booster) and objective == "binary:logitraw"
    last = 0.0 if is_margin else float(np.float32(last_at_most(prediction, np.array([0.5]))[0]))
    link = link if link is Link.LOGISTIC else Link.NONE
    return Sum(start, float32=True, link=link, cutoff=Bound(last, closed=False)), classes


def _blank_rows(booster: Any, count: int, margins: NDArray[np.float32] | None = None) -> Any:
    return xgboost.DMatrix(np.zeros((count, booster.num_features())), base_margin=margins, nthread=1)


def _tree(tree: Json, code_sets: list[list[int]]) -> Nodes:
    numbers = np.array(tree["split_conditions"], np.float32).astype(np.float64)  # at a leaf, its value
    left, right = np.array(tree["left_children"], np.int32), np.array(tree["right_children"], np.int32)
    members = np.full(len(left), NUMERIC, np.int32)
    for node, start, size in zip(
        tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True
    ):
        members[node] = len(code_sets)
        code_sets.append(tree["categories"][start : start + size])
    by_set = members != NUMERIC  # listed codes go right, so these nodes change sides
    return Nodes(
        left=np.where(by_set, right, left),
        right=np.where(by_set, left, right),
        feature=np.where(left == LEAF, 0, tree["split_indices"]).astype(np.int32),
        threshold=below_as_float32(numbers),
        members=members,
        missing_left=np.array(tree["default_left"], np.bool_) != by_set,
        value=np.where(left == LEAF, numbers, 0.0)[:, None],
    )


def _weighted(tree: Nodes, weight: float, base: float) -> Nodes:
    value = (tree.value.astype(np.float32) + np.float32(base) - np.float32(base)) * np.float32(weight)
    return replace(tree, value=value.astype(np.float64))


def _missing_value(model: Any, stated: float | None) -> float:
    own = getattr(model, "missing", None)
    return float(stated if stated is not None else math.nan if own is None else own)


def _band(missing: float, is_sparse: bool, node_count: int) -> Band | None:
    every_node = np.ones(node_count, np.bool_)
    if math.isnan(missing):
        return Band(-math.ulp(0.0), 0.0, every_node) if is_sparse else None  # a sparse matrix leaves its zeros out
    if is_sparse and missing != 0:
        raise Inexact(
            f"the pipeline gives XGBoost a sparse matrix, so both 0 and {missing:g} mean missing; "
            "make it dense with sparse_threshold=0, and fit it again"
        )
    rounded = np.array([np.float32(missing)], np.float64)
    return Band(float(below_as_float32(rounded)[0]), float(at_most_as_float32(rounded)[0]), every_node)


def _question_sparse_training(trees: Sequence[Json]) -> None:
    """A dump does not say that zeros were left out of the training matrix, but its splits can betray it."""
    cuts: dict[int, set[float]] = {}
    met_missing = False
    for tree in trees:
        for node, child in enumerate(tree["left_children"]):
            if child != LEAF and not tree["split_type"][node]:
                cut = float(np.float32(tree["split_conditions"][node]))
                cuts.setdefault(tree["split_indices"][node], set()).add(cut)
                met_missing |= bool(tree["default_left"][node]) or cut == _PAST_ONE
    if any(0.0 in own for own in cuts.values()):  # cuts are values of the training data, so zeros were stored
        return
    if sum(own == {_PAST_ONE} for own in cuts.values()) > 1:  # dummies that are either 1 or missing
        raise RulecError(
            "this XGBoost model seems to have been trained on a sparse matrix, whose zeros it reads as missing, "
            f"and it does not record that; {_SPARSE_ADVICE}"
        )
    if met_missing:
        message = (
            "this XGBoost model met missing values, and does not record whether it was trained on a sparse matrix, "
            f"whose zeros it reads as missing; zeros are taken as numbers. To be sure, {_SPARSE_ADVICE}"
        )
        warnings.warn(message, RulecWarning, stacklevel=2)


def _categories(forest: Json, inputs: Inputs) -> dict[int, list[Any]]:
    stored = forest.get("cats", {}).get("enc", [])
    return {
        position: _names(entry, inputs, position) if "offsets" in entry else entry["values"]
        for position, entry in enumerate(stored)
        if entry["values"] or entry.get("offsets")
    }


def _names(entry: Json, inputs: Inputs, position: int) -> list[str]:
    """XGBoost counts characters where it means bytes, and so cuts short a list of names that are not ASCII."""
    stored, offsets = bytes(byte % 256 for byte in entry["values"]), entry["offsets"]
    if stored.isascii():
        return [stored[start:end].decode() for start, end in pairwise(offsets)]
    for column in inputs.examples([position]) or []:
        names = list(map(str, distinct_values(column)))
        lengths = ([len(name) for name in names], [len(name.encode()) for name in names])
        if "".join(names).encode().startswith(stored) and any([0, *accumulate(own)] == offsets for own in lengths):
            return names
    raise RulecError(
        f"XGBoost damages category names that are not ASCII, as in column {inputs.columns[position].raw.name!r}; "
        f"{HOW_TO_GIVE_ROWS}, with all of its categories"
    )


def _ask(
    model: Any, missing: float, classes: tuple[Label, ...], total: Sum, categories: dict[int, list[Any]], rows: Any
) -> ModelAnswers:
    # XGBoost refuses an unseen name. Casting to the training categories, as its users must, makes it missing.
    rows = with_columns(rows, {position: partial(_cast, known) for position, known in categories.items()})
    if isinstance(model, xgboost.Booster):
        rows = xgboost.DMatrix(rows, missing=missing, enable_categorical=True)
    else:
        model = copy.copy(model)
        model.missing = missing
    scores = model.predict(rows, output_margin=True, validate_features=False)
    predictions = model.predict(rows, validate_features=False)
    if not classes or not isinstance(model, xgboost.Booster):
        has_shares = classes and total.link is not Link.NONE
        return ModelAnswers(
            predictions, scores, model.predict_proba(rows, validate_features=False) if has_shares else None
        )
    if total.link is Link.LOGISTIC:
        return ModelAnswers(predictions > 0.5, scores, np.column_stack([1 - predictions, predictions]))
    if predictions.ndim == 2:
        return ModelAnswers(predictions.argmax(axis=1), scores, predictions)
    return ModelAnswers(predictions > 0 if total.cutoff else predictions, scores)


def _cast(categories: list[Any], column: "pd.Series[Any]") -> Any:
    known = pd.Index(categories)
    return pd.Categorical.from_codes(known.get_indexer(pd.Index(column)), known)

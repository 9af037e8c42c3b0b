"""XGBoost, read from its JSON dump."""

import copy
import json
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pandas as pd
import xgboost
from numpy.typing import NDArray

from rulec.ensembles.ensemble import LEAF, NUMERIC, Nodes
from rulec.ensembles.introspection import classes_of, not_fitted, several_targets
from rulec.ensembles.sample import HOW_TO_GIVE_ROWS, InputSchema, distinct_values, holds_categories
from rulec.ensembles.thresholds import at_most_as_float32, below_as_float32, last_at_most
from rulec.importers.columns import Inexact, Inputs
from rulec.importers.fitted import Fitted, MissingBand, ModelAnswers
from rulec.importers.integrity import damaged, xgboost_fault
from rulec.importers.offsets import xgboost_offsets
from rulec.tables.frames import as_table
from rulec.tables.screening import apparent_codes, warn_of_spellings
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Bound, Label, Link, Sum

_LINKS = {
    **dict.fromkeys(["reg:squarederror", "reg:squaredlogerror", "reg:pseudohubererror"], Link.IDENTITY),
    **dict.fromkeys(["reg:absoluteerror", "reg:quantileerror", "reg:expectileerror"], Link.IDENTITY),
    **dict.fromkeys(["rank:pairwise", "rank:ndcg", "rank:map"], Link.IDENTITY),
    **dict.fromkeys(["count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft"], Link.EXP),
    **dict.fromkeys(["binary:logistic", "reg:logistic"], Link.LOGISTIC),
    **dict.fromkeys(["binary:logitraw", "binary:hinge"], Link.NONE),
    **dict.fromkeys(["multi:softprob", "multi:softmax"], Link.SOFTMAX),
}
_PAST_ONE = float(np.float32(2.00001))  # where XGBoost cuts a column whose every stored value is 1
_SPARSE_ADVICE = "give xgboost_missing=0 (--xgboost-missing 0) if it was, or nan if it was not"

Json = dict[str, Any]
Categories = dict[int, list[Any]]


def header(model: Any) -> InputSchema:
    booster = _booster(model)
    return InputSchema(booster.num_features(), booster.feature_names)


def read(model: Any, inputs: Inputs, stated_missing: float | None = None) -> Fitted:
    """`stated_missing` is the value that the user says meant missing: only an old dump records it."""
    booster = _booster(model)
    dump = json.loads(booster.save_raw("json"))
    if how := xgboost_fault(dump):
        raise damaged(how)
    forest, weights = _forest(model, dump["learner"])
    count = _tree_count(model, forest, dump["learner"])
    stump = _adding_nothing(dump, forest)
    total, classes = _total(model, dump["learner"], stump)
    code_sets: list[list[int]] = []
    trees = [_tree(tree, code_sets) for tree in forest["trees"][:count]]
    slots = forest["tree_info"][:count]
    if weights:
        # An estimator's old dart adds each leaf to the base score and takes that away again, which rounds it.
        is_rounded = model is not booster and dump["learner"]["gradient_booster"]["name"] == "dart"
        bases = [total.start[slot] if is_rounded else 0 for slot in slots]
        trees = [_weighted(tree, weights[place], bases[place]) for place, tree in enumerate(trees)]
    missing = _missing_value(model, stated_missing)
    categories, converters = _categories(booster, forest, inputs)
    notes: tuple[str, ...] = ()
    if stated_missing is None and math.isnan(missing):
        is_sparse = _may_have_been_sparse(booster, inputs)
        has_no_record = getattr(model, "missing", None) is None
        if has_no_record or is_sparse:
            _refuse_hidden_codes(trees, inputs, has_no_record, is_sparse)
        notes = (_assume_dense(forest["trees"]),) if is_sparse else ()
    if model is not booster:
        model = copy.copy(model)
        model.missing = missing
    band = _band(missing, inputs.is_sparse, sum(len(tree.left) for tree in trees))
    ask = partial(_ask, model, missing, classes, total)
    fitted = Fitted(trees, total, classes, ask, slots, code_sets, categories, band=band, notes=notes)
    fitted = replace(fitted, offsets=xgboost_offsets(dump["learner"], forest["trees"], total))
    return replace(fitted, estimator=model, converters=converters, probability=partial(_output, stump))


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
        raise Inexact("XGBoost's gblinear booster is not read; fit it with booster='gbtree', or use a scikit-learn GLM")
    if int(learner["learner_model_param"]["num_target"]) > 1:
        raise several_targets(model)
    forest = booster.get("gbtree", booster)["model"]
    if not forest["trees"]:
        raise not_fitted(model)
    if any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in forest["trees"]):
        raise Inexact("XGBoost's multi_output_tree is not supported; fit it with the default multi_strategy")
    return forest, booster.get("weight_drop") or forest.get("weight_drop", [])


def _tree_count(model: Any, forest: Json, learner: Json) -> int:
    """After early stopping an estimator predicts with its best rounds, but a Booster with all of them."""
    best = _booster(model).attr("best_iteration")
    count = len(forest["trees"])
    scores = max(int(learner["learner_model_param"]["num_class"]), 1)
    per_round = scores * int(forest["gbtree_model_param"]["num_parallel_tree"])
    best_count = count if best is None else min((int(best) + 1) * per_round, count)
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
    tree: Json = {name: part[: 0 if "categories" in name else 1] for name, part in first.items() if type(part) is list}
    tree |= {"id": 0, "left_children": [LEAF], "right_children": [LEAF], "split_conditions": [0.0], "split_type": [0]}
    tree["tree_param"] = first["tree_param"] | {"num_nodes": "1", "num_deleted": "0"}
    parameters = forest["gbtree_model_param"] | {"num_parallel_tree": "1", "num_trees": "1"}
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
            "use one such as binary:logistic or multi:softprob in a classifier, or reg:squarederror in a regressor"
        )
    if not classes or len(start) > 1:
        return Sum(start, float32=True, link=link), classes
    # A classifier's label is read off the float32 output, which is 0.5 for a while around a margin of 0.
    is_margin = isinstance(model, xgboost.Booster) and objective == "binary:logitraw"
    last = 0.0 if is_margin else float(np.float32(last_at_most(partial(_output, stump), np.array([0.5]))[0]))
    link = link if link is Link.LOGISTIC else Link.NONE
    return Sum(start, float32=True, link=link, cutoff=Bound(last, closed=False)), classes


def _output(stump: Any, margins: NDArray[np.float64]) -> NDArray[Any]:
    finite = np.clip(margins, -1e30, 1e30).astype(np.float32)
    return np.asarray(stump.predict(_blank_rows(stump, len(margins), finite)))


def _blank_rows(booster: Any, count: int, margins: NDArray[np.float32] | None = None) -> Any:
    return xgboost.DMatrix(np.zeros((count, booster.num_features())), base_margin=margins, nthread=1)


def _tree(tree: Json, code_sets: list[list[int]]) -> Nodes:
    numbers = np.array(tree["split_conditions"], np.float32).astype(np.float64)  # at a leaf, its value
    left, right = np.array(tree["left_children"], np.int32), np.array(tree["right_children"], np.int32)
    members = np.full(len(left), NUMERIC, np.int32)
    for node, codes in _listed_codes(tree):
        members[node] = len(code_sets)
        code_sets.append(codes)
    by_set = members != NUMERIC  # listed codes go right, so these nodes change sides
    return Nodes(
        left=np.where(by_set, right, left),
        right=np.where(by_set, left, right),
        feature=np.where(left == LEAF, 0, tree["split_indices"]).astype(np.int32),
        threshold=below_as_float32(numbers),
        members=members,
        missing_left=np.array(tree["default_left"], np.bool_) != by_set,
        value=np.where(left == LEAF, numbers, 0.0)[:, None],
        cover=np.array(tree["sum_hessian"], np.float64),
    )


def _listed_codes(tree: Json) -> Iterator[tuple[int, list[int]]]:
    """Each split by a set, with the codes that go right."""
    for node, start, size in zip(*(tree[f"categories_{part}"] for part in ("nodes", "segments", "sizes")), strict=True):
        yield node, tree["categories"][start : start + size]


def _weighted(tree: Nodes, weight: float, base: float) -> Nodes:
    value = (tree.value.astype(np.float32) + np.float32(base) - np.float32(base)) * np.float32(weight)
    return replace(tree, value=value.astype(np.float64))


def _missing_value(model: Any, stated: float | None) -> float:
    recorded = getattr(model, "missing", None)
    if isinstance(model, xgboost.Booster):
        recorded = json.loads(model.attr("scikit_learn") or "{}").get("missing")
    return float(stated if stated is not None else math.nan if recorded is None else recorded)


def _band(missing: float, is_sparse: bool, node_count: int) -> MissingBand | None:
    every_node = np.ones(node_count, np.bool_)
    if math.isnan(missing):
        # A sparse matrix leaves its zeros out.
        return MissingBand(-math.ulp(0.0), 0.0, every_node) if is_sparse else None
    if is_sparse and missing != 0:
        raise Inexact(
            f"the pipeline gives XGBoost a sparse matrix, so both 0 and {missing:g} mean missing; "
            "make it dense with sparse_threshold=0, and fit it again"
        )
    rounded = np.array([np.float32(missing)], np.float64)
    return MissingBand(float(below_as_float32(rounded)[0]), float(at_most_as_float32(rounded)[0]), every_node)


def _may_have_been_sparse(booster: Any, inputs: Inputs) -> bool:
    """A data frame leaves types in the Booster, and a step that moves zero cannot have taken a sparse matrix."""
    if not inputs.is_transformed:
        return not (booster.feature_names and booster.feature_types)
    numeric = (column for column in inputs.columns if not column.raw.is_categorical)
    return not inputs.from_frame and not inputs.is_sparse and any(column(np.zeros(1))[0] == 0 for column in numeric)


def _refuse_hidden_codes(trees: Sequence[Nodes], inputs: Inputs, has_no_record: bool, may_be_sparse: bool) -> None:
    """Refuse a value that may have meant missing: it stands out, and the trees would send it another way."""
    splits = [(tree, (tree.left != LEAF) & (tree.members == NUMERIC)) for tree in trees]
    features, thresholds, missing_left = (
        np.concatenate([getattr(tree, part)[inner] for tree, inner in splits])
        for part in ("feature", "threshold", "missing_left")
    )
    used = [position for position in np.unique(features).tolist() if not inputs.columns[position].steps]
    if not used or (examples := inputs.examples(used)) is None:
        return
    columns = {
        at: cells.to_numpy(np.float64, na_value=np.nan)
        for at, cells in zip(used, examples, strict=True)
        if cells.dtype.kind in "iuf"
    }
    if any(np.isnan(values).any() for values in columns.values()):
        may_be_sparse = False
    for position, values in columns.items():
        here = features == position
        codes = apparent_codes(values) if has_no_record else []
        # Without missing values in training, all splits send them the same way.
        if may_be_sparse and len(set(missing_left[here].tolist())) > 1 and (values == 0).any():
            codes.append(0.0)
        for code in codes:
            if (missing_left != (code <= thresholds))[here].any():
                raise RulecError(
                    f"column {inputs.columns[position].raw.name!r} holds {code:g}, and this XGBoost model does not "
                    f"record whether that meant missing in training{', as in a sparse matrix' * (code == 0)}; give "
                    f"xgboost_missing={code:g} (--xgboost-missing {code:g}) if it did, or nan if it was a number"
                )


def _assume_dense(trees: Sequence[Json]) -> str:
    """A dump does not say that zeros were left out of the training matrix, though its splits can betray it."""
    cuts: dict[int, set[float]] = {}
    for tree in trees:
        for node, child in enumerate(tree["left_children"]):
            if child != LEAF and not tree["split_type"][node]:
                cut = float(np.float32(tree["split_conditions"][node]))
                cuts.setdefault(tree["split_indices"][node], set()).add(cut)
    has_zeros = any(0.0 in found for found in cuts.values())  # cuts are mostly values of the training data
    if not has_zeros and sum(found == {_PAST_ONE} for found in cuts.values()) > 1:  # dummies that are 1 or missing
        raise RulecError(
            "this XGBoost model seems to have been trained on a sparse matrix, whose zeros it reads as missing, "
            f"and it does not record that; {_SPARSE_ADVICE}"
        )
    message = (
        "this XGBoost model does not record whether it was trained on a sparse matrix, whose zeros it reads as "
        f"missing; zeros are taken as numbers. To be sure, {_SPARSE_ADVICE}"
    )
    warnings.warn(message, RulecWarning, stacklevel=2)
    return "Zeros are taken as numbers. If the model was trained on a sparse matrix, it reads them as missing."


def _ask(model: Any, missing: float, classes: tuple[Label, ...], total: Sum, rows: Any) -> ModelAnswers:
    if isinstance(model, xgboost.Booster):
        rows = xgboost.DMatrix(rows, missing=missing, enable_categorical=True)
    scores = model.predict(rows, output_margin=True, validate_features=False)
    predictions = model.predict(rows, validate_features=False)
    if not classes or not isinstance(model, xgboost.Booster):
        has_shares = classes and total.link is not Link.NONE
        shares = model.predict_proba(rows, validate_features=False) if has_shares else None
        # Under a softmax of two classes, the estimator flags each class in a column of its own.
        return ModelAnswers(predictions.argmax(axis=1) if predictions.ndim == 2 else predictions, scores, shares)
    if total.link is Link.LOGISTIC:
        return ModelAnswers(predictions > 0.5, scores, np.column_stack([1 - predictions, predictions]))
    if predictions.ndim == 2:
        return ModelAnswers(predictions.argmax(axis=1), scores, predictions)
    return ModelAnswers(predictions > 0 if total.cutoff else predictions, scores)


def _categories(booster: Any, forest: Json, inputs: Inputs) -> tuple[Categories, dict[int, Callable[[Any], Any]]]:
    """The categories of some columns, and for each what turns its values into the form that the model takes."""
    stored = {
        position: _names(entry, inputs, position) if "offsets" in entry else entry["values"]
        for position, entry in enumerate(forest.get("cats", {}).get("enc", []))
        if entry["values"] or entry.get("offsets")
    }
    if stored or not booster.feature_names:  # a model without names was fitted on an array, which holds the codes
        return stored, {position: partial(_cast, known) for position, known in stored.items()}
    found = _of_sample(booster, forest, inputs)
    return found, {position: partial(_coded, known) for position, known in found.items()}


def _names(entry: Json, inputs: Inputs, position: int) -> list[str]:
    """XGBoost counts characters where it means bytes, and so cuts short a list of names that are not ASCII."""
    stored = bytes(byte % 256 for byte in entry["values"])
    offsets = entry["offsets"]
    if stored.isascii():
        return [stored[start:end].decode() for start, end in pairwise(offsets)]
    for column in inputs.examples([position]) or []:
        names = list(map(str, distinct_values(column)))
        lengths = ([len(name) for name in names], [len(name.encode()) for name in names])
        if "".join(names).encode().startswith(stored) and any([0, *accumulate(sizes)] == offsets for sizes in lengths):
            return names
    raise RulecError(
        f"XGBoost damages category names that are not ASCII, as in column {inputs.columns[position].raw.name!r}; "
        f"{HOW_TO_GIVE_ROWS}, with all of its categories"
    )


def _of_sample(booster: Any, forest: Json, inputs: Inputs) -> Categories:
    """An older model knows a category only by its place among those of the training frame's column."""
    highest: dict[int, int] = {}
    for tree in forest["trees"]:
        for node, codes in _listed_codes(tree):
            position = tree["split_indices"][node]
            highest[position] = max([highest.get(position, -1), *codes])
    found: Categories = {}
    for position, kind in enumerate(booster.feature_types or ()):
        if kind != "c" or inputs.columns[position].is_encoded:
            continue
        name = inputs.columns[position].raw.name
        column = next(iter(inputs.examples([position]) or []), None)
        lack = f"this XGBoost model keeps only codes for the categories of column {name!r}, as any before 3.1 does"
        if column is None or not column.notna().any():
            raise RulecError(f"{lack}; {HOW_TO_GIVE_ROWS}, with all of its categories")
        known = found[position] = distinct_values(column)
        is_typed = inputs.sample is not None and not inputs.sample.is_from_file
        if is_typed and not holds_categories(column) and known != list(range(len(known))):
            raise RulecError(
                f"{lack}, and your column holds numbers, which may be codes or values; give it pandas' type for "
                "categories, as in training (for codes, pd.Categorical(column, range(count)))"
            )
        if not is_typed and holds_categories(column):  # a spelling of missing would shift the codes after it
            warn_of_spellings(as_table({name: column}))
        if highest.get(position, -1) >= len(known):
            raise RulecError(f"{lack}; it has at least {highest[position] + 1}, but your rows have {len(known)}")
    if found:
        listed = ", ".join(repr(inputs.columns[position].raw.name) for position in found)
        message = (
            f"this XGBoost model does not name the categories of {listed}, so they are taken from your rows, in their "
            "declared or else their sorted order; they must be just those of the training rows, in the same order"
        )
        warnings.warn(message, RulecWarning, stacklevel=2)
    return found


def _cast(categories: list[Any], column: "pd.Series[Any]") -> Any:
    """XGBoost refuses an unseen name. Casting to the training categories, as its users must, makes it missing."""
    known = pd.Index(categories)
    return pd.Categorical.from_codes(known.get_indexer(pd.Index(column)), known)


def _coded(categories: list[Any], column: "pd.Series[Any]") -> Any:
    codes = _cast(categories, column).codes
    return np.where(codes < 0, np.nan, codes)

"""CatBoost, read from its JSON dump."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import catboost
import numpy as np
import pandas as pd

from rulec.ensembles.ensemble import LEAF, NUMERIC, Nodes
from rulec.ensembles.introspection import classes_of, not_fitted, plain_labels, several_targets
from rulec.ensembles.sample import HOW_TO_GIVE_ROWS, InputSchema, distinct_values
from rulec.ensembles.thresholds import at_most_as_float32
from rulec.importers.columns import Inexact, Inputs
from rulec.importers.fitted import Fitted, ModelAnswers, Offsets
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Bound, Label, Link, Sum

_CLASS_LINKS = {
    "Logloss": Link.LOGISTIC,
    "CrossEntropy": Link.LOGISTIC,
    "Focal": Link.LOGISTIC,
    "MultiClass": Link.SOFTMAX,
    "MultiClassOneVsAll": Link.LOGISTIC,
}
_NAMES_KEY = "rulec_category_names"
_HASHES = 2**32  # a split holds a signed hash, and the list of names an unsigned one

Json = dict[str, Any]


def load_json(path: Path, dump: Json) -> Any:
    """A dump that was saved with its pool names the categories; CatBoost drops the names when it loads one."""
    model = catboost.CatBoost().load_model(str(path), format="json")
    model.get_metadata()[_NAMES_KEY] = json.dumps(_names_by_hash(dump))
    return model


def header(model: Any) -> InputSchema:
    if not model.is_fitted():
        raise not_fitted(model)
    names = model.feature_names_
    return InputSchema(len(names), None if names == list(map(str, range(len(names)))) else names)


def read(model: Any, inputs: Inputs) -> Fitted:
    if model.get_text_feature_indices() or model.get_embedding_feature_indices():
        raise Inexact("CatBoost's text and embedding features cannot be written as rules; fit it without them")
    dump = _dump(model)
    if dump["features_info"].get("ctrs"):
        raise Inexact(
            "this CatBoost model splits on target statistics of its categories, which are not tests of sets; "
            "fit it with one_hot_max_size at least the number of categories in any column"
        )
    total, classes = _total(model, dump)
    splits = _Splits(dump["features_info"])
    trees = [_symmetric_tree(tree, splits) for tree in dump.get("oblivious_trees", [])]
    trees += [_nested_tree(tree, splits, len(total.start)) for tree in dump.get("trees", [])]
    categories = _categories(model, splits.hashes, inputs)

    def ask(rows: Any) -> ModelAnswers:
        rows = rows.set_axis(model.feature_names_, axis="columns") if isinstance(rows, pd.DataFrame) else rows
        scores = model.predict(rows, prediction_type="RawFormulaVal")
        if classes:
            labels, shares = (model.predict(rows, prediction_type=kind) for kind in ("Class", "Probability"))
            return ModelAnswers(labels, scores, shares)
        is_generic = type(model) is catboost.CatBoost and total.link is Link.EXP
        return ModelAnswers(model.predict(rows, **({"prediction_type": "Exponent"} if is_generic else {})), scores)

    code_sets = [[code] for code in range(max(map(len, splits.hashes.values()), default=0))]
    fitted = Fitted(trees, total, classes, ask, None, code_sets, categories, unseen_code=-1, estimator=model)
    return replace(
        fitted,
        offsets=Offsets(are_taken=True),
        takes_missing_categories=False,
        converters=dict.fromkeys(categories, _as_text),
    )


def _dump(model: Any, pool: Any = None) -> Json:
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        model.save_model(str(path), format="json", pool=pool)
        return dict(json.loads(path.read_bytes()))


def _total(model: Any, dump: Json) -> tuple[Sum, tuple[Label, ...]]:
    scale, bias = dump["scale_and_bias"]
    loss = dump["model_info"].get("params", {}).get("loss_function", {}).get("type")
    classes = classes_of(model)
    if not classes and loss in _CLASS_LINKS:
        classes = tuple(range(max(len(bias), 2)))
    if loss not in _CLASS_LINKS and len(bias) > 1:
        raise several_targets(model)
    if classes:
        link = _CLASS_LINKS.get(loss, Link.LOGISTIC)
    else:
        link = Link.EXP if loss in ("Poisson", "Tweedie") else Link.IDENTITY
    cutoff = None
    if classes and len(bias) == 1:
        share = float(model.get_metadata().get("binclass_probability_threshold", 0.5))
        cutoff = Bound(-math.log(1 / share - 1) + 0.0, closed=False)
    start = (0.0,) * len(bias)
    return Sum(start, scale=float(scale), bias=tuple(map(float, bias)), link=link, cutoff=cutoff), classes


class _Splits:
    """Turns the dump's splits into nodes. The code of a category is the position of its hash in `hashes`."""

    def __init__(self, features: Json) -> None:
        self._numbers = features.get("float_features", [])
        self._categorical = features.get("categorical_features", [])
        self.hashes = {entry["flat_feature_index"]: entry.get("values", []) for entry in self._categorical}

    def node(self, split: Json, if_false: int, if_true: int) -> tuple[int, int, int, float, int, bool]:
        """A node's children, feature, border, set and side for missing values."""
        if split["split_type"] == "OneHotFeature":
            column = self._categorical[split["cat_feature_index"]]["flat_feature_index"]
            return if_true, if_false, column, 0.0, self.hashes[column].index(split["value"]), False
        entry = self._numbers[split["float_feature_index"]]
        missing_left = entry["nan_value_treatment"] != "AsTrue"
        return if_false, if_true, entry["flat_feature_index"], split["border"], NUMERIC, missing_left


_LEAF_NODE = (LEAF, LEAF, 0, 0.0, NUMERIC, False)


def _nodes(rows: Sequence[tuple[Any, ...]], value: Any, cover: Any) -> Nodes:
    left, right, feature, border, members, missing_left = zip(*rows, strict=True)
    return Nodes(
        left=np.array(left, np.int32),
        right=np.array(right, np.int32),
        feature=np.array(feature, np.int32),
        threshold=at_most_as_float32(np.array(border, np.float32).astype(np.float64)),
        members=np.array(members, np.int32),
        missing_left=np.array(missing_left, np.bool_),
        value=np.asarray(value, np.float64),
        cover=np.asarray(cover, np.float64),
    )


def _symmetric_tree(tree: Json, splits: _Splits) -> Nodes:
    """Split d gives bit d of the leaf's number, so with the last split at the root the leaves come in order."""
    levels = (tree["splits"] or [])[::-1]
    inner = 2 ** len(levels) - 1
    leaves = np.reshape(tree["leaf_values"], (inner + 1, -1))
    rows = [splits.node(levels[(node + 1).bit_length() - 1], 2 * node + 1, 2 * node + 2) for node in range(inner)]
    covers = tree.get("leaf_weights") or [np.nan] * len(leaves)
    return _nodes(rows + [_LEAF_NODE] * len(leaves), np.pad(leaves, ((inner, 0), (0, 0))), [0] * inner + covers)


def _nested_tree(root: Json, splits: _Splits, width: int) -> Nodes:
    queue = [root]
    rows = []
    values = []
    for node in queue:
        values.append(np.broadcast_to(node.get("value", 0.0), width))
        if "split" in node:
            rows.append(splits.node(node["split"], len(queue), len(queue) + 1))
            queue += [node["left"], node["right"]]
        else:
            rows.append(_LEAF_NODE)
    return _nodes(rows, values, [node.get("weight", np.nan) for node in queue])


def _categories(model: Any, hashes: dict[int, list[int]], inputs: Inputs) -> dict[int, list[Any]]:
    """The model holds only hashes. Names come from a dump that was saved with its pool, or from the user's rows."""
    if not hashes:
        return {}
    saved = {int(key): name for key, name in json.loads(model.get_metadata().get(_NAMES_KEY, "{}")).items()}
    examples = dict(zip(hashes, inputs.examples(hashes) or [], strict=False))
    values = {
        position: plain_labels(distinct_values(column), "CatBoost's categories")
        for position, column in examples.items()
    }
    names = saved | _hashed(model, {str(value) for found in values.values() for value in found})
    categories = {}
    for position, numbers in hashes.items():
        if any(number % _HASHES not in names for number in numbers):
            raise RulecError(
                f"CatBoost keeps only hashes of the categories of column {inputs.columns[position].raw.name!r}; "
                f"{HOW_TO_GIVE_ROWS}, with all of its categories, or save it with format='json' and pool="
            )
        categories[position] = _typed([names[number % _HASHES] for number in numbers], values.get(position))
    return categories


def _typed(names: list[str], found: list[Label] | None) -> list[Any]:
    """CatBoost hashes 3 and "3" alike. The user's rows say which is meant; without any, digits are integers."""
    are_integers = all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", name) for name in names)
    if found:
        by_text = {str(value): value for value in found}
        unsplit = [value for text, value in by_text.items() if text not in names]
        return [by_text.get(name, int(name) if type(found[0]) is int else name) for name in names] + unsplit
    return list(map(int, names)) if are_integers else names


def _hashed(model: Any, texts: set[str]) -> dict[int, str]:
    """CatBoost shows its hash of a text only in a dump that is saved with a pool that holds the text."""
    if not texts:
        return {}
    categorical = model.get_cat_feature_indices()
    columns = {name: sorted(texts) if place in categorical else 0.0 for place, name in enumerate(model.feature_names_)}
    return _names_by_hash(_dump(model, catboost.Pool(pd.DataFrame(columns), cat_features=categorical)))


def _names_by_hash(dump: Json) -> dict[int, str]:
    return {entry["hash"] % _HASHES: entry["value"] for entry in dump["features_info"].get("cat_features_hash", [])}


def _as_text(column: "pd.Series[Any]") -> Any:
    return pd.Series([str(int(value) if isinstance(value, float) else value) for value in column], dtype=object)

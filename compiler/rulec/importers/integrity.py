"""Check trees before a library follows them. The libraries trust their files, and read or write out of bounds.

That need not crash at once, so a file that passed its trial load is still looked at here before this process loads it.
"""

import re
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rulec.ensembles.ensemble import LEAF, NUMERIC, Nodes
from rulec_runtime.errors import RulecError

_ASTRAY = "has a split that leads nowhere, or back to itself"
_PER_SPLIT = "left_child", "right_child", "split_feature", "threshold", "decision_type"


def damaged(how: str) -> RulecError:
    return RulecError(f"this model is damaged: {how}; save it again")


def require_whole(trees: Sequence[Nodes], column_count: int, set_count: int) -> None:
    for number, tree in enumerate(trees, 1):
        is_whole = _is_tree(tree.left, tree.right, tree.feature, column_count)
        if not (is_whole and _within(tree.members[tree.left != LEAF] - NUMERIC, set_count + 1)):
            raise damaged(f"tree {number:,} {_ASTRAY}")


def xgboost_fault(dump: dict[str, Any]) -> str | None:
    sizes = dump["learner"]["learner_model_param"]
    booster = dump["learner"]["gradient_booster"]
    forest = booster.get("gbtree", booster)["model"]
    if not _within(forest.get("tree_info", []), max(int(sizes["num_class"]), int(sizes["num_target"]), 1)):
        return "a tree adds to a class that the model does not have"
    rounds = forest.get("iteration_indptr", [])
    if not _within([*rounds, *np.diff(rounds)], len(forest.get("trees", [])) + 1):
        return "its rounds do not match its trees"
    if not _is_category_table(forest.get("cats", {})):
        return "its lists of categories do not fit together"
    for number, tree in enumerate(forest.get("trees", []), 1):
        left, right, feature = (np.array(tree[name]) for name in ("left_children", "right_children", "split_indices"))
        if not (_is_tree(left, right, feature, int(sizes["num_feature"])) and _within(tree["parents"][1:], len(left))):
            return f"tree {number:,} {_ASTRAY}"
    return None


def _is_category_table(table: dict[str, Any]) -> bool:
    sizes = []
    for column in table.get("enc", []):
        ends, length = column.get("offsets"), len(column["values"])  # names are cut out of one run of bytes
        if ends and not _within([*ends, *np.diff(ends)], length + 1):
            return False
        sizes.append(length if ends is None else len(ends[1:]))
    if not sum(sizes):
        return True
    starts = table["feature_segments"]
    order = table["sorted_idx"]
    return starts == [0, *accumulate(sizes)] and all(
        sorted(order[start : start + size]) == list(range(size)) for start, size in zip(starts, sizes, strict=False)
    )


def lightgbm_fields(text: str) -> list[dict[str, str]]:
    """The settings of a text model, and then each tree."""
    blocks = text.partition("\nend of trees\n")[0].split("\nTree=")
    return [{name: value for name, _, value in (line.partition("=") for line in block.split("\n"))} for block in blocks]


def lightgbm_fault(text: str) -> str | None:
    settings, *trees = lightgbm_fields(text)
    per_round = int(settings.get("num_tree_per_iteration", settings["num_class"]))
    stated = [settings["num_class"], *re.findall(r"num_class:(\S+)", settings.get("objective", ""))]
    if per_round < 1 or set(map(int, stated)) != {per_round} or len(trees) % per_round:
        return "its trees do not match its number of classes"
    for number, tree in enumerate(trees, 1):
        if not _is_lightgbm_tree(tree, int(settings["max_feature_idx"]) + 1):
            return f"tree {number:,} {_ASTRAY}"
    return None


def _is_lightgbm_tree(tree: dict[str, str], column_count: int) -> bool:
    def numbers(name: str) -> NDArray[np.float64]:
        return np.array(tree.get(name, "").split(), np.float64)

    leaves = int(tree["num_leaves"])
    terms, sizes = numbers("leaf_features"), numbers("num_features")  # of linear leaves
    if len(numbers("leaf_value")) != leaves or not _within(terms, column_count) or np.abs(sizes).sum() != len(terms):
        return False
    if leaves == 1:
        return True
    left, right, feature, threshold, decision = arrays = list(map(numbers, _PER_SPLIT))
    if any(len(array) != leaves - 1 for array in arrays):
        return False
    ends = numbers("cat_boundaries")
    sets = threshold[decision % 2 == 1]
    children = np.sort(np.append(left, right))  # a leaf is numbered from -1 down
    return (
        np.array_equal(children, np.delete(np.arange(-leaves, leaves - 1), leaves))
        and _within(feature, column_count)
        and len(ends[1:]) == int(tree.get("num_cat", 0))
        and _within(sets, len(ends) - 1)
        and _within(np.append(ends, np.diff(ends)), len(numbers("cat_threshold")) + 1)
    )


def _is_tree(left: NDArray[Any], right: NDArray[Any], feature: NDArray[Any], column_count: int) -> bool:
    """If no node has two parents and the root has none, every path from the root ends."""
    splits = left != LEAF
    children = np.sort(np.append(left[splits], right[splits]))
    return bool((np.diff(children, prepend=0, append=len(left)) > 0).all()) and _within(feature[splits], column_count)


def _within(positions: ArrayLike, count: int) -> bool:
    array = np.asarray(positions)
    return bool(((array >= 0) & (array < count)).all())

"""A tree ensemble over raw columns, in one form whatever library fitted it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.base.jit import kernel
from rulec.tables.table import Levels, Table
from rulec_runtime.ir import Feature, Link, Sum, Target
from rulec_runtime.scores import class_codes, final_scores, linked, probabilities_of
from rulec_runtime.threads import in_threads

LEAF = -1
NUMERIC = -1


@dataclass(frozen=True)
class Nodes:
    """One entry per node; a leaf has `left == LEAF`.

    A missing value goes left if `missing_left`. Any other goes left if it is at most `threshold` (a double,
    perhaps infinite) or, where `members` is not NUMERIC, if row `members` of `Ensemble.sets` holds its level.
    `value` has a row per node: at a leaf, what it adds to the scores. A leaf's `cover` is the training weight that
    reached it, as its library's Shapley values count that, or NaN.
    """

    left: NDArray[np.int32]
    right: NDArray[np.int32]
    feature: NDArray[np.int32]
    threshold: NDArray[np.float64]
    members: NDArray[np.int32]
    missing_left: NDArray[np.bool_]
    value: NDArray[np.float64]
    cover: NDArray[np.float64]


@dataclass(frozen=True)
class Ensemble:
    """Trees whose leaves add up as `total` says. Tree t starts at node `roots[t]` and adds from score `slots[t]` on.

    `sets` has a column per level, and at least one more: every column past a feature's levels stands for
    an unseen category.
    """

    name: str
    features: tuple[Feature, ...]
    levels: Levels
    target: Target
    total: Sum
    nodes: Nodes
    roots: NDArray[np.int32]
    slots: NDArray[np.int32]
    sets: NDArray[np.bool_]

    @property
    def has_probabilities(self) -> bool:
        return bool(self.target.classes) and self.total.link is not Link.NONE

    def scores(self, table: Table) -> NDArray[np.float64]:
        """Raw scores. The table has this ensemble's features, and levels that start with its levels."""
        nodes = self.nodes
        precision = np.float32 if self.total.float32 else np.float64
        sums = np.tile(np.array(self.total.start, precision), (table.row_count, 1))
        arrays = (nodes.left, nodes.right, nodes.feature, nodes.threshold, nodes.members, nodes.missing_left)
        leaves = nodes.value.astype(precision, copy=False)

        def add(rows: slice) -> None:
            values = np.ascontiguousarray(table.values[:, rows].T)
            _add_leaves(values, *arrays, self.sets, self.roots, self.slots, leaves, sums[rows])

        in_threads(add, table.row_count, 20 * len(self.roots))
        return final_scores(self.total, sums.astype(np.float64))

    def predict(self, table: Table) -> NDArray[Any]:
        """Positions in `target.classes`, or the numbers of a regression."""
        scores = self.scores(table)
        return class_codes(self.total, scores) if self.target.classes else linked(self.total, scores)[:, 0]

    def probabilities(self, table: Table) -> NDArray[np.float64] | None:
        return probabilities_of(self.total, self.scores(table)) if self.has_probabilities else None


def join_trees(trees: Sequence[Nodes]) -> tuple[Nodes, NDArray[np.int32]]:
    """Trees that each number their nodes from 0, root first, as one array of nodes and their roots."""
    sizes = [len(tree.left) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]]).astype(np.int32)
    joined = {part.name: np.concatenate([getattr(tree, part.name) for tree in trees]) for part in fields(Nodes)}
    shift = np.repeat(roots, sizes) * (joined["left"] != LEAF)
    joined["left"] += shift
    joined["right"] += shift
    return Nodes(**joined), roots


@kernel
def _add_leaves(
    rows: NDArray[np.float64],
    left: NDArray[np.int32],
    right: NDArray[np.int32],
    feature: NDArray[np.int32],
    threshold: NDArray[np.float64],
    members: NDArray[np.int32],
    missing_left: NDArray[np.bool_],
    sets: NDArray[np.bool_],
    roots: NDArray[np.int32],
    slots: NDArray[np.int32],
    leaves: NDArray[Any],
    sums: NDArray[Any],
) -> None:
    for tree in range(len(roots)):
        for row in range(len(rows)):
            node = roots[tree]
            while left[node] != LEAF:
                value = rows[row, feature[node]]
                if np.isnan(value):
                    goes_left = missing_left[node]
                elif members[node] == NUMERIC:
                    goes_left = value <= threshold[node]
                else:
                    goes_left = sets[members[node], min(int(value), sets.shape[1] - 1)]
                node = left[node] if goes_left else right[node]
            for score in range(leaves.shape[1]):
                sums[row, slots[tree] + score] += leaves[node, score]

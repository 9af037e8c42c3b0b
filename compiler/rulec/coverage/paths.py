"""The conditions on the way from a tree's root to its nodes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.coverage.conditions import ABOVE, AMONG, AT_MOST, EMPTY, Conditions, Terms
from rulec.ensembles.ensemble import LEAF, NUMERIC, Ensemble


@dataclass(frozen=True)
class TreePaths:
    """The nodes below the roots, level by level. `parent` is a position in these arrays, or -1 under a root.

    `is_end` marks the leaves and the nodes at the depth limit.
    """

    ensemble: Ensemble
    node: NDArray[np.int32]
    parent: NDArray[np.intp]
    split: NDArray[np.int32]  # the parent's node in the ensemble
    tree: NDArray[np.intp]
    depth: NDArray[np.intp]
    is_end: NDArray[np.bool_]

    def conditions(self, positions: NDArray[np.intp]) -> Conditions:
        """The path to each of the given nodes, as the trees have it: not yet tightened or fitted to a table."""
        ids = np.full((len(positions), int(self.depth[positions].max(initial=1))), EMPTY, np.int32)
        upward = np.append(self.parent, EMPTY)
        for step in range(ids.shape[1]):
            ids[:, step] = positions
            positions = upward[positions]
        return Conditions(self._terms(), ids).compacted()

    def _terms(self) -> Terms:
        """Term i leads from its parent to node i."""
        nodes, sets = self.ensemble.nodes, self.ensemble.sets
        went_right = nodes.left[self.split] != self.node
        members = nodes.members[self.split]
        numeric = members == NUMERIC
        return Terms(
            feature=nodes.feature[self.split],
            kind=np.where(numeric, np.where(went_right, ABOVE, AT_MOST), AMONG).astype(np.int8),
            threshold=np.where(numeric, nodes.threshold[self.split], 0.0),
            members=np.where(numeric, -1, members + went_right * len(sets)).astype(np.int32),
            missing=nodes.missing_left[self.split] != went_right,
            sets=np.vstack([sets, ~sets]),
        )


def walk(ensemble: Ensemble, max_depth: int | None = None, max_trees: int | None = None) -> TreePaths:
    nodes, roots = ensemble.nodes, ensemble.roots[:max_trees]
    level, position, tree = roots, np.full(len(roots), -1), np.arange(len(roots))
    levels: list[tuple[NDArray[Any], ...]] = []
    count = 0
    while not levels or (len(level) and len(levels) != max_depth):
        inner = nodes.left[level] != LEAF
        split, parent, tree = (np.repeat(part[inner], 2) for part in (level, position, tree))
        level = np.column_stack([nodes.left[level[inner]], nodes.right[level[inner]]]).ravel()
        position = count + np.arange(len(level))
        count += len(level)
        levels.append((level, parent, split, tree, np.full(len(level), len(levels) + 1)))
    node, parent, split, tree, depth = map(np.concatenate, zip(*levels, strict=True))
    return TreePaths(ensemble, node, parent, split, tree, depth, (nodes.left[node] == LEAF) | (depth == max_depth))

"""Splits that change sides more than once along a raw column, as chains of plain thresholds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace

import numpy as np
from numpy.typing import NDArray

from rulec.ensembles.columns import Inexact
from rulec.ensembles.ensemble import LEAF, Nodes
from rulec.language.limits import MAX_RULES

Reach = tuple[float, float, bool]
"""What of a feature can reach a node: the numbers above one and up to another, and perhaps missing values."""

_ANYTHING = (-math.inf, math.inf, True)


def with_detours(
    nodes: Nodes, roots: NDArray[np.int32], cuts: Mapping[int, Sequence[float]]
) -> tuple[Nodes, NDArray[np.int32]]:
    """`cuts` has the rising cuts of some splits, between which numbers go left, right, left and so on."""
    if not cuts:
        return nodes, roots
    graph = _taken(nodes, [*range(len(nodes.left)), *(split for split, own in cuts.items() for _ in own[1:])])
    spare = len(nodes.left)
    for split, own in cuts.items():
        children = nodes.left[split], nodes.right[split]
        chain = [split, *range(spare, spare := spare + len(own) - 1), children[len(own) % 2]]
        for place, (node, cut) in enumerate(zip(chain, own, strict=False)):
            graph.threshold[node], graph.left[node], graph.right[node] = cut, children[place % 2], chain[place + 1]
        graph.missing_left[chain[1]] = True  # a missing value that passed the first cut is bound for the right
    return _unshared(graph, roots, set(nodes.feature[list(cuts)].tolist()))


def _taken(nodes: Nodes, positions: Sequence[int]) -> Nodes:
    return Nodes(**{part.name: getattr(nodes, part.name)[np.array(positions)] for part in fields(Nodes)})


def _unshared(graph: Nodes, roots: NDArray[np.int32], watched: set[int]) -> tuple[Nodes, NDArray[np.int32]]:
    """Copy each node once for every path to it, leaving out the splits of `watched` features that the path settles."""
    left, right, feature = graph.left.tolist(), graph.right.tolist(), graph.feature.tolist()
    threshold, missing_left = graph.threshold.tolist(), graph.missing_left.tolist()
    copied: list[int] = []
    right_of: list[int] = []
    starts = []
    for root in roots.tolist():
        starts.append(len(copied))
        pending: list[tuple[int, int | None, dict[int, Reach]]] = [(root, None, {})]
        while pending:
            node, parent, reach = pending.pop()
            ways = [] if left[node] == LEAF else [(right[node], reach), (left[node], reach)]
            if ways and feature[node] in watched:
                low, high, blank = reach.get(feature[node], _ANYTHING)
                above = (max(low, threshold[node]), high, blank and not missing_left[node])
                below = (low, min(high, threshold[node]), blank and missing_left[node])
                parts = ((right[node], above), (left[node], below))
                ways = [(child, reach | {feature[node]: own}) for child, own in parts if own[0] < own[1] or own[2]]
            if len(ways) == 1:
                pending.append((ways[0][0], parent, reach))
                continue
            if parent is not None:
                right_of[parent] = len(copied)
            if ways:  # the left child is copied next, and so needs no link
                pending += [(ways[0][0], len(copied), ways[0][1]), (ways[1][0], None, ways[1][1])]
            copied.append(node)
            right_of.append(LEAF)
            if len(copied) > 2 * MAX_RULES:
                raise Inexact(
                    "this pipeline sends several ranges of one column the same way (one-hot bins, or numbers that "
                    f"count as missing after an imputer), and rules for that would pass the limit of {MAX_RULES:,}. "
                    "Fit it again with shallower trees, encode='ordinal', no imputer, or sparse_threshold=0"
                )
    rights = np.array(right_of, np.int32)
    lefts = np.where(rights == LEAF, LEAF, np.arange(1, len(copied) + 1)).astype(np.int32)
    return replace(_taken(graph, copied), left=lefts, right=rights), np.array(starts, np.int32)

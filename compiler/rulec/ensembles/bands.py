"""Numbers that a model reads as missing: XGBoost's `missing`, the zeros of a sparse matrix, LightGBM's zero band.

Where they go the way of NaN, the feature declares them missing. After an imputer they do not, and each split
that would misplace them takes a detour.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.typing import NDArray

from rulec.ensembles.ensemble import LEAF, Nodes
from rulec.language.limits import MAX_RULES
from rulec_runtime.errors import RulecError


@dataclass(frozen=True)
class Gaps:
    """At each node, raw values above `low` and at most `high` go left if `left`, whatever the threshold says."""

    low: NDArray[np.float64]
    high: NDArray[np.float64]
    left: NDArray[np.bool_]


def declared_range(nodes: Nodes, gaps: Gaps, splits: NDArray[np.intp]) -> tuple[float, float] | None:
    """The closed range that a feature with these splits should declare missing, if one serves."""
    misplaced = splits[_misplaces(nodes, gaps, splits)]
    if not len(misplaced):
        return None
    low, high = float(gaps.low[misplaced[0]]), float(gaps.high[misplaced[0]])
    has_gap = gaps.low[splits] < gaps.high[splits]
    missing_left, threshold = nodes.missing_left[splits], nodes.threshold[splits]
    like_nan = np.where(
        has_gap,
        (gaps.low[splits] == low) & (gaps.high[splits] == high) & (gaps.left[splits] == missing_left),
        np.where(missing_left, high <= threshold, low >= threshold),
    )
    if not like_nan.all() or not math.isfinite(high - low):
        return None
    return math.nextafter(low, math.inf) + 0.0, high


def with_detours(
    nodes: Nodes, roots: NDArray[np.int32], gaps: Gaps, declared: Sequence[int]
) -> tuple[Nodes, NDArray[np.int32]]:
    """Trees in which plain thresholds send each gap its way, except on the features that declare it missing."""
    splits = np.flatnonzero((nodes.left != LEAF) & ~np.isin(nodes.feature, declared))
    splits = splits[_misplaces(nodes, gaps, splits)]
    if not len(splits):
        return nodes, roots
    count = len(nodes.left)
    graph = _taken(nodes, np.concatenate([np.arange(count), splits, splits]))
    second, third = count + np.arange(2 * len(splits)).reshape(2, -1)
    left, right, threshold = nodes.left[splits], nodes.right[splits], nodes.threshold[splits]
    low, high, gap_left = gaps.low[splits], gaps.high[splits], gaps.left[splits]
    # Three cuts in a row, whose four stretches lead left, right, left and right.
    graph.threshold[splits] = np.where(gap_left, threshold, low)
    graph.threshold[second] = np.where(gap_left, low, high)
    graph.threshold[third] = np.where(gap_left, high, threshold)
    graph.right[splits], graph.left[second], graph.right[second] = second, right, third
    graph.left[third], graph.missing_left[second] = left, True
    return _unshared(graph, roots)


def _misplaces(nodes: Nodes, gaps: Gaps, splits: NDArray[np.intp]) -> NDArray[np.bool_]:
    low, high, threshold = gaps.low[splits], gaps.high[splits], nodes.threshold[splits]
    return np.asarray((low < high) & np.where(gaps.left[splits], high > threshold, low < threshold))


def _taken(nodes: Nodes, positions: NDArray[np.intp]) -> Nodes:
    return Nodes(**{part.name: getattr(nodes, part.name)[positions] for part in fields(Nodes)})


def _unshared(graph: Nodes, roots: NDArray[np.int32]) -> tuple[Nodes, NDArray[np.int32]]:
    """Copy each node once for every path to it. Each tree keeps its nodes together, parents before children."""
    levels, trees = [roots], [np.arange(len(roots))]
    while len(inner := np.flatnonzero(graph.left[levels[-1]] != LEAF)):
        levels.append(np.column_stack([graph.left[levels[-1][inner]], graph.right[levels[-1][inner]]]).ravel())
        trees.append(np.repeat(trees[-1][inner], 2))
        if sum(map(len, levels)) > 2 * MAX_RULES:
            raise RulecError(
                "this pipeline imputes missing values and then has the model read zeros, or another number, as "
                f"missing; rules for both would pass the limit of {MAX_RULES:,}. Drop the imputer, or make the "
                "matrix dense with sparse_threshold=0, and fit it again"
            )
    nodes = _taken(graph, np.concatenate(levels))
    is_split = nodes.left != LEAF
    first_child = np.where(is_split, len(roots) + 2 * np.cumsum(is_split) - 2, 0)
    order = np.argsort(np.concatenate(trees), kind="stable")
    place = np.argsort(order).astype(np.int32)
    left, right = (np.where(is_split, place[first_child + side], LEAF) for side in (0, 1))
    return _taken(replace(nodes, left=left, right=right), order), place[: len(roots)]

"""Every leaf of a forest as a candidate rule.

There may be a million, so they are counted by sending the rows down the trees. Only the few that the search
draws ever become conditions.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from rulec.base.jit import kernel
from rulec.coverage.paths import Walk
from rulec.ensembles.ensemble import LEAF, NUMERIC
from rulec.learners.stel.extracting import own_predictions
from rulec.tables.labels import Labels
from rulec.tables.table import Table
from rulec_runtime.ir import Sum

_K = 4  # the paper's constant in equation 1
_CELLS = 2**21  # rows x trees that are routed at a time, which bounds the memory


@dataclass(frozen=True)
class Leaves:
    """Per candidate: its position in the walk, its class, the rows that it gets right and wrong, and its length."""

    position: NDArray[np.intp]
    outcome: NDArray[np.intp]
    correct: NDArray[np.int64]
    wrong: NDArray[np.int64]
    length: NDArray[np.int64]


def rule_scores(
    correct: NDArray[np.int64], wrong: NDArray[np.int64], length: NDArray[np.int64] | None = None
) -> NDArray[np.float64]:
    """Equation 1 or, given the lengths, equation 2. A rule that covers no row scores 0."""
    score = (correct - wrong) / np.maximum(correct + wrong, 1) + correct / (wrong + _K)
    return np.asarray(score if length is None else score + correct / length)


def distinct_leaves(nodes: Walk, table: Table, goal: Labels) -> Leaves:
    """Leaves count as one if they have the same class, test the same features the same way and cover the same rows."""
    ends = np.flatnonzero(nodes.is_end)
    ends = ends[np.argsort(nodes.tree[ends], kind="stable")]  # tree by tree, which is kinder to the cache
    # A set is fingerprinted by the sum of its members' random keys.
    keys = np.random.default_rng(0)
    counts, rows_key = _route(nodes, ends, table, goal, keys.random(table.row_count))
    tests = 2 * len(table.features)
    length, tests_key = _distinct_tests(ends, nodes.parent, _test_ids(nodes), keys.integers(2**40, size=tests))
    predicts, own = own_predictions(nodes.ensemble, nodes.node[ends])
    outcome = np.where(predicts, own, counts.argmax(axis=1))
    correct = counts[np.arange(len(ends)), outcome]
    first = np.sort(np.unique(rows_key.view(np.int64) ^ (tests_key + outcome), return_index=True)[1])
    return Leaves(ends[first], outcome[first], correct[first], (counts.sum(axis=1) - correct)[first], length[first])


def _route(
    nodes: Walk, ends: NDArray[np.intp], table: Table, goal: Labels, row_keys: NDArray[np.float64]
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """For each end: its rows in each class, and the sum of their keys."""
    ensemble, classes = nodes.ensemble, len(goal.target.classes)
    # Trees whose leaves hold their own number, each tree adding to a score of its own, tell where every row lands.
    left, number = ensemble.nodes.left.copy(), np.zeros((len(ensemble.nodes.left), 1))
    left[nodes.node[ends]], number[nodes.node[ends], 0] = LEAF, np.arange(len(ends))
    numbered = replace(ensemble, nodes=replace(ensemble.nodes, left=left, value=number))
    trees, step = np.unique(nodes.tree[ends]), max(_CELLS // table.row_count, 1)
    counts, keys = np.zeros((len(ends), classes), np.int64), np.zeros(len(ends))
    for first in range(0, len(trees), step):
        roots = ensemble.roots[trees[first : first + step]]
        some = replace(
            numbered, roots=roots, slots=np.arange(len(roots), dtype=np.int32), total=Sum((0.0,) * len(roots))
        )
        _add_rows(some.scores(table), goal.values, row_keys, counts, keys)
    return counts, keys


def _test_ids(nodes: Walk) -> NDArray[np.int64]:
    """For the test that leads to each node, a number that it shares with those that it would merge with."""
    tree_nodes = nodes.ensemble.nodes
    is_lower_bound = (tree_nodes.left[nodes.split] != nodes.node) & (tree_nodes.members[nodes.split] == NUMERIC)
    return np.asarray(2 * tree_nodes.feature[nodes.split] + is_lower_bound, np.int64)


@kernel
def _add_rows(
    landed: NDArray[np.float64],
    classes: NDArray[np.int64],
    row_keys: NDArray[np.float64],
    counts: NDArray[np.int64],
    keys: NDArray[np.float64],
) -> None:
    for row in range(len(landed)):
        for end in landed[row]:
            counts[int(end), classes[row]] += 1
            keys[int(end)] += row_keys[row]


@kernel
def _distinct_tests(
    ends: NDArray[np.intp], parent: NDArray[np.intp], test: NDArray[np.int64], test_keys: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For each end, the number of distinct tests on its path, and the sum of their keys."""
    length, keys = np.zeros(len(ends), np.int64), np.zeros(len(ends), np.int64)
    last_seen_by = np.full(len(test_keys), -1)
    for end in range(len(ends)):
        node = ends[end]
        while node >= 0:
            if last_seen_by[test[node]] != end:
                last_seen_by[test[node]] = end
                length[end] += 1
                keys[end] += test_keys[test[node]]
            node = parent[node]
    return length, keys

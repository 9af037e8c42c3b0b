"""The random forest that is trained when the user brings no model."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from rulec.base import progress
from rulec.ensembles.ensemble import LEAF, NUMERIC, Ensemble, Nodes, join_trees
from rulec.ensembles.thresholds import at_most_as_float32
from rulec.tables.labels import Labels
from rulec.tables.table import Table
from rulec_runtime.ir import Sum
from rulec_runtime.threads import thread_count

_MANY_LEVELS = 16
_RARE_ROWS = 5
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_MOST_ROWS_PER_TREE = 100_000  # unpruned trees grow with the rows; this bounds the forest's memory
_MOST_SHARES = 20_000_000  # and this bounds it for many classes, as each node has a share of each
_FEWEST_LEAVES = 64
_SMALLEST_GAP = 1e-7  # scikit-learn takes values that are closer for equal
_MERGED_SHARE = 0.01


def train_forest(
    table: Table, labels: Labels, seed: int, trees: int = 100, weights: NDArray[np.float64] | None = None
) -> Ensemble:
    """Unpruned trees. Categories are ranked by their effect on the target, so that one split tests a set."""
    with progress.stage(f"training a forest of {trees} trees"):
        ranks = level_ranks(table, labels)
        sample = _MOST_ROWS_PER_TREE if table.row_count > _MOST_ROWS_PER_TREE else None
        settings = {"n_estimators": trees, "random_state": seed, "n_jobs": thread_count(), "max_samples": sample}
        fine = _too_fine_for_float32(table)
        matrix = ranked_matrix(table, ranks)
        for feature, distinct in fine.items():
            values = table.values[feature]
            matrix[:, feature] = np.where(np.isnan(values), np.nan, np.searchsorted(distinct, values))
        if classes := len(labels.target.classes):
            leaves = max(_MOST_SHARES // (2 * trees * classes), _FEWEST_LEAVES)
            is_bound = classes > 2 and leaves < min(table.row_count, _MOST_ROWS_PER_TREE) / 2
            forest = RandomForestClassifier(max_leaf_nodes=leaves if is_bound else None, **settings)
            ensemble = _as_ensemble(forest.fit(matrix, labels.values, sample_weight=weights), table, labels, ranks)
        else:
            # scikit-learn takes a tiny variance for none. Scaling by a power of two cures that, and rounds nothing.
            unit = 2.0 ** int(np.frexp(np.ptp(labels.values))[1])
            forest = RandomForestRegressor(max_features=1 / 3, min_samples_leaf=5, **settings)
            forest.fit(matrix, labels.values / unit, sample_weight=weights)
            ensemble = _as_ensemble(forest, table, labels, ranks)
            ensemble.nodes.value[:] *= unit
        for feature, distinct in fine.items():
            _cut_between_values(ensemble.nodes, feature, distinct)
        return ensemble


def _too_fine_for_float32(table: Table) -> dict[int, NDArray[np.float64]]:
    """The distinct values of each column, such as dates written 20240131, of which scikit-learn would merge many."""
    fine = {}
    for feature in np.flatnonzero(~table.is_categorical).tolist():
        distinct = np.unique(table.values[feature][~np.isnan(table.values[feature])])
        gaps = np.diff(distinct.clip(-_FLOAT32_MAX, _FLOAT32_MAX).astype(np.float32).astype(np.float64))
        if (gaps <= _SMALLEST_GAP).sum() > _MERGED_SHARE * len(gaps):
            fine[feature] = distinct
    return fine


def _cut_between_values(nodes: Nodes, feature: int, distinct: NDArray[np.float64]) -> None:
    """Turn the cuts of a column that was fitted as ranks into the middles of its gaps."""
    splits = np.flatnonzero((nodes.feature == feature) & (nodes.left != LEAF) & np.isfinite(nodes.threshold))
    below = nodes.threshold[splits].astype(np.intp)
    low, high = distinct[below], distinct[below + 1]
    middle = low / 2 + high / 2
    nodes.threshold[splits] = np.where(middle < high, middle, low)


def level_ranks(table: Table, labels: Labels) -> dict[int, NDArray[np.intp]]:
    """For each categorical feature, the rank of each level and, last, of an unseen one."""
    return {feature: _ranks(table, feature, labels) for feature in np.flatnonzero(table.is_categorical).tolist()}


def ranked_matrix(table: Table, ranks: dict[int, NDArray[np.intp]]) -> NDArray[np.float32]:
    matrix = np.empty(table.values.shape, np.float32)
    for feature, values in enumerate(table.values):
        if feature in ranks:
            values = np.append(ranks[feature][:-1], np.nan)[table.codes(feature)]
        matrix[feature] = np.clip(values, -_FLOAT32_MAX / table.values.size, _FLOAT32_MAX / table.values.size)
    return matrix.T


def _as_ensemble(forest: Any, table: Table, labels: Labels, ranks: dict[int, NDArray[np.intp]]) -> Ensemble:
    """Read a forest that was fitted on `ranked_matrix`, turning cuts of ranks back into sets of levels."""
    nodes, roots = join_trees([tree_nodes(tree.tree_) for tree in forest.estimators_])
    width = max(map(len, table.levels)) + 1
    sets = [np.zeros((0, width), np.bool_)]
    set_count = 0
    for feature, rank in ranks.items():
        splits = np.flatnonzero((nodes.feature == feature) & (nodes.left != LEAF))
        cuts, which = np.unique(np.minimum(nodes.threshold[splits], len(rank)).astype(np.intp), return_inverse=True)
        sets.append(np.pad(rank, (0, width - len(rank)), mode="edge") <= cuts[:, None])
        nodes.members[splits] = set_count + which
        set_count += len(cuts)
    if labels.target.classes:  # a class with no training row still needs its score
        value = np.zeros((len(nodes.left), len(labels.target.classes)))
        value[:, forest.classes_] = nodes.value
        nodes = replace(nodes, value=value)
    total = Sum((0.0,) * nodes.value.shape[1], divisor=float(len(roots)))
    slots = np.zeros(len(roots), np.int32)
    return Ensemble(
        "random forest", table.features, table.levels, labels.target, total, nodes, roots, slots, np.vstack(sets)
    )


def _ranks(table: Table, feature: int, labels: Labels) -> NDArray[np.intp]:
    count = len(table.levels[feature])
    codes = table.codes(feature)
    present = codes >= 0
    codes = codes[present]
    values = labels.values[present]
    sizes = np.bincount(codes, minlength=count + 1)
    if feature in table.ordered:
        return np.append(np.arange(count), sizes.argmax())
    if classes := len(labels.target.classes):
        totals = np.bincount(codes * classes + values, minlength=(count + 1) * classes).reshape(-1, classes)
    else:
        totals = np.bincount(codes, values, minlength=count + 1)[:, None]
    deviation = totals / np.maximum(sizes, 1)[:, None] - totals.sum(axis=0) / max(len(codes), 1)
    # Unseen levels rank as average, and so do the rare ones of a wide column, whose own rate is noise.
    deviation[sizes < (_RARE_ROWS if count > _MANY_LEVELS else 1)] = 0
    component = np.linalg.eigh((deviation * sizes[:, None]).T @ deviation)[1][:, -1]
    effect = deviation @ (component * np.sign(component[np.abs(component).round(9).argmax()]))
    if count > _MANY_LEVELS:
        return np.unique(effect.round(12), return_inverse=True)[1]
    return np.argsort(np.argsort(effect.round(12), kind="stable"))


def tree_nodes(tree: Any, value: NDArray[np.float64] | None = None) -> Nodes:
    """The nodes of a fitted `tree_`, with its own leaf values unless others are given."""
    return Nodes(
        left=tree.children_left.astype(np.int32),
        right=tree.children_right.astype(np.int32),
        feature=np.maximum(tree.feature, 0).astype(np.int32),
        threshold=at_most_as_float32(np.ascontiguousarray(tree.threshold)),
        members=np.full(tree.node_count, NUMERIC, np.int32),
        missing_left=tree.missing_go_to_left.astype(np.bool_),
        value=tree.value[:, 0, :] if value is None else value,
        cover=tree.weighted_n_node_samples,
    )

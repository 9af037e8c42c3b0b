"""Finding and making the splits of one task's nodes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rulec.learners.costs import cost_matrix
from rulec.learners.task import Task
from rulec.learners.tree import auc, search
from rulec.learners.tree.auc import Floats
from rulec.learners.tree.columns import (
    code_test,
    cut_test,
    holds,
    opposite,
    search_columns,
    sorted_rows,
    with_plain_threshold,
)
from rulec.learners.tree.criteria import AUC_GAIN, GAIN_RATIO, PENALISED_GAIN, Criterion
from rulec.learners.tree.entropies import FAMILIES, SHANNON
from rulec.learners.tree.nodes import Node
from rulec.learners.tree.options import AUC_CRITERIA, DEFAULT_LEAF_SIZE, TreeOptions
from rulec.learners.tree.search import BALANCE, SCORE, Demands, NodeRows, Rows
from rulec.tables.weights import Counts, as_evidence, effective_rows
from rulec_runtime.ir import Test
from rulec_runtime.threads import in_threads

_SEARCH_STEPS = 4  # per row and column


@dataclass(frozen=True, slots=True)
class Cut:
    """A place in a column's sequence of groups. `Splitter.test` spells it out."""

    score: float
    balance: float
    feature: int
    column: int
    missing_first: bool
    place: int


class Splitter:
    """A task made ready for the search. Rows that weigh nothing are left out, as if they were not there.

    In a tree that `is_older`, from decisions before version 3, a row that weighs more than 1 counts as its weight.
    """

    def __init__(self, task: Task, options: TreeOptions, is_older: bool = False) -> None:
        if task.weights is not None and not task.weights.all():
            task = task.take(task.weights > 0)
        self.task = task
        self.options = options
        self.is_older = is_older
        self.table = task.table
        self.costs = None if options.costs is None else cost_matrix(options.costs, task.target)
        ones = np.ones(len(task.target.classes))
        self.class_weights: Floats = ones if self.costs is None else self.costs.sum(axis=1)
        # Costs count once: the theoretical thresholds are applied to shares that they have not weighted.
        self.favour = ones if options.class_thresholds == "equal" else self.class_weights
        self.max_depth = min(options.max_depth or math.inf, task.max_conditions or math.inf)
        self._are_counts = isinstance(task.weights, Counts)
        weights = np.empty(0)
        if task.weights is not None:
            weights = np.array(task.weights if is_older else as_evidence(task.table.row_count, task.weights))
        heavy_rows_repeat = self._are_counts or (is_older and options.min_samples_leaf is None)
        classes = task.goal.values.astype(np.uint32)
        self._cases = NodeRows(classes, weights, self.class_weights, heavy_rows_repeat)
        self._values, self._is_ordered, self._features = search_columns(self.table)
        self.all_rows = sorted_rows(self.table, self._values)
        self.root = self._node(None, self.all_rows[0])
        least = options.min_samples_leaf or DEFAULT_LEAF_SIZE
        self.min_size = float(least if least >= 1 else math.ceil(round(least * self.size(self.root), 9)))

    def can_split(self, node: Node) -> bool:
        return bool(self.size(node) >= 2 * self.min_size and np.count_nonzero(node.weights * self.class_weights) > 1)

    def size(self, node: Node) -> float:
        """As `min_samples_leaf` counts it."""
        return node.size if self._cases.heavy_rows_repeat else float(node.counts.sum())

    def cuts(
        self,
        node: Node,
        rows: Rows,
        others: Sequence[Node],
        per_column: int,
        top: int | None,
        max_errors: float = math.inf,
        min_share: float = 0.0,
    ) -> list[Cut]:
        """The `top` cuts, best first. An AUC over the whole tree is taken with the `others` as its other leaves."""
        criterion = self._criterion(node, others)
        demands = Demands(self.min_size, self.favour, self.options.overfit == "avoid", max_errors, float(min_share))
        found = np.zeros((len(rows), per_column, 4))

        def scan(part: slice) -> None:
            columns = rows[part], self._values[part], self._is_ordered[part]
            search.best_cuts(*columns, self._cases, criterion, demands, found[part])

        in_threads(scan, len(rows), rows.shape[1] * _SEARCH_STEPS)
        flat = found.reshape(-1, 4)
        best = np.lexsort((-flat[:, BALANCE], -flat[:, SCORE]))[:top]
        columns = (best // per_column).tolist()
        return [
            Cut(score, balance, self._features[column], column, bool(missing_first), int(place))
            for column, (score, balance, missing_first, place) in zip(columns, flat[best].tolist(), strict=True)
            if score > 0
        ]

    def test(self, cut: Cut, rows: Rows) -> Test:
        """The test that sends rows to the cut's left."""
        values = np.empty(rows.shape[1])
        totals = np.empty((rows.shape[1], len(self.favour) + 1))
        count = search.tally(rows[cut.column], self._values[cut.column], self._cases, values, totals)
        sequence = search.arrange(totals[:count], self._is_ordered[cut.column], cut.missing_first)
        left, right = sequence[: cut.place + 1], sequence[cut.place + 1 :]
        if cut.column != cut.feature:
            return code_test(self.table.features[cut.feature], values[left], values[right])
        left_is_larger = bool(totals[left, :-1].sum() > totals[right, :-1].sum())
        midpoint = self.options.criterion == "c45"
        test = cut_test(self.table, cut.feature, values[left], values[right], left_is_larger, midpoint)
        is_derived = self.task.is_derived(test.feature)
        return with_plain_threshold(test, self._values[cut.column], self.all_rows[cut.column], is_derived)

    def children(self, test: Test, rows: Rows, pinned: bool = False) -> tuple[Node, Node]:
        inside = holds(self.table, test, rows[0])
        return (
            self._node(test, rows[0].compress(inside), pinned),
            self._node(opposite(self.table, test), rows[0].compress(~inside), pinned),
        )

    def divide(self, test: Test, rows: Rows) -> tuple[Rows, Rows]:
        """The rows of the two children."""
        goes_left = np.empty(self.table.row_count, np.bool_)
        goes_left[rows[0]] = inside = holds(self.table, test, rows[0])
        count = np.count_nonzero(inside)
        left, right = (np.empty((len(rows), size), np.uint32) for size in (count, len(inside) - count))
        in_threads(lambda part: search.partition(rows[part], goes_left, left[part], right[part]), *rows.shape)
        return left, right

    def _node(self, test: Test | None, rows: Rows, pinned: bool = False) -> Node:
        classes = self._cases.classes.take(rows)
        counts = np.bincount(classes, minlength=len(self.favour))
        if self.task.weights is None:
            return Node(test, counts, counts.astype(np.float64), len(rows), pinned)
        weights = self._cases.weights.take(rows)
        by_class = np.bincount(classes, weights, len(counts)).astype(np.float64)
        if self._are_counts:
            return Node(test, by_class.astype(np.int64), by_class, float(by_class.sum()), pinned)
        size = float(np.maximum(weights, 1).sum()) if self.is_older else effective_rows(len(rows), weights)
        return Node(test, counts, by_class, size, pinned)

    def _criterion(self, node: Node, others: Sequence[Node]) -> Criterion:
        if self.options.criterion not in AUC_CRITERIA:
            return self._plain_criterion
        scope = (node if self.options.criterion == "auc-local" else self.root).weights
        weights = auc.pair_weights(scope * self.class_weights, self._pair_importance(scope))
        masses = np.array([other.weights for other in others]).reshape(-1, len(scope)) * self.class_weights
        masses = masses[masses.any(axis=1)]
        ranking = auc.rank(weights, masses, masses / masses.sum(axis=1, keepdims=True))
        return self._plain_criterion._replace(kind=AUC_GAIN, others=ranking)

    def _pair_importance(self, sizes: Floats) -> Floats:
        one_way = np.ones((len(sizes), len(sizes)))
        if self.options.auc_weighting != "none":
            one_way *= sizes[:, None]
        if self.options.auc_weighting == "cost" and self.costs is not None:
            one_way *= self.costs
        return one_way + one_way.T

    @cached_property
    def _plain_criterion(self) -> Criterion:
        options = self.options
        nothing = np.empty((0, 0))
        counts = np.arange(self.table.row_count + 1.0 if self.task.weights is None and self.costs is None else 0)
        return Criterion(
            PENALISED_GAIN if options.criterion == "c45" else GAIN_RATIO,
            FAMILIES.get(options.criterion, SHANNON),
            float(options.entropy_order),
            float(options.entropy_degree),
            auc.Ranking(nothing, nothing, nothing, nothing),
            counts * np.log2(np.maximum(counts, 1)),
        )

"""The one grower: a tree in progress, which an expert or the criterion takes a step further."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from rulec.learners.tree.auc import Floats
from rulec.learners.tree.nodes import ROOT, Node, Tree, children, depth
from rulec.learners.tree.pruning import cut_to_size, pruned
from rulec.learners.tree.search import Rows
from rulec.learners.tree.splitting import Cut, Splitter
from rulec_runtime.ir import Test


@dataclass(frozen=True)
class Growth:
    """`waiting` has the rows of the leaves that may yet be split; its last entry is the leftmost."""

    splitter: Splitter
    tree: Tree
    waiting: dict[int, Rows]

    @classmethod
    def start(cls, splitter: Splitter) -> "Growth":
        waiting = {ROOT: splitter.all_rows} if splitter.can_split(splitter.root) else {}
        return cls(splitter, Tree({ROOT: splitter.root}, splitter.favour), waiting)

    def copy(self) -> "Growth":
        return Growth(self.splitter, replace(self.tree, nodes=dict(self.tree.nodes)), dict(self.waiting))

    def after(self, number: int, test: Test | None) -> "Growth":
        """A copy in which a waiting leaf is settled."""
        trial = self.copy()
        trial.settle(number, test)
        return trial

    def next_node(self, above: float = math.inf) -> int:
        """The leftmost waiting leaf above a depth or, under the global AUC, the one that holds the best split of all.

        It is 0 if there is none.
        """
        leftmost_first = (number for number in reversed(self.waiting) if depth(number) < above)
        if self.splitter.options.criterion != "auc-global":
            return next(leftmost_first, 0)
        return max(
            leftmost_first, key=lambda number: [(cut.score, cut.balance) for cut in self.cuts(number)], default=0
        )

    def cuts(
        self, number: int, top: int | None = 1, per_column: int = 1, within_cp: bool = False, min_share: float = 0.0
    ) -> list[Cut]:
        others = []
        if self.splitter.options.criterion in ("auc-semi-global", "auc-global"):
            others = [node for other, node in self.tree.nodes.items() if other != number and self.tree.is_leaf(other)]
        max_errors = self._max_errors(number) if within_cp else math.inf
        node = self.tree.nodes[number]
        rows = self.waiting[number]
        return self.splitter.cuts(node, rows, others, per_column, top, max_errors, min_share)

    def test(self, number: int, cut: Cut) -> Test:
        return self.splitter.test(cut, self.waiting[number])

    def children(self, number: int, test: Test) -> tuple[Node, Node]:
        """What a split would give, without making it."""
        return self.splitter.children(test, self.waiting[number])

    def settle(self, number: int, test: Test | None, pinned: bool = False) -> None:
        """Split a waiting leaf or, given no test, leave it a leaf for good."""
        rows = self.waiting.pop(number)
        if test is None:
            return
        pair = children(number)
        self.tree.nodes.update(zip(pair, self.splitter.children(test, rows, pinned), strict=True))
        if any(map(self._may_grow, pair)):
            for child, child_rows in zip(pair[::-1], self.splitter.divide(test, rows)[::-1], strict=True):
                if self._may_grow(child):
                    self.waiting[child] = child_rows

    def automatic_test(self, number: int) -> Test | None:
        """As in the authors' code, a best split that fails cp ends the branch; the next best is not tried."""
        best = self.cuts(number)
        if not best or (self.splitter.options.cp and best != self.cuts(number, within_cp=True)):
            return None
        return self.test(number, best[0])

    def automatic_steps(self, above: float = math.inf) -> Iterator[tuple[int, Test | None]]:
        """Settle every waiting leaf above a depth by the criterion, and tell what became of each."""
        while number := self.next_node(above):
            test = self.automatic_test(number)
            self.settle(number, test)
            yield number, test

    def finished(self) -> Tree:
        """The tree grown to its end, labelled, pruned and cut to the limit on rules. This growth is not changed."""
        rest = self.copy()
        splitter = self.splitter
        for _ in rest.automatic_steps():
            pass
        tree = rest.tree
        if splitter.options.class_thresholds == "tuned" and splitter.costs is not None:
            tree = replace(tree, favour=tuned_favour(tree, splitter.costs))
        tree = pruned(tree, splitter.options, splitter.class_weights)
        if splitter.task.max_rules is not None:  # one leaf is the default
            tree = cut_to_size(tree, splitter.task.max_rules + 1, splitter.class_weights)
        return tree

    def _may_grow(self, number: int) -> bool:
        return depth(number) < self.splitter.max_depth and self.splitter.can_split(self.tree.nodes[number])

    def _max_errors(self, number: int) -> float:
        """The children must make fewer errors than this."""
        cp = self.splitter.options.cp
        weights = self.splitter.class_weights
        return self.tree.errors(number, weights) - cp * self.tree.errors(ROOT, weights) if cp else math.inf


def tuned_favour(tree: Tree, costs: Floats) -> Floats:
    """1 / the thresholds that give the leaves the least training cost.

    From the theoretical and from the equal thresholds, each class's is set in turn to its exact best, until none
    improves. With two classes that finds the optimum.
    """
    weights = np.array([tree.nodes[leaf].weights for leaf in tree.leaves()])
    cost_as = weights @ costs  # of each leaf, as each class
    descents = [_descend(weights, cost_as, start) for start in (costs.sum(axis=1), np.ones(len(costs)))]
    return min(descents, key=lambda favour: _cost(weights, cost_as, favour))


def _descend(weights: Floats, cost_as: Floats, favour: Floats) -> Floats:
    cost = _cost(weights, cost_as, favour)
    improved = True
    while improved:
        improved = False
        for label in range(len(favour)):
            trial = favour.copy()
            trial[label] = _best_favour(weights, cost_as, favour, label)
            if (trial_cost := _cost(weights, cost_as, trial)) < cost * (1 - 1e-12):
                favour = trial
                cost = trial_cost
                improved = True
    return favour


def _cost(weights: Floats, cost_as: Floats, favour: Floats) -> float:
    return float(cost_as[np.arange(len(weights)), (weights * favour).argmax(axis=1)].sum())


def _best_favour(weights: Floats, cost_as: Floats, favour: Floats, label: int) -> float:
    """As a class's favour rises, the leaves turn to it one by one; the best lies between two such turns."""
    claims = weights * favour
    claims[:, label] = 0
    open_to_it = np.flatnonzero((weights[:, label] > 0) & claims.any(axis=1))
    if not len(open_to_it):
        return float(favour[label])
    rival = claims[open_to_it].argmax(axis=1)
    turns, turn = np.unique(claims[open_to_it, rival] / weights[open_to_it, label], return_inverse=True)
    change = np.bincount(turn, cost_as[open_to_it, label] - cost_as[open_to_it, rival])
    edges = np.concatenate([turns[:1] / 4, turns, turns[-1:] * 4])
    best = np.append(0, change.cumsum()).argmin()
    return float(np.sqrt(edges[best] * edges[best + 1]))

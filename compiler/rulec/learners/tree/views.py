"""A tree as a front end shows it: its nodes, its rules and how well they do."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulec.analysis.staleness import with_measured
from rulec.evaluation.counts import rule_counts
from rulec.evaluation.measures import class_measures
from rulec.evaluation.metrics import list_quality
from rulec.learners.assembly import finished
from rulec.learners.tree.auc import Floats
from rulec.learners.tree.nodes import ROOT, Tree, depth, is_within
from rulec.learners.tree.rules import Leaf, listed_leaves, tree_program
from rulec.learners.tree.splitting import Splitter
from rulec.tables.labels import Labels
from rulec.tables.table import Table
from rulec.tables.weights import Counts
from rulec_runtime.ir import Label, Program, Rule
from rulec_runtime.text import format_condition, format_test, value_text

HeldOut = tuple[Table, Labels, Counts | None]


@dataclass(frozen=True)
class Figures:
    """How a tree's rules do on some rows, each counted once or by its count. `recall` has an entry per class.

    `cost` is the mean cost of a row, if there are costs. What the rows cannot tell is NaN.
    """

    rows: int
    accuracy: float
    auc: float
    recall: tuple[float, ...]
    cost: float | None


@dataclass(frozen=True)
class NodeView:
    """`test` leads to the node from its parent, and `counts` are its training rows per class.

    A leaf that `is_waiting` has yet to be decided.
    """

    number: int
    depth: int
    test: str
    counts: tuple[int, ...]
    label: Label
    is_leaf: bool
    is_waiting: bool = False


@dataclass(frozen=True)
class TreeView:
    """A tree, each node before its children, with the figures of its `program`. `str` draws it."""

    nodes: tuple[NodeView, ...] = field(repr=False)
    program: Program
    training: Figures
    held_out: Figures | None
    _leaves: tuple[Leaf, ...] = field(repr=False, compare=False)

    @property
    def leaf_count(self) -> int:
        return len(self._leaves)

    @property
    def leaves(self) -> list[NodeView]:
        """In the order of the rules."""
        by_number = {node.number: node for node in self.nodes}
        return [by_number[leaf.number] for leaf in self._leaves]

    def path(self, number: int) -> list[NodeView]:
        """The nodes from the root down to this one."""
        return [node for node in self.nodes if is_within(number, node.number)]

    def branch(self, number: int) -> list[NodeView]:
        """This node and all below it."""
        return [node for node in self.nodes if is_within(node.number, number)]

    def measures(self) -> pd.DataFrame:
        """A row per leaf, in the order of the rules: its whole condition, and its measures on the training rows."""
        counts = np.array([leaf.counts for leaf in self._leaves])
        outcomes = np.array([leaf.outcome for leaf in self._leaves])
        correct = counts[np.arange(len(counts)), outcomes]
        rules = self.program.lists[0].all_rules
        columns = {
            "rule_id": [rule.id for rule in rules],
            "condition": [format_condition(leaf.tests) for leaf in self._leaves],
            "prediction": [rule.outcome for rule in rules],
            "rows": counts.sum(axis=1),
            "length": [Rule("", leaf.tests, leaf.outcome).length for leaf in self._leaves],
        }
        of_class = counts.sum(axis=0)[outcomes]
        measures = class_measures(int(counts.sum()), counts.sum(axis=1), of_class, correct, counts.shape[1])
        return pd.DataFrame({**columns, **measures})

    def __str__(self) -> str:
        return "\n".join(map(_node_line, self.nodes))


def view(tree: Tree, splitter: Splitter, held_out: HeldOut | None, waiting: Collection[int] = ()) -> TreeView:
    task = splitter.task
    leaves = listed_leaves(tree, task, is_cautious=not splitter.is_older)
    program = with_measured(finished(tree_program(tree, leaves, task), task))
    training = _figures(program, np.array([leaf.counts for leaf in leaves]), splitter.costs)
    unseen = held_out and _figures(program, rule_counts(program, *held_out), splitter.costs)
    return TreeView(tuple(_node_views(tree, task.target.classes, waiting)), program, training, unseen, tuple(leaves))


def _node_views(tree: Tree, classes: tuple[Label, ...], waiting: Collection[int]) -> Iterator[NodeView]:
    for number in tree.walk():
        node = tree.nodes[number]
        test = format_test(node.test) if node.test else ""
        label = classes[tree.label(number)]
        counts = tuple(node.counts.tolist())
        yield NodeView(number, depth(number), test, counts, label, tree.is_leaf(number), number in waiting)


def _node_line(node: NodeView) -> str:
    test = "all rows" if node.number == ROOT else node.test
    outcome = f" -> {value_text(node.label)}" if node.is_leaf else ""
    outcome += " (waiting)" if node.is_waiting else ""
    return f"{'  ' * node.depth}{node.number}) {test}  [{' / '.join(map(str, node.counts))}]{outcome}"


def _figures(program: Program, counts: NDArray[np.intp], costs: Floats | None) -> Figures:
    quality = list_quality(program, counts)
    assert quality.auc is not None
    cost = None if costs is None else quality.mean_cost(costs)
    return Figures(int(counts.sum()), quality.accuracy, quality.auc, tuple(quality.recall.tolist()), cost)

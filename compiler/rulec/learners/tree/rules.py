"""From a tree to rules."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rulec.analysis.boxes import Box, Grid, intersection
from rulec.language.limits import MAX_LIST_RULES
from rulec.learners.assembly import _smoothed
from rulec.learners.task import Task
from rulec.learners.tree.nodes import ROOT, Tree
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Program, Rule, RuleList, Test


@dataclass(frozen=True)
class Leaf:
    """`tests` is the whole path, with one test per feature. `outcome` is a position in the classes."""

    number: int
    tests: tuple[Test, ...]
    outcome: int
    counts: NDArray[np.intp]


def leaf_rules(tree: Tree, task: Task) -> list[Leaf]:
    """The leaves as disjoint rules, from left to right. A tree with no split has one, with no tests."""
    tests = {number: node.test for number, node in tree.nodes.items() if node.test}
    tested = {test.feature for test in tests.values()}
    grid = Grid([feature for feature in task.table.features if feature.name in tested], tests.values())
    boxes: dict[int, Box] = {ROOT: {}}
    for number in sorted(tests):
        box = intersection(boxes[number // 2], grid.box([tests[number]]) or {})
        assert box is not None  # every node has rows
        boxes[number] = box
    return [
        Leaf(number, grid.conditions(boxes[number])[0], tree.label(number), tree.nodes[number].counts)
        for number in tree.leaves()
    ]


def listed_leaves(tree: Tree, task: Task) -> list[Leaf]:
    """The leaves in the order of the program, which ends with the default.

    That is the last leaf of the root's class, so a row that fits no path gets the class that a guess would give it.
    """
    leaves = leaf_rules(tree, task)
    if len(leaves) > MAX_LIST_RULES + 1:
        raise RulecError(
            f"the tree has {len(leaves):,} leaves, but a list holds at most {MAX_LIST_RULES:,} rules; "
            "lower max_depth, raise min_samples_leaf or set max_rules"
        )
    claims = tree.nodes[ROOT].weights * tree.favour
    default = max(reversed(leaves), key=lambda leaf: claims[leaf.outcome])
    return [*(leaf for leaf in leaves if leaf is not default), default]


def tree_program(tree: Tree, leaves: list[Leaf], task: Task) -> Program:
    """A rule for each of the `listed_leaves`. Probabilities follow the case weights, but not the costs."""

    def rule(name: str, tests: tuple[Test, ...], leaf: Leaf) -> Rule:
        node = tree.nodes[leaf.number]
        shares = _smoothed(node.weights * (node.size / node.weights.sum()), task.target)
        return Rule(name, tests, task.target.classes[leaf.outcome], rows=int(leaf.counts.sum()), probabilities=shares)

    rules = tuple(rule(f"r{place + 1}", leaf.tests, leaf) for place, leaf in enumerate(leaves[:-1]))
    return Program(task.table.features, task.target, (RuleList("main", rules, rule("default", (), leaves[-1])),))

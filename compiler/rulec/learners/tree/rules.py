"""From a tree to rules."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from rulec.analysis.boxes import Box, Grid, intersection
from rulec.language.limits import MAX_LIST_RULES
from rulec.learners.assembly import with_counts
from rulec.learners.blanks import by_other_levels
from rulec.learners.constraints import positive_position
from rulec.learners.task import Task
from rulec.learners.tree.nodes import ROOT, Tree
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Members, Program, Rule, RuleList, Test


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


def listed_leaves(tree: Tree, task: Task, is_cautious: bool = True) -> list[Leaf]:
    """The leaves in the order of the program, which ends with the default.

    A row that fits no path gets the default. Its best guess is the largest leaf of the class that leads at the root.
    """
    leaves = leaf_rules(tree, task)
    if len(leaves) > MAX_LIST_RULES + 1:
        raise RulecError(
            f"the tree has {len(leaves):,} leaves, but a list holds at most {MAX_LIST_RULES:,} rules; "
            "lower max_depth, raise min_samples_leaf or set max_rules"
        )
    if is_cautious and len(task.target.classes) == 2:
        return _cautiously_listed(leaves, tree, task)
    claims = tree.nodes[ROOT].weights * tree.favour
    default = max(leaves, key=lambda leaf: (claims[leaf.outcome], leaf.outcome, tree.nodes[leaf.number].size))
    return [*(leaf for leaf in leaves if leaf is not default), default]


def _cautiously_listed(leaves: list[Leaf], tree: Tree, task: Task) -> list[Leaf]:
    """A blank or a new category fares no better than the average row.

    The default is the mildest leaf that is no safer than that, and the safer leaves name their categories.
    """
    event = positive_position(task)

    def risk(number: int) -> float:
        weights = tree.nodes[number].weights
        return float(weights[event] / weights.sum())

    def named(test: Test) -> Test:
        return (isinstance(test, Members) and test.negated and by_other_levels(test, task.table)) or test

    safe = {leaf.number for leaf in leaves if risk(leaf.number) < risk(ROOT) * (1 - 1e-9)}
    others = (leaf for leaf in leaves if leaf.number not in safe)
    default = min(others, key=lambda leaf: (risk(leaf.number), -tree.nodes[leaf.number].size))
    leaves = [replace(leaf, tests=tuple(map(named, leaf.tests))) if leaf.number in safe else leaf for leaf in leaves]
    return [*(leaf for leaf in leaves if leaf is not default), default]


def tree_program(tree: Tree, leaves: list[Leaf], task: Task) -> Program:
    """A rule for each of the `listed_leaves`. Probabilities follow the case weights, but not the costs."""
    classes = task.target.classes
    nodes = [tree.nodes[leaf.number] for leaf in leaves]
    rules = tuple(Rule(f"r{place + 1}", leaf.tests, classes[leaf.outcome]) for place, leaf in enumerate(leaves[:-1]))
    rule_list = RuleList("main", rules, Rule("default", (), classes[leaves[-1].outcome]))
    counts = np.array([node.counts for node in nodes])
    weighted = np.array([node.weights * (node.size / node.weights.sum()) for node in nodes])
    return with_counts(Program(task.features, task.target, (rule_list,), lets=task.lets), counts, weighted)

"""Making a grown tree smaller. Errors are weighted by case weights and costs throughout."""

import math
from collections.abc import Callable
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from rulec.learners.tree.auc import Floats
from rulec.learners.tree.nodes import ROOT, Tree, children
from rulec.learners.tree.options import TreeOptions

_C45_SLACK = 0.1  # rows; C4.5 prefers the leaf unless the subtree is better by more than this


def pruned(tree: Tree, options: TreeOptions, class_weights: Floats) -> Tree:
    """The tree as its overfit mode leaves it."""
    if options.overfit == "leafcut":
        return _merge_siblings(tree, lambda number: len(set(map(tree.label, children(number)))) == 1)
    if options.overfit != "prune":
        return tree
    z = -NormalDist().inv_cdf(options.prune_confidence)
    feared = {}  # each node's errors as a leaf, at the upper end of what its rows allow
    for number, node in tree.nodes.items():
        mass = float(node.weights @ class_weights)
        rate = mass and tree.errors(number, class_weights) / mass
        if options.criterion == "c45":
            feared[number] = mass * _c45_error_rate(rate, node.size, z, options.prune_confidence)
        else:
            feared[number] = mass * upper_error_rate(rate, node.size, z)
    if options.criterion == "c45":
        root = tree.nodes[ROOT]
        return _replace_subtrees(tree, feared, _C45_SLACK * float(root.weights @ class_weights) / root.size)
    return _merge_siblings(tree, lambda number: feared[number] <= sum(feared[child] for child in children(number)))


def _merge_siblings(grown: Tree, is_needless: Callable[[int], bool]) -> Tree:
    """From the bottom up, take away each needless split into two leaves."""
    tree = replace(grown, nodes=dict(grown.nodes))
    for number in sorted(grown.nodes, reverse=True):
        left, right = children(number)
        ends_in_leaves = not tree.is_leaf(number) and tree.is_leaf(left) and tree.is_leaf(right)
        if ends_in_leaves and not tree.nodes[left].pinned and is_needless(number):
            del tree.nodes[left], tree.nodes[right]
    return tree


def _replace_subtrees(grown: Tree, feared: dict[int, float], slack: float) -> Tree:
    """From the bottom up, put a leaf in the place of each subtree that promises no fewer errors, as C4.5 does."""
    tree = replace(grown, nodes=dict(grown.nodes))
    best = dict(feared)
    for number in sorted((number for number in grown.nodes if not grown.is_leaf(number)), reverse=True):
        left, right = children(number)
        as_subtree = -math.inf if tree.nodes[left].pinned else best[left] + best[right]
        if feared[number] <= as_subtree + slack:
            del tree.nodes[left], tree.nodes[right]
        else:
            best[number] = as_subtree
    return replace(tree, nodes={number: tree.nodes[number] for number in tree.walk()})


def _c45_error_rate(rate: float, size: float, z: float, confidence: float) -> float:
    """The binomial bound: exact with no errors, and otherwise Wilson's with a continuity correction."""
    return upper_error_rate(min(rate + 0.5 / size, 1), size, z) if rate else 1 - math.pow(confidence, 1 / size)


def upper_error_rate(rate: float, size: float, z: float) -> float:
    """The upper end of Wilson's interval."""
    spread = math.sqrt(rate * (1 - rate) / size + z**2 / (4 * size**2))
    return (rate + z**2 / (2 * size) + z * spread) / (1 + z**2 / size)


def cut_to_size(tree: Tree, max_leaves: int, class_weights: Floats) -> Tree:
    """If the tree has too many leaves: its subtree with the fewest errors that has not, and the smallest such."""
    if len(tree.leaves()) <= max_leaves:
        return tree
    least: dict[int, Floats] = {}  # entry i: a node's fewest errors with i + 1 leaves
    for number in sorted(tree.nodes, reverse=True):
        least[number] = np.array([tree.errors(number, class_weights)])
        if not tree.is_leaf(number):
            shorter, longer = sorted((least[child] for child in children(number)), key=len)
            split = np.full(len(shorter) + len(longer) - 1, np.inf)
            for extra, errors in enumerate(shorter):
                window = split[extra : extra + len(longer)]
                np.minimum(window, longer + errors, out=window)
            least[number] = np.append(least[number], split)[:max_leaves]

    best = least[ROOT]
    nodes = {}
    waiting = [(ROOT, int(np.argmax(best <= best.min() * (1 + 1e-12))))]
    while waiting:
        number, splits = waiting.pop()
        nodes[number] = tree.nodes[number]
        if splits:
            left, right = children(number)
            shares = np.arange(max(0, splits - len(least[right])), min(splits, len(least[left])))
            to_left = int(shares[(least[left][shares] + least[right][splits - 1 - shares]).argmin()])
            waiting += [(left, to_left), (right, splits - 1 - to_left)]
    return replace(tree, nodes=nodes)

"""Making a grown tree smaller. Errors are weighted by case weights and costs throughout."""

import math
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from rulec.learners.tree.auc import Floats
from rulec.learners.tree.nodes import ROOT, Tree, children
from rulec.learners.tree.options import TreeOptions


def pruned(grown: Tree, options: TreeOptions, class_weights: Floats) -> Tree:
    """From the bottom up, merge the pairs of sibling leaves that the overfit mode finds needless."""
    if options.overfit not in ("leafcut", "prune"):
        return grown
    tree, z = replace(grown, nodes=dict(grown.nodes)), -NormalDist().inv_cdf(options.prune_confidence)

    def feared_errors(number: int) -> float:
        node = tree.nodes[number]
        mass = float(node.weights @ class_weights)
        return mass and mass * upper_error_rate(tree.errors(number, class_weights) / mass, node.size, z)

    for number in sorted(grown.nodes, reverse=True):
        left, right = children(number)
        if tree.is_leaf(number) or tree.nodes[left].pinned or not (tree.is_leaf(left) and tree.is_leaf(right)):
            continue
        if options.overfit == "leafcut":
            needless = tree.label(left) == tree.label(right)
        else:
            needless = feared_errors(number) <= (feared_errors(left) + feared_errors(right)) * (1 + 1e-12)
        if needless:
            del tree.nodes[left], tree.nodes[right]
    return tree


def upper_error_rate(rate: float, size: float, z: float) -> float:
    """The upper end of Wilson's interval, which stands in for C4.5's binomial bound."""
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
    nodes, waiting = {}, [(ROOT, int(np.argmax(best <= best.min() * (1 + 1e-12))))]
    while waiting:
        number, splits = waiting.pop()
        nodes[number] = tree.nodes[number]
        if splits:
            left, right = children(number)
            shares = np.arange(max(0, splits - len(least[right])), min(splits, len(least[left])))
            to_left = int(shares[(least[left][shares] + least[right][splits - 1 - shares]).argmin()])
            waiting += [(left, to_left), (right, splits - 1 - to_left)]
    return replace(tree, nodes=nodes)

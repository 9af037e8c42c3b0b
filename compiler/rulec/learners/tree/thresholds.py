"""Class thresholds that are tuned to the costs."""

import numpy as np

from rulec.learners.tree.auc import Floats
from rulec.learners.tree.nodes import Tree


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
    cost, improved = _cost(weights, cost_as, favour), True
    while improved:
        improved = False
        for own in range(len(favour)):
            trial = favour.copy()
            trial[own] = _best_favour(weights, cost_as, favour, own)
            if (trial_cost := _cost(weights, cost_as, trial)) < cost * (1 - 1e-12):
                favour, cost, improved = trial, trial_cost, True
    return favour


def _cost(weights: Floats, cost_as: Floats, favour: Floats) -> float:
    return float(cost_as[np.arange(len(weights)), (weights * favour).argmax(axis=1)].sum())


def _best_favour(weights: Floats, cost_as: Floats, favour: Floats, own: int) -> float:
    """As a class's favour rises, the leaves turn to it one by one; the best lies between two such turns."""
    claims = weights * favour
    claims[:, own] = 0
    open_to_it = np.flatnonzero((weights[:, own] > 0) & claims.any(axis=1))
    if not len(open_to_it):
        return float(favour[own])
    rival = claims[open_to_it].argmax(axis=1)
    turns, turn = np.unique(claims[open_to_it, rival] / weights[open_to_it, own], return_inverse=True)
    change = np.bincount(turn, cost_as[open_to_it, own] - cost_as[open_to_it, rival])
    edges = np.concatenate([turns[:1] / 4, turns, turns[-1:] * 4])
    best = np.append(0, change.cumsum()).argmin()
    return float(np.sqrt(edges[best] * edges[best + 1]))

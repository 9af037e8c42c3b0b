"""The criteria, against published values and against searches by brute force."""

import math
from itertools import combinations, permutations

import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy as shannon
from sklearn.metrics import roc_auc_score

import rulec
from rulec.learners.tree.entropies import FAMILIES, entropy
from rulec_runtime.batch import evaluate

SHARES = np.array([0.5, 0.25, 0.25, 0.0])
NATS = 1.5 * math.log(2)
COSTS = np.array([[0, 1, 1], [1, 0, 5], [1, 10, 0]])


@pytest.mark.parametrize(
    ("family", "order", "degree", "expected"),
    [
        ("shannon", 2, 3, 1.5),
        ("renyi", 2, 3, 1.415037),
        ("tsallis", 2, 3, 0.625),
        ("sharma-mittal", 2, 3, 0.4296875),
        ("sharma-taneja", 2, 3, 0.875),
        ("kapur", 2, 3, 0.798508),
        ("renyi", 1, 3, 1.5),
        ("renyi", 5000, 3, 5000 / 4999),
        ("tsallis", 1, 3, NATS),
        ("sharma-mittal", 2, 1, 1.415037 * math.log(2)),
        ("sharma-mittal", 2, 2, 0.625),
        ("sharma-mittal", 1, 3, (math.exp(-2 * NATS) - 1) / -2),
        ("sharma-mittal", 1, 1, NATS),
        ("sharma-taneja", 1, 1, 1.5),
        ("sharma-taneja", 2, 2, 1.0),
        ("kapur", 2, 1, 1.415037 * math.log(2)),
        ("kapur", 1, 2, 4 / 3 * math.log(2)),
    ],
)
def test_entropies_and_their_limits(family, order, degree, expected):
    def value(shares, nudge=0.0):
        return entropy(FAMILIES[family], order + nudge, degree - nudge, shares)

    assert value(SHARES) == pytest.approx(expected, abs=1e-6)
    assert value(SHARES, 1e-4) == pytest.approx(expected, abs=1e-3)
    assert value(np.array([0.0, 1.0])) == 0


def every_cut(X, inside):
    """Each test `x <= v`, as its text and the rows inside the node that pass it."""
    for name in X:
        for value in np.unique(X[name][inside])[:-1]:
            yield f"{name} <= {value:g}", inside & (X[name] <= value).to_numpy()


@pytest.mark.parametrize("criterion", FAMILIES)
def test_the_offers_are_the_best_gain_ratios(iris, criterion):
    X, y = iris
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    masses = pd.get_dummies(y).to_numpy() * weights[:, None] * COSTS.sum(axis=1)

    def impurity(rows):
        own = masses[rows].sum(axis=0)
        return own.sum() / masses.sum() * entropy(FAMILIES[criterion], 0.5, 2.0, own / own.sum())

    everything = np.ones(len(y), bool)
    ratios = {
        text: (impurity(everything) - impurity(left) - impurity(~left))
        / shannon([masses[left].sum(), masses[~left].sum()], base=2)
        for text, left in every_cut(X, everything)
    }
    settings = {"entropy_order": 0.5, "entropy_degree": 2, "min_samples_leaf": 1, "offer": "overall", "top_splits": 6}
    session = rulec.TreeSession(X, y, criterion=criterion, sample_weight=weights, costs=COSTS, **settings)
    assert [own.score for own in session.candidates] == pytest.approx(sorted(ratios.values())[::-1][:6])
    for own in session.candidates:
        name, _, threshold = own.split.split()
        assert own.score == pytest.approx(ratios[f"{name} <= {X[name][X[name] <= float(threshold)].max():g}"])


def hand_and_till(leaf, y, weighting="none"):
    classes = np.unique(y, return_inverse=True)[1]
    shares = pd.DataFrame(np.eye(3)[classes]).groupby(leaf).transform("mean").to_numpy()
    sizes, areas, weights = np.bincount(classes, minlength=3), [], []
    for i, j in permutations(np.unique(classes), 2):
        rows = np.isin(classes, [i, j])
        areas.append(roc_auc_score(classes[rows] == i, shares[rows, i]))
        weights.append(sizes[i] + sizes[j] if weighting == "size" else 1)
    return np.average(areas, weights=weights)


@pytest.mark.parametrize("weighting", ["none", "size"])
@pytest.mark.parametrize("criterion", ["auc-local", "auc-semi-global", "auc-global"])
def test_auc_gains_are_differences_of_auc(untidy, criterion, weighting):
    X, y = untidy[0][["amount", "count"]].fillna(0).round(), untidy[1].to_numpy()
    session = rulec.TreeSession(
        X, y, criterion=criterion, auc_weighting=weighting, min_samples_leaf=1, overfit="none", offer="overall"
    )
    session.split("count <= 2")
    leaf = np.where(X["count"] <= 2, 2, 3)

    def gains(node):
        scope = leaf == node if criterion == "auc-local" else leaf > 0
        before = hand_and_till(leaf[scope], y[scope], weighting)
        cuts = every_cut(X, leaf == node)
        return [hand_and_till((leaf + 9 * left)[scope], y[scope], weighting) - before for _, left in cuts]

    node = max((2, 3), key=lambda own: max(gains(own))) if criterion == "auc-global" else 2
    assert session.node == node
    assert [own.score for own in session.candidates] == pytest.approx(sorted(gains(node))[::-1][:3])


def test_weighting_by_cost_attends_to_the_costly_pair():
    X, y = {"a": [0] * 10 + [1] * 20, "b": [0] * 10 + [0, 1] * 5 + [1] * 10}, np.repeat([0, 1, 2], 10)
    costs = [[0, 0.01, 0.01], [0.01, 0, 9], [0.01, 9, 0]]
    roots = [
        rulec.TreeSession(X, y, criterion="auc-local", auc_weighting=own, costs=costs).candidates[0].split
        for own in ("none", "cost")
    ]
    assert roots == ["a <= 0", "b <= 0"]


def test_two_classes_get_the_best_of_all_sets_of_categories():
    random = np.random.default_rng(1)
    colour = random.choice(list("abcdef"), 600, p=[0.4, 0.2, 0.2, 0.1, 0.05, 0.05])
    y = random.random(600) < pd.Series(colour).map(dict(zip("abcdef", [0.3, 0.8, 0.1, 0.5, 0.9, 0.2], strict=True)))
    program = rulec.learn({"colour": colour}, y, method="tree", criterion="auc-local", max_depth=1, overfit="none")
    subsets = (own for size in range(1, 6) for own in combinations("abcdef", size))
    best = max(roc_auc_score(y, np.isin(colour, own)) for own in subsets)
    assert roc_auc_score(y, program.predict_proba({"colour": colour})[:, 1]) == pytest.approx(best)


def test_many_classes_group_the_categories_that_are_alike():
    X = {"letter": np.repeat(list("abcd"), 20)}
    program = rulec.learn(X, np.concatenate([[0, 2] * 10, [1] * 20] * 2), method="tree", max_depth=1)
    chosen = evaluate(program, {"letter": list("abcd")}).chosen
    assert chosen[0] == chosen[2] != chosen[1] == chosen[3]


def test_c45_cuts_at_midpoints_and_charges_for_the_choice(iris):
    options = {"method": "tree", "criterion": "c45", "max_depth": None, "min_samples_leaf": 2, "overfit": "prune"}
    program = rulec.learn(*iris, **options)
    assert (len(program.rules) + 1, (program.predict(iris[0]) == iris[1]).sum()) == (5, 147)
    assert 'if petal_width <= 0.8 then "setosa"' in rulec.dumps(program)
    noise = np.random.default_rng(0).random((2, 500))
    assert rulec.learn({"x": noise[0]}, noise[1] < 0.3, **options).rules == ()

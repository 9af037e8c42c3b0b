"""Section 10 of the paper: a team of 10 out of 20 wins if exactly one of players 1 and 2 is in it."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier

from rulec import intrees

TRUE_RULES = {
    ("X1 <= 0 and X2 <= 0", "lose"),
    ("X1 > 0 and X2 > 0", "lose"),
    ("X1 > 0 and X2 <= 0", "win"),
    ("X1 <= 0 and X2 > 0", "win"),
}


def teams(count, seed):
    plays = np.random.default_rng(seed).permuted(np.tile(np.arange(20) < 10, (count, 1)), axis=1)
    X = pd.DataFrame(plays.astype(int), columns=[f"X{player}" for player in range(1, 21)])
    return X, np.where(plays[:, 0] != plays[:, 1], "win", "lose")


def spelled(rules):
    frame = rules.to_frame()
    return list(zip(frame.condition, frame.prediction, strict=True))


@pytest.fixture(scope="module")
def example():
    """One draw of 100 teams, as in the paper. On others, chance patterns can be as frequent as the true ones."""
    return stages(seed=7)


def stages(seed):
    X, y = teams(100, seed)
    # Like the paper's regularised forest, and unlike the default one, it tries most players at every node.
    forest = RandomForestClassifier(100, max_features=0.75, random_state=0).fit(X, y)
    rules = intrees.measure_rules(intrees.extract_conditions(X, model=forest), X, y)
    return X, y, rules, intrees.prune_rules(rules, X, y)


def test_selection_finds_the_four_true_rules(example):
    X, y, _, pruned = example
    assert sorted(spelled(intrees.select_rules(pruned, X, y))) == sorted(TRUE_RULES)


def test_stel_is_exact_on_new_teams(example):
    X, y, _, pruned = example
    new_X, new_y = teams(1000, seed=99)
    for rules in (pruned, intrees.select_rules(pruned, X, y)):
        program = intrees.build_stel(rules, X, y)
        assert len(program.rules) <= 3
        assert (program.predict(new_X) == new_y).all()


def test_the_top_four_interactions_are_the_true_ones(example):
    top = intrees.frequent_interactions(example[2], min_length=2)[:4]
    assert set(spelled(top)) == TRUE_RULES
    assert top.to_frame().confidence.tolist() == [1, 1, 1, 1]


def test_the_top_pair_of_variables_is_the_true_one(example):
    assert intrees.frequent_variables(example[2], min_length=2).variables[0] == "X1 and X2"


@pytest.mark.parametrize("seed", range(4))
def test_on_other_draws_selection_keeps_only_true_rules_and_they_suffice(seed):
    X, y, _, pruned = stages(seed)
    chosen = intrees.select_rules(pruned, X, y)
    assert set(spelled(chosen)) <= TRUE_RULES
    assert (intrees.build_stel(chosen, X, y).predict(X) == y).all()

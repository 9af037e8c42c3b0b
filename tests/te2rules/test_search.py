"""The search against enumerations that know only scikit-learn's own paths and Python's sets."""

from itertools import combinations, product

import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier

import rulec
from rulec.learners.te2rules import joining, search
from rulec_runtime.batch import rule_masks
from tests.te2rules.conftest import make_rows


def rows_of(mask):
    return frozenset(np.flatnonzero(mask).tolist())


def small_case(kind, seed):
    """Rows, a model, its positives and, for each tree, the rows of every node but the root."""
    X, y = make_rows(300, seed)
    model = kind(n_estimators=10, max_depth=2, random_state=seed)
    if kind is GradientBoostingClassifier:
        model.set_params(learning_rate=0.7)
    model.fit(X, y)
    paths = [tree.decision_path(X.to_numpy()).toarray() for tree in np.ravel(model.estimators_)]
    return X, model, rows_of(model.predict(X)), [[rows_of(node) for node in path.T[1:]] for path in paths]


def pooled_rows(X, model, **options):
    pool = rulec.RulePool.mine(X, model=model, positive_class=1, drop_conditions=False, **options)
    return set(pool.explain(X).groupby("rule_id")["row"].agg(frozenset))


def staged_apriori(trees, positives, num_stages, rule_precision, min_support, jaccard_threshold):
    level = {((tree, node),): rows for tree, nodes in enumerate(trees) for node, rows in enumerate(nodes)}
    accepted, unexplained = set(), positives
    for _ in range(num_stages):
        level = {nodes: rows for nodes, rows in level.items() if len(rows & positives) > min_support}
        precise = {rows for rows in level.values() if len(rows & positives) / len(rows) >= rule_precision}
        accepted |= precise
        unexplained = unexplained.difference(*precise)
        still_open = [(nodes, rows) for nodes, rows in level.items() if rows not in precise and rows & unexplained]
        level = {
            (*left, right[-1]): first & second
            for (left, first), (right, second) in product(still_open, repeat=2)
            if left[1:] == right[:-1]
            and left[-1][0] < right[-1][0]
            and first & second & unexplained
            and len(first & second) / len(first | second) <= jaccard_threshold
        }
    return accepted


CASES = list(product([GradientBoostingClassifier, RandomForestClassifier], [1, 2, 3]))


@pytest.mark.parametrize(("kind", "seed"), CASES)
@pytest.mark.parametrize(
    "settings", [(1, 0.7, 0, 0.2), (2, 0.95, 0, 0.2), (3, 0.95, 0, 0.5), (3, 0.9, 4, 1.0), (4, 1.0, 0, 1.0)]
)
def test_the_pool_is_what_a_plain_apriori_accepts(kind, seed, settings):
    X, model, positives, trees = small_case(kind, seed)
    options = dict(zip(["num_stages", "rule_precision", "min_support", "jaccard_threshold"], settings, strict=True))
    expected = staged_apriori(trees, positives, **options)
    assert expected
    assert pooled_rows(X, model, **options) == expected


@pytest.mark.parametrize(("kind", "seed"), CASES)
def test_pruning_loses_no_positive_that_any_combination_explains(kind, seed):
    X, model, positives, trees = small_case(kind, seed)
    every = (
        frozenset.intersection(*nodes)
        for size in (1, 2, 3)
        for some_trees in combinations(trees, size)
        for nodes in product(*some_trees)
    )
    precise = {rows for rows in every if rows and len(rows & positives) / len(rows) >= 0.95}
    found = pooled_rows(X, model, jaccard_threshold=1)
    assert found <= precise
    assert positives.difference(*found) == positives.difference(*precise)


def test_the_cover_is_greedy_and_complete(boosted):
    X, model = boosted
    program = rulec.learn(X, model=model, method="te2rules")
    rest = rows_of(model.predict(X))
    reachable = rest - rest.difference(*pooled_rows(X, model))
    left = [rows_of(mask) for mask in rule_masks(program, X)]
    while left:
        assert 0 < len(left[0] & rest) == max(len(rows & rest) for rows in left)
        rest -= left.pop(0)
    assert not rest & reachable


def test_chunks_and_threads_do_not_change_the_rules(monkeypatch):
    X, y = make_rows(3000, seed=4)
    model = GradientBoostingClassifier(n_estimators=60, random_state=0).fit(X, y)
    whole = rulec.dumps(rulec.learn(X, model=model, method="te2rules", n_jobs=1))
    assert rulec.dumps(rulec.learn(X, model=model, method="te2rules", n_jobs=3)) == whole
    monkeypatch.setattr(joining, "_CHUNK", 5000)
    assert rulec.dumps(rulec.learn(X, model=model, method="te2rules", n_jobs=1)) == whole


def test_a_cap_on_candidates_is_kept_and_stated(boosted):
    X, model = boosted
    assert rulec.learn(X, model=model, method="te2rules").notes == ()
    program = rulec.learn(X, model=model, method="te2rules", num_stages=2, max_candidates=900)
    assert program.notes[0].startswith("A cap cut the search short: stage 2 tried 900 of ")
    assert rulec.parse(rulec.dumps(program)).notes == program.notes


@pytest.mark.parametrize(
    ("module", "cap", "words"),
    [(search, "MAX_NODES", "the 100 shallowest of"), (search, "MAX_OPEN", "stage 2 passed on")],
)
def test_the_caps_on_memory_are_stated(boosted, monkeypatch, module, cap, words):
    X, model = boosted
    monkeypatch.setattr(module, cap, 100)
    program = rulec.learn(X, model=model, method="te2rules", max_depth=2)
    assert any(words in note for note in program.notes)
    assert (program.predict(X) == model.predict(X)).mean() > 0.9


def test_thinning_the_accepted_rules_loses_no_positive(boosted, monkeypatch):
    X, model = boosted
    positives = rows_of(model.predict(X))
    unexplained = positives.difference(*pooled_rows(X, model, num_stages=2))
    monkeypatch.setattr(search, "MAX_ACCEPTED", 200)
    assert "stage 2 kept 100 of" in rulec.learn(X, model=model, method="te2rules", num_stages=2).notes[0]
    assert positives.difference(*pooled_rows(X, model, num_stages=2)) == unexplained

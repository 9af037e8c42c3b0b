import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier

import rulec
from rulec import RulecError
from rulec.coverage.bitsets import pack
from rulec.coverage.paths import walk
from rulec.coverage.tighten import tighten
from rulec.ensembles.forest import train_forest
from rulec.evaluation.measures import Meter
from rulec.learners.hill_climb.climbing import Draws, Electorate, Pool, climb
from rulec.learners.hill_climb.method import distinct_leaves, rule_scores
from rulec.learners.preparing import prepare_task


def learn(X, y=None, **options):
    return rulec.learn(X, y, method="hill-climb", **{"max_trees": 40, "restarts": 3, "steps": 200} | options)


def accuracy(program, X, y):
    return (program.predict(X) == y).mean()


def pool_of(masks, outcomes, truth, class_count):
    ids = np.arange(len(masks), dtype=np.int32)[:, None]
    ones = np.ones(len(masks))
    return Pool(pack(np.array(masks, bool)), ids, np.array(outcomes), ones, ones, np.array(truth), class_count)


@pytest.fixture(scope="module")
def cancer():
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    return X, y, RandomForestClassifier(40, random_state=0).fit(X[::2], y[::2])


def test_scores_match_the_papers_table_4():
    correct, wrong, length = np.array([(30, 0, 1), (34, 0, 1), (30, 2, 2), (19, 0, 4), (0, 0, 1)]).T
    assert rule_scores(correct, wrong, length).tolist() == [38.5, 43.5, 20.875, 10.5, 0]
    assert rule_scores(correct, wrong).tolist() == [8.5, 9.5, 5.875, 5.75, 0]


@pytest.mark.parametrize("depth", [None, 2])
def test_routed_counts_equal_those_of_the_conditions(penguins, depth):
    task = prepare_task(*penguins)
    nodes = walk(train_forest(task.table, task.goal, seed=0, trees=20), depth)
    leaves = distinct_leaves(nodes, task.table, task.goal)
    conditions = nodes.conditions(leaves.position)
    counts = Meter(conditions.terms, task.table, task.goal).sums(conditions.ids)
    assert (counts[np.arange(len(counts)), leaves.outcome] == leaves.correct).all()
    assert (counts.sum(axis=1) == leaves.correct + leaves.wrong).all()
    assert (tighten(conditions).lengths <= leaves.length).all()
    assert (tighten(conditions).lengths == leaves.length).mean() > 0.9


def test_identical_leaves_count_once():
    X, y = pd.DataFrame({"x": range(9)}), list("aaabbbccc")
    task = prepare_task(X, model=RandomForestClassifier(5, bootstrap=False, random_state=0).fit(X, y))
    leaves = distinct_leaves(walk(task.ensemble), task.table, task.goal)
    assert sorted(zip(leaves.outcome, leaves.correct, leaves.length, strict=True)) == [(0, 3, 1), (1, 3, 2), (2, 3, 1)]


def test_incremental_votes_equal_a_recount():
    random = np.random.default_rng(0)
    masks, outcomes, truth = random.random((30, 150)) < 0.2, random.integers(3, size=30), random.integers(3, size=150)
    voters = Electorate(pool_of(masks, outcomes, truth, 3))
    for rule in random.integers(30, size=100).tolist():
        voters.move(*((None, rule) if rule in voters.members else (rule, None)))
        votes = masks[voters.members].T @ np.eye(3)[outcomes[voters.members]]
        assert voters.correct == (votes.argmax(axis=1) == truth).sum()


@pytest.mark.parametrize(("strict", "members"), [(True, [0, 1]), (False, [0, 1, 2])])
def test_a_strict_climb_keeps_only_moves_that_raise_accuracy(strict, members):
    # Rule 1 mends a row, rule 2 only confirms one, and rule 3 spoils one.
    pool = pool_of([[0, 1, 0], [0, 0, 1], [1, 0, 0], [1, 0, 0]], [1, 1, 0, 1], truth=[0, 1, 1], class_count=2)
    draws = Draws(np.array([0]), np.array([3, 1, 2]), adds=np.ones(3, bool), spins=np.zeros(3))
    assert climb(pool, draws, max_rules=9, strict=strict).members == members


@pytest.mark.parametrize("options", [{}, {"strict": True}, {"rule_score": "cmpr"}, {"sweep": True}])
def test_a_vote_generalises_over_categories_and_gaps(penguins, options):
    X, y = (part.sample(frac=1, random_state=0) for part in penguins)
    program = learn(X[::2], y[::2], initial_rules=20, **options)
    assert accuracy(program, X[1::2], y[1::2]) > 0.9
    assert rulec.parse(rulec.dumps(program)) == program
    assert len({(rule.tests, rule.outcome) for rule in program.rules}) == len(program.rules)


def test_the_file_holds_the_tie_break_the_default_and_true_counts(penguins):
    program = learn(*penguins)
    assert 'vote main ties "Adelie", "Gentoo", "Chinstrap"' in rulec.dumps(program)
    assert program.lists[0].default.outcome == "Adelie"
    assert [rule.rows for rule in program.lists[0].all_rules] == rulec.measure(program, *penguins).rows.tolist()


@pytest.mark.parametrize("strict", [False, True])
def test_limits_are_hard(penguins, strict):
    program = learn(*penguins, max_rules=3, max_conditions=2, strict=strict)
    assert len(program.rules) <= 3
    assert max(rule.length for rule in program.rules) <= 2
    assert accuracy(program, *penguins) > 0.9


def test_initial_rules_sets_the_size_and_a_sweep_cuts_it(cancer):
    X, _, model = cancer
    small, large, swept = (
        learn(X, model=model, initial_rules=n, sweep=s) for n, s in [(8, False), (60, False), (60, True)]
    )
    assert len(small.rules) <= 8 < 50 <= len(large.rules) <= 60
    assert len(swept.rules) < len(large.rules) / 2
    assert accuracy(swept, X, model.predict(X)) >= accuracy(large, X, model.predict(X)) > 0.97


def test_cmpr_gives_shorter_rules(cancer):
    X, y, model = cancer
    plain, cmpr = (learn(X, y, model=model, initial_rules=40, steps=0, rule_score=score) for score in ("plain", "cmpr"))
    assert sum(rule.length for rule in cmpr.rules) < sum(rule.length for rule in plain.rules)


def test_a_boosted_model_is_imitated(cancer):
    X, y, _ = cancer
    model = GradientBoostingClassifier(n_estimators=10, random_state=0).fit(X, y)
    assert accuracy(learn(X, model=model), X, model.predict(X)) > 0.97


def test_the_seed_matters_and_the_thread_count_does_not(penguins, monkeypatch):
    monkeypatch.setattr("rulec_runtime.threads._MIN_THREADED_WORK", 0)  # or a table this small gets one thread
    one, three, other = (learn(*penguins, n_jobs=jobs, random_state=seed) for jobs, seed in [(1, 0), (3, 0), (1, 1)])
    assert rulec.dumps(one) == rulec.dumps(three) != rulec.dumps(other)


def test_far_more_columns_than_rows():
    X, y = np.random.default_rng(0).normal(size=(60, 2000)), np.arange(60) % 2
    X[:, :100] += 3 * y[:, None]
    assert accuracy(learn(X[:40], y[:40], initial_rules=9), X[40:], y[40:]) >= 0.9


def test_with_nothing_to_split_on_only_the_default_is_left():
    program = learn({"x": [1.0] * 6}, list("bbbbaa"))
    assert rulec.parse(rulec.dumps(program)).predict({"x": [1.0]}).tolist() == ["b"]


@pytest.mark.parametrize(
    "options", [{"initial_rules": 0}, {"initial_rules": 10**6}, {"rule_score": "x"}, {"steps": 10**9}, {"restarts": 0}]
)
def test_bad_options_are_refused(penguins, options):
    with pytest.raises(RulecError, match=next(iter(options))):
        learn(*penguins, **options)

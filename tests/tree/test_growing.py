"""Automatic growth: the paper's results, columns of every kind, weights, costs, pruning and limits."""

import runpy

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.utils.estimator_checks import check_estimator

import rulec
from rulec.learners.preparing import prepare_task
from rulec.learners.tree.method import grow
from rulec.learners.tree.options import CRITERIA, TreeOptions
from rulec.learners.tree.pruning import upper_error_rate
from rulec.learners.tree.rules import leaf_rules
from rulec_runtime.batch import evaluate, rule_masks
from rulec_runtime.text import format_condition

PAPER_COSTS = np.array([[0, 1, 1], [1, 0, 5], [1, 10, 0]])


def tree(X, y, **options):
    return rulec.learn(X, y, method="tree", **options)


def conditions(program):
    return [format_condition(rule.tests) for rule in program.rules]


def errors(program, X, y):
    return int((program.predict(X) != y).sum())


@pytest.mark.parametrize(
    ("options", "expected", "wrong"),
    [
        ({"min_samples_leaf": 10}, ["petal_length > 1.9 and petal_width <= 1.75"], 6),
        ({}, ["1.9 < petal_length <= 4.95 and petal_width <= 1.75", "petal_length > 4.95 and petal_width <= 1.75"], 4),
        ({"min_samples_leaf": 10, "costs": PAPER_COSTS}, ["1.9 < petal_length <= 4.7"], 7),
    ],
    ids=["96%", "97.33%", "95.33% with costs"],
)
def test_the_papers_iris_trees(iris, options, expected, wrong):
    program = tree(*iris, **options)
    assert conditions(program) == ["petal_length <= 1.9", *expected]
    assert errors(program, *iris) == wrong


@pytest.mark.parametrize("criterion", CRITERIA)
def test_the_rules_are_the_tree(untidy, criterion):
    X, y = untidy
    program = rulec.parse(rulec.dumps(tree(X, y, criterion=criterion, max_depth=7, overfit="none")))
    rows = [rule.rows for rule in program.lists[0].all_rules]
    assert np.bincount(evaluate(program, X).chosen).tolist() == rows
    assert np.sum(list(rule_masks(program, X)), axis=0).max() == 1
    assert min(rows) >= 5
    assert errors(program, X, y) < 0.8 * (y != y.mode()[0]).sum()


def test_a_tree_compiles_like_any_program(untidy, tmp_path):
    X, y = untidy
    program = tree(X, y)
    (tmp_path / "model.py").write_text(rulec.compile(program, "python"))
    predict = runpy.run_path(str(tmp_path / "model.py"))["predict"]
    rows = X.astype(object).where(X.notna(), None).to_dict("records")
    assert list(map(predict, rows)) == program.predict(X).tolist()


@pytest.mark.parametrize("gaps", ["low", "high", "own"])
def test_missing_values_go_where_they_fit(gaps):
    X = {"x": [1.0] * 10 + [2.0] * 10 + [np.nan] * 10}
    y = ["low"] * 10 + ["high"] * 10 + [gaps] * 10
    program = tree(X, y)
    assert program.predict(X).tolist() == y
    assert len(program.rules) == 1 + (gaps == "own")


def test_among_several_classes_an_unseen_category_joins_the_larger_child():
    X = {"colour": ["red"] * 10 + ["green"] * 8 + ["blue"] * 30}
    for first, second, largest in ("abc", "cba"):
        y = [first] * 10 + [second] * 8 + [largest] * 30
        assert tree(X, y).predict({"colour": ["mauve"]}).tolist() == [largest]


def test_of_two_classes_a_blank_or_a_new_category_gets_the_mildest_leaf_that_is_no_safer_than_average():
    X = pd.DataFrame({"debt": [9] * 10 + [1] * 90, "home": ["own"] * 80 + ["rent"] * 20})
    y = ["bad"] * 10 + ["good"] * 84 + ["bad"] * 6
    program = tree(X, y, overfit="none")
    odd = pd.DataFrame({"debt": [None, None, 1, 1, 1], "home": [None, "own", None, "boat", "rent"]})
    assert program.predict_proba(odd)[:, 0] == pytest.approx(7 / 22, abs=1e-4)
    assert "missing" not in " ".join(conditions(program))
    assert rulec.TreeSession(X, y, overfit="none").program.lists == program.lists


def test_ordered_categories_keep_their_order():
    sizes, y = np.repeat(["S", "M", "L"], [10, 20, 15]), np.repeat([0, 1, 0], [10, 20, 15])
    assert errors(tree({"size": sizes}, y, max_depth=1), {"size": sizes}, y) == 0
    typed = tree({"size": pd.Categorical(sizes, ["S", "M", "L"], ordered=True)}, y, max_depth=1)
    declared = tree({"size": sizes}, y, max_depth=1, ordered=["size=XS,S,M,L"])
    assert conditions(typed) == conditions(declared) == ['size in {"L"}']


def test_counts_act_as_repeated_rows(untidy):
    X, y = untidy
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    rows = np.repeat(np.arange(len(y)), weights)
    for options in ({"overfit": "prune"}, {"criterion": "auc-semi-global", "auc_weighting": "size"}):
        weighted, repeated = tree(X, y, counts=weights, **options), tree(X.iloc[rows], y.iloc[rows], **options)
        assert conditions(weighted) == conditions(repeated)
        assert (weighted.predict_proba(X) == repeated.predict_proba(X)).all()


def test_a_given_leaf_size_counts_rows_whatever_they_weigh(untidy):
    for weight in (1e-3, 100):
        program = tree(*untidy, sample_weight=np.full(len(untidy[1]), weight), min_samples_leaf=20)
        assert conditions(program) == conditions(tree(*untidy, min_samples_leaf=20))


def test_costs_move_the_class_but_not_the_probabilities():
    X, y = {"x": [0] * 100 + [1] * 100}, [0] * 99 + [1] + [0] * 80 + [1] * 20
    costs = {(1, 0): 5}
    assert tree(X, y).predict({"x": [0, 1]}).tolist() == [0, 0]
    assert tree(X, y, costs=costs, class_thresholds="equal").predict({"x": [0, 1]}).tolist() == [0, 0]
    for thresholds in (None, "theoretical", "tuned"):
        program = tree(X, y, costs=costs, class_thresholds=thresholds)
        assert program.predict({"x": [0, 1]}).tolist() == [0, 1]
        assert program.predict_proba({"x": [1]})[0, 1] == pytest.approx(21 / 102, abs=1e-4)


def test_tuned_thresholds_cost_least(untidy):
    X, y = untidy
    costs = np.array([[0, 1, 20], [3, 0, 1], [20, 1, 0]])
    total = {
        own: costs[y, tree(X, y, costs=costs, class_thresholds=own, max_depth=3).predict(X)].sum()
        for own in ("equal", "theoretical", "tuned")
    }
    assert total["tuned"] <= total["equal"]
    assert total["tuned"] < total["theoretical"]


def test_cp_is_a_share_of_the_roots_errors(iris):
    """The first split removes 50 of the 100 errors, and the second 44."""
    assert [len(tree(*iris, cp=cp).rules) for cp in (0.43, 0.45, 0.5)] == [2, 1, 0]


def test_overfit_modes(untidy):
    task = prepare_task(*untidy)
    trees = {mode: grow(task, TreeOptions(overfit=mode)) for mode in ("none", "leafcut", "avoid", "prune")}

    def twins(own):
        leaves = own.leaves()
        return [left for left in leaves if left ^ 1 in leaves and own.label(left) == own.label(left ^ 1)]

    assert twins(trees["none"])
    assert not twins(trees["leafcut"])
    assert all(trees["avoid"].label(own) != trees["avoid"].label(own ^ 1) for own in trees["avoid"].nodes if own > 1)
    assert (tree(*untidy, overfit="none").predict(untidy[0]) == tree(*untidy).predict(untidy[0])).all()
    harsh = grow(task, TreeOptions(overfit="prune", prune_confidence=0.001))
    assert harsh.nodes.keys() < trees["prune"].nodes.keys() < trees["none"].nodes.keys()
    assert upper_error_rate(2 / 6, 6, 0.69) == pytest.approx(0.47, abs=0.005)  # Witten and Frank's example


def test_limits_on_rules_and_conditions_are_hard(untidy):
    wrong = []
    for max_rules in range(1, 8):
        program = tree(*untidy, max_rules=max_rules, max_conditions=4, max_depth=None)
        assert len(program.rules) <= max_rules
        assert all(rule.length <= 4 for rule in program.rules)
        wrong.append(errors(program, *untidy))
    assert wrong == sorted(wrong, reverse=True)
    assert wrong[-1] < wrong[0]


def test_depth_needs_no_recursion():
    task = prepare_task({"x": np.arange(1200.0)}, np.arange(1200) % 2)
    leaves = leaf_rules(grow(task, TreeOptions(max_depth=None, min_samples_leaf=1)), task)
    assert len(leaves) == 1200


def test_threads_do_not_change_the_rules():
    X, y = make_classification(60_000, 10, random_state=0)
    assert rulec.dumps(tree(X, y, max_depth=3, n_jobs=1)) == rulec.dumps(tree(X, y, max_depth=3, n_jobs=3))


def test_a_tree_imitates_a_model(iris):
    X, y = iris
    forest = RandomForestClassifier(10, max_depth=2, random_state=0).fit(X, y)
    assert errors(rulec.learn(X, model=forest, method="tree", min_samples_leaf=1), X, forest.predict(X)) == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"criterion": "gini"}, "criterion must be one of shannon, renyi"),
        ({"criterion": "renyi", "entropy_order": 0}, "entropy_order must be a finite number above 0"),
        ({"criterion": "sharma-mittal", "entropy_degree": np.nan}, "entropy_degree must be a finite number"),
        ({"criterion": "sharma-taneja", "entropy_degree": -1}, "above 0 for sharma-taneja"),
        ({"criterion": "kapur", "entropy_order": 0.4, "entropy_degree": 0.6}, "above 1 for kapur"),
        ({"class_thresholds": "tuned"}, "need costs"),
        ({"auc_weighting": "cost"}, "needs costs"),
        ({"prune_confidence": 0.6}, "at most 0.5"),
        ({"max_depth": 0}, "at least 1"),
        ({"ordered": ["colour=red,green"]}, "lacks 'blue'"),
        ({"ordered": ["color=red"]}, "did you mean 'colour'"),
        ({"ordered": ["amount=1,2"]}, "is a number, which has its own order"),
    ],
)
def test_wrong_options_are_refused_with_what_is_allowed(untidy, options, message):
    with pytest.raises(rulec.RulecError, match=message):
        tree(*untidy, **options)


@pytest.mark.filterwarnings("ignore")
def test_the_estimator_follows_scikit_learn(untidy):
    check_estimator(rulec.TreeClassifier())
    fitted = rulec.TreeClassifier("auc-global", max_depth=3, min_samples_leaf=8).fit(*untidy)
    assert fitted.program_ == tree(*untidy, criterion="auc-global", max_depth=3, min_samples_leaf=8)


@pytest.mark.parametrize("criterion", ["shannon", "c45"])
def test_rows_get_the_same_rule_in_single_precision(untidy, criterion):
    X, y = untidy
    program = rulec.learn(X, y, method="tree", criterion=criterion, overfit="none")
    stored = X.assign(amount=X["amount"].astype(np.float32).astype(float))
    assert (program.predict_proba(stored) == program.predict_proba(X)).all()


@pytest.mark.parametrize("criterion", ["shannon", "c45"])
@pytest.mark.parametrize("last", range(20240101, 20240109))
def test_a_date_as_a_number_is_split_exactly(criterion, last):
    days = 20240101 + np.arange(180) % 9
    program = rulec.learn({"day": days}, days > last, method="tree", criterion=criterion)
    assert (program.predict({"day": days}) == (days > last)).all()


@pytest.fixture
def bureau():
    """Low scores and one code are bad; the other code is good, though it is the lowest number."""
    random, size = np.random.default_rng(0), 600
    score = random.choice([-9, -1, np.nan, 0], size, p=[0.15, 0.15, 0.1, 0.6])
    score = np.where(score == 0, random.integers(300, 800, size), score)
    X = pd.DataFrame({"bureau": score, "debt": random.random(size), "income": random.random(size) + 1})
    return X, (score == -1) | ((score > 0) & (score < 500))


@pytest.mark.parametrize("noise", [0, 0.2])
def test_a_special_code_is_no_amount(bureau, noise):
    X, y = bureau
    y = y ^ (np.random.default_rng(1).random(len(y)) < noise)
    program = rulec.learn(X, y, method="tree", special={"bureau": [-1, -9]}, derive={"ratio": "debt / income"})
    bounds = [getattr(test, side, None) for rule in program.rules for test in rule.tests for side in ("lower", "upper")]
    assert all(bound.value > 0 for bound in bounds if bound)
    rules = program.lists[0].all_rules
    assert np.bincount(evaluate(program, X).chosen, minlength=len(rules)).tolist() == [rule.rows for rule in rules]
    assert noise or (program.predict(X) == y).all()


def test_a_session_keeps_its_codes_and_formulas(bureau, tmp_path):
    X, y = bureau
    session = rulec.TreeSession(X, y, held_out=bureau, special={"bureau": [-1, -9]}, derive={"ratio": "debt / income"})
    session.split("bureau = -1")
    session.split("ratio <= 0.3")
    session.split("bureau > 500")
    assert session.tree.training == session.tree.held_out
    session.save(tmp_path / "d.json")
    assert rulec.TreeSession.load(tmp_path / "d.json", X, y).program == session.program

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.datasets import load_breast_cancer, make_friedman1
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import rulec
from rulec.learners.refine.search import Found
from rulec_runtime.batch import evaluate
from rulec_runtime.text import format_condition


def refine(X, y=None, **options):
    return rulec.learn(X, y, method="refine", **{"effort": 0.1} | options)


def conditions(program):
    return {format_condition(rule.tests) for rule in program.rules}


def with_rules(program, rules):
    return replace(program, lists=(replace(program.lists[0], rules=tuple(rules)),))


@pytest.fixture(scope="module")
def cancer():
    return load_breast_cancer(return_X_y=True, as_frame=True)


@pytest.fixture(scope="module")
def rare():
    """Sick in a fifth of the rows above 0.9, and never elsewhere."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.integers(100, size=2000) / 100, "noise": rng.integers(3, size=2000)})
    return X, np.where((X["x"] > 0.9) & (rng.random(2000) < 0.2), "sick", "well")


def test_planted_rules_come_back_as_they_were_written():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "age": rng.integers(18, 80, 3000),
            "income": np.where(rng.random(3000) < 0.1, np.nan, rng.integers(5, 50, 3000) * 100),
            "region": rng.choice(list("abcdefgh"), 3000),
            "noise": rng.random(3000),
        }
    )
    y = ((X["age"] <= 30) & X["region"].isin(["b", "e"])) | (~(X["income"] > 1200) & (X["age"] > 60))
    ranking = refine(X, y)
    assert (ranking.predict(X) == y).all() and sum(rule.length for rule in ranking.rules) == 4
    program = refine(X, y, objective="error")
    assert conditions(program) == {'age <= 30 and region in {"b", "e"}', "age > 60 and (income <= 1200 or missing)"}
    assert (program.predict(X) == y).all()


@pytest.mark.parametrize("first", [2500, 2501])
def test_a_threshold_is_the_roundest_that_splits_the_same_rows(first):
    X = pd.DataFrame({"x": np.arange(2450, 2600)})
    program = refine(X, X["x"] >= first, objective="error")
    assert conditions(program).pop().endswith(" 2500") and (program.predict(X) == (X["x"] >= first)).all()


def test_an_exact_list_is_found_where_growth_alone_would_describe_the_wrong_class():
    rng = np.random.default_rng(1)
    cells = rng.random((700, 9)) < 0.55
    lines = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]
    X, y = pd.DataFrame(cells, columns=list("abcdefghi")), cells[:, lines].all(axis=2).any(axis=1)
    program = refine(X, y, max_rules=8, effort=1, objective="error")
    assert y.mean() > 0.5 and (program.predict(X) == y).all()


@pytest.mark.parametrize(("rules", "length", "rows"), [(1, 1, 1), (3, 2, 60), (12, 3, 20), (20, 40, 250)])
def test_limits_hold_for_the_printed_rules(cancer, rules, length, rows):
    program = refine(*cancer, max_rules=rules, max_conditions=length, min_samples_leaf=rows)
    printed = rulec.parse(rulec.dumps(program))
    decided = np.bincount(evaluate(printed, cancer[0]).chosen)
    assert 1 <= len(printed.rules) <= rules
    assert max(rule.length for rule in printed.rules) <= length
    assert decided[:-1].min() >= rows
    assert [rule.rows for rule in printed.lists[0].all_rules] == decided.tolist()


def test_every_rule_and_every_test_is_needed(cancer):
    X, y = cancer
    program = refine(X, y, max_rules=10, objective="error")
    right, rules = (program.predict(X) == y).sum(), list(program.rules)
    for place, rule in enumerate(rules):
        shorter = [[replace(rule, tests=tuple(t for t in rule.tests if t != test))] for test in rule.tests]
        for instead in [[], *(shorter if len(rule.tests) > 1 else [])]:
            assert (with_rules(program, rules[:place] + instead + rules[place + 1 :]).predict(X) == y).sum() < right


def test_the_curve_ends_at_the_list_that_was_asked_for(cancer):
    X, y = cancer
    program = refine(X, y, max_rules=4, objective="error")
    assert program.curve.measure == "training accuracy"
    assert program.curve.points[0] == (0, round(y.mean(), 4))
    assert program.curve.points[-1] == (len(program.rules), round((program.predict(X) == y).mean(), 4))


def test_more_tolerance_gives_a_shorter_list(penguins):
    assert [len(refine(*penguins, tolerance=tolerance).rules) for tolerance in (0.2, 1)] == [2, 1]


@pytest.mark.parametrize("objective", ["log-loss", "error"])
def test_probabilities_lie_within_what_the_real_rows_allow(cancer, objective):
    X, y = cancer
    program = refine(X, y, max_rules=3, objective=objective)
    chosen = evaluate(program, X).chosen
    for place, rule in enumerate(program.lists[0].all_rules):
        labels = y[chosen == place]
        low, high = binomtest(labels.sum(), len(labels)).proportion_ci()
        assert low - 1e-4 <= rule.probabilities[1] <= high + 1e-4
        assert rule.outcome == (labels.mean() > 0.5)


def test_noise_gets_few_rules():
    rng = np.random.default_rng(0)
    assert len(refine(rng.random((400, 4)), rng.random(400) < 0.25).rules) <= 1


@pytest.mark.parametrize(
    "draw", [lambda rng: rng.choice(list("pqrs"), 1500), lambda rng: rng.lognormal(size=1500)], ids=["tied", "number"]
)
def test_noise_among_tied_classes_or_in_a_number_gets_no_rule(draw):
    rng = np.random.default_rng(0)
    assert refine(rng.random((1500, 6)), draw(rng)).rules == ()


def test_threads_and_the_order_of_rows_do_not_change_the_bytes(penguins):
    X, y = penguins
    assert rulec.dumps(refine(X, y, n_jobs=1)) == rulec.dumps(refine(X[::-1], y[::-1], n_jobs=4))


def test_imitation_beats_a_tree_of_the_same_size():
    X, y = make_friedman1(4000, 6, noise=1, random_state=0)
    model = GradientBoostingClassifier(n_estimators=30, random_state=0).fit(X[:2000], y[:2000] > 14)
    answers = model.predict(X)
    program = refine(X[:2000], model=model, max_rules=8)
    tree = DecisionTreeClassifier(max_leaf_nodes=9, random_state=0).fit(X[:2000], answers[:2000])
    wrong, tree_wrong = ((own.predict(X[2000:]) != answers[2000:]).sum() for own in (program, tree))
    assert program.curve.measure == "training fidelity"
    assert wrong < 0.75 * tree_wrong


def test_regression_beats_a_tree_of_the_same_size():
    X, y = make_friedman1(2000, 6, noise=1, random_state=0)
    program = refine(X[:600], y[:600], max_rules=12)
    tree = DecisionTreeRegressor(max_leaf_nodes=13, random_state=0).fit(X[:600], y[:600])
    error, tree_error = (((own.predict(X[600:]) - y[600:]) ** 2).mean() for own in (program, tree))
    assert error < 0.9 * tree_error
    assert program.rules[0].outcome == pytest.approx(y[:600][evaluate(program, X[:600]).chosen == 0].mean(), abs=1e-3)


@pytest.mark.parametrize(
    "care",
    [
        {"class_weight": "balanced"},
        {"class_weight": {"sick": 20}},
        {"class_weight": "sick=20, well=1"},
        {"costs": [[0, 20], [1, 0]]},
    ],
)
def test_a_rare_class_is_not_given_up(rare, care):
    program = refine(*rare, max_rules=1, max_conditions=1, **care)
    assert ((program.predict(rare[0]) == "sick") == (rare[0]["x"] > 0.9)).all()
    assert program.predict_proba({"x": [0.95]})[0, 0] == pytest.approx(0.2, abs=0.06)


def test_case_weights_count_whatever_their_scale(rare):
    X, y = rare
    weights = np.where(y == "sick", 20.5, 1)
    plain, *weighted = (
        refine(X, y, max_rules=1, max_conditions=1, sample_weight=own) for own in (None, weights, weights / 2**30)
    )
    assert set(plain.predict(X)) == {"well"}
    assert not refine(X, y, max_rules=1, max_conditions=1, objective="error").rules
    assert weighted[0] == weighted[1]
    assert weighted[0].predict({"x": [0.5, 0.95]}).tolist() == ["well", "sick"]


def test_a_rare_combination_among_few_distinct_rows_is_kept():
    X = pd.DataFrame(np.random.default_rng(0).random((1000, 3)) < 0.25, columns=list("abc"))
    assert (refine(X, X.all(axis=1)).predict(X) == X.all(axis=1)).all()


def test_ordered_categories_are_cut_and_not_picked():
    sizes = ["xs", "s", "m", "l", "xl"]
    X = pd.DataFrame({"size": pd.Categorical(sizes * 40, sizes, ordered=True)})
    program = refine(X, X["size"].isin(["s", "l", "xl"]), max_rules=1, max_conditions=1)
    answers = program.predict({"size": sizes})
    assert (answers[1:] != answers[:-1]).sum() == 1


def test_wide_categories_and_wide_tables():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((1500, 80))).add_prefix("x")
    X["shop"] = [f"shop {number}" for number in rng.geometric(0.01, 1500)]
    X.loc[:199, "shop"] = "main"
    y = (X["shop"] == "main") | (X["x77"] > 0.8)
    program = refine(X, y, max_rules=3)
    assert {feature.name for feature in program.inputs} == {"shop", "x77"}
    assert (program.predict(X) == y).mean() > 0.99


def test_rare_levels_are_not_learned_by_heart():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.random(600), "seat": [f"seat {number}" for number in rng.integers(250, size=600)]})
    program = refine(X, (X["x"] > 0.5) ^ (rng.random(600) < 0.2), max_rules=6)
    assert sum(len(test.members) for rule in program.rules for test in rule.tests if test.feature == "seat") <= 5


def test_a_large_table_is_sampled_but_counted_in_full():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.integers(1000, size=210_000), "b": rng.random(210_000)})
    y = X["a"] > 989
    program = refine(X, y, max_rules=2, min_samples_leaf=1000)
    assert (program.predict(X) == y).all()
    assert sum(rule.rows for rule in program.lists[0].all_rules) == len(X)


@pytest.mark.parametrize(
    ("column", "y", "expected"),
    [
        ([1.0, 2.0], ["a", "b"], ["a", "b"]),
        ([1.0] * 40, ["a", "b", "b", "b"] * 10, ["b"] * 40),
        ([1.0, np.nan] * 20, ["a", "b"] * 20, ["a", "b"] * 20),
        (["u", None] * 20, ["a", "b"] * 20, ["a", "b"] * 20),
        ([-1e308, 1e308] * 20, ["a", "b"] * 20, ["a", "b"] * 20),
        ([1.0, np.nextafter(1, 2)] * 20, ["a", "b"] * 20, ["a", "b"] * 20),
        (list(range(40)), [2.5] * 40, [2.5] * 40),
    ],
)
def test_awkward_tables(column, y, expected):
    assert refine({"x": column}, y).predict({"x": column}).tolist() == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_samples_leaf": 0}, "at least 1"),
        ({"min_samples_leaf": 1000}, "the table has 344 rows"),
        ({"tolerance": 2}, "from 0 to 1"),
        ({"effort": -1}, "effort must be"),
        ({"class_weight": "heavy"}, "'balanced', a mapping"),
        ({"class_weight": {"Emperor": 2}}, "not a class"),
        ({"class_weight": "Adelie=much"}, "finite numbers"),
        ({"class_weight": {"Adelie": -1}}, "not negative"),
        ({"costs": [[0, 1], [1, 0]]}, "3 x 3"),
    ],
)
def test_bad_options_are_refused(penguins, options, message):
    with pytest.raises(rulec.RulecError, match=message):
        refine(*penguins, **options)


@pytest.mark.parametrize("options", [{"class_weight": "balanced"}, {"costs": [[0, 1], [1, 0]]}])
def test_a_regression_has_no_classes_to_weigh(options):
    with pytest.raises(rulec.RulecError, match="is a number"):
        refine({"x": [1, 2, 3]}, [0.5, 1.5, 2.5], **options)


def test_a_seed_may_be_a_generator_and_one_categorical_column_needs_no_list(penguins):
    settings = {"max_rules": 2, "effort": 0.1, "categorical": "year"}
    first, second = (rulec.learn(*penguins, random_state=np.random.RandomState(3), **settings) for _ in range(2))
    assert first == second
    assert first.features[-1].kind == "integer category"
    with pytest.raises(rulec.RulecError, match="from 0 to 4294967295; got -1"):
        rulec.learn(*penguins, random_state=-1)


def test_a_rule_that_an_earlier_one_has_left_without_rows_goes(monkeypatch):
    tests = rulec.parse("rules 1\nfeature x number\ntarget y class 0, 1\nlist a\nr: if x > 0.8 then 1\nd: else 0")
    found = Found([tests.rules[0].tests] * 2, 0.0)
    monkeypatch.setattr("rulec.learners.refine.method.annealed_lists", lambda *_: [found])
    X = pd.DataFrame({"x": np.arange(400) % 100 / 100})
    assert [rule.rows for rule in rulec.learn(X, (X["x"] > 0.8) * 1).rules] == [76]

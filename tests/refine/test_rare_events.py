"""Small groups with high risk, budgets, and values that learning never saw."""

import numpy as np
import pandas as pd
import pytest

import rulec
from rulec.coverage.levels import level_effects, telling_levels
from rulec.tables.labels import Labels
from rulec_runtime.ir import Target
from tests.refine.test_method import refine
from tests.refine.test_risk import loans, risks


def draw(rng, chances):
    return (rng.random(len(chances)) < chances).astype(int)


def rates(program):
    return np.array([rule.probabilities[1] for rule in program.lists[0].all_rules])


def test_a_small_group_with_strong_evidence_gets_a_rule():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"debt": rng.random(1700).round(2), "refused": np.arange(1700) < 16})
    y = draw(rng, 0.05 + 0.3 * X["debt"])
    y[:16] = 1
    assert refine(X, y, max_rules=8).predict_proba(X[:16])[:, 1].min() > 0.75


def test_small_merchants_with_much_fraud_are_flagged_first():
    rng = np.random.default_rng(0)
    sizes = np.arange(1, 601) ** -0.5
    merchant = rng.choice(600, 12_000, p=sizes / sizes.sum())
    is_bad = np.isin(merchant, [300, 340, 380, 420, 460])
    X = pd.DataFrame({"merchant": [f"M{number}" for number in merchant], "amount": rng.lognormal(3, 1, 12_000)})
    program = refine(X, draw(rng, np.where(is_bad, 0.6, 0.001)), max_flagged=0.01)
    assert program.predict(X)[is_bad].mean() > 0.85  # one of the five has too few frauds to stand out
    assert set(program.rules[0].tests[0].members) <= set(X["merchant"][is_bad])
    assert program.rules[0].outcome == 1 and program.lists[0].default.outcome == 0


@pytest.mark.parametrize("classes", [(0, 1), ()])
def test_among_very_many_levels_only_the_real_ones_tell(classes):
    rng = np.random.default_rng(0)
    codes = np.append(rng.integers(-1, 100_000, 300_000), np.repeat([7, 70_000], 30))
    y = draw(rng, np.where(np.isin(codes, [7, 70_000]), 0.9, 0.003))
    goal, ones = Labels(Target("y", classes), y if classes else y + rng.random(len(y))), np.ones(len(y))
    assert set(telling_levels(codes, goal, ones)) == {7, 70_000}
    effects, cross_fitted = level_effects(codes, goal, ones, ones)
    assert set(np.argsort(effects)[-2:]) == {7, 70_000} and effects[-1] == 0
    ordinary = ~np.isin(codes, [7, 70_000])
    assert abs(np.corrcoef(cross_fitted[ordinary], goal.values[ordinary])[0, 1]) < 0.01


def test_rules_describe_the_risk_and_a_list_that_flags_nothing_says_so():
    program = refine(*loans(5000, 0, base=-5.5))
    assert len(program.rules) >= 2 and (risks(program)[:-1] > risks(program)[-1]).all()
    assert "--max-flagged" in program.notes[0]


@pytest.mark.parametrize("seed", range(2))
def test_under_a_budget_the_flagging_rules_come_first(seed):
    program = refine(*loans(2000, seed), max_flagged=0.1)
    flags = [rule.outcome == "bad" for rule in program.lists[0].all_rules]
    assert flags == sorted(flags, reverse=True) and flags[0] and not flags[-1] and not program.notes


def test_a_weak_pinned_rule_does_not_cap_a_falling_list():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"amount": rng.integers(1, 1001, 12_000), "speed": rng.integers(200, size=12_000)})
    y = draw(rng, np.where(X["speed"] == 199, 0.3, 0.001))
    pin = rulec.parse(
        "rules 1\nfeature amount number\ntarget y class 0, 1\nlist main\nbig: if amount > 998 then 1\nrest: else 0"
    )
    with pytest.warns(rulec.RulecWarning, match="falling only below the pinned rules.*'big'"):
        program = refine(X, y, max_flagged=0.01, pin=pin, falling=True)
    assert program.predict(X)[X["speed"] == 199].all() and (np.diff(rates(program)[1:]) <= 0).all()


def test_a_rule_without_an_event_states_no_more_than_its_rows_allow():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=4000), "died": rng.random(4000) < 0.04})
    program = refine(X, draw(rng, 0.4 + 0.1 * np.sign(X["x"])) * ~X["died"])
    assert program.predict_proba(X[X["died"]])[:, 1].max() <= 3.7 / X["died"].sum()


@pytest.mark.parametrize("options", [{}, {"falling": True, "increasing": ["debt", "late"], "decreasing": "age"}])
def test_what_learning_never_saw_does_no_better_than_the_average(options):
    X, y = loans(3000, 0, debt=1.5, late=1)
    X = X[["debt", "age", "late", "home"]]
    program = refine(X, y, max_rules=8, **options)
    average = program.predict_proba(X)[:, 0].mean()
    assert program.predict_proba({name: [None] for name in X})[0, 0] >= average
    for changed in ({"debt": np.nan}, {"late": np.nan}, {"age": np.nan}, {"home": None}, {"home": "boat"}):
        assert program.predict_proba(X.assign(**changed))[:, 0].mean() > 0.88 * average
    assert [rule.rows for rule in program.lists[0].all_rules] == [
        (rulec.predict(program, X)["rule_id"] == rule.id).sum() for rule in program.lists[0].all_rules
    ]


def test_the_least_size_of_a_rule_may_be_a_share():
    assert min(rule.rows for rule in refine(*loans(1000, 0), min_samples_leaf=0.15).rules) >= 150


@pytest.mark.heavy
def test_the_least_precision_holds_nine_times_in_ten():
    X, y = loans(30_000, 99)
    flags = (refine(*loans(1500, seed), min_precision=0.5, effort=0.5).predict(X) == "bad" for seed in range(12))
    assert sum((y[flagged] == "bad").mean() < 0.5 for flagged in flags) <= 2


def test_value_spends_the_budget_on_large_amounts():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"amount": rng.lognormal(3, 1.5, 8000).round(2), "speed": rng.random(8000).round(2)})
    y = draw(rng, np.where(X["speed"] > 0.9, 0.1, 0.03))
    by_rows, by_value = (refine(X, y, max_flagged=0.1, value=value).predict(X) for value in (None, "amount"))
    assert by_value.mean() <= 0.1 and by_value @ (y * X["amount"]) > 1.5 * by_rows @ (y * X["amount"])
    with pytest.raises(rulec.RulecError, match="needs max_flagged"):
        refine(X, y, value="amount")


def test_sampling_the_common_class_does_not_make_the_events_count_for_less():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(100, size=(40_000, 4)), columns=list("abcd"))
    y = rng.random(len(X)) < 0.001 + 0.4 * ((X["a"] > 95) & (X["b"] > 90)) + 0.02 * (X["c"] > 97)
    kept = y | (rng.random(len(X)) < 0.05)
    program = rulec.learn(X[kept], y[kept], sample_weight=np.where(y[kept], 0.05, 1), max_flagged=0.03)
    assert {test.feature for rule in program.rules for test in rule.tests} >= set("abc")

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier

import rulec
from rulec import RulecError, intrees


def accuracy(program, X, y):
    return (program.predict(X) == y).mean()


def test_a_list_generalises_and_reads_back_as_printed(penguins):
    X, y = (part.sample(frac=1, random_state=0) for part in penguins)
    program = rulec.learn(X[::2], y[::2], method="stel")
    assert accuracy(program, X[1::2], y[1::2]) > 0.93
    assert rulec.parse(rulec.dumps(program)) == program
    assert sum(rule.rows for rule in program.lists[0].all_rules) == 172


@pytest.mark.parametrize(("max_rules", "max_conditions", "least"), [(1, 1, 0.75), (2, 1, 0.9), (3, 2, 0.95)])
def test_limits_are_hard(penguins, max_rules, max_conditions, least):
    program = rulec.learn(*penguins, method="stel", max_rules=max_rules, max_conditions=max_conditions)
    assert 1 <= len(program.rules) <= max_rules
    assert max(rule.length for rule in program.rules) <= max_conditions
    assert accuracy(program, *penguins) > least


@pytest.mark.parametrize("unit", [1, 1e-6, 1e9])
def test_a_regression_finds_the_steps_in_any_unit(steps, unit):
    X, y = steps
    program = rulec.learn(X, y * unit, method="stel", task="regression")
    assert len(program.rules) == 2
    assert program.predict(X) == pytest.approx(y * unit, rel=1e-3, abs=0)


def test_a_limited_regression_beats_the_mean(diabetes):
    X, y = diabetes
    program = rulec.learn(X[::2], y[::2], method="stel", max_rules=5)
    assert len(program.rules) <= 5
    assert np.sqrt(((program.predict(X[1::2]) - y[1::2]) ** 2).mean()) < 0.95 * y[1::2].std()


def test_a_gap_can_be_what_decides():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"income": random.random(300), "town": random.choice(["a", "b", None], 300)})
    X.loc[::4, "income"] = np.nan
    y = X.income.isna() | X.town.isna()
    program = rulec.learn(X, y, method="stel")
    assert accuracy(program, X, y) == 1
    assert program.predict({"income": [0.5, None, 0.5], "town": ["a", "a", None]}).tolist() == [False, True, True]


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_the_thread_count_changes_nothing(penguins, monkeypatch, task):
    monkeypatch.setattr("rulec_runtime.threads._MIN_THREADED_WORK", 0)  # or a table this small gets one thread
    X, y = penguins
    y = y if task == "classification" else X.pop("body_mass_g").fillna(4000)
    one, three = (rulec.learn(X, y, method="stel", select=True, max_candidates=300, n_jobs=n) for n in (1, 3))
    assert rulec.dumps(one) == rulec.dumps(three)


def test_a_model_is_imitated_without_labels(diabetes):
    X, y = diabetes
    model = RandomForestClassifier(20, max_depth=3, random_state=0).fit(X, y > 140)
    assert accuracy(rulec.learn(X, model=model, method="stel"), X, model.predict(X)) > 0.96


@pytest.mark.parametrize(
    "options", [{"select": True}, {"prune_on": "validation"}, {"prune_on": "none"}, {"decay": "relative"}]
)
def test_each_variant_is_accurate(penguins, options):
    X, y = (part.sample(frac=1, random_state=0) for part in penguins)
    assert accuracy(rulec.learn(X[::2], y[::2], method="stel", **options), X[1::2], y[1::2]) > 0.9


def test_the_method_is_the_stages_in_turn(penguins):
    conditions = intrees.extract_conditions(*penguins, max_candidates=2000)
    staged = intrees.build_stel(intrees.prune_rules(conditions, *penguins), *penguins)
    assert staged == rulec.learn(*penguins, method="stel")


def test_a_regression_turns_into_classes(steps):
    X, y = steps
    y = y + X.noise / 100 * (y == 30)
    program = rulec.learn(X, y, method="stel", discretize=2)
    assert program.target.classes == ("L1", "L2")
    assert program.notes == ("The levels of the target, each up to and including its cut: 10",)
    assert (program.predict(X) == np.where(y <= 10, "L1", "L2")).all()


def test_with_nothing_to_split_on_only_the_default_is_left():
    program = rulec.learn({"x": [1.0] * 6}, list("aaaabb"), method="stel", select=True)
    assert (program.rules, program.lists[0].default.outcome) == ((), "a")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_depth": 0}, "max_depth must be"),
        ({"decay": "steep"}, "one of absolute, relative"),
        ({"min_frequency": 2}, "from 0 to 1"),
        ({"base_coefficient": 0}, "above 0"),
        ({"discretize": 1}, "at least 2"),
        ({"discretize": 3}, "only numbers can be discretized"),
    ],
)
def test_bad_options_are_refused(penguins, options, message):
    with pytest.raises(RulecError, match=message):
        rulec.learn(*penguins, method="stel", **options)


@pytest.mark.parametrize(("method", "options"), [("stel", {"max_rules": 1}), ("te2rules", {})])
def test_a_blank_is_not_taken_for_safe(method, options):
    X = pd.DataFrame({"debt": np.arange(200) % 100})
    y = np.where((X["debt"] > 69) | (X["debt"] % 10 == 0), "bad", "good")
    program = rulec.learn(X, y, method=method, **options)
    assert program.predict(pd.DataFrame({"debt": [np.nan]})).tolist() == ["bad"]


def test_levels_are_refreshed_on_the_rows_that_they_were_learned_from(penguins):
    rows = penguins[0].dropna(subset="body_mass_g")
    program = rulec.learn(rows, "body_mass_g", method="stel", discretize=3, max_rules=3, max_trees=5)
    assert [rule.rows for rule in rulec.refresh(program, rows).rules] == [rule.rows for rule in program.rules]

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier

import rulec
from rulec.analysis.boxes import Grid, overlap
from rulec.learners.merge.counting import Part
from rulec.learners.merge.options import MergeOptions
from rulec.learners.merge.parts import learn_part, merge_all
from rulec.learners.merge.runners import InProcess
from rulec.learners.preparing import prepare_task
from rulec_runtime.batch import evaluate


def untidy(seed, rows=240):
    """Four noisy classes over numbers, categories and booleans, with missing values."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "a": random.normal(3, 2, rows).round(1),
            "b": random.integers(-5, 6, rows).astype(float),
            "colour": random.choice(["red", "green", "blue", None], rows),
            "flag": random.random(rows) < 0.5,
        }
    )
    y = (X.a + X.b / 2 > 3) + 2 * (X.colour.isin(["red"]) | (X.flag & (X.b > 2)))
    X.loc[random.random(rows) < 0.1, "a"] = np.nan
    return X, np.where(random.random(rows) < 0.15, random.integers(0, 4, rows), y)


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(1, 7), st.sampled_from([0, 0.6, 50]), st.booleans())
def test_no_two_merged_rules_of_different_classes_overlap(seed, partitions, scope_limit, pruning):
    X, y = untidy(seed)
    program = rulec.learn(X, y, method="merge", partitions=partitions, scope_limit=scope_limit, pruning=pruning)
    grid = Grid(program.features, (test for rule in program.rules for test in rule.tests))
    assert len({rule.outcome for rule in program.rules}) > 1
    for first, second in combinations(program.rules, 2):
        assert first.outcome == second.outcome or not overlap(grid.box(first.tests), grid.box(second.tests))
    assert rulec.parse(rulec.dumps(program)) == program


@settings(max_examples=10)
@given(st.integers(0, 10**6))
def test_nor_do_the_rules_that_the_default_stands_in_for(seed):
    task, options = prepare_task(*untidy(seed)), MergeOptions()
    tasks = [task.take(np.arange(start, 240, 3)) for start in range(3)]
    sets = [learn_part(own, options) for own in tasks]
    rules = merge_all(InProcess(), sets, [Part(own.table, own.goal) for own in tasks], options)
    assert set(rules.labels) == {0, 1, 2, 3}
    assert not any(a.label != b.label and overlap(a.box, b.box) for a, b in combinations(rules.claims, 2))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"pruning": False},
        {"combine": "satisfactory"},
        {"part_method": "stel"},
        {"part_options": {"criterion": "shannon", "max_depth": 3}},
    ],
    ids=str,
)
def test_merged_rules_predict_new_rows(options):
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    program = rulec.learn(X[::2], y[::2], method="merge", partitions=3, **options)
    assert (program.predict(X[1::2]) == y[1::2]).mean() > 0.88


@pytest.mark.parametrize("combine", ["resolve", "satisfactory"])
def test_statistics_are_those_of_the_final_rules(combine):
    X, y = untidy(1)
    program = rulec.learn(X, y, method="merge", combine=combine, min_certainty=0.5)
    decided = np.bincount(evaluate(program, X).chosen, minlength=len(program.rules) + 1)
    assert [rule.rows for rule in program.lists[0].all_rules] == decided.tolist()


@pytest.mark.parametrize("combine", ["resolve", "satisfactory"])
@pytest.mark.parametrize(("max_rules", "max_conditions"), [(1, None), (3, 2), (None, 1)])
def test_limits_are_hard(penguins, combine, max_rules, max_conditions):
    X, y = penguins
    program = rulec.learn(X, y, method="merge", combine=combine, max_rules=max_rules, max_conditions=max_conditions)
    assert 1 <= len(program.rules) <= (max_rules or 99)
    assert max(rule.length for rule in program.rules) <= (max_conditions or 99)
    assert (program.predict(X) == y).mean() > 0.6


def test_missingness_is_learned_and_mentioned_only_where_it_occurs():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"x": np.where(random.random(600) < 0.3, np.nan, random.random(600)), "z": random.random(600)})
    y = np.where(X.x.isna() & (X.z > 0.5), "yes", "no")
    program = rulec.learn(X, y, method="merge")
    assert (program.predict(X) == y).mean() > 0.99
    assert not any(test.or_missing for rule in program.rules for test in rule.tests if test.feature == "z")


def test_a_model_is_imitated():
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    forest = RandomForestClassifier(5, max_depth=2, random_state=0).fit(X, y)
    assert (rulec.learn(X, model=forest, method="merge").predict(X) == forest.predict(X)).mean() > 0.96


def test_the_seed_alone_decides_the_result():
    X, y = untidy(2)
    texts = [
        rulec.dumps(rulec.learn(X, y, method="merge", random_state=s, n_jobs=j)) for s, j in [(0, 1), (0, 2), (1, 1)]
    ]
    assert texts[0] == texts[1] != texts[2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"partitions": 0}, "partitions must be"),
        ({"partitions": 2.5}, "whole number"),
        ({"partitions": 500}, "344 rows cannot make 500 partitions"),
        ({"scope_limit": -1}, "scope_limit must be"),
        ({"combine": "vote"}, "resolve, satisfactory"),
        ({"part_method": "merge"}, "cannot be merge itself"),
        ({"part_options": {"max_dept": 2}}, "did you mean 'max_depth'"),
        ({"part_options": 3}, "part_options must map"),
    ],
)
def test_bad_options_are_refused(penguins, options, message):
    with pytest.raises(rulec.RulecError, match=message):
        rulec.learn(*penguins, method="merge", **options)


def test_flags_of_the_part_method_reach_it(cli, penguins_csv):
    learn = ["learn", penguins_csv, "--target", "species", "--method", "merge", "--partitions", 1]
    assert len(rulec.parse(cli(*learn, "--max-depth", 1).out).rules) == 1
    assert len(rulec.parse(cli(*learn).out).rules) > 1

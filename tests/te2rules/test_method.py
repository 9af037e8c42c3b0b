from dataclasses import replace

import joblib
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBClassifier

import rulec
from rulec_runtime.batch import rule_masks
from tests.te2rules.conftest import make_rows


def learn(X, model=None, y=None, **options):
    return rulec.learn(X, y, model=model, method="te2rules", **options)


def precisions(program, X, goal):
    masks = rule_masks(program, X)
    return [(goal[mask] == rule.outcome).mean() for rule, mask in zip(program.rules, masks, strict=True)]


def conditions(program):
    return sum(rule.length for rule in program.rules)


@pytest.mark.parametrize("min_precision", [0.8, 0.95, 1])
def test_every_printed_rule_is_precise(boosted, min_precision):
    X, model = boosted
    program = rulec.parse(rulec.dumps(learn(X, model, min_precision=min_precision)))
    assert {rule.outcome for rule in program.rules} == {1}
    assert program.lists[0].default.outcome == 0
    assert min(precisions(program, X, model.predict(X))) >= min_precision


def test_rules_imitate_the_model_on_new_rows_and_stages_help(boosted):
    X, model = boosted
    new, _ = make_rows(2000, seed=9)
    goal = model.predict(new)
    one, three = (learn(X, model, num_stages=stages).predict(new) for stages in (1, 3))
    assert (three == goal).mean() > 0.9
    assert three[goal == 1].mean() > one[goal == 1].mean() + 0.05


def test_dropping_shortens_until_no_test_can_go(boosted):
    X, model = boosted
    program, goal = learn(X, model), model.predict(X)
    assert conditions(program) < conditions(learn(X, model, drop_conditions=False))
    shorter = [
        replace(rule, tests=tuple(other for other in rule.tests if other is not test))
        for rule in program.rules
        for test in rule.tests
        if len(rule.tests) > 1
    ]
    assert max(precisions(replace(program, lists=(replace(program.lists[0], rules=shorter),)), X, goal)) < 0.95


@pytest.mark.parametrize("drop_conditions", [True, False])
def test_the_limits_are_hard(boosted, drop_conditions):
    X, model = boosted
    assert learn(X, model, max_rules=3).rules[2].tests == learn(X, model).rules[2].tests
    program = learn(X, model, max_rules=3, max_conditions=2, drop_conditions=drop_conditions)
    assert len(program.rules) == 3
    assert max(rule.length for rule in program.rules) == 2
    assert min(precisions(program, X, model.predict(X))) >= 0.95


def test_support_is_a_count_or_a_share_of_the_positives(boosted):
    X, model = boosted
    goal = model.predict(X)
    program = learn(X, model, min_support=20)
    assert min(goal[mask].sum() for mask in rule_masks(program, X)) > 20
    assert learn(X, model, min_support=20 / goal.sum()) == program != learn(X, model)


def test_the_majority_class_can_be_explained(boosted):
    X, model = boosted
    program = learn(X, model, positive_class=0)
    assert ({rule.outcome for rule in program.rules}, program.lists[0].default.outcome) == ({0}, 1)
    assert program.predict(X)[model.predict(X) == 0].mean() < 0.02


def test_one_class_against_the_rest_and_all_classes():
    X, codes = load_iris(return_X_y=True, as_frame=True)
    X, y = X[:130], codes[:130].map(dict(enumerate(["setosa", "versicolor", "virginica"])))
    model = RandomForestClassifier(20, max_depth=3, random_state=0).fit(X, y)
    goal = model.predict(X)

    one = learn(X, model)
    assert {rule.outcome for rule in one.rules} == {"virginica"}
    assert ((one.predict(X) == "virginica") == (goal == "virginica")).mean() > 0.98
    assert "the default stands for every other class" in one.notes[0]
    assert {rule.outcome for rule in learn(X, model, positive_class="setosa").rules} == {"setosa"}

    every = learn(X, model, all_classes=True)
    assert set(every.predict(X)) == set(y)
    assert (every.predict(X) == goal).mean() > 0.97


def one_hot_forest():
    columns = make_column_transformer((OneHotEncoder(), ["kind [x]"]), remainder="passthrough")
    return make_pipeline(columns, RandomForestClassifier(20, max_depth=4, max_features=None, random_state=0))


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: XGBClassifier(n_estimators=15, max_depth=3, enable_categorical=True, n_jobs=1), "the kind"),
        (lambda: LGBMClassifier(n_estimators=25, max_depth=3, verbose=-1, n_jobs=1), "größe"),
        (lambda: HistGradientBoostingClassifier(max_iter=25, max_depth=3, random_state=0), "a`b & c"),
        (one_hot_forest, "kind [x]"),
    ],
)
def test_categories_gaps_and_odd_names(make, name):
    random = np.random.default_rng(0)
    X = pd.DataFrame({name: pd.Categorical(random.choice(list("pqrst"), 800)), "x-1": random.normal(size=800)})
    X.loc[random.random(800) < 0.2, "x-1"] = np.nan
    y = (X[name].isin(["p", "s"]) & ~(X["x-1"] < 0.5)).astype(int)
    model = make().fit(X, y)
    program = rulec.parse(rulec.dumps(learn(X, model, min_precision=1)))
    assert (program.predict(X) == model.predict(X)).all()
    assert program.predict(X)[X["x-1"].isna()].any()
    assert {feature.name for feature in program.inputs} == {name, "x-1"}


def test_a_table_alone(penguins):
    X, y = penguins
    program = learn(X, y=y, all_classes=True)
    assert min(precisions(program, X, y.to_numpy())) >= 0.95
    assert (program.predict(X) == y).mean() > 0.95
    assert rulec.dumps(learn(X, y=y, all_classes=True)) == rulec.dumps(program)


@pytest.mark.parametrize(("kept", "asked", "words"), [(0, None, "positives"), (0, 1, "positives"), (1, 1, "negatives")])
def test_a_model_that_predicts_one_class_is_named(boosted, kept, asked, words):
    X, model = boosted
    with pytest.raises(rulec.RulecError, match=f"the model predicts no {words}"):
        learn(X[model.predict(X) == kept], model, positive_class=asked)


@pytest.mark.parametrize("options", [{}, {"max_conditions": 1}, {"all_classes": True}])
def test_no_precise_rule_leaves_the_default_and_a_warning(options):
    X, y = pd.DataFrame({"same": np.ones(30)}), [0, 0, 1] * 10
    model = GradientBoostingClassifier(n_estimators=3).fit(X, y)
    with pytest.warns(rulec.RulecWarning, match="no rule for class 1"):
        program = learn(X, model, y, fit_to="labels", **options)
    assert (program.rules, program.predict(X).max()) == ((), 0)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"num_stages": 0}, "num_stages must be"),
        ({"min_precision": 95}, "rule_precision must be"),
        ({"min_support": -1}, "min_support must be"),
        ({"jaccard_threshold": float("nan")}, "jaccard_threshold must be"),
        ({"positive_class": "yes"}, "its classes are 0, 1"),
        ({"positive_class": 1, "all_classes": True}, "not both"),
    ],
)
def test_bad_options_are_refused(boosted, options, words):
    with pytest.raises(rulec.RulecError, match=words):
        learn(*boosted, **options)


def test_the_command_measures_the_printed_rules(boosted, cli, tmp_path):
    X, model = boosted
    new, _ = make_rows(300, seed=5)
    joblib.dump(model, tmp_path / "model.joblib")
    X.to_csv(tmp_path / "train.csv", index=False)
    new.to_csv(tmp_path / "test.csv", index=False)
    files = ["--model", tmp_path / "model.joblib", "--test", tmp_path / "test.csv", "-o", tmp_path / "out.rules"]
    done = cli("learn", tmp_path / "train.csv", "--method", "te2rules", "--positive-class", "1", *files)
    assert done.status == 0

    program, lines, of_rule = rulec.load(tmp_path / "out.rules"), [line.split() for line in done.out.splitlines()], []
    for name, rows in (("mining", X), ("held-out", new)):
        goal, mask = model.predict(rows) == 1, list(rule_masks(program, rows))[1]
        agrees = program.predict(rows) == goal
        shares = [f"{part.mean():.3f}" for part in (agrees, agrees[goal], agrees[~goal])]
        assert [str(len(rows)), name, "rows", *shares] in lines
        of_rule += [str(mask.sum()), f"{goal[mask].mean():.3f}", f"{mask[goal].mean():.3f}"]
    assert ["r2", *of_rule] in lines

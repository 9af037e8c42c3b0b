import re

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier, RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import rulec
from rulec.learners.preparing import prepare_task
from rulec.learners.registry import METHODS
from tests.models.support import NUMBERS, TEXT, data


def forest():
    return RandomForestClassifier(9, max_depth=3, random_state=0)


def pipeline(estimator):
    columns = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), TEXT), (StandardScaler(), NUMBERS))
    return make_pipeline(columns, estimator)


def saved(folder, model, X, y):
    joblib.dump(model, folder / "model.joblib")
    X.assign(y=y).to_csv(folder / "rows.csv", index=False)
    return folder / "rows.csv", "--model", folder / "model.joblib", "-o", folder / "model.rules"


@pytest.mark.parametrize("method", METHODS)
def test_every_method_imitates_a_pipeline_in_raw_columns(method):
    X, y = data(columns=NUMBERS + TEXT, gaps=True)
    model = pipeline(forest()).fit(X, y)
    program = rulec.learn(X, model=model, method=method)
    assert {feature.name for feature in program.inputs} <= set(X)
    assert (program.predict(X) == model.predict(X)).mean() > 0.8


def test_xgboost_s_missing_directions_reach_the_rules():
    X, y = data(gaps=True)
    model = pytest.importorskip("xgboost").XGBClassifier(n_estimators=5, max_depth=3, n_jobs=1).fit(X, y)
    positive = model.predict(X) == 1
    assert rulec.learn(X, model=model, method="te2rules", positive_class=1).predict(X)[positive].mean() > 0.95


@pytest.mark.parametrize("cutoff", [0.2, 0.5, 0.7])
@pytest.mark.parametrize("model", [forest(), GradientBoostingClassifier(n_estimators=9), RandomForestClassifier(10)])
def test_a_cutoff_decides_the_classes_to_imitate(model, cutoff):
    X, y = data()
    task = prepare_task(X, model=model.set_params(random_state=0).fit(X, y), cutoff=cutoff)
    shares = model.predict_proba(X)[:, 1]
    np.testing.assert_array_equal(task.goal.values, shares >= cutoff)
    np.testing.assert_allclose(task.model.probabilities(task.table)[:, 1], shares)


def test_a_cutoff_on_a_softmax_of_two_classes():
    xgboost = pytest.importorskip("xgboost")
    X, y = data()
    booster = xgboost.train({"objective": "multi:softprob", "num_class": 2, "nthread": 1}, xgboost.DMatrix(X, y), 3)
    goal = prepare_task(X, model=booster, cutoff=0.3).goal
    np.testing.assert_array_equal(goal.values, booster.predict(xgboost.DMatrix(X))[:, 1] >= 0.3)


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("binary", {"cutoff": 1.0}, "above 0 and below 1"),
        ("multi", {"cutoff": 0.3}, "two classes"),
        ("binary", {"cutoff": 0.3, "fit_to": "labels"}, "needs a model to imitate"),
        ("binary", {"xgboost_missing": 0}, "is for XGBoost models"),
        ("binary", {"task": "regression"}, "does classification"),
        ("binary", {"categorical": ["visits"]}, "reads 'visits' as a number"),
    ],
)
def test_options_that_do_not_fit_the_model(task, options, message):
    X, y = data(task)
    with pytest.raises(rulec.RulecError, match=message):
        rulec.learn(X, y, model=forest().fit(X, y), **options)


def test_a_model_of_a_bare_array_takes_the_table_s_names():
    X, y = data()
    model = forest().fit(X.to_numpy(), y)
    with pytest.warns(rulec.RulecWarning, match="in their order"):
        assert [feature.name for feature in rulec.learn(X, model=model).features] == NUMBERS
    with pytest.raises(rulec.RulecError, match="takes 3 columns, but the data has 4"):
        rulec.learn(X.assign(y=y), model=model)


def test_a_named_model_takes_a_bare_array_or_shuffled_and_further_columns():
    X, y = data()
    model = forest().fit(X, y)
    program = rulec.learn(X, model=model)
    assert rulec.learn(X.to_numpy(), model=model) == program
    assert rulec.learn(X.assign(day=pd.Timestamp(0)).iloc[:, ::-1], model=model) == program


def test_names_with_brackets_and_dashes_are_matched_to_their_mangled_forms():
    X, y = data()
    model = forest().fit(X.set_axis(["age__y_", "net_income", "visits"], axis="columns"), y)
    names = ["age [y]", "net-income", "visits"]
    program = rulec.parse(rulec.dumps(rulec.from_model(model, X.set_axis(names, axis="columns"))))
    assert [feature.name for feature in program.features] == names


def test_a_model_of_dummies_is_not_given_raw_columns():
    X, y = data(columns=["age", "city"])
    with pytest.raises(rulec.RulecError, match=r"'city_Baku'.*dummy of 'city'"):
        rulec.learn(X, model=forest().fit(pd.get_dummies(X), y))


def test_numbered_classes_take_the_labels_of_the_target():
    X, y = data()
    with pytest.warns(rulec.RulecWarning, match='0 as "no", 1 as "yes"'):
        program = rulec.learn(X, y.map({0: "no", 1: "yes"}), model=forest().fit(X, y))
    assert program.target == rulec.parse('rules 1\ntarget y class "no", "yes"\nlist a\n d: else "no"').target


def test_a_table_of_one_column_gives_rules_within_the_cap():
    X, y = data(columns=["age"])
    program = rulec.learn(X, model=RandomForestClassifier(5, random_state=0).fit(X, y), max_rules=3)
    printed = rulec.parse(rulec.dumps(program))
    assert 1 <= len(printed.rules) <= 3
    np.testing.assert_array_equal(printed.predict(X), program.predict(X))


def test_the_command_reports_fidelity_per_class_apart_from_accuracy(cli, tmp_path):
    X, y = data("multi", NUMBERS + TEXT)
    labels = pd.Series(np.array(["low", "mid", "top"])[y])
    model = pipeline(forest()).fit(X, labels)
    rows, *flags = saved(tmp_path, model, X, labels)
    done = cli("learn", rows, *flags, "--target", "y", "--test", rows, "--max-rules", 4)
    assert done.status == 0, done.err
    rules, own = rulec.load(tmp_path / "model.rules").predict(X), model.predict(X)
    fidelity = [(rules == own).mean(), *((rules == own)[own == label].mean() for label in model.classes_)]
    assert re.search(r"fidelity to the model +" + " +".join(f"{share:.3f}" for share in fidelity), done.out)
    assert re.search(rf"accuracy of the rules +{(rules == labels).mean():.3f}", done.out)


def test_the_model_says_how_the_file_is_read(cli, tmp_path):
    X, y = data(columns=NUMBERS + TEXT)
    X["city"] = X["city"].map({"Oslo": "1", "Lima": "2", "Pune": "3", "Kiel": "4", "Baku": "5"})
    model = pipeline(forest()).fit(X, y)
    done = cli("learn", *saved(tmp_path, model, X.assign(note=["1.5"] * 399 + ["?"]), y), "--cutoff", 0.3)
    assert done.status == 0, done.err
    program = rulec.load(tmp_path / "model.rules")
    assert "feature city category" in rulec.dumps(program)
    assert (program.predict(X) == (model.predict_proba(X)[:, 1] >= 0.3)).mean() > 0.85


def test_the_command_names_the_columns_and_classes_of_a_bare_model(cli, tmp_path):
    X, y = data()
    arguments = saved(tmp_path, forest().fit(X.to_numpy(), y), X, y.map({0: "no", 1: "yes"}))
    assert "--target and --ignore" in cli("learn", *arguments).err
    assert cli("learn", *arguments, "--target", "y").status == 0
    program = rulec.load(tmp_path / "model.rules")
    assert ([feature.name for feature in program.features], program.target.classes) == (NUMBERS, ("no", "yes"))


def test_the_command_measures_a_regression_by_its_distance_from_the_model(cli, tmp_path):
    X, y = data("regression")
    model = RandomForestRegressor(5, max_depth=3, random_state=0).fit(X, y)
    assert "RMSE from the model" in cli("learn", *saved(tmp_path, model, X, y)).out


def test_categories_in_another_spelling_get_a_warning():
    X, y = data(columns=NUMBERS + TEXT)
    with pytest.warns(rulec.RulecWarning, match="'city' holds none of the categories"):
        rulec.learn(X.assign(city=X["city"].str.upper()), model=pipeline(forest()).fit(X, y))

import numpy as np
import pandas as pd
import pytest

import rulec
from tests.models.support import NUMBERS, TASKS, TEXT, as_categories, assert_exact, data, edge_rows

lightgbm = pytest.importorskip("lightgbm")


def estimator(task="binary", **settings):
    kind = lightgbm.LGBMRegressor if task == "regression" else lightgbm.LGBMClassifier
    usual = {"n_estimators": 6, "num_leaves": 10, "min_child_samples": 5, "min_data_per_group": 5, "cat_smooth": 1}
    return kind(n_jobs=1, verbose=-1, **usual | settings)


def assert_same(program, model, rows, given=None):
    given = rows if given is None else given
    scores = model.predict(given, raw_score=True) / program.combine.divisor
    assert_exact(
        program, rows, scores, model.predict(given), model.predict_proba(given) if program.target.classes else None
    )


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("gaps", [False, True])
def test_estimators_with_categories_whether_or_not_they_met_missing_values(task, gaps):
    X, y = data(task, ["age", "plan", "visits", "city", "income"], gaps)
    X = as_categories(X)
    X["plan"] = X["plan"].cat.reorder_categories(["team", "free", "pro"])
    model = estimator(task).fit(X, y)
    program = rulec.from_model(model)
    rows = edge_rows(program, X)
    assert_same(program, model, rows, as_categories(rows))


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        ("binary", {"zero_as_missing": True}),
        ("binary", {"use_missing": False}),
        ("binary", {"sigmoid": 2.0}),
        ("binary", {"boosting_type": "dart", "drop_rate": 0.5, "skip_drop": 0}),
        ("binary", {"min_child_samples": 1000}),
        *((task, {"boosting_type": "rf", "subsample": 0.5, "subsample_freq": 1}) for task in TASKS),
        ("multi", {"objective": "multiclassova"}),
        ("regression", {"reg_sqrt": True}),
        *(("regression", {"objective": name}) for name in ("poisson", "tweedie", "quantile", "cross_entropy")),
    ],
)
def test_settings_objectives_and_links(task, settings):
    X, y = data(task, gaps=True)
    model = estimator(task, **settings).fit(X, y.rank(pct=True) if "objective" in settings and task != "multi" else y)
    program = rulec.from_model(model)
    assert_same(program, model, edge_rows(program, X))


def test_values_next_to_zero_and_past_every_threshold():
    X, y = data("regression", ["visits"], gaps=True)
    model = estimator("regression").fit(X, y)
    tiny = float(np.float32(1e-35))
    values = [sign * value for sign in (1, -1) for value in (0, tiny, np.nextafter(tiny, 1), 1e301, np.inf, np.nan)]
    assert_same(rulec.from_model(model), model, pd.DataFrame({"visits": values}))


def test_early_stopping_boosters_and_text_files(tmp_path):
    X, y = data(columns=NUMBERS + TEXT)
    X = as_categories(X)
    training, validation = lightgbm.Dataset(X[:200], y[:200]), lightgbm.Dataset(X[200:], y[200:])
    settings = {"objective": "binary", "learning_rate": 0.9, "early_stopping_round": 3, "verbose": -1}
    booster = lightgbm.train(settings, training, 50, [validation], keep_training_booster=True)
    booster.save_model(tmp_path / "model.txt")
    program = rulec.from_model(booster)
    assert len(program.lists) == booster.best_iteration < booster.num_trees()
    assert_exact(program, X, booster.predict(X, raw_score=True), booster.predict(X) > 0.5)
    assert rulec.from_model(tmp_path / "model.txt") == program


def test_a_column_of_codes():
    X, y = data()
    X["visits"] = (X["visits"] + 2) * 20
    model = estimator().fit(X, y, categorical_feature=["visits"])
    program = rulec.from_model(model)
    assert "feature visits integer category" in rulec.dumps(program)
    assert_same(program, model, pd.concat([edge_rows(program, X), X.assign(visits=-1)]))


def test_an_ordered_category_needs_the_data_to_be_found():
    X, y = data(columns=["plan", "age", "city"])
    X = as_categories(X).astype({"plan": pd.CategoricalDtype(["pro", "free", "team"], ordered=True)})
    model = estimator().fit(X, y)
    with pytest.raises(rulec.RulecError, match="which columns"):
        rulec.from_model(model)
    assert_same(rulec.from_model(model, X), model, X)


def test_the_table_restores_the_spaces_in_names():
    X, y = data()
    X = X.rename(columns={"age": "age in years"})
    model = estimator().fit(X, y)
    assert rulec.from_model(model).features[0].name == "age_in_years"
    assert_same(rulec.from_model(model, X), model, X)
    assert rulec.learn(X, model=model).features[0].name == "age in years"


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"linear_tree": True}, "linear trees"), ({"objective": "cross_entropy_lambda"}, "cross_entropy_lambda")],
)
def test_refusals(settings, message):
    with pytest.raises(rulec.RulecError, match=message):
        rulec.from_model(estimator(**settings).fit(*data()))


@pytest.mark.parametrize("damage", [lambda text: text[: len(text) // 3], lambda text: text.replace("leaf_value", "x")])
def test_a_damaged_file_is_refused(tmp_path, damage):
    (tmp_path / "model.txt").write_text(damage(estimator().fit(*data()).booster_.model_to_string()))
    with pytest.raises(rulec.RulecError, match=r"model\.txt"):
        rulec.from_model(tmp_path / "model.txt")


def test_large_integers_are_compared_as_in_a_data_frame():
    X = pd.DataFrame({"id": np.repeat([2**24, 2**24 + 1], 20)})
    model = estimator().fit(X, np.repeat([0, 1], 20))
    assert rulec.from_model(model).predict(X).tolist() == [0] * 20 + [1] * 20 == model.predict(X).tolist()


@pytest.mark.filterwarnings("ignore:Cannot compute class probabilities")
@pytest.mark.parametrize("task", ["binary", "multi"])
def test_a_classifier_with_a_loss_of_its_own(task):
    def loss(truth, scores):
        wanted = truth if scores.ndim == 1 else np.eye(3)[truth.astype(int)]
        shares = 1 / (1 + np.exp(-scores))
        return shares - wanted, shares * (1 - shares)

    X, y = data(task)
    model = lightgbm.LGBMClassifier(n_estimators=4, objective=loss, n_jobs=1, verbose=-1).fit(X, y)
    program, scores = rulec.from_model(model), model.predict(X, raw_score=True)
    assert_exact(program, X, scores, scores.argmax(axis=1) if task == "multi" else (scores > 0).astype(int))
    assert "no probabilities" in program.notes[0]


@pytest.mark.parametrize(("bad", "good", "named"), [(2, 1, None), ("A", "B", None), (0, 1, 0), ("good", "bad", "good")])
def test_reasons_explain_the_class_that_the_import_named_or_else_the_rarer(bad, good, named):
    X = pd.DataFrame({"arrears": np.arange(200.0)})
    model = lightgbm.LGBMClassifier(n_estimators=3, verbose=-1, n_jobs=1).fit(X, np.where(X.arrears > 160, bad, good))
    program = rulec.parse(rulec.dumps(rulec.from_model(model, positive_class=named)))
    assert rulec.predict(program, X.iloc[[0, -1]], reasons=True).reason_1.notna().tolist() == [False, True]

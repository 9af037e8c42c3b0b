import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator

import rulec
from tests.models.support import NUMBERS, TASKS, TEXT, assert_exact, data, edge_rows

catboost = pytest.importorskip("catboost")


def estimator(task="binary", **settings):
    kind = catboost.CatBoostRegressor if task == "regression" else catboost.CatBoostClassifier
    usual = {"iterations": 6, "depth": 3, "one_hot_max_size": 10}
    return kind(verbose=0, thread_count=1, allow_writing_files=False, **usual | settings)


def assert_same(program, model, rows):
    shares = model.predict_proba(rows) if program.target.classes else None
    assert_exact(program, rows, model.predict(rows, prediction_type="RawFormulaVal"), model.predict(rows), shares)


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        *((task, {}) for task in TASKS),
        ("binary", {"nan_mode": "Max"}),
        ("multi", {"grow_policy": "Depthwise"}),
        ("binary", {"grow_policy": "Lossguide", "nan_mode": "Max"}),
        ("multi", {"loss_function": "MultiClassOneVsAll"}),
        ("regression", {"loss_function": "Poisson"}),
    ],
)
def test_numeric_splits(task, settings):
    X, y = data(task, gaps=True)
    model = estimator(task, **settings).fit(X, y.abs() if task == "regression" else np.array(["c", "b", "a"])[y])
    program = rulec.from_model(model)
    assert_same(program, model, edge_rows(program, X))


def test_a_sigmoid_calibration():
    X, y = data()
    model = CalibratedClassifierCV(FrozenEstimator(estimator().fit(X, y))).fit(X, y)
    program = rulec.parse(rulec.dumps(rulec.from_model(model)))
    rows = edge_rows(program, X)
    np.testing.assert_array_equal(program.predict(rows), model.predict(rows))
    np.testing.assert_allclose(program.predict_proba(rows), model.predict_proba(rows), atol=1e-6)


def test_scale_bias_and_probability_threshold():
    X, y = data()
    model = estimator().fit(X, y)
    model.set_scale_and_bias(0.7, 0.1)
    model.set_probability_threshold(0.3)
    program = rulec.from_model(model)
    assert_same(program, model, edge_rows(program, X))


@pytest.mark.parametrize("policy", ["SymmetricTree", "Depthwise"])
def test_one_hot_splits_take_their_names_from_the_data(policy):
    X, y = data(columns=["city", "age", "plan", "visits"])
    X = X.astype({"visits": int}).replace({"Lima": "Åre"})
    model = estimator(cat_features=[*TEXT, "visits"], grow_policy=policy, iterations=12).fit(X, y)
    with pytest.raises(rulec.RulecError, match=r"only hashes.*--data"):
        rulec.from_model(model)
    program = rulec.from_model(model, X)
    assert "feature visits integer category" in rulec.dumps(program)
    assert_same(program, model, edge_rows(program, X, missing=False))


def test_native_files(tmp_path):
    X, y = data("multi", NUMBERS + TEXT)
    model = estimator(cat_features=TEXT).fit(X, np.array(["low", "mid", "high"])[y])
    model.save_model(str(tmp_path / "model.cbm"))
    model.save_model(str(tmp_path / "model.json"), format="json", pool=catboost.Pool(X, cat_features=TEXT))
    assert_same(rulec.from_model(tmp_path / "model.cbm", X), model, X)
    np.testing.assert_array_equal(rulec.from_model(tmp_path / "model.json").predict(X), model.predict(X).ravel())


def test_target_statistics_are_refused():
    X, y = data(columns=TEXT)
    with pytest.raises(rulec.RulecError, match=r"target statistics.*one_hot_max_size"):
        rulec.from_model(estimator(cat_features=TEXT, one_hot_max_size=2).fit(X, y), X)

"""Thresholds and calibration around a model."""

import numpy as np
import pytest
import sklearn
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import AdaBoostClassifier, HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from sklearn.tree import DecisionTreeClassifier

import rulec
from tests.models.support import NUMBERS, TEXT, data, edge_rows, version_of

AVERAGING = ["tree", "forest"] if version_of(sklearn) < (1, 10) else []  # later ones calibrate the logit of a share


def classifier(name):
    if name == "xgboost":
        return pytest.importorskip("xgboost").XGBClassifier(n_estimators=4, max_depth=3, n_jobs=1)
    if name == "lightgbm":
        return pytest.importorskip("lightgbm").LGBMClassifier(n_estimators=4, n_jobs=1, verbose=-1)
    return {
        "tree": DecisionTreeClassifier(max_depth=3, random_state=0),
        "forest": RandomForestClassifier(10, max_leaf_nodes=20, random_state=0),
        "histogram": HistGradientBoostingClassifier(max_iter=4),
        "adaboost": AdaBoostClassifier(n_estimators=5, random_state=0),
    }[name]


def encoder():
    return make_column_transformer((OrdinalEncoder(), TEXT), remainder="passthrough")


def assert_same(model):
    X, y = data(columns=NUMBERS + TEXT)
    program = rulec.parse(rulec.dumps(rulec.from_model(model.fit(X, y), X)))
    rows = edge_rows(program, X, missing=False, unseen=False)
    np.testing.assert_array_equal(program.predict(rows), model.predict(rows))
    np.testing.assert_allclose(program.predict_proba(rows), model.predict_proba(rows), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, {"threshold": 0.4}) for name in ("tree", "forest", "xgboost", "lightgbm")),
        ("xgboost", {"threshold": 0.6, "pos_label": 0}),
        ("histogram", {"threshold": 0.2, "pos_label": 0, "response_method": "decision_function"}),
    ],
)
def test_a_fixed_threshold(name, settings):
    assert_same(FixedThresholdClassifier(make_pipeline(encoder(), classifier(name)), **settings))


def test_a_threshold_that_is_one_of_the_models_own_probabilities():
    X, y = data(columns=NUMBERS + TEXT)
    model = make_pipeline(encoder(), classifier("xgboost")).fit(X, y)
    for share in model.predict_proba(X[:3])[:, 1].tolist():
        assert_same(FixedThresholdClassifier(FrozenEstimator(model), threshold=share))


@pytest.mark.parametrize("name", ["histogram", "xgboost", *AVERAGING[1:]])
def test_a_tuned_threshold_over_a_calibration(name):
    calibrated = CalibratedClassifierCV(classifier(name), cv=2, ensemble=False)
    assert_same(make_pipeline(encoder(), TunedThresholdClassifierCV(calibrated, cv=2, thresholds=7)))


@pytest.mark.parametrize("name", ["histogram", "adaboost", "xgboost", "lightgbm", *AVERAGING])
def test_a_sigmoid_over_a_frozen_pipeline(name):
    fitted = make_pipeline(encoder(), classifier(name)).fit(*data(columns=NUMBERS + TEXT))
    assert_same(CalibratedClassifierCV(FrozenEstimator(fitted)))


def test_a_sigmoid_over_a_model_that_is_very_sure():
    X, y = data(columns=NUMBERS)
    sure = classifier("xgboost").set_params(n_estimators=40, learning_rate=1, min_child_weight=0, reg_lambda=0.01)
    model = CalibratedClassifierCV(FrozenEstimator(sure.fit(X[::2], y[::2]))).fit(X, y)
    if version_of(sklearn) >= (1, 10):
        with pytest.raises(rulec.RulecError, match=r"rounded to single precision.*learn --model"):
            rulec.from_model(model, X)
        return
    program = rulec.from_model(model, X)
    assert rulec.dumps(program).startswith("rules 3") and "\n  calibrate " in rulec.dumps(program)
    np.testing.assert_allclose(program.predict_proba(X), model.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "task", "settings", "message"),
    [
        ("tree", "binary", {"method": "isotonic", "ensemble": False}, "isotonic calibration"),
        ("tree", "binary", {}, "averages 2 calibrated models"),
        ("tree", "multi", {"ensemble": False}, "only for two classes"),
    ],
)
def test_other_calibrations_are_refused_by_name(name, task, settings, message):
    model = CalibratedClassifierCV(classifier(name), cv=2, **settings).fit(*data(task))
    with pytest.raises(rulec.RulecError, match=f"{message}.*learn --model"):
        rulec.from_model(model)

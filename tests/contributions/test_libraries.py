"""Contributions against the libraries' own, with missing values, categories and several classes."""

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, tree
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import rulec

pytestmark = pytest.mark.heavy
each_task = pytest.mark.parametrize("classes", [0, 2, 3])


def table(classes, categories=True):
    draw = np.random.default_rng(classes)
    X = pd.DataFrame(draw.normal(size=(400, 4)).astype(np.float32).astype(float), columns=list("abcd"))
    kind = draw.integers(6, size=len(X))
    y = X.a * X.b + X.c + kind % 3 + draw.normal(size=len(X))
    X = X.assign(unused=1.0, kind=pd.Categorical.from_codes(kind, list("uvwxyz")) if categories else kind * 1.0)
    return X.mask(draw.random(X.shape) < [0.1, 0, 0.2, 0, 0, 0.1]), pd.qcut(y, classes, labels=False) if classes else y


def assert_same(model, X, expected, tolerance=1e-9):
    program = rulec.parse(rulec.dumps(rulec.from_model(model, X)))
    found = rulec.contributions(program, X).to_numpy()
    np.testing.assert_allclose(found, np.reshape(expected, found.shape), rtol=0, atol=tolerance)


@each_task
@pytest.mark.parametrize("more", [{}, {"zero_as_missing": True, "boosting_type": "dart"}])
def test_lightgbm(classes, more):
    lightgbm = pytest.importorskip("lightgbm")
    X, y = table(classes)
    kind = lightgbm.LGBMClassifier if classes else lightgbm.LGBMRegressor
    model = kind(n_estimators=8, min_child_samples=3, min_data_per_group=5, n_jobs=1, verbose=-1, **more).fit(X, y)
    assert_same(model, X, model.predict(X, pred_contrib=True))


@each_task
def test_xgboost(classes):
    xgboost = pytest.importorskip("xgboost")
    X, y = table(classes)
    kind = xgboost.XGBClassifier if classes else xgboost.XGBRegressor
    model = kind(n_estimators=8, enable_categorical=True, n_jobs=1).fit(X, y)
    expected = model.get_booster().predict(xgboost.DMatrix(X, enable_categorical=True), pred_contribs=True)
    assert_same(model, X, expected, 1e-5)


@each_task
def test_catboost(classes):
    catboost = pytest.importorskip("catboost")
    X, y = table(classes, categories=False)
    kind = catboost.CatBoostClassifier if classes else catboost.CatBoostRegressor
    model = kind(iterations=8, thread_count=1, verbose=0, allow_writing_files=False).fit(X, y)
    assert_same(model, X, model.get_feature_importance(catboost.Pool(X), type="ShapValues", thread_count=1))


@pytest.mark.parametrize(
    ("model", "classes"),
    [
        (tree.DecisionTreeRegressor(random_state=0), 0),
        (tree.DecisionTreeClassifier(max_depth=5, random_state=0), 3),
        (ensemble.RandomForestClassifier(5, random_state=0), 3),
        (ensemble.ExtraTreesRegressor(3, random_state=0), 0),
        (ensemble.GradientBoostingClassifier(n_estimators=8, subsample=0.7, random_state=0), 2),
        (ensemble.HistGradientBoostingClassifier(max_iter=5), 3),
    ],
)
def test_scikit_learn(model, classes):
    shap = pytest.importorskip("shap")
    X, y = table(classes, categories=False)
    X = X.fillna(0) if isinstance(model, ensemble.GradientBoostingClassifier) else X
    explainer = shap.TreeExplainer(model.fit(X, y))
    values = np.atleast_3d(explainer.shap_values(X))
    bases = np.broadcast_to(explainer.expected_value, values[:, :1].shape)
    assert_same(model, X, np.concatenate([values, bases], axis=1).transpose(0, 2, 1))


def test_a_pipeline_speaks_of_its_raw_columns():
    """Where a path tests one indicator of a column at most, the column's value is the sum of its indicators'."""
    lightgbm = pytest.importorskip("lightgbm")
    X, y = table(0)
    X = X[["a", "b", "kind"]].assign(kind=X.kind.isin(["u", "x"]).map({True: "low", False: "high"}))
    encoder = make_column_transformer((StandardScaler(), ["a", "b"]), (OneHotEncoder(drop="first"), ["kind"]))
    model = make_pipeline(encoder, lightgbm.LGBMRegressor(n_estimators=8, n_jobs=1, verbose=-1)).fit(X, y)
    assert_same(model, X, model[-1].booster_.predict(encoder.transform(X), pred_contrib=True))

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import rulec
from tests.models.support import (
    NUMBERS,
    TASKS,
    TEXT,
    as_categories,
    assert_exact,
    data,
    edge_rows,
    raw_scores,
    version_of,
)

xgboost = pytest.importorskip("xgboost")
VERSION = version_of(xgboost)
pytestmark = pytest.mark.filterwarnings("ignore:this XGBoost model does not", "ignore:.*booster=dart")


@pytest.fixture(autouse=True)
def old_name_of_nan(monkeypatch):
    """XGBoost before 2.1 needs it to fit pandas' categories, and NumPy 2 dropped it."""
    monkeypatch.setattr(np, "NaN", np.nan, raising=False)


def estimator(task="binary", **settings):
    kind = xgboost.XGBRegressor if task == "regression" else xgboost.XGBClassifier
    usual = {"n_estimators": 6, "max_depth": 3, "n_jobs": 1, "enable_categorical": True, "tree_method": "hist"}
    return kind(**usual | settings)


def assert_same(program, model, rows, given=None):
    given = rows if given is None else given
    has_shares = model.objective in ("binary:logistic", "multi:softprob") and program.target.classes
    shares = model.predict_proba(given) if has_shares else None
    assert_exact(program, rows, model.predict(given, output_margin=True), model.predict(given), shares)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("settings", [{}, {"max_cat_to_onehot": 9}, {"booster": "dart", "rate_drop": 0.4}])
def test_estimators_with_categories_and_missing_values(task, settings):
    X, y = data(task, NUMBERS + TEXT, gaps=True)
    X = as_categories(X)
    model = estimator(task, **settings).fit(X, y)
    program = rulec.from_model(model, X if VERSION < (3, 1) else None)
    rows = edge_rows(program, X)
    assert_same(program, model, rows, as_categories(rows, like=X))


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        *(("binary", {"objective": name}) for name in ("binary:logitraw", "binary:hinge")),
        ("binary", {"base_score": 0.31}),
        ("binary", {"num_parallel_tree": 3, "subsample": 0.5}),
        ("binary", {"tree_method": "exact", "gamma": 4, "enable_categorical": False}),
        ("multi", {"objective": "multi:softmax", "num_parallel_tree": 2}),
        *(("regression", {"objective": name}) for name in ("count:poisson", "reg:gamma", "reg:tweedie")),
        *(("regression", {"objective": name}) for name in ("reg:logistic", "reg:absoluteerror")),
        *[("regression", {"objective": "reg:expectileerror", "expectile_alpha": 0.8})] * (VERSION >= (3, 4)),
    ],
)
def test_objectives_and_links(task, settings):
    X, y = data(task)
    model = estimator(task, **settings).fit(X, y.rank(pct=True) if task == "regression" else y)
    program = rulec.from_model(model)
    assert_same(program, model, edge_rows(program, X))


@pytest.mark.parametrize("settings", [{}, {"booster": "dart", "rate_drop": 0.4}])
@pytest.mark.parametrize("objective", ["binary:logistic", "multi:softprob", "multi:softmax", "reg:squarederror"])
def test_boosters(objective, settings):
    is_multi = objective.startswith("multi")
    X, y = data("multi" if is_multi else "binary", gaps=True)
    settings = settings | {"objective": objective, "max_depth": 3, "num_class": 3 * is_multi, "nthread": 1}
    booster = xgboost.train(settings, xgboost.DMatrix(X, y), 4)
    program = rulec.from_model(booster)
    rows = edge_rows(program, X)
    margins = booster.predict(xgboost.DMatrix(rows), output_margin=True)
    np.testing.assert_array_equal(raw_scores(program, rows), margins.reshape(len(rows), -1))
    assert len(program.target.classes) == {"binary": 2, "multi": 3, "reg": 0}[objective.partition(":")[0]]


def test_the_label_follows_the_float32_probability():
    cutoff = rulec.from_model(estimator().fit(*data())).combine.cutoff
    assert 8e-8 < cutoff.value < 1e-7
    assert not cutoff.closed


@pytest.mark.parametrize("suffix", ["json", "ubj"])
def test_early_stopping_binds_an_estimator_and_its_file_but_not_a_booster(tmp_path, suffix):
    X, y = data()
    model = estimator(n_estimators=50, learning_rate=0.9, early_stopping_rounds=3)
    model.fit(X[:200], y[:200], eval_set=[(X[200:], y[200:])], verbose=False)
    model.save_model(tmp_path / f"model.{suffix}")
    program = rulec.from_model(model)
    assert len(program.lists) == model.best_iteration + 1
    assert_same(program, model, edge_rows(program, X))
    assert rulec.from_model(tmp_path / f"model.{suffix}") == program
    with pytest.warns(rulec.RulecWarning, match="stopped early"):
        assert len(rulec.from_model(model.get_booster()).lists) == model.best_iteration + 4


def test_a_missing_value_comes_from_the_estimator_or_from_the_user():
    X, y = data(gaps=True)
    X = X.fillna(-999)
    model = estimator(missing=-999).fit(X, y)
    program = rulec.from_model(model)
    assert_same(program, model, edge_rows(program, X))
    assert any(low < -999 < high for feature in program.features for low, high in feature.missing_ranges)
    assert rulec.from_model(model.get_booster(), xgboost_missing=-999) == program


def test_a_model_trained_on_a_sparse_matrix_is_refused_until_its_zeros_are_declared():
    X, y = data(columns=NUMBERS + TEXT)
    dense = pd.get_dummies(X, dtype=float).to_numpy()
    matrix = sparse.csr_matrix(dense)
    model = estimator().fit(matrix, y)
    with pytest.raises(rulec.RulecError, match=r"sparse matrix.*xgboost_missing=0"):
        rulec.from_model(model)
    with pytest.raises(rulec.RulecError, match=r"sparse matrix.*xgboost_missing=0"):
        rulec.learn(matrix, model=model)
    assert_same(rulec.from_model(model, xgboost_missing=0), model, dense, matrix)
    assert (rulec.learn(matrix, model=model, xgboost_missing=0).predict(dense) == model.predict(matrix)).mean() > 0.85


def test_what_was_assumed_of_sparse_training_is_always_stated(recwarn):
    X = pd.DataFrame(np.random.default_rng(0).poisson(0.8, (400, 2)), columns=["a", "b"])
    y, matrix = ((X.a > 0) ^ (X.b == 0)) * 1, sparse.csr_matrix(X)
    named = xgboost.train({"max_depth": 2}, xgboost.DMatrix(matrix, y, feature_names=["a", "b"]), 2)
    for model in (estimator().fit(matrix, y), named):
        with pytest.warns(rulec.RulecWarning, match="sparse matrix"):
            assert "Zeros are taken as numbers" in rulec.from_model(model).notes[0]
    recwarn.clear()
    assert not rulec.from_model(estimator().fit(X, y)).notes
    assert not rulec.from_model(named, xgboost_missing=np.nan).notes
    assert not [warning for warning in recwarn if warning.category is rulec.RulecWarning]


def test_a_softmax_of_two_classes():
    X, y = data()
    model = estimator(objective="multi:softprob", num_class=2).fit(X, y)
    shares = model.predict_proba(X)
    assert_exact(rulec.from_model(model), X, model.predict(X, output_margin=True), shares.argmax(axis=1), shares)


def test_codes_and_integer_categories():
    X, y = data()
    X["visits"] += 2
    for model, given in [
        (estimator(feature_types=["q", "q", "c"]), X.to_numpy()),
        (estimator(), X.assign(visits=X["visits"].astype(int).astype("category"))),
    ]:
        program = rulec.from_model(model.fit(given, y), given, feature_names=NUMBERS)
        assert "feature visits integer category" in rulec.dumps(program)
        assert_same(program, model, X, given)


def test_damaged_category_names_are_mended_from_the_data():
    X, y = data(columns=["age", "city"])
    X = as_categories(X.replace({"Lima": "Åre", "Pune": "東京"}))
    model = estimator().fit(X, y)
    with pytest.raises(rulec.RulecError, match=r"(not ASCII|only codes).*'city'"):
        rulec.from_model(model)
    assert_same(rulec.from_model(model, X), model, X)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"booster": "gblinear", "max_depth": None, "tree_method": None, "enable_categorical": False}, "gblinear"),
        *[({"multi_strategy": "multi_output_tree"}, "multi_out")] * (VERSION >= (2, 0)),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(rulec.RulecError, match=message):
        rulec.from_model(estimator(**settings).fit(*data("multi")))

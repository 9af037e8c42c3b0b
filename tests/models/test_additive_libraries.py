"""statsmodels, InterpretML and optbinning, beside their own answers."""

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import rulec
from rulec_runtime.batch import evaluate
from tests.models.support import NUMBERS, TEXT, assert_close, assert_runs, data, edge_rows

pytestmark = pytest.mark.heavy


def table(task="binary", gaps=False):
    X, y = data(task, NUMBERS + TEXT, gaps)
    place = np.arange(len(X))
    return X.assign(flag=place % 3 == 0, grade=place % 4, half=place % 2 + 0.5, dummy=1.0 * (place % 5 == 0)), y


@pytest.fixture
def sm():
    return pytest.importorskip("statsmodels.api")


@pytest.mark.parametrize("target", ["y", "text"])
@pytest.mark.parametrize("engine", ["patsy", "formulaic"])
def test_a_formula_of_plain_and_categorical_columns(sm, target, engine, monkeypatch):
    if options := getattr(pytest.importorskip("statsmodels.formula"), "options", None):
        monkeypatch.setattr(options, "formula_engine", engine)
    X, y = table()
    X = X.rename(columns={"age": "my age"})
    rows = X.assign(y=y, text=np.where(y, "bad", "good"))
    formula = f"{target} ~ Q('my age') + income + city + C(plan, Sum) + C(grade) + flag"
    results = sm.GLM.from_formula(formula, rows, family=sm.families.Binomial()).fit()
    program = rulec.from_model(results)
    assert program.target.classes == {"y": (0, 1), "text": ("good", "bad")}[target]
    np.testing.assert_allclose(program.predict_proba(X)[:, 1], results.predict(X), rtol=0, atol=1e-12)
    assert "my age is high" in evaluate(program, X).card_reasons


@pytest.mark.parametrize("is_bare", [False, True])
def test_a_logit_on_columns_from_its_saved_file(sm, is_bare, tmp_path):
    X, y = data()
    X = X.to_numpy() if is_bare else X
    results = sm.Logit(y.to_numpy(), sm.add_constant(X)).fit(disp=0)
    expected = results.predict(sm.add_constant(X))
    results.save(tmp_path / "m.pkl", remove_data=True)
    program = rulec.from_model(tmp_path / "m.pkl", X)
    np.testing.assert_allclose(program.predict_proba(X)[:, 1], expected, rtol=0, atol=1e-12)


def test_a_glm_needs_the_offset_and_the_exposure_that_it_was_fitted_with(sm):
    X, y = table("regression")
    X = X.assign(years=X.half, prior=X.visits / 9, y=y.abs().round())
    family = sm.families.Poisson()
    results = sm.GLM.from_formula("y ~ age + city", X, family=family, offset=X.prior, exposure=X.years).fit()
    with pytest.raises(rulec.RulecError, match="fitted with an offset and an exposure"):
        rulec.from_model(results, exposure="years")
    program = rulec.from_model(results, X, offset="prior", exposure="years")
    np.testing.assert_allclose(program.predict(X), results.fittedvalues, rtol=1e-12)
    np.testing.assert_allclose(rulec.from_model(results, no_offset=True).predict(X), results.predict(X), rtol=1e-12)


def test_an_exposure_and_its_logarithm_are_not_taken_for_each_other(sm):
    X, y = table("regression")
    X = X.assign(years=X.half, log_years=np.log(X.half), y=y.abs().round())
    results = sm.GLM.from_formula("y ~ age", X, family=sm.families.Poisson(), exposure=X.years).fit()
    with pytest.raises(rulec.RulecError, match="name it with exposure="):
        rulec.from_model(results, X, offset="years")
    with pytest.raises(rulec.RulecError, match="name it with offset="):
        rulec.from_model(results, X, exposure="log_years")
    found = rulec.from_model(results, X, offset="log_years").predict(X)
    np.testing.assert_allclose(found, results.fittedvalues, rtol=1e-12)


def test_statsmodels_refusals(sm):
    X, y = table()
    rows = X.assign(y=y)
    probit = sm.families.Binomial(sm.families.links.Probit())
    for model, words in [
        (sm.Logit.from_formula("y ~ age:income", rows), "term age:income"),
        (sm.Logit.from_formula("y ~ I(age**2)", rows), "term I"),
        (sm.Probit.from_formula("y ~ age", rows), "Probit"),
        (sm.GLM.from_formula("y ~ age", rows, family=probit), "no link Probit"),
    ]:
        with pytest.raises(rulec.RulecError, match=words):
            rulec.from_model(model.fit(disp=0))
    with pytest.raises(rulec.RulecError, match="not fitted"):
        rulec.from_model(model)


def ebm(task, **settings):
    glassbox = pytest.importorskip("interpret.glassbox")
    kind = glassbox.ExplainableBoostingRegressor if task == "regression" else glassbox.ExplainableBoostingClassifier
    quick = {"outer_bags": 1, "max_rounds": 30, "n_jobs": 1, "smoothing_rounds": 5, "interaction_smoothing_rounds": 5}
    return kind(max_bins=64, max_interaction_bins=8, **quick, **settings)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("task", ["binary", "multi", "regression"])
def test_an_ebm_with_pairs_missing_and_unseen_values(task):
    X, y = table(task, gaps=True)
    types = ["auto"] * 5 + ["nominal"] * 4 if task == "binary" else None
    model = ebm(task, interactions=[(0, 1), (0, 3), (3, 4), (5, 7)], feature_types=types).fit(X, y)
    program = rulec.from_model(model)
    rows = edge_rows(program, X)
    rows = rows.assign(flag=np.resize(X.flag, len(rows)), grade=rows.grade.fillna(0).astype(int))
    assert_close(program, model, rows)
    assert_close(rulec.from_model(model, X), model, X)
    if task == "binary":
        assert all(rule_list.average == 0 for rule_list in program.lists)
        assert "age and income together are less favourable" in {rule.reason for rule in program.rules}
        assert_runs(program, ["python", "sqlite"], X)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_ebm_in_a_pipeline_and_with_an_exposure():
    X, y = table("regression")
    columns = make_column_transformer((StandardScaler(), ["age", "dummy"]), (OneHotEncoder(sparse_output=False), TEXT))
    model = make_pipeline(columns, ebm("regression", interactions=[(0, 2), (2, 3)])).fit(X, y)
    assert_close(rulec.from_model(model, X), model, X)
    model = ebm("regression", interactions=0, objective="poisson_deviance")
    model.fit(X[NUMBERS], y.abs(), init_score=np.log(X.half))
    expected = model.predict(X[NUMBERS], init_score=np.log(X.half))
    np.testing.assert_allclose(rulec.from_model(model, exposure="half").predict(X), expected, rtol=1e-12)


def binning(**settings):
    optbinning = pytest.importorskip("optbinning")
    X, y = data(settings.pop("task", "binary"), NUMBERS + TEXT, gaps=True)
    X.loc[::9, "age"], X.loc[1::9, "age"] = -9, -1
    codes = {"age": {"special_codes": {"No file": -9, "Refused": [-1, -2]}}, "visits": {"special_codes": [0]}}
    return optbinning, optbinning.BinningProcess(list(X), binning_fit_params=codes, **settings), X, y


PDO = {"scaling_method": "pdo_odds", "scaling_method_params": {"pdo": 20, "odds": 50, "scorecard_points": 600}}
MIN_MAX = {"scaling_method": "min_max", "scaling_method_params": {"min": 300, "max": 850}}


@pytest.mark.filterwarnings("ignore::rulec.RulecWarning")
@pytest.mark.parametrize(
    "scale", [PDO, PDO | {"rounding": True}, PDO | {"reverse_scorecard": True}, MIN_MAX | {"intercept_based": True}, {}]
)
def test_a_scorecard_keeps_its_points(scale, tmp_path):
    optbinning, process, X, y = binning()
    model = optbinning.Scorecard(process, LogisticRegression(), **scale)
    joblib.dump(model.fit(X, y, metric_special="empirical", metric_missing="empirical"), tmp_path / "card.pkl")
    program = rulec.parse(rulec.dumps(rulec.from_model(tmp_path / "card.pkl")))
    rows = edge_rows(program, X)
    np.testing.assert_allclose(evaluate(program, rows).points, model.score(rows), rtol=1e-13, atol=1e-13)
    assert [code.reason for code in program.variables["age"].special] == ["No file", "Refused", "Refused"]
    assert any("unseen category" in note for note in program.notes)
    if "rounding" in scale:
        assert evaluate(program, X).points.dtype.kind == "i"
        np.testing.assert_allclose(program.predict_proba(X), model.predict_proba(X), atol=0.025)
    else:
        assert_close(program, model, X)
    turned = rulec.from_model(model, X, classes=["good", "bad"], positive_class="good")
    np.testing.assert_allclose(turned.predict_proba(X), program.predict_proba(X), rtol=0, atol=1e-12)
    assert ((turned.predict(X) == "bad") == program.predict(X)).all()


def test_a_scorecard_for_a_number_with_columns_left_out():
    optbinning, process, X, y = binning(
        task="regression", selection_criteria={"woe": {"strategy": "highest", "top": 3}}
    )
    model = optbinning.Scorecard(process, LinearRegression()).fit(X, y)
    program = rulec.from_model(model, X)
    assert len(program.features) == 3
    np.testing.assert_allclose(program.predict(X), model.score(X), rtol=1e-12)


@pytest.mark.parametrize("estimator", [LogisticRegression(), RandomForestClassifier(2, max_depth=2, random_state=0)])
def test_a_binning_process_as_a_step(estimator):
    _, process, X, y = binning()
    model = make_pipeline(process, estimator).fit(X, y)
    program = rulec.from_model(model, X)
    assert_close(program, model, pd.concat([X, edge_rows(program, X)]))

"""scikit-learn's linear models, beside their own answers."""

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model as linear
from sklearn import preprocessing as steps
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

import rulec
from rulec_runtime.batch import evaluate
from rulec_runtime.ir import Bound, Range
from tests.models.support import NUMBERS, TEXT, assert_close, assert_runs, data, edge_rows


def pipeline(estimator, *numeric):
    numbers = make_pipeline(*numeric or (SimpleImputer(strategy="median"), steps.StandardScaler()))
    text = steps.OneHotEncoder(handle_unknown="ignore")
    return make_pipeline(make_column_transformer((numbers, NUMBERS), (text, TEXT)), estimator)


def fitted(estimator, task="binary", *numeric):
    X, y = data(task, NUMBERS + TEXT, gaps=True)
    return pipeline(estimator, *numeric).fit(X, np.exp(y / 4) if task == "regression" else y), X


@pytest.mark.parametrize(
    ("estimator", "task"),
    [
        (linear.LogisticRegression(), "binary"),
        (linear.LogisticRegression(), "multi"),
        (linear.SGDClassifier(loss="log_loss", random_state=0), "binary"),
        (linear.RidgeClassifier(), "multi"),
        (LinearSVC(), "binary"),
        (LinearDiscriminantAnalysis(), "multi"),
        (linear.Ridge(), "regression"),
        (linear.Lasso(0.1), "regression"),
        (linear.SGDRegressor(random_state=0), "regression"),
        (linear.PoissonRegressor(), "regression"),
        (linear.GammaRegressor(), "regression"),
        (linear.TweedieRegressor(power=1.5), "regression"),
        (linear.TweedieRegressor(power=0), "regression"),
        (GridSearchCV(linear.LogisticRegression(), {"C": [0.1, 1]}, cv=2), "binary"),
        (FixedThresholdClassifier(linear.LogisticRegression(), threshold=0.3), "binary"),
        (FixedThresholdClassifier(LinearSVC(), threshold=0.3), "binary"),
        (CalibratedClassifierCV(LinearSVC(), ensemble=False, cv=2), "binary"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_a_linear_model_gives_its_own_answers(estimator, task):
    model, X = fitted(estimator, task)
    program = rulec.from_model(model)
    assert_close(program, model, edge_rows(program, X))


@pytest.mark.parametrize(
    "numeric",
    [
        [SimpleImputer(strategy="constant", fill_value=-1, add_indicator=True), steps.RobustScaler()],
        [steps.MinMaxScaler(clip=True), SimpleImputer(), steps.StandardScaler(with_mean=False)],
        [steps.FunctionTransformer(np.clip, kw_args={"a_min": 0, "a_max": 45}), SimpleImputer(), steps.MaxAbsScaler()],
        [SimpleImputer(), steps.KBinsDiscretizer(4, strategy="uniform")],
        [SimpleImputer(), steps.PowerTransformer(), steps.KBinsDiscretizer(3, encode="ordinal", strategy="uniform")],
        [
            make_union(
                SimpleImputer(), SimpleImputer(strategy="median"), make_pipeline(SimpleImputer(), steps.Binarizer())
            )
        ],
    ],
    ids=["indicator", "clipped scaler", "clip", "one-hot bins", "ordinal bins", "union"],
)
def test_steps_become_terms_and_lists_of_raw_columns(numeric):
    model, X = fitted(linear.LogisticRegression(max_iter=500), "binary", *numeric)
    program = rulec.from_model(model, X)
    assert {feature.name for feature in program.features} == set(X)
    rows = edge_rows(program, X)
    assert_close(program, model, pd.concat([rows, rows.assign(age=rows.age * 3 - 80)]))


def test_a_coefficient_is_per_raw_unit_and_a_bin_ends_at_its_edge():
    X, y = data()
    model = make_pipeline(SimpleImputer(strategy="median"), steps.StandardScaler(), linear.LogisticRegression()).fit(
        X, y
    )
    age = rulec.from_model(model).terms[0]
    assert (age.feature, age.fill) == ("age", X.age.median())
    assert age.slopes[0] == pytest.approx(model[-1].coef_[0, 0] / X.age.std(ddof=0))
    assert age.centre == pytest.approx(X.age.mean(), rel=1e-5)
    model = make_pipeline(steps.KBinsDiscretizer(5, strategy="uniform"), linear.LogisticRegression()).fit(
        X[["visits"]], y
    )
    assert rulec.from_model(model).rules[1].tests == (Range("visits", upper=Bound(-1.0, closed=False)),)


def test_a_code_for_missing_booleans_and_single_precision():
    X, y = data()
    X = X.assign(visits=X.visits.replace(3, -999), flag=X.income > 0)
    model = make_pipeline(
        SimpleImputer(missing_values=-999, add_indicator=True), linear.LogisticRegression(max_iter=500)
    )
    assert_close(rulec.from_model(model.fit(X, y), X), model, X)
    X = X.astype("float32")
    program = rulec.from_model(model.fit(X, y), X)
    assert "1e-05" in program.notes[0]
    np.testing.assert_allclose(program.predict_proba(X), model.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize(
    ("names", "given"), [((0, 1), None), (("good", "bad"), None), (("x", "a"), "a"), ((1, 2), None)]
)
def test_reasons_count_against_the_event_from_the_mean(names, given):
    X, y = data("binary", NUMBERS + TEXT)
    model = pipeline(linear.LogisticRegression()).fit(X, np.array(names)[y])
    program = rulec.from_model(model, X, positive_class=given)
    row = pd.DataFrame([{"age": 90, "income": -0.9, "visits": X.visits.mean(), "city": "Lima", "plan": "pro"}])
    assert evaluate(program, row).card_reasons[0, :2].tolist() == ["age is high", "city is Lima"]
    assert np.mean(evaluate(program, X).scores) == pytest.approx(
        program.combine.start[0] + sum(rule_list.average for rule_list in program.lists), abs=1e-4
    )


def test_there_are_no_reasons_without_means():
    X, y = data()
    model = linear.LogisticRegression().fit(X, y)
    assert not rulec.from_model(model).combine.reasons
    assert rulec.from_model(model, X).combine.reasons


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (steps.FunctionTransformer(np.log1p), "log1p bends column 'age'"),
        (steps.QuantileTransformer(n_quantiles=9), "QuantileTransformer bends"),
        (steps.PolynomialFeatures(), "PolynomialFeatures"),
    ],
)
def test_what_is_not_additive_is_refused_by_name(step, words):
    X, y = data(columns=["age"])
    X = X.abs()
    with pytest.raises(rulec.RulecError, match=words):
        rulec.from_model(make_pipeline(step, linear.LogisticRegression()).fit(X, y))


def test_a_subclass_is_held_to_its_own_answers():
    class Shifted(linear.Ridge):
        def predict(self, X):
            return super().predict(X) + 1e-8

    with pytest.raises(rulec.RulecError, match="cannot be read exactly"):
        rulec.from_model(Shifted().fit(*data("regression")))


def test_the_command_imports_it_and_targets_run_it(tmp_path, cli):
    model, X = fitted(
        linear.LogisticRegression(), "binary", SimpleImputer(add_indicator=True), steps.MinMaxScaler(clip=True)
    )
    joblib.dump(model, tmp_path / "m.joblib")
    X.to_csv(tmp_path / "t.csv", index=False)
    done = cli("import", tmp_path / "m.joblib", "--data", tmp_path / "t.csv", "-o", tmp_path / "m.rules")
    assert "3 terms and 5 lists" in done.err
    program = rulec.load(tmp_path / "m.rules")
    assert_close(program, model, X)
    assert_runs(program, ["python", "sqlite"], X)


@pytest.mark.parametrize("event", [0, 1])
def test_a_value_that_counts_as_the_average_is_no_reason(event):
    X, y = data("binary", NUMBERS + TEXT)
    columns = make_column_transformer((SimpleImputer(), NUMBERS), (steps.OneHotEncoder(), TEXT))
    model = make_pipeline(columns, linear.LogisticRegression(max_iter=999)).fit(X, y)
    program = rulec.from_model(model, X, positive_class=event)
    blank = X[:1].assign(**dict.fromkeys(NUMBERS, np.nan), **dict.fromkeys(TEXT, None))
    assert rulec.predict(program, blank).reason_1.isna().all()


@pytest.mark.parametrize("event", [0, 1])
def test_having_a_value_is_no_reason_beside_a_missing_indicator(event):
    X, y = data("binary", ["age"], gaps=True)
    model = make_pipeline(SimpleImputer(add_indicator=True), steps.StandardScaler(), linear.LogisticRegression())
    program = rulec.from_model(model.fit(X, y), X, positive_class=event)
    assert_close(program, model, X)
    scored = rulec.predict(program, X.dropna())
    assert set(scored.reason_1.dropna()) <= {"age is low", "age is high"}
    assert scored.reason_2.isna().all()

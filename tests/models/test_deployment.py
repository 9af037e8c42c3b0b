"""Cases that other exporters get wrong without a warning, carried through to generated code."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import rulec
from tests.models.support import assert_runs, data, edge_rows


def explanations(program, rows):
    code = {}
    exec(rulec.compile(program, "python"), code)
    return pd.DataFrame(map(code["explain"], rows.to_dict("records")))


@pytest.mark.parametrize("gaps", [False, True], ids=["first meets NaN when scoring", "trained with NaN"])
def test_a_forest_on_missing_values_and_thresholds(gaps):
    X, y = data(gaps=gaps)
    model = RandomForestClassifier(4, max_depth=4, random_state=0).fit(X, np.array(["stay", "leave"])[y])
    program = rulec.from_model(model)
    rows = edge_rows(program, X)
    found = explanations(program, rows)
    np.testing.assert_array_equal(found["prediction"], model.predict(rows))
    np.testing.assert_array_equal(pd.DataFrame(list(found["probabilities"]))[model.classes_], model.predict_proba(rows))
    assert_runs(program, ["duckdb"], rows[-100:])


def test_xgboost_after_a_scaler_on_columns_with_brackets_and_dashes():
    X, y = data()
    X.columns = ["age [years]", "net-income", "visits<7d"]
    booster = pytest.importorskip("xgboost").XGBClassifier(n_estimators=8, max_depth=3, n_jobs=1)
    model = make_pipeline(StandardScaler(), booster).fit(X, y)
    program = rulec.from_model(model, X)
    rows = edge_rows(program, X)
    found = explanations(program, rows)
    np.testing.assert_array_equal(np.ravel(list(found["scores"])), model.predict(rows, output_margin=True))
    np.testing.assert_allclose(pd.DataFrame(list(found["probabilities"])), model.predict_proba(rows), atol=1e-6)


@pytest.mark.heavy
def test_fifteen_hundred_rounds_overflow_no_stack_and_no_method():
    X, y = data()
    model = GradientBoostingClassifier(n_estimators=1500, max_depth=1, random_state=0).fit(X[:60], y[:60])
    program = rulec.from_model(model)
    np.testing.assert_array_equal(np.ravel(list(explanations(program, X)["scores"])), model.decision_function(X))
    assert_runs(program, ["java"], X[:20])

"""An import gives the answers of the very object that the user has, or is refused."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, QuantileTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import rulec
from tests.models.support import data


def tree():
    return DecisionTreeClassifier(max_depth=4, random_state=0)


class Cautious(Pipeline):
    def predict(self, X):
        return (self.predict_proba(X)[:, 1] > 0.1) * 1


class Shifting(Pipeline):
    def transform(self, X):
        return super().transform(X) + 1


@pytest.mark.parametrize("estimator", [tree(), LogisticRegression()], ids=["tree", "linear"])
def test_a_subclass_of_pipeline_is_asked_itself(estimator):
    inner = Shifting([("scale", StandardScaler())])
    for model in (Cautious([("scale", StandardScaler()), ("last", estimator)]), make_pipeline(inner, estimator)):
        with pytest.raises(rulec.RulecError, match="its own answers differ"):
            rulec.from_model(model.fit(*data()))


def test_a_scaler_that_may_compute_in_single_precision_needs_rows(tmp_path):
    X, y = data()
    X = X.round(1).astype("float32")
    model = make_pipeline(StandardScaler(), XGBClassifier(n_estimators=10, max_depth=3, n_jobs=1)).fit(X, y)
    with pytest.raises(rulec.RulecError, match="float32 or in float64"):
        rulec.from_model(model)
    X.to_csv(tmp_path / "rows.csv", index=False)
    for rows in (X, tmp_path / "rows.csv"):
        np.testing.assert_allclose(rulec.from_model(model, rows).predict_proba(X), model.predict_proba(X), atol=1e-6)


def test_a_code_that_an_xgboost_file_may_have_read_as_missing_must_be_settled(tmp_path):
    score = np.random.default_rng(0).integers(300, 850, 1000).astype(float)
    score[::5] = -999
    X = pd.DataFrame({"score": score})
    model = XGBClassifier(n_estimators=3, missing=-999, n_jobs=1).fit(X, (score > 0) & (score < 500))
    model.save_model(tmp_path / "m.json")
    with pytest.raises(rulec.RulecError, match="xgboost_missing=-999"):
        rulec.from_model(tmp_path / "m.json", X)
    program = rulec.from_model(tmp_path / "m.json", X, xgboost_missing=-999)
    np.testing.assert_array_equal(program.predict(X), model.predict(X))


def test_a_step_that_treats_the_zeros_of_a_sparse_matrix_apart():
    X, y = data()
    rows = sparse.csr_matrix(X.to_numpy())
    model = make_pipeline(QuantileTransformer(n_quantiles=20, ignore_implicit_zeros=True), tree()).fit(rows, y)
    for given in (rows, None):
        np.testing.assert_array_equal(rulec.from_model(model, given).predict(X.to_numpy()), model.predict(rows))


def test_a_frame_whose_columns_are_numbered_is_scored():
    X, y = data()
    X.columns = range(3)
    model = RandomForestClassifier(3, max_depth=3, random_state=0).fit(X, y)
    np.testing.assert_array_equal(rulec.from_model(model).predict(X), model.predict(X))


def test_the_file_says_that_none_is_filled_as_nan_is():
    X, y = data(columns=["city"], gaps=True)
    model = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore"), tree())
    assert any("but not None" in note for note in rulec.from_model(model.fit(X.astype(object), y)).notes)


@pytest.mark.parametrize("model", [tree(), RandomForestClassifier(2, bootstrap=False, max_depth=3)])
def test_the_leaves_of_a_tree_weigh_as_much_as_its_rows(model):
    X, y = data()
    program = rulec.parse(rulec.dumps(rulec.from_model(model.fit(X, y))))
    assert {sum(rule.weight for rule in rule_list.all_rules) for rule_list in program.lists} == {len(X)}


@pytest.mark.parametrize("names", [("repaid", "default"), ("bad", "good"), ("low", "mid", "high")])
def test_the_rows_show_which_label_a_numbered_class_is(names, tmp_path):
    X, y = data("binary" if len(names) == 2 else "multi")
    model = tree().fit(X, y)
    expected = np.array(names)[model.predict(X)]
    path = tmp_path / "rows.csv"
    X.assign(outcome=np.array(names)[y]).to_csv(path, index=False)
    with pytest.warns(rulec.RulecWarning, match="only numbers its classes"):
        imported = rulec.from_model(model, path, target="outcome")
        imitating = rulec.learn(path, "outcome", model=model, method="tree")
        measured = rulec.evaluate(imported, path, "outcome", model=model)
        from_frame = rulec.learn(X, np.array(names)[y], model=model, method="tree")
    np.testing.assert_array_equal(imported.predict(X), expected)
    assert imitating.target.classes == from_frame.target.classes == names
    assert measured.fidelity == 1

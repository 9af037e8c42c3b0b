"""Models that are imitated through their answers alone."""

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import AdaBoostClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder
from sklearn.tree import DecisionTreeClassifier

import rulec

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def encoded(*steps):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    return make_pipeline(make_column_transformer((OneHotEncoder(), ["island", "sex"]), remainder=numbers), *steps)


@pytest.fixture
def net(penguins):
    return encoded(MLPClassifier((8,), solver="lbfgs", random_state=0)).fit(*penguins)


@pytest.mark.heavy
@pytest.mark.parametrize("method", ["refine", "stel", "te2rules", "hill-climb", "tree", "merge"])
def test_every_method_imitates_a_neural_net(method, net, penguins, recwarn):
    options = {"all_classes": True} if method == "te2rules" else {}
    program = rulec.learn(*penguins, model=net, method=method, **options)
    agreement = (program.predict(penguins[0]) == net.predict(penguins[0])).mean()
    assert rulec.evaluate(program, *penguins, model=net).fidelity == pytest.approx(agreement) and agreement > 0.85
    assert any("forest fitted to its answers" in note for note in program.notes) == (method not in ("tree", "merge"))


def test_the_commands_take_it_and_import_points_to_learn(cli, net, penguins_csv, tmp_path):
    joblib.dump(net, model := tmp_path / "net.joblib")
    given, rules = [penguins_csv, "--target", "species", "--model", model], tmp_path / "m.rules"
    assert "accuracy of the MLPClassifier" in cli("learn", *given, "-o", rules).out
    assert "MLPClassifier" in cli("compare", *given, "--method", "tree", "--splits", 1).out
    assert "MLPClassifier" in cli("report", rules, "--data", penguins_csv, "--model", model).out
    assert "fidelity" in cli("evaluate", rules, penguins_csv, "--model", model).out
    refused = cli("import", model)
    assert refused.status == 2 and "learn --model" in refused.err


def test_a_function_sees_the_users_types_and_may_give_labels_or_probabilities():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"n": rng.integers(0, 9, 300), "c": pd.Categorical(rng.choice(["u", "v"], 300))})
    X["when"], wanted = pd.Timestamp("2020-01-01") + pd.to_timedelta(X.index, "D"), (X["n"] > 4) & (X["c"] == "u")

    def policy(rows):
        assert rows.dtypes.equals(X.dtypes)
        return (rows["n"] > 4) & (rows["c"] == "u")

    assert (rulec.learn(X, model=policy).predict(X) == wanted).all()
    y = np.where(wanted, "yes", "no")
    assert (rulec.learn(X, y, model=lambda rows: 0.1 + 0.8 * policy(rows)).predict(X) == y).all()
    assert (rulec.learn(X, model=lambda rows: 0.1 + 0.2 * policy(rows), cutoff=0.2).predict(X) == wanted).all()
    with pytest.raises(rulec.RulecError, match="uses column 'when'"):
        rulec.learn(X, model=lambda rows: rows["when"].dt.month > 6)


def test_arrays_numbers_and_a_cutoff():
    X = np.random.default_rng(0).normal(size=(300, 2))
    assert rulec.evaluate(rulec.learn(X, model=(ridge := Ridge().fit(X, X[:, 0]))), X, model=ridge).fidelity < 0.3
    model = LogisticRegression().fit(X, X[:, 0] > 0)
    flagged = rulec.learn(X, model=model, cutoff=0.1).predict(X)
    assert (flagged == (model.predict_proba(X)[:, 1] >= 0.1)).mean() > 0.97


def test_trees_behind_a_step_that_mixes_columns(penguins):
    model = encoded(PCA(3), DecisionTreeClassifier(max_depth=3, random_state=0)).fit(*penguins)
    assert rulec.evaluate(rulec.learn(penguins[0], model=model), penguins[0], model=model).fidelity > 0.9
    with pytest.raises(rulec.RulecError, match=r"PCA.*learn --model"):
        rulec.from_model(model)


@pytest.mark.heavy
def test_catboost_with_its_default_statistics(penguins, tmp_path):
    catboost = pytest.importorskip("catboost")
    X, settings = penguins[0].fillna({"sex": "unknown"}), {"verbose": False, "allow_writing_files": False}
    model = catboost.CatBoostClassifier(20, cat_features=["island", "sex"], **settings).fit(X, penguins[1])
    model.save_model(tmp_path / "m.cbm")
    for given in (model, tmp_path / "m.cbm"):
        assert (rulec.learn(X, model=given).predict(X) == model.predict(X).ravel()).mean() > 0.95


@pytest.mark.parametrize(
    ("model", "message"),
    [(LogisticRegression(), "not fitted"), (object(), "has predict"), (lambda rows: [1], "must answer each row")],
)
def test_what_cannot_predict_is_refused(model, message, penguins):
    with pytest.raises(rulec.RulecError, match=message):
        rulec.learn(penguins[0], model=model)


def averaged_calibration():
    return CalibratedClassifierCV(encoded(DecisionTreeClassifier(max_depth=3, random_state=0)), cv=2)


def encoded_by_target():
    columns = make_column_transformer((TargetEncoder(), ["island", "sex"]), remainder=SimpleImputer())
    return make_pipeline(columns, StandardScaler(), LogisticRegression())


def default_catboost():
    catboost = pytest.importorskip("catboost")
    return catboost.CatBoostClassifier(
        20, cat_features=["island", "sex", "year"], silent=True, allow_writing_files=False
    )


@pytest.mark.parametrize(
    "make",
    [
        averaged_calibration,
        encoded_by_target,
        default_catboost,
        lambda: encoded(AdaBoostClassifier(GaussianNB(), n_estimators=2)),
    ],
)
def test_a_frame_and_its_file_teach_the_same_rules(make, penguins, tmp_path):
    X, y = penguins[0].fillna({"sex": "unknown"}).assign(year=2007 + penguins[0].index % 3), penguins[1]
    model = make().fit(X, y)
    X.to_csv(tmp_path / "rows.csv", index=False)
    learned = [rulec.learn(rows, model=model, method="tree") for rows in (X, tmp_path / "rows.csv")]
    assert learned[0].features == learned[1].features
    for program in learned:
        assert (program.predict(X) == model.predict(X).ravel()).mean() > 0.9


def test_a_spelling_of_missing_in_the_file_gets_a_warning(cli, penguins, tmp_path):
    X, y = penguins
    X.to_csv(tmp_path / "rows.csv", index=False, na_rep="NA")
    columns = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["island", "sex"]))
    for last in (DecisionTreeClassifier(), LogisticRegression()):
        joblib.dump(make_pipeline(columns, last).fit(X, y), tmp_path / "m.pkl")
        given = ["learn", tmp_path / "rows.csv", "--model", tmp_path / "m.pkl", "--method", "tree"]
        assert cli(*given).err.count("give --missing") == 1
        assert "--missing" not in cli(*given, "--missing", "NA").err


def test_a_stated_missing_value_reaches_a_model_that_is_only_asked():
    xgboost = pytest.importorskip("xgboost")
    X = pd.DataFrame({"x": np.tile([-999.0, 1, 2, 3], 50)})
    booster = xgboost.train({"booster": "gblinear"}, xgboost.DMatrix(X, X["x"].clip(0), missing=-999), 30)
    found = rulec.learn(X, model=booster, xgboost_missing=-999, task="regression").predict(X)
    np.testing.assert_allclose(found, booster.predict(xgboost.DMatrix(X, missing=-999)), atol=0.2)


def test_integer_categories_inside_a_calibration_are_found_in_a_file(tmp_path):
    lightgbm = pytest.importorskip("lightgbm")
    X = pd.DataFrame({"term": pd.Categorical(np.tile([12, 24, 36, 60], 100))})
    y = X["term"].isin([12, 36])
    model = CalibratedClassifierCV(lightgbm.LGBMClassifier(n_estimators=5, min_data_per_group=1, verbose=-1), cv=2)
    X.to_csv(tmp_path / "rows.csv", index=False)
    program = rulec.learn(tmp_path / "rows.csv", model=model.fit(X, y), method="tree")
    assert "feature term integer category" in rulec.dumps(program) and (program.predict(X) == y).all()

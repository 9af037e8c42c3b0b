import pickle

import joblib
import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.tree import DecisionTreeClassifier

import rulec
from tests.models.support import NUMBERS, data


@pytest.mark.parametrize("name", ["model.joblib", "model.pkl", "model.joblib.gz"])
def test_a_file_gives_the_program_that_its_model_does(cli, tmp_path, name):
    model = GradientBoostingClassifier(n_estimators=3).fit(*data("multi"))
    if name.endswith("pkl"):
        (tmp_path / name).write_bytes(pickle.dumps(model))
    else:
        joblib.dump(model, tmp_path / name)
    done = cli("import", tmp_path / name)
    assert (done.status, done.out) == (0, rulec.dumps(rulec.from_model(model)))
    assert "Imported 9 trees" in done.err


def test_a_models_columns_are_found_in_any_letter_case(cli, tmp_path):
    X, y = data()
    model = DecisionTreeClassifier(max_depth=5, random_state=0).fit(X, y)
    joblib.dump(model, tmp_path / "model.pkl")
    upper = X.rename(columns=str.upper)
    upper.to_csv(tmp_path / "rows.csv", index=False)
    done = cli("import", tmp_path / "model.pkl", "--data", tmp_path / "rows.csv")
    np.testing.assert_array_equal(rulec.parse(done.out).predict(upper), model.predict(X))


def test_names_for_a_bare_model(cli, tmp_path):
    X, y = data()
    X["visits"] = X["visits"] == 0
    model = DecisionTreeClassifier(max_depth=5, random_state=0).fit(X.to_numpy(float), y)
    joblib.dump(model, tmp_path / "model.pkl")
    X.assign(id=X.index, churn=y).to_csv(tmp_path / "rows.csv", index=False)
    flags = ["--data", tmp_path / "rows.csv", "--target", "churn", "--ignore", "id", "--class", "stay", "--class", "go"]
    done = cli("import", tmp_path / "model.pkl", *flags)
    assert 'feature visits boolean\ntarget churn class "stay", "go"' in done.out
    expected = np.array(["stay", "go"])[model.predict(X.to_numpy(float))]
    np.testing.assert_array_equal(rulec.parse(done.out).predict(X[NUMBERS]), expected)
    assert "one distinct name for each" in cli("import", tmp_path / "model.pkl", "--class", "stay").err


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("absent.pkl", None, "there is no model file"),
        ("empty.joblib", b"", "cannot read"),
        ("cut.pkl", pickle.dumps(DecisionTreeClassifier())[:40], "cannot read"),
        ("list.pkl", pickle.dumps([1, 2]), "model of type list"),
        ("other.pkl", b"cno_such_package\nModel\n.", "needs the Python package no_such_package"),
        ("pickle.json", pickle.dumps(DecisionTreeClassifier()), "a pickle whose name ends in"),
        ("other.json", b'{"trees": []}', "is not a model file"),
        ("cut.json", b'{"trees": [', "cannot read"),
        ("rows.csv", b"a,b\n1,2\n", "is read as a card"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gives_one_line_and_leaves_the_output(cli, tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    (tmp_path / "out.rules").write_text("earlier")
    done = cli("import", tmp_path / name, "-o", tmp_path / "out.rules")
    assert (done.status, done.err.count("\n"), (tmp_path / "out.rules").read_text()) == (2, 1, "earlier")
    assert message in done.err


@pytest.mark.parametrize("command", ["import", "learn"])
def test_the_help_says_that_pickles_run_code(cli, monkeypatch, command):
    monkeypatch.setenv("COLUMNS", "400")
    assert "pickle" in cli(command, "--help").out

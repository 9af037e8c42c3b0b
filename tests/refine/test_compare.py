import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.ensemble import RandomForestClassifier

import rulec
from rulec.evaluation.splits import held_out_rows
from rulec.learners.registry import METHODS
from rulec.tables.labels import as_labels


def test_every_method_is_measured_on_the_same_rows(penguins):
    X, y = penguins
    frame = rulec.compare(X, y, max_rules=3, splits=1)
    assert set(frame.index) == {*METHODS, "plain tree", "random forest"}
    frame = frame.drop(index="points", errors="ignore")  # a card needs two classes
    assert (frame["note"] == "").all() and frame["rules"].max() == 3 and (frame["seconds"] > 0).all()
    assert frame.loc["random forest", ["fidelity", "fidelity Chinstrap"]].tolist() == [1, 1]
    held = held_out_rows(as_labels(y), 0.2, 0)
    program = rulec.learn(X[~held], y[~held], method="tree", max_rules=3)
    assert frame.loc["tree", "accuracy"] == (program.predict(X[held]) == y[held]).mean()
    assert frame.loc["tree", "conditions"] == sum(rule.length for rule in program.rules)


def test_with_a_model_alone_there_is_fidelity_but_no_accuracy():
    X, y = load_wine(return_X_y=True, as_frame=True)
    model = RandomForestClassifier(10, random_state=0).fit(X, y)
    frame = rulec.compare(X, model=model, methods=["tree"], splits=2)
    assert "accuracy" not in frame and frame.attrs == {"splits": 2, "rows": 36}
    assert 0.8 < frame.loc["tree", "fidelity"] < 1
    assert np.isnan(frame["seconds"].iloc[-1])


def test_methods_that_do_not_apply_are_named(cli, penguins_csv):
    finished = cli("compare", penguins_csv, "--target", "body_mass_g", "--max-rules", 2, "--splits", 1)
    lines = finished.out.splitlines()
    assert finished.status == 0
    assert lines[0].split()[:4] == ["method", "rules", "conditions", "rmse"]
    assert lines[1].split()[:2] == ["refine", "2"]
    assert "hill-climb did not run: method hill-climb needs classes" in finished.out


def test_a_test_file_may_hold_new_categories(cli, penguins_csv, tmp_path):
    (tmp_path / "test.csv").write_text(penguins_csv.read_text().replace("Torgersen", "Anvers"))
    finished = cli("compare", penguins_csv, "--target", "species", "--method", "tree", "--test", tmp_path / "test.csv")
    assert "On 344 held-out rows." in finished.out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--method", "magic"], "method must be one of"),
        (["--splits", "0"], "at least 1"),
        (["--holdout", "0"], "no rows to compare on"),
        (["--splits", "2", "--test", "other.csv"], "leave out --splits"),
    ],
)
def test_bad_flags_are_refused(cli, penguins_csv, flags, message):
    finished = cli("compare", penguins_csv, "--target", "species", *flags)
    assert (finished.status, finished.out) == (2, "") and message in finished.err

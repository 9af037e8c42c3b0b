"""The forms in which rows and their options reach the functions."""

import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import rulec
from rulec import RulecError

RULES = """rules 1
feature x number
target y class 0, 1
list main
  low: if x <= 1 then 1
  default: else 0
"""
PROGRAM = rulec.parse(RULES)


def test_a_list_of_records_is_a_table_and_one_record_is_not():
    assert rulec.predict(PROGRAM, [{"x": 1}, {}, {"x": 0, "id": 7}])["prediction"].tolist() == [1, 0, 1]
    for row in ({"x": 1}, pd.Series({"x": 1})):
        with pytest.raises(RulecError, match="not one row"):
            rulec.predict(PROGRAM, row)


@pytest.mark.parametrize("missing", [-999, [-999], "-999"])
def test_a_code_for_missing_may_be_a_number(tmp_path, missing):
    (path := tmp_path / "t.csv").write_text("x,y\n-999,0\n0,1\n")
    assert rulec.predict(PROGRAM, path, missing=missing)["prediction"].tolist() == [0, 1]


@pytest.mark.parametrize("option", [{"sheet": 0}, {"header": 1}])
def test_the_positions_that_pandas_takes_are_refused(option):
    with pytest.raises(RulecError, match="must be"):
        rulec.predict(PROGRAM, "t.xlsx", **option)


def test_options_for_files_are_not_ignored_in_silence():
    frame = pd.DataFrame({"x": [-999, 5], "y": [0, 1]})
    for call in (rulec.predict, rulec.evaluate, lambda _, X, **own: rulec.learn(X, "y", method="tree", **own)):
        with pytest.raises(rulec.RulecError, match="missing= says how a file is read"):
            call(PROGRAM, frame, missing=-999)


def test_columns_kept_from_parquet_have_their_types(tmp_path):
    frame = pd.DataFrame({"x": [0.1, None], "member": [True, False], "id": [2**60 + 1, 2], "name": ["01", None]})
    frame["day"] = pd.to_datetime(["2024-01-31", None]).as_unit("us")
    frame.to_parquet(path := tmp_path / "t.parquet")
    kept = rulec.predict(PROGRAM, path, keep_all=True)
    pd.testing.assert_frame_equal(kept[["x", "member", "id", "day"]], frame.drop(columns="name"))
    assert kept["name"][0] == "01"


def test_measure_takes_the_path_of_rules(tmp_path):
    (tmp_path / "m.rules").write_text(RULES)
    (tmp_path / "m.csv").write_text("condition,prediction\nx <= 1,1\n")
    rows = {"x": [0, 1, 2], "y": [1, 0, 0]}
    for name in ("m.rules", "m.csv"):
        assert rulec.measure(tmp_path / name, rows, "y")["error"][0] == 0.5


@pytest.mark.filterwarnings("ignore::rulec.RulecWarning")
def test_dates_in_a_file_do_not_stop_a_function_from_teaching(tmp_path):
    (path := tmp_path / "t.csv").write_text("day,x,y\n2024-01-31,0,1\n2024-02-01,2,0\n2024-02-02,3,0\n")
    assert rulec.evaluate(PROGRAM, path, model=lambda rows: (rows["x"] < 3).astype(int)).fidelity == 2 / 3


def test_the_weights_may_be_one_of_the_models_columns(tmp_path):
    frame = pd.DataFrame({"x": [1, 2, 3, 4] * 5, "z": 0, "y": [1, 1, 0, 0] * 5})
    frame.to_csv(path := tmp_path / "t.csv", index=False)
    model = DecisionTreeClassifier().fit(frame[["x", "z"]], frame["y"])
    for rows in (frame, path):
        assert rulec.evaluate(PROGRAM, rows, model=model, sample_weight="x").fidelity == 0.8
        learned = rulec.learn(rows, "y", model=model, sample_weight="x", method="tree")
        assert learned.predict(frame).tolist() == frame["y"].tolist()


def test_columns_with_different_indexes_are_not_paired_in_silence():
    columns = {"id": pd.Series([7, 8]), "x": pd.Series([0, 5], [1, 0])}
    with pytest.raises(rulec.RulecError, match="different indexes"):
        rulec.predict(PROGRAM, columns, keep="id")
    scored = rulec.predict(PROGRAM, pd.DataFrame(columns), keep="id")
    assert dict(zip(scored["id"], scored["prediction"], strict=True)) == {7: 0, 8: 1}

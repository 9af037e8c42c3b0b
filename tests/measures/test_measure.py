import io

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier

import rulec
from rulec import RulecError
from rulec.evaluation.measures import class_measures

pytestmark = pytest.mark.filterwarnings("ignore:.*unseen category")

HEAD = 'rules 1\nfeature x number\nfeature c category\ntarget y class "a", "b"\n'
RULES = 'r1: if x <= 2 then "a"\nr2: if c in {"u"} then "b"\nr3: if x > 99 then "b"\ndefault: else "a"\n'
LIST, VOTE = HEAD + "list main\n" + RULES, HEAD + 'vote main ties "b", "a"\n' + RULES
REGRESSION = "rules 1\nfeature x number\ntarget z number\nlist main\nr1: if x <= 2 then 1000000001\ndefault: else 1e9\n"
DATA = pd.DataFrame(
    {
        "x": [1, 2, 2, 3, 4, None],
        "c": ["u", "v", "u", "u", None, "w"],
        "y": list("aabbba"),
        "z": 1e9 + np.array([1, 2, 6, 0.5, 0.5, 2]),
    }
)
RULE_SET = pd.DataFrame({"condition": ["x <= 2", 'c in {"u"}', "c is missing"], "prediction": list("abb")})


@pytest.fixture
def parts(tmp_path):
    """DATA in parts that differ in their categories and classes. One has no rows."""
    (tmp_path / "parts").mkdir()
    for number, rows in enumerate([DATA[:2], DATA[:0], DATA[2:5], DATA[5:]]):
        rows.to_csv(tmp_path / "parts" / f"{number}.csv", index=False)
    return tmp_path / "parts"


def test_the_setosa_leaf():
    found = class_measures(rows=150, covered=50, of_class=50, correct=50, class_count=3)
    assert list(found.values()) == pytest.approx([1 / 3, 1, 3, np.inf, 2 / 3, 1, 1, 51 / 53, 2 / 9])


def test_an_imperfect_rule():
    expected = {
        "support": 0.15,
        "confidence": 0.75,
        "lift": 1.875,
        "conviction": 2.4,
        "added_value": 0.35,
        "cosine": 0.15 / 0.08**0.5,
        "jaccard": 1 / 3,
        "laplace": 16 / 22,
        "leverage": 0.07,
    }
    assert class_measures(rows=100, covered=20, of_class=40, correct=15, class_count=2) == pytest.approx(expected)


def test_a_rule_of_a_list_counts_the_rows_that_it_decides():
    frame = rulec.measure(rulec.parse(LIST), DATA)
    assert frame.rule_id.tolist() == ["r1", "r2", "r3", "default"]
    assert frame.rows.tolist() == [3, 1, 0, 2]
    assert frame.error.tolist() == pytest.approx([1 / 3, 0, np.nan, 1 / 2], nan_ok=True)
    assert frame.lift.tolist() == pytest.approx([4 / 3, 2, np.nan, 1], nan_ok=True)
    assert frame.attrs == pytest.approx({"rows": 6, "accuracy": 4 / 6})


def test_alone_and_in_a_vote_it_counts_all_on_which_it_holds():
    alone, vote = rulec.measure(rulec.parse(LIST), DATA, alone=True), rulec.measure(rulec.parse(VOTE), DATA)
    assert alone.rows.tolist() == vote.rows.tolist() == [3, 3, 0, 2]
    assert vote.confidence[1] == pytest.approx(2 / 3)
    assert vote.attrs["accuracy"] == pytest.approx((rulec.parse(VOTE).predict(DATA) == DATA.y).mean())


def test_a_regression_is_measured_about_its_printed_outcome():
    frame = rulec.measure(rulec.parse(REGRESSION), DATA)
    assert frame.error.tolist() == pytest.approx([26 / 3, 1.5])
    assert (frame["mean"] - 1e9).tolist() == pytest.approx([3, 1])
    assert frame.attrs["rmse"] == pytest.approx((30.5 / 6) ** 0.5)


def test_each_list_of_a_sum_shares_out_the_rows():
    X, y = load_iris(return_X_y=True, as_frame=True)
    model = RandomForestClassifier(3, max_depth=2, random_state=0).fit(X, y)
    frame = rulec.measure(rulec.from_model(model), X, y)
    for (_, own), leaves in zip(frame.groupby("list", sort=False), model.apply(X).T, strict=True):
        assert sorted(own.rows) == sorted(np.unique(leaves, return_counts=True)[1])
    assert frame.attrs["accuracy"] == pytest.approx(model.score(X, y))


def test_a_rule_set_keeps_its_predictions_and_bare_conditions_get_the_majority():
    assert rulec.measure(RULE_SET.assign(prediction="b"), DATA, "y").error.tolist() == pytest.approx([2 / 3, 1 / 3, 0])
    assert rulec.measure(RULE_SET[["condition"]], DATA, "y").prediction.tolist() == ["a", "b", "b"]


def test_a_class_that_the_rows_lack_is_always_wrong():
    assert rulec.measure(RULE_SET, DATA[:2], "y").error.tolist()[:2] == [0, 1]


@pytest.mark.parametrize(
    ("rules", "target"),
    [(LIST, None), (VOTE, None), (REGRESSION, None), (RULE_SET, "y"), (RULE_SET[["condition"]], "z")],
)
def test_parts_add_up_to_the_whole(parts, rules, target):
    rules = rulec.parse(rules) if isinstance(rules, str) else rules
    whole = rulec.measure(rules, DATA, target)
    for path in (parts, str(parts / "*.csv")):
        streamed = rulec.measure(rules, path, target)
        pd.testing.assert_frame_equal(streamed, whole)
        assert streamed.attrs == pytest.approx(whole.attrs)


def test_the_command_prints_csv_and_the_overall_figure(cli, tmp_path, parts):
    (tmp_path / "model.rules").write_text(LIST)
    finished = cli("measure", tmp_path / "model.rules", parts)
    assert finished.err.endswith("Measured on 6 rows; accuracy 0.6667.\n")
    pd.testing.assert_frame_equal(
        pd.read_csv(io.StringIO(finished.out)), rulec.measure(rulec.parse(LIST), DATA), check_dtype=False
    )


def test_the_command_measures_a_table_of_rules(cli, tmp_path, parts):
    RULE_SET.to_csv(tmp_path / "rules.csv", index=False)
    assert "name the target column" in cli("measure", tmp_path / "rules.csv", parts).err
    finished = cli("measure", tmp_path / "rules.csv", parts, "--target", "y")
    assert pd.read_csv(io.StringIO(finished.out)).rows.tolist() == [3, 3, 1]


@pytest.mark.parametrize(
    ("data", "message"),
    [(DATA.drop(columns="y"), "no column 'y'"), (DATA[:0], "no rows"), (DATA.assign(y="q"), "not among the classes")],
)
def test_unusable_data_is_refused(data, message):
    with pytest.raises(RulecError, match=message):
        rulec.measure(rulec.parse(LIST), data)

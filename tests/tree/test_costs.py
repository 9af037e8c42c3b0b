import numpy as np
import pandas as pd
import pytest

from rulec import RulecError
from rulec.learners.costs import cost_matrix
from rulec_runtime.ir import Target

TARGET = Target("risk", ("bad", "good"))


@pytest.mark.parametrize(
    "given",
    [
        [[0, 5], [1, 0]],
        np.array([[0, 5], [1, 0]]),
        {"bad": {"good": 5}},
        {("bad", "good"): 5},
        pd.DataFrame([[1, 0], [0, 5]], index=["good", "bad"], columns=["bad", "good"]),
        pd.DataFrame([[0, 1], [5, 0]], index=["good", "bad"], columns=["good", "bad"]),
    ],
)
def test_every_form_gives_true_by_predicted(given):
    assert cost_matrix(given, TARGET).tolist() == [[0, 5], [1, 0]]


@pytest.mark.parametrize(
    "text", ["0,5\n1,0\n", "\ufeff,good,bad\r\nbad, 5, 0\r\ngood,0,1\r\n\r\n", "good,bad\n0,1\n5,0"]
)
def test_a_file_may_name_the_classes(tmp_path, text):
    (tmp_path / "costs.csv").write_text(text, encoding="utf-8")
    assert cost_matrix(tmp_path / "costs.csv", TARGET).tolist() == [[0, 5], [1, 0]]


def test_a_file_with_another_separator_is_told_so(tmp_path):
    (tmp_path / "costs.csv").write_text("0;5\n1;0\n")
    with pytest.raises(RulecError, match=r"costs\.csv: .* commas between the cells"):
        cost_matrix(tmp_path / "costs.csv", TARGET)


def test_a_frame_is_read_by_its_labels_even_if_they_are_numbers():
    frame = pd.DataFrame([[5, 0], [0, 1]], columns=[1, 0])
    assert cost_matrix(frame.set_axis([0, 1]), Target("y", (0, 1))).tolist() == [[0, 5], [1, 0]]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (np.ones((3, 3)), "must be 2 x 2, .* in the order bad, good; got 3 x 3"),
        ([[0, 1], [1]], "must be 2 x 2"),
        ([[0, -1], [1, 0]], "at least 0; got -1"),
        ([[0, np.nan], [1, 0]], "finite"),
        ([[0, "dear"], [1, 0]], "got 'dear'"),
        ([[0, 1], [1, 2]], 'diagonal .* "good"'),
        (np.zeros((2, 2)), "all 0"),
        ({"bad": {"god": 2}}, "'god' is not a class"),
        ({"bad": 2}, "a mapping of costs is"),
        (pd.DataFrame(1 - np.eye(2), index=["bad", "bad"], columns=["bad", "good"]), "every class once"),
        ("nowhere.csv", "cannot read the costs in nowhere.csv"),
    ],
)
def test_wrong_costs_are_refused_with_what_is_allowed(given, message):
    with pytest.raises(RulecError, match=message):
        cost_matrix(given, TARGET)

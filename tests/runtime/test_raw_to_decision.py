"""What formulas, special codes, terms, reasons and decisions mean, on values that were worked out by other means."""

import math
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import rulec
from rulec_runtime.columns import read_columns
from rulec_runtime.interpreter import interpret, read_row

HEAD = """rules 3
feature a number special -9 "No accounts", -1
feature b number
feature born date
feature applied date format "%d/%m/%Y"
feature at timestamp
feature home category
target y class "bad", "good"
"""
CARD = HEAD + 'card\n  base 600\n  odds 50 at 600 double 20\n  flag "bad" below 580\n'


def derived(formula):
    return rulec.parse(f'{HEAD}let f = {formula}\nlist m\n  r: if f > 0 then "bad"\n  d: else "good"\n')


@pytest.mark.parametrize(
    ("formula", "row", "wanted"),
    [
        ("a - b - 1", {"a": 7, "b": 2}, 4),
        ("a-1*-b", {"a": 7, "b": 2}, 9),
        ("-(a + b) / 2", {"a": 5, "b": 2}, -3.5),
        ("a / b", {"a": 7, "b": 0}, None),
        ("a * b", {"a": 1e200, "b": 1e200}, None),
        ("a + b", {"a": -9, "b": 2}, None),
        ("max(a, b, 3)", {"a": 1, "b": None}, None),
        ("coalesce(a / b, b, 5)", {"a": 1, "b": None}, 5),
        ("years(born, applied)", {"born": "2000-02-29", "applied": "28/02/2021"}, 20),
        ("years(born, applied)", {"born": "2000-02-29", "applied": "2021-03-01"}, 21),
        ("months(born, applied)", {"born": date(2024, 1, 31), "applied": "01/03/2024"}, 1),
        ("months(applied, born)", {"born": date(2024, 1, 31), "applied": "29/02/2024"}, 0),
        ('days("2024-02-28", at)', {"at": "2024-03-01 23:59"}, 2),
        ("weekday(born)", {"born": "1969-12-28"}, 7),
        ("month(born) + hour(at)", {"born": "1969-12-28", "at": "2024-03-01T23:59:00+05:00"}, 35),
    ],
)
def test_formulas(formula, row, wanted):
    program = derived(formula)
    assert read_row(program, row)["f"] == wanted
    columns, _ = read_columns(program, {name: [value] for name, value in row.items()})
    np.testing.assert_array_equal(columns["f"], [math.nan if wanted is None else wanted])


TIMES = [datetime(1969, 12, 31, 23, 30), None, datetime(2024, 2, 29, 7)]


@pytest.mark.parametrize(
    "column",
    [
        TIMES,
        [time and time.isoformat() for time in TIMES],
        np.array(TIMES, "M8[ns]"),
        pd.Series(TIMES),
        pd.Series(TIMES).dt.tz_localize("Asia/Tokyo"),
        pd.Series(TIMES, dtype="timestamp[us][pyarrow]"),
        pa.array(TIMES),
        pl.Series(TIMES),
        pl.Series([time and time.replace(tzinfo=UTC) for time in TIMES]),
    ],
)
def test_times_read_alike_from_every_container(column):
    columns, _ = read_columns(derived("hour(at) + 100 * month(at)"), {"at": column})
    np.testing.assert_array_equal(columns["f"], [1223, math.nan, 207])


@pytest.mark.parametrize("cell", [45000, 20240131.0, "03/04/2020", "2023-02-30"])
def test_what_is_not_plainly_a_date_is_refused(cell):
    with pytest.raises(rulec.RulecError, match="column 'born' must hold dates such as 2024-01-31"):
        derived("month(born)").predict({"born": [cell]})


@pytest.mark.parametrize(
    ("test", "holds_for"),
    [
        ("a <= 5", [3]),
        ("(a <= 5 or missing)", [3, None]),
        ("(a > 5 or in {-1})", [-1, 8]),
        ("a in {-9}", [-9]),
        ("a not in {-9}", [-1, 3, 8]),
        ("a is missing", [None]),
    ],
)
def test_a_code_is_neither_an_amount_nor_missing(test, holds_for):
    program, values = rulec.parse(f'{HEAD}list m\n  r: if {test} then "bad"\n  d: else "good"\n'), [-9, -1, 3, 8, None]
    assert program.predict({"a": values}).tolist() == ["bad" if value in holds_for else "good" for value in values]


REASONED = (
    CARD
    + """
list a average -4
  low: if (a <= 500 or missing or in {-9, -1}) then -30
  odd: if a > 900 then 40
  default: else 0
list b average -5
  young: if (b <= 25 or missing) then -20 because "Young"
  default: else 0
list home average 2
  good: if home in {"own", "free"} then 10
  some: if home in {"rent", "boat"} then -8
  default: else -9
list both average -1
  r: if b <= 30 and home in {"rent"} then -12 because "Young"
  default: else 0
"""
)


@pytest.mark.parametrize(
    ("row", "wanted"),
    [
        ((700, 40, "own"), []),
        ((400, 22, "rent"), ["a is at most 500", "Young", "home is rent"]),
        ((-9, 28, "rent"), ["No accounts", "Young", "home is rent"]),
        ((-1, 40, "yurt"), ["a has the code -1", "home is in a less favourable category"]),
        ((None, None, None), ["a is missing", "b is missing", "home is missing"]),
    ],
)
def test_reasons_count_from_the_average_and_are_true_of_the_row(row, wanted):
    scored = rulec.predict(
        rulec.parse(REASONED), {name: [value] for name, value in zip(("a", "b", "home"), row, strict=True)}
    )
    assert scored.filter(like="reason_").iloc[0].dropna().tolist() == wanted


def test_a_decision_follows_the_model_and_earlier_decisions():
    decisions = """
decide tier
  top: if points >= 600 then "prime"
  default: else "standard"
decide action
  minor: if b < 18 then "decline" because "Under 18"
  risky: if probability > 0.05 then "decline"
  check: if tier in {"standard"} then "refer"
  default: else "accept"
"""
    rows = {"a": [700, 700, 400, 700], "b": [17, 40, 22, 40], "home": ["own", "own", "rent", "rent"]}
    scored = rulec.predict(rulec.parse(REASONED + decisions), rows)
    assert scored["action"].tolist() == ["decline", "accept", "decline", "refer"]
    assert scored["action_rule_id"].tolist() == ["minor", "default", "risky", "check"]
    assert scored["action_reason"].dropna().tolist() == ["Under 18"]
    lines = rulec.explain(rulec.parse(REASONED + decisions), rows, rows=[4])
    assert lines.loc[lines["list"] == "action", "rule_id"].tolist() == ["check"]


def test_a_test_on_a_probability_splits_the_scores_where_the_probability_does():
    text = "rules 3\nfeature x number\ntarget y class 0, 1\n"
    text += "sum\n  start 0\n  link logistic\n  label cutoff > 0\nterm x 1\n"
    program = rulec.parse(text + "decide high\n  r: if probability >= 0.3 then true\n  d: else false\n")
    near = math.log(0.3 / 0.7)
    answers = [interpret(program, {"x": near + step * math.ulp(near)}) for step in range(-9, 10)]
    assert [answer.decisions[0] for answer in answers] == [answer.probabilities[1] >= 0.3 for answer in answers]
    assert {answer.decisions[0] for answer in answers} == {False, True}


def test_terms_exposure_and_their_reasons():
    text = "rules 3\nfeature x number\nfeature years number\ntarget claims number\nsum\n  start -2\n  link exp\n"
    program = rulec.parse(text + "  exposure years\n  reasons rising\nterm x 0.5 from 10 missing 12\n")
    rows = {"x": [14, 8, None], "years": [0.5, 2, None]}
    scored = rulec.predict(program, rows)
    assert scored["prediction"].tolist() == pytest.approx([0.5, 2 * math.exp(-3), math.exp(-1)])
    assert scored["reason_1"].fillna("").tolist() == ["x is high", "", "x is not given"]
    assert rulec.explain(program, rows)["outcome"].tolist() == ["2", "-1", "1"]


LIST = 'list m\n  d: else "bad"\n'


@pytest.mark.parametrize(
    ("lines", "at", "said"),
    [
        ("let f = a / bb", "bb", "did you mean b?"),
        ("let f = born + 1", "born", "born is a date, not a number"),
        ("let f = home * 2", "home", "home is a category"),
        ("let f = g + 1\nlet g = f * a", "let", "go round in a circle"),
        ("let f = year(born, applied)", "year", "did you mean 'years'"),
        ("let f = years(born, today)", "today", "there is no today"),
        ("let f = hour(born)", "born", "hour takes a timestamp"),
        ("let f = a ** 2", "* 2", "expected"),
        ('let f = __import__("os")', '"os"', "text in a formula is a date"),
        ("let f = " + " * ".join("a" * 11), "let", "could overflow"),
        ("let f = " + "abs(" * 30 + "a" + ")" * 30, "let", "over 24 steps deep"),
        ("let f = " + "-(" * 5_000 + "a" + ")" * 5_000, "-", "at most 200 parts"),
        ("let a = b", "let", "is named a"),
        ('decide d\n  r: if born > 3 then "x"\n  d: else "y"', "born", "born is a date"),
        ('decide d\n  r: if a in {-8} then "x"\n  d: else "y"', "a in", "-8 is not declared as a special code"),
        ('decide d\n  r: if points < 3 then "x"\n  d: else "y"', "points", "this model gives no points"),
        ('decide d\n  r: if d in {"x"} then "x"\n  d: else "y"', "d in", "not decided yet"),
        ('decide d\n  r: if prediction in {"Bad"} then "x"\n  d: else "y"', "prediction", 'is never "Bad"'),
        ('decide d\n  r: if a > 1 then "x"\n  d: else 2', "2", "always text, a number"),
        ('decide home\n  d: else "y"', "decide", "choose another name"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_located(lines, at, said):
    with pytest.raises(rulec.RulecError) as raised:
        rulec.parse(HEAD + LIST + lines)
    (problem,) = raised.value.problems
    assert said in problem.message
    assert problem.source_line[problem.column - 1 :].startswith(at)


@pytest.mark.parametrize("figures", ["weight 2.5", "rows 3, weight 2.5", 'weight 2.5, probabilities "bad" 1, "good" 0'])
def test_a_weight_stands_beside_other_figures(figures):
    program = rulec.parse(f'{HEAD}list m\n  d: else "bad" [{figures}]\n')
    assert program.lists[0].default.weight == 2.5
    assert f"[{figures}]" in rulec.dumps(program)


def test_explain_words_each_lists_reason_for_the_row():
    lines = rulec.explain(rulec.parse(REASONED), {"a": [400, None], "b": [40, 40], "home": ["own", "own"]})
    assert lines.loc[lines["list"] == "a", "reason"].tolist() == ["a is at most 500", "a is missing"]


def test_a_list_with_only_a_default_is_no_reason():
    assert interpret(rulec.parse(CARD + "list none average 5\n  d: else 0\n"), {}).card_reasons == (None,) * 4

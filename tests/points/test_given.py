"""Bands, pins and shapes."""

import numpy as np
import pandas as pd
import pytest

import rulec
from rulec.analysis.monotonicity import find_breach
from rulec_runtime.text import format_condition
from tests.points.support import card, columns, conditions, drawn

PIN = """rules 2
feature age number
feature debt number
feature home category
target y class 0, 1
card
  base 0
  odds 10 at 200 double 15
  flag 1 below 170
list years
  young: if age < 25 then 0 because "A1"
  adult: if age < 40 then 0 because "A2"
  middle: if age < 41 then 0
  rest: else 0
list mixed
  one: if home in {"rent"} and debt > 0.5 then 0 because "M1"
  two: if 0.1 < debt <= 0.2 then 0
  rest: else 0
"""


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.integers(18, 80, 2000), "debt": rng.random(2000).round(2)})
    X["home"], X["late"] = rng.choice(["own", "rent", "other"], 2000), rng.poisson(0.7, 2000)
    risk = -3 + 1.5 * (X.age < 25) + (X.age > 65) + 1.5 * ((X.home == "rent") & (X.debt > 0.5)) + 0.7 * X.late
    return X, pd.Series(drawn(risk, rng), name="y")


def bands_of(program, name):
    (found,) = (one for one in program.lists if one.name == name)
    return [(rule.id, rule.tests, rule.reason) for rule in found.all_rules]


def test_cut_points_and_groups_stay_and_others_are_added_within_the_size(rows):
    program = card(*rows, size=6, bands=["age=25,40,60", "home=rent,own|other"])
    assert [tests[0].upper.value for _, tests, _ in bands_of(program, "age")[:-1]] == [25, 40, 60]
    assert [format_condition(tests) for _, tests, _ in bands_of(program, "home")] == ['home in {"other", "own"}', ""]
    assert conditions(program) == 6 and "late" in columns(program)
    assert all(len(rule.tests) == 1 for rule in program.rules if rule.tests[0].feature in ("age", "home"))


def test_pinned_lists_stay_word_for_word_and_their_points_are_fitted(rows):
    X, y = rows
    pin = rulec.parse(PIN)
    program = card(X, y, size=None, pin=pin, only_pinned=True)
    assert [bands_of(program, one.name) for one in program.lists] == [bands_of(pin, one.name) for one in pin.lists]
    assert (program.card.odds, program.card.double, program.card.below) == (10, 15, 170)
    for band in (X.age < 25, (X.home == "rent") & (X.debt > 0.5), X.age > 40):
        assert program.predict_proba(X)[band, 1].mean() == pytest.approx(y[band].mean(), abs=0.05)


def test_retraining_keeps_what_was_pinned_until_it_is_lifted(rows):
    first = rulec.parse(rulec.dumps(card(*rows, size=None, pin=rulec.parse(PIN))))
    assert "late" in columns(first)
    again = rulec.learn(*(part[500:] for part in rows), start_from=first)
    assert all(bands_of(again, name) == bands_of(first, name) for name in ("years", "mixed"))
    assert dict(again.made)["pinned_lists"] == ("years", "mixed")
    lifted = rulec.learn(*rows, start_from=again, lift=["years"])
    assert dict(lifted.made)["pinned_lists"] == ("mixed",) and bands_of(lifted, "years") != bands_of(first, "years")


def test_fixed_bands_take_a_direction_by_sharing_points(rows):
    program = card(*rows, bands={"age": [25, 40, 65]}, only_pinned=True, decreasing="age")
    points = [rule.outcome[0] for rule in program.lists[0].all_rules]
    assert len(points) == 4 and points[0] < points[1] and points == sorted(points)


@pytest.mark.parametrize("shape", ["peak", "valley"])
def test_a_column_is_held_to_one_turn(shape):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.random(2000).round(2), "b": rng.random(2000).round(2)})
    y = drawn((2 if shape == "peak" else -2) * np.cos(12 * (X.a - 0.5)) + 3 * X.a * X.b - 2, rng)
    assert find_breach(card(X, y), "a", shape)
    program = card(X, y, **{shape: "a"})
    assert find_breach(program, "a", shape) is None and dict(program.made)[shape] == ("a",)
    assert find_breach(program, "a", "increasing") and find_breach(program, "a", "decreasing")


def test_an_ordered_category_is_banded_in_runs_and_takes_a_direction():
    rng = np.random.default_rng(0)
    ranks = rng.integers(0, 5, 2000)
    X = pd.DataFrame({"grade": np.array(list("CAEBD"))[ranks]})
    program = card(
        X, drawn(np.array([-3, -1, -2, 0, 1])[ranks], rng), ordered={"grade": list("CAEBD")}, increasing="grade"
    )
    risks = program.predict_proba(pd.DataFrame({"grade": list("CAEBD")}))[:, 1]
    assert (np.diff(risks) >= 0).all() and len(set(risks)) == 4


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"bands": {"agee": [1]}}, "did you mean 'age'"),
        ({"bands": {"age": [40, 25]}}, "cut points in rising order"),
        ({"bands": {"age": ["young"]}}, "cut points in rising order"),
        ({"bands": {"age": 25}}, "needs a list of cut points"),
        ({"bands": "age"}, "such as age=25,40,60"),
        ({"bands": {"home": ["rnet"]}}, "no value of 'home'"),
        ({"bands": {"home": ["rent", ["rent", "own"]]}}, "in two groups"),
        ({"bands": {"age": [25]}, "ban": "age"}, "is banned, but its bands are pinned"),
        ({"bands": {"age": [25]}, "pin": rulec.parse(PIN)}, "from both"),
        ({"bands": {"age": [25, 30, 40]}, "size": 2}, "the pinned lists have 3 rules with 3 conditions"),
        ({"pin": rulec.parse(PIN), "increasing": "debt"}, "pinned list mixed cannot be held to the direction"),
        ({"only_pinned": True}, "needs lists to keep"),
        ({"peak": "age", "increasing": "age"}, "a column has one shape"),
        ({"valley": "home"}, "has no order"),
    ],
)
def test_what_cannot_be_kept_is_refused(rows, options, words):
    with pytest.raises(rulec.RulecError, match=words):
        card(*(part[:200] for part in rows), **options)


def test_single_values_of_an_order_are_its_cut_points(rows):
    X, y = rows
    X = pd.DataFrame({"grade": np.take(list("EDCBA"), X.age // 16)})
    order = {"grade": list("ABCD")}
    program = card(X, y, size=None, only_pinned=True, ordered=order, bands={"grade": ["B"]}, increasing="grade")
    assert set(program.rules[0].tests[0].members) in ({"A", "B"}, {"C", "D"})

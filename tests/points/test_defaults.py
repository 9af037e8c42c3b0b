"""What a card gets right without being asked, and the reasons that it gives."""

import numpy as np
import pandas as pd
import pytest

import rulec
from rulec.api.summary import rules_text
from rulec_runtime.batch import evaluate
from rulec_runtime.cards import points_of
from rulec_runtime.text import format_condition
from tests.points.support import card, columns, conditions, drawn


def earned(program, X):
    """For each list, the points of each row."""
    reached = evaluate(program, X).reached.reshape(len(program.lists), -1)
    return [np.take(points_of(rule_list), bands) for rule_list, bands in zip(program.lists, reached, strict=True)]


def reasons(program, **row):
    scored = rulec.predict(program, pd.DataFrame([row])).filter(like="reason_")
    return [reason for reason in scored.iloc[0] if isinstance(reason, str)]


@pytest.fixture(scope="module")
def applicants():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.integers(18, 80, 3000), "debt": rng.random(3000).round(2)})
    X["home"], X["late"] = rng.choice(["own", "rent", "other"], 3000), rng.random(3000) < 0.2
    risk = -4.5 + 1.5 * (X.age < 30) + 2 * ((X.debt > 0.3) | (X.home == "rent")) + X.debt + X.late
    return X, drawn(risk, rng)


@pytest.mark.parametrize("size", [3, 6, 12])
def test_a_blank_or_a_new_category_earns_no_more_than_the_average(applicants, size):
    X, y = applicants
    program = card(X, y, size=size)
    strange = pd.DataFrame({"age": [None] * 2, "debt": None, "home": [None, "boat"], "late": None})
    assert conditions(program) <= size
    for rule_list, usual, points in zip(program.lists, earned(program, X), earned(program, strange), strict=True):
        assert rule_list.average == pytest.approx(usual.mean(), abs=0.005) and points.max() <= usual.mean()


def test_missing_values_that_are_known_to_be_safe_keep_their_points(applicants):
    X, y = applicants
    program = card(X.assign(debt=X.debt.mask((y == 0) & (X.index % 5 == 0))), y, max_conditions=1)
    assert program.predict_proba(X.assign(debt=np.nan))[:, 1].mean() < y.mean() / 3


def test_a_band_is_admitted_by_its_evidence():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"debt": rng.random(6000).round(2), "bankrupt": np.arange(6000) < 25})
    X["lucky"] = X.index >= 5950
    y = drawn(-4 + 2 * X.debt + 5 * X.bankrupt, rng) * ~X.lucky
    program = card(X, y, size=12)
    assert columns(program) == {"debt", "bankrupt"}
    assert program.predict_proba(X[:25])[:, 1].mean() == pytest.approx(y[:25].mean(), abs=0.12)
    assert "bankrupt" not in columns(card(X, y, min_samples_leaf=0.01))


def test_a_few_hot_categories_are_found_among_thousands():
    rng = np.random.default_rng(0)
    merchants = rng.integers(0, 1500, 15_000)
    X = pd.DataFrame({"merchant": [f"m{number}" for number in merchants], "amount": rng.random(15_000).round(2)})
    y = rng.random(15_000) < np.where(merchants < 5, 0.6, 0.001)
    program = card(X, y, size=2, max_flagged=0.01)
    (hot,) = (test for rule in program.rules for test in rule.tests if test.feature == "merchant")
    assert set(hot.members) == {f"m{number}" for number in range(5)}
    assert program.predict(X)[merchants < 5].all() and not program.predict(X[:1].assign(merchant="new")).any()
    assert program.predict_proba(X)[merchants < 5, 1].mean() == pytest.approx(y[merchants < 5].mean(), abs=0.15)


def test_two_columns_that_differ_on_a_few_rows_do_not_cancel_out():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.choice(["p", "q"], 700), "debt": rng.random(700).round(2)})
    X["b"] = X.a.mask(X.index < 4, "r")
    y = drawn(-2 + (X.a == "p") + 2 * X.debt, rng) | (X.index < 4)
    assert not {"a", "b"} <= columns(card(X, y, max_conditions=1))


def test_a_threshold_is_the_roundest_that_splits_the_same_rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"ratio": rng.integers(0, 50, 2000) / 100, "count": rng.integers(80, 120, 2000)})
    program = card(X, drawn(-4 + 4 * (X.ratio > 0.3) + 3 * (X["count"] > 99), rng), size=2)
    assert {format_condition(rule.tests) for rule in program.rules} == {"ratio <= 0.3", "count < 100"}


def test_a_code_is_outside_the_direction():
    rng = np.random.default_rng(0)
    score, draw = rng.normal(680, 65, 3000).round(), rng.random(3000)
    X = pd.DataFrame({"score": np.select([draw < 0.1, draw < 0.2], [-1, 9999], score)})
    y = drawn(np.select([draw < 0.1, draw < 0.2], [-3, 1], -2 - (score - 680) / 60), rng)
    program = card(X, y, decreasing="score", special={"score": [-1, 9999]}, reasons={"score in {9999}": "Frozen"})
    for code in (-1, 9999):
        has_code = X.score == code
        assert program.predict_proba(X)[has_code, 1].mean() == pytest.approx(y[has_code].mean(), abs=0.05)
    assert reasons(program, score=9999) == ["Frozen"] and rulec.check(program) == []


def test_a_printed_card_fits_a_terminal(monkeypatch):
    rng = np.random.default_rng(0)
    banks = rng.integers(0, 40, 2000)
    X = pd.DataFrame({"bank": [f"FIRST NATIONAL BANK NUMBER {number}" for number in banks]})
    program = card(X, drawn(-3 + 2 * (banks % 2), rng), size=1, reasons={"bank": "A long reason " * 8})
    monkeypatch.setenv("COLUMNS", "80")
    assert max(map(len, rules_text(program).split("\n"))) <= 80


def test_every_reason_is_true_of_its_row_and_given_once(applicants):
    X, y = applicants
    program = card(X, y, reasons={"age": "Young", "debt": "Debts", "home": "Rents", "late": "Late"})
    assert any(len({test.feature for rule in one.rules for test in rule.tests}) > 1 for one in program.lists)
    given = rulec.predict(program, X).filter(like="reason_")
    truths = {"Young": X.age < 50, "Debts": X.debt > 0.25, "Rents": X.home == "rent", "Late": X.late}
    assert set(given.stack().dropna()) == set(truths)
    for phrase, is_true in truths.items():
        assert ((given == phrase).sum(axis=1) <= is_true).all()
    assert not {"Young", "Debts"} & set(reasons(program, age=None, debt=None, home="own", late=False))


def test_a_phrase_means_one_end_of_a_column_and_a_condition_gives_a_band_its_own():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.integers(18, 80, 3000) * 1.0})
    y = drawn(-3 + 2.5 * (X.age <= 30) + 2 * (X.age > 70), rng)
    with pytest.warns(rulec.RulecWarning, match="have no phrase, so rulec words them: the last band of list age"):
        program = card(X, y, bands={"age": [30, 70]}, reasons={"age": "Young"})
    assert [reasons(program, age=age) for age in (20, 75)] == [["Young"], ["age is over 70"]]
    program = card(
        X, y, bands={"age": [30, 70]}, reasons={"age": "Young", "age > 65": "Old", "age is missing": "Blank"}
    )
    assert [reasons(program, age=age) for age in (20, 75, None)] == [["Young"], ["Old"], ["Blank"]]


def test_a_full_card_gives_up_no_band_for_words_on_blanks_that_no_row_has(applicants):
    with pytest.warns(rulec.RulecWarning) as caught:
        program = card(*applicants, size=3, max_conditions=1, reasons={"age": "Young", "age is missing": "No age"})
    assert "no line was added for age is missing" in str(caught[-1].message)
    assert len(columns(program)) == 3 and "age is missing" in reasons(program, age=None, debt=0, home="own", late=False)


def test_gaps_and_slips_in_the_phrases_are_named(applicants):
    with pytest.warns(rulec.RulecWarning) as caught:
        card(*applicants, size=3, max_conditions=1, reasons={"column": "reason", "dept": "Debts", "age > 99": "Old"})
    said = "\n".join(str(warning.message) for warning in caught)
    assert "no column, and no condition on one: 'dept'; did you mean 'debt'?" in said and "'column'" not in said
    assert "have no phrase, so rulec words them: " in said and "lies within age > 99" in said


def test_under_a_strict_cut_off_reasons_count_from_those_who_pass(applicants):
    X, y = applicants
    scored = rulec.predict(card(X, y, size=12, max_conditions=1, max_flagged=0.85), X)
    assert scored["prediction"].mean() > 0.7 and scored["reason_1"][scored["prediction"] == 1].notna().all()


def test_a_card_that_flags_nobody_says_so(applicants):
    X, y = applicants
    assert "--max-flagged" in card(X[["late"]], y, size=1).notes[0]

"""Lists as a fraud analyst uses them: reasons that are true, many merchants, a value to catch, and many files."""

import warnings

import numpy as np
import pandas as pd
import pytest

import rulec
from rulec.api.options import Request
from rulec.api.training import train
from rulec.learners.assembly import laplace, rounded_shares
from rulec.learners.cases import distinct_cases
from rulec.learners.preparing import prepare_task

QUICK = {"effort": 0.1}
HEAD = "rules 3\nfeature amount number\nfeature tries number\ntarget fraud class 0, 1\nlist main\n"


def payments(risk, rows=1500, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"amount": random.integers(1, 101, rows), "tries": random.integers(0, 10, rows)})
    return X, pd.Series(random.random(rows) < risk(X), name="fraud").astype(int)


def reason(program, **cells):
    with warnings.catch_warnings(action="ignore", category=rulec.RulecWarning):  # of blanks
        return rulec.predict(program, [{"amount": 50, "tries": 0} | cells])["reason"].fillna("")[0]


def test_a_reason_names_the_blank_that_its_rule_takes():
    X, y = payments(lambda X: np.where(X.amount > 80, 0.4, 0.01))
    program = rulec.learn(X, y, reasons={"amount": "Large"}, max_total_conditions=1, **QUICK)
    assert reason(program, amount=None) == "Large, or amount is missing"
    X.loc[:99, "amount"], y[:100] = np.nan, np.arange(100) % 2
    phrases = {"amount": "Large", "amount is missing": "no amount"}
    program = rulec.learn(X, y, reasons=phrases, max_total_conditions=1, **QUICK)
    assert reason(program, amount=None) == "Large, or no amount"


def test_a_phrase_is_not_given_for_the_safer_side_of_its_column():
    X, y = payments(lambda X: np.where(X.amount > 60, 0.5, np.where((X.amount <= 20) & (X.tries > 7), 0.3, 0.0)))
    start = rulec.parse(HEAD + "a: if amount <= 20 and tries > 7 then 0\nb: if amount > 60 then 1\ndefault: else 0")
    program = rulec.learn(X, y, start_from=start, reasons={"amount": "Large", "tries": "Many tries"}, **QUICK)
    assert reason(program, amount=5, tries=9) == "Many tries"
    assert reason(program, amount=90).startswith("Large")


def test_a_column_that_is_risky_at_both_ends_has_a_phrase_for_each():
    X, y = payments(lambda X: np.where(X.amount.between(11, 90), 0.01, 0.6))
    start = rulec.parse(HEAD + "a: if amount <= 10 then 1\nb: if amount > 90 then 1\ndefault: else 0")
    with pytest.warns(rulec.RulecWarning, match="give reasons for 'amount is high' and 'amount is low'"):
        program = rulec.learn(X, y, start_from=start, reasons={"amount": "Large", "amount is high": "Huge"}, **QUICK)
    assert [reason(program, amount=5), reason(program, amount=95)] == ["amount is low", "Huge"]


@pytest.mark.parametrize("by_name", [True, False])
def test_the_value_to_catch_need_not_be_learned_from(by_name):
    X, y = payments(lambda X: np.select([X.tries == 0, X.tries == 9], [0.5, 0.3], 0.01))
    X["amount"] *= np.where(X.tries == 9, 50, 1)
    value = "amount" if by_name else X["amount"]
    run = train(Request.of(X, y, value=value, ignore=["amount"], max_flagged=0.13, **QUICK))
    assert [feature.name for feature in run.program.inputs] == ["tries"]
    assert run.program.predict({"tries": [0, 9]}).tolist() == [0, 1]
    assert "share of the value caught" in run.summary()


@pytest.mark.filterwarnings("error::rulec.RulecWarning")
def test_among_many_categories_only_a_misspelling_is_called_new():
    X = pd.DataFrame({"shop": [f"S{number % 300}" for number in range(900)]})
    y = pd.Series(X.shop.isin([f"S{number}" for number in range(20)]).astype(int), name="fraud")
    program = rulec.parse(rulec.dumps(rulec.learn(X, y, method="tree")))
    rulec.predict(program, X)
    named = program.rules[0].tests[0].members[0]
    with pytest.warns(rulec.RulecWarning, match="in 1 row: .* only by case"):
        rulec.predict(program, {"shop": [named.lower(), "S299"]})


def test_under_a_budget_refresh_doubts_only_a_rule_that_is_clearly_outdone():
    text = HEAD + "a: if tries > 8 then 1\nb: if amount > 90 then 0\ndefault: else 0\nmade max_flagged 0.2\n"
    program = rulec.parse(text + "made positive_class 1")
    X, y = payments(lambda X: np.select([X.tries > 8, X.amount > 90], [0.2, 0.27], 0.01))
    with warnings.catch_warnings(action="error", category=rulec.RulecWarning):
        fresh = rulec.refresh(program, X, y)
    assert fresh.rules[0].probabilities[1] < fresh.rules[1].probabilities[1]
    with pytest.warns(rulec.RulecWarning, match="support a: it flags rows of which 0.0% are 1, while b clears"):
        rulec.refresh(program, X, y * (X.tries <= 8))


def test_a_very_small_rate_keeps_two_digits():
    assert rounded_shares(laplace(np.array([999_964, 34]))) == (0.999965, 0.000035)


def test_the_event_of_a_grouped_table_is_the_class_with_few_cases():
    X = pd.DataFrame({"tries": [0, 0, 1, 1], "cases": [10, 990, 30, 170]})
    program = rulec.learn(X, ["a", "b", "a", "b"], counts="cases", **QUICK)
    assert dict(program.made)["positive_class"] == ("a",)


def test_the_sample_of_a_large_table_keeps_the_rate_of_a_small_risky_group():
    X, y = payments(lambda X: np.where(X.amount == 100, 0.2, 0.0005), rows=40_000)
    cases = distinct_cases(prepare_task(X.assign(noise=np.random.default_rng(1).random(len(X))), y))
    sample = cases.sample(2000, seed=0)
    risky = sample.take(sample.table["amount"] == 100)
    assert len(risky) > (X.amount == 100).sum() / 2  # an even sample has its events, and a dozen others
    assert np.average(risky.goal.values, weights=risky.weights) == pytest.approx(y[X.amount == 100].mean(), abs=0.02)

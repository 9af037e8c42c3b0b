"""Lists as risk models: probabilities, size, order, operating points and retraining."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import rulec
from rulec.analysis.monotonicity import find_violation
from rulec_runtime.batch import evaluate
from tests.refine.test_method import refine, with_rules

QUICK = {"refine": {"effort": 0.05}}
HEAD = 'rules 1\nfeature debt number\nfeature age number\ntarget target class "bad", "good"\nlist main\n'


def loans(rows, seed, base=-1.3, debt=1.0, late=0.5):
    """A synthetic book of loans. The risk rises with debt, but for a dip in the middle that a direction must ignore."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "debt": rng.normal(50, 15, rows).round(),
            "age": rng.integers(18, 80, rows),
            "late": rng.poisson(0.7, rows),
            "income": np.where(rng.random(rows) < 0.1, np.nan, rng.lognormal(8, 0.4, rows).round(-1)),
            "home": rng.choice(["own", "rent", "family"], rows),
            "insured": rng.random(rows) < 0.4,
            "noise": rng.random(rows),
        }
    )
    score = base + debt * (X["debt"] - 50) / 15 - 1.2 * X["debt"].between(56, 62) - (X["age"] - 45) / 35
    score += late * X["late"] + 0.5 * (X["home"] == "rent") - 0.6 * X["insured"] + 0.8 * X["income"].isna()
    return X, np.where(rng.random(rows) < 1 / (1 + np.exp(-score)), "bad", "good")


@pytest.fixture(scope="module")
def book():
    return loans(2000, 0)


@pytest.fixture(scope="module")
def later():
    return loans(30_000, 1)


def risks(program):
    return np.array([rule.probabilities[0] for rule in program.lists[0].all_rules])


def auc(program, X, y):
    return roc_auc_score(y == "bad", program.predict_proba(X)[:, 0])


def length(program):
    return sum(rule.length for rule in program.rules)


def test_log_loss_ranks_better_than_error_and_is_the_default(book, later):
    ranking, counting = (refine(*book, max_rules=6, objective=own) for own in (None, "error"))
    assert ranking.curve.measure == "training log loss" and ranking.rates == "labels"
    assert auc(ranking, *later) > auc(counting, *later) + 0.02
    assert [rule.outcome == "bad" for rule in ranking.lists[0].all_rules] == (risks(ranking) >= 0.5).tolist()


@pytest.mark.parametrize("objective", ["log-loss", "error"])
def test_probabilities_hold_on_new_rows(later, objective):
    overstated = []
    for seed in range(2, 6):
        program = refine(*loans(500, seed), max_rules=8, objective=objective)
        stated = program.predict_proba(later[0]).max(axis=1).mean()
        overstated.append(stated - (program.predict(later[0]) == later[1]).mean())
    assert abs(np.mean(overstated)) < 0.025


def test_log_loss_takes_many_classes(penguins):
    program = refine(*penguins, objective="log-loss", max_rules=4, increasing="body_mass_g", positive_class="Gentoo")
    assert (program.predict(penguins[0]) == penguins[1]).mean() > 0.94
    assert find_violation(program, "body_mass_g", True, "Gentoo") is None


def test_a_rare_class_gets_several_plain_rules():
    X, y = loans(5000, 0, base=-4.2)
    program = refine(X, y)
    assert (y == "bad").mean() < 0.05 and len(program.rules) >= 3
    assert min(rule.rows for rule in program.lists[0].all_rules) >= 40
    marked = [test.feature for rule in program.rules for test in rule.tests if getattr(test, "or_missing", False)]
    assert all(marked.count(name) <= 2 for name in X if name != "income")
    chosen = evaluate(program, X).chosen
    for place, rule in enumerate(program.rules):
        for test in rule.tests if len(rule.tests) > 1 else ():
            alone = with_rules(program, [replace(rule, tests=tuple(own for own in rule.tests if own != test))])
            assert ((evaluate(alone, X).chosen == 0) & (chosen > place)).sum() > 20


@pytest.mark.parametrize("objective", ["log-loss", "error"])
@pytest.mark.parametrize("total", [1, 5])
def test_the_total_of_conditions_is_a_hard_limit(book, objective, total):
    assert total - 2 <= length(refine(*book, max_total_conditions=total, objective=objective)) <= total


@pytest.mark.parametrize("kind", ["labels", "error", "imitation", "regression"])
def test_directions_hold_on_every_possible_row(book, kind):
    X, y = book
    given = {
        "labels": {"y": y},
        "error": {"y": y, "objective": "error"},
        "imitation": {
            "y": y,
            "model": lambda rows: np.where((rows["debt"] // 15 % 2) + rows["late"] > 1, "bad", "good"),
        },
        "regression": {"y": (y == "bad") + X["debt"] // 15 % 2 + 0.5, "task": "regression"},
    }[kind]
    positive = None if kind == "regression" else "bad"
    free = refine(X, max_rules=8, **given)
    bound = refine(X, max_rules=8, increasing=["debt", "late"], decreasing=["age", "insured"], **given)
    assert kind in ("labels", "error") or find_violation(free, "debt", True, positive)
    assert "debt" in {feature.name for feature in bound.inputs}
    for name, rises in {"debt": True, "late": True, "age": False, "insured": False}.items():
        assert find_violation(bound, name, rises, positive) is None


def test_everything_works_together(book, later):
    pins = rulec.parse(HEAD + 'cap: if debt >= 80 then "bad" because "Policy"\nrest: else "good" because "No sign"')
    program = refine(
        *book,
        pin=pins,
        ban="home",
        falling=True,
        increasing="debt",
        max_flagged=0.1,
        max_total_conditions=9,
        min_samples_leaf=50,
        sample_weight=1 + book[0]["noise"],
        reasons={"late": "L1", "debt": "D1", "absent": "X"},
    )
    assert (program.rules[0].id, program.rules[0].reason, program.lists[0].default.reason) == (
        "cap",
        "Policy",
        "No sign",
    )
    assert (np.diff(risks(program)) <= 0).all() and program.lists[0].default.outcome == "good"
    assert length(program) <= 9 and min(rule.rows for rule in program.rules[1:]) >= 50
    assert find_violation(program, "debt", True, "bad") is None
    assert 0.075 < (program.predict(later[0]) == "bad").mean() < 0.105
    for rule in program.rules[1:]:
        assert ("D1" in (rule.reason or "")) == any(test.feature == "debt" for test in rule.tests)


@pytest.mark.parametrize("precision", [0.5, 0.7])
def test_the_least_precision_holds_on_new_rows(book, later, precision):
    flagged = refine(*book, min_precision=precision, max_rules=6).predict(later[0]) == "bad"
    assert precision - 0.01 < (later[1][flagged] == "bad").mean() < precision + 0.1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_precision": 0.99}, "min_precision 0.99 cannot be met"),
        ({"max_flagged": 0.02, "min_samples_leaf": 200}, "max_flagged 0.02 cannot be met"),
        ({"max_flagged": 5}, "0.05 for 5%"),
        ({"max_flagged": 0.05, "pin": 'a: if debt > 50 then "bad"'}, "pinned rules, which alone flag 4"),
        ({"decreasing": "debt", "pin": 'a: if debt > 70 then "bad"'}, "'a' conflicts with decreasing 'debt'"),
        ({"max_total_conditions": 1, "pin": 'a: if debt > 5 and age > 5 then "bad"'}, "have 2 conditions"),
        ({"increasing": "debt", "decreasing": "debt"}, "both increasing and decreasing"),
        ({"increasing": "dept"}, "did you mean 'debt'"),
        ({"increasing": "home"}, "has no order"),
        ({"objective": "auc"}, "objective must be one of"),
        ({"reasons": 3}, "reasons must map"),
    ],
)
def test_what_cannot_be_met_is_named(book, options, message):
    if "pin" in options:
        options = options | {"pin": rulec.parse(f'{HEAD}{options["pin"]}\ndefault: else "good"')}
    with pytest.raises(rulec.RulecError, match=message):
        refine(*book, max_rules=3, **options)


def test_a_ban_on_an_absent_column_and_a_changed_default_are_warned_of(book):
    with pytest.warns(rulec.RulecWarning, match="ban on 'postcode' does nothing"):
        refine(*book, max_rules=1, ban=["postcode"])
    pins = rulec.parse(HEAD + 'a: if debt > 70 then "bad"\ndefault: else "good" because "No sign"')
    with pytest.warns(rulec.RulecWarning, match='gave "good", and now gives "bad"'):
        assert refine(*book, max_rules=1, pin=pins, class_weight={"bad": 9}).lists[0].default.reason == "No sign"


def test_reasons_are_read_from_a_file(book, tmp_path):
    path = tmp_path / "reasons.csv"
    path.write_text('column,reason\r\ndebt, "High debt, for the income"\r\n', encoding="utf-8-sig")
    assert (
        refine(*book, max_total_conditions=1, reasons=path).rules[0].reason
        == "High debt, for the income, or debt is missing"
    )
    path.write_text("debt,High debt, for the income\n")
    with pytest.raises(rulec.RulecError, match="in quotes if it holds a comma"):
        refine(*book, reasons=path)


@pytest.mark.heavy
def test_retraining_keeps_what_still_holds_and_follows_what_has_moved(later):
    """On average over four books, as one fresh list can be lucky by more than the margin."""
    figures, test = [], loans(20_000, 9, base=-2, debt=0, late=1.5)
    for seed in range(0, 40, 10):
        book, new, moved = loans(2000, seed), loans(1000, seed + 7), loans(2000, seed + 8, base=-2, debt=0, late=1.5)
        old = rulec.parse(rulec.dumps(refine(*book, max_rules=6, reasons={"debt": "Debt"})))
        X, y = pd.concat([book[0][1000:], new[0]], ignore_index=True), np.append(book[1][1000:], new[1])
        with warnings.catch_warnings(action="ignore", category=rulec.RulecWarning):  # of new rules without reasons
            kept, followed = (refine(*rows, max_rules=6, start_from=old) for rows in ((X, y), moved))
        assert (kept.predict(later[0]) != old.predict(later[0])).mean() <= 0.04
        assert auc(followed, *test) > auc(old, *test) + 0.05
        same = {(r.id, r.tests, r.reason) for r in old.rules} & {(r.id, r.tests, r.reason) for r in kept.rules}
        behind = auc(refine(X, y, max_rules=6), *later) - auc(kept, *later)
        figures.append((len(same), behind, auc(refine(*moved, max_rules=6), *test) - auc(followed, *test)))
    rules_kept, behind, behind_when_moved = np.mean(figures, axis=0)
    assert rules_kept >= 5 and behind < 0.01 and behind_when_moved < 0.015


def test_a_ban_overrules_the_rules_to_start_from(book):
    old = rulec.parse(HEAD + 'high: if debt >= 66.5 then "bad"\nyoung: if age < 35 then "good"\ndefault: else "good"')
    program = refine(*book, start_from=old, ban="age", max_rules=3)
    assert ("high", old.rules[0].tests) in {(rule.id, rule.tests) for rule in program.rules}
    assert "age" not in {feature.name for feature in program.inputs}


@pytest.mark.parametrize("method", ["refine", "stel", "te2rules", "tree", "merge"])
def test_imitating_rules_state_true_rates_or_else_the_models(book, method):
    X, y = book[0][["debt", "age", "late"]][:600], book[1][:600]
    model = LogisticRegression().fit(X, y)
    for labels, rates, truth in ((y, "labels", y == "bad"), (None, "model", model.predict_proba(X)[:, 0])):
        with warnings.catch_warnings(action="ignore", category=rulec.RulecWarning):
            program = rulec.learn(X, labels, model=model, method=method, max_rules=2, **QUICK.get(method, {}))
        rows = evaluate(program, X).chosen == len(program.rules)
        assert program.rates == rates
        assert risks(program)[-1] == pytest.approx(truth[rows].mean(), abs=1 / rows.sum())


@pytest.mark.parametrize("method", ["refine", "stel", "tree", "merge"])
def test_an_empty_list_says_why(method):
    with warnings.catch_warnings(action="ignore", category=rulec.RulecWarning):
        program = rulec.learn({"a": [1.0] * 60}, [0, 0, 1] * 20, method=method)
    assert "There are no rules, as no column differs from one row to the next." in program.notes


@pytest.mark.parametrize("objective", ["log-loss", "error"])
def test_dates_as_integers_are_split_exactly(objective):
    X = pd.DataFrame({"day": 20240101 + np.random.default_rng(0).integers(0, 9, 600)})
    program = refine(X, X["day"] > 20240103, objective=objective)
    assert len(program.rules) == 1 and (program.predict(X) == (X["day"] > 20240103)).all()


def test_thresholds_split_the_rows_alike_in_single_precision(penguins):
    X = penguins[0].dropna(subset="sex")
    y, single = X.pop("sex"), X.astype({"bill_length_mm": "float32", "bill_depth_mm": "float32"})
    program = refine(X, y, max_rules=8)
    assert (evaluate(program, single).chosen == evaluate(program, X).chosen).all()


def test_a_rule_with_no_exception_in_many_rows_does_not_state_certainty():
    X = pd.DataFrame({"x": [0, 1]})
    program = rulec.learn(X, ["good", "bad"], counts=[500_000, 1])
    assert program.predict_proba(X)[0].tolist() == [0.000002, 0.999998]

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.metrics import r2_score, roc_auc_score

import rulec
from rulec.analysis.monotonicity import find_violation
from rulec_runtime.ir import Missing, Rates
from rulec_runtime.text import format_condition
from tests.points.conftest import LOANS
from tests.points.support import card, columns, conditions, drawn, smallest_band


@pytest.fixture(scope="module")
def program(loans):
    return card(*loans, size=12)


def test_a_card_ranks_well_and_its_probabilities_hold(program, new_loans):
    X, y = new_loans
    risk, bad = program.predict_proba(X)[:, 0], y == "default"
    assert conditions(program) == 12 and program.rates is Rates.LABELS
    assert roc_auc_score(bad, risk) > 0.77
    assert abs(risk.mean() - bad.mean()) < 0.02 and abs(risk[risk > 0.3].mean() - bad[risk > 0.3].mean()) < 0.06
    assert rulec.check(program) == []


def test_the_probability_follows_from_the_whole_points(loans):
    program = card(*loans, odds=20, at_points=100, points_to_double=3)
    scored = rulec.predict(program, loans[0])
    odds = 20 * 2 ** ((scored["points"] - 100) / 3)
    assert program.predict_proba(loans[0])[:, 0] == pytest.approx(1 / (1 + odds.to_numpy(float)))
    assert ((scored["prediction"] == "default") == (odds < 1)).all()
    assert abs((1 / (1 + odds)).mean() - (loans[1] == "default").mean()) < 0.02


def test_bands_state_their_rows_and_rates(program, loans):
    for rule_list in program.lists:
        rules = rule_list.all_rules
        assert sum(rule.rows for rule in rules) == 1500
        assert sum(rule.rows * rule.probabilities[0] for rule in rules) == pytest.approx(
            (loans[1] == "default").sum(), abs=5
        )


def test_steps_sets_missing_values_and_interactions_are_recovered():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: rng.integers(1, 11, 3000) * 10.0 for name in ("a", "b", "c", "d", "noise")})
    X["kind"], X["gap"] = rng.choice(list("pqrst"), 3000), np.where(rng.random(3000) < 0.2, np.nan, X["noise"])
    y = 2 * (X.a > 30) + 3 * (X.a > 70) - 4 * X.kind.isin(["q", "s"]) + 6 * ((X.c > 50) & (X.d <= 50)) + X.gap.isna()
    program = card(X, y.astype(float) + rng.normal(0, 0.1, 3000), size=None, tolerance=0.005)
    assert conditions(program) == 6 and columns(program) == {"a", "c", "d", "kind", "gap"}
    assert {'kind in {"q", "s"}', "c > 50 and d <= 50"} <= {format_condition(rule.tests) for rule in program.rules}
    assert (Missing("gap"),) in [rule.tests for rule in program.rules]
    assert np.abs(program.predict(X) - y).max() < 0.25
    assert max(rule.length for rule in card(X, y, task="regression", max_conditions=1).rules) == 1


@pytest.mark.parametrize("seed", range(3))
def test_directions_hold_on_every_row_even_against_the_data(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(800, 3)), columns=list("abc"))
    y = drawn(X.a**2 + 3 * X.b * X.c + X.b - 1, rng)
    X = X.mask(rng.random(X.shape) < 0.1)
    assert find_violation(card(X, y, positive_class=seed % 2), "a", True, seed % 2)
    program = card(X, y, increasing=["a", "c"], decreasing="b", positive_class=seed % 2)
    assert program.rules
    assert [find_violation(program, name, name != "b", seed % 2) for name in "abc"] == [None] * 3


def test_a_boolean_takes_a_direction():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"flag": rng.random(500) < 0.5, "a": rng.normal(size=500)})
    y = drawn(2 * X.flag + X.a - 2, rng)
    assert "flag" in columns(card(X, y, increasing="flag")) - columns(card(X, y, decreasing="flag"))


def test_limits_and_bans(loans):
    program = card(*loans, size=None, max_rules=5, min_samples_leaf=300, ban=["debt_ratio"])
    assert len(program.rules) == 5 and smallest_band(program) >= 300 and "debt_ratio" not in columns(program)


def test_costs_move_only_the_cut_off(program, loans):
    weighted = card(*loans, size=12, class_weight={"default": 4})
    assert weighted.lists == program.lists and weighted.card.below == program.card.below + 40
    assert card(*loans, size=12, costs={("default", "repaid"): 4}).card == weighted.card


def test_counts_are_repeats(loans):
    X, y = (part[:400] for part in loans)
    repeats = np.arange(400) % 3
    weighted, repeated = card(X, y, counts=repeats), card(X.loc[X.index.repeat(repeats)], y.repeat(repeats))
    assert (weighted.predict_proba(X) == repeated.predict_proba(X)).all()


def test_an_operating_point_holds_on_new_rows(loans, new_loans):
    X, y = new_loans
    assert 0.07 < (card(*loans, size=12, max_flagged=0.1).predict(X) == "default").mean() < 0.11
    flagged = card(*loans, min_precision=0.4).predict(X) == "default"
    assert flagged.mean() > 0.08 and (y[flagged] == "default").mean() > 0.36  # the standard error is 0.025
    with pytest.raises(rulec.RulecError, match=r"min_precision 0\.99 cannot be met"):
        card(*loans, min_precision=0.99)


def test_every_flagged_row_has_a_reason_in_the_user_s_words(loans):
    reasons = {name: f"R-{name}" for name in loans[0]}
    reasons |= {f"{name} is missing": f"R-no {name}" for name in loans[0]}
    scored = rulec.predict(card(*loans, size=12, reasons=reasons, class_weight={"default": 1000}), loans[0])
    flagged = scored[scored["prediction"] == "default"]
    assert len(flagged) > 1400 and flagged["reason_1"].str.startswith("R-").all()


def test_a_model_is_imitated_at_its_own_cut_off(loans, new_loans):
    X, X_new = (pd.get_dummies(one[0], dtype=float).fillna(0) for one in (loans, new_loans))
    model = GradientBoostingClassifier(n_estimators=30, max_depth=2, random_state=0).fit(X, loans[1] == "default")
    program, risk = card(X, model=model, cutoff=0.2, size=12), model.predict_proba(X_new)[:, 1]
    assert program.rates is Rates.MODEL and np.abs(program.predict_proba(X_new)[:, 1] - risk).mean() < 0.03
    assert (program.predict(X_new) == (risk > 0.2)).mean() > 0.93


def test_with_labels_a_card_that_imitates_states_their_rates(loans):
    X, y = pd.get_dummies(loans[0], dtype=float).fillna(0), loans[1] == "default"
    model = GradientBoostingClassifier(n_estimators=20, random_state=0).fit(X, y, sample_weight=1 + 5 * y)
    program = card(X, y, model=model)
    assert program.rates is Rates.LABELS and model.predict_proba(X)[:, 1].mean() > 2 * y.mean()
    assert program.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.01)


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e12, -5e12), (1, 1e4), (0.05, 2e9)])
def test_a_number_of_any_size(scale, shift):
    X = pd.DataFrame({"a": np.arange(200.0)})
    y = X.a * scale + shift
    assert r2_score(y, card(X, y).predict(X)) > 0.98


def test_an_empty_card_says_why_and_gives_the_base_rate():
    X, y = pd.DataFrame({"a": [1.0, 2.0] * 100}), [0, 0, 0, 0, 0, 0, 1, 1] * 25
    program = card(X, y, size=None)
    assert not program.rules and program.notes[0].startswith("There are no rules, as none that was found")
    assert program.predict_proba(X)[0, 1] == pytest.approx(0.25, abs=0.01) and not program.predict(X).any()


@pytest.mark.parametrize("rows", [2, 3, 12, 40])
def test_tiny_and_separable_tables(rows):
    X, y = pd.DataFrame({"a": np.arange(rows) * 1.0}), np.arange(rows) >= rows / 2
    with np.errstate(all="raise", under="ignore"):
        program = card(X, y, size=None)
    assert rows < 12 or (program.predict(X) == y).all()


def test_a_wide_table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 120))).add_prefix("x")
    assert columns(card(X, drawn(3 * X.x7 - 3 * X.x111, rng), size=4)) == {"x7", "x111"}


def test_what_a_card_cannot_do_is_refused_by_name(penguins):
    X, y = penguins
    with pytest.raises(
        rulec.RulecError, match="method points needs two classes or a number, but target 'species' has 3"
    ):
        card(X, y)
    with pytest.raises(rulec.RulecError, match="need two classes, but target 'year' is a number"):
        card(X.drop(columns="year"), X["year"], task="regression", odds=10)
    with pytest.raises(rulec.RulecError, match="points_to_double must be a number from"):
        card(X, y == "Adelie", points_to_double=0)


def test_the_command_line(cli, tmp_path):
    (tmp_path / "reasons.csv").write_text('column,reason\ndebt_ratio,"High debt, for the income"\n')
    flags = ["--max-total-conditions", 6, "--reasons", tmp_path / "reasons.csv", "--points-to-double", 40]
    finished = cli("learn", LOANS, "--target", "outcome", "--method", "points", *flags, "-o", tmp_path / "card.rules")
    text = (tmp_path / "card.rules").read_text()
    assert finished.status == 0 and "odds 50 at 600 double 40" in text and 'because "High debt, for the income"' in text


@pytest.mark.parametrize("option", ["start_from", "pin"])
def test_a_code_that_is_found_in_an_earlier_band_of_its_own_keeps_that_reason(option):
    earlier = rulec.parse("""rules 2
feature score number
target bad class 0, 1
card
  base 580
  odds 50 at 600 double 20
  flag 1 below 540
list score
  unscored: if score < 0 then -40 because "Too little history"
  weak: if score < 620 then -40 because "Weak score"
  default: else 0
""")
    X = pd.DataFrame({"score": np.resize([*[-9] * 20, *range(500, 800)], 3200)})
    y = np.random.default_rng(0).random(len(X)) < np.where(X["score"] < 620, 0.3, 0.03)
    card = rulec.learn(X, pd.Series(y * 1, name="bad"), method="points", **{option: earlier})
    told = rulec.predict(card, pd.DataFrame({"score": [-9, 550]}))["reason_1"]
    assert told.tolist() == ["Too little history", "Weak score"]

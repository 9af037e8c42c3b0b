"""Editing, refreshing and comparing a file that is in service."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import rulec
from rulec.analysis.staleness import stale_rules
from rulec.api.summary import rules_text
from rulec.language.printer import fingerprint
from rulec_runtime.text import share_text
from tests.samples import CARD

HAND_WRITTEN = """rules 1   # approved in March
feature debt number
feature home category
target risk class "bad", "good"

list main
  # the committee's own rule
  high: if debt > 80 then "bad" because "Debt [over 80] # really"   # do not touch
  rent: if home in {"rent", "hostel"}
        and debt > 40
        then "bad"
  default: else "good"
# end of policy
"""


@pytest.fixture(scope="module")
def loans():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"debt": rng.integers(0, 100, 2000), "home": rng.choice(["rent", "own"], 2000)})
    return frame.assign(risk=np.where(rng.random(2000) < np.where(frame["debt"] > 80, 0.8, 0.1), "bad", "good"))


@pytest.fixture
def refreshed(cli, loans, tmp_path):
    loans.to_csv(tmp_path / "d.csv", index=False)
    (tmp_path / "m.rules").write_text(HAND_WRITTEN)
    done = cli("refresh", tmp_path / "m.rules", tmp_path / "d.csv", "-o", tmp_path / "m.rules")
    assert done.status == 0, done.err
    return (tmp_path / "m.rules").read_text(), done.err


def test_refresh_keeps_the_text_and_says_what_the_rows_speak_against(refreshed, loans, cli, tmp_path):
    text, warned = refreshed
    high, is_high = rulec.parse(text).rules[0], loans["debt"] > 80
    assert high.rows == is_high.sum()
    assert high.probabilities[0] == pytest.approx((loans["risk"][is_high] == "bad").mean(), abs=0.003)
    for kept in (
        "# approved in March",
        "  # the committee's own",
        '# really"  [rows',
        "]   # do not touch",
        "# end of",
    ):
        assert kept in text
    assert "\n        and debt > 40\n" in text and rulec.diff(rulec.parse(HAND_WRITTEN), rulec.parse(text)).edits == ()
    assert '\nseen home "own", "rent"\n' in text
    assert "no longer support rent" in warned and "support high" not in warned
    assert cli("refresh", tmp_path / "m.rules", tmp_path / "d.csv").out == text


@pytest.mark.parametrize(
    ("old", "new", "stale"),
    [
        ("debt > 80", "debt > 85", ["high", "rent", "default"]),
        ("debt > 40", "debt >= 40", ["rent", "default"]),
        ('80 then "bad"', '80 then "good"', ["high"]),
        ("feature debt number", "feature debt number missing -1", ["high", "rent", "default"]),
        ("Debt [over", "Owes [over", []),
        ("high:", "top:", []),
        ('{"rent", "hostel"}', '{ "hostel",  "rent" }', []),
    ],
)
def test_an_edit_makes_statistics_stale_until_they_are_refreshed(refreshed, loans, old, new, stale):
    edited = rulec.parse(refreshed[0].replace(old, new))
    assert stale_rules(edited) == stale
    assert any("rulec refresh" in finding.message for finding in rulec.check(edited)) == bool(stale)
    with warnings.catch_warnings(action="ignore"):
        assert stale_rules(rulec.refresh(edited, loans)) == []


def test_evaluating_stale_probabilities_warns(refreshed, loans):
    with pytest.warns(rulec.RulecWarning, match="stale statistics"):
        rulec.evaluate(rulec.parse(refreshed[0].replace("debt > 80", "debt > 85")), loans)


def test_a_file_says_how_it_was_made_and_later_runs_follow_it(loans):
    loans = loans.assign(w=1.0, row=range(len(loans)))
    options = {"class_weight": {"bad": 12}, "sample_weight": "w", "ignore": ["row"], "max_rules": 2, "effort": 0.1}
    program = rulec.learn(loans, "risk", **options)
    made = dict(rulec.parse(rulec.dumps(program)).made)
    assert (made["method"], made["rows"], made["class_weight"], made["weights"]) == (
        ("refine",),
        (2000,),
        ("bad", 12),
        ("w",),
    )
    assert made["data"] == dict(rulec.learn(loans[::-1], "risk", **options).made)["data"]
    assert made["data"] != dict(rulec.learn(loans.assign(debt=loans["debt"] + 1), "risk", **options).made)["data"]
    assert fingerprint(program) == fingerprint(rulec.parse(rulec.dumps(program).partition("# How the rules")[0]))
    with warnings.catch_warnings(action="error"):  # "bad" at a rate of a tenth is right under that weight
        assert set(rulec.refresh(program, loans).predict(loans)) == {"bad"}
    again = dict(rulec.learn(loans, start_from=program).made)
    assert all(again[name] == made[name] for name in ("class_weight", "weights", "ignore", "max_rules"))


def test_a_card_keeps_its_points_and_gets_the_odds_that_hold():
    rng, card = np.random.default_rng(0), rulec.parse(CARD)
    X = pd.DataFrame({"income": rng.integers(0, 4000, 20_000), "age": rng.integers(18, 60, 20_000), "housing": "rent"})
    stated = card.predict_proba(X)[:, 0]
    assert rulec.refresh(card, X, np.where(rng.random(len(X)) < stated, "bad", "good")).card == card.card
    with pytest.warns(rulec.RulecWarning, match="odds no longer held"):
        fresh = rulec.refresh(
            card, X, np.where(rng.random(len(X)) < expit(np.log(2 * stated / (1 - stated))), "bad", "good")
        )
    assert fresh.card.odds == pytest.approx(25, rel=0.1) and rulec.diff(card, fresh).equal
    assert "rate of bad" in fresh._repr_html_()


def test_rules_that_no_file_can_hold_are_refused():
    with pytest.raises(rulec.RulecError, match="cannot be written as a file"):
        rulec.learn(pd.DataFrame({"x": ["a" * 5001, "b" * 5001] * 30}), ["a", "b"] * 30, method="tree")


def test_diff_names_the_edits_and_who_is_newly_flagged(loans):
    before = rulec.parse(HAND_WRITTEN)
    after = rulec.parse(
        HAND_WRITTEN.replace("debt > 80", "debt > 70")
        .replace("  rent: if home", "  new: if home")
        .replace("debt > 40", "debt > 50")
    )
    found = rulec.diff(before, after, loans)
    assert found.edits == ("changed high: debt > 80 -> debt > 70", "changed new: it was rent; debt > 40 -> debt > 50")
    flagged = loans["debt"].between(71, 80) & (loans["home"] == "own")
    assert found.flagged.rows.tolist() == np.flatnonzero(flagged).tolist()
    assert found.flagged.rate == (loans["risk"][flagged] == "bad").mean()
    assert len(found.cleared.rows) == (loans["debt"].between(41, 50) & (loans["home"] == "rent")).sum()


def test_diff_names_rules_that_were_added_removed_and_moved():
    def listed(*names):
        rules = "".join(f"  {name}: if {name} > 0 then 1\n" for name in names)
        features = "".join(f"feature {name} number\n" for name in "abcde")
        return rulec.parse(f"rules 1\n{features}target y class 0, 1\nlist main\n{rules}  default: else 0\n")

    assert rulec.diff(listed(*"abcd"), listed(*"dabe")).edits == (
        "removed c: if c > 0 then 1",
        "moved d from place 4 to place 1",
        "added e: if e > 0 then 1",
    )


def test_cards_are_proved_equal_or_differ_on_a_row():
    card = rulec.parse(CARD)
    shifted = CARD.replace("base 560", "base 570").replace("then 10\n  default: else 0", "then 0\n  default: else -10")
    assert rulec.diff(card, rulec.parse(shifted)).equal
    other = rulec.parse(CARD.replace("then -10", "then -11"))
    row = {name: [value] for name, value in rulec.diff(card, other).row.items()}
    assert card.predict(row) != other.predict(row)


def test_check_finds_dead_bands_and_broken_directions(cli, tmp_path):
    (finding,) = rulec.check(rulec.parse(CARD.replace("income <= 2500", "income <= 900")))
    assert "band income.modest never applies" in finding.message
    (tmp_path / "c.rules").write_text(CARD)
    proved = cli("check", tmp_path / "c.rules", "--decreasing", "income", "--decreasing", "age")
    assert proved.status == 0 and 'the risk of "bad" never rises as income grows' in proved.out
    broken = cli("check", tmp_path / "c.rules", "--increasing", "income")
    assert broken.status == 1 and "for income = 0" in broken.err and "for income = 2500" in broken.err


def test_refreshing_on_the_training_rows_does_not_state_their_luck():
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame(rng.normal(size=(300, 5))), rng.random(300) < 0.5
    program = rulec.learn(X, y, method="tree", max_depth=4, holdout=0.2)
    with warnings.catch_warnings(action="ignore"):
        fresh = rulec.refresh(program, X, y)
    assert np.abs(program.predict_proba(X) - 0.5).max() > 0.35 and np.abs(fresh.predict_proba(X) - 0.5).max() < 0.2


def test_a_rounded_probability_does_not_read_as_certain():
    text = HAND_WRITTEN.replace('else "good"', 'else "good" [rows 9, probabilities "bad" 0.0003, "good" 0.9997]')
    program = rulec.parse(text.split("  # the committee")[0] + text[text.index("  default") :])
    assert '[9 rows, 0.03% "bad"]' in rules_text(program) and "&lt;0.001" in program._repr_html_()
    shown = [share_text(share, ".1%") for share in (0, 0.0004, 0.5, 0.9996, 1)]
    assert shown == ["0.0%", "<0.1%", "50.0%", ">99.9%", "100.0%"]


def test_diff_shows_new_probabilities_and_options(refreshed, loans):
    before = rulec.parse(refreshed[0] + 'made class_weight "bad=5"\n')
    with pytest.warns(rulec.RulecWarning, match="which is too many at the weights"):
        after = rulec.refresh(before, loans.assign(risk=loans["risk"].mask(loans.index % 5 == 0, "bad")))
    was, now = (own.rules[0].probabilities[0] for own in (before, after))
    assert f'probability of "bad":\n  high: {was} -> {now}\n' in str(rulec.diff(before, after))
    assert str(rulec.diff(before, rulec.parse(refreshed[0]))).endswith('class_weight: "bad=5" -> none')


def test_diff_pairs_a_rule_that_gained_a_condition_and_a_new_id():
    after = HAND_WRITTEN.replace("  rent: if", "  r9: if debt < 70 and")
    assert rulec.diff(rulec.parse(HAND_WRITTEN), rulec.parse(after)).edits == (
        "changed r9: it was rent; now needs debt < 70",
    )


def test_retraining_keeps_declarations_but_no_reason_for_other_rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"debt": rng.integers(-1, 9, 600), "zone": rng.integers(0, 4, 600)})
    old = rulec.parse(
        "rules 1\nfeature debt number missing -1\nfeature zone integer category\ntarget y class 0, 1\nlist main\n"
        'north: if zone in {0} then 1 because "North"\ndeep: if debt > 6 then 1 because "Debt"\ndefault: else 0\n'
    )
    with pytest.warns(rulec.RulecWarning, match="these new ones have none: r1"):
        new = rulec.learn(X, ((X["zone"] == 2) | (X["debt"] > 6)) * 1, start_from=old, max_rules=2, effort=0.1)
    assert new.features == old.features
    assert {(rule.id, rule.reason) for rule in new.rules} == {("deep", "Debt"), ("r1", None)}


def test_retraining_warns_of_a_reason_for_another_class(loans):
    old = rulec.parse(HAND_WRITTEN.replace('else "good"', 'else "bad" because "No history"'))
    with pytest.warns(rulec.RulecWarning, match="now give another class: default"):
        rulec.learn(loans, start_from=old, max_rules=1, effort=0.1)


def test_retraining_keeps_a_number_that_still_holds():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.integers(0, 10, 400)})
    old = rulec.parse("rules 1\nfeature x number\ntarget y number\nlist main\na: if x > 4 then 50.25\nb: else 10\n")
    y = np.where(X["x"] > 4, 50.25, 20) + rng.normal(0, 5, 400)
    new = rulec.learn(X, y, start_from=old, max_rules=1, effort=0.1)
    assert [rule.outcome for rule in new.lists[0].all_rules] == [50.25, pytest.approx(20, abs=1)]

"""Refreshing cards and decisions."""

import warnings

import numpy as np
import pandas as pd
import pytest

import rulec
from tests.points.support import drawn

CARD = """rules 3
feature born date
feature applied date
feature score number special -1 "No file"
target y class 0, 1
let age = years(born, applied)
card
  base 500
  odds 4 at 500 double 20
  flag 1 below 470
list age average 0  # ours
  young: if age < 30 then -20 because "Young"
  rest: else 0
list score average 0
  low: if (score < 600 or in {-1}) then -40 because "Low"
  rest: else 0
decide action
  risky: if probability > 0.4 then "decline"
  default: else "accept"
"""
UNSCALED = CARD.replace("class 0, 1", "number").replace("  odds 4 at 500 double 20\n  flag 1 below 470\n", "")


def applicants(shift=0.0, count=4000):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"born": pd.Timestamp("2000-01-01") - pd.to_timedelta(rng.integers(0, 9000, count), "D")})
    X["applied"], X["score"] = pd.Timestamp("2022-06-01"), rng.choice([-1, 550, 650, 700, 750], count)
    risk = rulec.parse(CARD).predict_proba(X)[:, 1]
    return X.assign(y=drawn(np.log(risk / (1 - risk)) + shift, rng))


def test_averages_and_decisions_are_written_into_the_file(cli, tmp_path):
    rows = applicants()
    rows.to_csv(tmp_path / "rows.csv", index=False)
    (path := tmp_path / "card.rules").write_text(CARD)
    finished = cli("refresh", path, tmp_path / "rows.csv", "-o", path)
    low = (rows.score < 600).sum()
    assert finished.status == 0 and "warning" not in finished.err and "  # ours" in path.read_text()
    program = rulec.load(path)
    assert program == rulec.refresh(rulec.parse(CARD), rows) and program.card == rulec.parse(CARD).card
    assert program.lists[1].average == round(-40 * low / 4000, 2)
    assert [rule.rows for rule in program.decisions[0].all_rules] == [low, 4000 - low]


def test_a_share_that_moves_is_named():
    rows = applicants()
    counted = rulec.refresh(rulec.parse(CARD), rows)
    with warnings.catch_warnings(action="error"):
        rulec.refresh(counted, rows[:1000])
    with pytest.warns(rulec.RulecWarning, match=r'decision action have moved: "decline" from [34]\d.\d% to [45]\d.\d%'):
        rulec.refresh(counted, rows[rows.score.isin([-1, 650])])
    with pytest.warns(rulec.RulecWarning) as caught:
        rulec.refresh(rulec.parse(CARD), applicants(shift=0.5))
    assert ["odds no longer held" in str(caught[0].message), "have moved" in str(caught[-1].message)] == [True, True]


def test_a_card_without_averages_keeps_its_reasons():
    assert rulec.refresh(rulec.parse(CARD.replace(" average 0", "")), applicants()).lists[0].average is None


@pytest.mark.parametrize("sign", ["-", "+"])
def test_a_card_with_no_scale_gets_one(cli, tmp_path, sign):
    (rows := applicants(count=20_000)).to_csv(tmp_path / "rows.csv", index=False)
    text = UNSCALED.replace("probability > 0.4", "points < 470").replace("then -", f"then {sign}")
    text = text.replace("score average 0", "score").replace("age average 0", "age")
    (path := tmp_path / "card.rules").write_text(text)
    assert "the card now has a scale" in cli("refresh", path, tmp_path / "rows.csv", "-o", path).err
    program = rulec.load(path)
    assert program.card.rising == (sign == "+") and program.card.double == pytest.approx(20, rel=0.05)
    assert rulec.predict(program, rows[rows.score < 0])["reason_1"].unique().tolist() == ["No file"]
    assert program.predict_proba(rows) == pytest.approx(rulec.parse(CARD).predict_proba(rows), abs=0.02)
    with pytest.raises(rulec.RulecError, match="say nothing clear"):
        rulec.refresh(rulec.parse(text), rows, np.random.default_rng(1).integers(0, 2, len(rows)))


def test_a_few_events_in_a_small_band_are_no_evidence_against_its_points():
    rare = rulec.parse(CARD.split("decide")[0].replace("odds 4 ", "odds 2000 "))
    rows = applicants(count=150).assign(y=0)
    rows.loc[rows.score.idxmax(), "y"] = 1
    with warnings.catch_warnings(action="error"):
        rulec.refresh(rare, rows)


def test_a_list_that_catches_value_may_flag_a_rule_before_a_riskier_one():
    rows = applicants()
    rules = 'list main\n  dear: if score > 700 then 1\n  default: else 0\nmade max_flagged 0.3\nmade value "score"\n'
    with warnings.catch_warnings(action="error"):
        rulec.refresh(rulec.parse(CARD.split("card")[0] + rules), rows)

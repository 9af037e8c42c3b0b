import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import rulec
from rulec.analysis.monotonicity import find_violation
from tests.points.support import card, columns, conditions, drawn, lines, smallest_band

WRITTEN = """rules 2
feature a number
feature b number
feature c number
feature kind category
target y class 0, 1
card
  base 500
  odds 1 at 500 double 20
  flag 1 below 495
list middle
  hump: if 20 <= a < 60 then -40 because "A1"
  rest: else 5
list sort
  gone: if kind in {"closed"} then -7
  odd: if kind in {"p", "r"} then 30 because "K1"
  rest: else 0
list both
  pair: if b > 50 and c <= 50 then -30 because "B1"
  rest: else 0
"""

PLAIN_LIST = "rules 1\nfeature a number\ntarget y class 0, 1\nlist main\n  r1: if a > 5 then 1\n  default: else 0\n"


def written_rows(program, count=2000, more=lambda X: 0):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: rng.integers(0, 100, count) * 1.0 for name in "abcd"})
    X["kind"] = rng.choice(list("pqrs"), count)
    risk = program.predict_proba(X)[:, 1]
    return X, pd.Series(drawn(np.log(risk / (1 - risk)) + more(X), rng), name="y")


@pytest.fixture(scope="module")
def written():
    return rulec.parse(WRITTEN)


@pytest.fixture(scope="module")
def first(loans):
    return card(*loans, size=12, reasons={"debt_ratio": "Debt"})


def test_the_same_rows_change_nothing(first, loans):
    again = rulec.learn(*loans, start_from=first)
    assert lines(again) == lines(first) and again.card == first.card


def test_another_sample_changes_few_decisions_and_ranks_as_well(first, all_loans, new_loans):
    rows, (X, y) = [part[750:2250] for part in all_loans], new_loans
    continued, afresh = rulec.learn(*rows, start_from=first), card(*rows, size=12)
    assert (continued.predict(X) != first.predict(X)).mean() < 0.02
    assert len(lines(continued) & lines(first)) > 0.7 * len(lines(first))
    aucs = [roc_auc_score(y == "default", one.predict_proba(X)[:, 0]) for one in (continued, afresh)]
    assert aucs[0] > aucs[1] - 0.02


def test_a_written_card_that_holds_stays_word_for_word(written):
    again = card(*written_rows(written), size=None, start_from=written)
    assert lines(again) == lines(written) and again.card == written.card


def test_it_follows_a_population_that_has_moved(written):
    X, y = written_rows(written, more=lambda X: 2 * (X.d > 70) + 1.5 * (X.a > 80) + 2 * X.kind.isin(["p", "r"]))
    moved = card(X, y, size=None, start_from=written)
    by_id = {rule.id: rule for rule in moved.rules}
    assert "d" in columns(moved) and by_id["odd"].outcome[0] < -15 and by_id["odd"].reason == "K1"
    assert (by_id["pair"].tests, by_id["pair"].reason) == (written.rules[-1].tests, "B1")
    assert [one.name for one in moved.lists] == ["middle", "sort", "both", "d"]
    assert np.abs(moved.predict_proba(X)[:, 1] - card(X, y).predict_proba(X)[:, 1]).mean() < 0.04


def test_a_threshold_that_moves_keeps_its_id_and_reason():
    old, true = (rulec.parse(WRITTEN.replace("20 <= a < 60 then -40", f"a <= {cut} then -80")) for cut in (30, 60))
    moved = card(*written_rows(true), size=5, start_from=old)
    (rule,) = moved.lists[0].rules
    assert (rule.id, rule.reason) == ("hump", "A1") and 55 < rule.tests[0].upper.value < 65


def test_new_demands_come_before_the_old_card(written):
    X, y = written_rows(written)
    with pytest.warns(rulec.RulecWarning, match="list both is not kept, as 'c' is banned"):
        program = card(X, y, size=3, start_from=written, ban="c", increasing="a", min_samples_leaf=500)
    assert "c" not in columns(program) and conditions(program) <= 3 and smallest_band(program) >= 500
    assert find_violation(program, "a", True) is None


def test_another_scale_keeps_the_risks(written):
    X, y = written_rows(written)
    scaled = card(X, y, size=None, start_from=written, points_to_double=40)
    assert scaled.predict_proba(X) == pytest.approx(written.predict_proba(X))


def test_only_a_card_with_the_same_classes_will_do(written):
    X, y = written_rows(written, 200)
    with pytest.raises(rulec.RulecError, match="can only start from a card"):
        card(X, y, start_from=rulec.parse(PLAIN_LIST))
    with pytest.raises(rulec.RulecError, match="has other classes"):
        card(X, y + 1, start_from=written)


def test_a_band_with_a_reason_of_its_own_stays_even_where_its_neighbour_is_alike():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": np.where(rng.random(2000) < 0.05, -1, rng.integers(0, 100, 2000))})
    y = pd.Series(drawn(np.where(X.a < 30, -1, -3), rng), name="y")
    lists = 'list a\n  none: if a <= -1 then 0 because "No file"\n  low: if a < 30 then 0 because "Low"\n  rest: else 0'
    again = card(X, y, start_from=rulec.parse(WRITTEN.split("list middle")[0] + lists))
    assert rulec.predict(again, pd.DataFrame({"a": [-1, 0]}))["reason_1"].tolist() == ["No file", "Low"]


def retrained(declared, bands, X, risk, **options):
    header = WRITTEN.split("list middle")[0].replace("rules 2", "rules 3").replace("feature a number", declared)
    y = pd.Series(drawn(risk, np.random.default_rng(1)), name="y")
    return card(X, y, size=3, start_from=rulec.parse(header + bands), **options)


def told(program, **columns):
    return rulec.predict(program, pd.DataFrame(columns))["reason_1"].tolist()


def test_a_code_that_leaves_its_band_leaves_the_reason_for_amounts():
    X = pd.DataFrame({"a": np.tile([-1, 10, 20, 70, 80, 90], 400)})
    bands = 'list a\n  high: if a > 50 then 40\n  rest: else 0 because "Low"\n'
    again = retrained('feature a number special -1 "No file"', bands, X, -3 + 2 * (X.a < 50) + 2 * (X.a < 0))
    assert len(again.rules) == 2 and told(again, a=[-1, 10]) == ["No file", "Low"]


@pytest.mark.parametrize(("reason", "wanted"), [("Over 60% used", "a is over 0.3"), ("R01 High use", "R01 High use")])
def test_a_reason_that_quotes_a_threshold_does_not_move_with_it(reason, wanted):
    X = pd.DataFrame({"a": np.arange(2000) % 10 / 10})
    bands = f'list a\n  low: if a <= 0.6 then 80\n  rest: else 0 because "{reason}"\n'
    assert told(retrained("feature a number", bands, X, -3 + 3 * (X.a > 0.3)), a=[0.5]) == [wanted]


def test_a_category_that_joins_a_band_is_not_given_its_reason():
    X = pd.DataFrame({"kind": np.tile(["own", "rent", "lodge"], 700)})
    bands = 'list kind\n  safe: if kind in {"own", "lodge"} then 80\n  rest: else 0 because "Rents"\n'
    with pytest.warns(rulec.RulecWarning) as caught:
        again = retrained("feature a number", bands, X, -3 + 3 * (X.kind != "own"))
    assert told(again, kind=["lodge"]) == ["kind is lodge"] and "Rents" in str(caught[-1].message)
    assert any("but have no 'because'" in str(warning.message) for warning in caught)


@pytest.mark.parametrize("bands", [None, {"income": [1500, 3000]}])
def test_a_line_for_missing_values_that_no_row_has_keeps_its_points(loans, bands):
    rows = loans[0][["income", "late_payments"]], loans[1]
    first = card(*rows, size=None, bands=bands, reasons={"income": "Low", "income is missing": "Not stated"})
    assert "missing" in {rule.id for rule in first.rules}
    assert lines(rulec.learn(*rows, start_from=first)) == lines(first)


def test_new_phrases_replace_those_of_the_earlier_card(first, loans):
    again = rulec.learn(*loans, start_from=first, reasons={"debt_ratio": "High debt"})
    assert lines(again) == {(*line[:-1], line[-1] and "High debt") for line in lines(first)}


def test_a_reason_that_is_lost_is_named(written):
    with pytest.warns(rulec.RulecWarning, match=r"their reasons with them: both\.pair \('B1'\)"):
        card(*written_rows(written), start_from=written, ban="c")


def test_a_card_on_which_points_mean_risk_stays_that_way():
    rising = rulec.parse(WRITTEN.replace("flag 1 below", "flag 1 above").replace("rules 2", "rules 3"))
    again = card(*written_rows(rising), size=None, start_from=rising)
    assert lines(again) == lines(rising) and again.card == rising.card


def test_a_learned_card_that_rewards_a_blank_is_made_safe(written):
    X, y = written_rows(written)
    again = card(X, y, size=None, start_from=rulec.parse(WRITTEN + 'made method "points"\n'))
    blank = rulec.predict(again, pd.DataFrame({name: [None] for name in X}))["points"][0]
    assert blank <= rulec.predict(again, X)["points"].mean() and again.lists[0].name == "middle"
    assert (again.rules[-1].id, again.rules[-1].reason) == ("pair", "B1")


def test_the_event_of_a_card_cannot_be_turned_round(first, loans):
    with pytest.raises(rulec.RulecError, match='the earlier card flags "default"'):
        rulec.learn(*loans, start_from=first, positive_class="repaid")

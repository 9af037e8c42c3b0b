"""A card on a raw table, with formulas, codes and a decision. Each figure is counted again with pandas."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import rulec
from tests.report.support import POLICY, Page, applicants

OLD = applicants(2000, "2024-01-01", no_file=0.04, seed=0)
NEW = applicants(2000, "2024-07-01", no_file=0.10, seed=1)
ADDITIVE = """rules 3
feature debt number
feature income number
target outcome class "bad", "good"
let ratio = debt / income
sum
  start 2
  precision float64
  link logistic
  label cutoff > 0
  reasons falling
term ratio -4 from 0.25
term income 0.0005 from 3000 missing 2500 because "Low income"
"""


def points(rows, card=POLICY):
    return rulec.predict(rulec.parse(card), rows)["points"].to_numpy()


def is_bad(rows):
    return (rows.outcome == "bad").to_numpy()


def percent(values, digits=1):
    return f"{np.mean(values):.{digits}%}"


@pytest.fixture(scope="module")
def page(tmp_path_factory):

    folder = tmp_path_factory.mktemp("policy")
    for name, rows in (("old", OLD), ("new", NEW)):
        rows.to_csv(folder / f"{name}.csv", index=False)
    options = {"X_newer": folder / "new.csv", "date": "applied", "period": "quarter"}
    rulec.write_report(rulec.parse(POLICY), folder / "page.html", folder / "old.csv", **options)
    return Page((folder / "page.html").read_text(encoding="utf-8"))


def test_each_band_has_its_share_rate_and_effect_then_and_now(page):
    was, now = OLD.bureau == -1, NEW.bureau == -1
    [band] = page.row("drift", "no_file")
    assert band[:4] == ["bureau is the code -1 (No credit file)", str(now.sum()), percent(was), percent(now)]
    assert band[4].startswith("▲ +")
    assert band[5:7] == [percent(is_bad(OLD[was])), percent(is_bad(NEW[now]))]
    usual = np.select([was, OLD.bureau <= 590], [-30, -45]).mean()
    assert band[8] == f"−{(30 + usual) * (now.mean() - was.mean()):.2f}"
    assert f"bureau is the code -1 (No credit file) rose from {percent(was)} to {percent(now)}" in page.text
    effects = [
        float(row[-1].replace("−", "-")) for row in page.rows["drift"] if len(row) == 10 and row[-1][-1].isdigit()
    ]
    assert sum(effects) == pytest.approx(points(NEW).mean() - points(OLD).mean(), abs=0.04)
    assert page.row("drift", "AUC")[0][:2] == [f"{roc_auc_score(is_bad(of), -points(of)):.3f}" for of in (OLD, NEW)]
    assert page.row("drift", "KS")


def test_a_column_is_cut_at_the_cards_own_thresholds(report):
    """All the rows that move lie within one tenth of the column."""
    card = POLICY.replace("bureau <= 590", "bureau <= 505")
    old = OLD.assign(bureau=np.linspace(500, 800, len(OLD)))
    new = old.assign(bureau=old.bureau.where(old.bureau > 525, 500))
    was, now = (old.bureau <= 505).mean(), (new.bureau <= 505).mean()
    index = (now - was) * np.log(now / was) + (was - now) * np.log((1 - now) / (1 - was))
    [column] = report(card, old, "outcome", X_newer=new).row("drift", "bureau")
    assert column[:3] == [f"{index:.3f}", "moderate", f"Rows where it is at most 505 rose from {was:.1%} to {now:.1%}"]


def test_figures_by_period(page):
    quarter = NEW[NEW.applied >= "2024-10-01"]
    assert [row[0] for row in page.rows["periods"][1:5]] == ["2024 Q1", "2024 Q2", "2024 Q3", "2024 Q4"]
    [figures] = page.row("periods", "2024 Q4")
    assert figures[0] == f"{len(quarter):,}"
    assert figures[1].endswith(f"{points(quarter).mean():.1f}")
    assert figures[6] == f"{roc_auc_score(is_bad(quarter), -points(quarter)):.3f}"
    [band] = page.row("periods", "no_file is the code -1 (No credit file)")
    assert band[3].startswith(f"▲ {percent(quarter.bureau == -1)} {percent(is_bad(quarter[quarter.bureau == -1]))}")


def test_months_of_one_table_are_held_against_the_first(report):
    rows = pd.concat([OLD, NEW[NEW.applied < "2024-07-01"], OLD[:3].assign(applied=pd.Timestamp("2023-12-05"))])
    page = report(POLICY, rows, "outcome", date="applied")
    assert "Each month is held against 2024-01." in page.text
    assert "withheld for 1 month with fewer than 10 rows" in page.text
    assert "Against 2024-01" not in page.text


@pytest.mark.parametrize("rising", [False, True])
def test_the_table_of_cut_offs(report, rising):
    card = POLICY.partition("decide")[0]
    if rising:
        card = card.replace("then -", "then ").replace("average -", "average ").replace("below 560", "above 640.5")
    page, scores, side = report(card, OLD, "outcome"), points(OLD, card), "above" if rising else "below"
    lines = page.rows["cutoffs"][2:]
    assert [line[0] for line in lines if "present" in line[0]] == [
        f"{side} {640.5 if rising else 560} points present cut-off"
    ]
    assert len(lines) == len(set(scores)) - 1
    for title, rows, share, rate, caught, _, rest in lines:
        edge = float(title.split()[1])
        flagged = scores > edge if rising else scores < edge
        assert [rows, share, rate] == [f"{flagged.sum():,}", percent(flagged), percent(is_bad(OLD)[flagged])]
        assert [caught, rest] == [percent(flagged[is_bad(OLD)]), percent(is_bad(OLD)[~flagged], 2)]
    assert f"with {'more than 640.5' if rising else 'fewer than 560'} points is predicted as bad" in page.text


def test_formulas_codes_orders_and_reasons(page):
    assert page.row("formulas", "ratio") == [["debt / income", "0.0%"]]
    assert page.row("rules", "weak")[0][0] == "grade is from “B” to “D”"
    assert page.row("rules", "default")[0][0] == "otherwise, including the code -9"
    assert f"the code -1 (No credit file), in {percent(OLD.bureau == -1)} of the rows" in page.text
    assert "in the order A, B, C, D" in page.text
    assert "the average row gets −12; information value" in page.text
    assert "furthest below the points that the average row gets" in page.text
    assert page.row("features", "born")[0][2] == "age"


def test_a_leak_is_a_point_to_note(report):
    page = report(POLICY + 'note "Likely leak: grade alone tells the outcome."\n', OLD, "outcome")
    assert "Points to note Likely leak: grade alone" in page.text and page.text.count("Likely leak") == 1


def test_each_decision_and_rule_has_its_rows_and_event_rate(page):
    scored = rulec.predict(rulec.parse(POLICY), OLD).assign(bad=is_bad(OLD))
    evaluation = rulec.evaluate(rulec.parse(POLICY), OLD)
    frame = evaluation.by_decision
    for column, found in (("action", frame[frame.rule_id.isna()]), ("action_rule_id", frame.dropna())):
        found = found.set_index("outcome" if column == "action" else "rule_id")
        for name, rows in scored.groupby(column):
            assert found.loc[name, ["rows", "event_rate"]].tolist() == pytest.approx([len(rows), rows.bad.mean()])
            shown = page.row("decisions", name)[0]
            assert [shown[-3].split()[0], shown[-1].split()[0]] == [f"{len(rows):,}", percent(rows.bad)]
    assert 'rate of "bad"' in str(evaluation)
    turned = rulec.evaluate(rulec.parse(POLICY), OLD, positive_class="good").by_decision
    assert turned.event_rate.tolist() == pytest.approx((1 - frame.event_rate).tolist())


def test_measure_follows_formulas_and_codes():
    in_order, alone = (rulec.measure(rulec.parse(POLICY), OLD, alone=alone).set_index("rule_id") for alone in (0, 1))
    assert in_order.rows["low"] == alone.rows["low"] == OLD.bureau.between(0, 590).sum()
    assert in_order.event_rate["high"] == pytest.approx(is_bad(OLD[OLD.debt / OLD.income > 0.4]).mean())


def test_counts_give_the_page_of_the_repeated_rows(report):
    old, new = (rows[:150].assign(n=np.arange(150) % 5) for rows in (OLD, NEW))
    options = {"y_newer": "outcome", "group": "income"}
    grouped = report(POLICY, old, "outcome", X_newer=new, counts="n", **options)
    old, new = (rows.loc[rows.index.repeat(rows.n)] for rows in (old, new))
    assert grouped.rows == report(POLICY, old, "outcome", X_newer=new, **options).rows
    assert "Measured on 300 rows" in grouped.text


def test_a_grouped_table_that_was_learned_from_is_known_by_its_cases(report):
    rows = pd.DataFrame({"x": [0, 0, 1, 1], "y": list("abab"), "n": [90, 10, 20, 80]})
    program = rulec.learn(rows, "y", method="tree", counts="n")
    assert "All of the measured rows are also among those" in report(program, rows, "y").text


def test_groups_are_compared_on_each_decision(report):
    actions = rulec.predict(rulec.parse(POLICY), OLD[:400])["action"][OLD.grade[:400] == "A"]
    shares = report(POLICY, OLD[:400], "outcome", group="grade").row("groups", "A")[1]
    assert [cell.split()[0] for cell in shares] == [percent(actions == one) for one in ("decline", "refer", "accept")]


def test_a_code_that_shares_a_band_shows_its_own_reason(report):
    card = POLICY.replace("  no_file: if bureau in {-1} then -30\n", "").replace("590 or missing", "590 or in {-1}")
    assert "Reason for the code -1: No credit file" in report(card, OLD[:50], "outcome").row("rules", "low")[0][0]


def test_a_perfect_ranking_is_not_called_chance(report):
    page = report(POLICY, OLD[:200], np.where(points(OLD[:200]) < 560, "bad", "good"))
    assert page.row("risk", "AUC") == [["1.000"]]
    assert "better than chance" not in page.text


def test_the_average_class_takes_in_the_small_ones(report):
    rules = 'rules 1\nfeature x number\ntarget y class "a", "b", "c"\nlist main\n default: else "a"\n'
    page = report(rules, pd.DataFrame({"x": range(24)}), list("a" * 20 + "bbcc"))
    assert "Share found of the average class 33.3%" in page.text


def test_terms_without_a_list(report):
    richer = NEW.assign(income=NEW.income + 500)
    page = report(ADDITIVE, OLD, "outcome", X_newer=richer, y_newer="outcome")
    assert "An additive model of 2 terms" in page.text
    assert page.row("rules", "income Reason: Low income") == [["+0.0005", "3,000", "counts as 2,500"]]
    assert f"moves the mean score by +{0.0005 * (richer.income.mean() - OLD.income.mean()):.3f}" in page.text
    assert f"its mean rose from {OLD.income.mean():,.0f} to {richer.income.mean():,.0f}" in page.text
    risk = rulec.parse(ADDITIVE).predict_proba(OLD)[:, 0]
    lines = page.rows["cutoffs"][2:]
    assert len(lines) > 30 and sum(line[0] == "risk above 50% present cut-off" for line in lines) == 1
    for title, rows, *_ in (line for line in lines if "or more" in line[0]):
        assert rows == f"{(risk >= float(title.split()[2][:-1]) / 100).sum():,}"
    assert rulec.measure(rulec.parse(ADDITIVE), OLD).empty
    assert rulec.evaluate(rulec.parse(ADDITIVE), OLD).auc == pytest.approx(roc_auc_score(is_bad(OLD), risk))


def test_compare_on_a_raw_table():
    options = {"derive": {"age": "years(born, applied)"}, "split_by": "applied", "methods": ["tree"]}
    frame = rulec.compare(OLD[:300], "outcome", **options)
    assert frame.attrs["splits"] == 1 and frame["auc"].notna().all()


@pytest.mark.parametrize("outcomes", [OLD.outcome, is_bad(OLD).astype(int)])
def test_a_card_with_no_scale_is_not_held_against_classes(report, outcomes):
    head, _, lists = POLICY.partition("decide")[0].partition('  odds 50 at 600 double 20\n  flag "bad" below 560\n')
    card = rulec.parse(head.replace('class "bad", "good"', "number") + lists)
    for measuring in (report, rulec.evaluate, rulec.measure):
        with pytest.raises(rulec.RulecError, match=r"no scale.*refresh"):
            measuring(card, OLD, outcomes)
    assert "bureau is the code -1 (No credit file) rose" in report(card, OLD, X_newer=NEW).text

"""What a model risk committee looks for: ranking, groups, drift, and what the figures rest on."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import rulec
from rulec.analysis.staleness import with_measured
from rulec.report.page import report_html
from rulec.tables.files import Dataset
from rulec.tables.frames import declared_table
from rulec.tables.labels import labels_for
from rulec.verification.verdicts import Verdict
from rulec_runtime.ir import Rates
from tests.report.support import AGES, LIST, Page, X, Y
from tests.samples import CARD


def test_ranking_and_gains_speak_of_the_rare_class(report):
    model = LogisticRegression().fit(X[["age"]], Y)
    page = report(LIST, X, Y, model=model, cutoff=0.7)
    [[rules, of_model]] = page.row("risk", "AUC")
    assert rules.startswith(f"{roc_auc_score(Y == 'bad', AGES <= 19):.3f} ")
    assert of_model.startswith(f"{roc_auc_score(Y == 'bad', -AGES):.3f} ")
    assert page.row("risk", "KS")[0][0].startswith("0.533")
    assert page.row("risk", "99.0%") == [["20", "99.0%", "75.0% 53% to 89%", "20.0%", "60.0%", "3.00"]]
    assert "cut-off of 0.7: it says good" in page.text
    assert report(LIST, X, Y, positive_class="good").row("risk", "90.0%")[0][0] == "80"


def test_groups_of_a_column_that_no_rule_tests(report):
    sex = np.where((AGES < 16) | (AGES >= 76), "f", "m")
    page = report(LIST, X.assign(sex=sex), Y, group="sex")
    figures = [cell.split()[0] for cell in page.row("groups", "f")[0]]
    assert figures == ["40", "40.0%", "6.00", "12.5%", "0.0%", "17.2%", "45.6%", "27.5%"]
    sentence = "The share flagged is 40.0% where sex is “f”, which is 6.00 times the 6.7% where sex is “m”."
    assert page.text.count(sentence) == 2
    assert page.row("groups", "m")[0][2] == "reference"


def test_a_ratio_reads_as_the_table_has_it_when_the_largest_group_is_flagged_most(report):
    page = report(LIST, X, Y, group=np.where(AGES % 10 < 1, "yes", np.where(AGES < 70, "no", "yes")))
    assert "5.4% where group is “yes”, which is 0.19 times the 28.6% where group is “no”." in page.text
    assert page.row("groups", "yes")[0][2].startswith("0.19 ")


def test_what_comes_from_few_rows_is_withheld(report):
    ward = np.where(AGES == 7, "Jane Doe", np.where(AGES % 2, "east", "west"))
    rules = LIST.replace("200 < age <= 300", "20 < age <= 23")
    page = report(rules, X, Y, group=ward, X_newer=X.assign(home=np.where(AGES < 3, "Elm Street 4", "rent")))
    assert [row[0] for row in page.rows["groups"][2:]] == ["east", "west"]
    assert "1 group of group has fewer than 10 rows, too few to judge. Its name and figures are withheld" in page.text
    assert "Jane" not in page.text and "Elm Street" not in page.text
    assert "not seen before in 3 rows (3.0%). A value that fewer than 10 rows have is withheld." in page.text
    assert page.row("rules", "never")[0][4:] == ["3 3.0% few rows", "–"]
    assert [row[1] for row in page.rows["risk"][-2:]] == ["20", "80"]

    pooled = report(LIST, X, Y, group=[f"p{age:.0f}" if age < 12 else "most" for age in AGES])
    assert [row[:2] for row in pooled.rows["groups"][2:]] == [["most", "88"], ["(12 small groups)", "12"]]
    counted = report(LIST, X, Y, group=ward, counts=np.full(100, 10))
    assert counted.row("groups", "Jane Doe")


def test_files_with_groups_and_rows_that_have_no_outcome_yet(report, tmp_path):
    X.assign(risk=Y.mask(AGES >= 90), size=np.where(AGES < 20, np.nan, AGES)).to_csv(tmp_path / "a.csv", index=False)
    X[:40].assign(risk=Y[:40].mask(AGES[:40] < 20)).to_csv(tmp_path / "b.csv", index=False)
    page = report(LIST, tmp_path / "a.csv", X_newer=tmp_path / "b.csv", group="size")
    assert [row[:2] for row in page.rows["groups"][2:]] == [
        [name, "20"] for name in ("up to 39", "above 39, up to 59", "above 59, up to 79", "above 79", "(missing)")
    ]
    assert "Of these, 10 have no value of risk yet" in page.text
    assert "Of these, 20 have no value of risk yet" in page.text
    assert page.row("quality", "All classes")[0][0] == "90"
    assert page.row("drift", "young")[0][1:] == ["20", "20.0%", "50.0%", "▲ +30.0", "75.0%", "–", "–", "+21.4"]
    assert page.row("drift", "Actual rate of bad")[0][:2] == ["27.8%", "50.0%"]
    assert f"(PSI) of the rules is {0.3 * np.log(2.5) - 0.3 * np.log(5 / 8):.3f}: the change is large" in page.text
    assert "share predicted as bad rose from 20.0% to 50.0%" in page.text


def test_a_respelled_and_a_blank_column_are_named(report):
    page = report(LIST, X, Y, X_newer=X.assign(home="RENT", age=np.nan))
    assert "column home has a category not seen before in 100 rows (100.0%): RENT. It differs" in page.text
    assert "column age is blank in 100.0% of the rows, up from 0.0%" in page.text
    assert page.row("drift", "home")[0][1] == "large new categories"


def test_weights_count_in_every_rate(report):
    page = report(LIST, X.assign(w=np.where(Y == "bad", 3, 1)), Y, weights="w")
    assert "weighted by w" in page.text
    assert page.row("quality", "All classes")[0][1].startswith(f"{(45 + 70) / 150:.1%}")
    assert page.row("rules", "young")[0][4] == "20 33.3%"
    assert page.row("rules", "young")[0][5].startswith("90.0%")


def test_how_the_file_was_made_and_what_was_edited(report):
    made = (("method", ("refine",)), ("rows", (12000,)), ("weights", ("w",)), ("ban", ("sex", "race")))
    program = with_measured(replace(rulec.parse(LIST), made=made, rates=Rates.MODEL))
    with pytest.warns(rulec.RulecWarning, match="which these rows lack"):
        page = report(program, X, Y)
    assert page.rows["made"] == [
        ["Method", "refine"],
        ["Rows learned from", "12,000"],
        ["Case weights", "w"],
        ["Banned", "sex, race"],
    ]
    assert "mean probability of the model" in page.text
    assert "each row here counts once" in page.text
    assert "outside the interval" not in page.text
    assert "weighted by w" in report(program, X.assign(w=2), Y).text
    with pytest.warns(rulec.RulecWarning, match="stale"):
        page = report(rulec.dumps(program).replace("<= 300", "<= 400"), X.assign(w=1), Y)
    assert "out of date for never and default" in page.text
    assert page.row("rules", "never")[0][2] == "5 stale"


def test_costs_read_as_mistakes_and_excuse_a_low_accuracy(report):
    made = (("costs", (0, 5, 1, 0)), ("class_weight", ("bad", 2)), ("refreshed_rows", (1200,)))
    page = report(replace(rulec.parse(LIST), made=made), X, Y[::-1].to_numpy())
    assert [row[1] for row in page.rows["made"]] == [
        "5 for taking bad for good; 1 for any other mistake",
        "bad=2",
        "1,200",
    ]
    assert "When refreshed" in page.text and "Share of all rows flagged 20.0%" in page.text
    assert "By accuracy" not in page.text and "do not clearly rank better than chance" in page.text


def test_the_table_that_the_rules_were_learned_from_is_recognised(report):
    rows = X.assign(age=AGES / 2)  # the whole numbers in order would be taken for an id
    program = rulec.learn(rows, Y, method="tree", holdout=0.2)
    assert "80 of the measured rows are also among those" in report(program, rows, Y).text
    assert "also among those" not in report(program, X.assign(age=AGES + 0.5), Y).text


def test_a_card_is_shown_as_a_card(report):
    page = report(CARD, X.assign(income=AGES * 100, housing="rent"), Y, X_newer=X.assign(income=0, housing="own"))
    [low] = page.row("rules", "low")
    assert low[:4] == ["income is at most 1200 Reason: Low income", "−35", "13 13.0%", "61.5% 36% to 82%"]
    assert low[4:] == [f"−{np.log((8 / 25) / (5 / 75)):.3f}", f"{(8 / 25 - 5 / 75) * np.log((8 / 25) / (5 / 75)):.3f}"]
    assert "furthest below the list’s best band" in page.text
    assert page.row("rules", "560") == [[f"{1 / 13.5:.1%}", "good"]]
    assert [page.row("rules", points)[0][1] for points in ("505", "525", "530 present cut-off", "570")] == [
        "bad"
    ] * 2 + ["good"] * 2
    assert [row[1] for row in page.rows["risk"][-4:]] == ["505", "530", "560", "570"]
    assert "(PSI) of the points" in page.text


def test_each_band_of_a_card_is_measured_for_the_flagged_class():
    frame = rulec.measure(rulec.parse(CARD), X.assign(income=AGES * 100, housing="rent"), Y)
    assert set(frame["prediction"]) == {"bad"}
    assert frame["points"].tolist() == [-35, -10, 0, -20, 0, 10, 0]
    assert frame["confidence"][:3].tolist() == frame["event_rate"][:3].tolist() == pytest.approx([8 / 13, 1, 4 / 74])
    woe = [np.log((5 / 75) / (8 / 25)), 0, np.log((70 / 75) / (4 / 25))]
    assert frame["woe"][:3].tolist() == pytest.approx(woe)
    assert frame["iv"][:3].tolist() == pytest.approx([(5 / 75 - 8 / 25) * woe[0], 0, (70 / 75 - 4 / 25) * woe[2]])


def test_training_rows_are_not_called_held_out():
    program = rulec.parse(LIST)
    rows = Dataset(declared_table(X, program.inputs), labels_for(program.target, Y))
    verdicts = [Verdict("sqlite", "SQLite", 120), Verdict("mysql", "MariaDB", 110)]
    page = Page(report_html(program, rows, learned_from=rows.table, held_out_by_rulec=True, verdicts=verdicts))
    assert "All of the measured rows are also among those" in page.text
    assert "not learned from" not in page.text
    assert "cannot store an infinity" in page.text


@pytest.mark.heavy
def test_a_forest_that_rulec_trained_is_not_the_source_model(tmp_path):
    rulec.build(X, Y, tmp_path, to=["sqlite"], method="stel", test=(X, Y))
    page = Page((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert "that rulec trained on the same rows" in page.text
    assert not any(words in page.text for words in ("Source model", "Fidelity", "not learned from"))

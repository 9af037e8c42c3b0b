import joblib
import matplotlib
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import rulec
from rulec.evaluation.intervals import share
from rulec.report.page import report_html
from rulec.report.wording import change_words, interval_words, outcome_words, percent
from rulec.verification.verdicts import Verdict
from tests.report.support import AGES, HEAD, LIST, Page, X, Y

VOTE = (
    HEAD
    + """vote main ties "good", "bad"
  young: if age < 20 then "bad"
  teen: if 10 <= age < 30 then "good"
  default: else "good"
"""
)
NUMBERS = "rules 1\nfeature age number\ntarget risk number\nlist main\n low: if age < 50 then 1\n default: else 10\n"


def test_rounding_never_claims_all_or_none():
    assert [percent(value) for value in (0, 0.0001, 0.9999, 1)] == ["0.0%", "<0.1%", ">99.9%", "100.0%"]


def test_figures_read_as_they_should():
    assert interval_words(share(98_000, 100_000), percent) == "97.9% to 98.1%"
    assert [change_words(step, percent) for step in (-0.0001, -0.001, 0.2)] == ["0.0", "−0.1", "+20.0"]
    assert [outcome_words(value) for value in (452600.0, 1234.5, 2024)] == ["452,600", "1,234.5", "2024"]


def test_a_list_beside_its_model(report):
    model = DecisionTreeClassifier().fit(X[["age"]], (Y == "good").astype(int))
    with pytest.warns(rulec.RulecWarning, match="numbers its classes"):
        page = report(LIST, X, Y, model=model)
    words = "age is at most 19 and home is “rent”, or is missing Reason: Little history"
    assert page.row("rules", "young") == [
        [words, "bad", "50", "99.0%", "20 20.0%", "75.0% 53% to 89% differs", "75.0% 53% to 89%"]
    ]
    assert page.row("rules", "never")[0][0] == "age is above 200 and at most 300 and home is neither “own” nor “boat”"
    assert page.row("quality", "All classes") == [
        ["100", "85.0% 77% to 91%", "100.0% 96% to 100%", "75.0%", "–", "100", "85.0% 77% to 91%"]
    ]
    assert page.row("quality", "bad") == [
        ["25", "60.0% 41% to 77%", "100.0% 87% to 100%", "0.0%", "75.0% 53% to 89%", "25", "60.0% 41% to 77%"],
        ["15", "10"],
        ["15", "10"],
    ]
    assert "Rows of bad found 60.0% 41% to 77% Source model 100.0%" in page.text
    assert page.row("features", "age") == [["number", "2", "20%", "0.0%"]]
    assert "tested by no rule: spare." in page.text
    assert "No row here reaches never" in page.text
    assert "outside the interval of the actual rate for young." in page.text
    assert page.tags.count("svg") == 3


def test_newer_data(report):
    newer = pd.DataFrame({"age": [1.0] * 60 + [70.0] * 40, "home": "rent"})
    page = report(LIST, X, Y, X_newer=newer, y_newer=["good"] * 100)
    assert page.row("drift", "young")[0][1:] == ["60", "20.0%", "60.0%", "▲ +40.0", "75.0%", "0.0%", "▼ −75.0", "+28.5"]
    assert page.row("drift", "never")[0][1:] == ["0", "0.0%", "0.0%", "0.0", "–", "–", "–", "0.0"]
    [default] = report(LIST, X, Y, X_newer=newer).row("drift", "default")
    assert default == ["otherwise", "40", "80.0%", "40.0%", "▼ −40.0", "+7.1"]


@pytest.mark.filterwarnings("ignore:the model has no column names")
def test_a_regression_on_a_bare_array(report):
    actual = np.where(AGES < 50, 4.0, 6.0)
    page = report(NUMBERS, AGES[:, None], actual, model=DecisionTreeRegressor().fit(AGES[:, None], actual))
    assert page.row("rules", "low") == [["age is below 50", "1", "50 50.0%", "4 differs", "3", "3"]]
    [errors] = page.row("quality", "Root mean squared error (RMSE)")
    assert [cell.split()[0] for cell in errors] == ["3.536", "0", "1", "3.536"]
    assert "no better than always guessing the mean" in page.text
    assert "actual minus predicted" in page.text
    assert "predict less well than the source model: their error (RMSE) is 3.536, against 0" in page.text
    assert "The prediction lies outside the interval of the actual mean for low and default." in page.text


def test_a_regression_is_warned_of_bias_and_uneven_groups(report):
    page = report(NUMBERS, X, np.where(AGES < 50, 2.0, 12.0), group=np.where(AGES < 40, "a", "b"))
    assert "The mean prediction is 5.5, but the actual mean is 7." in page.text
    assert "The mean prediction is 1 where group is “a”, which is 0.12 times the 8.5 where group is “b”." in page.text
    assert page.row("groups", "a")[0][2].endswith("uneven")


def test_many_classes_lead_with_the_commonest_and_have_no_event(report):
    text = 'rules 1\nfeature age number\ntarget y class "rare", "some", "most"\nlist main\n'
    text += 'a: if age < 10 then "rare"\nb: if age < 20 then "some"\ndefault: else "most"\n'
    y = np.where(AGES < 10, "rare", np.where(AGES < 40, "some", "most"))
    page = report(text, X, y, X_newer=X, y_newer=y, group=AGES % 2)
    assert [row[0] for row in page.rows["quality"][2:6]] == ["All classes", "most", "some", "rare"]
    assert "Share found of the average class 77.8%" in page.text
    assert not any(words in page.text for words in ("Rows of rare", "as rare", "flagged"))
    assert "Rows of rare found 100.0%" in report(text, X, y, positive_class="rare").text


def test_of_two_common_classes_the_event_goes_by_its_name(report):
    y = np.where(AGES < 52, "bad", "good")
    assert "The event is bad" in report(VOTE, X, y).text
    assert set(rulec.measure(rulec.parse(VOTE), X, y)["event"]) == {"bad"}


def test_a_test_on_an_empty_set(report):
    page = report(LIST.replace('{"own", "boat"}', "{}"), X, Y)
    assert page.row("rules", "never")[0][0].endswith("and home has any value")


def test_a_bare_yes_is_given_its_column(report):
    page = report(LIST.replace("bad", "yes").replace("good", "no"), X, Y.map({"bad": "yes", "good": "no"}))
    assert "Rows of risk = yes found" in page.text


def test_a_vote_counts_every_rule_that_holds(report):
    page = report(VOTE, X, Y, X_newer=X)
    assert [page.row("rules", name)[0][2] for name in ("young", "teen", "default")] == [
        "20 20.0%",
        "20 20.0%",
        "70 70.0%",
    ]
    assert page.row("quality", "bad")[1] == ["5", "20"]


def test_a_large_vote_shows_its_busiest_rules(report):
    voters = "".join(f'v{age}: if age < {age} then "bad"\n' for age in range(-150, 100))
    page = report(f'{HEAD}vote main ties "good", "bad"\n{voters}default: else "good"\n'.replace("v-", "w"), X, Y)
    assert "Shown are 200 of the 250 rules" in page.text
    assert page.row("rules", "v99")
    assert not page.row("rules", "w1")


def test_a_sum_is_summarised(report):
    program = rulec.from_model(RandomForestClassifier(3, bootstrap=False).fit(X[["age"]], Y))
    page = report(program, X, Y, X_newer=X[:50], y_newer=Y[:50])
    assert page.row("quality", "All classes")[0][1].startswith("100.0%")
    assert page.row("drift", "predicted bad")[0][:3] == ["25", "25.0%", "50.0%"]


def test_a_long_list_of_many_classes(report):
    rules = "".join(f"r{age}: if age <= {age} then {age}\n" for age in range(60))
    classes = ", ".join(map(str, range(61)))
    text = f"rules 1\nfeature age number\ntarget risk class {classes}\nlist main\n{rules}default: else 60\n"
    page = report(text, X, [*range(60), *[7] * 40])
    assert page.row("rules", "r59")
    assert ["7", "60", "40"] in page.rows["quality"]
    assert "rows still undecided" in page.text


def test_no_actual_values_and_no_rules(report):
    page = report(HEAD + 'list main\n default: else "good"\n', X)
    assert page.row("rules", "default") == [["no rule above holds", "good", "100 100.0%"]]
    assert "quality" not in page.rows


def test_no_held_out_rows_and_a_failed_engine():
    page = Page(report_html(rulec.parse(LIST), None, verdicts=[Verdict("java", "Java 17", failure="no class")]))
    assert page.row("rules", "young")[0][1:] == ["bad", "50", "99.0%"]
    assert "failed its verification for java" in page.text


def test_users_text_stays_text_and_nothing_is_fetched(report):
    odd = "</svg><script>$\\\\x{$ & 纷"
    page = report(
        LIST.replace("bad", odd).replace("Little", odd).replace("home", f"`{odd}`"),
        {"age": [1], odd.replace("\\\\", "\\"): ["rent"]},
        ["good"],
    )
    assert "young → </svg><scri…" in page.text
    assert "It predicts </svg><script>$\\x{$ & 纷 or good" in page.text
    assert not {"script", "link", "img"} & set(page.tags)
    assert all(value.startswith("#") for name, value in page.attributes if name.endswith(("href", "src")))
    ids = [value for name, value in page.attributes if name == "id"]
    assert len(ids) == len(set(ids))


def test_the_same_bytes_whatever_the_plot_settings(tmp_path):
    rulec.write_report(rulec.parse(NUMBERS), tmp_path / "a.html", X, AGES)
    with matplotlib.rc_context({"font.size": 30, "axes.facecolor": "red"}):
        rulec.write_report(rulec.parse(NUMBERS), tmp_path / "b.html", X, AGES)
    assert (tmp_path / "a.html").read_bytes() == (tmp_path / "b.html").read_bytes()


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        ((X[:0], Y[:0]), {}, "no rows"),
        ((X, Y[:5]), {}, "the target has 5"),
        ((X, ["ugly"] * 100), {}, "not among the classes"),
        ((X, Y), {"verify": ["cobol"]}, "must be one of"),
        ((X, Y), {"group": "hme"}, "did you mean 'home'"),
        ((X, Y), {"group": ["a"]}, "but group has 1"),
        ((X, Y), {"positive_class": "ugly"}, "not a class"),
        ((X, Y), {"X_newer": X[["age"]]}, "X_newer: .*home"),
        ((X, Y), {"X_newer": X, "weights": AGES}, "need a column of weights"),
        ((X, Y), {"date": "age"}, "must name a column of dates"),
        ((X, Y), {"date": "when"}, "when"),
        ((X.assign(when="soon"), Y), {"date": "when"}, "soon"),
        ((X.assign(when=None), Y), {"date": "when"}, "no dates"),
        ((X, Y), {"period": "month"}, "needs a column of dates"),
        ((X, Y), {"date": "when", "period": "week"}, "month, quarter, year"),
        ((X, Y), {"cutoff": 0.3}, "no model is given"),
        ((X, Y), {"model": DecisionTreeRegressor().fit(X[["age"]], AGES)}, "the right model"),
    ],
)
def test_bad_input(report, data, options, cause):
    with pytest.raises(rulec.RulecError, match=cause):
        report(LIST, *data, **options)


def test_the_command(cli, tmp_path):
    rules, data, newer, model = (tmp_path / name for name in ("m.rules", "data.csv", "newer.csv", "m.joblib"))
    rules.write_text(LIST)
    X.assign(outcome=Y).to_csv(data, index=False)
    X[:10].to_csv(newer, index=False)
    joblib.dump(DecisionTreeClassifier().fit(X[["age"]], Y), model)
    flags = ["--data", data, "--target", "Outcome", "--newer", newer, "--model", model, "--to", "sqlite"]
    finished = cli("report", rules, *flags, "-o", tmp_path / "page.html")
    assert (finished.status, finished.out) == (0, "")
    assert "newer.csv has no column 'Outcome'" in finished.err
    page = Page((tmp_path / "page.html").read_text(encoding="utf-8"))
    assert page.row("quality", "All classes")[0][1:3] == ["85.0% 77% to 91%", "100.0% 96% to 100%"]
    assert page.row("drift", "young")[0][1:4] == ["10", "20.0%", "100.0%"]
    [[engine, result]] = page.row("verification", "sqlite")
    assert engine.startswith("SQLite")
    assert int(result.split()[2]) > 100
    assert cli("check", rules).out.split()[-1] in page.text
    assert cli("report", rules, "--data", data, "--target", "absent").status == 2
    assert cli("report", rules, "--data", data, "-o", data).status == 2


def test_a_program_is_a_table_in_a_notebook():
    page = Page(f'<section id="cell">{rulec.parse(LIST.replace("Little", "<b>Little"))._repr_html_()}</section>')
    condition = 'age <= 19 and (home in {"rent"} or missing)'
    assert page.row("cell", "young") == [[condition, "bad", "<b>Little history", "50", "0.990", "0.010"]]
    assert page.row("cell", "default")[0][:2] == ["otherwise", "good"]

"""Tables of bins, as other tools save them and as people type them."""

import math

import numpy as np
import pandas as pd
import pytest

from rulec import RulecError
from rulec.spreadsheets.options import BinOptions
from rulec.spreadsheets.reading import is_card_table, read_card
from rulec_runtime.batch import evaluate

pytestmark = pytest.mark.filterwarnings("ignore::rulec.RulecWarning")

SCORECARDPY = """,variable,bin,points
0,basepoints,,400.0
1,age,-9,-7.0
2,age,"[-inf,26.0)%,%missing",-20.0
3,age,"[26.0,inf)",-0.0
4,home,"own%,%0-10",5.0
5,home,"rent, shared",-3.0
"""
TOAD = """,name,value,score
0,age,[-inf ~ 26),10.25
1,age,[26 ~ inf),20.5
2,home,"own,free",7.0
3,home,rent,3.0
4,home,nan,5.0
"""
OPTBINNING = """,Variable,Bin,Count,Event rate,Points
0,age,"(-inf, 25.50)",10,0.1,1.5
1,age,"[25.50, inf)",30,0.5,4.5
2,age,Special,0,0,2
3,age,Missing,0,0,2
0,home,['own' 'for free'],20,0.2,1
1,home,"<ArrowStringArray>
['rent', 'it's mine']
Length: 1, dtype: str",20,0.4,3
2,home,Special,0,0,2
3,home,Missing,0,0,2.25
"""


@pytest.fixture
def read(tmp_path):
    def card(text, rows=None, **options):
        (tmp_path / "card.csv").write_text(text, encoding="utf-8")
        assert is_card_table(tmp_path / "card.csv")
        return read_card(tmp_path / "card.csv", rows, options=BinOptions(**options))

    return card


def plain(*bins):
    """A table in which the bins have 1, 2, 3 points and so on."""
    return pd.DataFrame({"variable": "x", "bin": bins, "points": range(1, len(bins) + 1)}).to_csv(index=False)


@pytest.mark.parametrize(
    ("text", "points"),
    [(SCORECARDPY, [385, 397, 380, 393]), (TOAD, [17.25, 23.5, 15.25, 13.25]), (OPTBINNING, [2.5, 6.75, 4.25, 4.5])],
)
def test_each_tool_is_read_as_it_scores(read, text, points):
    rows = {"age": [25, 26, math.nan, -9], "home": ["own", "rent, shared", None, "it's mine"]}
    assert read(text).predict(pd.DataFrame(rows)).tolist() == points


def test_rates_show_that_more_points_mean_more_risk(read):
    assert read(OPTBINNING).card.rising
    assert not read(TOAD).card.rising
    assert read(TOAD, more_points="riskier").card.rising


@pytest.mark.parametrize(
    ("bins", "options", "points"),
    [
        (("<= 25", "25-40", "over 40"), {}, [1, 1, 2, 2, 3, 0]),
        (("x < 25", "25 <= x < 40", "40+", "Missing"), {}, [1, 2, 2, 3, 3, 4]),
        (("(-inf, 25] or missing", "> 25 and < 40", "≥ 40"), {}, [1, 1, 2, 3, 3, 1]),
        (("0-25", "25-40", "40+"), {"closed": "left", "gaps": "above"}, [1, 2, 2, 3, 3, 0]),
        (("0-25", "25-40", "40+"), {"closed": "right", "gaps": "zero"}, [0, 1, 2, 2, 3, 0]),
        (("up to 25", "26 to 40", "41 or more"), {"gaps": "below"}, [1, 1, 1, 2, 3, 0]),
        (("up to 25", "26 to 40", "41 or more"), {"gaps": "above"}, [1, 1, 2, 2, 3, 0]),
        (("25-40", "else"), {}, [2, 1, 1, 1, 2, 2]),
        (("-1", "< $1,000", "$1,000+"), {}, [1, 2, 2, 2, 2, 0]),
    ],
)
def test_bins_as_people_write_them(read, bins, options, points):
    assert read(plain(*bins), **options).predict({"x": [-1, 25, 25.5, 40, 41, math.nan]}).tolist() == points


@pytest.mark.parametrize(
    ("bins", "values", "points"),
    [
        (("own, free", "rent|other", "missing"), ["free", "other", None, "new"], [1, 2, 3, 0]),
        (("1,3,4", "2"), [3, 2, 5], [1, 2, 0]),
        (('"0-10"', '{"10-20", "a, b"}'), ["0-10", "a, b"], [1, 2]),
        (("< 100 DM", "no savings"), ["no savings", "< 100 DM"], [2, 1]),
        (("True", "False"), [False, True], [2, 1]),
    ],
)
def test_categories_as_people_write_them(read, bins, values, points):
    assert read(plain(*bins)).predict({"x": values}).tolist() == points


@pytest.mark.parametrize(
    ("bins", "message"),
    [
        (("< 18", "18-25", "25+"), r"(?s)--closed left.*cells B3 '18-25' and B4 '25\+'"),
        (("<= 25", ">= 25"), "share an end"),
        (("< 25", "> 25"), "(?s)lie in no bin.*cells B2 '< 25' and B3 '> 25': 25"),
        (("18-25", "> 25"), "cell B2 '18-25': below 18"),
        (("< 30", ">= 25"), "(?s)overlap.*cells B2 '< 30' and B3 '>= 25'"),
        (("a, b", "b"), "both hold 'b'"),
        (("(-inf, 1.272e+04]", "(1.272e+04, inf]"), "cell B2 .*: 12720 may be off by 5"),
        (("< 5", "2024-10-05 00:00:00", "> 10"), "(?s)neither plainly.*cell B3"),
        (("< 25 years", "25+ years"), "neither plainly"),
        (("yes, in own name", "no"), "(?s)comma.*cell B2"),
        (("A_LONG_NA...", "B"), "(?s)cut short.*cell B2"),
        (("< 5", ""), "cell B3: write the bin"),
    ],
)
def test_what_is_open_is_named_with_its_cell(read, bins, message):
    with pytest.raises(RulecError, match=message):
        read(plain(*bins))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("variable,bin,points\nbase,,\nx,a,1\n", "cell C2: this must be a number"),
        ("variable,bin,points\nhome,a,1\nHome,b,2\n", "cell A3: spell the variable 'home' alike"),
        ("variable,bin,woe\nhome,a,1\n", "no column 'points'"),
        ("variable;bin;points\nhome;a;1,250\n", "may be 1250 or 1.25; give --decimal"),
    ],
)
def test_a_slip_is_not_read_as_something_else(read, text, message):
    with pytest.raises(RulecError, match=message):
        read(text)


def test_rows_settle_what_they_can(read):
    assert read(plain("<= 25", ">= 26"), {"x": [20, 30, 31]}).predict({"x": [25, 26]}).tolist() == [1, 2]
    for bins, values in ((("<= 25", ">= 27"), [20, 30]), (("<= 25", ">= 26"), [20.5, 30])):
        with pytest.raises(RulecError, match="lie in no bin"):
            read(plain(*bins), {"x": values})
    rows = {"x": ["yes, in own name", "no", "0-5"]}
    assert read(plain("yes, in own name, no", "0-5"), rows).predict(rows).tolist() == [1, 1, 2]


def test_rounded_edges_and_unnamed_codes_must_be_settled(read):
    text = OPTBINNING.replace("25.50", "25.13").replace("age,Special,0", "age,Special,4")
    with pytest.raises(RulecError, match=r"(?s)which codes.*cell C4.*rounded in print.*cell C2"):
        read(text)
    card = read(text.replace("age,Special", "age,Special: -9"), as_printed=True)
    assert card.predict({"age": [25.12, 25.13, -9], "home": ["own"] * 3}).tolist() == [2.5, 5.5, 3]


def test_a_title_a_base_and_two_columns_of_ends(read):
    text = "Card of 2024;;;\nVariable;From;To;Score\nIntercept;;;100\nage;;24;1,5\n;25;;2,5\nsex;f;f;3\n"
    assert read(text, gaps="below").predict({"age": [24, 25], "sex": ["f", "m"]}).tolist() == [104.5, 102.5]


@pytest.mark.heavy
@pytest.mark.parametrize("form", ["csv", "xlsx", "frame"])
def test_optbinnings_table_and_its_training_rows_give_its_scores(optbinning_card, tmp_path, form):
    peer, X = optbinning_card
    table = peer.table(style="detailed")
    table.loc[(table["Variable"] == "ratio") & (table["Bin"].astype(str) == "Special"), "Bin"] = "Special: -9"
    if form != "frame":
        (table.to_csv if form == "csv" else table.to_excel)(table := tmp_path / f"card.{form}")
    with pytest.raises(RulecError, match="rounded in print"):
        read_card(table)
    new = X.assign(home=X["home"].mask(X.index % 9 == 0, "unseen"))
    assert read_card(table, X).predict(new) == pytest.approx(peer.score(new), abs=1e-9)


@pytest.fixture(scope="module")
def optbinning_card():
    optbinning = pytest.importorskip("optbinning")
    from sklearn.linear_model import LogisticRegression

    random, size = np.random.default_rng(0), 1500
    X = pd.DataFrame(
        {
            "ratio": random.random(size),
            "age": random.integers(18, 80, size).astype(float),
            "home": random.choice(["own", "rent", "with parents, free", "it's other"], size),
        }
    )
    y = 3 * X["ratio"] - X["age"] / 30 + (X["home"] == "rent") + random.logistic(size=size) > 0
    X.loc[::11, "ratio"] = -9
    X.loc[::13, ["age", "home"]] = None
    codes = {"ratio": {"special_codes": [-9]}}
    binning = optbinning.BinningProcess(list(X), categorical_variables=["home"], binning_fit_params=codes)
    scale = {"pdo": 20, "odds": 50, "scorecard_points": 600}
    peer = optbinning.Scorecard(binning, LogisticRegression(), "pdo_odds", scale)
    return peer.fit(X, y, metric_special="empirical", metric_missing="empirical"), X


def test_rows_give_the_averages_that_reasons_count_from():
    bins = [("age", "< 25", -20), ("age", ">= 25", 0), ("home", "own, free", 10), ("home", "rent", 9)]
    rows = pd.DataFrame({"age": [20, 30, 40, 50], "home": ["rent", "own", "free", "boat"]})
    card = read_card(pd.DataFrame(bins, columns=["variable", "bin", "points"]), rows)
    assert [rule_list.average for rule_list in card.lists] == [-5, 7.25]
    assert evaluate(card, rows).card_reasons[0, :2].tolist() == ["age is under 25", None]

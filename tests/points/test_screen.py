import numpy as np
import pandas as pd
import pytest

import rulec
from tests.points.conftest import LOANS
from tests.points.support import drawn

BANDS = {"score": [600, 650, 700], "home": [["own", "other"], ["rent"]]}


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"score": rng.normal(680, 65, 3000).round() + 0.5, "noise": rng.random(3000)})
    X["home"], X["shop"] = (
        rng.choice(["own", "rent", "other"], 3000),
        [f"shop {at}" for at in rng.integers(0, 300, 3000)],
    )
    y = drawn(-2 - (X.score - 680) / 60 + 0.7 * (X.home == "rent"), rng)
    X.loc[:149, "score"], X.loc[150:299, "score"] = -1, np.nan
    return X, y


def test_columns_come_by_their_information_value(rows):
    found = rulec.screen(*rows, special={"score": [-1]}).set_index("column")
    assert list(found.index[:2]) == ["score", "home"] and found.loc[["noise", "shop"], "iv"].max() < 0.03
    assert found.loc["score", ["missing", "codes"]].tolist() == [0.05, "-1"]


def test_the_figures_of_given_bands_are_those_of_their_rows(rows):
    X, y = rows
    found = rulec.screen(X, y, bands=BANDS, special={"score": [-1]}, by_band=True).set_index("band")
    assert found.groupby("column")["rows"].sum().eq(3000).all()
    for band, inside in (("600 < score <= 650", X.score.between(600, 650)), ("score in {-1}", X.score == -1)):
        events, others = y[inside].sum() / y.sum(), (1 - y[inside]).sum() / (1 - y).sum()
        assert found.loc[band, ["woe", "iv"]].tolist() == pytest.approx(
            np.log(others / events) * np.array([1, others - events])
        )


@pytest.mark.heavy
def test_they_equal_optbinning_s(rows):
    optbinning = pytest.importorskip("optbinning")
    X, y = rows
    ours = rulec.screen(X, y, bands=BANDS, special={"score": [-1]}, by_band=True).query("column == 'score'")
    fixed = {"user_splits": BANDS["score"], "user_splits_fixed": [True] * 3, "monotonic_trend": None}
    table = optbinning.OptimalBinning(special_codes=[-1], **fixed).fit(X.score, y).binning_table.build()
    assert ours["woe"].tolist() == pytest.approx(table["WoE"][:-1].tolist(), abs=1e-12)
    assert [*ours["iv"], ours["iv"].sum()] == pytest.approx(table["IV"].tolist(), abs=1e-12)


def test_counts_are_repeats_and_the_event_turns_the_sign(rows):
    X, y = (part[:600] for part in rows)
    counts = np.arange(600) % 3
    repeated = rulec.screen(X.loc[X.index.repeat(counts)], y.repeat(counts), bands=True)
    pd.testing.assert_frame_equal(rulec.screen(X, y, counts=counts, bands=True), repeated)
    signs = [rulec.screen(X[["home"]], y, bands=["home=rent"], by_band=True, positive_class=at)["woe"] for at in (0, 1)]
    assert signs[0].tolist() == pytest.approx((-signs[1]).tolist())


def test_a_column_that_restates_the_target_is_not_hidden(rows):
    X, y = rows
    with pytest.warns(rulec.RulecWarning, match="a large band of leak holds only one class"):
        assert rulec.screen(X[["noise"]].assign(leak=y), y).set_index("column").loc["leak", "gini"] == 1


def test_the_command_line(cli):
    finished = cli("screen", LOANS, "--target", "outcome", "--by-band", "--bands", "age=25,40")
    assert finished.status == 0 and "age,25 < age <= 40," in finished.out.replace('"', "")
    assert "two classes" in cli("screen", LOANS, "--target", "income").err

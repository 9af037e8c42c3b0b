"""Whatever shaped learning is in the file, and weights mean one thing."""

import re

import duckdb
import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook

import rulec
from rulec import RulecError, RulecWarning
from rulec.api.options import Request
from rulec.api.training import train

pytestmark = pytest.mark.filterwarnings("ignore::rulec.RulecWarning")
CARD = {"method": "points", "max_total_conditions": 4}


def loans(rows=600, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame({name: random.integers(1, 9, rows) for name in "abc"})
    return table.assign(bad=(random.random(rows) < 1 / (1 + np.exp(7 - table["a"] - table["b"] / 3))).astype(int))


def test_a_code_for_missing_holds_in_sql_scoring_and_retraining(tmp_path):
    table = loans().replace({"a": {8: -1}})  # the riskiest rows look like the safest
    table.to_csv(path := tmp_path / "t.csv", index=False)
    card = rulec.parse(rulec.dumps(rulec.learn(path, "bad", missing=-1, **CARD)))
    scored = rulec.predict(card, path)["prediction"]
    assert scored[table["a"] == -1].all()
    with duckdb.connect() as database:
        query = rulec.compile(card, "duckdb", table="loans")
        assert database.register("loans", table).sql(query).df()["prediction"].tolist() == scored.tolist()
    assert rulec.learn(path, start_from=card).variables["a"].missing_ranges == ((-1, -1),)


def test_a_decimal_mark_is_not_asked_for_twice(saved):
    path = saved("x;bad\n" + "1,200;0\n1,900;1\n" * 20)
    program = rulec.learn(path, "bad", decimal=".", method="tree")
    assert rulec.predict(program, saved("x;id\n1,200;a\n1,900;b\n", "new.csv"))["prediction"].tolist() == [0, 1]
    assert program.predict({"x": [1200, 1900]}).tolist() == [0, 1]


def test_percentages_read_alike_from_text_and_from_a_sheet(saved, tmp_path):
    program = rulec.learn(saved("rate,bad\n" + "8.3%,0\n18.3%,1\n" * 20), "bad", method="tree")
    book = Workbook()
    book.active.append(["rate"])
    for row, rate in enumerate([0.083, 0.183], 2):
        book.active.cell(row, 1, rate).number_format = "0.0%"
    book.save(tmp_path / "t.xlsx")
    assert rulec.predict(program, tmp_path / "t.xlsx")["prediction"].tolist() == [0, 1]
    with pytest.raises(RulecError, match="multiply them by 100"):
        rulec.predict(program, pd.DataFrame({"rate": [0.083, 0.183] * 20}))


def test_another_currency_is_refused(saved):
    program = rulec.learn(saved("debt,bad\n" + "$5,0\n$90,1\n" * 20), "bad", method="tree")
    assert rulec.predict(program, saved("debt\nUSD 90\n", "same.csv"))["prediction"].tolist() == [1]
    with pytest.raises(RulecError, match=r"is in €, but the rules are in \$"):
        rulec.predict(program, saved("debt\n€90\n", "other.csv"))


@pytest.mark.parametrize("option", ["ban", "ignore", "decreasing"])
def test_retraining_adds_to_what_is_recorded_unless_it_is_lifted(option):
    first = rulec.learn(loans(), "bad", **CARD, **{option: ["a"]})
    second = rulec.learn(loans(seed=1), start_from=first, **{option: ["c"]})
    assert dict(second.made)[option] == ("a", "c")
    assert "a" not in [feature.name for feature in second.tested]
    assert "a" in [feature.name for feature in rulec.learn(loans(), start_from=second, lift="a").tested]


def test_measuring_uses_the_recorded_weights():
    table = loans().assign(w=lambda table: np.where(table["bad"], 1, 9.5))
    card = rulec.learn(table, "bad", sample_weight="w", **CARD)
    recorded, given, none = (rulec.evaluate(card, table, sample_weight=name).log_loss for name in (None, "w", ""))
    assert recorded == given != none
    recorded, given, none = (str(rulec.measure(card, table, sample_weight=name)) for name in (None, "w", ""))
    assert recorded == given != none


def test_edited_rules_compile_only_once_they_are_refreshed_or_allowed():
    text = rulec.dumps(rulec.learn(loans(), "bad", method="tree", max_rules=1))
    edited = rulec.parse(re.sub(r"(a [<>]=?) \d", r"\1 1", text))
    with pytest.raises(RulecError, match="refresh"):
        rulec.compile(edited, "sqlite")
    assert rulec.compile(edited, "sqlite", allow_stale=True)
    assert rulec.compile(rulec.refresh(edited, loans()), "sqlite")


def test_the_scale_of_weights_does_not_matter():
    table = loans()
    weights = 1.0 + table["c"] % 3
    cards = [rulec.learn(table, "bad", sample_weight=weights * scale, **CARD) for scale in (1, 1 / 64, 1024)]
    assert cards[0] == cards[1] == cards[2]


def test_counts_stand_for_their_rows_and_whole_weights_point_to_them():
    table = loans(20_000).drop(columns="c")
    grouped = table.value_counts().reset_index()
    whole, counted = rulec.learn(table, "bad", **CARD), rulec.learn(grouped, "bad", counts="count", **CARD)
    assert sum(rule.rows for rule in counted.lists[0].all_rules) == len(table)
    assert rulec.evaluate(counted, table).log_loss == pytest.approx(rulec.evaluate(whole, table).log_loss, abs=0.01)
    with pytest.warns(RulecWarning, match="20,000 in all, give the column as --counts"):
        rulec.learn(grouped, "bad", sample_weight="count", **CARD)


def test_uneven_weights_do_not_rewrite_the_odds_of_an_unchanged_population():
    card = rulec.learn(loans(20_000), "bad", **CARD)
    random = np.random.default_rng(0)
    refreshed = (
        rulec.refresh(card, loans(2000, seed), sample_weight=random.lognormal(0, 1.5, 2000)) for seed in range(20)
    )
    assert sum(new.card != card.card for new in refreshed) <= 2


def test_the_base_rate_is_weighted():
    table = loans().assign(w=lambda table: np.where(table["bad"], 1, 20.5))
    rate = np.average(table["bad"], weights=table["w"])
    said = train(Request.of(table, "bad", sample_weight="w", test=table, **CARD)).summary()
    loss = float(re.search(r"log loss of the base rate +([\d.]+)", said)[1])
    assert loss == pytest.approx(-rate * np.log(rate) - (1 - rate) * np.log(1 - rate), abs=0.001)

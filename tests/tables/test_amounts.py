"""Amounts as finance exports write them are numbers, the same in learning and in scoring, or else refused."""

import pandas as pd
import pytest
from openpyxl import Workbook

import rulec
from rulec import RulecError, RulecWarning
from rulec.tables.files import read_declared
from rulec.tables.reading import Reading
from rulec_runtime.ir import Feature, Kind
from tests.tables.support import columns_of, read_columns

pytestmark = pytest.mark.filterwarnings("ignore::rulec.RulecWarning")


@pytest.fixture
def table(saved):
    def save(cells, separator=",", other="1"):
        return saved(f"x{separator}other\n" + "".join(f'"{cell}"{separator}{other}\n' for cell in cells))

    return save


def scored(path, **reading):
    return columns_of(read_declared(path, [Feature("x", Kind.NUMBER)], Reading(**reading)).table)["x"]


@pytest.mark.parametrize("separator", ",;")
@pytest.mark.parametrize(
    "numbers",
    [
        {"$67,349": 67349, "$5": 5, "NA": None},
        {"($1,200.50)": -1200.5, "-$3": -3, "$  (4.00)": -4, "0": 0},
        {"8.90%": 8.9, "12.125 %": 12.125, "0": 0},
        {"1,013.8": 1013.8, "2,000": 2000, "1.234": 1.234, "−7": -7},
        {"1.013,8": 1013.8, "2.000": 2000, "1,234": 1.234, "5,00-": -5},
        {"1 013,8": 1013.8, "2\u202f000": 2000, "1,5e3": 1500},
        {"CHF 1'013.80": 1013.8, "CHF 12,34,567": 1234567},
        {"$-": 0, "$ 1,200.00": 1200, "$  -": 0},
        {"-   €": 0, "1.200,00 €": 1200},
        {"R$ 1.013,80": 1013.8, "-R$ 5,00": -5},
        {"1 013,80 zł": 1013.8, "5 zł": 5},
        {"CAD 1,013.80": 1013.8, "CAD 5": 5},
        {"1.234.567 €": 1234567, "1.234 €": 1234},
    ],
    ids=lambda numbers: next(iter(numbers)),
)
def test_amounts(table, numbers, separator):
    path = table(numbers, separator)
    assert read_columns(path)["x"] == scored(path) == list(numbers.values())


def test_it_says_how_a_column_was_read(table):
    with pytest.warns(RulecWarning, match=r"'x' is read as numbers, such as '8.90%' as 8.9$"):
        scored(table(["0.00%", "8.90%"]))


def test_a_code_that_starts_like_a_currency_is_a_category(table):
    assert read_columns(table(["CAD1", "CAD2"]))["x"] == ["CAD1", "CAD2"]


@pytest.mark.parametrize(("cell", "separator"), [("67,349", ","), ("67.349", ";"), ("€67.349", ","), ("67,349 €", ";")])
def test_a_mark_that_nothing_settles_needs_the_flag(table, cell, separator):
    path = table([cell], separator)
    with pytest.raises(RulecError, match=r"row 2: .* give --decimal '\.' to read 67.*, or --decimal ',' to read 67"):
        scored(path)
    assert {*scored(path, decimal="."), *scored(path, decimal=",")} == {67349, 67.349}


def test_the_other_columns_settle_the_mark(table):
    assert scored(table(["67,349", "5"], ",", "0.5")) == scored(table(["67.349", "5"], ";", "0,5")) == [67349, 5]
    with pytest.raises(RulecError, match="until its mark is known"):
        scored(table(["67.349"], ",", '"0,5"'))


@pytest.mark.parametrize(
    ("first", "later", "cause"),
    [("8.9%", "0.089", "unit"), ("0.089", "8.9%", "unit"), ("$5", "£5", "unit"), ("1.013", "1.013,8", "decimal mark")],
)
def test_a_later_block_must_agree(table, small_blocks, first, later, cause):
    with pytest.raises(RulecError, match=f"row 252: .*{cause}"):
        scored(table([first] * 250 + [later] * 50, other="0.5"))


def test_a_column_keeps_its_own_mark_in_later_blocks(table, small_blocks):
    assert scored(table(["1.013,8"] + ["2.000"] * 60, other="0.5")) == [1013.8] + [2000] * 60


def test_text_in_parquet_is_read_as_in_csv_but_not_in_a_frame(tmp_path):
    frame = pd.DataFrame({"x": ["$1,200", "$30"]})
    frame.to_parquet(path := tmp_path / "table.parquet")
    assert read_columns(path)["x"] == scored(path) == [1200, 30]
    with pytest.raises(RulecError, match="give the path of its file"):
        rulec.learn(frame, [0, 1])


def test_a_percent_cell_is_its_stored_share(tmp_path):
    book = Workbook()
    book.active["A1"], book.active["A2"] = "x", 0.089
    book.active["A2"].number_format = "0.00%"
    book.save(path := tmp_path / "book.xlsx")
    with pytest.warns(RulecWarning, match="percent cells of 'x'"):
        assert scored(path) == [0.089]

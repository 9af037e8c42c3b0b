"""What columns mean, in files and in memory."""

import subprocess
import sys
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from rulec import RulecError, RulecWarning
from rulec.tables.files import read_declared, read_training
from rulec.tables.frames import as_table
from rulec.tables.reading import Reading
from rulec_runtime.ir import Feature, Kind, Target
from tests.tables.support import columns_of, kinds_of, read_columns

pytestmark = pytest.mark.filterwarnings("error::rulec.RulecWarning")

NUMBERS = [str(number * 1.5) for number in range(20)]


@pytest.fixture
def column(saved):
    """Saves cells as column x of a table."""
    return lambda cells: saved("x,other\n" + "".join(f'"{cell}",1\n' for cell in cells))


@pytest.mark.parametrize(
    "stray",
    ["?", "-", "unknown", "about 5", "#DIV/0!", "1,234", "1 23", "12 kg", "1,5", "5%", "(3", "2-", "１２", "1_0"],
)
def test_a_stray_among_numbers_is_reported(column, stray):
    cells = [*NUMBERS[:3], stray, *NUMBERS]
    with pytest.raises(RulecError, match=r"column 'x', row 5: .*is not a number.*--categorical") as refusal:
        read_columns(column(cells))
    assert repr(stray) in str(refusal.value)
    assert read_columns(column(cells), missing=(stray,))["x"][2:5] == [3.0, None, 0.0]
    assert read_columns(column(cells), categorical=["x"])["x"] == cells
    assert read_columns(column(cells), ignore=["X"]).keys() == {"other"}


@pytest.mark.parametrize(
    "cells",
    [
        [f"{number} kg" for number in NUMBERS],
        ["1,200", "13,500"] * 10,
        ["$5", "€10"] * 10,
        ["1", "2", "?", "?", "?"] * 4,
        [*NUMBERS, *["not asked"] * 40],
    ],
)
def test_numbers_that_are_spoiled_throughout_are_reported(column, cells):
    with pytest.raises(RulecError, match="is not a number"):
        read_columns(column(cells))


@pytest.mark.parametrize("cells", [["2", "4", "more"] * 5, ["1st", "2nd", "3rd"] * 5])
def test_a_few_numbers_and_a_word_are_categories_with_a_warning(column, cells):
    with pytest.warns(RulecWarning, match="the whole column is read as categories"):
        assert read_columns(column(cells))["x"] == cells


@pytest.mark.filterwarnings("error")
def test_counts_with_an_open_end_are_categories_without_one(column):
    cells = ["0", "1", "2"] * 20 + ["3+"]
    assert read_columns(column(cells))["x"] == cells


@pytest.mark.parametrize(
    "cells",
    [
        ["01234", "20001"],
        ["None", "Some"],
        ["10-19", "20-29"],
        ["may", "jun"],
        ["yes", "no"],
        ["1.2.10", "1.3.1"],
        ["9" * 20],
    ],
)
def test_text_stays_text(column, cells):
    assert read_columns(column(cells))["x"] == cells


def test_na_is_missing_among_numbers_and_a_category_among_text(saved):
    path = saved("x,region\n1.5,NA\nNA,EU\n-999.0,\n")
    with pytest.warns(RulecWarning, match="'NA' is read as a category in 'region'"):
        assert read_columns(path) == {"x": [1.5, None, -999], "region": ["NA", "EU", None]}
    assert read_columns(path, missing=("NA", "-999")) == {"x": [1.5, None], "region": [None, "EU"]}


@pytest.mark.parametrize(("twin", "shown"), [("Café", "Café"), ("café.", "café."), ("cafe\u0301", r"cafe\\u0301")])
def test_categories_that_look_alike_are_pointed_out(column, twin, shown):
    with pytest.warns(RulecWarning, match=f"'{shown}'.* look alike"):
        assert read_columns(column(["café", twin]))["x"] == ["café", twin]


@pytest.mark.parametrize(
    "day",
    [
        *("2024-01-31", "31/01/2024", "1/31/24", "31.01.2024", "2024/01/31", "31 Jan 2024", "31-JAN-24", "2024-01"),
        *("January 31, 2024", "2024-01-31T10:00:00Z", "1/31/2024 9:05 PM", "Wed, 31 Jan 2024 10:00:00 GMT", "10:30"),
    ],
)
def test_dates_are_left_out_whatever_their_spelling(column, day):
    with pytest.warns(RulecWarning, match="dates or times are left out: 'x'"):
        assert read_columns(column([day, "", day])).keys() == {"other"}
    assert read_columns(column([day]), categorical=["x"])["x"] == [day]


def test_categorical_codes(saved):
    path = saved("whole,zip,part\n1,01234,1.5\n2.0,5,2\n")
    table = read_training(path, None, Reading(), categorical=["whole", "zip", "part"]).table
    assert kinds_of(table) == {"whole": "integer category", "zip": "category", "part": "category"}
    assert columns_of(table) == {"whole": [1, 2], "zip": ["01234", "5"], "part": ["1.5", "2"]}


def test_a_column_is_judged_where_its_values_start(saved, small_blocks):
    columns = read_columns(saved("x,late\n" + "0.1,\n" * 200 + "NA,word\n"))
    assert columns == {"x": [0.1] * 200 + [None], "late": [None] * 200 + ["word"]}


def test_numbers_are_the_nearest_doubles(saved):
    numbers = (np.random.default_rng(0).normal(size=500) * 10.0 ** np.arange(-250, 250)).tolist()
    assert read_columns(saved("x\n" + "\n".join(map(repr, numbers))))["x"] == numbers


@pytest.mark.parametrize(
    ("cells", "classes"), [(["0", "1.0"], (0, 1)), (["TRUE", "false"], (False, True)), (["01", "02"], ("01", "02"))]
)
def test_classes_keep_their_type(column, cells, classes):
    path = column(cells)
    assert repr(read_training(path, "x", Reading()).labels.target.classes) == repr(classes)
    labels = read_declared(path, [], Reading(), Target("x", classes)).labels
    assert sorted(labels.values) == [0, 1]


def test_a_rare_word_in_a_target_is_a_class(column):
    with pytest.warns(RulecWarning, match="'U' is not a number"):
        assert read_columns(column(["1", "2"] * 20 + ["U"]), "x")["x"][-2:] == ["2", "U"]


def test_rows_with_no_target_are_counted(column):
    with pytest.warns(RulecWarning, match="left out 2 rows with no value of 'x'"):
        assert read_columns(column(["1", "", "NA", "0"]), "x") == {"other": [1, 1], "x": [1, 0]}


def test_a_repeated_name_matters_only_if_it_is_needed(saved):
    path = saved("a,b,b,A\n1,2,3,4\n")
    assert columns_of(read_declared(path, [Feature("A", Kind.NUMBER)], Reading()).table) == {"A": [4]}
    with pytest.raises(RulecError, match=r"more than one column named 'b' \(columns 2 and 3\)"):
        read_columns(path)


VALUES = {"n": [1, None, 3], "text": ["01", None, "7"], "flag": [True, None, False]}


@pytest.mark.parametrize(
    "make", [dict, pd.DataFrame, pl.DataFrame, pa.table, lambda data: pd.DataFrame(data).convert_dtypes()]
)
def test_frames_of_every_library(make):
    with pytest.warns(RulecWarning, match="left out: 'day', 'typed'"):
        table = as_table(make(VALUES | {"day": [date(2024, 1, 31)] * 3, "typed": ["31/01/2024"] * 3}))
    assert columns_of(table) == VALUES
    assert kinds_of(table) == {"n": "number", "text": "category", "flag": "boolean"}


def test_arrays():
    assert columns_of(as_table(np.array([[1.5, "a"], [None, "b"]], object))) == {"x0": [1.5, None], "x1": ["a", "b"]}
    assert columns_of(as_table(np.array([(1.5, "a")], [("n", "f8"), ("t", "U1")]))) == {"n": [1.5], "t": ["a"]}


def test_a_polars_enum_keeps_its_order():
    table = as_table(pl.DataFrame({"size": pl.Series(["large", "small"], dtype=pl.Enum(["small", "large"]))}))
    assert (table.levels, table.ordered) == ((("small", "large"),), {0})


def test_polars_needs_no_arrow():
    script = (
        "import sys; sys.modules['pyarrow'] = None\n"
        "import polars; from rulec.tables.frames import as_table\n"
        f"print(as_table(polars.DataFrame({VALUES})).row(2))"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert printed == "{'n': 3.0, 'text': '7', 'flag': False}\n"


@pytest.mark.parametrize("cells", [[*NUMBERS, "?"], [*range(20), "?"]])
def test_a_stray_in_a_frame_is_reported(cells):
    with pytest.raises(RulecError, match=r"column 'x', row 20: '\?'"):
        as_table({"x": cells})

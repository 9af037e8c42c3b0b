"""Other formats, damaged files and oversized ones are read, or else refused for the right reason."""

import gzip
import tracemalloc
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from openpyxl import Workbook

import rulec
from rulec import RulecError, RulecWarning
from rulec.tables.files import read_declared
from rulec.tables.reading import Reading
from rulec_runtime.ir import Feature, Kind
from tests.tables.support import read_columns

LONGEST_ROW = 2 * 2**20


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_stata(tmp_path):
    frame = pd.DataFrame({"age": [31, None, 0], "city": ["Bern", "", "Zürich"], "plan": [1, 2, 9]})
    frame.to_stata(path := tmp_path / "t.dta", write_index=False, version=118, value_labels={"plan": {1: "a", 2: "b"}})
    assert read_columns(path) == {"age": [31, None, 0], "city": ["Bern", None, "Zürich"], "plan": ["a", "b", "9"]}


def test_sas_transport():
    columns = read_columns(Path(__file__).parent / "loans.xpt")
    assert columns == {"DEBT": [1200.5, 0, None], "HOUSING": ["rent", None, "own"]}


@pytest.mark.parametrize(
    ("name", "start", "cause"),
    [
        ("t.sas7bdat", bytes(400), "as a SAS data set"),
        ("t.dta", b"a,b\n", "as a Stata file"),
        ("t.sav", b"$FL2", "an SPSS file; save it as"),
        ("t.jsonl.gz", b"\x1f\x8b", "a JSON file; save it as"),
        ("t.csv", b"\xd0\xcf\x11\xe0", "an old Excel workbook"),
        ("t.csv", b"<stata_dta>", r"is a Stata file; .* ends in \.dta"),
        ("t.txt", b"[\n {", "a JSON file"),
        ("t.xlsx", b"", "is empty"),
        ("t.csv", b"\x1f\x8b", r"ends in \.gz"),
    ],
)
def test_a_format_is_named_for_what_it_is(tmp_path, name, start, cause):
    (path := tmp_path / name).write_bytes(start)
    with pytest.raises(RulecError, match=cause):
        read_columns(path, encoding="cp1252")


def test_the_index_that_pandas_saves_is_not_learned_from(tmp_path):
    frame = pd.DataFrame({"x": [1, 2] * 20, "y": [0] * 20 + [1] * 20}, index=[*range(39), 50])
    frame.to_parquet(path := tmp_path / "t.parquet")
    with pytest.warns(RulecWarning, match="'__index_level_0__' is the row index"):
        assert [feature.name for feature in rulec.learn(path, "y", method="tree").features] == ["x"]


@pytest.mark.parametrize("rows_above", [1, 300])
def test_a_long_row_is_refused_before_it_is_read(tmp_path, rows_above):
    path = tmp_path / "t.csv.gz"
    path.write_bytes(gzip.compress(b"x,t\n" + b"1,a\n" * rows_above + b"2,") + gzip.compress(b"a" * 10**6) * 500)

    def read():
        with pytest.raises(RulecError, match=f"row {rows_above + 2}: it is longer than 2,097,152 characters"):
            read_columns(path)

    assert peak_bytes(read) < 60 * 2**20


def test_the_longest_row_is_read(saved):
    assert read_columns(saved(f"x,t\n1,a\n2,{'é' * (LONGEST_ROW - 2)}\n3,b\n"), ignore=["t"]) == {"x": [1, 2, 3]}


def test_formatted_empty_cells_take_no_memory(tmp_path):
    book = Workbook()
    book.active.append(["x"])
    for row in range(2, 402):
        book.active.cell(row, 1, row)
        book.active.cell(row, 16_384).number_format = "0.00"
    book.save(path := tmp_path / "t.xlsx")
    assert read_columns(path) == {"x": list(range(2, 402))}
    assert peak_bytes(lambda: read_columns(path)) < 10 * 2**20


def test_a_damaged_cell_in_a_workbook(tmp_path):
    pd.DataFrame({"x": [39.5]}).to_excel(tmp_path / "whole.xlsx", index=False)
    with zipfile.ZipFile(tmp_path / "whole.xlsx") as whole, zipfile.ZipFile(tmp_path / "t.xlsx", "w") as damaged:
        for name in whole.namelist():
            damaged.writestr(name, whole.read(name).replace(b">39.5<", b">NaN<"))
    with pytest.raises(RulecError, match="is damaged"):
        read_columns(tmp_path / "t.xlsx")


def test_integers_too_long_for_a_double_are_text(saved):
    assert read_columns(saved(f"x\n{2**53}\n{2**53 + 1}\n")) == {"x": [str(2**53), str(2**53 + 1)]}


def test_parquet_is_read_under_any_name(tmp_path):
    pd.DataFrame({"x": [1.5]}).to_parquet(path := tmp_path / "t.parquet.gzip", compression="gzip")
    assert read_columns(path) == {"x": [1.5]}


@pytest.mark.filterwarnings("ignore::rulec.RulecWarning")
@pytest.mark.parametrize(("index", "kept"), [(range(40), ["x"]), ([100, 101] * 20, ["index", "x"])])
def test_a_column_named_index_is_left_out_if_it_numbers_the_rows(tmp_path, index, kept):
    pd.DataFrame({"x": [1, 2] * 20, "y": [0] * 20 + [1] * 20}, index).to_stata(path := tmp_path / "t.dta")
    assert [feature.name for feature in rulec.learn(path, "y", method="tree").features] == kept


def test_wide_padding_is_trimmed(saved):
    with pytest.warns(RulecWarning, match="trimmed"):
        assert read_columns(saved(f"x,y\n1{' ' * 99_999},{' ' * 300_001}a b\n")) == {"x": [1], "y": ["a b"]}


def test_an_empty_row_of_a_sheet_moves_no_row_in_silence(tmp_path):
    book = Workbook()
    book.active["A1"], book.active["A2"], book.active["A4"] = "x", 1, 3
    book.save(path := tmp_path / "t.xlsx")
    assert read_declared(path, [Feature("x", Kind.NUMBER)], Reading()).table.row(2) == {"x": 3}
    book.active["B1"] = "y"
    book.save(path)
    with pytest.warns(RulecWarning, match="left out 1 empty row, from row 3"):
        assert read_columns(path)["x"] == [1, 3]

"""However a table is saved, it reads as the clean file does."""

import csv
import gzip
import io
from datetime import datetime
from decimal import Decimal

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from rulec import RulecError, RulecWarning
from rulec.tables.files import read_declared
from rulec.tables.parts import part_paths
from rulec.tables.reading import Reading
from rulec_runtime.ir import Feature, Kind
from tests.tables.support import columns_of, read_columns

pytestmark = pytest.mark.filterwarnings("ignore::rulec.RulecWarning")

CLEAN = "city,amount,member,zip,risk\nZürich,1234.5,true,01234,bad\nBern,-2.25,false,20001,good\nBern,,,01234,bad\n"
COLUMNS = {
    "city": ["Zürich", "Bern", "Bern"],
    "amount": [1234.5, -2.25, None],
    "member": [True, False, None],
    "zip": ["01234", "20001", "01234"],
    "risk": ["bad", "good", "bad"],
}
HEADER, BODY = CLEAN.split("\n", 1)
SAVED_AS = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n"),
    "a row of spaces": CLEAN.replace("bad\n", "bad\n   \n"),
    "bare separators": CLEAN.replace("good\n", "good\n,,,,\n") + ",,,,\n,,,,\n",
    "title": "Risk\n\n" + CLEAN,
    "padded title": "Loans of 2024,,,,\n,,,,\n" + CLEAN,
    "comments": "# Exported: 2025-01-01, 10:00\n# Source: branch\n" + CLEAN,
    "group names": "Customer,,Account,,Outcome\n" + CLEAN,
    "units row": f"{HEADER}\n,CHF,,,\n{BODY}",
    "totals row": CLEAN + "Total,1232.25,,,\n",
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "spaces": CLEAN.replace(",", "  , ").replace("\n", " \n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separators in the rows": HEADER + "\n" + BODY.replace("\n", ",,\n"),
    "trailing separator in the header": f"{HEADER},\n{BODY}",
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "pipes": CLEAN.replace(",", "|"),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "spaces around quotes": "".join(' "' + line.replace(",", '" , "') + '"\n' for line in CLEAN.splitlines()),
    "exponents": CLEAN.replace("1234.5", "1.2345E+03"),
    "capital booleans": CLEAN.replace("true", "TRUE").replace("false", "False"),
    "row index": "".join(f"{index or ''},{line}\n" for index, line in enumerate(CLEAN.splitlines())),
    "from R": CLEAN.replace(",,,", ",NA,NA,"),
}


@pytest.mark.parametrize("text", SAVED_AS.values(), ids=SAVED_AS)
def test_reads_as_the_clean_file(saved, text):
    assert read_columns(saved(text), "RISK") == COLUMNS


def test_semicolons_with_nothing_but_decimal_commas(saved):
    assert read_columns(saved("a, kg;b\n1,5;2,125\n3,5;4,5\n")) == {"a, kg": [1.5, 3.5], "b": [2.125, 4.5]}


@pytest.mark.parametrize(
    ("text", "decimal"),
    [("a;b\n1.234;1\n12.000;2\n", "."), ("a\tb\n1,234\t1\n12,000\t2\n", ","), ('a,b\n"1,234",1\n"12,000",2\n', ",")],
)
def test_a_mark_that_may_group_thousands_is_not_guessed(saved, text, decimal):
    with pytest.raises(RulecError, match=f"column 'a', row 2: '1.234'.*--decimal '{decimal}'"):
        read_columns(saved(text))
    assert read_columns(saved(text), decimal=decimal)["a"] == [1.234, 12]


def test_any_separator_can_be_named(saved):
    assert read_columns(saved(CLEAN.replace(",", "^")), "risk", separator="^") == COLUMNS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_one_flag_away(saved, encoding):
    path = saved(CLEAN, encoding=encoding)
    with pytest.raises(RulecError, match="--encoding"):
        read_columns(path, "risk")
    assert read_columns(path, "risk", encoding=encoding) == COLUMNS


@pytest.mark.parametrize("setting", [{"encoding": "klingon"}, {"decimal": ";"}, {"separator": "::"}])
def test_bad_settings(setting):
    with pytest.raises(RulecError, match=f"--{next(iter(setting))}"):
        Reading(**setting)


def test_only_unquoted_cells_are_trimmed(saved):
    with pytest.warns(RulecWarning, match="spaces around unquoted cells were trimmed"):
        columns = read_columns(saved('a," b"\r\n x ,5" disk\r\n" x ","p , q\r\n r"\r\n'))
    assert columns == {"a": ["x", " x "], " b": ['5" disk', "p , q\r\n r"]}


@settings(max_examples=25)
@given(st.lists(st.tuples(*[st.text('ab ,;"\r\n\t\0é', min_size=1, max_size=30)] * 2), min_size=1, max_size=20))
def test_quoted_text_is_exact_across_blocks(saved, small_blocks, rows):
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows([("x", "y"), *rows])
    features = [Feature("x", Kind.CATEGORY), Feature("y", Kind.CATEGORY)]
    columns = columns_of(read_declared(saved(text.getvalue()), features, Reading()).table)
    assert list(zip(columns["x"], columns["y"], strict=True)) == rows


@pytest.mark.parametrize(
    ("last", "cause"), [("1", "fewer cells"), ("1,2,3", "more cells"), ('"1,2', "not closed"), ("oops,2", "'oops'")]
)
def test_a_fault_is_named_by_its_row_in_a_spreadsheet(saved, small_blocks, last, cause):
    text = "Title\na,b\n" + '1,x\n\n2,"y\nz"\n' * 50 + last + "\n"
    with pytest.raises(RulecError, match=f"row 153: .*{cause}"):
        read_columns(saved(text))


def test_a_totals_row_with_a_target_is_left_out(saved):
    with pytest.warns(RulecWarning, match="row 4 holds the sums of the columns, and is left out"):
        read_columns(saved("shop,sales\na,1.5\nb,2.5\nTotal,4\n"), "sales")


def test_gzip(tmp_path):
    path = tmp_path / "table.TSV.GZ"
    path.write_bytes(gzip.compress(CLEAN.replace(",", "\t").encode()))
    assert read_columns(path, "risk") == COLUMNS
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(RulecError, match="cannot read"):
        read_columns(path, "risk")


def test_parquet_keeps_its_types(tmp_path):
    path = tmp_path / "year=2024 [copy]*.parquet"
    extra = {"code": ["1", "2", ""], "price": [Decimal("0.1"), Decimal("123456789.123456789"), None]}
    pd.DataFrame(COLUMNS | extra | {"day": [datetime(2024, 1, 31)] * 3}).to_parquet(path)
    assert read_columns(path, "risk") == COLUMNS | extra | {"price": [0.1, 123456789.123456789, None]}
    with pytest.raises(RulecError, match="'amount' holds numbers, but the rules need text"):
        read_declared(path, [Feature("amount", Kind.CATEGORY)], Reading())


def test_xlsx_below_a_title_on_a_later_sheet(tmp_path):
    book = Workbook()
    book.active.append(["About this file"])
    sheet = book.create_sheet("Loans")
    for row in [
        ["Loans"],
        [],
        [*COLUMNS, "day"],
        [],
        *zip(*COLUMNS.values(), [datetime(2024, 1, 31)] * 3, strict=True),
    ]:
        sheet.append([None, *row])
    book.save(path := tmp_path / "book.xlsx")
    assert read_columns(path, "risk") == read_columns(path, sheet="loans") == COLUMNS
    with pytest.raises(RulecError, match="--sheet one of 'Sheet', 'Loans'"):
        read_columns(path, sheet="Cards")
    sheet["C6"] = "=1+1"
    book.save(path)
    with pytest.raises(RulecError, match="cell C6: the formula has no saved result"):
        read_columns(path, "risk")


@pytest.mark.parametrize(
    ("name", "cause"), [("t.xlsx", "not an xlsx"), ("t.parquet", "as Parquet"), ("t.xls", "save it as")]
)
def test_a_file_that_is_not_what_its_name_says(saved, name, cause):
    with pytest.raises(RulecError, match=cause):
        read_columns(saved(CLEAN, name))


def test_parts_of_a_folder_or_a_pattern(saved):
    first, second = saved("x,c\n1,q\n", "parts/a.csv"), saved("c;x\np;2,5\n", "parts/b.csv")
    saved("", "parts/_SUCCESS")
    folder, features = first.parent, [Feature("x", Kind.NUMBER), Feature("c", Kind.CATEGORY)]
    assert part_paths(folder) == part_paths(folder / "*.csv") == [first, second]
    table = read_declared(folder, features, Reading()).table
    assert columns_of(table) == read_columns(folder) == {"x": [1, 2.5], "c": ["q", "p"]}
    assert table.levels == ((), ("p", "q"))
    with pytest.raises(RulecError, match="no file matches"):
        part_paths(folder / "*.tsv")
    saved("half a file", "parts/c.parquet")
    with pytest.raises(RulecError, match=r"c\.parquet"):
        read_declared(folder, features, Reading())

"""No row is lost, doubled or changed on its way in or out."""

from datetime import date, timedelta

import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from openpyxl import Workbook
from pyarrow import parquet

import rulec
from rulec import RulecError, RulecWarning
from tests.tables.support import read_columns

pytestmark = pytest.mark.filterwarnings("ignore::rulec.RulecWarning")
RULES = """rules 1
feature x number
target y class "=no", "yes"
list main
  r1: if x > 5 then "yes"
  default: else "=no"
"""
PROGRAM = rulec.parse(RULES)
TWO_ROWS = pd.DataFrame({"id": [1, 2], "x": [1.0, 9.0]})


@pytest.mark.parametrize("version", [5, 8])
def test_a_sas_transport_file_keeps_its_last_rows_and_its_dates(version, tmp_path):
    days = [date(2024, 1, day) for day in range(1, 11)]
    table = pd.DataFrame({"x": range(10), "opened": days, "note": ["a remark that is much longer"] + ["ok"] * 9})
    path = tmp_path / "t.xpt"
    pyreadstat.write_xport(table, path, file_format_version=version, variable_format={"opened": "DATE9."})
    with pytest.warns(RulecWarning, match="dates or times are left out: 'opened'"):
        assert read_columns(path)["x"] == list(range(10))


def test_stata_keeps_its_encoding_and_may_repeat_a_label(tmp_path):
    table = pd.DataFrame({"city": ["Київ".encode("cp1251").decode("latin-1"), "b"], "answer": [8, 9]})
    labels = {"answer": {8: "refused", 9: "refused"}}
    table.to_stata(path := tmp_path / "t.dta", version=114, write_index=False, value_labels=labels)
    assert read_columns(path, encoding="cp1251") == {"city": ["Київ", "b"], "answer": ["refused"] * 2}


def test_binary_text_in_parquet_is_text(tmp_path):
    texts = ["Zürich", "owner's"]
    parquet.write_table(pa.table({"t": [text.encode() for text in texts]}), tmp_path / "t.parquet", store_schema=False)
    assert read_columns(tmp_path / "t.parquet") == {"t": texts}


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns", "xlsx"])
def test_a_duration_is_never_taken_for_its_count(unit, tmp_path):
    spans = [timedelta(hours=1), timedelta(days=2)]
    if unit == "xlsx":
        book = Workbook()
        for row in (["x"], *([span] for span in spans)):
            book.active.append(row)
        book.save(path := tmp_path / "t.xlsx")
    else:
        parquet.write_table(pa.table({"x": pa.array(spans, pa.duration(unit))}), path := tmp_path / "t.parquet")
    with pytest.raises(RulecError, match="is not a number"):
        rulec.predict(PROGRAM, path)
    with pytest.warns(RulecWarning, match="left out: 'x'"):
        assert read_columns(path) == {}


def test_sheets_with_the_same_columns_are_all_read_or_one_is_named(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "t.xlsx") as book:
        for name in ("Jan", "Feb"):
            TWO_ROWS.to_excel(book, sheet_name=name, index=False)
    with pytest.raises(RulecError, match=r"'Jan', 'Feb' .* have the same columns"):
        rulec.predict(PROGRAM, path)
    assert [len(rulec.predict(PROGRAM, path, sheet=sheet)) for sheet in ("Feb", "*")] == [2, 4]


def test_no_table_in_a_folder_is_passed_over(tmp_path):
    TWO_ROWS.to_csv(tmp_path / "a.csv", index=False)
    TWO_ROWS.to_stata(tmp_path / "b.dta")
    assert len(rulec.predict(PROGRAM, tmp_path)) == 4
    (tmp_path / "old").mkdir()
    for name in ("c.txt", "old/d.csv"):
        TWO_ROWS.to_csv(tmp_path / name, index=False)
    with pytest.raises(RulecError, match=r"'c.txt', 'old/d.csv', which may or may not"):
        rulec.predict(PROGRAM, tmp_path)
    assert len(rulec.predict(PROGRAM, tmp_path / "**" / "*")) == 8


@pytest.mark.parametrize("source", ["parts", "parts/*.csv"])
def test_output_is_not_written_where_it_would_be_read_again(source, cli, saved, tmp_path):
    part = saved("x\n1\n", "parts/a.csv")
    finished = cli("predict", saved(RULES, "m.rules"), tmp_path / source, "-o", part.with_name("scored.csv"))
    assert (finished.status, list(part.parent.iterdir())) == (2, [part])


def test_a_kept_column_is_not_blanked_and_a_formula_stays_text(cli, saved):
    arguments = ("predict", saved(RULES, "m.rules"), saved("id,x\n999,999\n@a,9\n"), "--missing", 999, "--keep", "id")
    safe, exact = (
        [line.split(",")[:2] for line in cli(*arguments, *flag).out.split()] for flag in ([], ["--exact-text"])
    )
    assert safe[1:] == [["999", "'=no"], ["'@a", "yes"]]
    assert exact[1:] == [["999", "=no"], ["@a", "yes"]]


def test_a_row_of_sums_is_left_out_but_not_a_shop_called_total(saved):
    body = "shop,sales\na,1\nb,2\nc,4\n"
    assert read_columns(saved(f"{body}Total,7\n"))["sales"] == [1, 2, 4]
    assert read_columns(saved(f"{body}Total,3\n"))["sales"] == [1, 2, 4, 3]


def test_an_id_as_the_target_is_refused():
    with pytest.raises(RulecError, match="as an id would"):
        rulec.learn({"x": range(30_000)}, [f"c{number}" for number in range(30_000)])


def test_all_unreadable_columns_are_named_at_once(saved):
    rows = "".join(f"{number},{number},0\n" for number in range(400, 440))
    with pytest.raises(RulecError, match=r"(?s)2 columns cannot be read.*'first'.*'second'"):
        read_columns(saved(f"first,second,y\n{rows}V57,E88,1\n"), "y")

import csv
import gzip
import io
import subprocess
import sys

import pandas as pd
import pytest
from openpyxl import load_workbook

import rulec

RULES = """rules 1
feature age number
feature housing category
feature member boolean
feature untested number
target risk class "=bad()", " good, "
list main
  young: if age <= 25.5 and housing in {"rent", "01"} then "=bad()" because "@young"
      [probabilities "=bad()" 0.75, " good, " 0.25]
  member: if member in {true} then " good, " [probabilities "=bad()" 0.1, " good, " 0.9]
  default: else " good, " [probabilities "=bad()" 0.5, " good, " 0.5]
"""
DATA = "id,member,housing,age\n007,no,rent,25.5\n=1+1,t,rent,25.500000000000004\n-5,0,01,3\n,,,\nx,FALSE,1,NA\n"
RULE_IDS = ["young", "member", "young", "default", "default"]


@pytest.fixture
def predict(cli, saved):
    def run(data, *flags, rules=RULES):
        finished = cli("predict", saved(rules, "model.rules"), saved(data), *flags)
        rows = list(csv.DictReader(io.StringIO(finished.out, newline="")))
        finished.column = lambda name: [row[name] for row in rows]
        return finished

    return run


def test_every_output_of_every_row(predict):
    finished = predict(DATA, "--keep", "id", "--exact-text")
    assert finished.out.splitlines()[:3] == [
        'id,prediction,rule_id,reason,probability_=bad(),"probability_ good, "',
        "007,=bad(),young,@young,0.75,0.25",
        '=1+1," good, ",member,,0.1,0.9',
    ]
    assert finished.column("rule_id") == RULE_IDS


def test_keep_all(predict):
    assert (
        predict(DATA, "--keep-all", "--exact-text").out.splitlines()[1]
        == "007,no,rent,25.5,=bad(),young,@young,0.75,0.25"
    )
    assert "cannot keep column 'reason'" in predict(DATA.replace("id,", "reason,"), "--keep-all").err


def test_spreadsheet_csv_holds_no_formula(predict):
    finished = predict(DATA, "--keep", "id")
    assert finished.column("id") == ["007", "'=1+1", "-5", "", "x"]
    assert (finished.column("prediction")[0], finished.column("reason")[0]) == ("'=bad()", "'@young")


def test_xlsx_holds_exact_text_and_no_formula(predict, tmp_path):
    assert predict(DATA, "--keep", "id", "-o", tmp_path / "out.xlsx").status == 0
    sheet = load_workbook(tmp_path / "out.xlsx").active
    assert [cell.value for cell in sheet[2]] == ["007", "=bad()", "young", "@young", 0.75, 0.25]
    assert {cell.data_type for row in sheet for cell in row} == {"s", "n"}
    assert "xlsx cannot hold" in predict(DATA.replace("007", "\a"), "--keep", "id", "-o", tmp_path / "out.xlsx").err


def test_the_name_of_the_output_gives_its_format(predict, small_blocks, tmp_path):
    predict(DATA + DATA.split("\n", 1)[1] * 9, "-o", tmp_path / "out.tsv.gz")
    lines = gzip.decompress((tmp_path / "out.tsv.gz").read_bytes()).decode().splitlines()
    assert [line.split("\t")[1] for line in lines] == ["rule_id", *RULE_IDS * 10]


def test_a_late_fault_leaves_earlier_output(predict, saved, small_blocks):
    output = saved("earlier", "out.csv")
    finished = predict(DATA + "a,no,rent,1\n" * 100 + "a,maybe,rent,1\n", "-o", output)
    assert (finished.status, output.read_text()) == (2, "earlier")
    assert "column 'member', row 107: 'maybe' is not true or false" in finished.err


def test_the_input_is_not_overwritten(predict, tmp_path):
    assert predict(DATA, "-o", tmp_path / "table.csv").status == 2
    assert (tmp_path / "table.csv").read_text() == DATA


def test_absent_columns_are_named_at_once(predict):
    finished = predict("Age,x\n1,2\n")
    assert (finished.status, finished.out) == (2, "")
    assert "no columns 'housing', 'member';" in finished.err


def test_unseen_categories_are_counted(predict, small_blocks):
    finished = predict("age,member,housing\n" + '1,0,boat\n1,0," Rent"\n1,0,boat\n1,0,rent\n' * 20)
    assert finished.column("rule_id") == ["default", "default", "default", "young"] * 20
    [warning] = finished.err.splitlines()
    assert "60 rows: ' Rent' (20), which differs from 'rent' only by case or spaces; 'boat' (40)" in warning


def test_a_category_seen_in_learning_is_not_unseen(cli, saved, tmp_path):
    training = saved("c,y\n" + "a,p\nb,q\nc,q\n" * 10, "training.csv")
    cli("learn", training, "--target", "y", "--method", "tree", "-o", tmp_path / "m.rules")
    finished = cli("predict", tmp_path / "m.rules", saved("c\na\nb\nc\nd\n"))
    assert finished.err == "warning: column 'c' has an unseen category in 1 row: 'd' (1)\n"


@pytest.mark.parametrize("age", ["1.234", "1,234.5", "1_2", "0x10", "1,2,3", "12 kg"])
def test_a_declared_number_is_never_guessed(predict, age):
    finished = predict(f"age;member;housing\n1,5;0;rent\n{age};0;rent\n")
    assert (finished.status, finished.out) == (2, "")
    assert f"column 'age', row 3: {age!r} is not a number" in finished.err


def test_a_header_alone_gives_a_header(predict):
    finished = predict("age,member,housing\n")
    assert (finished.status, finished.out.count("\n")) == (0, 1)


def test_empty_rows_that_end_a_sheet_are_not_scored(predict):
    finished = predict(DATA + ",,,\n,,,\n")
    assert finished.column("rule_id") == RULE_IDS
    assert "2 empty rows at the end" in finished.err
    assert predict(DATA + ",,,\n").column("rule_id") == [*RULE_IDS, "default"]


def test_in_a_single_column_a_blank_line_is_a_missing_value(predict):
    rules = "rules 1\nfeature x number\ntarget y number\nlist main\n a: if x is missing then -0.0\n default: else 0.1\n"
    assert predict('x\n1\n\n""\n2\n', rules=rules).column("prediction") == ["0.1", "-0.0", "-0.0", "0.1"]


def test_a_program_with_no_test_scores_every_row(predict, cli, tmp_path):
    rules = "rules 1\nfeature absent number\ntarget y class true, false\nlist main\n default: else true\n"
    assert predict(DATA, rules=rules).column("prediction") == ["true"] * 5
    pd.DataFrame({"z": [1, 2]}).to_parquet(tmp_path / "two.parquet")
    assert cli("predict", tmp_path / "model.rules", tmp_path / "two.parquet").out.count("true") == 2


def test_a_file_scores_as_its_frame_does(cli, saved, penguins, penguins_csv):
    program = rulec.learn(*penguins, method="tree")
    scored = pd.read_csv(io.StringIO(cli("predict", saved(rulec.dumps(program), "p.rules"), penguins_csv).out))
    assert scored["prediction"].tolist() == program.predict(penguins[0]).tolist()
    assert (scored.filter(like="probability_").to_numpy() == program.predict_proba(penguins[0])).all()


def test_loads_neither_scikit_learn_nor_numba(saved):
    command = [sys.executable, "-X", "importtime", "-m", "rulec", "predict", saved(RULES, "m.rules"), saved(DATA)]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert {"duckdb", "sklearn", "numba"} & set(imported.split()) == {"duckdb"}


def test_parquet_scores_as_csv_does(predict, cli, saved, tmp_path):
    frame = pd.DataFrame({"member": [False, True, None], "housing": ["rent", "own", None], "age": [20, 30, None]})
    frame.to_parquet(tmp_path / "in.parquet")
    assert cli("predict", saved(RULES, "m.rules"), tmp_path / "in.parquet", "-o", tmp_path / "out.parquet").status == 0
    expected = pd.read_csv(io.StringIO(predict(frame.to_csv(index=False), "--exact-text").out))
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), expected)
    assert expected["rule_id"].tolist() == ["young", "member", "default"]

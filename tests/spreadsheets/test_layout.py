"""A card goes to a table, through a person's hands, and back."""

import csv
import io
import re
import shutil
import subprocess

import openpyxl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import rulec
from rulec import RulecError, RulecWarning
from rulec.analysis.staleness import with_measured
from rulec.spreadsheets.reading import read_card
from rulec.spreadsheets.writing import card_csv, save_card
from tests.raw_strategies import raw_cases
from tests.strategies import any_texts, programs

TEXT = r"""rules 3
feature born date format "%d/%m/%Y"
feature applied date
feature bureau number missing -999 special -1 "No credit file", -9
feature `=net change` number unit "%"
feature grade category ordered "007", "1-2", "=1+1", "é"
target outcome class "bad", "good"
let age = years(born, applied)
card
  base 500.5
  odds 50 at 600 double 20
  flag "bad" below 488
list bureau average -3.2512345678912345
  no_file: if bureau in {-1} then -20 [rows 40, weight 2.5, probabilities "bad" 0.33, "good" 0.66]
  low: if (bureau <= 590 or missing or in {-9}) then -45 because "=HYPERLINK(\"x\")"
      [rows 100, probabilities "bad" 0.2512, "good" 0.7488]
  fair: if bureau <= 650 then -10 because "March 1"
  default: else 0 because " two\nlines"
list `@both` average 0
  `1-2`: if -5 < `=net change` <= 3 and grade in {"007", "=1+1", "é"} then 9.917453331083387 because "TRUE"
  young: if age < 25 then -1e-9 because "Short history"
  default: else 0
decide action
  minor: if age < 18 then "-decline" because "Under 18"
  low: if points < 520 then "12"
  default: else "accept"
note "+ a note"
"""
CARD = with_measured(rulec.parse(TEXT))
SOFFICE = shutil.which("soffice")


def edited(tmp_path, *changes):
    text = card_csv(CARD)
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    (tmp_path / "card.csv").write_text(text, encoding="utf-8")
    return read_card(tmp_path / "card.csv")


@pytest.mark.parametrize("name", ["card.csv", "card.xlsx"])
def test_an_unchanged_table_gives_the_same_file(tmp_path, name):
    save_card(CARD, tmp_path / name)
    assert rulec.dumps(read_card(tmp_path / name)) == rulec.dumps(CARD)


@pytest.mark.filterwarnings("ignore::rulec.RulecWarning")
@settings(max_examples=15, phases=[Phase.generate])
@given(st.one_of(raw_cases("card").map(lambda case: case[0]), programs("card", any_texts, any_texts)))
def test_any_card_comes_back(tmp_path, card):
    card = rulec.parse(rulec.dumps(card))
    save_card(card, tmp_path / "card.csv")
    assert rulec.dumps(read_card(tmp_path / "card.csv")) == rulec.dumps(card)


@pytest.mark.heavy
@pytest.mark.skipif(not SOFFICE, reason="needs LibreOffice")
@pytest.mark.parametrize(("ours", "saved"), [("xlsx", "csv:Text - txt - csv (StarCalc):59,34,76"), ("csv", "xlsx")])
def test_a_spreadsheet_program_changes_nothing(tmp_path, ours, saved):
    save_card(CARD, tmp_path / f"card.{ours}")
    command = [SOFFICE, f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}", "--headless", "--convert-to", saved]
    command += ["--infilter=CSV:44,34,76,1,,1033,false,true"] * (ours == "csv")  # UTF-8, and guess dates as Excel does
    subprocess.run([*command, "--outdir", tmp_path / "saved", tmp_path / f"card.{ours}"], check=True)
    [path] = (tmp_path / "saved").iterdir()
    assert rulec.dumps(read_card(path)) == rulec.dumps(CARD)


def test_the_commands_write_and_read_a_workbook(cli, tmp_path):
    rules, book, back = (tmp_path / name for name in ("card.rules", "card.xlsx", "back.rules"))
    rules.write_text(rulec.dumps(CARD), encoding="utf-8")
    assert cli("compile", rules, "--to", "table", "-o", book).status == 0
    assert cli("import", book, "-o", back).status == 0
    assert cli("diff", rules, back).status == 0
    assert rulec.from_model(book) == rulec.load(back) == CARD
    assert rulec.compile(CARD, "table") == card_csv(CARD)


def test_a_band_is_worded_as_what_the_earlier_ones_leave():
    assert "auto: bureau is over 650" in card_csv(rulec.parse(TEXT.replace(r' because " two\nlines"', "")))


def test_users_text_stays_text(tmp_path):
    for row in csv.DictReader(io.StringIO(card_csv(CARD))):
        assert not any(row[name].startswith(tuple("=+-@ \t")) for name in ("list", "band", "reason", "id"))
        assert not row["points"].startswith("-d")
    save_card(CARD, tmp_path / "card.xlsx")
    cells = [cell for row in openpyxl.load_workbook(tmp_path / "card.xlsx").active for cell in row]
    assert {cell.data_type for cell in cells} == {"s", "n"}


def test_a_band_too_long_for_a_cell_is_continued(tmp_path):
    members = ", ".join(f'"{number:<400}"' for number in range(100))
    card = rulec.parse(re.sub(" ordered.*", "", TEXT).replace('"007", "=1+1", "é"', members))
    save_card(card, tmp_path / "card.xlsx")
    assert read_card(tmp_path / "card.xlsx") == card


def test_edits_give_the_card_that_the_same_edits_of_its_file_give(tmp_path):
    in_table = [
        (",-45,", ",-50,"),
        ("<= 650", "≤ 660"),
        (",9.917453,", ",9.9,"),
        (",488,", ",490,"),
        (",accept,", ",ok,"),
    ]
    in_file = [("-45", "-50"), ("650", "660"), ("9.917453331083387", "9.9"), ("488", "490"), ('"accept"', '"ok"')]
    text = rulec.dumps(CARD)
    for old, new in in_file:
        text = text.replace(f" {old}\n", f" {new}\n").replace(f" {old} ", f" {new} ")
    with pytest.warns(RulecWarning, match="stale statistics"):
        assert edited(tmp_path, *in_table) == rulec.parse(text)


def test_a_row_may_be_added_without_its_list_and_id(tmp_path):
    with pytest.warns(RulecWarning, match="stale statistics"):
        card = edited(tmp_path, ("bureau,(otherwise)", ",bureau <= 700,-5,Middling,,,,\n,,,,,,,\nbureau,(otherwise)"))
    rule = card.lists[0].rules[-1]
    assert (rule.id, rule.outcome, rule.reason) == ("r1", (-5,), "Middling")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("<= 650", "<= 550"), "cell B11: .*fair"),
        (("bureau,(bureau", "bureau,bureau <= 600,-5,,,,,\nbureau,(bureau"), "cell B10: .* take every amount"),
        ((",,bureau has the code -9", ",,No accounts"), "cell B10: this row is not read"),
        (("auto: bureau is", "auto: The bureau gave"), "cell D7: .*delete 'auto:'"),
    ],
)
def test_an_edit_without_effect_is_named(tmp_path, change, message):
    with pytest.warns(RulecWarning) as caught:
        edited(tmp_path, change)
    assert any(re.search(message, str(warning.message)) for warning in caught)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ((",-45,", ",many,"), "cell C9: this must be a number"),
        ((",-45,", ",,"), "cell C9: .* it is empty"),
        (("bureau <= 650", "buraeu <= 650"), "cell B11: unknown feature buraeu; did you mean bureau"),
        (("bureau <= 650", "590-650"), "cell B11: "),
        (("bureau,(otherwise)", "bureau,bureau > 650"), "last band of a list must be"),
        (("scale: odds", "scale: ods"), "cell B4: .* no setting"),
        (("(definition),", "(note),"), "lost its .definition. rows"),
    ],
)
def test_a_mistake_is_named_with_its_cell(tmp_path, change, message):
    with pytest.raises(RulecError, match=message):
        edited(tmp_path, change)


def test_only_a_card_is_written():
    with pytest.raises(RulecError, match="only a points card"):
        card_csv(rulec.parse("rules 1\ntarget y number\nlist main\n  default: else 1"))

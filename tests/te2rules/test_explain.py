import io
import subprocess
import sys

import pandas as pd
import pytest

import rulec
from rulec.api import explaining

RULES = """rules 1
feature age number
feature home category
target risk class "bad", "good"
{header}
  young: if age <= 25 then "bad" {reason}
  owner: if home in {{"own"}} then "good"
  default: else "good"
"""
LIST = RULES.format(header="list main", reason='because "=short history"')
VOTE = RULES.format(header='vote main ties "good", "bad"', reason="")


@pytest.fixture
def files(tmp_path):
    def write(rules, rows="age,home\n20,own\n40,\n,own\n"):
        (tmp_path / "model.rules").write_text(rules)
        (tmp_path / "rows.csv").write_text(rows)
        return tmp_path / "model.rules", tmp_path / "rows.csv"

    return write


def test_every_rule_that_holds_is_listed_and_the_first_decides(cli, files):
    assert cli("explain", *files(LIST), "--exact-text").out.splitlines() == [
        "row,prediction,rule_id,outcome,decides,condition,reason",
        "1,bad,young,bad,true,if age <= 25,=short history",
        '1,bad,owner,good,false,"if home in {""own""}",',
        "2,good,default,good,true,else,",
        '3,good,owner,good,true,"if home in {""own""}",',
    ]
    assert ",'=short history" in cli("explain", *files(LIST)).out


def test_in_a_vote_every_rule_that_holds_counts(cli, files):
    lines = cli("explain", *files(VOTE), "--row", 1).out.splitlines()[1:]
    assert [line.split(",")[1:5] for line in lines] == [
        ["good", "young", "bad", "true"],
        ["good", "owner", "good", "true"],
    ]


def test_the_lines_of_a_sum_add_up_to_the_score(cli, files, boosted):
    X, model = boosted[0][:20], boosted[1]
    program = rulec.from_model(model)
    lines = pd.read_csv(io.StringIO(cli("explain", *files(rulec.dumps(program), X.to_csv(index=False))).out))
    assert len(lines) == len(X) * model.n_estimators
    scores = lines.groupby("row")["outcome"].sum() + program.combine.start[0]
    assert scores.to_numpy() == pytest.approx(model.decision_function(X))


def test_blocks_do_not_change_the_lines(cli, files, monkeypatch):
    whole = cli("explain", *files(LIST)).out
    monkeypatch.setattr(explaining, "_CELLS", 1)
    assert cli("explain", *files(LIST)).out == whole


def test_rows_are_chosen_by_number(cli, files):
    chosen = cli("explain", *files(LIST), "--row", 3, "--row", 2).out.splitlines()[1:]
    assert [line[0] for line in chosen] == ["2", "3"]
    for row, words in ((4, "there is no row 4"), (0, "--row must be")):
        done = cli("explain", *files(LIST), "--row", 1, "--row", row)
        assert (done.status, done.out) == (2, "")
        assert words in done.err


def test_no_rows_give_the_header(cli, files):
    assert cli("explain", *files(VOTE, "age,home\n")).out == "row,prediction,rule_id,outcome,decides,condition\n"


def test_explaining_loads_no_mining_library(files):
    command = [sys.executable, "-X", "importtime", "-m", "rulec", "explain", *files(LIST)]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert {"numba", "sklearn"}.isdisjoint(imported)

"""Each function gives what its command gives."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import rulec
from rulec.base import progress
from rulec.cli import terminal
from tests.samples import CREDIT

SHADOWED = """rules 1
feature x number
target y class 0, 1
list main
  a: if x > 1 then 1
  b: if x > 2 then 0
  default: else 0
"""


@pytest.fixture
def program(penguins):
    return rulec.learn(*penguins, method="tree", max_depth=2)


def test_predict_has_the_columns_of_the_command_and_the_index_of_the_rows(
    cli, program, penguins, penguins_csv, tmp_path
):
    (tmp_path / "m.rules").write_text(rulec.dumps(program))
    printed = pd.read_csv(io.StringIO(cli("predict", tmp_path / "m.rules", penguins_csv).out)).drop(columns="reason")
    for rows in (penguins[0], penguins_csv):
        pd.testing.assert_frame_equal(rulec.predict(program, rows).drop(columns="reason"), printed, check_dtype=False)
    some = rulec.predict(program, penguins[0][300:], keep=["year"])
    assert some.index[0] == 300 and some["year"].equals(penguins[0]["year"][300:])


def test_learn_takes_a_path_a_column_name_and_a_folder(program, penguins_csv, tmp_path):
    frame, options = pd.read_csv(penguins_csv), {"method": "tree", "max_depth": 2}
    assert rulec.learn(penguins_csv, "species", **options) == rulec.learn(frame, "species", **options) == program
    for part in range(2):
        frame[part::2].to_csv(tmp_path / f"{part}.csv", sep=";", index=False)
    merged = rulec.learn(tmp_path, "species", n_jobs=1, separator=";", **options)
    assert sum(rule.rows for rule in merged.lists[0].all_rules) == len(frame)
    with pytest.raises(rulec.RulecError, match="name of its target column"):
        rulec.learn(penguins_csv, frame["species"])


def test_check_lists_findings():
    (finding,) = rulec.check(rulec.parse(SHADOWED))
    assert "b never applies" in finding.message
    assert rulec.check(rulec.parse(CREDIT)) == []
    assert "is valid" in repr(rulec.check(rulec.parse(CREDIT)))


def test_diff_proves_or_shows_a_row_and_counts_changes():
    before, after = rulec.parse(SHADOWED), rulec.parse(SHADOWED.replace("x > 1", "x > 3"))
    assert rulec.diff(before, before).equal
    found = rulec.diff(before, after, {"x": [0, 1.5, 2.5, 2.6, 9]})
    assert not found.equal and 1 < found.row["x"] <= 3
    assert found.changes.to_numpy().tolist() == [[1, "a", 0, "b", 2], [1, "a", 0, "default", 1]]


def test_verify_runs_fresh_and_deployed_code(program, penguins):
    assert rulec.verify(program, ["sqlite"], penguins[0]).ok
    code = rulec.compile(rulec.parse(SHADOWED), "sqlite")
    assert rulec.verify(rulec.parse(SHADOWED), "sqlite", code=code).ok
    with pytest.warns(rulec.RulecWarning, match="fingerprint"):
        stale = rulec.verify(rulec.parse(SHADOWED.replace("x > 1", "x > 0")), "sqlite", code=code)
    assert not stale.ok and "DIFFERS" in stale._repr_html_()


def test_build_writes_what_the_command_writes(cli, penguins, penguins_csv, tmp_path):
    built = rulec.build(*penguins, tmp_path / "a", to=["sqlite"], method="tree")
    cli("build", penguins_csv, "--target", "species", "--method", "tree", "--to", "sqlite", "-o", tmp_path / "b")
    assert built.ok and "On 69 held-out rows" in str(built)
    for name in ("model.rules", "model.sqlite.sql"):
        assert (tmp_path / "a" / name).read_text() == (tmp_path / "b" / name).read_text()


def test_the_page_and_the_terminal_make_the_same_simplest_guess(tmp_path):
    X, y = pd.DataFrame({"x": np.arange(40.0)}), np.repeat(["a", "b"], [30, 10])
    built = rulec.build(X, y, tmp_path, to=["sqlite"], method="tree", test=(X[26:], y[26:]))
    assert "majority guess 0.286" in " ".join(str(built).split())
    assert "28.6%" in (tmp_path / "report.html").read_text()


def test_build_reports_by_a_group_that_the_rules_do_not_use_and_weighs_held_out_rows(penguins_csv, tmp_path):
    rows = pd.read_csv(penguins_csv).assign(w=lambda own: 1 + 9 * (own["species"] == "Adelie"))
    options = {"ignore": ["island"], "group": "island", "sample_weight": "w", "method": "tree", "to": ["sqlite"]}
    assert "majority guess  0.885" in str(rulec.build(rows, "species", tmp_path, **options))  # 300 of 339
    page = (tmp_path / "report.html").read_text()
    assert "Torgersen" in page and "88.5%" in page


def test_explain_counts_rows_from_one(program, penguins):
    lines = rulec.explain(program, penguins[0], rows=[2])
    assert set(lines["row"]) == {2}
    assert lines[lines["decides"]]["rule_id"].tolist() == [rulec.predict(program, penguins[0])["rule_id"][1]]


def test_cuts_are_data_and_change_no_fingerprint(penguins):
    rows = penguins[0].dropna(subset="body_mass_g")
    program = rulec.learn(rows, "body_mass_g", method="stel", discretize=3, max_rules=3)
    text = rulec.dumps(program)
    assert text.startswith("rules 3\n") and "\ncuts 3700, 4550\n" in text and rulec.parse(text) == program
    assert rulec.evaluate(replace(program, notes=()), rows).accuracy > 0.7
    with pytest.raises(rulec.RulecError, match="each above the one before"):
        rulec.parse(text.replace("cuts 3700, 4550", "cuts 4550, 3700"))


def test_a_log_has_one_line_for_each_step(capsys, monkeypatch):
    monkeypatch.setattr(terminal, "_QUIET_SECONDS", 0)
    display = terminal._Display()
    with progress.displayed_by(display), progress.stage("scoring") as describe:
        for rows in range(3):
            describe(f"scored {rows} rows")
            display.tick()
            with progress.stage("compiling"):
                display.tick()
    assert capsys.readouterr().err == "scoring ...\ncompiling ...\n"


@pytest.mark.parametrize("command", [[], ["learn"], ["predict"], ["intrees", "extract"]])
def test_help_shows_no_type_for_a_switch(cli, command):
    shown = cli(*command, "--help").out
    assert "--help" in shown and "<bool>" not in shown

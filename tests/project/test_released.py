"""What earlier releases offered and wrote. The files in `released` stand for users' own, and are never edited."""

import json
import pickle
from pathlib import Path

import pandas as pd
import pytest
from openpyxl import Workbook

import rulec
from rulec.language.printer import fingerprint
from tests.project.surface import command_surface, python_surface

RELEASED = Path(__file__).parent / "released"


def test_every_name_argument_and_flag_is_still_there():
    now = python_surface() | command_surface()
    for name, released in json.loads((RELEASED / "surface.json").read_text()).items():
        assert [entry for entry in released if entry not in now[name]] == [], name
        if name.startswith("rulec."):
            by_position = [entry for entry in released if "(keyword)" not in entry and "**" not in entry]
            assert now[name][: len(by_position)] == by_position, name
            assert all("=" in entry or "*" in entry for entry in now[name] if entry not in released), name


def test_a_pool_opens_and_covers(penguins, tmp_path):
    pool = rulec.RulePool.load(RELEASED / "pool.rules")
    pool.save(tmp_path / "again.rules")
    assert (tmp_path / "again.rules").read_text() == (RELEASED / "pool.rules").read_text()
    assert rulec.evaluate(pool.cover(*penguins, max_rules=1), *penguins).by_class["recall"]["Gentoo"] > 0.9


def test_a_rule_table_opens_with_its_figures(cli, penguins_csv, tmp_path):
    table = RELEASED / "rule-table.csv"
    assert cli("measure", table, penguins_csv, "--target", "species", "-o", tmp_path / "m.csv").status == 0
    columns = ["prediction", "length", "frequency", "error"]
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "m.csv")[columns], pd.read_csv(table)[columns])


def test_cuts_in_a_note_still_give_the_levels(penguins):
    program = rulec.load(RELEASED / "levels.rules")
    assert rulec.dumps(program) == (RELEASED / "levels.rules").read_text()
    assert fingerprint(program) == "sha256:1f503887a8524475"
    rows = penguins[0].dropna(subset="body_mass_g")
    assert rulec.evaluate(program, rows).accuracy == pytest.approx(281 / 342)


def test_decisions_replay_on_codes_ids_and_weights_as_they_were_read(cli, tmp_path):
    decided, table, saved = rulec.load(RELEASED / "decided.rules"), RELEASED / "decided.csv", tmp_path / "again.json"
    X = pd.read_csv(table, keep_default_na=False)
    y, weights = X.pop("y"), X.pop("w")
    session = rulec.TreeSession.load(RELEASED / "decisions-2.json", X, y, sample_weight=weights)
    assert (session.notes, session.program.lists) == ((), decided.lists)
    session.save(saved)
    assert cli("grow", table, "--weights", "w", "--terminal", "--decisions", saved, "-o", tmp_path / "t").status == 0
    assert rulec.load(tmp_path / "t").lists == decided.lists


@pytest.mark.parametrize("kind", ["xlsx", "csv"])
def test_decisions_replay_on_percentages_as_they_were_read(cli, tmp_path, kind):
    book, table, saved = Workbook(), tmp_path / f"rates.{kind}", tmp_path / "decisions.json"
    rows = [(rate, "bad" if rate > 41 else "good") for rate in range(60)]
    if kind == "csv":
        table.write_text("rate,y\n" + "".join(f"{rate}%,{label}\n" for rate, label in rows))
    else:
        book.active.append(["rate", "y"])
        for rate, label in rows:
            book.active.append([rate / 100, label])
            book.active.cell(rate + 2, 1).number_format = "0%"
        book.save(table)
    cut = 41 if kind == "csv" else 0.41
    step = {"node": 1, "rows": 60, "split": f"rate <= {cut}", "by": "automatic", "pinned": False}
    older = json.loads((RELEASED / "decisions-2.json").read_text())
    older |= {"classes": ["bad", "good"], "rows": {"holdout": 0}, "steps": [step], "earlier": []}
    saved.write_text(json.dumps(older))
    assert cli("grow", table, "--terminal", "--decisions", saved, "-o", tmp_path / "t").status == 0
    assert f'if rate > {cut} then "bad"' in (tmp_path / "t").read_text()


def test_a_pickled_program_opens(penguins):
    program, loaded = pickle.loads((RELEASED / "program.pickle").read_bytes()), rulec.load(RELEASED / "levels.rules")
    assert program == loaded
    assert rulec.predict(program, penguins[0]).equals(rulec.predict(loaded, penguins[0]))


def test_a_pickled_sum_opens():
    program = pickle.loads((RELEASED / "sum.pickle").read_bytes())
    loaded = rulec.load(RELEASED.parents[1] / "language/format_1/sum.rules")
    assert program == loaded == pickle.loads(pickle.dumps(program))
    assert fingerprint(program) == fingerprint(loaded)


def test_pickled_cards_votes_and_estimators_open(penguins):
    stored = pickle.loads((RELEASED / "rules-2.pickle").read_bytes())
    assert rulec.dumps(stored["card"]) == (RELEASED / "card.rules").read_text()
    assert stored["vote"] == rulec.load(RELEASED.parents[1] / "language/format_1/vote.rules")
    for estimator, text in zip(stored["estimators"], stored["texts"], strict=True):
        X = penguins[0][estimator.feature_names_in_]
        assert rulec.dumps(estimator.program_) == text
        assert estimator.predict(X).tolist() == rulec.parse(text).predict(X).tolist()


def test_a_program_pickles_as_its_text():
    program = rulec.load(RELEASED / "card.rules")
    pickled = pickle.dumps(program)
    assert rulec.dumps(program).encode() in pickled
    assert b"elements" not in pickled
    assert pickle.loads(pickled) == program


def test_the_rule_precision_of_a_stored_te2rules_list_is_no_operating_point():
    earlier = rulec.parse(
        'rules 2\nfeature x number\ntarget y class "a", "b"\nlist main\n  r1: if x > 79 then "a"\n  default: else "b"\n'
        'made method "te2rules"\nmade min_precision 0.99\n'
    )
    rows = pd.DataFrame({"x": range(100), "y": ["b"] * 80 + ["a", "a", "a", "b"] * 5})
    assert "min_precision" not in dict(rulec.learn(rows, start_from=earlier, effort=0.1).made)

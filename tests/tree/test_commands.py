"""`rulec learn --method tree` and `rulec grow --terminal`."""

import io
import shutil
import socket
import textwrap

import numpy as np
import pandas as pd
import pytest

import rulec
from rulec.api.growing import Study
from rulec.learners.tree.decisions import Settings
from tests.tree.test_session import VERSION_1


@pytest.fixture
def grow(cli, penguins_csv, monkeypatch):
    def run(answers, *flags):
        monkeypatch.setattr("sys.stdin", io.StringIO(answers))
        return cli("grow", penguins_csv, "--target", "species", "--terminal", *flags)

    return run


@pytest.fixture
def taken_port():
    """A server that is given this port fails, and so cannot keep a test waiting."""
    with socket.create_server(("127.0.0.1", 0)) as taken:
        yield taken.getsockname()[1]


def test_finishing_at_once_gives_the_rules_of_learn(grow, cli, penguins_csv, tmp_path):
    (tmp_path / "costs.csv").write_text("0,1,1\n6,0,6\n1,1,0\n")
    flags = ["--criterion", "auc-global", "--costs", tmp_path / "costs.csv", "--max-rules", 3, "-o"]
    grown = grow("finish\n", *flags, tmp_path / "grown.rules")
    learned = cli("learn", penguins_csv, "--target", "species", "--method", "tree", *flags, tmp_path / "learned.rules")
    assert (grown.status, learned.status) == (0, 0)
    assert (tmp_path / "grown.rules").read_text() == (tmp_path / "learned.rules").read_text()
    assert all(word in grown.out for word in ("held-out accuracy", "held-out cost", "conviction"))


def test_wrong_answers_are_asked_again(grow, tmp_path):
    answers = "9\nsplit wing > 1\nundo\nshow 2\n2\nundo\nsplit body_mass_g < 4500\nleaf\nleaf\n"
    finished = grow(answers, "-o", tmp_path / "model.rules")
    assert finished.status == 0
    assert all(words in finished.err for words in ("numbered 1 to 3", "no column 'wing'", "no decision to undo"))
    assert [feature.name for feature in rulec.load(tmp_path / "model.rules").inputs] == ["body_mass_g"]


def test_a_decisions_file_resumes_and_replays(grow, tmp_path):
    saving = ["--decisions", tmp_path / "d.json", "-o", tmp_path / "model.rules"]
    assert grow("3\nquit\n", "--max-depth", 3, *saving).status == 0
    assert not (tmp_path / "model.rules").exists()
    assert "input ended" in grow("", *saving).err
    assert "--max-depth changes that setting from 3" in grow("quit\n", "--max-depth", 5, *saving).err
    resumed = grow("finish\n", *saving)
    assert "node 1 be split" not in resumed.out
    assert grow("3\nfinish\n", "--max-depth", 3).out.endswith(grow("", *saving).out)
    assert "other rows" in grow("quit\n", "--seed", 1, *saving).err


def test_a_file_knows_its_rows_and_opening_never_rewrites_it(grow, cli, penguins_csv, tmp_path):
    file = tmp_path / "d.json"
    first = grow("split body_mass_g > 6200\nquit\n", "--holdout", 0, "--ignore", "island", "--decisions", file)
    saved = file.read_text()
    again = grow("quit\n", "--decisions", file)
    assert first.out.endswith(again.out)
    assert "other rows" not in again.err
    assert (
        "is for the target 'species'"
        in cli("grow", penguins_csv, "--target", "sex", "--terminal", "--decisions", file).err
    )
    assert (
        "did not apply to these: body_mass_g > 6200"
        in grow("quit\n", "--holdout", 0.9, "--seed", 1, "--decisions", file).err
    )
    assert file.read_text() == saved
    assert "are kept in" in grow("finish\n", "--holdout", 0.9, "--seed", 1, "--decisions", file).err
    assert (tmp_path / "d-2.json").read_text() == saved


def test_a_file_of_version_1_resumes_on_all_its_rows(grow, tmp_path):
    shutil.copy(VERSION_1, tmp_path / "d.json")
    finished = grow("quit\n", "--decisions", tmp_path / "d.json")
    assert "other rows" not in finished.err
    assert textwrap.indent(VERSION_1.with_suffix(".txt").read_text().rstrip(), "  ") in finished.out


def test_the_first_command_still_opens_a_file_whose_settings_were_changed(penguins_csv, tmp_path):
    arguments = penguins_csv, {"target": "species", "max_depth": 3}, tmp_path / "d.json"
    study = Study(*arguments)
    study.start(Settings.named({"max_depth": 4}))
    study.keep()
    again = Study(*arguments)
    assert again.settings.tree.max_depth == 4
    assert "the later setting holds: 4" in again.notes[0]


def test_two_runs_on_one_file_both_keep_their_work(grow, penguins_csv, tmp_path):
    grow("quit\n", "--decisions", tmp_path / "d.json")
    studies = [Study(penguins_csv, {}, tmp_path / "d.json") for _ in range(2)]
    for place, study in enumerate(studies):
        study.session.choose(place)
        study.keep()
    assert "Decisions now go to" in studies[1].notes[0]
    for study, name in zip(studies, ("d.json", "d-2.json"), strict=True):
        assert Study(penguins_csv, {}, tmp_path / name).session.tree == study.session.tree


def test_classes_to_ask_about_are_flags(grow):
    finished = grow("", "--ask", "classes", "--ask-classes", "Gentoo=1")
    assert finished.status == 0
    assert finished.out.startswith("The finished tree.")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "--target"),
        (["--target", "species"], "choose another with --port"),
        (["--target", "bill_length_mm"], "needs classes"),
        (["--target", "species", "--ordered", "island=Dream"], "lacks 'Biscoe'"),
        (["--target", "species", "--criterion", "renyi", "--entropy-order", "-1"], "above 0"),
    ],
)
def test_bad_input_is_refused_before_the_server_starts(cli, penguins_csv, taken_port, flags, message):
    finished = cli("grow", penguins_csv, "--no-browser", "--port", taken_port, *flags)
    assert finished.status == 2
    assert message in finished.err


def test_held_out_figures_and_saved_rows_follow_counts(tmp_path):
    rows = pd.DataFrame({"x": [0, 0, 1, 1, 2], "y": list("ababa"), "n": [900, 100, 100, 900, 1]})
    rows.to_csv(tmp_path / "grouped.csv", index=False)
    study = Study(tmp_path / "grouped.csv", {"target": "y", "counts": "n"})
    study.start(Settings())
    study.session.finish()
    assert study.session.tree.held_out.accuracy == pytest.approx(0.9, abs=0.04)
    assert pd.read_csv(io.StringIO(study.rows_text())).groupby("row")["cases"].sum().tolist() == rows.n.tolist()


def test_the_rows_of_a_study_keep_the_dates_behind_a_derived_value(tmp_path):
    born = [*pd.date_range("1960-02-03", periods=59, freq="200D").strftime("%Y-%m-%d"), ""]
    rows = pd.DataFrame({"born": born, "applied": pd.date_range("2024", periods=60), "y": ["good"] * 40 + ["bad"] * 20})
    rows.to_csv(tmp_path / "rows.csv", index=False)
    study = Study(tmp_path / "rows.csv", {"target": "y", "derive": ("age = years(born, applied)",)})
    study.start(Settings())
    written = pd.read_csv(io.StringIO(study.rows_text()), keep_default_na=False)
    assert written.sort_values("row")["born"].tolist() == born


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("day < 2020-03-01", "day is a date"),
        ("a/b > 1", "type ratio > 1"),
        ("a + b > 1", "--derive 'value = a \\+ b'"),
        ("home is rent or own", "type home in {rent, own}"),
    ],
)
def test_a_derived_value_has_a_short_threshold_and_its_own_advice(typed, advice):
    a, b = np.random.default_rng(0).integers(100, 999, (2, 90))
    X = pd.DataFrame({"a": a, "b": b, "home": ["rent", "own", "boat"] * 30, "day": pd.date_range("2020", periods=90)})
    session = rulec.TreeSession(X, a / b > 0.7, derive={"ratio": "a / b", "weekday": "weekday(day)"}, max_depth=1)
    assert session.candidates[0].split == "ratio <= 0.7"
    with pytest.raises(rulec.RulecError, match=advice):
        session.split(typed)

import re

import pandas as pd

import rulec
from rulec.language.printer import fingerprint


def test_build_learns_compiles_verifies_and_reports(cli, penguins_csv, tmp_path):
    done = cli("build", penguins_csv, "--target", "species", "--to", "python", "--to", "duckdb", "-o", tmp_path)
    assert done.status == 0
    assert float(re.search(r"accuracy of the rules +([\d.]+)", done.out)[1]) > 0.9
    assert "accuracy of the smooth teacher" in done.out
    assert len(re.findall(r"agrees on \d+ rows", done.out)) == 2
    written = {path.name: path.read_text(encoding="utf-8") for path in tmp_path.iterdir()}
    assert set(written) == {"model.rules", "model.py", "model.duckdb.sql", "report.html"}
    program = rulec.parse(written.pop("model.rules"))
    assert all(fingerprint(program) in text for text in written.values())


def test_absent_engines_are_named_and_all_code_is_still_written(cli, penguins_csv, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    done = cli("build", penguins_csv, "--target", "species", "--method", "stel", "-o", tmp_path)
    assert done.status == 0
    assert "not checked: javac is not on the PATH" in done.out
    assert len(list(tmp_path.iterdir())) == 11


def test_a_failed_build_leaves_earlier_output(cli, penguins_csv, tmp_path):
    (tmp_path / "model.rules").write_text("earlier")
    for wrong in (["--target", "specie"], ["--target", "species", "--name", "a/b"]):
        done = cli("build", penguins_csv, *wrong, "-o", tmp_path)
        assert (done.status, len(done.err.splitlines())) == (2, 1)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_build_from_a_folder_of_parts(cli, penguins_csv, tmp_path):
    frame = pd.read_csv(penguins_csv)
    (tmp_path / "parts").mkdir()
    for part in range(2):
        frame[part::2].to_csv(tmp_path / "parts" / f"{part}.csv", index=False)
    done = cli("build", tmp_path / "parts", "--target", "species", "--to", "sqlite", "-o", tmp_path / "out")
    assert (done.status, "344 rows of data" in done.out) == (0, True)

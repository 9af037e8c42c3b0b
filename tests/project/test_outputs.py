import shutil

import pytest

from tests.samples import CREDIT


@pytest.mark.parametrize(
    "command",
    [
        "learn d.csv --target species -o d.csv",
        "learn *.csv --target species -o d.csv",
        "learn d.csv --target species --pin a.rules -o a.rules",
        "learn d.csv --target species --method te2rules --save-pool d.csv",
        "import d.csv -o d.csv",
        "check a.rules --simplified a.rules",
        "compile a.rules --to java -o ./a.rules",
        "verify a.rules --data d.csv --witnesses d.csv",
        "merge a.rules a.rules --data d.csv -o a.rules",
        "grow d.csv --target species --terminal -o d.csv",
        "intrees extract d.csv --target species -o d.csv",
    ],
)
def test_no_command_writes_over_its_input(cli, penguins_csv, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    shutil.copy(penguins_csv, "d.csv")
    (tmp_path / "a.rules").write_text(CREDIT)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    done = cli(*command.split())
    assert (done.status, "would overwrite an input" in done.err) == (2, True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before

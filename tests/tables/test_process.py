"""Commands as processes: pipes, signals, permissions and writes that fail."""

import io
import os
import resource
import signal
import subprocess
import sys
import time

import pytest

RULES = "rules 1\nfeature x number\ntarget y number\nlist main\n high: if x > 1 then 1\n default: else 0\n"


@pytest.fixture
def rules(saved):
    return saved(RULES, "model.rules")


def started(*arguments, env=None, **settings):
    command = [sys.executable, "-m", "rulec", *map(str, arguments)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | (env or {}), **settings)


def test_a_dash_is_standard_input(cli, rules, monkeypatch):
    def piped(text, *arguments):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        return cli(*arguments)

    assert piped("x\n2\n", "predict", rules, "-", "--keep-all").out.splitlines()[1].startswith("2,1,high")
    assert piped("z\n2\n", "predict", rules, "-").err.startswith("error: standard input has no column 'x'")
    assert "if x" in piped("x,y\n" + "1,a\n2,b\n" * 20, "learn", "-", "--target", "y", "--method", "tree").out


def test_sigterm_leaves_no_copy_of_the_data(rules, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    with started("predict", rules, "-", stdin=subprocess.PIPE, env={"TMPDIR": str(scratch)}) as process:
        while not list(scratch.glob("*/*")) and process.poll() is None:
            time.sleep(0.01)
        process.terminate()
        assert (process.wait(), process.stderr.read()) == (128 + signal.SIGTERM, "")
    assert not list(scratch.iterdir())


def test_a_closed_pipe_is_not_a_difference(rules):
    reader, writer = os.pipe()
    os.close(reader)
    process = started("diff", rules, rules, stdout=writer)
    os.close(writer)
    assert (process.communicate()[1], process.returncode) == ("", 141)


@pytest.mark.parametrize("to_file", [False, True])
def test_output_that_is_cut_short_fails_by_name(rules, saved, to_file):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    output = saved("earlier", "model.py")
    with saved("", "printed").open("w") as printed:
        arguments = ["compile", rules, "--to", "python", *(["-o", output] if to_file else [])]
        environment = {"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"}
        process = started(*arguments, stdout=printed, preexec_fn=limit, env=environment)
        assert process.communicate()[1] == f"error: {output if to_file else 'standard output'}: File too large\n"
    assert (process.returncode, output.read_text()) == (2, "earlier")


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_an_output_keeps_its_permissions(cli, rules, saved, name):
    (output := saved("earlier", name)).chmod(0o640)
    assert cli("predict", rules, saved("x\n2\n"), "-o", output).status == 0
    assert output.stat().st_mode & 0o777 == 0o640
    assert b"high" in output.read_bytes()

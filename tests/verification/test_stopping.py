"""An interrupted `verify` leaves no process and no folder."""

import os
import signal
import subprocess
import sys
import time

import pytest

import rulec
from rulec.verification.exchange import execute
from rulec.verification.stopping import SideThread
from tests.samples import CREDIT

SCRIPT = "import os, pathlib, sys, time; pathlib.Path(sys.argv[1]).write_text(str(os.getpid())); time.sleep(60)"


def written_pid(path):
    deadline = time.monotonic() + 60
    while not (path.exists() and path.read_text()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return int(path.read_text())


def test_an_interrupt_ends_what_the_other_thread_runs(tmp_path):
    side = SideThread(lambda: execute([sys.executable, "-c", SCRIPT, str(tmp_path / "pid")]))
    with pytest.raises(KeyboardInterrupt), side:
        pid = written_pid(tmp_path / "pid")
        raise KeyboardInterrupt
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


def test_an_error_on_the_other_thread_is_raised():
    with pytest.raises(ZeroDivisionError), SideThread(lambda: 1 / 0):
        pass


@pytest.mark.parametrize("stop", [signal.SIGTERM, pytest.param(signal.SIGINT, marks=pytest.mark.heavy)])
def test_the_command_stops_code_that_never_ends(engines, tmp_path, stop):
    assert engines["r"].version
    (temporary := tmp_path / "temporary").mkdir()
    (tmp_path / "m.rules").write_text(CREDIT)
    endless = 'writeLines(as.character(Sys.getpid()), Sys.getenv("PID_FILE")); repeat Sys.sleep(1)\n'
    (tmp_path / "model.R").write_text(rulec.compile(rulec.parse(CREDIT), "r") + endless)
    command = [sys.executable, "-m", "rulec", "verify", "m.rules", "--code", "model.R"]
    settings = os.environ | {"TMPDIR": str(temporary), "PID_FILE": str(tmp_path / "pid")}

    def hear_ctrl_c():  # a job in the background starts with it ignored
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(command, cwd=tmp_path, env=settings, preexec_fn=hear_ctrl_c) as verifying:
        pid = written_pid(tmp_path / "pid")
        verifying.send_signal(stop)
        assert verifying.wait(30) == 128 + stop
    assert list(temporary.iterdir()) == []
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)

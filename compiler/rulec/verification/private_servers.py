"""Throw-away database servers. Each listens only on a socket in a private folder, and is gone afterwards."""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote

from rulec.verification.jobs import EngineAbsent

_START_SECONDS = 120


@contextmanager
def private_postgres() -> Iterator[str]:
    """Yields the server's DSN."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: float(path.parent.name), reverse=True)
    initdb, server = (_find(name, "PostgreSQL", debian) for name in ("initdb", "postgres"))
    with _private_folder() as (folder, account):
        data = str(folder / "data")
        _prepare([initdb, "-D", data, "-A", "trust", "-U", "rulec", "-E", "UTF8", "--locale=C", "--no-sync"], account)
        command = [server, "-D", data, "-k", str(folder), "-c", "listen_addresses=", "-c", "fsync=off"]
        with _running(command, account, "ready to accept connections", signal.SIGINT):
            yield f"postgresql://rulec@/postgres?host={quote(str(folder))}"


@contextmanager
def private_mariadb() -> Iterator[str]:
    """Yields the server's DSN."""
    install, server = (_find(name, "MariaDB", [Path("/usr/sbin")]) for name in ("mariadb-install-db", "mariadbd"))
    with _private_folder() as (folder, account):
        common = ["--no-defaults", f"--datadir={folder}/data", f"--tmpdir={folder}", "--innodb-log-file-size=4M"]
        _prepare([install, *common, "--auth-root-authentication-method=normal", "--skip-name-resolve"], account)
        command = [server, *common, f"--socket={folder}/socket", "--skip-networking", "--max-allowed-packet=1G"]
        with _running(command, account, "ready for connections", signal.SIGKILL):
            yield f"mysql://root@localhost/test?unix_socket={quote(str(folder))}/socket"


def _find(name: str, product: str, folders: Sequence[Path]) -> str:
    path = shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), *map(str, folders)]))
    if path is None:
        raise EngineAbsent(f"no {product} server is installed; install one, or pass --dsn")
    return path


@contextmanager
def _private_folder() -> Iterator[tuple[Path, dict[str, Any]]]:
    """A folder, and the arguments that run a process in it. The servers refuse to run as root."""
    with TemporaryDirectory(prefix="rulec-") as name:
        account: dict[str, Any] = {"cwd": name, "stdin": subprocess.DEVNULL}
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            shutil.chown(name, "nobody")
            account["user"] = "nobody"
        yield Path(name), account


def _prepare(command: list[str], account: dict[str, Any]) -> None:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", **account)
    if done.returncode:
        raise EngineAbsent(f"{Path(command[0]).name} failed: {' '.join((done.stderr or done.stdout).split())[:200]}")


@contextmanager
def _running(command: list[str], account: dict[str, Any], ready: str, stop: int) -> Iterator[None]:
    """Run a server, and wait until its log says `ready`."""
    log = Path(account["cwd"], "log")
    with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output, **account) as server:
        try:
            deadline = time.monotonic() + _START_SECONDS
            while ready not in (said := log.read_text(errors="replace")):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise EngineAbsent(f"{Path(command[0]).name} did not start: {' '.join(said.split())[-200:]}")
                time.sleep(0.05)
            yield
        finally:
            server.send_signal(stop)

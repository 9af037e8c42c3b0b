"""Throw-away database servers, which are gone afterwards even if this process is killed.

Each listens only on a socket in a private folder, but for Trino, which has no such thing and listens on 127.0.0.1.
"""

import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from rulec.verification import guardian
from rulec.verification.exchange import program_path
from rulec.verification.jobs import EngineAbsent
from rulec.verification.stopping import stopped_by

_START_SECONDS = 300
_SYSTEM = [Path("/usr/sbin")]


@contextmanager
def private_postgres() -> Iterator[str]:
    """Yields the server's DSN, as do the others."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: float(path.parent.name), reverse=True)
    initdb, server = (_find(name, "PostgreSQL", debian) for name in ("initdb", "postgres"))
    with _private_folder("nobody", "SIGINT") as place:
        data = str(place.folder / "data")
        place.prepare([initdb, "-D", data, "-A", "trust", "-U", "rulec", "-E", "UTF8", "--locale=C", "--no-sync"])
        command = [server, "-D", data, "-k", str(place.folder), "-c", "listen_addresses=", "-c", "fsync=off"]
        with place.serving(command, "ready to accept connections"):
            yield f"postgresql://rulec@/postgres?host={quote(str(place.folder))}"


def private_mysql_or_mariadb() -> AbstractContextManager[str]:
    """MySQL itself if it is installed. MariaDB also has a program named mysqld."""
    server = _which("mysqld", _SYSTEM)
    if server and b"MariaDB" not in subprocess.run([server, "--no-defaults", "--version"], capture_output=True).stdout:
        return private_mysql(server)
    return private_mariadb()


@contextmanager
def private_mariadb() -> Iterator[str]:
    install, server = (_find(name, "MySQL or MariaDB", _SYSTEM) for name in ("mariadb-install-db", "mariadbd"))
    with _private_folder("nobody") as place:
        common = [*_mysql_files(place.folder), "--innodb-log-file-size=4M"]
        place.prepare([install, *common, "--auth-root-authentication-method=normal", "--skip-name-resolve"])
        with _serving_mysql(place, [server, *common]) as dsn:
            yield dsn


@contextmanager
def private_mysql(server: str) -> Iterator[str]:
    with _private_folder() as place:
        common = [server, *_mysql_files(place.folder), "--skip-log-bin", "--innodb-flush-method=nosync"]
        common += ["--user=root"] * _is_root()  # no other account may be able to read where it is installed
        place.prepare([*common, "--initialize-insecure"])
        (place.folder / "start.sql").write_text("CREATE DATABASE test;\n")
        with _serving_mysql(place, [*common, "--mysqlx=OFF", f"--init-file={place.folder}/start.sql"]) as dsn:
            yield dsn


@contextmanager
def private_trino() -> Iterator[str]:
    """From $TRINO_HOME, or from the conda environment whose `trino-server` is on the PATH."""
    home = Path(os.environ.get("TRINO_HOME") or Path(_find("trino-server", "Trino", []), "../../opt/trino-server"))
    home = Path(os.path.normpath(home.absolute()))
    java = program_path("java", "Trino needs Java")
    if not (home / "plugin/memory").is_dir():
        raise EngineAbsent(f"no Trino server is in {home}; install one, or pass --dsn")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with _private_folder() as place:
        (place.folder / "plugin").mkdir()
        (place.folder / "plugin/memory").symlink_to(home / "plugin/memory")
        (place.folder / "etc/catalog").mkdir(parents=True)
        (place.folder / "etc/catalog/memory.properties").write_text("connector.name=memory\n")
        (place.folder / "config").write_text(
            f"node.environment=rulec\nnode.bind-ip=127.0.0.1\nnode.internal-address=127.0.0.1\nweb-ui.enabled=false\n"
            f"http-server.http.port={port}\ndiscovery.uri=http://127.0.0.1:{port}\nquery.max-length=1000000000\n"
        )
        settings = ["-Xmx4G", "-XX:TieredStopAtLevel=1", f"-Djava.io.tmpdir={place.folder}", "-Dconfig=config"]
        with place.serving([java, *settings, "-cp", f"{home}/lib/*", "io.trino.server.TrinoServer"], "SERVER STARTED"):
            yield f"trino://rulec@127.0.0.1:{port}/memory"


class _Place:
    """A private folder, the user who runs programs in it, if another, and the signal that stops them."""

    def __init__(self, folder: Path, user: str, stop: str) -> None:
        self.folder = folder
        self._user = user
        self._stop = stop
        self._log = folder / "log"

    def prepare(self, command: list[str]) -> None:
        with self._running(command) as process:
            if process.wait():
                raise EngineAbsent(f"{Path(command[0]).name} failed: {self._said()[-200:]}")

    @contextmanager
    def serving(self, command: list[str], ready: str) -> Iterator[None]:
        """Run a server, and wait until its log says `ready`."""
        with self._running(command) as server:
            deadline = time.monotonic() + _START_SECONDS
            while ready not in self._said():
                if server.poll() is not None or time.monotonic() > deadline:
                    raise EngineAbsent(f"{Path(command[0]).name} did not start: {self._said()[-200:]}")
                time.sleep(0.05)
            yield

    @contextmanager
    def _running(self, command: list[str]) -> Iterator[subprocess.Popen[bytes]]:
        def stop() -> None:
            with suppress(OSError):  # it has ended already
                assert process.stdin
                process.stdin.write(b".")

        guarded = [sys.executable, "-I", guardian.__file__, self._user, self._stop, *command]
        with self._log.open("wb") as log:
            process = subprocess.Popen(
                guarded, 0, stdin=subprocess.PIPE, stdout=log, stderr=log, cwd=self.folder, start_new_session=True
            )
        with process:
            try:
                with stopped_by(stop):
                    yield process
            finally:
                stop()
                process.wait()

    def _said(self) -> str:
        return " ".join(self._log.read_text(errors="replace").split())


@contextmanager
def _private_folder(instead_of_root: str = "", stop: str = "SIGKILL") -> Iterator[_Place]:
    """Some servers refuse to run as root."""
    with TemporaryDirectory(prefix="rulec-") as name:
        if user := instead_of_root * _is_root():
            shutil.chown(name, user)
        yield _Place(Path(name), user, stop)


def _mysql_files(folder: Path) -> list[str]:
    return ["--no-defaults", f"--datadir={folder}/data", f"--tmpdir={folder}"]


@contextmanager
def _serving_mysql(place: _Place, command: list[str]) -> Iterator[str]:
    options = [f"--socket={place.folder}/socket", "--skip-networking", "--max-allowed-packet=1G"]
    with place.serving([*command, *options], "ready for connections"):
        yield f"mysql://root@localhost/test?unix_socket={quote(str(place.folder))}/socket"


def _is_root() -> bool:
    return hasattr(os, "geteuid") and os.geteuid() == 0


def _which(name: str, folders: Sequence[Path]) -> str | None:
    return shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), *map(str, folders)]))


def _find(name: str, product: str, folders: Sequence[Path]) -> str:
    if (path := _which(name, folders)) is None:
        raise EngineAbsent(f"no {product} server is installed; install one, or pass --dsn")
    return path

"""A script that runs a server for as long as the process that started it lives, however that one ends.

Its arguments are a user or nothing, the name of the signal that stops the server, and the command. The parent holds
its standard input. A byte there asks for a stop. The end of the input says that the parent is gone, so the working
folder is removed too. It imports nothing from rulec, so that it starts at once.
"""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from threading import Event, Thread


def guard(user: str, stop: str, command: list[str]) -> int:
    server = subprocess.Popen(command, stdin=subprocess.DEVNULL, user=user or None, start_new_session=True)
    orphaned = Event()

    def stop_server(*_: object) -> None:
        if hasattr(os, "killpg"):
            with suppress(ProcessLookupError):
                os.killpg(server.pid, getattr(signal, stop))
        else:
            server.kill()

    def watch() -> None:
        if not os.read(0, 1):
            orphaned.set()
        stop_server()

    signal.signal(signal.SIGTERM, stop_server)
    Thread(target=watch, daemon=True).start()
    status = server.wait()
    if orphaned.is_set():
        folder = Path.cwd()
        os.chdir(os.pardir)
        shutil.rmtree(folder, ignore_errors=True)
    return status


if __name__ == "__main__":
    sys.exit(guard(sys.argv[1], sys.argv[2], sys.argv[3:]))

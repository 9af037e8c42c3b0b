"""How a command ends when it is told to stop, or when its output cannot be written."""

import io
import logging
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

from rulec.base.files import naming
from rulec.cli.terminal import Exit

_STOPS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def stopping_cleanly() -> Iterator[None]:
    """Every request to stop unwinds as Ctrl+C does, and the status is 128 plus the signal's number."""
    received: list[int] = []

    def stop(number: int, _: Any) -> None:
        received.append(number)
        logging.disable()  # Dask logs a traceback for each wait that is given up
        if number == signal.SIGINT or len(received) == 1:  # `timeout` signals twice, which must not end the clean-up
            raise KeyboardInterrupt

    stops = _STOPS if threading.current_thread() is threading.main_thread() else []
    earlier = {number: signal.signal(number, stop) for number in stops if signal.getsignal(number) != signal.SIG_IGN}
    try:
        yield
    except BaseException as error:  # DuckDB and numba turn an interrupt into errors of their own
        if received and not (isinstance(error, SystemExit) and not error.code):
            sys.exit(128 + received[0])
        raise
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler or signal.SIG_DFL)


class _StandardOutput(io.FileIO):
    def write(self, data: Any) -> int:
        with naming("standard output"):
            return super().write(data)


@contextmanager
def checked_output() -> Iterator[None]:
    """Standard output is UTF-8 whatever the locale, and is written in full or else the command fails."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    original = sys.__stdout__
    if original is None or original is not sys.stdout or original.isatty():
        yield
        return
    # Python's unbuffered stream overlooks a short write, and its buffered one fails only after the status is set.
    buffer = io.BufferedWriter(_StandardOutput(original.fileno(), "w", closefd=False))
    try:
        with io.TextIOWrapper(buffer, "utf-8", line_buffering=True) as output, redirect_stdout(output):
            yield
    except (BrokenPipeError, SystemExit) as error:
        # The reader, such as `head`, has seen enough. Typer has made that status 1, which means "different".
        if isinstance(error, BrokenPipeError) or isinstance(error.__context__, BrokenPipeError):
            sys.exit(Exit.CLOSED_PIPE)
        raise

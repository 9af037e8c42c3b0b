"""What commands show: results on standard output; progress, notices and warnings on standard error."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path

from rulec.base import progress
from rulec.base.files import write_files

_QUIET_SECONDS = 1.0  # work that ends sooner shows no progress
_TICK_SECONDS = 0.25

_lock = threading.Lock()
_status_width = 0

aliases: dict[str, str] = {}
"""What notices call the scratch files that stand for the user's pipes."""


class Exit(IntEnum):
    DIFFERENT = 1
    BAD_INPUT = 2
    NO_ENGINE = 3
    CLOSED_PIPE = 141  # as a shell reports SIGPIPE


def notice(text: str) -> None:
    for scratch, name in aliases.items():
        text = text.replace(scratch, name)
    with _lock:
        _show_status("")
        print(text, file=sys.stderr, flush=True)


def emit(text: str, output: Path | None) -> None:
    """Write a result to a file or, without one, to standard output."""
    if output is None:
        sys.stdout.write(text)
    else:
        write_files({output: text})


class _Display:
    """One self-erasing line on a terminal. In a log, a line for each slow step, once."""

    def __init__(self) -> None:
        self._stages: tuple[progress.Stage, ...] = ()
        self._busy_since = 0.0
        self._logged: set[str] = set()

    def show(self, stages: tuple[progress.Stage, ...]) -> None:
        with _lock:
            self._busy_since, self._stages = self._busy_since if self._stages else time.monotonic(), stages
            if not stages:
                _show_status("")

    def remark(self, text: str) -> None:
        notice(text)

    def tick(self) -> None:
        with _lock:
            seconds = time.monotonic() - self._busy_since
            if not self._stages or seconds < _QUIET_SECONDS:
                return
            if sys.stderr.isatty():
                _show_status(f"{': '.join(stage.status for stage in self._stages)[-70:]} ({seconds:.0f} s)")
            elif new := [stage.name for stage in self._stages if stage.name not in self._logged]:
                print(f"{': '.join(new)} ...", file=sys.stderr, flush=True)
                self._logged.update(new)


@contextmanager
def showing_progress() -> Iterator[None]:
    display, finished = _Display(), threading.Event()

    def keep_ticking() -> None:
        while not finished.wait(_TICK_SECONDS):
            display.tick()

    ticker = threading.Thread(target=keep_ticking, daemon=True)
    ticker.start()
    try:
        with progress.displayed_by(display):
            yield
    finally:
        finished.set()
        ticker.join()


def _show_status(text: str) -> None:
    global _status_width
    if text or _status_width:
        sys.stderr.write(f"\r{text.ljust(_status_width)}\r")
        sys.stderr.flush()
        _status_width = len(text)

"""What commands show: results on standard output; progress, notices and warnings on standard error."""

import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path
from typing import Any

from rulec.base import progress
from rulec.base.files import write_files
from rulec_runtime.text import name_text, value_text

_QUIET_SECONDS = 1.0  # work that ends sooner shows no progress
_TICK_SECONDS = 0.25
_PIPE_REPEAT_SECONDS = 2.0

_lock = threading.Lock()
_status_width = 0


class Exit(IntEnum):
    DIFFERENT = 1
    BAD_INPUT = 2
    NO_ENGINE = 3


def notice(text: str) -> None:
    with _lock:
        _show_status("")
        print(text, file=sys.stderr, flush=True)


def emit(text: str, output: Path | None) -> None:
    """Write a result to a file or, without one, to standard output."""
    if output is None:
        sys.stdout.write(text)
    else:
        write_files({output: text})


def columns_text(rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """A plain table: the first `left` columns are aligned left, and the others right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = (
        "  ".join(cell.ljust(widths[i]) if i < left else cell.rjust(widths[i]) for i, cell in enumerate(row))
        for row in rows
    )
    return "\n".join(line.rstrip() for line in lines)


def row_text(row: Mapping[str, Any]) -> str:
    return ", ".join(f"{name_text(name)} = {cell_text(value)}" for name, value in row.items()) or "any row"


def cell_text(value: Any) -> str:
    return "missing" if value is None else value_text(value) if isinstance(value, str | int | float) else str(value)


@contextmanager
def showing_progress() -> Iterator[None]:
    """One self-erasing line on a terminal; in a log, a line now and then."""
    current: tuple[str, ...] = ()
    busy_since = 0.0
    finished = threading.Event()

    def display(stages: tuple[str, ...]) -> None:
        nonlocal current, busy_since
        with _lock:
            busy_since, current = busy_since if current else time.monotonic(), stages
            if not stages:
                _show_status("")

    def tick() -> None:
        logged, logged_at = "", 0.0
        while not finished.wait(_TICK_SECONDS):
            with _lock:
                now, text = time.monotonic(), ": ".join(current)
                if not current or now - busy_since < _QUIET_SECONDS:
                    continue
                if sys.stderr.isatty():
                    _show_status(f"{text[-70:]} ({now - busy_since:.0f} s)")
                elif text != logged and now - logged_at >= _PIPE_REPEAT_SECONDS:
                    print(f"{text} ...", file=sys.stderr, flush=True)
                    logged, logged_at = text, now

    ticker = threading.Thread(target=tick, daemon=True)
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

"""Progress of slow work. The library is silent; the command line installs a display."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

_stages: list[str] = []
_displays: list[Callable[[tuple[str, ...]], None]] = []


@contextmanager
def stage(description: str) -> Iterator[Callable[[str], None]]:
    """Name the work inside the block. The function that it yields changes the description."""
    if not _displays:
        yield lambda _: None
        return
    depth = len(_stages)

    def describe(text: str) -> None:
        _stages[depth:] = [text]
        _show()

    describe(description)
    try:
        yield describe
    finally:
        del _stages[depth:]
        _show()


@contextmanager
def displayed_by(display: Callable[[tuple[str, ...]], None]) -> Iterator[None]:
    """Call `display` with the open stages, outermost first, whenever they change."""
    _displays.append(display)
    try:
        yield
    finally:
        _displays.remove(display)


def _show() -> None:
    for display in _displays:
        display(tuple(_stages))

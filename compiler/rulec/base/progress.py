"""Progress of slow work, and remarks on the way. The library is silent; the command line installs a display."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, Protocol


class Stage(NamedTuple):
    """`status` starts as the `name`, and may go on to say how far the work has come."""

    name: str
    status: str


class Display(Protocol):
    def show(self, stages: tuple[Stage, ...]) -> None:
        """The open stages, outermost first, have changed."""

    def remark(self, text: str) -> None: ...


_stages: list[Stage] = []
_displays: list[Display] = []


@contextmanager
def stage(name: str) -> Iterator[Callable[[str], None]]:
    """Name the work inside the block. The function that it yields changes the status."""
    if not _displays:
        yield lambda _: None
        return
    depth = len(_stages)

    def describe(status: str) -> None:
        _stages[depth:] = [Stage(name, status)]
        _show()

    describe(name)
    try:
        yield describe
    finally:
        del _stages[depth:]
        _show()


def remark(text: str) -> None:
    """Something worth seeing before the work ends, such as how a file was read."""
    for display in _displays:
        display.remark(text)


@contextmanager
def displayed_by(display: Display) -> Iterator[None]:
    _displays.append(display)
    try:
        yield
    finally:
        _displays.remove(display)


def _show() -> None:
    for display in _displays:
        display.show(tuple(_stages))

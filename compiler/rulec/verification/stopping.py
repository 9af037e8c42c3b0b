"""Engines run on two threads, but Ctrl+C reaches only the main one. This passes it on to the other.

An engine cleans up as its `with` blocks unwind, so all it needs is to be woken from whatever it waits for.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Lock, Thread, current_thread

_CLEAN_UP_SECONDS = 15


class Stopped(BaseException):
    """Unwinds a thread whose work is no longer wanted."""


class SideThread(Thread):
    """Runs `work` during a `with` block, whose end waits for it. If the block is interrupted, the work is stopped."""

    def __init__(self, work: Callable[[], object]) -> None:
        super().__init__(daemon=True)
        self._work = work
        self._wakers = list[Callable[[], object]]()
        self._lock = Lock()
        self._error: BaseException | None = None
        self._running = Lock()  # once `join` has been interrupted, it no longer waits
        self.stopping = False

    def run(self) -> None:
        try:
            self._work()
        except BaseException as error:
            self._error = error
        finally:
            self._running.release()

    def __enter__(self) -> None:
        self._running.acquire()
        self.start()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        finished = False
        try:
            while kind is None and not finished:
                finished = self._running.acquire(timeout=0.2)  # on Windows, an endless wait is deaf to Ctrl+C
        finally:
            if not finished:
                self._interrupt()
        if finished and self._error:
            raise self._error

    def _interrupt(self) -> None:
        self.stopping = True
        for _ in range(_CLEAN_UP_SECONDS * 10):  # again and again, as a query may only be about to start
            with self._lock:
                for wake in reversed(self._wakers):
                    with suppress(Exception):
                        wake()
            if self._running.acquire(timeout=0.1):
                return

    @contextmanager
    def woken_by(self, wake: Callable[[], object]) -> Iterator[None]:
        if self.stopping:
            raise Stopped
        with self._lock:
            self._wakers.append(wake)
        try:
            yield
        finally:
            with self._lock:
                self._wakers.remove(wake)


@contextmanager
def stopped_by(wake: Callable[[], object]) -> Iterator[None]:
    """Wrap a long wait. If the run is interrupted, `wake` is called from another thread, and must make it end."""
    thread = current_thread()
    if isinstance(thread, SideThread):
        with thread.woken_by(wake):
            yield
    else:
        yield

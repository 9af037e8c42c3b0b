"""Compiled kernels, and the threads that run them.

Kernels release the GIL and are spread over plain threads. Unlike numba's `parallel=True`, that is safe
after a fork and inside Dask workers, and compiles several times faster.
"""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import intrinsic

from rulec.base import progress

Function = TypeVar("Function", bound=Callable[..., Any])

_MIN_THREADED_WORK = 2_000_000  # elementary steps; below this, starting threads costs more than it saves
_thread_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)


def kernel(function: Function) -> Function:
    """Compile on first use, and keep the machine code on disk."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def _count_ones(_context: Any, word: Any) -> Any:
    return numba.int64(numba.uint64), lambda _c, builder, _s, arguments: builder.ctpop(arguments[0])


popcount: Callable[[Any], int] = intrinsic(_count_ones)
"""The number of set bits in a uint64. For use inside kernels only."""


def thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return _thread_limit.get() or cores


@contextmanager
def limited_threads(count: int | None) -> Iterator[None]:
    """Use `count` threads inside the block; None keeps the present limit, and -1 means every core."""
    token = _thread_limit.set(_thread_limit.get() if count is None else count if count > 0 else None)
    try:
        yield
    finally:
        _thread_limit.reset(token)


def in_threads(run: Callable[[slice], object], count: int, work_per_item: float) -> None:
    """Call `run` on slices that cover range(count). Each slice must write only its own results."""
    threads = min(thread_count(), count)
    if threads <= 1 or count * work_per_item < _MIN_THREADED_WORK:
        run(slice(0, count))
        return
    step = -(-count // (threads * 4))
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(run, [slice(start, min(start + step, count)) for start in range(0, count, step)]))


class _CompileProgress(event.Listener):  # type: ignore[misc]
    def __init__(self) -> None:
        self._open: list[ExitStack] = []

    def on_start(self, _event: Any) -> None:
        stack = ExitStack()
        if not self._open:
            stack.enter_context(progress.stage("compiling kernels (first run only)"))
        self._open.append(stack)

    def on_end(self, _event: Any) -> None:
        self._open.pop().close()


event.register("numba:compile", _CompileProgress())

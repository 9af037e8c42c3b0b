"""Plain threads, for work that releases the GIL. Unlike numba's own, they are safe after a fork and in Dask."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar

_MIN_THREADED_WORK = 2_000_000  # elementary steps; below this, starting threads costs more than it saves
_thread_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)


def thread_count() -> int:
    """Every core, unless a block limits them or OMP_NUM_THREADS does, as it does for the models' own libraries."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return _thread_limit.get() or min(cores, (int(asked) if asked.isdecimal() else 0) or cores)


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

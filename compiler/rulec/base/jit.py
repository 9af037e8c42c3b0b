"""Compiled kernels. They release the GIL and are spread over plain threads, which compiles several times faster than
numba's `parallel=True`.
"""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import intrinsic

from rulec.base import progress

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function, **options: bool) -> Function:
    """Compile on first use, and keep the machine code on disk if any folder can be written."""
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    with suppress(RuntimeError, AttributeError):  # the second under NUMBA_DISABLE_JIT, which gives the function back
        compiled.enable_caching()
    return cast(Function, compiled)


def lean_kernel(function: Function) -> Function:
    """A kernel that allocates nothing. It then counts no references, and compiles sooner."""
    return kernel(function, _nrt=False)


def _count_ones(_context: Any, word: Any) -> Any:
    return numba.int64(numba.uint64), lambda _c, builder, _s, arguments: builder.ctpop(arguments[0])


popcount: Callable[[Any], int] = intrinsic(_count_ones)
"""The number of set bits in a uint64. For use inside kernels only."""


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

"""Bisection over all doubles: the exact point at which a rising function passes a limit."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

LARGEST = float(np.finfo(np.float64).max)
_LARGEST_RANK = int(np.float64(LARGEST).view(np.int64))


def last_at_most(
    function: Callable[[NDArray[np.float64]], NDArray[Any]], limits: NDArray[np.float64]
) -> NDArray[np.float64]:
    """For each limit, the largest double x with `function(x) <= limit`: infinity if all pass, -infinity if none.

    The function works on each element alone, and never falls.
    """
    passing = np.full(len(limits), -_LARGEST_RANK)
    failing = -passing
    with np.errstate(all="ignore"):
        lowest, highest = function(np.array([-LARGEST, LARGEST]))
        while (passing + 1 < failing).any():
            middle = (passing & failing) + ((passing ^ failing) >> 1)  # their sum could overflow
            passes = function(_double(middle)) <= limits
            passing, failing = np.where(passes, middle, passing), np.where(passes, failing, middle)
    return np.where(highest <= limits, np.inf, np.where(lowest <= limits, _double(passing), -np.inf))


def _double(ranks: NDArray[np.int64]) -> NDArray[np.float64]:
    """Doubles in ascending order are numbered by their bits, with the sign apart."""
    return np.asarray(np.copysign(np.abs(ranks).view(np.float64), ranks))

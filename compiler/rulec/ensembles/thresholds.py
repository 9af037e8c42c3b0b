"""Exact thresholds in doubles: where a rising function passes a limit, and what a float32 comparison means."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec_runtime.ir import Bound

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


_PAST_FLOAT32 = 2.0**128


def at_most_as_float32(thresholds: NDArray[np.float64]) -> NDArray[np.float64]:
    """t' such that `float32(x) <= t` exactly when `x <= t'`, for every double x."""
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(np.float32)
        below = np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)
        above = np.nextafter(below, np.float32(np.inf))
    low, high = (np.clip(side.astype(np.float64), -_PAST_FLOAT32, _PAST_FLOAT32) for side in (below, above))
    middle = (low + high) / 2
    # The midpoint rounds to the neighbour whose last bit is even.
    bound = np.where(below.view(np.uint32) & 1, np.nextafter(middle, -np.inf), middle)
    return np.where(thresholds == np.inf, np.inf, bound)


def below_as_float32(thresholds: NDArray[np.float64]) -> NDArray[np.float64]:
    """t' such that `float32(x) < t` exactly when `x <= t'`."""
    return at_most_as_float32(np.nextafter(thresholds, -np.inf))


def shortest_bound(last: float, is_upper: bool) -> Bound:
    """The bound between `last` and the next double, written with whichever of the two is shorter."""
    bounds = Bound(last, closed=is_upper), Bound(float(np.nextafter(last, np.inf)) + 0.0, closed=not is_upper)
    return min(bounds, key=lambda bound: len(repr(bound.value)))

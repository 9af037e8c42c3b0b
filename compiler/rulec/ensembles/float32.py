"""Double thresholds that stand for comparisons made in single precision."""

import numpy as np
from numpy.typing import NDArray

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

"""Weight of evidence and information value, with the signs and conventions of optbinning."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def weight_of_evidence(events: ArrayLike, non_events: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each band's weight of evidence, which is positive where events are scarce, and its information value.

    The bands hold all the rows between them, and their information values add up to their column's.
    Both figures are 0 for a band that lacks one of the classes.
    """
    counts = np.array([events, non_events], np.float64)
    of_events, of_others = counts / counts.sum(axis=1, keepdims=True).clip(np.finfo(np.float64).tiny)
    has_both = (counts > 0).all(axis=0)
    weights = np.log(np.divide(of_others, of_events, out=np.ones_like(of_events), where=has_both))
    return weights, (of_others - of_events) * weights + 0.0

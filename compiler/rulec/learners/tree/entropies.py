"""Generalised entropies of a vector of class shares, continuous through their limit cases."""

import math

import numpy as np
from numpy.typing import NDArray

from rulec.base.jit import kernel

SHANNON, RENYI, TSALLIS, SHARMA_MITTAL, SHARMA_TANEJA, KAPUR = range(6)
FAMILIES = {
    "shannon": SHANNON,
    "renyi": RENYI,
    "tsallis": TSALLIS,
    "sharma-mittal": SHARMA_MITTAL,
    "sharma-taneja": SHARMA_TANEJA,
    "kapur": KAPUR,
}

_NEAR = 1e-6  # this close to a limit case, the formula loses more to cancellation than the limit is off
_LN2 = math.log(2)


@kernel
def entropy(family: int, order: float, degree: float, shares: NDArray[np.float64]) -> float:
    """Every family is a function of Kapur's, whose degree 1 is Renyi's entropy in nats."""
    if family == KAPUR:
        return _kapur(order, degree, shares)
    if family == SHARMA_TANEJA:
        return _sharma_taneja(order, degree, shares)
    renyi = _kapur(1.0 if family == SHANNON else order, 1.0, shares)
    if family in (SHANNON, RENYI):
        return renyi / _LN2
    rest = 1 - (order if family == TSALLIS else degree)
    return renyi if abs(rest) < _NEAR else math.expm1(rest * renyi) / rest


@kernel
def _kapur(order: float, degree: float, shares: NDArray[np.float64]) -> float:
    if abs(order - 1) >= _NEAR:
        return (_log_power_sum(order + degree - 1, shares) - _log_power_sum(degree, shares)) / (1 - order)
    scale = _log_power_sum(degree, shares)
    total = 0.0
    for share in shares:
        if share > 0:
            total -= math.exp(degree * math.log(share) - scale) * math.log(share)
    return total


@kernel
def _sharma_taneja(order: float, degree: float, shares: NDArray[np.float64]) -> float:
    of_degree = _log_power_sum(degree, shares)
    if abs(order - degree) < _NEAR:
        return math.exp((degree - 1) * _LN2 + of_degree) * _kapur(1.0, degree, shares) / _LN2
    difference = math.exp(_log_power_sum(order, shares)) - math.exp(of_degree)
    return difference / (math.pow(2, 1 - order) - math.pow(2, 1 - degree))


@kernel
def _log_power_sum(power: float, shares: NDArray[np.float64]) -> float:
    """ln of the sum of share^power. The largest share is taken out, so that a high power does not underflow."""
    if power == 1:
        return 0.0
    largest = total = 0.0
    for share in shares:
        largest = max(largest, share)
    for share in shares:
        if share > 0:
            total += 1.0 if share == largest else math.pow(share / largest, power)
    return power * math.log(largest) + math.log(total)

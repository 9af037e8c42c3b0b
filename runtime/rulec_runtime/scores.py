"""From the totals of a sum to scores, labels and probabilities: for one row, and for arrays with a row for each."""

import math

import numpy as np
from numpy.typing import NDArray

from rulec_runtime.elements import Link, Sum

EXP_LIMIT = 700.0
"""The argument of `exp` is clamped to this size, since some SQL engines raise on overflow or underflow."""
EXPOSED_LIMIT = 600.0
"""The same, where an exposure then multiplies the result."""

Scores = NDArray[np.float64]


def linked_row(total: Sum, scores: list[float]) -> list[float]:
    """The probability of each class, or the prediction of a regression before any exposure."""

    def exp(power: float) -> float:
        limit = EXP_LIMIT if total.exposure is None else EXPOSED_LIMIT
        return math.exp(min(max(power, -limit), limit))

    values = scores
    if total.link is Link.LOGISTIC:
        values = [1.0 / (1.0 + exp(-total.slope * score)) for score in scores]
    elif total.link is Link.SOFTMAX:
        powers = [exp(score - max(scores)) for score in scores]
        values = [power / math.fsum(powers) for power in powers]
    elif total.link is Link.EXP:
        values = [exp(score) for score in scores]
    elif total.link is Link.SQUARE:
        values = [score * abs(score) for score in scores]
    if total.calibration:
        values = [1.0 / (1.0 + exp(-(total.calibration[0] * values[0] + total.calibration[1])))]
    return [1.0 - values[0], values[0]] if total.cutoff else values


def final_scores(total: Sum, sums: Scores) -> Scores:
    scores = sums if total.divisor == total.scale == 1 else sums / total.divisor * total.scale
    return scores + np.array(total.bias) if total.bias else scores


def class_codes(total: Sum, scores: Scores) -> NDArray[np.intp]:
    if total.cutoff is None:
        return np.asarray(scores.argmax(axis=1))
    above = scores[:, 0] >= total.cutoff.value if total.cutoff.closed else scores[:, 0] > total.cutoff.value
    return above.astype(np.intp)


def linked(total: Sum, scores: Scores) -> Scores:
    if total.link is Link.LOGISTIC:
        shares = 1.0 / (1.0 + _exp(-total.slope * scores))
        if total.calibration:
            return 1.0 / (1.0 + _exp(-(total.calibration[0] * shares + total.calibration[1])))
        return shares
    if total.link is Link.SOFTMAX:
        powers = _exp(scores - scores.max(axis=1, keepdims=True))
        return np.asarray(powers / powers.sum(axis=1, keepdims=True))
    if total.link is Link.EXP:
        return _exp(scores if total.exposure is None else np.clip(scores, -EXPOSED_LIMIT, EXPOSED_LIMIT))
    if total.link is Link.SQUARE:
        return scores * np.abs(scores)
    return scores


def probabilities_of(total: Sum, scores: Scores) -> Scores:
    shares = linked(total, scores)
    return shares if total.cutoff is None else np.concatenate([1.0 - shares, shares], axis=1)


def _exp(powers: Scores) -> Scores:
    clamped = np.maximum(powers, -EXP_LIMIT)  # np.clip takes ten times as long on one row
    return np.exp(np.minimum(clamped, EXP_LIMIT, out=clamped), out=clamped)

"""From the totals of a sum, one row per input row, to scores, labels and probabilities."""

import numpy as np
from numpy.typing import NDArray

from rulec_runtime.elements import Link, Sum
from rulec_runtime.interpreter import EXP_LIMIT

Scores = NDArray[np.float64]


def final_scores(total: Sum, sums: Scores) -> Scores:
    scores = sums / total.divisor * total.scale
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
        return _exp(scores)
    if total.link is Link.SQUARE:
        return scores * np.abs(scores)
    return scores


def probabilities_of(total: Sum, scores: Scores) -> Scores:
    shares = linked(total, scores)
    return shares if total.cutoff is None else np.hstack([1.0 - shares, shares])


def _exp(powers: Scores) -> Scores:
    return np.asarray(np.exp(np.clip(powers, -EXP_LIMIT, EXP_LIMIT)))

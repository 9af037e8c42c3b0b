"""The measures of a rule that predicts a class, from plain counts of rows."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def class_measures(
    rows: int, covered: ArrayLike, of_class: ArrayLike, correct: ArrayLike, class_count: int
) -> dict[str, NDArray[np.float64]]:
    """Support, confidence, lift, conviction, added value, cosine, Jaccard, Laplace and leverage, in that order.

    Of all `rows`, a rule has `covered` some, `of_class` have its class, and `correct` are both. Each may be
    one number or an array with an entry per rule. A measure that is 0/0 is NaN, and conviction is infinite for
    a rule that is never wrong.
    """
    covered, of_class, correct = (np.asarray(count, np.float64) for count in (covered, of_class, correct))
    with np.errstate(divide="ignore", invalid="ignore"):
        confidence, prior = correct / covered, of_class / rows
        return {
            "support": correct / rows,
            "confidence": confidence,
            "lift": confidence / prior,
            "conviction": np.where(confidence == 1, np.inf, (1 - prior) / (1 - confidence)),
            "added_value": confidence - prior,
            "cosine": correct / np.sqrt(covered * of_class),
            "jaccard": correct / (covered + of_class - correct),
            "laplace": (correct + 1) / (covered + class_count),
            "leverage": (correct - covered * prior) / rows,
        }

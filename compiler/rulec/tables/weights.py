"""Case weights, which are relative, and counts, by which a row stands for that many cases."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.tables.labels import LARGEST_AMOUNT
from rulec.tables.spelling import LARGEST_EXACT
from rulec_runtime.columns import read_column
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Feature, Kind

Weights = NDArray[np.float64] | None


class Counts(np.ndarray[Any, np.dtype[np.float64]]):
    """Weights that are numbers of cases. Some of the rows are still counts; the result of arithmetic is not."""

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array.view(np.ndarray)


class CountsColumn(str):
    """The name of a column of counts, which may stand wherever that of a column of weights does."""


def weights_or_counts(weights: Any, counts: Any) -> Any:
    """The user's two options as one value: a column's name, or its values."""
    if counts is None:
        return weights
    if weights is not None:
        raise RulecError("give either weights or counts; for both, give their product as the weights")
    return CountsColumn(counts) if isinstance(counts, str) else _numbers(counts, "counts").view(Counts)


def case_weights(values: Any, row_count: int, source: Any = None) -> Weights:
    """Checked. They are `Counts` if the values are, or if they were read from a `source` that is a `CountsColumn`."""
    if values is None:
        return None
    are_counts = isinstance(values, Counts) or isinstance(source, CountsColumn)
    what = "counts" if are_counts else "case weights"
    if (shape := np.asarray(values).shape) != (row_count,):
        raise RulecError(f"{what} need one number per row ({row_count:,}); got shape {shape}")
    weights = _numbers(values, "counts" if are_counts else "sample_weight")
    if missing := int(np.isnan(weights).sum()):
        raise RulecError(f"{what} must be finite, but {missing:,} of them are missing; give those rows 0 or 1")
    if not ((weights >= 0) & (weights <= LARGEST_AMOUNT)).all() or (row_count and not weights.any()):
        raise RulecError(f"{what} must be finite (at most {LARGEST_AMOUNT:g}), not negative, and not all zero")
    if are_counts and not (are_whole(weights) and weights.sum() < LARGEST_EXACT):
        raise RulecError("counts are whole numbers of cases; give other amounts as weights")
    return weights.view(Counts) if are_counts else weights


def are_whole(weights: NDArray[np.float64]) -> bool:
    return bool((weights % 1 == 0).all())


def warn_if_like_counts(weights: Weights) -> None:
    if weights is not None and not isinstance(weights, Counts) and are_whole(weights) and weights.max() > 1:
        message = (
            f"the weights are whole numbers, but weights are relative, so they count as "
            f"{effective_rows(len(weights), weights):,.0f} rows of evidence; if each row stands for that many cases, "
            f"{weights.sum():,.0f} in all, give the column as --counts (counts= in Python)"
        )
        warnings.warn(message, RulecWarning, stacklevel=3)


def effective_rows(count: int, weights: Weights) -> float:
    """How many equal rows hold as much evidence: the sum of counts, and Kish's number for weights."""
    if weights is None:
        return count
    if isinstance(weights, Counts) or not weights.any():
        return float(weights.sum())
    shares = weights / weights.max()
    return float(shares.sum() ** 2 / (shares @ shares))


def as_evidence(count: int, weights: Weights) -> NDArray[np.float64]:
    """The weights on the scale on which they add up to the effective number of rows."""
    if weights is None:
        return np.ones(count)
    if isinstance(weights, Counts):
        return np.asarray(weights)
    shares = weights / weights.max()
    return np.asarray(shares * (effective_rows(count, weights) / shares.sum()))


def cases_per_row(count: int, weights: Weights) -> NDArray[np.float64]:
    return np.asarray(weights) if isinstance(weights, Counts) else np.ones(count)


def _numbers(values: Any, name: str) -> NDArray[np.float64]:
    return np.asarray(
        read_column(Feature(name, Kind.NUMBER), values if hasattr(values, "__len__") else np.asarray(values))
    )

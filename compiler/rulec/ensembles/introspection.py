"""What any fitted object says of itself."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Label


def packages_of(model: Any) -> set[str]:
    """Where a model's class and its bases come from. An optional library is imported only to read its own."""
    return {base.__module__.partition(".")[0] for base in type(model).__mro__}


def classes_of(estimator: Any) -> tuple[Label, ...]:
    """An estimator's classes; none for a regression."""
    return tuple(plain_labels(getattr(estimator, "classes_", ()), "the model's classes"))


def plain_labels(values: Iterable[Any], what: str, refusal: type[RulecError] = RulecError) -> list[Label]:
    """Classes or categories as Python's own text, integers or booleans."""
    plain = [value.item() if isinstance(value, np.generic) else value for value in values]
    labels = [int(value) if isinstance(value, float) and value.is_integer() else value for value in plain]
    for label in labels:
        if type(label) not in (str, int, bool) or type(label) is not type(labels[0]):
            raise refusal(
                f"{what} must be all text, all whole numbers or all booleans, but one is {label!r}; "
                "turn them into text, and fit the model again"
            )
    return labels


def not_fitted(model: Any) -> RulecError:
    return RulecError(f"this {type(model).__name__} is not fitted; call its fit first")


def several_targets(model: Any) -> RulecError:
    return RulecError(
        f"this {type(model).__name__} predicts several targets, and rules predict one; fit a model for each"
    )


def first_line(error: Exception | str) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)[:300]

"""What a library's reader gives: trees or effects over the estimator's own columns, and a way to ask it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulec.ensembles.ensemble import Nodes
from rulec_runtime.ir import Card, Label, Sum


@dataclass(frozen=True)
class ModelAnswers:
    """A model's answers on some rows. `scores` are raw, and None where the library does not show them."""

    predictions: NDArray[Any]
    scores: NDArray[Any] | None = None
    probabilities: NDArray[Any] | None = None
    rounding: float = 0.0
    points: NDArray[Any] | None = None


@dataclass(frozen=True)
class MissingBand:
    """Values above `low` and at most `high` count as missing, at the nodes that `nodes` marks."""

    low: float
    high: float
    nodes: NDArray[np.bool_]

    def is_absent(self, values: NDArray[Any], splits: Any) -> NDArray[np.bool_]:
        return np.asarray(np.isnan(values) | (self.nodes[splits] & (values > self.low) & (values <= self.high)))


@dataclass(frozen=True)
class Effect:
    """A table of an additive model. `added` takes values of its `columns`, and gives a row of scores for each.

    `limits` has, for a column of numbers, the values above which that may change. `average` is over the training rows.
    """

    columns: tuple[int, ...]
    added: Callable[..., NDArray[np.float64]]
    limits: Mapping[int, Sequence[float]] = field(default_factory=dict)
    average: NDArray[np.float64] | None = None


@dataclass(frozen=True)
class Offsets:
    """Whether a model takes an offset, how many it was fitted with, and the `evidence` of that in words.

    XGBoost's offset replaces its start. If it was fitted on that start, an exposure only multiplies its rate.
    A margin that already predicted the mean looks the same; `doubt` is how far off it could have been, as a score.
    `margins` are the offsets of the training rows, where the model keeps them.
    """

    are_taken: bool = False
    count: int = 0
    evidence: str = ""
    replaces_start: bool = False
    start_was_used: bool = False
    doubt: float | None = None
    margins: NDArray[np.float64] | None = None


@dataclass(frozen=True)
class Fitted:
    """Each of `trees` numbers its nodes from 0. A node's `members` is a position in `code_sets`: codes that go left.

    `categories` gives, for some columns, the value that each code stands for; any other value has `unseen_code`.
    A column that is split by sets but has no `categories` holds the codes themselves.
    Without `slots`, trees with one number in a leaf take the scores in turn.

    `ask` puts rows to the `estimator`, after `converters` have given some columns the type that it wants.
    `probability` is the second class's for each single score, where the library rounds it in a way of its own, and
    `rounding` is how far that is known to be from the sum's.

    An additive model has no trees, but `effects`, and for some columns `coefficients` and their training means, the
    `centres`. The points of a `card` may give a score that is up to `slack` from the model's.
    """

    trees: Sequence[Nodes]
    total: Sum
    classes: tuple[Label, ...]
    ask: Callable[[Any], ModelAnswers]
    slots: Sequence[int] | None = None
    code_sets: Sequence[Sequence[int]] = ()
    categories: Mapping[int, Sequence[Any]] = field(default_factory=dict)
    unseen_code: float = np.nan
    band: MissingBand | None = None
    takes_missing: bool = True
    takes_missing_categories: bool = True
    takes_unseen: bool = True
    estimator: Any = None
    converters: Mapping[int, Callable[["pd.Series[Any]"], Any]] = field(default_factory=dict)
    probability: Callable[[NDArray[np.float64]], NDArray[Any]] | None = None
    rounding: float = 0.0
    notes: tuple[str, ...] = ()
    offsets: Offsets = Offsets()
    coefficients: Mapping[int, NDArray[np.float64]] = field(default_factory=dict)
    centres: Mapping[int, float] = field(default_factory=dict)
    effects: Sequence[Effect] = ()
    card: Card | None = None
    slack: float = 0.0


def with_columns(rows: Any, converters: Mapping[int, Callable[["pd.Series[Any]"], Any]]) -> Any:
    """The rows with some columns converted. One that the user holds as pandas' categories is left as it is."""
    if not converters:
        return rows
    frame = pd.DataFrame(rows).infer_objects()
    for position, convert in converters.items():
        if not isinstance(frame.dtypes.iloc[position], pd.CategoricalDtype):
            frame.isetitem(position, convert(frame.iloc[:, position]))
    return frame


def set_bits(words: NDArray[Any]) -> list[int]:
    """The members of a bitset that is held in 32-bit words."""
    bits = np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little")
    return np.flatnonzero(bits).tolist()

"""The options of the functions and commands that learn rules. They load no numerical library."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rulec.base.options import option, require_between, take_options
from rulec.ensembles.options import Model
from rulec.learners.registry import DEFAULT_METHOD, METHODS
from rulec.tables.column_options import ColumnOptions
from rulec.tables.reading import Reading


@dataclass(frozen=True)
class Data:
    """Which columns mean what. Beside a table in memory, `target` and `weights` may also be the values."""

    target: Any = option(None, "The column to predict.", typed_as=str)
    task: str | None = option(None, "classification or regression, where the target's values leave it open.")
    categorical: tuple[str, ...] = option((), "A column of codes to treat as categories. Repeatable.")
    ignore: tuple[str, ...] = option((), "A column to leave out. Repeatable.")
    weights: Any = option(None, "A column that says how much each row matters, on any scale.", typed_as=str)
    counts: Any = option(None, "A column that says how many cases each row stands for.", typed_as=str)

    def __post_init__(self) -> None:
        if self.counts is not None:  # from here on, they go as a kind of weights
            from rulec.tables.weights import weights_or_counts

            object.__setattr__(self, "weights", weights_or_counts(self.weights, self.counts))
            object.__setattr__(self, "counts", None)


@dataclass(frozen=True)
class Learning:
    method: str = option(DEFAULT_METHOD, f"One of: {', '.join(METHODS)}.")
    max_rules: int | None = option(None, "At most this many rules, beside the default.")
    max_conditions: int | None = option(None, "At most this many conditions in a rule.")
    seed: Any = option(0, "The same seed gives the same rules.", typed_as=int)
    jobs: int | None = option(None, "Use this many threads, not one per core.")
    holdout: float = option(0.2, "The share of rows that is held out, only to measure the rules.")
    lift: tuple[str, ...] = option(
        (), "With --start-from: drop what is recorded for this name, such as a ban or a formula. Repeatable."
    )
    test: Any = option(None, "Measure on this table, and learn from all of DATA.", typed_as=Path)

    def __post_init__(self) -> None:
        require_between("--holdout", self.holdout, 0, 0.9)
        object.__setattr__(self, "method", str(self.method).lower())


_AS_FLAGS = {"random_state": "seed", "n_jobs": "jobs", "sample_weight": "weights"}


@dataclass(frozen=True)
class Request:
    """All that a run is given. `X` is a table in memory or a path, and `options` are the method's own."""

    X: Any
    data: Data
    source: Model = Model()
    learning: Learning = Learning()
    reading: Reading = Reading()
    options: Mapping[str, Any] = field(default_factory=dict)
    scheduler: str | None = None
    columns: ColumnOptions = field(default_factory=ColumnOptions)

    @classmethod
    def of(cls, X: Any, y: Any, **keywords: Any) -> "Request":
        """From the keywords of a function, where three go by scikit-learn's names."""
        rest = {_AS_FLAGS.get(name, name): value for name, value in keywords.items()}
        rest |= {} if y is None else {"target": y}
        data = take_options(Data, rest)
        source = take_options(Model, rest)
        learning = take_options(Learning, rest)
        reading = take_options(Reading, rest)
        columns = take_options(ColumnOptions, rest)
        scheduler = rest.pop("scheduler", None)
        return cls(X, data, source, learning, reading, rest, scheduler, columns)

"""The flags of the commands that learn rules."""

from dataclasses import dataclass
from pathlib import Path

from rulec.base.options import option, require_between
from rulec.learners.registry import DEFAULT_METHOD, METHODS

CUTOFF_HELP = "The model gives its second class from this probability on, not from 0.5."
XGBOOST_MISSING_HELP = "The value that meant missing when an XGBoost model was trained: 0 for a sparse matrix."


@dataclass(frozen=True)
class Data:
    """Which columns mean what."""

    target: str | None = option(None, "The column to predict.")
    task: str | None = option(None, "classification or regression, where the target's values leave it open.")
    categorical: tuple[str, ...] = option((), "A column of codes to treat as categories. Repeatable.")
    ignore: tuple[str, ...] = option((), "A column to leave out. Repeatable.")
    weights: str | None = option(None, "A column of case weights.")


@dataclass(frozen=True)
class Source:
    """The fitted model to learn from."""

    model: Path | None = option(None, "A fitted model to imitate. Loading a joblib or pickle file runs its code.")
    fit_to: str | None = option(None, "With a model: aim at the 'model' (default) or at the 'labels'.")
    cutoff: float | None = option(None, CUTOFF_HELP)
    xgboost_missing: float | None = option(None, XGBOOST_MISSING_HELP)


@dataclass(frozen=True)
class Learning:
    method: str = option(DEFAULT_METHOD, f"One of: {', '.join(METHODS)}.")
    max_rules: int | None = option(None, "At most this many rules, beside the default.")
    max_conditions: int | None = option(None, "At most this many conditions in a rule.")
    seed: int = option(0, "The same seed gives the same rules.")
    jobs: int | None = option(None, "Use this many threads, not one per core.")
    holdout: float = option(0.2, "The share of rows that is held out, only to measure the rules.")
    test: Path | None = option(None, "Measure on this table, and learn from all of DATA.")

    def __post_init__(self) -> None:
        require_between("--holdout", self.holdout, 0, 0.9)
        object.__setattr__(self, "method", self.method.lower())

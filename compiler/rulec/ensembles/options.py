"""What the user says of a fitted model. It is checked here, for every command."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rulec.base.options import option, require_choice
from rulec_runtime.errors import RulecError

XGBOOST_MISSING_HELP = "The value that meant missing when an XGBoost model was trained: 0 for a sparse matrix."


@dataclass(frozen=True)
class Source:
    """A fitted model, a function of a data frame, or the path of a model file."""

    model: Any = option(None, "A fitted model. Loading a joblib or pickle file runs its code.", typed_as=Path)
    cutoff: float | None = option(None, "The model gives its second class from this probability on, not from 0.5.")
    xgboost_missing: float | None = option(None, XGBOOST_MISSING_HELP)

    def __post_init__(self) -> None:
        if self.cutoff is not None and not self.imitates:
            lack = ", but no model is given" if self.model is None else ""
            raise RulecError(
                "a cutoff says how a model's probabilities become classes, so it needs a model to imitate" + lack
            )
        if self.xgboost_missing is not None and self.model is None:
            raise RulecError("xgboost_missing (--xgboost-missing) describes a model, but no model is given")

    @property
    def imitates(self) -> bool:
        return self.model is not None

    @property
    def task(self) -> str | None:
        """The task that these options imply."""
        return None if self.cutoff is None else "classification"


@dataclass(frozen=True)
class Model(Source):
    """A model to learn from."""

    fit_to: str | None = option(None, "With a model: aim at the 'model' (default) or at the 'labels'.")

    def __post_init__(self) -> None:
        require_choice("fit_to", self.fit_to or "model", ("model", "labels"))
        if self.fit_to == "model" and self.model is None:
            raise RulecError("fit_to is 'model', but no model is given")
        super().__post_init__()

    @property
    def imitates(self) -> bool:
        return self.model is not None and self.fit_to != "labels"

"""The options of `--method refine`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rulec.base.options import option, require_between, require_choice
from rulec.learners.risk_options import RiskOptions


@dataclass(frozen=True)
class RefineOptions(RiskOptions):
    objective: str | None = option(
        None, "'log-loss' to rank by risk (the default for two classes learned from labels), or 'error'."
    )
    falling: bool = option(False, "The risk falls from each rule to the next, down to the default.")
    tolerance: float = option(0.01, "How much of the fit to give up for a shorter list.")
    effort: float = option(1.0, "Search this many times as long.")
    pin: Any = option(None, "A .rules file whose rules stay, unchanged, at the top of the list.", typed_as=Path)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.objective is not None:
            require_choice("objective", self.objective, ("log-loss", "error"))
        require_between("tolerance", self.tolerance, 0, 1)
        require_between("effort", self.effort, 0, 1000)

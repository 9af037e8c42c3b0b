"""The options of `--method refine`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rulec.base.options import option, require_between
from rulec.learners.risk_options import RiskOptions


@dataclass(frozen=True)
class RefineOptions(RiskOptions):
    tolerance: float = option(
        0.01, "Without --max-rules: the validation loss to give up for a shorter list, as a share of that of no rules."
    )
    effort: float = option(1.0, "Search this many times as long.")
    pin: Any = option(None, "A .rules file whose rules stay, unchanged, at the top of the list.", typed_as=Path)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_between("tolerance", self.tolerance, 0, 1)
        require_between("effort", self.effort, 0, 1000)

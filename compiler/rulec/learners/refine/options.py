"""The options of `--method refine`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rulec.base.options import option, require_between, require_count


@dataclass(frozen=True)
class RefineOptions:
    min_samples_leaf: int | None = option(None, "Each rule decides at least this many rows.")
    tolerance: float = option(
        0.01, "Without --max-rules: the validation loss to give up for a shorter list, as a share of that of no rules."
    )
    effort: float = option(1.0, "Search this many times as long.")
    class_weight: Any = option(None, "'balanced', or weights such as yes=5,no=1.", typed_as=str)
    costs: Any = option(None, "A CSV file of costs: a row per true class, a column per predicted class.", typed_as=Path)
    pin: Any = option(None, "A .rules file whose rules stay, unchanged, at the top of the list.", typed_as=Path)
    ban: tuple[str, ...] = option((), "A feature that no rule may test. Repeatable.")

    def __post_init__(self) -> None:
        require_count("min_samples_leaf", self.min_samples_leaf)
        require_between("tolerance", self.tolerance, 0, 1)
        require_between("effort", self.effort, 0, 1000)

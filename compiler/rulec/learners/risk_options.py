"""The options that rule lists and points cards share. `constraints` checks them against a task."""

from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

from rulec.base.options import column_names, option, require_count
from rulec_runtime.errors import RulecError


@dataclass(frozen=True)
class RiskOptions:
    max_total_conditions: int | None = option(None, "At most this many conditions in all.")
    min_samples_leaf: float | None = option(None, "Each rule decides at least this many rows or, below 1, this share.")
    positive_class: Any = option(None, "The class whose probability is the risk, if not the usual event.", typed_as=str)
    increasing: tuple[str, ...] = option((), "The risk never falls as this column grows. Repeatable.")
    decreasing: tuple[str, ...] = option((), "The risk never rises as this column grows. Repeatable.")
    max_flagged: float | None = option(None, "Flag at most this share of the rows, with the most recall.")
    min_precision: float | None = option(None, "At least this share of the flagged rows are positive.")
    class_weight: Any = option(None, "'balanced', or weights such as yes=5,no=1.", typed_as=str)
    costs: Any = option(None, "A CSV file of costs: a row per true class, a column per predicted class.", typed_as=Path)
    ban: tuple[str, ...] = option((), "A feature that no rule may test. Repeatable.")
    start_from: Any = option(None, "A .rules file to change only where the rows show a real gain.", typed_as=Path)
    reasons: Any = option(None, "A CSV file with a column's name and its reason on each line.", typed_as=Path)

    def __post_init__(self) -> None:
        require_count("max_total_conditions", self.max_total_conditions)
        leaf = self.min_samples_leaf
        if leaf is not None and not (isinstance(leaf, Real) and (0 < leaf < 1 or (leaf >= 1 and leaf % 1 == 0))):
            raise RulecError(f"min_samples_leaf must be a whole number of at least 1, or a share below 1; got {leaf!r}")
        for name in ("increasing", "decreasing", "ban"):
            object.__setattr__(self, name, _column_names(name, getattr(self, name)))
        if both := [name for name in self.increasing if name in self.decreasing]:
            raise RulecError(f"{both[0]!r} is both increasing and decreasing; give it one direction, or ban it")
        for name in ("max_flagged", "min_precision"):
            share = getattr(self, name)
            if share is not None and (not isinstance(share, Real) or not 0 < float(share) < 1):
                raise RulecError(f"{name} must be a share above 0 and below 1, such as 0.05 for 5%; got {share!r}")


def _column_names(name: str, given: Any) -> tuple[str, ...]:
    names = column_names(given)
    if not all(isinstance(column, str) for column in names):
        raise RulecError(f"{name} takes the names of columns; got {given!r}")
    return tuple(dict.fromkeys(names))

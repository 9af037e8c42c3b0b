"""The options of `--method points`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

from rulec.base.options import column_names, option, require_between
from rulec.learners.risk_options import RiskOptions
from rulec_runtime.errors import RulecError

BANDS_HELP = "A column's cut points or groups, as in age=25,40,60 or home=rent,own|mortgage. Repeatable."


@dataclass(frozen=True)
class PointsOptions(RiskOptions):
    """The scale is None unless it is given, so that a card to start from keeps its own."""

    bands: Any = option(None, BANDS_HELP, typed_as=tuple[str, ...])
    pin: Any = option(None, "A card whose bands stay as they are, and whose points are fitted.", typed_as=Path)
    only_pinned: bool = option(False, "Add no list to those of --bands and --pin.")
    peak: tuple[str, ...] = option((), "The risk rises and then falls as this column grows. Repeatable.")
    valley: tuple[str, ...] = option((), "The risk falls and then rises as this column grows. Repeatable.")
    tolerance: float = option(
        0.03, "Without --max-total-conditions: the share of the best card's gain to give up for a shorter one."
    )
    odds: float | None = option(None, "The odds against the positive class at --at-points; 50 if not given.")
    at_points: float | None = option(None, "The points that stand for --odds; 600 if not given.")
    points_to_double: float | None = option(None, "The points that double the odds; 20 if not given.")

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "bands", bands_by_column(self.bands))
        for name in ("peak", "valley"):
            object.__setattr__(self, name, tuple(map(str, column_names(getattr(self, name)))))
        for one, other in combinations(("increasing", "decreasing", "peak", "valley"), 2):
            if both := [name for name in getattr(self, one) if name in getattr(self, other)]:
                raise RulecError(f"{both[0]!r} is given as both {one} and {other}; a column has one shape")
        require_between("tolerance", self.tolerance, 0, 1)
        for name, low, high in (("odds", 1e-6, 1e6), ("at_points", -1e5, 1e5), ("points_to_double", 0.1, 1e4)):
            if getattr(self, name) is not None:
                require_between(name, getattr(self, name), low, high)

    @property
    def scale(self) -> dict[str, float]:
        """What was given, by the names that a `Card` has for it."""
        given = {"odds": self.odds, "at": self.at_points, "double": self.points_to_double}
        return {name: float(value) for name, value in given.items() if value is not None}


def bands_by_column(given: Any) -> dict[str, list[list[Any]]]:
    """Each column's groups of values, from a mapping or from flags. A cut point is a group of one."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        flags = list(given) if _is_several(given) else [given]
        if not all(isinstance(flag, str) and "=" in flag for flag in flags):
            raise RulecError(f"bands takes a column with its cut points or groups, such as age=25,40,60; got {given!r}")
        given = {}
        for flag in flags:
            name, _, text = (part.strip() for part in flag.partition("="))
            if name in given:
                raise RulecError(f"bands names {name!r} twice")
            given[name] = [[word.strip() for word in group.split("|")] for group in text.split(",") if text]
    bands = {}
    for name, groups in given.items():
        listed = groups if _is_several(groups) else ()
        bands[name] = [list(group) if _is_several(group) else [group] for group in listed]
        if not bands[name] or not all(bands[name]):
            raise RulecError(f"bands needs a list of cut points or groups for {name!r}; got {groups!r}")
    return bands


def _is_several(given: Any) -> bool:
    return isinstance(given, Iterable) and not isinstance(given, str | Mapping)

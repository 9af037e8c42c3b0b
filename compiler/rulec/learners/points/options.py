"""The options of `--method points`."""

from dataclasses import dataclass

from rulec.base.options import option, require_between
from rulec.learners.risk_options import RiskOptions


@dataclass(frozen=True)
class PointsOptions(RiskOptions):
    """The scale is None unless it is given, so that a card to start from keeps its own."""

    tolerance: float = option(
        0.03, "Without --max-total-conditions: the share of the best card's gain to give up for a shorter one."
    )
    odds: float | None = option(None, "The odds against the positive class at --at-points; 50 if not given.")
    at_points: float | None = option(None, "The points that stand for --odds; 600 if not given.")
    points_to_double: float | None = option(None, "The points that double the odds; 20 if not given.")

    def __post_init__(self) -> None:
        super().__post_init__()
        require_between("tolerance", self.tolerance, 0, 1)
        for name, low, high in (("odds", 1e-6, 1e6), ("at_points", -1e5, 1e5), ("points_to_double", 0.1, 1e4)):
            if getattr(self, name) is not None:
                require_between(name, getattr(self, name), low, high)

    @property
    def scale(self) -> dict[str, float]:
        """What was given, by the names that a `Card` has for it."""
        given = {"odds": self.odds, "at": self.at_points, "double": self.points_to_double}
        return {name: float(value) for name, value in given.items() if value is not None}

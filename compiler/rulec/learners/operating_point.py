"""An operating point: which rows to flag, so that a bound on their share or their precision holds on new rows."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rulec_runtime.errors import RulecError

MARGIN = 1.28
"""The standard errors that are kept between an estimate and its bound, so that it holds nine times in ten."""


@dataclass(frozen=True)
class OperatingPoint:
    max_flagged: float | None = None
    min_precision: float | None = None

    def __str__(self) -> str:
        return " with ".join(f"{name} {share:g}" for name, share in vars(self).items() if share is not None)

    def safe_share(self, rows: float) -> float:
        """The largest share of that many training rows that may be flagged."""
        if (share := self.max_flagged) is None:
            return 1.0
        return float(max(share - MARGIN * np.sqrt(share * (1 - share) / rows), share / 2))

    def lowest_flagged(self, risks: NDArray[np.float64], weights: NDArray[np.float64], rows: float) -> float | None:
        """The lowest risk to flag, or None if even the highest breaks a bound.

        `risks` are those of rows, or of groups of rows, and must be estimates that hold on new rows. Equal risks
        are flagged together. The `weights` are on any scale, and stand for `rows` training rows in all.
        """
        levels, which = np.unique(-risks, return_inverse=True)
        positives = np.cumsum(np.bincount(which, weights * risks)) / weights.sum()
        shares = np.bincount(which, weights) / weights.sum()
        flagged = np.cumsum(shares)
        fits = (flagged > 0) & (flagged <= self.safe_share(rows) + 1e-9)
        if (bound := self.min_precision) is not None:
            some = np.maximum(flagged, 1e-300)
            fits &= positives / some >= bound + MARGIN * np.sqrt(bound * (1 - bound) / (some * rows))
        return float(-levels[fits][-1]) if fits.any() else None

    def unmet(self, risks: NDArray[np.float64], weights: NDArray[np.float64]) -> RulecError:
        """For when none of these groups can be flagged."""
        share = weights[risks == risks.max()].sum() / weights.sum()
        return RulecError(
            f"{self} cannot be met with a margin for new rows: the riskiest group that was found holds {share:.1%} "
            f"of the rows, at a rate of {risks.max():.2f}; loosen the bound, or the limits on the rules"
        )

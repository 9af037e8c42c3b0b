"""What the search works on, in the form that its kernels take."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulec.coverage.bitsets import Bits

UNUSED = -1


class Problem(NamedTuple):
    """Binned rows, what each outcome would cost on them, and the price of complexity.

    Bins are numbered through all the features: feature f has those from `starts[f]` up to `starts[f + 1]`.
    Its last bin holds missing values and, if `is_set[f]`, the one before holds the levels that no rule lists.
    Row r is in the bins `cells[row_starts[r]:row_starts[r + 1]]`, which end with one past the last bin, for totals.
    They leave out each feature's `usual_bin`, if it has one, so that sparse columns cost little.
    `before[b]` is the XOR of the rows of all bins below b, so any run of bins is one XOR away.

    `sums` has a row per table row. It holds the loss of each class or, for a regression, the weight and the
    weighted target; and last, the number of real rows that the row stands for.

    A condition costs `price`, plus the `bin_price` of the bin after which it cuts, of each level that it lists,
    and of the missing bin if it lets that pass.
    """

    cells: NDArray[np.uint16]
    row_starts: NDArray[np.uint64]
    usual_bin: NDArray[np.intp]
    before: Bits
    starts: NDArray[np.intp]
    is_set: NDArray[np.bool_]
    sums: NDArray[np.float64]
    is_regression: bool
    price: float
    bin_price: NDArray[np.float64]
    min_rows: float
    counts_idle_rows: bool
    """Whether a rule may reach `min_rows` through rows that would get the same outcome without it."""


class Draft(NamedTuple):
    """A list under construction. Its last rule is the default, which has no conditions.

    Condition c of rule r tests `feature[r, c]`, unless that is UNUSED, and passes the bins in `allowed[r, c]`.
    `cover[r]` holds the rows that pass them all. An outcome is a class's position, or a number.
    `tally[r]` is the entry of the search's `Tallies` that rule r uses.
    """

    feature: NDArray[np.int32]
    allowed: NDArray[np.bool_]
    cover: Bits
    outcome: NDArray[np.float64]
    tally: NDArray[np.intp]

    @property
    def size(self) -> int:
        return len(self.outcome) - 1

    def take(self, rules: Any) -> "Draft":
        """A copy with the given rules."""
        index = np.asarray(rules)
        return Draft(
            self.feature[index], self.allowed[index], self.cover[index], self.outcome[index], self.tally[index]
        )

    def copy(self) -> "Draft":
        return self.take(np.arange(self.size + 1))

    def without(self, rule: int) -> "Draft":
        return self.take([*range(rule), *range(rule + 1, self.size + 1)])

    def with_copy(self, rule: int, position: int) -> "Draft":
        return self.take([*range(position), rule, *range(position, self.size + 1)])

    def with_moved(self, rule: int, position: int) -> "Draft":
        order = [*range(rule), *range(rule + 1, self.size + 1)]
        order.insert(position, rule)
        return self.take(order)

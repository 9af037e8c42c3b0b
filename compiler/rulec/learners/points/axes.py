"""Between the columns of a table and the bins that the search sees."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rulec.coverage.binning import Bins, column_bins
from rulec.coverage.levels import FEW_LEVELS
from rulec.coverage.readable import roundest_between
from rulec.learners.cases import Cases
from rulec.learners.points.layout import BandedColumn, Cells, Floats, Mask, TermSide
from rulec.tables.table import Table
from rulec_runtime.ir import Bound, Feature, Kind, Label, Members, Missing, Range, Rule, Test
from rulec_runtime.values import holds


@dataclass(frozen=True)
class Shape:
    """What the user asks of a column. One that is `grouped` by hand has no order, unless a direction needs it."""

    direction: int = 0
    turns: bool = False
    grouped: bool = False


@dataclass(frozen=True)
class CardAxis:
    """A column's `bins`, then one for each special code, then one for missing values. Each has a price."""

    column: BandedColumn
    feature: Feature
    levels: tuple[Label, ...]
    bins: Bins
    prices: Floats

    @property
    def is_number(self) -> bool:
        return self.feature.kind is Kind.NUMBER

    @property
    def other_bin(self) -> int | None:
        """The bin of the categories that are too rare to be named, and of new ones."""
        return None if self.column.ordered else self.column.size - 2

    @cached_property
    def is_value(self) -> Mask:
        """Whether each bin holds amounts or categories, and not a code or the missing values."""
        return np.arange(self.column.size) < self.bins.size - 1

    @property
    def luck(self) -> Floats:
        """For each bin, the log likelihood that picking it from many categories can gain by chance."""
        luck = np.zeros(self.column.size)
        if (listed := self.bins.listed) is not None and len(listed) > FEW_LEVELS:
            luck[: len(listed)] = math.log(len(listed)) * ~np.isin(listed, self.bins.telling)
        return luck

    @cached_property
    def level_bins(self) -> NDArray[np.intp]:
        return self.bins.bins(np.arange(len(self.levels), dtype=np.float64))

    def cells(self, table: Table) -> Cells:
        values = table.values[self.bins.feature]
        cells = self.bins.bins(values).astype(np.uint16)
        if self.feature.special:
            cells[np.isnan(values)] = self.column.size - 1
            for place, code in enumerate(self.feature.codes, self.column.ordered):
                cells[values == code] = place
        return cells

    def named(self, passes: Mask) -> tuple[Label, ...]:
        """The categories or the codes that have some of the bins to themselves."""
        if self.is_number:
            chosen = zip(self.feature.codes, passes[self.column.ordered :], strict=False)
            return tuple(code for code, is_in in chosen if is_in)  # type: ignore[misc]
        is_named = passes[self.level_bins] & (self.level_bins != self.other_bin)
        return tuple(self.levels[position] for position in np.flatnonzero(is_named))

    def test(self, passes: Mask, takes_new: bool = False) -> Test:
        """The one condition that these bins pass. Those of a number reach one of its ends.

        A set of categories that `takes_new` ones names the others.
        """
        name = self.feature.name
        or_missing = bool(passes[-1])
        values = passes[self.is_value]
        if self.is_number and values.any() and not values.all():
            assert self.bins.cuts is not None
            cut = float(self.bins.cuts[(values == values[0]).sum() - 1])
            is_open = len(repr(after := float(np.nextafter(cut, np.inf)))) < len(repr(cut))  # `< 5` cuts just below 5
            bound = Bound(after if is_open else cut, closed=bool(values[0]) != is_open)
            lower, upper = (None, bound) if values[0] else (bound, None)
            return Range(name, lower, upper, or_missing, self.named(passes))  # type: ignore[arg-type]
        negated = bool(values[0]) if self.is_number else takes_new
        members = self.named(passes != negated)
        return Members(name, members, negated, or_missing) if members else Missing(name, negated)

    @cached_property
    def _ends(self) -> tuple[list[object], list[object]]:
        """The least and the greatest value of each bin."""
        if not self.is_number:
            pairs = zip(self.level_bins.tolist(), self.levels, strict=True)
            named = {place: level for place, level in pairs if place != self.other_bin}
            levels = [*(named.get(place, object()) for place in range(self.column.size - 1)), None]
            return levels, levels
        assert self.bins.cuts is not None
        cuts = self.bins.cuts
        # An amount that equals a code would be read as that code.
        highest = np.where(np.isin(cuts, self.feature.codes), np.nextafter(cuts, -np.inf), cuts).tolist()
        lowest = np.nextafter(cuts, np.inf)
        lowest = np.where(np.isin(lowest, self.feature.codes), np.nextafter(lowest, np.inf), lowest).tolist()
        others = [*self.feature.codes, None]
        return [-math.inf, *lowest, *others], [*highest, math.inf, *others]

    def side(self, test: Test) -> TermSide:
        """The bins all of whose values pass a test."""
        passes = (all(holds(test, end, self.feature.codes) for end in ends) for ends in zip(*self._ends, strict=True))
        return TermSide(self.column, tuple(passes))

    def deciding(self, rules: Sequence[Rule]) -> NDArray[np.intp]:
        """For each bin, the first of these rules on the column that it passes. The last rule is the default."""
        everything = (True,) * self.column.size
        passes = [np.all([everything, *(self.side(test).bins for test in rule.tests)], axis=0) for rule in rules]
        return np.asarray(np.argmax(passes, axis=0))


def make_axes(
    table: Table,
    sample: Cases,
    features: Sequence[int],
    telling: Mapping[int, tuple[int, ...]],
    shapes: Mapping[int, Shape],
    tests: Sequence[Test],
) -> tuple[CardAxis, ...]:
    """Axes that are cut on a sample of `table`, and can express the `tests`."""
    amounts = replace(sample.table, values=np.array([sample.table.amounts(at) for at in range(len(table.features))]))
    axes = []
    for place, position in enumerate(features):
        feature = table.features[position]
        levels = table.levels[position]
        shape = shapes.get(position, Shape())
        direction = -shape.direction if levels[:1] == (True,) and feature.kind is Kind.BOOLEAN else shape.direction
        bins = column_bins(amounts, sample.repeats, position, telling=telling.get(position, ()))
        if feature.kind is not Kind.NUMBER and bins.cuts is not None and shape.grouped:
            bins = Bins(position, listed=np.arange(len(levels)))
        if feature.kind is not Kind.NUMBER and (direction or bins.cuts is not None):
            bins = Bins(position, cuts=np.arange(max(len(levels) - 1, 0), dtype=np.float64))
        bins, prices = _for_tests(bins, table, [test for test in tests if test.feature == feature.name])
        prices = np.append(prices, [prices[-1]] * len(feature.special))
        column = BandedColumn(place, len(prices), 0 if bins.cuts is None else bins.size - 1, direction, shape.turns)
        axes.append(CardAxis(column, feature, levels, bins, prices))
    return tuple(axes)


def cells_of(axes: Sequence[CardAxis], table: Table) -> Cells:
    cells = np.empty((len(axes), table.row_count), np.uint16)
    for row, axis in zip(cells, axes, strict=True):
        row[:] = axis.cells(table)
    return cells


def _for_tests(bins: Bins, table: Table, tests: Sequence[Test]) -> tuple[Bins, Floats]:
    """Bins that are round and that tell apart what the tests do, with their prices."""
    if bins.listed is not None:
        named = {member for test in tests if isinstance(test, Members) for member in test.members}
        positions = [position for position, level in enumerate(table.levels[bins.feature]) if level in named]
        bins = replace(bins, listed=np.append(bins.listed, np.setdiff1d(positions, bins.listed)).astype(np.intp))
        return bins, bins.prices
    assert bins.cuts is not None
    if table.is_categorical[bins.feature]:
        return bins, np.append(np.zeros(bins.size - 1), bins.prices[-1])
    bounds = _round_bounds(bins.cuts, table.amounts(bins.feature))
    for test in tests:
        if isinstance(test, Range):
            bounds += [test.upper] if test.upper else []
            bounds += [Bound(test.lower.value, not test.lower.closed)] if test.lower else []
    written = {bound.value if bound.closed else math.nextafter(bound.value, -math.inf): bound.value for bound in bounds}
    cuts = sorted(written)
    prices = replace(bins, cuts=np.array([written[cut] for cut in cuts])).prices
    return replace(bins, cuts=np.array(cuts)), prices


def _round_bounds(cuts: Floats, amounts: Floats) -> list[Bound]:
    """For each cut, the roundest upper bound that splits the same rows: 0.3 for 0.305, and `< 2500` for `<= 2499`."""
    values = np.unique(amounts[~np.isnan(amounts)])
    above = np.searchsorted(values, cuts, "right")
    closed = roundest_between(values[above - 1], values[above], cuts)
    return [
        Bound(high, closed=False) if _last_digit(high) > _last_digit(cut) else Bound(cut, closed=True)
        for cut, high in zip(closed.tolist(), (values[above] + 0.0).tolist(), strict=True)
    ]


def _last_digit(number: float) -> float:
    return float(Decimal(repr(number)).normalize().as_tuple().exponent) if number else math.inf

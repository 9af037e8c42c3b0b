"""Between the columns of a table and the bins that the search sees."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rulec.coverage.binning import Bins, column_bins
from rulec.learners.cases import Cases
from rulec.learners.points.layout import BandedColumn, Cells, TermSide
from rulec.tables.table import Table
from rulec_runtime.interpreter import holds
from rulec_runtime.ir import Bound, Feature, Kind, Label, Members, Missing, Range, Test


@dataclass(frozen=True)
class CardAxis:
    """A column's bins. `is_used` says which of them hold a row."""

    column: BandedColumn
    feature: Feature
    levels: tuple[Label, ...]
    bins: Bins
    is_used: NDArray[np.bool_]

    @cached_property
    def level_bins(self) -> NDArray[np.intp]:
        return self.bins.bins(np.arange(len(self.levels), dtype=np.float64))

    @property
    def rare_bin(self) -> int | None:
        """The bin of the categories that are too rare to be named, if there are any."""
        return self.column.size - 2 if self.bins.listed is not None and self.is_used[-2] else None

    def named(self, passes: NDArray[np.bool_]) -> tuple[Label, ...]:
        """The categories in some of the bins."""
        chosen = (passes & self.is_used)[self.level_bins]
        return tuple(level for level, is_in in zip(self.levels, chosen, strict=True) if is_in)

    def test(self, passes: NDArray[np.bool_], may_negate: bool = True) -> Test:
        """The one condition that these bins pass. Those of a number reach one of its ends."""
        name, or_missing, values = self.feature.name, bool(passes[-1] and self.is_used[-1]), passes[:-1]
        if self.feature.kind is Kind.NUMBER:
            if values.all() or not values.any():
                return Missing(name, negated=bool(values.any()))
            assert self.bins.cuts is not None
            cut = float(self.bins.cuts[(values == values[0]).sum() - 1])
            # A threshold that was written `< 5` in a card to start from lies just below 5.
            is_open = len(repr(after := float(np.nextafter(cut, np.inf)))) < len(repr(cut))
            bound = Bound(after if is_open else cut, closed=bool(values[0]) != is_open)
            return Range(name, None, bound, or_missing) if values[0] else Range(name, bound, None, or_missing)
        inside, outside = self.named(passes), self.named(~passes)
        if not inside or not outside:
            return Missing(name, negated=bool(inside))
        is_negated = len(outside) < len(inside) if self.rare_bin is None else bool(passes[self.rare_bin])
        return (
            Members(name, outside, True, or_missing)
            if is_negated and may_negate
            else Members(name, inside, False, or_missing)
        )

    def side(self, test: Test) -> TermSide:
        """The bins that pass a test which the axis was made for."""
        examples: list[object]
        if self.feature.kind is Kind.NUMBER:
            assert self.bins.cuts is not None
            examples = [*self.bins.cuts.tolist(), np.inf]
        else:
            in_bin = dict(zip(self.level_bins.tolist(), self.levels, strict=True))
            examples = [in_bin.get(place, object()) for place in range(self.column.size - 1)]
        return TermSide(self.column, tuple(holds(test, example) for example in (*examples, None)))


def make_axes(
    sample: Cases, table: Table, features: Sequence[int], directions: Mapping[int, int], tests: Sequence[Test] = ()
) -> tuple[tuple[CardAxis, ...], Cells]:
    """Axes that are cut on a sample of `table` and can express the `tests`, and the table's cells."""
    axes, cells = [], np.empty((len(features), table.row_count), np.uint16)
    for place, position in enumerate(features):
        feature, levels, direction = table.features[position], table.levels[position], directions.get(position, 0)
        bins = column_bins(sample.table, sample.repeats, position, np.zeros(0))
        if feature.kind is Kind.BOOLEAN and direction:
            bins, direction = Bins(position, cuts=np.zeros(1)), -direction if levels[:1] == (True,) else direction
        bins = _with_tests(bins, levels, [test for test in tests if test.feature == feature.name])
        cells[place] = bins.bins(table.values[position])
        column = BandedColumn(place, bins.size, bins.cuts is not None, direction)
        axes.append(CardAxis(column, feature, levels, bins, np.bincount(cells[place], minlength=bins.size) > 0))
    return tuple(axes), cells


def cells_of(axes: Sequence[CardAxis], table: Table) -> Cells:
    return np.array([axis.bins.bins(table.values[axis.bins.feature]).astype(np.uint16) for axis in axes])


def _with_tests(bins: Bins, levels: tuple[Label, ...], tests: Sequence[Test]) -> Bins:
    if bins.listed is not None:
        named = {member for test in tests if isinstance(test, Members) for member in test.members}
        codes = np.array([code for code, level in enumerate(levels) if level in named], np.intp)
        return replace(bins, listed=np.union1d(bins.listed, codes))
    assert bins.cuts is not None
    cuts = [
        bound.value if bound.closed == is_upper else np.nextafter(bound.value, -np.inf)
        for test in tests
        if isinstance(test, Range)
        for bound, is_upper in ((test.lower, False), (test.upper, True))
        if bound
    ]
    return replace(bins, cuts=np.union1d(bins.cuts, cuts))

"""The population stability index (PSI), and the bands of a column on which it is taken."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri

from rulec.evaluation.ranking import equal_bands
from rulec.tables.table import Table
from rulec.tables.weights import Weights, effective_rows
from rulec_runtime.ir import Bound, Feature, Kind, Label, Members, Missing, Program, Range, Sum, Test

MODERATE, LARGE = 0.1, 0.25
"""The trade's marks on the index."""

_BANDS = 10
_MOST_THRESHOLDS = 30


@dataclass(frozen=True)
class Stability:
    """Two samples of one population, of these sizes, have an `index` below `by_chance` 19 times in 20.

    They have one below `by_rare_chance` 999 times in 1,000.
    """

    index: float
    by_chance: float
    by_rare_chance: float

    @property
    def has_moved(self) -> bool:
        return self.index >= max(MODERATE, self.by_chance)

    @property
    def among_many(self) -> "Stability":
        """For one of a whole table of indices, of which some are bound to look large."""
        return replace(self, by_chance=self.by_rare_chance)


def stability(before: NDArray[Any], after: NDArray[Any], weights: tuple[Weights, Weights] = (None, None)) -> Stability:
    """Of rows given as the numbers of their bins. A bin that is empty on one side only gets half a row there."""
    size = int(max(before.max(), after.max())) + 1
    totals = np.array([np.bincount(before, weights[0], size), np.bincount(after, weights[1], size)])
    totals = totals[:, totals.any(axis=0)]
    rows = np.array([[effective_rows(len(before), weights[0])], [effective_rows(len(after), weights[1])]])
    shares = totals / totals.sum(axis=1, keepdims=True)
    # That half row may not outweigh the other side, or a small sample would seem to have gained what it lacks.
    old, new = np.where(shares > 0, shares, np.minimum(0.5 / rows, shares[::-1]))
    by_chance = chdtri(max(len(old) - 1, 1), np.array([0.05, 0.001])) * (1 / rows).sum()
    return Stability(float((new - old) @ np.log(new / old)), *by_chance.tolist())


def number_stability(
    before: NDArray[Any], after: NDArray[Any], weights: tuple[Weights, Weights] = (None, None)
) -> Stability:
    """The bins are the tenths of the earlier values, and one for missing values."""
    ends = _tenths(before, weights[0])
    old, new = (np.where(np.isnan(values), 0, 1 + np.searchsorted(ends, values)) for values in (before, after))
    return stability(old, new, weights)


@dataclass(frozen=True)
class Bands:
    """The values of a column that a program tells apart. The first band holds the missing values."""

    feature: Feature
    tests: Sequence[Test]

    def of(self, table: Table) -> NDArray[np.intp]:
        """The position of each row's band."""
        position = table.position[self.feature.name]
        values = table.values[position]
        if table.is_categorical[position]:
            named = [(band, test) for band, test in enumerate(self.tests[:-1]) if isinstance(test, Members)]
            band_of = {member: band for band, test in named for member in test.members}
            bands = [band_of.get(level, len(self.tests) - 1) for level in table.levels[position]]
            return np.array([*bands, 0])[table.codes(position)]
        ends = [_last_value(test.upper) for test in self.tests if isinstance(test, Range) and test.upper]
        codes = table.code_positions(position)
        amounts = 1 + len(self.feature.special) + np.searchsorted(ends, values)
        return np.where(np.isnan(values), 0, np.where(codes < 0, amounts, 1 + codes))


def column_bands(program: Program, feature: Feature, earlier: Table, weights: Weights) -> Bands:
    """A number that has no thresholds of its own, or those of a whole forest, is cut into its earlier tenths."""
    name = feature.name
    tests = tests_on(program, name)
    bands: list[Test] = [Missing(name)]
    if feature.kind.is_date:  # later rows have later dates, which is no news
        return Bands(feature, [*bands, Missing(name, negated=True)])
    if feature.kind is not Kind.NUMBER:
        return Bands(feature, [*bands, *_category_bands(feature, tests)])
    bands += [Members(name, (code,)) for code in feature.codes]  # type: ignore[arg-type]
    ranges = [test for test in tests if isinstance(test, Range)]
    uppers = [test.upper for test in ranges if test.upper]
    uppers += [_other_side(test.lower) for test in ranges if test.lower]
    if isinstance(program.combine, Sum) and not program.card:  # a booster writes 538.5 as 538.5000000000001
        uppers = [replace(end, value=float(f"{end.value:.14g}")) if end.closed else end for end in uppers]
    ends = sorted(set(uppers), key=_last_value)
    if not 0 < len(ends) <= _MOST_THRESHOLDS or any(term.feature == name for term in program.terms):
        tenths = _tenths(earlier.amounts(earlier.position[name]), weights)
        ends = [Bound(end, closed=True) for end in tenths.tolist() if np.isfinite(end)]
    spans = [Range(name, lower and _other_side(lower), upper) for lower, upper in pairwise([None, *ends, None])]
    return Bands(feature, bands + (list(spans) if ends else [Missing(name, negated=True)]))


def tests_on(program: Program, name: str) -> list[Test]:
    """Those of the model and of the decisions."""
    of_decisions = (test for decision in program.decisions for rule in decision.rules for test in rule.tests)
    return [
        *(test for rule in program.rules for test in rule.tests if test.feature == name),
        *(test for test in of_decisions if program.variable_named(test.feature) == name),
    ]


def _category_bands(feature: Feature, tests: Sequence[Test]) -> list[Test]:
    """Categories share a band if every test treats them alike. The last band has all that no test names."""
    if feature.kind is Kind.BOOLEAN:
        return [Members(feature.name, (True,)), Members(feature.name, (False,))]
    tests_naming: dict[Label, list[int]] = defaultdict(list)
    for number, members in enumerate(dict.fromkeys(test.members for test in tests if isinstance(test, Members))):
        for member in members:
            tests_naming[member].append(number)
    alike: dict[tuple[int, ...], list[Label]] = defaultdict(list)
    for member, numbers in tests_naming.items():
        alike[tuple(numbers)].append(member)
    others = Members(feature.name, tuple(tests_naming), negated=True) if alike else Missing(feature.name, negated=True)
    return [*(Members(feature.name, tuple(members)) for members in alike.values()), others]


def _tenths(values: NDArray[Any], weights: Weights) -> NDArray[Any]:
    """The ends between them. A constant gets a band of its own, between those for smaller and larger values."""
    present = ~np.isnan(values)
    ends = equal_bands(values[present], _BANDS, None if weights is None else weights[present])
    return np.array([np.nextafter(ends[0], -np.inf), ends[0]]) if len(ends) == 1 else ends[:-1]


def _other_side(bound: Bound) -> Bound:
    return Bound(bound.value, not bound.closed)


def _last_value(upper: Bound) -> float:
    return upper.value if upper.closed else float(np.nextafter(upper.value, -np.inf))


def category_rows(table: Table, name: str, cases: NDArray[Any], without: Collection[Label] = ()) -> dict[Label, int]:
    """The rows of each category that occurs, the most common first."""
    position = table.position[name]
    counts = np.bincount(table.codes(position) + 1, cases, len(table.levels[position]) + 1)[1:].astype(int).tolist()
    found = [pair for pair in zip(table.levels[position], counts, strict=True) if pair[1] and pair[0] not in without]
    return dict(sorted(found, key=lambda pair: -pair[1]))

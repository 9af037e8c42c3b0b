"""The search by annealing: many chains on a few rows, then the best of them on more rows and finer bins."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from rulec.base.jit import in_threads
from rulec.coverage.binning import UNUSED, Binning, Bins, column_bins
from rulec.coverage.conditions import AMONG, Conditions
from rulec.coverage.readable import readable
from rulec.coverage.to_tests import from_tests, to_tests
from rulec.learners.refine.annealing import POSITIVES, MarkovChain, PackedRows, anneal
from rulec.learners.refine.finishing import without_trims
from rulec.learners.refine.prices import Prices
from rulec.learners.refine.settings import Specification
from rulec.learners.refine.soft_rows import Packing, labelled, samples
from rulec.learners.soft_labels import SoftLabels
from rulec.tables.table import Table
from rulec_runtime.ir import Kind, Rule, Test

_MOST_FEATURES = 64
_SCREENING_CASES, _SCREENING_BINS = 4000, 8
_PROPOSALS = 1000
_NEARLY_EXACT = 0.15

_TIGHTENINGS = (0.0, 0.02, 0.06, 0.15)


@dataclass(frozen=True)
class _Stage:
    """`hot` and `cold` are in units of what the teacher gains over no rules."""

    chains: int
    steps_per_rule: int
    hot: float
    cold: float


_SKETCH = (_Stage(8, 2500, 0.008, 0.002), _Stage(4, 3000, 0.004, 0.0005))
_POLISH = (_Stage(4, 150, 0.0005, 0.0002), _Stage(2, 1200, 0.002, 0.0003))
_ZOOM = _Stage(2, 500, 0.0004, 0.00005)
_SNAP = _Stage(1, 200, 1e-6, 1e-6)
_FEW_REAL_ROWS, _FEW_SYNTHETIC_ROWS = 3072, 3072
_STEPPED_RULES, _USUAL_RULES, _MOST_RULES = 10, 16, 200


@dataclass(frozen=True)
class Found:
    """A list of given rules and new conditions, and the recall that it should have at the operating point."""

    rules: list[Rule | tuple[Test, ...]]
    recall: float


def annealed_lists(soft: SoftLabels, table: Table, spec: Specification) -> Iterator[Found]:
    """The best list, with thresholds that suit `table`; then, at an operating point, ones for tighter bounds."""
    search = _Search(soft, spec)
    rows, chains = search.packed_rows(search.few), [search.first_chain()]
    for stage in _SKETCH:
        chains = search.advance(rows, chains, stage)
    rows = search.packed_rows(search.many)
    for stage in _POLISH:
        chains = search.advance(rows, chains, stage)
    if soft.noise < _NEARLY_EXACT:  # an exact threshold may lie between the cuts, where further rules stand in for it
        chains = search.zoom(chains[0])
        chains = search.advance(search.packed_rows(search.many), chains, _SKETCH[-1])
    chains = search.zoom(chains[0])
    rows, scoring = search.packed_rows(search.many), search.scoring
    for tightening in _TIGHTENINGS:
        search.scoring = scoring._replace(
            max_flagged=scoring.max_flagged * (1 - tightening) if scoring.max_flagged < 1 else scoring.max_flagged,
            min_precision=scoring.min_precision * (1 + tightening),
        )
        chains = search.advance(rows, chains[:1], _POLISH[-1] if tightening else _ZOOM)
        if not spec.settings.imitates and not spec.constraints.point:
            chains = search.snap(chains[0])
        yield Found(search.rules_of(chains[0], table), search.recall)


class _Search:
    def __init__(self, soft: SoftLabels, spec: Specification) -> None:
        constraints, settings, self._spec, self._soft = spec.constraints, spec.settings, spec, soft
        self._rng, self.recall = np.random.default_rng(settings.seed), 0.0
        hard = settings.imitates and not spec.by_log_loss and constraints.positive is not None
        real, synthetic = samples(soft, settings.min_rows is not None, hard, settings.imitates)
        self.many = Packing.of(real, synthetic, constraints.positive)
        self.few = Packing.of(
            real.thinned(_FEW_REAL_ROWS), synthetic.thinned(_FEW_SYNTHETIC_ROWS), constraints.positive
        )
        self._rules = (*spec.given.pins, *spec.given.usable)
        usual = max(_USUAL_RULES + len(spec.given.pins), 2 * len(soft.cases.goal.target.classes), len(self._rules) + 2)
        self._max_rules = max(min(spec.max_rules or usual, _MOST_RULES), len(spec.given.pins))
        self._given = from_tests([rule.tests for rule in self._rules], soft.cases.table)
        self._relevance = _relevance(soft, constraints.features)
        self._binning = self._with_given_tests(self._first_binning())
        self._prices = Prices.of(soft, spec, self.many.class_shares)
        self.scoring = self._prices.scoring(self._binning, self._max_rules)

    def _first_binning(self) -> Binning:
        cases, relevant = self._soft.cases, sorted(self._relevance, key=lambda own: -self._relevance[own])
        features = sorted({*relevant[:_MOST_FEATURES], *self._given.terms.feature.tolist()})
        table = replace(cases.table, ordered=cases.table.ordered.difference(self._given.terms.feature.tolist()))
        axes = (column_bins(table, cases.repeats, at, telling=self._soft.telling.get(at, ())) for at in features)
        return Binning(cases.table, tuple(axes))

    def _with_given_tests(self, binning: Binning) -> Binning:
        axes = (self._able_to_express(axis, self._given) for axis in binning.axes)
        return Binning(binning.table, tuple(axes))

    def _able_to_express(self, axis: Bins, given: Conditions) -> Bins:
        terms = given.terms.take(given.terms.feature == axis.feature)
        if axis.cuts is not None:
            cuts = terms.threshold[(terms.kind != AMONG) & np.isfinite(terms.threshold)]
            return replace(axis, cuts=np.union1d(axis.cuts, cuts))
        sets = terms.sets[terms.members]
        named = np.flatnonzero((sets != sets[:, -1:]).any(axis=0))
        if self._soft.cases.table.features[axis.feature].kind is Kind.BOOLEAN:
            named = np.arange(len(self._soft.cases.table.levels[axis.feature]))
        return replace(axis, listed=np.append(axis.listed, np.setdiff1d(named, axis.listed)))  # type: ignore[arg-type]

    def packed_rows(self, packing: Packing) -> PackedRows:
        binning, cases, before = self._binning, self._soft.cases, packing.rows_before(self._binning)
        lines = self._soft.expected - np.average(self._soft.expected, 0, cases.weights)
        effects = np.zeros((min(lines.shape[1], 16), binning.starts[-1]))
        for axis, start in zip(binning.axes, binning.starts, strict=False):
            if axis.listed is not None:
                bins = axis.bins(cases.table.values[axis.feature])
                sizes = np.bincount(bins, cases.weights, axis.size) + 5
                for effect, line in zip(effects, lines.T, strict=False):
                    effect[start : start + axis.size] = np.bincount(bins, cases.weights * line, axis.size) / sizes
        chances = np.sqrt([self._relevance.get(axis.feature, 0.0) for axis in binning.axes]) + 1e-12
        chances += chances.mean() / 2 * np.array([axis.feature in self._relevance for axis in binning.axes])
        proposals = np.repeat(np.arange(len(chances)), np.rint(chances / chances.sum() * _PROPOSALS).astype(np.intp))
        return PackedRows(
            before=before,
            starts=binning.starts,
            is_set=np.array([axis.listed is not None for axis in binning.axes]),
            price=self._prices.condition,
            bin_price=np.concatenate([self._prices.of_bins(axis, self._given) for axis in binning.axes]),
            is_empty=(before[1:] == before[:-1]).all(axis=1),
            sums=packing.sums,
            units=packing.units,
            real_words=packing.real_words,
            proposals=proposals,
            effects=effects,
        )

    def first_chain(self) -> MarkovChain:
        spec, (given, passes) = self._spec, self._binning.nearest(self._given)
        count, slots = len(self._rules), max(spec.settings.max_conditions, given.shape[1])
        feature = np.full((count + self._max_rules + 4, slots), UNUSED, np.int32)
        allowed = np.zeros((*feature.shape, self._binning.width), np.bool_)
        feature[:count, : given.shape[1]], allowed[:count, : given.shape[1]] = given, passes
        order, size = np.zeros(self._max_rules + 4, np.intp), min(count, self._max_rules)
        order[: size + 1] = size, *range(size)
        return MarkovChain(feature, allowed, order)

    def advance(self, rows: PackedRows, chains: list[MarkovChain], stage: _Stage) -> list[MarkovChain]:
        """Go on from the first of the `chains`. Returns the best list of each walk, the best of them first."""
        rules, effort = min(self._max_rules, _STEPPED_RULES) + 1, self._spec.settings.effort
        answers = len(rows.sums) + POSITIVES
        steps = int(stage.steps_per_rule * rules * max(effort, effort**0.5) / max(answers / 8, 1) ** 2) + 200
        found = [chains[number % len(chains)].copy() for number in range(stage.chains)]
        states, results = self._rng.integers(2**63, size=(stage.chains, 1), dtype=np.uint64), [(0.0, 0.0)] * len(found)
        heat = (stage.hot * self._prices.gain, stage.cold * self._prices.gain)

        def walk(part: slice) -> None:
            for at in range(len(found))[part]:
                chain = found[at].copy()
                found[at].order[0] = self.scoring.pinned  # in case no list keeps to the limits
                results[at] = anneal(rows, self.scoring, chain, found[at], steps, *heat, states[at])

        in_threads(walk, len(found), steps * rows.before.shape[1])
        ranked = sorted(range(len(found)), key=lambda at: results[at][0])
        self.recall = results[ranked[0]][1]
        return [found[at] for at in ranked]

    def zoom(self, chain: MarkovChain) -> list[MarkovChain]:
        """Cut the bins finer round the chain's thresholds."""
        coarser, used = self._binning, chain.entries
        self._binning = self._with_given_tests(coarser.zoomed(chain.feature[used], chain.allowed[used]))
        allowed = np.take_along_axis(chain.allowed, self._binning.bins_within(coarser)[chain.feature], axis=2)
        return [MarkovChain(chain.feature, np.ascontiguousarray(allowed), chain.order)]

    def snap(self, chain: MarkovChain) -> list[MarkovChain]:
        """A teacher blurs a sharp edge. So a threshold moves to where the labels alone put it, if they are clear."""
        packing = Packing.of(*labelled(self.many.real, self._soft), self._spec.constraints.positive)
        rows, used = self.packed_rows(packing), chain.entries
        prices = rows.bin_price + self._prices.of_leaving_the_teacher
        conditions = chain.allowed[used].reshape(-1, chain.allowed.shape[2])
        for feature, passes in zip(chain.feature[used].ravel(), conditions, strict=True):
            if feature != UNUSED:
                start, end = rows.starts[feature : feature + 2]
                in_use = start + np.flatnonzero(np.diff(passes[: end - start - 1]))
                prices[in_use] = rows.bin_price[in_use]
        self.scoring = self.scoring._replace(only_shifts=True)
        return self.advance(rows._replace(bin_price=prices), [chain], _SNAP)

    def rules_of(self, chain: MarkovChain, table: Table) -> list[Rule | tuple[Test, ...]]:
        used, given = chain.entries, self._rules
        conditions = readable(self._binning.conditions(chain.feature[used], chain.allowed[used]), table)
        if self._soft.noise > _NEARLY_EXACT:
            few = self._spec.fewest_rows(self._soft.cases) / 2
            conditions = without_trims(conditions, self._soft.cases, few, np.flatnonzero(used >= len(given)))
        tests = to_tests(conditions, table.features, table.levels)
        return [given[entry] if entry < len(given) else own for entry, own in zip(used.tolist(), tests, strict=True)]


def _relevance(soft: SoftLabels, features: tuple[int, ...]) -> dict[int, float]:
    """For each feature, how much of the variance of the teacher's answers it explains alone."""
    table, answers = soft.cases.table, soft.expected[:_SCREENING_CASES, :16]
    answers, relevance = answers - answers.mean(axis=0), {}
    for feature in features:
        values = table.values[feature, :_SCREENING_CASES]
        groups = np.searchsorted(np.sort(values), values)
        groups = groups if table.is_categorical[feature] else groups * _SCREENING_BINS // len(values)
        sizes = np.bincount(groups) + 5
        relevance[feature] = float(sum((np.bincount(groups, line) ** 2 / sizes).sum() for line in answers.T))
    return relevance

"""The search: many chains on a few rows, then the best of them on more rows and finer bins."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from rulec.coverage.binning import UNUSED, Binning, Bins, column_bins
from rulec.coverage.conditions import AMONG, Conditions
from rulec.coverage.levels import FEW_LEVELS
from rulec.coverage.paths import walk
from rulec.coverage.readable import readable
from rulec.coverage.to_tests import from_tests, to_tests
from rulec.ensembles.ensemble import Ensemble
from rulec.learners.refine.annealing import CAUGHT, NO_CLASS, MarkovChain, PackedRows, Scoring, anneal
from rulec.learners.refine.pruning import without_trims
from rulec.learners.refine.soft_rows import Packing, labelled, samples
from rulec.learners.refine.specification import BORROWED_ROWS, PRECISION_MARGIN, Specification
from rulec.learners.soft_labels import SoftLabels
from rulec.learners.task import Task
from rulec.tables.table import Table
from rulec_runtime.ir import Kind, Rule, Test
from rulec_runtime.threads import in_threads

_MOST_FEATURES = 64
_SCREENING_CASES, _SCREENING_BINS = 4000, 8
_PROPOSALS = 1000
_MODEL_DEPTH = 8
_NEARLY_EXACT = 0.15

_TIGHTENINGS = (0.0, 0.02, 0.06, 0.15)

# A little error beside log loss puts a rule's edge where the class changes. A little log loss gives error a slope.
_ERROR_BESIDE_LOG_LOSS, _LOG_LOSS_BESIDE_ERROR, _LOG_LOSS_BESIDE_FIDELITY = 0.15, 0.15, 0.03
_RECALL_WORTH = 0.6
_CHANCE_EVENTS = 0.3  # what a condition must catch under an operating point

_TOLERANCE_PER_CONDITION = 0.3
_SAFE_SHARE = 0.01  # of the teacher's gain, for a rule that describes safe rows
_ERROR_DISCOUNT = 0.12  # on the tolerance, for numbers and a model's classes, where small gains are seldom luck
_LIMITED_DISCOUNT = 0.35  # on the price of a condition, if the user has said how long the list may be
_TRIM_PRICE = 20  # in conditions, for a threshold that has few rows beyond it, if the labels are all noise

# In units of `_Prices.chance`, what must be gained by a condition, by the smallest rule, by one for safe rows, by a
# change to a rule that is in service, and by a threshold that leaves the place where the teacher has it.
_CHANCE_GAIN, _SMALL_GAIN, _SAFE_GAIN, _REAL_GAIN, _CLEAR_GAIN = 0.3, 2.0, 1.0, 4.5, 5.0


@dataclass(frozen=True)
class _Stage:
    """`hot` and `cold` are in units of what the teacher gains over no rules."""

    chains: int
    steps_per_rule: int
    hot: float
    cold: float


_SKETCH = (_Stage(8, 600, 0.008, 0.002), _Stage(4, 700, 0.004, 0.0005))
_POLISH = (_Stage(4, 50, 0.0005, 0.0002), _Stage(2, 350, 0.002, 0.0003))
_ZOOM = _Stage(2, 170, 0.0004, 0.00005)
_SNAP = _Stage(1, 200, 1e-6, 1e-6)
_FEW_ROWS = 3072  # real ones, and as many synthetic ones
# A model's answers have no noise to fit, so a longer search on more rows pays.
_SKETCH_TO_IMITATE = (_Stage(4, 500, 0.006, 0.002), _Stage(2, 1500, 0.003, 0.0005))
_FEW_ROWS_TO_IMITATE, _IMITATION_STEPS = 7000, 2
_STEPPED_RULES, _USUAL_RULES, _MOST_RULES = 10, 16, 200


@dataclass(frozen=True)
class Found:
    """A list of given rules and new conditions, and the recall that it should have at the operating point."""

    rules: list[Rule | tuple[Test, ...]]
    recall: float


def annealed_lists(soft: SoftLabels, task: Task, spec: Specification) -> Iterator[Found]:
    """The best list, with thresholds that suit all the rows; then, at an operating point, ones for tighter bounds."""
    search = _Search(soft, spec, task.trees)
    rows = search.packed_rows(search.few)
    chains = search.advance(rows, search.first_lists(rows), search.sketch[1])
    rows = search.packed_rows(search.many)
    for stage in _POLISH:
        chains = search.advance(rows, chains, stage)
    if soft.noise < _NEARLY_EXACT:  # an exact threshold may lie between the cuts, where further rules stand in for it
        chains = search.zoom(chains[0])
        chains = search.advance(search.packed_rows(search.many), chains, _SKETCH[-1])
    chains = search.zoom(chains[0])
    rows, scoring = search.packed_rows(search.many), search.scoring
    if spec.only_classifies:  # log loss has given the search a slope, but should keep no rule
        scoring = scoring._replace(fit=0.0)
    for tightening in _TIGHTENINGS:
        search.scoring = scoring._replace(
            max_flagged=scoring.max_flagged * (1 - tightening) if scoring.max_flagged < 1 else scoring.max_flagged,
            min_precision=scoring.min_precision * (1 + tightening),
        )
        chains = search.advance(rows, chains[:1], _POLISH[-1] if tightening else _ZOOM)
        if not spec.imitates and not spec.constraints.point:
            chains = search.snap(chains[0])
        yield Found(search.rules_of(chains[0], task.table), search.recall)


class _Search:
    def __init__(self, soft: SoftLabels, spec: Specification, trees: Ensemble | None) -> None:
        self._spec, self._soft = spec, soft
        self._rng = np.random.default_rng(spec.seed)
        self.recall = 0.0
        real, synthetic = samples(soft, spec)
        self.many = Packing.of(real, synthetic, spec)
        self.sketch, few = (_SKETCH_TO_IMITATE, _FEW_ROWS_TO_IMITATE) if spec.imitates else (_SKETCH, _FEW_ROWS)
        self.few = Packing.of(real.thinned(few), synthetic.thinned(few), spec)
        self._rules = (*spec.given.pins, *spec.given.usable)
        usual = max(_USUAL_RULES + len(spec.given.pins), 2 * len(soft.cases.goal.target.classes), len(self._rules) + 2)
        self._max_rules = max(min(spec.max_rules or usual, _MOST_RULES), len(spec.given.pins))
        self._given = from_tests([rule.tests for rule in self._rules], soft.cases.table)
        self._relevance = _relevance(soft, spec.constraints.features)
        self._binning = self._with_given_tests(self._first_binning(_model_cuts(trees) if trees else {}))
        self._prices = _Prices.of(soft, spec, self.many.class_shares)
        self.scoring = self._prices.scoring(self._binning, self._max_rules)

    def _first_binning(self, cuts: dict[int, list[float]]) -> Binning:
        cases, relevant = self._soft.cases, sorted(self._relevance, key=lambda at: -self._relevance[at])
        features = sorted({*relevant[:_MOST_FEATURES], *self._given.terms.feature.tolist()})
        table = replace(cases.table, ordered=cases.table.ordered.difference(self._given.terms.feature.tolist()))
        axes = (
            column_bins(table, cases.repeats, at, cuts.get(at, ()), self._soft.telling.get(at, ())) for at in features
        )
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
        binning = self._binning
        cells, before = packing.binned(binning)
        chances = np.sqrt([self._relevance.get(axis.feature, 0.0) for axis in binning.axes]) + 1e-12
        chances += chances.mean() / 2 * np.array([axis.feature in self._relevance for axis in binning.axes])
        proposals = np.repeat(np.arange(len(chances)), np.rint(chances / chances.sum() * _PROPOSALS).astype(np.intp))
        return PackedRows(
            cells=cells,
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
        )

    def first_lists(self, rows: PackedRows) -> list[MarkovChain]:
        """A walk seldom turns a list round. So where either of two classes may be described, half start with each."""
        chains, scoring, spec = [self._first_chain()], self.scoring, self._spec
        if not spec.only_classifies or len(scoring.costs) != 2 or spec.constraints.directions:
            return self.advance(rows, chains, self.sketch[0])
        sides = []
        for described in (0, 1):
            self.scoring = scoring._replace(positive=described, safe_price=4 * _SAFE_SHARE * self._prices.gain)
            sides.append(self.advance(rows, chains, replace(self.sketch[0], chains=self.sketch[0].chains // 2)))
        self.scoring = scoring
        return [chain for pair in zip(*sides, strict=True) for chain in pair]

    def _first_chain(self) -> MarkovChain:
        spec, (given, passes) = self._spec, self._binning.nearest(self._given)
        count, slots = len(self._rules), max(spec.max_conditions, given.shape[1])
        feature = np.full((count + self._max_rules + 4, slots), UNUSED, np.int32)
        allowed = np.zeros((*feature.shape, self._binning.width), np.bool_)
        feature[:count, : given.shape[1]], allowed[:count, : given.shape[1]] = given, passes
        order, size = np.zeros(self._max_rules + 4, np.intp), min(count, self._max_rules)
        order[: size + 1] = size, *range(size)
        return MarkovChain(feature, allowed, order)

    def advance(self, rows: PackedRows, chains: list[MarkovChain], stage: _Stage) -> list[MarkovChain]:
        """Go on from the first of the `chains`. Returns the best list of each walk, the best of them first."""
        rules, effort = min(self._max_rules, _STEPPED_RULES) + 1, self._spec.effort
        answers = len(rows.sums) + CAUGHT
        steps = int(stage.steps_per_rule * rules * max(effort, effort**0.5) / max(answers / 8, 1) ** 2) + 200
        steps *= _IMITATION_STEPS if self._spec.imitates else 1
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
        packing = Packing.of(*labelled(self.many.real, self._soft), self._spec)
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
        # A wider rule leaves fewer rows to the later ones, which the user's limit may not allow.
        if self._soft.noise > _NEARLY_EXACT and self._spec.constraints.min_rows is None:
            few = self._spec.usual_rows(self._soft.cases) / 2
            conditions = without_trims(conditions, self._soft.cases, few, np.flatnonzero(used >= len(given)))
        tests = to_tests(conditions, table.features, table.levels)
        return [given[entry] if entry < len(given) else new for entry, new in zip(used.tolist(), tests, strict=True)]


@dataclass(frozen=True)
class _Prices:
    """`entropy` is the log loss with no rules, of which the teacher saves the share `gain`.

    `chance` is about what one more parameter would save on the training rows by luck.
    """

    soft: SoftLabels
    spec: Specification
    class_shares: NDArray[np.float64]
    entropy: float
    gain: float
    chance: float
    condition: float

    @classmethod
    def of(cls, soft: SoftLabels, spec: Specification, class_shares: NDArray[np.float64]) -> "_Prices":
        has_classes, gain = spec.constraints.positive is not None, max(soft.gain, 0.01)
        entropy = max(float(-class_shares @ np.log(class_shares)), 1e-9) if has_classes else 0.5
        chance = 0.0 if spec.imitates else soft.noise / soft.cases.contrast / entropy
        price = _TOLERANCE_PER_CONDITION * spec.tolerance * min(gain, 3 * (1 - gain) + 0.5)
        price *= _ERROR_DISCOUNT if (spec.imitates and not spec.by_log_loss) or not has_classes else 1
        price += _CHANCE_GAIN * chance
        price *= _LIMITED_DISCOUNT if spec.max_rules or spec.constraints.max_total_conditions else 1
        if spec.constraints.point and not spec.imitates:
            events = soft.cases.contrast * float(class_shares[spec.constraints.positive])
            price += _RECALL_WORTH * _CHANCE_EVENTS / max(events, 1)
        return cls(soft, spec, class_shares, entropy, gain, chance, float(price) + 1e-6)

    @property
    def of_change(self) -> float:
        return _REAL_GAIN * self.chance + self.condition if self.spec.constraints.start else 0.0

    @property
    def of_leaving_the_teacher(self) -> float:
        return _CLEAR_GAIN * self.chance

    @property
    def _of_a_safe_rule(self) -> float:
        """The rarer the event, the less a reader wants to hear of the rows without it."""
        rarity = max(1 - 2 * float(self.class_shares[self.spec.constraints.positive]), 0.25)
        return rarity * (_SAFE_SHARE * self.gain + _SAFE_GAIN * self.chance)

    def of_bins(self, axis: Bins, given: Conditions) -> NDArray[np.float64]:
        """A threshold that is in service is free, however many digits it has."""
        prices, cases = axis.prices * self.condition, self.soft.cases
        if axis.cuts is not None:
            sizes = np.bincount(axis.bins(cases.table.values[axis.feature]), cases.repeats, axis.size)[:-1]
            below = np.cumsum(sizes)[:-1]
            trims = np.minimum(below, sizes.sum() - below) < self.spec.usual_rows(cases)
            prices[:-2] += trims * _TRIM_PRICE * self.soft.noise * self.condition + self.of_change / 4
            prices[:-2] *= ~np.isin(axis.cuts, given.terms.threshold[given.terms.feature == axis.feature])
        elif axis.size <= FEW_LEVELS + 2:
            prices[:-1] /= 2
        return prices

    def scoring(self, binning: Binning, max_rules: int) -> Scoring:
        spec, cases = self.spec, self.soft.cases
        asked, point = spec.constraints, spec.constraints.point
        fit, costs, spread, flag = 1.0, np.zeros((0, 0)), 1.0, None
        if asked.costs is not None and asked.positive is not None:
            share = float(self.class_shares[asked.positive])
            flag = cases.goal.target.classes[asked.positive]
            slope = _LOG_LOSS_BESIDE_FIDELITY if spec.imitates and spec.only_classifies else _LOG_LOSS_BESIDE_ERROR
            fit = (1 if spec.by_log_loss else slope) / self.entropy
            weight = 0 if point else _ERROR_BESIDE_LOG_LOSS if spec.by_log_loss else 1
            costs = asked.costs * weight / max((self.class_shares @ asked.costs).min(), 1e-9)
            spread = 4 * max(share * (1 - share), 1e-9) ** 0.5
        precision = float(point.min_precision or 0) if point else 0.0
        evidence = float(cases.repeats.sum())
        return Scoring(
            fit=fit,
            costs=costs,
            positive=NO_CLASS if asked.positive is None else asked.positive,
            risk_spread=spread,
            directions=np.array([self._direction(axis) for axis in binning.axes], np.intp),
            falling=bool(spec.falling),
            recall=_RECALL_WORTH if point else 0.0,
            max_flagged=point.safe_share(evidence) + 1e-6 if point else 2.0,
            min_precision=precision,
            precision_error=float(PRECISION_MARGIN * np.sqrt(precision * (1 - precision) / evidence)),
            borrowed=BORROWED_ROWS / evidence,
            min_rows=spec.fewest_rows(cases) - 0.01,
            usual_rows=float(spec.usual_rows(cases)),
            small_price=_SMALL_GAIN * self.chance,
            safe_price=self._of_a_safe_rule if spec.ranks_risk else 0.0,
            max_rules=int(max_rules),
            max_length=int(spec.max_conditions),
            max_total=int(min(asked.max_total_conditions or 10**6, 10**6)),
            given=len(spec.given.pins) + len(spec.given.usable),
            pinned=len(spec.given.pins),
            pin_flags=np.array([rule.outcome == flag for rule in spec.given.pins], np.bool_),
            keep=self.of_change,
        )

    def _direction(self, axis: Bins) -> int:
        """Along the bins, which for a boolean may start with true."""
        levels = self.soft.cases.table.levels[axis.feature]
        sign = self.spec.constraints.directions.get(axis.feature, 0)
        return -sign if levels and levels[0] is True else sign


def _model_cuts(trees: Ensemble) -> dict[int, list[float]]:
    """By feature, the thresholds of a model's trees: first those that they use most, and nearest their roots."""
    paths = walk(trees, _MODEL_DEPTH, max_trees=100)
    splits = np.column_stack([trees.nodes.feature[paths.split], trees.nodes.threshold[paths.split]])
    distinct, which = np.unique(splits, axis=0, return_inverse=True)
    cuts: dict[int, list[float]] = {}
    for feature, threshold in distinct[np.argsort(-np.bincount(which, 0.5**paths.depth), kind="stable")].tolist():
        cuts.setdefault(int(feature), []).append(threshold)
    return cuts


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

"""The search for the best list of each size: walkers grow a list, then again and again break a part and mend it."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rulec.base.jit import in_threads
from rulec.coverage.binning import UNUSED, Binning, column_bins
from rulec.coverage.bitsets import Bits, group_bits
from rulec.coverage.conditions import distinct_rows
from rulec.coverage.paths import TreePaths, walk
from rulec.coverage.tighten import tighten
from rulec.learners.cases import Cases, sums_by
from rulec.learners.refine.guides import Guides, SyntheticRows, synthesize
from rulec.learners.refine.moves import (
    NEGLIGIBLE,
    BinnedRows,
    Draft,
    best_place,
    empty_histograms,
    fill_covers,
    refit,
    regrets,
    settle,
)
from rulec.learners.refine.settings import SearchSettings

_SEARCHED_CASES, _SEARCHED_ANSWERS = 100_000, 3_000_000  # the second is cases x classes
_MOST_FEATURES = 64
_USUAL_SHARE = 0.3  # of the rows, in the one bin that a column need not store
_PATH_DEPTH = 8
_PATHS = 1000

_SEED_ROWS = 256  # drawn at a time, to find rows that the list gets wrong
_TRIES_TO_GROW, _TRIES_TO_MEND = 8, 2
_FAILURES_TO_GROW = 3
_COPY_CHANCE, _PATH_CHANCE = 0.25, 0.6  # how a new rule starts; otherwise with no conditions
_LEAST_PENALTY = 0.15
_COVERING_PENALTIES = (2.0, 4.0, 8.0)
_INSERT_CHANCE, _REPLACE_CHANCE = 0.25, 0.25  # how a list is perturbed; otherwise a rule is widened or narrowed
_SWEEPS = 4
_HEAT, _HOPELESS = 0.025, 0.03  # shares of the loss: the usual step up at first, and one that is not worth mending
_PATIENCE_PER_RULE = 25
_WORK_PER_CALL = 10_000

_SHARE_APART = 0.65  # of the work, before the walkers go on from the best list of either
_WORK_PER_CELL, _MOST_WORK = 70, 8e8


@dataclass(frozen=True)
class SearchSpace:
    """The binned rows, and what they were made from.

    `paths` are the ensemble's, for new rules to start from. They form no list, and the last has no conditions.
    """

    cases: Cases
    synthetic: SyntheticRows | None
    settings: SearchSettings
    binning: Binning
    binned: BinnedRows
    paths: Draft

    def zoomed(self, draft: Draft) -> "SearchSpace":
        """The same space with finer bins round a draft's thresholds."""
        binning = self.binning.zoomed(draft.feature, draft.allowed)
        finer = replace(self, binning=binning, binned=_binned(self.cases, self.synthetic, self.settings, binning))
        return replace(finer, paths=finer.adopt(self.paths, self.binning))

    def adopt(self, draft: Draft, coarser: Binning) -> Draft:
        """A copy of a draft that was made on a coarser binning."""
        allowed = np.take_along_axis(draft.allowed, self.binning.bins_within(coarser)[draft.feature], axis=2)
        return _with_covers(self.binned, draft.copy()._replace(allowed=allowed))


def searched_cases(cases: Cases, seed: int) -> Cases:
    return cases.sample(min(_SEARCHED_CASES, _SEARCHED_ANSWERS // max(len(cases.goal.target.classes), 1)), seed)


def search_space(cases: Cases, guides: Guides, settings: SearchSettings, real_only: bool = False) -> SearchSpace:
    rng = np.random.default_rng(settings.seed)
    paths = walk(guides.trees, _PATH_DEPTH, max_trees=100)
    binning = _binning(cases, paths, settings)
    synthetic = None if real_only else synthesize(cases, guides, settings.imitates, rng)
    binned = _binned(cases, synthetic, settings, binning)
    return SearchSpace(
        cases,
        synthetic,
        settings,
        binning,
        binned,
        _sampled_paths(binned, binning, paths, settings.max_conditions, rng),
    )


def _binned(cases: Cases, synthetic: SyntheticRows | None, settings: SearchSettings, binning: Binning) -> BinnedRows:
    cells = binning.cells(cases.table)
    if synthetic:
        cells = np.vstack([cells, binning.cells(synthetic.table)])
    # Rows that fall in the same bins are one row to the search.
    first, which = distinct_rows(cells)
    sums = sums_by(which, _row_sums(cases, synthetic, settings))
    price = settings.price(cases)
    return BinnedRows(
        *_sparse(cells[first], binning),
        before=_rows_before(cells[first], binning),
        starts=binning.starts,
        is_set=np.array([axis.listed is not None for axis in binning.axes]),
        sums=sums,
        loss=settings.objective.loss,
        price=price,
        bin_price=price * np.concatenate([axis.prices for axis in binning.axes]),
        min_rows=settings.fewest_rows(cases) - 1e-6,  # sums of shares of rows are not exact
        counts_idle_rows=settings.min_rows is not None,
    )


def _binning(cases: Cases, paths: TreePaths, settings: SearchSettings) -> Binning:
    """Of many features, and of a model's many thresholds, those that the trees use most and nearest their roots."""
    nodes, features = paths.ensemble.nodes, np.array(settings.features)
    split_feature, importance = nodes.feature[paths.split], 0.5**paths.depth
    use = np.bincount(split_feature, importance, len(cases.table.features))
    axes = []
    for feature in np.sort(features[np.argsort(-use[features], kind="stable")[:_MOST_FEATURES]]).tolist():
        own = (split_feature == feature) & settings.imitates
        cuts, which = np.unique(nodes.threshold[paths.split[own]], return_inverse=True)
        ranked = cuts[np.argsort(-np.bincount(which, importance[own]), kind="stable")]
        axes.append(column_bins(cases.table, cases.repeats, feature, ranked))
    return Binning(cases.table, tuple(axes))


def _row_sums(cases: Cases, synthetic: SyntheticRows | None, settings: SearchSettings) -> NDArray[np.float64]:
    """`BinnedRows.sums` for the real and then the synthetic rows."""
    weights, counts = cases.weights, settings.row_counts(cases)
    if synthetic:
        weights, counts = np.append(weights, synthetic.weights), np.append(counts, np.zeros(len(synthetic.weights)))
    answers = synthetic.answers if synthetic else None
    return np.column_stack([settings.objective.row_sums(cases.goal.values, answers, weights / weights.sum()), counts])


def _sparse(
    cells: NDArray[np.uint16], binning: Binning
) -> tuple[NDArray[np.uint16], NDArray[np.uint64], NDArray[np.intp]]:
    """`BinnedRows.cells`, `row_starts` and `usual_bin`."""
    sizes = [np.bincount(column) for column in cells.T]
    usual = np.array([size.argmax() if size.max() > _USUAL_SHARE * len(cells) else UNUSED for size in sizes])
    cells = np.column_stack([cells, np.full(len(cells), binning.starts[-1], np.uint16)])
    kept = cells != np.append(usual, UNUSED)
    return cells[kept], np.append(0, np.cumsum(kept.sum(axis=1))).astype(np.uint64), usual


def _rows_before(cells: NDArray[np.uint16], binning: Binning) -> Bits:
    in_bin = [
        group_bits(cells[:, at] - np.int64(binning.starts[at]), axis.size) for at, axis in enumerate(binning.axes)
    ]
    return np.bitwise_xor.accumulate(np.vstack([np.zeros_like(in_bin[0][:1]), *in_bin]), axis=0)


def _sampled_paths(
    binned: BinnedRows, binning: Binning, paths: TreePaths, slots: int, rng: np.random.Generator
) -> Draft:
    short = np.flatnonzero(paths.depth <= slots)
    chosen = rng.choice(short, min(_PATHS, len(short)), replace=False)
    feature = np.full((len(chosen) + 1, slots), UNUSED, np.int32)
    allowed = np.zeros((*feature.shape, binning.width), np.bool_)
    if len(chosen):
        found, passes = binning.nearest(tighten(paths.conditions(chosen)))
        feature[:-1, : found.shape[1]], allowed[:-1, : found.shape[1]] = found, passes
    unset = (np.zeros((0, 0), np.uint64), np.zeros(len(feature)), np.zeros(len(feature), np.intp))
    return _with_covers(binned, Draft(feature, allowed, *unset))


def _with_covers(binned: BinnedRows, draft: Draft) -> Draft:
    draft = draft._replace(cover=np.empty((len(draft.outcome), binned.before.shape[1]), np.uint64))
    fill_covers(binned, draft)
    return draft


@dataclass(frozen=True)
class Solution:
    """A draft that is no longer changed, with its loss and price."""

    draft: Draft
    cost: float

    def beats(self, other: "Solution") -> bool:
        return self.cost < other.cost - NEGLIGIBLE


class Walker:
    """`best` holds the best list that the walker has seen of each size."""

    def __init__(self, space: SearchSpace, max_rules: int, rng: np.random.Generator) -> None:
        self._binned, self._paths, self._objective = space.binned, space.paths, space.settings.objective
        self._max_rules, self._rng, self._work = max_rules, rng, 0
        # The default, and one rule more than fits, have a tally too.
        count, slots = max_rules + 2, space.paths.feature.shape[1]
        self._tallies = empty_histograms(space.binned, count, slots, self._objective.distinct_outcomes(count))
        self.best: dict[int, Solution] = {}
        self._settle(space.paths.take([-1]))

    def record(self, solution: Solution) -> None:
        size = solution.draft.size
        if size <= self._max_rules and (size not in self.best or solution.beats(self.best[size])):
            self.best[size] = solution

    def adopt(self, draft: Draft) -> None:
        self._descend(draft.copy())

    def frontier(self) -> list[Solution]:
        """The lists that beat all shorter ones."""
        kept = [self.best[0]]
        for size in sorted(self.best):
            if self.best[size].beats(kept[-1]):
                kept.append(self.best[size])
        return kept

    def start_by_covering(self) -> None:
        """Try lists of cautious rules above the second best default. Growth seldom turns a list round in that way."""
        if (runner_up := self._objective.second_best(self._binned.sums)) is None:
            return
        for penalty in _COVERING_PENALTIES:
            draft = self.best[0].draft.copy()
            draft.outcome[0] = runner_up
            for _ in range(self._max_rules):
                for row, _, outcome in self._wrong_rows(draft, 1):
                    draft = self._with_rule(draft, draft.size, draft.size, outcome)
                    self._set_conditions(draft, draft.size - 1, self._path_through(row))
                    self._refit(draft, draft.size - 1, penalty)
            self._refit(draft, np.arange(draft.size), penalty)
            self._descend(self._settle(draft).draft.copy())

    def grow(self) -> None:
        """Add rules to the best list while there is room and they help."""
        current, failures = self.frontier()[-1], 0
        while current.draft.size < self._max_rules and failures < _FAILURES_TO_GROW:
            grown = self._descend(self._insert(current.draft, _TRIES_TO_GROW), sweeps=1)
            current, failures = (grown, 0) if grown.beats(current) else (current, failures + 1)

    def wander(self, work: float) -> None:
        """Perturb and mend the best list, going on from a slightly worse one ever less readily."""
        current = best = self.frontier()[-1]
        end, idle = self._work + work, 0
        while self._work < end and idle < _PATIENCE_PER_RULE * (best.draft.size + 1):
            loss = current.cost + self._objective.omitted_loss
            bar = current.cost + _HEAT * loss * self._rng.exponential() * (end - self._work) / work
            trial = self._descend(self._perturb(current.draft), give_up_above=bar + _HOPELESS * loss)
            current = trial if trial.cost < bar else current
            best, idle = (trial, 0) if trial.beats(best) else (best, idle + 1)

    def shrink(self) -> None:
        """Improve the shorter lists by taking rules from the longer."""
        for size in range(max(self.best), 1, -1):
            if size in self.best:
                self._descend(self._without_weak_rule(self.best[size].draft.copy()))

    def _perturb(self, draft: Draft) -> Draft:
        move = self._rng.random() if draft.size else 0
        if move < _INSERT_CHANCE:
            draft = self._insert(draft, _TRIES_TO_MEND)
            if draft.size > self._max_rules:
                draft = self._without_weak_rule(self._descend(draft, sweeps=1).draft.copy())
            return draft
        rule = int(self._rng.integers(draft.size))
        if move < _INSERT_CHANCE + _REPLACE_CHANCE:
            return self._insert(self._descend(draft.without(rule), sweeps=1).draft, _TRIES_TO_MEND)
        draft, order = draft.copy(), self._rng.permutation(draft.size)
        self._refit(draft, rule, self._rng.lognormal(sigma=1.2))
        self._refit(draft, order[order != rule])
        return draft

    def _without_weak_rule(self, draft: Draft) -> Draft:
        _, worth = settle(self._binned, draft)
        noisy = worth * self._rng.lognormal(sigma=0.5, size=draft.size)
        return draft.without(int(noisy.argmin())) if draft.size else draft

    def _insert(self, draft: Draft, tries: int) -> Draft:
        """A copy of the list with the best of some new rules, each started from a row that the list gets wrong."""
        best, best_worth = draft.copy(), -np.inf
        for row, deciding, outcome in self._wrong_rows(draft, tries):
            kind = self._rng.random()
            rule = deciding if kind < _COPY_CHANCE else int(self._rng.integers(deciding + 1))
            trial = self._with_rule(draft, deciding, rule, outcome)
            if kind >= _COPY_CHANCE:
                self._set_conditions(trial, rule, self._path_through(row) if kind < _COPY_CHANCE + _PATH_CHANCE else -1)
            # At first the rule is lenient with the rows that it harms; otherwise it would often shrink to nothing.
            self._refit(trial, rule, _LEAST_PENALTY ** self._rng.random())
            self._refit(trial, rule)
            position, trial.outcome[rule], worth, _ = best_place(self._binned, trial, rule)
            if worth > best_worth:
                best, best_worth = trial.with_moved(rule, position), worth
        return best

    def _wrong_rows(self, draft: Draft, count: int) -> list[tuple[int, int, float]]:
        """Rows drawn by how much they lose, each with the rule that decides it and a better outcome."""
        rows = self._rng.integers(len(self._binned.sums), size=_SEED_ROWS * count)
        regret, deciding, wanted = regrets(self._binned, draft, rows)
        wanted = self._objective.trial_outcomes(wanted, draft.outcome[deciding])
        self._work += _WORK_PER_CALL
        drawn = np.argsort(-regret / self._rng.exponential(size=len(rows)))[:count]
        return [(int(rows[at]), int(deciding[at]), float(wanted[at])) for at in drawn if regret[at] > 0]

    def _with_rule(self, draft: Draft, like: int, position: int, outcome: float) -> Draft:
        longer = draft.with_copy(like, position)
        longer.outcome[position] = outcome
        longer.tally[position] = max(set(range(len(self._tallies.own))).difference(draft.tally.tolist()))
        return longer

    def _path_through(self, row: int) -> int:
        holding = np.flatnonzero(self._paths.cover[:, row >> 6] >> np.uint64(row & 63) & np.uint64(1))
        return int(holding[self._rng.integers(len(holding))])

    def _set_conditions(self, draft: Draft, rule: int, path: int) -> None:
        draft.feature[rule], draft.allowed[rule] = self._paths.feature[path], self._paths.allowed[path]

    def _descend(self, draft: Draft, sweeps: int = _SWEEPS, give_up_above: float = np.inf) -> Solution:
        """Re-fit the rules in turn, and move them, until nothing changes. `draft` is used up."""
        for sweep in range(sweeps):
            changes = self._refit(draft, self._rng.permutation(draft.size))
            if sweep and draft.size:
                rule = int(self._rng.integers(draft.size))
                position, outcome, worth, present = best_place(self._binned, draft, rule)
                if worth > present + NEGLIGIBLE:
                    draft.outcome[rule] = outcome
                    draft, changes = draft.with_moved(rule, position), changes + 1
            solution = self._settle(draft)
            if solution.cost > give_up_above or (not changes and solution.draft.size == draft.size):
                break
            draft = solution.draft.copy()
        return solution

    def _settle(self, draft: Draft) -> Solution:
        """Fix the outcomes, and drop the rules that do not pay."""
        while True:
            cost, worth = settle(self._binned, draft)
            self._work += _WORK_PER_CALL + self._binned.sums.size
            if not draft.size or worth.min() > 0:
                break
            draft = draft.without(int(worth.argmin()))
        solution = Solution(draft, cost)
        self.record(solution)
        return solution

    def _refit(self, draft: Draft, rules: ArrayLike, penalty: float = 1.0) -> int:
        changes, work = refit(self._binned, draft, self._tallies, np.atleast_1d(rules), penalty)
        self._work += work + _WORK_PER_CALL
        return changes


def search(space: SearchSpace, max_rules: int) -> tuple[Binning, list[Draft]]:
    """The best lists found, from the empty one up, each longer and better than the one before; and their binning.

    There are always two walkers, and they meet after a fixed amount of work, so threads cannot change the result.
    """
    work = space.settings.effort * _usual_work(space.binned, max_rules)
    rngs = np.random.default_rng(space.settings.seed).spawn(2)
    team = [Walker(space, max_rules, rng) for rng in rngs]
    drafts = _walk(team, work * _SHARE_APART, covering=team[1])
    finer = space.zoomed(drafts[-1])
    team = [Walker(finer, max_rules, rng) for rng in rngs]
    for draft in drafts:
        adopted = finer.adopt(draft, space.binning)
        for walker in team:
            walker.adopt(adopted)
    return finer.binning, _walk(team, work * (1 - _SHARE_APART))


def _walk(team: list[Walker], work: float, covering: Walker | None = None) -> list[Draft]:
    def advance(part: slice) -> None:
        for walker in team[part]:
            if walker is covering:
                walker.start_by_covering()
            walker.grow()
            walker.wander(work)
            if covering is None:
                walker.shrink()

    in_threads(advance, len(team), work)
    for solution in team[1].best.values():
        team[0].record(solution)
    return [solution.draft for solution in team[0].frontier()]


def sketch(space: SearchSpace, max_rules: int) -> list[Draft]:
    """A rough list of each size, quickly and on one thread."""
    walker = Walker(space, max_rules, np.random.default_rng(space.settings.seed))
    walker.grow()
    walker.shrink()
    return [solution.draft for solution in walker.frontier()]


def _usual_work(binned: BinnedRows, max_rules: int) -> float:
    """In histogram updates, of which a core does about a billion a second."""
    return min(_WORK_PER_CELL * (len(binned.cells) + 10 * len(binned.sums)) * max_rules, _MOST_WORK)

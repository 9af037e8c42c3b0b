"""One chain of local search: grow a list, then again and again break a part of it and mend it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from rulec.learners.refine.accounting import best_place, regrets, settle
from rulec.learners.refine.fitting import NEGLIGIBLE, refit
from rulec.learners.refine.posing import Posed
from rulec.learners.refine.problem import Draft
from rulec.learners.refine.tallies import empty_tallies

_SEED_ROWS = 256  # drawn at a time, to find rows that the list gets wrong
_TRIES_TO_GROW, _TRIES_TO_MEND = 8, 2
_FAILURES_TO_GROW = 3
_COPY_CHANCE, _PATH_CHANCE = 0.25, 0.6  # how a new rule starts; otherwise with no conditions
_LEAST_HARM = 0.15
_COVERING_HARMS = (2.0, 4.0, 8.0)
_INSERT_CHANCE, _REPLACE_CHANCE = 0.25, 0.25  # how a list is perturbed; otherwise a rule is widened or narrowed
_SWEEPS = 4
_HEAT, _HOPELESS = 0.025, 0.03  # shares of the loss: the usual step up at first, and one that is not worth mending
_PATIENCE_PER_RULE = 25
_WORK_PER_CALL = 10_000


@dataclass(frozen=True)
class Scored:
    """A draft that is no longer changed, with its loss and price."""

    draft: Draft
    cost: float

    def beats(self, other: "Scored") -> bool:
        return self.cost < other.cost - NEGLIGIBLE


class Walker:
    """`best` holds the best list that the walker has seen of each size."""

    def __init__(self, posed: Posed, max_rules: int, rng: np.random.Generator) -> None:
        self._problem, self._paths = posed.problem, posed.paths
        self._max_rules, self._rng, self._work = max_rules, rng, 0
        # The default, and one rule more than fits, have a tally too.
        self._tallies = empty_tallies(posed.problem, max_rules + 2, posed.paths.feature.shape[1])
        self.best: dict[int, Scored] = {}
        self._settle(posed.paths.take([-1]))

    def record(self, scored: Scored) -> None:
        size = scored.draft.size
        if size <= self._max_rules and (size not in self.best or scored.beats(self.best[size])):
            self.best[size] = scored

    def adopt(self, draft: Draft) -> None:
        self._descend(draft.copy())

    def frontier(self) -> list[Scored]:
        """The lists that beat all shorter ones."""
        kept = [self.best[0]]
        for size in sorted(self.best):
            if self.best[size].beats(kept[-1]):
                kept.append(self.best[size])
        return kept

    def start_by_covering(self) -> None:
        """Try lists of cautious rules above the second best default. Growth seldom turns a list round in that way."""
        if self._problem.is_regression:
            return
        for harm in _COVERING_HARMS:
            draft = self.best[0].draft.copy()
            draft.outcome[0] = np.argsort(self._problem.sums[:, :-1].sum(axis=0), kind="stable")[1]
            for _ in range(self._max_rules):
                for row, _, outcome in self._wrong_rows(draft, 1):
                    draft = self._with_rule(draft, draft.size, draft.size, outcome)
                    self._set_conditions(draft, draft.size - 1, self._path_through(row))
                    self._refit(draft, draft.size - 1, harm)
            self._refit(draft, np.arange(draft.size), harm)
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
            loss = current.cost + self._problem.is_regression  # a regression's cost leaves out the variance, 1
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
        _, worth = settle(self._problem, draft)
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
            self._refit(trial, rule, _LEAST_HARM ** self._rng.random())
            self._refit(trial, rule)
            position, trial.outcome[rule], worth, _ = best_place(self._problem, trial, rule)
            if worth > best_worth:
                best, best_worth = trial.with_moved(rule, position), worth
        return best

    def _wrong_rows(self, draft: Draft, count: int) -> list[tuple[int, int, float]]:
        """Rows drawn by how much they lose, each with the rule that decides it and a better outcome."""
        rows = self._rng.integers(len(self._problem.sums), size=_SEED_ROWS * count)
        regret, deciding, wanted = regrets(self._problem, draft, rows)
        if self._problem.is_regression:  # a group of rows lies nearer than its most telling member
            wanted = (wanted + draft.outcome[deciding]) / 2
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

    def _descend(self, draft: Draft, sweeps: int = _SWEEPS, give_up_above: float = np.inf) -> Scored:
        """Re-fit the rules in turn, and move them, until nothing changes. `draft` is used up."""
        for sweep in range(sweeps):
            changes = self._refit(draft, self._rng.permutation(draft.size))
            if sweep and draft.size:
                rule = int(self._rng.integers(draft.size))
                position, outcome, worth, present = best_place(self._problem, draft, rule)
                if worth > present + NEGLIGIBLE:
                    draft.outcome[rule] = outcome
                    draft, changes = draft.with_moved(rule, position), changes + 1
            scored = self._settle(draft)
            if scored.cost > give_up_above or (not changes and scored.draft.size == draft.size):
                break
            draft = scored.draft.copy()
        return scored

    def _settle(self, draft: Draft) -> Scored:
        """Fix the outcomes, and drop the rules that do not pay."""
        while True:
            cost, worth = settle(self._problem, draft)
            self._work += _WORK_PER_CALL + self._problem.sums.size
            if not draft.size or worth.min() > 0:
                break
            draft = draft.without(int(worth.argmin()))
        scored = Scored(draft, cost)
        self.record(scored)
        return scored

    def _refit(self, draft: Draft, rules: ArrayLike, harm: float = 1.0) -> int:
        changes, work = refit(self._problem, draft, self._tallies, np.atleast_1d(rules), harm)
        self._work += work + _WORK_PER_CALL
        return changes

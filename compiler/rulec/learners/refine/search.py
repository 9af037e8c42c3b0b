"""The search for the best list of each size: grow, re-fit, and again and again break a part and mend it."""

from dataclasses import dataclass

import numpy as np

from rulec.base.jit import in_threads
from rulec.learners.refine.accounting import best_place, regrets, settle
from rulec.learners.refine.fitting import NEGLIGIBLE, refit
from rulec.learners.refine.posing import Posed
from rulec.learners.refine.problem import UNUSED, Draft

_WALKERS = 2
_ROUNDS = 3
_SEED_ROWS = 256
_GROW_TRIES = 8
_TRIES = 2
_SWEEPS = 4
_HEAT = 0.003
_PATIENCE = 100
_P_POOL, _P_SPLIT = 0.4, 0.3
_HARM = 0.1
_MOVES = (0.35, 0.7)
_GIVE_UP = 0.02
_WORK_PER_CALL = 10_000
_WORK_PER_CELL = 60
_MOST_WORK = 1e9


@dataclass(frozen=True)
class Scored:
    """A draft that is no longer changed, with its loss and price."""

    draft: Draft
    cost: float


def search(posed: Posed, max_rules: int, effort: float, seed: int, walkers: int = _WALKERS) -> list[Draft]:
    """The best lists found, from the empty one up, each longer and better than the one before.

    The walkers meet at fixed amounts of work, so the result does not depend on how many threads carry them.
    """
    work = effort * _usual_work(posed, max_rules) if effort < 1e4 else effort
    team = [Walker(posed, max_rules, np.random.default_rng([seed, number])) for number in range(walkers)]

    def advance(part: slice) -> None:
        for walker in team[part]:
            walker.grow()
            walker.wander(work / _ROUNDS)

    for _ in range(_ROUNDS):
        in_threads(advance, len(team), np.inf)
        found = [scored for walker in team for scored in walker.best.values()]
        for walker in team:
            for scored in found:
                walker.record(scored)
    team[0].shrink()
    return [scored.draft for scored in team[0].frontier()]


def sketch(posed: Posed, max_rules: int, seed: int) -> list[Draft]:
    """The same, quickly and on one thread."""
    walker = Walker(posed, max_rules, np.random.default_rng(seed))
    walker.grow()
    walker.shrink()
    return [scored.draft for scored in walker.frontier()]


def _usual_work(posed: Posed, max_rules: int) -> float:
    rows, features = posed.problem.cells.shape
    return min(_WORK_PER_CELL * (rows + 1000) * (features + 10) * max_rules, _MOST_WORK)


class Walker:
    """One chain of local search. `best` holds the best list that it has seen of each size."""

    def __init__(self, posed: Posed, max_rules: int, rng: np.random.Generator) -> None:
        self._problem, self._candidates = posed.problem, posed.candidates
        self._max_rules, self._rng, self._work = max_rules, rng, 0
        self.best: dict[int, Scored] = {}
        self._settle(posed.candidates.take([-1]))

    def record(self, scored: Scored) -> None:
        known = self.best.get(scored.draft.size)
        if scored.draft.size <= self._max_rules and (known is None or scored.cost < known.cost - NEGLIGIBLE):
            self.best[scored.draft.size] = scored

    def frontier(self) -> list[Scored]:
        kept: list[Scored] = []
        for size in sorted(self.best):
            if not kept or self.best[size].cost < kept[-1].cost - NEGLIGIBLE:
                kept.append(self.best[size])
        return kept

    def grow(self) -> None:
        """Add rules to the best list while there is room and they help."""
        current, failures = self.frontier()[-1], 0
        while current.draft.size < self._max_rules and failures < 3:
            grown = self._descend(self._insert(current.draft, _GROW_TRIES), sweeps=1)
            current, failures = (grown, 0) if grown.cost < current.cost - NEGLIGIBLE else (current, failures + 1)

    def wander(self, work: float) -> None:
        """Perturb and mend the best list, at times going on from a slightly worse one."""
        current = best = self.frontier()[-1]
        end, idle = self._work + work, 0
        while self._work < end and idle < _PATIENCE:
            loss = current.cost + self._problem.is_regression
            bar = current.cost + _HEAT * loss * self._rng.exponential() * (end - self._work) / work
            trial = self._descend(self._perturb(current.draft), _SWEEPS, bar + _GIVE_UP * loss)
            current = trial if trial.cost < bar else current
            best, idle = (trial, 0) if trial.cost < best.cost - NEGLIGIBLE else (best, idle + 1)

    def shrink(self) -> None:
        """Improve the shorter lists by taking rules from the longer."""
        for size in range(max(self.best), 1, -1):
            if size in self.best:
                self._descend(self._without_weakest(self.best[size].draft), _SWEEPS)

    def _perturb(self, draft: Draft) -> Draft:
        move = self._rng.random() if draft.size else 0
        if move < _MOVES[0]:
            draft = self._insert(draft, _TRIES)
            return draft if draft.size <= self._max_rules else self._without_weakest(self._descend(draft, 1).draft)
        rule = int(self._rng.integers(draft.size))
        if move < _MOVES[1]:
            return self._insert(self._descend(draft.without(rule), 1).draft, _TRIES)
        draft = draft.copy()
        self._refit(draft, rule, float(np.exp(self._rng.normal(0, 1.2))))
        for other in self._rng.permutation(draft.size).tolist():
            if other != rule:
                self._refit(draft, other)
        return draft

    def _without_weakest(self, draft: Draft) -> Draft:
        if not draft.size:
            return draft
        worth = settle(self._problem, draft)[1]
        return draft.without(int((worth * np.exp(self._rng.normal(0, 0.5, len(worth)))).argmin()))

    def _insert(self, draft: Draft, tries: int) -> Draft:
        """A copy of the list with the best of some new rules, each started from a row that the list gets wrong."""
        count = len(self._problem.cells)
        rows = self._rng.integers(count, size=_SEED_ROWS)
        regret, deciding, wanted = regrets(self._problem, draft, rows)
        self._work += _WORK_PER_CALL
        best, best_worth = draft.copy(), -np.inf
        seeds = np.argsort(-regret / self._rng.exponential(size=len(rows)))[:tries]
        for seed in seeds[regret[seeds] > 0]:
            trial, rule = self._start_rule(draft, int(rows[seed]), int(deciding[seed]), wanted[seed])
            self._refit(trial, rule, _HARM ** self._rng.random())
            self._refit(trial, rule)
            position, trial.outcome[rule], worth, _ = best_place(self._problem, trial, rule)
            if worth > best_worth:
                best, best_worth = trial.with_moved(rule, position), worth
        return best

    def _start_rule(self, draft: Draft, row: int, deciding: int, outcome: float) -> tuple[Draft, int]:
        """A rule that holds for the row, put before the one that decides it: a copy of that, or a candidate."""
        kind = self._rng.random()
        position = deciding if kind < _P_SPLIT else int(self._rng.integers(deciding + 1))
        trial = draft.with_copy(deciding, position)
        if kind >= _P_SPLIT:
            holding = np.flatnonzero(self._candidates.cover[:, row >> 6] >> np.uint64(row & 63) & np.uint64(1))
            chosen = holding[self._rng.integers(len(holding))] if kind < _P_SPLIT + _P_POOL else -1
            trial.feature[position], trial.allowed[position] = (
                self._candidates.feature[chosen],
                self._candidates.allowed[chosen],
            )
        if self._problem.is_regression:
            outcome = (outcome + draft.outcome[deciding]) / 2
        trial.outcome[position] = outcome
        return trial, position

    def _descend(self, draft: Draft, sweeps: int, give_up_above: float = np.inf) -> Scored:
        """Re-fit the rules in turn, and move them, until nothing changes. `draft` is used up."""
        for sweep in range(sweeps):
            changes = sum(self._refit(draft, rule) for rule in self._rng.permutation(draft.size).tolist())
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

    def _refit(self, draft: Draft, rule: int, harm: float = 1.0) -> bool:
        changed, work = refit(self._problem, draft, rule, harm)
        self._work += work + _WORK_PER_CALL
        return changed

"""The rows to learn from, in a form that depends neither on their order nor on how repeats are written."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.learners.task import Task
from rulec.tables.labels import Labels
from rulec.tables.table import Table, row_hashes
from rulec.tables.weights import as_evidence

_FEW_ENOUGH_TO_COPY = 200_000
_COMMON_REPEATS = 12
_RARE = 0.02
_RANKED_CASES, _BINS = 20_000, 50
_PRIOR_EVENTS = 0.5


@dataclass(frozen=True)
class Cases:
    """Distinct rows, in an order that is as good as random.

    Each stands for `rows` of the user's, and is as much evidence as `repeats` rows. The two differ only under
    uneven weights. `weights` add up to the same as `repeats`.
    """

    table: Table
    goal: Labels
    weights: NDArray[np.float64]
    repeats: NDArray[np.float64]
    rows: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def contrast(self) -> float:
        """How many equal rows would tell the classes apart as well.

        Where a common class was sampled and weighted up, that is far more than the effective rows, which suit a rate.
        """
        rows, values = float(self.repeats.sum()), self.goal.values
        if len(self.goal.target.classes) != 2 or not (sizes := np.bincount(values, self.weights, 2)).all():
            return rows
        variance = (np.bincount(values, self.weights**2 / self.rows) / sizes**2).sum()
        return max(rows, float(np.floor(sizes.sum() ** 2 / sizes.prod() / variance)))

    def take(self, index: NDArray[Any]) -> "Cases":
        amounts = (self.weights[index], self.repeats[index], self.rows[index])
        return Cases(self.table.take(index), self.goal.take(index), *amounts)

    def scaled(self, shares: NDArray[np.float64]) -> "Cases":
        """Each case times its share. Those with no share are left out."""
        scaled = replace(self, weights=self.weights * shares, repeats=self.repeats * shares, rows=self.rows * shares)
        return scaled.take(shares > 0)

    def sample(self, size: int, seed: int) -> "Cases":
        """About `size` cases that stand for all. Heavy cases, and those of rare classes or like them, are likelier."""
        return self if len(self) <= size else self.scaled(self.sample_shares(size, seed))

    def sample_shares(self, size: int, seed: int) -> NDArray[np.float64]:
        """How many times each case counts in the `sample`."""
        if len(self) <= size:
            return np.ones(len(self))
        chance = self.weights / self.weights.sum()
        if self.goal.target.classes:
            chance += self.weights / np.bincount(self.goal.values, self.weights)[self.goal.values] / 4
        if len(self.goal.target.classes) == 2:
            chance += self._near_misses()
        chance = np.minimum(chance * size / chance.sum(), 1)
        return np.asarray((np.random.default_rng(seed).random(len(self)) < chance) / chance)

    def _near_misses(self) -> NDArray[np.float64]:
        """Shares for the cases that lack a rare event, by the odds that naive Bayes gives them. Otherwise zeros.

        An even sample would leave a small risky group its events, but only a few heavy cases to set against them.
        """
        totals = np.bincount(self.goal.values, self.weights, 2)
        rate, is_event = totals.min() / totals.sum(), self.goal.values == totals.argmin()
        if not 0 < rate < _RARE:
            return np.zeros(len(self))
        log_odds = np.full(len(self), np.log(rate))
        for position, values in enumerate(self.table.values):
            if self.table.is_categorical[position]:
                bins = self.table.codes(position) + 1
            else:
                ranked = np.sort(values[:: len(self) // _RANKED_CASES + 1])
                bins = np.searchsorted(np.unique(ranked[:: len(ranked) // _BINS + 1]), values)
            found, expected = np.bincount(bins, self.weights * is_event), np.bincount(bins, self.weights) * rate
            log_odds += np.log((found + _PRIOR_EVENTS) / (expected + _PRIOR_EVENTS))[bins]
        odds = self.weights * ~is_event * np.exp(log_odds.clip(-50, 0))
        return np.asarray(odds / odds.sum())

    def held_out_shares(self, folds: int, seed: int) -> NDArray[np.float64]:
        """For each fold, the share of each case that it holds out.

        Folds are stratified. A case that occurs very often, or again in a table that is full of repeats, would be on
        both sides of any split of the rows, so it is.
        """
        shuffled = np.random.default_rng(seed).permutation(len(self))
        order = shuffled[np.argsort(self.goal.values[shuffled], kind="stable")]
        is_common = self.repeats >= (2 if self.repeats.mean() >= _COMMON_REPEATS else _COMMON_REPEATS)
        fold = np.empty(len(self), np.intp)
        fold[order] = np.cumsum(~is_common[order]) % folds
        return np.where(is_common, 1 / folds, fold == np.arange(folds)[:, None])


def distinct_cases(task: Task) -> Cases:
    """Rows of no weight are left out. A large table with few repeats is taken as it stands, to spare a copy."""
    weights, repeats = scaled_weights(task)
    kept = np.flatnonzero(weights)
    hashes = row_hashes((*task.table.values, task.goal.values), task.table.row_count)
    _, first, which = np.unique(hashes[kept], return_index=True, return_inverse=True)
    if len(kept) == len(weights) and len(first) > max(_FEW_ENOUGH_TO_COPY, len(kept) / 2):
        return Cases(task.table, task.goal, weights, repeats, task.cases_per_row)
    amounts = (np.bincount(which, line[kept]).astype(np.float64) for line in (weights, repeats, task.cases_per_row))
    return Cases(task.table.take(kept[first]), task.goal.take(kept[first]), *amounts)


def scaled_weights(task: Task) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each row's weight, and the number of rows that it is evidence for. Both add up to the effective rows."""
    weights = as_evidence(task.table.row_count, task.weights)
    cases = task.cases_per_row * (weights > 0)
    return weights, cases * (weights.sum() / cases.sum())

"""Rule selection by a complexity-guided regularised random forest (equations 5 to 7).

The forest's variables are the conditions. A node is a bitset of rows, so the table of rows by conditions
(equation 4) is never built.
"""

from collections import deque
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rulec.coverage.bitsets import Bits, pack
from rulec.coverage.counting import Ids, cover
from rulec.evaluation.measures import NO_CONDITION, Meter, measured, of_classes, of_numbers
from rulec.evaluation.rule_sets import RuleSet, ranked
from rulec.learners.stel.options import Selection

_TREES = 50
_LEAVES = 10
_ROW_SHARE = 0.632
_LEAST_COEFFICIENT = 1e-9  # a coefficient lies in (0, 1]
_TIE = 1e-12


def selected(rules: RuleSet, meter: Meter, options: Selection, seed: int) -> RuleSet:
    """The rules that the forest splits on, with their importance, the most important first."""
    rules = measured(rules, meter)
    ids, random = rules.conditions.ids, np.random.default_rng(seed)
    importance = np.zeros(len(rules))
    if len(rules):
        guide = _Forest(ids, meter, random).importance() if options.importance_weight else importance
        coefficients = penalty_coefficients(rules.conditions.lengths, guide, options)
        importance = _Forest(ids, meter, random, coefficients, options.penalize == "gain").importance()
    scored = replace(rules, statistics={**rules.statistics, "importance": importance})
    return ranked(scored[importance > options.min_importance], ("importance", "error", "length"))


def penalty_coefficients(
    lengths: NDArray[np.intp], importance: NDArray[np.float64], options: Selection
) -> NDArray[np.float64]:
    """Equation 7, which is equation 6 when importance has no weight."""
    factor = 1 - options.length_weight * lengths / lengths.max() + options.importance_weight * importance
    return np.asarray(np.clip(options.base_coefficient * factor, _LEAST_COEFFICIENT, 1))


class _Forest:
    """Small trees, grown one after another. Without coefficients it is an ordinary random forest."""

    def __init__(
        self,
        ids: Ids,
        meter: Meter,
        random: np.random.Generator,
        coefficients: NDArray[np.float64] | None = None,
        penalizes_gain: bool = False,
    ) -> None:
        self._ids, self._meter, self._random = ids, meter, random
        self._is_regularised, self._penalizes_gain = coefficients is not None, penalizes_gain
        self._coefficients = np.ones(len(ids)) if coefficients is None else coefficients
        self._used = np.zeros(len(ids), np.bool_)  # the paper's F
        self._gains = np.zeros(len(ids))

    def importance(self) -> NDArray[np.float64]:
        """Grow the trees. Each condition's total gain, as a share of the largest."""
        row_count = len(self._meter.goal.values)
        for _ in range(_TREES):
            self._grow_tree(pack(self._random.permutation(row_count) < _ROW_SHARE * row_count))
        return np.asarray(self._gains / (self._gains.max() or 1))

    def _grow_tree(self, rows: Bits) -> None:
        waiting, leaves = deque([rows]), 1
        while waiting and leaves < _LEAVES:
            node = waiting.popleft()
            if (split := self._best_split(node)) is None:
                continue
            condition, gain = split
            self._gains[condition] += max(gain, 0)
            self._used[condition] = self._is_regularised
            inside = cover(self._meter.bits, self._ids[condition : condition + 1], node)[0]
            waiting += [node ^ inside, inside]
            leaves += 1

    def _best_split(self, node: Bits) -> tuple[int, float] | None:
        """A condition and its regularised gain, or None if the node is pure or nothing divides it."""
        whole = self._meter.sums(NO_CONDITION, node)
        if not (of_classes(whole) if self._meter.goal.target.classes else of_numbers(whole, 0)).error[0]:
            return None
        tried = self._candidates()
        inside = self._meter.sums(self._ids[tried], node)
        score, before = self._purity(inside) + self._purity(whole - inside), self._purity(whole)[0]
        divides = ~np.isnan(score)
        if not divides.any():
            return None
        coefficient = np.where(self._used[tried], 1, self._coefficients[tried])
        gain = coefficient * (score - before) if self._penalizes_gain else coefficient * score - before
        is_best = gain >= gain[divides].max() - _TIE * score[divides].max()
        best = self._random.choice(np.flatnonzero(is_best))
        return int(tried[best]), float(gain[best])

    def _candidates(self) -> NDArray[np.intp]:
        unused = np.flatnonzero(~self._used)
        wanted = len(self._ids) // 2 if self._is_regularised else int(np.sqrt(len(self._ids)))
        drawn = self._random.choice(unused, min(max(wanted, 1), len(unused)), replace=False)
        return np.concatenate([np.flatnonzero(self._used), drawn])

    def _purity(self, sums: NDArray[np.float64]) -> NDArray[np.float64]:
        """A split raises this by the fall in Gini impurity, or in squared error. It is NaN for no rows."""
        is_class = bool(self._meter.goal.target.classes)
        rows, squares = (sums.sum(axis=1), (sums**2).sum(axis=1)) if is_class else (sums[:, 0], sums[:, 1] ** 2)
        return np.asarray(squares / np.where(rows > 0, rows, np.nan))

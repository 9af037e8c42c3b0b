"""From a draft to rules that stand on the real rows alone."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.coverage.binning import Binning
from rulec.coverage.bitsets import Bits, all_rows, term_bits, unpack
from rulec.coverage.conditions import EMPTY, Conditions
from rulec.coverage.counting import cover
from rulec.coverage.readable import readable
from rulec.learners.cases import Cases
from rulec.learners.refine.moves import Draft
from rulec.learners.refine.settings import SearchSettings
from rulec.learners.shrinking import first_two_matches
from rulec.tables.table import Table

_MOST_TRIMMED_ROWS = 10
_MOST_TRIMMED_SHARE = 0.004  # on a very small table, one row stands for a real part of the population


@dataclass(frozen=True)
class FittedList:
    """A list over raw columns. `outcomes` ends with the default's."""

    conditions: Conditions
    outcomes: NDArray[Any]

    @property
    def size(self) -> int:
        return len(self.conditions)

    @property
    def length(self) -> int:
        return int(self.conditions.lengths.sum())

    def predict(self, table: Table) -> NDArray[Any]:
        covered = cover(term_bits(self.conditions.terms, table), self.conditions.ids, all_rows(table.row_count))
        return np.asarray(self.outcomes[first_two_matches(covered, table.row_count)[0]])


def as_rules(draft: Draft, binning: Binning, cases: Cases, settings: SearchSettings) -> FittedList:
    """The draft's conditions, with the outcomes that the real cases ask for."""
    conditions = binning.conditions(draft.feature[:-1], draft.allowed[:-1]).compacted()
    deciding = FittedList(conditions, np.arange(draft.size + 1)).predict(cases.table)
    overall = np.repeat(settings.objective.best_constant(cases), draft.size + 1)
    return FittedList(conditions, settings.objective.best_outcomes(cases, deciding, overall))


def finish(rules: FittedList, cases: Cases, table: Table, settings: SearchSettings) -> FittedList:
    """Restate the rules readably for `table`, and take out what is too small or makes no difference to the cases."""
    conditions, objective = readable(rules.conditions, table), settings.objective
    # A list that makes no mistake has no noise to fit.
    if objective.total(cases, rules.predict(cases.table)) > 0:
        few = min(replace(settings, min_rows=None).fewest_rows(cases) / 2, _MOST_TRIMMED_ROWS)
        few = min(few, _MOST_TRIMMED_SHARE * float(cases.weights.sum()))
        conditions = without_trims(conditions, cases, few, range(rules.size))
    editor = _Editor(replace(rules, conditions=conditions), cases, settings)
    while editor.drop_rule() or editor.drop_conditions():
        pass
    return FittedList(editor.conditions, editor.outcomes)


def without_trims(conditions: Conditions, cases: Cases, few: float, rules: Iterable[int]) -> Conditions:
    """Drop from the given rules each condition that keeps only `few` rows, or fewer, from its rule."""
    bits, ids, reaching = term_bits(conditions.terms, cases.table), conditions.ids.copy(), all_rows(len(cases))
    editable = set(rules)
    for rule, own in enumerate(ids):
        for slot in np.flatnonzero(own != EMPTY) if rule in editable else ():
            shorter = np.where(np.arange(len(own)) == slot, EMPTY, own)
            kept_out = cover(bits, shorter[None], reaching)[0] & ~bits[own[slot]]
            if (shorter != EMPTY).any() and cases.weights[unpack(kept_out, len(cases))].sum() <= few:
                own[slot] = EMPTY
        reaching = reaching & ~cover(bits, own[None], reaching)[0]
    return Conditions(conditions.terms, ids)


class _Editor:
    def __init__(self, rules: FittedList, cases: Cases, settings: SearchSettings) -> None:
        self.conditions, self.outcomes = rules.conditions, rules.outcomes
        self._cases, self._settings = cases, settings
        self._bits, self._every_row = term_bits(rules.conditions.terms, cases.table), all_rows(len(cases))
        self._match()

    def drop_rule(self) -> bool:
        """Drop one rule that decides too few rows, or is no better than the rules after it."""
        size, first = len(self.conditions), self._first
        if not size:
            return False
        rows = np.bincount(first, self._settings.row_counts(self._cases), size + 1)
        if not rows[-1]:  # the last rule is the real default
            return self._without(size - 1, size)
        worth = np.bincount(first, self._extra_loss(slice(None), self.outcomes[self._second]), size + 1)
        unfit = np.flatnonzero(((rows < self._settings.fewest_rows(self._cases)) | (worth <= 0))[:-1])
        if not len(unfit):
            return False
        rule = int(unfit[worth[unfit].argmin()])
        return self._without(rule, rule)

    def drop_conditions(self) -> bool:
        """Drop the conditions without which their rules do no worse."""
        ids, dropped = self.conditions.ids, False
        for rule, slot in np.argwhere(ids != EMPTY).tolist():
            shorter = np.where(np.arange(ids.shape[1]) == slot, EMPTY, ids[rule])
            widened = cover(self._bits, shorter[None], self._every_row)[0] & ~self._covered[rule]
            rows = np.flatnonzero(unpack(widened, len(self._cases)))
            rows = rows[self._first[rows] > rule]
            if self._extra_loss(rows, self.outcomes[rule]).sum() <= 0:
                ids[rule], dropped = shorter, True
                self._match()
        return dropped

    def _without(self, rule: int, outcome: int) -> bool:
        self.conditions = self.conditions.take(np.delete(np.arange(len(self.conditions)), rule))
        self.outcomes = np.delete(self.outcomes, outcome)
        self._match()
        return True

    def _match(self) -> None:
        self._covered: Bits = cover(self._bits, self.conditions.ids, self._every_row)
        self._first, self._second = first_two_matches(self._covered, len(self._cases))
        self.outcomes = self._settings.objective.best_outcomes(self._cases, self._first, self.outcomes)

    def _extra_loss(self, rows: Any, outcomes: Any) -> NDArray[np.float64]:
        truth, losses = self._cases.goal.values[rows], self._settings.objective.losses
        extra = losses(truth, outcomes) - losses(truth, self.outcomes[self._first[rows]])
        return np.asarray(self._cases.weights[rows] * extra)

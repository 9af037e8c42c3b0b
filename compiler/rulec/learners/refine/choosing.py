"""The list that is handed over, and the curve of quality against size."""

from dataclasses import dataclass

import numpy as np

from rulec.base import progress
from rulec.ensembles.ensemble import Ensemble
from rulec.learners.refine.brief import Brief
from rulec.learners.refine.cases import Cases
from rulec.learners.refine.finishing import Rules, as_rules, finish
from rulec.learners.refine.posing import SEARCHED_CASES, pose
from rulec.learners.refine.search import search
from rulec.learners.refine.sizing import FEWEST_ROWS_TO_VALIDATE, smallest_size, validation_losses
from rulec.learners.refine.teaching import synthetic_row_count
from rulec.tables.table import Table
from rulec_runtime.text import counted

_USUAL_RULES, _MOST_RULES = 24, 200
_RULES_PER_CLASS = 2
_NEARLY_EXACT = 0.15  # of the loss with no rules


@dataclass(frozen=True)
class Found:
    """A list, and the mean loss by number of rules."""

    rules: Rules
    losses: dict[int, float]
    is_validated: bool = False


def find_rules(
    cases: Cases, table: Table, teacher: Ensemble, brief: Brief, tolerance: float, max_rules: int | None
) -> Found:
    """The best list for `cases`, with thresholds that suit `table`, which holds their rows and perhaps more."""
    if max_rules is None:
        max_rules = max(_USUAL_RULES, _RULES_PER_CLASS * len(cases.goal.target.classes))
        if cases.repeats.sum() >= FEWEST_ROWS_TO_VALIDATE:
            with progress.stage("choosing the number of rules"):
                losses = validation_losses(cases, teacher, brief, min(max_rules, _MOST_RULES))
            found = find_rules(cases, table, teacher, brief, tolerance, smallest_size(losses, tolerance))
            return Found(found.rules, dict(enumerate(losses.tolist())), is_validated=True)
    searched = cases.sample(SEARCHED_CASES, brief.seed)

    def best_of(size: int, real_only: bool) -> Found:
        with progress.stage(f"searching for the best list of up to {counted(size, 'rule')}"):
            grid, drafts = search(pose(searched, teacher, brief, real_only), size)
        lists = [as_rules(draft, grid, searched, brief) for draft in drafts]
        losses = {rules.size: _mean_loss(rules, searched, brief) for rules in lists}
        # Rules that only the synthetic rows ask for are not kept.
        best = finish(lists[int(np.argmin(list(losses.values())))], cases, table, brief)
        shorter = {size: loss for size, loss in losses.items() if size < best.size}
        return Found(best, shorter | {best.size: _mean_loss(best, searched, brief)})

    found = best_of(min(max_rules, _MOST_RULES), real_only=False)
    if _may_be_exact(found, searched, brief):
        exact = best_of(found.rules.size, real_only=True)
        if not exact.losses[exact.rules.size] and exact.rules.length <= found.rules.length:
            return exact
    return found


def _may_be_exact(found: Found, cases: Cases, brief: Brief) -> bool:
    """Whether the labels may follow rules exactly, which a teacher would have blurred."""
    is_taught = not brief.imitates and synthetic_row_count(cases, imitates=False) > 0
    is_close = 0 < found.losses[found.rules.size] < _NEARLY_EXACT * found.losses[0]
    return is_taught and is_close and bool(cases.goal.target.classes)


def _mean_loss(rules: Rules, cases: Cases, brief: Brief) -> float:
    return brief.objective.total(cases, rules.predict(cases.table)) / float(cases.weights.sum())

"""How many rules are enough, by the loss of each size on validation rows; and the list of that size."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rulec.base import progress
from rulec.base.jit import in_threads
from rulec.learners.cases import Cases
from rulec.learners.refine.finishing import FittedList, as_rules, finish
from rulec.learners.refine.guides import Guides, own_guides, synthetic_row_count, with_imitated_rows
from rulec.learners.refine.search import SearchSpace, search, search_space, searched_cases, sketch
from rulec.learners.refine.settings import SearchSettings
from rulec.tables.table import Table
from rulec_runtime.text import counted

_USUAL_RULES, _MOST_RULES = 24, 200
_RULES_PER_CLASS = 2
_NEARLY_EXACT = 0.15  # of the loss with no rules

FEWEST_ROWS_TO_VALIDATE = 30
_FOLDS = 5
_VALIDATION_ROWS = 4000  # folds are used until they hold this many
_FOLD_EFFORT = 0.1


@dataclass(frozen=True)
class SizedList:
    """A list, and the mean loss by number of rules."""

    rules: FittedList
    losses: dict[int, float]
    is_validated: bool = False


def find_rules(
    cases: Cases, table: Table, guides: Guides, settings: SearchSettings, tolerance: float, max_rules: int | None
) -> SizedList:
    """The best list for `cases`, with thresholds that suit `table`, which holds their rows and perhaps more."""
    if max_rules is None:
        max_rules = max(_USUAL_RULES, _RULES_PER_CLASS * len(cases.goal.target.classes))
        if cases.repeats.sum() >= FEWEST_ROWS_TO_VALIDATE:
            with progress.stage("choosing the number of rules"):
                losses = validation_losses(cases, guides, settings, min(max_rules, _MOST_RULES))
            found = find_rules(cases, table, guides, settings, tolerance, smallest_size(losses, tolerance))
            return SizedList(found.rules, dict(enumerate(losses.tolist())), is_validated=True)
    searched = searched_cases(cases, settings.seed)

    def best_of(size: int, real_only: bool) -> SizedList:
        with progress.stage(f"searching for the best list of up to {counted(size, 'rule')}"):
            space = search_space(searched, guides, settings, real_only)
            binning, drafts = search(space, size)
        # Rules that only the synthetic rows ask for are not kept, unless they imitate: a model's answers are all true.
        judged = searched
        if settings.imitates and space.synthetic and cases.goal.target.classes and searched is cases:
            judged = with_imitated_rows(cases, space.synthetic)
        lists = [as_rules(draft, binning, judged, settings) for draft in drafts]
        losses = {rules.size: _mean_loss(rules, searched, settings) for rules in lists}
        best = min(lists, key=lambda rules: _mean_loss(rules, judged, settings))
        best = finish(best, cases if judged is searched else judged, table, settings)
        shorter = {size: loss for size, loss in losses.items() if size < best.size}
        return SizedList(best, shorter | {best.size: _mean_loss(best, searched, settings)})

    found = best_of(min(max_rules, _MOST_RULES), real_only=False)
    if _may_be_exact(found, searched, settings):
        exact = best_of(found.rules.size, real_only=True)
        if not exact.losses[exact.rules.size] and exact.rules.length <= found.rules.length:
            return exact
    return found


def _may_be_exact(found: SizedList, cases: Cases, settings: SearchSettings) -> bool:
    """Whether the labels may follow rules exactly, which a teacher would have blurred."""
    is_taught = not settings.imitates and synthetic_row_count(cases, imitates=False) > 0
    is_close = 0 < found.losses[found.rules.size] < _NEARLY_EXACT * found.losses[0]
    return is_taught and is_close and bool(cases.goal.target.classes)


def _mean_loss(rules: FittedList, cases: Cases, settings: SearchSettings) -> float:
    return settings.objective.total(cases, rules.predict(cases.table)) / float(cases.weights.sum())


def validation_losses(cases: Cases, guides: Guides, settings: SearchSettings, max_rules: int) -> NDArray[np.float64]:
    """The mean loss with at most 0, 1, 2... rules, up to the longest list that any fold found a use for."""
    cases = searched_cases(cases, settings.seed)
    folds = [(cases.scaled(1 - held), cases.scaled(held)) for held in _held_out_shares(cases, settings.seed)]
    space = [search_space(training, _fold_guides(training, guides, settings), settings) for training, _ in folds]
    losses: list[dict[int, float]] = [{} for _ in folds]

    def measure(part: slice) -> None:
        for fold in range(len(folds))[part]:
            losses[fold] = _fold_losses(space[fold], folds[fold][1], max_rules)

    in_threads(measure, len(folds), np.inf)
    sizes = range(max(map(max, losses)) + 1)
    totals = [sum(found[max(own for own in found if own <= size)] for found in losses) for size in sizes]
    return np.array(totals, np.float64) / sum(float(validation.weights.sum()) for _, validation in folds)


def smallest_size(losses: NDArray[np.float64], tolerance: float) -> int:
    return int(np.argmax(losses <= losses.min() + tolerance * losses[0]))


def _fold_guides(training: Cases, guides: Guides, settings: SearchSettings) -> Guides:
    """A teacher that has seen the validation rows would pass their labels on through the synthetic rows."""
    if settings.has_model or not synthetic_row_count(training, imitates=False):
        return guides
    return own_guides(training, settings, settings.effort * _FOLD_EFFORT)


def _fold_losses(space: SearchSpace, validation: Cases, max_rules: int) -> dict[int, float]:
    losses = {}
    for draft in sketch(space, max_rules):
        rules = as_rules(draft, space.binning, space.cases, space.settings)
        losses[draft.size] = space.settings.objective.total(validation, rules.predict(validation.table))
    return losses


def _held_out_shares(cases: Cases, seed: int) -> list[NDArray[np.float64]]:
    needed = int(np.ceil(_VALIDATION_ROWS * _FOLDS / cases.repeats.sum()))
    return [held for held in cases.held_out_shares(_FOLDS, seed)[:needed] if held.any()]

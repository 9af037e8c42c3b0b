"""How many rules are enough: the loss of each size of list on rows that it was not learned from."""

import numpy as np
from numpy.typing import NDArray

from rulec.base.jit import in_threads
from rulec.ensembles.ensemble import Ensemble
from rulec.learners.refine.brief import Brief
from rulec.learners.refine.cases import Cases
from rulec.learners.refine.finishing import as_rules
from rulec.learners.refine.posing import SEARCHED_CASES, Posed, pose
from rulec.learners.refine.search import sketch
from rulec.learners.refine.teaching import own_forest, synthetic_row_count

FEWEST_ROWS_TO_VALIDATE = 30
_FOLDS = 5
_VALIDATION_ROWS = 4000  # folds are used until they hold this many
_COMMON_REPEATS = 12
_FOLD_EFFORT = 0.1


def validation_losses(cases: Cases, teacher: Ensemble, brief: Brief, max_rules: int) -> NDArray[np.float64]:
    """The mean loss with at most 0, 1, 2... rules, up to the longest list that any fold found a use for."""
    cases = cases.sample(SEARCHED_CASES, brief.seed)
    folds = [(cases.scaled(1 - held), cases.scaled(held)) for held in _held_out_shares(cases, brief.seed)]
    posed = [pose(training, _fold_teacher(training, teacher, brief), brief) for training, _ in folds]
    losses: list[dict[int, float]] = [{} for _ in folds]

    def measure(part: slice) -> None:
        for fold in range(len(folds))[part]:
            losses[fold] = _fold_losses(posed[fold], folds[fold][1], max_rules)

    in_threads(measure, len(folds), np.inf)
    sizes = range(max(map(max, losses)) + 1)
    totals = [sum(found[max(own for own in found if own <= size)] for found in losses) for size in sizes]
    return np.array(totals, np.float64) / sum(float(validation.weights.sum()) for _, validation in folds)


def smallest_size(losses: NDArray[np.float64], tolerance: float) -> int:
    return int(np.argmax(losses <= losses.min() + tolerance * losses[0]))


def _fold_teacher(training: Cases, teacher: Ensemble, brief: Brief) -> Ensemble:
    """A forest that has seen the validation rows would pass their labels on through the synthetic rows."""
    if brief.has_model or not synthetic_row_count(training, imitates=False):
        return teacher
    return own_forest(training, brief.features, brief.seed, brief.effort * _FOLD_EFFORT)


def _fold_losses(posed: Posed, validation: Cases, max_rules: int) -> dict[int, float]:
    losses = {}
    for draft in sketch(posed, max_rules):
        rules = as_rules(draft, posed.grid, posed.cases, posed.brief)
        losses[draft.size] = posed.brief.objective.total(validation, rules.predict(validation.table))
    return losses


def _held_out_shares(cases: Cases, seed: int) -> list[NDArray[np.float64]]:
    """For each fold, the share of each case that it holds out.

    Folds are stratified. A case that occurs very often, or again in a table that is full of repeats, would be on both
    sides of any split of the rows, so it is.
    """
    shuffled = np.random.default_rng(seed).permutation(len(cases))
    order = shuffled[np.argsort(cases.goal.values[shuffled], kind="stable")]
    is_common = cases.repeats >= (2 if cases.repeats.mean() >= _COMMON_REPEATS else _COMMON_REPEATS)
    fold = np.empty(len(cases), np.intp)
    fold[order] = np.cumsum(~is_common[order]) % _FOLDS
    needed = min(int(np.ceil(_VALIDATION_ROWS * _FOLDS / cases.repeats.sum())), _FOLDS)
    shares = (np.where(is_common, 1 / _FOLDS, fold == number) for number in range(needed))
    return [held for held in shares if held.any()]

"""A search for some cases, and how many conditions it should use."""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rulec.base import progress
from rulec.learners.cases import Cases
from rulec.learners.constraints import Constraints
from rulec.learners.points.admission import FEW_ROWS, Admission
from rulec.learners.points.axes import cells_of, make_axes
from rulec.learners.points.candidates import TermSpace
from rulec.learners.points.evidence import Teaching
from rulec.learners.points.fitting import fit
from rulec.learners.points.given import Given, Start, starting_layout
from rulec.learners.points.layout import CardLayout, Floats
from rulec.learners.points.search import CardSearch, Size
from rulec.learners.soft_labels import SoftLabels, answers_of, teach
from rulec.learners.task import Task

_MOST_CHOSEN, _UNVALIDATED = 24, 4  # conditions
_FEWEST_ROWS_TO_VALIDATE = 30
_FOLDS = 5
_VALIDATION_ROWS = 4000  # folds are used until they hold about this many
_VALIDATED_CASES = 20_000
_MOST_COLUMNS = 80
_SCREENING_SHARES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
_PRICE = 2e-4  # of a condition, as a share of the loss with none


def prepare(
    task: Task, cases: Cases, constraints: Constraints, given: Given, effort: float = 1.0
) -> tuple[Teaching, CardSearch, Start]:
    soft = teach(task, cases, constraints.features, effort)
    features = constraints.features
    if len(features) > _MOST_COLUMNS:
        kept = {task.table.position[test.feature] for test in given.tests} & set(features)
        features = tuple(sorted(kept.union(_strongest(features, soft, constraints.positive))))
    axes = make_axes(cases.table, soft.cases, features, soft.telling, given.shapes, given.tests)
    teaching = Teaching(cases, soft, axes, constraints.positive, task.imitates)
    space = TermSpace(
        tuple(axis.column for axis in axes),
        np.concatenate([axis.prices for axis in axes]),
        np.concatenate([axis.luck for axis in axes]),
        teaching.for_search(),
        cells_of(axes, cases.table),
        Admission(cases, teaching.labels(cases), constraints.min_rows),
        frozenset(axis.column for axis in axes if axis.feature.name in given.fixed_columns),
    )
    space = space if task.imitates else space.with_corrected_evidence()
    search = CardSearch(space, _PRICE * fit(CardLayout(), space.evidence).loss + 1e-9, task.max_conditions != 1)
    return teaching, search, starting_layout(given, axes, space, task.max_conditions)


def _strongest(features: tuple[int, ...], soft: SoftLabels, positive: int | None) -> list[int]:
    """The columns of a wide table whose bins, each alone, say most about the teacher's answers."""
    cases = soft.cases
    answers = answers_of(soft.teacher, cases.table)[:, positive or 0]
    answers = answers - np.average(answers, weights=cases.weights)
    strengths = []
    for feature in features:
        values = cases.table.values[feature]
        if cases.table.is_categorical[feature]:
            bins = cases.table.codes(feature) + 1
        else:
            bins = np.searchsorted(np.sort(values)[(_SCREENING_SHARES * len(values)).astype(int)], values)
        sizes, sums = np.bincount(bins, cases.weights), np.bincount(bins, cases.weights * answers)
        strengths.append((sums**2 / (sizes + FEW_ROWS)).sum())
    return [features[place] for place in np.argsort(strengths, kind="stable")[-_MOST_COLUMNS:]]


def validated_conditions(task: Task, cases: Cases, constraints: Constraints, given: Given, tolerance: float) -> int:
    """The fewest conditions beyond the pinned ones that, on rows they were not chosen on, gain nearly the most."""
    if cases.repeats.sum() < _FEWEST_ROWS_TO_VALIDATE:
        return _UNVALIDATED
    cases = cases.sample(_VALIDATED_CASES, seed=2)
    losses = np.zeros(_MOST_CHOSEN + 1)
    needed = max(round(_VALIDATION_ROWS * _FOLDS / len(cases)), 1)
    with progress.stage("choosing the number of conditions"):
        for held in cases.held_out_shares(_FOLDS, seed=1)[:needed]:
            if held.any() and (held < 1).any():
                losses += _fold_losses(task, cases.scaled(1 - held), cases.scaled(held), constraints, given)
    # On few rows the loss jumps about, so a size is judged with the next two, and the best is a mean of three.
    runs = sliding_window_view(np.pad(losses, (0, 2), "edge"), 3)
    best = runs.mean(axis=1).min()
    worst = runs.max(axis=1)
    return int(np.argmax(worst <= max(best + tolerance * (losses[0] - best), worst.min())))


def _fold_losses(task: Task, training: Cases, validation: Cases, constraints: Constraints, given: Given) -> Floats:
    """The fold has its own teacher: one that had seen the validation rows would pass their labels on."""
    teaching, search, start = prepare(task, training, constraints, given, effort=0.5)
    model = teaching.soft.teacher
    truth = teaching.answers(answers_of(model, validation.table)) if task.imitates else teaching.labels(validation)
    evidence = replace(teaching.evidence(validation, truth), weights=validation.weights)
    losses = np.zeros(_MOST_CHOSEN + 1)
    pinned = start.layout.conditions
    for found in search.path(fit(start.layout, search.space.evidence), Size(*[pinned + _MOST_CHOSEN] * 2)):
        losses[found.layout.conditions - pinned :] = evidence.loss(found.weights @ found.layout.design(evidence.cells))
    return losses

"""`--method refine`: the best list for a given number of rules."""

from dataclasses import replace

import numpy as np

from rulec.coverage.to_tests import to_tests
from rulec.evaluation.counts import predicted
from rulec.learners.assembly import annotated, first_match_program
from rulec.learners.cases import Cases, distinct_cases, scaled_weights
from rulec.learners.constraints import Constraints, resolve
from rulec.learners.refine.guides import Guides, own_forest
from rulec.learners.refine.objective import make_objective
from rulec.learners.refine.options import RefineOptions
from rulec.learners.refine.settings import SearchSettings, pinned_rules, with_pins
from rulec.learners.refine.sizing import find_rules
from rulec.learners.task import Learned, Task
from rulec.tables.labels import Labels
from rulec_runtime.batch import evaluate
from rulec_runtime.ir import Curve

_USUAL_CONDITIONS, _MOST_CONDITIONS = 5, 12


def learn(task: Task, options: RefineOptions) -> Learned:
    constraints = resolve(task, options)
    pins, cases = pinned_rules(options.pin, task, options.ban), distinct_cases(task)
    settings, table = _settings(task, options, constraints), cases.table
    objective, trees = (
        settings.objective,
        task.trees or own_forest(_answered(cases, task), settings.features, task.seed, options.effort),
    )
    guides = Guides(task.model or trees, trees)

    # The pinned rules come first, so the others are learned on the cases that they leave.
    on_cases = Task(table, cases.goal)
    program = with_pins(first_match_program(on_cases, [], objective.best_constant(cases).tolist()), pins)
    is_left = np.asarray(evaluate(program, table).chosen == len(pins))
    pinned_loss = objective.total(cases.take(~is_left), predicted(program, table).values[~is_left])
    left, mean_losses, measured_on = cases.take(is_left) if pins else cases, {0: 0.0}, "training"
    if len(left):
        room = None if task.max_rules is None else task.max_rules - len(pins)
        found = find_rules(left, table, guides, settings, options.tolerance, room)
        tests = to_tests(found.rules.conditions, table.features, table.levels)
        program = with_pins(first_match_program(on_cases, tests, found.rules.outcomes.tolist()), pins)
        mean_losses, measured_on = found.losses, "validation" if found.is_validated else "training"

    points = tuple(
        (len(pins) + size, objective.quality((pinned_loss + loss * left.weights.sum()) / cases.weights.sum()))
        for size, loss in mean_losses.items()
    )
    curve = Curve(f"{measured_on} {objective.measure(task.imitates)}", points)
    return Learned(replace(annotated(program, task, scaled_weights(task)[0]), curve=curve), guides.teacher)


def _settings(task: Task, options: RefineOptions, constraints: Constraints) -> SearchSettings:
    return SearchSettings(
        objective=make_objective(constraints.costs),
        features=constraints.features,
        max_conditions=min(task.max_conditions or _USUAL_CONDITIONS, _MOST_CONDITIONS),
        min_rows=options.min_samples_leaf,
        has_model=task.model is not None,
        imitates=task.imitates,
        effort=options.effort,
        seed=task.seed,
    )


def _answered(cases: Cases, task: Task) -> Cases:
    """The cases with the model's answers, if there is one."""
    if task.imitates or task.model is None:
        return cases
    return replace(cases, goal=Labels(task.target, task.model.predict(cases.table)))

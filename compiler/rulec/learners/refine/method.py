"""`--method refine`: the best list within the user's limits."""

import warnings
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from rulec.base import progress
from rulec.coverage.bitsets import all_rows, term_bits
from rulec.coverage.counting import cover
from rulec.coverage.to_tests import from_tests, to_tests
from rulec.evaluation.counts import class_counts, predicted, rule_outcomes
from rulec.learners.assembly import annotated, readable_outcome, with_rates
from rulec.learners.cases import Cases, distinct_cases, scaled_weights
from rulec.learners.constraints import resolve
from rulec.learners.refine.chains import annealed_lists
from rulec.learners.refine.given import GivenRules, with_reasons
from rulec.learners.refine.guides import Guides, guides_for
from rulec.learners.refine.objective import make_objective
from rulec.learners.refine.options import RefineOptions
from rulec.learners.refine.outcomes import Segments, deciding_rules, supporting, with_outcomes
from rulec.learners.refine.settings import SearchSettings, Specification
from rulec.learners.refine.sizing import FEWEST_ROWS_TO_VALIDATE, find_rules
from rulec.learners.risk_order import with_rules
from rulec.learners.shrinking import first_two_matches
from rulec.learners.soft_labels import SoftLabels, teach
from rulec.learners.task import Learned, Task
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Curve, Program

_USUAL_CONDITIONS, _MOST_CONDITIONS = 5, 12
_CAUTION_AFTER_DESCENT = 2.0  # it fits the labels themselves, so its rules are luckier than those of annealing
_AS_PLANNED = 0.95  # of the recall that the search expects


def learn(task: Task, options: RefineOptions) -> Learned:
    constraints, cases = resolve(task, options), distinct_cases(task)
    given = GivenRules.of(task, options, constraints)
    settings = SearchSettings(
        objective=make_objective(constraints.costs),
        features=constraints.features,
        max_conditions=min(task.max_conditions or _USUAL_CONDITIONS, _MOST_CONDITIONS),
        min_rows=constraints.min_rows,
        has_model=task.model is not None,
        imitates=task.imitates,
        effort=options.effort,
        seed=task.seed,
    )
    by_log_loss = _uses_log_loss(task, cases, options.objective)
    spec = Specification(constraints, settings, given, by_log_loss, options.falling, options.tolerance, task.max_rules)
    if spec.needs_annealing:
        soft = teach(task, cases, constraints.features, options.effort)
        with progress.stage("searching for the best list"):
            program, teacher = _annealed(task, soft, spec), soft.teacher
    else:
        guides = guides_for(task, cases, settings)
        program, teacher = _descended(task, cases, guides, spec), guides.teacher
    given.warn_of_a_new_default(program, task)
    program = with_reasons(program, constraints.reasons, len(given.pins))
    given.warn_of_reasons(program)
    return Learned(program, teacher)


def _uses_log_loss(task: Task, cases: Cases, objective: str | None) -> bool:
    classes = len(task.target.classes)
    if objective == "log-loss" and not classes:
        raise RulecError(f"objective log-loss needs classes, but target {task.target.name!r} is a number")
    if objective is None:
        return classes == 2 and not task.imitates and cases.repeats.sum() >= FEWEST_ROWS_TO_VALIDATE
    return objective == "log-loss"


def _annealed(task: Task, soft: SoftLabels, spec: Specification) -> Program:
    program, best_recall, refusal = None, -1.0, None
    for found in annealed_lists(soft, task.table, spec):
        try:
            stated = with_outcomes(spec.given.program(task, found.rules), task, soft, spec)
        except RulecError as error:
            refusal = error
            if spec.constraints.point:
                continue
            break
        # On all the rows, a list may just pass a bound that it kept on the search's, and so have to flag a rule less.
        recall = _recall(stated, task, spec) if spec.constraints.point else 0.0
        if recall > best_recall:
            program, best_recall = stated, recall
        if recall >= _AS_PLANNED * found.recall:
            break
    if program is None:
        assert refusal
        raise refusal
    if spec.falling and rule_outcomes(program)[-1] == spec.constraints.positive:
        message = "even the default, which has the lowest risk, gives the positive class, so every row is flagged"
        warnings.warn(message, RulecWarning, stacklevel=2)
    return replace(program, curve=_curve(program, soft.cases, spec))


def _recall(program: Program, task: Task, spec: Specification) -> float:
    positive = spec.constraints.positive or 0
    risks = np.array([(rule.probabilities or ())[positive] for rule in program.lists[0].all_rules])
    positives = risks * Segments(program, task).weights
    return float(positives[rule_outcomes(program) == positive].sum() / max(positives.sum(), 1e-300))


def _curve(program: Program, cases: Cases, spec: Specification) -> Curve:
    """The quality of the list, and of what is left of it as again and again its least useful rule goes."""
    conditions, objective = from_tests([rule.tests for rule in program.rules], cases.table), spec.settings.objective
    covered = cover(term_bits(conditions.terms, cases.table), conditions.ids, all_rows(len(cases)))
    pinned, total, points = len(spec.given.pins), float(cases.weights.sum()), []

    def loss(deciding: NDArray[np.intp]) -> float:
        if not spec.by_log_loss:
            outcomes = objective.best_outcomes(cases, deciding, np.zeros(len(covered) + 1))
            return objective.total(cases, outcomes[deciding]) / total
        counts = class_counts(deciding, len(covered) + 1, cases.goal, cases.weights)
        return float(-xlogy(counts, counts / counts.sum(axis=1, keepdims=True).clip(1e-300)).sum() / total)

    while True:
        first, second = first_two_matches(covered, len(cases))
        points.append(
            (len(covered), round(loss(first), 4) + 0.0 if spec.by_log_loss else objective.quality(loss(first)))
        )
        if len(covered) == pinned:
            measure = "log loss" if spec.by_log_loss else objective.measure(spec.settings.imitates)
            return Curve(f"training {measure}", tuple(reversed(points)))
        losses = [loss(np.where(first == rule, second, first)) for rule in range(pinned, len(covered))]
        covered = np.delete(covered, pinned + int(np.argmin(losses)), axis=0)


def _descended(task: Task, cases: Cases, guides: Guides, spec: Specification) -> Program:
    """The pinned rules come first, so the others are learned on the cases that they leave."""
    settings, objective, pins, table = spec.settings, spec.settings.objective, spec.given.pins, cases.table
    program, outcomes = spec.given.program(task, pins), objective.best_constant(cases)
    is_left = deciding_rules(program, table) == len(pins)
    pinned_loss = objective.total(cases.take(~is_left), predicted(program, table).values[~is_left])
    left, mean_losses, measured_on = cases.take(is_left) if pins else cases, {0: 0.0}, "training"
    if len(left):
        room = None if task.max_rules is None else task.max_rules - len(pins)
        found = find_rules(left, table, guides, settings, spec.tolerance, room)
        program = spec.given.program(task, [*pins, *to_tests(found.rules.conditions, table.features, table.levels)])
        outcomes, mean_losses = found.rules.outcomes, found.losses
        measured_on = "validation" if found.is_validated else "training"
    values = [*(rule.outcome for rule in pins), *(readable_outcome(Task(table, cases.goal), own) for own in outcomes)]
    program = with_rules(program, lambda at, rule: replace(rule, outcome=values[at]))
    points = tuple(
        (len(pins) + size, objective.quality((pinned_loss + loss * left.weights.sum()) / cases.weights.sum()))
        for size, loss in mean_losses.items()
    )
    program = replace(program, curve=Curve(f"{measured_on} {objective.measure(task.imitates)}", points))
    if guides.soft is None or spec.constraints.costs is None:
        return annotated(program, task, scaled_weights(task)[0])
    segments, classes = Segments(program, task), rule_outcomes(program)
    rates = segments.rates(guides.soft, _CAUTION_AFTER_DESCENT)
    for at in range(len(pins), len(rates)):
        rates[at] = supporting(rates[at], classes[at], spec.constraints.costs)
    return with_rates(program, task, segments.rows, rates)

"""`--method refine`: the best list within the user's limits."""

import warnings
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from rulec.base import progress
from rulec.coverage.bitsets import all_rows, term_bits
from rulec.coverage.counting import cover
from rulec.coverage.to_tests import from_tests
from rulec.evaluation.counts import class_counts, rule_outcomes
from rulec.learners.blanks import reworded_list
from rulec.learners.cases import Cases, distinct_cases
from rulec.learners.constraints import Constraints, resolve
from rulec.learners.refine.given import GivenRules, with_reasons
from rulec.learners.refine.options import RefineOptions
from rulec.learners.refine.outcomes import Segments, with_outcomes
from rulec.learners.refine.search import annealed_lists
from rulec.learners.refine.soft_rows import FEWEST_ROWS_TO_TEACH
from rulec.learners.refine.specification import Specification
from rulec.learners.remarks import idle_notes
from rulec.learners.shrinking import first_two_matches
from rulec.learners.soft_labels import SoftLabels, as_answers, teach
from rulec.learners.task import Learned, Task
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Curve, Program

_USUAL_CONDITIONS, _MOST_CONDITIONS = 5, 12
_AS_PLANNED = 0.95  # of the recall that the search expects


def learn(task: Task, options: RefineOptions) -> Learned:
    constraints = resolve(task, options)
    cases = distinct_cases(task)
    given = GivenRules.of(task, options, constraints)
    can_teach = task.imitates or cases.repeats.sum() >= FEWEST_ROWS_TO_TEACH
    spec = Specification(
        constraints=constraints,
        given=given,
        imitates=task.imitates,
        by_log_loss=_uses_log_loss(task, options.objective, can_teach),
        falling=options.falling,
        value=_value_position(task, constraints),
        tolerance=options.tolerance,
        max_rules=task.max_rules,
        max_conditions=min(task.max_conditions or _USUAL_CONDITIONS, _MOST_CONDITIONS),
        effort=options.effort,
        seed=task.seed,
    )
    soft = teach(task, cases, constraints.features, options.effort)
    if not can_teach:
        soft = replace(soft, expected=as_answers(soft.cases.goal))
    with progress.stage("searching for the best list"):
        program = given.with_round_bounds(_best_list(task, soft, spec), task.table)
    place_blanks = None
    if len(task.target.classes) == 2 and can_teach and options.objective != "error":
        program = _with_blanks_placed(program, task, spec, soft.cases)
        place_blanks = partial(_with_blanks_placed, spec=spec)
    notes = idle_notes(program, constraints.positive or 0) if spec.ranks_risk else ()
    program = replace(program, curve=_curve(program, cases, spec), notes=notes)
    given.warn_of_a_new_default(program, task)
    program = with_reasons(program, constraints.reasons, len(given.pins))
    given.warn_of_reasons(program)
    return Learned(program, task.model or soft.teacher, place_blanks=place_blanks)


def _with_blanks_placed(program: Program, task: Task, spec: Specification, cases: Cases | None = None) -> Program:
    directions = {task.table.features[at].name: sign for at, sign in spec.constraints.directions.items()}
    given = (*spec.given.pins, *spec.given.old)
    event = spec.constraints.positive or 0
    return reworded_list(program, task, cases or distinct_cases(task), event, directions, given)


def _uses_log_loss(task: Task, objective: str | None, can_teach: bool) -> bool:
    classes = len(task.target.classes)
    if objective == "log-loss" and not classes:
        raise RulecError(f"objective log-loss needs classes, but target {task.target.name!r} is a number")
    if objective is None:
        return classes == 2 and not task.imitates and bool(can_teach)
    return objective == "log-loss"


def _value_position(task: Task, constraints: Constraints) -> int | None:
    if task.value is None:
        return None
    if constraints.point is None:
        raise RulecError("value says what to catch within a bound, so it needs max_flagged or min_precision")
    assert task.value_name
    return task.table.position[task.value_name]


def _best_list(task: Task, soft: SoftLabels, spec: Specification) -> Program:
    """On all the rows, a list may just pass a bound that it kept on the search's. Then tighter bounds are tried."""
    program, best_recall, refusal = None, -1.0, None
    for found in annealed_lists(soft, task, spec):
        try:
            stated = with_outcomes(spec.given.program(task, found.rules), task, soft, spec)
        except RulecError as error:
            refusal = error
            if spec.constraints.point:
                continue
            break
        recall = Segments(stated, task).recall(spec) if spec.constraints.point else 0.0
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
    if spec.falling:
        _warn_of_weak_pins(program, spec)
    return program


def _warn_of_weak_pins(program: Program, spec: Specification) -> None:
    event, rules = spec.constraints.positive, program.lists[0].all_rules
    risks = np.array([rule.outcome if event is None else (rule.probabilities or ())[event] for rule in rules])
    if weak := [repr(rules[at].id) for at in range(len(spec.given.pins)) if risks[at] < risks[at:].max()]:
        message = f"the risk is falling only below the pinned rules, as later rules are riskier than {', '.join(weak)}"
        warnings.warn(message, RulecWarning, stacklevel=2)


def _curve(program: Program, cases: Cases, spec: Specification) -> Curve:
    """The quality of the list, and of what is left of it as again and again its least useful rule goes."""
    conditions = from_tests([rule.tests for rule in program.rules], cases.table)
    covered = cover(term_bits(conditions.terms, cases.table), conditions.ids, all_rows(len(cases)))
    outcomes, costs, pinned = rule_outcomes(program), spec.constraints.costs, len(spec.given.pins)
    shares = cases.weights / cases.weights.sum()
    is_accuracy = costs is not None and np.array_equal(costs, 1 - np.eye(len(costs))) and not spec.by_log_loss

    def loss(deciding: NDArray[np.intp]) -> float:
        """A shortened list's default is fitted anew, as it takes the rows of the rules that went."""
        is_shortened = len(covered) < len(program.rules)
        if costs is None:
            gaps, left = cases.goal.values - outcomes[deciding], shares * (deciding == len(covered))
            return float(max(shares @ gaps**2 - is_shortened * (left @ gaps) ** 2 / (left.sum() or 1), 0) ** 0.5)
        counts = class_counts(deciding, len(outcomes), cases.goal, shares)
        if spec.by_log_loss:
            return float(-xlogy(counts, counts / counts.sum(axis=1, keepdims=True).clip(1e-300)).sum())
        paid = (counts @ costs)[np.arange(len(outcomes)), outcomes]
        return float(paid[:-1].sum() + ((counts[-1] @ costs).min() if is_shortened else paid[-1]))

    points = []
    while True:
        first, second = first_two_matches(covered, len(cases))
        figure = round(1 - loss(first), 4) if is_accuracy else float(f"{loss(first):.4g}")
        points.append((len(covered), figure + 0.0))
        if len(covered) == pinned:
            break
        losses = [loss(np.where(first == rule, second, first)) for rule in range(pinned, len(covered))]
        weakest = pinned + int(np.argmin(losses))
        covered, outcomes = np.delete(covered, weakest, axis=0), np.delete(outcomes, weakest)
    measure = "RMSE" if costs is None else "log loss" if spec.by_log_loss else "mean cost"
    if is_accuracy:
        measure = "fidelity" if spec.imitates else "accuracy"
    return Curve(f"training {measure}", tuple(reversed(points)))

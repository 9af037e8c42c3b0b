"""`--method refine`: the best list for a given number of rules."""

from dataclasses import dataclass, replace

import numpy as np

from rulec.base import progress
from rulec.coverage.to_tests import to_tests
from rulec.ensembles.ensemble import Ensemble
from rulec.learners.assembly import _smoothed, annotated, first_match_program
from rulec.learners.quality import predicted
from rulec.learners.refine.cases import Cases, distinct_cases, scaled_weights
from rulec.learners.refine.finishing import Rules, as_rules, finish
from rulec.learners.refine.objective import make_objective
from rulec.learners.refine.options import RefineOptions
from rulec.learners.refine.pins import banned_names, pinned_rules, with_pins
from rulec.learners.refine.posing import SEARCHED_CASES, Brief, pose
from rulec.learners.refine.search import search
from rulec.learners.refine.sizing import FEWEST_ROWS_TO_VALIDATE, smallest_size, validation_losses
from rulec.learners.refine.teaching import own_forest
from rulec.learners.task import Learned, Task
from rulec_runtime.batch import evaluate
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Curve, Program, Rule

_USUAL_CONDITIONS, _MOST_CONDITIONS = 5, 12
_USUAL_RULES, _MOST_RULES = 24, 200
_RULES_PER_CLASS = 2


@dataclass(frozen=True)
class _Found:
    """The rules that follow the pinned ones, and the mean loss of each number of them on the cases left."""

    rules: Rules | None
    losses: dict[int, float]
    measured_on: str = "training"


def learn(task: Task, options: RefineOptions) -> Learned:
    banned = banned_names(options.ban, task)
    pins, cases = pinned_rules(options.pin, task, banned), distinct_cases(task)
    brief = _brief(task, cases, options, banned)
    teacher = task.model or own_forest(cases, brief.features, task.seed)

    distinct = Task(cases.table, cases.goal)
    program = with_pins(first_match_program(distinct, [], brief.objective.best_constant(cases).tolist()), pins)
    is_left = evaluate(program, cases.table).chosen == len(pins)
    pinned = cases.take(~is_left)
    pinned_loss = brief.objective.total(pinned, predicted(program, cases.table).values[~is_left])
    left = cases.take(is_left) if pins else cases

    found = _Found(None, {0: 0.0})
    if len(left):
        found = _find_rules(left, cases, teacher, brief, options, task.max_rules and task.max_rules - len(pins))
    if found.rules:
        tests = to_tests(found.rules.conditions, cases.table.features, cases.table.levels)
        program = with_pins(first_match_program(distinct, tests, found.rules.outcomes.tolist()), pins)
    losses = {
        len(pins) + size: (pinned_loss + loss * left.weights.sum()) / cases.weights.sum()
        for size, loss in found.losses.items()
    }
    points = tuple((size, brief.objective.quality(loss)) for size, loss in losses.items())
    curve = Curve(f"{found.measured_on} {brief.objective.measure(task.imitates)}", points)
    return Learned(replace(_annotated(program, task), curve=curve), teacher)


def _brief(task: Task, cases: Cases, options: RefineOptions, banned: frozenset[str]) -> Brief:
    if options.min_samples_leaf is not None and options.min_samples_leaf > cases.rows.sum():
        raise RulecError(
            f"min_samples_leaf is {options.min_samples_leaf:,}, but there are only {int(cases.rows.sum()):,} rows"
        )
    return Brief(
        objective=make_objective(cases, options),
        features=tuple(position for name, position in task.table.position.items() if name not in banned),
        max_conditions=min(task.max_conditions or _USUAL_CONDITIONS, _MOST_CONDITIONS),
        min_rows=options.min_samples_leaf,
        has_model=task.model is not None,
        imitates=task.imitates,
        seed=task.seed,
    )


def _find_rules(
    left: Cases, cases: Cases, teacher: Ensemble, brief: Brief, options: RefineOptions, room: int | None
) -> _Found:
    validated = None
    if room is None:
        room = min(max(_USUAL_RULES, _RULES_PER_CLASS * len(left.goal.target.classes)), _MOST_RULES)
        if left.repeats.sum() >= FEWEST_ROWS_TO_VALIDATE:
            with progress.stage("choosing the number of rules"):
                validated = validation_losses(left, teacher, brief, room)
            room = smallest_size(validated, options.tolerance)
    room, searched = min(room, _MOST_RULES), left.sample(SEARCHED_CASES, brief.seed)
    with progress.stage(f"searching for the best list of up to {room} rules"):
        posed = pose(searched, teacher, brief)
        drafts = search(posed, room, options.effort, brief.seed)
    with progress.stage("measuring the rules"):
        rules = finish(as_rules(drafts[-1], posed.grid, left, brief), left, cases.table, brief)
        if validated is not None:
            return _Found(rules, dict(enumerate(validated.tolist())), "validation")
        shorter = [as_rules(d, posed.grid, searched, brief) for d in drafts if d.size < len(rules.conditions)]
        losses = {len(own.conditions): _mean_loss(own, searched, brief) for own in shorter}
        return _Found(rules, losses | {len(rules.conditions): _mean_loss(rules, left, brief)})


def _mean_loss(rules: Rules, cases: Cases, brief: Brief) -> float:
    return brief.objective.total(cases, rules.predict(cases.table)) / float(cases.weights.sum())


def _annotated(program: Program, task: Task) -> Program:
    program = annotated(program, task)
    if task.weights is None or not task.target.classes:
        return program
    chosen, weights, rule_list = evaluate(program, task.table).chosen, scaled_weights(task)[0], program.lists[0]
    rules: list[Rule] = []
    for place, rule in enumerate(rule_list.all_rules):
        counts = np.bincount(task.goal.values, weights * (chosen == place), len(task.target.classes))
        rules.append(replace(rule, probabilities=_smoothed(counts, task.target)))
    return replace(program, lists=(replace(rule_list, rules=tuple(rules[:-1]), default=rules[-1]),))

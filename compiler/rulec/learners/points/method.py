"""`--method points`: a card on which each line adds points."""

import math
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from rulec.base import progress
from rulec.learners.assembly import smoothed
from rulec.learners.cases import Cases, distinct_cases, scaled_weights
from rulec.learners.constraints import Constraints, resolve
from rulec.learners.points.continuing import EarlierCard, earlier_card, without_small_bands
from rulec.learners.points.cutoff import cutoff
from rulec.learners.points.evidence import Teaching
from rulec.learners.points.fitting import Fit, fit, regression
from rulec.learners.points.layout import CardLayout
from rulec.learners.points.options import PointsOptions
from rulec.learners.points.scale import card_scale, whole_points
from rulec.learners.points.search import CardSearch, Size
from rulec.learners.points.sizing import prepare, validated_conditions
from rulec.learners.points.writing import Writer, with_rules
from rulec.learners.soft_labels import answers_of, as_answers, teach
from rulec.learners.task import Learned, Task
from rulec_runtime.batch import rule_masks
from rulec_runtime.cards import card_sum
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Card, Program, Rates, Rule, RuleList, every_rule
from rulec_runtime.text import counted

_MOST_CONDITIONS = 100
_ROOM_TO_GROW = 4  # conditions, beyond those of the card to start from
_CHANGE_PRICE, _CHANGE_SHARE = 3.5, 0.004  # a change must gain this log likelihood, and this share of the first loss
_FLATTEST_SLOPE = 0.1
_NO_LIST = RuleList("main", (), Rule("default", (), (0.0,)))


def learn(task: Task, options: PointsOptions) -> Learned:
    # The matrices are small, so more threads only wait for each other, and they could change the last bits of a sum.
    with threadpool_limits(1, "blas"):
        return _learn(task, options)


def _learn(task: Task, options: PointsOptions) -> Learned:
    constraints, cases = _constraints(task, options), distinct_cases(task)
    teaching, search = prepare(task, cases, constraints)
    earlier = earlier_card(constraints.start, teaching.axes, task.max_conditions) if constraints.start else None
    size = _size(task, cases, constraints, options, earlier)
    with progress.stage(f"searching for the best card of up to {counted(size.conditions, 'condition')}"):
        layout = _best_layout(search, size, earlier, teaching, constraints)
    found, truth = _calibrated(fit(layout, teaching.for_points()), task, teaching, constraints)
    card = card_scale(task.target, teaching, earlier.program.card if earlier else None, options.scale)
    points = whole_points(found, card, teaching, earlier)

    for keeps_wording in (True, False):
        writer = Writer(teaching.axes, search.space, constraints.reasons, earlier, keeps_wording)
        base, lists = writer.lists(found.layout, points)
        program = Program(task.table.features, task.target, lists or (_NO_LIST,))
        program = _with_statistics(_with_card(program, replace(card, base=base)), task, truth)
        if _is_within_limits(program, task, constraints):
            break
    if constraints.positive is not None:
        has_costs = options.costs is not None or options.class_weight is not None
        below = cutoff(program, teaching, truth, constraints, has_costs)
        program = _with_card(program, replace(card, base=base, below=below))
    return Learned(program)


def _size(
    task: Task, cases: Cases, constraints: Constraints, options: PointsOptions, earlier: EarlierCard | None
) -> Size:
    if constraints.max_total_conditions is not None:
        conditions = constraints.max_total_conditions
    elif task.max_rules is not None:
        conditions = 2 * task.max_rules
    elif earlier:
        conditions = earlier.layout.conditions + _ROOM_TO_GROW
    else:
        conditions = validated_conditions(task, cases, constraints, options.tolerance)
    return Size(min(conditions, _MOST_CONDITIONS), task.max_rules or conditions)


def _is_within_limits(program: Program, task: Task, constraints: Constraints) -> bool:
    return (
        sum(rule.length for rule in program.rules) <= (constraints.max_total_conditions or math.inf)
        and len(program.rules) <= (task.max_rules or math.inf)
        and all((rule.rows or 0) >= (constraints.min_rows or 0) for rule in every_rule(program))
    )


def _constraints(task: Task, options: PointsOptions) -> Constraints:
    name, classes = task.target.name, len(task.target.classes)
    if classes not in (0, 2):
        raise RulecError(
            f"method points needs two classes or a number, but target {name!r} has {classes}; "
            "use method refine, or make the target one class against the rest"
        )
    if options.scale and not classes:
        raise RulecError(f"odds, at_points and points_to_double need two classes, but target {name!r} is a number")
    constraints = resolve(task, options)
    if constraints.start is None:
        return constraints
    if (card := constraints.start.card) is None:
        raise RulecError("method points can only start from a card; for a list, use method refine")
    if card.flagged is None:
        return constraints
    if {*map(str, constraints.start.target.classes)} != {*map(str, task.target.classes)}:
        raise RulecError(f"the card to start from has other classes than target {name!r}")
    flagged = list(map(str, task.target.classes)).index(str(card.flagged))
    start = replace(constraints.start, card=replace(card, flagged=task.target.classes[flagged]))
    return replace(
        constraints, start=start, positive=flagged if options.positive_class is None else constraints.positive
    )


def _best_layout(
    search: CardSearch, size: Size, earlier: EarlierCard | None, teaching: Teaching, constraints: Constraints
) -> CardLayout:
    if earlier is None:
        return search.best(size, CardLayout()).layout
    evidence = search.space.evidence
    start = without_small_bands(earlier.layout, search.space) if constraints.min_rows else earlier.layout
    price = max(_CHANGE_PRICE * teaching.noise(fit(start, evidence)), _CHANGE_SHARE * fit(CardLayout(), evidence).loss)
    return replace(search, surcharge=lambda layout: price * earlier.changes(layout)).best(size, start).layout


def _calibrated(found: Fit, task: Task, teaching: Teaching, constraints: Constraints) -> tuple[Fit, Teaching]:
    """The fit, and what its probabilities estimate.

    A card that imitates a model keeps its order of the rows, but takes its odds from the true labels, if any.
    """
    if not (task.imitates and task.labels and task.target.classes):
        return found, teaching
    cases = distinct_cases(labelled := replace(task, goal=task.labels))
    truth = replace(teaching, cases=cases, soft=teach(labelled, cases, constraints.features), imitates=False)
    evidence = truth.evidence(truth.soft.cases, truth.risks())
    scores = found.weights @ found.layout.design(evidence.cells)
    (shift, slope), *_ = regression(np.array([np.ones(len(scores)), scores]), evidence)
    if found.layout.parts and slope < _FLATTEST_SLOPE:  # no card can both imitate this model and state the labels
        return found, teaching
    weights = found.weights * slope
    weights[0] += shift
    return replace(found, weights=weights, covariance=found.covariance * slope**2), truth


def _with_card(program: Program, card: Card) -> Program:
    return replace(program, card=card, combine=card_sum(card, program.target))


def _with_statistics(program: Program, task: Task, teaching: Teaching) -> Program:
    """Each band's rows, and the rate of each class among them."""
    table, weights, truth, rates = task.table, scaled_weights(task)[0], None, None
    if task.target.classes and teaching.imitates:
        truth, rates = answers_of(teaching.soft.teacher, table), Rates.MODEL
    elif task.target.classes and task.labels:
        truth, rates = as_answers(task.labels), Rates.LABELS
    lists = []
    for rule_list in program.lists:
        left, rules = np.ones(table.row_count, np.bool_), []
        masks = rule_masks(Program(program.features, program.target, (rule_list,)), table)
        for rule, holds in zip(rule_list.all_rules, (*masks, left), strict=True):
            own = holds & left
            shares = None if truth is None else smoothed((weights * own) @ truth, task.target)
            rules.append(replace(rule, rows=int(task.cases_per_row @ own), probabilities=shares))
            left &= ~own
        lists.append(with_rules(rule_list, rules))
    return replace(program, lists=tuple(lists), rates=rates)

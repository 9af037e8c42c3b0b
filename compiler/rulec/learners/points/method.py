"""`--method points`: a card on which each line adds points."""

import math
from dataclasses import replace

import numpy as np

from rulec.base import progress
from rulec.language.limits import MAX_POINTS
from rulec.learners.assembly import smoothed
from rulec.learners.cases import Cases, distinct_cases, scaled_weights
from rulec.learners.constraints import Constraints, resolve
from rulec.learners.points import cutoff
from rulec.learners.points.continuing import EarlierCard, earlier_card, without_small_bands
from rulec.learners.points.evidence import Teaching
from rulec.learners.points.fitting import Fit, Floats, fit, regression
from rulec.learners.points.layout import Layout
from rulec.learners.points.options import PointsOptions
from rulec.learners.points.rounding import whole_points
from rulec.learners.points.search import Search, Size
from rulec.learners.points.sizing import prepare, validated_conditions
from rulec.learners.points.writing import Writer, with_rules
from rulec.learners.soft_labels import answers_of, as_answers
from rulec.learners.task import Learned, Task
from rulec.tables.table import Table
from rulec_runtime.batch import evaluate, rule_masks
from rulec_runtime.cards import bands, card_sum
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Card, Program, Rates, Rule, RuleList, every_rule
from rulec_runtime.text import counted

_MOST_CONDITIONS = 100
_ROOM_TO_GROW = 4  # conditions, beyond those of the card to start from
_CHANGE_PRICE, _CHANGE_SHARE = 3.5, 0.004  # a change must gain this log likelihood, and this share of the first loss
_FLATTEST_SLOPE = 0.1
_CALIBRATED_CASES = 200_000
_POINTS_PER_SPREAD = 20  # at least, and fewer than ten times as many
_NO_LIST = RuleList("main", (), Rule("default", (), (0.0,)))
_EMPTY = (
    "The card is empty: no condition that is allowed made it better on the rows. "
    "Loosen the limits, or bring more rows or other columns."
)


def learn(task: Task, options: PointsOptions) -> Learned:
    constraints, cases = _constraints(task, options), distinct_cases(task)
    teaching, search = prepare(task, cases, constraints)
    earlier = constraints.start and earlier_card(constraints.start, teaching.axes, task.max_conditions)
    size = _size(task, cases, constraints, options, earlier)
    with progress.stage(f"searching for the best card of up to {counted(size.conditions, 'condition')}"):
        layout = _best_layout(search, size, earlier, teaching, constraints)
    found, rates = _calibrated(fit(layout, teaching.for_points()), task, teaching)
    card = _scale(task, teaching, options, constraints)
    points = _points(found, card, teaching, earlier)

    for keeps_wording in (True, False):
        base, lists = Writer(teaching.axes, search.space, constraints.reasons, earlier, keeps_wording).lists(
            found.layout, points
        )
        program = Program(
            task.table.features, task.target, lists or (_NO_LIST,), notes=() if lists else (_EMPTY,), rates=rates
        )
        program = _with_statistics(_with_card(program, replace(card, base=base)), task, teaching)
        if _is_within_limits(program, task, constraints):
            break
    if constraints.positive is not None:
        program = _with_cutoff(program, task, teaching, constraints, options)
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
    search: Search, size: Size, earlier: EarlierCard | None, teaching: Teaching, constraints: Constraints
) -> Layout:
    if earlier is None:
        return search.best(size, Layout()).layout
    evidence = search.space.evidence
    start = without_small_bands(earlier.layout, search.space) if constraints.min_rows else earlier.layout
    price = max(_CHANGE_PRICE * teaching.noise(fit(start, evidence)), _CHANGE_SHARE * fit(Layout(), evidence).loss)
    return replace(search, surcharge=lambda layout: price * earlier.changes(layout)).best(size, start).layout


def _calibrated(found: Fit, task: Task, teaching: Teaching) -> tuple[Fit, Rates | None]:
    """A card that imitates a model keeps its order of the rows, but takes its odds from the true labels, if any."""
    if not task.target.classes or not task.imitates:
        return found, Rates.LABELS if task.target.classes else None
    if task.labels is None:
        return found, Rates.MODEL
    cases = distinct_cases(replace(task, goal=task.labels)).sample(_CALIBRATED_CASES, seed=1)
    evidence = teaching.evidence(cases, teaching.labels(cases))
    scores = found.weights @ found.layout.design(evidence.cells)
    (shift, slope), *_ = regression(np.array([np.ones(len(scores)), scores]), evidence)
    if slope < _FLATTEST_SLOPE:  # the labels hardly follow the model, so no card can both imitate it and state them
        return found, Rates.MODEL
    weights = found.weights * slope
    weights[0] += shift
    return replace(found, weights=weights, covariance=found.covariance * slope**2), Rates.LABELS


def _scale(task: Task, teaching: Teaching, options: PointsOptions, constraints: Constraints) -> Card:
    card = constraints.start.card if constraints.start and constraints.start.card else None
    if constraints.positive is not None:
        return replace(card or Card(0), flagged=task.target.classes[constraints.positive], **options.scale)  # type: ignore[arg-type]
    unit = max(teaching.spread / _POINTS_PER_SPREAD, 20 * abs(teaching.centre) / MAX_POINTS, 1e-100)
    return card or Card(0, unit=float(f"1e{math.floor(math.log10(unit))}"))


def _points(found: Fit, card: Card, teaching: Teaching, earlier: EarlierCard | None) -> Floats:
    """The whole points of each term."""
    if card.flagged is None:
        factor, base = 1 / card.unit, 0.0
    else:
        factor, base = -card.double / math.log(2), card.at - card.double * math.log2(card.odds)
    points = found.weights * teaching.spread * factor
    before = earlier.weights(found.layout, card.flagged) * factor if earlier else np.full(len(points), np.nan)
    points[0], before[0] = points[0] + teaching.centre * factor + base, before[0] + base
    if np.abs(points).sum() > MAX_POINTS:
        raise RulecError(f"on this scale the card would pass {MAX_POINTS:,} points; choose a smaller one")
    covariance = found.covariance * (teaching.spread * factor) ** 2 * teaching.noise(found)
    return whole_points(points, covariance, found.layout.signs * np.sign(factor), before)


def _with_card(program: Program, card: Card) -> Program:
    return replace(program, card=card, combine=card_sum(card, program.target))


def _with_cutoff(
    program: Program, task: Task, teaching: Teaching, constraints: Constraints, options: PointsOptions
) -> Program:
    card, cases, start = program.card, teaching.cases, constraints.start and constraints.start.card
    assert card is not None and constraints.costs is not None and constraints.positive is not None

    def points_of(table: Table) -> cutoff.Points:
        points = evaluate(program, table).points
        assert points is not None
        return points

    if constraints.point:
        if task.imitates and task.labels and program.rates is Rates.LABELS:
            sample = distinct_cases(replace(task, goal=task.labels))
            risks = teaching.labels(sample)
        else:
            sample, share = teaching.soft.cases, teaching.label_share
            risks = share * teaching.labels(sample) + (1 - share) * teaching.answers(teaching.soft.expected)
        estimates = points_of(sample.table), sample.weights, risks
        rows = float(cases.repeats.sum())
        below = cutoff.by_operating_point(constraints.point, points_of(cases.table), cases.weights, rows, estimates)
    elif task.imitates:
        below = cutoff.by_agreement(
            points_of(cases.table), cases.goal, cases.weights, constraints.costs, constraints.positive
        )
    elif start and replace(start, base=card.base) == card and options.costs is None and options.class_weight is None:
        below = start.below
    else:
        below = cutoff.by_costs(card, constraints.costs, constraints.positive)
    # A row that lost no points would be flagged with no reason to give.
    best = card.base + sum(max(band.points for band in bands(own)) for own in program.lists)
    below = min(below, best) if program.rules else below
    return _with_card(program, replace(card, below=math.ceil(np.clip(below, -MAX_POINTS, MAX_POINTS))))


def _with_statistics(program: Program, task: Task, teaching: Teaching) -> Program:
    """Each band's rows, and the rate of each class among them."""
    table, weights, truth = task.table, scaled_weights(task)[0], None
    if program.rates is Rates.MODEL:
        truth = answers_of(teaching.soft.teacher, table)
    elif program.rates and task.labels:
        truth = as_answers(task.labels)
    lists = []
    for rule_list in program.lists:
        left, rules = np.ones(table.row_count, np.bool_), []
        masks = rule_masks(Program(program.features, program.target, (rule_list,)), table)
        for rule, holds in zip(rule_list.all_rules, (*masks, left), strict=True):
            own = holds & left
            shares = None if truth is None else smoothed((weights * own) @ truth, task.target)
            rules.append(replace(rule, rows=int(own.sum()), probabilities=shares))
            left &= ~own
        lists.append(with_rules(rule_list, rules))
    return replace(program, lists=tuple(lists))

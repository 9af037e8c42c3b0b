"""`--method points`: a card on which each line adds points."""

import math
import warnings
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from rulec.base import progress
from rulec.learners.cases import Cases, distinct_cases, scaled_weights
from rulec.learners.constraints import Constraints, resolve
from rulec.learners.points.admission import WEIGHT
from rulec.learners.points.evidence import Teaching
from rulec.learners.points.fitting import Fit, fit, regression
from rulec.learners.points.given import PINNED_LISTS, Given, Start, mirrored, within_limits
from rulec.learners.points.layout import CardLayout
from rulec.learners.points.options import PointsOptions
from rulec.learners.points.reasons import (
    MISSING_LINE,
    Phraser,
    Phrases,
    warn_of_lost_reasons,
    warn_of_new_gaps,
    with_reasons_of_their_bands,
)
from rulec.learners.points.scale import card_scale, cutoff, whole_points
from rulec.learners.points.search import CardSearch, Size
from rulec.learners.points.sizing import prepare, validated_conditions
from rulec.learners.points.writing import Writer, Written
from rulec.learners.soft_labels import answers_of, as_answers, teach
from rulec.learners.statistics import Rows, with_averages, with_counts_and_rates
from rulec.learners.task import Learned, Task
from rulec_runtime.cards import card_sum
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Card, Program, Rates, Rule, RuleList
from rulec_runtime.text import counted, name_text, value_text

_MOST_CONDITIONS = 100
_ROOM_TO_GROW = 4  # conditions, beyond those of the card to start from
_CHANGE_PRICE, _CHANGE_SHARE = 3.5, 0.004  # a change must gain this log likelihood, and this share of the first loss
_FLATTEST_SLOPE = 0.1
_TWO_STANDARD_ERRORS = 2.0  # as a log likelihood ratio
_THIN = 0.01  # of the rows
_NO_LIST = RuleList("main", (), Rule("default", (), (0.0,)))


def learn(task: Task, options: PointsOptions) -> Learned:
    # The matrices are small, so more threads only wait for each other, and they could change the last bits of a sum.
    with threadpool_limits(1, "blas"):
        constraints, given = _demands(task, options)
        phrases = Phrases.of(constraints.reasons, task.table)
        cases = distinct_cases(task)
        learner = _Learner(task, options, constraints, given, phrases, *prepare(task, cases, constraints, given))
        program = learner.best_card(learner.size(cases))
    return Learned(mirrored(program) if given.rises else program)


def _demands(task: Task, options: PointsOptions) -> tuple[Constraints, Given]:
    name = task.target.name
    classes = task.target.classes
    if len(classes) not in (0, 2):
        raise RulecError(
            f"method points needs two classes or a number, but target {name!r} has {len(classes)}; "
            "use method refine, or make the target one class against the rest"
        )
    if options.scale and not classes:
        raise RulecError(f"odds, at_points and points_to_double need two classes, but target {name!r} is a number")
    constraints = resolve(task, options)
    given = Given.of(task, options, constraints)
    if not given.scale or given.scale.flagged is None:
        return constraints, given
    earlier = classes.index(given.scale.flagged)
    if options.positive_class is None:
        return replace(constraints, positive=earlier), given
    has_reasons = any(rule.reason for rule_list in given.pinned for rule in rule_list.all_rules)
    if constraints.positive != earlier and (given.start or has_reasons):
        raise RulecError(
            f"the earlier card flags {value_text(classes[earlier])}, so what it says would not hold for the event "
            f"{value_text(classes[1 - earlier])}; leave out --positive-class, or learn a new card without that file"
        )
    return constraints, given


@dataclass(frozen=True)
class _Learner:
    task: Task
    options: PointsOptions
    constraints: Constraints
    given: Given
    phrases: Phrases
    teaching: Teaching
    search: CardSearch
    start: Start

    def size(self, cases: Cases) -> Size:
        conditions = self.start.layout.conditions
        if self.options.only_pinned:
            conditions = 0
        elif self.constraints.max_total_conditions is not None:
            conditions = self.constraints.max_total_conditions
        elif self.task.max_rules is not None:
            conditions = 2 * self.task.max_rules
        elif self.start.program:
            conditions += _ROOM_TO_GROW
        else:
            conditions += validated_conditions(self.task, cases, self.constraints, self.given, self.options.tolerance)
        return Size(min(conditions, _MOST_CONDITIONS), self.task.max_rules or conditions)

    def best_card(self, size: Size) -> Program:
        """The text of a card can be longer than its layout. The search then runs again with less room."""
        while True:
            with progress.stage(f"searching for the best card of up to {counted(size.conditions, 'condition')}"):
                layout = self._best_layout(size)
            found, truth = _calibrated(self._final_fit(layout), self.task, self.teaching, self.constraints)
            for keeps_wording in (True, False):
                program, written = self._card(found, truth, keeps_wording)
                excess = self._excess(program)
                if excess <= 0 and (not keeps_wording or self._has_large_bands(program, written)):
                    self._warn(program, written)
                    return self._with_note_if_idle(program)
            if all(part.is_pinned for part in layout.parts):
                conditions = counted(sum(rule.length for rule in program.rules), "condition")
                raise RulecError(
                    f"the pinned lists have {counted(len(program.rules), 'rule')} with {conditions}, which is more "
                    "than max_rules or max_total_conditions allows; raise the limit, or give only_pinned in its place"
                )
            size = Size(layout.conditions - math.ceil(excess / 2), size.rules)

    def _best_layout(self, size: Size) -> CardLayout:
        search = self.search
        evidence = search.space.evidence
        layout = within_limits(self.start.layout, search.space, not size.holds(self.start.layout))
        if self.start.program:
            noise = self.teaching.noise(fit(layout, evidence))
            price = max(_CHANGE_PRICE * noise, _CHANGE_SHARE * fit(CardLayout(), evidence).loss)
            search = replace(search, surcharge=lambda changed: price * self.start.changes(changed))
        return search.best(size, layout).layout

    def _final_fit(self, layout: CardLayout) -> Fit:
        """No band's rate is left outside what its own rows allow. A pinned or a thin band follows its labels."""
        space = self.search.space
        evidence = self.teaching.for_points()
        for part in () if self.task.imitates else layout.parts:
            bands = part.of_rows(evidence.cells)
            tallies = space.band_tallies(part)
            follows_labels = part.is_pinned | (tallies[:, WEIGHT] < _THIN * tallies[:, WEIGHT].sum())
            evidence = space.admission.corrected(evidence, bands, tallies, _TWO_STANDARD_ERRORS * ~follows_labels)
        return fit(layout, evidence)

    def _card(self, found: Fit, truth: Teaching, keeps_wording: bool) -> tuple[Program, list[Written]]:
        task = self.task
        scale = self.options.scale
        if self.given.rises and "at" in scale:
            scale["at"] *= -1
        card = card_scale(task.target, self.teaching, self.given.scale, scale)
        points = whole_points(found, card, self.teaching, self.start)
        written = Writer(self.teaching.axes, self.search.space, self.start, keeps_wording).lists(found.layout, points)
        program = Program(task.table.features, task.target, tuple(one.rule_list for one in written) or (_NO_LIST,))
        card = replace(card, base=int(points[0] + sum(one.shift for one in written)))
        if task.target.classes:
            has_costs = self.options.costs is not None or self.options.class_weight is not None
            earlier = None if has_costs else self.given.scale
            card = replace(
                card, below=cutoff(_with_card(program, card), self.teaching, truth, self.constraints, earlier)
            )
        answers = answers_of(truth.soft.teacher, task.table) if truth.imitates else as_answers(task.labels or task.goal)
        rows = Rows(task.table, answers, scaled_weights(task)[0], task.cases_per_row)
        if self.start.lists:  # only an earlier band has a reason yet
            program = with_reasons_of_their_bands(program, task.table)
        program = self._phraser(written, keeps_wording).phrased(with_averages(_with_card(program, card), rows))
        pinned = tuple(one.rule_list.name for one in written if one.part.is_pinned)
        rates = (Rates.MODEL if truth.imitates else Rates.LABELS) if task.target.classes else None
        program = replace(program, rates=rates, made=((PINNED_LISTS, pinned),) if pinned else ())
        return with_counts_and_rates(program, rows), written

    def _phraser(self, written: list[Written], has_room: bool = True) -> Phraser:
        axes = {axis.feature.name: axis for axis in self.teaching.axes}
        as_given = {one.rule_list.name for one in written if one.part.is_pinned and self.start.list_of(one.part)}
        return Phraser(self.phrases, axes, self.search.space, as_given, self.start.particular_reasons, has_room)

    def _excess(self, program: Program) -> float:
        conditions = sum(rule.length for rule in program.rules)
        too_many_rules = len(program.rules) - (self.task.max_rules or math.inf)
        return max(conditions - (self.constraints.max_total_conditions or math.inf), too_many_rules)

    def _has_large_bands(self, program: Program, written: list[Written]) -> bool:
        free = (rule_list for rule_list, one in zip(program.lists, written, strict=False) if not one.part.is_pinned)
        bands = (rule for rule_list in free for rule in rule_list.all_rules if rule.id != MISSING_LINE)
        return all((rule.rows or 0) >= (self.constraints.min_rows or 0) for rule in bands)

    def _with_note_if_idle(self, program: Program) -> Program:
        flagged = program.card and program.card.flagged
        if not program.rules or flagged is None or (program.predict(self.task.table) == flagged).any():
            return program
        note = "No row is flagged; to flag the riskiest, give a budget like --max-flagged 0.1."
        return replace(program, notes=(note,))

    def _warn(self, program: Program, written: list[Written]) -> None:
        earlier = self.start.program
        if self.phrases:
            self._phraser(written).warn_of_gaps(program)
        elif earlier:
            warn_of_new_gaps(earlier, program)
        if earlier:  # a reason that a new phrase replaced is not lost
            warn_of_lost_reasons(earlier, (*program.lists, *(one.rule_list for one in written)))
        if generous := [name_text(one.rule_list.name) for one in written if one.is_generous]:
            message = (
                f"as they were written, these lists give more than their average to a missing or new value, which "
                f"the rows do not have: {', '.join(generous)}; add 'or missing' to a poorer band, or end with one"
            )
            warnings.warn(message, RulecWarning, stacklevel=2)
        pinned = (rule_list for rule_list, one in zip(program.lists, written, strict=False) if one.part.is_pinned)
        empty = ((one.name, rule.id) for one in pinned for rule in one.rules if not rule.rows)
        if idle := [f"{name_text(name)}.{name_text(band)}" for name, band in empty if band != MISSING_LINE]:
            message = f"no row falls in these pinned bands, so their points are not fitted: {', '.join(idle)}"
            warnings.warn(message, RulecWarning, stacklevel=2)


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
    return replace(program, card=card, combine=card_sum(card, program.target, program.lists))

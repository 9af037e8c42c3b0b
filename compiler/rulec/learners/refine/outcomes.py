"""What each rule of a list says: its probabilities, and the class or the number that follows."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.evaluation.counts import class_counts, rule_outcomes
from rulec.learners.assembly import imitation_rates, readable_outcome, rounded_shares, with_rates
from rulec.learners.cases import distinct_cases, scaled_weights
from rulec.learners.costs import Costs
from rulec.learners.refine.pruning import without_idle_parts, without_lucky_rules
from rulec.learners.refine.specification import BORROWED_ROWS, PRECISION_MARGIN, Specification
from rulec.learners.risk_order import pooled_risks, with_rules, with_share, wrong_pair
from rulec.learners.soft_labels import SoftLabels
from rulec.learners.task import Task
from rulec.tables.table import Table
from rulec_runtime.batch import evaluate
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Program

Floats = NDArray[np.float64]

_CHANCE_ERRORS = 1.5  # a rate that is within this many standard errors of supporting a rule's class may have slipped
_CLEAR_ERRORS = 2.5
_CONFLICT_ERRORS = 3.0
_CLEAR_MARGIN = 2e-4  # survives the rounding of probabilities
_AMPLE_ROWS = 3000  # in a rule, from which on its labels outweigh a teacher's bias
_CLASS_ROWS = 3  # what the stated rates count for beside the labels, when only the class matters
_IMMOVABLE = 1e15


def deciding_rules(program: Program, table: Table) -> NDArray[np.intp]:
    return np.asarray(evaluate(program, table).chosen, np.intp)


class Segments:
    """The training rows of a task, by the rule of a list that decides them."""

    def __init__(self, program: Program, task: Task) -> None:
        self.program, self._task = program, task
        self._size = len(program.rules) + 1
        self._chosen = deciding_rules(program, task.table)
        self._weights, repeats = scaled_weights(task)
        self.evidence = float(repeats.sum())
        self.rows = np.bincount(self._chosen, task.cases_per_row, self._size)
        self.weights = np.bincount(self._chosen, self._weights, self._size).astype(np.float64)
        self.counts = class_counts(self._chosen, self._size, task.goal, self._weights)

    def rates(self, soft: SoftLabels) -> Floats:
        """The class shares to expect on new rows."""
        if self._task.imitates:
            return imitation_rates(self._task, self._chosen, self._size)
        return soft.rates(deciding_rules(self.program, soft.cases.table), self.counts)

    def forecasts(self, soft: SoftLabels, positive: int) -> Floats:
        """The risks by which a bound on precision is kept. Of all estimates, the teacher's owe least to luck."""
        if self._task.imitates:
            return self.rates(soft)[:, positive]
        taught = soft.means(deciding_rules(self.program, soft.cases.table), self._size)[:, positive]
        trust = soft.noise / (1 + self.weights / _AMPLE_ROWS)
        return np.asarray(trust * taught + (1 - trust) * self.counts[:, positive] / self.weights.clip(1e-300))

    def recall(self, spec: Specification) -> float:
        """The share of the events, or of their value, that the stated list expects to flag."""
        positive = spec.constraints.positive or 0
        risks = np.array([(rule.probabilities or ())[positive] for rule in self.program.lists[0].all_rules])
        values = 1.0 if spec.value is None else np.nan_to_num(self._task.table.values[spec.value])
        caught = risks * np.bincount(self._chosen, self._weights * values, self._size)
        return float(caught[rule_outcomes(self.program) == positive].sum() / max(caught.sum(), 1e-300))

    def means(self) -> Floats:
        values = self._task.goal.values
        sums = np.bincount(self._chosen, self._weights * values, self._size)
        overall = np.average(values, weights=self._weights)
        return np.asarray(np.where(self.weights > 0, sums / self.weights.clip(1e-300), overall))

    def errors(self) -> Floats:
        """The standard errors of the means."""
        squares = self._weights * (self._task.goal.values - self.means()[self._chosen]) ** 2
        return np.asarray(np.sqrt(np.bincount(self._chosen, squares, self._size)) / self.weights.clip(1e-300))


def with_outcomes(program: Program, task: Task, soft: SoftLabels, spec: Specification) -> Program:
    """Pinned rules keep their outcomes. Raises if they, or the operating point, cannot be honoured."""
    constraints, pinned = spec.constraints, len(spec.given.pins)
    is_plain = spec.only_classifies and not (task.imitates or constraints.directions or constraints.start)
    if is_plain:
        program = without_lucky_rules(program, soft, spec)
    segments = Segments(program, task)
    # The search counts rows only nearly, and a rule that has since lost a condition takes rows from later ones.
    fewest = constraints.min_rows or spec.fewest_rows(soft.cases) / 2
    while len(small := np.flatnonzero(segments.rows[pinned:-1] < fewest)):
        rules = tuple(rule for at, rule in enumerate(program.rules) if at != pinned + small[0])
        program = replace(program, lists=(replace(program.lists[0], rules=rules),))
        segments = Segments(program, task)
    order, positive, costs = _Order(segments, task, spec), constraints.positive, constraints.costs
    if positive is None or costs is None:
        numbers = order.numbers()
        return with_rules(
            program,
            lambda at, rule: replace(rule, outcome=numbers[at], rows=int(segments.rows[at]), probabilities=None),
        )
    rates = segments.rates(soft)
    follows_model = task.imitates and not (spec.by_log_loss and soft.is_likeliest) and not constraints.point
    basis = (segments.counts + 1e-9) / (segments.counts + 1e-9).sum(axis=1, keepdims=True) if follows_model else rates
    if spec.given.old_default and not constraints.point:
        basis = _steadied(basis, segments, spec, costs)
    basis = order.shares(basis, positive, checks_pins=not follows_model)
    rates = order.shares(rates, positive) if follows_model else basis
    # A teacher that is asked about rows it has not seen can hardly know a small class, so there the labels decide.
    classes = ((segments.counts + _CLASS_ROWS * basis if is_plain else basis) @ costs).argmin(axis=1)
    classes[:pinned] = rule_outcomes(program)[:pinned]
    if constraints.point:
        is_flagged = _flagged(segments.forecasts(soft, positive), classes[:pinned] == positive, segments, order, spec)
        classes = np.where(is_flagged, positive, 1 - positive)
    if len(costs) == 2:
        order.require((classes == positive).astype(np.float64))
    program = with_rules(program, lambda at, rule: replace(rule, outcome=task.target.classes[classes[at]]))
    if is_plain:
        program = without_idle_parts(program, distinct_cases(task), spec)
        segments, classes = Segments(program, task), rule_outcomes(program)
        rates = segments.rates(soft)
        for at in range(pinned, len(rates)):
            rates[at] = _supporting(rates[at], classes[at], costs)
    return with_rates(program, task, segments.rows, rates)


def _supporting(rates: Floats, outcome: int, costs: Costs) -> Floats:
    """The rates, moved towards certainty of the outcome just as far as makes it the cheapest class."""
    regrets, savings = rates @ (costs[:, [outcome]] - costs), costs[outcome]
    step = float(np.divide(regrets, regrets + savings, np.zeros(len(costs)), where=regrets > 0).max())
    if (rates @ costs).argmin() == outcome:
        return rates
    step = min(step + 2 * _CLEAR_MARGIN, 1)
    return np.asarray((1 - step) * rates + step * (np.arange(len(rates)) == outcome))


def _steadied(rates: Floats, segments: Segments, spec: Specification, costs: Costs) -> Floats:
    """A rule that is in service keeps its class unless the new rows clearly speak against it."""
    steadied, old = rates.copy(), {rule.id for rule in spec.given.old}
    rules, outcomes = segments.program.lists[0].all_rules, rule_outcomes(segments.program)
    for at, rule in enumerate(rules):
        if rule.id in old or rule is rules[-1]:
            moved, share = _supporting(rates[at], outcomes[at], costs), rates[at, outcomes[at]]
            error = np.sqrt(share * (1 - share) / (segments.weights[at] + 1))
            steadied[at] = moved if moved[outcomes[at]] - share <= _CHANCE_ERRORS * error else rates[at]
    return steadied


def _flagged(
    risks: Floats, pins: NDArray[np.bool_], segments: Segments, order: "_Order", spec: Specification
) -> NDArray[np.bool_]:
    """The pinned rules that flag, and as many rules from the top as keep to the operating point."""
    point, weights = spec.constraints.point, segments.weights / segments.weights.sum()
    assert point
    bound = point.min_precision or 0.0
    for end in range(len(risks), len(pins) - 1, -1):
        flagged = np.append(pins, np.arange(len(pins), len(risks)) < end)
        share = weights[flagged].sum()
        precision = weights[flagged] @ risks[flagged] / (share or 1)
        error = np.sqrt(bound * (1 - bound) / (share * segments.evidence + BORROWED_ROWS))
        fits = flagged.any() and share <= point.safe_share(segments.evidence) + 1e-9
        if fits and precision >= bound + PRECISION_MARGIN * error and order.holds(flagged.astype(np.float64)):
            return flagged
    if pins.any():
        raise RulecError(
            f"{point} cannot be met with the pinned rules, which alone flag {share:.1%} of the rows "
            f"at a precision of {precision:.2f}"
        )
    raise point.unmet(risks, weights)


class _Order:
    """The directions, and the falling order, as they bear on one list. Pinned rules stand outside that order."""

    def __init__(self, segments: Segments, task: Task, spec: Specification) -> None:
        self._segments, self._program, self._task, self._pinned = segments, segments.program, task, spec.given.pins
        self._directions = {task.table.features[at].name: sign for at, sign in spec.constraints.directions.items()}
        self._falling_from = len(self._pinned) if spec.falling else None
        self._given = spec.given

    def numbers(self) -> list[Any]:
        numbers, sizes, pinned = self._segments.means(), self._segments.weights.copy(), len(self._pinned)
        numbers[:pinned], sizes[:pinned] = [rule.outcome for rule in self._pinned], _IMMOVABLE
        kept = self._numbers_that_hold(numbers)
        numbers[list(kept)] = list(kept.values())
        pooled = self._pooled(numbers, sizes)
        stated = [rule.outcome for rule in self._pinned]
        for number in pooled[pinned:].tolist():
            tied = np.flatnonzero(pooled[:pinned] == number)
            rounded = number if number in kept.values() else readable_outcome(self._task, number)
            stated.append(stated[tied[0]] if len(tied) else rounded)
        self.require(np.array(stated, np.float64))
        return stated

    def _numbers_that_hold(self, means: Floats) -> dict[int, Any]:
        """By place. A rule that is in service keeps its number unless the new rows clearly speak against it."""
        if self._given.old_default is None:
            return {}
        old: dict[str, Any] = {rule.id: rule.outcome for rule in (*self._given.old, self._given.old_default)}
        margins = _CLEAR_ERRORS * self._segments.errors()
        return {
            at: old[rule.id]
            for at, rule in enumerate(self._program.lists[0].all_rules)
            if rule.id in old and abs(old[rule.id] - means[at]) <= margins[at]
        }

    def shares(self, rates: Floats, positive: int, checks_pins: bool = True) -> Floats:
        """Rounded. It is an error if a pinned rule could keep the order only by stating a rate that is not its own."""
        if not self._directions and self._falling_from is None:
            return np.array([rounded_shares(line) for line in rates])
        risks, sizes, pinned = rates[:, positive], self._segments.weights, len(self._pinned)
        pooled = self._pooled(risks, sizes)
        is_far = np.abs(pooled - risks) > _CONFLICT_ERRORS * np.sqrt(pooled * (1 - pooled) / (sizes + 1)) + 0.01
        if checks_pins and len(blamed := np.flatnonzero(np.isin(pooled[:pinned], pooled[is_far]))):
            self.require(np.where(np.isin(pooled, pooled[is_far]), risks, pooled), int(blamed[0]))
        return np.array([with_share(line, positive, risk) for line, risk in zip(rates, pooled, strict=True)])

    def holds(self, risks: Floats) -> bool:
        return not wrong_pair(self._program, risks, self._directions, self._falling_from)

    def require(self, risks: Floats, blamed: int | None = None) -> None:
        """Learned rules give way to each other, so only a pinned one can leave the risks out of order."""
        if pair := wrong_pair(self._program, risks, self._directions, self._falling_from):
            rule = self._program.lists[0].all_rules[pair[0] if blamed is None else blamed]
            raise RulecError(
                f"pinned rule {rule.id!r} conflicts with {pair[2]}: its risk and that of the rows after it are the "
                "wrong way round; change the rule, or drop that demand"
            )

    def _pooled(self, risks: Floats, sizes: Floats) -> Floats:
        return pooled_risks(self._program, risks, sizes, self._directions, self._falling_from)

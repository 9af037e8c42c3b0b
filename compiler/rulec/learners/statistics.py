"""What a file states beside its rules: their rows and rates, and the averages that a card's reasons count from."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from rulec.learners.assembly import smoothed
from rulec.tables.table import Table
from rulec_runtime.batch import evaluate, rule_masks
from rulec_runtime.cards import points_of
from rulec_runtime.ir import Program, Rule, RuleList, Vote

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

_AVERAGE_DIGITS = 2


@dataclass(frozen=True)
class Rows:
    """`truth` has a column of probabilities for each class, or one of numbers.

    `weights` add up to the effective number of rows, and a row stands for `cases` cases.
    """

    table: Table
    truth: Floats
    weights: Floats
    cases: Floats


def with_rules(rule_list: RuleList, rules: Sequence[Rule]) -> RuleList:
    return replace(rule_list, rules=tuple(rules[:-1]), default=rules[-1])


def rows_by_rule(program: Program, rule_list: RuleList, table: Table) -> Iterator[Mask]:
    """For each rule and the default, the rows that it decides or votes on."""
    left = np.ones(table.row_count, np.bool_)
    for holds in rule_masks(Program(program.features, program.target, (rule_list,), lets=program.lets), table):
        yield holds if isinstance(program.combine, Vote) else holds & left
        left &= ~holds
    yield left


def with_counts_and_rates(program: Program, rows: Rows) -> Program:
    """A rule that no row reaches keeps the rates that it had. In a list, which needs some, it takes the mean."""
    has_rates = program.target.classes and not isinstance(program.combine, Vote)
    overall = smoothed(rows.weights @ rows.truth, program.target) if has_rates and not program.card else None
    lists = []
    for rule_list in program.lists:
        rules = []
        for rule, reached in zip(rule_list.all_rules, rows_by_rule(program, rule_list, rows.table), strict=True):
            shares = rule.probabilities or overall if has_rates else None
            if has_rates and reached.any():
                shares = smoothed(rows.weights[reached] @ rows.truth[reached], program.target)
            rules.append(replace(rule, rows=int(rows.cases @ reached), probabilities=shares))
        lists.append(with_rules(rule_list, rules))
    return replace(program, lists=tuple(lists))


def with_averages(program: Program, rows: Rows) -> Program:
    """Each list's mean points over all the rows.

    A cut-off can be so strict that it flags a row which is below average on no list. That row would have no reason,
    so the means are then those of the rows that pass.
    """
    sign = -1 if program.card and program.card.rising else 1
    gains = [sign * np.array(points_of(rule_list), np.float64) for rule_list in program.lists]

    def earned() -> Iterator[Floats]:
        for rule_list, of_rules in zip(program.lists, gains, strict=True):
            yield of_rules[np.argmax(list(rows_by_rule(program, rule_list, rows.table)), axis=0)]

    def means(weights: Floats) -> list[float]:
        return [round(float(np.average(of_rows, weights=weights)), _AVERAGE_DIGITS) for of_rows in earned()]

    averages = means(rows.weights)
    if program.card and program.card.flagged is not None:
        needed = sign * (program.card.below - program.card.base)
        bars = zip(gains, averages, strict=True)
        if math.fsum(of_rules[of_rules >= average].min(initial=of_rules.max()) for of_rules, average in bars) < needed:
            passing = rows.weights * (sum(earned()) >= needed)
            averages = means(passing) if passing.any() else [float(of_rules.max()) for of_rules in gains]
    lists = zip(program.lists, averages, strict=True)
    return replace(program, lists=tuple(replace(one, average=sign * average + 0.0) for one, average in lists))


def with_decision_counts(program: Program, table: Table, cases: Floats) -> Program:
    """Each rule of a decision states its rows, so that a later run can tell whether a share has moved."""
    if not program.decisions:
        return program
    decisions = []
    for decision, chosen in zip(program.decisions, evaluate(program, table).decided, strict=True):
        counts = np.bincount(chosen, cases, len(decision.all_rules))
        rules = [replace(rule, rows=int(count)) for rule, count in zip(decision.all_rules, counts, strict=True)]
        decisions.append(with_rules(decision, rules))
    return replace(program, decisions=tuple(decisions))

"""`rulec.refresh`."""

import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from rulec.analysis.monotonicity import find_violation, positive_position
from rulec.analysis.staleness import rule_name, with_measured
from rulec.api.models import rows_and_model
from rulec.api.options import Data
from rulec.api.provenance import learned_from, recorded, recorded_weights, table_hash
from rulec.api.rows import has_target, with_names
from rulec.base import progress
from rulec.base.options import only_options
from rulec.base.text import amount_text
from rulec.ensembles.options import Source
from rulec.evaluation.assessment import model_answers
from rulec.evaluation.counts import rule_counts, rule_outcomes
from rulec.evaluation.intervals import mean
from rulec.evaluation.levels import in_classes_of
from rulec.language.parser import as_program, load, read_source
from rulec.language.rewriting import with_statistics_of
from rulec.learners.assembly import smoothed, with_seen_categories, with_shares
from rulec.learners.cases import distinct_cases, scaled_weights
from rulec.learners.costs import weighted_costs
from rulec.learners.soft_labels import teach
from rulec.learners.task import Task
from rulec.tables.labels import Labels
from rulec.tables.reading import Reading
from rulec.tables.table import Table
from rulec.tables.unseen import UnseenCategories
from rulec.tables.weights import Counts, as_evidence, cases_per_row, weights_or_counts
from rulec_runtime.batch import evaluate, rule_masks
from rulec_runtime.cards import card_sum
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Members, Program, Rates, RuleList, Seen, Sum, Vote
from rulec_runtime.text import counted, name_text, number_text, share_text, value_text

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

_CLEAR_DEVIANCE = 6.63  # chi-squared at 99%, with one degree of freedom
_CLEAR_DEVIATIONS = 3.0  # a card has many bands, so one must be further out than usual
_NEWTON_STEPS = 50


@dataclass(frozen=True)
class _Rows:
    """`truth` has a column of probabilities for each class, or one of numbers.

    `weights` add up to the effective number of rows, and a row stands for `cases` cases.
    """

    table: Table
    truth: Floats
    weights: Floats
    cases: Floats


def refresh(
    program: Program | str | PathLike[str],
    X: Any,
    y: Any = None,
    *,
    model: Any = None,
    sample_weight: Any = None,
    counts: Any = None,
    ignore: Collection[str] = (),
    xgboost_missing: float | None = None,
    **reading: Any,
) -> Program:
    """The same decisions, ids and reasons, with counts and probabilities that are measured on these rows.

    `X` is a table or a path, and `y` by default its column of the rules' target. Without true values, a `model` gives
    the probabilities. A card keeps its points and its cut-off, and its odds change only if the rows clearly differ
    from them. A warning names each outcome that the new rates no longer support.
    """
    program, options = as_program(program), only_options(Reading, reading, "refresh")
    if isinstance(program.combine, Sum) and not program.card:
        raise RulecError("a whole model has no statistics to refresh; lists, votes and cards do")
    X = with_names(X, program)
    if y is None and (model is None or has_target(X, program, options)):
        y = program.target.name
    sample_weight = recorded_weights(program, X, options, weights_or_counts(sample_weight, counts))
    with progress.stage("measuring the rules"):
        source = Source(model, None, xgboost_missing) if y is None else Source()
        data, teacher = rows_and_model(
            program, X, Data(y, ignore=tuple(ignore), weights=sample_weight), source, options
        )
        unseen = UnseenCategories(program)
        unseen.add(data.table)
        unseen.warn()
        labels, shares = (data.labels, None) if teacher is None else model_answers(teacher, program, data.table)
        assert labels is not None
        values, classes = in_classes_of(program, labels).values, np.arange(len(program.target.classes))
        truth = shares if shares is not None else values[:, None] == classes if len(classes) else values[:, None]
        weights, cases = as_evidence(len(values), data.weights), cases_per_row(len(values), data.weights)
        rows = _Rows(data.table, truth, weights, cases)
        fresh = _rescaled(replace(program, lists=tuple(_measured(program, own, rows) for own in program.lists)), rows)
        is_list_of_classes = program.combine is None and program.target.classes
        if is_list_of_classes and (task := learned_from(program, X, y, data.labels, data.weights, options)):
            progress.remark("The rules were learned from these rows, so the rates are drawn towards a smooth model's.")
            fresh = _allowing_for_the_search(fresh, task)
        for doubt in (*_doubts(fresh, rows), *_broken_promises(fresh, rows)):
            warnings.warn(doubt, RulecWarning, stacklevel=2)
    made = [entry for entry in program.made if not entry[0].startswith("refreshed_")]
    made += [("refreshed_rows", (len(values),)), ("refreshed_data", (table_hash(data.table, data.labels),))]
    has_rates = bool(program.target.classes) and not isinstance(program.combine, Vote)
    rates = (Rates.LABELS if teacher is None else Rates.MODEL) if has_rates else None
    return with_measured(replace(fresh, rates=rates, made=tuple(made), seen=_seen(program, data.table)))


def refreshed_text(path: Path, X: Any, y: Any, **options: Any) -> tuple[Program, str]:
    """The file's own text with the new statistics."""
    program = refresh(load(path), X, y, **options)
    text = with_statistics_of(program, read_source(path).text)
    return program, text.replace("\n", "\r\n") if b"\r\n" in path.read_bytes() else text


def _seen(program: Program, table: Table) -> tuple[Seen, ...]:
    """Without a record of a column's categories, scoring warns of every one that no rule names.

    A column that has none of the named ones is most likely spelled in another way, so it gets no record.
    """
    tests = (test for rule in program.rules for test in rule.tests if isinstance(test, Members))
    named = {(test.feature, member) for test in tests for member in test.members}
    known = {own.feature for own in program.seen}
    found = (own for own in with_seen_categories(program, table).seen if own.feature not in known)
    return (*program.seen, *(own for own in found if any((own.feature, member) in named for member in own.members)))


def _rows_of(program: Program, rule_list: RuleList, table: Table) -> Iterator[Mask]:
    """For each rule and the default, the rows that it decides or votes on."""
    left = np.ones(table.row_count, np.bool_)
    for holds in rule_masks(Program(program.features, program.target, (rule_list,)), table):
        yield holds if isinstance(program.combine, Vote) else holds & left
        left &= ~holds
    yield left


def _measured(program: Program, rule_list: RuleList, rows: _Rows) -> RuleList:
    """A rule that no row reaches keeps the probabilities that it had, or else takes those of all the rows."""
    rules, target = [], program.target
    for rule, own in zip(rule_list.all_rules, _rows_of(program, rule_list, rows.table), strict=True):
        shares = None
        if target.classes and not isinstance(program.combine, Vote):
            counted_rows = own if own.any() else ~own
            shares = smoothed(rows.weights[counted_rows] @ rows.truth[counted_rows], target)
            shares = shares if own.any() else rule.probabilities or shares
        rules.append(replace(rule, rows=int(rows.cases @ own), probabilities=shares))
    return replace(rule_list, rules=tuple(rules[:-1]), default=rules[-1])


def _allowing_for_the_search(program: Program, task: Task) -> Program:
    """A search picks rules that are lucky on its rows, so their rates there are drawn towards a smooth teacher's."""
    soft = teach(task, distinct_cases(task), tuple(range(len(task.table.features))))
    groups = evaluate(program, soft.cases.table).chosen
    assert groups is not None
    rates = soft.rates(groups, rule_counts(program, task.table, task.goal, scaled_weights(task)[0]))
    return with_shares(program, np.array([rule.rows for rule in program.lists[0].all_rules]), rates)


def _rescaled(program: Program, rows: _Rows) -> Program:
    """A card's odds, and then the points that double them, each move only if that clearly fits the rows better."""
    card = program.card
    if card is None or card.flagged is None:
        return program
    points = evaluate(program, rows.table).points
    assert points is not None
    totals, group = np.unique(points, return_inverse=True)
    sizes = np.bincount(group, rows.weights)
    spared = sizes - np.bincount(group, rows.weights * rows.truth[:, program.target.classes.index(card.flagged)])
    # The log odds against the flagged class are `line[0] + line[1] * (points - at)`.
    design = np.column_stack([np.ones(len(totals)), totals - card.at])
    best = stated = np.array([np.log(card.odds), np.log(2) / card.double])

    def deviance(line: Floats) -> float:
        return float(2 * (sizes * np.logaddexp(0, design @ line) - spared * (design @ line)).sum())

    for free in (1, 2) if 0 < spared.sum() < sizes.sum() else ():
        line = best.copy()
        for _ in range(_NEWTON_STEPS):
            shares, moving = expit(design @ line), design[:, :free]
            curvature = (moving.T * sizes * shares * (1 - shares)) @ moving
            step = np.linalg.lstsq(curvature, moving.T @ (spared - sizes * shares))[0]
            line[:free] += step / max(np.abs(moving @ step).max(), 1)
        if deviance(best) - deviance(line) > _CLEAR_DEVIANCE and line[1] > 0:
            best = line
    if best is stated:
        return program
    card = replace(card, odds=float(f"{np.exp(best[0]):.4g}"), double=float(f"{np.log(2) / best[1]:.4g}"))
    odds = (
        f"{number_text(card.odds)} to 1 at {number_text(card.at)} points, and double every {number_text(card.double)}"
    )
    warnings.warn(f"the card's odds no longer held; they are now {odds}", RulecWarning, stacklevel=3)
    return replace(program, card=card, combine=card_sum(card, program.target))


def _doubts(program: Program, rows: _Rows) -> Iterator[str]:
    """What the rules say that these rows speak against."""
    if idle := [rule_name(program, own, rule) for own in program.lists for rule in own.rules if not rule.rows]:
        yield f"no row here reaches {', '.join(idle)}, so these rows say nothing about {'them' if idle[1:] else 'it'}"
    if program.card:
        yield from _of_bands(program, rows)
        return
    rule_list, classes = program.lists[0], program.target.classes
    listed = zip(rule_list.all_rules, rule_outcomes(program), _rows_of(program, rule_list, rows.table), strict=True)
    reached = [(rule, outcome, own) for rule, outcome, own in listed if rows.weights[own].any()]
    rates = [np.average(rows.truth[own], 0, rows.weights[own]) for _, _, own in reached]
    costs = _costs(program, rows, [(outcome, own) for (_, outcome, _), own in zip(reached, rates, strict=True)])
    for (rule, outcome, own), rate in zip(reached, rates, strict=True):
        opening = f"the rows no longer support {name_text(rule.id)}: it says {value_text(rule.outcome)}, but"
        of_rows = f"its {counted(int(rows.cases @ own), 'row')}"
        if not classes:
            weights = rows.weights[own].view(Counts) if rows.cases.max() > 1 else rows.weights[own]
            spread = mean(rows.truth[own, 0] - outcome, weights)
            if spread and spread.interval and not spread.interval[0] <= 0 <= spread.interval[1]:
                yield f"{opening} {of_rows} average {amount_text(rate[0])}"
        elif (expected := rate @ costs)[outcome] > expected.min() + 1e-12:
            better = int(expected.argmin())
            found = f"{share_text(rate[better], '.0%')} of {of_rows} are {value_text(classes[better])}"
            if rate[better] < rate[outcome]:
                found += ", which is too many at the weights, costs or cut-off that the file records"
            yield f"{opening} {found}"


def _costs(program: Program, rows: _Rows, rates: list[tuple[Any, Floats]]) -> Floats:
    """The cost of each mistake, by the options that the file was made with."""
    target = program.target
    if not target.classes:
        return np.empty(0)
    labels, cutoff = Labels(target, rows.truth.argmax(axis=1)), recorded(program, "cutoff")
    costs = weighted_costs(recorded(program, "costs"), recorded(program, "class_weight"), labels, rows.weights)
    assert costs is not None
    if len(target.classes) == 2 and (recorded(program, "max_flagged") or recorded(program, "min_precision")):
        # An operating point has no fixed cut-off: a rule should be flagged if it is among the riskiest.
        positive = positive_position(program)
        flagged, risks = (
            sum(outcome == positive for outcome, _ in rates),
            sorted(float(own[positive]) for _, own in rates),
        )
        edges = [0.0, *risks, 1.0]
        middle = (edges[-flagged - 2] + edges[-flagged - 1]) / 2
        cutoff = middle if positive else 1 - middle
    return np.array([[0, cutoff], [1 - cutoff, 0]]) if cutoff and len(target.classes) == 2 else costs


def _of_bands(program: Program, rows: _Rows) -> Iterator[str]:
    """A band's points are supported if the whole card is right, on average, about the band's rows."""
    answers, card = evaluate(program, rows.table), program.card
    assert card is not None
    if answers.probabilities is None:
        actual, stated = rows.truth[:, 0], answers.predictions
        variance = np.full(len(actual), np.var(actual - stated))
    else:
        flagged = list[object](program.target.classes).index(card.flagged)
        actual, stated = rows.truth[:, flagged], answers.probabilities[:, flagged]
        variance = stated * (1 - stated)
    for rule_list in program.lists:
        for rule, own in zip(rule_list.all_rules, _rows_of(program, rule_list, rows.table), strict=True):
            weights = rows.weights[own]
            deviation = np.sqrt((weights**2 / rows.cases[own].clip(1)) @ variance[own])
            if abs(weights @ (actual - stated)[own]) > _CLEAR_DEVIATIONS * deviation:
                means = (np.average(values[own], weights=weights) for values in (stated, actual))
                said, found = (amount_text(one) if card.flagged is None else share_text(one, ".1%") for one in means)
                size = counted(int(rows.cases @ own), "row")
                yield (
                    f"the rows no longer support the points of {rule_name(program, rule_list, rule)}: "
                    f"the card gives its {size} {said} on average, but they have {found}"
                )


def _broken_promises(program: Program, rows: _Rows) -> Iterator[str]:
    """The directions and the operating point that the file was made with."""
    declared = {feature.name for feature in program.inputs}
    for direction in ("increasing", "decreasing"):
        for name in declared.intersection(recorded(program, direction) or ()):
            if isinstance(find_violation(program, name, direction == "increasing"), tuple):
                yield f"with the new rates, risk is no longer {direction} in {name_text(name)}; rulec check shows where"
    if recorded(program, "falling") and (at := positive_position(program)) is not None and not program.card:
        risks = [(rule.probabilities or ())[at] for rule in program.lists[0].all_rules]
        if risks != sorted(risks, reverse=True):
            yield "with the new rates, risk no longer falls from each rule to the next"
    most, least = recorded(program, "max_flagged"), recorded(program, "min_precision")
    if (most or least) and recorded(program, "method") != "te2rules" and (at := positive_position(program)) is not None:
        flagged = evaluate(program, rows.table).predictions == program.target.classes[at]
        if most and (share := np.average(flagged, weights=rows.weights)) > most:
            yield f"the rules now flag {share:.1%} of the rows; they were made to flag at most {most:.1%}"
        if (
            least
            and flagged.any()
            and (right := np.average(rows.truth[flagged, at], weights=rows.weights[flagged])) < least
        ):
            yield f"the rules now have a precision of {right:.1%}; they were made for at least {least:.1%}"

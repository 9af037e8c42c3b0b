"""`rulec.refresh`."""

import math
import warnings
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit, rel_entr

from rulec.analysis.monotonicity import SHAPES, find_breach, positive_position
from rulec.analysis.staleness import rule_name, with_measured
from rulec.api.models import rows_and_model
from rulec.api.options import Data
from rulec.api.provenance import learned_from, recorded, recorded_weights, table_hash
from rulec.api.rows import has_target, is_path, target_in, values_of, with_names
from rulec.base import progress
from rulec.base.names import class_position
from rulec.base.options import only_options
from rulec.base.text import amount_text
from rulec.ensembles.options import Source
from rulec.ensembles.teacher import Teacher
from rulec.evaluation.assessment import model_answers
from rulec.evaluation.counts import rule_counts, rule_outcomes
from rulec.evaluation.intervals import mean
from rulec.evaluation.levels import in_classes_of
from rulec.language.parser import as_program, load, read_source
from rulec.language.rewriting import with_statistics_of
from rulec.learners.assembly import with_seen_categories, with_shares
from rulec.learners.cases import distinct_cases, scaled_weights
from rulec.learners.costs import weighted_costs
from rulec.learners.points.fitting import Observations, regression
from rulec.learners.points.reasons import warn_of_new_gaps
from rulec.learners.soft_labels import as_answers, teach
from rulec.learners.statistics import (
    Floats,
    Rows,
    rows_by_rule,
    with_averages,
    with_counts_and_rates,
    with_decision_counts,
)
from rulec.learners.task import Task
from rulec.tables.files import Dataset
from rulec.tables.labels import Labels, as_labels, event_position
from rulec.tables.reading import Reading
from rulec.tables.table import Table
from rulec.tables.unseen import UnseenCategories
from rulec.tables.weights import Counts, as_evidence, cases_per_row, weights_or_counts
from rulec_runtime.batch import evaluate
from rulec_runtime.cards import card_sum
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Card, Members, Program, Rates, RuleList, Sum, Target, Vote
from rulec_runtime.notebook import rate_text
from rulec_runtime.text import counted, name_text, number_text, share_text, value_text

_CLEAR_DEVIANCE = 6.63  # chi-squared at 99%, with one degree of freedom
_CLEAR_DEVIATIONS = 3.0  # a card has many bands, so one must be further out than usual
_BANDS_NAMED = 6
_CERTAIN = 50.0  # log odds
_SPREAD_OF_GAPS = 10.0  # in units so small, the ridge of a regression hardly flattens the line
_NOTABLE_MOVE = 0.01  # of the rows; for a rare decision, a fifth of its share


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
    positive_class: Any = None,
    **reading: Any,
) -> Program:
    """The same rules, ids and reasons, with counts, probabilities and averages that are measured on these rows.

    `X` is a table or a path, and `y` by default its column of the rules' target. Without true values, a `model` gives
    the probabilities. A card keeps its points and its cut-off, and its odds change only if the rows clearly differ
    from them. One that only adds up points gets averages, and a scale for `y` and its `positive_class`.
    A warning names each outcome that the new rates no longer support, and each decision whose share has moved.
    """
    program = as_program(program)
    options = only_options(Reading, reading, "refresh")
    is_whole_model = isinstance(program.combine, Sum) and not program.card
    if is_whole_model and not program.decisions:
        raise RulecError("a whole model has no statistics to refresh; lists, votes, cards and decisions do")
    X = with_names(X, program)
    if y is None and not is_whole_model and (model is None or has_target(X, program, options)):
        y = program.target.name
    outcome = _outcome_to_scale_for(program, X, y, options)
    if positive_class is not None and outcome is None:
        raise RulecError("positive_class is for a card that has no scale yet, and true values of two classes")
    sample_weight = recorded_weights(program, X, options, weights_or_counts(sample_weight, counts))
    with progress.stage("measuring the rules"):
        source = Source(model, None, xgboost_missing) if y is None else Source()
        reader = replace(program, target=outcome) if outcome else program
        data, teacher = rows_and_model(reader, X, Data(y, ignore=tuple(ignore), weights=sample_weight), source, options)
        unseen = UnseenCategories(program)
        unseen.add(data.table)
        unseen.warn()
        cases = cases_per_row(data.table.row_count, data.weights)
        fresh = program
        if not is_whole_model:
            rows = _rows(reader, data, teacher)
            fresh = _with_scale(program, outcome, positive_class, rows) if outcome else _rescaled(program, rows)
            fresh = _with_statistics(fresh, rows, Rates.LABELS if teacher is None else Rates.MODEL)
            is_list_of_classes = program.combine is None and program.target.classes
            if is_list_of_classes and (task := learned_from(program, X, y, data.labels, data.weights, options)):
                fresh = _allowing_for_the_search(fresh, task)
            for doubt in (*_doubts(fresh, rows), *_broken_promises(fresh, rows)):
                warnings.warn(doubt, RulecWarning, stacklevel=2)
            if program.card:
                warn_of_new_gaps(program, fresh)
        fresh = with_decision_counts(fresh, data.table, cases)
        for move in _moved_shares(program, fresh, data.table, cases):
            warnings.warn(move, RulecWarning, stacklevel=2)
    fresh = _with_seen(fresh, data.table)
    made = [entry for entry in fresh.made if not entry[0].startswith("refreshed_")]
    made += [("refreshed_rows", (data.table.row_count,)), ("refreshed_data", (table_hash(data.table, data.labels),))]
    return with_measured(replace(fresh, made=tuple(made)))


def refreshed_text(path: Path, X: Any, y: Any, **options: Any) -> tuple[Program, str]:
    """The file's own text with the new statistics."""
    program = refresh(load(path), X, y, **options)
    text = with_statistics_of(program, read_source(path).text)
    return program, text.replace("\n", "\r\n") if b"\r\n" in path.read_bytes() else text


def _rows(program: Program, data: Dataset, teacher: Teacher | None) -> Rows:
    labels, shares = (data.labels, None) if teacher is None else model_answers(teacher, program, data.table)
    assert labels is not None
    truth = as_answers(in_classes_of(program, labels)) if shares is None else shares
    return Rows(data.table, truth, as_evidence(len(truth), data.weights), cases_per_row(len(truth), data.weights))


def _with_statistics(program: Program, rows: Rows, rates: Rates) -> Program:
    """A card that states no averages gets none, as they would change its reasons."""
    has_rates = bool(program.target.classes) and not isinstance(program.combine, Vote)
    program = replace(with_counts_and_rates(program, rows), rates=rates if has_rates else None)
    return program if program.lists[0].average is None else with_averages(program, rows)


def _with_seen(program: Program, table: Table) -> Program:
    """Without a record of a column's categories, scoring warns of every one that no rule names.

    A column that has none of the named ones is most likely spelled in another way, so it gets no record.
    """
    tests = (test for rule in program.rules for test in rule.tests if isinstance(test, Members))
    named = {(test.feature, member) for test in tests for member in test.members}
    known = {seen.feature for seen in program.seen}
    fresh = with_seen_categories(program, table)
    found = (seen for seen in fresh.seen if seen.feature not in known)
    added = (seen for seen in found if any((seen.feature, one) in named for one in seen.members))
    return replace(fresh, seen=(*program.seen, *added))


def _allowing_for_the_search(program: Program, task: Task) -> Program:
    """A search picks rules that are lucky on its rows, so their rates there are drawn towards a smooth teacher's."""
    progress.remark("The rules were learned from these rows, so the rates are drawn towards a smooth model's.")
    table = task.table.with_derived(program.needed_lets)
    task = replace(task, table=table)
    features = tuple(position for position, feature in enumerate(table.features) if not feature.kind.is_date)
    soft = teach(task, distinct_cases(task), features)
    groups = evaluate(program, soft.cases.table).chosen
    assert groups is not None
    rates = soft.rates(groups, rule_counts(program, task.table, task.goal, scaled_weights(task)[0]))
    return with_shares(program, np.array([rule.rows for rule in program.lists[0].all_rules]), rates)


def _outcome_to_scale_for(program: Program, X: Any, y: Any, reading: Reading) -> Target | None:
    """The target of true values that have two classes, for a card that was not learned and only adds up points."""
    if not program.card or program.target.classes or recorded(program, "method") or y is None:
        return None
    if is_path(X) and isinstance(y, str):
        found = target_in(X, y, reading)
    else:
        found = as_labels(y if is_path(X) else values_of(X, y)).target
    return found if len(found.classes) == 2 else None


def _with_scale(program: Program, target: Target, positive_class: Any, rows: Rows) -> Program:
    """The odds are stated at the middle of the totals, and the cut-off is where they are even.

    Such a card is new, so its reasons count from the average applicant.
    """
    assert program.card is not None
    labels = Labels(target, rows.truth.argmax(axis=1))
    event = event_position(labels, rows.cases) if positive_class is None else class_position(target, positive_class)
    totals, evidence = _by_total(program, rows, event)
    at = float(round(np.average(totals, weights=evidence.weights)))
    log_odds, slope = _line(totals - at, evidence)
    flat = evidence.loss(np.full(len(totals), logit(np.average(evidence.answers, weights=evidence.weights))))
    name = value_text(target.classes[event])
    if not 2 * (flat - evidence.loss(log_odds + slope * (totals - at))) > _CLEAR_DEVIANCE:
        raise RulecError(f"on these rows the points say nothing clear about {name}, so no scale can be fitted")
    card = _on_line(Card(program.card.base, target.classes[event], at=at, rising=slope < 0), log_odds, slope)
    even = at - log_odds / slope
    card = replace(card, below=math.floor(even) if card.rising else math.ceil(even))
    side = "above" if card.rising else "below"
    message = (
        f"the card now has a scale: the odds against {name} are {_odds_text(card)}. It flags {side} {card.below}, "
        "where they are even; write your own cut-off into the 'flag' line, and refresh again"
    )
    if card.rising != program.card.rising:
        message += f". More points turn out to mean {'more' if card.rising else 'less'} risk, so its reasons change"
    scaled = replace(program, target=target, card=card, combine=card_sum(card, target, program.lists))
    if any(test.feature == "prediction" for one in program.decisions for rule in one.rules for test in rule.tests):
        raise RulecError("with a scale, the prediction is a class; let the decisions test 'points' in its place")
    warnings.warn(message, RulecWarning, stacklevel=3)
    return with_averages(scaled, rows)


def _rescaled(program: Program, rows: Rows) -> Program:
    """A card's odds, and then the points that double them, each move only if that clearly fits the rows better."""
    card = program.card
    if card is None or card.flagged is None:
        return program
    totals, evidence = _by_total(program, rows, program.target.classes.index(card.flagged))
    spared = evidence.weights @ evidence.answers
    if not 0 < spared < evidence.weights.sum() * (1 - 1e-12):
        return program
    gaps = totals - card.at
    slope = math.log(2) / card.double * (-1 if card.rising else 1)
    reach = _CERTAIN + np.abs(slope * gaps).max()
    shifted = brentq(lambda log_odds: evidence.weights @ expit(log_odds + slope * gaps) - spared, -reach, reach)
    best = stated = (math.log(card.odds), slope)
    for line in ((shifted, slope), _line(gaps, evidence)):
        gain = evidence.loss(best[0] + best[1] * gaps) - evidence.loss(line[0] + line[1] * gaps)
        if 2 * gain > _CLEAR_DEVIANCE and line[1] * slope > 0:
            best = line
    if best is stated:
        return program
    card = _on_line(card, *best)
    warnings.warn(f"the card's odds no longer held; they are now {_odds_text(card)}", RulecWarning, stacklevel=3)
    return replace(program, card=card, combine=card_sum(card, program.target, program.lists))


def _by_total(program: Program, rows: Rows, event: int) -> tuple[Floats, Observations]:
    """The distinct totals, and the share of each one's rows that the event spares."""
    totals, group = np.unique(np.asarray(evaluate(program, rows.table).points, np.float64), return_inverse=True)
    sizes = np.bincount(group, rows.weights).astype(np.float64)
    spared = np.bincount(group, rows.weights * (1 - rows.truth[:, event])) / sizes.clip(1e-300)
    return totals, Observations(np.empty((0, len(totals)), np.uint16), spared, sizes, is_logistic=True)


def _line(gaps: Floats, evidence: Observations) -> tuple[float, float]:
    """The log odds against the event where the gap is 0, and what a point adds to them."""
    unit = float(np.sqrt(np.cov(gaps, aweights=evidence.weights, ddof=0))) / _SPREAD_OF_GAPS or 1.0
    (log_odds, slope), *_ = regression(np.array([np.ones(len(gaps)), gaps / unit]), evidence)
    return float(log_odds), float(slope / unit)


def _on_line(card: Card, log_odds: float, slope: float) -> Card:
    return replace(card, odds=float(f"{math.exp(log_odds):.4g}"), double=float(f"{math.log(2) / abs(slope):.4g}"))


def _odds_text(card: Card) -> str:
    change = f"{'halve' if card.rising else 'double'} every {number_text(card.double)}"
    return f"{number_text(card.odds)} to 1 at {number_text(card.at)} points, and {change}"


def _moved_shares(program: Program, fresh: Program, table: Table, cases: Floats) -> Iterator[str]:
    """Against the rows that a decision states or, if it states none, against what the earlier file gives these."""
    is_counted = all(rule.rows is not None for decision in program.decisions for rule in decision.all_rules)
    earlier = program if is_counted else with_decision_counts(program, table, cases)
    for before, after in zip(earlier.decisions, fresh.decisions, strict=True):
        (old_shares, old_rows), (new_shares, new_rows) = _shares(before), _shares(after)
        moves = []
        for outcome, new in new_shares.items():
            old = old_shares[outcome]
            middle = (old + new) / 2
            chance = _CLEAR_DEVIATIONS * math.sqrt(middle * (1 - middle) * (1 / old_rows + 1 / new_rows)) * is_counted
            if abs(new - old) > max(chance, min(_NOTABLE_MOVE, old / 5)):
                moves.append(f"{value_text(outcome)} from {old:.1%} to {new:.1%}")
        if moves:
            yield f"the shares of decision {name_text(after.name)} have moved: {', '.join(moves)}"


def _shares(decision: RuleList) -> tuple[dict[Any, float], int]:
    counts = Counter[Any]()
    for rule in decision.all_rules:
        counts[rule.outcome] += rule.rows or 0
    total = max(counts.total(), 1)
    return {outcome: count / total for outcome, count in counts.items()}, total


def _doubts(program: Program, rows: Rows) -> Iterator[str]:
    """What the rules say that these rows speak against."""
    if idle := [rule_name(program, one, rule) for one in program.lists for rule in one.rules if not rule.rows]:
        yield f"no row here reaches {', '.join(idle)}, so these rows say nothing about {'them' if idle[1:] else 'it'}"
    if program.card:
        yield from _of_bands(program, rows)
        return
    if recorded(program, "value"):  # the rules that catch the most value need not be the riskiest
        return
    rule_list = program.lists[0]
    classes = program.target.classes
    if len(classes) == 2 and (recorded(program, "max_flagged") or recorded(program, "min_precision")):
        yield from _of_flags(program, rows)
        return
    listed = zip(rule_list.all_rules, rule_outcomes(program), rows_by_rule(program, rule_list, rows.table), strict=True)
    reached = [(rule, outcome, mask) for rule, outcome, mask in listed if rows.weights[mask].any()]
    rates = [np.average(rows.truth[mask], 0, rows.weights[mask]) for _, _, mask in reached]
    costs = _costs(program, rows)
    for (rule, outcome, mask), rate in zip(reached, rates, strict=True):
        opening = f"the rows no longer support {name_text(rule.id)}: it says {value_text(rule.outcome)}, but"
        of_rows = f"its {counted(int(rows.cases @ mask), 'row')}"
        if not classes:
            weights = rows.weights[mask].view(Counts) if rows.cases.max() > 1 else rows.weights[mask]
            spread = mean(rows.truth[mask, 0] - outcome, weights)
            if spread and spread.interval and not spread.interval[0] <= 0 <= spread.interval[1]:
                yield f"{opening} {of_rows} average {amount_text(rate[0])}"
        elif (expected := rate @ costs)[outcome] > expected.min() + 1e-12:
            better = int(expected.argmin())
            found = f"{share_text(rate[better], '.0%')} of {of_rows} are {value_text(classes[better])}"
            if rate[better] < rate[outcome]:
                found += ", which is too many at the weights, costs or cut-off that the file records"
            yield f"{opening} {found}"


def _of_flags(program: Program, rows: Rows) -> Iterator[str]:
    """An operating point has no fixed cut-off. A rule may flag unless one that clears is clearly riskier."""
    event, rule_list = positive_position(program) or 0, program.lists[0]
    label = program.target.classes[event]
    flagging: list[_Rate] = []
    clearing: list[_Rate] = []
    for rule, mask in zip(rule_list.all_rules, rows_by_rule(program, rule_list, rows.table), strict=True):
        if size := float(rows.weights[mask].sum()):
            rate = _Rate(rule.id, float(rows.weights[mask] @ rows.truth[mask, event]) / size, size)
            (flagging if rule.outcome == label else clearing).append(rate)
    for flags in flagging:
        if riskier := [clears for clears in clearing if clears.is_clearly_above(flags)]:
            clears = max(riskier, key=lambda rate: rate.share)
            yield (
                f"the rows no longer support {name_text(flags.id)}: it flags rows of which {rate_text(flags.share)} "
                f"are {value_text(label)}, while {name_text(clears.id)} clears rows at {rate_text(clears.share)}"
            )


class _Rate(NamedTuple):
    id: str
    share: float
    size: float

    def is_clearly_above(self, other: "_Rate") -> bool:
        pooled = (self.share * self.size + other.share * other.size) / (self.size + other.size)
        variance = pooled * max(1 - pooled, 0) * (1 / self.size + 1 / other.size)
        return self.share - other.share > math.sqrt(_CLEAR_DEVIANCE * variance)


def _costs(program: Program, rows: Rows) -> Floats:
    """The cost of each mistake, by the options that the file was made with."""
    target = program.target
    if not target.classes:
        return np.empty(0)
    labels = Labels(target, rows.truth.argmax(axis=1))
    cutoff = recorded(program, "cutoff")
    costs = weighted_costs(recorded(program, "costs"), recorded(program, "class_weight"), labels, rows.weights)
    assert costs is not None
    return np.array([[0, cutoff], [1 - cutoff, 0]]) if cutoff and len(target.classes) == 2 else costs


def _of_bands(program: Program, rows: Rows) -> Iterator[str]:
    """A band's points are supported if the whole card is right, on average, about the band's rows."""
    answers = evaluate(program, rows.table)
    card = program.card
    assert card is not None
    if answers.probabilities is None:
        actual, stated = rows.truth[:, 0], answers.predictions
        variance = np.full(len(actual), np.var(actual - stated))
    else:
        flagged = list[object](program.target.classes).index(card.flagged)
        actual, stated = rows.truth[:, flagged], answers.probabilities[:, flagged]
        variance = stated * (1 - stated)
    doubts = []
    for rule_list in program.lists:
        for rule, mask in zip(rule_list.all_rules, rows_by_rule(program, rule_list, rows.table), strict=True):
            if not (weights := rows.weights[mask]).any():
                continue
            said, found = (float(np.average(values[mask], weights=weights)) for values in (stated, actual))
            noise = (weights**2 / rows.cases[mask].clip(1)) @ variance[mask] / weights.sum() ** 2
            if card.flagged is None:
                gap = (found - said) ** 2
            else:  # by the likelihood ratio, as the normal curve makes too much of a few events
                gap = 2 * said * (1 - said) * (rel_entr(found, said) + rel_entr(max(1 - found, 0), 1 - said))
            if gap > _CLEAR_DEVIATIONS**2 * noise:
                means = [amount_text(one) if card.flagged is None else share_text(one, ".1%") for one in (said, found)]
                doubt = (
                    f"the rows no longer support the points of {rule_name(program, rule_list, rule)}: the card gives "
                    f"its {counted(int(rows.cases @ mask), 'row')} {means[0]} on average, but they have {means[1]}"
                )
                doubts.append((noise / gap, doubt))
    yield from (doubt for _, doubt in sorted(doubts)[:_BANDS_NAMED])
    if len(doubts) > _BANDS_NAMED:
        yield f"nor do they support the points of {counted(len(doubts) - _BANDS_NAMED, 'more band')}; retrain the card"


def _broken_promises(program: Program, rows: Rows) -> Iterator[str]:
    """The shapes and the operating point that the file was made with."""
    for shape in SHAPES:
        words = shape if shape.endswith("ing") else f"a single {shape}"
        for name in recorded(program, shape) or ():
            if name in program.variables and isinstance(find_breach(program, name, shape), tuple):
                yield f"with the new rates, risk is no longer {words} in {name_text(name)}; rulec check shows where"
    most = recorded(program, "max_flagged")
    least = recorded(program, "min_precision") if recorded(program, "method") != "te2rules" else None
    falls = recorded(program, "falling") and not recorded(program, "pin")  # pinned rules stand outside the order
    if not (most or least or falls) or (event := positive_position(program)) is None:
        return
    if falls and not program.card:
        risks = [(rule.probabilities or ())[event] for rule in program.lists[0].all_rules]
        if risks != sorted(risks, reverse=True):
            yield "with the new rates, risk no longer falls from each rule to the next"
    flagged = rows.weights * (evaluate(program, rows.table).predictions == program.target.classes[event])
    if most and (share := flagged.sum() / rows.weights.sum()) > most:
        yield f"the rules now flag {share:.1%} of the rows; they were made to flag at most {most:.1%}"
    if least and flagged.any() and (right := np.average(rows.truth[:, event], weights=flagged)) < least:
        yield f"the rules now have a precision of {right:.1%}; they were made for at least {least:.1%}"

"""The points that a reviewer should not miss, as sentences."""

from collections.abc import Iterator, Sequence

from rulec.evaluation.intervals import Estimate
from rulec.evaluation.segments import Scored
from rulec.report.drift import Drift, verdict
from rulec.report.groups import FOUR_FIFTHS, Groups
from rulec.report.quality import Accuracy
from rulec.report.risk import Risk
from rulec.report.rules import FEW_ROWS, IDLE, MISSTATED, THIN, RuleEntry
from rulec.report.wording import amount, joined, label_words, percent, score, some_of, times, visible
from rulec_runtime.text import counted, plain_text

_NAMES_SHOWN = 5


def of_accuracy(scored: Scored, accuracy: Accuracy, has_own_costs: bool) -> Iterator[str]:
    """Rules that weigh mistakes unequally give up accuracy on purpose."""
    classes, rules, guess = scored.program.target.classes, accuracy.overall.rules, accuracy.overall.guess
    if rules and guess and not has_own_costs:
        is_better = rules.value > guess.value if classes else rules.value < guess.value
        opening = "By accuracy, the rules" if classes else "The rules"
        simplest = "the most common class" if classes else "the mean"
        if not is_better:
            yield f"{opening} do no better than always guessing {simplest}."
        elif not rules.is_apart_from(guess):
            yield f"{opening} are not clearly better than always guessing {simplest}: the intervals overlap."
    recalls = {label: own.rules.value for label, own in zip(classes, accuracy.recalls, strict=True) if own.rules}
    missed = [label for label, recall in recalls.items() if recall < 0.5]
    if len(missed) == 1:
        yield f"The rules find only {percent(recalls[missed[0]])} of the rows of class {label_words(missed[0])}."
    elif missed:
        yield f"The rules find fewer than half of the rows of classes {some_of(list(map(plain_text, missed)))}."


def of_risk(risk: Risk, model_title: str, is_comparable: bool) -> Iterator[str]:
    if not (risk.rules.auc.value > 0.5 and risk.rules.auc.excludes(0.5)):
        yield "The rules do not clearly rank better than chance, which has an AUC of 0.5."
    if risk.gap and risk.gap.excludes(0) and risk.gap.value < 0:
        yield f"The rules rank less well than the {model_title.lower()}: their AUC is {score(-risk.gap.value)} lower."
    stated, actual = risk.whole.stated, risk.whole.actual
    if is_comparable and stated and actual and actual.excludes(stated.value):
        yield f"The mean stated risk is {percent(stated.value)}, but the actual rate is {percent(actual.value)}."


def of_groups(groups: Groups, is_comparable: bool) -> Iterator[str]:
    style = percent if groups.treatments[0].whole.flagged else amount
    uneven, reference = {own.name: own.ratio for own in groups.treatments if own.is_uneven}, groups.reference
    if not uneven and groups.spread and _is_below(groups.spread[2], FOUR_FIFTHS):  # the largest group lies between
        uneven, reference = {groups.spread[0]: groups.spread[2]}, groups.spread[1]
    if ratios := [f"{times(own.value)} for “{name}”" for name, own in uneven.items() if own]:
        yield f"By {groups.column}, flag rates are uneven. The ratio to that of “{reference}” is {some_of(ratios)}."
    off = [
        f"“{own.name}” ({style(stated.value)} against {style(actual.value)})"
        for own in groups.treatments
        if own.is_misstated and (stated := own.known.stated) and (actual := own.known.actual)
    ]
    if is_comparable and off:
        yield f"By {groups.column}, what is stated differs from the actual figure for {some_of(off, _NAMES_SHOWN)}."


def of_drift(drift: Drift) -> Iterator[str]:
    for fault in drift.faults:
        yield f"In the newer data, {fault}"
    if drift.overall.has_moved:
        size = f"{verdict(drift.overall)} (PSI {score(drift.overall.index)})"
        yield f"On the newer data, the change in the {drift.measured} that rows get is {size}."
    moves = []
    for name, shift in drift.rates.items():
        if shift.is_clear and shift.before and shift.after:
            direction = "rose" if shift.after.value > shift.before.value else "fell"
            ends = f"from {shift.style(shift.before.value)} to {shift.style(shift.after.value)}"
            moves.append(f"the {name[0].lower()}{name[1:]} {direction} {ends}")
    if moves:
        yield f"On the newer data, {joined(moves)}."
    moved = sorted(((own.index, name) for name, own in drift.columns.items() if own.has_moved), reverse=True)
    if names := [f"{visible(name)} (PSI {score(index)})" for index, name in moved]:
        yield f"Of the tested columns, {some_of(names, _NAMES_SHOWN)} {'have' if names[1:] else 'has'} moved."
    clear = [
        f"the {what} has clearly moved for {_marked(names, '▲ or ▼')}"
        for what, shifts in (("share of rows", drift.shares), ("error", drift.errors))
        if (names := [name for name, shift in shifts.items() if shift.is_clear])
    ]
    if clear:
        yield f"On the newer data, {', and '.join(clear)}."


def of_rules(listed: Sequence[RuleEntry]) -> Iterator[str]:
    misstated, idle, thin = ([own.name for own in listed if kind in own.remarks] for kind in (MISSTATED, IDLE, THIN))
    if misstated:
        chance = f" Of {len(listed):,} lines, about one in twenty does so by chance." if len(listed) >= 10 else ""
        names = _marked(misstated, MISSTATED)
        yield f"The stated probability lies outside the interval of the actual rate for {names}.{chance}"
    if idle:
        yield f"No row here reaches {_marked(idle, IDLE)}, so there is no evidence on {'them' if idle[1:] else 'it'}."
    if thin:
        yield f"The figures for {_marked(thin, THIN)} rest on fewer than {FEW_ROWS} rows{' each' if thin[1:] else ''}."


def _is_below(estimate: Estimate, limit: float) -> bool:
    return estimate.value < limit and estimate.excludes(limit)


def _marked(names: Sequence[str], mark: str) -> str:
    if len(names) <= _NAMES_SHOWN:
        return joined(list(map(visible, names)))
    return f"{counted(len(names), 'line')} of the table (marked “{mark}”)"

"""The points that a reviewer should not miss, as sentences."""

from collections.abc import Iterator, Sequence

from rulec.evaluation.segments import FEW_ROWS, Scored
from rulec.report.drift import Drift, Periods, verdict
from rulec.report.quality import Accuracy
from rulec.report.risk import Risk
from rulec.report.rules import IDLE, MISSTATED, RuleEntry
from rulec.report.sheets import THIN
from rulec.report.wording import amount, class_words, joined, percent, score, some_of, visible
from rulec_runtime.text import counted, plain_text

_NAMES_SHOWN = 5


def of_accuracy(scored: Scored, accuracy: Accuracy, model_title: str, has_own_costs: bool) -> Iterator[str]:
    """Rules that weigh mistakes unequally give up accuracy on purpose."""
    target = scored.program.target
    rules, model, guess = accuracy.overall.rules, accuracy.overall.model, accuracy.overall.guess
    sign = 1 if target.classes else -1
    if rules and guess and not has_own_costs:
        opening = "By accuracy, the rules" if target.classes else "The rules"
        simplest = "the most common class" if target.classes else "the mean"
        if sign * rules.value <= sign * guess.value:
            yield f"{opening} do no better than always guessing {simplest}."
        elif not rules.is_apart_from(guess):
            yield f"{opening} are not clearly better than always guessing {simplest}: the intervals overlap."
    is_worse = rules and model and sign * rules.value < sign * model.value and rules.is_apart_from(model)
    if rules and model and is_worse and not has_own_costs and scored.ranking is None:
        name, style = ("accuracy", percent) if target.classes else ("error (RMSE)", amount)
        figures = f"their {name} is {style(rules.value)}, against {style(model.value)}"
        yield f"The rules predict less well than the {model_title.lower()}: {figures}."
    recalls = {target.classes[at]: found.rules.value for at, found in accuracy.recalls.items() if found.rules}
    missed = [label for label, recall in recalls.items() if recall < 0.5]
    if len(missed) == 1:
        yield f"The rules find only {percent(recalls[missed[0]])} of the rows of {class_words(target, missed[0])}."
    elif missed:
        yield f"The rules find fewer than half of the rows of classes {some_of(list(map(plain_text, missed)))}."


def of_risk(risk: Risk, model_title: str) -> Iterator[str]:
    auc = risk.rules.auc
    is_perfect = auc.value > 1 - 1e-12  # which has no interval
    if not (is_perfect or (auc.value > 0.5 and auc.excludes(0.5))):
        yield "The rules do not clearly rank better than chance, which has an AUC of 0.5."
    if risk.gap and risk.gap.excludes(0) and risk.gap.value < 0:
        yield f"The rules rank less well than the {model_title.lower()}: their AUC is {score(-risk.gap.value)} lower."


def of_level(scored: Scored) -> Iterator[str]:
    known = scored.segment(scored.known)
    if not (known.stated and known.actual):
        return
    stated, actual = known.stated.value, known.actual.value
    if scored.program.target.classes:
        if known.actual.excludes(stated):
            yield f"The mean stated risk is {percent(stated)}, but the actual rate is {percent(actual)}."
    elif (bias := scored.mean_among(scored.known, scored.truth - scored.predictions)) and bias.excludes(0):
        yield f"The mean prediction is {amount(stated)}, but the actual mean is {amount(actual)}."


def of_drift(drift: Drift) -> Iterator[str]:
    for *_, fault in drift.faults:
        yield f"In the newer data, {fault}"
    measured, overall = drift.overall
    if overall.has_moved:
        size = f"{verdict(overall)} (PSI {score(overall.index)})"
        yield f"On the newer data, the change in the {measured} that rows get is {size}."
    for shifts in (drift.figures, drift.decisions):
        if moves := [f"the {_in_sentence(name)} {shift.words}" for name, shift in shifts.items() if shift.is_clear]:
            yield f"On the newer data, {joined(moves)}."
    yield from _of_columns(drift)
    rules = [rule for shift in drift.lists for rule in shift.rules]
    shares = [f"{rule.share.words} for {visible(rule.name)}" for rule in rules if rule.share.is_notable]
    rates = [f"{rule.rate.words} for {visible(rule.name)}" for rule in rules if rule.rate.is_beyond_chance]
    for what, moves in (("share of rows", shares), (drift.rate_title.lower(), rates)):
        if moves:
            rest = [f"moved for {counted(len(moves) - _NAMES_SHOWN, 'more line')}"] if moves[_NAMES_SHOWN:] else []
            yield f"On the newer data, the {what} {joined(moves[:_NAMES_SHOWN] + rest)}."


def of_periods(periods: Periods) -> Iterator[str]:
    opening = f"Against {periods.base}"
    if moved := [name for name, drift in periods.drifts if drift.overall[1].among_many.has_moved]:
        yield f"{opening}, the {periods.drifts[0][1].overall[0]} that rows get have moved in {some_of(moved)}."
    dated = [(name, drift) for name, drift in periods.drifts if name[0].isdigit()]
    for name, drift in dated[-1:]:
        shifts = (drift.figures | drift.decisions).items()
        moves = [f"the {_in_sentence(title)} {shift.words}" for title, shift in shifts if shift.is_beyond_chance]
        if moves := moves + list(_moves(drift).values())[:_NAMES_SHOWN]:
            yield f"{opening}, in {name} {joined(moves)}."


def of_rules(listed: Sequence[RuleEntry], is_regression: bool) -> Iterator[str]:
    misstated, idle, thin = ([one.name for one in listed if kind in one.remarks] for kind in (MISSTATED, IDLE, THIN))
    if misstated:
        stated, actual = ("prediction", "mean") if is_regression else ("stated probability", "rate")
        chance = f" Of {len(listed):,} lines, about one in twenty does so by chance." if len(listed) >= 10 else ""
        names = _marked(misstated, MISSTATED)
        yield f"The {stated} lies outside the interval of the actual {actual} for {names}.{chance}"
    if idle:
        yield f"No row here reaches {_marked(idle, IDLE)}, so there is no evidence on {'them' if idle[1:] else 'it'}."
    if thin:
        each = " each" if thin[1:] else ""
        yield f"The figures for {_marked(thin, THIN)} rest on fewer than {FEW_ROWS} rows{each}, and are withheld."


def _of_columns(drift: Drift) -> Iterator[str]:
    """A band can double while its column's index stays small, so a notable move is enough."""
    moves = _moves(drift)
    moved = [column for column in drift.columns if column.name in moves or column.stability.has_moved]
    for column in moved[:_NAMES_SHOWN]:
        move = moves.get(column.name) or f"{visible(column.name)} has moved"
        yield f"On the newer data, {move} (PSI {score(column.stability.index)})."
    if rest := [column.name for column in moved[_NAMES_SHOWN:]]:
        yield f"{some_of(rest)} {'have' if rest[1:] else 'has'} moved too."


def _moves(drift: Drift) -> dict[str, str]:
    """For each column that has one, the words for its largest notable move."""
    moves = {}
    for column in drift.columns:
        for band, shift in [move for move in column.moves if move[1].is_notable][:1]:
            moves[column.name] = f"the share of rows where {visible(column.name)} {band} {shift.words}"
    return moves


def _in_sentence(title: str) -> str:
    return title if title.isupper() else title[0].lower() + title[1:]


def _marked(names: Sequence[str], mark: str) -> str:
    if len(names) <= _NAMES_SHOWN:
        return joined(list(map(visible, names)))
    return f"{counted(len(names), 'line')} of the table (marked “{mark}”)"

"""The lists, terms and decisions of a program, each rule beside what was measured for it."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rulec.analysis.staleness import rule_name, stale_parts
from rulec.evaluation.intervals import Estimate
from rulec.evaluation.metrics import weight_of_evidence
from rulec.evaluation.segments import Scored, Segment
from rulec.report.sheets import (
    PRESENT,
    THIN,
    Cell,
    Heading,
    Line,
    Sheet,
    bare,
    figure,
    sheet,
    sheet_of_blocks,
    size,
    words,
)
from rulec.report.wording import (
    amount,
    class_words,
    code_words,
    joined,
    label_words,
    outcome_words,
    percent,
    score,
    signed,
    test_words,
    visible,
)
from rulec_runtime.cards import points_of
from rulec_runtime.ir import Card, Program, Rates, Rule, RuleList, Sum, Term, Vote
from rulec_runtime.reasons import against, shared_codes
from rulec_runtime.text import counted, number_text
from rulec_runtime.values import holds

STALE, IDLE, MISSTATED = "stale", "no rows", "differs"

_VOTERS_SHOWN = 200
_MOST_ADDITIVE_LISTS = 200
_MOST_BANDS_SHOWN = 60
_MOST_SCALE_STEPS = 15

Cells = dict[Heading, Cell | str | None]


@dataclass(frozen=True)
class RuleEntry:
    """A rule as the page shows it, with its `remarks`. `stated` and `observed` speak of the same thing."""

    name: str
    rule: Rule
    segment: Segment | None
    stated: float | None
    observed: Estimate | None
    remarks: Collection[str]


def is_additive(program: Program) -> bool:
    """Whether a sum can be read list by list: unlike a forest's trees, each has its own column or pair of them."""
    if program.card or not isinstance(program.combine, Sum):
        return bool(program.card)
    if len(program.lists) > _MOST_ADDITIVE_LISTS:
        return False
    columns = [frozenset(test.feature for rule in one.rules for test in rule.tests) for one in program.lists]
    slots = [rule_list.slot for rule_list in program.lists]
    return all(len(names) <= 2 for names in columns) and len(set(zip(columns, slots, strict=True))) == len(columns)


def shown_places(program: Program, scored: Scored | None) -> list[list[int]]:
    """For each list that the page names, the positions of the rules to print. A vote shows its busiest."""
    if isinstance(program.combine, Vote):
        places = list(range(len(program.rules)))
        busiest = sorted(places, key=lambda place: -scored.by_rule()[place].rows) if scored else places
        return [[*sorted(busiest[:_VOTERS_SHOWN]), len(places)]]
    every = [list(range(len(rule_list.all_rules))) for rule_list in program.lists]
    if program.card or program.combine is None:
        return every
    return [places if len(places) <= _MOST_BANDS_SHOWN else [] for places in every] if is_additive(program) else []


def entries(program: Program, scored: Scored | None, event: int | None, is_comparable: bool) -> list[list[RuleEntry]]:
    """By list. What a rule states is held against what is observed only if the two are comparable."""
    classes: Sequence[object] = program.target.classes
    stale = {id(part) for _, part in stale_parts(program)}

    def entry(position: int, place: int) -> RuleEntry:
        rule = program.lists[position].all_rules[place]
        segment = scored.by_rule(position)[place] if scored else None
        observed = None if segment is None else segment.right if len(classes) > 2 else segment.actual
        stated = rule.outcome if isinstance(rule.outcome, int | float) and not classes else None
        if rule.probabilities:
            stated = rule.probabilities[classes.index(rule.outcome) if len(classes) > 2 else event or 0]
        remarks = {
            STALE: id(rule) in stale,
            IDLE: segment and rule.tests and not segment.rows,
            THIN: segment and segment.is_thin,
            MISSTATED: is_comparable and stated is not None and observed and observed.excludes(stated),
        }
        name = rule_name(program, program.lists[position], rule)
        return RuleEntry(name, rule, segment, stated, observed, [remark for remark in remarks if remarks[remark]])

    by_list = enumerate(shown_places(program, scored))
    return [[entry(position, place) for place in places] for position, places in by_list]


def rules_sheet(
    program: Program, scored: Scored | None, listed: Sequence[Sequence[RuleEntry]], measured: str
) -> Sheet | None:
    """`measured` is the title of the columns that come from the data."""
    if isinstance(program.combine, Sum):
        return sheet_of_blocks(_bands(program, scored, *numbered, measured) for numbered in enumerate(listed))
    return sheet(
        {
            "Rule": words(visible(entry.name)),
            "If": condition(program, entry.rule, "no rule votes" if program.combine else "no rule above holds"),
            "Vote for" if program.combine else "Then predict": words(outcome_words(entry.rule.outcome)),
            **_statistics(program, entry, measured),
        }
        for entry in listed[0]
    )


def terms_sheet(program: Program) -> Sheet | None:
    def line(term: Term) -> Line:
        return {
            "Term": words(visible(term.feature), f"Reason: {term.reason}" if term.reason else ""),
            **_by_score(program, "Adds for each unit", term.slopes),
            "Counted from": f"{term.centre:,.6g}",
            "A missing value": words("adds nothing" if term.fill is None else f"counts as {term.fill:,.6g}"),
        }

    return sheet(map(line, program.terms))


def decision_sheets(program: Program, scored: Scored | None) -> Iterator[tuple[str, Sheet | None, Sheet | None]]:
    """For each decision, its name, its outcomes and its rules."""

    def figures(segment: Segment | None) -> Cells:
        if segment is None:
            return {}
        is_amount = not program.target.classes
        return {
            "Rows": size(segment, with_share=True),
            "Mean prediction" if is_amount else "Stated risk": bare(segment.stated, amount if is_amount else percent),
            "Actual mean" if is_amount else "Actual rate": figure(segment.actual, amount if is_amount else percent),
        }

    for position, decision in enumerate(program.decisions):
        outcomes = sheet(
            {"Outcome": words(outcome_words(outcome)), **figures(segment)}
            for outcome, segment in (scored.by_outcome(position) if scored else {}).items()
        )
        rules = sheet(
            {
                "Rule": words(visible(rule.id)),
                "If": condition(program, rule, "no rule above holds"),
                "Then": words(outcome_words(rule.outcome)),
                **figures(scored.decided[position][place] if scored else None),
            }
            for place, rule in enumerate(decision.all_rules)
        )
        yield visible(decision.name), outcomes, rules


def scale_sheet(program: Program, card: Card) -> Sheet | None:
    """From points to risk, in round steps between the least and the most that a row can get."""
    if (flagged := card.flagged) is None:
        return None
    added = list(map(points_of, program.lists))
    least, most = (round(card.base + sum(map(end, added)), 9) for end in (min, max))
    steps = (first * 10.0**power for power in range(-3, 20) for first in (1, 2, 5))
    step = next(step for step in steps if (most - least) / step <= _MOST_SCALE_STEPS)
    marks = {least, most, *(round(step * count, 9) for count in range(math.ceil(least / step), math.ceil(most / step)))}
    marks |= {card.below} if least < card.below < most else set()
    [spared] = (label for label in program.target.classes if label != flagged)
    safer = -1 if card.rising else 1

    def line(points: float) -> Line:
        odds = card.odds * 2 ** float(np.clip(safer * (points - card.at) / card.double, -500, 500))
        return {
            "Points": words(outcome_words(float(points)), remark=PRESENT if points == card.below else ""),
            f"Risk of {class_words(program.target, flagged)}": percent(1 / (1 + odds)),
            "Prediction": words(label_words(flagged if safer * points < safer * card.below else spared)),
        }

    return sheet(map(line, sorted(marks)))


def condition(program: Program, rule: Rule, otherwise: str = "otherwise", with_reason: bool = True) -> Cell:
    features = (program.variables.get(program.variable_named(test.feature) or "") for test in rule.tests)
    tests = [(visible(test.feature), test_words(test, of)) for test, of in zip(rule.tests, features, strict=True)]
    reason = f"Reason: {rule.reason}" if rule.reason and with_reason else ""
    return Cell("" if tests else otherwise, reason, "", False, tests)


def _bands(
    program: Program, scored: Scored | None, position: int, listed: Sequence[RuleEntry], measured: str
) -> tuple[str, str, list[Line]]:
    """A list of a card or of an additive model."""
    rule_list = program.lists[position]
    notes = [] if listed else [_summary(rule_list)]
    if rule_list.average is not None:
        notes.append(f"the average row gets {signed(float(f'{rule_list.average:.4g}'))}")
    evidence = None
    if listed and scored and scored.event is not None and len(scored.known):
        known = scored.known
        cells = 2 * scored.reached[position][known].astype(np.intp) + (scored.truth[known] == scored.event)
        others, events = np.bincount(cells, scored.weights_of(known), 2 * len(listed)).reshape(-1, 2).T
        evidence = weight_of_evidence(events, others)
        notes += [f"information value {score(evidence[1].sum())}"] if scored.whole.actual else []

    codes = shared_codes(program, rule_list) if listed and against(program) else [[]] * len(listed)

    def line(place: int, entry: RuleEntry) -> Line:
        assert isinstance(entry.rule.outcome, tuple)
        added: Cells = {"Points": signed(entry.rule.outcome[0])}
        if not program.card:
            added = _by_score(program, "Adds", entry.rule.outcome, rule_list.slot)
        rest = "" if entry.rule.tests else _rest_words(program, rule_list)
        test = condition(program, entry.rule, rest)
        told = [f"Reason for the code {number_text(code)}: {reason}" for code, reason in codes[place] if reason]
        test = replace(test, note="\n".join(filter(None, (test.note, *told))))
        cells = {"Band": words(visible(entry.rule.id)), "If": test, **added}
        cells |= _statistics(program, entry, measured)
        for title, values in zip(("WoE", "IV"), evidence or (), strict=False):
            cells[measured, title] = score(values[place]) if entry.segment and entry.segment.actual else None
        return cells

    return visible(rule_list.name), "; ".join(notes), [line(*numbered) for numbered in enumerate(listed)]


def _rest_words(program: Program, rule_list: RuleList) -> str:
    """A reader would not think of the codes and the missing values that fall through to a default."""
    names = {test.feature for rule in rule_list.rules for test in rule.tests}
    if len(names) != 1:
        return "otherwise"
    feature = program.variables[names.pop()]
    values = [*((code, code_words(feature, code)) for code in feature.codes), (None, "a missing value")]
    left = [
        name
        for value, name in values
        if not any(all(holds(test, value, feature.codes) for test in rule.tests) for rule in rule_list.rules)
    ]
    return f"otherwise, including {joined(left)}" if left else "otherwise"


def _summary(rule_list: RuleList) -> str:
    added = points_of(rule_list)
    ends = " to ".join(signed(float(f"{end(added):.4g}")) for end in (min, max))
    return f"{counted(len(added), 'band')}, too many to print, which add {ends}"


def _by_score(program: Program, title: str, numbers: Sequence[float], slot: int | None = None) -> Cells:
    """A column for each score of a sum. With a `slot`, the one number is for that score."""
    assert isinstance(program.combine, Sum)
    texts = [signed(float(f"{number:.6g}")) for number in numbers]
    if len(program.combine.start) == 1:
        return {title: texts[0]}
    by_slot = dict(enumerate(texts, slot or 0))
    return {(title, label_words(label)): by_slot.get(at) for at, label in enumerate(program.target.classes)}


def _statistics(program: Program, entry: RuleEntry, measured: str) -> Cells:
    classes = program.target.classes
    when = "When refreshed" if "refreshed_rows" in dict(program.made) else "When learned"
    if len(classes) != 2:
        stated, observed = "Stated probability", "Right" if classes else "Actual mean"
    elif program.rates is Rates.MODEL:
        stated, observed = "Model’s risk", "Actual rate"
    else:
        stated, observed = "Smoothed rate" if program.card else "Stated risk", "Actual rate"

    def remark(kind: str) -> str:
        return kind if kind in entry.remarks else ""

    cells: Cells = {
        (when, "Rows"): None if entry.rule.rows is None else Cell(f"{entry.rule.rows:,}", remark=remark(STALE)),
        (when, stated): percent(entry.stated) if classes and entry.stated is not None else None,
    }
    if (segment := entry.segment) is None:
        return cells
    cells[measured, "Rows"] = size(segment, with_share=True, remark=remark(IDLE))
    cells[measured, observed] = figure(entry.observed, percent if classes else amount, remark(MISSTATED))
    if isinstance(program.combine, Sum):
        return cells
    if classes:
        return cells | {(measured, "Same as the model"): figure(segment.fidelity, percent)}
    cells[measured, "RMSE"] = bare(segment.error, amount)
    return cells | {(measured, "RMSE from the model"): bare(segment.from_model, amount)}

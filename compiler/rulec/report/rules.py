"""The rules of a list, a vote or a card, each beside what was measured for it."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rulec.analysis.staleness import rule_name, stale_parts
from rulec.evaluation.intervals import Estimate
from rulec.evaluation.segments import Scored, Segment
from rulec.report.sheets import Cell, Heading, Line, Sheet, bare, figure, sheet, words
from rulec.report.wording import (
    amount,
    change_words,
    class_words,
    label_words,
    outcome_words,
    percent,
    test_words,
    visible,
)
from rulec_runtime.cards import bands
from rulec_runtime.ir import Card, Program, Rates, Rule, Sum, Vote

FEW_ROWS = 10
STALE, IDLE, THIN, MISSTATED = "stale", "no rows", "few rows", "differs"

_VOTERS_SHOWN = 200
_MOST_SCALE_STEPS = 15


@dataclass(frozen=True)
class RuleEntry:
    """A rule as the page shows it, with its `remarks`. `stated` and `observed` speak of the same class."""

    name: str
    rule: Rule
    segment: Segment | None
    stated: float | None
    observed: Estimate | None
    remarks: Collection[str]


def shown_places(program: Program, scored: Scored | None) -> list[int]:
    """The positions of the rules to print: all of a list, the busiest of a vote, none of a sum."""
    if isinstance(program.combine, Sum):
        return []
    places = list(range(len(program.rules)))
    if isinstance(program.combine, Vote):
        busiest = sorted(places, key=lambda place: -scored.rules[place].rows) if scored else places
        places = sorted(busiest[:_VOTERS_SHOWN])
    return [*places, len(program.rules)]


def listed_rules(program: Program, scored: Scored | None) -> Iterator[tuple[str, Rule, Segment | None]]:
    if program.card is None:
        rules = program.lists[0].all_rules
        for place in shown_places(program, scored):
            yield rules[place].id, rules[place], scored.rules[place] if scored else None
        return
    for at, own in enumerate(program.lists):
        reached = scored.answers.reached if scored else None
        segments = scored.segments(reached[at], len(own.all_rules)) if scored and reached is not None else None
        for place, rule in enumerate(own.all_rules):
            yield rule_name(program, own, rule), rule, segments[place] if segments else None


def entries(program: Program, scored: Scored | None, positive: int, is_comparable: bool) -> list[RuleEntry]:
    """Stated probabilities are held against the observed ones only if the two are comparable."""
    classes: Sequence[object] = program.target.classes
    found, stale = [], {id(part) for _, part in stale_parts(program)}
    for name, rule, segment in listed_rules(program, scored):
        of_own_class = len(classes) > 2
        own = classes.index(rule.outcome) if of_own_class else positive
        stated = rule.probabilities[own] if rule.probabilities else None
        observed = None if segment is None else segment.right if of_own_class else segment.actual
        remarks = {
            STALE: id(rule) in stale,
            IDLE: segment and rule.tests and not segment.rows,
            THIN: segment and rule.tests and 0 < (segment.labelled or segment.rows) < FEW_ROWS,
            MISSTATED: is_comparable and stated is not None and observed and observed.excludes(stated),
        }
        found.append(
            RuleEntry(name, rule, segment, stated, observed, [remark for remark in remarks if remarks[remark]])
        )
    return found


def rules_sheet(program: Program, listed: Sequence[RuleEntry], measured: str) -> Sheet | None:
    """`measured` is the title of the columns that come from the data."""
    otherwise = "no rule votes" if program.combine else "no rule above holds"
    return sheet(
        {
            "Rule": words(visible(entry.name)),
            "If": _condition(entry.rule, otherwise),
            "Vote for" if program.combine else "Then predict": words(outcome_words(entry.rule.outcome)),
            **_statistics(program, entry, measured),
        }
        for entry in listed
    )


def card_sheet(program: Program, listed: Sequence[RuleEntry], measured: str) -> Sheet | None:
    """A list is named on its first band only."""
    lines = [
        ("" if place else visible(own.name), band) for own in program.lists for place, band in enumerate(bands(own))
    ]
    return sheet(
        {
            "List": words(name),
            "If": _condition(entry.rule, "otherwise"),
            "Points": change_words(band.points, "{:,}".format),
            **_statistics(program, entry, measured),
        }
        for (name, band), entry in zip(lines, listed, strict=True)
    )


def scale_sheet(program: Program, card: Card) -> Sheet | None:
    """From points to risk, in round steps between the least and the most that a row can get."""
    if (flagged := card.flagged) is None:
        return None
    added = [[band.points for band in bands(own)] for own in program.lists]
    least, most = (card.base + sum(map(end, added)) for end in (min, max))
    steps = (first * 10**power for power in range(20) for first in (1, 2, 5))
    step = next(step for step in steps if (most - least) / step <= _MOST_SCALE_STEPS)
    marks = {least, most, *range(math.ceil(least / step) * step, most, step)}
    marks |= {edge for edge in (card.below - 1, card.below) if least < edge < most}
    [spared] = (label for label in program.target.classes if label != card.flagged)

    def line(points: int) -> Line:
        odds = card.odds * 2 ** float(np.clip((points - card.at) / card.double, -500, 500))
        return {
            "Points": words(f"{points:,}"),
            f"Risk of {class_words(flagged)}": percent(1 / (1 + odds)),
            "Prediction": words(label_words(flagged if points < card.below else spared)),
        }

    return sheet(map(line, sorted(marks)))


def _condition(rule: Rule, otherwise: str) -> Cell:
    tests = [(visible(test.feature), test_words(test)) for test in rule.tests]
    return Cell("" if tests else otherwise, f"Reason: {rule.reason}" if rule.reason else "", "", False, tests)


def _statistics(program: Program, entry: RuleEntry, measured: str) -> dict[Heading, Cell | str | None]:
    classes, rule, segment = program.target.classes, entry.rule, entry.segment
    stated, observed = "Stated probability", "Right" if classes else "Actual mean"
    if len(classes) == 2:
        stated, observed = "Model’s risk" if program.rates is Rates.MODEL else "Stated risk", "Actual rate"
        stated = "Rate" if program.card and program.rates is not Rates.MODEL else stated  # only a total states a risk
    when = "When refreshed" if "refreshed_rows" in dict(program.made) else "When learned"

    def remark(*kinds: str) -> str:
        return next((kind for kind in kinds if kind in entry.remarks), "")

    cells: dict[Heading, Cell | str | None] = {
        (when, "Rows"): None if rule.rows is None else Cell(f"{rule.rows:,}", remark=remark(STALE)),
        (when, stated): None if entry.stated is None else percent(entry.stated),
    }
    if segment is None:
        return cells
    cells[measured, "Rows"] = Cell(f"{segment.rows:,}", bare(segment.share, percent) or "", remark(IDLE, THIN))
    cells[measured, observed] = figure(entry.observed, percent if classes else amount, remark(MISSTATED))
    if program.card is None and classes:
        cells[measured, "Same as the model"] = figure(segment.fidelity, percent)
    elif program.card is None:
        cells[measured, "RMSE"] = bare(segment.error, amount)
        cells[measured, "RMSE from the model"] = bare(segment.from_model, amount)
    return cells

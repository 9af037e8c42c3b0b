"""How the rates, the rules and the tested columns have moved on newer data."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from rulec.evaluation.intervals import Estimate, difference
from rulec.evaluation.segments import Scored, Segment
from rulec.evaluation.stability import LARGE, MODERATE, Stability, column_stability, number_stability, stability
from rulec.report.columns import column_faults, missing_shares, tested_columns
from rulec.report.rules import shown_places
from rulec.report.sheets import Cell, Heading, Line, Sheet, bare, sheet, words
from rulec.report.wording import (
    Style,
    amount,
    change_words,
    class_words,
    interval_words,
    label_words,
    percent,
    score,
    visible,
)
from rulec_runtime.ir import Sum


@dataclass(frozen=True)
class Shift:
    before: Estimate | None
    after: Estimate | None
    style: Style

    @property
    def change(self) -> Estimate | None:
        return self.before and self.after and difference(self.after, self.before)

    @property
    def is_clear(self) -> bool:
        return self.change is not None and self.change.excludes(0)


@dataclass(frozen=True)
class Drift:
    """`overall` is the stability of what is `measured`: the deciding rules, the points or the predictions.

    `shares` and `errors` go by rule or, for a sum, by predicted class.
    """

    whole: Segment
    measured: str
    overall: Stability
    rates: Mapping[str, Shift]
    shares: Mapping[str, Shift]
    errors: Mapping[str, Shift]
    columns: Mapping[str, Stability]
    faults: Sequence[str]
    rates_sheet: Sheet | None
    rules_sheet: Sheet | None
    columns_sheet: Sheet | None


def drift_of(before: Scored, after: Scored) -> Drift:
    style = percent if before.program.target.classes else amount
    rates, parts = _rates(before, after), list(_parts(before, after))
    shares = {name: Shift(old.share, new.share, percent) for name, old, new in parts}
    errors = {name: Shift(old.error, new.error, style) for name, old, new in parts}
    tables, faults = (tested_columns(before), tested_columns(after)), list(column_faults(after, before))
    columns = dict(zip(tables[0], column_stability(*tables, (before.weights, after.weights)), strict=True))
    missing = missing_shares(before, tables[0]), missing_shares(after, tables[1])
    measured, overall = _overall(before, after)
    by_rate: Iterator[Line] = ({"Figure": words(name), **_cells("", own, True)} for name, own in rates.items())
    by_rule: Iterator[Line] = (
        {
            "Rows" if isinstance(before.program.combine, Sum) else "Rule": words(visible(name)),
            "Newer rows": f"{new.rows:,}",
            **_cells("Share of rows", shares[name]),
            **(_cells("Share wrong" if style is percent else "RMSE", errors[name]) if len(after.known) else {}),
        }
        for name, _, new in parts
    )
    by_column: Iterator[Line] = (
        {
            "Column": words(visible(name)),
            "PSI": score(own.index),
            "Change": words(verdict(own), remark=", ".join(short for at, short, _ in faults if at == name)),
            ("Missing", "Before"): percent(missing[0][name]),
            ("Missing", "Newer"): percent(missing[1][name]),
        }
        for name, own in sorted(columns.items(), key=lambda pair: -pair[1].index)
    )
    sentences, sheets = [sentence for *_, sentence in faults], (sheet(by_rate), sheet(by_rule), sheet(by_column))
    return Drift(after.whole, measured, overall, rates, shares, errors, columns, sentences, *sheets)


def verdict(own: Stability) -> str:
    if own.has_moved:
        return "large" if own.index >= LARGE else "moderate"
    return "small" if own.index < MODERATE else "within chance"


def _rates(before: Scored, after: Scored) -> dict[str, Shift]:
    classes, old, new = before.program.target.classes, before.whole, after.whole
    if classes:
        name = class_words(classes[before.positive])
        titles = {
            "flagged": f"Share predicted as {name}",
            "stated": f"Mean stated risk of {name}",
            "actual": f"Actual rate of {name}",
            "error": "Share wrong",
        }
    else:
        titles = {"stated": "Mean prediction", "actual": "Actual mean", "error": "Error (RMSE)"}
    style = percent if classes else amount
    shifts = {title: Shift(getattr(old, part), getattr(new, part), style) for part, title in titles.items()}
    return {title: shift for title, shift in shifts.items() if shift.after}


def _parts(before: Scored, after: Scored) -> Iterator[tuple[str, Segment, Segment]]:
    program, classes = before.program, before.program.target.classes
    if isinstance(program.combine, Sum) and classes:
        names = [f"predicted {label_words(label)}" for label in classes]
        old, new = (own.segments(own.predictions, len(classes)) for own in (before, after))
        yield from zip(names, old, new, strict=True)
    rules = program.lists[0].all_rules
    for place in shown_places(program, before):
        yield rules[place].id, before.rules[place], after.rules[place]


def _overall(before: Scored, after: Scored) -> tuple[str, Stability]:
    program, weights = before.program, (before.weights, after.weights)
    old, new = before.answers, after.answers
    if program.combine is None and old.chosen is not None and new.chosen is not None:
        return "rules", stability(old.chosen, new.chosen, weights)
    if old.points is not None and new.points is not None:
        return "points", number_stability(old.points.astype(float), new.points.astype(float), weights)
    if len(program.target.classes) == 2 and before.risk is not None and after.risk is not None:
        return "stated risk", number_stability(before.risk, after.risk, weights)
    measure = stability if program.target.classes else number_stability
    return "predictions", measure(before.predictions, after.predictions, weights)


def _cells(shared: str, shift: Shift, with_interval: bool = False) -> dict[Heading, Cell | str | None]:
    cell = None
    if change := shift.change:
        arrow = ("▲ " if change.value > 0 else "▼ ") if shift.is_clear else ""
        note = interval_words(change, lambda step: change_words(step, shift.style)) if with_interval else ""
        cell = Cell(arrow + change_words(change.value, shift.style), note)
    return {
        (shared, "Before"): bare(shift.before, shift.style),
        (shared, "Newer"): bare(shift.after, shift.style),
        (shared, "Change, points" if shift.style is percent else "Change"): cell,
    }

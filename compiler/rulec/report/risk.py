"""For two classes: how well the stated risk ranks the rows, whether it comes true, and what each cut-off would do."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import ROUND_FLOOR, Context, Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.evaluation.intervals import Estimate
from rulec.evaluation.ranking import Discrimination, auc_gap, equal_bands
from rulec.evaluation.segments import Positions, Scored, Segment, rows_by_value
from rulec.report.sheets import PRESENT, THIN, Cell, Line, Sheet, bare, figure, sheet, size, words
from rulec.report.wording import Style, outcome_words, percent, score, times
from rulec_runtime.ir import Sum
from rulec_runtime.scores import linked_row

_BANDS = 10
_MEASURES = {"auc": "AUC", "gini": "Gini", "ks": "KS", "brier": "Brier score"}
_SHARES_FLAGGED = np.r_[0.1, 0.2, 0.5, 1:10, 10:50:2.5, 50:100:5] / 100
_NEIGHBOURS = 3  # on each side of the present cut-off, a quarter of a percent of the rows apart
_NEIGHBOUR_STEP = 0.0025


@dataclass(frozen=True)
class Risk:
    """`gap` is the rules' AUC less the model's. The bands run from the highest stated risk down."""

    rules: Discrimination
    model: Discrimination | None
    gap: Estimate | None
    bands: Sequence[Segment]
    measures: Sheet | None
    gains: Sheet | None


def risk_of(scored: Scored, model_title: str) -> Risk | None:
    """None without two classes, probabilities, and outcomes of both classes."""
    if (rules := scored.ranking) is None or scored.risk is None:
        return None
    model = scored.ranking_by(scored.model_risk)
    measures: Iterator[Line] = (
        {
            "Measure": words(title),
            "Rules": figure(getattr(rules, name), score),
            model_title: figure(getattr(model, name, None), score),
        }
        for name, title in _MEASURES.items()
    )
    known = scored.known
    gap = auc_gap(rules, model, scored.truth[known] == scored.event, scored.weights_of(known)) if model else None
    members = labelled_bands(scored, scored.risk)
    bands = list(map(scored.segment, members))
    return Risk(rules, model, gap, bands, sheet(measures), sheet(_gains(scored, scored.risk, members, bands)))


def labelled_bands(scored: Scored, values: NDArray[Any]) -> list[Positions]:
    """The rows that have an outcome, in tenths from the highest value down. Too small a band joins the next."""
    known = scored.known if scored.weights is None else scored.known[scored.weights[scored.known] > 0]
    ends = equal_bands(values[known], _BANDS, scored.weights_of(known))
    bands: list[Positions] = []
    for places in reversed(rows_by_value(np.searchsorted(ends, values[known]), len(ends))):
        is_open = bands and not scored.are_enough(bands[-1])
        bands.append(np.append(bands.pop(), known[places]) if is_open else known[places])
    if len(bands) > 1 and not scored.are_enough(bands[-1]):
        bands[-2:] = [np.concatenate(bands[-2:])]
    return bands


def cutoffs_sheet(scored: Scored) -> Sheet | None:
    """From the fewest rows flagged to the most."""
    if scored.risk is None or len(scored.program.target.classes) != 2 or not scored.are_enough(scored.everyone):
        return None
    present = scored.predictions == scored.event
    lines = {}
    for title, is_flagged, is_present in _cutoffs(scored, scored.risk, present):
        are_enough = all(scored.are_enough(np.flatnonzero(side)) for side in (is_flagged, ~is_flagged))
        if is_present or (are_enough and not np.array_equal(is_flagged, present)):
            lines[scored.count(is_flagged), is_present] = _cutoff_line(scored, title, is_flagged, is_present)
    return sheet(lines[key] for key in sorted(lines)) if len(lines) > 1 else None


def _cutoffs(
    scored: Scored, risk: NDArray[Any], present: NDArray[np.bool_]
) -> Iterator[tuple[str, NDArray[np.bool_], bool]]:
    """The words for each, the rows that it flags, and whether it is the present one. A card's are in points."""
    card, points = scored.program.card, scored.answers.points
    if card and points is not None and card.flagged == scored.program.target.classes[scored.event or 0]:
        sign, side = (1, "above") if card.rising else (-1, "below")
        danger = np.round(sign * points.astype(np.float64), 9)
        for level in _levels(scored, danger, present):
            edge = _roundest(danger[danger < level].max(initial=level - 1), level)
            yield f"{side} {outcome_words(sign * edge)} points", danger > edge, False
        yield f"{side} {outcome_words(float(card.below))} points", present, True
        return
    title = "as the rules stand"
    is_stepped = len(np.unique(risk)) <= len(_SHARES_FLAGGED)
    for level in _levels(scored, risk, present):
        below = risk[risk < level].max(initial=0) if is_stepped else level - min(level, 1 - level) / 200
        shortened = (Context(digits, ROUND_FLOOR).create_decimal(repr(level)) for digits in range(2, 18))
        least = next((number for number in shortened if float(number) > below), Decimal(repr(level)))
        threshold = f"risk of {(100 * least).normalize():f}% or more"
        yield threshold, risk >= float(least), False
        title = threshold if np.array_equal(risk >= float(least), present) else title
    total = scored.program.combine
    if isinstance(total, Sum) and total.cutoff and scored.event is not None:
        title = f"risk above {100 * linked_row(total, [total.cutoff.value])[scored.event]:.4g}%"
    yield title, present, True


def _levels(scored: Scored, danger: NDArray[Any], present: NDArray[np.bool_]) -> list[float]:
    """The least values to flag: all if they are few, or else at small steps, and smaller ones near the present."""
    levels, rank = np.unique(-danger, return_inverse=True)
    if len(levels) > len(_SHARES_FLAGGED):
        taken = np.bincount(rank, scored.weights).cumsum()
        now = np.average(present, weights=scored.weights)
        near = now + _NEIGHBOUR_STEP * np.arange(-_NEIGHBOURS, _NEIGHBOURS + 1)
        places = np.searchsorted(taken / taken[-1], np.r_[_SHARES_FLAGGED, near] - 1e-12)
        levels = levels[np.unique(places.clip(max=len(levels) - 1))]
    return list((-levels).tolist())


def _roundest(least: float, limit: float) -> float:
    """A number with few decimals, from `least` up to but not including `limit`."""
    candidates = (float(np.ceil(round(least * 10**digits, 6)) / 10**digits) for digits in range(9))
    return next((number for number in candidates if least <= number < limit), float(least))


def _cutoff_line(scored: Scored, title: str, is_flagged: NDArray[np.bool_], is_present: bool) -> Line:
    known = scored.known
    is_event = scored.truth == scored.event
    sides = (known[is_flagged[known]], known[~is_flagged[known]])
    is_thin = any(scored.count(side) and not scored.are_enough(side) for side in sides)
    # What is known of one side and of all rows would give the other side away.
    flagged, rest = (None if is_thin else scored.share_among(side, is_event) for side in sides)
    caught = None if is_thin else scored.share_among(known[is_event[known]], is_flagged)
    return {
        "Flag": words(title, remark=PRESENT if is_present else ""),
        ("Flagged", "Rows"): Cell(f"{scored.count(is_flagged):,}", remark=THIN if is_thin else ""),
        ("Flagged", "Share"): bare(scored.part(np.flatnonzero(is_flagged)), percent),
        ("Flagged", "Event rate"): bare(flagged, percent),
        ("Flagged", "Events caught"): bare(caught, percent),
        ("Accepted", "Share"): bare(scored.part(np.flatnonzero(~is_flagged)), percent),
        ("Accepted", "Event rate"): bare(rest, lambda rate: percent(rate, 2)),
    }


def _gains(scored: Scored, stated: NDArray[Any], members: list[Positions], bands: list[Segment]) -> Iterator[Line]:
    weights = np.ones(len(stated)) if scored.weights is None else scored.weights
    events = weights * (scored.truth == scored.event)
    points = scored.answers.points
    taken, found = (np.cumsum([amounts[rows].sum() for rows in members]) for amounts in (weights, events))
    for rows, band, part, caught in zip(members, bands, taken / taken[-1], found / found[-1], strict=True):
        yield {
            "Stated risk": words(_span(stated[rows], percent)),
            "Points": None if points is None else Cell(_span(points[rows], "{:,.6g}".format)),
            "Rows": size(band),
            "Mean stated": bare(band.stated, percent),
            "Actual rate": figure(band.actual, percent),
            ("Cumulative", "Share of rows"): percent(part),
            ("Cumulative", "Share of events"): percent(caught),
            ("Cumulative", "Lift"): times(caught / part) if part else None,
        }


def _span(values: NDArray[Any], style: Style) -> str:
    return " to ".join(dict.fromkeys((style(values.min()), style(values.max()))))

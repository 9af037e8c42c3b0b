"""Categories that have an order: one that is declared, or that of the numbers in text such as "645-649"."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from rulec.tables.spelling import NOT_A_NUMBER
from rulec.tables.table import Table
from rulec_runtime.ir import Label

MOST_LEVELS = 200
_FEWEST_LEVELS = 3
_MOST_SINGLE_NUMBERS = 30  # more are measurements, of which some were cut off, as in "<0.01"
_DAYS_IN = {"day": 1.0, "week": 7.0, "month": 365 / 12, "mo": 365 / 12, "year": 365.0, "yr": 365.0}
_BELOW = r"<=?|≤|under|below|less than|fewer than|up to|or less|or fewer|or under|and under|or below|or younger"
_ABOVE = r">=?|≥|\+|over|above|more than|at least|or more|or over|and over|and above|or above|and up|plus|or older"
_NUMBER = r"[$€£]?(-?\d{1,3}(?:,\d{3})+|-?\d+(?:\.\d+)?|-?inf)(k\b)?"
_SPAN = re.compile(
    rf"(?:({_BELOW})|({_ABOVE})|[(\[])? ?{_NUMBER}%?(?: ?(?:-|–|to|,|<=? ?[a-z.]+ ?<=?) ?<? ?{_NUMBER})?[)\]]?"
    rf" ?(\+)? ?(%|[a-z]+?)??s? ?(?:({_BELOW})|({_ABOVE}))?"
)


class _Span(NamedTuple):
    low: float
    high: float
    unit: str


def order_by_numbers(levels: Sequence[Label]) -> tuple[str, ...]:
    """The levels in the order of their numbers, if all are ranges or periods that do not overlap. Otherwise none.

    As among numbers, a spelling such as "n/a" is no level.
    """
    texts = [str(level) for level in levels[: MOST_LEVELS + 1] if level not in NOT_A_NUMBER]
    spans = {text: span for text in texts if (span := _span(text))}
    if not _FEWEST_LEVELS <= len(spans) == len(texts) or len(levels) > MOST_LEVELS:
        return ()
    units = {span.unit for span in spans.values()} - {""}
    singles = sum(span.low == span.high for span in spans.values())
    is_time = bool(units) and units <= _DAYS_IN.keys()
    if singles > _MOST_SINGLE_NUMBERS or (not is_time and (len(units) > 1 or singles == len(spans))):
        return ()
    if len(units) > 1:
        days = {text: _DAYS_IN.get(span.unit, 1.0) for text, span in spans.items()}
        spans = {text: _Span(span.low * days[text], span.high * days[text], "") for text, span in spans.items()}
    order = sorted(spans, key=spans.__getitem__)
    return tuple(order) if all(spans[first].high <= spans[second].low for first, second in pairwise(order)) else ()


def _span(text: str) -> _Span | None:
    if not (match := _SPAN.fullmatch(" ".join(text.lower().split()))):
        return None
    below, above, first, first_k, second, second_k, plus, unit, or_below, or_above = match.groups("")
    low = float(first.replace(",", "")) * (1000 if first_k or second_k else 1)
    high = float(second.replace(",", "")) * (1000 if second_k else 1) if second else low
    if low > high:  # such as a part's number
        return None
    return _Span(-math.inf if below or or_below else low, math.inf if above or plus or or_above else high, unit)


def ranked(table: Table) -> Table:
    """The table with the levels of each feature in its declared order, so that their positions are ranks."""
    if not any(feature.order for feature in table.features):
        return table
    leading = []
    for feature, levels in zip(table.features, table.levels, strict=True):
        leading.append(tuple(level for level in feature.order if level in levels) or levels)
    declared = {position for position, feature in enumerate(table.features) if feature.order}
    table = table if tuple(leading) == table.levels else table.with_levels(tuple(leading))
    return replace(table, ordered=table.ordered | declared)

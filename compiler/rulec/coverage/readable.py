"""Restate terms as people would write them, without changing which of a table's rows they cover."""

from dataclasses import replace
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from rulec.coverage.conditions import EMPTY, Conditions, Terms
from rulec.coverage.tighten import tighten
from rulec.tables.table import Table
from rulec_runtime.ir import Bound, Kind

_EXACT_POWERS = 22  # 10^22 is the largest power of ten that a double holds exactly
_BITSET_BYTES = 768 * 2**20


def readable(conditions: Conditions, table: Table) -> Conditions:
    """Tightened conditions with short thresholds, short sets, and `or missing` only where the table has gaps.

    If the terms' bitsets would pass a memory budget, neighbouring thresholds are first merged.
    """
    conditions = tighten(conditions)
    terms = _restated(conditions.terms, table)
    holds_for_all = terms.takes_every_value & (terms.missing | ~table.has_missing[terms.feature])
    ids = np.where(np.append(holds_for_all, False)[conditions.ids], EMPTY, conditions.ids)
    return tighten(Conditions(terms, ids))


def roundest_bound(bound: Bound, is_upper: bool, column: NDArray[np.float64]) -> Bound:
    """`<= 2499` becomes `< 2500` if that is rounder and splits the rows alike, in single precision too."""
    above = float(column[column > bound.value].min(initial=np.inf))
    if bound.closed != is_upper or not abs(above) < np.finfo(np.float32).max or float(np.float32(above)) < above:
        return bound
    last_digits = [Decimal(repr(end)).normalize().as_tuple().exponent if end else 999 for end in (bound.value, above)]
    is_rounder = int(last_digits[1]) > int(last_digits[0]) and float(np.float32(bound.value)) < above
    return Bound(above + 0.0, closed=not is_upper) if is_rounder else bound


def shortest_decimals(
    low: NDArray[np.float64], high: NDArray[np.float64], near: NDArray[np.float64]
) -> NDArray[np.float64]:
    """In each gap `low <= t < high`, the decimal with the fewest digits; of several, the nearest to `near`.

    Databases often store a column in single precision. If that keeps `low` and `high` apart, so does the decimal.
    """
    with np.errstate(over="ignore"):
        single_low, single_high = low.astype(np.float32), high.astype(np.float32)
    least, limit = np.maximum(low, single_low), np.minimum(high, np.nextafter(single_high, np.float32(-np.inf)))
    apart = (least < limit) & np.isfinite(single_low) & np.isfinite(single_high)
    low, high = np.where(apart, least, low), np.where(apart, limit, high)
    return roundest_between(low, high, np.where(apart & ((near < low) | (near >= high)), low / 2 + high / 2, near))


def roundest_between(
    low: NDArray[np.float64], high: NDArray[np.float64], near: NDArray[np.float64]
) -> NDArray[np.float64]:
    best, pending = near.copy(), np.arange(len(near))
    with np.errstate(all="ignore"):
        largest = np.maximum(np.abs(low), np.abs(high)).max(initial=1.0)
        for power in range(int(min(np.log10(largest) + 1, _EXACT_POWERS)), -_EXACT_POWERS - 1, -1):
            unit, wanted = 10.0 ** abs(power), near[pending]
            digits = np.round(wanted / unit if power >= 0 else wanted * unit)[:, None] + np.array([0, -1, 1])
            candidates = digits * unit if power >= 0 else digits / unit
            fits = (candidates >= low[pending, None]) & (candidates < high[pending, None])
            found = fits.any(axis=1)
            best[pending[found]] = candidates[found, fits[found].argmax(axis=1)] + 0.0  # no negative zero
            pending = pending[~found]
            if not len(pending):
                break
    return best


def _restated(terms: Terms, table: Table) -> Terms:
    threshold, members = terms.threshold.copy(), terms.members.copy()
    width = max(terms.sets.shape[1], max(map(len, table.levels)) + 1)
    sets, set_count = [np.zeros((0, width), np.bool_)], 0
    kept_share = min(1.0, _BITSET_BYTES / max(len(terms) * table.row_count / 8, 1))
    features, starts = np.unique(terms.feature, return_index=True)
    for feature, start, end in zip(features.tolist(), starts, [*starts[1:], len(terms)], strict=False):
        if table.is_categorical[feature]:
            padded = np.pad(terms.sets[members[start:end]], ((0, 0), (0, width - terms.sets.shape[1])), mode="edge")
            sets.append(_short_sets(padded, table, feature))
            members[start:end] = set_count + np.arange(end - start)
            set_count += end - start
        else:
            threshold[start:end] = _short_thresholds(threshold[start:end], table.values[feature], kept_share)
    missing = terms.missing & table.has_missing[terms.feature]
    return replace(terms, threshold=threshold, members=members, missing=missing, sets=np.vstack(sets))


def _short_thresholds(
    thresholds: NDArray[np.float64], column: NDArray[np.float64], kept_share: float
) -> NDArray[np.float64]:
    values = np.unique(column[~np.isnan(column)])
    gaps, first, which = np.unique(np.searchsorted(values, thresholds, "right"), return_index=True, return_inverse=True)
    short = np.where(gaps == 0, -np.inf, np.inf)
    inner = np.flatnonzero((gaps > 0) & (gaps < len(values)))
    short[inner] = shortest_decimals(values[gaps[inner] - 1], values[gaps[inner]], thresholds[first[inner]])
    if kept_share < 1 and len(inner):
        step = int(np.ceil(2 / kept_share))  # a kept threshold serves both sides
        short[inner] = short[inner[np.minimum(np.arange(len(inner)) // step * step + step // 2, len(inner) - 1)]]
    return short[which]


def _short_sets(sets: NDArray[np.bool_], table: Table, feature: int) -> NDArray[np.bool_]:
    """Levels that the table lacks side with the majority, so the shorter of `in` and `not in` is printed."""
    codes = table.codes(feature)
    seen = np.bincount(codes[codes >= 0], minlength=sets.shape[1]) > 0
    negated = 2 * sets[:, seen].sum(axis=1) > seen.sum()
    if table.features[feature].kind is Kind.BOOLEAN:
        negated &= seen.sum() > 1
    return np.where(seen, sets, negated[:, None])

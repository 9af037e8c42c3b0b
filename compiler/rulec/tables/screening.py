"""What a column may be other than it seems: an id, a code among amounts, a slip of spelling, or the target again."""

import re
import warnings
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from rulec.tables.header import listed, loosely, shown
from rulec.tables.labels import Labels
from rulec.tables.order import order_by_numbers
from rulec.tables.spelling import NOT_A_NUMBER
from rulec.tables.table import Table
from rulec_runtime.dates import DAY, seconds_of
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Feature, Kind

_ID_SHARE = 0.9  # of distinct values among those present
_ID_MIN_ROWS = 20
_RUNNING_MIN_ROWS = 100
_REPEATS_EXPECTED = 20  # if a measurement would repeat this often by chance, and none does, it is no measurement
_ID_NAME = re.compile(r"(?i:(?:^|[\W_])(?:id|key|no|nr|number|idx|index|row|seq))$|[a-z](?:Id|ID)$|^(?i:id)[\W_]")
_SAVED_INDEX = re.compile(r"__index_level_\d+__|Unnamed: 0(?:\.\d+)?")

_NINES = [10**digits - less for digits in range(2, 10) for less in (1, 2, 3, 4)]  # 99, 98, ..., 999, 998, ...
_REPEATED_DIGITS = [digit * (10**digits // 9) for digits in range(2, 10) for digit in (7, 8)]
_HIGH_CODES = np.array([*_NINES, *_REPEATED_DIGITS], np.float64)
_LOW_CODES = -np.array([*range(1, 10), *_HIGH_CODES], np.float64)
_NEIGHBOURS = 10
_PLACEHOLDER_DAYS = (
    *("0001-01-01", "1753-01-01", "1800-01-01", "1899-12-30", "1899-12-31", "1900-01-01", "1901-01-01", "1970-01-01"),
    *("2099-12-31", "2999-12-31", "3000-01-01", "4712-12-31", "9999-01-01", "9999-09-09", "9999-12-31"),
)
_YEARS_APART = 5 * 365 * DAY

_LEAK = 0.975  # an AUC, or the share of the variance that is explained
_LEAK_BINS = 50
_LEAK_MIN_ROWS, _LEAK_ROWS = 20, 5000  # of each of two classes, or else in all


def learnable(table: Table, kept: Collection[str] = ()) -> Table:
    """The table without its empty columns, ids and row index, each named in a warning. The `kept` may count rows."""
    flaws = {name: _flaw(table, position) for name, position in table.position.items()}
    running = [name for name in table if not flaws[name] and name not in kept and _is_running_number(table, name)]
    if len(running) < list(flaws.values()).count(None):  # alone, it is what the user means to learn from
        flaws |= dict.fromkeys(running, "looks like a running id (to use it, derive a value from it)")
    left_out = {name: flaw for name, flaw in flaws.items() if flaw}
    reasons = "; ".join(f"{name!r} {why}" for name, why in left_out.items())
    if len(left_out) == len(table.features):
        raise RulecError("there is no column to learn from" + (f": {reasons}" if reasons else " beside the target"))
    if not left_out:
        return table
    warnings.warn(f"columns left out: {reasons}", RulecWarning, stacklevel=2)
    return table.without(left_out.keys())


def warn_of_spellings(table: Table) -> None:
    """Categories are taken exactly as they are spelled, which may not be what the file's author meant."""
    texts = {name: table.levels[table.position[name]] for name in table if not _flaw(table, table.position[name])}
    texts = {name: levels for name, levels in texts.items() if not order_by_numbers(levels)}  # there, n/a is missing
    for spelling in NOT_A_NUMBER:
        if spelling != "None" and (names := [name for name, levels in texts.items() if spelling in levels]):
            message = f"{spelling!r} is read as a category in {listed(names)}; if it means missing, give --missing"
            warnings.warn(f"{message} {spelling!r}", RulecWarning, stacklevel=3)
    for name, levels in texts.items():
        alike: dict[str, list[str]] = {}
        for level in map(str, levels):
            alike.setdefault(loosely(level).rstrip("."), []).append(level)
        if twins := next((group for group in alike.values() if len(group) > 1), None):
            message = f"column {name!r} has {shown(twins[0])} and {shown(twins[1])}, which look alike"
            warnings.warn(f"{message} but are read as different categories", RulecWarning, stacklevel=3)


def _flaw(table: Table, position: int) -> str | None:
    if _is_saved_index(table.features[position], table.values[position]):
        return "is the row index that pandas saved"
    present = int((~np.isnan(table.values[position])).sum())
    if not present:
        return "has no values"
    is_text = table.features[position].kind is Kind.CATEGORY
    if is_text and present >= _ID_MIN_ROWS and len(table.levels[position]) > _ID_SHARE * present:
        return "looks like an id (nearly every value differs)"
    return None


def _is_saved_index(feature: Feature, values: NDArray[np.float64]) -> bool:
    """`to_stata` and `reset_index` call it "index", but so may a user call a measurement."""
    if feature.name == "index" and feature.kind is Kind.NUMBER and len(values) >= _ID_MIN_ROWS:
        return bool((values % 1 == 0).all()) and len(np.unique(values)) == len(values)
    return bool(_SAVED_INDEX.fullmatch(feature.name))


def _is_running_number(table: Table, name: str) -> bool:
    """Whole numbers that never repeat, and either lie too close together for chance or are named as an id."""
    position = table.position[name]
    values, is_named = table.values[position], bool(_ID_NAME.search(name))
    if table.features[position].kind is not Kind.NUMBER or len(values) < (
        _ID_MIN_ROWS if is_named else _RUNNING_MIN_ROWS
    ):
        return False
    if not all((part % 1 == 0).all() and len(np.unique(part)) == len(part) for part in (values[:1000], values)):
        return False
    return is_named or bool(len(values) ** 2 / (2 * np.ptp(values)) >= _REPEATS_EXPECTED)


def apparent_codes(values: NDArray[np.float64], cases: NDArray[np.float64] | None = None) -> list[float]:
    """The values that plainly stand for something other than an amount: a spike such as -999, apart from the rest.

    In a grouped table, each row stands for its `cases`.
    """
    if np.fmin.reduce(values, initial=0) not in _LOW_CODES and np.fmax.reduce(values, initial=0) not in _HIGH_CODES:
        return []
    present = ~np.isnan(values)
    distinct, counts = np.unique(values[present], return_counts=True)
    if cases is not None:
        counts = np.bincount(np.searchsorted(distinct, values[present]), cases[present]).astype(np.intp)
    first = int(np.isin(distinct, _LOW_CODES).argmin())
    past = len(distinct) - int(np.isin(distinct, _HIGH_CODES)[::-1].argmin())
    if past - first < 3:
        return []
    low = _low_codes(distinct[:past], counts[:past], first)
    return [*low, *_high_codes(distinct[first:], counts[first:], past - first)]


def placeholder_days(seconds: NDArray[np.float64]) -> list[str]:
    """The days that systems write for "no date", such as 9999-12-31, if they lie years from all the other dates."""
    days = seconds - seconds % DAY
    found = [day for day in _PLACEHOLDER_DAYS if (days == seconds_of(day)).any()]
    real = days[~np.isnan(days) & ~np.isin(days, np.array(list(map(seconds_of, found)), np.float64))]
    return [day for day in found if len(real) and np.abs(real - (seconds_of(day) or 0)).min() > _YEARS_APART]


def sure_amounts(values: NDArray[np.float64]) -> tuple[float, float]:
    """The lowest and the highest value that no one would take for a code."""
    amounts = values[~np.isin(values, [*_LOW_CODES, *_HIGH_CODES])]
    return float(np.fmin.reduce(amounts, initial=np.inf)), float(np.fmax.reduce(amounts, initial=-np.inf))


def _low_codes(distinct: NDArray[np.float64], counts: NDArray[np.intp], first: int) -> list[float]:
    """Of the values before `first`, those below the highest gap or spike that sets them apart."""
    step = np.median(np.diff(distinct[first:]))
    for end in range(first, 0, -1):
        code, lowest = distinct[end - 1], distinct[end]
        if lowest < 0:  # which may be a real negative amount
            is_apart = code < 3 * lowest and (code <= -_HIGH_CODES.min() or (distinct[first] >= 0 and code <= -7))
        else:
            usual = counts[end:][distinct[end:] > 0][:_NEIGHBOURS].max(initial=0)
            is_spike = len(distinct) > 2 * _NEIGHBOURS and counts[end - 1] >= 5 * usual and end <= 2
            is_apart = lowest - code > 3 * min(step, 1) or is_spike
        if is_apart and _are_usual_codes(distinct[:end], counts[:end]):
            return list(distinct[:end].tolist())
    return []


def _are_usual_codes(codes: NDArray[np.float64], counts: NDArray[np.intp]) -> bool:
    """Small ones count from -1 or from -9 and are common, unlike the few negative values of a measurement."""
    small = codes[codes >= -9]
    if not len(small):
        return bool(counts.sum() >= 2)
    runs = np.count_nonzero(np.diff(small) > 1) + 1
    return bool(runs <= np.isin(small, [-1, -9]).sum() and counts.mean() >= 5)


def _high_codes(distinct: NDArray[np.float64], counts: NDArray[np.intp], past: int) -> list[float]:
    """A cap ends a tail that thins out towards it. A code lies far beyond the tail's end."""
    for start in range(past, len(distinct)):
        amounts, code, rows = distinct[:start], distinct[start], counts[start:].sum()
        is_apart = code - amounts[-1] > _NEIGHBOURS * np.diff(amounts[-_NEIGHBOURS:]).mean()
        is_spike = rows >= max(5, counts.sum() / 100) or (rows >= 10 and code >= 5 * amounts[-1])
        are_prices = np.mean(amounts % 10 == 9) > 0.5
        if is_apart and is_spike and not are_prices:
            return list(distinct[start:].tolist())
    return []


def likely_leak(table: Table, name: str, labels: Labels) -> str | None:
    """A note, if the column alone nearly restates the target. Each half of the rows is judged by the other."""
    position, classes = table.position[name], len(labels.target.classes)
    groups = [np.flatnonzero(labels.values == label) for label in range(2)] if classes == 2 else [np.arange(len(table))]
    if min(map(len, groups)) < _LEAK_MIN_ROWS:
        return None
    random = np.random.default_rng(0)
    groups = [random.choice(rows, min(len(rows), _LEAK_ROWS), replace=False) for rows in groups]
    sample = np.concatenate(groups)
    truth = labels.values[sample, None] == np.arange(classes) if classes else labels.values[sample, None]
    values = table.values[position]
    if table.is_categorical[position]:
        bins = np.unique(np.fmax(values[sample], -1), return_inverse=True)[1]
    else:
        # Of two classes, each has its own cuts, so that a rare one has bins to itself.
        shares = np.linspace(0, 1, min(_LEAK_BINS, min(map(len, groups)) // 5))
        cuts = np.unique([np.quantile(np.nan_to_num(values[rows]), shares, method="lower") for rows in groups])
        bins = np.where(np.isnan(values[sample]), 0, np.searchsorted(cuts, values[sample]) + 1)
    guessed = np.empty(truth.shape)
    half = random.random(len(bins)) < 0.5
    for known in (half, ~half):
        rows = np.bincount(bins[known], minlength=bins.max() + 1) + 1e-6
        for place, column in enumerate(truth.T):
            means = (np.bincount(bins[known], column[known], len(rows)) + 1e-6 * column.mean()) / rows
            guessed[~known, place] = means[bins[~known]]
    if classes == 2:
        others, events = np.sort(guessed[truth[:, 0], 1]), guessed[truth[:, 1], 1]
        strength = np.mean([np.searchsorted(others, events, side) for side in ("left", "right")]) / len(others)
        figure = f"has an AUC of {strength:.2f} for"
    else:
        strength = 1 - ((truth - guessed) ** 2).mean(axis=0).sum() / max(truth.var(axis=0).sum(), 1e-300)
        figure = f"explains {strength:.0%} of the variance of"
    if strength < _LEAK or not truth.var(axis=0).any():
        return None
    return (
        f"Likely leak: {name!r} alone {figure} {labels.target.name!r}. "
        "If it is only known after the outcome, leave it out with --ignore."
    )

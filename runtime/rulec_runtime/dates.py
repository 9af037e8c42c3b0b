"""Dates and timestamps, which have no time zone. Each is held as its seconds since the start of 1970."""

import re
from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

DAY = 86_400
_EPOCH = datetime(1970, 1, 1)


def seconds_of(value: Any, pattern: str = "") -> float | None:
    """None for what is no date. Text is in the given `strptime` pattern, or ISO 8601. A zone is left out."""
    if isinstance(value, np.datetime64):
        value = value.astype("M8[s]").item()
    if isinstance(value, str):
        value = _parsed(value.strip(), pattern)
    if not isinstance(value, date):
        return None
    clock = value.hour * 3600 + value.minute * 60 + value.second if isinstance(value, datetime) else 0
    return float((value.toordinal() - _EPOCH.toordinal()) * DAY + clock)


def is_date_pattern(pattern: str) -> bool:
    """Whether a `strptime` pattern gives at least a year and a month."""
    example = datetime(2024, 3, 1, tzinfo=UTC)
    try:
        return datetime.strptime(example.strftime(pattern), pattern).date() == example.date()
    except (ValueError, TypeError, re.error):
        return False


def as_datetime(seconds: float) -> datetime:
    return _EPOCH + timedelta(seconds=seconds)


def as_datetimes(seconds: NDArray[np.float64]) -> NDArray[np.datetime64]:
    """NaN becomes NaT."""
    return np.where(np.isnan(seconds), np.iinfo(np.int64).min, np.floor(seconds)).astype(np.int64).view("M8[s]")


def as_seconds(datetimes: NDArray[np.datetime64], whole_days: bool) -> NDArray[np.float64]:
    """NaT becomes NaN."""
    unit, count = np.datetime_data(datetimes.dtype)
    if unit not in ("s", "ms", "us", "ns") or count != 1:
        datetimes, unit = datetimes.astype("M8[s]"), "s"
    ticks, step = datetimes.view(np.int64), DAY if whole_days else 1
    seconds = np.multiply(ticks // (step * int(np.timedelta64(1, "s") / np.timedelta64(1, unit))), step, dtype=float)  # type: ignore[call-overload]
    if len(ticks) and ticks.min() == np.iinfo(np.int64).min:
        seconds[np.isnat(datetimes)] = np.nan
    return seconds  # type: ignore[no-any-return]


def _parsed(text: str, pattern: str) -> datetime | None:
    try:
        return datetime.strptime(text, pattern) if pattern else datetime.fromisoformat(text)
    except ValueError:
        return _parsed(text, "") if pattern else None

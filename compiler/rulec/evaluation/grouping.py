"""Rows put into groups by the values of a column, or into periods by their dates."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulec.evaluation.metrics import Floats
from rulec.evaluation.ranking import equal_bands
from rulec.evaluation.segments import Grouping
from rulec.tables.weights import Weights
from rulec_runtime.dates import as_datetimes
from rulec_runtime.errors import RulecError
from rulec_runtime.text import number_text

PERIODS = {"month": 1, "quarter": 3, "year": 12}

_MOST_GROUPS = 100
_MOST_NUMBERS_AS_GROUPS = 12
_BANDS_OF_NUMBERS = 4
_USUAL_PERIODS = {"month": 12, "quarter": 20}  # beyond so many, the next longer period is taken
_MOST_PERIODS = 120


def groups_by_value(column: str, values: NDArray[Any], weights: Weights = None) -> Grouping:
    """Many numbers are cut into quarters, whose names leave out the extremes, as those are single rows' values."""
    codes, found = pd.factorize(pd.Series(values))
    texts = [number_text(value) if isinstance(value, float) else str(value) for value in found]
    numbers = np.asarray(pd.to_numeric([text.replace(",", ".") for text in texts], errors="coerce"), np.float64)
    if len(found) > _MOST_NUMBERS_AS_GROUPS and not np.isnan(numbers).any():
        sizes = np.bincount(codes + 1, weights)[1:].astype(np.float64)
        ends = equal_bands(numbers, _BANDS_OF_NUMBERS, sizes)[:-1]
        places = np.searchsorted(ends, numbers)
        above = ["", *(f"above {number_text(end)}" for end in ends)]
        up_to = [*(f"up to {number_text(end)}" for end in ends), ""]
        names = [", ".join(filter(None, sides)) or "any number" for sides in zip(above, up_to, strict=True)]
    elif len(found) > _MOST_GROUPS:
        raise RulecError(
            f"{column!r} has {len(found):,} different values; at most {_MOST_GROUPS} groups are compared "
            "(for a column of dates, use --date)"
        )
    else:
        order = np.lexsort((np.array(texts, str), numbers))
        places = np.argsort(order)
        names = [texts[place] for place in order]
    return Grouping(column, [*names, "(missing)"], np.append(places, len(names))[codes])


def groups_by_period(dates: Floats, period: str | None = None) -> Grouping:
    """Of dates in seconds, with the period's length as its `column`. The last group has the rows with no date."""
    is_dated = ~np.isnan(dates)
    months = as_datetimes(dates[is_dated]).astype("M8[M]").astype(np.int64) + 1970 * 12
    fitting = (name for name, most in _USUAL_PERIODS.items() if len(np.unique(months // PERIODS[name])) <= most)
    period = period or next(fitting, "year")
    starts, places = np.unique(months - months % PERIODS[period], return_inverse=True)
    if len(starts) > _MOST_PERIODS:
        raise RulecError(f"the dates fall in {len(starts):,} {period}s, and at most {_MOST_PERIODS} are shown")
    codes = np.full(len(dates), len(starts))
    codes[is_dated] = places
    names = [_period_name(period, *divmod(start, 12)) for start in starts.tolist()]
    return Grouping(period, [*names, "(no date)"], codes)


def _period_name(period: str, year: int, month: int) -> str:
    return {"month": f"{year}-{month + 1:02}", "quarter": f"{year} Q{month // 3 + 1}", "year": str(year)}[period]

"""Leave out the columns that no rule should test, and point out categories that may be slips."""

import re
import warnings

import numpy as np
from numpy.typing import NDArray

from rulec.tables.header import listed, loosely, shown
from rulec.tables.spelling import NOT_A_NUMBER
from rulec.tables.table import Table
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Feature, Kind

_ID_SHARE = 0.9  # of distinct values among those present
_ID_MIN_ROWS = 20
_USUAL_CODES = (-1, -9, *(sign * (10**digits - 1) for digits in range(2, 10) for sign in (-1, 1)))
_SAVED_INDEX = re.compile(r"__index_level_\d+__|Unnamed: 0(?:\.\d+)?")


def learnable(table: Table) -> Table:
    """The table without its empty columns, ids and row index, each named in a warning."""
    left_out = {feature.name: why for position, feature in enumerate(table.features) if (why := _flaw(table, position))}
    reasons = "; ".join(f"{name!r} {why}" for name, why in left_out.items())
    if len(left_out) == len(table.features):
        raise RulecError("there is no column to learn from" + (f": {reasons}" if reasons else " beside the target"))
    if not left_out:
        return table
    warnings.warn(f"columns left out: {reasons}", RulecWarning, stacklevel=2)
    return table.select([name for name in table if name not in left_out])


def warn_of_spellings(table: Table) -> None:
    """Categories are taken exactly as they are spelled, which may not be what the file's author meant."""
    texts = {name: table.levels[table.position[name]] for name in table if not _flaw(table, table.position[name])}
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


def apparent_codes(values: NDArray[np.float64]) -> list[float]:
    """The values that plainly stand for something other than an amount: a spike such as -999, apart from the rest."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    is_code = np.isin(distinct, _USUAL_CODES) & (counts >= max(2, counts.sum() / 100))
    rest = distinct[~is_code]
    if len(rest) < 3:
        return []
    gap = 3 * np.median(np.diff(rest))
    is_apart = ((distinct < rest[0] - gap) & (rest[0] >= 0 or distinct < 3 * rest[0])) | (distinct > 2 * rest[-1] + gap)
    return [float(code) for code in distinct[is_code & is_apart]]

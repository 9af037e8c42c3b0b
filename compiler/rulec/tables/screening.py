"""Leave out the columns that no rule should test."""

import warnings

import numpy as np

from rulec.tables.table import Table
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Kind

_ID_SHARE = 0.9  # of distinct values among those present
_ID_MIN_ROWS = 20


def learnable(table: Table) -> Table:
    """The table without its empty and id-like columns, each named in a warning."""
    left_out = {feature.name: why for position, feature in enumerate(table.features) if (why := _flaw(table, position))}
    reasons = "; ".join(f"{name!r} {why}" for name, why in left_out.items())
    if len(left_out) == len(table.features):
        raise RulecError("there is no column to learn from" + (f": {reasons}" if reasons else " beside the target"))
    if not left_out:
        return table
    warnings.warn(f"columns left out: {reasons}", RulecWarning, stacklevel=2)
    return table.select([name for name in table if name not in left_out])


def _flaw(table: Table, position: int) -> str | None:
    present = int((~np.isnan(table.values[position])).sum())
    if not present:
        return "has no values"
    is_text = table.features[position].kind is Kind.CATEGORY
    if is_text and present >= _ID_MIN_ROWS and len(table.levels[position]) > _ID_SHARE * present:
        return "looks like an id (nearly every value differs)"
    return None

"""What a reader of one file format gives: names, and batches of cells that have no meaning yet."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from rulec.tables.amounts import Mark
from rulec_runtime.columns import Coded
from rulec_runtime.ir import Kind


@dataclass(frozen=True)
class Copied:
    """A pandas array on its way from one file to another. In Parquet it gets the SQL type `stored_as`, if any."""

    values: Any
    stored_as: str | None = None


@dataclass(frozen=True)
class Cells:
    """Columns by position. `rows` numbers each row as a spreadsheet would show it, for messages.

    The last batch of a file that may end in a row of totals has the whole of that row as `last_row`.
    """

    rows: NDArray[np.intp]
    text: Mapping[int, Coded]
    numbers: Mapping[int, NDArray[np.float64]] = field(default_factory=dict)
    copied: Mapping[int, Copied] = field(default_factory=dict)
    last_row: Sequence[str] = ()

    def take(self, kept: NDArray[np.bool_]) -> "Cells":
        if kept.all():
            return self
        text = {position: without_unused(column.codes[kept], column.levels) for position, column in self.text.items()}
        copied = {position: Copied(column.values[kept], column.stored_as) for position, column in self.copied.items()}
        return Cells(self.rows[kept], text, {place: column[kept] for place, column in self.numbers.items()}, copied)


class TableFile(Protocol):
    """`kinds` holds the kinds that the format itself declares, by position.

    `remarks` gathers what the user should be told about the rows read so far.
    """

    path: Path
    names: list[str]
    kinds: Mapping[int, Kind]
    mark: Mark
    remarks: set[str]

    @property
    def units(self) -> Mapping[int, str]:
        """Those that a spreadsheet shows beside its numbers."""

    def batches(
        self, text: Collection[int], numbers: Collection[int] = (), copied: Collection[int] = ()
    ) -> Iterator[Cells]:
        """The given columns. Those wanted as `numbers` or as `copied` come as text wherever they cannot come so.

        A column of text that is added to `text` between two batches comes as text from then on.
        """


def coded(values: Sequence[str | None], missing: Collection[str] = ()) -> Coded:
    # A dict and not pandas' factorize, which takes text to end at its first NUL.
    code_of = dict.fromkeys(values, -1)
    levels = [value for value in code_of if value is not None and value not in missing]
    code_of.update(zip(levels, range(len(levels)), strict=True))
    return Coded(np.fromiter(map(code_of.__getitem__, values), np.intp, len(values)), levels)


def coded_series(column: Any, missing: Collection[str] = ()) -> Coded:
    """A pandas column of text."""
    if getattr(column.dtype, "storage", None) != "pyarrow":
        return coded(column.to_numpy(object, na_value=None).tolist(), missing)
    codes, distinct = column.factorize()  # Arrow's is quick, and reads past a NUL
    kept = coded(distinct.tolist(), missing)
    return Coded(np.append(kept.codes, -1)[codes], kept.levels)


def without_levels(column: Coded, missing: Collection[str]) -> Coded:
    if not any(spelling in column.code_of for spelling in missing):
        return column
    kept = coded(column.levels, missing)
    return Coded(np.append(kept.codes, -1)[column.codes], kept.levels)


def without_unused(codes: NDArray[np.intp], levels: Sequence[str]) -> Coded:
    used = np.bincount(codes + 1, minlength=len(levels) + 1)[1:] > 0
    recoded = np.append(np.cumsum(used) - 1, -1)
    return Coded(recoded[codes], [level for level, kept in zip(levels, used.tolist(), strict=True) if kept])

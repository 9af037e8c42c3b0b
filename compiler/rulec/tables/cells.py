"""What a reader of one file format gives: names, and batches of cells that have no meaning yet."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from rulec_runtime.columns import Coded
from rulec_runtime.ir import Kind


@dataclass(frozen=True)
class Copied:
    """A column on its way from one file to another. In Parquet it gets the SQL type `stored_as`, if there is one."""

    values: Any
    stored_as: str | None = None


@dataclass(frozen=True)
class Cells:
    """Columns by position. `rows` numbers each row as a spreadsheet would show it, for messages."""

    rows: NDArray[np.intp]
    text: Mapping[int, Coded]
    numbers: Mapping[int, NDArray[np.float64]] = field(default_factory=dict)

    def take(self, kept: NDArray[np.bool_]) -> "Cells":
        if kept.all():
            return self
        text = {position: without_unused(column.codes[kept], column.levels) for position, column in self.text.items()}
        return Cells(self.rows[kept], text, {position: column[kept] for position, column in self.numbers.items()})


class TableFile(Protocol):
    """`kinds` holds the kinds that the format itself declares, by position.

    `remarks` gathers what the user should be told about the rows read so far.
    """

    path: Path
    names: list[str]
    kinds: Mapping[int, Kind]
    decimal: str
    remarks: set[str]

    def batches(self, text: Collection[int], numbers: Collection[int] = ()) -> Iterator[Cells]:
        """The given columns. One that is wanted as numbers comes as text wherever it does not read as such."""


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


def without_unused(codes: NDArray[np.intp], levels: Sequence[str]) -> Coded:
    used = np.bincount(codes + 1, minlength=len(levels) + 1)[1:] > 0
    recoded = np.append(np.cumsum(used) - 1, -1)
    return Coded(recoded[codes], [level for level, kept in zip(levels, used.tolist(), strict=True) if kept])

"""What a reader of one file format gives: names, and batches of cells that have no meaning yet.

The row of totals that ends many a spreadsheet is not among them.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from rulec.tables.amounts import Mark, Notation, amount_of
from rulec.tables.header import shown
from rulec_runtime.columns import Coded
from rulec_runtime.ir import Kind

TOTAL = re.compile(r"(?:grand |sub)?total\w{0,2}\b.{0,30}|sum(?:me|ma)?:?|gesamt\w*:?|totaal:?|all", re.IGNORECASE)
_ROUNDING = 1e-3
_FEWEST_ADDENDS = 2
_FEWEST_WITHOUT_A_LABEL = 10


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


def data_batches(
    file: TableFile, text: Collection[int], numbers: Collection[int] = (), copied: Collection[int] = ()
) -> Iterator[Cells]:
    """The file's batches, without a last row that holds the sums of its columns.

    All columns have a say in that, so every reading of the file has the same rows.
    """
    for cells in file.batches(text, numbers, copied):
        if cells.last_row and len(cells.rows) and _holds_sums(file, cells.last_row):
            file.remarks.add(f"row {cells.rows[-1]} holds the sums of the columns, and is left out")
            cells = cells.take(cells.rows != cells.rows[-1])
        yield cells


def _holds_sums(file: TableFile, row: Sequence[str]) -> bool:
    """Without a label such as Total, the row has a gap, and nothing but numbers."""
    filled = {position: cell for position, cell in enumerate(row[: len(file.names)]) if cell}
    numeric = [position for position, cell in filled.items() if amount_of(cell).is_number]
    label = next((cell for cell in filled.values() if TOTAL.fullmatch(cell)), None)
    if not numeric or not (label or len(numeric) == len(filled) < len(file.names)):
        return False
    notations = [Notation(file.mark) for _ in numeric]
    sums, addends, last = np.zeros((3, len(numeric)))
    for cells in file.batches(numeric):
        for place, (position, notation) in enumerate(zip(numeric, notations, strict=True)):
            column = cells.text[position]
            values = np.nan_to_num(np.append(notation.read(column.levels)[0], 0), posinf=0, neginf=0)[column.codes]
            sums[place] += values.sum()
            addends[place] += np.count_nonzero(values)
            last[place] = values[-1] if len(values) else last[place]
    if are_sums(sums, addends, last, has_label=bool(label)):
        return True
    if label and label == row[0] and label.lower().rstrip(":") in ("total", "totals", "grand total"):
        file.remarks.add(f"the last row, {shown(label)}, holds no column's sum, and is read like any other")
    return False


def are_sums(sums: NDArray[np.float64], addends: NDArray[Any], last: NDArray[np.float64], has_label: bool) -> bool:
    """Whether the `last` cells add up those above. With a label, one that does is enough.

    Each column's sum, and its count of cells other than zero, include the last cell.
    """
    is_sum = np.isclose(sums - last, last, rtol=_ROUNDING, atol=0) & (last != 0)
    if has_label:
        return bool((is_sum & (addends > _FEWEST_ADDENDS)).any())
    return bool((is_sum & (addends > _FEWEST_WITHOUT_A_LABEL)).all())

"""The row of totals that ends many a spreadsheet."""

import re
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from rulec.tables.amounts import Notation, amount_of
from rulec.tables.cells import Cells, TableFile
from rulec.tables.header import shown

_LABEL = re.compile(r"(?:grand |sub)?total\w{0,2}\b.{0,30}|sum(?:me|ma)?:?|gesamt\w*:?|totaal:?|all", re.IGNORECASE)
_ROUNDING = 1e-3
_FEWEST_ADDENDS = 2
_FEWEST_WITHOUT_A_LABEL = 10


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
    """With a label such as Total, one sum is enough. Without one, the row has a gap, and nothing but sums."""
    filled = {position: cell for position, cell in enumerate(row[: len(file.names)]) if cell}
    numeric = [position for position, cell in filled.items() if amount_of(cell).is_number]
    label = next((cell for cell in filled.values() if _LABEL.fullmatch(cell)), None)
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
    is_sum = np.isclose(sums - last, last, rtol=_ROUNDING, atol=0) & (last != 0)
    if not label:
        return bool((is_sum & (addends > _FEWEST_WITHOUT_A_LABEL)).all())
    if (is_sum & (addends > _FEWEST_ADDENDS)).any():
        return True
    if label == row[0] and label.lower().rstrip(":") in ("total", "totals", "grand total"):
        file.remarks.add(f"the last row, {shown(label)}, holds no column's sum, and is read like any other")
    return False

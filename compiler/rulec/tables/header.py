"""Which rows are not data, and which column a name means."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from pathlib import Path

from rulec.base.names import nearest
from rulec_runtime.errors import RulecError

HEAD_ROWS = 200  # the header is among these

_NAMES_SHOWN = 12
_TOTAL = re.compile(r"(?:grand )?totals?:?|sum", re.IGNORECASE)


def loosely(text: str) -> str:
    """Text without the differences that a reader overlooks: letter case, spaces and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def names_found(row: Sequence[str], wanted: Collection[str]) -> int:
    return len({loosely(cell) for cell in row} & {loosely(name) for name in wanted})


def header_position(rows: Sequence[Sequence[str]], wanted: Collection[str]) -> int:
    """Titles fill few cells. Of the other rows, the header is the first with the most of the wanted names."""
    # A blank first cell counts, because pandas and R leave the name of their row index empty.
    filled = [sum(map(bool, row)) + (any(row) and not row[0]) for row in rows]
    widest = max(filled)
    wide = [position for position, count in enumerate(filled) if 2 * count > widest]
    return max(wide, key=lambda position: names_found(rows[position], wanted), default=0)


def column_titles(row: Sequence[str]) -> list[str]:
    """The header's cells, without the empty ones that trailing separators leave."""
    return list(row[: max((position + 1 for position, cell in enumerate(row) if cell), default=0)])


def totals_remarks(first_cells: Sequence[str]) -> set[str]:
    """Given the first cell of each of a table's last rows, a remark if the very last seems to hold totals."""
    if first_cells and _TOTAL.fullmatch(first_cells[-1]) and first_cells.count(first_cells[-1]) == 1:
        return {f"the last row, {first_cells[-1]!r}, is read like any other; if it holds totals, remove it"}
    return set()


def find_columns(path: Path, names: Sequence[str], wanted: Sequence[str]) -> dict[str, int]:
    """The position of each wanted column: the one of that exact name or, failing that, the only one like it."""
    exact: dict[str, list[int]] = {}
    alike: dict[str, list[int]] = {}
    claimed = set(wanted)
    for position, name in enumerate(names):
        exact.setdefault(name, []).append(position)
        if name not in claimed:
            alike.setdefault(loosely(name), []).append(position)
    found = {name: exact.get(name) or alike.get(loosely(name), []) for name in wanted}
    if absent := [name for name, positions in found.items() if not positions]:
        raise _absent(path, names, absent)
    for name, positions in found.items():
        if len(positions) > 1:
            places = " and ".join(str(position + 1) for position in positions)
            raise RulecError(f"{path} has more than one column named {name!r} (columns {places}); rename one")
    return {name: positions[0] for name, positions in found.items()}


def listed(names: Sequence[str], limit: int = _NAMES_SHOWN) -> str:
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(map(shown, names[:limit])) + rest


def shown(text: str) -> str:
    """A cell as it stands in a message. Accents that are separate characters are escaped, or they would not show."""
    spell = repr if unicodedata.is_normalized("NFC", text) else ascii
    return spell(text if len(text) <= 60 else text[:57] + "...")


def _absent(path: Path, names: Sequence[str], absent: Sequence[str]) -> RulecError:
    match = nearest(absent[0], names) if len(absent) == 1 else None
    hint = f"its columns are {listed(names)}" if match is None else f"did you mean {match!r}?"
    return RulecError(f"{path} has no column{'s' * (len(absent) > 1)} {', '.join(map(repr, absent))}; {hint}")

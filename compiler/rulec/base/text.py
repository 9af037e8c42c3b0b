"""Plain text for terminals, logs and notebooks."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

from rulec_runtime.text import name_text, share_text, value_text


class Printable:
    """A result that shows its `str` at a prompt and in a notebook. A dataclass needs `repr=False` for that."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return f"<pre>{escape(str(self))}</pre>"


def columns_text(rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """A plain table: the first `left` columns are aligned left, and the others right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = (
        "  ".join(cell.ljust(widths[i]) if i < left else cell.rjust(widths[i]) for i, cell in enumerate(row))
        for row in rows
    )
    return "\n".join(line.rstrip() for line in lines)


def row_text(row: Mapping[str, Any]) -> str:
    return ", ".join(f"{name_text(name)} = {cell_text(value)}" for name, value in row.items()) or "any row"


def cell_text(value: Any) -> str:
    return "missing" if value is None else value_text(value) if isinstance(value, str | int | float) else str(value)


def amount_text(value: float) -> str:
    """An amount in the target's own unit."""
    return "-" if value != value else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def loss_text(value: float) -> str:
    """A log loss or a cost, which is no share, and so may round to 1."""
    return "-" if value != value else f"{value:.3f}"


def figure_text(value: float, style: str = ".3f") -> str:
    return "-" if value != value else share_text(value, style)

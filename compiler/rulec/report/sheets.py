"""The page's tables as plain cells, which one template lays out for a wide screen, a narrow one and paper."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from rulec.evaluation.intervals import Estimate
from rulec.report.wording import Style, interval_words

Heading = str | tuple[str, str]
"""A column's title, alone or after the title that it shares with its neighbours."""


@dataclass(frozen=True)
class Cell:
    """`note` stands in small type under the `text`, and a `remark` stands out. A rule's cell has its `tests`."""

    text: str
    note: str = ""
    remark: str = ""
    is_figure: bool = True
    tests: Sequence[tuple[str, str]] = ()


Line = Mapping[Heading, Cell | str | None]


@dataclass(frozen=True)
class Sheet:
    """The first cell of a line names it."""

    headings: Sequence[tuple[str, str]]
    lines: Sequence[Sequence[Cell]]

    @property
    def spans(self) -> list[tuple[str, int]]:
        return [(title, len(list(run))) for title, run in groupby(shared for shared, _ in self.headings)]


def sheet(lines: Iterable[Line]) -> Sheet | None:
    """Plain text is taken for a figure. A column in which no line has anything is left out."""
    if not (lines := list(lines)):
        return None
    kept = [heading for heading in lines[0] if any(line[heading] is not None for line in lines)]
    cells = [[_cell(line[heading]) for heading in kept] for line in lines]
    return Sheet([("", heading) if isinstance(heading, str) else heading for heading in kept], cells)


def words(text: str, note: str = "", remark: str = "") -> Cell:
    return Cell(text, note, remark, is_figure=False)


def figure(estimate: Estimate | None, style: Style, remark: str = "") -> Cell | None:
    return Cell(style(estimate.value), interval_words(estimate, style), remark) if estimate else None


def bare(estimate: Estimate | None, style: Style) -> str | None:
    return style(estimate.value) if estimate else None


def _cell(given: Cell | str | None) -> Cell:
    return given if isinstance(given, Cell) else Cell("–" if given is None else given)

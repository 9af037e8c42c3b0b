"""The page's tables as plain cells, which one template lays out for a wide screen, a narrow one and paper."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from rulec.evaluation.intervals import Estimate
from rulec.evaluation.segments import Segment
from rulec.report.wording import Style, interval_words, percent

THIN = "few rows"
PRESENT = "present cut-off"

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
class Block:
    """Lines that stay on one printed page, such as a list of a card. The first cell of a line names it."""

    title: str
    note: str
    lines: Sequence[Sequence[Cell]]


@dataclass(frozen=True)
class Sheet:
    headings: Sequence[tuple[str, str]]
    are_figures: Sequence[bool]
    blocks: Sequence[Block]

    @property
    def spans(self) -> list[tuple[str, int]]:
        return [(title, len(list(run))) for title, run in groupby(shared for shared, _ in self.headings)]


def sheet(lines: Iterable[Line]) -> Sheet | None:
    return sheet_of_blocks([("", "", list(lines))])


def sheet_of_blocks(blocks: Iterable[tuple[str, str, Sequence[Line]]]) -> Sheet | None:
    """Each block is a title, a note and lines. Plain text is a figure. A column that no line fills is left out."""
    blocks = list(blocks)
    every = [line for *_, lines in blocks for line in lines]
    if not any(title or lines for title, _, lines in blocks):
        return None
    headings = dict.fromkeys(heading for line in every for heading in line)
    kept = [heading for heading in headings if any(line.get(heading) is not None for line in every)]
    return Sheet(
        [("", heading) if isinstance(heading, str) else heading for heading in kept],
        [all(_cell(line.get(heading)).is_figure for line in every) for heading in kept],
        [
            Block(title, note, [[_cell(line.get(heading)) for heading in kept] for line in lines])
            for title, note, lines in blocks
        ],
    )


def words(text: str, note: str = "", remark: str = "") -> Cell:
    return Cell(text, note, remark, is_figure=False)


def figure(estimate: Estimate | None, style: Style, remark: str = "") -> Cell | None:
    return Cell(style(estimate.value), interval_words(estimate, style), remark) if estimate else None


def bare(estimate: Estimate | None, style: Style) -> str | None:
    return style(estimate.value) if estimate else None


def size(segment: Segment, with_share: bool = False, remark: str = "") -> Cell:
    """Its number of rows, which also tells why the figures beside it are withheld."""
    share = bare(segment.share, percent) if with_share else None
    return Cell(f"{segment.rows:,}", share or "", THIN if segment.is_thin else remark)


def _cell(given: Cell | str | None) -> Cell:
    return given if isinstance(given, Cell) else Cell("–" if given is None else given)

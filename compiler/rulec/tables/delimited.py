"""CSV and TSV files, plain or gzipped.

Arrow parses the cells, a block of rows at a time. It needs rows of one width, and lets a quote stay open, so the
rows are squared off and their quotes are checked here.
"""

import gzip
import re
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, islice, product, takewhile
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv

from rulec.tables.amounts import Mark, mark_of
from rulec.tables.cells import Cells, coded
from rulec.tables.header import HEAD_ROWS, HeaderRow, filled_width, find_header, names_found
from rulec.tables.reading import Reading
from rulec.tables.spelling import NOT_A_NUMBER
from rulec_runtime.columns import Coded
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Kind

BLOCK_CHARACTERS = 4 * 2**20

_SEPARATORS = "\t;|,"  # in order of preference, as commas also occur inside cells
_LONGEST_ROW = 2 * 2**20  # in characters
_HEAD_CHARACTERS = 4 * 2**20
_CELLS_SAMPLED = 20_000
_PADDING_WIDTHS = (4096, 64, 8, 1)  # so that a fixed-width export does not take a pass for each space
_QUOTED_CELL = "\ud800"  # stands for one in a block; no decoder gives a lone surrogate
_IN_QUOTES = r'"[^"]*+(?:""[^"]*+)*+"'
_LINE_END = re.compile(r"\r\n|\r|\n")


@dataclass(frozen=True)
class _Layout:
    separator: str
    header: HeaderRow
    header_lines: int
    body: list[list[str]]


class DelimitedFile:
    def __init__(self, path: Path, reading: Reading, wanted: Collection[str]) -> None:
        self.path = path
        self._reading = reading
        self.remarks: set[str] = set()
        self.kinds: Mapping[int, Kind] = {}
        self.units: Mapping[int, str] = {}
        with self._opened() as file:
            head = self._head(file)
        if not head.strip():
            raise RulecError(f"{path} is empty")
        if "\0" in head[:2]:
            raise self._undecodable()
        separators = reading.separator or [separator for separator in _SEPARATORS if separator in head] or ","
        layouts = [_layout(head, separator, wanted, reading.header) for separator in separators]
        self._layout = max(layouts, key=lambda layout: _fit(layout, wanted))
        self.names = self._layout.header.checked(path)
        cells = islice(chain.from_iterable(self._layout.body), _CELLS_SAMPLED)
        self.mark = Mark(reading.decimal, given=True) if reading.decimal else mark_of(cells, self._layout.separator)

    def batches(
        self, text: Collection[int], numbers: Collection[int] = (), copied: Collection[int] = ()
    ) -> Iterator[Cells]:
        rows_above, separator = self._layout.header.rows_above, self._layout.separator
        for block, is_last in self._blocks():
            self._check(block, rows_above)
            typed = set(numbers).difference(text, copied)
            textual = {*text, *numbers, *copied} - typed
            try:
                cells = self._parse(block, textual, typed)
            except pa.ArrowInvalid:
                cells = self._parse(block := self._squared(block, rows_above), textual, typed)
            rows, spanned = _row_numbers(block, len(cells.rows), separator)
            last_line = block.rstrip("\n").rpartition("\n")[2] if is_last else ""
            last_row = next(iter(_ragged_cells(_rows(f"{last_line}\n", separator), separator)), [])
            yield Cells(rows + rows_above, cells.text, cells.numbers, {}, last_row)
            rows_above += spanned

    @contextmanager
    def _opened(self) -> Iterator[TextIO]:
        opener: Any = gzip.open if self.path.suffix.lower() == ".gz" else open
        try:
            with opener(self.path, "rt", encoding=self._reading.encoding, newline="") as file:
                if file.read(1) != "\ufeff":
                    file.seek(0)
                yield file
        except UnicodeError:
            raise self._undecodable() from None
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise RulecError(f"cannot read {self.path}: {error}") from None

    def _head(self, file: TextIO) -> str:
        head = ""
        for row in range(1, HEAD_ROWS + 1):
            if len(line := file.readline(_LONGEST_ROW + 3)) > _LONGEST_ROW + 2:
                raise self._too_long(row)
            if len(head := head + line) > _HEAD_CHARACTERS:
                break
        return head

    def _blocks(self) -> Iterator[tuple[str, bool]]:
        """The text below the header, in whole rows, tidied, and whether it is the last block."""
        with self._opened() as file:
            for _ in range(self._layout.header_lines):
                file.readline()
            following = _next_block(file)
            while following:
                block, following = following, _next_block(file)
                block, trimmed = _tidy(block, self._layout.separator)
                if trimmed:
                    self.remarks.add("spaces around unquoted cells were trimmed; quote a cell to keep them")
                yield (block, False) if following else (self._without_empty_end(block), True)

    def _without_empty_end(self, block: str) -> str:
        """A spreadsheet saves formatted but empty rows as bare separators. One alone may be a row of missing values."""
        end = block.find("\n", len(block.rstrip(self._layout.separator + "\n"))) + 1
        if (empty := len(block[end:].replace(self._layout.separator, "x").split())) < 2:
            return block
        self.remarks.add(f"{empty:,} empty rows at the end were left out")
        return block[:end]

    def _check(self, block: str, rows_above: int) -> None:
        separator = self._layout.separator
        if max(map(len, lines := block.split("\n"))) > _LONGEST_ROW:
            above = "".join(f"{line}\n" for line in takewhile(lambda line: len(line) <= _LONGEST_ROW, lines))
            raise self._too_long(rows_above + len(_rows(above, separator)) + 1)
        edge = re.escape(separator) + r"\r\n"
        sound = re.match(rf'(?:[^"]++|(?<=[^{edge}])"|{_IN_QUOTES}(?=[{edge}]))*+', block) if '"' in block else None
        if sound and sound.end() < len(block):
            row = rows_above + len(_rows(block[: sound.end()], separator)) + 1
            raise RulecError(
                f'{self.path}, row {row}: a quoted cell is not closed properly; write a quote inside a cell as "", '
                f"and keep a cell under {_LONGEST_ROW:,} characters"
            )

    def _squared(self, block: str, rows_above: int) -> str:
        """Without the separators that trail beyond the header's last cell. Any other width is a fault."""
        separator, width = self._layout.separator, len(self.names)
        rows = _rows(block, separator)
        for place, (row, found) in enumerate(zip(rows, _widths(rows, separator), strict=True)):
            if found > width and row.endswith(separator * (found - width)):
                rows[place] = row[: width - found]
            elif row and found != width:
                amount, cure = (
                    ("more", "a cell that holds the separator needs quotes")
                    if found > width
                    else ("fewer", "remove it if it is a note, or see whether the file was cut short")
                )
                where = f"{self.path}, row {rows_above + place + 1}"
                raise RulecError(f"{where}: it has {amount} cells than the header's {width}; {cure}")
        return "\n".join([*rows, ""])

    def _parse(self, block: str, text: set[int], numbers: set[int]) -> Cells:
        def parsed(numbers: set[int]) -> Cells:
            types = dict.fromkeys(wanted or {0}, pa.string()) | dict.fromkeys(numbers, pa.float64())
            columns = _columns(block, self._layout.separator, len(self.names), types, self.mark.decimal)
            return Cells(
                np.arange(len(next(iter(columns.values())))),
                {position: _coded(columns[position]) for position in wanted - numbers},
                {position: columns[position].to_numpy(zero_copy_only=False) for position in numbers},
            )

        wanted = text | numbers
        if numbers:
            with suppress(pa.ArrowInvalid):  # as text, a cell that is no plain number can be read, or else named
                return parsed(numbers)
        return parsed(set())

    def _too_long(self, row: int) -> RulecError:
        return RulecError(
            f"{self.path}, row {row}: it is longer than {_LONGEST_ROW:,} characters; leave out the long text"
        )

    def _undecodable(self) -> RulecError:
        if self._reading.encoding != Reading.encoding:
            return RulecError(
                f"{self.path} is not {self._reading.encoding} text; give another --encoding, if it is text"
            )
        return RulecError(
            f"{self.path} is not {self._reading.encoding} text; name its encoding, such as --encoding cp1252 "
            "(Excel on Windows) or --encoding utf-16"
        )


def _columns(block: str, separator: str, width: int, types: Mapping[int, Any], decimal: str = ".") -> dict[int, Any]:
    """Arrow arrays by position. In a table of one column, a blank line is a row."""
    if not separator.isascii():  # Arrow takes a byte for it
        pieces = _quoted_cells(separator).split(block)
        pieces[::2] = (piece.replace(separator, "\x1f") for piece in pieces[::2])
        block, separator = "".join(pieces), "\x1f"
    if not block:
        return {position: pa.array([], kind) for position, kind in types.items()}
    data = block.encode("utf-8-sig")  # Arrow drops one mark of byte order, which must not be a cell's
    table = csv.read_csv(
        pa.BufferReader(data),
        csv.ReadOptions(column_names=list(map(str, range(width))), block_size=len(data) + 1, use_threads=False),
        csv.ParseOptions(delimiter=separator, newlines_in_values=True, ignore_empty_lines=width > 1),
        csv.ConvertOptions(
            column_types={str(position): kind for position, kind in types.items()},
            include_columns=list(map(str, types)),
            null_values=["", *NOT_A_NUMBER],
            decimal_point=decimal,
        ),
    )
    return {position: table[str(position)].combine_chunks() for position in types}


def _coded(column: Any) -> Coded:
    encoded = column.dictionary_encode()
    kept = coded(encoded.dictionary.to_pylist(), [""])
    return Coded(kept.codes[encoded.indices.to_numpy()], kept.levels)


def _rows(block: str, separator: str) -> list[str]:
    """The text of each whole row, up to a quote that stays open."""
    if '"' not in block:
        return block.split("\n")[:-1]
    row = re.compile(rf'((?:[^"\r\n]++|(?<=[^{re.escape(separator)}\r\n])"|{_IN_QUOTES})*+)[\r\n]')
    rows, end = [], 0
    while match := row.match(block, end):
        rows.append(match[1])
        end = match.end()
    return rows


def _widths(rows: Sequence[str], separator: str) -> list[int]:
    quoted = re.compile(rf"(?<![^{re.escape(separator)}]){_IN_QUOTES}")
    return [(quoted.sub("", row) if '"' in row else row).count(separator) + 1 for row in rows]


def _ragged_cells(rows: Sequence[str], separator: str) -> list[list[str]]:
    """The cells of rows of any widths. A blank row has none."""
    widths = _widths(rows, separator)
    widest = max(widths, default=0) + 1
    block = "".join(f"{row}{separator * (widest - width)}\n" for row, width in zip(rows, widths, strict=True))
    columns = _columns(block, separator, widest, dict.fromkeys(range(widest), pa.string()))
    cells = zip(*(column.to_pylist() for column in columns.values()), strict=True)
    return [list(padded[:width]) if row else [] for row, width, padded in zip(rows, widths, cells, strict=True)]


def _layout(head: str, separator: str, wanted: Collection[str], has_header: bool | None) -> _Layout:
    texts = _rows(_tidy(head, separator)[0], separator)
    rows = _ragged_cells(texts, separator)
    header = find_header(rows, wanted, has_header)
    body = rows[header.rows_above :]
    # Where the header has as many separators as every row, cells beyond its last name are unnamed columns.
    if header.rows_above and {len(row) for row in body if row} == {len(rows[header.rows_above - 1])}:
        header = header._replace(names=header.names + [""] * (max(map(filled_width, body)) - len(header.names)))
    lines = sum(len(_LINE_END.findall(text)) + 1 for text in texts[: header.rows_above])
    return _Layout(separator, header, lines, body)


def _fit(layout: _Layout, wanted: Collection[str]) -> tuple[int, bool, int]:
    names = layout.header.names
    width, found = len(names), names_found(names, wanted) if layout.header.rows_above else 0
    matching = sum(len(row) >= width and not any(row[width:]) for row in layout.body)
    return found, width > 1, matching


def _next_block(file: TextIO) -> str:
    """Whole lines, and more of them while a quote is open. A stray quote, as in 5" disk, only lengthens the block.

    A line is cut once it is surely too long.
    """
    pieces = [file.read(BLOCK_CHARACTERS) + file.readline(2 * _LONGEST_ROW)]
    quotes, added = pieces[0].count('"'), 0
    while quotes % 2 and added < _LONGEST_ROW and (line := file.readline(2 * _LONGEST_ROW)):
        pieces.append(line)
        quotes, added = quotes + line.count('"'), added + len(line)
    return "".join(pieces)


def _quoted_cells(separator: str) -> re.Pattern[str]:
    return re.compile(rf'("(?<![^{re.escape(separator)}\r\n \t]")[^"]*+(?:""[^"]*+)*+")')


def _tidy(block: str, separator: str) -> tuple[str, bool]:
    """The block with one kind of line end and no spaces around cells, and whether there were any.

    This comes before parsing, since no parser tells afterwards whether a cell was quoted.
    """
    block = "\n" + block + "\n" * (not block.endswith(("\n", "\r")))
    spaces = [space for space in " \t" if space != separator and space in block]
    padded = {pair: edge for space in spaces for edge in (separator, "\n") for pair in (edge + space, space + edge)}
    if "\r" not in block and not any(pair in block for pair in padded):
        return block[1:], False
    pieces = _quoted_cells(separator).split(block)
    bare = _QUOTED_CELL.join(pieces[::2]).replace("\r\n", "\n").replace("\r", "\n")
    length = len(bare)
    while found := [pair for pair in padded if pair in bare]:
        for pair, width in product(found, _PADDING_WIDTHS):
            edge = padded[pair]
            while (run := pair.replace(pair.strip(edge), pair.strip(edge) * width)) in bare:
                bare = bare.replace(run, edge)
    pieces[::2] = bare.split(_QUOTED_CELL)
    return "".join(pieces)[1:], len(bare) < length


def _row_numbers(block: str, count: int, separator: str) -> tuple[NDArray[np.intp], int]:
    """The numbers of the block's rows, of which `count` were parsed, and how many it spans with its blank ones."""
    if block.count("\n") == count:
        return np.arange(1, count + 1), count
    rows = _rows(block, separator)
    return np.flatnonzero(list(map(bool, rows))) + 1, len(rows)

"""CSV and TSV files, plain or gzipped.

DuckDB parses the rows, a block at a time. It is told the layout, because its own sniffer takes `1,5;2,5` for
three cells, and a file with one short row for a single column.
"""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, islice, product, takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TextIO

import duckdb
import numpy as np
from numpy.typing import NDArray

from rulec.base.files import naming
from rulec.tables.amounts import Mark, mark_of
from rulec.tables.cells import Cells, coded
from rulec.tables.database import connect
from rulec.tables.header import HEAD_ROWS, HeaderRow, filled_width, find_header, names_found
from rulec.tables.reading import Reading
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Kind

BLOCK_CHARACTERS = 4 * 2**20

_SEPARATORS = "\t;|,"  # in order of preference, as commas also occur inside cells
_LONGEST_ROW = 2 * 2**20  # in characters
_HEAD_CHARACTERS = 4 * 2**20
_CELLS_SAMPLED = 20_000
_PADDING_WIDTHS = (4096, 64, 8, 1)  # so that a fixed-width export does not take a pass for each space
_QUOTED_CELL = "\ud800"  # stands for one in a block; no decoder gives a lone surrogate
_UNDERSCORED = re.compile(r"_(?<=\d_)\d")  # DuckDB would read 1_2 as twelve
_READ = """
    SELECT {columns} FROM read_csv($file, columns = $types, delim = $separator, decimal_separator = $decimal,
        quote = '"', escape = '"', new_line = '\\n', header = false, auto_detect = false, hive_partitioning = false,
        max_line_size = $size, buffer_size = $size)
"""


@dataclass(frozen=True)
class _Layout:
    separator: str
    header: HeaderRow
    header_lines: int
    body: list[list[str]]


class DelimitedFile:
    def __init__(self, path: Path, reading: Reading, wanted: Collection[str]) -> None:
        self.path, self._reading = path, reading
        self.remarks: set[str] = set()
        self.kinds: Mapping[int, Kind] = {}
        self.units: Mapping[int, str] = {}
        with self._opened() as file:
            head = self._head(file)
        if not head.strip():
            raise RulecError(f"{path} is empty")
        if "\0" in head[:2]:
            raise self._undecodable()
        layouts = [_layout(head, separator, wanted, reading.header) for separator in reading.separator or _SEPARATORS]
        self._layout = max(layouts, key=lambda layout: _fit(layout, wanted))
        self.names = self._layout.header.checked(path)
        cells = islice(chain.from_iterable(self._layout.body), _CELLS_SAMPLED)
        self.mark = Mark(reading.decimal, given=True) if reading.decimal else mark_of(cells, self._layout.separator)

    def batches(
        self, text: Collection[int], numbers: Collection[int] = (), copied: Collection[int] = ()
    ) -> Iterator[Cells]:
        rows_above, separator = self._layout.header.rows_above, self._layout.separator
        with connect() as connection, TemporaryDirectory(prefix="rulec-") as folder:
            scratch = Path(folder, "block.csv")
            for block, last_row in self._blocks():
                if max(map(len, lines := block.split("\n"))) > _LONGEST_ROW:
                    above = "\n".join(takewhile(lambda line: len(line) <= _LONGEST_ROW, ["", *lines]))
                    raise self._too_long(rows_above + _quoted_cells(separator).sub("", above).count("\n") + 1)
                with naming(folder):
                    scratch.write_text(block, encoding="utf-8", newline="")
                typed = set() if _UNDERSCORED.search(block) else set(numbers).difference(text, copied)
                try:
                    cells = self._parse(connection, scratch, {*text, *numbers, *copied} - typed, typed)
                except duckdb.Error as error:
                    raise self._malformed(str(error), rows_above) from None
                rows, spanned = _row_numbers(block, len(cells.rows), separator)
                if len(rows) > len(cells.rows):
                    raise RulecError(
                        f"{self.path}: some rows below row {rows_above} cannot be read; check their quotes"
                    )
                yield Cells(np.resize(rows, len(cells.rows)) + rows_above, cells.text, cells.numbers, {}, last_row)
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
        except (gzip.BadGzipFile, EOFError, zlib.error, csv.Error) as error:
            raise RulecError(f"cannot read {self.path}: {error}") from None

    def _head(self, file: TextIO) -> str:
        head = ""
        for row in range(1, HEAD_ROWS + 1):
            if len(line := file.readline(_LONGEST_ROW + 3)) > _LONGEST_ROW + 2:
                raise self._too_long(row)
            if len(head := head + line) > _HEAD_CHARACTERS:
                break
        return head

    def _blocks(self) -> Iterator[tuple[str, list[str]]]:
        """The text below the header, in whole rows, tidied. The last block comes with the cells of its last line."""
        separator = self._layout.separator
        with self._opened() as file:
            for _ in range(self._layout.header_lines):
                file.readline()
            following = _next_block(file)
            while following:
                block, following = following, _next_block(file)
                block, trimmed = _tidy(block, separator)
                if trimmed:
                    self.remarks.add("spaces around unquoted cells were trimmed; quote a cell to keep them")
                last_row: list[str] = []
                if not following:
                    block = self._without_empty_end(block)
                    last_line = block.rstrip("\n").rpartition("\n")[2]
                    with suppress(csv.Error):  # such as the end of a cell of several lines
                        last_row = next(csv.reader([last_line], delimiter=separator), [])
                yield block, last_row

    def _without_empty_end(self, block: str) -> str:
        """A spreadsheet saves formatted but empty rows as bare separators. One alone may be a row of missing values."""
        end = block.find("\n", len(block.rstrip(self._layout.separator + "\n"))) + 1
        if (empty := len(block[end:].replace(self._layout.separator, "x").split())) < 2:
            return block
        self.remarks.add(f"{empty:,} empty rows at the end were left out")
        return block[:end]

    def _parse(self, connection: duckdb.DuckDBPyConnection, scratch: Path, text: set[int], numbers: set[int]) -> Cells:
        if numbers:
            with suppress(duckdb.ConversionException):  # as text, NA can be told from a cell that is at fault
                return self._query(connection, scratch, text, numbers)
        return self._query(connection, scratch, text | numbers, set())

    def _query(self, connection: duckdb.DuckDBPyConnection, scratch: Path, text: set[int], numbers: set[int]) -> Cells:
        query = _READ.format(columns=", ".join(f"c{position}" for position in text | numbers or {0}))
        types = {f"c{place}": "DOUBLE" if place in numbers else "VARCHAR" for place in range(len(self.names))}
        settings: dict[str, Any] = {
            "file": str(scratch),
            "types": types,
            "separator": self._layout.separator,
            "decimal": self.mark.decimal,
        }
        settings["size"] = scratch.stat().st_size + 1024  # DuckDB drops a row that is longer than its buffer
        columns: dict[str, Any] = connection.execute(query, settings).fetchnumpy()
        return Cells(
            np.arange(len(next(iter(columns.values())))),
            {position: coded(columns[f"c{position}"].tolist(), [""]) for position in text},
            {position: np.ma.filled(columns[f"c{position}"], np.nan) for position in numbers},
        )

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

    def _malformed(self, message: str, rows_above: int) -> RulecError:
        line = re.search(r"Error on Line: (\d+)", message)
        place = f"{self.path}, row {rows_above + int(line[1])}" if line else str(self.path)
        if counts := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", message):
            amount, cure = (
                ("more", "a cell that holds the separator needs quotes")
                if int(counts[2]) > int(counts[1])
                else ("fewer", "remove it if it is a note, or see whether the file was cut short")
            )
            cause = f"it has {amount} cells than the header's {counts[1]}; {cure}"
        elif "quote" in message:
            cause = (
                'a quoted cell is not closed properly; write a quote inside a cell as "", '
                f"and keep a cell under {_LONGEST_ROW:,} characters"
            )
        else:
            cause = message.splitlines()[0]
        return RulecError(f"{place}: {cause}")


def _layout(head: str, separator: str, wanted: Collection[str], has_header: bool | None) -> _Layout:
    reader = csv.reader(io.StringIO(_tidy(head, separator)[0], newline=""), delimiter=separator)
    rows, lines = [], [0]
    with suppress(csv.Error):  # a very long cell ends the sample
        for row in reader:
            rows.append(row)
            lines.append(reader.line_num)
    header = find_header(rows, wanted, has_header)
    body = rows[header.rows_above :]
    # Where the header has as many separators as every row, cells beyond its last name are unnamed columns.
    if header.rows_above and {len(row) for row in body if row} == {len(rows[header.rows_above - 1])}:
        header = header._replace(names=header.names + [""] * (max(map(filled_width, body)) - len(header.names)))
    return _Layout(separator, header, lines[header.rows_above], body)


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
    lines = _quoted_cells(separator).sub('"', block).split("\n")[:-1]
    return np.flatnonzero(list(map(bool, lines))) + 1, len(lines)

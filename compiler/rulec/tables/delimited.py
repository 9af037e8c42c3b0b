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
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TextIO

import duckdb
import numpy as np
from numpy.typing import NDArray

from rulec.tables.cells import Cells, coded
from rulec.tables.database import connect
from rulec.tables.header import HEAD_ROWS, column_titles, header_position, names_found, totals_remarks
from rulec.tables.reading import Reading
from rulec.tables.spelling import decimal_mark
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Kind

BLOCK_CHARACTERS = 4 * 2**20

_SEPARATORS = "\t;|,"  # in order of preference, as commas also occur inside cells
_LONGEST_ROW = 2 * 2**20
_CELLS_SAMPLED = 20_000
_QUOTED_CELL = "\ud800"  # stands for one in a block; no decoder gives a lone surrogate
_UNDERSCORED = re.compile(r"_(?<=\d_)\d")  # DuckDB would read 1_2 as twelve
_READ = """
    SELECT {columns} FROM read_csv($file, columns = $types, delim = $separator, decimal_separator = $decimal,
        quote = '"', escape = '"', new_line = '\\n', header = false, auto_detect = false, hive_partitioning = false)
"""


@dataclass(frozen=True)
class _Layout:
    separator: str
    names: list[str]
    header_row: int
    header_lines: int
    body: list[list[str]]


class DelimitedFile:
    def __init__(self, path: Path, reading: Reading, wanted: Collection[str]) -> None:
        self.path, self._reading = path, reading
        self.remarks: set[str] = set()
        self.kinds: Mapping[int, Kind] = {}
        with self._opened() as file:
            head = "".join(islice(file, HEAD_ROWS)).removeprefix("\ufeff")
        if not head.strip():
            raise RulecError(f"{path} is empty")
        if "\0" in head[:2]:
            raise self._undecodable()
        layouts = [_layout(head, separator, wanted) for separator in reading.separator or _SEPARATORS]
        self._layout = max(layouts, key=lambda layout: _fit(layout, wanted))
        self.names = self._layout.names
        if not self.names:
            raise RulecError(f"{path} has no header row that names its columns")
        self.decimal = reading.decimal or _decimal_mark(self._layout)

    def batches(self, text: Collection[int], numbers: Collection[int] = ()) -> Iterator[Cells]:
        rows_above = self._layout.header_row
        with connect() as connection, TemporaryDirectory(prefix="rulec-") as folder:
            scratch = Path(folder, "block.csv")
            for block in self._blocks():
                scratch.write_text(block, encoding="utf-8", newline="")
                typed = set() if _UNDERSCORED.search(block) else set(numbers).difference(text)
                try:
                    cells = self._parse(connection, scratch, {*text, *numbers} - typed, typed)
                except duckdb.Error as error:
                    raise self._malformed(str(error), rows_above) from None
                rows, spanned = _row_numbers(block, len(cells.rows), self._layout.separator)
                yield Cells(rows + rows_above, cells.text, cells.numbers)
                rows_above += spanned

    @contextmanager
    def _opened(self) -> Iterator[TextIO]:
        opener: Any = gzip.open if self.path.suffix.lower() == ".gz" else open
        try:
            with opener(self.path, "rt", encoding=self._reading.encoding, newline="") as file:
                yield file
        except UnicodeError:
            raise self._undecodable() from None
        except (gzip.BadGzipFile, EOFError, zlib.error, csv.Error) as error:
            raise RulecError(f"cannot read {self.path}: {error}") from None

    def _blocks(self) -> Iterator[str]:
        """The text below the header, in whole rows, tidied."""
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
                if not following:
                    block = self._without_empty_end(block)
                    last_lines = block.rstrip().rsplit("\n", HEAD_ROWS)[-HEAD_ROWS:]
                    self.remarks |= totals_remarks([line.split(separator)[0].strip('"') for line in last_lines])
                yield block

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
        missing = {"", *self._reading.missing}
        query = _READ.format(columns=", ".join(f"c{position}" for position in text | numbers or {0}))
        types = {f"c{place}": "DOUBLE" if place in numbers else "VARCHAR" for place in range(len(self.names))}
        settings = {"file": str(scratch), "types": types, "separator": self._layout.separator, "decimal": self.decimal}
        columns: dict[str, Any] = connection.execute(query, settings).fetchnumpy()
        return Cells(
            np.arange(len(next(iter(columns.values())))),
            {position: coded(columns[f"c{position}"].tolist(), missing) for position in text},
            {position: np.ma.filled(columns[f"c{position}"], np.nan) for position in numbers},
        )

    def _undecodable(self) -> RulecError:
        return RulecError(
            f"{self.path} is not {self._reading.encoding} text; name its encoding, such as --encoding cp1252 "
            "(Excel on Windows) or --encoding utf-16"
        )

    def _malformed(self, message: str, rows_above: int) -> RulecError:
        line = re.search(r"Error on Line: (\d+)", message)
        place = f"{self.path}, row {rows_above + int(line[1])}" if line else str(self.path)
        if counts := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", message):
            amount = "more" if int(counts[2]) > int(counts[1]) else "fewer"
            cause = f"it has {amount} cells than the header's {counts[1]}; a cell that holds the separator needs quotes"
        elif "quote" in message:
            cause = 'a quoted cell is not closed properly; inside one, write a quote as ""'
        else:
            cause = message.splitlines()[0]
        return RulecError(f"{place}: {cause}")


def _layout(head: str, separator: str, wanted: Collection[str]) -> _Layout:
    reader = csv.reader(io.StringIO(_tidy(head, separator)[0], newline=""), delimiter=separator)
    rows, lines = [], []
    with suppress(csv.Error):  # a very long cell ends the sample
        for row in reader:
            rows.append(row)
            lines.append(reader.line_num)
    if not rows:
        return _Layout(separator, [], 0, 0, [])
    header = header_position(rows, wanted)
    return _Layout(separator, column_titles(rows[header]), header + 1, lines[header], rows[header + 1 :])


def _fit(layout: _Layout, wanted: Collection[str]) -> tuple[int, bool, int]:
    width = len(layout.names)
    matching = sum(len(row) >= width and not any(row[width:]) for row in layout.body)
    return names_found(layout.names, wanted), width > 1, matching


def _decimal_mark(layout: _Layout) -> str:
    if layout.separator == ",":
        return "."
    cells = islice(chain.from_iterable(layout.body), _CELLS_SAMPLED)
    return decimal_mark(cells, usual="," if layout.separator == ";" else ".")


def _next_block(file: TextIO) -> str:
    """Whole lines, and more of them while a quote is open. A stray quote, as in 5" disk, only lengthens the block."""
    pieces = [file.read(BLOCK_CHARACTERS) + file.readline()]
    quotes, added = pieces[0].count('"'), 0
    while quotes % 2 and added < _LONGEST_ROW and (line := file.readline()):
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
        for pair in found:
            bare = bare.replace(pair, padded[pair])
    pieces[::2] = bare.split(_QUOTED_CELL)
    return "".join(pieces)[1:], len(bare) < length


def _row_numbers(block: str, count: int, separator: str) -> tuple[NDArray[np.intp], int]:
    """The number of each of the block's `count` rows, and how many rows it spans with its blank ones."""
    if block.count("\n") == count:
        return np.arange(1, count + 1), count
    lines = _quoted_cells(separator).sub('"', block).split("\n")[:-1]
    return np.resize(np.flatnonzero(list(map(bool, lines))) + 1, count), len(lines)

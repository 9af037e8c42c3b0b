"""Parquet, SAS and Stata files, whose columns have types of their own."""

import errno
import glob
import gzip
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa

from rulec.tables.amounts import Mark
from rulec.tables.cells import Cells, Copied, coded_series
from rulec.tables.formats import STATA, Format
from rulec.tables.reading import Reading
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Kind
from rulec_runtime.text import plain_text

_QUOTE = '"'
_BATCH_CELLS = 2**21
_VECTOR_ROWS = 2048  # DuckDB hands rows over in multiples of this
_INTEGERS = [sign + name for sign in ("", "u") for name in ("tinyint", "smallint", "integer", "bigint")]
_NUMBERS = ("float", "double", "decimal", "hugeint", "uhugeint", *_INTEGERS)
_COPIED_AS_TEXT = ("list", "array", "struct", "map", "union")
_TYPED_IN_FRAMES = ("DOUBLE", "FLOAT", "BOOLEAN", "DATE", "TIMESTAMP", "TIMESTAMP_MS", "TIMESTAMP_NS")
_KINDS = {"varchar": Kind.CATEGORY, "blob": Kind.CATEGORY, "boolean": Kind.BOOLEAN}
_KINDS |= dict.fromkeys(_NUMBERS, Kind.NUMBER)
_MICROSECONDS = {"s": "* 1000000", "ms": "* 1000", "us": "", "ns": "// 1000"}


def connect() -> duckdb.DuckDBPyConnection:
    """A database that fetches nothing: without extensions it can open local files only."""
    connection = duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})
    connection.execute("SET enable_progress_bar = false")
    return connection


class ParquetFile:
    _missing: tuple[str, ...] = ()

    def __init__(self, path: Path, reading: Reading) -> None:
        self.path = path
        self.units: Mapping[int, str] = {}
        self.mark = Mark(reading.decimal or ".", given=bool(reading.decimal))
        self.remarks: set[str] = set()
        with self._selected("*") as result:
            self.names = [column[0] for column in result.description]
            self._types = [column[1] for column in result.description]
        in_arrow = self._arrow_types()
        self._durations = {place: stored.unit for place, stored in in_arrow.items() if pa.types.is_duration(stored)}
        self._zones = {place: stored.tz for place, stored in in_arrow.items() if getattr(stored, "tz", None)}
        for position in self._durations:
            self._types[position] = duckdb.dtype("INTERVAL")
        self.kinds: Mapping[int, Kind] = {
            position: _KINDS[stored.id] for position, stored in enumerate(self._types) if stored.id in _KINDS
        }

    def batches(
        self, text: Collection[int], numbers: Collection[int] = (), copied: Collection[int] = ()
    ) -> Iterator[Cells]:
        numeric = [position for position in numbers if self.kinds.get(position) in (Kind.NUMBER, Kind.BOOLEAN)]
        textual = {*text, *set(numbers).difference(numeric)}
        columns = [f"{self._cell(position, as_text=True)} AS t{position}" for position in textual]
        # A decimal goes through its digits, which gives the nearest double; DuckDB's direct cast may not.
        columns += [f"{self._cell(place, self._types[place].id == 'decimal')}::DOUBLE AS n{place}" for place in numeric]
        columns += [
            f"{self._cell(place, self._types[place].id not in _INTEGERS, True)} AS c{place}" for place in copied
        ]
        stored_as = {place: str(kind) for place, kind in enumerate(self._types) if kind.id not in _COPIED_AS_TEXT}
        vectors = max(1, _BATCH_CELLS // (_VECTOR_ROWS * max(len(columns), 8)))
        rows_above = 0
        with self._selected(", ".join(columns) or "1") as result:
            while len(frame := result.fetch_df_chunk(vectors)):
                yield Cells(
                    np.arange(1, len(frame) + 1) + rows_above,
                    {position: coded_series(frame[f"t{position}"], self._missing) for position in textual},
                    {position: frame[f"n{position}"].to_numpy(np.float64) for position in numeric},
                    {position: Copied(frame[f"c{position}"].array, stored_as.get(position)) for position in copied},
                )
                rows_above += len(frame)

    def _cell(self, position: int, as_text: bool, is_copied: bool = False) -> str:
        cell = f"#{position + 1}"
        if position in self._durations:
            cell = f"to_microseconds({cell} {_MICROSECONDS[self._durations[position]]})"
        if position in self._zones and not is_copied:
            cell = _on_the_clock(cell, self._zones[position])
        if self._types[position].id == "blob" and not is_copied:  # Impala and Hive store text so
            return f"coalesce(try(decode({cell})), {cell}::VARCHAR)"
        return cell + "::VARCHAR" * as_text

    def _arrow_types(self) -> dict[int, Any]:
        """Parquet has no type for a duration, and keeps no time zone. Arrow notes both in a schema of its own."""
        if not any(stored.id in ("bigint", "timestamp with time zone") for stored in self._types):
            return {}
        from pyarrow import parquet

        with self.path.open("rb") as file:
            return dict(enumerate(parquet.read_schema(file).types))

    @contextmanager
    def _selected(self, columns: str) -> Iterator[duckdb.DuckDBPyConnection]:
        # An absolute path is never taken for a URL, and an escaped one never for a pattern.
        file = glob.escape(str(self.path.resolve()))
        try:
            with connect() as connection:
                yield connection.execute(f"SELECT {columns} FROM read_parquet(?, hive_partitioning = false)", [file])
        except duckdb.Error as error:
            raise RulecError(f"cannot read {self.path} as Parquet: {str(error).splitlines()[0]}") from None


class StatisticalFile(ParquetFile):
    """A SAS or Stata file, which ReadStat reads whole. Stata's value labels stand for their codes."""

    _missing = ("",)

    def __init__(self, path: Path, reading: Reading, known: Format) -> None:
        import pyreadstat

        settings: dict[str, Any] = {"encoding": None if reading.encoding == Reading.encoding else reading.encoding}
        read: Any = pyreadstat.read_xport if ".xpt" in path.name.lower() else pyreadstat.read_sas7bdat
        if known is STATA:
            read = pyreadstat.read_dta
        try:
            with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
                frame, about = read(file, **settings)
        except Exception as error:  # a damaged file fails in many ways
            if isinstance(error, UnicodeError) or "encoding" in str(error):
                raise RulecError(
                    f"{path} is not in the encoding {reading.encoding}; name its own with --encoding"
                ) from None
            raise RulecError(
                f"cannot read {path} as {known.name}; it may be damaged: {' '.join(str(error).split())}"
            ) from None
        for name, labels in about.variable_value_labels.items():
            codes = frame[name].dropna().unique().tolist()
            frame[name] = frame[name].map({code: labels.get(code, plain_text(code)) for code in codes}).astype(object)
        self._frame = frame.infer_objects()
        super().__init__(path, reading)

    def _arrow_types(self) -> dict[int, Any]:
        return {}

    @contextmanager
    def _selected(self, columns: str) -> Iterator[duckdb.DuckDBPyConnection]:
        with connect() as connection:
            yield connection.register("frame", self._frame).execute(f"SELECT {columns} FROM frame")


def _on_the_clock(cell: str, zone: str) -> str:
    """The time in the column's own zone, whatever this machine's is."""
    if offset := re.fullmatch(r"([-+])(\d\d):(\d\d)", zone):
        return f"(timezone('UTC', {cell}) {offset[1]} to_minutes({int(offset[2]) * 60 + int(offset[3])}))"
    return "timezone('{}', {})".format(zone.replace("'", "''"), cell)


def in_own_type(column: Copied) -> Any:
    """Numbers, booleans and dates for a data frame. Integers have their type already, and decimals stay exact text."""
    if column.stored_as not in _TYPED_IN_FRAMES:
        return column.values
    with connect() as connection:
        connection.register("batch", pd.DataFrame({"copied": column.values}))
        return connection.execute(f"SELECT copied::{column.stored_as} FROM batch").df().iloc[:, 0].array


def write_parquet(batches: Iterable[Mapping[str, Copied]], path: Path) -> None:
    """DuckDB cannot append to a file, so each batch is first a file of its own."""
    with TemporaryDirectory(prefix="rulec-") as folder, connect() as connection:
        parts: list[str] = []
        try:
            for batch in batches:
                parts.append(str(Path(folder, f"{len(parts)}.parquet")))
                values = {f"c{place}": column.values for place, column in enumerate(batch.values())}
                connection.register("batch", pd.DataFrame(values, copy=False))
                casts = [f"::{column.stored_as}" if column.stored_as else "" for column in batch.values()]
                columns = ", ".join(f"{key}{cast} AS {key}" for key, cast in zip(values, casts, strict=True))
                connection.execute(f"COPY (SELECT {columns} FROM batch) TO ? (FORMAT parquet)", parts[-1:])
            if len({name.lower() for name in batch}) < len(batch):
                raise RulecError("two columns of the results differ only by letter case; write CSV, not Parquet")
            columns = ", ".join(f'c{place} AS "{name.replace(_QUOTE, _QUOTE * 2)}"' for place, name in enumerate(batch))
            source = "read_parquet($parts, union_by_name = true, hive_partitioning = false)"
            connection.execute(
                f"COPY (SELECT {columns} FROM {source}) TO $path (FORMAT parquet, USE_TMP_FILE false)",
                {"parts": list(map(glob.escape, parts)), "path": str(path.absolute())},
            )
        except duckdb.Error as error:
            cause = str(error).splitlines()[0].rsplit(": ", 1)[-1].split(_QUOTE)[0]
            raise OSError(errno.EIO, cause, folder if folder in str(error) else None) from None

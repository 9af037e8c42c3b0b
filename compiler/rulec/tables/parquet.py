"""Parquet files, whose columns have types of their own."""

import errno
import glob
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import numpy as np
import pandas as pd

from rulec.tables.cells import Cells, Copied, coded_series
from rulec.tables.database import connect
from rulec.tables.reading import Reading
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Kind

_QUOTE = '"'
_BATCH_CELLS = 2**21
_VECTOR_ROWS = 2048  # DuckDB hands rows over in multiples of this
_INTEGERS = ("tinyint", "smallint", "integer", "bigint", "hugeint")
_NUMBERS = ("float", "double", "decimal", *_INTEGERS, *(f"u{name}" for name in _INTEGERS))
_KINDS = {"varchar": Kind.CATEGORY, "boolean": Kind.BOOLEAN} | dict.fromkeys(_NUMBERS, Kind.NUMBER)


class ParquetFile:
    def __init__(self, path: Path, reading: Reading) -> None:
        self.path, self.decimal, self._missing = path, reading.decimal or ".", reading.missing
        self.remarks: set[str] = set()
        with self._selected("*") as result:
            self.names = [column[0] for column in result.description]
            self._types = [column[1].id for column in result.description]
        self.kinds: Mapping[int, Kind] = {
            position: _KINDS[name] for position, name in enumerate(self._types) if name in _KINDS
        }

    def batches(self, text: Collection[int], numbers: Collection[int] = ()) -> Iterator[Cells]:
        numeric = [position for position in numbers if self.kinds.get(position) is Kind.NUMBER]
        textual = {*text, *set(numbers).difference(numeric)}
        columns = [f"#{position + 1}::VARCHAR AS t{position}" for position in textual]
        columns += [f"{self._exactly(position)}::DOUBLE AS n{position}" for position in numeric]
        vectors = max(1, _BATCH_CELLS // (_VECTOR_ROWS * max(len(columns), 8)))
        rows_above = 0
        with self._selected(", ".join(columns) or "1") as result:
            while len(frame := result.fetch_df_chunk(vectors)):
                yield Cells(
                    np.arange(1, len(frame) + 1) + rows_above,
                    {position: coded_series(frame[f"t{position}"], self._missing) for position in textual},
                    {position: frame[f"n{position}"].to_numpy(np.float64) for position in numeric},
                )
                rows_above += len(frame)

    def _exactly(self, position: int) -> str:
        """A decimal goes through its digits, which gives the nearest double; DuckDB's direct cast may not."""
        return f"#{position + 1}" + ("::VARCHAR" if self._types[position] == "decimal" else "")

    @contextmanager
    def _selected(self, columns: str) -> Iterator[duckdb.DuckDBPyConnection]:
        # An absolute path is never taken for a URL, and an escaped one never for a pattern.
        file = glob.escape(str(self.path.resolve()))
        try:
            with connect() as connection:
                yield connection.execute(f"SELECT {columns} FROM read_parquet(?, hive_partitioning = false)", [file])
        except duckdb.Error as error:
            raise RulecError(f"cannot read {self.path} as Parquet: {str(error).splitlines()[0]}") from None


def write_parquet(batches: Iterable[Mapping[str, Copied]], path: Path) -> None:
    """DuckDB cannot append to a file, so each batch is first a file of its own."""
    with TemporaryDirectory(prefix="rulec-") as folder, connect() as connection:
        parts: list[str] = []
        try:
            for batch in batches:
                parts.append(str(Path(folder, f"{len(parts)}.parquet")))
                values = {f"c{place}": column.values for place, column in enumerate(batch.values())}
                connection.register("batch", pd.DataFrame({k: _unmasked(v) for k, v in values.items()}, copy=False))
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
            raise OSError(errno.EIO, str(error).splitlines()[0].rsplit(": ", 1)[-1]) from None


def _unmasked(values: Any) -> Any:
    return pd.arrays.IntegerArray(values.data, np.ma.getmaskarray(values)) if np.ma.isMaskedArray(values) else values

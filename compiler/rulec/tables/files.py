"""Reading table files. Every command goes through the functions here."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pandas as pd

from rulec.base.names import suggestion
from rulec.tables.frames import as_table, declared_table
from rulec.tables.labels import Labels, as_labels, labels_for
from rulec.tables.reading import Reading
from rulec.tables.table import Table
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Feature, Kind, Target


@dataclass(frozen=True)
class Dataset:
    table: Table
    labels: Labels | None


def read_training(
    path: Path,
    target: str | None,
    reading: Reading,
    *,
    task: str | None = None,
    categorical: Sequence[str] = (),
    ignore: Sequence[str] = (),
) -> Dataset:
    """Read a table whose types are yet to be inferred."""
    frame = _read_frame(path, reading, text=[])
    for name in [*ignore, *([] if target is None else [target])]:
        if name not in frame.columns:
            raise RulecError(f"{path} has no column {name!r}{suggestion(name, frame.columns)}")
    if frame.empty:
        raise RulecError(f"{path} has no rows")
    labels = None
    if target is not None:
        frame = frame[frame[target].notna()]
        labels = as_labels(frame[target], task)
    return Dataset(as_table(frame.drop(columns=[*ignore, *([target] if target else [])]), categorical), labels)


def read_declared(path: Path, features: Sequence[Feature], reading: Reading, target: Target | None = None) -> Dataset:
    """Read the given features as declared. With a `target`, read that too, and only the rows that have it."""
    frame = _read_frame(path, reading, text=[feature.name for feature in features if feature.kind is Kind.CATEGORY])
    if target is None:
        return Dataset(declared_table(frame, features), None)
    if target.name not in frame.columns:
        raise RulecError(f"{path} has no column {target.name!r}{suggestion(target.name, frame.columns)}")
    frame = frame[frame[target.name].notna()]
    return Dataset(declared_table(frame, features), labels_for(target, frame[target.name]))


def stream_declared(
    path: Path, features: Sequence[Feature], reading: Reading, target: Target | None = None
) -> Iterator[Dataset]:
    """As `read_declared`, in batches of rows."""
    yield read_declared(path, features, reading, target)


def column_names(path: Path, reading: Reading) -> list[str]:
    return list(_read_frame(path, reading, text=[]).columns)


def _read_frame(path: Path, reading: Reading, text: list[str]) -> pd.DataFrame:
    if not path.is_file():
        raise RulecError(f"there is no file {path}")
    try:
        with duckdb.connect() as connection:
            if path.suffix == ".parquet":
                return connection.read_parquet(str(path)).df()
            options = {"header": True, "na_values": ["", *reading.missing], "encoding": reading.encoding}
            types = ["BIGINT", "DOUBLE", "VARCHAR"]
            names = connection.read_csv(str(path), **options).columns  # type: ignore[arg-type]
            as_text = {name: "VARCHAR" for name in text if name in names} or None
            return connection.read_csv(
                str(path), auto_type_candidates=types, dtype=as_text, sample_size=-1, **options
            ).df()  # type: ignore[arg-type]
    except duckdb.Error as error:
        raise RulecError(f"cannot read {path}: {str(error).splitlines()[0]}") from None

"""The formats other than CSV that a table may come in, so that one that is not read is named for what it is."""

from pathlib import Path
from typing import NamedTuple


class Format(NamedTuple):
    """`signatures` are the bytes that such a file starts with."""

    name: str
    suffixes: tuple[str, ...]
    signatures: tuple[bytes, ...] = ()


PARQUET = Format("a Parquet file", (".parquet", ".pq"), (b"PAR1\x15",))
WORKBOOK = Format("an xlsx workbook", (".xlsx", ".xlsm"))
SAS = Format("a SAS data set", (".sas7bdat", ".xpt"), (bytes(12) + b"\xc2\xea\x81\x60", b"HEADER RECORD*****"))
STATA = Format("a Stata file", (".dta",), (b"<stata_dta>",))
GZIP = Format("a gzipped file", (".gz",), (b"\x1f\x8b",))
READ = (PARQUET, WORKBOOK, SAS, STATA, GZIP)

_NOT_READ = (
    Format("an old Excel workbook", (".xls",), (b"\xd0\xcf\x11\xe0",)),
    Format("a binary Excel workbook", (".xlsb",)),
    Format("an OpenDocument or Numbers spreadsheet", (".ods", ".numbers")),
    Format("an SPSS file", (".sav", ".zsav", ".por"), (b"$FL2@", b"$FL3@")),
    Format("an R data file", (".rds", ".rda", ".rdata")),
    Format("a JSON file", (".json", ".jsonl", ".ndjson"), (b'{"', b'[{"', b"[\n", b"{\n", b"[\r", b"{\r")),
    Format("an Arrow file", (".feather", ".arrow"), (b"ARROW1\0",)),
    Format("an ORC or Avro file", (".orc", ".avro"), (b"Obj\x01",)),
    Format("an HDF5, MATLAB or NumPy file", (".h5", ".hdf5", ".mat", ".npy", ".npz"), (b"\x89HDF", b"\x93NUMPY")),
    Format("a pickle", (".pkl", ".pickle", ".joblib"), (b"\x80\x04\x95", b"\x80\x05\x95")),
    Format("a database", (".sqlite", ".duckdb", ".mdb", ".accdb", ".dbf"), (b"SQLite format 3\0",)),
    Format("an ARFF file", (".arff",)),
    Format("an XML, HTML or PDF document", (".xml", ".html", ".htm", ".pdf"), (b"<?xml", b"<html", b"%PDF-")),
    Format("a zip archive, or a workbook by another name", (".zip",), (b"PK\x03\x04",)),
    Format("an archive", (".bz2", ".xz", ".zst", ".7z", ".tar", ".tgz"), (b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")),
)


def format_named(path: Path) -> Format | None:
    """None for CSV and TSV, gzipped or not."""
    name = path.name.lower().removesuffix(".gz")
    return next((known for known in (*READ, *_NOT_READ) if name.endswith(known.suffixes)), None)


def format_signed(path: Path) -> Format | None:
    with path.open("rb") as file:
        start = file.read(32)
    return next((known for known in (*READ, *_NOT_READ) if start.startswith(known.signatures)), None)

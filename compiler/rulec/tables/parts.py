"""From a path to the files that it stands for, each opened by its format."""

import glob
from collections.abc import Collection
from pathlib import Path

from rulec.tables.cells import TableFile
from rulec.tables.delimited import DelimitedFile
from rulec.tables.formats import GZIP, PARQUET, READ, SAS, STATA, WORKBOOK, format_named, format_signed
from rulec.tables.parquet import ParquetFile, StatisticalFile
from rulec.tables.reading import Reading
from rulec_runtime.errors import RulecError

_PARTS = (".csv", ".tsv", ".gz", *PARQUET.suffixes, *WORKBOOK.suffixes)


def part_paths(path: Path) -> list[Path]:
    """A file itself, the tables in a folder, or the files that match a pattern, in the order of their names."""
    if path.is_file():
        return [path]
    if path.is_dir():
        # Spark and Excel leave files such as _SUCCESS, .part-0.crc and ~$book.xlsx beside the tables.
        found = [part for part in path.iterdir() if part.suffix.lower() in _PARTS and part.name[0] not in "._~"]
        problem = f"the folder {path} holds no CSV, TSV, Parquet or xlsx file"
        if not found and any(path.iterdir()):
            problem += f"; for other files, or those of its subfolders, give a pattern such as '{path}/**/*.parquet'"
    elif path.exists():
        raise RulecError(f"{path} is not a regular file; save the table to a file first")
    else:
        found = [Path(match) for match in glob.glob(str(path), recursive=True)]  # noqa: PTH207 (Path.glob needs a base)
        problem = f"no file matches {path}" if glob.escape(str(path)) != str(path) else f"there is no file {path}"
    if parts := sorted(part for part in found if not part.is_dir()):
        return parts
    raise RulecError(problem)


def open_part(path: Path, reading: Reading, wanted: Collection[str] = ()) -> TableFile:
    """The `wanted` names help to tell the header from the rows above it."""
    if not path.stat().st_size:
        raise RulecError(f"{path} is empty")
    named = format_named(path)
    known = named or format_signed(path)
    if known is PARQUET:
        return ParquetFile(path, reading)
    if named is SAS or named is STATA:  # pandas tells the kinds of SAS apart by the name
        return StatisticalFile(path, reading, named)
    if known is WORKBOOK:
        from rulec.tables.workbook import WorkbookFile  # openpyxl is slow to load

        return WorkbookFile(path, reading, wanted)
    if known is None or (known is GZIP and path.suffix.lower() == ".gz"):
        return DelimitedFile(path, reading, wanted)
    if known in READ:
        raise RulecError(f"{path} is {known.name}; give it as a file whose name ends in {' or '.join(known.suffixes)}")
    raise RulecError(f"cannot read {path}, {known.name}; save it as CSV, TSV (either may be gzipped), Parquet or xlsx")

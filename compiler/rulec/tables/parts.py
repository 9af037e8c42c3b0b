"""From a path to the files that it stands for, each opened by its format."""

import glob
from collections.abc import Collection, Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from rulec.tables.cells import TableFile
from rulec.tables.delimited import DelimitedFile
from rulec.tables.formats import GZIP, PARQUET, READ, SAS, STATA, WORKBOOK, format_named, format_signed
from rulec.tables.header import listed
from rulec.tables.reading import Reading
from rulec_runtime.errors import RulecError

_TABLES = (".csv", ".tsv", ".gz", *PARQUET.suffixes, *WORKBOOK.suffixes, *SAS.suffixes, *STATA.suffixes)
_PERHAPS_TABLES = ("", ".txt", ".dat", ".tab", ".psv", ".xls", ".xlsb", ".ods", ".sav", ".jsonl", ".feather", ".orc")
_NOT_DATA = (".", "_", "~", "readme", "licen")  # Spark and Excel leave _SUCCESS, .part-0.crc and ~$book.xlsx


def part_paths(path: Path) -> list[Path]:
    """A file itself, the tables in a folder, or the files that match a pattern, in the order of their names."""
    if path.is_file():
        return [path]
    if path.is_dir():
        found = _tables_in(path)
        problem = f"the folder {path} holds no CSV, TSV, Parquet, xlsx, SAS or Stata file"
    elif path.exists():
        raise RulecError(f"{path} is not a regular file; save the table to a file first")
    else:
        found = [Path(match) for match in glob.glob(str(path), recursive=True)]  # noqa: PTH207 (Path.glob needs a base)
        problem = f"no file matches {path}" if glob.escape(str(path)) != str(path) else f"there is no file {path}"
    if parts := sorted(part for part in found if not part.is_dir()):
        return parts
    raise RulecError(problem)


def would_be_read(written: Path, source: Path) -> bool:
    """Whether a new file would be taken for data the next time that a folder or a pattern is read."""
    written = written.resolve()
    if source.is_dir():
        return written.is_relative_to(source.resolve()) and _may_be_a_table(written.relative_to(source.resolve()))
    pattern = str(source.resolve())
    matches = fnmatchcase(str(written), pattern.replace("**/", "*")) if "**" in pattern else written.match(pattern)
    return not source.exists() and matches


def _may_be_a_table(relative: Path) -> bool:
    is_hidden = any(part.lower().startswith(_NOT_DATA) for part in relative.parts)
    return not is_hidden and relative.suffix.lower() in _TABLES + _PERHAPS_TABLES


def _tables_in(folder: Path) -> list[Path]:
    """A subfolder may hold further rows or old copies, and a text file rows or notes. Only the user knows."""
    found = sorted(part for part in folder.rglob("*") if _may_be_a_table(part.relative_to(folder)) and part.is_file())
    if doubtful := [part for part in found if part.parent != folder or part.suffix.lower() not in _TABLES]:
        names = listed([str(part.relative_to(folder)) for part in doubtful], 4)
        raise RulecError(
            f"the folder {folder} holds {names}, which may or may not be part of the table; say which files are "
            f"with a pattern, such as '{folder}/*.csv', or '{folder}/**/*' for all of them and those of subfolders"
        )
    return found


def open_parts(path: Path, reading: Reading, wanted: Collection[str] = ()) -> Iterator[TableFile]:
    """Each file in turn and, of a workbook, each sheet that is asked for."""
    for part in part_paths(path):
        yield (file := open_part(part, reading, wanted))
        for sheet in getattr(file, "further_sheets", ()):
            yield open_part(part, replace(reading, sheet=sheet), wanted)


def open_part(path: Path, reading: Reading, wanted: Collection[str] = ()) -> TableFile:
    """The `wanted` names help to tell the header from the rows above it."""
    if not path.stat().st_size:
        raise RulecError(f"{path} is empty")
    named = format_named(path)
    known = named or format_signed(path)
    if known is PARQUET or named in (SAS, STATA):  # the kinds of SAS are told apart by the name
        from rulec.tables.parquet import ParquetFile, StatisticalFile  # DuckDB is slow to load

        return StatisticalFile(path, reading, named) if named and known is not PARQUET else ParquetFile(path, reading)
    if known is WORKBOOK:
        from rulec.tables.workbook import WorkbookFile  # openpyxl is slow to load

        return WorkbookFile(path, reading, wanted)
    if known is None or (known is GZIP and path.suffix.lower() == ".gz"):
        return DelimitedFile(path, reading, wanted)
    if known in READ:
        raise RulecError(f"{path} is {known.name}; give it as a file whose name ends in {' or '.join(known.suffixes)}")
    raise RulecError(f"cannot read {path}, {known.name}; save it as CSV, TSV (either may be gzipped), Parquet or xlsx")

"""How each engine must be spoken to, so that it compares doubles and text exactly. docs/targets.md has the reasons."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

from rulec.targets.spelling import is_short_exact_decimal
from rulec_runtime.branches import MAX_NESTING
from rulec_runtime.ir import Kind

# Text that no SQL mode, client encoding or template engine such as dbt's can read in another way.
_INERT = re.compile(r"[ !#-&(-\[\]-z|}~]*(?<!\$)")
_TEMPLATE_OPENING = re.compile(r"(?<=\{)(?=[{%#])")


@dataclass(frozen=True)
class Dialect:
    title: str
    quote: str
    read: dict[Kind, str]  # how a column of each kind is made comparable; {} is the column
    number: Callable[[float], str]
    member: Callable[[str], str]  # text to compare with
    text: Callable[[str], str]  # text to return
    nan: str | None = None  # where NaN is a value of its own, equal to itself and above every number
    booleans: tuple[str, str] = ("FALSE", "TRUE")
    ballots: tuple[str, str] = ("0", "1")  # what a rule of a vote adds to its count
    greatest: str = "GREATEST"
    least: str = "LEAST"
    double: str = "DOUBLE"
    single: str | None = "REAL"
    adds_singles: bool = True  # whether single + single is rounded to a single
    fence: str = ""  # keeps the planner from copying a stage's expressions into each place that uses them
    exclude: str | None = None  # the keyword that drops working columns from *
    nesting: int = MAX_NESTING
    most_stages: int = 1_000
    names_ignore_case: bool = True
    name_flaw: Callable[[str], str | None] = lambda _: None


def _with_exponent(value: float) -> str:
    """Without an exponent, a literal is a DECIMAL."""
    text = repr(value)
    return text if "e" in text else text.removesuffix(".0") + "e0"


def _sqlite_number(value: float) -> str:
    """SQLite misreads some shortest decimals, and at extreme sizes even 17 digits."""
    if is_short_exact_decimal(value):
        return repr(value)
    if 1e-80 < abs(value) < 1e100:
        return f"{value:.16e}"
    fraction, exponent = math.frexp(value)
    steps, rest = divmod(abs(exponent - 53), 62)
    powers = "".join(f" {'*' if exponent > 53 else '/'} {2**power}" for power in [rest, *[62] * steps])
    return f"(CAST({int(fraction * 2**53)} AS REAL){powers})"


def _standard_string(text: str) -> str:
    # A command-line client may drop the carriage return of a line ending, even inside a literal.
    pieces = [_quoted(piece) for piece in re.split(r"(?<=\r)(?=\n)|" + _TEMPLATE_OPENING.pattern, text)]
    return pieces[0] if len(pieces) == 1 else f"({' || '.join(pieces)})"


def _postgres_string(text: str) -> str:
    """An E'' string means the same whatever standard_conforming_strings says."""
    if "\\" not in text and text.isprintable() and not _TEMPLATE_OPENING.search(text):
        return _quoted(text)
    return "E'" + "".join(c if c.isprintable() and c not in "\\'{" else f"\\U{ord(c):08x}" for c in text) + "'"


def _bytes_string(text: str) -> str:
    return _quoted(text) if _INERT.fullmatch(text) else f"X'{text.encode().hex().upper()}'"


def _spark_string(text: str) -> str:
    return _quoted(text) if _INERT.fullmatch(text) else f"CAST({_bytes_string(text)} AS STRING)"


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _mysql_name_flaw(name: str) -> str | None:
    if len(name) > 64:
        return "is longer than 64 characters"
    if name[-1] in " \t\n\r\v\f" or name[0] <= " " or name[0] == "\x7f":
        return "starts or ends with a blank"
    return "has a character outside the Basic Multilingual Plane" if max(name) > "\uffff" else None


def _reading(number: str, text: str, boolean: str) -> dict[Kind, str]:
    return {Kind.NUMBER: number, Kind.INTEGER: number, Kind.CATEGORY: text, Kind.BOOLEAN: boolean}


DIALECTS = {
    "sqlite": Dialect(
        title="SQLite",
        quote="`",  # in double quotes, an unknown name silently becomes a string
        read=_reading(
            "CAST(NULLIF({}, '') AS REAL)", "CAST({} AS TEXT) COLLATE BINARY", "CAST(NULLIF({}, '') AS REAL)"
        ),
        number=_sqlite_number,
        member=_standard_string,
        text=_standard_string,
        booleans=("0", "1"),
        greatest="max",
        least="min",
        double="REAL",
        single=None,
        fence="LIMIT -1 OFFSET 0",
        nesting=7,
    ),
    "duckdb": Dialect(
        title="DuckDB",
        quote='"',
        read=_reading("{}::DOUBLE", '{}::VARCHAR COLLATE "binary"', "{}::INTEGER"),
        number=_with_exponent,
        member=_standard_string,
        text=_standard_string,
        nan="'NaN'::DOUBLE",
        exclude="EXCLUDE",
    ),
    "postgres": Dialect(
        title="PostgreSQL",
        quote='"',
        read=_reading("{}::float8", '{}::text COLLATE "C"', "{}::integer"),
        number=lambda value: f"{repr(value).removesuffix('.0')}::float8",
        member=_postgres_string,
        text=_postgres_string,
        nan="'NaN'::float8",
        double="float8",
        fence="OFFSET 0",
        names_ignore_case=False,
        name_flaw=lambda name: "is longer than 63 bytes" if len(name.encode()) > 63 else None,
    ),
    "mysql": Dialect(
        title="MySQL and MariaDB",
        quote="`",
        read=_reading("CAST({} AS DOUBLE)", "CAST(CONVERT({} USING utf8mb4) AS BINARY)", "CAST({} AS SIGNED)"),
        number=_with_exponent,
        member=_bytes_string,
        text=lambda text: f"_utf8mb4 {_bytes_string(text)}",
        single="FLOAT",
        adds_singles=False,
        fence="LIMIT 18446744073709551615",
        most_stages=60,
        name_flaw=_mysql_name_flaw,
    ),
    "spark": Dialect(
        title="Spark SQL",
        quote="`",
        # By way of bytes, a column loses its collation in every version.
        read=_reading("CAST({} AS DOUBLE)", "CAST(CAST({} AS BINARY) AS STRING)", "CAST({} AS INT)"),
        number=_with_exponent,
        member=_spark_string,
        text=_spark_string,
        nan="CAST('NaN' AS DOUBLE)",
        ballots=("0e0", "1e0"),  # it would flatten a bracketed sum of integers into one chain, too deep for its stack
        single="FLOAT",
        name_flaw=lambda name: "holds '${', which Spark replaces even in backticks" if "${" in name else None,
    ),
}

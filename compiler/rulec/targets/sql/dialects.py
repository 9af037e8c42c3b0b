"""How each engine must be spoken to, so that it compares doubles and text exactly. docs/sql.md has the reasons."""

import re
import sys

from rulec.targets.sql import literals
from rulec.targets.sql.dialect import Cascade, Dialect, Join, Lateral, Nan, Sorting
from rulec_runtime.ir import Kind

# Any cell of SQLite's may hold text, and a cast makes 0 of a word. A bad JSON path is the one way to raise an error.
_SQLITE_NUMBER = """CASE WHEN {0} = CAST({0} AS NUMERIC) THEN CAST({0} AS REAL)
        WHEN {0} GLOB '*[0-9]*' THEN json_extract('[]', 'not a number: ' || {0})
        WHEN lower(trim({0})) IN ('inf', '+inf', 'infinity', '+infinity') THEN 9e999
        WHEN lower(trim({0})) IN ('-inf', '-infinity') THEN -9e999 END"""
_SQLITE_BOOLEAN = """CASE WHEN {0} = CAST({0} AS NUMERIC) THEN CAST({0} AS REAL)
        WHEN lower(trim({0})) IN ('true', 't', 'yes', 'y') THEN 1
        WHEN lower(trim({0})) IN ('false', 'f', 'no', 'n') THEN 0 END"""

# A cast makes 0 of 'NA', and 1 of '1,200'. Here the first is missing, and the second overflows, which is an error.
_MYSQL_NUMBER = """IF(CHARSET({0}) = 'binary' OR {0} REGEXP '^ *[-+]?[0-9]*[.]?[0-9]+[.]?([eE][-+]?[0-9]+)? *$',
        CAST({0} AS DOUBLE), EXP(IF({0} REGEXP '[0-9]', 999 + LENGTH('text that is not a number'), NULL)))"""
# A cast makes 0 of 'Y', and 1 of the 'N' of an ENUM. The words alternate, so those for true have the odd places.
_MYSQL_BOOLEAN = """IF(CHARSET({0}) = 'binary', CAST({0} AS SIGNED),
        NULLIF(FIND_IN_SET(TRIM(CONVERT({0} USING utf8mb4)), 'true,false,t,f,yes,no,y,n,1,0,1.0,0.0'), 0) MOD 2)"""

# These engines would guess at text such as 03/04/2020, or make NULL of it. Here it stops the query.
_SQLITE_DATE = """CASE WHEN date(substr({0}, 1, 10), '+0 days') = substr({0}, 1, 10) THEN substr({0}, 1, 16)
        WHEN {0} GLOB '*[0-9]*' THEN json_extract('[]', 'not a date such as 2024-01-31: ' || {0}) END"""
_POSTGRES_DATE = """CASE WHEN pg_typeof({0}) <> ALL (ARRAY['text', 'varchar', 'bpchar']::regtype[])
        OR {0}::text ~ '^[0-9][0-9][0-9][0-9]-' THEN {0}::TYPE
        ELSE ('not a date such as 2024-01-31: ' || {0})::TYPE END"""
_MYSQL_DATE = """CAST(IF({0} REGEXP '^[0-9][0-9][0-9][0-9]-', LEFT({0}, 19),
        EXP(IF({0} REGEXP '[0-9]', 999 + LENGTH('text that is not a date'), NULL))) AS TYPE)"""

_MOST_COUNTED = 20  # sorting makes a usual card 1.5 to 4 times as slow, but counting grows with the square
_TRINO_LATERAL = Lateral("CROSS JOIN LATERAL (SELECT", ") AS {}")
_SQLSERVER_LATERAL = Lateral("CROSS APPLY (SELECT TOP (1)", ") AS {}")


def _reading(
    number: str, text: str, boolean: str, timestamp: str = "TIMESTAMP", dates: str = "CAST({0} AS TYPE)"
) -> dict[Kind, str]:
    """In `dates`, TYPE stands for DATE, or for the engine's type of a `timestamp` without a zone."""
    return {
        Kind.NUMBER: number,
        Kind.INTEGER: number,
        Kind.CATEGORY: text,
        Kind.BOOLEAN: boolean,
        Kind.DATE: dates.replace("TYPE", "DATE"),
        Kind.TIMESTAMP: dates.replace("TYPE", timestamp),
    }


def _largest_nan(literal: str) -> Nan:
    return Nan(literal, f"{{}} = {literal}", f"{{}} <> {literal}", "largest")


def _longer(name: str, most: int) -> str | None:
    return f"is longer than {most} characters" if len(name) > most else None


def _mysql_name_flaw(name: str) -> str | None:
    if name[-1] in " \t\n\r\v\f" or name[0] <= " " or name[0] == "\x7f":
        return "starts or ends with a blank"
    return "has a character outside the Basic Multilingual Plane" if max(name) > "\uffff" else _longer(name, 64)


def _bigquery_name_flaw(name: str) -> str | None:
    found = re.search(r"""[!"$()*,./;?@\[\\\]^`{}~\x00-\x1f]""", name)
    return f"holds {found[0]!r}" if found else _longer(name, 300)


def _sqlserver_name_flaw(name: str) -> str | None:
    if name.endswith(" ") or not name.isprintable() or "$(" in name:
        return "ends with a blank, or holds a control character or '$('"
    return _longer(name, 128)


DIALECTS = {
    "sqlite": Dialect(
        title="SQLite",
        has_been_run=True,
        quote=literals.between("`"),  # in double quotes, an unknown name silently becomes a string
        read=_reading(_SQLITE_NUMBER, "CAST({} AS TEXT) COLLATE BINARY", _SQLITE_BOOLEAN, dates=_SQLITE_DATE),
        number=literals.sqlite_number,
        double="REAL",
        varchar="TEXT",
        booleans=("0", "1"),
        infinities=("-9e999", "9e999"),
        rounding="loop",
        operators={
            "min": "min({}, {})",
            "max": "max({}, {})",
            "year": "strftime('%Y', {})",
            "month": "strftime('%m', {})",
            "day": "strftime('%d', {})",
            "hour": "strftime('%H', {})",
            "day_number": "julianday(date({})) - 2440587.5",
        },
        one_if="({})",
        decision=Join(),
        stages=Cascade(
            fence="-- Adds no row. It has this stage worked out once, and still lets a filter reach the table.\n"
            "UNION ALL SELECT DISTINCT t.*, {nulls}\nFROM {table} AS t WHERE 0"
        ),
        constants="values",
        reads_once=True,
        nesting=7,
    ),
    "duckdb": Dialect(
        title="DuckDB",
        has_been_run=True,
        quote=literals.between('"'),
        read=_reading("{}::DOUBLE", '{}::VARCHAR COLLATE "binary"', "{}::INTEGER"),
        # It settles tests, even isnan, from a Parquet file's least and greatest values, which often leave NaN out.
        nan=Nan(
            "'NaN'::DOUBLE",
            "(isfinite({0}) = isinf({0}))",
            "(isfinite({0}) <> isinf({0}))",
            "unsure",
            "WHEN isfinite({0}) THEN {0}\n    WHEN isinf({0}) THEN {0}",
        ),
        infinities=("'-Infinity'::DOUBLE", "'Infinity'::DOUBLE"),
        sorting=Sorting("(-({}), {}, {})", "list_sort([{}])", "{}[{}][3]", above=_MOST_COUNTED),
        one_if="({})::INTEGER",
        decision=Cascade(exclude="EXCLUDE"),
        stages=Cascade(exclude="EXCLUDE"),
        array=("[", "][{}]"),
        records=True,
        shares_tests=True,
        column_per_list=True,  # or planning is quadratic in the number of lists
    ),
    "postgres": Dialect(
        title="PostgreSQL",
        has_been_run=True,
        quote=literals.between('"'),
        name_flaw=lambda name: "is longer than 63 bytes" if len(name.encode()) > 63 else None,
        names_ignore_case=False,
        read=_reading("{}::float8", '{}::text COLLATE "C"', "{}::integer", dates=_POSTGRES_DATE),
        number=lambda value: f"{repr(value).removesuffix('.0')}::float8",
        text=literals.postgres_string,
        double="float8",
        varchar="text",
        nan=_largest_nan("'NaN'::float8"),
        infinities=("'-Infinity'::float8", "'Infinity'::float8"),
        # The usual fence, OFFSET 0, keeps filters from the table or, in a lateral join, rules out parallel workers.
        decision=Join(Lateral("LEFT JOIN LATERAL (SELECT", ") AS {} ON TRUE")),
        stages=Cascade(fenced="unnest(ARRAY[{}])"),
        array=("(ARRAY[", "])[{}]"),
        sorting=Sorting(  # as JSON, since the fence would unnest an array
            "({}, {}, {})",
            "(SELECT jsonb_agg(label ORDER BY value DESC, place) FROM (VALUES{}) AS v (value, place, label))",
            "({} ->> ({} - 1))",
            above=_MOST_COUNTED,
        ),
        one_if="({})::int",
    ),
    "mysql": Dialect(
        title="MySQL and MariaDB",
        has_been_run=True,
        quote=literals.between("`"),
        name_flaw=_mysql_name_flaw,
        read=_reading(
            _MYSQL_NUMBER, "CAST(CONVERT({} USING utf8mb4) AS BINARY)", _MYSQL_BOOLEAN, "DATETIME", _MYSQL_DATE
        ),
        operators={"day_number": "DATEDIFF({}, '1970-01-01')"},
        member=literals.bytes_string,
        text=lambda text: f"_utf8mb4 {literals.bytes_string(text)}",
        varchar="CHAR CHARACTER SET utf8mb4",
        boolean="SIGNED",
        single="FLOAT",
        rounding="cast",
        one_if="({})",
        decision=Join(),
        stages=Cascade(fence="HAVING TRUE -- has this stage worked out once, and still lets a filter reach the table"),
        constants="union",
        sealed_score="(SELECT {0} FROM DUAL WHERE {0} IS NOT NULL)",  # or a long sum overruns the stack
        most_stages=60,
    ),
    "spark": Dialect(
        title="Spark SQL",
        has_been_run=True,
        quote=literals.between("`"),
        name_flaw=lambda name: "holds '${', which Spark replaces even in backticks" if "${" in name else None,
        # By way of bytes, a column loses its collation in every version.
        read=_reading("CAST({} AS DOUBLE)", "CAST(CAST({} AS BINARY) AS STRING)", "CAST({} AS INT)", "TIMESTAMP_NTZ"),
        operators={"day_number": "datediff({}, DATE '1970-01-01')"},
        text=literals.spark_string,
        varchar="STRING",
        nan=_largest_nan("CAST('NaN' AS DOUBLE)"),
        infinities=("CAST('-Infinity' AS DOUBLE)", "CAST('Infinity' AS DOUBLE)"),
        single="FLOAT",
        ballots=("0e0", "1e0"),  # it would flatten a bracketed sum of integers into one chain, too deep for its stack
        decision=Lateral("LATERAL VIEW inline(array(struct(", "))) {}"),
        array=("element_at(array(", "), {})"),
        sorting=Sorting(
            "struct(-({}) AS value, {} AS place, {} AS label)", "array_sort(array({}))", "element_at({}, {}).label"
        ),
    ),
    "trino": Dialect(
        title="Trino",
        has_been_run=True,
        quote=literals.between('"'),
        read=_reading("CAST({} AS DOUBLE)", "CAST({} AS VARCHAR)", "CAST({} AS INTEGER)"),
        operators={"day_number": "date_diff('day', DATE '1970-01-01', CAST({} AS DATE))"},
        nan=Nan("nan()", "is_nan({})", "NOT is_nan({})", "none"),
        infinities=("CAST('-Infinity' AS DOUBLE)", "CAST('Infinity' AS DOUBLE)"),
        sorting=Sorting("ROW(-({}), {}, {})", "array_sort(ARRAY[{}])", "{}[{}][3]"),
        decision=_TRINO_LATERAL,
        stages=_TRINO_LATERAL,
        sealed_list="IF({0} IS NULL, nan(), {0})",  # a column that is used twice is not inlined
        column_per_list=True,  # each column becomes one Java method, which holds 64 KB
        most_tests=400,
        most_characters=1_000_000,
    ),
    "snowflake": Dialect(
        title="Snowflake",
        has_been_run=False,
        quote=literals.snowflake_name,
        name_flaw=lambda name: _longer(name, 255),
        read=_reading("{}::DOUBLE", "COLLATE({}::VARCHAR, 'utf8')", "{}::INTEGER", "TIMESTAMP_NTZ"),
        operators={"day_number": "DATEDIFF(day, '1970-01-01'::DATE, {})"},
        number=lambda value: f"'{repr(value).removesuffix('.0')}'::DOUBLE",  # 2.45e0 may be a fixed-point NUMBER
        text=literals.backslash_string,
        nan=_largest_nan("'NaN'::DOUBLE"),
        infinities=("'-inf'::DOUBLE", "'inf'::DOUBLE"),
        rounding=None,
        decision=Cascade(exclude="EXCLUDE"),
        stages=Cascade(exclude="EXCLUDE"),
        constants="union",
        most_characters=1_000_000,
        size_limit="advises at most about {:,}, as it cannot retry a longer one",
    ),
    "bigquery": Dialect(
        title="BigQuery",
        has_been_run=True,
        quote=literals.between("`"),
        name_flaw=_bigquery_name_flaw,
        read=_reading("CAST({} AS FLOAT64)", "COLLATE(CAST({} AS STRING), '')", "CAST({} AS INT64)", "DATETIME"),
        operators={"day_number": "UNIX_DATE(CAST({} AS DATE))"},
        text=literals.backslash_string,
        double="FLOAT64",
        varchar="STRING",
        boolean="BOOL",
        nan=Nan("CAST('NaN' AS FLOAT64)", "IS_NAN({})", "NOT IS_NAN({})", "none"),
        infinities=("CAST('-Infinity' AS FLOAT64)", "CAST('Infinity' AS FLOAT64)"),
        rounding=None,
        decision=Cascade(exclude="EXCEPT"),
        stages=Cascade(exclude="EXCEPT"),
        constants="structs",
        read_flag="CAST(REPLACE(REPLACE(CAST({} AS STRING), 'true', '1'), 'false', '0') AS FLOAT64)",
        sorting=Sorting(
            "STRUCT({} AS value, {} AS place, {} AS label)",
            "ARRAY(SELECT AS STRUCT label FROM UNNEST([{}]) ORDER BY value DESC, place)",
            "{}[ORDINAL({})].label",
        ),
        most_characters=1_000_000,
        most_view_characters=256_000,
        size_limit="takes about {:,} in this form",
    ),
    "sqlserver": Dialect(
        title="SQL Server 2022",
        has_been_run=False,
        quote=literals.between("[", "]"),
        name_flaw=_sqlserver_name_flaw,
        # Every collation ignores trailing spaces, so both sides of a comparison get a last character that is none.
        read=_reading(
            "CAST({} AS FLOAT)",
            "(CAST({} AS NVARCHAR(MAX)) + N'|') COLLATE Latin1_General_100_BIN2",
            "CAST({} AS INT)",
            "DATETIME2",
        ),
        operators={
            "day_number": "DATEDIFF(day, CAST('19700101' AS DATE), {})",
            **{part: f"DATEPART({part}, {{}})" for part in ("year", "month", "day", "hour")},
        },
        member=lambda text: literals.national_string(text + "|"),
        text=literals.national_string,
        double="FLOAT",
        varchar="NVARCHAR(MAX)",
        boolean="BIT",
        booleans=("CAST(0 AS BIT)", "CAST(1 AS BIT)"),
        smallest=sys.float_info.min,
        rounding="cast",
        decision=_SQLSERVER_LATERAL,
        stages=_SQLSERVER_LATERAL,
        nesting=7,  # it nests CASE 10 deep, and a test may hold one
        most_words=65_535,
        freezes_views=True,
        dbt_needs_ascii=True,
    ),
}

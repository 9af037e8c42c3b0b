"""Generated SQL on tables as users have them: other column types, schemas, views and sessions."""

import sqlite3
from contextlib import closing

import duckdb
import pytest

import rulec
from tests.engines import each_of, every_dialect
from tests.samples import CARD, rules

TYPED = rulec.parse(
    rules(
        'single: if f <= 0.1 then "a"',
        'big: if i > 9007199254740992 then "a"',
        'money: if d >= 0.3 then "a"',
        'flag: if b in {true} then "a"',
        'code: if k in {7} then "a"',
        'text: if c in {"rent"} then "a"',
        features="feature f number\nfeature i number\nfeature d number\nfeature b boolean\n"
        "feature k integer category\nfeature c category",
    )
)
COLUMN_TYPES = {
    "sqlite": "f REAL, i INTEGER, d NUMERIC, b BOOLEAN, k INTEGER, c TEXT COLLATE NOCASE",
    "duckdb": "f FLOAT, i BIGINT, d DECIMAL(18,16), b BOOLEAN, k SMALLINT, c VARCHAR COLLATE NOCASE",
    "postgres": "f REAL, i BIGINT, d NUMERIC, b BOOLEAN, k SMALLINT, c citext",
    "mysql": "f FLOAT, i BIGINT, d DECIMAL(18,16), b BOOLEAN, k SMALLINT, c VARCHAR(9) CHARACTER SET latin1",
    "spark": "f FLOAT, i BIGINT, d DECIMAL(18,16), b BOOLEAN, k SMALLINT, c STRING COLLATE UTF8_LCASE",
}
# As a double, the float32 nearest 0.1 is above 0.1, and 2^53 + 1 is 2^53.
TYPED_ROWS = [
    ("0.10000000149011612, 9007199254740993, 0.29, FALSE, 6, 'RENT'", "default"),
    ("0.09, 0, 0, FALSE, 0, 'x'", "single"),
    ("1, 9007199254740994, 0, FALSE, 0, 'x'", "big"),
    ("1, 0, 0.3, FALSE, 0, 'x'", "money"),
    ("1, 0, 0, TRUE, 0, 'x'", "flag"),
    ("1, 0, 0, NULL, 7, 'x'", "code"),
    ("NULL, NULL, NULL, NULL, NULL, 'rent'", "text"),
    ("NULL, NULL, NULL, NULL, NULL, 'rent '", "default"),
]
SIMPLE = rulec.parse(rules('r1: if x <= 1 then "a"'))


@pytest.fixture
def execute(engines, target, tmp_path):
    """Runs a statement in a schema `s` of the engine, and gives the names and rows of its result."""

    def with_cursor(cursor):
        def run(sql):
            cursor.execute(sql)
            return (
                ([own[0] for own in cursor.description], list(map(tuple, cursor.fetchall())))
                if cursor.description
                else None
            )

        return run

    def in_spark(sql):
        result = engines["spark"].session.sql(sql)
        return result.columns, list(map(tuple, result.collect()))

    if target in ("sqlite", "duckdb"):
        with closing(sqlite3.connect(":memory:") if target == "sqlite" else duckdb.connect()) as connection:
            connection.execute("ATTACH ':memory:' AS s" if target == "sqlite" else "CREATE SCHEMA s")
            yield with_cursor(connection.cursor())
        return
    run = in_spark if target == "spark" else with_cursor(engines[target].connection.cursor())
    run("CREATE SCHEMA s")
    yield run
    run("DROP SCHEMA s" + (" CASCADE" if target != "mysql" else ""))


def create(execute, target, columns, *rows):
    execute(f"CREATE TABLE s.loans ({columns})" + (" USING parquet" if target == "spark" else ""))
    execute(f"INSERT INTO s.loans VALUES {', '.join(f'({row})' for row in rows)}")


@every_dialect
def test_integer_float32_decimal_boolean_and_case_insensitive_columns(execute, target):
    if target == "postgres":
        execute("CREATE EXTENSION IF NOT EXISTS citext")
    create(
        execute, target, f"n INTEGER, {COLUMN_TYPES[target]}", *(f"{n}, {row}" for n, (row, _) in enumerate(TYPED_ROWS))
    )
    names, found = execute(rulec.compile(TYPED, target, table="s.loans", keep=["n"]))
    assert names == ["n", "prediction", "rule_id"]
    assert [row[2] for row in sorted(found)] == [rule for _, rule in TYPED_ROWS]


@every_dialect
def test_a_view_gives_the_tables_columns_and_then_the_answers(execute, target):
    create(execute, target, "id INTEGER, x INTEGER", "7, 1")
    execute(rulec.compile(SIMPLE, target, table="s.loans", form="view", name="s.scored").rstrip().rstrip(";"))
    assert execute("SELECT * FROM s.scored") == (["id", "x", "prediction", "rule_id"], [(7, 1, "a", "r1")])


@every_dialect
def test_input_columns_named_like_the_outputs(execute, target):
    create(execute, target, "prediction INTEGER, rule_id INTEGER, x INTEGER", "5, 6, 1")
    assert execute(rulec.compile(SIMPLE, target, table="s.loans"))[1] == [(5, 6, 1, "a", "r1")]
    kept = execute(rulec.compile(SIMPLE, target, table="s.loans", keep=["rule_id"]))
    assert kept == (["rule_id", "model_prediction", "model_rule_id"], [(6, "a", "r1")])
    tested = rulec.parse(rules('r1: if prediction > 4 then "a"', features="feature prediction number"))
    names, found = execute(rulec.compile(tested, target, table="s.loans"))
    assert (names[3:], found) == (["model_prediction", "model_rule_id"], [(5, 6, 1, "a", "r1")])


@every_dialect
def test_an_absent_column_is_an_error(execute, target):
    create(execute, target, "other INTEGER", "1")
    with pytest.raises(Exception, match="x"):
        execute(rulec.compile(SIMPLE, target, table="s.loans"))


@each_of(["sqlite"])
def test_sqlite_takes_an_empty_cell_as_missing_and_text_as_its_number(execute, target):
    create(execute, target, "x TEXT", "''", "'10'", "'0.5'")
    assert [row[1] for row in execute(rulec.compile(SIMPLE, target, table="s.loans"))[1]] == ["b", "b", "a"]


@each_of(["postgres", "mysql", "spark"])
def test_backslashes_survive_either_mode_of_the_session(engines, execute, target):
    switch, back = {
        "postgres": ("SET standard_conforming_strings = off", "RESET standard_conforming_strings"),
        "mysql": ("SET sql_mode = 'NO_BACKSLASH_ESCAPES,ANSI'", "SET sql_mode = DEFAULT"),
        "spark": ("SET spark.sql.parser.escapedStringLiterals=true", "RESET spark.sql.parser.escapedStringLiterals"),
    }[target]
    program = rulec.parse(rules(r'r1: if c in {"a\\b\\", "it' + '\'s"} then "a"'))
    execute(switch)
    try:
        source = rulec.compile(program, target, form="case")
        backslash = "CHAR(92)" if target == "mysql" else "CHR(92)"
        _, found = execute(f"SELECT {source} FROM (SELECT CONCAT('a', {backslash}, 'b', {backslash}) AS c) AS t")
    finally:
        execute(back)
    assert found == [("a",)]


@every_dialect
def test_a_card_gives_its_points_and_reasons(execute, target):
    create(execute, target, "id INTEGER, income INTEGER, age INTEGER, housing VARCHAR(9)", "7, 2000, 22, 'rent'")
    names, [row] = execute(rulec.compile(rulec.parse(CARD), target, table="s.loans", keep=["id"]))
    assert names[-5:] == ["points", "reason_1", "reason_2", "reason_3", "reason_4"]
    reasons = (
        "Short history at this address",
        "income is over 1200 and at most 2500",
        "age is at most 40, or missing",
        None,
    )
    assert row[-5:] == (530, *reasons)
    assert isinstance(row[-5], int)

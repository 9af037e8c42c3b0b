"""Generated SQL on tables as users have them: other column types, schemas, views and sessions."""

import sqlite3
from dataclasses import replace

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rulec
from rulec.targets.sql.dialects import DIALECTS
from rulec_runtime.ir import Feature, Kind, Link, Program, Rule, RuleList, Sum, Target, Vote
from tests.engines import each_of, every_dialect
from tests.samples import CARD, CREDIT, rules
from tests.targets.sql_sessions import create, session
from tests.targets.test_size import large_sum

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
    "trino": "f REAL, i BIGINT, d DECIMAL(18,16), b BOOLEAN, k SMALLINT, c VARCHAR(9)",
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
SHAPES = {
    "list": SIMPLE,
    "vote": replace(SIMPLE, combine=Vote(("a", "b"))),
    "sum": Program(
        SIMPLE.features,
        Target("y", ("a", "b")),
        (RuleList("t", (replace(SIMPLE.rules[0], outcome=(1.0, 0.0)),), Rule("default", (), (0.0, 1.0))),),
        Sum((0.0, 0.0), link=Link.SOFTMAX),
    ),
    "card": rulec.parse(CARD),
}


@pytest.fixture
def execute(engines, target):
    with session(engines, target) as run:
        yield run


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


@pytest.mark.parametrize("target", DIALECTS)
@pytest.mark.parametrize(("text", "threshold"), [(CREDIT, "25.5"), (CARD, "1200")])
def test_each_test_is_stated_once(target, text, threshold):
    lines = rulec.compile(rulec.parse(text), target).splitlines()
    assert sum(line.count(threshold) for line in lines if "--" not in line and "income is" not in line) == 1


@every_dialect
@pytest.mark.parametrize("shape", SHAPES)
def test_equal_rows_stay_apart_in_a_view(execute, target, shape):
    create(execute, target, "x INTEGER, income INTEGER, age INTEGER, housing VARCHAR(9)", *["1, 2, 3, 'own'"] * 2)
    execute(rulec.compile(SHAPES[shape], target, table="s.loans", form="view", name="s.scored").rstrip(";\n"))
    _, (first, second) = execute("SELECT * FROM s.scored")
    assert first == second


@each_of(["sqlite", "duckdb", "postgres", "mysql"])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_filter_on_a_view_reaches_the_table(execute, target, shape):
    columns = "id INTEGER PRIMARY KEY, x INTEGER, income INTEGER, age INTEGER, housing VARCHAR(9)"
    create(execute, target, columns, *(f"{n}, {n}, {n}, {n}, 'own'" for n in range(1_000)))
    execute(rulec.compile(SHAPES[shape], target, table="s.loans", form="view", name="s.scored").rstrip(";\n"))
    query = "SELECT * FROM s.scored WHERE id = 7"
    assert len(execute(query)[1]) == 1
    if target == "mysql":
        execute("FLUSH STATUS")
        execute(query)
        assert sum(int(count) for _, count in execute("SHOW SESSION STATUS LIKE 'Handler_read%'")[1]) < 100
        return
    explain, reached = {
        "sqlite": ("EXPLAIN QUERY PLAN", "SEARCH t USING INTEGER PRIMARY KEY"),
        "duckdb": ("EXPLAIN (FORMAT JSON)", '"Filters"'),
        "postgres": ("EXPLAIN", "Index Cond: (id = 7)"),
    }[target]
    assert reached in str(execute(f"{explain} {query}")[1])


@each_of(["mysql"])
def test_mysql_reads_the_ways_in_which_flags_are_stored(execute, target):
    flags = {
        "ENUM('N', 'Y')": "'Y', 'N', NULL",
        "VARCHAR(9) COLLATE utf8mb4_bin": "'TRUE', ' no', 'NA'",
        "CHAR(1) CHARACTER SET latin1": "'1', '0', ''",
        "BIT(1)": "1, 0, NULL",
    }
    tests = ('yes: if b in {true} then "a"', 'no: if b in {false} then "a"')
    source = rulec.compile(rulec.parse(rules(*tests, features="feature b boolean")), target, table="s.loans")
    for stored_as, cells in flags.items():
        create(execute, target, f"n INTEGER, b {stored_as}", *(f"{n}, {b}" for n, b in enumerate(cells.split(","))))
        assert [row[-1] for row in sorted(execute(source)[1])] == ["yes", "no", "default"]
        execute("DROP TABLE s.loans")


@each_of(["sqlite"])
@pytest.mark.parametrize("form", ["select", "case"])
def test_sqlite_reads_the_text_that_an_import_leaves(execute, target, form):
    tests = ["none: if x is missing", "yes: if b in {true}", "unknown: if b is missing", "low: if x <= 1"]
    program = rulec.parse(
        rules(*(f'{test} then "a"' for test in tests), features="feature x number\nfeature b boolean")
    )
    cells = {
        "'NA', 0": "none",
        "'NaN', 0": "none",
        "' ', 0": "none",
        "5, 'true'": "yes",
        "5, 'TRUE'": "yes",
        "5, 'False'": "default",
        "5, 'NA'": "unknown",
        "' 0.5 ', 'no'": "low",
        "'-Inf', 0": "low",
        "'inf', 0": "default",
        "9007199254740993, 0": "default",
    }
    create(execute, target, "x, b BOOLEAN", *cells)
    source = rulec.compile(program, target, table="s.loans", form=form)
    if form == "case":
        assert "SELECT" not in source  # so that a generated column can hold it
        source, wanted = (
            f"SELECT {source} FROM s.loans",
            ["b" if rule_id == "default" else "a" for rule_id in cells.values()],
        )
    else:
        wanted = list(cells.values())
    assert [row[-1] for row in execute(source)[1]] == wanted
    execute("INSERT INTO s.loans VALUES ('1,200', 0)")
    with pytest.raises(sqlite3.Error, match="not a number: 1,200"):
        execute(source)


@each_of(["sqlite", "mysql"], heavy=["sqlite", "mysql"])
def test_a_filter_on_the_answer_of_a_long_sum(execute, target):
    create(execute, target, "x0 INTEGER, x1 INTEGER, x2 INTEGER", "1, 2, 3")
    execute(rulec.compile(large_sum(False), target, table="s.loans", form="view", name="s.scored").rstrip(";\n"))
    assert execute("SELECT x0 FROM s.scored WHERE prediction > -1000")[1] == [(1,)]


@each_of(["postgres"])
@pytest.mark.parametrize("shape", SHAPES)
def test_postgres_can_score_in_parallel(execute, target, shape):
    create(execute, target, "x INTEGER, income INTEGER, age INTEGER, housing TEXT", "1, 2, 3, 'own'")
    execute("BEGIN; SET LOCAL parallel_setup_cost = 0; SET LOCAL parallel_tuple_cost = 0")
    try:
        execute("SET LOCAL min_parallel_table_scan_size = 0")
        source = rulec.compile(SHAPES[shape], target, table="s.loans")
        assert "Parallel Seq Scan" in str(execute(f"EXPLAIN {source}")[1])
    finally:
        execute("ROLLBACK")


def test_deployed_code_that_keeps_a_column_asks_for_the_flag():
    program = rulec.parse(CREDIT)
    code = rulec.compile(program, "sqlite", keep=["id"])
    assert "pass the --keep" in str(rulec.verify(program, ["sqlite"], code=code))
    assert rulec.verify(program, ["sqlite"], code=code, keep=["id"]).ok


@pytest.mark.parametrize("test", ["x is missing", "x is not missing", "x > 0", "x <= 5", "(x > 5 or missing)"])
@pytest.mark.parametrize("shape", ["list", "sum"])
def test_duckdb_finds_nan_that_a_parquet_files_statistics_leave_out(tmp_path, test, shape):
    values = [1.0, 2.0, float("nan"), 3.0]
    pq.write_table(pa.table({"x": pa.array(values)}), tmp_path / "x.parquet")
    program = rulec.parse(rules(f"r1: if {test} then 1", "default: else 0", target="target t number"))
    if shape == "sum":
        added = [replace(rule, outcome=(rule.outcome,)) for rule in program.lists[0].all_rules]
        program = replace(program, lists=(RuleList("t", (added[0],), added[1]),), combine=Sum((0.0,)))
    with duckdb.connect() as connection:
        connection.read_parquet(str(tmp_path / "x.parquet")).create_view("data")
        found = connection.sql(rulec.compile(program, "duckdb")).df()["prediction"]
    assert found.tolist() == program.predict({"x": values}).tolist()


@each_of(["mysql"])
def test_mysql_takes_a_word_among_numbers_as_missing_and_refuses_a_number_that_it_would_cut_short(execute, target):
    program = rulec.parse(rules('none: if x is missing then "a"', 'low: if x <= 1 then "a"'))
    create(execute, target, "n INTEGER, x VARCHAR(9)", "1, 'NA'", "2, ''", "3, ' 0.5'", "4, '1e3'", "5, '-2.'")
    source = rulec.compile(program, target, table="s.loans")
    assert [row[-1] for row in sorted(execute(source)[1])] == ["none", "none", "low", "default", "low"]
    execute("INSERT INTO s.loans VALUES (6, '1,200')")
    with pytest.raises(Exception, match="not a number"):
        execute(source)


@each_of(["bigquery"])
def test_bigquery_reads_a_boolean_column_that_the_rules_take_for_a_number(engines, target):
    source = rulec.compile(rulec.parse(rules('r1: if x > 0.5 then "a"')), target)
    _, found = engines[target].query("data", [Feature("x", Kind.BOOLEAN)], [[True], [False], [None]], source)
    assert sorted(row[1] for row in found) == ["a", "b", "b"]


def test_duckdb_finds_such_nan_in_a_formula(tmp_path):
    values = [1.0, 2.0, float("nan"), 3.0]
    pq.write_table(pa.table({"x": pa.array(values)}), tmp_path / "x.parquet")
    lines = "feature x number\nlet f = coalesce(x * 2, 9)"
    program = rulec.parse(rules('r1: if 8 < f < 10 then "a"', features=lines))
    with duckdb.connect() as connection:
        connection.read_parquet(str(tmp_path / "x.parquet")).create_view("data")
        assert connection.sql(rulec.compile(program, "duckdb")).df()["prediction"].tolist() == ["b", "b", "a", "b"]


@each_of(["sqlite", "duckdb", "postgres", "mysql"])
def test_dates_read_alike_from_their_own_type_and_from_text_and_other_text_stops_the_query(execute, target):
    lines = "feature born date\nfeature at timestamp\nlet f = years(born, at) * 100 + hour(at)"
    program = rulec.parse(rules('r1: if 2022 < f < 2024 then "a"', features=lines))
    source = rulec.compile(program, target, table="s.loans", keep=["n"])
    for types in ("born DATE, {} " + ("DATETIME" if target == "mysql" else "TIMESTAMP"), "born TEXT, {} TEXT"):
        columns = "n INTEGER, " + types.format(DIALECTS[target].quote("at"))
        create(execute, target, columns, "1, '2000-02-29', '2021-02-28 23:59:00'", "2, NULL, '2021-02-28 23:59:00'")
        assert [row[1] for row in sorted(execute(source)[1])] == ["a", "b"]
        if "TEXT" in types:
            execute("INSERT INTO s.loans VALUES (3, '03/04/2020', NULL)")
            with pytest.raises(Exception, match="date"):
                execute(source)
        execute("DROP TABLE s.loans")

"""Statements run in a scratch schema of a real engine."""

import sqlite3
from contextlib import closing, contextmanager

import duckdb


@contextmanager
def session(engines, target):
    """Runs a statement in a schema `s` of the engine, and gives the names and rows of its result."""

    def with_cursor(cursor):
        def run(sql):
            cursor.execute(sql)
            rows = cursor.fetchall() if cursor.description or target == "trino" else []
            return [column[0] for column in cursor.description or ()], list(map(tuple, rows))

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
    try:
        yield run
    finally:
        run("DROP SCHEMA s" + (" CASCADE" if target != "mysql" else ""))


def create(execute, target, columns, *rows):
    execute(f"CREATE TABLE s.loans ({columns})" + (" USING parquet" if target == "spark" else ""))
    execute(f"INSERT INTO s.loans VALUES {', '.join(f'({row})' for row in rows)}")

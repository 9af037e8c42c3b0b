"""The DuckDB connection that parses files."""

import duckdb


def connect() -> duckdb.DuckDBPyConnection:
    """A database that fetches nothing: without extensions it can open local files only."""
    connection = duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})
    connection.execute("SET enable_progress_bar = false")
    return connection

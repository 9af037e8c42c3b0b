"""The engine of each target."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from rulec.verification.embedded_databases import DuckdbEngine, SqliteEngine, ZetasqlEngine, local_spark
from rulec.verification.jobs import Engine
from rulec.verification.languages import GccEngine, JavaEngine, NodeEngine, PmmlEngine, PythonEngine, REngine
from rulec.verification.server_databases import mysql, postgres, trino

ENGINES: dict[str, Callable[[str | None], AbstractContextManager[Engine]]] = {
    "python": lambda _dsn: nullcontext(PythonEngine()),
    "java": lambda _dsn: nullcontext(JavaEngine()),
    "r": lambda _dsn: nullcontext(REngine("r")),
    "r-conditions": lambda _dsn: nullcontext(REngine("r-conditions")),
    "c": lambda _dsn: nullcontext(GccEngine()),
    "javascript": lambda _dsn: nullcontext(NodeEngine()),
    "pmml": lambda _dsn: nullcontext(PmmlEngine()),
    "sqlite": lambda _dsn: nullcontext(SqliteEngine()),
    "duckdb": lambda _dsn: nullcontext(DuckdbEngine()),
    "postgres": postgres,
    "mysql": mysql,
    "spark": lambda _dsn: local_spark(),
    "trino": trino,
    "bigquery": lambda _dsn: nullcontext(ZetasqlEngine()),
}
"""Given a DSN or None, each starts its engine, or raises `EngineAbsent`. A target not listed cannot be run."""

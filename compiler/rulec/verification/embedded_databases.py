"""SQLite, DuckDB, ZetaSQL and Spark, which run inside this process or as its child."""

import os
import sqlite3
import subprocess
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import pandas as pd

from rulec.verification.exchange import program_path
from rulec.verification.jobs import EngineAbsent
from rulec.verification.sql_engine import TYPES, SqlEngine
from rulec.verification.stopping import SideThread, stopped_by
from rulec_runtime.ir import Feature, Kind

_ZETASQL_TYPES = TYPES | {Kind.BOOLEAN: "BOOL"} | dict.fromkeys([Kind.CATEGORY, Kind.DATE, Kind.TIMESTAMP], "STRING")
_TO_ZETASQL = {Kind.NUMBER: float, Kind.INTEGER: float, Kind.BOOLEAN: bool}
_OFFLINE: dict[str, Any] = {"autoinstall_known_extensions": False}
_SPARK_SETTINGS = {
    "spark.master": "local[1]",
    "spark.app.name": "rulec",
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.memory": "4g",
    "spark.sql.codegen.wholeStage": "false",  # it gives up on a long CASE anyway, after a long try
    "spark.sql.catalogImplementation": "in-memory",
}


class SqliteEngine(SqlEngine):
    target = "sqlite"
    version = f"SQLite {sqlite3.sqlite_version}"
    errors = sqlite3.Error
    types = TYPES | {Kind.CATEGORY: "TEXT COLLATE NOCASE"}

    def query(self, table: str, columns: Sequence[Feature], rows: list[list[Any]], sql: str) -> tuple[list[str], Any]:
        with closing(sqlite3.connect(":memory:")) as connection, stopped_by(connection.interrupt):
            connection.execute(self.declaration(table, columns))
            connection.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})", rows)
            cursor = connection.execute(sql)
            return [column[0] for column in cursor.description], cursor.fetchall()


class DuckdbEngine(SqlEngine):
    target = "duckdb"
    version = f"DuckDB {duckdb.__version__}"
    errors = duckdb.Error
    types = TYPES | {Kind.CATEGORY: "VARCHAR COLLATE NOCASE"}

    def query(self, table: str, columns: Sequence[Feature], rows: list[list[Any]], sql: str) -> tuple[list[str], Any]:
        with duckdb.connect(config=_OFFLINE) as connection, stopped_by(connection.interrupt):
            connection.execute(self.declaration(table, columns))
            connection.execute(f"INSERT INTO {table} {_register(connection, columns, rows)}")
            cursor = connection.execute(sql)
            return [column[0] for column in cursor.description], cursor.fetchall()


class ZetasqlEngine(SqlEngine):
    """The reference evaluator of BigQuery's language. It shows what a query means, not that the service takes it."""

    target = "bigquery"
    version = "ZetaSQL, the reference evaluator (not the BigQuery service)"

    def __init__(self) -> None:
        try:
            from zetasql import core, types
        except ImportError:
            raise EngineAbsent("zetasql is not installed; install rulec[bigquery]") from None
        self.errors = core.ServerError
        self._service = core.ZetaSqlLocalService.get_instance()
        self._language = types.LanguageOptions.maximum_features()
        self._language.product_mode = types.ProductMode.PRODUCT_EXTERNAL

    def query(self, table: str, columns: Sequence[Feature], rows: list[list[Any]], sql: str) -> tuple[list[str], Any]:
        from zetasql import api, types

        declared = api.TableBuilder(table)
        for column in columns:
            declared.add_column(column.name, types.TypeKind["TYPE_" + _ZETASQL_TYPES[column.kind]])
        functions = types.ZetaSQLBuiltinFunctionOptions(language_options=self._language)
        cells = [
            [
                _TO_ZETASQL.get(column.kind, str)(cell) if cell is not None else None
                for column, cell in zip(columns, row, strict=True)
            ]
            for row in rows
        ]
        result = self._service.evaluate_query(
            sql=sql.replace("COLLATE(CAST(", "CONCAT(CAST("),  # it has no collations, and adding '' changes nothing
            options=types.AnalyzerOptions(language_options=self._language),
            simple_catalog=api.CatalogBuilder("rulec")
            .add_table(declared.build())
            .with_builtin_functions(functions)
            .build(),
            table_content={table: api.create_table_content(cells)},
        ).to_proto()
        found = [
            [next((value for _, value in cell.ListFields()), None) for cell in row.cell]
            for row in result.content.table_data.row
        ]
        return [column.name for column in result.prepared.columns], found


class SparkEngine(SqlEngine):
    target = "spark"

    def __init__(self, session: Any, is_borrowed: bool) -> None:
        from py4j.protocol import Py4JError
        from pyspark.errors import PySparkException

        self.session = session
        self.version = f"Spark {session.version}"
        self.errors = (PySparkException, Py4JError)
        self._is_borrowed = is_borrowed

    def query(self, table: str, columns: Sequence[Feature], rows: list[list[Any]], sql: str) -> tuple[list[str], Any]:
        # By way of Parquet, Spark needs no Python workers.
        with TemporaryDirectory() as folder, duckdb.connect(config=_OFFLINE) as connection:
            path = str(Path(folder, "rows.parquet"))
            connection.sql(_register(connection, columns, rows)).write_parquet(path)
            self.session.read.parquet(path).toDF(*(column.name for column in columns)).createOrReplaceTempView(table)
            with stopped_by(self._cancel):
                result = self.session.sql(sql)
                return result.columns, result.collect()

    def _cancel(self) -> None:
        if not self._is_borrowed:  # the caller's own jobs must go on
            self.session.sparkContext.cancelAllJobs()


@contextmanager
def local_spark() -> Iterator[SparkEngine]:
    """A Spark that the caller has running is borrowed, and left running."""
    try:
        from pyspark.errors import PySparkRuntimeError
        from pyspark.sql import SparkSession
    except ImportError:
        raise EngineAbsent("pyspark is not installed; install rulec[spark]") from None
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")  # no data frame reaches it
    with ExitStack() as stack:
        try:
            engine = SparkEngine(SparkSession.active().newSession(), is_borrowed=True)
        except PySparkRuntimeError:
            session = stack.enter_context(SparkSession(_spark_context(stack.enter_context(TemporaryDirectory()))))
            engine = SparkEngine(session, is_borrowed=False)
        yield engine


def _spark_context(folder: str) -> Any:
    from pyspark import SparkConf, SparkContext
    from pyspark.java_gateway import launch_gateway

    program_path("java", "Spark needs Java 17 or later")
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    settings = SparkConf().setAll([*_SPARK_SETTINGS.items(), ("spark.sql.warehouse.dir", folder)])
    try:
        # A process has one JVM for Spark. It logs to standard error, while real failures arrive as exceptions.
        gateways = [SparkContext._gateway]
        if gateways[0] is None:
            # A JVM whose launch is interrupted never ends, so the launch is kept off the thread that Ctrl+C reaches.
            with SideThread(lambda: gateways.append(launch_gateway(settings, {"stderr": subprocess.DEVNULL}))):
                pass
        return SparkContext(conf=settings, gateway=gateways[-1])
    except RuntimeError as error:
        raise EngineAbsent(f"Spark did not start; it needs Java 17 or later: {error}") from None


def _register(connection: duckdb.DuckDBPyConnection, columns: Sequence[Feature], rows: list[list[Any]]) -> str:
    """Make the rows known to DuckDB, and give the query that reads them. A data frame alone would turn NaN to NULL."""
    frame = {}
    selected = []
    for place, column in enumerate(columns):
        values = [row[place] for row in rows]
        is_number = column.kind in (Kind.NUMBER, Kind.INTEGER)
        frame[f"value{place}"] = pd.Series(values, dtype=float if is_number else object)
        selected.append(f"value{place}::{TYPES[column.kind]}")
        if is_number:
            frame[f"nan{place}"] = pd.Series([value != value for value in values], dtype=bool)
            selected[-1] = f"CASE WHEN nan{place} THEN 'NaN'::DOUBLE ELSE {selected[-1]} END"
    connection.register("rulec_frame", pd.DataFrame(frame))
    return f"SELECT {', '.join(f'{value} AS c{place}' for place, value in enumerate(selected))} FROM rulec_frame"

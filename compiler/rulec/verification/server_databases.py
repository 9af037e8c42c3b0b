"""PostgreSQL, MySQL and Trino: the user's own database, or a throw-away server."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from rulec.targets.sql.dialects import DIALECTS
from rulec.targets.sql.names import quoted
from rulec.verification.jobs import EngineAbsent
from rulec.verification.private_servers import private_mysql_or_mariadb, private_postgres, private_trino
from rulec.verification.sql_engine import TYPES, SqlEngine
from rulec.verification.stopping import stopped_by
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Feature, Kind

_CONNECT_SECONDS = 15
_SCHEMES = {"postgres": "postgres", "postgresql": "postgres", "mysql": "mysql", "mariadb": "mysql", "trino": "trino"}


class PostgresEngine(SqlEngine):
    target = "postgres"
    types = TYPES | {Kind.NUMBER: "float8", Kind.INTEGER: "float8", Kind.CATEGORY: "text"}

    def __init__(self, connection: Any, errors: type[Exception]) -> None:
        self.connection = connection
        self.errors = errors
        self.version = "PostgreSQL " + connection.execute("SHOW server_version").fetchone()[0].split()[0]

    def query(self, table: str, columns: Sequence[Feature], rows: list[list[Any]], sql: str) -> tuple[list[str], Any]:
        with self.connection.transaction(force_rollback=True), self.connection.cursor() as cursor:
            cursor.execute(self.declaration(table, columns))
            with cursor.copy(f"COPY {table} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
            # Compiling a long CASE takes the JIT far longer than running it.
            cursor.execute("SET LOCAL jit = off; SET TRANSACTION READ ONLY")
            with stopped_by(self.connection.cancel):
                cursor.execute(sql, binary=True)
            return [column.name for column in cursor.description], cursor.fetchall()


class MysqlEngine(SqlEngine):
    target = "mysql"
    types = TYPES | {Kind.CATEGORY: "TEXT CHARACTER SET utf8mb4", Kind.TIMESTAMP: "DATETIME"}
    holds_infinity = False

    def __init__(self, connection: Any, errors: type[Exception]) -> None:
        self.connection = connection
        self.errors = errors
        version = connection.get_server_info().removeprefix("5.5.5-")
        self.version = f"{'MariaDB' if 'MariaDB' in version else 'MySQL'} {version.split('-')[0]}"

    def query(self, table: str, columns: Sequence[Feature], rows: list[list[Any]], sql: str) -> tuple[list[str], Any]:
        without_nan = [[None if value != value else value for value in row] for row in rows]
        with self.connection.cursor() as cursor:
            cursor.execute(self.declaration(table, columns))
            try:
                places = ", ".join(["%s"] * len(columns))
                cursor.executemany(f"INSERT INTO {table.replace('%', '%%')} VALUES ({places})", without_nan)
                cursor.execute("START TRANSACTION READ ONLY")
                cursor.execute(sql)
                return [column[0] for column in cursor.description], cursor.fetchall()
            finally:
                self.connection.rollback()
                cursor.execute(f"DROP TEMPORARY TABLE {table}")


class TrinoEngine(SqlEngine):
    """Trino has no temporary tables, so the rows travel in the query, as JSON, a part at a time."""

    target = "trino"
    types = TYPES | {Kind.DATE: "VARCHAR", Kind.TIMESTAMP: "VARCHAR"}  # JSON has no dates

    def __init__(self, connection: Any, errors: tuple[type[Exception], ...]) -> None:
        self.connection = connection
        self.errors = errors
        self.version = "Trino " + connection.cursor().execute("SELECT version()").fetchall()[0][0]

    def query(self, table: str, columns: Sequence[Feature], rows: list[list[Any]], sql: str) -> tuple[list[str], Any]:
        dialect = DIALECTS[self.target]
        cursor = self.connection.cursor()
        found = []
        names = ", ".join(quoted(column.name, dialect) for column in columns)
        kind = f"ARRAY(ROW({', '.join(self.types[column.kind] for column in columns)}))"
        texts = [json.dumps(list(map(_json_cell, row))) for row in rows]
        # A statement that is past the usual limit by itself can only run where that has been raised.
        room = ((dialect.most_characters or 0) - len(sql) - len(names) - len(kind)) // 2
        count = max((room if room > 0 else len(sql)) // max(map(len, texts), default=1), 1)
        for start in range(0, len(texts) or 1, count):
            listed = "[" + ",".join(texts[start : start + count]).replace("'", "''") + "]"
            source = f"SELECT * FROM UNNEST(CAST(json_parse('{listed}') AS {kind}))"
            with stopped_by(cursor.cancel):
                found += cursor.execute(f"WITH {table} ({names}) AS ({source}) SELECT * FROM (\n{sql}\n)").fetchall()
        return [column.name for column in cursor.description], found


def _json_cell(value: Any) -> Any:
    """As text, a double can also be NaN or infinite."""
    return json.dumps(value) if isinstance(value, float) else value


def target_of(dsn: str) -> str:
    scheme = dsn.partition("://")[0].lower()
    if scheme not in _SCHEMES:
        raise RulecError("--dsn takes a URL that starts with postgresql://, mysql:// or trino://")
    return _SCHEMES[scheme]


@contextmanager
def postgres(dsn: str | None) -> Iterator[PostgresEngine]:
    psycopg = _driver("psycopg", "postgres")
    with ExitStack() as stack:
        address = dsn or stack.enter_context(private_postgres())
        try:
            settings = {"autocommit": True, "connect_timeout": _CONNECT_SECONDS, "client_encoding": "UTF8"}
            connection = stack.enter_context(psycopg.connect(address, prepare_threshold=None, **settings))
        except psycopg.Error as error:
            raise EngineAbsent(f"cannot connect to PostgreSQL: {str(error).splitlines()[0]}") from None
        yield PostgresEngine(connection, psycopg.Error)


@contextmanager
def mysql(dsn: str | None) -> Iterator[MysqlEngine]:
    pymysql = _driver("pymysql", "mysql")
    with ExitStack() as stack:
        url = urlsplit(dsn or stack.enter_context(private_mysql_or_mariadb()))
        try:
            connection = pymysql.connect(
                host=url.hostname,
                port=url.port or 3306,
                user=unquote(url.username or "") or None,
                password=unquote(url.password or ""),
                database=unquote(url.path.lstrip("/")) or None,
                unix_socket=dict(parse_qsl(url.query)).get("unix_socket"),
                connect_timeout=_CONNECT_SECONDS,
                charset="utf8mb4",
                autocommit=True,
            )
        except (pymysql.Error, ValueError) as error:
            raise EngineAbsent(f"cannot connect to MySQL: {error}") from None
        yield MysqlEngine(stack.enter_context(connection), pymysql.Error)


@contextmanager
def trino(dsn: str | None) -> Iterator[TrinoEngine]:
    """With a password, the connection is by HTTPS."""
    client = _driver("trino", "trino")
    errors = (client.exceptions.Error, client.exceptions.HttpError, OSError)
    with ExitStack() as stack:
        url = urlsplit(dsn or stack.enter_context(private_trino()))
        user = unquote(url.username or "rulec")
        try:
            connection = client.dbapi.connect(
                host=url.hostname or "",
                port=url.port or (443 if url.password else 8080),
                user=user,
                catalog=unquote(url.path.lstrip("/").partition("/")[0]) or None,
                http_scheme="https" if url.password else "http",
                auth=client.auth.BasicAuthentication(user, unquote(url.password)) if url.password else None,
                timezone="UTC",
            )
            engine = TrinoEngine(stack.enter_context(connection), errors)
        except (*errors, ValueError) as error:
            raise EngineAbsent(f"cannot connect to Trino: {error}") from None
        yield engine


def _driver(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise EngineAbsent(f"{module} is not installed; install rulec[{extra}]") from None

"""Runs generated SQL on a temporary table. A subclass says how one database is spoken to."""

import re
from collections.abc import Sequence
from datetime import date
from typing import Any

from rulec.targets.sql.dialects import DIALECTS
from rulec.targets.sql.names import output_names, qualified, quoted
from rulec.targets.sql.self_check import WITNESSES
from rulec.verification.jobs import CodeFailed, Job, Outputs
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Feature, Kind

TYPES = {
    Kind.NUMBER: "DOUBLE",
    Kind.INTEGER: "DOUBLE",
    Kind.BOOLEAN: "BOOLEAN",
    Kind.CATEGORY: "VARCHAR",
    Kind.DATE: "DATE",
    Kind.TIMESTAMP: "TIMESTAMP",
}
ROW_NUMBER = "rulec_row"
_TABLE = "rulec_rows"
_COMMENTS = r"(?:\s|--[^\n]*\n)*+"
_VIEW = re.compile(rf"\A({_COMMENTS})CREATE VIEW .*? AS\n", re.DOTALL)
_QUERY = re.compile(rf"{_COMMENTS}(SELECT|WITH)\b", re.IGNORECASE)
_KEEPS = re.compile(r"^SELECT\n  t\.(?!\*)", re.MULTILINE)
_SOURCE = re.compile(r"^FROM (?!rulec_stage_).+? AS t\b", re.MULTILINE)


class SqlEngine:
    """Text columns are given a collation that ignores case where the engine has one, as real ones often do."""

    target: str
    version: str
    types: dict[Kind, str]
    errors: type[Exception] | tuple[type[Exception], ...]
    holds_infinity = True

    def query(self, table: str, columns: Sequence[Feature], rows: list[list[Any]], sql: str) -> tuple[list[str], Any]:
        """Put the rows in a temporary table, run `sql`, and drop the table. Gives the result's names and rows."""
        raise NotImplementedError

    def declaration(self, table: str, columns: Sequence[Feature]) -> str:
        dialect = DIALECTS[self.target]
        typed = ", ".join(f"{quoted(column.name, dialect)} {self.types[column.kind]}" for column in columns)
        return f"CREATE TEMPORARY TABLE {table} ({typed})"

    def run(self, jobs: Sequence[Job]) -> list[Outputs]:
        return list(map(self._run, jobs))

    def _run(self, job: Job) -> Outputs:
        if f"\nWITH {WITNESSES} " in job.source:
            raise RulecError("a self-check holds its own rows, so run it in the database, and verify the form 'select'")
        inputs = job.program.inputs
        tested = {feature.name for feature in inputs}
        kept = [Feature(name, Kind.NUMBER) for name in dict.fromkeys(job.code.keep or ()) if name not in tested]
        rows = [
            [number, *(_cell(row[column.name]) for column in inputs), *[None] * len(kept)]
            for number, row in enumerate(job.rows)
        ]
        sql, table, is_bare = self._on_temporary_table(job)
        try:
            names, result = self.query(table, [Feature(ROW_NUMBER, Kind.NUMBER), *inputs, *kept], rows, sql)
        except self.errors as error:
            if not job.code.keep and _KEEPS.search(sql):
                raise CodeFailed(f"pass the --keep that it was compiled with: {error}") from error
            raise CodeFailed(error) from error
        if ROW_NUMBER in names:
            result = sorted(result, key=lambda row: row[names.index(ROW_NUMBER)])
        columns = {name: [row[place] for row in result] for place, name in enumerate(names)}
        return {"prediction": columns["prediction"]} if is_bare else _outputs(job, columns)

    def _on_temporary_table(self, job: Job) -> tuple[str, str, bool]:
        """The code as a query, the table that it then reads, and whether it was a bare expression."""
        sql = _VIEW.sub(r"\1", job.source).rstrip().removesuffix(";")
        dialect = DIALECTS[self.target]
        if not _QUERY.match(sql):
            return f"SELECT {ROW_NUMBER}, (\n{sql}\n) AS prediction FROM {_TABLE}", _TABLE, True
        if job.code.keep:  # a join need not keep the rows in order
            first = f"\nSELECT\n  t.{quoted(job.code.keep[0], dialect)},"
            sql = sql.replace(first, f"{first} t.{ROW_NUMBER},", 1)
        declared = f"\nFROM {qualified(job.code.table, dialect)} AS t"
        if declared in sql:
            return sql.replace(declared, f"\nFROM {_TABLE} AS t"), _TABLE, False
        if found := _SOURCE.search(sql):
            return sql.replace(f"\n{found[0]}", f"\nFROM {_TABLE} AS t"), _TABLE, False
        return sql, quoted(job.code.table, dialect), False


def _cell(value: Any) -> Any:
    """Every engine reads a date from its text."""
    return str(value) if isinstance(value, date) else value


def _outputs(job: Job, columns: dict[str, list[Any]]) -> Outputs:
    wanted = {output.name: name for output, name in output_names(job.program, job.code).columns.items()}
    if absent := [name for name in wanted.values() if name not in columns]:
        raise CodeFailed(f"the query gives no column {absent[0]}; pass the --prefix that it was compiled with")
    return {output: columns[name] for output, name in wanted.items()}

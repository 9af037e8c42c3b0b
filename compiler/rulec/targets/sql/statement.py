"""The SELECT that scores a table. Every form but the bare CASE is built round it."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from rulec.targets.flow import Flow
from rulec.targets.rendering import render
from rulec.targets.spelling import array
from rulec.targets.sql.dialect import Cascade, Dialect, Join
from rulec.targets.sql.names import OutputNames, quoted
from rulec.targets.sql.query import Query
from rulec_runtime.errors import RulecError


def select(flow: Flow, dialect: Dialect, names: OutputNames, table: str, keep: Sequence[str] | None) -> str:
    """`table` is SQL already."""
    query = Query(flow, dialect, names)
    if len(query.stages) > dialect.most_stages:
        count = sum(1 for _ in flow.matches())
        raise RulecError(f"{count:,} lists are more than {dialect.title} can add up in one statement")
    staging = query.staging
    working = [column.name for stage in query.stages for column in stage]
    if keep is not None:
        passed = [*kept_columns(keep, names, dialect), *map(query.reference, names.scores)]
    elif isinstance(staging, Cascade):
        hidden = [quoted(name, dialect) for name in working if name not in names.scores]
        passed = [
            f"t.* {staging.exclude} {array(hidden, '(', ')', '  ', '  ')}" if staging.exclude and hidden else "t.*"
        ]
    else:
        passed = ["t.*", *map(query.reference, names.scores)]
    plan = (
        "cascade" if isinstance(staging, Cascade) or not working else "join" if isinstance(staging, Join) else "lateral"
    )
    return render_sql("select", dialect, query=query, plan=plan, staging=staging, table=table, passed=passed).rstrip()


def kept_columns(keep: Sequence[str], names: OutputNames, dialect: Dialect) -> list[str]:
    return [f"t.{quoted(name, dialect)}" for name in dict.fromkeys(keep) if name not in names.scores]


def render_sql(template: str, dialect: Dialect, **context: Any) -> str:
    return render(f"sql/{template}.sql.j2", dialect=dialect, quoted=partial(quoted, dialect=dialect), **context)

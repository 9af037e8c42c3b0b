"""The SELECT that scores a table. Every form but the bare CASE is built round it."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from rulec.targets.rendering import render
from rulec.targets.sql.dialect import Cascade, Dialect, Join
from rulec.targets.sql.lists import card_query, list_query
from rulec.targets.sql.names import OutputNames, quoted
from rulec.targets.sql.query import Query, reference
from rulec.targets.sql.spelling import Spelling
from rulec.targets.sql.sums import sum_query, vote_query
from rulec_runtime import branches
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Program, Rule, Sum, Vote


def select(program: Program, dialect: Dialect, names: OutputNames, table: str, keep: Sequence[str] | None) -> str:
    """`table` is SQL already."""
    refuse_long_lists(program, dialect)
    query = _query(program, Spelling(program, dialect, "t."), names)
    if len(query.stages) > dialect.most_stages:
        raise RulecError(f"{len(program.lists):,} lists are more than {dialect.title} can add up in one statement")
    staging = dialect.stages if program.combine else dialect.decision
    working = [column.name for stage in query.stages for column in stage]
    if keep is not None:
        passed = [*kept_columns(keep, names, dialect), *(reference(name, dialect) for name in names.scores)]
    elif isinstance(staging, Cascade):
        hidden = [quoted(name, dialect) for name in working if name not in names.scores]
        passed = [f"t.* {staging.exclude} ({', '.join(hidden)})" if staging.exclude and hidden else "t.*"]
    else:
        passed = ["t.*", *(quoted(name, dialect) for name in names.scores)]
    plan = (
        "cascade" if isinstance(staging, Cascade) or not working else "join" if isinstance(staging, Join) else "lateral"
    )
    context = {"query": query, "plan": plan, "staging": staging, "table": table, "passed": passed, "card": program.card}
    return render_sql("select", program, dialect, **context).rstrip()


def kept_columns(keep: Sequence[str], names: OutputNames, dialect: Dialect) -> list[str]:
    return [f"t.{quoted(name, dialect)}" for name in dict.fromkeys(keep) if name not in names.scores]


def render_sql(template: str, program: Program, dialect: Dialect, **context: Any) -> str:
    return render(
        f"sql/{template}.sql.j2", program, dialect=dialect, quoted=partial(quoted, dialect=dialect), **context
    )


def refuse_long_lists(program: Program, dialect: Dialect) -> None:
    def stated(node: branches.Chain | Rule) -> int:
        return 0 if isinstance(node, Rule) else sum(len(arm.tests) + stated(arm.then) for arm in node.arms)

    nesting = dialect.nesting if isinstance(program.combine, Sum) and not program.card else 0
    for own in program.lists:
        if dialect.most_tests and (count := stated(branches.factor(own, nesting))) > dialect.most_tests:
            raise RulecError(
                f"{dialect.title} can compile {dialect.most_tests} tests in one expression, and the list {own.name!r} "
                f"has {count:,}; use fewer rules or smaller trees"
            )


def _query(program: Program, spelling: Spelling, names: OutputNames) -> Query:
    if program.card:
        return card_query(program, program.card, spelling, names)
    if isinstance(program.combine, Sum):
        return sum_query(program, program.combine, spelling, names)
    if isinstance(program.combine, Vote):
        return vote_query(program, program.combine, spelling, names)
    return list_query(program.lists[0], spelling, names)

"""From a program to one SQL statement."""

from collections.abc import Sequence
from functools import partial

from rulec.targets.rendering import render
from rulec.targets.settings import Code
from rulec.targets.spelling import refuse_nul, rule_comment
from rulec.targets.sql.dialects import Dialect
from rulec.targets.sql.names import OutputNames, output_names, qualified, quoted, refuse_case_twins
from rulec.targets.sql.spelling import PreparedSpelling, Spelling
from rulec.targets.sql.stages import Column, Query, sum_query, vote_query
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Program, RuleList, Sum, Vote


def generate(dialect: Dialect, program: Program, code: Code) -> str:
    refuse_nul(program, dialect.title)
    refuse_case_twins([*(feature.name for feature in program.inputs), *(code.keep or ())], dialect)
    if code.form == "case" and program.combine is not None:
        raise RulecError("a vote or a sum needs several stages, so it is no bare CASE; use the form 'select'")
    names = output_names(program, code)
    query = _query(program, dialect, names, "" if code.form == "case" else "t.")
    if len(query.stages) > dialect.most_stages:
        raise RulecError(f"{len(program.lists):,} lists are more than {dialect.title} can add up in one statement")
    return render(
        "sql/statement.sql.j2",
        program,
        dialect=dialect,
        form=code.form,
        view=qualified(code.name, dialect) if code.form == "view" else None,
        table=qualified(code.table, dialect),
        query=query,
        passed=_passed_through(query, dialect, code, names),
        quoted=partial(quoted, dialect=dialect),
    )


def _query(program: Program, dialect: Dialect, names: OutputNames, qualifier: str) -> Query:
    combine = program.combine
    if isinstance(combine, Sum) and dialect.exclude:
        spelling = PreparedSpelling(program, dialect, qualifier, names.working)
        query = sum_query(program, combine, spelling, names)
        prepared = [Column(name, "plain", value) for name, value in spelling.prepared.items()]
        return Query([prepared, *query.stages] if prepared else query.stages, query.outputs)
    plain = Spelling(program, dialect, qualifier)
    if isinstance(combine, Sum):
        return sum_query(program, combine, plain, names)
    if isinstance(combine, Vote):
        return vote_query(program, combine, plain, names)
    return Query(outputs=_first_match_columns(program.lists[0], plain, names))


def _first_match_columns(rule_list: RuleList, spelling: Spelling, names: OutputNames) -> list[Column]:
    """A CASE of its own for each output, in one SELECT: no column of the table can then be mistaken for one."""
    rules = rule_list.all_rules
    conditions = [spelling.condition(rule.tests) for rule in rules]

    def column(name: str, values: Sequence[object], commented: bool = False) -> Column:
        comments = [rule_comment(rule) if commented else None for rule in rules]
        return Column(name, "first_match", list(zip(comments, conditions, map(spelling.outcome, values), strict=True)))

    columns = [column(names.prediction, [rule.outcome for rule in rules], commented=True)]
    columns += [column(names.rule_id, [rule.id for rule in rules])] if names.rule_id else []
    columns += [column(names.reason, [rule.reason for rule in rules])] if names.reason else []
    shares = zip(*(rule.probabilities or () for rule in rules), strict=True)
    return columns + [column(name, own) for name, own in zip(names.probabilities, shares, strict=True)]


def _passed_through(query: Query, dialect: Dialect, code: Code, names: OutputNames) -> list[str]:
    if code.keep is not None:
        return [f"t.{quoted(name, dialect)}" for name in dict.fromkeys([*code.keep, *names.scores])]
    working = [column.name for stage in query.stages for column in stage if column.name not in names.scores]
    if dialect.exclude and working:
        return [f"t.* {dialect.exclude} ({', '.join(quoted(name, dialect) for name in working)})"]
    return ["t.*"]

"""From a program to SQL, in each form."""

import warnings
from dataclasses import replace

from rulec.targets.flow import Flow
from rulec.targets.lowering import lower
from rulec.targets.settings import CodeOptions
from rulec.targets.spelling import refuse_nul
from rulec.targets.sql import dbt, layouts
from rulec.targets.sql.dialect import Dialect
from rulec.targets.sql.names import output_names, qualified, refuse_case_twins
from rulec.targets.sql.query import render_sql, select
from rulec.targets.sql.self_check import WITNESSES, self_check
from rulec.targets.sql.spelling import Spelling
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Program


def generate(dialect: Dialect, program: Program, options: CodeOptions) -> str:
    """The program itself serves only for names, and for the answers that a self-check expects."""
    refuse_nul(program, dialect.title)
    refuse_case_twins([*(feature.name for feature in program.inputs), *(options.keep or ())], dialect)
    flow = lower(program)
    body = _body(dialect, program, flow, options).rstrip()
    source = render_sql("file", dialect, flow=flow, body=body, is_check=options.form in ("self-check", "dbt-test"))
    most = (options.form == "view" and dialect.most_view_characters) or dialect.most_characters
    if most and len(source) > most:
        limit = f"{dialect.title} {dialect.size_limit.format(most)}"
        warnings.warn(f"the statement has {len(source):,} characters, and {limit}", RulecWarning, stacklevel=2)
    return source


def dbt_files(dialect: Dialect, program: Program, options: CodeOptions) -> dict[str, str]:
    """The model and its test, by their paths in a dbt project."""
    name = dbt.model_name(options)
    forms = {f"models/{name}.sql": "dbt", f"tests/{name}_agrees_with_its_rules.sql": "dbt-test"}
    return {path: generate(dialect, program, replace(options, form=form)) for path, form in forms.items()}


def _body(dialect: Dialect, program: Program, flow: Flow, options: CodeOptions) -> str:
    names = output_names(program, options)
    if options.form == "case":
        if (match := flow.only_match) is None:
            raise RulecError(
                "only a plain first-match list is a bare CASE; these rules need stages, so use the form 'select'"
            )
        inline = Spelling(flow, replace(dialect, reads_once=False), "")  # a generated column can hold no subquery
        return "  " + layouts.first_match(match, inline.literals(match.column(match.results[0])), inline)
    if options.form == "self-check":
        return self_check(program, flow, dialect, names, select(flow, dialect, names, WITNESSES, None))
    if options.form == "dbt":
        return dbt.model(flow, dialect, names, options)
    if options.form == "dbt-test":
        return dbt.test(program, flow, dialect, names, options)
    statement = select(flow, dialect, names, qualified(options.table, dialect), options.keep)
    if options.form != "view":
        return statement
    if dialect.freezes_views and options.keep is None:
        raise RulecError(
            f"{dialect.title} fixes the columns of * when a view is made, so after a change to the table the view "
            "would give values under the wrong names; name the columns to pass through with --keep"
        )
    return f"CREATE VIEW {qualified(options.name, dialect)} AS\n{statement};"

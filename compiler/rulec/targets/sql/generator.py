"""From a program to SQL, in each form."""

import warnings
from dataclasses import replace

from rulec.targets.settings import Code
from rulec.targets.spelling import refuse_nul
from rulec.targets.sql import dbt
from rulec.targets.sql.dialect import Dialect
from rulec.targets.sql.lists import first_match
from rulec.targets.sql.names import output_names, qualified, refuse_case_twins
from rulec.targets.sql.self_check import WITNESSES, self_check
from rulec.targets.sql.spelling import Spelling
from rulec.targets.sql.statement import refuse_long_lists, render_sql, select
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Program


def generate(dialect: Dialect, program: Program, code: Code) -> str:
    refuse_nul(program, dialect.title)
    refuse_case_twins([*(feature.name for feature in program.inputs), *(code.keep or ())], dialect)
    body, is_check = _body(dialect, program, code).rstrip(), code.form in ("self-check", "dbt-test")
    source = render_sql("file", program, dialect, body=body, is_check=is_check)
    most = (code.form == "view" and dialect.most_view_characters) or dialect.most_characters
    if most and len(source) > most:
        limit = f"{dialect.title} {dialect.size_limit.format(most)}"
        warnings.warn(f"the statement has {len(source):,} characters, and {limit}", RulecWarning, stacklevel=2)
    return source


def dbt_files(dialect: Dialect, program: Program, code: Code) -> dict[str, str]:
    """The model and its test, by their paths in a dbt project."""
    name = dbt.model_name(code)
    forms = {f"models/{name}.sql": "dbt", f"tests/{name}_agrees_with_its_rules.sql": "dbt-test"}
    return {path: generate(dialect, program, replace(code, form=form)) for path, form in forms.items()}


def _body(dialect: Dialect, program: Program, code: Code) -> str:
    names = output_names(program, code)
    if code.form == "case":
        if program.combine is not None:
            raise RulecError(
                "a vote, a sum or a card needs several stages, so it is no bare CASE; use the form 'select'"
            )
        refuse_long_lists(program, dialect)
        outcomes = [rule.outcome for rule in program.lists[0].all_rules]
        inline = replace(dialect, reads_once=False)  # a generated column or an index can hold no subquery
        column = first_match(names.prediction, program.lists[0], outcomes, Spelling(program, inline, ""))
        return render_sql("case", program, dialect, column=column)
    if code.form == "self-check":
        return self_check(program, dialect, names, select(program, dialect, names, WITNESSES, None))
    if code.form in ("dbt", "dbt-test"):
        return (dbt.model if code.form == "dbt" else dbt.test)(program, dialect, names, code)
    statement = select(program, dialect, names, qualified(code.table, dialect), code.keep)
    return f"CREATE VIEW {qualified(code.name, dialect)} AS\n{statement};" if code.form == "view" else statement

"""A dbt model that scores a `ref()` or a `source()`, and a test that runs that model's code on the witness rows."""

import re

from rulec.targets.flow import Flow
from rulec.targets.settings import CodeOptions
from rulec.targets.spelling import name_words
from rulec.targets.sql.dialect import Dialect
from rulec.targets.sql.names import OutputNames, name_parts
from rulec.targets.sql.query import kept_columns, render_sql, select
from rulec.targets.sql.self_check import WITNESSES, self_check, witness_columns
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Program

_HOLE = "\0"  # no name or text of a program holds it
_JINJA = re.compile(r"\{(?=[{%#\r\0])|\r")  # Jinja also makes a line feed of a carriage return


def model_name(code: CodeOptions) -> str:
    return "_".join(name_words(code.name, "dbt"))


def model(flow: Flow, dialect: Dialect, names: OutputNames, code: CodeOptions) -> str:
    statement = select(flow, dialect, names, _HOLE, code.keep)
    if dialect.dbt_needs_ascii and (found := re.search(r"[^\0-\x7f]", statement)):
        raise RulecError(
            f"dbt's adapter for {dialect.title} may damage {found[0]!r} in a column's name; rename the column"
        )
    return _as_text(statement).replace(_HOLE, _relation(code))


def test(program: Program, flow: Flow, dialect: Dialect, names: OutputNames, code: CodeOptions) -> str:
    """The model's code is taken from dbt's graph, so the test fails if someone edits the model."""
    swaps = [(_relation(code), WITNESSES)]
    if code.keep:  # the expected answers must be passed through too
        passed = ",\n  ".join(kept_columns(code.keep, names, dialect))
        wider = ", ".join(kept_columns([*code.keep, *witness_columns(program, names)], names, dialect))
        swaps.append((f"SELECT\n  {_as_text(passed)},", f"SELECT\n  {_as_text(wider)},"))
    swapped = "".join(f" | replace({old!a}, {new!a})" for old, new in swaps)
    scoring = render_sql("dbt_scoring", dialect, model=model_name(code), swapped=swapped).rstrip()
    return _as_text(self_check(program, flow, dialect, names, _HOLE, code.keep or ())).replace(_HOLE, scoring)


def _relation(code: CodeOptions) -> str:
    parts = name_parts(code.table)
    if len(parts) > 2 or not all(re.fullmatch(r"[\w .-]+", part) for part in parts):
        raise RulecError(f"for dbt, the table is the name of a model or seed, or source.table; found {code.table!r}")
    if parts == [model_name(code)]:
        raise RulecError(f"the dbt model {parts[0]!r} cannot select from itself; give it another name")
    return f"{{{{ {'ref' if len(parts) == 1 else 'source'}({', '.join(map(repr, parts))}) }}}}"


def _as_text(sql: str) -> str:
    """Jinja that gives this SQL, whatever users' names and texts are in it."""
    return _JINJA.sub(lambda found: f"{{{{ {found[0]!r} }}}}", sql)

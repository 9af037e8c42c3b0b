"""The user's choices about generated code. Each field is a keyword of `rulec.compile`, and a flag."""

from dataclasses import dataclass

from rulec.base.options import option, require_choice
from rulec_runtime.errors import RulecError

FORMS = ("select", "view", "case", "self-check", "dbt", "dbt-test")


@dataclass(frozen=True)
class CodeOptions:
    name: str = option("model", "Names the files, the Java class, the R functions and the SQL view or dbt model.")
    table: str = option("data", "SQL: the table to score; may be schema.table.")
    form: str = option(
        "select",
        "SQL: a 'select', a 'view', the bare 'case' expression, a 'self-check', a 'dbt' model, or its 'dbt-test'.",
    )
    keep: tuple[str, ...] | None = option(None, "SQL: pass this column through, not all. Repeatable.")
    prefix: str = option("", "SQL: put this before the names of the output columns.")
    package: str | None = option(None, "Java: the package of the class.")
    exact_text: bool = option(False, "In CSV, put no apostrophe before text that a spreadsheet would run as a formula.")
    allow_stale: bool = option(False, "Go on although the rules were edited after their probabilities were measured.")

    def __post_init__(self) -> None:
        require_choice("form", self.form, FORMS)
        if isinstance(self.keep, str):
            raise RulecError(f"keep takes a list of names, such as [{self.keep!r}]")

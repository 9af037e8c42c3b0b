"""The user's choices about generated code. Each field is a keyword of `rulec.compile`, and a flag."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rulec.base.options import option, require_choice
from rulec_runtime.errors import RulecError

FORMS = ("select", "view", "case", "self-check", "dbt", "dbt-test")
PHRASES_HELP = "A CSV file with a column's name and its reason on each line."
EVENT_HELP = "The class that the top reasons explain, if not the event; for a number, high (the default) or low."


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

    @property
    def contributes(self) -> bool:
        return False


@dataclass(frozen=True)
class CompileOptions(CodeOptions):
    """With the options that `build` lacks: what it learns has reasons of its own."""

    contributions: bool = option(False, "C, Java, Python: add a function for a row's contributions and top reasons.")
    reasons: Any = option(None, f"The same, with the reasons in words. {PHRASES_HELP}", typed_as=Path)
    positive_class: Any = option(None, EVENT_HELP, typed_as=str)

    @property
    def contributes(self) -> bool:
        return self.contributions or self.reasons is not None or self.positive_class is not None

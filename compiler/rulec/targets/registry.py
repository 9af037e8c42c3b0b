"""The targets, and `rulec.compile`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from os import PathLike
from typing import Any

from rulec.analysis.staleness import require_fresh
from rulec.base import progress
from rulec.base.options import only_options, require_choice
from rulec.language.parser import as_program, validated
from rulec.spreadsheets.writing import card_csv
from rulec.targets import c, javascript, pmml, python, r, r_conditions
from rulec.targets.flow import Flow
from rulec.targets.java import generator as java
from rulec.targets.java.spelling import checked_package, class_name
from rulec.targets.lowering import lower
from rulec.targets.settings import CodeOptions, CompileOptions
from rulec.targets.spelling import name_words, refuse_nul
from rulec.targets.sql import generator as sql
from rulec.targets.sql.dialects import DIALECTS
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Program, Vote


@dataclass(frozen=True)
class Language:
    generate: Callable[[Program, CodeOptions], str]
    extension: str
    shapes: tuple[str, ...] = ("list", "vote", "sum", "card")
    by_default: bool = True  # whether `build` writes it, and `verify` runs it, unless `--to` names others


def _lowered(write: Callable[[Flow, CodeOptions], str], without_nul: str = "") -> Callable[[Program, CodeOptions], str]:
    """`without_nul` is the name of a language whose text cannot hold the NUL character."""

    def generate(program: Program, options: CodeOptions) -> str:
        if without_nul:
            refuse_nul(program, without_nul)
        return write(lower(program, options), options)

    return generate


TABLE = "table"
"""A card for a person to read and edit in a spreadsheet. It is no code, so it is not among the targets."""

_IGNORED_FORMS = ("select", "view", "case")  # by other languages, so that one command can write SQL and them
CONTRIBUTING = ("python", "java", "c")
_DEFAULT_DIALECTS = ("sqlite", "duckdb", "postgres", "mysql", "spark")

TARGETS = {
    "python": Language(_lowered(python.generate), ".py"),
    "java": Language(_lowered(java.generate), ".java"),
    "r": Language(_lowered(r.generate, without_nul="R"), ".R"),
    "r-conditions": Language(r_conditions.generate, ".conditions.csv", ("list",)),
    "c": Language(_lowered(c.generate, without_nul="C"), ".c", by_default=False),
    "javascript": Language(_lowered(javascript.generate), ".mjs", by_default=False),
    "pmml": Language(pmml.generate, ".pmml", ("list", "card"), by_default=False),
    **{
        name: Language(partial(sql.generate, dialect), f".{name}.sql", by_default=name in _DEFAULT_DIALECTS)
        for name, dialect in DIALECTS.items()
    },
}


def compile(program: Program | str | PathLike[str], target: str, **options: Any) -> str:
    """The source text of a program, or of a rules file, in a target language.

    The options are `name`, `table`, `form`, `keep`, `prefix`, `package`, `exact_text`, `allow_stale`, `contributions`,
    `reasons` and `positive_class`, as for `rulec compile`.
    """
    program = as_program(program) if isinstance(program, str | PathLike) else program
    code = only_options(CompileOptions, options, "compile")
    source = generate(program, target, code)
    require_fresh(program, code.allow_stale)
    return source


def generate(program: Program, target: str, code: CodeOptions) -> str:
    require_choice("the target", target, [*TARGETS, TABLE])
    if target not in (*DIALECTS, TABLE) and code.form not in _IGNORED_FORMS:
        raise RulecError(f"the form {code.form} is for SQL, not for {target}")
    if code.contributes and target not in CONTRIBUTING:
        raise RulecError(
            f"{target} cannot give contributions or their reasons. Compile to c, java or python, "
            "or work them out with `rulec contributions` and join them to the table"
        )
    if target == TABLE:
        return card_csv(validated(program))
    with progress.stage(f"compiling to {target}"):
        return TARGETS[target].generate(validated(program), code)


def chosen_targets(names: Iterable[str] | None) -> list[str]:
    targets = list(dict.fromkeys(str(name).lower() for name in ([names] if isinstance(names, str) else names or ())))
    for target in targets:
        require_choice("a target", target, TARGETS)
    return targets


def targets_for(program: Program) -> list[str]:
    """The targets that are taken when none is named."""
    is_staged = program.needed_lets or program.decisions  # which a table of conditions cannot hold
    shape = _shape_of(program)
    chosen = [name for name, language in TARGETS.items() if language.by_default and shape in language.shapes]
    return [name for name in chosen if not (is_staged and name == "r-conditions")]


def _shape_of(program: Program) -> str:
    if program.combine is None:
        return "list"
    return "card" if program.card else "vote" if isinstance(program.combine, Vote) else "sum"


def file_name(target: str, code: CodeOptions) -> str:
    stem = class_name(code.name) if target == "java" else file_stem(code)
    return stem + (".card.csv" if target == TABLE else TARGETS[target].extension)


def check_names(code: CodeOptions) -> None:
    """Refuse, before any slow work, a name or package from which not every target's file can be made."""
    file_stem(code)
    class_name(code.name)
    checked_package(code.package)


def file_stem(code: CodeOptions) -> str:
    return "_".join(name_words(code.name, "a file name"))


def generate_each(program: Program, targets: Iterable[str], code: CodeOptions) -> tuple[dict[str, str], dict[str, str]]:
    """By target: the source of those that can express the program, and why the others cannot."""
    program = validated(program)
    sources = {}
    refusals = {}
    for target in targets:
        try:
            sources[target] = generate(program, target, code)
        except RulecError as error:
            refusals[target] = str(error)
    return sources, refusals

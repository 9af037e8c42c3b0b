"""SQL identifiers: quoting them, refusing those that an engine cannot hold, and naming the outputs."""

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass

from rulec.targets.settings import CodeOptions
from rulec.targets.sql.dialect import Dialect
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Program
from rulec_runtime.outputs import Output, outputs_of


@dataclass(frozen=True)
class OutputNames:
    """The name of each output's column."""

    columns: dict[Output, str]
    working: str  # the prefix of the columns that only carry values between stages

    @property
    def scores(self) -> list[str]:
        """These are working columns too, which every form passes on."""
        return [name for output, name in self.columns.items() if output.part == "scores"]


def output_names(program: Program, options: CodeOptions) -> OutputNames:
    """The usual names, or with `model_` before them if an input column has one of them."""
    inputs = {name.casefold() for name in (options.keep or ()) or (feature.name for feature in program.features)}
    inputs |= {feature.name.casefold() for feature in program.inputs}
    inputs |= {program.target.name.casefold()} if options.keep is None else set()
    outputs = [output for output in outputs_of(program) if not output.is_void]
    titles = [output.title for output in outputs if output.label is not None]
    are_plain = all(re.fullmatch(r"probability_[A-Za-z0-9_]{1,30}", title) for title in titles)
    are_plain = are_plain and len({title.lower() for title in titles}) == len(titles)
    prefix = options.prefix
    while True:
        working = prefix + "rulec_"
        columns = {
            output: (working if output.part == "scores" else prefix) + (output.title if are_plain else output.name)
            for output in outputs
        }
        clashes = inputs & {name.casefold() for name in columns.values()}
        if not clashes and not any(name.startswith(working.casefold()) for name in inputs):
            return OutputNames(columns, working)
        prefix = "model_" + prefix


def quoted(name: str, dialect: Dialect) -> str:
    flaw = "is empty" if not name else "holds the NUL character" if "\0" in name else dialect.name_flaw(name)
    if flaw:
        raise RulecError(f"{dialect.title} cannot hold the name {name!r}, which {flaw}; rename it")
    return dialect.quote(name)


def qualified(name: str, dialect: Dialect) -> str:
    return ".".join(quoted(part, dialect) for part in name_parts(name))


def name_parts(name: str) -> list[str]:
    """`schema.table`, in which a part that has a dot of its own stands in double quotes."""
    try:
        return next(csv.reader([name], delimiter=".", strict=True)) if "." in name else [name]
    except csv.Error:
        raise RulecError(
            f'cannot read {name!r} as schema.table; put a part that has a dot in "double quotes"'
        ) from None


def refuse_case_twins(names: Iterable[str], dialect: Dialect) -> None:
    seen: dict[str, str] = {}
    for name in names if dialect.names_ignore_case else ():
        if (twin := seen.setdefault(name.casefold(), name)) != name:
            raise RulecError(f"{dialect.title} cannot tell the columns {twin!r} and {name!r} apart; rename one")

"""SQL identifiers: quoting them, refusing those that an engine cannot hold, and naming the outputs."""

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass

from rulec.targets.settings import Code
from rulec.targets.sql.dialects import Dialect
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Program, Sum, has_probabilities
from rulec_runtime.text import plain_text


@dataclass(frozen=True)
class OutputNames:
    """The names of the output columns. Those that a program does not have are None or empty."""

    prediction: str
    rule_id: str | None
    reason: str | None
    probabilities: list[str]
    scores: list[str]
    working: str  # the prefix of the columns that only carry values between stages


def output_names(program: Program, code: Code) -> OutputNames:
    """The usual names, or with `model_` before them if an input column has one of them."""
    inputs = {name.casefold() for name in (code.keep or ()) or (feature.name for feature in program.features)}
    inputs |= {feature.name.casefold() for feature in program.inputs}
    inputs |= {program.target.name.casefold()} if code.keep is None else set()
    prefix = code.prefix
    while True:
        outputs = _prefixed(program, prefix)
        own = [outputs.prediction, outputs.rule_id, outputs.reason, *outputs.probabilities]
        clashes = inputs & {name.casefold() for name in own if name}
        if not clashes and not any(name.startswith(outputs.working.casefold()) for name in inputs):
            return outputs
        prefix = "model_" + prefix


def quoted(name: str, dialect: Dialect) -> str:
    flaw = "is empty" if not name else "holds the NUL character" if "\0" in name else dialect.name_flaw(name)
    if flaw:
        raise RulecError(f"{dialect.title} cannot hold the name {name!r}, which {flaw}; rename it")
    return dialect.quote + name.replace(dialect.quote, dialect.quote * 2) + dialect.quote


def qualified(name: str, dialect: Dialect) -> str:
    """`schema.table`, in which a part that has a dot of its own stands in double quotes."""
    try:
        parts = next(csv.reader([name], delimiter=".", strict=True)) if "." in name else [name]
    except csv.Error:
        raise RulecError(
            f'cannot read {name!r} as schema.table; put a part that has a dot in "double quotes"'
        ) from None
    return ".".join(quoted(part, dialect) for part in parts)


def refuse_case_twins(names: Iterable[str], dialect: Dialect) -> None:
    seen: dict[str, str] = {}
    for name in names if dialect.names_ignore_case else ():
        if (twin := seen.setdefault(name.casefold(), name)) != name:
            raise RulecError(f"{dialect.title} cannot tell the columns {twin!r} and {name!r} apart; rename one")


def _prefixed(program: Program, prefix: str) -> OutputNames:
    first_match, working = program.combine is None, prefix + "rulec_"
    has_reasons = first_match and any(rule.reason is not None for rule in program.lists[0].all_rules)
    labels = [plain_text(label) for label in program.target.classes] if has_probabilities(program) else []
    plain = all(re.fullmatch(r"[A-Za-z0-9_]{1,30}", label) for label in labels)
    if not plain or len({label.lower() for label in labels}) < len(labels):
        labels = [str(position + 1) for position in range(len(labels))]
    score_count = len(program.combine.start) if isinstance(program.combine, Sum) else 0
    return OutputNames(
        prediction=prefix + "prediction",
        rule_id=prefix + "rule_id" if first_match else None,
        reason=prefix + "reason" if has_reasons else None,
        probabilities=[f"{prefix}probability_{label}" for label in labels],
        scores=[f"{working}score_{slot + 1}" for slot in range(score_count)],
        working=working,
    )

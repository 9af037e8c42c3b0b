"""SQL identifiers: quoting them, refusing those that an engine cannot hold, and naming the outputs."""

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass

from rulec.targets.settings import Code
from rulec.targets.sql.dialect import Dialect
from rulec_runtime.cards import REASONS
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
    points: str | None
    card_reasons: list[str]
    working: str  # the prefix of the columns that only carry values between stages

    @property
    def by_output(self) -> dict[str, str]:
        """Each column's name, under the name that the verifier has for that output."""
        names = {"prediction": self.prediction, "rule_id": self.rule_id, "reason": self.reason, "points": self.points}
        for stem, own in (("probability", self.probabilities), ("score", self.scores), ("reason", self.card_reasons)):
            names |= {f"{stem}_{place + 1}": name for place, name in enumerate(own)}
        return {output: name for output, name in names.items() if name}


def output_names(program: Program, code: Code) -> OutputNames:
    """The usual names, or with `model_` before them if an input column has one of them."""
    inputs = {name.casefold() for name in (code.keep or ()) or (feature.name for feature in program.features)}
    inputs |= {feature.name.casefold() for feature in program.inputs}
    inputs |= {program.target.name.casefold()} if code.keep is None else set()
    prefix = code.prefix
    while True:
        outputs = _prefixed(program, prefix)
        clashes = inputs & {name.casefold() for name in outputs.by_output.values()}
        if not clashes and not any(name.startswith(outputs.working.casefold()) for name in inputs):
            return outputs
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
        points=prefix + "points" if program.card else None,
        card_reasons=[f"{prefix}reason_{place + 1}" for place in range(REASONS if program.card else 0)],
        working=working,
    )

"""`rulec cover`."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from rulec.base.options import option, require_count
from rulec.cli.arguments import DataFile, Output
from rulec.cli.terminal import emit, notice
from rulec.ensembles.options import Source
from rulec.language.parser import load
from rulec.language.printer import dumps
from rulec.tables.reading import Reading
from rulec_runtime.errors import RulecError

PoolFile = Annotated[Path, typer.Argument(metavar="POOL", help="A file that --save-pool wrote.", show_default=False)]


Covered = Annotated[
    str | None, typer.Option(help="Without a model, cover the classes in this column, if not the pool's target.")
]


@dataclass(frozen=True)
class Choice:
    favour: tuple[str, ...] = option(
        (), "FEATURE or FEATURE=WEIGHT: its rules count ten, or WEIGHT, times. Repeatable."
    )
    ban: tuple[str, ...] = option((), "A feature that no rule may test. Repeatable.")
    favour_rule: tuple[str, ...] = option((), "ID or ID=WEIGHT: this rule counts ten, or WEIGHT, times. Repeatable.")
    ban_rule: tuple[str, ...] = option((), "The id of a rule to leave out. Repeatable.")
    max_rules: int | None = option(None, "At most this many rules, beside the default.")
    max_conditions: int | None = option(None, "Leave out rules with more conditions than this.")

    def __post_init__(self) -> None:
        require_count("--max-rules", self.max_rules)
        require_count("--max-conditions", self.max_conditions)


def run(
    file: PoolFile,
    path: DataFile,
    source: Source,
    choice: Choice,
    reading: Reading,
    target: Covered = None,
    output: Output = None,
) -> None:
    """Choose a rule list from a saved TE2Rules pool, favouring or banning features and rules."""
    from rulec.api.pools import cover_file
    from rulec.api.summary import rules_text
    from rulec.learners.te2rules.pool import require_pool, rule_weights

    pool = load(file)
    require_pool(pool, file)
    features = _weights(choice.favour, pool.variables)
    rules = _weights(choice.favour_rule, [rule.id for rule in pool.rules])
    weights = rule_weights(pool, features, choice.ban, rules, choice.ban_rule)
    program, summary = cover_file(pool, weights, path, target, source, reading, choice.max_rules, choice.max_conditions)
    emit(dumps(program), output)
    if output is None:
        notice(summary)
    else:
        print(rules_text(program), summary, sep="\n\n")


def _weights(given: tuple[str, ...], names: Collection[str]) -> dict[str, float]:
    """A name may itself hold an equals sign."""
    from rulec.learners.te2rules.pool import FAVOUR

    weights = {}
    for text in given:
        name, sign, weight = (text, "", "") if text in names else text.rpartition("=")
        try:
            weights[name if sign else text] = float(weight) if sign else FAVOUR
        except ValueError:
            raise RulecError(f"the weight in {text!r} must be a number") from None
    return weights

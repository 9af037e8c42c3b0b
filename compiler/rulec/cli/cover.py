"""`rulec cover`."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rulec.base import progress
from rulec.base.options import option, require_count
from rulec.cli.arguments import DataFile, Output
from rulec.cli.learning_flags import CUTOFF_HELP, XGBOOST_MISSING_HELP
from rulec.cli.terminal import emit, notice
from rulec.language.parser import load
from rulec.language.printer import dumps
from rulec.tables.reading import Reading
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Program

if TYPE_CHECKING:
    from rulec.learners.task import Task

PoolFile = Annotated[Path, typer.Argument(metavar="POOL", help="A file that --save-pool wrote.", show_default=False)]


@dataclass(frozen=True)
class Goal:
    """What the rules are to cover."""

    model: Path | None = option(None, "Cover this model's predictions. Loading a joblib or pickle file runs its code.")
    target: str | None = option(None, "Without a model, cover the classes in this column, if not the pool's target.")
    cutoff: float | None = option(None, CUTOFF_HELP)
    xgboost_missing: float | None = option(None, XGBOOST_MISSING_HELP)

    def __post_init__(self) -> None:
        if self.model is not None and self.target is not None:
            raise RulecError("give either --model or --target, not both")
        if self.model is None and (self.cutoff, self.xgboost_missing) != (None, None):
            raise RulecError("--cutoff and --xgboost-missing describe a model, but no --model is given")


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


def run(file: PoolFile, path: DataFile, goal: Goal, choice: Choice, reading: Reading, output: Output = None) -> None:
    """Choose a rule list from a saved TE2Rules pool, favouring or banning features and rules."""
    from rulec.cli.summary import rules_text
    from rulec.learners.te2rules.fidelity import fidelity_text, measure_fidelity
    from rulec.learners.te2rules.pool import require_pool
    from rulec.learners.te2rules.weighting import rule_weights, weighted_cover

    pool = load(file)
    require_pool(pool, file)
    features = _weights(choice.favour, [feature.name for feature in pool.features])
    rules = _weights(choice.favour_rule, [rule.id for rule in pool.rules])
    weights = rule_weights(pool, features, choice.ban, rules, choice.ban_rule)
    with progress.stage(f"covering {path.name}"):
        task = _read_task(pool, path, goal, reading)
        task = replace(task, max_rules=choice.max_rules, max_conditions=choice.max_conditions)
        program = weighted_cover(pool, weights, task)

    measured = measure_fidelity(program, task.table, task.goal, {rule.outcome for rule in pool.rules})
    against = "the model" if goal.model else f"column {task.target.name!r} (no --model was given)"
    summary = fidelity_text(against, {"given": measured})
    emit(dumps(program), output)
    if output is None:
        notice(summary)
    else:
        print(rules_text(program), summary, sep="\n\n")


def _read_task(pool: Program, path: Path, goal: Goal, reading: Reading) -> "Task":
    from rulec.learners.preparing import prepare_task
    from rulec.learners.task import Task
    from rulec.tables.files import has_column, read_declared
    from rulec.tables.labels import labels_for

    if goal.model is not None:
        table = read_declared(path, pool.features, reading).table
        asked = prepare_task(table, model=goal.model, cutoff=goal.cutoff, xgboost_missing=goal.xgboost_missing)
        return Task(table, labels_for(pool.target, asked.goal))
    target = replace(pool.target, name=goal.target or pool.target.name)
    if goal.target is None and not has_column(path, target.name, reading, pool.inputs):
        raise RulecError(f"{path} has no column {target.name!r}; say what to cover: --model FILE, or --target COLUMN")
    read = read_declared(path, pool.inputs, reading, target)
    if read.labels is None or not read.table.row_count:
        raise RulecError(f"{path} has no rows")
    return Task(read.table, read.labels)


def _weights(given: tuple[str, ...], names: Collection[str]) -> dict[str, float]:
    """A name may itself hold an equals sign."""
    from rulec.learners.te2rules.weighting import FAVOUR

    weights = {}
    for text in given:
        name, sign, weight = (text, "", "") if text in names else text.rpartition("=")
        try:
            weights[name if sign else text] = float(weight) if sign else FAVOUR
        except ValueError:
            raise RulecError(f"the weight in {text!r} must be a number") from None
    return weights

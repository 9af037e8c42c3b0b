"""`rulec intrees`: a sub-command per stage. Rule sets pass between them as tables."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import rulec
from rulec.api.options import Data, Learning, Request
from rulec.base import progress
from rulec.base.options import require_choice
from rulec.cli.arguments import DataFile, Output
from rulec.cli.flags import Command, Group, with_flag_groups
from rulec.cli.measure import AnyRules
from rulec.cli.outputs import TableOutput
from rulec.cli.terminal import emit, notice
from rulec.ensembles.options import Model
from rulec.learners.stel.options import Discretizing, Extraction, Interactions, Ordering, Pruning, Selection
from rulec.tables.column_options import ColumnOptions
from rulec.tables.reading import Reading
from rulec_runtime.errors import RulecError
from rulec_runtime.text import counted

if TYPE_CHECKING:
    from rulec.evaluation.rule_sets import RuleSet
    from rulec.learners.task import Task

app = typer.Typer(cls=Group, help="Run the stages of inTrees one at a time.", no_args_is_help=True)

Seed = Annotated[int, typer.Option(help="The same seed gives the same rules.")]
_ITEMS = ("pairs", "variables", "mixed")


def _command(function: Callable[..., None]) -> Callable[..., None]:
    return app.command(cls=Command)(with_flag_groups(function))


@_command
def extract(
    path: DataFile,
    data: Data,
    source: Model,
    options: Extraction,
    reading: Reading,
    predictions: Annotated[bool, typer.Option("--predictions", help="Add what the trees predict.")] = False,
    seed: Seed = 0,
    output: TableOutput = None,
) -> None:
    """Extract conditions from a model's trees, or from a forest that is trained on DATA."""
    from rulec.learners.stel.extracting import extract_conditions, extract_rules

    task = _read_task(path, data, source, reading, seed)
    with progress.stage("extracting conditions"):
        _write((extract_rules if predictions else extract_conditions)(task, options), output)


@_command
def measure(
    file: AnyRules,
    path: DataFile,
    data: Data,
    source: Model,
    levels: Discretizing,
    reading: Reading,
    median: Annotated[bool, typer.Option("--median", help="In a regression, predict medians.")] = False,
    output: TableOutput = None,
) -> None:
    """Give each condition a prediction, a frequency and an error."""
    given = _inputs(file, _read_task(path, data, source, reading), levels)
    with progress.stage("measuring rules"):
        _write(rulec.intrees.measure_rules(*given, median=median), output)


@_command
def rank(
    file: AnyRules,
    by: Annotated[
        list[str] | None, typer.Option(help="A figure to rank by. Repeatable. (default: error, frequency, length)")
    ] = None,
    top: Annotated[int | None, typer.Option(min=1, help="Keep only this many rules.")] = None,
    output: TableOutput = None,
) -> None:
    """Put the best rules first."""
    from rulec.api.rule_tables import read_rules

    rules = read_rules(file)
    _write((rulec.intrees.rank_rules(rules, by) if by else rulec.intrees.rank_rules(rules))[:top], output)


@_command
def prune(
    file: AnyRules,
    path: DataFile,
    data: Data,
    source: Model,
    levels: Discretizing,
    options: Pruning,
    reading: Reading,
    validation: Annotated[Path | None, typer.Option(help="Prune by the error on this table.")] = None,
    output: TableOutput = None,
) -> None:
    """Drop the tests that a rule does not need."""
    task = _read_task(path, data, source, reading)
    given = _inputs(file, task, levels)
    rows = _validation_rows(validation, task, levels, reading) if validation else None
    with progress.stage("pruning rules"):
        _write(rulec.intrees.prune_rules(*given, validation=rows, **asdict(options)), output)


@_command
def select(
    file: AnyRules,
    path: DataFile,
    data: Data,
    source: Model,
    levels: Discretizing,
    options: Selection,
    reading: Reading,
    seed: Seed = 0,
    output: TableOutput = None,
) -> None:
    """Select a few relevant rules with a regularised random forest."""
    given = _inputs(file, _read_task(path, data, source, reading), levels)
    with progress.stage("selecting rules"):
        _write(rulec.intrees.select_rules(*given, random_state=seed, **asdict(options)), output)


@_command
def interactions(
    file: AnyRules,
    options: Interactions,
    items: Annotated[
        str, typer.Option(help="pairs (variable and value), variables, or mixed (values of categories only).")
    ] = "pairs",
    output: TableOutput = None,
) -> None:
    """Find the combinations of tests or variables that recur in measured rules."""
    from rulec.api.rule_tables import read_rules
    from rulec.cli.rule_tables import write_rules

    require_choice("--items", items, _ITEMS)
    with progress.stage("counting patterns"):
        rules, settings = read_rules(file), asdict(options)
        if items == "pairs":
            _write(rulec.intrees.frequent_interactions(rules, **settings), output)
        else:
            write_rules(rulec.intrees.frequent_variables(rules, keep_categories=items == "mixed", **settings), output)


@_command
def stel(
    file: AnyRules,
    path: DataFile,
    data: Data,
    source: Model,
    levels: Discretizing,
    options: Ordering,
    reading: Reading,
    max_rules: Annotated[int | None, typer.Option(help="At most this many rules, beside the default.")] = None,
    output: Output = None,
) -> None:
    """Order rules into a first-match list, and write it as a .rules file."""
    given = _inputs(file, _read_task(path, data, source, reading), levels)
    with progress.stage("ordering rules"):
        program = rulec.intrees.build_stel(*given, max_rules=max_rules, **asdict(options))
    emit(rulec.dumps(program), output)


@_command
def vote(
    file: AnyRules,
    path: DataFile,
    data: Data,
    source: Model,
    levels: Discretizing,
    reading: Reading,
    output: Output = None,
) -> None:
    """Let all the rules vote, and write that as a .rules file."""
    given = _inputs(file, _read_task(path, data, source, reading), levels)
    emit(rulec.dumps(rulec.intrees.build_vote(*given)), output)


def _read_task(path: Path, data: Data, source: Model, reading: Reading, seed: int = 0) -> "Task":
    from rulec.api.training import read_task

    if data.weights is not None:
        raise RulecError("inTrees takes no case weights; leave the column out with --ignore")
    return read_task(
        Request(path, data, source, Learning(seed=seed), reading, columns=ColumnOptions(finds_codes=False))
    )


def _inputs(file: Path, task: "Task", levels: Discretizing) -> tuple[Any, Any, Any]:
    """A stage's rules, X and y."""
    from rulec.api.rule_tables import read_rules

    y = rulec.intrees.discretize(task.goal, levels.discretize) if levels.discretize else task.goal
    return read_rules(file), task.table, y


def _validation_rows(path: Path, task: "Task", levels: Discretizing, reading: Reading) -> tuple[Any, Any]:
    from rulec.evaluation.levels import as_levels, equal_frequency_cuts
    from rulec.tables.files import read_declared
    from rulec.tables.labels import Labels

    read = read_declared(path, task.table.features, reading, None if task.imitates else task.target)
    table = read.table.with_levels(task.table.levels)
    goal = read.labels or Labels(task.target, (task.model or task.ensemble).predict(table))
    return table, as_levels(goal, equal_frequency_cuts(task.goal, levels.discretize)) if levels.discretize else goal


def _write(rules: "RuleSet", output: Path | None) -> None:
    from rulec.cli.rule_tables import write_rules

    write_rules(rules.to_frame(), output)
    if output is not None:
        notice(f"Wrote {counted(len(rules), 'condition' if rules.outcomes is None else 'rule')} to {output}.")

"""What the user asks of a rule list or a points card, checked against the task."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from rulec.base.names import class_position, suggestion
from rulec.base.phrases import read_phrases
from rulec.language.parser import load, validated
from rulec.learners.costs import Costs, weighted_costs
from rulec.learners.operating_point import OperatingPoint
from rulec.learners.risk_options import RiskOptions
from rulec.learners.task import Task
from rulec.tables.labels import event_position
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Feature, Kind, Program
from rulec_runtime.text import counted


@dataclass(frozen=True)
class Constraints:
    """Features and classes are given by position.

    `features` are those that rules may test, and `directions` gives some of them +1 or -1. A regression has no
    `positive` class and no `costs`, which otherwise are `[true, predicted]` with the class weights multiplied in.
    `start` may test banned features. `reasons` are the user's phrases, by column or condition.
    """

    features: tuple[int, ...]
    directions: Mapping[int, int]
    positive: int | None
    costs: Costs | None
    point: OperatingPoint | None
    min_rows: int | None
    max_total_conditions: int | None
    start: Program | None
    reasons: Mapping[str, str]


def resolve(task: Task, options: RiskOptions) -> Constraints:
    rows = task.table.row_count if task.weights is None else int(task.cases_per_row @ (task.weights > 0))
    min_rows = options.min_samples_leaf
    if min_rows is not None:
        min_rows = math.ceil(min_rows * rows - 1e-9) if min_rows < 1 else int(min_rows)
        if min_rows > rows:
            raise RulecError(f"min_samples_leaf is {min_rows:,}, but the table has {counted(rows, 'row')}")
    return Constraints(
        features=_allowed_features(task, options.ban),
        directions=_directions(task, options),
        positive=positive_position(task, options.positive_class),
        costs=weighted_costs(options.costs, options.class_weight, task.goal, task.weights),
        point=_operating_point(task, options),
        min_rows=min_rows,
        max_total_conditions=options.max_total_conditions,
        start=None if options.start_from is None else given_program(options.start_from, "start_from", task),
        reasons={} if options.reasons is None else read_phrases(options.reasons),
    )


def positive_position(task: Task, given: Any = None) -> int | None:
    """The class that is given or else the event, by the true labels if there are any."""
    if given is not None:
        return class_position(task.target, given)
    return event_position(task.labels or task.goal, task.cases_per_row) if task.target.classes else None


def given_program(given: Any, option: str, task: Task) -> Program:
    """A program or a .rules file that an option names, whose target and tested features suit the task."""
    if not isinstance(given, Program | str | PathLike):
        raise RulecError(f"{option} must be a Program or the path of a .rules file; got {type(given).__name__}")
    program = validated(given) if isinstance(given, Program) else load(Path(given))
    rules = "the pinned rules" if option == "pin" else "the rules to start from"
    if bool(program.target.classes) != bool(task.target.classes):
        found, wanted = ("classes", "is a number") if program.target.classes else ("numbers", "has classes")
        raise RulecError(f"{rules} predict {found}, but target {task.target.name!r} {wanted}")
    for feature in program.inputs:
        _check_feature(feature, rules, task)
    return program


def _check_feature(feature: Feature, rules: str, task: Task) -> None:
    name, table = feature.name, task.table
    if name not in table:
        raise RulecError(f"{rules} test {name!r}, which {_absent(name, task)}")
    actual = table.features[table.position[name]]
    if actual.kind is not feature.kind:
        raise RulecError(f"{rules} declare {name!r} as {feature.kind}, but the data has it as {actual.kind}")
    if actual != feature:
        raise RulecError(f"{rules} and the data differ in which values of {name!r} mean missing")


def _absent(name: str, task: Task) -> str:
    return f"is not among the features to learn from{suggestion(name, list(task.table))}"


def _allowed_features(task: Task, ban: tuple[str, ...]) -> tuple[int, ...]:
    for name in ban:
        if name not in task.table:  # users keep one standing list of bans for all their tables
            warnings.warn(f"the ban on {name!r} does nothing, as it {_absent(name, task)}", RulecWarning, stacklevel=2)
    features = tuple(position for name, position in task.table.position.items() if name not in ban)
    if not features:
        raise RulecError("every feature is banned, so no rule can be written")
    return features


def _directions(task: Task, options: RiskOptions) -> dict[int, int]:
    rising = {ordered_position(task, name, "increasing"): 1 for name in options.increasing}
    return rising | {ordered_position(task, name, "decreasing"): -1 for name in options.decreasing}


def ordered_position(task: Task, name: str, option: str) -> int:
    """The position of a column that an option gives a shape to, which only one with an order can have."""
    if name not in task.table:
        raise RulecError(f"{option} names {name!r}, which {_absent(name, task)}")
    position = task.table.position[name]
    kind = task.table.features[position].kind
    if kind not in (Kind.NUMBER, Kind.BOOLEAN) and position not in task.table.ordered:
        raise RulecError(f"{option} names {name!r}, a {kind} that has no order; give it one with --ordered")
    return position


def _operating_point(task: Task, options: RiskOptions) -> OperatingPoint | None:
    if options.max_flagged is None and options.min_precision is None:
        return None
    name, classes = "min_precision" if options.max_flagged is None else "max_flagged", len(task.target.classes)
    if classes != 2:
        found = f"has {classes}" if classes else "is a number"
        raise RulecError(f"{name} needs two classes, but target {task.target.name!r} {found}")
    if options.costs is not None or options.class_weight is not None:
        warnings.warn(f"{name} says which rows to flag, so costs and class weights do nothing", RulecWarning, 2)
    return OperatingPoint(options.max_flagged, options.min_precision)

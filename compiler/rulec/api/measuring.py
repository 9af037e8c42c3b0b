"""`rulec.measure`."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from rulec.base import progress
from rulec.base.names import suggestion
from rulec.learners.stel import matching
from rulec.learners.stel.adopting import as_rule_set
from rulec.learners.stel.levels import as_levels, recorded_cuts
from rulec.learners.stel.rule_set import RuleSet
from rulec.learners.tallies import ProgramTally, RuleSetTally
from rulec.tables.files import Dataset, column_names, read_training, stream_declared
from rulec.tables.frames import as_frame
from rulec.tables.labels import Labels, as_labels
from rulec.tables.reading import Reading
from rulec.tables.table import Table
from rulec.tables.unseen import UnseenCategories
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Feature, Program, Target
from rulec_runtime.text import counted

Batch = tuple[Table, Labels]


def measure(rules: Program | RuleSet | pd.DataFrame, X: Any, y: Any = None, *, alone: bool = False) -> pd.DataFrame:
    """A row per rule, with its length, rows, frequency and error and, for classes, nine more measures.

    `X` is a table, or the path of a file, a folder or a pattern of files, which is read in batches. `y` holds
    the true values or names their column; by default that is the rules' target. A rule of a first-match list is
    measured on the rows that it decides, unless `alone`. The frame's `attrs` give the number of `rows` and,
    for a program, its `accuracy` or `rmse`.
    """
    if isinstance(X, str | PathLike):
        if y is not None and not isinstance(y, str):
            raise RulecError("with the path of a table, y must be the name of its target column")
        return measure_files(rules, Path(X), y, Reading(), alone=alone)
    if y is None or isinstance(y, str):
        y = _column(X, y or _target_name(rules))
    if isinstance(rules, Program):
        is_raw = recorded_cuts(rules) is not None and not _holds_text(y)
        target = Target(rules.target.name) if is_raw else rules.target
        return _of_program(rules, [matching.rows_for(list(rules.inputs), target, X, y)], alone)
    rule_set = matching.compacted(as_rule_set(rules, matching.declared_by(X)))
    labels = matching.labels_like(rule_set, y)
    rule_set = matching.aimed(rule_set, labels.target)
    assert rule_set.target is not None
    return _tallied(RuleSetTally(rule_set), [matching.rows_for(matching.inputs(rule_set), rule_set.target, X, labels)])


def measure_files(
    rules: Program | RuleSet | pd.DataFrame,
    path: Path,
    target: str | None,
    reading: Reading,
    *,
    alone: bool = False,
    task: str | None = None,
) -> pd.DataFrame:
    name = target or _target_name(rules)
    if isinstance(rules, Program):
        classes = () if recorded_cuts(rules) else rules.target.classes
        return _of_program(rules, _batches(path, rules.inputs, reading, Target(name, classes)), alone)
    rule_set = as_rule_set(rules, lambda names: _scanned(path, names, name, reading).table.features if names else ())
    if isinstance(rules, RuleSet) and rules.target is not None and name == rules.target.name:
        task = task or ("classification" if rules.target.classes else "regression")
    labels = _scanned(path, [], name, reading, task).labels
    assert labels is not None
    rule_set = matching.aimed(matching.compacted(rule_set), labels.target)
    assert rule_set.target is not None
    return _tallied(RuleSetTally(rule_set), _batches(path, matching.inputs(rule_set), reading, rule_set.target))


def _of_program(program: Program, batches: Iterable[Batch], alone: bool) -> pd.DataFrame:
    cuts, unseen = recorded_cuts(program), UnseenCategories(program)

    def as_predicted() -> Iterator[Batch]:
        for table, truth in batches:
            unseen.add(table)
            yield table, as_levels(truth, cuts) if cuts and not truth.target.classes else truth
        unseen.warn()

    return _tallied(ProgramTally(program, alone), as_predicted())


def _tallied(tally: ProgramTally | RuleSetTally, batches: Iterable[Batch]) -> pd.DataFrame:
    with progress.stage("measuring") as describe:
        for table, truth in batches:
            tally.add(table, truth)
            describe(f"measured {counted(tally.rows, 'row')}")
    if not tally.rows:
        raise RulecError("the table has no rows with a value of the target")
    return tally.frame()


def _batches(path: Path, features: Sequence[Feature], reading: Reading, target: Target) -> Iterator[Batch]:
    for batch in stream_declared(path, features, reading, target):
        if batch.labels is not None and batch.table.row_count:
            yield batch.table, batch.labels


def _scanned(path: Path, columns: list[str], target: str, reading: Reading, task: str | None = None) -> Dataset:
    """A rule set does not declare its data's classes and kinds as a program does, so those columns are read first."""
    wanted = [*columns, target]
    others = [name for name in column_names(path, reading, wanted) if name not in wanted]
    with warnings.catch_warnings(action="ignore", category=RulecWarning):  # the main pass gives them
        return read_training(path, target, reading, task=task, ignore=others)


def _target_name(rules: Any) -> str:
    if isinstance(rules, Program | RuleSet) and rules.target is not None:
        return rules.target.name
    raise RulecError("a table of rules does not say what it predicts; name the target column")


def _column(X: Any, name: str) -> Any:
    frame = as_frame(X)
    if name not in frame:
        raise RulecError(
            f"the table has no column {name!r}{suggestion(name, frame.columns) or '; pass the target as y'}"
        )
    return frame[name]


def _holds_text(y: Any) -> bool:
    return any(isinstance(label, str) for label in as_labels(y).target.classes)

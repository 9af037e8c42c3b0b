"""Learning from many files. Each is a part that is read where its steps run; only rules and counts leave it."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add, itemgetter
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rulec.base import progress
from rulec.base.options import require_between
from rulec.ensembles.adapting import shares_of, with_classes_of
from rulec.ensembles.teacher import Teacher
from rulec.evaluation.counts import rule_counts
from rulec.learners.assembly import (
    laplace,
    mean_shares,
    probability_sums,
    with_note_if_empty,
    with_seen_categories,
    with_shares,
)
from rulec.learners.merge.claims import Claims
from rulec.learners.merge.counting import Counts, Part
from rulec.learners.merge.listing import Limits
from rulec.learners.merge.options import MergeOptions
from rulec.learners.merge.parts import joined, learn_part, part_learner
from rulec.learners.merge.runners import Runner
from rulec.learners.merge.survey import Columns, Survey, classes_as_text, shared_features, survey_file, working_on
from rulec.learners.recoding import Recoding
from rulec.learners.task import Task
from rulec.tables.files import read_declared
from rulec.tables.labels import Labels
from rulec.tables.reading import Reading
from rulec.tables.table import Table, stacked
from rulec_runtime.batch import evaluate
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Feature, Program, Rates, Target
from rulec_runtime.text import counted, value_text
from rulec_runtime.threads import limited_threads

ROWS_KEPT = 50_000  # of the average part, in memory, to count on while merging
_WARNINGS_SHOWN = 10
_LEVELS_SENT = 2_000  # more than a program records


@dataclass(frozen=True)
class MergeJob:
    """With `imitate`, the rules aim at the predictions of `model`."""

    columns: Columns
    reading: Reading
    options: MergeOptions
    limits: Limits
    seed: int = 0
    holdout: float = 0.0
    model: Teacher | None = None
    imitate: bool = False

    def __post_init__(self) -> None:
        require_between("the seed", self.seed, 0, 2**32 - 1)
        part_learner(self.options)


@dataclass(frozen=True)
class RuleCounts:
    """For each rule and the default, the rows that it decides, by their class.

    `expected` adds up the probabilities of a model that is imitated without labels.
    """

    goal: Counts
    labels: Counts
    expected: NDArray[np.float64]

    def __add__(self, other: "RuleCounts") -> "RuleCounts":
        return RuleCounts(self.goal + other.goal, self.labels + other.labels, self.expected + other.expected)


@dataclass(frozen=True)
class Scaled:
    program: Program
    learned_from: RuleCounts
    held_out: RuleCounts


def learn_from_files(runner: Runner, paths: Sequence[Path], job: MergeJob, test_paths: Sequence[Path] = ()) -> Scaled:
    """Three passes over the files: to agree on the columns, to learn, and to count what the merged rules decide.

    The paths must name the same files on every worker.
    """
    with progress.stage(f"reading {counted(len(paths), 'file')}"):
        surveys = _surveyed(runner, paths, job)
        features, target = _declarations(runner, surveys, job)
    with progress.stage(f"learning on {counted(len(surveys), 'part')} and merging"):
        share = min(1.0, ROWS_KEPT * len(surveys) / (sum(survey.rows for survey in surveys) * (1 - job.holdout)))
        learned = [runner.submit(_learn_file, survey.path, job, features, target, share) for survey in surveys]
        sets, parts = ([runner.submit(itemgetter(half), both) for both in learned] for half in (0, 1))
        (program,) = runner.gather([joined(runner, sets, parts, job.options, target, job.limits)])
        program = _recoding(_outline(surveys, features, target)).program(program)
    with progress.stage("counting the rows of each rule"):
        tallies = [runner.submit(_tally_file, survey.path, job, program) for survey in surveys]
        tests = [runner.submit(_tally_file, path, replace(job, holdout=0), program) for path in test_paths]
        learned_from, held_out, categories = zip(*runner.gather(tallies), strict=True)
        held_out += tuple(tally for tally, _, _ in runner.gather(tests))
    total = reduce(add, learned_from)
    rates = Rates.MODEL if total.expected.any() else Rates.LABELS
    shares = mean_shares(total.expected) if rates is Rates.MODEL else laplace(total.labels)
    program = with_shares(replace(program, rates=rates), total.goal.sum(axis=1), shares)
    program = with_note_if_empty(program, job.imitate, np.count_nonzero(total.goal.sum(axis=0)) == 1)
    program = with_seen_categories(program, stacked(categories))
    return Scaled(program, total, reduce(add, held_out))


def _surveyed(runner: Runner, paths: Sequence[Path], job: MergeJob) -> list[Survey]:
    """The files that have rows."""
    surveys = runner.gather([runner.submit(survey_file, path, job.columns, job.reading) for path in paths])
    messages = list(dict.fromkeys(message for survey in surveys for message in survey.warnings))
    if len(messages) > _WARNINGS_SHOWN:
        messages[_WARNINGS_SHOWN:] = [f"and {counted(len(messages) - _WARNINGS_SHOWN, 'more warning')} from the files"]
    for message in messages:
        warnings.warn(message, RulecWarning, stacklevel=2)
    if not any(survey.rows for survey in surveys):
        raise RulecError("none of the files has a row")
    return [survey for survey in surveys if survey.rows]


def _declarations(runner: Runner, surveys: Sequence[Survey], job: MergeJob) -> tuple[tuple[Feature, ...], Target]:
    if job.model is None:
        return shared_features(surveys), _shared_target(runner, surveys, job)
    if not job.model.target.classes:
        raise RulecError(_needs_classes("the model is a regression"))
    if job.columns.target is None:
        return job.model.features, job.model.target
    found = _shared_target(runner, surveys, job)
    richest = max(surveys, key=lambda survey: (len(survey.target.classes if survey.target else ()), survey.rows))
    ((target, messages),) = runner.gather([runner.submit(_target_of_model, richest.path, job, found)])
    for message in messages:
        warnings.warn(message, RulecWarning, stacklevel=2)
    return job.model.features, target


def _target_of_model(path: Path, job: MergeJob, found: Target) -> tuple[Target, list[str]]:
    """If the model only numbers its classes, one file's rows show which is which. Also gives what to warn of."""
    model = job.model
    assert model is not None

    def rows() -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        with working_on(path):  # the survey gave the file's own warnings
            task = _read_task(path, replace(job, imitate=False), model.features, found)
        return task.goal.values, shares_of(model, task.table)

    with working_on(path) as held:
        target = with_classes_of(replace(model.target, name=found.name), found.classes, rows)
    return target, [str(warning.message) for warning in held if warning.category is RulecWarning]


def _recoding(task: Task) -> Recoding:
    """Claims are merged with each column's special codes apart from its amounts."""
    return Recoding(task, reads_codes=False, blanked=True)


def _outline(surveys: Sequence[Survey], features: tuple[Feature, ...], target: Target) -> Task:
    """A task of one row, which says whether some file has a blank in a column with codes."""
    blanks = {sketch.feature.name for survey in surveys for sketch in survey.columns if sketch.has_missing}
    values = np.array([[0.0 if feature.special and feature.name not in blanks else np.nan] for feature in features])
    return Task(Table(features, values, ((),) * len(features)), Labels(target, np.zeros(1, np.int64)))


def _shared_target(runner: Runner, surveys: Sequence[Survey], job: MergeJob) -> Target:
    targets = {survey.path: survey.target for survey in surveys if survey.target}
    name = targets[surveys[0].path].name
    for path, target in targets.items():
        if not target.classes:
            raise RulecError(_needs_classes(f"target {name!r} is a number in {path}"))
    found = [target.classes for target in targets.values()]
    if len({type(classes[0]) for classes in found}) > 1:
        found = runner.gather([runner.submit(classes_as_text, path, name, job.reading) for path in targets])
    classes = tuple(sorted({label for labels in found for label in labels}))
    if len(classes) == 1 and not job.imitate:
        raise RulecError(
            f"target {name!r} has only one class, {value_text(classes[0])}; there is nothing to tell apart"
        )
    if 2 * sum(len(labels) == 1 for labels in found) > len(found) and not job.imitate:
        message = "most files have only one class, and so teach nothing of how the classes differ; shuffle the rows"
        warnings.warn(message, RulecWarning, stacklevel=2)
    return Target(name, classes)


def _needs_classes(cause: str) -> str:
    return f"merging needs classes, but {cause}; give --task regression to read the files as one table"


def _learn_file(
    path: Path, job: MergeJob, features: Sequence[Feature], target: Target, share: float
) -> tuple[Claims, Part]:
    """The part's rules, and the share of its rows that stays in memory."""
    with working_on(path), limited_threads(1):
        task = _read_task(path, job, features, target)
        task = _recoding(task.take(~task.held_out_rows(job.holdout))).task
        kept = np.random.default_rng(job.seed).permutation(task.table.row_count)
        kept = np.sort(kept[: int(np.ceil(share * len(kept)))])
        return learn_part(task, job.options), Part(task.table, task.goal).take(kept)


def _tally_file(path: Path, job: MergeJob, program: Program) -> tuple[RuleCounts, RuleCounts, Table]:
    """Of the rows that were learned from, and of those that were held out; and a table of no rows, for its levels."""
    with working_on(path), limited_threads(1):
        task = _read_task(path, job, program.features if job.model else program.inputs, program.target)
        held = task.held_out_rows(job.holdout)
        sent = tuple(levels[:_LEVELS_SENT] for levels in task.table.levels)
        categories = replace(task.table.take(np.arange(0)), levels=sent)
        return _tally(program, task.take(~held)), _tally(program, task.take(held)), categories


def _tally(program: Program, task: Task) -> RuleCounts:
    goal = rule_counts(program, task.table, task.goal)
    if task.model and not task.labels:
        chosen = np.asarray(evaluate(program, task.table).chosen)
        return RuleCounts(goal, goal, probability_sums(task.model, task.table, chosen, len(goal)))
    labels = rule_counts(program, task.table, task.labels) if task.imitates and task.labels else goal
    return RuleCounts(goal, labels, np.zeros(goal.shape))


def _read_task(path: Path, job: MergeJob, features: Sequence[Feature], target: Target) -> Task:
    read = read_declared(path, features, job.reading, None if job.columns.target is None else target)
    table = read.table.with_levels(job.model.levels) if job.model else read.table
    goal = read.labels
    if job.model and job.imitate:
        goal = Labels(target, job.model.predict(table))
    assert goal is not None
    model = job.model and replace(job.model, target=target)
    return Task(table, goal, read.labels, model, max_conditions=job.limits.max_conditions, seed=job.seed)

"""Learning from many files. Each is a part that is read where its steps run; only rules and counts leave it."""

import math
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
from rulec.learners.remarks import NOTHING_FLAGGED, event_of, idle_notes, with_never_missing, with_remarks
from rulec.learners.risk_order import with_rules
from rulec.learners.task import Task
from rulec.tables.files import read_declared
from rulec.tables.labels import Labels
from rulec.tables.reading import Reading
from rulec.tables.table import Table, stacked
from rulec.tables.weights import Counts as CaseCounts
from rulec_runtime.batch import evaluate
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Feature, Label, Program, Rates, Target
from rulec_runtime.text import counted, value_text
from rulec_runtime.threads import limited_threads

ROWS_KEPT = 50_000  # of the average part, in memory, to count on while merging
ROWS_SAMPLED, _CELLS_SAMPLED = 1_000_000, 20_000_000  # of each class, to rank by risk
_WARNINGS_SHOWN = 10
_LEVELS_SENT = 2_000  # more than a program records


@dataclass(frozen=True)
class MergeJob:
    """With `imitate`, the rules aim at the predictions of `model`.

    With `ranks_risk`, two classes are learned from a sample of the parts, as a merged list has no levels of risk.
    """

    columns: Columns
    reading: Reading
    options: MergeOptions
    limits: Limits
    seed: int = 0
    holdout: float = 0.0
    model: Teacher | None = None
    imitate: bool = False
    ranks_risk: bool = False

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
    event: Label | None = None


def learn_from_files(runner: Runner, paths: Sequence[Path], job: MergeJob, test_paths: Sequence[Path] = ()) -> Scaled:
    """Three passes over the files: to agree on the columns, to learn, and to count what the merged rules decide.

    The paths must name the same files on every worker.
    """
    with progress.stage(f"reading {counted(len(paths), 'file')}"):
        surveys = _surveyed(runner, paths, job)
        features, target = _declarations(runner, surveys, job)
    event, is_whole = None, False
    if job.ranks_risk and len(target.classes) == 2:
        program, event, is_whole = _from_a_sample(runner, surveys, job, features, target)
    else:
        program = _merged(runner, surveys, job, features, target)
    with progress.stage("counting the rows of each rule"):
        tallies = [runner.submit(_tally_file, survey.path, job, program) for survey in surveys]
        tests = [runner.submit(_tally_file, path, replace(job, holdout=0), program) for path in test_paths]
        learned_from, held_out, categories = zip(*runner.gather(tallies), strict=True)
        held_out += tuple(tally for tally, _, _ in runner.gather(tests))
    total = reduce(add, learned_from)
    if not is_whole:
        program = _with_totals(program, total, job, event)
    return Scaled(with_seen_categories(program, stacked(categories)), total, reduce(add, held_out), event)


def _merged(
    runner: Runner, surveys: Sequence[Survey], job: MergeJob, features: tuple[Feature, ...], target: Target
) -> Program:
    classes = [len(survey.target.classes) for survey in surveys if survey.target]
    if 2 * classes.count(1) > len(classes) and not job.imitate:
        message = "most files have only one class, and so teach nothing of how the classes differ; shuffle the rows"
        warnings.warn(message, RulecWarning, stacklevel=2)
    with progress.stage(f"learning on {counted(len(surveys), 'part')} and merging"):
        share = min(1.0, ROWS_KEPT * len(surveys) / (sum(survey.rows for survey in surveys) * (1 - job.holdout)))
        learned = [runner.submit(_learn_file, survey.path, job, features, target, share) for survey in surveys]
        sets, parts = ([runner.submit(itemgetter(half), both) for both in learned] for half in (0, 1))
        (program,) = runner.gather([joined(runner, sets, parts, job.options, target, job.limits)])
    program = _recoding(_outline(surveys, features, target)).program(program)
    return with_never_missing(program, _with_blanks(surveys))


def _from_a_sample(
    runner: Runner, surveys: Sequence[Survey], job: MergeJob, features: tuple[Feature, ...], target: Target
) -> tuple[Program, Label | None, bool]:
    """The list, its event, and whether the sample had every row. A rare class is kept whole, as far as it fits."""
    room = min(ROWS_SAMPLED, _CELLS_SAMPLED // len(features))
    rows = sum(survey.rows for survey in surveys)
    blanks = _with_blanks(surveys)
    with progress.stage(f"learning from a sample of {counted(len(surveys), 'file')}"):
        quotas = (math.ceil(room * max(survey.rows / rows, 1 / len(surveys))) for survey in surveys)
        samples = [
            runner.submit(_sample_file, survey.path, job, features, target, quota)
            for survey, quota in zip(surveys, quotas, strict=True)
        ]
        ((program, event, is_whole, messages),) = runner.gather([runner.submit(_learn_samples, samples, job, blanks)])
    for message in messages:
        warnings.warn(message, RulecWarning, stacklevel=2)
    return program, event, is_whole


def _sample_file(path: Path, job: MergeJob, features: Sequence[Feature], target: Target, quota: int) -> Task:
    """At most `quota` rows of each class, which count for all of its rows that are not held out."""
    with working_on(path), limited_threads(1):
        task = _read_task(path, job, features, target)
    left = np.flatnonzero(~task.held_out_rows(job.holdout))
    left = np.random.default_rng(job.seed).permutation(left)
    counts = np.zeros(task.table.row_count)
    for label in range(len(target.classes)):
        rows = left[task.goal.values[left] == label]
        counts[rows[:quota]] = np.bincount(np.arange(len(rows)) % quota)
    return replace(task, weights=counts).take(counts > 0)


def _learn_samples(
    samples: Sequence[Task], job: MergeJob, blanks: set[str]
) -> tuple[Program, Label | None, bool, list[str]]:
    """`blanks` are the columns in which some file lacks a value. Last comes what to warn of."""
    table = stacked([sample.table for sample in samples])
    labels = Labels(samples[0].target, np.concatenate([sample.goal.values for sample in samples]))
    counts = np.concatenate([sample.weights for sample in samples])
    is_whole = bool(counts.max() == 1)
    task = replace(
        samples[0],
        table=table.with_levels(job.model.levels) if job.model else table,
        goal=labels,
        labels=labels,
        weights=None if is_whole else counts.view(CaseCounts),
        max_rules=job.limits.max_rules,
    )
    method, options = part_learner(job.options)
    with warnings.catch_warnings(record=True, action="always", category=RulecWarning) as held:
        program = with_remarks(method.learn(task, options).program, task, blanks)
    messages = [str(warning.message) for warning in held if warning.category is RulecWarning]
    return program, event_of(program, task, options), is_whole, messages


def _with_totals(program: Program, total: RuleCounts, job: MergeJob, event: Label | None) -> Program:
    """With the statistics of all the rows. A list that ranks by risk also takes its classes from them."""
    rates = Rates.MODEL if total.expected.any() else Rates.LABELS
    shares = mean_shares(total.expected) if rates is Rates.MODEL else laplace(total.labels)
    program = with_shares(replace(program, rates=rates), total.goal.sum(axis=1), shares)
    if event is not None:
        classes = program.target.classes
        program = with_rules(program, lambda at, rule: replace(rule, outcome=classes[shares[at].argmax()]))
        notes = (note for note in program.notes if not note.startswith(NOTHING_FLAGGED))
        program = replace(program, notes=(*idle_notes(program, classes.index(event)), *notes))
    return with_note_if_empty(program, job.imitate, np.count_nonzero(total.goal.sum(axis=0)) == 1)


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


def _with_blanks(surveys: Sequence[Survey]) -> set[str]:
    return {sketch.feature.name for survey in surveys for sketch in survey.columns if sketch.has_missing}


def _outline(surveys: Sequence[Survey], features: tuple[Feature, ...], target: Target) -> Task:
    """A task of one row, which says whether some file has a blank in a column with codes."""
    blanks = _with_blanks(surveys)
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

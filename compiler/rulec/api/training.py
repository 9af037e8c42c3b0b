"""The run that `learn` and `build` share: read, hold rows out, learn, measure."""

import shlex
import warnings
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulec.api.models import teacher_for_file
from rulec.api.options import Request
from rulec.api.provenance import (
    DIRECTIONS,
    files_hash,
    given_rules,
    signed,
    task_hash,
    with_recorded_defaults,
)
from rulec.api.rows import (
    is_path,
    read_rows,
    refuse_for_frames,
    require_a_name,
    sample_from,
    target_in,
    values_of,
    weights_column,
    without_columns,
    without_weights,
)
from rulec.api.summary import card_hint, columns_read_text, held_out_text
from rulec.base import progress
from rulec.base.options import column_names
from rulec.ensembles.adapting import with_cutoff
from rulec.ensembles.teacher import Teacher
from rulec.evaluation.assessment import assess, assess_counts
from rulec.learners.merge.options import MergeOptions, with_part_options
from rulec.learners.merge.runners import InProcess, Runner
from rulec.learners.preparing import RawColumns, prepare_task, whole_seed
from rulec.learners.registry import DEFAULT_METHOD, find_method
from rulec.learners.remarks import decided_by, event_of, warn_of_moved_decisions, with_decisions, with_remarks
from rulec.learners.task import Task
from rulec.tables.files import Dataset, read_training
from rulec.tables.files import column_names as columns_of
from rulec.tables.frames import refuse_total_row
from rulec.tables.parts import part_paths
from rulec.tables.weights import Counts, CountsColumn, warn_if_like_counts, weights_or_counts
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Kind, Label, Program, Target
from rulec_runtime.text import counted, name_text, plain_text, value_text
from rulec_runtime.threads import limited_threads, thread_count

_MOST_BYTES_AS_ONE = 200 * 2**20  # of files that could also be learned part by part
_LOST_IN_MERGING = (
    *DIRECTIONS,
    *("falling", "max_flagged", "min_precision", "class_weight", "costs"),
    *("reasons", "pin", "start_from", "max_total_conditions"),
)


@dataclass(frozen=True)
class Training:
    """`summary` says how the rules do on held-out rows, and `files` are yet to be written.

    There is no `task` if the rows were never in one place. `model` is the user's, or one that the method trained.
    """

    program: Program
    summary: Callable[[], str]
    files: Mapping[Path, str] = field(default_factory=dict)
    task: Task | None = None
    held_out: Dataset | None = None
    model: Teacher | None = None
    held_out_rows: NDArray[np.bool_] | None = None


def train(request: Request) -> Training:
    """Learn from one table or, part by part, from a folder or a pattern. Only classes can be merged."""
    if request.columns.split_by and (request.learning.test is not None or not request.learning.holdout):
        message = "split_by says which rows to hold out, but none are; give a holdout, such as 0.2, and no test table"
        warnings.warn(message, RulecWarning, stacklevel=2)
    request = with_recorded_defaults(_spelled_as_in_file(request))
    if _is_learned_in_parts(request):
        return _train_on_files(request)
    learning = request.learning
    method = find_method(learning.method)
    request = replace(request, options=method.by_current_names(request.options))
    options = method.configure(with_part_options(request.options) if method.name == "merge" else dict(request.options))
    with limited_threads(learning.jobs):
        task, held_out = hold_out(whole := read_task(request), request)
        held = whole.held_out_rows(learning.holdout) if learning.test is None else None
        held_value = None if held is None or whole.value is None else whole.value[held]
        del whole
        with progress.stage(f"learning by {method.name}"):
            learned = method.learn(task, options)
    model = task.model or learned.ensemble
    event = event_of(learned.program, task, options)
    earlier = next((rules for rules in given_rules(request) if rules.decisions), None)
    program = with_remarks(with_decisions(learned.program, earlier, task) if earlier else learned.program, task)
    program = signed(
        program, request, task.table.row_count, task_hash(task), task.model.name if task.model else None, event
    )
    if earlier:
        warn_of_moved_decisions(program, earlier, task)
    if held_out and task.value_name:
        held_value = held_out.table.amounts(held_out.table.position[task.value_name])

    def summary() -> str:
        of_method = learned.describe(held_out.table if held_out else None) if learned.describe else ""
        assessment = assess(program, held_out, model, task.labels, task.weights) if held_out else None
        caught = _value_caught(program, event, held_out, held_value) if held_out else None
        name, is_users = model.name if model else None, task.model is not None
        of_rules = held_out_text(program.target, assessment, name, is_users, event=event, value_caught=caught)
        if held_out and held_out.weights is not None:
            are_counts = isinstance(held_out.weights, Counts)
            of_rules += f"\nEach row counts as {'its held-out cases' if are_counts else 'its weight'}."
        if held_out and task.times is not None and learning.test is None:
            of_rules += f"\nThe held-out rows are the latest by {name_text(request.columns.split_by or '')}."
        hint = card_hint(program, assessment) if method.name == "refine" and assessment else ""
        return "\n\n".join(filter(None, [_event_text(event, task.target), of_method, of_rules, hint]))

    return Training(program, summary, learned.files, task, held_out, model, held)


def _spelled_as_in_file(request: Request) -> Request:
    """Generated code must find the raw table's columns. Earlier rules, though, keep the names that they have."""
    if not is_path(request.X) or not request.columns.is_given or given_rules(request):
        return request
    target = [request.data.target] if isinstance(request.data.target, str) else []
    names = columns_of(Path(request.X), request.reading, [*target, *request.columns.sources])
    return replace(request, columns=request.columns.spelled_as(names))


def _is_learned_in_parts(request: Request) -> bool:
    if request.scheduler is not None:
        if need := _need_of_one_table(request):
            raise RulecError(f"a cluster learns on parts, whose merged rules cannot keep {need}; leave out --scheduler")
        return True
    if not is_path(request.X) or Path(request.X).is_file() or request.data.task == "regression":
        return False
    if need := _need_of_one_table(request) or _risk_that_fits(request):
        progress.remark(f"The files are read as one table, since rules that are learned on parts cannot keep {need}.")
    return not need


def _need_of_one_table(request: Request) -> str | None:
    """What merging, which keeps only each rule's box and class, would lose, unless it is the method."""
    method = find_method(request.learning.method)
    if request.columns.is_given:
        return "formulas, declared codes and orders, a split or a value"
    if method.name == "merge":
        return None
    if method.name in ("points", "hill-climb"):
        return f"the {'sum' if method.name == 'points' else 'vote'} of --method {method.name}"
    if request.data.weights is not None:
        return "weights or counts"
    options = method.by_current_names(request.options)
    lost = [name for name in _LOST_IN_MERGING if _is_set(options.get(name))]
    lost += ["objective"] if options.get("objective") == "log-loss" else []
    return f"--{lost[0].replace('_', '-')}" if lost else None


def _is_set(value: Any) -> bool:
    return bool(value) if isinstance(value, bool | tuple | list) else value is not None


def _ranks_risk(request: Request) -> bool:
    """If there are two classes. A merged list would often give the common one to all."""
    is_default = request.learning.method == DEFAULT_METHOD and request.options.get("objective") is None
    return is_default and not request.source.imitates


def _risk_that_fits(request: Request) -> str | None:
    """Larger files are sampled."""
    path, target = Path(request.X), request.data.target
    if not _ranks_risk(request) or not isinstance(target, str):
        return None
    if sum(part.stat().st_size for part in part_paths(path)) > _MOST_BYTES_AS_ONE:
        return None
    return "levels of risk" if len(target_in(path, target, request.reading, request.data.task).classes) == 2 else None


def _event_text(event: Label | None, target: Target) -> str:
    if event is None or len(target.classes) != 2:
        return ""
    other = next(label for label in target.classes if label != event)
    return f"The event is {value_text(event)}; --positive-class {shlex.quote(plain_text(other))} would turn that round."


def _value_caught(program: Program, event: Label | None, held_out: Dataset, value: Any) -> float | None:
    """The share of the held-out events' value that is flagged."""
    if value is None or held_out.labels is None:
        return None
    at_stake = np.nan_to_num(value) * (held_out.labels.values == program.target.classes.index(event))
    at_stake = at_stake * (1 if held_out.weights is None else held_out.weights)
    return float(at_stake[program.predict(held_out.table) == event].sum() / at_stake.sum()) if at_stake.any() else None


def read_task(request: Request) -> Task:
    """A task on all the rows."""
    X, data, source, learning = request.X, request.data, request.source, request.learning
    columns = _raw_columns(request)
    if is_path(X):
        read, model = _read_file(request, columns)
        X, y, weights = read.table, read.labels, read.weights
    else:
        if not is_path(learning.test):
            refuse_for_frames(request.reading)
        if isinstance(X, pd.DataFrame):
            refuse_total_row(X)
        y, weights, model = values_of(X, data.target), values_of(X, data.weights), source.model
        if isinstance(data.weights, CountsColumn):
            weights = weights_or_counts(None, weights)
        of_model = getattr(model, "feature_names_in_", None)
        inputs = (*(of_model if isinstance(of_model, np.ndarray | list) else ()), *columns.sources)
        is_input = isinstance(data.weights, str) and data.weights in inputs
        named = (*columns.unread, data.target, None if is_input else data.weights)
        X = without_columns(X, [name for name in named if isinstance(name, str)])
    task = prepare_task(
        X,
        y,
        model=model,
        fit_to=source.fit_to,
        cutoff=source.cutoff,
        xgboost_missing=source.xgboost_missing,
        task=data.task,
        categorical=data.categorical,
        sample_weight=weights,
        max_rules=learning.max_rules,
        max_conditions=learning.max_conditions,
        seed=learning.seed,
        columns=columns,
    )
    warn_if_like_counts(task.weights)
    lines = [columns_read_text(f"Read {counted(task.table.row_count, 'row')}", task.target, task.features)]
    ordered = [feature.name for feature in task.features if feature.order]
    for kind, names in (("in order", ordered), ("derived", [let.name for let in task.lets])):
        lines += [f"  {kind}: {', '.join(map(name_text, names))}"] if names else []
    progress.remark("\n".join(lines))
    return task


def _raw_columns(request: Request) -> RawColumns:
    """Of a file to pin, only the columns that its rules need count."""
    start, pin = (given_rules(request, [option]) for option in ("start_from", "pin"))
    earlier = [feature for rules in pin for feature in rules.inputs]
    earlier += [feature for rules in start for feature in rules.features]
    tested = {feature.name for rules in (*start, *pin) for feature in rules.tested}
    used = frozenset(name for rules in (*start, *pin) for name in decided_by(rules))
    shaped = {name for option in DIRECTIONS for name in column_names(request.options.get(option))}
    weights = [request.data.weights] if isinstance(request.data.weights, str) and not request.source.model else []
    ignored = (*request.data.ignore, *(name for name in weights if name in request.columns.sources))
    speak_of_amounts = bool(shaped) or request.learning.method == "points" or request.options.get("reasons") is not None
    return RawColumns(
        request.columns,
        earlier,
        used,
        kept=tested | shaped,
        ignored=ignored,
        date_format=request.reading.date_format,
        speak_of_amounts=speak_of_amounts,
        pinned=[feature.name for rules in pin for feature in rules.inputs if feature.kind is Kind.NUMBER],
    )


def hold_out(task: Task, request: Request) -> tuple[Task, Dataset | None]:
    """The rows to learn from and those to measure on: the `test` table, a path or a pair (X, y), or else a share."""
    test = request.learning.test
    if test is None:
        return task.hold_out(request.learning.holdout)
    X, y = test if isinstance(test, tuple) and len(test) == 2 else (test, None)
    weights = weights_column(X, request.data.weights, request.reading, task.features)
    target = task.target if task.labels else None
    rows = read_rows(X, task.features, request.reading, target, y, weights)
    if not rows.table.row_count:
        raise RulecError(f"{X if is_path(X) else 'the test table'} has no rows to measure on")
    like = task.take(np.arange(0)).rows
    return task, replace(rows, table=rows.table.with_derived(task.lets).select(list(like)).with_levels(like.levels))


def _read_file(request: Request, columns: RawColumns) -> tuple[Dataset, Any]:
    """A model declares the types of its columns. They are inferred without one, or for formulas."""
    path, data, reading = Path(request.X), request.data, request.reading
    _require_an_aim(request)
    if request.source.model is None or columns.sources:
        with progress.stage(f"reading {path.name}"):
            read = read_training(
                path,
                data.target,
                reading,
                task=data.task,
                categorical=data.categorical,
                ignore=columns.unread,
                earlier=columns.earlier,
                dates=columns.sources,
                spelled=columns.names,
            )
        return without_weights(read, data.weights, columns.sources), request.source.model
    model = teacher_for_file(request.source, path, data, reading)
    with progress.stage(f"reading {path.name}"):
        return read_rows(path, model.features, reading, data.target and model.target, None, data.weights), model


def _require_an_aim(request: Request) -> None:
    require_a_name(request.data.target)
    if request.data.target is None and not request.source.imitates:
        raise RulecError("say what to learn: --target COLUMN, or --model FILE")


def _train_on_files(request: Request) -> Training:
    from rulec.learners.merge.listing import Limits
    from rulec.learners.merge.scale_out import MergeJob, learn_from_files
    from rulec.learners.merge.survey import Columns

    data, source, learning = request.data, request.source, request.learning
    if not is_path(request.X) or not (learning.test is None or is_path(learning.test)):
        raise RulecError("a cluster learns from files; give the path of a folder, or a pattern")
    paths = [part.absolute() for part in part_paths(Path(request.X))]
    _require_an_aim(request)
    if data.weights is not None:
        raise RulecError("method merge takes no case weights; choose another method")
    options, model = _merge_options(learning.method, request.options), None
    columns = Columns(data.target, data.task, data.categorical, data.ignore, request.columns.finds_codes)
    if source.model is not None:
        # The first file gives the names that the model lacks. Only the model's columns are read from then on.
        model = with_cutoff(teacher_for_file(source, paths[0], data, request.reading), source.cutoff)
        kinds = {feature.name: feature.kind for feature in model.features}
        others = sample_from(paths[0], request.reading, [data.target]).names
        categorical = [name for name, kind in kinds.items() if kind is Kind.CATEGORY]
        columns = replace(columns, categorical=categorical, ignore=[name for name in others if name not in kinds])
    limits, holdout = Limits(learning.max_rules, learning.max_conditions), 0 if learning.test else learning.holdout
    seed = whole_seed(learning.seed)
    job = MergeJob(
        columns, request.reading, options, limits, seed, holdout, model, source.imitates, _ranks_risk(request)
    )
    test_paths = [part.absolute() for part in part_paths(Path(learning.test))] if learning.test else []
    with _runner(request.scheduler, learning.jobs, len(paths)) as runner:
        scaled = learn_from_files(runner, paths, job, test_paths)
    held_out, rows = scaled.held_out, int(scaled.learned_from.goal.sum())
    program = signed(scaled.program, request, rows, files_hash(paths), model.name if model else None, scaled.event)
    opening = f"Learned from {counted(rows, 'row')} of {counted(len(paths), 'file')}"
    progress.remark(columns_read_text(opening, program.target, program.features))
    labels, answers = None if data.target is None else held_out.labels, held_out.goal if source.imitates else None
    assessment = assess_counts(program, labels, answers, scaled.learned_from.labels)
    of_rules = held_out_text(program.target, assessment, None, model is not None, scaled.event)
    return Training(program, lambda: "\n\n".join(filter(None, [_event_text(scaled.event, program.target), of_rules])))


def _merge_options(method: str, given: Mapping[str, Any]) -> MergeOptions:
    """Any method but merge itself is the one that learns on each file."""
    if "partitions" in given:
        warnings.warn("--partitions has no effect here, as each file is one part", RulecWarning, stacklevel=2)
    options = with_part_options(given)
    if find_method(method).name != "merge" and options.setdefault("part_method", method) != method:
        raise RulecError("--part-method needs --method merge")
    return MergeOptions(**options)


def _runner(scheduler: str | None, jobs: int | None, parts: int) -> AbstractContextManager[Runner]:
    with limited_threads(jobs):
        workers = min(thread_count(), parts)
    if scheduler is None and workers == 1:
        return nullcontext(InProcess())
    from rulec.learners.merge.cluster import on_scheduler, on_this_machine

    return on_this_machine(workers) if scheduler is None else on_scheduler(scheduler)

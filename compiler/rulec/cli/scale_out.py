"""What `learn` and `build` do with a folder or a pattern: learn on each file, and merge."""

import warnings
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np

from rulec.base.jit import limited_threads, thread_count
from rulec.base.options import require_choice
from rulec.cli.flags import MethodOptions
from rulec.cli.learning_flags import Data, Learning, Source
from rulec.cli.terminal import columns_text, notice
from rulec.ensembles.adapting import with_cutoff
from rulec.learners.merge.counting import Counts
from rulec.learners.merge.listing import Limits
from rulec.learners.merge.options import MergeOptions, with_part_options
from rulec.learners.merge.runners import InProcess, Runner
from rulec.learners.merge.scale_out import Job, Scaled, learn_from_files
from rulec.learners.merge.survey import Columns
from rulec.learners.registry import find_method
from rulec.tables.files import part_paths
from rulec.tables.reading import Reading
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Kind, Program
from rulec_runtime.text import counted, name_text, plain_text

_CLASSES_SHOWN = 6


def learn_on_files(
    path: Path,
    data: Data,
    source: Source,
    learning: Learning,
    options: MethodOptions,
    reading: Reading,
    scheduler: str | None = None,
) -> tuple[Program, str]:
    """The merged rules, and a text on how they do on held-out rows."""
    paths = [part.absolute() for part in part_paths(path)]
    job = _with_model(_job(data, source, learning, options, reading), source, paths[0])
    test_paths = [part.absolute() for part in part_paths(learning.test)] if learning.test else []
    with _runner(scheduler, learning.jobs, len(paths)) as runner:
        scaled = learn_from_files(runner, paths, job, test_paths)
    notice(_types_text(scaled, len(paths)))
    return scaled.program, _held_out_text(scaled, job)


def _job(data: Data, source: Source, learning: Learning, options: MethodOptions, reading: Reading) -> Job:
    fit_to = source.fit_to or ("labels" if source.model is None else "model")
    require_choice("fit_to", fit_to, ("model", "labels"))
    if fit_to == "labels" and data.target is None:
        raise RulecError("say what to learn: --target COLUMN, or --model FILE")
    if source.model is None and (fit_to == "model" or (source.cutoff, source.xgboost_missing) != (None, None)):
        raise RulecError("--fit-to model, --cutoff and --xgboost-missing need a --model")
    if data.weights is not None:
        raise RulecError("learning from several files takes no case weights; put the rows in one file")
    return Job(
        Columns(data.target, data.task, data.categorical, data.ignore),
        reading,
        _merge_options(learning.method, options),
        Limits(learning.max_rules, learning.max_conditions),
        learning.seed,
        holdout=0 if learning.test else learning.holdout,
        imitate=fit_to == "model",
    )


def _with_model(job: Job, source: Source, first: Path) -> Job:
    """The first file gives the names that the model lacks. Only the model's columns are read from then on."""
    if source.model is None:
        return job
    from rulec.cli.model_data import file_sample
    from rulec.ensembles.sources import read_model

    columns = job.columns
    sample = file_sample(first, job.reading, [*columns.ignore, *filter(None, [columns.target])])
    model = read_model(source.model, sample, source.xgboost_missing)
    kinds = {feature.name: feature.kind for feature in model.features}
    columns = replace(
        columns,
        categorical=[name for name, kind in kinds.items() if kind is Kind.CATEGORY],
        ignore=[*columns.ignore, *(name for name in sample.names if name not in kinds)],
    )
    return replace(job, columns=columns, model=model if source.cutoff is None else with_cutoff(model, source.cutoff))


def _merge_options(method: str, given: MethodOptions) -> MergeOptions:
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


def _types_text(scaled: Scaled, files: int) -> str:
    target, rows = scaled.program.target, counted(int(scaled.learned_from.goal.sum()), "row")
    classes = counted(len(target.classes), "class", "classes")
    lines = [f"Learned from {rows} of {counted(files, 'file')}; target {name_text(target.name)} has {classes}."]
    for kind in Kind:
        if names := [name_text(feature.name) for feature in scaled.program.features if feature.kind is kind]:
            lines.append(f"  {kind}: {', '.join(names)}")
    return "\n".join(lines)


def _held_out_text(scaled: Scaled, job: Job) -> str:
    held_out, classes = scaled.held_out, scaled.program.target.classes
    if not held_out.goal.any():
        return "No rows were held out, so there is no figure for new data."
    answers = [list[object](classes).index(rule.outcome) for rule in scaled.program.lists[0].all_rules]
    guess = int(scaled.learned_from.labels.sum(axis=0).argmax())
    shown = classes if len(classes) <= _CLASSES_SHOWN else ()
    heading = f"On {counted(int(held_out.goal.sum()), 'held-out row')}"
    rows = [[heading, "all", *(f"class {plain_text(label)}" for label in shown)]]
    if job.columns.target is not None:
        rows.append(["  accuracy of the rules", *_agreement(answers, held_out.labels)])
        rows.append(["  accuracy of the majority guess", *_agreement([guess] * len(answers), held_out.labels)])
    if job.imitate:
        rows.append(["  fidelity to the model", *_agreement(answers, held_out.goal)])
    caveat = "\nThe model may have seen these rows in its training." if job.model else ""
    return columns_text([row[: 2 + len(shown)] for row in rows]) + caveat


def _agreement(answers: list[int], decided: Counts) -> list[str]:
    """The share of rows that get their own class: of all, then of each class."""
    right = np.bincount(answers, decided[np.arange(len(answers)), answers], decided.shape[1])
    totals = decided.sum(axis=0)
    pairs = [(right.sum(), totals.sum()), *zip(right, totals, strict=True)]
    return [f"{hits / total:.3f}" if total else "-" for hits, total in pairs]

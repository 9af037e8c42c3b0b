"""`rulec.predict` and `rulec.contributions`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulec.analysis.attribution import Ranking, attribution_of, ranking_of
from rulec.analysis.staleness import require_fresh
from rulec.api.rows import is_path, refuse_for_frames, values_of, with_names
from rulec.base import progress
from rulec.base.options import only_options
from rulec.language.parser import as_program
from rulec.tables.cells import Copied
from rulec.tables.files import column_names, stream_declared
from rulec.tables.frames import as_frame, declared_table
from rulec.tables.parquet import in_own_type
from rulec.tables.reading import Reading
from rulec.tables.table import Table
from rulec.tables.unseen import UnseenCategories
from rulec.tables.writing import Batch, Repeated, Written, unpacked
from rulec_runtime.batch import Answers, evaluate, outcome_array
from rulec_runtime.elements import Structure, once_per_program
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Kind, Program
from rulec_runtime.outputs import outputs_of
from rulec_runtime.reasons import against
from rulec_runtime.text import counted

Results = Callable[[Table], Batch]


def predict(
    program: Program | str | PathLike[str],
    X: Any,
    *,
    keep: Sequence[str] = (),
    keep_all: bool = False,
    reasons: Any = None,
    positive_class: Any = None,
    allow_stale: bool = False,
    **reading: Any,
) -> pd.DataFrame:
    """A data frame with each row's prediction, rule id, reason and probabilities, under the index of `X`.

    `X` is a table or a path. `keep` names columns to copy, such as an id. Other keywords say how a file is read.
    With `reasons`, a whole model gives its top reasons: True names the columns, and a mapping or a CSV file words
    them. They say what moved the row towards `positive_class`.
    Rules that were edited after their probabilities were measured are refused, unless `allow_stale`.
    """
    program = as_program(program)
    options = only_options(Reading, reading, "predict")
    require_fresh(program, allow_stale)
    return _scored_frame(program, predictions(program, reasons, positive_class), X, options, keep, keep_all)


def contributions(
    program: Program | str | PathLike[str], X: Any, *, keep: Sequence[str] = (), **reading: Any
) -> pd.DataFrame:
    """A data frame with what each column adds to each row's raw score, and last the `base` that they add to.

    For imported trees these are exact Shapley values (path-dependent TreeSHAP), and for cards and additive models the
    terms. With a score for each class, the columns repeat as `class:column`. The other arguments are as for `predict`.
    """
    program = as_program(program)
    options = only_options(Reading, reading, "contributions")
    are_numbers = all(feature.kind is Kind.NUMBER for feature in program.inputs)
    if are_numbers and not keep and not reading and isinstance(X, pd.DataFrame | np.ndarray):
        # Nothing is left to read or to warn of, and making a table would take longer than one row's values do.
        return pd.DataFrame(_with_bases(program, X), getattr(X, "index", None), _titles(program).view(), copy=False)
    return _scored_frame(program, contribution_columns(program), X, options, keep, keep_all=False)


def predictions(program: Program, reasons: Any, positive_class: Any) -> Results:
    is_switch = reasons is None or isinstance(reasons, bool)
    phrases = None if is_switch else reasons
    ranking = None
    if phrases is not None or positive_class is not None or (reasons and not _has_reasons(program)):
        ranking = ranking_of(program, phrases, positive_class, is_needed=True)
    return partial(_with_reasons, program, ranking)


def contribution_columns(program: Program) -> Results:
    titles = attribution_of(program).titles
    return lambda table: dict(zip(titles, _with_bases(program, table).T, strict=True))


def scored_batches(
    program: Program, results: Results, path: Path, reading: Reading, keep: Sequence[str], keep_all: bool = False
) -> Iterator[Batch]:
    keep = column_names(path, reading, [feature.name for feature in program.inputs]) if keep_all else keep
    unseen = UnseenCategories(program)
    rows = 0
    with progress.stage("scoring") as describe:
        for batch in stream_declared(path, program.inputs, reading, copy=keep):
            unseen.add(batch.table)
            yield _beside(batch.copied, results(batch.table))
            rows += batch.table.row_count
            describe(f"scored {counted(rows, 'row')}")
    unseen.warn()


def _scored_frame(
    program: Program, results: Results, X: Any, reading: Reading, keep: Sequence[str], keep_all: bool
) -> pd.DataFrame:
    keep = [keep] if isinstance(keep, str) else keep
    if is_path(X):
        batches = scored_batches(program, results, Path(X), reading, keep, keep_all)
        return pd.concat((pd.DataFrame(_unpacked(batch)) for batch in batches), ignore_index=True)
    refuse_for_frames(reading)
    frame = as_frame(with_names(X, program))
    table = declared_table(frame, program.inputs, reading.date_format)
    unseen = UnseenCategories(program)
    unseen.add(table)
    unseen.warn()
    kept = {name: values_of(frame, name).array for name in (frame.columns if keep_all else keep)}
    return pd.DataFrame(_beside(kept, _unpacked(results(table))), frame.index)


def _with_bases(program: Program, rows: Any) -> NDArray[np.float64]:
    from rulec.analysis.shapley import contributions_of  # which loads numba

    attribution = attribution_of(program)
    found = contributions_of(program, rows)
    bases = attribution.base[None, :, None].repeat(len(found), axis=0)
    return np.concatenate([found, bases], axis=2).reshape(len(found), len(attribution.titles))


@once_per_program
def _titles(program: Structure) -> "pd.Index[str]":
    return pd.Index(attribution_of(program).titles)


def _has_reasons(program: Program) -> bool:
    """A rule list gives its rule's reason, but an imported tree has none."""
    return bool(against(program)) or (program.combine is None and program.lists[0].default.weight is None)


def _with_reasons(program: Program, ranking: Ranking | None, table: Table) -> Batch:
    results = _results(evaluate(program, table))
    if ranking is None:
        return results
    from rulec.analysis.shapley import contributions_of  # which loads numba

    phrases = np.array([*ranking.phrases, None], object)
    chosen = ranking.reasons(contributions_of(program, table)).T
    return _beside(results, {f"reason_{place}": Repeated(phrases, codes) for place, codes in enumerate(chosen, 1)})


def _beside(kept: Mapping[str, Any], results: Mapping[str, Any]) -> dict[str, Any]:
    if clashes := [name for name in kept if name in results]:
        raise RulecError(f"cannot keep column {clashes[0]!r}, as the results have one of that name; rename it")
    return {**kept, **results}


def _results(answers: Answers) -> dict[str, Written]:
    """What few values can come out is kept as those and their positions, so that the writers spell each once."""
    program = answers.program
    outputs = [output for output in outputs_of(program) if output.part != "scores"]
    outputs.sort(key=lambda output: output.part == "probabilities")
    columns: dict[str, Written] = {}
    for output in outputs:
        if output.part == "decisions":
            columns[output.title] = Repeated(*answers.by_decision(output, answers.decided))
        elif program.combine is None and answers.chosen is not None:
            by_rule = Answers(program, chosen=np.arange(len(program.rules) + 1))
            columns[output.title] = Repeated(by_rule.column(output), answers.chosen)
        elif output.name == "prediction" and program.target.classes:
            columns[output.title] = Repeated(outcome_array(program.target.classes), answers.class_codes)
        else:
            columns[output.title] = answers.column(output)
    return columns


def _unpacked(batch: Batch) -> dict[str, Any]:
    return {name: in_own_type(cells) if isinstance(cells, Copied) else unpacked(cells) for name, cells in batch.items()}

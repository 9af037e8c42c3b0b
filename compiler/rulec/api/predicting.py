"""`rulec.predict`."""

from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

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
from rulec.tables.unseen import UnseenCategories
from rulec.tables.writing import Batch, Repeated, Written, unpacked
from rulec_runtime.batch import Answers, evaluate, outcome_array
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Program
from rulec_runtime.outputs import outputs_of
from rulec_runtime.text import counted


def predict(
    program: Program | str | PathLike[str],
    X: Any,
    *,
    keep: Sequence[str] = (),
    keep_all: bool = False,
    allow_stale: bool = False,
    **reading: Any,
) -> pd.DataFrame:
    """A data frame with each row's prediction, rule id, reason and probabilities, under the index of `X`.

    `X` is a table or a path. `keep` names columns to copy, such as an id. Other keywords say how a file is read.
    Rules that were edited after their probabilities were measured are refused, unless `allow_stale`.
    """
    program, options = as_program(program), only_options(Reading, reading, "predict")
    keep = [keep] if isinstance(keep, str) else keep
    require_fresh(program, allow_stale)
    if is_path(X):
        batches = scored_batches(program, Path(X), options, keep, keep_all)
        return pd.concat((pd.DataFrame(_unpacked(batch)) for batch in batches), ignore_index=True)
    refuse_for_frames(options)
    frame = as_frame(with_names(X, program))
    table, unseen = declared_table(frame, program.inputs), UnseenCategories(program)
    unseen.add(table)
    unseen.warn()
    kept = {name: values_of(frame, name).array for name in (frame.columns if keep_all else keep)}
    return pd.DataFrame(_beside(kept, _unpacked(_results(evaluate(program, table)))), frame.index)


def scored_batches(
    program: Program, path: Path, reading: Reading, keep: Sequence[str], keep_all: bool
) -> Iterator[Batch]:
    keep = column_names(path, reading, [feature.name for feature in program.inputs]) if keep_all else keep
    unseen, rows = UnseenCategories(program), 0
    with progress.stage("scoring") as describe:
        for batch in stream_declared(path, program.inputs, reading, copy=keep):
            unseen.add(batch.table)
            yield _beside(batch.copied, _results(evaluate(program, batch.table)))
            rows += batch.table.row_count
            describe(f"scored {counted(rows, 'row')}")
    unseen.warn()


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
    return {name: in_own_type(own) if isinstance(own, Copied) else unpacked(own) for name, own in batch.items()}

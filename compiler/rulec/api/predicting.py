"""`rulec.predict`."""

from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulec.api.rows import is_path, values_of, with_names
from rulec.base import progress
from rulec.base.options import only_options
from rulec.language.parser import as_program
from rulec.tables.files import column_names, stream_declared
from rulec.tables.frames import as_frame, declared_table
from rulec.tables.reading import Reading
from rulec.tables.unseen import UnseenCategories
from rulec.tables.writing import Batch
from rulec_runtime.batch import Answers, evaluate
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Program
from rulec_runtime.text import counted, plain_text


def predict(
    program: Program | str | PathLike[str], X: Any, *, keep: Sequence[str] = (), keep_all: bool = False, **reading: Any
) -> pd.DataFrame:
    """A data frame with each row's prediction, rule id, reason and probabilities, under the index of `X`.

    `X` is a table or a path. `keep` names columns to copy, such as an id. Other keywords say how a file is read.
    """
    program, options = as_program(program), only_options(Reading, reading, "predict")
    keep = [keep] if isinstance(keep, str) else keep
    if is_path(X):
        return pd.concat(
            map(pd.DataFrame, scored_batches(program, Path(X), options, keep, keep_all)), ignore_index=True
        )
    frame = as_frame(with_names(X, program))
    table, unseen = declared_table(frame, program.inputs), UnseenCategories(program)
    unseen.add(table)
    unseen.warn()
    kept = {name: values_of(frame, name).array for name in (frame.columns if keep_all else keep)}
    return pd.DataFrame(_beside(kept, _results(evaluate(program, table))), frame.index)


def scored_batches(
    program: Program, path: Path, reading: Reading, keep: Sequence[str], keep_all: bool
) -> Iterator[Batch]:
    keep = column_names(path, reading, [feature.name for feature in program.inputs]) if keep_all else keep
    unseen, rows = UnseenCategories(program), 0
    with progress.stage("scoring") as describe:
        for batch in stream_declared(path, program.inputs, reading, keep=keep):
            unseen.add(batch.table)
            kept = {name: np.array([*cells.levels, None], object)[cells.codes] for name, cells in batch.kept.items()}
            yield _beside(kept, _results(evaluate(program, batch.table)))
            rows += batch.table.row_count
            describe(f"scored {counted(rows, 'row')}")
    unseen.warn()


def _beside(kept: Mapping[str, Any], results: Mapping[str, Any]) -> dict[str, Any]:
    if clashes := [name for name in kept if name in results]:
        raise RulecError(f"cannot keep column {clashes[0]!r}, as the results have one of that name; rename it")
    return {**kept, **results}


def card_columns(answers: Answers) -> dict[str, NDArray[Any]]:
    if answers.points is None or answers.card_reasons is None:
        return {}
    return {"points": answers.points} | {f"reason_{place}": own for place, own in enumerate(answers.card_reasons.T, 1)}


def _results(answers: Answers) -> dict[str, NDArray[Any]]:
    columns = {"prediction": answers.predictions}
    if answers.rule_ids is not None and answers.reasons is not None:
        columns |= {"rule_id": answers.rule_ids, "reason": answers.reasons}
    columns |= card_columns(answers)
    if answers.probabilities is not None:
        names = [f"probability_{plain_text(label)}" for label in answers.program.target.classes]
        columns |= dict(zip(names, answers.probabilities.T, strict=True))
    return columns

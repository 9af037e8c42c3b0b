"""`rulec.write_report`."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from rulec.base.files import write_files
from rulec.base.options import require_choice
from rulec.ensembles.adapting import with_classes_of, with_cutoff
from rulec.ensembles.ensemble import Ensemble
from rulec.ensembles.sample import Sample, sample_of
from rulec.report.page import features_needed, report_html
from rulec.tables.files import Dataset
from rulec.tables.frames import as_frame, declared_table
from rulec.tables.labels import labels_for
from rulec.tables.table import Table
from rulec.targets.registry import TARGETS, targets_for
from rulec.verification import verdicts
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Feature, Program
from rulec_runtime.text import counted


def write_report(
    program: Program,
    path: str | PathLike[str],
    X: Any,
    y: Any = None,
    *,
    model: Any = None,
    cutoff: float | None = None,
    xgboost_missing: float | None = None,
    X_newer: Any = None,
    y_newer: Any = None,
    verify: bool | Sequence[str] = False,
) -> None:
    """Write one self-contained HTML page about the rules, measured on rows that they were not learned from.

    A fitted `model` is shown beside the rules; `cutoff` and `xgboost_missing` describe it as in `learn`.
    With `X_newer`, the page shows how each rule has moved. `verify` runs the compiled code in its engines:
    True for all that are installed, or the names of some targets.
    """
    if not isinstance(program, Program):
        raise RulecError(f"expected a program, such as rulec.load gives, not {type(program).__name__}")
    if X_newer is None and y_newer is not None:
        raise RulecError("y_newer is given without X_newer")
    rows = _named(X, program)
    source = source_model(program, model, sample_of(rows), cutoff, xgboost_missing)
    data = _dataset(program, rows, y, features_needed(program, source))
    newer = None if X_newer is None else _dataset(program, _named(X_newer, program), y_newer, program.inputs)
    html = report_html(program, data, model=source, verdicts=verified(program, verify, data.table), newer=newer)
    write_files({Path(path): html})


def source_model(
    program: Program, model: Any, sample: Sample, cutoff: float | None, xgboost_missing: float | None
) -> Ensemble | None:
    """The model, in the sample's names for its columns and the program's for its classes."""
    if model is None:
        if cutoff is not None or xgboost_missing is not None:
            raise RulecError("a cutoff and XGBoost's missing value describe a model, but no model is given")
        return None
    from rulec.ensembles.sources import read_model  # loads scikit-learn

    ensemble = read_model(model, sample, xgboost_missing)
    ensemble = replace(ensemble, target=with_classes_of(ensemble.target, program.target.classes))
    return ensemble if cutoff is None else with_cutoff(ensemble, cutoff)


def verified(program: Program, targets: bool | Sequence[str], table: Table) -> list[verdicts.Verdict]:
    """On the witness rows and the table's first rows. True stands for every target that takes the program."""
    if not targets:
        return []
    names = targets_for(program) if targets is True else [targets] if isinstance(targets, str) else targets
    for name in names:
        require_choice("a target to verify", name, TARGETS)
    tested = table.select([feature.name for feature in program.inputs])
    rows = map(tested.row, range(min(tested.row_count, verdicts.MOST_DATA_ROWS)))
    return verdicts.verify(program, names, list(rows))


def _named(X: Any, program: Program) -> Any:
    """A bare array has the declared features in their order, as it does for `predict`."""
    frame = as_frame(X)
    if isinstance(X, np.ndarray) and not X.dtype.names and frame.shape[1] == len(program.features):
        return frame.set_axis([feature.name for feature in program.features], axis="columns")
    return frame


def _dataset(program: Program, X: Any, y: Any, features: Sequence[Feature]) -> Dataset:
    table, labels = declared_table(X, features), None if y is None else labels_for(program.target, y)
    if labels and len(labels.values) != table.row_count:
        raise RulecError(f"the table has {counted(table.row_count, 'row')}, but the target has {len(labels.values):,}")
    return Dataset(table, labels)

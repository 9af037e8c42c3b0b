"""`rulec.write_report`."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

from rulec.api.models import rows_and_model
from rulec.api.options import Data
from rulec.api.rows import has_target, is_path, name_of
from rulec.api.verifying import MOST_DATA_ROWS, Verification, plain_rows, verified
from rulec.base import progress
from rulec.base.files import write_files
from rulec.base.options import only_options
from rulec.ensembles.options import Source
from rulec.language.parser import as_program
from rulec.report.page import report_html
from rulec.tables.reading import Reading
from rulec.targets.registry import chosen_targets, generate_each, targets_for
from rulec.targets.settings import Code
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Program


def write_report(
    program: Program | str | PathLike[str],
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
    **reading: Any,
) -> None:
    """Write one self-contained HTML page about the rules, measured on rows that they were not learned from.

    `X` is a table or a path. A `model` is shown beside the rules; `cutoff` and `xgboost_missing` describe it as in
    `learn`. With `X_newer`, the page shows how each rule has moved. `verify` runs the compiled code in its engines:
    True for all that are installed, or the names of some targets. Other keywords say how a file is read.
    """
    if X_newer is None and y_newer is not None:
        raise RulecError("y_newer is given without X_newer")
    source, options = Source(model, cutoff, xgboost_missing), only_options(Reading, reading, "write_report")
    page, _ = report(as_program(program), X, Data(y), source, options, X_newer, y_newer, verify)
    write_files({Path(path): page})


def report(
    program: Program,
    X: Any,
    data: Data,
    source: Source,
    reading: Reading,
    X_newer: Any,
    y_newer: Any,
    verify: bool | Sequence[str],
) -> tuple[str, Verification | None]:
    """The page, and what the engines said. Where no `y` is given for a file, it is the column that has the target."""
    targets = targets_for(program) if verify is True else chosen_targets(verify or ())
    name = data.target if isinstance(data.target, str) else program.target.name
    with progress.stage(f"reading {name_of(X) or 'the table'}"):
        data = replace(data, target=_if_present(program, X, name, reading) if data.target is None else data.target)
        rows, model = rows_and_model(program, X, data, source, reading)
        newer = None
        if X_newer is not None:
            y_newer = _if_present(program, X_newer, name, reading) if y_newer is None else y_newer
            newer, _ = rows_and_model(program, X_newer, Data(y_newer), Source(), reading)
    verification = None
    if targets:
        checked = list(islice(plain_rows(program, [rows.table]), MOST_DATA_ROWS))
        verification = verified(program, *generate_each(program, targets, Code()), checked, Code(), verify is not True)
    with progress.stage("drawing the report"):
        verdicts = verification.verdicts if verification else ()
        page = report_html(
            program,
            rows,
            model=model,
            verdicts=verdicts,
            newer=newer,
            data_name=name_of(X),
            newer_name=name_of(X_newer),
        )
    return page, verification


def _if_present(program: Program, X: Any, name: str, reading: Reading) -> str | None:
    if not is_path(X):
        return None
    if has_target(X, program, reading, name):
        return name
    message = f"{X} has no column {name!r}, so errors are not measured on it; --target names another column"
    warnings.warn(message, RulecWarning, stacklevel=2)
    return None

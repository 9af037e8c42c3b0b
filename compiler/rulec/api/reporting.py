"""`rulec.write_report`."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulec.analysis.staleness import warn_if_stale
from rulec.api.models import rows_and_model
from rulec.api.options import Data
from rulec.api.provenance import learned_from, recorded, recorded_weights
from rulec.api.rows import has_target, is_path, name_of, read_rows, require_a_name, truth_target, values_of
from rulec.api.verifying import MOST_DATA_ROWS, Verification, plain_rows, verified
from rulec.base import progress
from rulec.base.files import write_files
from rulec.base.options import only_options
from rulec.ensembles.options import Source
from rulec.ensembles.sample import frame_of
from rulec.ensembles.teacher import Teacher
from rulec.evaluation.ranking import equal_bands
from rulec.evaluation.segments import Cohort, Grouping
from rulec.language.parser import as_program
from rulec.report.page import report_html
from rulec.tables.files import stream_declared
from rulec.tables.labels import labels_for
from rulec.tables.reading import Reading
from rulec.tables.weights import Counts
from rulec.targets.registry import chosen_targets, generate_each, targets_for
from rulec.targets.settings import CodeOptions
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Feature, Kind, Program, Target
from rulec_runtime.text import counted, number_text

_MOST_GROUPS, _MOST_NUMBERS_AS_GROUPS, _BANDS_OF_NUMBERS = 100, 12, 4


@dataclass(frozen=True)
class Reporting:
    """What a report is asked for, beyond the figures of one table."""

    X_newer: Any = None
    y_newer: Any = None
    group: Any = None
    positive_class: Any = None
    verify: bool | Sequence[str] = False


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
    group: Any = None,
    weights: Any = None,
    counts: Any = None,
    positive_class: Any = None,
    verify: bool | Sequence[str] = False,
    **reading: Any,
) -> None:
    """Write one self-contained HTML page about the rules, measured on rows that they were not learned from.

    `X` is a table or a path. A `model` is shown beside the rules; `cutoff` and `xgboost_missing` describe it as in
    `learn`. With `X_newer`, the page shows what has moved. `group` and `weights` are a column's name or its values:
    the page compares the groups, and weighs the rows. Rates speak of `positive_class`, by default the rarest.
    `verify` runs the compiled code in its engines: True for all that are installed, or the names of some targets.
    Other keywords say how a file is read.
    """
    if X_newer is None and y_newer is not None:
        raise RulecError("y_newer is given without X_newer")
    source, options = Source(model, cutoff, xgboost_missing), only_options(Reading, reading, "write_report")
    asked = Reporting(X_newer, y_newer, group, positive_class, verify)
    page, _ = report(as_program(program), X, Data(y, weights=weights, counts=counts), source, options, asked)
    write_files({Path(path): page})


def report(
    program: Program, X: Any, data: Data, source: Source, reading: Reading, asked: Reporting
) -> tuple[str, Verification | None]:
    """The page, and what the engines said. Where no `y` is given for a file, it is the column that has the target."""
    targets = targets_for(program) if asked.verify is True else chosen_targets(asked.verify or ())
    name = data.target if isinstance(data.target, str) else program.target.name
    warn_if_stale(program)
    with progress.stage(f"reading {name_of(X) or 'the table'}"):
        data, source = _as_made(program, X, data, source, reading)
        rows, model = _cohort(program, X, data, name, source, reading)
        y = name if data.target is None else data.target
        counts = rows.weights if isinstance(rows.weights, Counts) and rows.labelled.all() else None
        is_training = learned_from(program, X, y, rows.labels, counts, reading)
        grouping = None if asked.group is None else read_grouping(X, asked.group, reading)
        if grouping and len(grouping.codes) != rows.table.row_count:
            raise RulecError(
                f"the table has {counted(rows.table.row_count, 'row')}, but group has {len(grouping.codes):,}"
            )
        newer = None if asked.X_newer is None else _newer(program, asked, name, data.weights, reading)
    verification = None
    if targets:
        checked = list(islice(plain_rows(program, [rows.table]), MOST_DATA_ROWS))
        sources, refusals = generate_each(program, targets, CodeOptions())
        verification = verified(program, sources, refusals, checked, CodeOptions(), asked.verify is not True)
    with progress.stage("drawing the report"):
        page = report_html(
            program,
            rows,
            model=model,
            cutoff=source.cutoff,
            repeated=recorded(program, "rows") if is_training else 0,
            grouping=grouping,
            positive_class=asked.positive_class,
            verdicts=verification.verdicts if verification else (),
            newer=newer,
            data_name=name_of(X),
            newer_name=name_of(asked.X_newer),
            weights_name=data.weights if isinstance(data.weights, str) else "",
        )
    return page, verification


def read_grouping(X: Any, group: Any, reading: Reading, y: Any = None, target: Target | None = None) -> Grouping:
    """The groups of a column, named or given as values. Many numbers are cut into quarters.

    With `y`, the name of a file's column that holds the `target`, only the rows that have a value there count.
    """
    column = group if isinstance(group, str) else str(getattr(group, "name", None) or "group")
    if isinstance(group, str) and is_path(X):
        goal = replace(target, name=y) if target and y else None
        with warnings.catch_warnings(action="ignore", category=RulecWarning):  # the main pass gives them
            parts = [
                own for batch in stream_declared(Path(X), [], reading, goal, [group]) for own in batch.kept.values()
            ]
        values = pd.Series(np.concatenate([np.array([*own.levels, None], object)[own.codes] for own in parts]))
    else:
        values = pd.Series(np.asarray(values_of(X, group), object).ravel())
    codes, found = pd.factorize(values)
    texts = [number_text(own) if isinstance(own, float) else str(own) for own in found]
    numbers = np.asarray(pd.to_numeric([text.replace(",", ".") for text in texts], errors="coerce"), np.float64)
    if len(found) > _MOST_NUMBERS_AS_GROUPS and not np.isnan(numbers).any():
        places = np.searchsorted(equal_bands(numbers[codes[codes >= 0]], _BANDS_OF_NUMBERS), numbers)
        spans = (numbers[places == place] for place in range(places.max() + 1))
        names = [" to ".join(dict.fromkeys(map(number_text, (own.min(), own.max())))) for own in spans]
    elif len(found) > _MOST_GROUPS:
        raise RulecError(f"{column!r} has {len(found):,} different values; at most {_MOST_GROUPS} groups are compared")
    else:
        order = np.lexsort((np.array(texts, str), numbers))
        places, names = np.argsort(order), [texts[place] for place in order]
    return Grouping(column, [*names, "(missing)"], np.append(places, len(names))[codes])


def _as_made(program: Program, X: Any, data: Data, source: Source, reading: Reading) -> tuple[Data, Source]:
    """The cut-off and the column of weights that the file was learned with, unless others are given."""
    if source.model is not None and source.cutoff is None:
        source = replace(source, cutoff=recorded(program, "cutoff"))
    return replace(data, weights=recorded_weights(program, X, reading, data.weights)), source


def _newer(program: Program, asked: Reporting, name: str, weights: Any, reading: Reading) -> Cohort:
    X = asked.X_newer
    try:
        if weights is not None and not (isinstance(weights, str) and has_target(X, program, reading, weights)):
            raise RulecError("the measured rows are weighted, so these need a column of weights of the same name")
        return _cohort(program, X, Data(asked.y_newer, weights=weights), name, Source(), reading)[0]
    except RulecError as error:
        origin = str(X) if is_path(X) else "X_newer"
        raise RulecError(str(error) if origin in str(error) else f"{origin}: {error}") from None


def _cohort(
    program: Program, X: Any, data: Data, name: str, source: Source, reading: Reading
) -> tuple[Cohort, Teacher | None]:
    """Every row, whether or not it has an outcome yet."""
    y = _if_present(program, X, name, reading) if data.target is None else data.target
    others = replace(data, target=None, ignore=(*data.ignore, y) if isinstance(y, str) else data.ignore)
    rows, model = rows_and_model(program, X, others, source, reading)
    labels, labelled = None, np.zeros(rows.table.row_count, np.bool_)
    if y is not None:
        outcomes = _outcomes(program, X, y, reading)
        if len(outcomes) != len(labelled):
            raise RulecError(f"the table has {counted(len(labelled), 'row')}, but the target has {len(outcomes):,}")
        labelled[:] = ~pd.isna(outcomes).reshape(len(outcomes), -1).any(axis=1)
        if labelled.any():
            labels = labels_for(truth_target(program, None, outcomes[labelled], reading), outcomes[labelled])
    return Cohort(rows.table, labels, labelled, rows.weights), model


def _outcomes(program: Program, X: Any, y: Any, reading: Reading) -> NDArray[Any]:
    if not is_path(X):
        return np.atleast_1d(np.asarray(values_of(X, y), object))
    require_a_name(y)
    classes = truth_target(program, X, y, reading).classes
    kind = {str: Kind.CATEGORY, bool: Kind.BOOLEAN}.get(type(classes[0]), Kind.NUMBER) if classes else Kind.NUMBER
    feature = Feature(y, kind, format=program.target.format)
    return np.asarray(frame_of(read_rows(X, [feature], reading).table)[y], object)


def _if_present(program: Program, X: Any, name: str, reading: Reading) -> str | None:
    if not is_path(X):
        return None
    if has_target(X, program, reading, name):
        return name
    message = f"{X} has no column {name!r}, so errors are not measured on it; --target names another column"
    warnings.warn(message, RulecWarning, stacklevel=2)
    return None

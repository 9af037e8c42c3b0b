"""The record of how a file was made, and the defaults that later runs take from it."""

import hashlib
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.analysis.staleness import with_measured
from rulec.api.options import Learning, Request
from rulec.api.rows import has_target, read_rows
from rulec.base import progress
from rulec.base.version import VERSION
from rulec.language.limits import MAX_TEXT
from rulec.language.parser import as_program, parse
from rulec.language.printer import dumps, fingerprint
from rulec.language.problems import LanguageError
from rulec.learners.costs import cost_matrix
from rulec.learners.registry import find_method
from rulec.learners.task import Task
from rulec.tables.frames import declared_table
from rulec.tables.labels import Labels
from rulec.tables.reading import Reading
from rulec.tables.table import Table, row_hashes
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Kind, Program, Target
from rulec_runtime.text import value_text

_FILES = ("pin", "start_from")  # recorded by their fingerprints
_NOT_RECORDED = ("save_pool", "reasons")
_DECISION = {"class_weight", "costs", "max_flagged", "min_precision"}  # giving one of these replaces them all
_DIRECTIONS = ("increasing", "decreasing")
_ABOUT_RISK = {*_DIRECTIONS, "falling", "max_flagged", "min_precision"}


def signed(
    program: Program, request: Request, rows: int, data: str, model: str | None, positive: Any = None
) -> Program:
    """The program with its records, once it is known to read back. `positive` is the class that options speak of."""
    columns, source, learning = request.data, request.source, request.learning
    weights = columns.weights if isinstance(columns.weights, str | None) else True
    options = {
        "rulec": VERSION,
        "method": learning.method,
        "rows": rows,
        "data": data,
        "holdout": learning.holdout if learning.test is None else None,
        "seed": learning.seed if isinstance(learning.seed, int | np.integer) else None,
        "max_rules": learning.max_rules,
        "max_conditions": learning.max_conditions,
        "categorical": columns.categorical,
        "ignore": columns.ignore,
        "weights": weights,
        "model": model,
        "fit_to": source.fit_to,
        "cutoff": source.cutoff,
        "xgboost_missing": source.xgboost_missing,
    }
    given = {
        name: value
        for name, value in options.items()
        if value is not None and (name not in ("holdout", "seed") or value)
    }
    own = dict(sorted(request.options.items()))
    if learning.method != "te2rules" and own.keys() & _ABOUT_RISK and own.get("positive_class") is None:
        own["positive_class"] = positive
    program = with_measured(replace(program, made=tuple(_entries(given | own, program.target))))
    try:
        parse(dumps(program))
    except LanguageError as error:
        raise RulecError(f"these rules cannot be written as a file: {error.problems[0].message}") from None
    return program


def _entries(options: Mapping[str, Any], target: Target) -> Iterator[tuple[str, tuple[Any, ...]]]:
    for name, value in options.items():
        if value is None or name in _NOT_RECORDED:
            continue
        if name == "part_options":
            yield from _entries(value, target)
            continue
        if name in _FILES:
            value = fingerprint(as_program(value))
        elif name == "costs":
            value = cost_matrix(value, target).ravel()
        elif name == "class_weight" and isinstance(value, Mapping):
            value = [part for label, weight in value.items() for part in (_plain(label), float(weight))]
        several = isinstance(value, Sequence | np.ndarray | set | frozenset) and not isinstance(value, str)
        values = tuple(
            map(_plain, (sorted(value) if isinstance(value, set | frozenset) else value) if several else [value])
        )
        if values and None not in values:
            yield name, values


def _plain(value: Any) -> str | int | float | None:
    """None for what a file cannot hold, or should not: a path tells of the machine."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return (int(value) if value.is_integer() and abs(value) < 1e15 else value) if np.isfinite(value) else str(value)
    return value if isinstance(value, int) or (isinstance(value, str) and len(value) <= MAX_TEXT) else None


def table_hash(table: Table, labels: Labels | None) -> str:
    """The same for the same rows, whatever their order and that of the columns, and whatever file they came from."""
    columns = [(table.values[at], table.levels[at]) for _, at in sorted(table.position.items())]
    columns += [(labels.values.astype(np.float64), labels.target.classes)] if labels else []
    rows = row_hashes((_by_text(values, levels) if levels else values for values, levels in columns), table.row_count)
    return _short(hashlib.sha256(np.sort(rows).astype("<u8").tobytes()))


def _by_text(codes: NDArray[np.float64], levels: Sequence[Any]) -> NDArray[np.uint64]:
    digests = b"".join(hashlib.sha256(value_text(level).encode()).digest()[:8] for level in levels)
    return np.frombuffer(digests + bytes(8), "<u8")[np.fmax(codes, -1).astype(np.intp)]


def files_hash(paths: Sequence[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return _short(digest)


def _short(digest: Any) -> str:
    return f"sha256:{digest.hexdigest()[:16]}"


def recorded(program: Program, name: str) -> Any:
    """An option as the file records it, in the form that `learn` takes; or None."""
    values = dict(program.made).get(name)
    if values is None:
        return None
    if name == "costs":
        size = len(program.target.classes)
        if len(values) != size**2:
            raise RulecError(f"the file's 'made costs' line must hold {size**2} numbers")
        pairs = ((true, said) for true in program.target.classes for said in program.target.classes)
        return dict(zip(pairs, values, strict=True))
    if name == "class_weight" and len(values) > 1:
        return dict(zip(values[::2], values[1::2], strict=False))
    return values if len(values) > 1 or name in ("categorical", "ignore", "ban", *_DIRECTIONS) else values[0]


def learned_from(
    program: Program, X: Any, y: Any, labels: Labels | None, weights: Any, reading: Reading
) -> Task | None:
    """These rows as a task, if the rules were learned from them or from all but a held-out share of them."""
    share, size = recorded(program, "holdout") or 0, recorded(program, "rows") or 0
    if labels is None or abs(len(labels.values) * (1 - share) - size) > max(len(program.target.classes), 1):
        return None
    try:
        with warnings.catch_warnings(action="ignore", category=RulecWarning):  # the main pass gave them
            table = read_rows(X, program.features, reading, labels.target, y).table
    except RulecError:  # such as a column that is gone
        return None
    task = Task(table, labels, labels, weights=weights, seed=recorded(program, "seed") or 0)
    training = task.hold_out(share)[0]
    return task if table_hash(training.table, training.labels) == recorded(program, "data") else None


def recorded_weights(program: Program, X: Any, reading: Any) -> str | None:
    """The column of case weights that the file was made with, if the rows have it."""
    weights = recorded(program, "weights")
    if isinstance(weights, str) and has_target(X, program, reading, weights):
        return weights
    if weights:
        which = f"column {weights!r}, which these rows lack" if isinstance(weights, str) else "case weights"
        warnings.warn(f"the rules were made with {which}; now every row counts once", RulecWarning, stacklevel=2)
    return None


def with_recorded_defaults(request: Request) -> Request:
    """What the user leaves open when starting from a file is as it was when that was made."""
    if request.options.get("start_from") is None:
        return request
    start, data, source, learning = (
        as_program(request.options["start_from"]),
        request.data,
        request.source,
        request.learning,
    )
    method = "points" if start.card and learning.method == Learning.method else learning.method
    known, given = {own.name for own in fields(find_method(method).options)}, request.options
    left_out = {*given, *_FILES, *(_DECISION if _DECISION & set(given) else ())}
    options = {name: recorded(start, name) for name, _ in start.made if name in known - left_out}
    directed = {column for name in _DIRECTIONS for column in np.atleast_1d(given.get(name, ())).tolist()}
    options |= {
        name: tuple(own for own in options[name] if own not in directed) for name in _DIRECTIONS if name in options
    }

    def present(name: str) -> tuple[str, ...]:
        return tuple(own for own in recorded(start, name) or () if has_target(request.X, start, request.reading, own))

    columns: dict[str, Any] = {
        name: present(name) for name in ("categorical", "ignore") if not len(getattr(data, name))
    }
    if source.model is None:
        stated = columns.get("categorical", np.atleast_1d(data.categorical).tolist())
        if codes := [own.name for own in start.inputs if own.kind is Kind.INTEGER and own.name not in stated]:
            columns["categorical"] = (*stated, *codes)
    if data.weights is None:
        columns["weights"] = recorded_weights(start, request.X, request.reading)
    if data.target is None and (not source.imitates or has_target(request.X, start, request.reading)):
        columns["target"] = start.target.name
    limits = {
        name: recorded(start, name) for name in ("max_rules", "max_conditions") if getattr(learning, name) is None
    }
    of_model = {}
    if source.model is not None:
        of_model = {
            name: recorded(start, name)
            for name in ("cutoff", "fit_to")
            if (source.cutoff, source.fit_to) == (None, None)
        }
    elif model := recorded(start, "model"):
        message = (
            f"the earlier rules were learned with a {model}, and no model is given now; they will follow the labels"
        )
        warnings.warn(message, RulecWarning, stacklevel=2)
    if taken := [name for name, value in (options | columns | limits | of_model).items() if value and name != "target"]:
        progress.remark(f"Taken from the earlier file: {', '.join(taken)}.")
    return replace(
        request,
        data=replace(data, **columns),
        source=replace(source, **of_model),
        learning=replace(learning, method=method, **limits),
        options={**options, **given},
    )


def with_declared_missing(task: Task, start_from: Any) -> Task:
    """The values that mean missing in the file to start from mean that in the new rows too. A model has its own."""
    if start_from is None or task.model is not None:
        return task
    declared = {(own.name, own.kind): own for own in as_program(start_from).features}
    features = tuple(declared.get((own.name, own.kind), own) for own in task.table.features)
    if features == task.table.features:
        return task
    return replace(task, table=declared_table(task.table, features))

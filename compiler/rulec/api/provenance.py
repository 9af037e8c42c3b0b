"""The record of how a file was made, and the defaults that later runs take from it."""

import hashlib
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.analysis.staleness import with_measured
from rulec.api.options import Learning, Request
from rulec.api.rows import has_target, is_path, read_rows, weights_column
from rulec.base import progress
from rulec.base.options import column_names
from rulec.base.version import VERSION
from rulec.evaluation.levels import in_classes_of
from rulec.language.limits import MAX_TEXT
from rulec.language.parser import as_program, parse
from rulec.language.printer import dumps, fingerprint
from rulec.language.problems import LanguageError
from rulec.learners.costs import cost_matrix
from rulec.learners.registry import find_method
from rulec.learners.task import Task
from rulec.tables.column_options import ColumnOptions
from rulec.tables.labels import Labels
from rulec.tables.reading import Reading
from rulec.tables.table import Table, row_hashes
from rulec.tables.units import as_recorded, declaring, declaring_target
from rulec.tables.weights import Counts, CountsColumn
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.formulas import formula_text
from rulec_runtime.ir import Kind, Program, Target
from rulec_runtime.text import value_text

_FILES = ("pin", "start_from")  # recorded by their fingerprints
_NOT_RECORDED = ("save_pool", "reasons", "bands")
_LIMITS = ("max_rules", "max_conditions")
_DECISION = {"class_weight", "costs", "max_flagged", "min_precision"}  # giving one of these replaces them all
DIRECTIONS = ("increasing", "decreasing", "peak", "valley")
_ABOUT_RISK = {*DIRECTIONS, "falling", "max_flagged", "min_precision"}


def signed(
    program: Program, request: Request, rows: int, data: str, model: str | None, positive: Any = None
) -> Program:
    """The program with its records, once it is known to read back. `positive` is the class that options speak of."""
    columns, source, learning = request.data, request.source, request.learning
    weights = columns.weights if isinstance(columns.weights, str | None) else True
    program = replace(
        program,
        features=tuple(declaring(feature, request.reading) for feature in program.features),
        target=declaring_target(program.target, request.reading),
    )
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
        "counts" if isinstance(columns.weights, Counts | CountsColumn) else "weights": weights,
        "split_by": request.columns.split_by,
        "value": request.columns.value if isinstance(request.columns.value, str | None) else True,
        "special": None if request.columns.finds_codes else "none",
        "no_codes": [name for name, codes in request.columns.special.items() if not codes],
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
    of_method = dict(sorted(request.options.items()))
    speaks_of_risk = len(program.target.classes) == 2 or of_method.keys() & _ABOUT_RISK
    if speaks_of_risk and of_method.get("positive_class") is None:
        of_method["positive_class"] = positive
    made = dict(_entries(given | of_method, program.target))
    program = with_measured(replace(program, made=tuple((made | dict(program.made)).items())))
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


def task_hash(task: Task) -> str:
    """Of the raw columns, from which all else follows."""
    table = task.rows.select([feature.name for feature in task.features]) if task.raw_features else task.table
    return table_hash(table, task.labels)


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
    return values if len(values) > 1 or name in ("categorical", "ignore", "ban", "no_codes", *DIRECTIONS) else values[0]


def learned_from(
    program: Program, X: Any, y: Any, labels: Labels | None, weights: Any, reading: Reading
) -> Task | None:
    """These rows as a task, if the rules were learned from them or from all but a held-out share of them."""
    share, size = recorded(program, "holdout") or 0, recorded(program, "rows") or 0
    if labels is None:
        return None
    surplus = abs(len(labels.values) * (1 - share) - size)
    split_by = recorded(program, "split_by")
    if surplus > max(len(program.target.classes), 1) and not isinstance(weights, Counts) and not split_by:
        return None
    try:
        with warnings.catch_warnings(action="ignore", category=RulecWarning):  # the main pass gave them
            table = read_rows(X, program.features, reading, labels.target, y).table
    except RulecError:  # such as a column that is gone
        return None
    times = table.values[table.position[split_by]] if split_by in table else None
    task = Task(table, labels, labels, weights=weights, seed=recorded(program, "seed") or 0, times=times)
    if task_hash(task.hold_out(share)[0]) != recorded(program, "data"):
        return None
    classes = in_classes_of(program, labels)
    return replace(task, goal=classes, labels=classes)


def recorded_weights(program: Program, X: Any, reading: Reading, given: Any = None) -> Any:
    """The weights that are `given`, or else the column of weights or counts that the file was made with.

    An empty name asks for none.
    """
    if given is not None:
        return None if isinstance(given, str) and not given else given
    counts = recorded(program, "counts")
    weights = CountsColumn(counts) if isinstance(counts, str) else recorded(program, "weights")
    return weights_column(X, weights, reading, program.inputs)


def given_rules(request: Request, options: Sequence[str] = ("start_from", "pin")) -> list[Program]:
    """Anything else that these options hold is for the method to refuse."""
    given = (request.options.get(option) for option in options)
    return [as_program(rules) for rules in given if isinstance(rules, Program | str | PathLike)]


def with_recorded_defaults(request: Request) -> Request:
    """What the user leaves open when starting from a file is as it was when that was made."""
    for pin in given_rules(request, ["pin"]):
        formulas = {let.name: formula_text(let.formula) for let in pin.needed_lets}
        request = replace(request, columns=replace(request.columns, derive=formulas | request.columns.derive))
    if request.learning.method == Learning.method and any(rules.card for rules in given_rules(request)):
        request = replace(request, learning=replace(request.learning, method="points"))
    if not (starts := given_rules(request, ["start_from"])):
        if request.learning.lift:
            raise RulecError("--lift frees a column of what an earlier file records, so it needs --start-from")
        return request
    start, source, learning = starts[0], request.source, request.learning
    method = learning.method
    reading = _recorded_reading(start, request)
    lifted = _lifted(start, learning.lift)
    options = _recorded_options(start, request.options, method, lifted)
    data = _recorded_data(start, request, reading, lifted)
    columns = _recorded_columns(start, request, method, lifted)
    limits = {name: recorded(start, name) for name in _LIMITS if getattr(learning, name) is None}
    of_model = {}
    if source.model is not None and source.cutoff is None and source.fit_to is None:
        of_model = {name: recorded(start, name) for name in ("cutoff", "fit_to")}
    elif source.model is None and (model := recorded(start, "model")):
        message = (
            f"the earlier rules were learned with a {model}, and no model is given now; they will follow the labels"
        )
        warnings.warn(message, RulecWarning, stacklevel=2)
    if lifted.intersection(pinned := dict(start.made).get("pinned_lists", ())):
        made = dict(start.made) | {"pinned_lists": tuple(name for name in pinned if name not in lifted)}
        start = replace(start, made=tuple((name, values) for name, values in made.items() if values))
    taken = options | data | columns | limits | of_model
    if names := [name for name, value in taken.items() if value and name != "target"]:
        progress.remark(f"Taken from the earlier file: {', '.join(names)}.")
    return replace(
        request,
        data=replace(request.data, **data),
        source=replace(source, **of_model),
        learning=replace(learning, **limits),
        reading=reading,
        options={**request.options, **options, "start_from": start},
        columns=replace(request.columns, **columns),
    )


def _recorded_options(start: Program, given: Mapping[str, Any], method: str, lifted: set[str]) -> dict[str, Any]:
    """The method's own. Bans and directions are added to; a new direction for a column replaces its old one."""
    known = {option.name for option in fields(find_method(method).options)}
    left_out = {*given, *_FILES, *(_DECISION if _DECISION & set(given) else ())}
    if recorded(start, "method") == "te2rules":  # there it was the former name of rule_precision
        left_out.add("min_precision")
    options = {name: recorded(start, name) for name, _ in start.made if name in known - left_out}
    directed = {column for name in DIRECTIONS for column in column_names(given.get(name))}
    for name in known.intersection(("ban", *DIRECTIONS)):
        freed = lifted | (directed if name in DIRECTIONS else set())
        if kept := [column for column in recorded(start, name) or () if column not in freed]:
            options[name] = tuple(dict.fromkeys((*kept, *column_names(given.get(name)))))
        else:
            options.pop(name, None)
    return options


def _recorded_data(start: Program, request: Request, reading: Reading, lifted: set[str]) -> dict[str, Any]:
    X, data = request.X, request.data
    derived = {let.name for let in start.lets} - lifted
    found: dict[str, Any] = {}
    for name in ("categorical", "ignore"):
        kept = [column for column in recorded(start, name) or () if name == "categorical" or column not in lifted]
        if kept := [column for column in kept if column in derived or has_target(X, start, reading, column)]:
            found[name] = tuple(dict.fromkeys((*kept, *column_names(getattr(data, name)))))
    if request.source.model is None:
        stated = found.get("categorical", column_names(data.categorical))
        integers = (feature.name for feature in start.inputs if feature.kind is Kind.INTEGER)
        if codes := [name for name in integers if name not in stated]:
            found["categorical"] = (*stated, *codes)
    if (weights := recorded_weights(start, X, reading, data.weights)) is not data.weights:
        found["weights"] = weights
    if data.target is None and (not request.source.imitates or has_target(X, start, reading)):
        found["target"] = start.target.name
    return found


def _recorded_columns(start: Program, request: Request, method: str, lifted: set[str]) -> dict[str, Any]:
    """Codes and orders come with the earlier file's features. That a column has none is recorded apart."""
    given: ColumnOptions = request.columns
    found: dict[str, Any] = {}

    def has(column: str) -> bool:
        return has_target(request.X, start, request.reading, column)

    # A formula that no rule uses goes with its column, as a column that no rule tests may go.
    lets = [let for let in start.lets if let in start.needed_lets or all(map(has, start.sources(let.name)))]
    declined = [name for name in recorded(start, "no_codes") or () if name not in request.data.ignore]
    if declined := list(filter(has, declined)):
        found["special"] = dict.fromkeys(declined, ()) | given.special
    if formulas := {let.name: formula_text(let.formula) for let in lets if let.name not in lifted}:
        found["derive"] = formulas | given.derive
    takes_value = find_method(method).takes_value and not request.options.keys() & {"costs", "class_weight"}
    for name in ("split_by", "value") if takes_value else ("split_by",):
        column = recorded(start, name)
        if isinstance(column, str) and column not in lifted and getattr(given, name) is None:
            found[name] = column
    if recorded(start, "special") == "none":
        found["finds_codes"] = False
    return found


def _recorded_reading(start: Program, request: Request) -> Reading:
    """The target keeps all the spellings of missing that were given, so they hold for new columns too."""
    if not is_path(request.X):
        return request.reading
    earlier = start.target.format.missing if start.target.format else ()
    reading = as_recorded(request.reading, (start.target, *start.features))
    return replace(reading, missing=tuple(dict.fromkeys((*earlier, *reading.missing))))


def _lifted(start: Program, names: Sequence[str]) -> set[str]:
    held = {column for name in ("ban", "ignore", *DIRECTIONS) for column in recorded(start, name) or ()}
    held |= set(dict(start.made).get("pinned_lists", ()))
    held |= {recorded(start, "split_by"), recorded(start, "value"), *(let.name for let in start.lets)}
    if unknown := [name for name in names if name not in held]:
        raise RulecError(f"the earlier file records no ban, ignore, direction or formula for {unknown[0]!r} to lift")
    return set(names)

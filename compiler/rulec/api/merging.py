"""`rulec.merge`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from rulec.analysis.staleness import with_measured
from rulec.api.provenance import recorded_weights
from rulec.api.rows import read_rows
from rulec.base.text import columns_text
from rulec.evaluation.metrics import headline, quality_of
from rulec.learners.assembly import annotated
from rulec.learners.cases import scaled_weights
from rulec.learners.merge.counting import Part
from rulec.learners.merge.lists import Merged, distinctly_named, merge_lists, shared_declarations
from rulec.learners.merge.options import SCOPE_LIMIT, require_scope_limit
from rulec.learners.task import Task
from rulec.tables.labels import labels_for
from rulec.tables.reading import Reading
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Program
from rulec_runtime.text import counted


def merge(
    programs: Sequence[Program] | Mapping[str, Program],
    X: Any,
    y: Any,
    *,
    scope_limit: float = SCOPE_LIMIT,
    disjoint: bool = False,
    on_conflict: Callable[[str], object] | None = None,
) -> Program:
    """Merge first-match lists into one. Where two disagree, the rows of `X` and their labels `y` decide.

    Like rules take the wider of two thresholds that differ by at most `scope_limit` of the lower; 0 turns that
    off. With `disjoint`, no two rules of different classes overlap, which takes more rules. `on_conflict`, such as
    `print`, is told of each conflict and how it was settled; it names a list by its key in a mapping, or else by
    its position. `X` may be a path, and `y` the name of a column.
    """
    given = list(programs.values() if isinstance(programs, Mapping) else programs)
    if not all(isinstance(program, Program) for program in given):
        raise RulecError("merge takes programs; read a .rules file with rulec.load")
    names = map(str, programs) if isinstance(programs, Mapping) else (f"list{n + 1}" for n in range(len(given)))
    merged, _ = merge_named(list(names), given, X, y, scope_limit, disjoint, Reading())
    if on_conflict:
        for conflict in merged.conflicts:
            on_conflict(conflict)
    return merged.program


def merge_named(
    names: list[str], programs: list[Program], X: Any, y: Any, scope_limit: float, disjoint: bool, reading: Reading
) -> tuple[Merged, str]:
    """The merged list, and an account of what was settled and how each list does."""
    require_scope_limit(scope_limit)
    lists = distinctly_named(names, programs)
    declared = shared_declarations(lists)
    weights = recorded_weights(programs[0], X, reading)
    read = read_rows(X, declared.inputs, reading, declared.target, y, weights)
    assert read.labels is not None
    merged = merge_lists(lists, declared, Part(read.table, read.labels), scope_limit, disjoint)
    figures = [[f"On the {counted(read.table.row_count, 'row')} of the data", "rules", "accuracy"]]
    for name, program in [*lists, ("merged", merged.program)]:
        predicted = labels_for(declared.target, program.predict(read.table)).values
        accuracy = headline(quality_of(predicted, read.labels, weights=read.weights))
        figures.append([f"  {name}", f"{len(program.rules):,}", f"{accuracy:.3f}"])
    settled = f"{counted(len(merged.conflicts), 'conflict')}."
    account = "\n".join([*merged.widenings, *merged.conflicts, settled, columns_text(figures)])
    program = merged.program
    if read.weights is not None:  # rows settle the conflicts, but the rates must be those of the population
        task = Task(read.table, read.labels, weights=read.weights)
        made = tuple(entry for entry in programs[0].made if entry[0] in ("weights", "counts"))
        program = replace(annotated(program, task, scaled_weights(task)[0]), made=made)
    return replace(merged, program=with_measured(program)), account

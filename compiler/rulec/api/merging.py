"""`rulec.merge`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rulec.learners.merge.counting import Part
from rulec.learners.merge.declarations import distinctly_named, shared_declarations
from rulec.learners.merge.lists import merge_lists
from rulec.learners.merge.options import SCOPE_LIMIT, require_scope_limit
from rulec.tables.frames import declared_table
from rulec.tables.labels import labels_for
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
    its position.
    """
    require_scope_limit(scope_limit)
    given = list(programs.values() if isinstance(programs, Mapping) else programs)
    if not all(isinstance(program, Program) for program in given):
        raise RulecError("merge takes programs; read a .rules file with rulec.load")
    names = map(str, programs) if isinstance(programs, Mapping) else (f"list{n + 1}" for n in range(len(given)))
    lists = distinctly_named(list(names), given)
    declared = shared_declarations(lists)
    data = Part(declared_table(X, declared.inputs), labels_for(declared.target, y))
    if data.table.row_count != len(data.goal.values):
        rows = counted(data.table.row_count, "row")
        raise RulecError(f"the table has {rows}, but the target has {len(data.goal.values):,}")
    merged = merge_lists(lists, declared, data, scope_limit, disjoint)
    if on_conflict:
        for conflict in merged.conflicts:
            on_conflict(conflict)
    return merged.program

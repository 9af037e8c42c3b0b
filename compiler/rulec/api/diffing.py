"""`rulec.diff`."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from rulec.analysis.difference import find_difference, joint_features
from rulec.analysis.edits import find_edits, new_probabilities
from rulec.analysis.monotonicity import positive_position
from rulec.analysis.search import UNDECIDED
from rulec.base import progress
from rulec.base.options import only_options
from rulec.base.text import Printable, columns_text, row_text
from rulec.language.parser import as_program
from rulec.language.printer import fingerprint
from rulec.tables.reading import Reading
from rulec_runtime.batch import evaluate
from rulec_runtime.errors import RulecWarning
from rulec_runtime.interpreter import interpret
from rulec_runtime.ir import Feature, Label, Program
from rulec_runtime.text import counted, name_text, share_text, value_text, without_empty_columns

if TYPE_CHECKING:
    import pandas as pd

Rules = Program | str | PathLike[str]

_CHANGES_SHOWN = 20
_EDITS_SHOWN = 100
_ROWS_SHOWN = 8
_OF_THE_ROWS = ("rows", "data", "refreshed_rows", "refreshed_data", "start_from")


@dataclass(frozen=True, eq=False)
class Switched:
    """`rows` are positions in the table, from 0. `rate` is the share of the positive class among those with a label."""

    rows: NDArray[np.intp]
    rate: float | None


@dataclass(frozen=True, repr=False, eq=False)
class Difference(Printable):
    """`equal` is proved. Otherwise `row` is one on which the two differ, or None if the search is undecided.

    `edits` says in words what was added, removed, moved and changed. With rows to compare on, `changes` counts those
    whose prediction changes, by the rule before and after; for two classes, `flagged` and `cleared` list them.
    """

    equal: bool
    row: dict[str, Any] | None
    edits: tuple[str, ...]
    _text: str
    changes: "pd.DataFrame | None" = None
    flagged: Switched | None = None
    cleared: Switched | None = None

    def __str__(self) -> str:
        return self._text


def diff(a: Rules, b: Rules, X: Any = None, y: Any = None, *, positive_class: Any = None, **reading: Any) -> Difference:
    """Prove that two lists or cards predict the same on every possible row, or find a row on which they differ.

    Two cards must also give the same points. `X`, a table or a path, adds the rows that change, and their true rates
    if it has the target or `y` is given. Other keywords say how a file is read.
    """
    before, after, options = as_program(a), as_program(b), only_options(Reading, reading, "diff")
    with progress.stage("comparing the lists"):
        row, edits = find_difference(before, after), tuple(find_edits(before, after))
    both = "The cards" if before.card and after.card else "The rules" if before.card or after.card else "The lists"
    if row is None:
        same = fingerprint(before) == fingerprint(after)
        lines = [
            f"{both} agree on all inputs." + ("" if same else " Their rule ids, reasons or probabilities may differ.")
        ]
    elif row is UNDECIDED:
        lines = ["Undecided: no differing row was found, but the search hit its cap."]
    else:
        lines = [f"{both} differ, for example on {row_text(row)}"]
        for given, place, program in ((a, "the first", before), (b, "the second", after)):
            answer, name = interpret(program, row), place if isinstance(given, Program) else given
            how = f"with {answer.points} points" if program.card else f"by rule {name_text(answer.rule_id or '')}"
            lines.append(f"  {name} gives {value_text(answer.prediction)} {how}")
    is_binary = len(before.target.classes) == 2 and set(before.target.classes) == set(after.target.classes)
    positive = before.target.classes[positive_position(before, positive_class) or 0] if is_binary else None
    lines += _listed("What changed:", edits)
    if before.combine is None and after.combine is None:
        of_class = "each rule's class" if positive is None else value_text(positive)
        lines += _listed(f"The stated probability of {of_class}:", list(new_probabilities(before, after, positive)))
    if before.made and after.made:
        lines += _listed("How the rules were made:", list(_new_options(before, after)))
    on_rows: tuple[Any, ...] = ()
    if X is not None:
        on_rows = _on_rows(before, after, X, y, positive, options)
        if positive is not None:
            lines += (_switched_text(*own, positive) for own in zip(("flagged", "cleared"), on_rows[1:], strict=True))
        lines.append(_changes_text(on_rows[0]))
    return Difference(
        row is None, row if isinstance(row, dict) else None, edits, "\n".join(filter(None, lines)), *on_rows
    )


def _listed(title: str, items: Sequence[str]) -> list[str]:
    rest = [f"and {len(items) - _EDITS_SHOWN:,} more"] if len(items) > _EDITS_SHOWN else []
    return [title, *(f"  {item}" for item in (*items[:_EDITS_SHOWN], *rest))] if items else []


def _new_options(before: Program, after: Program) -> Iterator[str]:
    """A class weight that was dropped explains more than any threshold does."""
    olds, news = dict(before.made), dict(after.made)
    for name in olds | news:
        was, now = (", ".join(map(value_text, own.get(name, ()))) or "none" for own in (olds, news))
        if was != now and name not in _OF_THE_ROWS:
            yield f"{name_text(name)}: {was} -> {now}"


def _on_rows(
    before: Program, after: Program, X: Any, y: Any, positive: Label | None, reading: Reading
) -> tuple["pd.DataFrame", Switched | None, Switched | None]:
    import pandas as pd

    from rulec.api.rows import has_target, name_of, stream_rows, with_names

    # Each program applies its own missing values when it scores.
    X = with_names(X, before)
    features = [Feature(feature.name, feature.kind, format=feature.format) for feature in joint_features(before, after)]
    moves: Counter[tuple[Any, ...]] = Counter()
    rows, switched = 0, ([np.empty(0, np.intp)], [np.empty(0, np.intp)])
    for batch in stream_rows(X, features, reading):
        old, new = evaluate(before, batch.table), evaluate(after, batch.table)
        at = np.flatnonzero(old.predictions != new.predictions)
        sides = (part for own in (old, new) for part in (own.predictions, own.rule_ids))
        moves.update(zip(*([None] * len(at) if part is None else part[at].tolist() for part in sides), strict=True))
        for found, answers in zip(switched, (new, old), strict=True):
            found.append(rows + at[answers.predictions[at] == positive])
        rows += batch.table.row_count
    changes = pd.DataFrame(
        [(*move, count) for move, count in moves.most_common()], columns=["from", "from_rule", "to", "to_rule", "rows"]
    )
    changes.attrs = {"rows": rows, "table": name_of(X) or "the table"}
    if positive is None:
        return changes, None, None
    # Rows that have no outcome yet are left out here, so the rates need a pass of their own.
    counts = np.zeros((2, 2))
    if moves and (y is not None or has_target(X, before, reading)):
        with warnings.catch_warnings(action="ignore", category=RulecWarning):
            for batch in stream_rows(X, features, reading, before.target, y):
                assert batch.labels is not None
                was, now = (evaluate(own, batch.table).predictions == positive for own in (before, after))
                is_positive = batch.labels.values == before.target.classes.index(positive)
                counts += [[(group & is_positive).sum(), group.sum()] for group in (now & ~was, was & ~now)]
    flagged, cleared = (
        Switched(np.concatenate(found), hits / size if size else None)
        for found, (hits, size) in zip(switched, counts.tolist(), strict=True)
    )
    return changes, flagged, cleared


def _changes_text(changes: "pd.DataFrame") -> str:
    of_all = f"{counted(changes.attrs['rows'], 'row')} in {changes.attrs['table']}"
    headline = f"{int(changes['rows'].sum()):,} of {of_all} change their prediction."
    rows = [["  from", "by rule", "to", "by rule", "rows"]] + [
        [f"  {value_text(was)}", _rule_cell(old), value_text(now), _rule_cell(new), f"{count:,}"]
        for was, old, now, new, count in changes.head(_CHANGES_SHOWN).itertuples(index=False)
    ]
    rows = without_empty_columns(rows)  # a card has no deciding rule
    return headline + ("\n" + columns_text(rows, left=len(rows[0]) - 1) if rows else "")


def _rule_cell(rule_id: Any) -> str:
    return name_text(rule_id) if isinstance(rule_id, str) else ""


def _switched_text(how: str, switched: Switched | None, positive: Label) -> str:
    if switched is None or not len(switched.rows):
        return ""
    share = None if switched.rate is None else share_text(switched.rate, ".1%")
    rate = "" if share is None else f", of which {share} really are {value_text(positive)}"
    numbers = ", ".join(str(row + 1) for row in switched.rows[:_ROWS_SHOWN]) + ", ..." * (
        len(switched.rows) > _ROWS_SHOWN
    )
    return f"Newly {how}: {counted(len(switched.rows), 'row')}{rate} (in the table: {numbers})."

"""`rulec.diff`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Any

from rulec.analysis.boxes import Row
from rulec.analysis.difference import find_difference
from rulec.analysis.edits import find_edits, new_probabilities
from rulec.analysis.monotonicity import positive_position
from rulec.analysis.search import UNDECIDED
from rulec.base import progress
from rulec.base.options import only_options
from rulec.base.text import Printable, cell_text, row_text
from rulec.language.parser import as_program
from rulec.language.printer import fingerprint
from rulec.tables.reading import Reading
from rulec_runtime.errors import RulecError
from rulec_runtime.interpreter import interpret, read_row
from rulec_runtime.ir import Label, Program
from rulec_runtime.text import name_text, value_text

if TYPE_CHECKING:
    import pandas as pd

    from rulec.api.swap_sets import Swaps, Switched

Rules = Program | str | PathLike[str]

_MODEL_EDITS_SHOWN = 20
_EDITS_SHOWN = 100
_OF_THE_ROWS = ("rows", "data", "refreshed_rows", "refreshed_data", "start_from", "never_missing", "many_categories")


@dataclass(frozen=True, repr=False, eq=False)
class Difference(Printable):
    """`equal` is proved. Otherwise `row` is one on which the two differ, or None if the search is undecided.

    `edits` says in words what was added, removed, moved and changed. With rows to compare on, `changes` counts those
    whose prediction changes, by the rule before and after, and `decisions` does so for each decision. For two classes,
    `flagged` and `cleared` list them; and if the models rank the rows differently, there are `swaps` and each `auc`.
    """

    equal: bool
    row: dict[str, Any] | None
    edits: tuple[str, ...]
    _text: str
    changes: "pd.DataFrame | None" = None
    flagged: "Switched | None" = None
    cleared: "Switched | None" = None
    decisions: "dict[str, pd.DataFrame]" = field(default_factory=dict)
    auc: tuple[float, float] | None = None
    swaps: "Swaps | None" = None

    def __str__(self) -> str:
        return self._text


def diff(
    a: Rules,
    b: Rules,
    X: Any = None,
    y: Any = None,
    *,
    sample_weight: Any = None,
    counts: Any = None,
    positive_class: Any = None,
    accepted: float | None = None,
    **reading: Any,
) -> Difference:
    """Prove that two programs predict and decide the same on every possible row, or find a row on which they differ.

    Two cards must also give the same points. `X`, a table or a path, adds the rows that change, and who swaps if both
    accept as many as the first does, or the share `accepted`. If it has the target or `y` is given, there are also
    true rates and each AUC. `sample_weight` and `counts` are as in `evaluate`. Other keywords say how a file is read.
    """
    programs = before, after = as_program(a), as_program(b)
    options = only_options(Reading, reading, "diff")
    if accepted is not None and (X is None or not 0 < accepted < 1):
        raise RulecError("accepted is a share of the rows of a table (--data), above 0 and below 1")
    if X is None and not (sample_weight is None and counts is None):
        raise RulecError("weights and counts are those of the rows of a table (--data)")
    with progress.stage("comparing the rules"):
        row = find_difference(before, after)
        edits = tuple(find_edits(before, after))
    names = ["the first" if isinstance(a, Program) else str(a), "the second" if isinstance(b, Program) else str(b)]
    is_model = any(program.combine and not program.card for program in programs)  # nobody edits hundreds of trees
    lines = [
        *_verdict_lines(programs, names, row),
        *_listed("What changed:", edits, _MODEL_EDITS_SHOWN if is_model else _EDITS_SHOWN),
    ]
    if before.combine is None and after.combine is None:
        positive = _positive(programs, positive_class)
        of_class = "each rule's class" if positive is None else value_text(positive)
        lines += _listed(f"The stated probability of {of_class}:", list(new_probabilities(before, after, positive)))
    if before.made and after.made:
        lines += _listed("How the rules were made:", list(_new_options(before, after)))
    on_rows: dict[str, Any] = {}
    if X is not None:
        from rulec.api.swap_sets import RowComparison  # these load pandas
        from rulec.tables.weights import weights_or_counts

        positive = _positive(programs, positive_class)
        weights = weights_or_counts(sample_weight, counts)
        comparison = RowComparison(programs, X, y, weights, positive, positive_class, options)
        on_rows, more_lines = comparison.results(names, accepted)
        lines += more_lines
    return Difference(row is None, row if isinstance(row, dict) else None, edits, "\n".join(lines), **on_rows)


def _verdict_lines(programs: Sequence[Program], names: Sequence[str], row: Any) -> Iterator[str]:
    before, after = programs
    are_lists = not (before.combine or after.combine)
    both = "The cards" if before.card and after.card else "The lists" if are_lists else "The rules"
    if row is None:
        is_same = fingerprint(before) == fingerprint(after)
        rest = "" if is_same else " Their rule ids, reasons or probabilities may differ."
        yield f"{both} agree on all inputs.{rest}"
    elif row is UNDECIDED:
        is_exact = are_lists and not (before.lets or after.lets)
        why = "the search hit its cap" if is_exact else "no proof that there is none"
        yield f"Undecided: no differing row was found, but {why}."
    else:
        yield f"{both} differ, for example on {row_text(row)}"
        for name, program in zip(names, programs, strict=True):
            yield f"  {name} gives {_answer_text(program, row)}"


def _answer_text(program: Program, row: Row) -> str:
    answer = interpret(program, row)
    values = read_row(program, row)
    parts = [value_text(answer.prediction)]
    if answer.rule_id is not None:
        parts[0] += f" by rule {name_text(answer.rule_id)}"
    elif not program.target.classes and answer.points == answer.prediction:
        parts[0] += " points"
    elif answer.points is not None:
        parts[0] += f" with {value_text(answer.points)} points"
    elif answer.scores and program.target.classes:
        parts[0] += f" with a score of {value_text(answer.scores)}"
    decided = zip(program.decisions, answer.decisions[::3], answer.decisions[1::3], strict=True)
    for decision, outcome, rule_id in decided:
        parts.append(f"{decision.name} = {cell_text(outcome)} by rule {name_text(str(rule_id))}")
    derived = {let.name: values[let.name] for let in program.needed_lets}
    return ", ".join(parts) + (f", where {row_text(derived)}" if derived else "")


def _positive(programs: Sequence[Program], given: Any) -> Label | None:
    """None unless the programs that have classes have the same two. A card or a list knows its event best."""
    classifiers = [program for program in programs if program.target.classes]
    class_sets = {frozenset(program.target.classes) for program in classifiers}
    if [len(classes) for classes in class_sets] != [2]:
        return None
    knowing = min(classifiers, key=lambda program: bool(program.combine and not program.card))
    return knowing.target.classes[positive_position(knowing, given) or 0]


def _listed(title: str, items: Sequence[str], most: int = _EDITS_SHOWN) -> list[str]:
    rest = [f"and {len(items) - most:,} more"] if len(items) > most else []
    return [title, *(f"  {item}" for item in (*items[:most], *rest))] if items else []


def _new_options(before: Program, after: Program) -> Iterator[str]:
    """A class weight that was dropped explains more than any threshold does."""
    olds, news = dict(before.made), dict(after.made)
    for name in olds | news:
        was, now = (", ".join(map(value_text, made.get(name, ()))) or "none" for made in (olds, news))
        if was != now and name not in _OF_THE_ROWS:
            yield f"{name_text(name)}: {was} -> {now}"

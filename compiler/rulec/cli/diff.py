"""`rulec diff`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from rulec.analysis.difference import find_difference, joint_features
from rulec.analysis.search import UNDECIDED
from rulec.base import progress
from rulec.cli.terminal import Exit, columns_text, row_text
from rulec.language.parser import load
from rulec.language.printer import fingerprint
from rulec.tables.reading import Reading
from rulec_runtime.batch import evaluate
from rulec_runtime.interpreter import interpret
from rulec_runtime.ir import Feature, Program
from rulec_runtime.text import counted, name_text, value_text

_CHANGES_SHOWN = 20


def run(
    first: Annotated[Path, typer.Argument(metavar="A", help="A .rules file.")],
    second: Annotated[Path, typer.Argument(metavar="B", help="Another .rules file.")],
    reading: Reading,
    data: Annotated[Path | None, typer.Option(help="Count the rows of this table that change, and how.")] = None,
) -> None:
    """Prove that two lists predict the same on every possible row, or show a row on which they differ."""
    before, after = load(first), load(second)
    with progress.stage("comparing the lists"):
        row = find_difference(before, after)
    changes = None if data is None else _changes_text(before, after, data, reading)
    if row is None:
        same = fingerprint(before) == fingerprint(after)
        print(
            "The lists agree on all inputs." + ("" if same else " Their rule ids, reasons or probabilities may differ.")
        )
    elif row is UNDECIDED:
        print("Undecided: no differing row was found, but the search hit its cap.")
    else:
        print(f"The lists differ, for example on {row_text(row)}")
        for path, program in ((first, before), (second, after)):
            answer = interpret(program, row)
            print(f"  {path} gives {value_text(answer.prediction)} by rule {name_text(answer.rule_id or '')}")
    if changes:
        print(changes)
    if row is not None:
        raise typer.Exit(Exit.DIFFERENT)


def _changes_text(before: Program, after: Program, data: Path, reading: Reading) -> str:
    from rulec.tables.files import stream_declared

    # Each program applies its own missing values when it scores.
    features = [Feature(feature.name, feature.kind) for feature in joint_features(before, after)]
    moves: Counter[tuple[int, int]] = Counter()
    for batch in stream_declared(data, features, reading):
        old, new = (evaluate(program, batch.table).chosen for program in (before, after))
        assert old is not None and new is not None
        moves.update(zip(old.tolist(), new.tolist(), strict=True))
    rows, changed = [["  from", "by rule", "to", "by rule", "rows"]], 0
    for (old_place, new_place), count in moves.most_common():
        was, now = before.lists[0].all_rules[old_place], after.lists[0].all_rules[new_place]
        if was.outcome != now.outcome:
            changed += count
            cells = [value_text(was.outcome), name_text(was.id), value_text(now.outcome), name_text(now.id)]
            rows.append([f"  {cells[0]}", *cells[1:], f"{count:,}"])
    headline = f"{changed:,} of {counted(moves.total(), 'row')} in {data.name} change their prediction."
    return headline + ("\n" + columns_text(rows[: _CHANGES_SHOWN + 1], left=4) if changed else "")

"""`rulec.check` and `rulec.diff`."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rulec.analysis.difference import find_difference, joint_features
from rulec.analysis.lint import find_warnings
from rulec.analysis.search import UNDECIDED
from rulec.analysis.simplify import simplify
from rulec.base import progress
from rulec.base.files import write_files
from rulec.base.options import only_options
from rulec.base.text import Printable, columns_text, row_text
from rulec.language.limits import MAX_PROBLEMS
from rulec.language.parser import as_program, parse_source, read_source
from rulec.language.printer import dumps, fingerprint
from rulec.language.problems import Problem, SourceText
from rulec.tables.reading import Reading
from rulec_runtime.batch import evaluate
from rulec_runtime.interpreter import interpret
from rulec_runtime.ir import Feature, Program
from rulec_runtime.text import counted, name_text, value_text

if TYPE_CHECKING:
    import pandas as pd

Rules = Program | str | PathLike[str]

_CHANGES_SHOWN = 20


class Findings(Printable, list[Problem]):
    """Warnings, each with its `message`, `line` and `column`. `summary` is a line about the rules."""

    summary = ""

    def __str__(self) -> str:
        return "\n".join([*map(str, islice(self, MAX_PROBLEMS)), self.summary])


def check(program: Rules, *, simplified: str | PathLike[str] | None = None) -> Findings:
    """A list of the rules and tests that change nothing, in a program or a file; empty if there are none.

    A file with mistakes raises an error that lists them. `simplified` names a file for a copy without those rules.
    """
    if isinstance(program, str | PathLike):
        source = read_source(Path(program))
    else:
        source = SourceText(dumps(as_program(program)), "<program>")
    with progress.stage(f"checking {Path(source.file).name}"):
        parsed = parse_source(source)
        found = Findings(replace(source.locate(finding), severity="warning") for finding in find_warnings(parsed))
        if simplified is not None:
            write_files({Path(simplified): dumps(simplify(parsed))})
    size = f"{counted(len(parsed.rules), 'rule')} on {counted(len(parsed.inputs), 'feature')}"
    doubts = f", with {counted(len(found), 'warning')}" if found else ""
    found.summary = f"{source.file} is valid{doubts}: {size}, fingerprint {fingerprint(parsed)}"
    return found


@dataclass(frozen=True, repr=False, eq=False)
class Difference(Printable):
    """`equal` is proved. Otherwise `row` is one on which the predictions differ, or None if the search is undecided.

    With rows to compare on, `changes` counts those whose prediction changes, by the rule before and after.
    """

    equal: bool
    row: dict[str, Any] | None
    changes: "pd.DataFrame | None"
    _text: str

    def __str__(self) -> str:
        return self._text


def diff(a: Rules, b: Rules, X: Any = None, **reading: Any) -> Difference:
    """Prove that two lists predict the same on every possible row, or find a row on which they differ.

    `X`, a table or a path, adds a count of its rows that change. Other keywords say how a file is read.
    """
    before, after, options = as_program(a), as_program(b), only_options(Reading, reading, "diff")
    with progress.stage("comparing the lists"):
        row = find_difference(before, after)
    if row is None:
        same = fingerprint(before) == fingerprint(after)
        lines = [
            "The lists agree on all inputs." + ("" if same else " Their rule ids, reasons or probabilities may differ.")
        ]
    elif row is UNDECIDED:
        lines = ["Undecided: no differing row was found, but the search hit its cap."]
    else:
        lines = [f"The lists differ, for example on {row_text(row)}"]
        for given, place, program in ((a, "the first", before), (b, "the second", after)):
            answer, name = interpret(program, row), place if isinstance(given, Program) else given
            lines.append(f"  {name} gives {value_text(answer.prediction)} by rule {name_text(answer.rule_id or '')}")
    changes = None
    if X is not None:
        changes = _changes(before, after, X, options)
        lines.append(_changes_text(changes))
    return Difference(row is None, row if isinstance(row, dict) else None, changes, "\n".join(lines))


def _changes(before: Program, after: Program, X: Any, reading: Reading) -> "pd.DataFrame":
    import pandas as pd

    from rulec.api.rows import name_of, stream_rows, with_names

    # Each program applies its own missing values when it scores.
    features = [Feature(feature.name, feature.kind) for feature in joint_features(before, after)]
    moves: Counter[tuple[int, int]] = Counter()
    for batch in stream_rows(with_names(X, before), features, reading):
        old, new = (evaluate(program, batch.table).chosen for program in (before, after))
        assert old is not None and new is not None
        moves.update(zip(old.tolist(), new.tolist(), strict=True))
    olds, news = before.lists[0].all_rules, after.lists[0].all_rules
    pairs = ((olds[old], news[new], count) for (old, new), count in moves.most_common())
    lines = [
        (was.outcome, was.id, now.outcome, now.id, count) for was, now, count in pairs if was.outcome != now.outcome
    ]
    changes = pd.DataFrame(lines, columns=["from", "from_rule", "to", "to_rule", "rows"])
    changes.attrs = {"rows": moves.total(), "table": name_of(X) or "the table"}
    return changes


def _changes_text(changes: "pd.DataFrame") -> str:
    of_all = f"{counted(changes.attrs['rows'], 'row')} in {changes.attrs['table']}"
    headline = f"{int(changes['rows'].sum()):,} of {of_all} change their prediction."
    rows = [["  from", "by rule", "to", "by rule", "rows"]] + [
        [f"  {value_text(was)}", name_text(old), value_text(now), name_text(new), f"{count:,}"]
        for was, old, now, new, count in changes.head(_CHANGES_SHOWN).itertuples(index=False)
    ]
    return headline + ("\n" + columns_text(rows, left=4) if len(changes) else "")

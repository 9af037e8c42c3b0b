"""`rulec.check`."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import Any

from rulec.analysis.boxes import Row
from rulec.analysis.lint import find_warnings, simplify
from rulec.analysis.monotonicity import (
    SHAPES,
    breach_through_formulas,
    fed_by,
    find_breach,
    holds_through_formulas,
    positive_position,
    risk_of,
)
from rulec.analysis.search import UNDECIDED
from rulec.analysis.staleness import stale_message, stale_parts, with_measured
from rulec.base import progress
from rulec.base.files import write_files
from rulec.base.text import Printable, row_text
from rulec.language.limits import MAX_PROBLEMS
from rulec.language.parser import as_program, parse_source, read_source
from rulec.language.printer import dumps, fingerprint
from rulec.language.problems import Finding, Problem, SourceText
from rulec_runtime.interpreter import interpret, read_row
from rulec_runtime.ir import Program
from rulec_runtime.text import counted, name_text, value_text

_CLAIMS = {
    "increasing": "never falls",
    "decreasing": "never rises",
    "peak": "never rises again after it has fallen",
    "valley": "never falls again after it has risen",
}


class Findings(Printable, list[Problem]):
    """Each has a `message`, `line` and `column`; its `severity` is "error" if a direction that was asked for may not
    hold, and else "warning". `summary` says what was checked."""

    summary = ""

    def __str__(self) -> str:
        return "\n".join([*map(str, islice(self, MAX_PROBLEMS)), self.summary])


def check(
    program: Program | str | PathLike[str],
    *,
    increasing: Collection[str] = (),
    decreasing: Collection[str] = (),
    peak: Collection[str] = (),
    valley: Collection[str] = (),
    positive_class: Any = None,
    simplified: str | PathLike[str] | None = None,
) -> Findings:
    """A list of findings about a program or a file; empty if there are none.

    It finds rules and tests that change nothing, and statistics that an edit has made stale. It proves that the risk of
    `positive_class` never falls as an `increasing` column grows, never rises with a `decreasing` one, and has one
    `peak` or one `valley`, or else shows rows that break that. Without those, it checks what the file was made with.

    A file with mistakes raises an error that lists them. `simplified` names a file for a copy without the idle parts.
    """
    if isinstance(program, str | PathLike):
        source = read_source(Path(program))
    else:
        source = SourceText(dumps(as_program(program)), "<program>")
    given = zip(SHAPES, (increasing, decreasing, peak, valley), strict=True)
    asked = [(name, shape) for shape, names in given for name in ([names] if isinstance(names, str) else names)]
    found = Findings()
    proved = []
    with progress.stage(f"checking {Path(source.file).name}"):
        parsed = parse_source(source)
        for name, shape in asked or _recorded_shapes(parsed):
            verdict = _judged(parsed, name, shape, positive_class, bool(asked))
            if isinstance(verdict, str):
                proved.append(verdict)
            else:
                found.append(replace(source.locate(verdict), severity="error" if asked else "warning"))
        stale = list(stale_parts(parsed))
        warned = [Finding(stale_message([name for name, _ in stale]), stale[0][1])] if stale else []
        found += (replace(source.locate(one), severity="warning") for one in chain(warned, find_warnings(parsed)))
        if simplified is not None:
            simple = simplify(parsed)
            write_files({Path(simplified): dumps(with_measured(simple) if parsed.measured and not stale else simple)})
    errors = sum(finding.severity == "error" for finding in found)
    doubts = f", with {counted(len(found) - errors, 'warning')}" if len(found) > errors else ""
    unmet = [f"Not met: {counted(errors, 'direction')}."] if errors else []
    headline = f"{source.file} is valid{doubts}: {_size_text(parsed)}, fingerprint {fingerprint(parsed)}"
    found.summary = "\n".join([headline, *proved, *unmet])
    return found


def _size_text(program: Program) -> str:
    counts = {"rule": len(program.rules), "term": len(program.terms), "decision": len(program.decisions)}
    parts = [counted(count, noun) for noun, count in counts.items() if count] or ["0 rules"]
    return f"{' and '.join(parts)} on {counted(len(program.inputs), 'feature')}"


def _recorded_shapes(program: Program) -> list[tuple[str, str]]:
    made = dict(program.made)
    return sorted((str(name), shape) for shape in SHAPES for name in made.get(shape, ()) if name in program.variables)


def _judged(program: Program, name: str, shape: str, positive_class: Any, is_asked: bool) -> str | Finding:
    """What was proved, or why it was not."""
    positive = positive_position(program, positive_class)
    risk = "the prediction" if positive is None else f"the risk of {value_text(program.target.classes[positive])}"
    claim = f"{risk} {_CLAIMS[shape]} as {name_text(name)} grows"
    rows = find_breach(program, name, shape, positive_class)
    declaration = next((let for let in program.lets if let.name == name), program.variables[name])
    fed = ", ".join(map(name_text, fed_by(program, name)))
    if fed and rows is None and holds_through_formulas(program, name, shape, positive_class):
        sources = {source for derived in fed_by(program, name) for source in program.sources(derived)}
        amounts = [name_text(one.name) for one in program.features if one.name in sources and not one.kind.is_date]
        where = f" with {' and '.join(amounts)} above 0" if amounts else ""
        return f"Proved for every row{where}: {claim}."
    if fed and declaration in program.features:
        if isinstance(rows, tuple) and any(row | {name: None} != rows[0] | {name: None} for row in rows):
            rows = UNDECIDED  # other columns make up for this one in a formula, so it does not grow alone
        through = partial(breach_through_formulas, program, name, shape, positive_class)
        rows = through(only_ordinary=True) or rows
        if is_asked and not isinstance(rows, tuple):
            rows = through(only_ordinary=False) or rows
    if isinstance(rows, tuple):
        risks = _told_apart([risk_of(program, row, positive) for row in rows])
        lines = (f"  it is {risk}{_row_text(program, row, name)}" for risk, row in zip(risks, rows, strict=True))
        return Finding("\n".join([f"it is not true that {claim}:", *lines]), declaration)
    if rows is UNDECIDED:
        is_exact = not (program.lets or program.combine)
        why = "the search hit its cap" if is_exact else "no real rows were found that break it, and no proof"
        return Finding(f"undecided whether {claim}: {why}", declaration)
    if fed:
        return Finding(
            f"undecided whether {claim}: it also moves {fed}, and no rows were found that break it", declaration
        )
    return f"Proved for every row: {claim}."


def _told_apart(risks: list[float]) -> list[str]:
    """With the fewest digits, from four on, that show where they differ."""
    spellings = ([f"{risk:.{digits}g}" for risk in risks] for digits in range(4, 18))
    return next(texts for texts in spellings if len(set(texts)) == len(set(risks)))


def _row_text(program: Program, row: Row, first: str) -> str:
    """With its points or its rule, and its derived values."""
    answer = interpret(program, row)
    points = "" if answer.points is None else f" with {value_text(answer.points)} points"
    rule = "" if answer.rule_id is None else f" by rule {name_text(answer.rule_id)}"
    values = read_row(program, row) | row
    return f"{points}{rule} for {row_text({first: values[first]} | values)}"

"""`rulec.check`."""

from collections.abc import Collection
from dataclasses import replace
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import Any

from rulec.analysis.lint import find_warnings, simplify
from rulec.analysis.monotonicity import find_violation, positive_position, risk_of
from rulec.analysis.search import UNDECIDED
from rulec.analysis.staleness import stale_message, stale_parts, with_measured
from rulec.base import progress
from rulec.base.files import write_files
from rulec.base.text import Printable, row_text
from rulec.language.limits import MAX_PROBLEMS
from rulec.language.parser import as_program, parse_source, read_source
from rulec.language.printer import dumps, fingerprint
from rulec.language.problems import Finding, Problem, SourceText
from rulec_runtime.interpreter import interpret
from rulec_runtime.ir import Program
from rulec_runtime.text import counted, name_text, value_text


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
    positive_class: Any = None,
    simplified: str | PathLike[str] | None = None,
) -> Findings:
    """A list of findings about a program or a file; empty if there are none.

    It finds rules and tests that change nothing, and statistics that an edit has made stale. It proves that the risk of
    `positive_class` never falls as an `increasing` column grows, nor rises with a `decreasing` one, or else shows two
    rows that break that. Without those, it checks the directions that the file was made with.

    A file with mistakes raises an error that lists them. `simplified` names a file for a copy without the idle parts.
    """
    if isinstance(program, str | PathLike):
        source = read_source(Path(program))
    else:
        source = SourceText(dumps(as_program(program)), "<program>")
    with progress.stage(f"checking {Path(source.file).name}"):
        parsed, found, proved = parse_source(source), Findings(), []
        asked = _directions(increasing, decreasing)
        made, declared = dict(parsed.made), {feature.name for feature in parsed.features}
        recorded = _directions(*(declared.intersection(made.get(name, ())) for name in ("increasing", "decreasing")))
        for feature, rises in asked or sorted(recorded):
            move = "falls" if rises else "rises"
            claim = f"{_risk_words(parsed, positive_class)} never {move} as {name_text(feature)} grows"
            if finding := _against(claim, parsed, feature, rises, positive_class):
                found.append(replace(source.locate(finding), severity="error" if asked else "warning"))
            else:
                proved.append(f"Proved for every row: {claim}.")
        stale = list(stale_parts(parsed))
        warned = [Finding(stale_message([name for name, _ in stale]), stale[0][1])] if stale else []
        found += (replace(source.locate(own), severity="warning") for own in chain(warned, find_warnings(parsed)))
        if simplified is not None:
            simple = simplify(parsed)
            write_files({Path(simplified): dumps(with_measured(simple) if parsed.measured and not stale else simple)})
    size = f"{counted(len(parsed.rules), 'rule')} on {counted(len(parsed.inputs), 'feature')}"
    errors = sum(own.severity == "error" for own in found)
    doubts = f", with {counted(len(found) - errors, 'warning')}" if len(found) > errors else ""
    unmet = [f"Not met: {counted(errors, 'direction')}."] if errors else []
    found.summary = "\n".join(
        [f"{source.file} is valid{doubts}: {size}, fingerprint {fingerprint(parsed)}", *proved, *unmet]
    )
    return found


def _directions(increasing: Collection[str], decreasing: Collection[str]) -> list[tuple[str, bool]]:
    given = ((increasing, True), (decreasing, False))
    return [(name, rises) for names, rises in given for name in ([names] if isinstance(names, str) else names)]


def _risk_words(program: Program, positive_class: Any) -> str:
    positive = positive_position(program, positive_class)
    return "the prediction" if positive is None else f"the risk of {value_text(program.target.classes[positive])}"


def _against(claim: str, program: Program, feature: str, rises: bool, positive_class: Any) -> Finding | None:
    rows = find_violation(program, feature, rises, positive_class)
    if rows is None:
        return None
    declaration = next(own for own in program.features if own.name == feature)
    if rows is UNDECIDED:
        return Finding(f"undecided whether {claim}: the search hit its cap", declaration)
    lines = [f"it is not true that {claim}:"]
    for row in rows:
        risk, rule_id = (
            risk_of(program, row, positive_position(program, positive_class)),
            interpret(program, row).rule_id,
        )
        by_rule = "" if rule_id is None else f" by rule {name_text(rule_id)}"
        lines.append(f"  it is {risk:.4g}{by_rule} for {row_text({feature: row[feature]} | row)}")
    return Finding("\n".join(lines), declaration)

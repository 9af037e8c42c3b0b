"""The r-conditions target: a CSV table of conditions over `X`, as R's inTrees writes them."""

import csv
import io

from rulec.language.printer import fingerprint
from rulec.tables.writing import spreadsheet_safe
from rulec.targets.lowering import explicit
from rulec.targets.r_spelling import literal, number, spell_test, string, vector
from rulec.targets.settings import CodeOptions
from rulec.targets.spelling import refuse_nul
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Feature, Label, Program, Test
from rulec_runtime.text import format_condition, plain_text


def generate(program: Program, code: CodeOptions) -> str:
    if program.combine is not None:
        raise RulecError("r-conditions holds a first-match list, not a vote, a sum or a card; use the r target")
    if program.needed_lets or program.decisions:
        raise RulecError("r-conditions holds only conditions on columns, not a let or a decision; use the r target")
    refuse_nul(program, "R")
    columns = {feature.name: (f"X[,{place + 1}]", feature) for place, feature in enumerate(program.features)}
    text = io.StringIO()
    stamp = fingerprint(program)
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL)
    writer.writerow(["rule_id", "condition", "pred", "reason", "readable", "fingerprint"])
    for rule, spelled in zip(program.lists[0].all_rules, explicit(program, program.lists[0]).all_rules, strict=True):
        condition = " & ".join(_test(test, *columns[test.feature]) for test in spelled.tests) or "rep(TRUE, nrow(X))"
        readable = f"if {format_condition(rule.tests)}" if rule.tests else "else"
        cells = [rule.id, condition, plain_text(rule.outcome), rule.reason or "", readable, stamp]
        writer.writerow(cells if code.exact_text else map(spreadsheet_safe, cells))
    return text.getvalue()


def _test(test: Test, x: str, feature: Feature) -> str:
    missing = [f"is.na({x})"]
    missing += [f"{x} >= {number(low)} & {x} <= {number(high)}" for low, high in feature.missing_ranges]
    missing += [f"{x} %in% {_set(feature.missing_members)}"] if feature.missing_members else []
    return spell_test(test, x, missing[0] if len(missing) == 1 else f"({' | '.join(missing)})", _set, never_na=True)


def _set(members: tuple[Label, ...]) -> str:
    literals = [string(member, "'") if isinstance(member, str) else literal(member) for member in members]
    # Under LC_ALL=C, text that is not marked as UTF-8 matches only its raw bytes.
    unmarked = (member.encode() for member in members if isinstance(member, str) and not member.isascii())
    return vector(literals + ["'" + "".join(f"\\x{byte:02x}" for byte in raw) + "'" for raw in unmarked], wrap=False)

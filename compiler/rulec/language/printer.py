"""From a program to its text. Parsing that text gives the same program."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace

from rulec_runtime.cards import is_whole
from rulec_runtime.formulas import formula_text
from rulec_runtime.ir import (
    Card,
    CellFormat,
    Feature,
    Link,
    Program,
    Rates,
    Rule,
    RuleList,
    Seen,
    Sum,
    Target,
    Term,
    Vote,
)
from rulec_runtime.reasons import counts_from_average
from rulec_runtime.text import format_condition, format_test, name_text, number_text, string_text, value_text

_LINE_WIDTH = 110
_RATES = {
    Rates.LABELS: "The probabilities estimate the rates of the true classes.",
    Rates.MODEL: "The probabilities are the model's own, averaged; no true classes were given.",
}
_MADE = "How the rules were made."
_MEASURED = "The rules as they were when their statistics were measured. After an edit, run rulec refresh."
PROVENANCE_COMMENTS = tuple(f"# {comment}" for comment in (*_RATES.values(), _MADE, _MEASURED))


def dumps(program: Program) -> str:
    """The text of a `.rules` file."""
    return "\n".join(_lines(program)) + "\n"


def fingerprint(program: Program) -> str:
    """A hash of everything that reaches generated code. Layout, comments and other records do not count."""
    seen = program.seen if program.card and counts_from_average(program) else ()  # its reasons name those categories
    text = dumps(replace(program, notes=(), curve=None, seen=seen, cuts=(), rates=None, made=(), measured=()))
    statements = (line.strip() for line in text.split("\n"))
    canonical = " ".join(line for line in statements if line and not line.startswith("#"))
    return "sha256:" + hashlib.sha256(canonical.encode()).hexdigest()[:16]


def rule_text(rule: Rule) -> str:
    """A rule on one line, without its reason and statistics."""
    start = f"if {format_condition(rule.tests)} then" if rule.tests else "else"
    return f"{name_text(rule.id)}: {start} {value_text(rule.outcome)}"


def list_lines(program: Program, rule_list: RuleList) -> Iterator[str]:
    if isinstance(program.combine, Vote):
        yield "# Every rule that matches casts one vote. The default decides when none does."
        yield f"vote {name_text(rule_list.name)} ties {', '.join(map(value_text, program.combine.ties))}"
    else:
        if program.combine is None:
            yield "# The first rule that matches decides."
        score = "" if rule_list.slot is None else f" score {rule_list.slot + 1}"
        average = "" if rule_list.average is None else f" average {number_text(rule_list.average)}"
        yield f"list {name_text(rule_list.name)}{score}{average}"
    for rule in rule_list.all_rules:
        yield from _rule_lines(rule, program.target, wrap=bool(program.card) or not isinstance(program.combine, Sum))


def _lines(program: Program) -> Iterator[str]:
    yield from (f"rules {_version(program)}", "")
    yield from map(_feature_text, program.features)
    classes = ", ".join(map(value_text, program.target.classes))
    holds = f"class {classes}" if classes else "number"
    yield f"target {name_text(program.target.name)} {holds}{_notation_text([], program.target.format)}"
    yield from [""] * bool(program.lets)
    yield from (f"let {name_text(let.name)} = {formula_text(let.formula)}" for let in program.lets)
    if isinstance(program.combine, Sum):
        yield ""
        yield from _card_lines(program.card) if program.card else _sum_lines(program.combine, program.target)
    if any(rule_list.average is not None for rule_list in program.lists):
        yield from ("", "# A row's reasons are the lists on which it does worst against the average that each states.")
    for rule_list in program.lists:
        yield ""
        yield from list_lines(program, rule_list)
    if program.terms:
        yield from ("", "# Each term adds its coefficient times the distance of a value from its centre.")
        yield from map(term_text, program.terms)
    for decision in program.decisions:
        yield from ("", f"decide {name_text(decision.name)}")
        yield from (line for rule in decision.all_rules for line in _rule_lines(rule, program.target, wrap=True))
    if program.notes or program.curve or program.seen or program.cuts or program.rates:
        yield ""
    yield from (f"note {string_text(note)}" for note in program.notes)
    yield from map(seen_text, program.seen)
    if program.cuts:
        yield f"cuts {value_text(program.cuts)}"
    if program.curve:
        points = ", ".join(f"{rules} {number_text(quality)}" for rules, quality in program.curve.points)
        yield f"curve {string_text(program.curve.measure)} {points}"
    yield from provenance_lines(program)


def term_text(term: Term) -> str:
    centre = f" from {number_text(term.centre)}" if term.centre else ""
    fill = "" if term.fill is None else f" missing {number_text(term.fill)}"
    reason = "" if term.reason is None else f" because {string_text(term.reason)}"
    return f"term {name_text(term.feature)} {value_text(term.slopes)}{centre}{fill}{reason}"


def seen_text(seen: Seen) -> str:
    return f"seen {name_text(seen.feature)} {', '.join(map(value_text, seen.members))}"


def provenance_lines(program: Program) -> Iterator[str]:
    if program.rates:
        yield f"# {_RATES[program.rates]}"
        yield f"rates {program.rates}"
    for word, record, comment in (("made", program.made, _MADE), ("measured", program.measured, _MEASURED)):
        if record:
            yield from ("", f"# {comment}")
        yield from (f"{word} {name_text(name)} {', '.join(map(value_text, values))}" for name, values in record)


def _version(program: Program) -> int:
    """The oldest format that holds the program, so that a `rules 1` file keeps its text and its fingerprint."""
    if any(feature.format for feature in program.features) or program.target.format not in (None, CellFormat()):
        return 3
    total = program.combine
    card = program.card
    new_parts = (
        program.lets or program.terms or program.decisions,
        any(feature.kind.is_date or feature.special or feature.order for feature in program.features),
        any(rule_list.average is not None or rule_list.default.weight is not None for rule_list in program.lists),
        any(rule.weight is not None for rule in program.rules),
        isinstance(total, Sum) and (total.exposure is not None or total.reasons),
        card and (card.rising or not is_whole(card, program.lists)),
    )
    if any(new_parts):
        return 3
    calibration = isinstance(total, Sum) and total.calibration
    return 2 if any((calibration, program.cuts, program.card, program.rates, program.made, program.measured)) else 1


def _feature_text(feature: Feature) -> str:
    missing = [
        number_text(low) if low == high else f"{number_text(low)} to {number_text(high)}"
        for low, high in feature.missing_ranges
    ]
    missing += map(value_text, feature.missing_members)
    codes = (
        number_text(code.value) + ("" if code.reason is None else f" {string_text(code.reason)}")
        for code in feature.special
    )
    special = f" special {', '.join(codes)}" if feature.special else ""
    ordered = f" ordered {', '.join(map(value_text, feature.order))}" if feature.order else ""
    return (
        f"feature {name_text(feature.name)} {feature.kind}{_notation_text(missing, feature.format)}{special}{ordered}"
    )


def _notation_text(codes: list[str], known: CellFormat | None) -> str:
    known = known or CellFormat()
    parts = {
        "missing": ", ".join([*codes, *map(string_text, known.missing)]),
        "unit": known.unit and string_text(known.unit),
        "decimal": known.decimal and string_text(known.decimal),
        "format": known.date and string_text(known.date),
    }
    return "".join(f" {word} {text}" for word, text in parts.items() if text)


def card_settings(card: Card) -> list[str]:
    if card.flagged is None:
        return [f"base {number_text(card.base)}", f"unit {number_text(card.unit)}", *["reasons rising"] * card.rising]
    scale = f"odds {number_text(card.odds)} at {number_text(card.at)} double {number_text(card.double)}"
    flag = f"flag {value_text(card.flagged)} {'above' if card.rising else 'below'} {number_text(card.below)}"
    return [f"base {number_text(card.base)}", scale, flag]


def _card_lines(card: Card) -> Iterator[str]:
    yield from ("# Start from the base. In each list the first rule that matches adds its points.", "card")
    yield from (f"  {setting}" for setting in card_settings(card))


def _sum_lines(total: Sum, target: Target) -> Iterator[str]:
    yield "# In each list the first rule that matches adds its numbers to the scores."
    yield "sum"
    yield f"  start {value_text(total.start)}"
    yield f"  precision {'float32' if total.float32 else 'float64'}"
    if total.divisor != 1:
        yield f"  divide {number_text(total.divisor)}"
    if total.scale != 1:
        yield f"  scale {number_text(total.scale)}"
    if total.bias:
        yield f"  bias {value_text(total.bias)}"
    sloped = total.link is Link.LOGISTIC and total.slope != 1
    yield f"  link {total.link}" + (f" {number_text(total.slope)}" if sloped else "")
    if total.calibration:
        yield f"  calibrate {value_text(total.calibration)}"
    if total.cutoff:
        yield f"  label cutoff {'>=' if total.cutoff.closed else '>'} {number_text(total.cutoff.value)}"
    elif target.classes:
        yield "  label largest"
    if total.exposure is not None:
        yield f"  exposure {name_text(total.exposure)}"
    if total.reasons:
        yield f"  reasons {'rising' if total.reasons > 0 else 'falling'}"


def _rule_lines(rule: Rule, target: Target, wrap: bool) -> Iterator[str]:
    line = f"  {rule_text(rule)}"
    if wrap and len(line) > _LINE_WIDTH and len(rule.tests) > 1:
        yield f"  {name_text(rule.id)}: if {format_test(rule.tests[0])}"
        yield from (f"      and {format_test(test)}" for test in rule.tests[1:])
        line = f"      then {value_text(rule.outcome)}"
    has_figures = rule.rows is not None or rule.probabilities is not None
    if rule.weight is not None and not has_figures and rule.reason is None:  # a whole model has a line for each leaf
        yield f"{line} {statistics_text(rule, target)}"
        return
    yield line
    if rule.reason is not None:
        yield f"      because {string_text(rule.reason)}"
    if has_figures or rule.weight is not None:
        yield f"      {statistics_text(rule, target)}"


def statistics_text(rule: Rule, target: Target) -> str:
    statistics = [] if rule.rows is None else [f"rows {rule.rows}"]
    statistics += [] if rule.weight is None else [f"weight {number_text(rule.weight)}"]
    if rule.probabilities is not None:
        shares = zip(target.classes, rule.probabilities, strict=True)
        statistics.append("probabilities " + ", ".join(f"{value_text(c)} {number_text(p)}" for c, p in shares))
    return f"[{', '.join(statistics)}]"

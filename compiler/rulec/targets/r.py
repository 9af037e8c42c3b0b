"""The R target: vectorised functions in base R."""

from collections.abc import Sequence
from typing import Any

from rulec.targets.r_spelling import literal, number, spell_test, string, vector
from rulec.targets.rendering import render
from rulec.targets.settings import Code
from rulec.targets.spelling import addends, comment, identifiers, name_words, refuse_nul, rule_comment
from rulec.targets.steps import branch_steps
from rulec_runtime.branches import factor
from rulec_runtime.cards import REASONS, bands
from rulec_runtime.interpreter import EXP_LIMIT
from rulec_runtime.ir import Feature, Kind, Members, Outcome, Program, RuleList, Sum, Test, Vote, has_probabilities
from rulec_runtime.text import plain_text, value_text

_MOST_COMPILED_RULES = 100  # R byte-compiles a function on its first calls, in time that grows faster than its size
_LARGEST_INTEGER = 2**31 - 1


def function_suffix(name: str) -> str:
    return "_".join(name_words(name, "R"))


def generate(program: Program, code: Code) -> str:
    refuse_nul(program, "R")
    spelling, combine, classes = _Spelling(program), program.combine, program.target.classes
    context: dict[str, Any] = {
        "suffix": function_suffix(code.name),
        "inputs": [_input(feature, spelling) for feature in program.inputs],
        "required": vector(string(feature.name) for feature in program.inputs),
        "classes": vector(_outcomes(classes, classes)) if classes else None,
        "class_names": vector(string(plain_text(label)) for label in classes),
        "has_probabilities": has_probabilities(program),
        "needs_utf8": any(own.kind is Kind.CATEGORY or not own.name.isascii() for own in program.inputs),
        "card": program.card,
        "quoted": len(program.rules) + len(program.lists) > _MOST_COMPILED_RULES,
    }
    if isinstance(combine, Sum):
        context |= _sum(program, combine, spelling)
    else:
        rules = program.lists[0].all_rules
        ties: tuple[Outcome, ...] = combine.ties if isinstance(combine, Vote) else ()
        outcomes = _outcomes([rule.outcome for rule in rules], classes)
        context["candidates"] = vector(_outcomes([*ties, rules[-1].outcome], classes))
        context["rules"] = [
            {
                "comment": rule_comment(rule),
                "tests": [spelling.test(test) for test in rule.tests],
                "ballot": ties.index(rule.outcome) + 1 if ties else None,
                "answer": [outcome, string(rule.id), literal(rule.reason)],
                "probabilities": vector(map(number, rule.probabilities or ())),
                "readable": value_text(rule.probabilities or rule.outcome) if rule.probabilities or not classes else "",
            }
            for rule, outcome in zip(rules, outcomes, strict=True)
        ]
    return render("r/model.R.j2", program, **context)


class _Spelling:
    def __init__(self, program: Program) -> None:
        self.variable = identifiers((feature.name for feature in program.inputs), prefix="x_")

    def test(self, test: Test, rows: str = "") -> str:
        x = self.variable[test.feature] + rows
        members = vector(map(literal, test.members)) if isinstance(test, Members) else ""
        return spell_test(test, x, f"is.na({x})", members, never_na=False)


def _outcomes(outcomes: Sequence[Outcome], classes: Sequence[Outcome]) -> list[str]:
    fit = bool(classes) and all(type(label) is int and abs(label) <= _LARGEST_INTEGER for label in classes)
    return [literal(outcome) + "L" * fit for outcome in outcomes]


def _input(feature: Feature, spelling: _Spelling) -> dict[str, Any]:
    return {
        "variable": spelling.variable[feature.name],
        "key": string(feature.name),
        "reader": {Kind.CATEGORY: "text", Kind.BOOLEAN: "boolean"}.get(feature.kind, "number"),
        "missing_ranges": [
            (number(low), number(high), value_text((low, high))) for low, high in feature.missing_ranges
        ],
        "missing_members": vector(map(literal, feature.missing_members)) if feature.missing_members else None,
    }


def _sum(program: Program, total: Sum, spelling: _Spelling) -> dict[str, Any]:
    return {
        "total": total,
        "start": vector(map(number, addends(total, total.start))),
        "bias": vector(map(number, total.bias)),
        "divisor": number(total.divisor),
        "scale": number(total.scale),
        "slope": number(-total.slope),
        "calibration": list(map(number, total.calibration)),
        "cutoff": number(total.cutoff.value) if total.cutoff else None,
        "exp_limit": number(EXP_LIMIT),
        "lists": [_bands(own, spelling) if program.card else _list(own, total, spelling) for own in program.lists],
        "reason_count": REASONS,
    }


def _list(rule_list: RuleList, total: Sum, spelling: _Spelling) -> dict[str, Any]:
    position = {rule.id: index + 1 for index, rule in enumerate(rule_list.all_rules)}
    leaves = [addends(total, rule.outcome) for rule in rule_list.all_rules]
    first = (rule_list.slot or 0) + 1
    return {
        "name": comment(rule_list.name),
        "steps": branch_steps(
            factor(rule_list),
            lambda tests, depth: " & ".join(spelling.test(test, f"[rows_{depth}]") for test in tests),
            lambda rule: f"{position[rule.id]}L",
        ),
        "slots": f"{first}:{first + len(leaves[0]) - 1}",
        "addends": vector(number(value) for leaf in leaves for value in leaf),
    }


def _bands(rule_list: RuleList, spelling: _Spelling) -> dict[str, Any]:
    scored = bands(rule_list)
    return {
        "name": comment(rule_list.name),
        "rules": [
            {"comment": rule_comment(rule), "tests": map(spelling.test, rule.tests)} for rule in rule_list.all_rules
        ],
        "points": vector(f"{band.points}L" for band in scored),
        "losses": vector(f"{band.loss}L" for band in scored),
        "reasons": vector(literal(band.reason if band.loss else None) for band in scored),
    }

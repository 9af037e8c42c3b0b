"""What makes a `decide` list valid."""

import re
from collections.abc import Iterator
from dataclasses import replace

from rulec.language.formula_checks import unknown_name
from rulec.language.limits import MAX_DECISIONS, MAX_INTEGER, MAX_LIST_RULES, MAX_TESTS
from rulec.language.problems import Finding
from rulec.language.rule_checks import check_test, check_texts, repeated
from rulec_runtime.decisions import decision_features, key_of, named_outputs, passes_through_link
from rulec_runtime.ir import Feature, Kind, Link, Members, Missing, Program, Range, Sum, Test
from rulec_runtime.text import name_text, value_text

_DECISION_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,39}")
_OUTPUT_NAME = re.compile(
    r"prediction|rule(_?id)?|points|scores|probabilities|(reason|score|probability|rulec|model|column)(_.*)?"
)


def check_decisions(program: Program) -> Iterator[Finding]:
    if len(program.decisions) > MAX_DECISIONS:
        yield Finding(f"a file has at most {MAX_DECISIONS} decisions", program.decisions[MAX_DECISIONS])
        return
    taken = {name.lower() for name in program.variables}
    for number, decision in enumerate(program.decisions):
        names = [decision.name.lower() + suffix for suffix in ("", "_rule_id", "_reason")]
        if not _DECISION_NAME.fullmatch(decision.name):
            yield Finding(
                "a decision's name becomes a column and a field, so it has up to 40 letters, digits and _", decision
            )
        elif _OUTPUT_NAME.fullmatch(names[0]) or taken.intersection(names):
            yield Finding(f"a column or an output is named like {decision.name}; choose another name", decision)
        taken.update(names)
        rules = decision.all_rules
        yield from repeated(rules, (rule.id for rule in rules), "rule id")
        if len(rules) > MAX_LIST_RULES:
            yield Finding(f"this list has {len(rules):,} rules; the limit is {MAX_LIST_RULES:,}", decision)
        earlier = replace(program, decisions=program.decisions[:number])
        for rule in rules:
            outcome = rule.outcome
            yield from check_texts(rule, (rule.id, rule.reason, outcome))
            if type(outcome) is not type(rules[0].outcome) or isinstance(outcome, tuple):
                yield Finding("a decision gives one value: always text, a number, or true or false", rule, "outcome")
                return
            if not isinstance(outcome, str) and not abs(outcome) <= MAX_INTEGER:
                yield Finding("a decision's numbers are at most 2^53 in size", rule, "outcome")
            if rule.probabilities or len(rule.tests) > MAX_TESTS:
                yield Finding(f"a decision's rule has no probabilities, and at most {MAX_TESTS} tests", rule)
            for test in rule.tests:
                yield from _check_decision_test(test, earlier, program)


def _check_decision_test(test: Test, earlier: Program, program: Program) -> Iterator[Finding]:
    """`earlier` is the program with only the decisions that come before the test's own."""
    name = test.feature
    outputs = named_outputs(earlier)
    total = program.combine
    variable = program.variable_named(name)
    output = outputs.get(name)
    if variable is not None and output:
        yield Finding(f"{name} is both a column and an output; write column_{name} or model_{name}", test)
    elif variable is not None:
        yield from check_test(test, {name: program.variables[variable]})
    elif output is None:
        if any(decision.name == name for decision in program.decisions):
            yield Finding(f"{name} is not decided yet; a decision can test only those above it", test)
        elif name == "probability" and (shares := [title for title in outputs if title.startswith("probability_")]):
            yield Finding(f"say which class, such as {name_text(shares[0])}", test)
        elif name in ("points", "score", "probability"):
            yield Finding(f"this model gives no {name}", test)
        else:
            yield Finding(unknown_name(name, [*program.variables, *outputs]), test)
    elif isinstance(test, Missing):
        yield Finding(f"{name_text(name)} is never missing", test)
    elif (
        passes_through_link(program, output)
        and isinstance(total, Sum)
        and (total.link is Link.SOFTMAX or total.exposure)
    ):
        yield Finding(f"{name_text(name)} differs in its last bits between engines; test a score or a class", test)
    else:
        kind = decision_features(earlier)[key_of(output)].kind
        is_amount = kind is Kind.INTEGER and isinstance(test, Range)
        yield from check_test(test, {name: Feature(name, Kind.NUMBER if is_amount else kind)})
        decided = (decision for decision in earlier.decisions if decision.name == name)
        known = next(([rule.outcome for rule in one.all_rules] for one in decided), list(program.target.classes))
        if (
            isinstance(test, Members)
            and kind is not Kind.NUMBER
            and (stray := [one for one in test.members if one not in known])
        ):
            values = ", ".join(map(value_text, list(dict.fromkeys(known))[:20]))
            yield Finding(f"{name} is never {value_text(stray[0])}; it is one of {values}", test)

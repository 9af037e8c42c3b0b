"""The Python target: `predict` and `explain` with the standard library, and `predict_batch` with NumPy."""

from collections.abc import Iterable
from typing import Any

from rulec.targets.rendering import render
from rulec.targets.settings import Code
from rulec.targets.spelling import addends, comment, comparisons, identifiers, opposite_comparison
from rulec.targets.steps import branch_steps, longest_chain
from rulec_runtime.branches import factor
from rulec_runtime.interpreter import EXP_LIMIT
from rulec_runtime.ir import Feature, Kind, Members, Missing, Program, Range, Rule, RuleList, Sum, Test, Vote

_LONGEST_ELIF_CHAIN = 50  # each elif nests in Python's syntax tree, whose depth is limited
_READERS = {Kind.NUMBER: "number", Kind.INTEGER: "number", Kind.BOOLEAN: "boolean", Kind.CATEGORY: "text"}


def generate(program: Program, code: Code) -> str:
    spelling, combine = _Spelling(program), program.combine
    context: dict[str, Any] = {
        "inputs": [_input(feature, spelling) for feature in program.inputs],
        "readers": {_READERS[feature.kind] for feature in program.inputs},
        "classes": _tuple(program.target.classes) if program.target.classes else None,
    }
    if isinstance(combine, Sum):
        context |= _sum(program, combine, spelling)
    else:
        rule_list = program.lists[0]
        ties: tuple[object, ...] = combine.ties if isinstance(combine, Vote) else ()
        context |= {
            "rules": [
                {
                    "id": comment(rule.id),
                    "tests": [spelling.row_test(test) for test in rule.tests],
                    "masks": [spelling.mask(test) for test in rule.tests],
                    "ballot": ties.index(rule.outcome) if ties else None,
                }
                for rule in rule_list.rules
            ],
            "answers": [_tuple([r.outcome, r.id, r.reason, r.probabilities]) for r in rule_list.all_rules],
            "candidates": _tuple([*ties, rule_list.default.outcome]),
        }
    return render("python/model.py.j2", program, **context)


class _Spelling:
    def __init__(self, program: Program) -> None:
        self.variable = identifiers((feature.name for feature in program.inputs), prefix="x_")
        self._text = {feature.name for feature in program.inputs if feature.kind is Kind.CATEGORY}
        self._terse = isinstance(program.combine, Sum)

    def row_test(self, test: Test) -> str:
        """Missing is NaN, or None for text."""
        x = self.variable[test.feature]
        is_text = test.feature in self._text
        missing, present = (f"{x} is None", f"{x} is not None") if is_text else (f"isnan({x})", f"not isnan({x})")
        if isinstance(test, Missing):
            return present if test.negated else missing
        if isinstance(test, Members):
            members = "{" + ", ".join(map(ascii, test.members)) + "}" if test.members else "()"
            holds = f"{x} not in {members}" if test.negated else f"{x} in {members}"
            if test.negated:
                return holds if test.or_missing else f"{present} and {holds}"
        elif self._terse and (opposite := opposite_comparison(test, repr)):
            return f"not {x} {opposite}"
        else:
            holds = " and ".join(f"{x} {comparison}" for comparison in comparisons(test, repr))
        return f"({holds} or {missing})" if test.or_missing else holds

    def mask(self, test: Test, rows: str = "") -> str:
        x = self.variable[test.feature] + rows
        missing = f"{x}.isnan()" if test.feature in self._text else f"np.isnan({x})"
        if isinstance(test, Missing):
            return f"~{missing}" if test.negated else missing
        if isinstance(test, Range):
            if opposite := opposite_comparison(test, repr):
                return f"~({x} {opposite})"
            holds = " & ".join(f"({x} {comparison})" for comparison in comparisons(test, repr))
        else:
            members = _tuple(test.members)
            holds = f"{x}.isin({members})" if test.feature in self._text else f"np.isin({x}, {members})"
            if test.negated:
                return f"~{holds}" if test.or_missing else f"~({holds} | {missing})"
        return f"({holds} | {missing})" if test.or_missing else holds


def _input(feature: Feature, spelling: _Spelling) -> dict[str, Any]:
    is_text = feature.kind is Kind.CATEGORY
    spans = [*feature.missing_ranges, *([] if is_text else [(float(m), float(m)) for m in feature.missing_members])]
    return {
        "variable": spelling.variable[feature.name],
        "key": ascii(feature.name),
        "reader": _READERS[feature.kind],
        "exact_type": {"text": "str", "number": "float"}.get(_READERS[feature.kind]),
        "also_missing": _tuple(feature.missing_members if is_text else spans)
        if spans or feature.missing_members
        else None,
    }


def _sum(program: Program, total: Sum, spelling: _Spelling) -> dict[str, Any]:
    # An array of C floats rounds each addition; plain locals are faster where doubles will do.
    totals = [f"totals[{slot}]" if total.float32 else f"total_{slot + 1}" for slot in range(len(total.start))]
    return {
        "total": total,
        "totals": totals,
        "start": addends(total, total.start),
        "exp_limit": EXP_LIMIT,
        "lists": [_list(rule_list, total, totals, spelling) for rule_list in program.lists],
    }


def _list(rule_list: RuleList, total: Sum, totals: list[str], spelling: _Spelling) -> dict[str, Any]:
    chain, first = factor(rule_list), rule_list.slot or 0
    position = {rule.id: index for index, rule in enumerate(rule_list.all_rules)}

    def additions(rule: Rule) -> str:
        numbers = enumerate(addends(total, rule.outcome), start=first)
        return "\n".join(f"{totals[slot]} += {number!r}" for slot, number in numbers if number) or "pass"

    return {
        "name": comment(rule_list.name),
        "flat": longest_chain(chain) > _LONGEST_ELIF_CHAIN,
        "row_steps": branch_steps(chain, lambda tests, _: " and ".join(map(spelling.row_test, tests)), additions),
        "batch_steps": branch_steps(
            chain,
            lambda tests, depth: " & ".join(spelling.mask(test, f"[rows_{depth}]") for test in tests),
            lambda rule: str(position[rule.id]),
        ),
        "first_slot": first,
        "addends": _tuple(tuple(addends(total, rule.outcome)) for rule in rule_list.all_rules),
    }


def _tuple(values: Iterable[object]) -> str:
    return ascii(tuple(values))

"""The Python target: `predict` and `explain` with the standard library, and `predict_batch` with NumPy."""

from collections.abc import Iterable
from typing import Any

from rulec.targets.rendering import render
from rulec.targets.settings import Code
from rulec.targets.spelling import addends, comment, comparisons, identifiers, opposite_comparison
from rulec.targets.steps import Step, branch_steps, longest_chain
from rulec_runtime.branches import factor, shared_counts
from rulec_runtime.cards import REASONS, bands
from rulec_runtime.interpreter import EXP_LIMIT
from rulec_runtime.ir import Feature, Kind, Members, Missing, Program, Range, RuleList, Sum, Test, Vote

_LONGEST_ELIF_CHAIN = 50  # each elif nests in Python's syntax tree, whose depth is limited
_BLOCK = 131_072
_SUM_BLOCK = 16_384  # rows at a time in a sum, if a bit for each row and test stays within _MOST_BITS
_MOST_BITS = 2**31
_READERS = {Kind.NUMBER: "number", Kind.INTEGER: "number", Kind.BOOLEAN: "boolean", Kind.CATEGORY: "text"}


def generate(program: Program, code: Code) -> str:
    spelling, combine = _Spelling(program), program.combine
    context: dict[str, Any] = {
        "inputs": [_input(feature, spelling) for feature in program.inputs],
        "readers": {_READERS[feature.kind] for feature in program.inputs},
        "classes": _tuple(program.target.classes) if program.target.classes else None,
        "block": _BLOCK,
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
    return render("python/model.py.j2", program, uses=spelling.uses, **context)


class _Spelling:
    """Spells tests, and notes in `uses` the helpers that they call."""

    def __init__(self, program: Program) -> None:
        self.variable = identifiers((feature.name for feature in program.inputs), prefix="x_")
        self._text = {feature.name for feature in program.inputs if feature.kind is Kind.CATEGORY}
        self._terse = isinstance(program.combine, Sum)
        self._row_tests: dict[int, str] = {}  # by identity: a whole model repeats a few tests, which are slow to hash
        self.uses: set[str] = set()

    def row_test(self, test: Test) -> str:
        if id(test) not in self._row_tests:
            self._row_tests[id(test)] = self._row_test(test)
        return self._row_tests[id(test)]

    def _row_test(self, test: Test) -> str:
        """Missing is NaN, or None for text."""
        x = self.variable[test.feature]
        is_text = test.feature in self._text

        def missing(negated: bool = False) -> str:
            if is_text:
                return f"{x} is {'not ' * negated}None"
            self.uses.add("isnan")
            return f"{'not ' * negated}isnan({x})"

        if isinstance(test, Missing):
            return missing(test.negated)
        if isinstance(test, Members):
            members = "{" + ", ".join(map(ascii, test.members)) + "}" if test.members else "()"
            holds = f"{x} not in {members}" if test.negated else f"{x} in {members}"
            if test.negated:
                return holds if test.or_missing else f"{missing(negated=True)} and {holds}"
        elif self._terse and (opposite := opposite_comparison(test, repr)):
            return f"not {x} {opposite}"
        else:
            holds = " and ".join(f"{x} {comparison}" for comparison in comparisons(test, repr))
        return f"({holds} or {missing()})" if test.or_missing else holds

    def mask(self, test: Test) -> str:
        x = self.variable[test.feature]

        def call(function: str, *arguments: str) -> str:
            if test.feature not in self._text:
                return f"np.{function}({', '.join((x, *arguments))})"
            self.uses.add(f"texts.{function}")
            return f"{x}.{function}({', '.join(arguments)})"

        if isinstance(test, Missing):
            return "~" * test.negated + call("isnan")
        if isinstance(test, Range):
            if opposite := opposite_comparison(test, repr):
                return f"~({x} {opposite})"
            holds = " & ".join(f"({x} {comparison})" for comparison in comparisons(test, repr))
        else:
            holds = call("isin", _tuple(test.members))
            if test.negated:
                return f"~{holds}" if test.or_missing else f"~({holds} | {call('isnan')})"
        return f"({holds} | {call('isnan')})" if test.or_missing else holds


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
    tests = {id(test): test for rule in program.rules for test in rule.tests}
    masks: dict[str, int] = {}
    number = {key: masks.setdefault(spelling.mask(test), len(masks)) for key, test in tests.items()}
    return {
        "total": total,
        "card": program.card,
        "reason_count": REASONS,
        "totals": totals,
        "start": addends(total, total.start),
        "exp_limit": EXP_LIMIT,
        "lists": [_list(program, total, rule_list, totals, number, spelling) for rule_list in program.lists],
        "masks": list(masks),
        "block": min(_SUM_BLOCK, _MOST_BITS // (len(masks) + 1)),
    }


def _list(
    program: Program, total: Sum, rule_list: RuleList, totals: list[str], number: dict[int, int], spelling: _Spelling
) -> dict[str, Any]:
    chain, first = factor(rule_list), rule_list.slot or 0
    added = [addends(total, rule.outcome) for rule in rule_list.all_rules]
    if program.card:
        leaves = [f"bands.append({_tuple([band.points, band.loss, band.reason])})" for band in bands(rule_list)]
    else:
        leaves = [
            "\n".join([f"{totals[slot]} += {addend!r}" for slot, addend in enumerate(own, first) if addend]) or "pass"
            for own in added
        ]
    leaf = dict(zip(map(id, rule_list.all_rules), leaves, strict=True))
    steps = branch_steps(chain, lambda tests, _: " and ".join(map(spelling.row_test, tests)), lambda r: leaf[id(r)])
    rules = ((shared, *[number[id(t)] for t in rule.tests[shared:]]) for shared, rule in shared_counts(rule_list))
    return {
        "name": comment(rule_list.name),
        "lines": _lines(steps, flat=longest_chain(chain) > _LONGEST_ELIF_CHAIN),
        "entry": _tuple([first, tuple(rules), tuple(zip(*added, strict=True))]),
    }


def _lines(steps: Iterable[Step], flat: bool) -> str:
    """A flat list is a loop that its first match leaves. A model has too many lines to pass each through Jinja."""
    lines = ["    while True:"] * flat
    for kind, depth, text in steps:
        margin = "    " * (depth + 1 + flat)
        if kind == "leaf":
            lines.append(margin + (text + "\nbreak" * flat).replace("\n", "\n" + margin))
        elif kind != "end":
            lines.append(f"{margin}else:" if kind == "else" else f"{margin}{'if' if flat else kind} {text}:")
    return "\n".join(lines)


def _tuple(values: Iterable[object]) -> str:
    return ascii(tuple(values))

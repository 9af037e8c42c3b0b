"""The R target: vectorised functions in base R."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rulec.targets.flow import Apply, Constant, Expression, FirstMatch, Flow, Let, Step, TopK, Total, Value, Variable
from rulec.targets.r_spelling import literal, number, spell_test, string, vector
from rulec.targets.settings import CodeOptions
from rulec.targets.spelling import Writer, comment, name_words, render, rule_comment
from rulec_runtime.ir import Feature, Kind, Test
from rulec_runtime.outputs import Type

_MOST_COMPILED_RULES = 100  # R byte-compiles a function on its first calls, in time that grows faster than its size
_LONGEST_CONDITION = 80
_READERS = {Kind.CATEGORY: "text", Kind.BOOLEAN: "boolean", Kind.DATE: "date", Kind.TIMESTAMP: "date"}
_VARIABLES = ("df", "details", "n", "rule", "hit", "position", "required", "steps", "result", "ranked")
_HELPERS = ("largest", "when", "in_single", "read_number", "read_text", "read_date", "read_boolean")


def function_suffix(name: str) -> str:
    return "_".join(name_words(name, "R"))


def generate(flow: Flow, options: CodeOptions) -> str:
    writer = _Writer(flow, (*_VARIABLES, *_HELPERS))
    first = flow.prediction_steps
    predicting = writer.lines(first)
    explaining = writer.lines(step for step in flow.steps if step not in first)
    in_order = sorted(flow.outputs.items(), key=lambda item: item[0].part == "probabilities")
    return render(
        "r.R.j2",
        flow=flow,
        uses=writer.uses,
        suffix=function_suffix(options.name),
        inputs=list(map(writer.input, flow.inputs)),
        required=vector(string(feature.name) for feature in flow.inputs),
        needs_utf8=any(feature.kind is Kind.CATEGORY or not feature.name.isascii() for feature in flow.inputs),
        quoted=sum(len(match.table) for match in flow.matches()) > _MOST_COMPILED_RULES,
        predicting=predicting,
        explaining=explaining,
        prediction=writer.expression(flow.prediction),
        outputs=[(string(output.title), writer.column(value)) for output, value in in_order],
    )


class _Writer(Writer):
    nan = "NA_real_"
    operators = {  # noqa: RUF012
        "if": "when({}, {}, {})",
        "number": "as.double({})",
        "min": "pmin({}, {})",
        "max": "pmax({}, {})",
        "missing": "is.na({})",
        "year": "({}$year + 1900)",
        "month": "({}$mon + 1)",
        "day": "as.double({}$mday)",
        "hour": "as.double({}$hour)",
        "day_number": "as.double(as.Date({}))",
    }

    def literal(self, value: Value) -> str:
        return literal(value) + "L" * (Constant(value).type is Type.WHOLE)

    def applied(self, expression: Apply) -> str:
        condition, *choices = expression.operands
        if expression.operator != "if" or not all(isinstance(choice, Constant) for choice in choices):
            return super().applied(expression)
        # ifelse is slow, and gives no type to zero rows.
        return f"{vector(map(self.expression, choices[::-1]))}[1L + ({self.expression(condition)}) %in% TRUE]"

    def column(self, value: Expression) -> str:
        return f"rep({self.expression(value)}, n)" if isinstance(value, Constant) else self.expression(value)

    def lines(self, steps: Iterable[Step]) -> str:
        return "\n".join(f"    {line}".rstrip() for step in steps for line in self._step(step))

    def input(self, feature: Feature) -> dict[str, Any]:
        return {
            "variable": self.names[feature.name],
            "key": string(feature.name),
            "reader": _READERS.get(feature.kind, "number"),
            "missing_ranges": [(number(low), number(high)) for low, high in feature.missing_ranges],
            "missing_members": feature.missing_members and vector(map(literal, feature.missing_members)),
        }

    def _step(self, step: Step) -> Iterator[str]:
        if isinstance(step, Let):
            value = self.expression(step.value)
            yield f"{self.declare(step.result)} <- {value}"
        elif isinstance(step, FirstMatch):
            yield from self._first_match(step)
        elif isinstance(step, Total):
            yield from self._total(step)
        else:
            yield from self._largest(step)

    def _first_match(self, match: FirstMatch) -> Iterator[str]:
        yield f"rule <- integer(n)  # in the list {comment(match.rules.name)}"
        for position, rule in enumerate(match.rules.all_rules, 1):
            yield f"# {rule_comment(match, rule)}"
            yield f"rule[which({self._condition(rule.tests, '', 'rule == 0L')})] <- {position}L"
        yield from (f"{self.declare(result)} <- {self._looked_up(match, result)}" for result in match.results)
        yield ""

    def _total(self, total: Total) -> Iterator[str]:
        for result, start in zip(total.results, total.start, strict=True):
            yield f"{self.declare(result)} <- rep({self.literal(start)}, n)"
        yield from ["rule <- integer(n)"] * (not total.counts)
        for term in total.terms:
            if total.counts:
                name = self.names[term.results[0].name]
                rule = term.rules.rules[0]
                yield f"# {rule_comment(term, rule)}"
                yield f"hit <- which({self._condition(rule.tests)})"
                yield f"{name}[hit] <- {name}[hit] + 1L"
                continue
            yield from self._split_rows(term)
            for result in term.results:
                added = f"{self.names[result.name]} + {self._looked_up(term, result)}"
                yield f"{self.names[result.name]} <- {f'in_single({added})' if total.single else added}"
        self.uses |= {"single"} if total.single else set()
        yield ""

    def _split_rows(self, match: FirstMatch) -> Iterator[str]:
        """The rows are split among the branches, so that a row costs only the tests on its way."""
        yield f"rows_0 <- seq_len(n)  # {comment(match.rules.name)}"
        for depth, _, tests, position in match.branches():
            rows, deeper = f"rows_{depth}", f"rows_{depth + 1}"
            if tests:
                yield f"hit <- {self._condition(tests, f'[{rows}]')}"
                yield f"hit <- hit & !is.na(hit); {deeper} <- {rows}[hit]; {rows} <- {rows}[!hit]"
            if position is not None:
                yield f"rule[{deeper if tests else rows}] <- {position + 1}L"

    def _largest(self, step: TopK) -> Iterator[str]:
        self.uses.add("largest")
        values, labels = (vector(map(self.column, items), function="cbind") for items in (step.values, step.labels))
        yield f"ranked <- largest(\n      {values},\n      {labels},\n      {len(step.results)}\n    )"
        yield from (f"{self.declare(result)} <- ranked[[{place}]]" for place, result in enumerate(step.results, 1))

    def _looked_up(self, match: FirstMatch, result: Variable) -> str:
        return f"{vector(self.literals(match.column(result)))}[rule]"

    def _condition(self, tests: Sequence[Test], rows: str = "", *first: str) -> str:
        parts = list(first)
        for test in tests:
            x = self.names[test.feature] + rows
            parts.append(spell_test(test, x, f"is.na({x})", lambda members: vector(map(literal, members)), False))
        return (" & " if sum(map(len, parts)) < _LONGEST_CONDITION else " &\n      ").join(parts)

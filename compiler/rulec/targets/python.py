"""The Python target: `predict` and `explain` with the standard library, and `predict_batch` with NumPy."""

from collections.abc import Iterator, Sequence
from typing import Any

from rulec.targets.flow import Apply, Constant, Contributions, FirstMatch, Flow, Let, Step, TopK, Total, Value
from rulec.targets.settings import CodeOptions
from rulec.targets.spelling import Writer, array, comment, comparisons, opposite_comparison, render, split_codes
from rulec_runtime.branches import MAX_NESTING, shared_counts
from rulec_runtime.ir import Feature, Kind, Members, Missing, Range, Test
from rulec_runtime.outputs import Type

_LONGEST_ELIF_CHAIN = 50  # each elif nests in Python's syntax tree, whose depth is limited
_MOST_COMPARED_IN_TURN = 4
_LONGEST_CONDITION = 100
_BLOCK = 131_072
_TOTAL_BLOCK = 16_384  # rows at a time in a total, if a bit for each row and test stays within _MOST_BITS
_MOST_BITS = 2**31
_READERS = {Kind.NUMBER: "number", Kind.INTEGER: "number", Kind.BOOLEAN: "boolean", Kind.CATEGORY: "text"}
_READERS |= {Kind.DATE: "date", Kind.TIMESTAMP: "date"}
_RESERVED = ("row", "details", "totals", "np", "count", "block", "among", "position", "ranked", "outcomes", "cell")


def generate(flow: Flow, options: CodeOptions) -> str:
    rows = _RowWriter(flow, _RESERVED)
    batches = _BatchWriter(flow)
    first = flow.prediction_steps
    context: dict[str, Any] = {
        "predicting": rows.lines(first),
        "explaining": rows.lines([step for step in flow.steps if step not in first]),
        "batch": batches.lines(),
    }
    answer = dict.fromkeys(["prediction", "rule_id", "reason", "probabilities"], "None")
    for output, value in flow.outputs.items():
        items = [rows.expression(value) for value in flow.grouped(output.part)] if output.place == 0 else []
        if not output.is_grouped:
            answer[output.name] = rows.expression(value)
        elif items and output.label is None:
            answer[output.part] = array(items, "[", "]", rows.margin)
        elif items:
            pairs = (f"{label!a}: {share}" for label, share in zip(flow.classes, items, strict=True))
            answer[output.part] = array(pairs, "{", "}", rows.margin)
    context["contributing"] = flow.contributions and _contributing(flow, flow.contributions, rows.uses)
    readers = {_READERS[feature.kind] for feature in flow.inputs}
    needed = set(rows.uses)
    if readers - {"text"}:
        needed.add("nan")
    if "boolean" in readers or "missing" in rows.uses:
        needed.add("isnan")
    return render(
        "python.py.j2",
        flow=flow,
        rows=rows,
        batches=batches,
        inputs=[_input(feature, rows) for feature in flow.inputs],
        readers=readers,
        from_math=sorted(needed & {"exp", "isnan", "nan"}),
        answer={ascii(name): value for name, value in answer.items()},
        has_codes=any(feature.missing_ranges or feature.missing_members for feature in flow.inputs),
        **context,
    )


def _contributing(flow: Flow, contributions: Contributions, uses: set[str]) -> dict[str, Any]:
    writer = _RowWriter(flow, [*_RESERVED, "values", "passes", "moved"])
    writer.uses = uses
    return {
        "steps": writer.lines(contributions.steps),
        "additions": [(score, column, writer.expression(value)) for score, column, value in contributions.additions],
        "conditions": [" and ".join(map(writer.test, tests)) for tests in contributions.conditions],
        "table": lambda items: array(map(ascii, items), "[", "]", ""),
    }


class _RowWriter(Writer):
    """Missing is NaN, or None for text and dates."""

    nan = "nan"
    operators = {  # noqa: RUF012
        "if": "{1} if {0} else {2}",
        "number": "float({})",
        "floor": "(({}) // 1)",
        "missing": "isnan({})",
        "year": "(float({0}.year) if {0} else nan)",
        "month": "(float({0}.month) if {0} else nan)",
        "day": "(float({0}.day) if {0} else nan)",
        "hour": "(float({0}.hour) if {0} else nan)",
        "day_number": "({0}.toordinal() - 719163.0 if {0} else nan)",
    }

    def __init__(self, flow: Flow, reserved: Sequence[str]) -> None:
        super().__init__(flow, reserved)
        self._tests: dict[int, str] = {}  # by identity: a whole model repeats a few tests, which are slow to hash

    def literal(self, value: Value) -> str:
        return ascii(value)

    def lines(self, steps: Sequence[Step]) -> str:
        """A whole model has too many lines to pass each through Jinja."""
        return "\n".join("    " + line for step in steps for line in self._step(step))

    def _step(self, step: Step) -> Iterator[str]:
        if isinstance(step, Let):
            value = self.expression(step.value)
            yield f"{self.declare(step.result)} = {value}"
        elif isinstance(step, FirstMatch):
            results = ", ".join(map(self.declare, step.results))
            assigned = results if len(step.results) <= 2 else self.namespace.fresh(f"{step.rules.name} rule")
            leaves = [[f"{assigned} = {', '.join(map(ascii, row))}"] for row in step.table]
            yield from self._chain(step, leaves, nesting=0)
            yield from [f"{results} = {assigned}"] * (assigned != results)
        elif isinstance(step, Total):
            yield from self._total(step)
        else:
            yield from self._largest(step)

    def _total(self, total: Total) -> Iterator[str]:
        if total.single:
            self.uses.add("array")
            self.names |= {result.name: f"totals[{slot}]" for slot, result in enumerate(total.results)}
            yield f'totals = array("f", {list(total.start)})  # each addition rounds to single precision'
        else:
            yield from (
                f"{self.declare(one)} = {start!r}" for one, start in zip(total.results, total.start, strict=True)
            )
        for term in total.terms:
            names = [self.names[result.name] for result in term.results]
            leaves = [
                [f"{name} += {value!r}" for name, value in zip(names, row, strict=True) if value] for row in term.table
            ]
            yield f"# {comment(term.rules.rules[0].id if total.counts else term.rules.name)}"
            yield from self._chain(term, leaves, MAX_NESTING)

    def _largest(self, step: TopK) -> Iterator[str]:
        values = self.namespace.fresh(step.name)
        labels = self.namespace.fresh("labels")
        if len(step.results) == 1 and len(step.values) <= _MOST_COMPARED_IN_TURN:
            result = self.declare(step.results[0])
            for place, pair in enumerate(zip(step.values, step.labels, strict=True)):
                value, label = map(self.expression, pair)
                yield from [f"if {value} > {values}:"] * bool(place)
                yield f"{'    ' * bool(place)}{values}, {result} = {value}, {label}"
            return
        yield f"{values} = {array(map(self.expression, step.values), '[', ']', '    ')}"
        yield f"{labels} = {array(map(self.expression, step.labels), '[', ']', '    ')}"
        results = ", ".join(map(self.declare, step.results))
        if len(step.results) == 1:
            yield f"{results} = {labels}[{values}.index(max({values}))]"
        else:
            yield f"ranked = sorted(range({len(step.values)}), key=lambda at: -{values}[at])"
            yield f"{results} = [{labels}[position] for position in ranked[:{len(step.results)}]]"

    def _chain(self, match: FirstMatch, leaves: Sequence[Sequence[str]], nesting: int) -> Iterator[str]:
        """A long chain is a loop that its first match leaves."""
        arms = list(match.branches(nesting))
        is_loop = max(arm.place for arm in arms) > _LONGEST_ELIF_CHAIN
        yield from ["while True:"] * is_loop
        for depth, place, tests, position in arms:
            margin = "    " * (depth + is_loop)
            body = [] if position is None else [*leaves[position], *["break"] * is_loop]
            if tests:
                yield margin + self._condition("elif" if place and not is_loop else "if", tests, margin + "    ")
                yield from (f"{margin}    {line}" for line in body or ["pass"] * (position is not None))
            elif place and body:
                yield from (f"{margin}else:", *(f"{margin}    {line}" for line in body))
            else:
                yield from (margin + line for line in body)

    def _condition(self, keyword: str, tests: Sequence[Test], margin: str) -> str:
        for test in tests:
            if id(test) not in self._tests:
                self._tests[id(test)] = self.test(test)
        parts = [self._tests[id(test)] for test in tests]
        if len(parts) == 1 and parts[0].startswith("("):
            return f"{keyword} {parts[0][1:-1]}:"
        if sum(map(len, parts)) + 5 * len(parts) < _LONGEST_CONDITION:
            return f"{keyword} {' and '.join(parts)}:"
        return f"{keyword} (\n{margin}    " + f"\n{margin}    and ".join(parts) + f"\n{margin}):"

    def test(self, test: Test) -> str:
        if parts := split_codes(test):
            return f"({' or '.join(map(self.test, parts))})"
        x = self.names[test.feature]

        def missing(negated: bool = False) -> str:
            if self.flow.tested[test.feature].kind is Kind.CATEGORY:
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
        elif self.flow.total and (opposite := opposite_comparison(test, repr)):
            return f"not {x} {opposite}"  # harder to read, but faster
        else:
            holds = " and ".join(f"{x} {comparison}" for comparison in comparisons(test, repr))
        return f"({holds} or {missing()})" if test.or_missing else holds


class _BatchWriter(Writer):
    """Writes the steps of the prediction over arrays. Text is read as its number in `codes`, where missing is 0."""

    margin = " " * 12
    nan = "np.nan"
    operators = {  # noqa: RUF012
        "if": "np.where({}, {}, {})",
        "number": "{}.astype(float)",
        "abs": "np.abs({})",
        "min": "np.minimum({}, {})",
        "max": "np.maximum({}, {})",
        "exp": "np.exp({})",
        "floor": "np.floor({})",
        "missing": "np.isnan({})",
        "year": "(_count(np, {}, 'Y') + 1970)",
        "month": "(_count(np, {}, 'M') % 12 + 1)",
        "day": "(_count(np, {0}, 'D') - _count(np, {0}.astype('M8[M]'), 'D') + 1)",
        "hour": "(_count(np, {}, 'h') % 24)",
        "day_number": "_count(np, {}, 'D')",
    }

    def __init__(self, flow: Flow) -> None:
        super().__init__(flow, _RESERVED)
        self.codes: dict[Value, int] = {None: 0}
        self.outcomes: Sequence[Value] = ()  # if there are any, the steps give positions among them
        self.lists: list[tuple[str, str]] = []
        self.block = _BLOCK

    def literal(self, value: Value) -> str:
        return ascii(value)

    def lines(self) -> str:
        *steps, last = self.flow.prediction_steps
        lines = [line for step in steps for line in self._step(step)]
        if isinstance(last, FirstMatch):
            self.outcomes = last.column(last.results[0])
            lines += self._first_match(last)
        elif isinstance(last, TopK):
            self.outcomes = [label.value for label in last.labels if isinstance(label, Constant)]
            values = (self.expression(value) for value in last.values)
            lines.append(f"position = np.argmax({array(values, 'np.broadcast_arrays(', ')', ' ' * 8)}, axis=0)")
        elif isinstance(last, Let) and isinstance(last.value, Apply) and last.value.type is not Type.NUMBER:
            condition, *labels = last.value.operands
            self.outcomes = [label.value for label in labels[::-1] if isinstance(label, Constant)]
            lines.append(f"position = ({self.expression(condition)}).view(np.uint8)")
        else:
            lines += [*self._step(last), f"predictions[block] = {self.expression(self.flow.prediction)}"]
        lines += ['outcomes.take(position, out=predictions[block], mode="clip")'] * bool(self.outcomes)
        return "\n".join((" " * 8 + line).rstrip() for line in lines)

    def _step(self, step: Step) -> Iterator[str]:
        if isinstance(step, Let):
            value = self.expression(step.value)
            yield f"{self.declare(step.result)} = {value}"
        elif isinstance(step, FirstMatch):
            yield from self._first_match(step)
            needed = {name for later in self.flow.prediction_steps for name in later.needs}
            for result in (result for result in step.results if result.name in needed):
                yield f"{self.declare(result)} = np.array({step.column(result)}).take(position)"
        elif isinstance(step, Total):
            yield from self._total(step)

    def _first_match(self, match: FirstMatch) -> Iterator[str]:
        if not match.rules.rules:
            yield "position = np.zeros(count, np.uint8)"
            return
        self.uses.add("first_match")
        masks = self.namespace.fresh(f"{match.rules.name} rules")
        yield from ("", f"def {masks}():")
        yield from (f"    yield {self._rule(rule.tests)}  # {comment(rule.id)}" for rule in match.rules.rules)
        counter = "uint8" if len(match.table) <= 256 else "uint16"
        yield from ("", f"position = _first_match(np, {masks}(), np.zeros(count, np.{counter}))")

    def _total(self, total: Total) -> Iterator[str]:
        precision = "int32" if total.counts else "float32" if total.single else "float64"
        yield f"totals = np.repeat(np.array({list(total.start)}, np.{precision})[:, None], count, axis=1)"
        self.names |= {result.name: f"totals[{slot}]" for slot, result in enumerate(total.results)}
        if total.counts:
            for term in total.terms:
                rule = term.rules.rules[0]
                yield f"totals[{total.first_slot(term)}] += {self._rule(rule.tests)}  # {comment(rule.id)}"
            return
        tests = {id(test): test for term in total.terms for rule in term.rules.rules for test in rule.tests}
        masks: dict[str, int] = {}
        number = {key: masks.setdefault(self._mask(test), len(masks)) for key, test in tests.items()}
        for term in total.terms:
            rules = (
                (shared, *[number[id(test)] for test in rule.tests[shared:]])
                for shared, rule in shared_counts(term.rules)
            )
            entry = (total.first_slot(term), tuple(rules), tuple(zip(*term.table, strict=True)))
            self.lists.append((ascii(entry), comment(term.rules.name)))
        self.block = min(_TOTAL_BLOCK, _MOST_BITS // (len(masks) + 1))
        yield from ("", "def tests():", *([f"    yield {mask}" for mask in masks] or ["    return ()"]), "")
        yield "totals = _add_lists(np, tests(), totals)"

    def _rule(self, tests: Sequence[Test]) -> str:
        masks = list(map(self._mask, tests))
        if sum(map(len, masks)) + 3 * len(masks) < _LONGEST_CONDITION - 10:
            return " & ".join(masks)
        return f"(\n{self.margin}    " + f"\n{self.margin}    & ".join(masks) + f"\n{self.margin})"

    def _mask(self, test: Test) -> str:
        if either := split_codes(test):
            return f"({' | '.join(map(self._mask, either))})"
        x = self.names[test.feature]
        if isinstance(test, Range):
            if opposite := opposite_comparison(test, repr):
                return f"~({x} {opposite})"
            holds = " & ".join(f"({x} {comparison})" for comparison in comparisons(test, repr))
            return f"({holds} | np.isnan({x}))" if test.or_missing else holds
        members: list[Value] = list(test.members) if isinstance(test, Members) else []
        with_missing = isinstance(test, Missing) or test.negated != test.or_missing
        if self.flow.tested[test.feature].kind is Kind.CATEGORY:
            self.uses.add("among")
            for member in members:
                self.codes.setdefault(member, len(self.codes))
            holds = f"among({x}, {[*members, *[None] * with_missing]!a})"
        else:
            parts = [f"np.isin({x}, {members})"] * isinstance(test, Members) + [f"np.isnan({x})"] * with_missing
            holds = f"({' | '.join(parts)})" if parts[1:] else parts[0]
        return "~" * test.negated + holds


def _input(feature: Feature, writer: Writer) -> dict[str, Any]:
    reader = _READERS[feature.kind]
    spans = [*feature.missing_ranges, *((member, member) for member in feature.missing_members)]
    also_missing = tuple(feature.missing_members if reader == "text" else spans)
    return {
        "variable": writer.names[feature.name],
        "key": ascii(feature.name),
        "reader": reader,
        "exact_type": None if also_missing else {"text": "str", "number": "float"}.get(reader),
        "more": f", {also_missing!a}" if also_missing else "",
    }

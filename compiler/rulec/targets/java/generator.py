"""From a flow to the members of the Java class."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from rulec.targets.flow import (
    Apply,
    Contributions,
    Expression,
    FirstMatch,
    Flow,
    Let,
    Step,
    TopK,
    Total,
    Variable,
    names_in,
    tested_by,
)
from rulec.targets.java.batches import batch_context
from rulec.targets.java.layout import METHOD_BYTES, Block, JavaMethod, Layout, Line, Parameters, statement
from rulec.targets.java.spelling import (
    JAVA_TYPES,
    KEYWORDS,
    Spelling,
    bytecode_size,
    checked_package,
    class_name,
    field_type,
    single,
    string,
)
from rulec.targets.settings import CodeOptions
from rulec.targets.spelling import array, comment, output_field, render, rule_comment
from rulec_runtime.branches import Chain, factor
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Feature, Rule

_MOST_CLASSES = 250
_MOST_FEATURES = 10_000
_MOST_COMPUTED = 120  # that one step tests: each is a parameter, and a method has room for 127 doubles
_MOST_OPERANDS = 8_000  # they all stand in one method, which holds 64 KB
_MOST_INLINE_RULES = 128  # javac recurses on each arm of a conditional expression
_FEWEST_TABLED_RULES = 200  # of a total, below which it is worth more to see each leaf in its place
_LEAVES_HOLDER = "Constants0"  # a class that the layout leaves free
_LEAF_BYTES = 6
_STATEMENT_BYTES = 20
_BOXED = {"int": "Integer", "long": "Long", "boolean": "Boolean", "double": "Double", "String": "String"}
_IN_EVERY_EXPLANATION = ("prediction", "rule_id", "reason", "probabilities", "scores")

Leaf = Callable[[Rule], str]


def generate(flow: Flow, options: CodeOptions) -> str:
    columns = {column.name for column in flow.inputs}
    computed = max((len(match.needs - columns) for match in flow.matches()), default=0)
    operands = sum(_size(step.value) for step in flow.steps if isinstance(step, Let))
    for count, limit, what in (
        (len(flow.classes), _MOST_CLASSES, "classes"),
        (len(flow.declared), _MOST_FEATURES, "features"),
        (computed, _MOST_COMPUTED, "derived values in one list"),
        (operands, _MOST_OPERANDS, "operands in formulas and terms"),
    ):
        if count > limit:
            raise RulecError(f"the Java target takes at most {limit:,} {what}; these rules have {count:,}")
    name = class_name(options.name)
    context = _Generator(flow).context(name)
    return render("java/Model.java.j2", flow=flow, name=name, package=checked_package(options.package), **context)


class _Generator:
    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._layout = Layout()
        self._spelling = Spelling(flow, self._layout)
        self._precision = "float" if flow.total and flow.total.single else "double"
        self._is_large = sum(len(match.table) for match in flow.matches()) >= _FEWEST_TABLED_RULES
        self._leaves: list[Any] = []
        self._picks: dict[FirstMatch, tuple[str, str]] = {}  # the variable that holds the position, and the call
        self._lookups: dict[Variable, str] = {}
        self._additions: list[str] = []
        self._declared: dict[str, str] = {}
        for step in flow.every_step:
            self._prepare(step)
        if self._leaves:
            self._layout.constants[_LEAVES_HOLDER].append(f"double[] LEAVES = {self._spelling.numbers(self._leaves)}")

    def context(self, name: str) -> dict[str, Any]:
        flow = self._flow
        layout = self._layout
        spelling = self._spelling
        label_type = JAVA_TYPES[flow.prediction.type]
        fields = list(map(self._field, flow.declared))
        reads = [self._field(feature)["read"] for feature in flow.inputs]
        spelling.uses.update(map(field_type, flow.inputs))
        extras = {output: value for output, value in flow.outputs.items() if output.part not in _IN_EVERY_EXPLANATION}
        context = {
            "inputs": flow.inputs,
            "uses": spelling.uses,
            "type": label_type,
            "boxed": _BOXED[label_type],
            "precision": self._precision,
            "classes": ", ".join(self._classes(label_type)),
            "fields": fields,
            "predicting": self._lines(flow.prediction_steps, [flow.prediction]),
            "prediction": spelling.expression(flow.prediction),
            "explaining": self._lines(flow.steps, flow.outputs.values())[bool(flow.only_match) :],
            "explanation": [*map(self._part, _IN_EVERY_EXPLANATION), *map(spelling.expression, extras.values())],
            "extras": [
                (JAVA_TYPES[output.type], output_field(output.name, {*KEYWORDS, "shares", "byClass", "i"}, "Java"))
                for output in extras
            ],
            "only_match": None,
            "read": layout.statements("read", reads, {"values": "Map<String, ?>", "row": "Row"}),
            "clear": layout.statements("clear", (field["clear"] for field in fields), {"row": "Row"}),
            "layout": layout,
            "contributing": flow.contributions and self._contributing(flow.contributions, name),
            **batch_context(flow, name, spelling, layout),
        }
        if match := flow.only_match:
            position, call = self._picks[match]
            context["only_match"] = {"position": position, "call": call, "count": len(match.table)}
        if context["sieve"] and flow.total:
            spelling.names |= {result.name: f"totals[{slot}][i]" for slot, result in enumerate(flow.total.results)}
            context["from_totals"] = self._lines(flow.prediction_steps[1:], [flow.prediction])
        return context

    def _contributing(self, contributions: Contributions, name: str) -> dict[str, Any]:
        if name in ("Contributions", "Descent"):
            raise RulecError(f"the generated Java uses a class named {name} itself; choose another name")
        spelling = self._spelling
        layout = self._layout
        attribution = contributions.attribution
        ranking = contributions.ranking

        def numbers(stem: str, values: Any) -> str:
            text = spelling.numbers(list(values))
            return layout.constant("double[]", stem, text, 130 + len(text) // 500)

        def texts(stem: str, values: Any) -> str:
            text = spelling.texts(values)
            listed = text if text.startswith("texts(") else f"new String[] {{{text}}}"
            return layout.constant("String[]", stem, listed, 130 + len(text) // 500)

        context = {
            "steps": self._lines(contributions.steps, [value for _, _, value in contributions.additions]),
            "additions": [(*place, spelling.expression(value)) for *place, value in contributions.additions],
            "columns": texts("COLUMNS", attribution.columns),
            "base": numbers("BASE", attribution.base.tolist()),
        }
        if ranking:
            context |= {"phrases": texts("PHRASES", ranking.phrases), "phrase_of": numbers("PHRASE", ranking.phrase_of)}
        if contributions.trees:
            blocks = (
                ([statement(f"passes[{number}] = {' && '.join(map(spelling.test, tests))}")], bytecode_size(tests) + 20)
                for number, tests in enumerate(contributions.conditions)
            )
            parameters = self._parameters({tests[0].feature for tests in contributions.conditions})
            context["testing"] = layout.procedure("test", blocks, {**parameters, "passes": "boolean[]"})
            context["leaves"] = numbers("LEAVES", contributions.leaves)
            for part in ("forks", "trees", "points"):
                context[part] = numbers(part.upper(), itertools.chain.from_iterable(getattr(contributions, part)))
        return context

    def _classes(self, label_type: str) -> Iterator[str]:
        for text in self._spelling.literals(self._flow.classes):
            yield text.removesuffix("L") + "L" if label_type == "long" else text

    def _part(self, part: str) -> str:
        values = list(map(self._spelling.expression, self._flow.grouped(part)))
        if values and part in ("probabilities", "scores"):
            return f"new double[] {{{', '.join(values)}}}"
        return values[0] if values else "null"

    def _field(self, feature: Feature) -> dict[str, Any]:
        name = self._spelling.field[feature.name]
        java_type = field_type(feature)
        missing = "Double.NaN" if java_type == "double" else "null"
        also_missing = [f"{name} >= {low!r} && {name} <= {high!r}" for low, high in feature.missing_ranges]
        if feature.missing_members:
            also_missing.append(self._spelling.among(f"this.{name}", feature.kind, feature.missing_members))
        return {
            "name": name,
            "type": java_type,
            "comment": comment(feature.name) if feature.name != name else None,
            "missing": missing,
            "also_missing": " || ".join(also_missing),
            "read": f"row.{name} = as{java_type[0].upper()}{java_type[1:]}(values, {string(feature.name)})",
            "clear": f"row.{name} = {missing}",
        }

    def _prepare(self, step: Step) -> None:
        """Name a step's results, and write the methods and tables that it needs."""
        spelling = self._spelling
        for result in step.results:
            spelling.declare(result)
        if isinstance(step, FirstMatch):
            position = spelling.namespace.fresh(f"{step.rules.name} rule")
            call = self._returns(step, factor(step.rules, nesting=0), "int", "firstMatch", self._position_in(step))
            self._picks[step] = position, call
            for result in step.results:
                table = spelling.table(spelling.names[result.name].upper(), step.column(result), result.type)
                self._lookups[result] = table.format(position)
        elif isinstance(step, Total):
            self._additions = list(self._total(step))
        elif isinstance(step, TopK):
            self._declared |= {key: spelling.namespace.fresh(key) for key in (step.name, f"{step.name} labels")}

    def _lines(self, steps: Iterable[Step], outputs: Iterable[Any]) -> list[str]:
        spelling = self._spelling
        steps = list(steps)
        wanted = {*names_in(outputs), *(name for step in steps for name in step.needs)}
        lines = []
        for step in steps:
            if isinstance(step, Let):
                lines.append(self._declaration(step.result, spelling.expression(step.value)))
            elif isinstance(step, FirstMatch):
                lines.append("int {} = {};".format(*self._picks[step]))
                lines += [self._declaration(one, self._lookups[one]) for one in step.results if one.name in wanted]
            else:
                lines += self._additions if isinstance(step, Total) else self._largest(step)
        return lines

    def _declaration(self, variable: Variable, value: str) -> str:
        return f"{JAVA_TYPES[variable.type]} {self._spelling.names[variable.name]} = {value};"

    def _largest(self, step: TopK) -> Iterator[str]:
        spelling = self._spelling
        values, labels = (list(map(spelling.expression, items)) for items in (step.values, step.labels))
        best = self._declared[step.name]
        named = self._declared[f"{step.name} labels"]
        if len(step.results) == 1:  # without an array, since the prediction allocates nothing
            result = spelling.names[step.results[0].name]
            yield f"double {best} = {values[0]};"
            yield self._declaration(step.results[0], labels[0])
            for value, label in zip(values[1:], labels[1:], strict=True):
                yield from (f"if ({value} > {best}) {{", f"    {best} = {value};", f"    {result} = {label};", "}")
            return
        spelling.uses.add("largest")
        yield f"double[] {best} = {array(values, '{', '}', ' ' * 8)};"
        yield f"{JAVA_TYPES[step.results[0].type]}[] {named} = {array(labels, '{', '}', ' ' * 8)};"
        yield from (self._declaration(result, f"{named}[takeLargest({best})]") for result in step.results)

    def _total(self, total: Total) -> Iterator[str]:
        spelling = self._spelling
        literal = single if total.single else repr
        if any(len(term.results) > 1 for term in total.terms):
            yield from self._total_in_array(total)
            return
        java_type = "int" if total.counts else self._precision
        for result, start in zip(total.results, total.start, strict=True):
            name = spelling.names[result.name]
            terms = [term for term in total.terms if term.results[0] == result]
            blocks = (
                self._ballot(term, name)
                if total.counts
                else self._addition(term, self._value_in(term, literal), java_type, f"{name} += ", "")
                for term in terms
            )
            parameters = {**self._parameters(tested_by(terms)), name: java_type}
            yield f"{java_type} {name} = {literal(start)};"
            yield from [self._layout.procedure("add", blocks, parameters, changed=name) + ";"] if terms else []

    def _total_in_array(self, total: Total) -> Iterator[str]:
        """A method can give back only one number, so lists that add to several have an array for each thread."""
        layout = self._layout
        spelling = self._spelling
        array_type = f"{self._precision}[]"
        spelling.uses.add("addAll")

        def block(term: FirstMatch) -> Block:
            if len(term.results) == 1:
                leaf = self._value_in(term, single if total.single else repr)
                return self._addition(term, leaf, self._precision, f"totals[{total.first_slot(term)}] += ", "")
            table: list[Any] = [value for row in term.table for value in row]
            addends = layout.constant("double[]", "ADDENDS", spelling.numbers(table, listed=False), len(table) // 20)
            return self._addition(term, self._position_in(term), "int", f"addAll(totals, {addends}, ", ")")

        room = f"ThreadLocal.withInitial(() -> new {self._precision}[{len(total.start)}])"
        start = layout.constant("double[]", "START", spelling.numbers(total.start), 130)
        yield f"{array_type} totals = {layout.constant(f'ThreadLocal<{array_type}>', 'TOTALS', room, 10)}.get();"
        yield from ("java.util.Arrays.fill(totals, 0);", f"addAll(totals, {start}, 0);")
        parameters = {**self._parameters(total.needs), "totals": array_type}
        yield layout.procedure("add", map(block, total.terms), parameters) + ";"
        spelling.names |= {result.name: f"totals[{slot}]" for slot, result in enumerate(total.results)}

    def _parameters(self, tested: set[str]) -> Parameters:
        """The row, and those of the tested values that earlier steps give."""
        needed = tested - {column.name for column in self._flow.inputs}
        return {"row": "Row"} | {self._spelling.names[name]: "double" for name in self._flow.tested if name in needed}

    def _position_in(self, match: FirstMatch) -> Leaf:
        return lambda rule: str(match.positions[id(rule)])

    def _value_in(self, match: FirstMatch, literal: Callable[[Any], str]) -> Leaf:
        return lambda rule: literal(match.table[match.positions[id(rule)]][0])

    def _ballot(self, term: FirstMatch, count: str) -> Block:
        rule = term.rules.rules[0]
        lines = [
            Line("comment", 0, [rule_comment(term, rule)]),
            Line("open", 0, list(map(self._spelling.test, rule.tests))),
            statement(f"{count}++", 1),
            Line("close", 0, []),
        ]
        return lines, bytecode_size(rule.tests) + _STATEMENT_BYTES

    def _addition(self, term: FirstMatch, leaf: Leaf, returns: str, before: str, after: str) -> Block:
        """A small list is written in place, since a call for each tree costs a third of the time."""
        chain = factor(term.rules)
        if len(term.rules.rules) <= _MOST_INLINE_RULES and (size := _choice_size(chain)) <= METHOD_BYTES // 2:
            return list(self._choice(term, chain, leaf, 0, before, f"{after};")), size + _STATEMENT_BYTES
        return [statement(before + self._returns(term, chain, returns, "list", leaf) + after)], _STATEMENT_BYTES

    def _choice(
        self, term: FirstMatch, node: Chain | Rule, leaf: Leaf, depth: int, before: str, after: str
    ) -> Iterator[Line]:
        """One conditional expression, with a line for each arm."""
        if isinstance(node, Rule):
            yield Line("text", depth, [before + leaf(node) + after])
            return
        yield Line("text", depth, [before + "("])
        otherwise = leaf(node.otherwise)
        for arm in node.arms:
            condition = " && ".join(map(self._spelling.test, arm.tests))
            if arm is node.arms[-1] and isinstance(arm.then, Rule) and self._is_large and len(term.results) == 1:
                otherwise = self._either_leaf(term, condition, arm.then, node.otherwise)
            else:
                yield from self._choice(term, arm.then, leaf, depth + 1, f"{condition} ? ", " :")
        yield Line("text", depth + 1, [f"{otherwise}){after}"])

    def _either_leaf(self, term: FirstMatch, condition: str, yes: Rule, no: Rule) -> str:
        """The JIT picks one of two positions without a branch, but not one of two doubles."""
        first = len(self._leaves)
        self._leaves += [term.table[term.positions[id(rule)]][0] for rule in (yes, no)]
        cast = "(float) " if self._precision == "float" else ""
        return f"{cast}{_LEAVES_HOLDER}.LEAVES[{condition} ? {first} : {first + 1}]"

    def _returns(self, match: FirstMatch, chain: Chain, returns: str, stem: str, leaf: Leaf) -> str:
        """Early returns. What does not fit a method is left to another one. Gives the call that starts it."""
        parameters = self._parameters(match.needs)
        first = self._layout.method(returns, stem, parameters)
        waiting = deque([(first, chain)])

        def fill(method: JavaMethod, node: Chain | Rule, depth: int) -> None:
            arms, last = (node.arms, node.otherwise) if isinstance(node, Chain) else ((), node)
            for position, arm in enumerate(arms):
                size = bytecode_size(arm.tests) + _LEAF_BYTES
                if not method.has_room(size):
                    rest = self._layout.method(returns, stem, parameters)
                    waiting.append((rest, Chain(arms[position:], last)))
                    method.add("statement", depth, f"return {rest.call}")
                    return
                if match.stated and isinstance(arm.then, Rule):
                    method.add("comment", depth, rule_comment(match, arm.then))
                method.add("open", depth, *map(self._spelling.test, arm.tests), size=size)
                fill(method, arm.then, depth + 1)
                method.add("close", depth)
            method.add("statement", depth, f"return {leaf(last)}")

        while waiting:
            fill(*waiting.popleft(), 0)
        return first.call


def _size(expression: Expression) -> int:
    return sum(map(_size, expression.operands)) if isinstance(expression, Apply) else 1


def _choice_size(node: Chain | Rule) -> int:
    arms = node.arms if isinstance(node, Chain) else ()
    return _LEAF_BYTES + sum(bytecode_size(arm.tests) + _choice_size(arm.then) for arm in arms)

"""The PMML 4.4 target: a TreeModel of one level for a list, and a Scorecard for a card.

The document is built as a tree of elements, so that no text of the user's can become markup.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise, takewhile
from xml.etree.ElementTree import Element, indent, tostring

from rulec.language.printer import fingerprint
from rulec.targets.flow import Constant, Expression, Let, Variable
from rulec.targets.lowering import explicit, lower
from rulec.targets.settings import CodeOptions
from rulec.targets.spelling import every_text, split_codes
from rulec_runtime.cards import REASONS, is_whole, points_of
from rulec_runtime.decisions import key_of, resolved
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import (
    Card,
    Feature,
    Kind,
    Label,
    Members,
    Missing,
    Outcome,
    Program,
    Range,
    Rule,
    Sum,
    Test,
    Vote,
)
from rulec_runtime.outputs import Type, outputs_of
from rulec_runtime.reasons import contenders_of, grounds_of
from rulec_runtime.scores import EXP_LIMIT
from rulec_runtime.text import plain_text

_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_PLAIN_MEMBER = re.compile(r'[^\s"\\]+( [^\s"\\]+)*')
_DATA_TYPES = {Kind.NUMBER: "double", Kind.INTEGER: "double", Kind.CATEGORY: "string", Kind.BOOLEAN: "boolean"}
_LONGEST_DECISION = 200
_OUTPUT_TYPES = {Type.TEXT: "string", Type.TRUTH: "boolean", Type.WHOLE: "integer"}
_FUNCTIONS = {
    "<": "lessThan",
    "<=": "lessOrEqual",
    ">": "greaterThan",
    "==": "equal",
    "missing": "isMissing",
}
_LARGEST_INTEGER = 2**31 - 1  # PMML does not say, and JPMML's has 32 bits


def output_fields(program: Program, code: CodeOptions) -> dict[str, str]:
    """The field of each output, by the verifier's name for it. Inputs and outputs share one space of names."""
    names = {output.name: output.title for output in outputs_of(program) if not output.is_void}
    prefix, taken = (
        code.prefix,
        {*(feature.name for feature in program.inputs), *(step.result.name for step in _derived_steps(program))},
    )
    while any(prefix + name in taken for name in names.values()):
        prefix = "model_" + prefix
    return {output: prefix + name for output, name in names.items()}


def generate(program: Program, code: CodeOptions) -> str:
    if isinstance(program.combine, Vote):
        raise RulecError("pmml holds a first-match list or a card, not a vote, whose ties PMML breaks in its own way")
    if program.combine and not program.card:
        raise RulecError(
            "pmml holds a first-match list or a card, not a sum, for which PMML fixes no order of addition"
        )
    for text in (
        *every_text(program),
        program.target.name,
        *(own.name for own in program.lists),
        code.name,
        code.prefix,
    ):
        if found := _NOT_IN_XML.search(text):
            raise RulecError(f"PMML cannot hold the character {found[0]!r} in {text!r}, as XML has no way to write it")
    if any(not feature.name for feature in program.inputs):
        raise RulecError("PMML cannot hold the column name ''")
    if any(feature.kind.is_date for feature in program.inputs):
        raise RulecError("PMML cannot hold dates, as it has no functions for their years, months and days")
    if program.card and not is_whole(program.card, program.lists):
        raise RulecError("PMML cannot hold fractional points, for which it fixes no order of addition")
    if shared := [one.texts for one in (contenders_of(program) if program.card else ()) if isinstance(one.texts, str)]:
        raise RulecError(f"PMML cannot hold the reason {shared[0]!r} in several lists, as it would give it twice")
    if any(len(decision.rules) > _LONGEST_DECISION for decision in program.decisions):
        raise RulecError(f"PMML cannot hold a decision of over {_LONGEST_DECISION} rules, each of which nests deeper")
    root = _Document(program, code).root()
    indent(root)
    text = tostring(root, "unicode").replace("\r", "&#13;")  # a parser would take a bare one for a line's end
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'


class _Document:
    def __init__(self, program: Program, code: CodeOptions) -> None:
        self._program, self._name, self._outputs = program, code.name, output_fields(program, code)
        self._features = {feature.name: feature for feature in program.inputs}
        self._derived = _derived_steps(program)
        self._taken = {"", *self._features, *self._outputs.values(), *(step.result.name for step in self._derived)}
        self._target = _unused("total_points" if program.card else program.target.name or "target", self._taken)
        self._label_type = _label_type(program.target.classes)

    def root(self) -> Element:
        program = self._program
        classes = () if program.card else program.target.classes
        target = _typed("DataField", self._target, self._label_type if classes else "double", bool(classes))
        target.extend(_tag("Value", value=label) for label in classes)
        fields = [*map(_data_field, program.inputs), target]
        transformations = [self._reason_function()] if program.card else []
        for step in self._derived:
            transformations.append(_typed("DerivedField", step.result.name, "double", False))
            transformations[-1].append(self._expression(step.value))
        model = self._scorecard(program.card) if program.card else self._tree()
        stamp = f"Generated by rulec. Do not edit. Rules fingerprint: {fingerprint(program)}"
        return _tag(
            "PMML",
            _tag("Header", _tag("Application", name="rulec"), description=stamp),
            _tag("DataDictionary", *fields, numberOfFields=len(fields)),
            *[_tag("TransformationDictionary", *transformations)] * bool(transformations),
            model,
            xmlns="http://www.dmg.org/PMML-4_4",
            version="4.4",
        )

    def _schema(self) -> Element:
        fields = (_tag("MiningField", name=name) for name in self._features)
        return _tag("MiningSchema", *fields, _tag("MiningField", name=self._target, usageType="target"))

    def _tree(self) -> Element:
        """A node goes to its first child that holds, as a list does. From a RuleSetModel, PMML4S gives no rule id."""
        leaves = (
            _tag("Node", self._predicate(rule), id=rule.id, score=rule.outcome)
            for rule in explicit(self._program, self._program.lists[0]).all_rules
        )
        root = _unused("root", {rule.id for rule in self._program.lists[0].all_rules})
        parts = (self._schema(), self._list_outputs(), _tag("Node", _tag("True"), *leaves, id=root))
        function = "classification" if self._program.target.classes else "regression"
        return _tag("TreeModel", *parts, modelName=self._name, functionName=function, missingValueStrategy="none")

    def _list_outputs(self) -> Element:
        names, rules = self._outputs, self._program.lists[0].all_rules
        output = _tag(
            "Output",
            _output(names["prediction"], self._label_type, feature="predictedValue"),
            _output(names["rule_id"], "string", feature="entityId"),
        )
        if "reason" in names:
            reasons = {rule.id: rule.reason for rule in rules if rule.reason is not None}
            output.append(_output(names["reason"], "string", _lookup(names["rule_id"], reasons)))
        for place in range(len(rules[-1].probabilities or ())):
            shares = {rule.id: rule.probabilities[place] for rule in rules if rule.probabilities}
            output.append(_output(names[f"probability_{place + 1}"], "double", _lookup(names["rule_id"], shares)))
        output.extend(self._decisions())
        return output

    def _reason_function(self) -> Element:
        """PMML adds up losses that share a reason code. So each band has its own, and this function gives its text."""
        texts = {
            f"{number}.{place}": text
            for number, grounds in enumerate(grounds_of(self._program), 1)
            for place, text in enumerate(grounds.texts, 1)
            if text is not None
        }
        function = _typed("DefineFunction", "reasonText", "string", True)
        function.extend([_typed("ParameterField", "code", "string", True), _lookup("code", texts)])
        return function

    def _scorecard(self, card: Card) -> Element:
        every = grounds_of(self._program)
        # Engines order equal losses differently. A small amount, larger for an earlier list, leaves no ties.
        losses = sorted({0, 1, *(loss for grounds in every for loss in grounds.losses)})
        digits = len(str(len(every))) + 2 - math.floor(math.log10(min(high - low for low, high in pairwise(losses))))
        characteristics = _tag("Characteristics")
        for number, grounds in enumerate(every, 1):
            cases, points = explicit(self._program, grounds.cases), points_of(grounds.cases)
            usual = (min if card.rising else max)(points) if cases.average is None else cases.average
            nudge = (number - len(every) if card.rising else len(every) - number) / 10**digits
            attributes = (
                _tag("Attribute", self._predicate(rule), partialScore=earned, reasonCode=f"{number}.{place}")
                for place, (rule, earned) in enumerate(zip(cases.all_rules, points, strict=True), 1)
            )
            characteristics.append(
                _tag("Characteristic", *attributes, name=cases.name, baselineScore=round(usual + nudge, digits + 9))
            )
        return _tag(
            "Scorecard",
            self._schema(),
            _tag("Output", *self._card_scores(), *self._card_reasons(), *self._decisions()),
            characteristics,
            modelName=self._name,
            functionName="regression",
            initialScore=card.base,
            useReasonCodes=True,
            reasonCodeAlgorithm="pointsAbove" if card.rising else "pointsBelow",
            baselineMethod="min" if card.rising else "max",
        )

    def _card_scores(self) -> Iterator[Element]:
        program, names, total = self._program, self._outputs, self._program.combine
        assert isinstance(total, Sum) and program.card
        yield _output(names["points"], "integer", feature="predictedValue")
        points = _tag("FieldRef", field=names["points"])
        score = _apply("/", points, total.divisor) if total.divisor != 1 else _apply("*", points, total.scale)
        yield _output(names["score_1"], "double", _apply("+", score, total.bias[0]) if total.bias else score)
        score = _tag("FieldRef", field=names["score_1"])
        if program.card.flagged is None:
            yield _output(names["prediction"], "double", score)
            return
        other = next(label for label in program.target.classes if label != program.card.flagged)
        labels = (_constant(label, self._label_type) for label in (program.card.flagged, other))
        decision = _apply(
            "if",
            _apply(
                "greaterThan" if program.card.rising else "lessThan", points, _constant(program.card.below, "integer")
            ),
            *labels,
        )
        yield _output(names["prediction"], self._label_type, decision)
        power = _apply("min", _apply("max", _apply("*", -1.0, score), -EXP_LIMIT), EXP_LIMIT)
        yield _output(names["probability_2"], "double", _apply("/", 1.0, _apply("+", 1.0, _apply("exp", power))))
        yield _output(
            names["probability_1"], "double", _apply("-", 1.0, _tag("FieldRef", field=names["probability_2"]))
        )

    def _card_reasons(self) -> Iterator[Element]:
        for rank in range(1, REASONS + 1):
            code = _unused(f"reason_code_{rank}", self._taken)
            yield _output(code, "string", feature="reasonCode", rank=rank, isFinalResult=False)
            yield _output(self._outputs[f"reason_{rank}"], "string", _apply("reasonText", _tag("FieldRef", field=code)))

    def _decisions(self) -> Iterator[Element]:
        fields = {key_of(output): self._outputs.get(output.name, "") for output in outputs_of(self._program)}
        types = {output.name: output.type for output in outputs_of(self._program)}
        for decision in resolved(self._program):
            rules = explicit(self._program, decision).all_rules
            found = _constant(rules[-1].id, "string")
            for rule in rules[-2::-1]:
                holds = _any("and", [self._holds(test, fields.get(test.feature)) for test in rule.tests])
                found = _apply("if", holds, _constant(rule.id, "string"), found)
            name, rule_id, reason = (self._outputs[decision.name + part] for part in ("", "_rule_id", "_reason"))
            data_type = _OUTPUT_TYPES.get(types[decision.name], "double")
            yield _output(rule_id, "string", found)
            yield _output(name, data_type, _lookup(rule_id, {rule.id: rule.outcome for rule in rules}, data_type))
            yield _output(
                reason, "string", _lookup(rule_id, {rule.id: rule.reason for rule in rules if rule.reason is not None})
            )

    def _holds(self, test: Test, output: str | None) -> Element:
        """A test as an expression that is never missing. `output` is its field, if it tests one."""
        if parts := split_codes(test):
            return _any("or", [self._holds(part, output) for part in parts])

        def value() -> Element:
            return _tag("FieldRef", field=output) if output else self._expression(Variable(test.feature, Type.NUMBER))

        if isinstance(test, Missing):
            return _apply("isNotMissing" if test.negated else "isMissing", value())
        if isinstance(test, Range):
            holds = _any("and", [_apply(operator, value(), bound) for operator, bound in _bounds(test)])
        else:
            is_whole_output = output and all(
                isinstance(one, int) and abs(one) <= _LARGEST_INTEGER for one in test.members
            )
            kinds = {str: "string", bool: "boolean", int: "integer" if is_whole_output else "double"}
            members = (_constant(member, kinds.get(type(member), "double")) for member in test.members)
            equalities = [_apply("notEqual" if test.negated else "equal", value(), member) for member in members]
            holds = _any("and" if test.negated else "or", equalities)
        return (
            holds
            if output
            else _apply("if", _apply("isMissing", value()), _constant(test.or_missing, "boolean"), holds)
        )

    def _expression(self, expression: Expression) -> Element:
        """Where a condition is missing, so is the result of PMML's `if`. In a formula, so is the other branch."""
        if isinstance(expression, Constant):
            is_missing = expression.value != expression.value
            return _tag("Constant", missing=True) if is_missing else _constant(expression.value or 0.0, "double")
        if isinstance(expression, Variable):
            feature, value = self._features.get(expression.name), _tag("FieldRef", field=expression.name)
            for low, high in feature.missing_ranges if feature else ():
                sides = (
                    _apply(operator, _tag("FieldRef", field=expression.name), end)
                    for operator, end in (("lessThan", low), ("greaterThan", high))
                )
                value = _apply("if", _apply("or", *sides), value)
            return value
        operator, operands = expression.operator, list(map(self._expression, expression.operands))
        if operator == "negative":
            return _apply("*", -1.0, *operands)
        if operator == "if" and operands[2].get("missing"):
            del operands[2]
        return _apply(_FUNCTIONS.get(operator, operator), *operands)

    def _predicate(self, rule: Rule) -> Element:
        """A test on a missing value is unknown, which decides nothing. That is safe as long as nothing negates it."""
        return _joined("and", [part for test in rule.tests for part in self._conjuncts(test)])

    def _conjuncts(self, test: Test) -> list[Element]:
        if parts := split_codes(test):
            return [_joined("or", [_joined("and", self._conjuncts(part)) for part in parts])]
        feature = self._program.variables[test.feature]
        name, ranges = feature.name, feature.missing_ranges
        within = ([_compare(name, "greaterOrEqual", low), _compare(name, "lessOrEqual", high)] for low, high in ranges)
        outside = ([_compare(name, "lessThan", low), _compare(name, "greaterThan", high)] for low, high in ranges)
        missing = [_tag("SimplePredicate", field=name, operator="isMissing"), *(_joined("and", own) for own in within)]
        present = [_joined("or", own) for own in outside]
        if isinstance(test, Missing):
            return (present or [_is_present(name)]) if test.negated else [_joined("or", missing)]
        holds = _range(test) if isinstance(test, Range) else _members(test, feature.kind)
        return [_joined("or", [_joined("and", holds), *missing])] if test.or_missing else holds + present


def _derived_steps(program: Program) -> list[Let]:
    """The steps of the formulas, which come first in a flow."""
    steps = takewhile(lambda step: isinstance(step, Let), lower(program).steps if program.needed_lets else ())
    return [step for step in steps if isinstance(step, Let)]


def _any(function: str, parts: Sequence[Element]) -> Element:
    """`and` or `or` of any number of parts."""
    if len(parts) > 1:
        return _apply(function, *parts)
    return parts[0] if parts else _constant(function == "and", "boolean")


def _unused(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _label_type(classes: Sequence[Label]) -> str:
    if classes and isinstance(classes[0], str | bool):
        return "string" if isinstance(classes[0], str) else "boolean"
    return "integer" if classes and all(abs(int(label)) <= _LARGEST_INTEGER for label in classes) else "double"


def _data_field(feature: Feature) -> Element:
    """An integer category is continuous, or PMML4S would compare a code with a position among the codes."""
    data_type = _DATA_TYPES[feature.kind]
    field = _typed("DataField", feature.name, data_type, data_type != "double")
    missing = (*feature.missing_members, *["NaN"] * (data_type == "double"))
    field.extend(_tag("Value", value=member, property="missing") for member in missing)
    return field


def _range(test: Range) -> list[Element]:
    return [_compare(test.feature, operator, bound) for operator, bound in _bounds(test)]


def _bounds(test: Range) -> list[tuple[str, float]]:
    sides = (("greater", test.lower), ("less", test.upper))
    return [(side + ("OrEqual" if bound.closed else "Than"), bound.value) for side, bound in sides if bound]


def _members(test: Members, kind: Kind) -> list[Element]:
    """Engines differ on blanks and escapes in an array, so only plain text goes into one."""
    texts = list(map(plain_text, test.members))
    if len(texts) > 1 and kind is not Kind.BOOLEAN and all(map(_PLAIN_MEMBER.fullmatch, texts)):
        array = _tag("Array", n=len(texts), type="string" if kind is Kind.CATEGORY else "real")
        array.text = " ".join(f'"{text}"' if " " in text else text for text in texts)
        return [
            _tag("SimpleSetPredicate", array, field=test.feature, booleanOperator="isNotIn" if test.negated else "isIn")
        ]
    if test.negated:
        return [_compare(test.feature, "notEqual", text) for text in texts] or [_is_present(test.feature)]
    return [_joined("or", [_compare(test.feature, "equal", text) for text in texts])]


def _is_present(name: str) -> Element:
    return _tag("SimplePredicate", field=name, operator="isNotMissing")


def _compare(name: str, operator: str, value: Outcome) -> Element:
    return _tag("SimplePredicate", field=name, operator=operator, value=value)


def _joined(operator: str, parts: Sequence[Element]) -> Element:
    if len(parts) > 1:
        return _tag("CompoundPredicate", *parts, booleanOperator=operator)
    return parts[0] if parts else _tag("True" if operator == "and" else "False")


def _lookup(field: str, values: Mapping[str, Outcome], data_type: str = "") -> Element:
    if not values:
        return _tag("Constant", missing=True)
    rows = (_tag("row", _holding("key", key), _holding("value", value)) for key, value in values.items())
    return _tag(
        "MapValues",
        _tag("FieldColumnPair", field=field, column="key"),
        _tag("InlineTable", *rows),
        outputColumn="value",
        dataType=data_type or ("string" if isinstance(next(iter(values.values())), str) else "double"),
    )


def _output(
    name: str, data_type: str, *expression: Element, feature: str = "transformedValue", **more: Outcome
) -> Element:
    field = _typed("OutputField", name, data_type, data_type in ("string", "boolean"), feature=feature, **more)
    field.extend(expression)
    return field


def _typed(tag: str, name: str, data_type: str, categorical: bool, /, **more: Outcome) -> Element:
    return _tag(tag, name=name, optype="categorical" if categorical else "continuous", dataType=data_type, **more)


def _apply(function: str, *arguments: Element | float) -> Element:
    return _tag(
        "Apply",
        *(own if isinstance(own, Element) else _constant(own, "double") for own in arguments),
        function=function,
    )


def _constant(value: Outcome, data_type: str) -> Element:
    return _holding("Constant", value, dataType=data_type)


def _holding(tag: str, value: Outcome, **attributes: Outcome) -> Element:
    element = _tag(tag, **attributes)
    element.text = plain_text(value)
    return element


def _tag(tag: str, /, *children: Element, **attributes: Outcome) -> Element:
    element = Element(tag, {name: plain_text(value) for name, value in attributes.items()})
    element.extend(children)
    return element

"""The PMML 4.4 target: a TreeModel of one level for a list, and a Scorecard for a card.

The document is built as a tree of elements, so that no text of the user's can become markup.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise, takewhile
from xml.etree.ElementTree import Element, indent, tostring

from rulec.base.names import unused_name
from rulec.language.printer import fingerprint
from rulec.targets.flow import Constant, Expression, Let, Variable, names_in
from rulec.targets.lowering import explicit, lower
from rulec.targets.pmml_elements import (
    COMPARISONS,
    applied_to_all,
    apply,
    comparison,
    constant,
    field_ref,
    is_present,
    joined,
    map_values,
    output_field,
    range_predicates,
    set_predicates,
    tag,
    typed,
)
from rulec.targets.settings import CodeOptions
from rulec.targets.spelling import bounds, every_text, split_codes
from rulec_runtime.cards import REASONS, is_whole, points_of
from rulec_runtime.decisions import key_of, resolved
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Card, Feature, Kind, Label, Missing, Outcome, Program, Range, Rule, Sum, Test, Vote
from rulec_runtime.outputs import outputs_of
from rulec_runtime.reasons import contenders_of, grounds_of
from rulec_runtime.scores import EXP_LIMIT

_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_DATA_TYPES = {Kind.NUMBER: "double", Kind.INTEGER: "double", Kind.CATEGORY: "string", Kind.BOOLEAN: "boolean"}
_LONGEST_DECISION = 200
_FUNCTIONS = {"missing": "isMissing", "abs": "absOrMissing"}
_LARGEST_INTEGER = 2**31 - 1  # PMML does not say, and JPMML's has 32 bits


def output_fields(program: Program, code: CodeOptions) -> dict[str, str]:
    """The field of each output, by the verifier's name for it. Inputs and outputs share one space of names."""
    names = {output.name: output.title for output in outputs_of(program) if not output.is_void}
    prefix = code.prefix
    taken = {*(feature.name for feature in program.inputs), *(step.result.name for step in _derived_steps(program))}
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
    list_names = [rule_list.name for rule_list in program.lists]
    for text in (*every_text(program), program.target.name, *list_names, code.name, code.prefix):
        if found := _NOT_IN_XML.search(text):
            raise RulecError(f"PMML cannot hold the character {found[0]!r} in {text!r}, as XML has no way to write it")
    if any(not feature.name for feature in program.inputs):
        raise RulecError("PMML cannot hold the column name ''")
    if any(feature.kind.is_date for feature in program.inputs):
        raise RulecError("PMML cannot hold dates, as it has no functions for their years, months and days")
    if program.card and not is_whole(program.card, program.lists):
        raise RulecError("PMML cannot hold fractional points, for which it fixes no order of addition")
    if any(len(decision.rules) > _LONGEST_DECISION for decision in program.decisions):
        raise RulecError(f"PMML cannot hold a decision of over {_LONGEST_DECISION} rules, each of which nests deeper")
    root = _Document(program, code).root()
    indent(root)
    text = tostring(root, "unicode").replace("\r", "&#13;")  # a parser would take a bare one for a line's end
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'


class _Document:
    def __init__(self, program: Program, code: CodeOptions) -> None:
        self._program = program
        self._name = code.name
        self._outputs = output_fields(program, code)
        self._shares_reasons = bool(program.card) and any(isinstance(one.texts, str) for one in contenders_of(program))
        self._features = {feature.name: feature for feature in program.inputs}
        self._derived = _derived_steps(program)
        self._taken = {"", *self._features, *self._outputs.values(), *(step.result.name for step in self._derived)}
        self._target = unused_name("total_points" if program.card else program.target.name or "target", self._taken)
        self._label_type = _data_type(program.target.classes)

    def root(self) -> Element:
        program = self._program
        classes = () if program.card else program.target.classes
        target = typed("DataField", self._target, self._label_type if classes else "double", bool(classes))
        target.extend(tag("Value", value=label) for label in classes)
        fields = [*map(_data_field, program.inputs), target]
        transformations = list(self._reason_functions()) if program.card else []
        transformations += [_abs_function()] if self._derived else []
        for step in self._derived:
            transformations.append(typed("DerivedField", step.result.name, "double", False))
            transformations[-1].append(self._expression(step.value))
        model = self._scorecard(program.card) if program.card else self._tree()
        stamp = f"Generated by rulec. Do not edit. Rules fingerprint: {fingerprint(program)}"
        return tag(
            "PMML",
            tag("Header", tag("Application", name="rulec"), description=stamp),
            tag("DataDictionary", *fields, numberOfFields=len(fields)),
            *[tag("TransformationDictionary", *transformations)] * bool(transformations),
            model,
            xmlns="http://www.dmg.org/PMML-4_4",
            version="4.4",
        )

    def _schema(self) -> Element:
        fields = (tag("MiningField", name=name) for name in self._features)
        return tag("MiningSchema", *fields, tag("MiningField", name=self._target, usageType="target"))

    def _tree(self) -> Element:
        """A node goes to its first child that holds, as a list does. From a RuleSetModel, PMML4S gives no rule id."""
        leaves = (
            tag("Node", self._predicate(rule), id=rule.id, score=rule.outcome)
            for rule in explicit(self._program, self._program.lists[0]).all_rules
        )
        root = unused_name("root", {rule.id for rule in self._program.lists[0].all_rules})
        parts = (self._schema(), self._list_outputs(), tag("Node", tag("True"), *leaves, id=root))
        function = "classification" if self._program.target.classes else "regression"
        return tag("TreeModel", *parts, modelName=self._name, functionName=function, missingValueStrategy="none")

    def _list_outputs(self) -> Element:
        names = self._outputs
        rules = self._program.lists[0].all_rules
        output = tag(
            "Output",
            output_field(names["prediction"], self._label_type, feature="predictedValue"),
            output_field(names["rule_id"], "string", feature="entityId"),
        )
        if "reason" in names:
            reasons = {rule.id: rule.reason for rule in rules if rule.reason is not None}
            output.append(output_field(names["reason"], "string", map_values(names["rule_id"], reasons)))
        for place in range(len(rules[-1].probabilities or ())):
            shares = {rule.id: rule.probabilities[place] for rule in rules if rule.probabilities}
            output.append(
                output_field(names[f"probability_{place + 1}"], "double", map_values(names["rule_id"], shares))
            )
        return self._with_decisions(output)

    def _reason_functions(self) -> Iterator[Element]:
        """PMML adds up losses that share a reason code. So each band has its own, and a function gives its text."""
        every = grounds_of(self._program)
        yield _function_of_code(
            "reasonText",
            {
                f"{number}.{place}": text
                for number, grounds in enumerate(every, 1)
                for place, text in enumerate(grounds.texts, 1)
                if text is not None
            },
        )
        if not self._shares_reasons:
            return
        ranked = sorted(
            (loss, -contender_place, f"{at + 1}.{place + 1}")
            for contender_place, contender in enumerate(contenders_of(self._program))
            for at, losses in contender.losses.items()
            for place, loss in enumerate(losses)
            if loss
        )
        yield _function_of_code("reasonWeight", {code: float(weight) for weight, (*_, code) in enumerate(ranked, 1)})
        yield _function_of_code("reasonGroup", {code: 1.0 - place for _, place, code in ranked})

    def _scorecard(self, card: Card) -> Element:
        every = grounds_of(self._program)
        # Engines order equal losses differently. A small amount, larger for an earlier list, leaves no ties.
        losses = sorted({0, 1, *(loss for grounds in every for loss in grounds.losses)})
        digits = len(str(len(every))) + 2 - math.floor(math.log10(min(high - low for low, high in pairwise(losses))))
        characteristics = tag("Characteristics")
        for number, grounds in enumerate(every, 1):
            cases = explicit(self._program, grounds.cases)
            points = points_of(grounds.cases)
            usual = (min if card.rising else max)(points) if cases.average is None else cases.average
            nudge = (number - len(every) if card.rising else len(every) - number) / 10**digits
            attributes = (
                tag("Attribute", self._predicate(rule), partialScore=earned, reasonCode=f"{number}.{place}")
                for place, (rule, earned) in enumerate(zip(cases.all_rules, points, strict=True), 1)
            )
            characteristics.append(
                tag("Characteristic", *attributes, name=cases.name, baselineScore=round(usual + nudge, digits + 9))
            )
        return tag(
            "Scorecard",
            self._schema(),
            self._with_decisions(tag("Output", *self._card_scores(), *self._card_reasons())),
            characteristics,
            modelName=self._name,
            functionName="regression",
            initialScore=card.base,
            useReasonCodes=True,
            reasonCodeAlgorithm="pointsAbove" if card.rising else "pointsBelow",
            baselineMethod="min" if card.rising else "max",
        )

    def _card_scores(self) -> Iterator[Element]:
        program = self._program
        names = self._outputs
        total = program.combine
        assert isinstance(total, Sum) and program.card
        yield output_field(names["points"], "integer", feature="predictedValue")
        points = field_ref(names["points"])
        score = apply("/", points, total.divisor) if total.divisor != 1 else apply("*", points, total.scale)
        yield output_field(names["score_1"], "double", apply("+", score, total.bias[0]) if total.bias else score)
        score = field_ref(names["score_1"])
        if program.card.flagged is None:
            yield output_field(names["prediction"], "double", score)
            return
        other = next(label for label in program.target.classes if label != program.card.flagged)
        labels = (constant(label, self._label_type) for label in (program.card.flagged, other))
        side = "greaterThan" if program.card.rising else "lessThan"
        is_flagged = apply(side, points, constant(program.card.below, "integer"))
        yield output_field(names["prediction"], self._label_type, apply("if", is_flagged, *labels))
        power = apply("min", apply("max", apply("*", -1.0, score), -EXP_LIMIT), EXP_LIMIT)
        yield output_field(names["probability_2"], "double", apply("/", 1.0, apply("+", 1.0, apply("exp", power))))
        yield output_field(names["probability_1"], "double", apply("-", 1.0, field_ref(names["probability_2"])))

    def _card_reasons(self) -> Iterator[Element]:
        count = len(self._program.lists) if self._shares_reasons else REASONS
        codes = [unused_name(f"reason_code_{rank}", self._taken) for rank in range(1, count + 1)]
        for rank, code in enumerate(codes, 1):
            yield output_field(code, "string", feature="reasonCode", rank=rank, isFinalResult=False)
            if not self._shares_reasons:
                yield output_field(self._outputs[f"reason_{rank}"], "string", apply("reasonText", field_ref(code)))
        if self._shares_reasons:
            yield from self._distinct_reasons(codes)

    def _distinct_reasons(self, codes: Sequence[str]) -> Iterator[Element]:
        """Where lists share a text, each reason is the weightiest code of a group that has given none yet."""

        def of(function: str, code: str) -> Element:
            return apply("if", apply("isMissing", field_ref(code)), 0.0, apply(function, field_ref(code)))

        given: list[str] = []
        for rank in range(1, REASONS + 1):
            weight = unused_name(f"reason_weight_{rank}", self._taken)
            group = unused_name(f"reason_group_{rank}", self._taken)
            weights = []
            groups = []
            text = tag("Constant", missing=True)
            for code in reversed(codes):
                is_given = [apply("equal", of("reasonGroup", code), field_ref(earlier)) for earlier in given]
                is_chosen = apply("equal", of("reasonWeight", code), field_ref(weight))
                weights.append(apply("if", applied_to_all("or", is_given), 0.0, of("reasonWeight", code)))
                groups.append(apply("if", is_chosen, of("reasonGroup", code), 0.0))
                text = apply("if", is_chosen, apply("reasonText", field_ref(code)), text)
            yield output_field(weight, "double", apply("max", *weights), isFinalResult=False)
            yield output_field(group, "double", apply("max", *groups), isFinalResult=False)
            yield output_field(self._outputs[f"reason_{rank}"], "string", text)
            given.append(group)

    def _with_decisions(self, outputs: Element) -> Element:
        keys = {self._outputs.get(output.name): key_of(output) for output in outputs_of(self._program)}
        for decision in resolved(self._program):
            fields = {keys.get(field.get("name")): field for field in outputs}
            rules = explicit(self._program, decision).all_rules
            found = constant(rules[-1].id, "string")
            for rule in rules[-2::-1]:
                holds = applied_to_all("and", [self._holds(test, fields.get(test.feature)) for test in rule.tests])
                found = apply("if", holds, constant(rule.id, "string"), found)
            name, rule_id, reason = (self._outputs[decision.name + part] for part in ("", "_rule_id", "_reason"))
            outcomes = {rule.id: rule.outcome for rule in rules}
            data_type = _data_type(list(outcomes.values()))
            reasons = {rule.id: rule.reason for rule in rules if rule.reason is not None}
            outputs.append(output_field(rule_id, "string", found))
            outputs.append(output_field(name, data_type, map_values(rule_id, outcomes, data_type)))
            outputs.append(output_field(reason, "string", map_values(rule_id, reasons)))
        return outputs

    def _holds(self, test: Test, output: Element | None) -> Element:
        """A test as an expression that is never missing. `output` is its field, if it tests one."""
        if parts := split_codes(test):
            return applied_to_all("or", [self._holds(part, output) for part in parts])

        def value() -> Element:
            return self._value(test.feature) if output is None else field_ref(output.attrib["name"])

        if isinstance(test, Missing):
            return apply("isNotMissing" if test.negated else "isMissing", value())
        if isinstance(test, Range):
            holds = applied_to_all("and", [apply(COMPARISONS[sign], value(), bound) for sign, bound in bounds(test)])
        else:
            # To PMML4S, no integer equals a double.
            is_integer = output is not None and output.get("dataType") == "integer"
            members = (_member(member, is_integer) for member in test.members)
            equalities = [apply("notEqual" if test.negated else "equal", value(), member) for member in members]
            holds = applied_to_all("and" if test.negated else "or", equalities)
        if output is not None:
            return holds
        return apply("if", apply("isMissing", value()), constant(test.or_missing, "boolean"), holds)

    def _expression(self, expression: Expression) -> Element:
        """Arithmetic passes a missing value on, but JPMML stops if a comparison or `abs` is given one."""
        if isinstance(expression, Constant):
            is_missing = expression.value != expression.value
            return tag("Constant", missing=True) if is_missing else constant(expression.value or 0.0, "double")
        if isinstance(expression, Variable):
            return self._value(expression.name)
        operator = expression.operator
        operands = list(map(self._expression, expression.operands))
        if operator == "negative":
            return apply("*", -1.0, *operands)
        if operator in COMPARISONS:
            absent = [apply("isMissing", self._value(name)) for name in names_in(expression.operands)]
            holds = apply(COMPARISONS[operator], *operands)
            return apply("if", applied_to_all("or", absent), constant(False, "boolean"), holds)
        if operator == "if" and operands[2].get("missing"):
            del operands[2]
        return apply(_FUNCTIONS.get(operator, operator), *operands)

    def _value(self, name: str) -> Element:
        """A field, which is also missing within its missing ranges."""
        ranges = self._features[name].missing_ranges if name in self._features else ()
        outside = [
            apply("or", apply("lessThan", field_ref(name), low), apply("greaterThan", field_ref(name), high))
            for low, high in ranges
        ]
        if not outside:
            return field_ref(name)
        value = apply("if", applied_to_all("and", outside), field_ref(name))
        return apply("if", apply("isNotMissing", field_ref(name)), value)

    def _predicate(self, rule: Rule) -> Element:
        """A test on a missing value is unknown, which decides nothing. That is safe as long as nothing negates it."""
        return joined("and", [part for test in rule.tests for part in self._conjuncts(test)])

    def _conjuncts(self, test: Test) -> list[Element]:
        if parts := split_codes(test):
            return [joined("or", [joined("and", self._conjuncts(part)) for part in parts])]
        feature = self._program.variables[test.feature]
        name = feature.name
        ranges = feature.missing_ranges
        within = (
            [comparison(name, "greaterOrEqual", low), comparison(name, "lessOrEqual", high)] for low, high in ranges
        )
        outside = ([comparison(name, "lessThan", low), comparison(name, "greaterThan", high)] for low, high in ranges)
        missing = [
            tag("SimplePredicate", field=name, operator="isMissing"),
            *(joined("and", sides) for sides in within),
        ]
        present = [joined("or", sides) for sides in outside]
        if isinstance(test, Missing):
            return (present or [is_present(name)]) if test.negated else [joined("or", missing)]
        holds = range_predicates(test) if isinstance(test, Range) else set_predicates(test, feature.kind)
        return [joined("or", [joined("and", holds), *missing])] if test.or_missing else holds + present


def _function_of_code(name: str, values: Mapping[str, Outcome]) -> Element:
    """For any other reason code, a text is missing and a number is 0."""
    table = map_values("code", values)
    is_number = table.get("dataType") == "double"
    if is_number:
        table.set("defaultValue", "0")
    function = typed("DefineFunction", name, "double" if is_number else "string", not is_number)
    function.extend([typed("ParameterField", "code", "string", True), table])
    return function


def _abs_function() -> Element:
    size = apply("if", apply("isNotMissing", field_ref("x")), apply("abs", field_ref("x")))
    function = typed("DefineFunction", _FUNCTIONS["abs"], "double", False)
    function.extend([typed("ParameterField", "x", "double", False), size])
    return function


def _derived_steps(program: Program) -> list[Let]:
    """The steps of the formulas, which come first in a flow."""
    steps = takewhile(lambda step: isinstance(step, Let), lower(program).steps if program.needed_lets else ())
    return [step for step in steps if isinstance(step, Let)]


def _data_type(values: Sequence[Outcome]) -> str:
    if values and isinstance(values[0], str | bool):
        return "string" if isinstance(values[0], str) else "boolean"
    fits = all(isinstance(value, int) and abs(value) <= _LARGEST_INTEGER for value in values)
    return "integer" if values and fits else "double"


def _member(member: Label | float, of_integers: bool) -> Element:
    if isinstance(member, str | bool):
        return constant(member, _data_type([member]))
    if of_integers and member == int(member) and abs(member) <= _LARGEST_INTEGER:
        return constant(int(member), "integer")
    return constant(member, "double")


def _data_field(feature: Feature) -> Element:
    """An integer category is continuous, or PMML4S would compare a code with a position among the codes."""
    data_type = _DATA_TYPES[feature.kind]
    field = typed("DataField", feature.name, data_type, data_type != "double")
    missing = (*feature.missing_members, *["NaN"] * (data_type == "double"))
    field.extend(tag("Value", value=member, property="missing") for member in missing)
    return field

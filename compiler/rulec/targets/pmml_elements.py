"""The elements of PMML: fields, predicates and expressions."""

import re
from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element

from rulec.targets.spelling import bounds
from rulec_runtime.ir import Kind, Members, Outcome, Range
from rulec_runtime.text import plain_text

COMPARISONS = {"<": "lessThan", "<=": "lessOrEqual", ">": "greaterThan", ">=": "greaterOrEqual", "==": "equal"}
_PLAIN_MEMBER = re.compile(r'[^\s"\\]+( [^\s"\\]+)*')


def applied_to_all(function: str, parts: Sequence[Element]) -> Element:
    """`and` or `or` of any number of parts."""
    if len(parts) > 1:
        return apply(function, *parts)
    return parts[0] if parts else constant(function == "and", "boolean")


def range_predicates(test: Range) -> list[Element]:
    return [comparison(test.feature, COMPARISONS[operator], bound) for operator, bound in bounds(test)]


def set_predicates(test: Members, kind: Kind) -> list[Element]:
    """Engines differ on blanks and escapes in an array, so only plain text goes into one."""
    texts = list(map(plain_text, test.members))
    if len(texts) > 1 and kind is not Kind.BOOLEAN and all(map(_PLAIN_MEMBER.fullmatch, texts)):
        array = tag("Array", n=len(texts), type="string" if kind is Kind.CATEGORY else "real")
        array.text = " ".join(f'"{text}"' if " " in text else text for text in texts)
        return [
            tag("SimpleSetPredicate", array, field=test.feature, booleanOperator="isNotIn" if test.negated else "isIn")
        ]
    if test.negated:
        return [comparison(test.feature, "notEqual", text) for text in texts] or [is_present(test.feature)]
    return [joined("or", [comparison(test.feature, "equal", text) for text in texts])]


def is_present(name: str) -> Element:
    return tag("SimplePredicate", field=name, operator="isNotMissing")


def comparison(name: str, operator: str, value: Outcome) -> Element:
    return tag("SimplePredicate", field=name, operator=operator, value=value)


def joined(operator: str, parts: Sequence[Element]) -> Element:
    if len(parts) > 1:
        return tag("CompoundPredicate", *parts, booleanOperator=operator)
    return parts[0] if parts else tag("True" if operator == "and" else "False")


def map_values(field: str, values: Mapping[str, Outcome], data_type: str = "") -> Element:
    if not values:
        return tag("Constant", missing=True)
    rows = (tag("row", holding("key", key), holding("value", value)) for key, value in values.items())
    return tag(
        "MapValues",
        tag("FieldColumnPair", field=field, column="key"),
        tag("InlineTable", *rows),
        outputColumn="value",
        dataType=data_type or ("string" if isinstance(next(iter(values.values())), str) else "double"),
    )


def output_field(
    name: str, data_type: str, *expression: Element, feature: str = "transformedValue", **more: Outcome
) -> Element:
    field = typed("OutputField", name, data_type, data_type in ("string", "boolean"), feature=feature, **more)
    field.extend(expression)
    return field


def typed(kind: str, name: str, data_type: str, categorical: bool, /, **more: Outcome) -> Element:
    return tag(kind, name=name, optype="categorical" if categorical else "continuous", dataType=data_type, **more)


def apply(function: str, *arguments: Element | float) -> Element:
    return tag(
        "Apply",
        *(argument if isinstance(argument, Element) else constant(argument, "double") for argument in arguments),
        function=function,
    )


def field_ref(name: str) -> Element:
    return tag("FieldRef", field=name)


def constant(value: Outcome, data_type: str) -> Element:
    return holding("Constant", value, dataType=data_type)


def holding(kind: str, value: Outcome, **attributes: Outcome) -> Element:
    element = tag(kind, **attributes)
    element.text = plain_text(value)
    return element


def tag(kind: str, /, *children: Element, **attributes: Outcome) -> Element:
    element = Element(kind, {name: plain_text(value) for name, value in attributes.items()})
    element.extend(children)
    return element

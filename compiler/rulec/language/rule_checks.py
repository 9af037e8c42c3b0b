"""What makes names, texts and tests valid, in any list."""

import math
import re
from collections.abc import Iterable, Iterator

from rulec.language.formula_checks import unknown_name
from rulec.language.limits import MAX_INTEGER, MAX_TEXT
from rulec.language.problems import Finding
from rulec_runtime.ir import Feature, Kind, Members, Outcome, Range, Test
from rulec_runtime.text import name_text, value_text

_SURROGATE = re.compile("[\ud800-\udfff]")
MEMBER_TYPE = {Kind.CATEGORY: str, Kind.INTEGER: int, Kind.BOOLEAN: bool}
TYPE_WORDS = {str: "text in double quotes", int: "whole numbers", bool: "true or false"}


def repeated(subjects: Iterable[object], names: Iterable[str], what: str) -> Iterator[Finding]:
    seen = set()
    for subject, name in zip(subjects, names, strict=True):
        if name in seen:
            yield Finding(f"duplicate {what} {name_text(name)}", subject)
        seen.add(name)


def check_texts(subject: object, values: Iterable[object]) -> Iterator[Finding]:
    for value in values:
        if isinstance(value, str) and len(value) > MAX_TEXT:
            yield Finding(f"this text has {len(value):,} characters; the limit is {MAX_TEXT:,}", subject)
        elif isinstance(value, str) and _SURROGATE.search(value):
            yield Finding("this text holds half of a surrogate pair, which is not a character", subject)


def check_members(subject: object, feature: Feature, members: tuple[object, ...]) -> Iterator[Finding]:
    name, wanted = name_text(feature.name), MEMBER_TYPE[feature.kind]
    if any(type(member) is not wanted for member in members):
        yield Finding(f"{name} is declared {feature.kind}, so its values are {TYPE_WORDS[wanted]}", subject)
    elif any(isinstance(member, int) and abs(member) > MAX_INTEGER for member in members):
        yield Finding("integers beyond 2^53 are not exact in every target; use a text category", subject)
    yield from check_texts(subject, members)


def check_test(test: Test, features: dict[str, Feature]) -> Iterator[Finding]:
    feature = features.get(test.feature)
    if feature is None:
        yield Finding(unknown_name(test.feature, features), test)
    elif feature.kind.is_date:
        name = name_text(feature.name)
        yield Finding(f"{name} is a date; test a number that a let makes of it, such as years({name}, ...)", test)
    elif isinstance(test, Range):
        if feature.kind is not Kind.NUMBER:
            yield Finding(f"{name_text(feature.name)} is declared {feature.kind}; test it with 'in' and a set", test)
        elif not all(math.isfinite(bound.value) for bound in (test.lower, test.upper) if bound):
            yield Finding("a threshold must be a finite number", test)
        elif test.or_codes:
            yield from _check_listed_codes(test, feature, test.or_codes)
    elif isinstance(test, Members):
        if feature.special:
            yield from _check_listed_codes(test, feature, test.members)
        elif feature.kind is Kind.NUMBER:
            name = name_text(feature.name)
            value = value_text(next((one for one in test.members if type(one) in (int, float)), 1))
            advice = f"For one value, write {value} <= {name} <= {value}, or declare it a code with: special {value}"
            yield Finding(f"{name} is declared number; test it with <, <=, > or >=. {advice}", test)
        else:
            yield from check_members(test, feature, test.members)


def _check_listed_codes(test: Test, feature: Feature, listed: tuple[Outcome, ...]) -> Iterator[Finding]:
    if stray := [code for code in listed if type(code) is not float or code not in feature.codes]:
        yield Finding(f"{value_text(stray[0])} is not declared as a special code of {name_text(feature.name)}", test)

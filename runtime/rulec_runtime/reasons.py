"""The reasons that a card or an additive model gives a row: the parts on which the row lost the most.

A list's loss is counted from its average, or from its best band in a card that states no averages. A term's loss is
counted from its centre. Of equal losses, that of the earlier part comes first.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rulec_runtime.cards import band_words, losses_of, remainder, test_words
from rulec_runtime.elements import (
    Feature,
    Kind,
    Members,
    Missing,
    Range,
    Rule,
    RuleList,
    Structure,
    Sum,
    Term,
    Test,
    once_per_program,
)
from rulec_runtime.text import number_text
from rulec_runtime.values import holds

_MOST_NAMED_MEMBERS = 6  # of a band, each of which gets a reason of its own


@dataclass(frozen=True)
class Grounds:
    """A list, split until one text is true of all the rows of each rule. It is None where nothing is lost."""

    cases: RuleList
    losses: tuple[float, ...]
    texts: tuple[str | None, ...]


@dataclass(frozen=True)
class Contender:
    """What can become one of a row's reasons: a list's own text, or one that several lists share.

    Its loss is the largest that its lists give. `losses` has those of each list's cases, by the list's position.
    """

    losses: dict[int, tuple[float, ...]]
    texts: tuple[str | None, ...] | str


def against(program: Structure) -> int:
    """1 if what raises the total counts against a row, -1 if what lowers it does, and 0 if there are no reasons."""
    if program.card:
        return 1 if program.card.rising else -1
    total = program.combine
    return (total.reasons if total.scale / total.divisor > 0 else -total.reasons) if isinstance(total, Sum) else 0


def counts_from_average(program: Structure) -> bool:
    """Then no text is given twice, and the wording is that of the row's own values."""
    return not program.card or program.lists[0].average is not None


@once_per_program
def grounds_of(program: Structure) -> list[Grounds]:
    from_average = counts_from_average(program)
    lists = (replace(one, average=one.average or 0.0) if from_average else one for one in program.lists)
    return [
        _grounds(rule_list, losses_of(averaged, against(program) > 0), program, from_average)
        for rule_list, averaged in zip(program.lists, lists, strict=True)
    ]


@once_per_program
def contenders_of(program: Structure) -> list[Contender]:
    """In the order that settles ties. A shared text comes right after the first list that can give it."""
    every = grounds_of(program)
    lists_giving = Counter(text for grounds in every for text in set(grounds.texts) - {None})
    shared = {text for text, count in lists_giving.items() if count > 1 and counts_from_average(program)}
    contenders, placed = [], set()
    for position, grounds in enumerate(every):
        texts = tuple(None if text in shared else text for text in grounds.texts)
        if any(text is not None for text in texts):
            contenders.append(Contender({position: _losses_for(grounds, set(texts))}, texts))
        for text in grounds.texts:
            if text in shared and text is not None and text not in placed:
                placed.add(text)
                losses = {at: _losses_for(other, {text}) for at, other in enumerate(every) if text in other.texts}
                contenders.append(Contender(losses, text))
    return contenders


def term_texts(term: Term, direction: int) -> tuple[str, str]:
    """A term's reason for a value that is there, and for one that is not."""
    high_or_low = "high" if direction * term.slopes[0] > 0 else "low"
    return term.reason or f"{term.feature} is {high_or_low}", f"{term.feature} is not given"


def _losses_for(grounds: Grounds, texts: set[str | None]) -> tuple[float, ...]:
    nothing = grounds.losses[0] * 0
    return tuple(loss if text in texts else nothing for loss, text in zip(grounds.losses, grounds.texts, strict=True))


def _grounds(rule_list: RuleList, losses: Sequence[float], program: Structure, from_average: bool) -> Grounds:
    if not rule_list.rules:  # it treats every row alike, so it is a reason against none
        return Grounds(rule_list, (losses[0] * 0,), (None,))
    rules = rule_list.all_rules
    names = {test.feature for rule in rules for test in rule.tests}
    feature = program.variables[names.pop()] if len(names) == 1 else None
    texts = [
        None if not loss else rule.reason or _words(rules, place, feature, from_average)
        for place, (rule, loss) in enumerate(zip(rules, losses, strict=True))
    ]
    # Rows of which their band's text is not true, or says less than their own, are set apart.
    apart: list[tuple[int, int, tuple[Test, ...], str]] = []
    for value, test, text in _named_values(feature, rules, from_average) if feature else ():
        assert feature
        place = next(at for at, rule in enumerate(rules) if all(holds(one, value, feature.codes) for one in rule.tests))
        stated = rules[place].reason
        if not losses[place] or text == texts[place]:
            continue
        if rules[place].tests == (test,) or (value is None and isinstance(_left(rules, place), Missing)):
            if not stated and (from_average or feature.special):  # the band holds no other value
                texts[place] = text
        elif _needs_own_words(feature, rules, place, value, from_average):
            apart.append((0, place, (test,), text))
    for place, rule in enumerate(rules) if from_average and not feature else ():
        for test in rule.tests if losses[place] else ():
            if not isinstance(test, Missing) and test.or_missing:
                tests = tuple(Missing(test.feature) if one is test else one for one in rule.tests)
                apart.append((place, place, tests, test_words(Missing(test.feature))))
    if not apart:
        return Grounds(rule_list, tuple(losses), tuple(texts))
    # Each case goes before some rule, and takes the outcome of its own.
    cases = [
        (before, 0, Rule(rules[at].id, tests, rules[at].outcome), losses[at], text) for before, at, tests, text in apart
    ]
    ordered = sorted(
        [*cases, *((at, 1, rule, losses[at], texts[at]) for at, rule in enumerate(rules))], key=lambda case: case[:2]
    )
    _, _, split_rules, split_losses, split_texts = zip(*ordered, strict=True)
    return Grounds(replace(rule_list, rules=split_rules[:-1]), split_losses, split_texts)


def _named_values(feature: Feature, rules: Sequence[Rule], with_members: bool) -> Iterator[tuple[Any, Test, str]]:
    """Each value that has words of its own, the test for it, and those words."""
    name = feature.name
    yield None, Missing(name), test_words(Missing(name))
    for code in feature.special:
        words = code.reason or f"{name} has the code {number_text(code.value)}"
        yield code.value, Members(name, (code.value,)), words  # type: ignore[arg-type]
    if with_members and feature.kind is not Kind.NUMBER:
        sets = [test.members for rule in rules for test in rule.tests if isinstance(test, Members)]
        sets.append(tuple(member for member in feature.order if not any(member in members for members in sets)))
        few = [member for members in sets if len(members) <= _MOST_NAMED_MEMBERS for member in members]
        for member in (False, True) if feature.kind is Kind.BOOLEAN else dict.fromkeys(few):
            if member not in feature.missing_members:
                yield member, Members(name, (member,)), test_words(Members(name, (member,)))


def _needs_own_words(feature: Feature, rules: Sequence[Rule], place: int, value: Any, from_average: bool) -> bool:
    """A band's own reason speaks of its categories, but hardly of a missing value or a code that it also holds."""
    if value is not None:
        return feature.kind is Kind.NUMBER or not rules[place].reason
    return from_average or (not rules[place].reason and bool(feature.special or _reads_as_present(rules, place)))


def _reads_as_present(rules: Sequence[Rule], place: int) -> bool:
    """The words "none of a, b, or missing" seem to deny that a value is missing."""
    left = _left(rules, place)
    return isinstance(left, Members) and left.negated and bool(left.members)


def _left(rules: Sequence[Rule], place: int) -> Test | None:
    """In a list on one column, the values of a band that the earlier bands leave, other than special codes."""
    if any(len(rule.tests) > 1 for rule in rules[: place + 1]):
        return None
    has_ranges = any(isinstance(test, Range) for rule in rules for test in rule.tests)
    taken = [rule.tests[0] for rule in rules[:place] if not (has_ranges and isinstance(rule.tests[0], Members))]
    own = next((test for test in rules[place].tests if not (has_ranges and isinstance(test, Members))), None)
    if rules[place].tests and own is None:
        return None
    return remainder(taken, own) if taken else own


def _words(rules: Sequence[Rule], place: int, feature: Feature | None, from_average: bool) -> str:
    if not from_average and not (feature and feature.special):
        return band_words(rules[place], rules[:place])
    if feature:
        left = _left(rules, place)
        if isinstance(left, Range):
            return test_words(replace(left, or_missing=False, or_codes=()))
        if isinstance(left, Missing):
            return test_words(left)
        if isinstance(left, Members) and _is_one_value(left) and feature.kind is not Kind.NUMBER:
            return test_words(replace(left, or_missing=False))
        return f"{feature.name} is in a less favourable {'range' if feature.kind is Kind.NUMBER else 'category'}"
    tests = rules[place].tests
    if tests and all(map(_is_said_plainly, tests)):
        return " and ".join(map(test_words, tests))
    *others, last = dict.fromkeys(test.feature for rule in ([rules[place]] if tests else rules) for test in rule.tests)
    return f"{', '.join(others)} and {last} together are less favourable" if others else f"{last} is less favourable"


def _is_one_value(test: Members) -> bool:
    return len(test.members) == 1 and not test.negated and not isinstance(test.members[0], float)


def _is_said_plainly(test: Test) -> bool:
    if isinstance(test, Missing):
        return True
    return not test.or_missing and (not test.or_codes if isinstance(test, Range) else _is_one_value(test))

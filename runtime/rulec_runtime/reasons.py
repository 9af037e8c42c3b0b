"""The reasons that a card or an additive model gives a row: the parts on which the row lost the most.

A list's loss is counted from its average, or from its best band in a card that states no averages. A term's loss is
counted from its centre. Of equal losses, that of the earlier part comes first.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from rulec_runtime.cards import band_words, losses_of, remainder, test_words
from rulec_runtime.elements import (
    Feature,
    Kind,
    Label,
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
_NEW_CATEGORY = object()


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


class _Case(NamedTuple):
    rule: Rule
    loss: float
    text: str | None

    def narrowed(self, tests: tuple[Test, ...], text: str) -> "_Case":
        """Some of its rows, with words of their own."""
        return _Case(Rule(self.rule.id, tests, self.rule.outcome), self.loss, text)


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
        _grounds(rule_list, losses_of(averaged, against(program) > 0), program)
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


def shared_codes(program: Structure, rule_list: RuleList) -> list[list[tuple[float, str | None]]]:
    """For each band of a list on one column, the codes of which its line is silent, each with the reason it gets."""
    rules = rule_list.all_rules
    grounds = grounds_of(program)[program.lists.index(rule_list)]
    features = _features(program, rules)
    found: list[list[tuple[float, str | None]]] = [[] for _ in rules]
    for code in features[0].special if len(features) == 1 else ():
        band = rules[place := _place_of(code.value, features[0], rules)]
        reason = grounds.texts[_place_of(code.value, features[0], grounds.cases.all_rules)]
        is_told_otherwise = reason not in (None, band.reason) and (band.reason or code.reason)
        if is_told_otherwise or not band.tests:
            found[place].append((code.value, reason))
    return found


def _losses_for(grounds: Grounds, texts: set[str | None]) -> tuple[float, ...]:
    nothing = grounds.losses[0] * 0
    return tuple(loss if text in texts else nothing for loss, text in zip(grounds.losses, grounds.texts, strict=True))


def _grounds(rule_list: RuleList, losses: Sequence[float], program: Structure) -> Grounds:
    if not rule_list.rules:  # it treats every row alike, so it is a reason against none
        return Grounds(rule_list, (losses[0] * 0,), (None,))
    rules = rule_list.all_rules
    features = _features(program, rules)
    feature = features[0] if len(features) == 1 else None
    cases = [
        _Case(rule, loss, (rule.reason or _words(rules, place, feature, program)) if loss else None)
        for place, (rule, loss) in enumerate(zip(rules, losses, strict=True))
    ]
    if feature:
        cases = _split_column(cases, feature, program)
    elif counts_from_average(program):
        cases = [part for case in cases for part in _split_rule(case, features, program)]
    split, split_losses, texts = zip(*cases, strict=True)
    return Grounds(replace(rule_list, rules=split[:-1]), split_losses, texts)


def _features(program: Structure, rules: Sequence[Rule]) -> list[Feature]:
    return [program.variables[name] for name in dict.fromkeys(test.feature for rule in rules for test in rule.tests)]


def _place_of(value: Any, feature: Feature, rules: Sequence[Rule]) -> int:
    return next(at for at, rule in enumerate(rules) if all(holds(test, value, feature.codes) for test in rule.tests))


def _split_column(bands: Sequence[_Case], feature: Feature, program: Structure) -> list[_Case]:
    """The values of which their band's text is not true, or says less than their own, go before the bands."""
    from_average = counts_from_average(program)
    rules = [band.rule for band in bands]
    bands = list(bands)
    apart = []
    for value, test, text in (*_odd_values(feature, program), *_named_categories(feature, rules, program)):
        place = _place_of(value, feature, rules)
        band = bands[place]
        if not band.loss or text == band.text:
            continue
        if band.rule.tests == (test,) or (value is None and isinstance(_left(rules, place), Missing)):
            if not band.rule.reason and (from_average or feature.special):  # the band holds no other value
                bands[place] = band._replace(text=text)
        elif _needs_own_words(value, feature, rules, place, program):
            apart.append(band.narrowed((test,), text))
    return [*apart, *bands]


def _split_rule(case: _Case, features: Sequence[Feature], program: Structure) -> Iterator[_Case]:
    """In a list on several columns, a rule's text speaks of amounts and known categories. Other values go before it."""
    tests = case.rule.tests
    for feature in features if case.loss else ():
        passed = [test for test in tests if test.feature == feature.name and not isinstance(test, Missing)]
        is_worded_default = program.card and case.rule.reason and not tests
        for value, narrower, text in _odd_values(feature, program) if passed or is_worded_default else ():
            if narrower not in passed and all(holds(test, value, feature.codes) for test in passed):
                others = (test for test in tests if test not in passed)
                yield case.narrowed((narrower, *others), text)
    yield case


def _odd_values(feature: Feature, program: Structure) -> Iterator[tuple[Any, Test, str]]:
    """A missing value, each code and a new category: one such value, the test for it, and its words."""
    name = feature.name
    yield None, Missing(name), test_words(Missing(name))
    for code in feature.special:
        words = code.reason or f"{name} has the code {number_text(code.value)}"
        yield code.value, Members(name, (code.value,)), words  # type: ignore[arg-type]
    if known := _known_categories(feature, program):
        yield _NEW_CATEGORY, Members(name, known, negated=True), f"{name} is not a known category"


def _known_categories(feature: Feature, program: Structure) -> tuple[Label, ...]:
    """Nothing, unless a card says which there are: by its order, or as those that were seen."""
    if not (program.card and counts_from_average(program)):
        return ()
    listed = [*feature.order, *(one for seen in program.seen if seen.feature == feature.name for one in seen.members)]
    named = (member for members in _sets(feature, program.rules) for member in members)
    return tuple(dict.fromkeys((*listed, *named))) if listed else ()


def _sets(feature: Feature, rules: Sequence[Rule]) -> list[tuple[Label, ...]]:
    tests = (test for rule in rules for test in rule.tests if test.feature == feature.name)
    return [test.members for test in tests if isinstance(test, Members)]


def _named_categories(feature: Feature, rules: Sequence[Rule], program: Structure) -> Iterator[tuple[Any, Test, str]]:
    """As `_odd_values`, for the categories that are in a band of few."""
    if feature.kind is Kind.NUMBER or not counts_from_average(program):
        return
    sets = _sets(feature, rules)
    known = _known_categories(feature, program) or feature.order
    sets.append(tuple(member for member in known if not any(member in members for members in sets)))
    few = [member for members in sets if len(members) <= _MOST_NAMED_MEMBERS for member in members]
    for member in (False, True) if feature.kind is Kind.BOOLEAN else dict.fromkeys(few):
        if member not in feature.missing_members:
            test = Members(feature.name, (member,))
            yield member, test, test_words(test)


def _needs_own_words(value: Any, feature: Feature, rules: Sequence[Rule], place: int, program: Structure) -> bool:
    """A band's own reason speaks of its amounts or known categories, but hardly of another value that it also holds."""
    rule = rules[place]
    if value is None:
        return counts_from_average(program) or (
            not rule.reason and bool(feature.special or _reads_as_present(rules, place))
        )
    if value is _NEW_CATEGORY:
        known = _known_categories(feature, program)
        return bool(rule.reason) and any(_place_of(member, feature, rules) == place for member in known)
    if feature.kind is Kind.NUMBER:
        is_of_codes = any(isinstance(test, Members) and not test.negated for test in rule.tests)
        return not (rule.reason and is_of_codes) or bool(feature.special[feature.codes.index(value)].reason)
    return not rule.reason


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
    passed = next((test for test in rules[place].tests if not (has_ranges and isinstance(test, Members))), None)
    if rules[place].tests and passed is None:
        return None
    return remainder(taken, passed) if taken else passed


def _words(rules: Sequence[Rule], place: int, feature: Feature | None, program: Structure) -> str:
    """A band in words, once the values that have their own are set apart."""
    if not counts_from_average(program) and not (feature and feature.special):
        return band_words(rules[place], rules[:place])
    if feature:
        left = _left(rules, place)
        if left and _is_said_plainly(left):
            return _plain_words(left)
        return f"{feature.name} is in a less favourable {'range' if feature.kind is Kind.NUMBER else 'category'}"
    tests = rules[place].tests
    if tests and all(map(_is_said_plainly, tests)):
        return " and ".join(map(_plain_words, tests))
    *others, last = (feature.name for feature in _features(program, [rules[place]] if tests else rules))
    return f"{', '.join(others)} and {last} together are less favourable" if others else f"{last} is less favourable"


def _is_said_plainly(test: Test) -> bool:
    """Words for a set of several categories would list other people's values."""
    if not isinstance(test, Members):
        return True
    return len(test.members) == 1 and not test.negated and not isinstance(test.members[0], float)


def _plain_words(test: Test) -> str:
    if isinstance(test, Range):
        test = replace(test, or_codes=())
    return test_words(test if isinstance(test, Missing) else replace(test, or_missing=False))

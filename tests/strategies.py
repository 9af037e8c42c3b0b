"""Hypothesis strategies for valid programs, and for rows on their edges."""

import math
import sys

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from rulec_runtime.cards import card_sum
from rulec_runtime.ir import (
    Bound,
    Card,
    Feature,
    Kind,
    Link,
    Members,
    Missing,
    Program,
    Range,
    Rule,
    RuleList,
    Sum,
    Target,
    Vote,
)

AWKWARD_TEXTS = [
    *(
        "a",
        "A",
        "a ",
        " a",
        "",
        "é",
        "e\u0301",
        "É",
        "e",
        "😀",
        "😁",
        "NA",
        "NULL",
        "None",
        "1",
        "1.0",
        "100000",
        "ß",
        "ss",
    ),
    *(
        "it's",
        '"',
        "`",
        "\\",
        "\\n",
        "C:\\users",
        "\\u000a",
        "${x}",
        "%",
        "%s",
        "?",
        "*/",
        "/*",
        "--",
        "#",
        "{{x}}",
        "{%",
    ),
    *(
        "two\nlines",
        "cr\r\nlf",
        "tab\t",
        "select",
        "class",
        "if",
        "true",
        "ﬁ",
        "fi",
        "µ",
        "__debug__",
        "a.b",
        "x|y",
        ";",
    ),
    *("prediction", "rule_id", "t", "list", "row", "\u2028", "=1+1", "# coding: utf-7"),
]
AWKWARD_NUMBERS = [
    *(0.0, -0.0, 1.0, -1.0, 0.1, 2.45, 56.175732, 128.338082, -0.9609429904471669, 3e9, 2.0**53, 1e22, 1e23, 1e-7),
    *(5e-324, -5e-324, 2.2250738585072014e-308, 1e-300, 1e300, sys.float_info.max, -sys.float_info.max),
]

plain_names = st.sampled_from(["age", "income", "x", "y", "colour", "monthly income"])
plain_texts = st.sampled_from(["red", "green", "blue", "Red", "red "])
any_texts = st.sampled_from(AWKWARD_TEXTS) | st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=6)
any_numbers = st.sampled_from(AWKWARD_NUMBERS) | st.floats(allow_nan=False, allow_infinity=False)
few_numbers = st.sampled_from([0.0, 1.0, math.nextafter(1.0, 2.0), 2.5, 7.0])
integers = st.sampled_from([0, 1, 2, -1, 7, 100000, 2**31, 2**53, -(2**53)])
addends = st.sampled_from([0.0, 0.5, -0.5, 0.1, 0.2, 1.0, 2.0**-24, 1e-40, 3e7, -800.0]) | st.integers(
    -(10**9), 10**9
).map(lambda digits: digits / 3e8)


def members_of(kind, texts):
    return {Kind.CATEGORY: texts, Kind.INTEGER: integers, Kind.BOOLEAN: st.booleans()}[kind]


@st.composite
def features(draw, name, texts, numbers):
    kind = draw(st.sampled_from([Kind.NUMBER, Kind.NUMBER, Kind.CATEGORY, Kind.CATEGORY, Kind.INTEGER, Kind.BOOLEAN]))
    if draw(st.integers(0, 5)) < 5:
        return Feature(name, kind)
    if kind is Kind.NUMBER:
        return Feature(name, kind, missing_ranges=(tuple(sorted([draw(numbers) + 0.0, draw(numbers) + 0.0])),))
    return Feature(name, kind, missing_members=(draw(members_of(kind, texts)),))


def checks_on(feature, texts, numbers):
    missing = st.builds(Missing, st.just(feature.name), st.booleans())
    if feature.kind is Kind.NUMBER:
        bounds = st.builds(Bound, numbers, st.booleans())
        sides = st.tuples(bounds, st.none()) | st.tuples(st.none(), bounds) | st.tuples(bounds, bounds)
        usual = st.builds(lambda pair, flag: Range(feature.name, *pair, flag), sides, st.booleans())
    else:
        members = st.lists(members_of(feature.kind, texts), max_size=4, unique=True).map(tuple)
        usual = st.builds(Members, st.just(feature.name), members, st.booleans(), st.booleans())
    return st.integers(0, 5).flatmap(lambda chance: missing if chance == 5 else usual)


@st.composite
def programs(draw, shape="list", names=plain_names, texts=plain_texts, numbers=any_numbers, most_features=4):
    """`shape` is "list", "vote", "sum" or "card"."""
    chosen = draw(st.lists(names, min_size=1, max_size=most_features, unique=True))
    declared = tuple(draw(features(name, texts, numbers)) for name in chosen)
    test = st.one_of([checks_on(feature, texts, numbers) for feature in declared])
    labels = draw(st.sampled_from([texts, integers, st.booleans()]))
    is_regression = shape != "vote" and draw(st.integers(0, 3)) == 3
    classes = () if is_regression else tuple(draw(st.lists(labels, min_size=2, max_size=3, unique=True)))
    target = Target(draw(names), classes)
    if shape == "card":
        return draw(cards(declared, Target(target.name, classes[:2]), test, texts))
    if shape == "sum":
        total = draw(sums(classes))
        return Program(
            declared, target, tuple(draw(trees(f"t{n}", test, total)) for n in range(draw(st.integers(1, 4)))), total
        )

    with_shares = shape == "list" and classes and draw(st.booleans())
    ids = draw(
        st.lists(
            texts | st.integers(1, 99).map("r{}".format),
            min_size=draw(st.sampled_from([3, 4, 1])),
            max_size=6,
            unique=True,
        )
    )
    rules = [
        Rule(
            rule_id,
            () if rule_id == ids[-1] else tuple(draw(st.lists(test, min_size=1, max_size=3))),
            draw(st.sampled_from(classes) if classes else numbers),
            draw(st.none() | texts),
            draw(st.none() | st.integers(0, 1000)),
            draw(shares(len(classes))) if with_shares else None,
        )
        for rule_id in ids
    ]
    combine = Vote(tuple(draw(st.permutations(classes)))) if shape == "vote" else None
    return Program(declared, target, (RuleList(draw(names), tuple(rules[:-1]), rules[-1]),), combine)


@st.composite
def cards(draw, declared, target, test, texts):
    """Few distinct points, so that lists tie and totals meet the cut-off."""
    points, base = st.sampled_from([0, 0, 5, -5, 10, -35]), draw(st.integers(-50, 650))
    if target.classes:
        scale = draw(st.sampled_from([(50.0, 600.0, 20.0), (1.0, 0.0, 7.5)]))
        card = Card(base, draw(st.sampled_from(target.classes)), base + draw(points), *scale)
    else:
        card = Card(base, unit=draw(st.sampled_from([1.0, 0.1, 0.3, 500.0])))
    lists = []
    for number in range(draw(st.integers(1, 6))):
        conditions = [*draw(st.lists(st.lists(test, min_size=1, max_size=2), min_size=1, max_size=3)), ()]
        rules = [
            Rule(f"r{place}", tuple(tests), (float(draw(points)),), draw(st.none() | texts))
            for place, tests in enumerate(conditions)
        ]
        lists.append(RuleList(f"t{number}", tuple(rules[:-1]), rules[-1]))
    return Program(declared, target, tuple(lists), card_sum(card, target), card=card)


def shares(count):
    return st.lists(st.integers(1, 99), min_size=count, max_size=count).map(
        lambda parts: tuple(p / sum(parts) for p in parts)
    )


@st.composite
def sums(draw, classes):
    cutoff = Bound(draw(addends), draw(st.booleans())) if len(classes) == 2 and draw(st.booleans()) else None
    links = [Link.LOGISTIC, Link.IDENTITY]
    links += (
        [Link.EXP, Link.SQUARE] if not classes else [Link.NONE] if cutoff else [Link.NONE, Link.SOFTMAX, Link.SOFTMAX]
    )
    link = draw(st.sampled_from(links))
    numbers = st.tuples(*[addends] * (1 if cutoff or not classes else len(classes)))
    return Sum(
        start=draw(numbers),
        float32=draw(st.booleans()),
        divisor=draw(st.sampled_from([1.0, 3.0, 100.0])),
        scale=draw(st.sampled_from([1.0, 0.7, -2.0])),
        bias=draw(st.just(()) | numbers),
        link=link,
        slope=draw(st.sampled_from([1.0, 2.0])) if link is Link.LOGISTIC else 1.0,
        cutoff=cutoff,
        calibration=draw(st.sampled_from([(), (6.5, -3.25), (0.1, 2.0)])) if cutoff and link is Link.LOGISTIC else (),
    )


@st.composite
def trees(draw, name, test, total):
    """A list whose rules often share leading tests, as those of an imported tree do."""

    def paths(depth):
        if depth == 3 or (depth and draw(st.booleans())):
            return [()]
        lead = draw(test)
        return [(lead, *path) for path in paths(depth + 1)] + paths(depth + 1)

    conditions = paths(0)
    if draw(st.booleans()):
        del conditions[draw(st.integers(0, len(conditions) - 2))]
    slot = draw(st.none() | st.integers(0, len(total.start) - 1))
    outcome = st.tuples(*[addends] * (len(total.start) if slot is None else 1))
    rules = [Rule(f"r{number}", tests, draw(outcome)) for number, tests in enumerate(conditions)]
    return RuleList(name, tuple(rules[:-1]), rules[-1], slot)


def edge_values(feature, *programs):
    """Missing, each threshold and the doubles beside it, each category, and an unseen one.

    Every combination of test results that some value gives, one of these gives too.
    """
    tests = [
        test for program in programs for rule in program.rules for test in rule.tests if test.feature == feature.name
    ]
    declared = [own for program in programs for own in program.features if own.name == feature.name]
    if feature.kind is Kind.BOOLEAN:
        return [None, False, True]
    if feature.kind is Kind.NUMBER:
        points = {0.0, *(end for own in declared for span in own.missing_ranges for end in span)}
        points |= {
            bound.value for test in tests if isinstance(test, Range) for bound in (test.lower, test.upper) if bound
        }
        return [None, *sorted({math.nextafter(p, toward) for p in points for toward in (-math.inf, p, math.inf)})]
    members = {member for test in tests if isinstance(test, Members) for member in test.members}
    members |= {member for own in declared for member in own.missing_members}
    return [None, *sorted(members), "never seen" if feature.kind is Kind.CATEGORY else 12345]


def rows_for(program, count=12):
    columns = {
        feature.name: st.sampled_from(edge_values(feature, program) + [math.nan] * (feature.kind is Kind.NUMBER))
        for feature in program.features
    }
    return st.lists(st.fixed_dictionaries(columns), min_size=count, max_size=count)


def with_rows(program_strategy):
    return program_strategy.flatmap(lambda program: st.tuples(st.just(program), rows_for(program)))


def examples(strategy, count):
    """Seeded examples as a list, for engines that are too slow to start once per example."""
    found = []

    @settings(max_examples=count, phases=[Phase.generate])
    @given(strategy)
    def collect(example):
        found.append(example)

    collect()
    return found


any_shape = st.sampled_from(["list", "list", "vote", "sum"])
any_program = any_shape.flatmap(lambda shape: programs(shape, names=any_texts, texts=any_texts))
small_lists = programs(numbers=few_numbers, most_features=2)

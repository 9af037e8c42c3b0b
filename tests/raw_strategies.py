"""Hypothesis strategies for programs that go from a raw table to a decision, with all that `rules 3` adds."""

import math
from dataclasses import replace
from datetime import date, datetime

from hypothesis import assume
from hypothesis import strategies as st

from rulec.language.formula_checks import check_lets
from rulec_runtime.cards import card_sum
from rulec_runtime.dates import seconds_of
from rulec_runtime.decisions import named_outputs, passes_through_link
from rulec_runtime.interpreter import interpret
from rulec_runtime.ir import (
    Bound,
    Call,
    DateConstant,
    Derived,
    Feature,
    Kind,
    Link,
    Members,
    Name,
    Program,
    Range,
    Rule,
    RuleList,
    SpecialCode,
    Sum,
    Target,
    Term,
)
from rulec_runtime.outputs import Type
from tests.strategies import edge_values, few_numbers, programs

CODES = (SpecialCode(-9.0, "No accounts"), SpecialCode(1.0), SpecialCode(99.9, "Refused"))
RAW = (
    Feature("a", Kind.NUMBER),
    Feature("b", Kind.NUMBER, missing_ranges=((-999.0, -999.0),)),
    Feature("coded", Kind.NUMBER, special=CODES),
    Feature("born", Kind.DATE, missing_members=("1900-01-01",)),
    Feature("applied", Kind.DATE),
    Feature("at", Kind.TIMESTAMP),
)
AMOUNTS = [None, math.nan, 0.0, -0.0, 1.0, -1.0, 2.0, 7.0, 0.1, 2.5, -9.0, 99.9, -999.0, 1 / 3, 2e9, 123456.789]
AMOUNTS += [1e30, -1e30, 1.1e30, 1e300, 1e-30, 9e-31, 5e-324, math.inf, -math.inf]
DAYS = [date(1900, 1, 1), date(1900, 3, 1), date(1969, 12, 31), date(2000, 2, 29), date(2021, 2, 28), date(2021, 3, 1)]
DAYS += [date(2024, 1, 31), date(2024, 2, 29), date(2024, 3, 31), date(2024, 12, 31), date(2100, 2, 28)]
TIMES = [datetime(day.year, day.month, day.day, *clock) for day in DAYS for clock in [(0, 0), (2, 30), (23, 59, 59)]]

constants = st.sampled_from([0.0, 1.0, -1.0, 2.0, 0.1, 12.0, 365.25, -1e9])
dates = st.sampled_from([Name("born"), Name("applied"), Name("at")])
any_date = dates | dates | st.just(DateConstant("2024-02-29", seconds_of("2024-02-29")))
of_dates = st.one_of(
    st.builds(
        Call, st.sampled_from(["days", "months", "years"]), st.tuples(dates, any_date) | st.tuples(any_date, dates)
    ),
    st.builds(Call, st.sampled_from(["weekday", "month"]), st.tuples(dates)),
    st.just(Call("hour", (Name("at"),))),
)


def formulas(names=("a", "b", "coded")):
    def larger(inner):
        either = inner | inner | constants
        return st.one_of(
            st.builds(
                Call, st.sampled_from([*"+-*//", "min", "max"]), st.tuples(inner, either) | st.tuples(either, inner)
            ),
            st.builds(Call, st.sampled_from(["abs", "negative"]), st.tuples(inner)),
            st.builds(Call, st.just("coalesce"), st.tuples(inner, either) | st.tuples(inner, inner, constants)),
        )

    return st.recursive(st.sampled_from(list(map(Name, names))) | of_dates, larger, max_leaves=5)


@st.composite
def raw_rows(draw, program, count=16):
    pools = {Kind.DATE: [None, *DAYS], Kind.TIMESTAMP: [None, *TIMES], Kind.NUMBER: AMOUNTS}
    choose = draw(st.randoms(use_true_random=True)).choice
    columns = {
        feature.name: pools[feature.kind] if feature in RAW else [*edge_values(feature, program), *feature.codes]
        for feature in program.features
    }
    return [{name: choose(values) for name, values in columns.items()} for _ in range(count)]


@st.composite
def formula_cases(draw, count=6):
    """A program that shows every bit of some formulas, as the scores of a sum, and rows for it."""
    lets = [Derived(f"f{number}", draw(formulas())) for number in range(count - 1)]
    lets.insert(0, Derived("last", draw(formulas(["f0", "f1", "a"]))))
    assume(not list(check_lets(lets, RAW)))
    terms = (
        Term(let.name, tuple(float(slot == place) for slot in range(count)), fill=-77.0)
        for place, let in enumerate(lets)
    )
    total = Sum((0.0,) * count, link=Link.NONE)
    program = Program(RAW, Target("y", tuple(range(count))), (), total, lets=tuple(lets), terms=tuple(terms))
    return program, draw(raw_rows(program, 60))


@st.composite
def raw_cases(draw, shape):
    """A program of this shape with some of all that `rules 3` adds, and rows for it."""
    program = draw(programs(shape, numbers=few_numbers))
    features, lets = list(RAW), []
    for feature in program.features:
        if feature.kind is Kind.NUMBER and draw(st.booleans()):
            lets.append(Derived(feature.name, draw(formulas())))
        elif feature.kind is Kind.NUMBER and not feature.missing_ranges:
            features.append(replace(feature, special=CODES))
        else:
            features.append(feature)
    assume(not list(check_lets(lets, features)))
    program = replace(program, features=tuple(features), lets=tuple(lets))
    program = replace(program, lists=tuple(draw(_with_codes(program, rule_list)) for rule_list in program.lists))
    if shape == "card":
        program = draw(_as_new_card(program))
    elif shape == "sum":
        program = draw(_with_terms(program))
    rows = draw(raw_rows(program))
    for number in range(draw(st.integers(0, 2))):
        program = replace(program, decisions=(*program.decisions, draw(_decisions(program, f"d{number}", rows))))
    return program, rows


@st.composite
def _with_codes(draw, program, rule_list):
    def changed(test):
        codes = program.variables[test.feature].codes
        if not codes or not isinstance(test, Range):
            return test
        some = tuple(draw(st.lists(st.sampled_from(codes), max_size=3, unique=True)))
        as_set = Members(test.feature, some, draw(st.booleans()), test.or_missing)
        return draw(st.sampled_from([test, replace(test, or_codes=some), as_set]))

    return replace(
        rule_list, rules=tuple(replace(rule, tests=tuple(map(changed, rule.tests))) for rule in rule_list.rules)
    )


@st.composite
def _as_new_card(draw, program):
    card, lists = replace(program.card, rising=draw(st.booleans())), program.lists
    if draw(st.integers(0, 3)) == 0:
        card = replace(card, base=card.base + 0.1)
    if draw(st.integers(0, 3)):
        lists = tuple(replace(one, average=draw(st.sampled_from([0.0, -3.2, 1.8, 5.0]))) for one in lists)
    return replace(program, card=card, lists=lists, combine=card_sum(card, program.target, lists))


@st.composite
def _with_terms(draw, program):
    total = program.combine
    slopes = st.tuples(*[st.sampled_from([0.0, 1.0, -0.37, 2.5e-4])] * len(total.start))
    names = draw(st.lists(st.sampled_from(["a", "b", "coded", *(let.name for let in program.lets)]), unique=True))
    terms = [Term(name, draw(slopes), draw(constants), draw(st.none() | constants)) for name in names]
    reasons = draw(st.sampled_from([0, 1, -1])) if len(total.start) == 1 else 0
    exposure = draw(st.sampled_from([None, "a", "coded"])) if total.link is Link.EXP else None
    lists = () if terms and draw(st.integers(0, 2)) == 0 else program.lists
    return replace(program, lists=lists, terms=tuple(terms), combine=replace(total, reasons=reasons, exposure=exposure))


@st.composite
def _decisions(draw, program, name, rows):
    """Its thresholds are answers that rows really get."""
    total = program.combine
    is_inexact = isinstance(total, Sum) and (total.link is Link.SOFTMAX or total.exposure)
    outputs = {
        key: one
        for key, one in named_outputs(program).items()
        if not (is_inexact and passes_through_link(program, one))
    }

    def test():
        key = draw(st.sampled_from([*outputs, "coded"]))
        if key == "coded":
            return Range(key, upper=Bound(2.0, True), or_missing=draw(st.booleans()))
        value = interpret(program, draw(st.sampled_from(rows))).value(outputs[key])
        if outputs[key].type is not Type.NUMBER and outputs[key].part != "points":
            return Members(key, (value,), draw(st.booleans()))
        bound = Bound(float(value), draw(st.booleans()))
        return draw(st.sampled_from([Range(key, lower=bound), Range(key, upper=bound)]))

    outcomes = st.sampled_from(
        draw(st.sampled_from([["accept", "refer", "it's"], [1, 2, 3], [0.5, 2.25], [False, True]]))
    )
    conditions = [tuple(test() for _ in range(draw(st.integers(1, 2)))) for _ in range(draw(st.integers(0, 3)))]
    rules = [
        Rule(f"r{n}", tests, draw(outcomes), draw(st.sampled_from([None, "Too young"])))
        for n, tests in enumerate([*conditions, ()])
    ]
    return RuleList(name, tuple(rules[:-1]), rules[-1])

"""Witnesses and proofs with formulas, codes, terms and decisions, against trying rows in the interpreter."""

import math
from dataclasses import replace
from datetime import date, timedelta
from functools import cache
from itertools import combinations, product
from random import Random

import pytest

import rulec
from rulec.analysis.difference import compared_outputs, find_difference
from rulec.analysis.lint import find_warnings, simplify
from rulec.analysis.monotonicity import SHAPES, find_breach, risk_of
from rulec.analysis.search import UNDECIDED
from rulec.analysis.witnesses import find_witnesses
from rulec_runtime.interpreter import interpret, read_row
from tests.raw_strategies import raw_cases
from tests.strategies import examples

HEAD = """rules 3
feature x number special -9, 1
feature z number missing 7
feature g category ordered "low", "mid", "high"
target y class "bad", "good"
"""
XS = [None, -9.0, -1.0, 0.0, 0.5, 1.0, 1.5, 2.0, 3.0]
EVERY_ROW = [{"x": x, "z": z, "g": g} for x, z, g in product(XS, [None, 0.0, 1.0], [None, "low", "mid", "high"])]
ON_COLUMNS = ["x <= 0", "x > 2", "0 < x < 2", "(x < 2 or in {-9})", "(x >= 0 or missing or in {1})", "x in {-9}"]
ON_COLUMNS += ["x not in {1}", "x is missing", "z <= 0", "(z > 0 or missing)", 'g in {"mid"}', 'g not in {"low"}']
ON_A_CARD = ["points < 2", "points >= 4", "points > 7", "probability < 0.5", 'prediction in {"bad"}', "score > 0.5"]


def small_program(seed):
    """A list or a card with two decisions, on which `EVERY_ROW` tries all that matters."""
    chance = Random(seed)

    def lines(title, tests, outcomes, most=3):
        conditions = (" and ".join(chance.sample(tests, chance.randint(1, 2))) for _ in range(chance.randint(1, most)))
        rules = [f"r{at}: if {tests} then {chance.choice(outcomes)}" for at, tests in enumerate(conditions)]
        return "\n".join([title, *rules, f"default: else {chance.choice(outcomes)}\n"])

    if seed % 3:
        points = [0, 1, 2, 3] if seed % 3 == 1 else [0, 0.5, 2.25, 3]
        model = f'card base 0 odds 1 at 3 double 2 flag "bad" {chance.choice(["below", "above"])} 4\n'
        model += "".join(lines(f"list l{at}", ON_COLUMNS, points) for at in range(2))
    else:
        model = lines("list main", ON_COLUMNS, ['"bad"', '"good"'], 4)
    on_model = ON_A_CARD if seed % 3 else ['prediction in {"bad"}', 'prediction in {"good"}']
    first = lines("decide first", ON_COLUMNS[:6] + on_model * 2, [1, 2])
    earlier = [
        f"first in {{{outcome}}}" for outcome in "12" if f"then {outcome}" in first or f"else {outcome}" in first
    ]
    return rulec.parse(
        HEAD + model + first + lines("decide last", ON_COLUMNS[5:] + on_model + earlier * 3, ['"u"', '"v"'])
    )


def rules_met(program, rows):
    answers = [interpret(program, row) for row in rows]
    met = {(place, rule_id) for answer in answers for place, rule_id in enumerate(answer.decisions[1::3])}
    return met | {said for answer in answers for said in (answer.rule_id, *(answer.card_reasons or ()))} - {None}


def differs(first, second, row):
    ours, theirs = interpret(first, row), interpret(second, row)
    return any(ours.value(our) != theirs.value(their) for our, their in compared_outputs(first, second))


def turned(program, part, place):
    """With the rules of one list or decision in the opposite order."""
    lists = list(getattr(program, part))
    lists[place] = replace(lists[place], rules=lists[place].rules[::-1])
    return replace(program, **{part: tuple(lists)})


def breaks(risks, shape):
    sign = 1 if shape in ("increasing", "peak") else -1
    if shape in ("increasing", "decreasing"):
        return any(sign * low > sign * high for low, high in combinations(risks, 2))
    return any(sign * first > sign * middle < sign * last for first, middle, last in combinations(risks, 3))


@cache
def generated():
    return [case for shape in ("list", "vote", "sum", "card") for case in examples(raw_cases(shape), 5)]


@pytest.mark.parametrize("seed", [*range(10), 68, 86])
def test_small_programs_against_every_row(seed):
    program = small_program(seed)
    met = rules_met(program, EVERY_ROW)
    assert rules_met(program, find_witnesses(program).rows) == met
    warned = {finding.message.split()[1] for finding in find_warnings(program)}
    for place, decision in enumerate(program.decisions):
        for rule in decision.all_rules:
            assert (f"{decision.name}.{rule.id}" in warned) == ((place, rule.id) not in met)
    for other in (turned(program, "lists", 0), turned(program, "decisions", 0), turned(program, "decisions", 1)):
        row = find_difference(program, other)
        assert row is not UNDECIDED
        assert differs(program, other, row) if row else not any(differs(program, other, one) for one in EVERY_ROW)
    if not program.card:
        simple = rulec.parse(rulec.dumps(simplify(program)))
        assert all(interpret(simple, row) == interpret(program, row) for row in EVERY_ROW)


@pytest.mark.parametrize("seed", range(12))
def test_shapes_against_every_row(seed):
    program = replace(small_program(seed), decisions=())
    risks = {tuple(row.values()): risk_of(program, row, 0) for row in EVERY_ROW}
    orders = {"x": [x for x in XS if x not in (None, -9, 1)], "g": ["low", "mid", "high"]}
    for (name, values), shape in product(orders.items(), SHAPES):
        lines = ([risks[tuple((row | {name: value}).values())] for value in values] for row in EVERY_ROW)
        rows = find_breach(program, name, shape, "bad")
        assert rows is not UNDECIDED and bool(rows) == any(breaks(line, shape) for line in lines)
        if rows:
            assert breaks([risk_of(program, row, 0) for row in rows], shape)
            assert len({str(row | {name: None}) for row in rows}) == 1


@pytest.mark.heavy
def test_generated_programs_with_formulas():
    for program, rows in generated():
        met = rules_met(program, rows)
        assert met <= rules_met(program, find_witnesses(program).rows), rulec.dumps(program)
        dead = {finding.message.split()[1] for finding in find_warnings(program) if " never " in finding.message}
        assert not any(f"d{said[0]}.{said[1]}" in dead if isinstance(said, tuple) else said in dead for said in met)
        assert find_difference(program, rulec.parse(rulec.dumps(program))) is None
        simple = rulec.parse(rulec.dumps(simplify(program)))
        assert all(interpret(simple, row) == interpret(program, row) for row in rows)
        for part in (part for part in ("lists", "decisions") if getattr(program, part)):
            other = turned(program, part, 0)
            row = find_difference(program, other)
            assert (
                differs(program, other, row)
                if isinstance(row, dict)
                else not any(differs(program, other, one) for one in rows)
            )


LOAN = """rules 3
feature born date
feature at date
feature debt number
feature income number special -1
target y class 0, 1
let age = years(born, at)
let ratio = debt / income
list main
  young: if age < 21 then 1
  owes: if ratio > 0.35 and income <= 3000 then 1
  default: else 0
"""
LINEAR = """rules 3
feature a number special -9
feature b number
target y class 0, 1
sum start 0 precision float64 link logistic label cutoff > 0
term a 0.37 from 40 missing 35
term b -0.002
decide action
  risky: if probability > 0.9 then "decline"
  default: else "accept"
"""


def test_witnesses_reach_thresholds_through_formulas():
    program = rulec.parse(LOAN)
    rows = find_witnesses(program).rows
    ratios = {values["ratio"] for row in rows if (values := read_row(program, row))["age"] in range(21, 200)}
    assert {math.nextafter(0.35, 0), 0.35, math.nextafter(0.35, 1), None} <= ratios
    assert {0.0, -1.0, None, 1e30, math.inf} <= {row["income"] for row in rows}
    ages = {(row["born"], row["at"]): read_row(program, row)["age"] for row in rows}
    assert (ages[date(2000, 2, 29), date(2021, 2, 28)], ages[date(2000, 2, 29), date(2021, 3, 1)]) == (20, 21)
    assert any(
        at and age == 21 and ages.get((born + timedelta(1), at)) == 20 for (born, at), age in ages.items() if born
    )


def test_witnesses_cover_terms_and_both_sides_of_a_cut_off():
    program = rulec.parse(LINEAR)
    rows = find_witnesses(program).rows
    assert {None, -9.0, 40.0, 0.0, 80.0} <= {row["a"] for row in rows}
    answers = [interpret(program, row) for row in rows]
    assert {one.decisions[0] for one in answers if abs(one.probabilities[1] - 0.9) < 1e-13} == {"accept", "decline"}


def test_a_changed_formula_is_shown_on_a_real_row_and_a_renamed_one_is_no_change():
    old = rulec.parse(LOAN)
    for was, now in [
        ("debt / income", "debt / (income + 1)"),
        ("years(born, at)", "days(born, at) / 365"),
        (" special -1", ""),
    ]:
        new = rulec.parse(LOAN.replace(was, now))
        found = rulec.diff(old, new)
        assert differs(old, new, found.row) and len(found.edits) == 1
    assert rulec.diff(old, rulec.parse(LOAN.replace("ratio", "share").replace("< 21", "<= 20"))).equal
    unproved = rulec.diff(old, rulec.parse(LOAN.replace("debt / income", "1 * debt / income")))
    assert (unproved.equal, unproved.row) == (False, None)


def test_directions_of_derived_values_and_of_their_columns():
    program = rulec.parse(LOAN)
    assert not rulec.check(program, increasing="ratio", decreasing="age")
    older, younger = find_breach(program, "age", "increasing")
    assert [read_row(program, row)["age"] < 21 for row in (older, younger)] == [True, False]
    assert "not true that the risk of 1 never rises as debt grows" in rulec.check(program, decreasing="debt")[0].message
    proved = rulec.check(program, increasing=["debt", "born"], decreasing=["income", "at"])
    assert not proved and proved.summary.count("Proved for every row with debt and income above 0") == 2
    for formula in ("debt / (income - 5)", "abs(debt - 9) / income", "debt * (5 - income)", "debt / income - debt"):
        assert (
            "not true" in rulec.check(rulec.parse(LOAN.replace("debt / income", formula)), increasing="debt")[0].message
        )
    assert "not true" in rulec.check(program, decreasing="born")[0].message


def test_directions_of_terms():
    assert not rulec.check(rulec.parse(LINEAR), increasing="a", decreasing="b", peak="a")
    assert "not true" in rulec.check(rulec.parse(LINEAR), increasing="b")[0].message
    dipping = rulec.parse(LINEAR.replace("term a", "list dip\n r1: if a > 50 then -0.01\n default: else 0\nterm a"))
    assert [row["a"] for row in find_breach(dipping, "a", "increasing")] == [50, math.nextafter(50, 99)]
    assert find_breach(dipping, "a", "peak") and find_breach(dipping, "a", "valley")


def test_the_first_and_the_last_day_may_mean_missing():
    program = rulec.parse(
        'rules 3\nfeature born date missing "0001-01-01", "9999-12-31"\ntarget y number\n'
        'let age = years(born, "2024-01-01")\nlist main\n young: if age < 30 then 1\n default: else 0\n'
    )
    assert {interpret(program, row).prediction for row in find_witnesses(program).rows} == {0, 1}

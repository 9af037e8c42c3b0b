"""Formulas, dates, special codes, terms, reasons and decisions give the interpreter's answers everywhere."""

import random
from dataclasses import replace
from functools import cache

import pytest

import rulec
from rulec.analysis.witnesses import find_witnesses
from rulec.targets.registry import TARGETS
from rulec.targets.sql.dialects import DIALECTS
from rulec.verification.comparison import expected_outputs, find_mismatches
from rulec_runtime.batch import evaluate
from rulec_runtime.outputs import outputs_of
from tests.engines import each_of
from tests.raw_strategies import formula_cases, raw_cases
from tests.strategies import examples

SHAPES = ["list", "vote", "sum", "card"]
EVERY = {"spark": 6, "trino": 6, "bigquery": 4, "c": 4}
every_language = each_of(
    (name for name in TARGETS if "sum" in TARGETS[name].shapes), heavy=["c", "java", "r", "postgres", "mysql", "duckdb"]
)


@cache
def cases(shape):
    return examples(formula_cases(), 14) if shape == "formulas" else examples(raw_cases(shape), 24)


def share_for(target, found):
    if target in DIALECTS and not DIALECTS[target].rounding:
        found = [case for case in found if not getattr(case[0].combine, "float32", False)]
    return found[:: -EVERY.get(target, 1)]


@pytest.mark.xdist_group("python")
@pytest.mark.parametrize("shape", ["formulas", *SHAPES])
def test_the_text_and_the_batch_scorer_agree_with_the_interpreter(shape):
    for program, rows in cases(shape):
        assert rulec.parse(rulec.dumps(program)) == program
        answers = evaluate(program, {name: [row[name] for row in rows] for name in rows[0]})
        found = {output.name: answers.column(output).tolist() for output in outputs_of(program)}
        assert find_mismatches(program, rows, expected_outputs(program, rows), found) == [], rulec.dumps(program)


@every_language
def test_random_formulas_have_the_same_bits(engines, target):
    engines.assert_agree(target, share_for(target, cases("formulas")))


@every_language
def test_whole_decisions(engines, target):
    engines.assert_agree(target, [case for shape in SHAPES for case in share_for(target, cases(shape))])


@each_of(["duckdb", "postgres"], heavy=["postgres"])
def test_many_reasons_are_sorted_and_ties_keep_their_order(engines, target):
    names = [f"x{number}" for number in range(24)]
    lines = ["rules 3", *(f"feature {name} number" for name in names), "target y number", "sum start 0 reasons rising"]
    program = rulec.parse("\n".join([*lines, *(f"term {name} 1" for name in names)]))
    draw = random.Random(0)
    rows = [{name: draw.choice([None, -1.0, 1.0, 2.0, *[0.0] * zeros]) for name in names} for zeros in range(40)]
    assert "place_1" not in rulec.compile(program, target)
    engines.assert_agree(target, [(program, rows)])


@cache
def witnessed():
    found = [case for shape in SHAPES for case in cases(shape)[::-5]]
    return [(program, find_witnesses(program).rows[:100]) for program, _ in found]


@pytest.mark.heavy
@each_of(["python", "java", "r", "javascript", "sqlite", "duckdb", "postgres", "mysql"])
def test_whole_decisions_on_their_witness_rows(engines, target):
    engines.assert_agree(target, witnessed())


@each_of(["pmml", "r-conditions"])
def test_declarative_targets_agree_or_refuse(engines, target):
    accepted = []
    for program, rows in cases("list") + cases("card"):
        for variant in (program, replace(program, decisions=())):
            try:
                rulec.compile(variant, target)
                accepted.append((variant, rows))
            except rulec.RulecError as refusal:
                assert str(refusal).lower().startswith(target)
    assert len(accepted) >= 10
    engines.assert_agree(target, accepted)


@each_of(["pmml"])
def test_a_decision_on_whole_numbers_beyond_32_bits(engines, target):
    program = rulec.parse("""rules 3
feature x number
target y class 7, 4000000000
list main
  r: if x > 0 then 7
  default: else 4000000000
decide limit
  high: if prediction in {7} then 5000000000
  low: else 3
decide small
  yes: if limit in {3} then true
  no: else false
""")
    engines.assert_agree(target, [(program, [{"x": 1.0}, {"x": -1.0}, {"x": None}])])

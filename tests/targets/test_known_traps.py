"""Values and texts that engines are known to misread in naive code."""

import math
import random

import pytest

import rulec
from rulec.targets.settings import CodeOptions
from rulec.targets.sql.dialects import DIALECTS
from rulec_runtime.ir import Bound, Feature, Kind, Members, Program, Range, Rule, RuleList, Target
from tests.engines import each_of, every_dialect, every_target
from tests.samples import CREDIT, rules
from tests.strategies import AWKWARD_NUMBERS, AWKWARD_TEXTS


def one_list(features, classes, found, default):
    return Program(tuple(features), Target("y", tuple(classes)), (RuleList("main", tuple(found), default),))


@every_target
def test_every_double_is_read_and_returned_exactly(engines, target):
    draw = random.Random(0)
    values = {*AWKWARD_NUMBERS, *(round(draw.uniform(0, 200), 6) for _ in range(100))}
    values = sorted(values | {draw.uniform(-1, 1) * 10.0 ** draw.randint(-320, 308) for _ in range(100)})
    found = [Rule(f"r{n}", (Range("x", upper=Bound(value, True)),), value) for n, value in enumerate(values)]
    program = one_list([Feature("x", Kind.NUMBER)], [], found, Rule("default", (), 0.5))
    rows = [{"x": math.nextafter(value, toward)} for value in values for toward in (value, math.inf)]
    engines.assert_agree(target, [(program, rows)])


@every_target
def test_awkward_texts_are_told_apart_and_returned_whole(engines, target):
    found = [Rule(text + "!", (Members("c", (text,)),), text, reason=text) for text in AWKWARD_TEXTS]
    program = one_list([Feature("c", Kind.CATEGORY)], AWKWARD_TEXTS, found, Rule("default", (), "a"))
    engines.assert_agree(target, [(program, [{"c": text} for text in [*AWKWARD_TEXTS, "b", None]])])


@every_target
def test_awkward_column_names(engines, target):
    def single(name):
        rule = Rule("r", (Range(name, upper=Bound(1.0, True)),), "low")
        return one_list([Feature(name, Kind.NUMBER)], ["low", "high"], [rule], Rule("d", (), "high"))

    names, refused = {}, set()
    for name in AWKWARD_TEXTS:
        try:
            rulec.compile(single(name), target)
            names[name.casefold() if target in DIALECTS and target != "postgres" else name] = name
        except rulec.RulecError:
            refused.add(name)
    expected = {"mysql": {"", "a ", " a", "tab\t", "😀", "😁"}, "spark": {"", "${x}"}}
    expected["bigquery"] = {name for name in AWKWARD_TEXTS if not name or set(name) & set('"$*./;?\\`{\n\t')}
    assert refused == expected.get(target, {""} if target in (*DIALECTS, "pmml") else set())
    names = list(names.values())
    found = [Rule(f"r{n}", (Range(name, upper=Bound(1.0, True)),), "low") for n, name in enumerate(names)]
    program = one_list([Feature(name, Kind.NUMBER) for name in names], ["low", "high"], found, Rule("d", (), "high"))
    engines.assert_agree(target, [(program, [{other: 1.0 + (other != name) for other in names} for name in names])])


@every_target
def test_no_rows_and_no_rules(engines, target):
    only_default = rulec.parse(rules('default: else "a"'))
    engines.assert_agree(target, [(rulec.parse(CREDIT), []), (only_default, [{}, {}])])


@each_of(["python", "java", "javascript"])
def test_nul_is_a_character_like_any_other(engines, target):
    program = rulec.parse(rules(r'r1: if c in {"a\u0000"} then "a"'))
    engines.assert_agree(target, [(program, [{"c": "a\0"}, {"c": "a"}, {"c": "a\0b"}])])


@pytest.mark.parametrize("target", ["r", "r-conditions", "c", *DIALECTS])
def test_nul_is_refused_where_it_cannot_be_held(target):
    with pytest.raises(rulec.RulecError, match="NUL"):
        rulec.compile(rulec.parse(rules(r'r1: if c in {"a\u0000"} then "a"')), target)


@pytest.mark.parametrize("target", ["sqlite", "duckdb", "mysql", "spark"])
def test_names_that_differ_only_by_case_are_refused(target):
    program = rulec.parse(rules('r1: if x > 1 and X > 2 then "a"', features="feature x number\nfeature X number"))
    with pytest.raises(rulec.RulecError, match="cannot tell the columns 'x' and 'X' apart"):
        rulec.compile(program, target)


@pytest.mark.parametrize(("target", "length"), [("postgres", 64), ("mysql", 65)])
def test_names_that_the_engine_would_cut_are_refused(target, length):
    def named(name):
        return rulec.parse(rules(f'r1: if {name} > 1 then "a"', features=f"feature {name} number"))

    assert "x" * (length - 1) in rulec.compile(named("x" * (length - 1)), target)
    with pytest.raises(rulec.RulecError, match="longer than"):
        rulec.compile(named("x" * length), target)


@every_dialect
@pytest.mark.parametrize(
    "code", [CodeOptions(form="case"), CodeOptions(table='odd "name" `x`', keep=("id",), prefix="m_")]
)
def test_other_forms(engines, target, code):
    rows = [{"age": age, "monthly income": 5000.0, "housing": "rent"} for age in (20.0, 40.0, None)]
    engines.assert_agree(target, [(rulec.parse(CREDIT), rows)], code)


@pytest.mark.parametrize("target", DIALECTS)
def test_a_bare_case_holds_nothing_that_dbt_would_expand(target):
    source = rulec.compile(rulec.parse(rules('r1: if c in {"{{ x }}", "{% y", "{#"} then "a"')), target, form="case")
    assert not any(opening in source for opening in ("{{", "{%", "{#"))

"""What is particular to PMML."""

import random
from xml.etree import ElementTree

import pytest

import rulec
from rulec.analysis.witnesses import find_witnesses
from tests.engines import each_of
from tests.raw_strategies import AMOUNTS
from tests.samples import CARD, CREDIT, rules

NUMBERS = rules("r1: if x > 1 then 2.5", "default: else 0", target="target t number")


@pytest.mark.parametrize(("text", "model"), [(CREDIT, "TreeModel"), (NUMBERS, "TreeModel"), (CARD, "Scorecard")])
def test_each_shape_has_its_kind_of_model(text, model):
    root = ElementTree.fromstring(rulec.compile(rulec.parse(text), "pmml"))
    assert (root.get("version"), root[-1].tag) == ("4.4", "{http://www.dmg.org/PMML-4_4}" + model)


def test_a_character_that_xml_cannot_write_is_refused():
    with pytest.raises(rulec.RulecError, match=r"cannot hold the character '\\x07' in 'a\\x07'"):
        rulec.compile(rulec.parse(rules(r'r1: if c in {"a\u0007"} then "a"')), "pmml")


@each_of(["pmml"])
def test_lists_that_give_the_same_reason_are_not_added_up_and_markup_stays_text(engines, target):
    same = rulec.parse(CARD.replace("Short history at this address", "Low income"))
    markup = rulec.parse(rules('r1: if c in {"<True/>", "&amp;"} then "a" because "]]></value>"'))
    engines.assert_agree(target, [(program, find_witnesses(program).rows) for program in (same, markup)])


@each_of(["pmml"])
def test_a_reason_that_lists_share_is_given_once_and_in_its_place(engines, target):
    reasons = ["Debt", "Age", "Debt", "Job", "Age", "Home", "Debt"]
    lines = ["rules 3", *(f"feature x{n} number" for n in range(7)), 'target y class "good", "bad"']
    lines += ["card", "  base 500", '  flag "bad" below 480']
    for n, reason in enumerate(reasons):
        lines += [f"list x{n} average -1", f'  high: if x{n} > 1 then -{5 + n % 3} because "{reason}"']
        lines += [f"  some: if x{n} > 0 then -5", "  default: else 0"]
    draw = random.Random(0)
    rows = [{f"x{n}": draw.choice([0.0, 1.0, 2.0, 2.0, None]) for n in range(7)} for _ in range(200)]
    engines.assert_agree(target, [(rulec.parse("\n".join(lines)), rows)])


@each_of(["pmml"])
def test_formulas_on_missing_values_codes_and_extremes(engines, target):
    formulas = [
        "a / b",
        "c",
        "abs(a - c)",
        "min(a, b, 2)",
        "max(0, -c) * 2",
        "coalesce(a / c, b, 1)",
        "a / (b - 1) / 0",
    ]
    declared = "feature a number\nfeature b number missing -999\nfeature c number special -9\ntarget y number"
    bands = "".join(f"r{n}: if f <= {limit} then {n}\n" for n, limit in enumerate([-5, -1, 0, 0.5, 1, 3, 1e9]))
    lists = f"list main\nblank: if f is missing then 9\n{bands}rest: else 8\n"
    lists += "decide act\nk: if (f > 1 or missing) and b > 0 then 1\nd: else 0"
    draw = random.Random(0)
    rows = [{name: draw.choice([None, -9.0, -999.0, *AMOUNTS]) for name in "abc"} for _ in range(300)]
    engines.assert_agree(target, [(rulec.parse(f"rules 3\n{declared}\nlet f = {f}\n{lists}"), rows) for f in formulas])

"""What is particular to PMML."""

from xml.etree import ElementTree

import pytest

import rulec
from rulec.analysis.witnesses import find_witnesses
from tests.engines import each_of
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
    engines.assert_agree(target, [(own, find_witnesses(own).rows) for own in (same, markup)])

"""The comparison of two cards, against trying every row that matters."""

from dataclasses import replace
from itertools import product

from hypothesis import given, settings
from hypothesis import strategies as st

from rulec.analysis.difference import find_difference
from rulec_runtime.interpreter import interpret
from tests.strategies import edge_values, programs


@settings(max_examples=40)
@given(programs("card", numbers=st.sampled_from([0.0, 1.0]), most_features=2))
def test_cards_differ_exactly_where_some_row_shows_it(card):
    first, *others = card.lists
    turned = replace(card, lists=(*others, replace(first, rules=first.rules[::-1])))

    def differs(row):
        return interpret(card, row).points != interpret(turned, row).points

    names = [feature.name for feature in card.inputs]
    rows = (dict(zip(names, row, strict=True)) for row in product(*(edge_values(own, card) for own in card.inputs)))
    found = find_difference(card, turned)
    assert differs(found) if found is not None else not any(map(differs, rows))

import numpy as np
import pytest
from hypothesis import given, settings

from rulec.coverage.bitsets import all_rows, group_bits, term_bits, unpack
from rulec.coverage.counting import cover, tally, totals
from rulec.coverage.paths import walk
from rulec.coverage.readable import readable, shortest_decimals
from rulec.coverage.tighten import tighten
from rulec.coverage.to_tests import from_tests, to_tests
from rulec.ensembles.forest import train_forest
from rulec.tables.frames import as_table, declared_table
from rulec.tables.labels import as_labels
from rulec_runtime.values import holds
from tests.strategies import few_numbers, programs, with_rows


def covered(conditions, table):
    return unpack(cover(term_bits(conditions.terms, table), conditions.ids, all_rows(len(table))), len(table))


def interpreted(conditions, table):
    rows = [table.row(index) for index in range(len(table))]
    return [[all(holds(test, row[test.feature]) for test in tests) for row in rows] for tests in conditions]


@given(with_rows(programs(numbers=few_numbers)))
@settings(max_examples=100)
def test_bitsets_equal_the_interpreter_through_every_restatement(case):
    program, rows = case
    table = declared_table({name: [row[name] for row in rows] for name in rows[0]}, program.features)
    written = [rule.tests for rule in program.rules]
    expected, conditions = interpreted(written, table), from_tests(written, table)
    for restated in (conditions, tighten(conditions), readable(conditions, table)):
        assert covered(restated, table).tolist() == expected
        assert interpreted(to_tests(restated, table.features, table.levels), table) == expected


def test_each_row_is_on_one_path_of_each_tree_and_counts_match(penguins):
    table, labels = as_table(penguins[0]), as_labels(penguins[1])
    nodes = walk(train_forest(table, labels, seed=0, trees=5), max_depth=4)
    conditions = readable(nodes.conditions(np.flatnonzero(nodes.is_end)), table)
    masks, bits, every_row = covered(conditions, table), term_bits(conditions.terms, table), all_rows(len(table))
    assert (masks.sum(axis=0) == 5).all()
    assert conditions.lengths.max() == 4
    one_hot = np.eye(3)[labels.values]
    assert np.array_equal(tally(bits, conditions.ids, group_bits(labels.values, 3), every_row), masks @ one_hot)
    assert np.array_equal(totals(bits, conditions.ids, one_hot, every_row), masks @ one_hot)


@pytest.mark.parametrize(
    ("low", "high", "near", "shortest"),
    [
        (25, 26, 25.5, 25),
        (1.9, 3.0, 2.449999, 2),
        (1.71, 1.8, 1.7500001, 1.75),
        (0.12, 0.48, 0.31, 0.3),
        (-0.5, 7, 3, 0),
        (5060, 7298, 6179, 6000),
        (-26, -25, -25.5, -26),
        (39.2, 39.3, 39.25, 39.25),  # in single precision, 39.2 is a little more
        (20240103, 20240104, 20240103.5, 20240103),
        (0.1, np.nextafter(0.1, 1), 0.1, 0.1),
        (1e-300, 2e-300, 1.5e-300, 1.5e-300),
    ],
)
def test_shortest_decimal_in_a_gap(low, high, near, shortest):
    assert shortest_decimals(*(np.array([value], float) for value in (low, high, near))).tolist() == [shortest]

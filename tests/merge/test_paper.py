"""Hall, Chawla and Bowyer's examples, on the steps of one merge."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

import rulec
from rulec.learners.merge.claims import claims_of
from rulec.learners.merge.conflicts import count_conflicts, find_conflicts, resolved
from rulec.learners.merge.counting import Part, count_covered, count_missing
from rulec.learners.merge.parts import certainty, satisfactory, supported
from rulec.learners.merge.tidying import without_redundant, without_unseen_missing
from rulec.tables.frames import as_table
from rulec.tables.labels import labels_for
from rulec_runtime.ir import Target
from rulec_runtime.text import format_condition

TARGET = Target("kind", ("setosa", "versicolor", "virginica"))
R1 = 'w <= 0.6 then "setosa"'
R2 = '0.5 < w <= 1.7 then "versicolor"'
R3 = R5 = 'w > 1.5 then "virginica"'
R4 = 'l > 4.9 and w > 0.4 then "virginica"'
R6 = 'l > 4.9 and 1.5 < w <= 1.7 then "versicolor"'
R4S = 'l > 4.9 and 0.4 < w <= 1.5 then "virginica"'


def rows_of(lengths, widths, kinds):
    return Part(as_table(pd.DataFrame({"l": lengths, "w": widths})), labels_for(TARGET, kinds))


@pytest.fixture(scope="module")
def iris():
    data = load_iris()
    return rows_of(data.data[:, 2], data.data[:, 3], data.target_names[data.target].tolist())


def rule_set(*rules):
    lines = "".join(f"  r{number}: if {rule}\n" for number, rule in enumerate(rules))
    program = rulec.parse(
        'rules 1\nfeature l number\nfeature w number\ntarget kind class "setosa", "versicolor", "virginica"\n'
        f'list main\n{lines}  default: else "setosa"\n'
    )
    return claims_of(program.rules, program.features, TARGET)


def spelled(rules):
    return {
        f'{format_condition(rules.space.condition(claim.box))} then "{TARGET.classes[claim.label]}"'
        for claim in rules.claims
    }


def merged(left, right, rows):
    dispute = find_conflicts(rule_set(*left), rule_set(*right), 0.6)
    rules = resolved(dispute, count_conflicts(rows, dispute))
    rules = without_unseen_missing(supported(rules, count_covered(rows, rules)), count_missing(rows))
    return spelled(without_redundant(rules))


@pytest.mark.parametrize(
    ("first", "second", "limit", "expected"),
    [
        ("l <= 5", "l <= 5.7", 0.6, ["l <= 5.7"]),
        ("l > 5", "l > 8", 0.6, ["l > 5"]),
        ("l > 5", "l > 8.1", 0.6, ["l > 5", "l > 8.1"]),
        ("l > 5", "l > 8.1", 0.7, ["l > 5"]),
        ("l <= 5", "l <= 5.7", 0, ["l <= 5", "l <= 5.7"]),
        ("l <= -5", "l <= -4", 0.6, ["l <= -4"]),
        ("l <= 0", "l <= 0.1", 0.6, ["l <= 0", "l <= 0.1"]),
        ("l <= 5", "l > 5.7", 0.6, ["l <= 5", "l > 5.7"]),
        ("l <= 5 and w > 1.2", "l <= 4 and w > 1", 0.6, ["l <= 5 and w > 1"]),
        ("l <= 5 and w > 1", "l <= 5.7", 0.6, ["l <= 5 and w > 1", "l <= 5.7"]),
    ],
)
def test_scoping_keeps_the_wider_of_near_thresholds(first, second, limit, expected):
    dispute = find_conflicts(rule_set(f'{first} then "setosa"'), rule_set(f'{second} then "setosa"'), limit)
    assert spelled(dispute.rules) == {f'{condition} then "setosa"' for condition in expected}


def test_r1_gives_way_to_r2_on_a_versicolor_conflict_set():
    rows = rows_of([1, 3, 4], [0.2, 0.55, 1.2], ["setosa", "versicolor", "versicolor"])
    assert merged([R1], [R2], rows) == {'w <= 0.5 then "setosa"', R2}


def test_on_all_of_iris_r2_gives_way_to_r1_and_r3_to_r2(iris):
    assert merged([R1, R3], [R2], iris) == {R1, '0.6 < w <= 1.7 then "versicolor"', 'w > 1.7 then "virginica"'}


def test_r4_is_strengthened_and_r5_covers_what_it_lost(iris):
    assert merged([R4, R5], [R6], iris) == {R4S, R6, 'w > 1.7 then "virginica"'}


def test_without_r5_the_lost_part_becomes_a_new_rule(iris):
    assert merged([R4], [R6], iris) == {R4S, R6, 'l > 4.9 and w > 1.7 then "virginica"'}


def test_on_an_empty_conflict_set_the_less_precise_rule_gives_way():
    rows = rows_of([1] * 4, [0.1, 0.2, 0.3, 1.0], ["setosa", "setosa", "virginica", "versicolor"])
    assert merged([R1], [R2], rows) == {'w <= 0.5 then "setosa"', R2}


def test_the_certainty_factor_is_equation_4(iris):
    rules = rule_set(R3, R1)  # R3 covers 47 virginica and 5 others; one row in three is positive
    covered = count_covered(iris, rules)
    np.testing.assert_allclose(certainty(rules, covered), [46.5 / (47 + 0.5 * 5), 49.5 / 50])
    assert spelled(satisfactory(rules, covered, 0.95)) == {R1}

from hypothesis import given, settings

import rulec
from rulec.analysis.witnesses import find_witnesses
from tests.analysis.exhaustive import all_rows, answers, mutants
from tests.samples import CREDIT, rules
from tests.strategies import small_lists


def assert_every_mutant_is_caught_or_harmless(program):
    witnesses = find_witnesses(program)
    assert not (witnesses.undecided or witnesses.cut_short)
    expected, caught = answers(program, witnesses.rows), 0
    for mutant in mutants(program):
        if answers(mutant, witnesses.rows) != expected:
            caught += 1
        else:
            rows = all_rows(program, mutant)
            assert answers(mutant, rows) == answers(program, rows), rulec.dumps(mutant)
    return caught


@given(small_lists)
@settings(max_examples=150)
def test_every_mutant_of_a_generated_program_is_caught_or_changes_nothing(program):
    assert assert_every_mutant_is_caught_or_harmless(program) > 0


def test_the_mutants_of_the_sample():
    assert assert_every_mutant_is_caught_or_harmless(rulec.parse(CREDIT)) > 35


def test_a_rule_that_only_one_double_reaches_gets_its_row():
    program = rulec.parse(
        rules('r1: if x < 0.1 then "a"', 'r2: if x > 0.1 then "a"', 'r3: if x is not missing then "b"')
    )
    rows = find_witnesses(program).rows
    assert [row for row, answer in zip(rows, answers(program, rows), strict=True) if answer.rule_id == "r3"] == [
        {"x": 0.1}
    ]

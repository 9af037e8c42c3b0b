from pathlib import Path

import pytest
from hypothesis import given, settings

import rulec
from rulec.language.printer import fingerprint
from rulec.language.statements import TreeRules, parse_statement
from rulec_runtime.ir import Bound, Members, Missing, Range
from tests.samples import CREDIT
from tests.strategies import any_program

FORMAT_1 = Path(__file__).parent / "format_1"


@given(any_program)
@settings(max_examples=150)
def test_print_then_parse_gives_the_same_program(program):
    text = rulec.dumps(program)
    assert rulec.parse(text) == program
    assert rulec.dumps(rulec.parse(text)) == text


def test_the_sample_means_what_it_says():
    program = rulec.parse(CREDIT)
    assert [rule.tests for rule in program.rules] == [
        (Range("age", upper=Bound(25.5, True)), Members("housing", ("rent", "other"))),
        (
            Range("monthly income", upper=Bound(1200, False), or_missing=True),
            Members("housing", ("own",), negated=True),
        ),
        (Range("age", Bound(30, False), Bound(60, True)),),
        (Missing("housing"),),
    ]
    assert [rule.length for rule in program.rules] == [2, 2, 2, 1]
    assert rulec.dumps(program) == CREDIT


def test_layout_and_comments_do_not_change_the_program_or_its_fingerprint(tmp_path):
    loose = CREDIT.replace(" and ", "  # why\n\tand ").replace("\n  r", "\nr").replace('"rent", ', '"rent",\n ')
    (tmp_path / "m.rules").write_bytes(b"\xef\xbb\xbf" + loose.replace("\n", "\r\n").encode())
    assert rulec.load(tmp_path / "m.rules") == rulec.parse(CREDIT)
    assert fingerprint(rulec.parse(CREDIT + 'note "reviewed"\n')) == fingerprint(rulec.parse(CREDIT))
    assert fingerprint(rulec.parse(CREDIT.replace("25.5", "25.6"))) != fingerprint(rulec.parse(CREDIT))


def test_files_of_format_1_open_whole_and_score_as_they_always_have():
    """These files are never edited: they stand for what users have stored."""
    columns = {
        "age": [20, 45, -999],
        "housing": ["rent", "own", "?"],
        "branch": [1, 2, 3],
        "insured": [True, False, None],
    }
    expected = {"list": ["bad", "good", "bad"], "vote": [1, 0, 0], "sum": ["high", "low", "low"]}
    for name, predictions in expected.items():
        program = rulec.load(FORMAT_1 / f"{name}.rules")
        assert program.predict(columns).tolist() == predictions
        assert rulec.dumps(program) == (FORMAT_1 / f"{name}.rules").read_text()


@pytest.mark.parametrize(
    "rule",
    [
        'r: if c in {"a and b"} and x > 1 or missing then 1e3',
        'r: if c in {"p then 1"} then -0',
        "r: if (x <= 1 or missing) and 1 < x <= 2 then -0.0, +.5",
        "sum: if then > 1 and and is missing then 7",
        "default: else 3.",
    ],
)
def test_the_quick_way_through_a_tree_reads_as_the_grammar_does(rule):
    quick, full = TreeRules().parse(rule), parse_statement(rule)
    assert (quick.id, quick.outcome_offset) == (full.id, full.outcome_offset)
    assert [test for test, _ in quick.tests] == [test for test, _ in full.tests]
    assert [repr(float(value)) for value in quick.outcome] == [repr(float(value)) for value in full.outcome]

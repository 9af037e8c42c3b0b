import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rulec
from rulec.language import limits
from rulec.language.problems import LanguageError
from tests.samples import CREDIT, rules
from tests.strategies import any_program

SUM = "rules 1\nfeature x number\ntarget t number\nsum\n  start 0\n{}\nlist a\n  default: else {}\n"


def problems(text):
    with pytest.raises(LanguageError) as raised:
        rulec.parse(text)
    return raised.value.problems


@pytest.mark.parametrize(
    ("old", "new", "line", "column", "words"),
    [
        ("if age <= 25.5", "if agee <= 25.5", 10, 20, "unknown feature agee; did you mean age?"),
        ("if age <= 25.5", "if age = 25.5", 10, 24, "for a number, as 3 <= x <= 3"),
        ("if age <= 25.5", "if housing <= 25.5", 10, 20, "test it with 'in' and a set"),
        ("if age <= 25.5", "if age in {25}", 10, 20, "test it with <, <=, > or >="),
        ("if age <= 25.5", "if age <= 1e999", 10, 20, "finite"),
        ('{"own"}', "{1}", 11, 59, "its values are text in double quotes"),
        ('{"own"}', "{'own'}", 11, 75, "text takes double quotes"),
        ('60 then "good"', '60 then "fine"', 12, 30, 'unknown class "fine"'),
        ('60 then "good"', "60 then", 12, 29, "ends too early"),
        ('60 then "good"', '60 or age > 70 then "good"', 12, 28, "each alternative as a rule"),
        ("r4:", "r3:", 13, 3, "duplicate rule id r3"),
        ("r4: ", "", 13, 3, "a rule starts with an id"),
        ('  default: else "good"\n', "", 9, 1, "has no default"),
        ("rules 1", "rules 4", 1, 7, "newer than this rulec reads"),
        ("rules 1\n", "", 2, 1, "starts with its format version"),
        ("feature age", "featur age", 3, 1, "did you mean 'feature'?"),
        ("list main\n", "", 9, 3, "a rule must stand in a list"),
        ('"bad", "good"', '"bad", "good", 1', 6, 1, "classes are all text"),
        ('{"own"}', r'{"o\wn"}', 11, 75, "unknown escape"),
    ],
)
def test_a_mistake_is_located_and_explained(old, new, line, column, words):
    (problem,) = problems(CREDIT.replace(old, new))
    assert (problem.line, problem.column) == (line, column)
    assert words in problem.message


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (SUM.format("", "1, 2"), "adds 1 finite number"),
        (SUM.format("  divide 0", "1"), "divisor not 0"),
        (SUM.format("  precision float32", "1e39"), "could overflow"),
        (SUM.format("  link softmax", "1"), "needs a class target"),
        (rules('r1: if x > 1 then "a" [probabilities "a" 0.9, "b" 0.1]'), "needs [probabilities"),
        (rules('default: else "a" [probabilities "a" 0.9, "b" 0.9]'), "add up to 1"),
        (rules('default: else "a"', 'r1: if x > 1 then "a"', 'd: else "a"'), "must be the last"),
        (rules().replace("list main", 'vote main ties "a"'), "each class once"),
        (rules(f'r1: if {" and ".join(["x > 1"] * (limits.MAX_TESTS + 1))} then "a"'), "the limit is 200"),
        (rules(*(f'r{n}: if x > 1 then "a"' for n in range(limits.MAX_LIST_RULES + 1))), "the limit is 20,000"),
        (rules('r1: if c in {"' + "x" * (limits.MAX_TEXT + 1) + '"} then "a"'), "the limit is 5,000"),
        (rules("r1: if " + "(" * 100_000), "expected"),
    ],
    ids=lambda value: value[-20:],
)
def test_invalid_programs(text, words):
    assert words in problems(text)[0].message


def test_check_reports_every_mistake_with_file_and_excerpt(cli, tmp_path):
    path = tmp_path / "m.rules"
    path.write_text(CREDIT.replace("age <= 25.5", "age <== 25.5").replace("r4: if housing", "r4: if Housing"))
    done = cli("check", path)
    assert done.status == 2
    assert f"{path}:10:26: error: expected a number" in done.err
    assert f"{path}:13:10: error: unknown feature Housing; did you mean housing?" in done.err
    assert '      r4: if Housing is missing then "bad"\n             ^' in done.err


def test_files_that_cannot_be_read(cli, tmp_path):
    (tmp_path / "utf16.rules").write_text(CREDIT, encoding="utf-16")
    with (tmp_path / "huge.rules").open("wb") as huge:
        huge.truncate(limits.MAX_FILE_BYTES + 1)
    for name, words in (("utf16", "UTF-8"), ("huge", "limit of 256 MB"), ("absent", "No such file")):
        done = cli("check", tmp_path / f"{name}.rules")
        assert (done.status, len(done.err.splitlines())) == (2, 1)
        assert words in done.err


def assert_program_or_located_error(text):
    try:
        program = rulec.parse(text)
    except LanguageError as error:
        assert error.problems
        assert all(1 <= problem.line <= text.count("\n") + 1 and problem.column >= 1 for problem in error.problems)
        assert "error" in str(error)
    else:
        assert rulec.parse(rulec.dumps(program)) == program


@given(any_program, st.randoms(use_true_random=True))
@settings(max_examples=60)
def test_damaged_text_gives_a_program_or_a_located_error(program, draw):
    words = rulec.dumps(program).split(" ")
    for _ in range(25):
        damaged, place = list(words), draw.randrange(len(words))
        junk = ["", '"', "`", "\\", "\n", "1e999", "-1", "9" * 5000, "true", "\0", "\n\nsum start 1\n", '"\\ud800"']
        damaged[place : place + draw.randrange(3)] = [draw.choice(words + junk * 5)]
        assert_program_or_located_error(" ".join(damaged))


@given(st.text(max_size=40))
def test_arbitrary_text_gives_a_program_or_a_located_error(text):
    assert_program_or_located_error(text)
    assert_program_or_located_error(CREDIT + text)

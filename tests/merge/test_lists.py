from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rulec
from rulec_runtime.batch import evaluate, rule_masks

HEAD = 'rules 1\nfeature x number missing 9\nfeature z number\nfeature c category\ntarget y class "a", "b", "c"\n'
NUMBERS = [0.5, 1, 1.5, 2, 2.5, 3, 3.5, np.nan]
EVERY_ROW = pd.DataFrame(product([*NUMBERS, 9], NUMBERS, ["p", "q", "new", None]), columns=["x", "z", "c"])


def listed(*rules, default="b", head=HEAD):
    lines = "".join(f"  {rule if ':' in rule else f'r{n}: if {rule}'}\n" for n, rule in enumerate(rules, 1))
    return rulec.parse(f'{head}list main\n{lines}  default: else "{default}"\n')


def rows(*labelled):
    return pd.DataFrame({"x": [x for x, _ in labelled], "z": 0.0, "c": "p"}), [label for _, label in labelled]


def answers(program, *xs):
    return "".join(program.predict(rows(*((x, "") for x in xs))[0]))


comparisons = st.one_of(
    st.builds("{} {} {}".format, st.sampled_from("xz"), st.sampled_from(["<", "<=", ">", ">="]), st.integers(1, 3)),
    st.builds("c {} {}".format, st.sampled_from(["in", "not in"]), st.sampled_from(['{"p"}', '{"q"}', '{"p", "q"}'])),
)
presence = st.builds("{} is {}missing".format, st.sampled_from("xzc"), st.sampled_from(["", "not "]))
conditions = st.lists(comparisons | comparisons.map("({} or missing)".format) | presence, min_size=1, max_size=3)
rules = st.builds(lambda tests, label: f'{" and ".join(tests)} then "{label}"', conditions, st.sampled_from("abc"))
lists = st.builds(lambda own, label: listed(*own, default=label), st.lists(rules, max_size=6), st.sampled_from("abc"))


@st.composite
def samples(draw):
    random = np.random.default_rng(draw(st.integers(0, 1000)))
    X = EVERY_ROW.iloc[random.integers(0, len(EVERY_ROW), draw(st.sampled_from([1, 20, 400])))]
    return X, random.choice(list("abc"), len(X)).tolist()


@settings(max_examples=60)
@given(lists, samples(), st.booleans())
def test_merging_a_list_with_itself_changes_no_answer(program, data, disjoint):
    conflicts = []
    merged = rulec.merge([program, program], *data, scope_limit=0, disjoint=disjoint, on_conflict=conflicts.append)
    assert (merged.predict(EVERY_ROW) == program.predict(EVERY_ROW)).all()
    assert not conflicts
    assert disjoint or len(merged.rules) <= len(program.rules)


@settings(max_examples=100)
@given(st.lists(lists, min_size=2, max_size=4), samples())
def test_every_row_gets_the_answer_of_some_input_so_agreement_is_kept(programs, data):
    merged = rulec.merge(programs, *data, scope_limit=0)
    given_answers = np.array([program.predict(EVERY_ROW) for program in programs])
    assert (given_answers == merged.predict(EVERY_ROW)).any(axis=0).all()
    assert rulec.parse(rulec.dumps(merged)) == merged


@settings(max_examples=60)
@given(lists, lists, samples())
def test_each_conflict_is_settled_with_the_fewest_errors(first, second, data):
    X, y = data
    right = {name: program.predict(X) == y for name, program in [("first", first), ("second", second)]}
    cells = pd.DataFrame(right).groupby([evaluate(first, X).chosen, evaluate(second, X).chosen]).sum()
    assert (rulec.merge([first, second], X, y, scope_limit=0).predict(X) == y).sum() == cells.max(axis=1).sum()


@settings(max_examples=60)
@given(lists, lists, samples(), st.sampled_from([0, 0.6]))
def test_disjoint_rules_give_the_same_answers_and_overlap_no_other_class(first, second, data, limit):
    ordered, disjoint = (rulec.merge([first, second], *data, scope_limit=limit, disjoint=on) for on in (False, True))
    assert (ordered.predict(EVERY_ROW) == disjoint.predict(EVERY_ROW)).all()
    for (one, here), (other, there) in combinations(
        zip(disjoint.rules, rule_masks(disjoint, EVERY_ROW), strict=True), 2
    ):
        assert one.outcome == other.outcome or not (here & there).any()


def test_a_rule_conflicts_only_where_earlier_ones_do_not_apply():
    conflicts = []
    first, second = listed('x <= 1 then "c"', 'x <= 5 then "a"'), listed('x <= 1 then "c"', '1 < x <= 5 then "a"')
    rulec.merge([first, second], *rows((1, "c")), on_conflict=conflicts.append)
    assert conflicts == []


@pytest.mark.parametrize(("between", "expected"), [("a", "aab"), ("b", "abb")])
def test_the_rows_between_two_bounds_decide(between, expected):
    merged = rulec.merge([listed('x <= 5 then "a"'), listed('x <= 7 then "a"')], *rows((1, "a"), (6, between)))
    assert answers(merged, 5, 6.5, 7.5) == expected
    assert len(merged.rules) == 1


def test_scoping_widens_where_the_data_is_silent():
    programs = [listed('x <= 5 then "a"'), listed('x <= 7 then "a"')]
    data = rows((1, "a"), (2, "b"), (8, "b"))
    assert answers(rulec.merge(programs, *data), 6) == "a"
    assert answers(rulec.merge(programs, *data, scope_limit=0), 6) == "b"


def test_ids_reasons_features_and_classes_of_both_lists_survive():
    first = listed('low: if x <= 2 then "a" because "too low"', head=HEAD.replace(', "c"', ""))
    second = listed('high: if w > 2 then "c"', head='rules 1\nfeature w number\ntarget y class "b", "c"\n')
    merged = rulec.merge([first, second], pd.DataFrame({"x": [1, 5, 5], "w": [0, 3, 0]}), ["a", "c", "b"])
    assert {(rule.id, rule.reason, rule.rows) for rule in merged.rules} == {("low", "too low", 1), ("high", None, 1)}
    assert merged.target.classes == ("a", "b", "c")


def wide_list(count):
    head = "rules 1\n" + "".join(f"feature f{n} number\n" for n in range(3 * count)) + 'target y class "a", "b"\n'
    return listed(*(f'f{n} > 0 and f{n + 1} > 0 and f{n + 2} > 0 then "a"' for n in range(0, 3 * count, 3)), head=head)


def test_expanding_into_boxes_has_a_cap_that_ordered_merging_does_not_need():
    program = wide_list(30)
    X = {feature.name: [1.0] for feature in program.features}
    assert len(rulec.merge([program, program], X, ["a"]).rules) == 30
    with pytest.raises(rulec.RulecError, match="limit of 20,000 boxes"):
        rulec.merge([program, program], X, ["a"], disjoint=True)


def test_too_long_a_list_is_refused():
    short = listed('x <= 1 then "a"')
    long = replace(short, lists=(replace(short.lists[0], rules=short.rules * 2001),))
    with pytest.raises(rulec.RulecError, match=r"list2 has 2,001 rules.* at most 2,000"):
        rulec.merge([short, long], *rows((1, "a")))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (
            'feature z category\ntarget y class "a", "b"\nlist main\n default: else "a"',
            "'z' is declared number in ours",
        ),
        ('feature x number\ntarget y class "a", "b"\nlist main\n default: else "a"', "'x' has other values that mean"),
        ('feature z number\ntarget t class "a", "b"\nlist main\n default: else "a"', "predicts 'y' and theirs 't'"),
        ("feature z number\ntarget y class 0, 1\nlist main\n default: else 0", "classes of target 'y' clash"),
        ('feature z number\ntarget y class "no"\nlist main\n default: else "no"', "classes of target 'y' clash"),
        ("feature z number\ntarget y number\nlist main\n default: else 0", "'y' is a number in theirs"),
        ('feature z number\ntarget y class "a"\nvote main ties "a"\n default: else "a"', "theirs is a vote"),
    ],
)
def test_clashing_declarations_are_refused_by_name(other, message):
    with pytest.raises(rulec.RulecError, match=message):
        rulec.merge({"ours": listed(), "theirs": rulec.parse(f"rules 1\n{other}\n")}, *rows((1, "a")))


@pytest.fixture
def two_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.rules").write_text(rulec.dumps(listed('small: if x <= 5 then "a"')))
    (tmp_path / "b.rules").write_text(rulec.dumps(listed('x > 3 then "c"', default="a")))
    (tmp_path / "d.csv").write_text("x,y\n1,a\n4,c\n4.5,c\n5,a\n8,b\n")
    return tmp_path


def test_the_command_prints_each_conflict_and_its_settlement(cli, two_files):
    done = cli("merge", "a.rules", "b.rules", "--data", "d.csv", "-o", "m.rules")
    assert done.out.splitlines()[:2] == [
        'a.rules:small says "a" and b.rules:r1 says "c" where 3 < x <= 5',
        '  3 rows (1 "a", 2 "c"); b.rules:r1 wins: it makes fewer errors there, so a.rules:small is split',
    ]
    assert "3 conflicts." in done.out
    assert answers(rulec.load("m.rules"), 1, 4, 8) == "acb"
    assert cli("merge", "a.rules", "b.rules", "--data", "d.csv").out == (two_files / "m.rules").read_text()


def test_the_command_refuses_one_list_and_leaves_its_output_alone(cli, two_files):
    before = (two_files / "b.rules").read_text()
    done = cli("merge", "a.rules", "--data", "d.csv", "-o", "b.rules")
    assert (done.status, done.err) == (2, "error: merging needs at least two lists; got 1\n")
    assert (two_files / "b.rules").read_text() == before

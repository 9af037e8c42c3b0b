from itertools import combinations, islice

import pandas as pd
import pytest
from hypothesis import given, settings
from sklearn.metrics import roc_auc_score

import rulec
from rulec.analysis.difference import find_difference
from rulec.analysis.lint import PASSES, simplify
from rulec.analysis.search import Reach
from rulec.analysis.staleness import stale_rules, with_measured
from tests.analysis.exhaustive import all_rows, answers, mutants
from tests.samples import CREDIT, rules
from tests.strategies import few_numbers, programs, small_lists


@pytest.fixture
def saved(tmp_path):
    def save(text, name="m.rules"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


def predictions(program, rows):
    return [answer.prediction for answer in answers(program, rows)]


def pigeonholes(holes):
    """No row escapes these rules, but a proof takes exponentially many steps."""
    pigeons = [f"p{n}" for n in range(holes + 1)]
    lines = [f'{p}: if ({p} not in {{{", ".join(map(str, range(holes)))}}} or missing) then "a"' for p in pigeons]
    lines += [
        f'{p}{q}h{h}: if {p} in {{{h}}} and {q} in {{{h}}} then "a"'
        for p, q in combinations(pigeons, 2)
        for h in range(holes)
    ]
    return lines, "\n".join(f"feature {p} integer category" for p in pigeons)


@given(small_lists)
@settings(max_examples=80)
def test_a_rule_is_reachable_exactly_when_some_row_reaches_it(program):
    reach, reached = Reach.of(program), {answer.rule_id for answer in answers(program, all_rows(program))}
    assert {
        rule.id for at, rule in enumerate(reach.rules) if reach.reaching(at, reach.boxes[at]) is not None
    } == reached


@given(small_lists | programs("vote", numbers=few_numbers, most_features=2))
@settings(max_examples=100)
def test_passes_keep_every_answer_and_rule_id(program):
    rows = all_rows(program)
    for simplification in (*PASSES, simplify):
        simpler = rulec.parse(rulec.dumps(simplification(program)))
        assert answers(simpler, rows) == answers(program, rows)


@given(small_lists)
@settings(max_examples=50)
def test_diff_finds_a_row_exactly_when_there_is_one(program):
    for mutant in islice(mutants(program), 0, None, 4):
        row, rows = find_difference(program, mutant), all_rows(program, mutant)
        if row is None:
            assert predictions(program, rows) == predictions(mutant, rows)
        else:
            assert predictions(program, [row]) != predictions(mutant, [row])


def test_check_warns_and_simplifies(cli, saved, tmp_path):
    text = rules(
        'low: if x <= 1 then "a"',
        'high: if x > 5 and x > 3 then "b"',
        'never: if y < 1 and y > 2 then "a"',
        'middle: if x > 1 and x <= 5 and c in {"u"} then "a"',
        'covered: if x > 0 and c in {"u"} then "b"',
    )
    done = cli("check", saved(text), "--simplified", tmp_path / "simple.rules")
    assert done.status == 0
    assert "the test x > 3 is redundant: the rule's other tests imply it" in done.err
    assert "m.rules:9:1: warning: rule never never holds" in done.err
    assert "the test x <= 5 is redundant: earlier rules take the rows that fail it" in done.err
    assert "rule covered never applies: it is shadowed by low, high, middle together" in done.err
    simple = rulec.load(tmp_path / "simple.rules")
    assert [(rule.id, rule.length) for rule in simple.rules] == [("low", 1), ("high", 1), ("middle", 2)]
    assert cli("check", saved(CREDIT)).err == ""


def test_diff_proves_agreement_of_lists_that_look_different(cli, saved):
    first = saved(rules('r1: if x <= 1 then "a"'), "a.rules")
    second = saved(rules('s1: if (x > 1 or missing) then "b"', 'default: else "a"'), "b.rules")
    done = cli("diff", first, second)
    assert (done.status, done.out[:30]) == (0, "The lists agree on all inputs.")


def test_diff_shows_a_row_and_counts_changes(cli, saved):
    first, second = (
        saved(rules('r1: if x <= 1.5 then "a"'), "a.rules"),
        saved(rules('r1: if x < 1.5 then "a"'), "b.rules"),
    )
    done = cli("diff", first, second, "--data", saved("x\n1\n1.5\n1.5\n2\n", "d.csv"))
    assert done.status == 1
    assert "for example on x = 1.5\n" in done.out
    assert "2 of 4 rows in d.csv change" in done.out
    assert done.out.split()[-5:] == ['"a"', "r1", '"b"', "default", "2"]


def test_diff_sees_a_change_in_what_means_missing():
    text = rules('r1: if x <= 1 then "a"')
    assert find_difference(rulec.parse(text), rulec.parse(text.replace("x number", "x number missing -999"))) == {
        "x": -999
    }


def test_a_search_that_hits_its_cap_says_undecided(cli, saved):
    lines, features = pigeonholes(9)
    hard = saved(rules(*lines, 'last: if p0 is not missing then "b"', features=features), "hard.rules")
    assert "undecided whether any row reaches this rule" in cli("check", hard).err
    done = cli("diff", hard, saved(rules('default: else "a"', features=features)))
    assert (done.status, done.out[:9]) == (1, "Undecided")


CARD = """rules 3
feature x number
feature z number
target y class "bad", "good"
card base 0 odds 1 at 2 double 1 flag "bad" below 1
list points
  r1: if x > 2 then 2.1
  r2: if x > 1 then 1.1
  default: else 0
"""
POLICY = 'decide action\n low: if points < 1 then "decline"\n default: else "accept"\n'
TABLE = "x,z,y\n1,3,good\n2,1,bad\n2,2,good\n3,3,good\n3,2,bad\n2,3,\n"


def test_diff_says_who_moves_between_decisions(cli, saved):
    old, new = saved(CARD + POLICY, "a.rules"), saved(CARD + POLICY.replace("< 1", "< 2"), "b.rules")
    found = rulec.diff(old, new, saved(TABLE, "d.csv"))
    assert found.decisions["action"].to_numpy().tolist() == [["accept", "default", "decline", "low", 3, 0.5]]
    assert found.edits == ("changed action.low: points < 1 -> points < 2",)
    assert (found.swaps, len(found.changes), found.row["x"]) == (None, 0, 2)
    assert cli("diff", old, saved(CARD + POLICY.replace("< 1", "<= 0.5"), "c.rules")).status == 0
    assert cli("diff", old, saved(CARD, "d.rules")).status == 1


def test_diff_sets_two_rankings_side_by_side(cli, saved):
    old, new, table = saved(CARD, "a.rules"), saved(CARD.replace("if x", "if z"), "b.rules"), saved(TABLE, "d.csv")
    found = rulec.diff(old, new, table)
    is_bad = [False, True, False, False, True]
    assert found.auc == pytest.approx(
        [roc_auc_score(is_bad, [-x for x in xs]) for xs in ([1, 2, 2, 3, 3], [3, 1, 2, 3, 2])]
    )
    swaps = found.swaps
    assert (swaps.accepted, swaps.count, swaps.rates) == (pytest.approx(5 / 6), 1, (0.5, 0.25))
    assert [(one.rows.tolist(), one.rate) for one in (swaps.swapped_in, swaps.swapped_out)] == [([0], 0), ([1], 1)]
    # To accept three, the old card takes both rows at 2.1 points, and a third of each of the three at 1.1.
    assert rulec.diff(old, new, table, accepted=0.5).swaps.count == pytest.approx(5 / 3)
    assert "above 0 and below 1" in cli("diff", old, new, "--data", table, "--accepted", "80").err


def test_diff_follows_counts_and_recorded_weights(saved):
    old, new = rulec.parse(CARD + POLICY), rulec.parse(CARD.replace("if x", "if z") + POLICY)
    rows = pd.read_csv(saved(TABLE, "d.csv")).dropna().assign(n=[3, 0, 2, 5, 1])
    grouped, repeated = (
        rulec.diff(old, new, rows, counts="n"),
        rulec.diff(old, new, rows.loc[rows.index.repeat(rows.n)]),
    )
    assert (grouped.auc, grouped.swaps.count) == (pytest.approx(repeated.auc), pytest.approx(repeated.swaps.count))
    assert grouped.decisions["action"].equals(repeated.decisions["action"])
    weighted = rulec.diff(rulec.parse(CARD + 'made weights "n"\n'), new, rows.assign(n=rows.n / 7))
    assert (weighted.auc, weighted.swaps.rates) == (pytest.approx(repeated.auc), pytest.approx(repeated.swaps.rates))


def test_diff_reads_a_frame_with_open_outcomes_as_it_reads_a_file(saved):
    old, new, path = rulec.parse(CARD), rulec.parse(CARD.replace("if x", "if z")), saved(TABLE, "d.csv")
    assert str(rulec.diff(old, new, pd.read_csv(path))) == str(rulec.diff(old, new, path)).replace("d.csv", "the table")


def test_diff_names_changed_classes_and_ties():
    head = CARD[: CARD.index("card")]
    for model in ('vote main ties "bad", "good"', "sum\n start 0\n link logistic\n label cutoff > 0\nlist main"):
        outcome = '"bad"' if model.startswith("vote") else "1"
        text = f"{head}{model}\n default: else {outcome}\n"
        [edit] = rulec.diff(rulec.parse(text), rulec.parse(text.replace('"bad", "good"', '"good", "bad"'))).edits
        assert edit.endswith('"bad", "good" -> "good", "bad"')


def test_diff_holds_a_vote_against_a_card_that_decides_by_its_points():
    vote = CARD[: CARD.index("card")] + 'vote main ties "bad", "good"\n r: if x > 1 then "good"\n default: else "bad"\n'
    assert rulec.diff(rulec.parse(vote + POLICY.replace("points", "x")), rulec.parse(CARD + POLICY)).row


def test_check_proves_a_peak_through_a_formula_and_shows_risks_that_differ():
    head = CARD[: CARD.index("card")] + "let r = x / z\nsum\n start 0\n link logistic\n label cutoff > 0\n"
    assert not rulec.check(rulec.parse(head + "term r 1\n"), peak="x")
    [finding] = rulec.check(rulec.parse(head + "term x 1e-7\n"), increasing="x")
    assert len({line.split()[2] for line in finding.message.splitlines()[1:]}) == 2


def test_diff_proves_fractional_cards_equal_however_their_bands_are_written():
    rewritten = CARD.replace(
        "r1: if x > 2 then 2.1\n  r2: if x > 1 then 1.1", "a: if 1 < x <= 2 then 1.1\n b: if x > 0 and x > 2 then 2.1"
    )
    assert rulec.diff(rulec.parse(CARD), rulec.parse(rewritten)).equal
    assert rulec.diff(rulec.parse(CARD), rulec.parse(rewritten.replace("<= 2", "< 2"))).row == {"x": 2}


def test_what_makes_statistics_stale():
    text = (
        CARD.replace("if x", "if ratio").replace("card", "let ratio = x / z\ncard").replace("else 0", "else 0 [rows 3]")
    )
    measured = rulec.dumps(with_measured(rulec.parse(text + POLICY)))
    for was, now, is_stale in [
        ("points < 1", "points < 2", False),
        ("x / z", "z / x", True),
        ("z number", "z number special 9", True),
    ]:
        assert bool(stale_rules(rulec.parse(measured.replace(was, now)))) == is_stale


def test_check_proves_the_shape_that_a_file_records(cli, saved):
    humped = saved(CARD.replace("2.1", "0.5") + 'made valley "x"\n')
    assert "never falls again after it has risen as x grows" in cli("check", humped).out
    done = cli("check", humped, "--peak", "x")
    assert (done.status, done.err.count("points for x = ")) == (1, 3)


def test_diff_refuses_what_it_cannot_compare(cli, saved):
    plain = saved(rules('r1: if x <= 1 then "a"'), "a.rules")
    retyped = saved(rules('r1: if x in {"1"} then "a"', features="feature x category"), "b.rules")
    assert "'x' is a number in one file and a category in another" in cli("diff", plain, retyped).err

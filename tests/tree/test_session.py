"""Growing with an expert, through the Python API."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import recall_score, roc_auc_score

import rulec
from rulec import RulecError, RulecWarning, TreeSession

VERSION_1 = Path(__file__).parent / "decisions-1.json"


@pytest.fixture
def session(iris):
    return TreeSession(*iris, min_samples_leaf=10)


def offers(session):
    return [(own.split, round(100 * own.preview.training.accuracy, 2)) for own in session.candidates]


def test_the_papers_three_root_options(session):
    assert offers(session) == [("petal_length <= 1.9", 96), ("petal_width <= 0.8", 96), ("sepal_length <= 5.45", 88.67)]
    assert (session.node, session.tree.training.accuracy) == (1, pytest.approx(1 / 3))


def test_the_papers_walk_with_chosen_classes(iris):
    session = TreeSession(*iris, min_samples_leaf=10, ask="classes", ask_classes={"versicolor": 0.3, "virginica": 0.1})
    session.choose(2)
    assert session.node == 3  # node 2 has too few of either class
    assert offers(session)[1] == ("petal_width <= 1.75", 89.33)
    session.choose(1)
    assert session.done
    assert (session.tree.leaf_count, session.tree.training.accuracy) == (4, pytest.approx(134 / 150))


def test_close_mode_asks_only_where_a_child_is_in_doubt(iris):
    session = TreeSession(*iris, min_samples_leaf=10, ask="close", ask_gap=0.4)
    assert session.node == 1  # the right child is half and half
    session.choose(0)
    assert session.done
    assert session.program == rulec.learn(*iris, method="tree", min_samples_leaf=10)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"criterion": "auc-global", "overfit": "prune"},
        {"costs": [[0, 1, 9], [2, 0, 1], [9, 1, 0]], "class_thresholds": "tuned", "max_rules": 4},
    ],
)
def test_a_preview_is_what_choosing_and_finishing_gives(untidy, options):
    session = TreeSession(*untidy, min_offer_share=0, **options)
    assert session.program == session.candidates[0].preview.program == rulec.learn(*untidy, method="tree", **options)
    session.choose(1)
    place = [own.collapses for own in session.candidates].index(False)
    preview = session.candidates[place].preview
    session.choose(place)
    session.finish()
    assert session.tree == preview


@pytest.mark.parametrize(
    "options", [{}, {"cp": 0.01}, {"max_rules": 5}, {"costs": {(2, 0): 5}, "class_thresholds": "tuned"}]
)
def test_no_step_that_is_not_asked_about_departs_from_the_preview(untidy, options):
    X, y = untidy
    cabins = [f"c{number}" for number in np.random.default_rng(0).integers(0, 60, len(X))]
    session = TreeSession(X.assign(cabin=cabins), y, max_depth=3, top_splits=2, **options)
    while not session.done:
        preview = session.candidates[1].preview
        session.choose(1)
        assert session.program == preview.program


def test_asking_at_every_split_reopens_what_was_not_asked_about(iris):
    session = TreeSession(*iris, ask="close", ask_gap=0)
    session.finish()
    session.change(ask="always")
    assert (session.node, len(session.tree.nodes), session.can_restart) == (1, 1, False)


def test_automatic_splits_that_decisions_rest_on_are_named(iris):
    session = TreeSession(iris[0][25:], iris[1][25:], ask="classes", ask_classes={"setosa": 1})
    session.change(ask="close", ask_classes={}, ask_gap=1)
    session.finish()
    session.change(max_depth=1)
    session.change(max_depth=3)
    session.choose(0)
    session.change(ask="always")
    assert "rest on 1 automatic split: petal_length <= 1.9 at node 1" in session.notes[0]
    session.restart()
    assert session.node == 1


def test_a_greater_depth_after_finishing_asks_about_the_new_nodes(untidy):
    session = TreeSession(*untidy, max_depth=2, overfit="none")
    session.finish()
    tests = [node.test for node in session.tree.nodes]
    for depth in (3, 4):
        session.change(max_depth=depth)
        assert (session.node, [node.test for node in session.tree.nodes]) == (4, tests)
    session.finish()
    session.change(criterion="tsallis")
    assert session.done


def test_a_leaf_size_may_be_a_share(untidy):
    by_share, by_count = (rulec.learn(*untidy, method="tree", min_samples_leaf=least) for least in (0.07, 28))
    assert by_share == by_count != rulec.learn(*untidy, method="tree")


def test_figures_are_those_of_the_rules(untidy):
    (X, y), costs = untidy, np.array([[0, 1, 9], [2, 0, 1], [9, 1, 0]])
    preview = TreeSession(X[:300], y[:300], held_out=(X[300:], y[300:]), costs=costs).candidates[1].preview
    for figures, rows in ((preview.training, slice(300)), (preview.held_out, slice(300, None))):
        predicted, shares = preview.program.predict(X[rows]), preview.program.predict_proba(X[rows])
        assert figures.accuracy == pytest.approx((predicted == y[rows]).mean())
        assert figures.auc == pytest.approx(roc_auc_score(y[rows], shares, multi_class="ovo"))
        assert figures.recall == pytest.approx(recall_score(y[rows], predicted, average=None))
        assert figures.cost == pytest.approx(costs[y[rows], predicted].mean())


def test_the_measures_of_the_setosa_leaf(session):
    session.finish()
    setosa = session.tree.measures().iloc[0].tolist()
    assert setosa[:5] == ["r1", "petal_length <= 1.9", "setosa", 50, 1]
    assert setosa[5:] == pytest.approx([1 / 3, 1, 3, math.inf, 2 / 3, 1, 1, 51 / 53, 2 / 9])


def test_a_choice_that_pruning_removes_makes_a_leaf(session):
    session.choose(2)
    assert [own.collapses for own in session.candidates] == [False, True, True]
    session.choose(1)
    assert [node.number for node in session.tree.nodes] == [1, 2, 3]
    assert session.node == 3


def test_an_own_split_keeps_its_bound_and_may_be_small(session):
    session.split("petal_length < 2.45")
    session.split("sepal_width >= 3.75")
    session.make_leaf()
    assert str(session.tree).splitlines() == [
        "1) all rows  [50 / 50 / 50]",
        '  2) petal_length < 2.45  [50 / 0 / 0] -> "setosa"',
        "  3) petal_length >= 2.45  [0 / 50 / 50]",
        '    6) sepal_width >= 3.75  [0 / 0 / 2] -> "virginica"',
        '    7) sepal_width < 3.75  [0 / 50 / 48] -> "versicolor"',
    ]


@pytest.mark.parametrize("options", [{}, {"overfit": "prune"}, {"overfit": "prune", "criterion": "c45"}])
def test_pruning_spares_an_own_split(untidy, options):
    session = TreeSession(*untidy, max_depth=1, **options)
    session.split("count <= 2")
    assert session.done
    assert [node.label for node in session.tree.nodes] == [1, 1, 1]


@pytest.mark.parametrize(
    "text", ["amount is missing", "(amount > 0 or missing)", 'colour not in {"red"}', "flag in {true}", "size"]
)
def test_own_splits_of_every_kind(untidy, text):
    session = TreeSession(*untidy, max_depth=1)
    session.split(text)
    assert text in session.tree.nodes[1].test
    assert session.tree.training.accuracy == pytest.approx((session.program.predict(untidy[0]) == untidy[1]).mean())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("amont <= 3", "did you mean amount"),
        ("count <= 99", "all the rows of this node the same way"),
        ("0 < amount <= 1", "one test with one bound"),
        ("amount <= 0 then 0\n  more: if count > 1", "one test"),
        ("colour <= 3", "type a test such as: colour in {"),
        ("amount <= 0 and count > 1", "type amount <= 0 now, and count > 1 at the next node"),
        ("colour in {red} and size in {S}", "type colour in {red} now, and size in {S} at"),
        ("colour = red or count > 1", "type colour = red now"),
        ("amount > 1 => 2", "type only: amount > 1$"),
        ("1 <= amount", "type amount >= 1$"),
        ("amount < much", "such as: amount <= -?0"),
        ("{red, blue}", "type colour in {red, blue}"),
        ("level <= 1", "level is what the tree predicts.* such as: amount <="),
        ("level", "level is what the tree predicts"),
        ('colour in {"gren"}', "did you mean 'green'"),
        (" ", "one test"),
        ("colur", "did you mean colour"),
        ("count == 1", "such as count <= 1"),
        ("count in {1}", "such as count <= 1"),
        ("colour == gren", "did you mean 'green'"),
    ],
)
def test_a_wrong_split_changes_nothing(untidy, text, message):
    session = TreeSession(*untidy, max_depth=1)
    with pytest.raises(RulecError, match=message):
        session.split(text)
    assert (session.node, session.can_undo) == (1, False)


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("net-amount<0", "`net-amount` < 0"),
        ("(net-amount > 0 or missing)", "(`net-amount` > 0 or missing)"),
        ("colour == red", 'colour in {"red"}'),
        ('colour != "red"', 'colour not in {"red"}'),
        ("colour in {red, 'blue'} or missing", '(colour in {"red", "blue"} or missing)'),
        ("colour not in [red]", 'colour not in {"red"}'),
        ("count => 2", "count >= 2"),
        ("size <= M", 'size in {"S", "M"}'),
        ("flag = true", "flag in {true}"),
    ],
)
def test_a_split_may_be_typed_loosely(untidy, typed, read):
    session = TreeSession(untidy[0].rename(columns={"amount": "net-amount"}), untidy[1], max_depth=1)
    session.split(typed)
    assert session.tree.nodes[1].test == read


def test_a_chosen_split_stays_or_the_user_is_told(session):
    session.choose(0)
    session.choose(2)
    chosen = session.decisions.steps[-1]
    while not session.done:
        session.make_leaf()
    assert chosen.split in str(session.tree)
    session.change(max_rules=1)
    assert f"out of the finished tree: {chosen.split} at node 3" in session.notes[0]


def test_a_chosen_split_whose_sides_agree_is_not_merged():
    a, b = np.arange(400) % 2, np.arange(400) % 20
    session = TreeSession({"a": a, "b": b, "c": -b}, (b == 1) | (b == 3) | (b == 18), min_offer_share=0)
    session.choose([own.split for own in session.candidates].index("a <= 0"))
    while not session.done:
        session.make_leaf()
    assert session.tree.nodes[1].test == "a <= 0"
    assert not any(node.label for node in session.tree.nodes)


def test_slivers_and_long_lists_are_offered_last():
    random, y = np.random.default_rng(0), np.arange(600) % 3 == 0
    X = {
        "sliver": np.where(y & (np.arange(600) < 30), 1, 0),
        "cabin": [f"c{number}" for number in random.integers(0, 300, 600)],
        "income": (y + random.normal(size=600) * 2).round(),
    }
    by_default, by_score = (
        [own.split.split()[0] for own in TreeSession(X, y, max_depth=1, **options).candidates]
        for options in ({}, {"min_offer_share": 0, "max_offer_categories": None})
    )
    assert (by_default, by_score[2]) == (["income", "sliver", "cabin"], "income")


def test_a_change_keeps_what_applies_and_undo_survives_saving(untidy, tmp_path):
    session = TreeSession(*untidy)
    for _ in range(4):
        session.choose([own.collapses for own in session.candidates].index(False))
    before, steps = session.tree, session.decisions.steps
    session.change(criterion="tsallis", max_depth=6)
    assert [step for step in session.decisions.steps if step.by == "choice"] == [
        step for step in steps if step.by == "choice"
    ]
    with pytest.warns(RulecWarning, match="did not apply under these settings"):
        session.change(max_depth=1)
    assert session.tree.nodes[1].test == before.nodes[1].test
    session.restart()
    session.save(tmp_path / "d.json")
    loaded = TreeSession.load(tmp_path / "d.json", *untidy)
    for _ in range(3):
        loaded.undo()
    assert (loaded.tree, loaded.decisions.settings.tree.criterion) == (before, "shannon")


def test_undo_goes_back_one_decision_at_a_time(session):
    states = []
    for decide in (lambda: session.choose(2), session.make_leaf, session.finish):
        states.append((session.node, session.tree, session.candidates))
        decide()
    with pytest.raises(RulecError, match="finished"):
        session.choose(0)
    for state in reversed(states):
        session.undo()
        assert (session.node, session.tree, session.candidates) == state
    with pytest.raises(RulecError, match="no decision to undo"):
        session.undo()


def test_saved_decisions_resume_and_replay(untidy, tmp_path):
    path = tmp_path / "decisions.json"
    options = {"costs": {(2, 0): 4}, "max_depth": np.int64(4), "ask": "classes", "ask_classes": {2: 0.05}}
    session = TreeSession(*untidy, **options)
    for decide in (lambda: session.split("colour"), lambda: session.choose(1), session.finish):
        decide()
        session.save(path)
        loaded = TreeSession.load(path, *untidy)
        assert (loaded.node, loaded.tree, loaded.candidates) == (session.node, session.tree, session.candidates)
    loaded.undo()
    assert not loaded.done
    with pytest.warns(RulecWarning, match="made on other rows"):
        other = TreeSession.load(path, untidy[0][:60], untidy[1][:60])
    assert other.tree.nodes[1].test == session.tree.nodes[1].test


def test_a_file_of_version_1_still_gives_its_tree(penguins):
    """The file is never regenerated: every release must open it."""
    session = TreeSession.load(VERSION_1, *penguins)
    assert str(session.tree) == VERSION_1.with_suffix(".txt").read_text().rstrip()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": "other"}, "not a file of tree decisions"),
        ({"version": 4}, "has version 4; this rulec reads up to 3"),
        ({"classes": ["a", "b"]}, "is for the classes"),
        ({"steps": [{"node": 1}]}, "is damaged"),
        ({"steps": [{"node": [], "rows": 1, "split": 3, "by": "own"}]}, "is damaged"),
        ({"options": {"max_depth": -1}}, "is damaged: max_depth"),
    ],
)
def test_a_wrong_file_is_refused(penguins, tmp_path, change, message):
    (tmp_path / "d.json").write_text(json.dumps(json.loads(VERSION_1.read_text()) | change))
    with pytest.raises(RulecError, match=message):
        TreeSession.load(tmp_path / "d.json", *penguins)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"top_split": 3}, "did you mean 'top_splits'"),
        ({"top_splits": 1}, "from 2 to 20"),
        ({"ask": "classes"}, "needs ask_classes"),
        ({"ask_classes": {"setosa": 0.1}}, "set ask to 'classes'"),
        ({"ask": "classes", "ask_classes": {"rose": 0.1}}, "'rose' is not a class"),
        ({"ask": "classes", "ask_classes": ["setosa"]}, "CLASS=0.1"),
        ({"held_out": [1, 2, 3]}, "a pair"),
    ],
)
def test_wrong_options_are_refused(iris, options, message):
    with pytest.raises(RulecError, match=message):
        TreeSession(*iris, **options)


def test_steps_on_a_column_that_is_gone_are_dropped_and_named(iris, tmp_path):
    X, y = iris
    session = TreeSession(X.assign(extra=np.arange(len(X)) % 2), y)
    session.split(session.candidates[0].split)
    session.split("extra <= 0")
    session.save(tmp_path / "d.json")
    with pytest.warns(RulecWarning, match="did not apply to these: extra <= 0 at node"):
        again = TreeSession.load(tmp_path / "d.json", X, y)
    assert again.decisions.steps[0] == session.decisions.steps[0]


def test_mixed_leaves_at_the_greatest_depth_are_told_apart(iris):
    session = TreeSession(*iris, max_depth=1)
    session.finish()
    assert session.too_deep == (3,)
    session.change(max_depth=None)
    assert session.too_deep == ()

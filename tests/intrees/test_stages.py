from collections import Counter
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier

import rulec
from rulec import RulecError, intrees
from rulec.learners.stel.options import Selection
from rulec.learners.stel.selecting import penalty_coefficients


def written(*conditions, **columns):
    return pd.DataFrame({"condition": conditions, **columns})


def blocks(*parts):
    """A table from (a, b, c, rows of class "yes", rows of class "no")."""
    rows = [(a, b, c, label) for a, b, c, yes, no in parts for label in ["yes"] * yes + ["no"] * no]
    frame = pd.DataFrame(rows, columns=["a", "b", "c", "label"])
    return frame[["a", "b", "c"]], frame["label"]


@pytest.fixture
def stump():
    X, y = pd.DataFrame({"x": [1, 2, 3, 9, 11, 12, 20, 21]}), list("aaabbbcc")
    return X, y, RandomForestClassifier(2, bootstrap=False, random_state=0).fit(X, y)


def test_rules_are_the_paths_with_their_leaves(stump):
    X, _, model = stump
    frame = intrees.extract_rules(X, model=model).to_frame()
    assert frame.to_numpy().tolist() == [["x <= 6", "a", 1, 2], ["6 < x <= 16", "b", 2, 2], ["x > 16", "c", 1, 2]]


def test_a_depth_limit_cuts_paths_short(stump):
    X, _, model = stump
    assert intrees.extract_conditions(X, model=model, max_depth=1).to_frame().condition.tolist() == ["x <= 6", "x > 6"]
    assert intrees.extract_rules(X, model=model, max_depth=1).to_frame().prediction.tolist() == ["a", "b"]


def test_a_boosted_leaf_takes_the_ensembles_prediction(stump):
    X = stump[0]
    model = GradientBoostingClassifier(n_estimators=20, max_depth=1).fit(X, X.x > 5)
    frame = intrees.extract_rules(X, model=model).to_frame()
    assert frame[["condition", "prediction"]].to_numpy().tolist() == [["x <= 6", False], ["x > 6", True]]


def test_measuring_assigns_the_majority_and_drops_empty_conditions(stump):
    X, y, _ = stump
    frame = intrees.measure_rules(written("x < 11", "x > 99", "x >= 12", prediction=list("ccc")), X, y).to_frame()
    assert frame.condition.tolist() == ["x < 11", "x >= 12"]
    assert frame.prediction.tolist() == ["a", "c"]
    assert frame.frequency.tolist() == [4 / 8, 3 / 8]
    assert frame.error.tolist() == [1 / 4, 1 / 3]


@pytest.mark.parametrize(("median", "prediction", "error"), [(False, 4.5, 26 / 3), (True, 3.5, 29 / 3)])
def test_a_regression_rule_has_a_mean_or_a_median(median, prediction, error):
    rules = intrees.measure_rules(written("x <= 3"), {"x": [1, 2, 3, 4]}, [1.5, 3.5, 8.5, 100], median=median)
    assert rules.to_frame().loc[0, ["prediction", "error"]].tolist() == pytest.approx([prediction, error])


def test_ranking_is_by_error_then_frequency_then_length():
    rules = written("a > 1", "a > 2 and b > 0", "a > 3", "a > 4", error=[0.1, 0, 0, 0], frequency=[0.9, 0.2, 0.2, 0.3])
    assert intrees.rank_rules(rules).to_frame().condition.tolist() == ["a > 4", "a > 3", "a > 2 and b > 0", "a > 1"]
    assert intrees.rank_rules(rules, "frequency").to_frame().condition[0] == "a > 1"


def test_pruning_follows_the_papers_example():
    # The error is 0.1 in full, 0.2 without c, 0.104 without b, and 0.3 without a and b.
    X, y = blocks((0, 1, 0, 90, 10), (0, 1, 1, 70, 30), (0, 0, 0, 134, 16), (1, 0, 0, 126, 124))
    rule = written("a <= 0 and b > 0 and c <= 0")
    frame = intrees.prune_rules(rule, X, y, decay="relative").to_frame()
    assert (frame.condition[0], frame.error[0]) == ("a <= 0 and c <= 0", 0.104)


def test_the_two_decays_differ_on_an_accurate_rule():
    X, y = blocks((0, 0, 0, 49, 1), (0, 1, 0, 46, 4), (1, 0, 0, 0, 50))
    rule = written("a <= 0 and b <= 0")
    assert intrees.prune_rules(rule, X, y).to_frame().condition[0] == "a <= 0"
    assert intrees.prune_rules(rule, X, y, decay="relative").to_frame().condition[0] == "a <= 0 and b <= 0"


def test_validation_rows_prune_what_only_training_rows_support():
    X, y = blocks((0, 0, 0, 10, 0), (0, 1, 0, 6, 4), (1, 0, 0, 0, 10))
    validation = blocks((0, 0, 0, 8, 2), (0, 1, 0, 8, 2), (1, 0, 0, 0, 10))
    rule = written("a <= 0 and b <= 0")
    assert intrees.prune_rules(rule, X, y).to_frame().length[0] == 2
    frame = intrees.prune_rules(rule, X, y, validation=validation).to_frame()
    assert (frame.condition[0], frame.error[0]) == ("a <= 0", 0.2)


def test_coefficients_follow_equations_6_and_7():
    lengths, importance = np.array([1, 2, 4]), np.array([1.0, 0.5, 0.0])
    sixth = penalty_coefficients(lengths, importance, Selection(base_coefficient=0.8, length_weight=0.4))
    assert sixth == pytest.approx([0.72, 0.64, 0.48])
    assert penalty_coefficients(lengths, importance, Selection(0.8, 0.4, 0.5)) == pytest.approx([1, 0.84, 0.48])


@pytest.mark.parametrize("options", [{}, {"penalize": "gain"}, {"importance_weight": 0.05}])
def test_selection_keeps_a_few_rules_that_explain_the_data(penguin_rules, penguins, options):
    chosen = intrees.select_rules(penguin_rules, *penguins, **options)
    importance = chosen.to_frame().importance
    assert 2 <= len(chosen) <= 12
    assert importance[0] == 1
    assert importance.is_monotonic_decreasing
    assert (intrees.build_stel(chosen, *penguins).predict(penguins[0]) == penguins[1]).mean() > 0.95


def test_harsher_penalties_select_fewer_and_shorter_rules(penguin_rules, penguins):
    mild = {"penalize": "gain", "base_coefficient": 1, "length_weight": 0}
    free, fewer, shorter = (
        intrees.select_rules(penguin_rules, *penguins, **mild | harsher).to_frame()
        for harsher in ({}, {"base_coefficient": 0.5}, {"length_weight": 1})
    )
    assert len(fewer) < len(free)
    assert shorter.length.mean() < free.length.mean()


def test_selection_for_a_regression_ignores_the_targets_zero(steps):
    X, y = steps
    conditions = intrees.extract_conditions(X, y, task="regression", max_trees=10)
    near, far = (intrees.select_rules(conditions, X, y + shift).to_frame() for shift in (0, 1e6))
    assert near.condition.tolist() == far.condition.tolist()
    assert intrees.build_stel(near, X, y + 0.5).predict(X) == pytest.approx(y + 0.5)


def test_interactions_equal_a_count_of_every_subset():
    random = np.random.default_rng(0)
    tests = [
        sorted(f"x{x} > {random.integers(2)}" for x in random.permutation(6)[: random.integers(1, 6)])
        for _ in range(200)
    ]
    rules = written(
        *map(" and ".join, tests), prediction=random.choice(["p", "q"], 200), count=random.integers(1, 4, 200)
    )
    both, held, total = Counter(), Counter(), rules["count"].sum()
    for own, prediction, count in zip(tests, rules.prediction, rules["count"], strict=True):
        for pattern in (frozenset(subset) for size in (1, 2, 3) for subset in combinations(own, size)):
            both[pattern, prediction] += count
            held[pattern] += count
    expected = {
        key: (n / total, n / held[key[0]]) for key, n in both.items() if n >= 0.02 * total and 2 * n >= held[key[0]]
    }
    found = intrees.frequent_interactions(rules, min_support=0.02).to_frame()
    assert {
        (frozenset(r.condition.split(" and ")), r.prediction): (r.support, r.confidence) for r in found.itertuples()
    } == expected
    assert found.support.is_monotonic_decreasing
    assert found.length.max() == 3


def test_variables_alone_ignore_thresholds():
    rules = written('1 < x <= 2 and c in {"r"}', 'x > 5 and c in {"r"}', 'x > 6 and c in {"g"}', prediction=list("ppq"))
    alone = intrees.frequent_variables(rules, min_length=2)
    assert alone.to_numpy().tolist() == [["x and c", "p", 2, 2 / 3, 2 / 3, 2]]
    mixed = intrees.frequent_variables(rules, min_length=2, keep_categories=True)
    assert mixed[["variables", "confidence"]].to_numpy().tolist() == [['x and c in {"r"}', 1], ['x and c in {"g"}', 1]]


@pytest.mark.parametrize(
    ("values", "cuts", "sizes"),
    [(range(1, 11), (3, 7), [3, 4, 3]), ([0] * 8 + [1, 2], (0,), [8, 2]), ([1] + [5] * 9, (1,), [1, 9])],
)
def test_discretizing_gives_levels_of_equal_frequency(values, cuts, sizes):
    levels = intrees.discretize(list(values))
    assert levels.attrs["cuts"] == cuts
    assert levels.value_counts().sort_index().tolist() == sizes


def test_regression_rules_become_class_rules_without_a_new_forest(diabetes):
    X, y = diabetes
    rules, levels = intrees.extract_rules(X, y, max_trees=10), intrees.discretize(y)
    program = intrees.build_stel(intrees.prune_rules(rules, X, levels), X, levels)
    assert program.target.classes == ("L1", "L2", "L3")
    assert rulec.measure(program, X, y).attrs["accuracy"] == pytest.approx((program.predict(X) == levels).mean())
    assert rulec.measure(program, X, levels).attrs["accuracy"] > 0.65


def test_a_frame_stands_for_its_rule_set(penguin_rules, penguins):
    frame = penguin_rules.to_frame()
    frequent = frame.frequency > 0.1
    again = intrees.measure_rules(frame[frequent], *penguins).to_frame()
    assert again.error.tolist() == penguin_rules[frequent].to_frame().error.tolist()


def test_only_tested_columns_are_needed_and_new_categories_are_in_no_set(penguin_rules):
    rules = intrees.rank_rules(written('island not in {"Dream"}', 'island in {"Dream"}'), "length")
    frame = intrees.measure_rules(rules, {"island": ["Atlantis", "Dream", None, "Zed"]}, list("abca")).to_frame()
    assert frame[["prediction", "frequency"]].to_numpy().tolist() == [["a", 0.5], ["b", 0.25]]
    with pytest.raises(RulecError, match="bill_length_mm"):
        intrees.measure_rules(penguin_rules, {"island": ["Dream"]}, ["Adelie"])


def test_rules_can_vote(penguin_rules, penguins):
    program = intrees.build_vote(penguin_rules, *penguins)
    assert rulec.parse(rulec.dumps(program)) == program
    assert (program.predict(penguins[0]) == penguins[1]).mean() > 0.98


def test_an_empty_rule_set_passes_through_every_stage(penguin_rules, penguins):
    rules = intrees.select_rules(intrees.prune_rules(penguin_rules[:0], *penguins), *penguins)
    assert len(intrees.frequent_interactions(intrees.rank_rules(rules))) == len(rulec.measure(rules, *penguins)) == 0
    assert intrees.build_stel(rules, *penguins).lists[0].default.outcome == "Adelie"


def test_a_rule_set_shows_its_text_as_text():
    rules = intrees.rank_rules(written('tag in {"<b>"}'), "length")
    assert repr(rules).startswith("RuleSet of 1 condition\n")
    assert "&lt;b&gt;" in rules._repr_html_()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: intrees.rank_rules(written("x > 1")), "measure the rules"),
        (lambda: intrees.rank_rules(written("x > 1", "x = 2")), "condition of rule 2"),
        (lambda: intrees.rank_rules(written("x > 1", 'x in {"a"}')), "rule 1: x is declared category"),
        (lambda: intrees.rank_rules(written("x > 1 and")), "ends too early"),
        (lambda: intrees.rank_rules(["x > 1"]), "not list"),
        (lambda: intrees.frequent_interactions(written("x > 1")), "measure these conditions first"),
        (lambda: intrees.frequent_interactions(written("x > 1", prediction=[0.5])), "discretized"),
        (lambda: intrees.measure_rules(written("x > 1"), {"x": [1, 2]}, ["a"]), "2 rows, but the target has 1"),
        (lambda: intrees.prune_rules(written("x > 1", prediction=["a"]), {"x": [1]}, [0.5]), "is a number"),
        (lambda: intrees.discretize([2, 2, 2]), "only one value"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(RulecError, match=message):
        call()


def test_a_special_code_is_no_amount():
    X = pd.DataFrame({"bureau": [*[-9] * 100, *range(300, 800)]})
    y = np.where((X["bureau"] < 0) | (X["bureau"] > 700), "good", "bad")
    conditions = intrees.extract_conditions(X, y, max_trees=5).to_frame()
    assert "-9 <= bureau <= -9" in conditions["condition"].tolist()
    program = rulec.parse(rulec.dumps(intrees.build_stel(conditions, X, y)))
    assert program.features[0].codes == (-9,)
    assert (program.predict(X) == y).all()
    assert (intrees.build_stel(program, X, y).predict(X) == y).all()


@pytest.mark.parametrize(
    ("plain", "named"),
    [
        ("bureau <= 500", "(bureau <= 500 or in {-9})"),
        ("-9 < bureau <= 500", "bureau <= 500"),
        ("bureau <= 0", "bureau in {-9}"),
        ("bureau > 0", "bureau not in {-9}"),
        ("(bureau > 500 or missing)", "(bureau > 500 or missing)"),
    ],
)
def test_a_written_condition_keeps_its_rows_and_names_its_codes(plain, named):
    X = pd.DataFrame({"bureau": [*[-9] * 100, *range(300, 800), None]})
    y = ["bad", "good"] * 300 + ["bad"]
    vote = intrees.build_vote(written(plain), X, y)
    assert f"if {named} then" in rulec.dumps(vote)
    assert vote.rules[0].rows == rulec.measure(written(plain), X, y)["rows"][0] == rulec.measure(vote, X, y)["rows"][0]
    assert intrees.measure_rules(vote, X, y).to_frame()["frequency"].sum() == pytest.approx(vote.rules[0].rows / 601)

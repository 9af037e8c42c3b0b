"""Merging, pools and inTrees on a table with dates and special codes."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rulec
from rulec_runtime.batch import evaluate, rule_masks

TABLE = Path(__file__).parents[2] / "examples" / "applications.csv"
HEAD = """rules 3
feature applied date
feature born date format "%d/%m/%Y"
feature debt number
feature income number
feature bureau_score number special -1, -9
target outcome class "default", "repaid"
let ratio = debt / income
"""
FIRST = (
    HEAD
    + """let age = years(born, applied)
list main
  a: if (bureau_score <= 560 or in {-1}) and ratio > 0.4 then "default"
  b: if age < 21 and (bureau_score > 700 or in {-9}) then "default"
  default: else "repaid"
decide action
  minor: if age < 18 then "decline"
  default: else "accept"
"""
)
SECOND = (
    HEAD
    + """list main
  c: if bureau_score in {-9} then "repaid"
  d: if bureau_score <= 600 and ratio > 0.5 then "default"
  default: else "repaid"
"""
)


@pytest.fixture(scope="module")
def rows():
    return pd.read_csv(TABLE, nrows=1500)


@pytest.mark.parametrize("disjoint", [False, True])
def test_a_merged_list_keeps_formulas_codes_and_decisions(rows, disjoint):
    first, second = rulec.parse(FIRST), rulec.parse(SECOND)
    merged = rulec.parse(rulec.dumps(rulec.merge([first, second], rows, "outcome", disjoint=disjoint)))
    assert (merged.features, merged.lets, merged.decisions) == (first.features, first.lets, first.decisions)
    agreed = first.predict(rows) == second.predict(rows)
    assert (merged.predict(rows) == first.predict(rows))[agreed].all() and not agreed.all()
    assert [rule.rows for rule in merged.lists[0].all_rules] == np.bincount(evaluate(merged, rows).chosen).tolist()


@pytest.mark.parametrize(
    ("was", "now", "words"),
    [
        ("debt / income", "income / debt", "another formula"),
        ("-1, -9", "-1, -9, 999", "other special codes"),
        ("< 18", "< 19", "different decisions"),
    ],
)
def test_lists_that_mean_different_things_are_not_merged(rows, was, now, words):
    with pytest.raises(rulec.RulecError, match=words):
        rulec.merge([rulec.parse(FIRST), rulec.parse(FIRST.replace(was, now))], rows, "outcome")


def test_a_cover_reads_formulas_and_codes_and_a_ban_reaches_what_is_derived(rows, tmp_path):
    (tmp_path / "pool.rules").write_text(FIRST.replace("list main", "list pool"))
    pool = rulec.RulePool.load(tmp_path / "pool.rules")
    assert pool.cover(rows, rows["outcome"]).rules[0].id == "a"
    assert "a" not in [rule.id for rule in pool.cover(rows, rows["outcome"], ban="income").rules]


@pytest.mark.filterwarnings("ignore::rulec.RulecWarning")
def test_pools_and_rule_sets_count_the_rows_that_their_rules_hold(rows):
    X, y = rows[["bureau_score", "late_payments", "debt"]], rows["outcome"]
    pool = rulec.RulePool.mine(X, y, num_stages=1, rule_precision=0.5)
    program = replace(pool.cover(), lists=(replace(pool.cover().lists[0], rules=pool.rules),))
    assert program.features[0].codes and [rule.rows for rule in pool.rules] == [
        mask.sum() for mask in rule_masks(program, X)
    ]
    stel = rulec.intrees.build_stel(rulec.intrees.extract_conditions(X, y, max_trees=5), X, y)
    assert stel.features[0].codes == program.features[0].codes
    assert [rule.rows for rule in stel.lists[0].all_rules] == np.bincount(evaluate(stel, X).chosen).tolist()


def test_merged_lists_state_the_rates_of_the_weighted_rows():
    table = pd.DataFrame({"x": np.arange(400) % 2, "y": np.resize([0, 1, 0, 0, 0, 1, 0, 1], 400)})
    table["w"] = np.where(table["y"], 1, 1.5)
    program = rulec.learn(table, "y", method="tree", sample_weight="w")
    merged = rulec.merge([program, program], table, "y")
    assert merged.predict_proba({"x": [1]})[0, 1] == pytest.approx(150 / (150 + 75), abs=0.005)
    assert dict(merged.made)["weights"] == ("w",)

"""Long lists, deep trees and large sets, within each engine's limits."""

import csv
import random
import re
import subprocess
from functools import cache

import pytest

import rulec
from rulec.language.limits import MAX_TESTS
from rulec.language.parser import validated
from rulec.targets.registry import TARGETS
from rulec_runtime.ir import Bound, Feature, Kind, Members, Program, Range, Rule, RuleList, Sum, Target, Vote
from tests.engines import each_of

NUMBERS = tuple(Feature(f"x{n}", Kind.NUMBER) for n in range(3))
FEATURES = (*NUMBERS, Feature("c", Kind.CATEGORY), Feature("k", Kind.INTEGER))
CLASSES = Target("y", ("a", "b"))
SLOW = [target for target in TARGETS if target not in ("python", "javascript", "sqlite")]
# Trino refuses a list of over 400 tests, and ZetaSQL says nothing of BigQuery's limits.
LARGE = [target for target in TARGETS if target not in ("trino", "bigquery")]
every_target = each_of(LARGE, heavy=SLOW)
every_summing_target = each_of((name for name in LARGE if "sum" in TARGETS[name].shapes), heavy=SLOW)


def at_most(name, value):
    return Range(name, upper=Bound(value, True))


def random_rows(count, top):
    draw = random.Random(1)
    return [
        {
            **{feature.name: draw.uniform(0, top) for feature in NUMBERS},
            "c": f"c{draw.randrange(4000)}",
            "k": draw.randrange(4000),
        }
        for _ in range(count)
    ]


@cache
def long_list(count, combine=None):
    found = (
        Rule(f"r{n}", (at_most("x0", n + 0.1), Range("x1", Bound(n / 7, False), or_missing=True)), "ab"[n % 2])
        for n in range(count)
    )
    return validated(Program(FEATURES, CLASSES, (RuleList("main", tuple(found), Rule("default", (), "a")),), combine))


@cache
def wide_rules():
    interval = Range("x1", Bound(0.1, False), Bound(3000.1, True), or_missing=True)
    found = (
        Rule("texts", (Members("c", tuple(f"c{n}" for n in range(0, 12_000, 3))),), "a"),
        Rule("codes", (Members("k", tuple(range(0, 12_000, 3))),), "b"),
        Rule("tests", (interval,) * MAX_TESTS, "a"),
    )
    return validated(Program(FEATURES, CLASSES, (RuleList("main", found, Rule("default", (), "b")),)))


@cache
def large_sum(float32):
    """Many lists, one nested deeper than any engine parses, and one with a long chain."""
    draw = random.Random(2)

    def tree(name, conditions):
        leaves = [Rule(f"r{n}", tests, (draw.uniform(-1, 1),)) for n, tests in enumerate([*conditions, ()])]
        return RuleList(name, tuple(leaves[:-1]), leaves[-1])

    spine = [at_most(f"x{n % 3}", 100.0 - n) for n in range(40)]
    lists = [tree("deep", [tuple(spine[:n]) for n in range(40, 0, -1)])]
    lists.append(tree("long", [(at_most("x0", n / 7),) for n in range(700)]))
    lists += [tree(f"t{n}", [(at_most(f"x{n % 3}", draw.uniform(0, 100)),)]) for n in range(1_100)]
    return validated(Program(FEATURES, Target("y"), tuple(lists), Sum((0.1,), float32)))


@pytest.mark.heavy
@every_target
def test_five_thousand_rules(engines, target):
    engines.assert_agree(target, [(long_list(5_000), random_rows(40, 5_500))])


@every_target
def test_large_sets_and_the_longest_rule(engines, target):
    engines.assert_agree(target, [(wide_rules(), random_rows(40, 5_500))])


@each_of(["r-conditions"])
def test_a_condition_longer_than_the_csv_module_reads(engines, target):
    rule = Rule("texts", (Members("c", tuple(f"c{n}" * 200 for n in range(400))),), "a")
    program = Program(FEATURES, CLASSES, (RuleList("main", (rule,), Rule("default", (), "b")),))
    assert len(rulec.compile(program, target)) > 2 * csv.field_size_limit()
    engines.assert_agree(target, [(program, random_rows(10, 1))])


@every_summing_target
def test_a_long_vote(engines, target):
    engines.assert_agree(target, [(long_list(2_200, Vote(("b", "a"))), random_rows(20, 2_400))])


@pytest.mark.heavy
@every_summing_target
def test_large_sums(engines, target):
    engines.assert_agree(target, [(large_sum(float32), random_rows(20, 100)) for float32 in (False, True)])


@each_of(["java"], heavy=SLOW)
def test_no_java_method_is_too_large_for_the_jit(engines, target, tmp_path):
    assert engines[target].version
    for number, program in enumerate(
        [long_list(5_000), wide_rules(), long_list(2_200, Vote(("b", "a"))), large_sum(True)]
    ):
        (tmp_path / f"M{number}.java").write_text(rulec.compile(program, "java", name=f"m{number}"))
    subprocess.run(["javac", "-Xlint:all", "-Werror", "--release", "11", *tmp_path.glob("*.java")], check=True)
    listing = subprocess.run(
        ["javap", "-c", "-p", *tmp_path.glob("*.class")], capture_output=True, text=True, check=True
    )
    offsets = [int(offset) for offset in re.findall(r"^ +(\d+): [a-z]", listing.stdout, re.MULTILINE)]
    assert 3_000 < max(offsets) < 7_990

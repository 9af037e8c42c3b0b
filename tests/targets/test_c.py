"""Generated C, as a program would use it."""

import math
import random
import subprocess

import pytest

import rulec
from rulec_runtime.ir import Bound, Feature, Kind, Link, Members, Program, Range, Rule, RuleList, Sum, Target
from tests.engines import each_of
from tests.samples import CARD, CREDIT, rules

pytestmark = each_of(["c"])
STRICT = ("-Wall", "-Wextra", "-Werror", "-pedantic")


def forest(leaves, float32=False):
    """Three classes, from trees on a number with many thresholds and on text."""
    draw = random.Random(0)

    def paths(count):
        if count == 1:
            return [()]
        by_number = Range("x", upper=Bound(draw.random(), draw.random() < 0.5), or_missing=draw.random() < 0.5)
        lead = draw.choice([by_number, by_number, Members("c", tuple(draw.sample("abcdefgh", 4)))])
        return [(lead, *path) for path in paths(count // 2)] + paths(count - count // 2)

    lists = []
    for number, count in enumerate(leaves):
        found = [Rule(f"r{n}", tests, (draw.uniform(-1, 1),)) for n, tests in enumerate(paths(count))]
        lists.append(RuleList(f"t{number}", tuple(found[:-1]), found[-1], number % 3))
    features = (Feature("x", Kind.NUMBER), Feature("c", Kind.CATEGORY))
    return Program(features, Target("y", (0, 1, 2)), tuple(lists), Sum((0.1, 0.2, 0.3), float32, link=Link.SOFTMAX))


def test_batches_of_several_blocks_and_a_remainder(engines, target):
    draw, program = random.Random(1), forest([256, 1, 2, 17])
    assert "total_block" in rulec.compile(program, target)
    rows = [{"x": draw.choice([math.nan, *[draw.random()] * 5]), "c": draw.choice("abcdefghz")} for _ in range(1_030)]
    engines.assert_agree(target, [(program, rows)])


def test_two_models_link_into_one_cpp_program(engines, target, tmp_path):
    assert engines[target].version
    (tmp_path / "credit.c").write_text(rulec.compile(rulec.parse(CREDIT), target, name="credit"))
    (tmp_path / "card.c").write_text(rulec.compile(rulec.parse(CARD), target, name="card"))
    (tmp_path / "forest.c").write_text(rulec.compile(forest([4, 4, 4], float32=True), target, name="forest"))
    (tmp_path / "use.cpp").write_text(r"""
    #include <stdio.h>
    #define CREDIT_DECLARATIONS_ONLY
    #include "credit.c"
    #include "card.c"
    int main() {
        credit_row applicant;
        applicant.age = 20, applicant.monthly_income = NAN, applicant.housing = "rent";
        card_row row;
        row.age = 20, row.income = 900, row.housing = NULL;
        const card_answer answer = card_explain(&row);
        printf("%s %s\n", credit_predict(&applicant), credit_explain(&applicant).rule_id);
        printf("%ld %s %d\n", answer.points, answer.reason_1, answer.reason_3 == NULL);
    }""")
    subprocess.run(["gcc", "-std=c99", *STRICT, "-c", "credit.c", "forest.c"], cwd=tmp_path, check=True)
    subprocess.run(["g++", "-std=c++11", *STRICT, "-fsyntax-only", "forest.c"], cwd=tmp_path, check=True)
    subprocess.run(["g++", *STRICT, "use.cpp", "credit.o", "forest.o", "-o", "use"], cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "use"], text=True) == "bad young_renter\n525 Low income 1\n"
    needed = subprocess.check_output(["nm", "-u", "credit.o", "forest.o"], cwd=tmp_path, text=True)
    assert "strcmp" in needed
    assert "alloc" not in needed


def test_names_that_are_keywords_or_macros_and_trigraphs(engines, target):
    names = ["NAN", "nan", "NULL", "M_PIl", "int", "class", "linux", "values", "x", "COUNT", "BLOCK"]
    tests = " and ".join(f"{name} > 1" for name in names)
    features = "\n".join([*(f"feature {name} number" for name in names), "feature c category"])
    program = rulec.parse(rules(f'r1: if {tests} and c in {{"a???/"}} then "a"', features=features))
    engines.assert_agree(target, [(program, [dict.fromkeys(names, 2.0) | {"c": text} for text in ("a???/", "a")])])


@pytest.mark.parametrize(
    "flag",
    [
        "-ffast-math",
        "-ffinite-math-only",
        "-funsafe-math-optimizations",
        "-freciprocal-math",
        "-fsingle-precision-constant",
    ],
)
def test_arithmetic_that_would_change_answers_stops_the_compiler(engines, target, flag):
    assert engines[target].version
    source = rulec.compile(rulec.parse(CREDIT), target)
    done = subprocess.run(["gcc", flag, "-fsyntax-only", "-xc", "-"], input=source, capture_output=True, text=True)
    assert (done.returncode, "IEEE 754" in done.stderr) == (1, True)

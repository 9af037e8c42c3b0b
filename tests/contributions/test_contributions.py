"""Contributions against their definition, and in generated code."""

import random
from dataclasses import replace
from itertools import combinations
from math import factorial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rulec
from rulec.targets.registry import CONTRIBUTING, TARGETS, generate
from rulec.targets.settings import CompileOptions
from rulec.verification.comparison import contribution_mismatches
from rulec.verification.jobs import Job
from rulec_runtime.batch import evaluate
from rulec_runtime.ir import (
    Bound,
    Feature,
    Kind,
    Link,
    Members,
    Missing,
    Program,
    Range,
    Rule,
    RuleList,
    SpecialCode,
    Sum,
    Target,
)
from rulec_runtime.values import holds
from tests.engines import each_of
from tests.samples import CREDIT

pytestmark = pytest.mark.filterwarnings("ignore:.*unseen category")

MODEL = """rules 3
feature income number
feature debt number
feature housing category
feature unused number
target risk class "bad", "good"
sum
  start 0.5
  link logistic
  label cutoff > 0
list tree1
  r1: if income <= 1000 and debt > 50 then -2 [weight 10]
  r2: if income <= 1000 then -1 [weight 30]
  default: else 1 [weight 60]
list tree2
  r1: if housing in {"rent"} then -0.6 [weight 50]
  default: else 0.6 [weight 50]
"""
ROWS = pd.DataFrame({"id": [7, 8], "income": [900, 3000], "debt": [80, None], "housing": ["rent", "own"]}, [5, 3])

ADDITIVE = """rules 3
feature income number special -1
feature debt number
feature kind category
let ratio = debt / income
let logged = income * 2
target y number
sum
  start 3
  scale 2
  reasons rising
list kind average 1
  r1: if kind in {"a"} then 4
  default: else 0
list pair average 0
  r1: if kind in {"a"} and debt > 5 then -1
  default: else 0
list ratio average 0.5
  r1: if ratio > 1 then 2
  default: else 0
term logged 0.25 from 4 missing 0
term income 1 from 1
"""
ADDITIVE_ROWS = [{"income": 4.0, "debt": 8.0, "kind": "a"}, {"income": -1.0, "debt": None, "kind": None}]

FEATURES = (
    Feature("x", Kind.NUMBER),
    Feature("coded", Kind.NUMBER, special=(SpecialCode(2.0),)),
    Feature("text", Kind.CATEGORY),
    Feature("code", Kind.INTEGER),
    Feature("flag", Kind.BOOLEAN),
)
VALUES = {"text": ["a", "b", "c"], "code": [0, 1, 2], "flag": [False, True]}


def random_case(draw):
    """Trees as (test, yes, no) or (values, weight), their program, and rows. Some leaves and branches are empty."""
    width = draw.choice([1, 3])

    def test():
        name = draw.choice(FEATURES).name
        if draw.random() < 0.1:
            return Missing(name, draw.random() < 0.5)
        if name in VALUES:
            return Members(name, tuple(draw.sample(VALUES[name], 1)), draw.random() < 0.5, draw.random() < 0.5)
        bound = Bound(float(draw.randrange(5)), draw.random() < 0.5)
        return Range(name, *draw.choice([(bound, None), (None, bound)]), draw.random() < 0.5)

    def tree(leaves, count):
        if leaves == 1:
            return tuple(draw.uniform(-1, 1) for _ in range(count)), draw.choice([0.0, 1.0, 2.5, 1000.0])
        first = draw.randrange(1, leaves)
        return test(), tree(first, count), tree(leaves - first, count)

    def paths(node):
        if len(node) == 2:
            return [((), *node)]
        return [((node[0], *tests), *leaf) for tests, *leaf in paths(node[1])] + paths(node[2])

    slots = [draw.choice([None, 1]) if width > 1 else None for _ in range(draw.randint(1, 3))]
    trees = [(tree(draw.randint(1, 14), width if slot is None else 1), slot) for slot in slots]
    lists = []
    for number, (root, slot) in enumerate(trees):
        *rules, last = (
            Rule(f"r{place}", tests, values, weight=weight) for place, (tests, values, weight) in enumerate(paths(root))
        )
        lists.append(RuleList(f"tree{number}", tuple(rules), replace(last, id="default"), slot))
    total = Sum((0.25,) * width, divisor=2.0, link=Link.SOFTMAX if width > 1 else Link.IDENTITY)
    program = Program(FEATURES, Target("y", ("p", "q", "r") if width > 1 else ()), tuple(lists), total)
    choices = {feature.name: [*VALUES.get(feature.name, [0.0, 1.0, 2.0, 2.5, 4.0]), None] for feature in FEATURES}
    return trees, program, [{name: draw.choice(values) for name, values in choices.items()} for _ in range(19)]


def by_definition(trees, program, row):
    """Shapley's sum over all coalitions, where a column outside the coalition follows the training rows."""

    def weight(node):
        return node[1] if len(node) == 2 else weight(node[1]) + weight(node[2])

    def mean(node, known):
        if len(node) == 2:
            return np.array(node[0])
        test, yes, no = node
        if test.feature in known:
            return mean(yes if holds(test, row[test.feature], program.variables[test.feature].codes) else no, known)
        share = weight(yes) / weight(node) if weight(node) else 0.5
        return share * mean(yes, known) + (1 - share) * mean(no, known)

    def worth(known):
        scores = np.array(program.combine.start)
        for root, slot in trees:
            scores[slice(None) if slot is None else [slot]] += mean(root, known)
        return scores / 2

    count = len(row)
    worths = {frozenset(known): worth(known) for size in range(count + 1) for known in combinations(row, size)}
    values = [
        sum(
            (worths[known | {name}] - before) * factorial(len(known)) * factorial(count - 1 - len(known))
            for known, before in worths.items()
            if name not in known
        )
        / factorial(count)
        for name in row
    ]
    return np.array([*values, worths[frozenset()]]).T.ravel()


@settings(max_examples=40, deadline=None)
@given(st.integers(0, 2**32).map(random.Random))
def test_they_are_shapley_values(draw):
    trees, program, rows = random_case(draw)
    frame = pd.DataFrame(rows, dtype=object)
    found = rulec.contributions(program, frame).to_numpy()
    for place in (0, 7, 18):
        assert found[place] == pytest.approx(by_definition(trees, program, rows[place]), abs=1e-13)
    scores = evaluate(program, frame).scores
    assert found.reshape(*scores.shape, -1).sum(axis=2) == pytest.approx(scores, abs=1e-13)


def test_a_deep_tree_adds_up():
    names = [f"x{number}" for number in range(120)]
    rules = (Rule(name, (Range(name, Bound(0.99, False)),), (float(at),), weight=1.0) for at, name in enumerate(names))
    tree = RuleList("tree1", tuple(rules), Rule("default", (), (-5.0,), weight=30.0))
    program = Program(tuple(Feature(name, Kind.NUMBER) for name in names), Target("y"), (tree,), Sum((0.0,)))
    rows = np.random.default_rng(0).random((600, len(names)))
    assert rulec.contributions(program, rows).sum(axis=1).to_numpy() == pytest.approx(program.predict(rows), abs=1e-10)


def test_a_frame_keeps_its_index_and_every_declared_column():
    found = rulec.contributions(rulec.parse(MODEL), ROWS, keep="id")
    assert list(found) == ["id", "income", "debt", "housing", "unused", "base"]
    assert found.loc[5].tolist() == pytest.approx([7, -1.575, -0.525, -0.6, 0, 0.6])
    assert rulec.contributions(rulec.parse(MODEL), ROWS[:0]).shape == (0, 5)


def test_the_terms_of_an_additive_model_count_for_their_raw_columns():
    found = rulec.contributions(rulec.parse(ADDITIVE), pd.DataFrame(ADDITIVE_ROWS))
    assert found.to_dict("list") == {
        "income": [8, -2],
        "debt": [0, 0],
        "kind": [6, -2],
        "ratio": [3, -1],
        "debt & kind": [-2, 0],
        "base": [9, 9],
    }
    assert (
        found.sum(axis=1).tolist()
        == rulec.predict(rulec.parse(ADDITIVE), pd.DataFrame(ADDITIVE_ROWS)).prediction.tolist()
    )


def reasons(program=MODEL, **options):
    scored = rulec.predict(rulec.parse(program), ROWS, **options).filter(like="reason_")
    return [[reason for reason in row if isinstance(reason, str)] for row in scored.to_numpy()]


def test_reasons_explain_the_class_that_sounds_like_the_event():
    assert reasons() == [[], []]
    assert reasons(reasons=True) == [["income", "housing", "debt"], []]
    assert reasons(positive_class="good") == [[], ["income", "housing", "debt"]]
    assert reasons(MODEL.replace('"bad", "good"', "0, 1"), reasons=True)[0] == []


def test_the_reasons_of_a_number_say_what_raises_it_unless_low_is_the_risk():
    text = MODEL.replace('class "bad", "good"', "number").replace("  link logistic\n  label cutoff > 0\n", "")
    assert reasons(text, reasons=True)[0] == reasons(text, positive_class="low")[1] == []
    assert reasons(text, positive_class="low")[0] == ["income", "housing", "debt"]


def test_columns_with_one_phrase_count_together():
    phrases = {"debt": "Outgoings", "housing": "Outgoings", "absent": "Nothing"}
    with pytest.warns(rulec.RulecWarning, match="no phrase for 'income',"):
        assert reasons(reasons=phrases)[0] == ["income", "Outgoings"]
    assert reasons(MODEL.replace("0.6 ", "1.2 "), reasons=phrases | {"income": "Pay"})[0] == ["Outgoings", "Pay"]


def test_the_commands(cli, tmp_path):
    rules, data, phrases = (tmp_path / name for name in ("m.rules", "rows.csv", "reasons.csv"))
    rules.write_text(MODEL)
    ROWS.to_csv(data, index=False)
    phrases.write_text('column,reason\nincome,"=Low, for the amount"\n')
    assert cli("contributions", rules, data, "--keep", "id").out.startswith(
        "id,income,debt,housing,unused,base\n7,-1.57"
    )
    assert ",income,housing,debt,\n" in cli("predict", rules, data, "--top-reasons").out
    assert ',"\'=Low, for the amount",housing,debt,\n' in cli("predict", rules, data, "--reasons", phrases).out
    verified = cli("verify", rules, "--to", "python", "--reasons", phrases).out
    assert "agrees" in verified
    assert "Contributions were compared on every row" in verified


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (MODEL.replace(" [weight 50]", ""), {}, "list tree2 lacks some.*import it again"),
        (MODEL.replace("if income <= 1000 then", "if income <= 900 then"), {}, "stops being one at rule r2"),
        (MODEL.replace('in {"rent"}', 'in {"rent"} and debt > 1'), {}, "stops being one at rule r1"),
        (CREDIT, {}, "score or a probability|rule list"),
        (MODEL, {"reasons": {"salary": "Low"}}, "none of the model's columns"),
        (MODEL, {"positive_class": "poor"}, "not a class"),
        (ADDITIVE, {"reasons": {"debt": "High"}}, "their own reasons"),
    ],
)
def test_refusals(text, options, message):
    with pytest.raises(rulec.RulecError, match=message):
        rulec.compile(rulec.parse(text), "python", contributions=True, **options)


@pytest.mark.parametrize("target", sorted(TARGETS.keys() - set(CONTRIBUTING)))
def test_other_targets_refuse(target):
    with pytest.raises(rulec.RulecError, match="cannot give contributions"):
        rulec.compile(rulec.parse(MODEL), target, contributions=True)


@each_of(CONTRIBUTING, heavy=("c", "java"))
def test_generated_code_gives_the_same(engines, target):
    awkward = {"income": 'a "b" \\u0041 */ ??/ é\n', "debt": "same", "housing": "same"}
    constant = MODEL[: MODEL.index("list tree1")] + "list tree1\n  default: else 1 [weight 1]\n"
    rows = ROWS.astype(object).where(ROWS.notna(), None).to_dict("records")
    cases = [(rulec.parse(MODEL), rows, {"reasons": awkward}), (rulec.parse(ADDITIVE), ADDITIVE_ROWS, {})]
    cases.append((rulec.parse(constant), rows, {}))
    for seed in range(5):
        _, program, rows = random_case(random.Random(seed))
        cases.append((program, rows, {"positive_class": "q"} if program.target.classes and seed % 2 else {}))
    jobs = []
    for number, (program, rows, options) in enumerate(cases):
        code = CompileOptions(package=f"case{number}", contributions=True, **options)
        jobs.append(Job(program, generate(program, target, code), rows, code))
    for job, found in zip(jobs, engines[target].run(jobs), strict=True):
        assert contribution_mismatches(job, found) == []


@pytest.mark.parametrize(("right", "wrong"), [("0.25)", "0.2500001)"), ("-= value", "+= value")])
def test_verify_finds_a_planted_mistake(right, wrong):
    program = rulec.parse(MODEL)
    source = rulec.compile(program, "python", contributions=True)
    assert rulec.verify(program, "python", code=source, contributions=True).ok
    assert rulec.verify(program, "python", code=source.replace(right, wrong), contributions=True).differs

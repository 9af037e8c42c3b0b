"""Every way of scoring many rows gives the interpreter's answers."""

import gc
import pickle
import random
import subprocess
import sys
import threading
import weakref
from dataclasses import replace
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rulec
from rulec_runtime import accelerator, grid, scorer
from rulec_runtime.batch import evaluate
from rulec_runtime.interpreter import interpret
from rulec_runtime.ir import Bound, Feature, Kind, Members, Missing, Program, Range, Rule, RuleList, Sum, Target
from rulec_runtime.threads import limited_threads
from tests.samples import CREDIT
from tests.strategies import programs, with_rows

every_way = pytest.mark.parametrize(
    "way",
    [
        "sieve",
        "walk",
        pytest.param("compiled sieve", marks=pytest.mark.heavy),
        pytest.param("compiled walk", marks=pytest.mark.heavy),
    ],
)


def scored(program, rows, way, copies=1):
    """The sizes at which the scorer changes its way are set so that it takes this one."""
    program = replace(program)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scorer, "_loaded", {})
        patch.setattr(scorer, "_SMALL_JOB", -1)
        patch.setattr(scorer, "_PATIENCE", -1)
        patch.setattr(accelerator, "modules", ["rulec.base.scoring_kernels"] * ("compiled" in way))
        prepared = scorer.scorer_of(program)
        prepared.walks = prepared.kernel_walks = "walk" in way
        answers = evaluate(
            program, {column.name: [row[column.name] for row in rows] * copies for column in program.features}
        )
        assert bool(scorer._loaded) == ("compiled" in way)
    return answers


def assert_same(answers, expected):
    if answers.scores is None:
        assert answers.predictions.tolist() == [answer.prediction for answer in expected]
    else:
        assert list(map(tuple, answers.scores.tolist())) == [answer.scores for answer in expected]
    if answers.rule_ids is not None:
        assert answers.rule_ids.tolist() == [answer.rule_id for answer in expected]
    if answers.points is not None:
        assert list(map(tuple, answers.card_reasons)) == [answer.card_reasons for answer in expected]


@every_way
@settings(max_examples=40, deadline=None)
@given(case=with_rows(st.sampled_from(["sum", "sum", "list", "vote", "card"]).flatmap(programs)))
def test_any_program(way, case):
    program, rows = case
    expected = [interpret(program, row) for row in rows]
    assert_same(scored(program, rows, way), expected)
    assert_same(scored(program, rows, way, copies=50), expected * 50)
    if way == "walk":
        for row, answer in zip(rows, expected, strict=True):
            assert_same(evaluate(program, {name: [value] for name, value in row.items()}), [answer])


@cache
def large_model(float32):
    """Columns of hundreds of thresholds, sets, lists of over 255 rules, and lists for one score and for all three."""
    draw = random.Random(0)

    def test():
        name = draw.choice("xxxyck")
        missing = draw.random() < 0.3
        if draw.random() < 0.05:
            return Missing(name, missing)
        if name in "ck":
            members = draw.sample(range(60), draw.randint(1, 40))
            return Members(name, tuple(map(str if name == "c" else int, members)), draw.random() < 0.5, missing)
        low, high = (Bound(eighths / 8, draw.random() < 0.5) for eighths in sorted(draw.sample(range(-400, 400), 2)))
        return Range(name, *draw.choice([(low, None), (None, high), (low, high)]), missing)

    def paths(leaves):
        if leaves == 1:
            return [()]
        lead = test()
        first = draw.randint(1, leaves // 2)
        return [(lead, *path) for path in paths(first)] + paths(leaves - first)

    def tree(leaves, slot):
        found = [
            Rule(f"r{number}", tests, tuple(draw.uniform(-1, 1) for _ in range(3 if slot is None else 1)))
            for number, tests in enumerate(paths(leaves))
        ]
        return RuleList(f"t{leaves}", tuple(found[:-1]), found[-1], slot)

    kinds = {"x": Kind.NUMBER, "y": Kind.NUMBER, "c": Kind.CATEGORY, "k": Kind.INTEGER}
    lists = tuple(tree(leaves, draw.choice([None, 0, 2])) for leaves in (31, 1, 2, 256, 257, 700, 64, 5, 9, 33))
    features = tuple(Feature(*pair) for pair in kinds.items())
    program = Program(features, Target("t", ("a", "b", "c")), lists, Sum((0.1, 0.2, 0.3), float32))
    values = {"x": lambda: draw.randrange(-410, 410) / 8, "c": lambda: str(draw.randrange(70))}
    values |= {"y": values["x"], "k": lambda: draw.randrange(70)}
    rows = [{name: values[name]() if draw.random() < 0.9 else None for name in kinds} for _ in range(301)]
    return program, rows, [interpret(program, row) for row in rows]


@every_way
@pytest.mark.parametrize("float32", [False, True])
def test_a_large_model_over_many_blocks_and_threads(way, float32, monkeypatch):
    program, rows, expected = large_model(float32)
    monkeypatch.setattr("rulec_runtime.threads._MIN_THREADED_WORK", 0)
    with limited_threads(2):
        assert_same(scored(program, rows, way, copies=60), expected * 60)
    assert_same(scored(program, rows[:2], way), expected[:2])
    assert_same(scored(program, [], way), [])


@pytest.mark.parametrize("way", ["grid", pytest.param("compiled grid", marks=pytest.mark.heavy)])
def test_long_lists_on_one_or_two_columns(way):
    program, rows, _ = large_model(False)

    def on(names, rule_list):
        rules = (replace(rule, tests=tuple(t for t in rule.tests if t.feature in names)) for rule in rule_list.rules)
        return replace(rule_list, rules=tuple(rule for rule in rules if len(rule.tests) > 1 or "x" not in names)[:90])

    lists = map(on, ["x", "y", "ck", "xc", "xy", "xk", "x", "x", "xy", "xy"], program.lists)
    lists = tuple(replace(one, rules=tuple(rule for rule in one.rules if rule.tests)) for one in lists)
    program = replace(program, lists=lists)
    expected = [interpret(program, row) for row in rows]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(grid, "_FEWEST_RULES", 0)
        assert grid.grid_of(scorer.scorer_of(program).plan)
        for count in (0, 1, len(rows)):
            assert_same(
                scored(program, rows[:count], way, copies=1 + count // 100), expected[:count] * (1 + count // 100)
            )


@every_way
def test_trees_with_one_test_for_each_level_and_those_that_nearly_have(way):
    program, rows, _ = large_model(False)
    tests = [rule.tests[-1] for rule in program.lists[5].rules]

    def paths(levels):
        return [(levels[0], *path) for path in paths(levels[1:])] + paths(levels[1:]) if levels else [()]

    def tree(found):
        *rules, default = (Rule(f"r{number}", path, (float(number),)) for number, path in enumerate(found))
        return RuleList("t", tuple(rules), default, 1)

    nearly = paths(tests[20:23])
    nearly[-2] = (tests[30],)
    program = replace(program, lists=(*(tree(paths(tests[depth : 2 * depth])) for depth in (1, 3, 9)), tree(nearly)))
    assert_same(scored(program, rows, way), [interpret(program, row) for row in rows])


def test_a_program_is_prepared_once_and_neither_pickled_with_that_nor_kept_alive_by_it():
    program = rulec.parse(CREDIT)
    row = {"age": [20], "monthly income": [1], "housing": ["rent"]}
    assert program.inputs
    before = pickle.dumps(program)
    assert program.predict(row).tolist() == ["bad"]
    assert scorer.scorer_of(program) is scorer.scorer_of(program)
    assert pickle.dumps(program) == before
    prepared = weakref.ref(scorer.scorer_of(program))
    del program
    gc.collect()
    assert prepared() is None


@pytest.mark.heavy
@pytest.mark.parametrize("has_numba", [True, False])
def test_only_a_large_job_loads_the_kernels_and_none_needs_them(has_numba):
    script = f"""if True:
        import pickle, sys, numpy as np, rulec
        if not {has_numba}:
            sys.modules["numba"] = None
        program = pickle.load(sys.stdin.buffer)
        x = np.linspace(-50, 50, 1000)
        small = {{"x": x, "y": -x, "k": x.round(), "c": np.full(1000, None)}}
        for _ in range(200):
            expected = program.predict_proba(small)
        assert not sys.modules.get("numba")
        found = program.predict_proba({{name: np.tile(column, 1000) for name, column in small.items()}})
        assert np.array_equal(found, np.tile(expected, (1000, 1)))
        assert ("rulec.base.scoring_kernels" in sys.modules) == {has_numba}
    """
    subprocess.run([sys.executable, "-c", script], input=pickle.dumps(large_model(False)[0]), check=True)


@pytest.mark.heavy
def test_a_busy_service_gets_the_kernels_from_another_thread(monkeypatch):
    program, rows, expected = large_model(False)
    program = replace(program)
    row = {name: [value] for name, value in rows[0].items()}
    monkeypatch.setattr(scorer, "_loaded", {})
    monkeypatch.setattr(scorer, "_SERVICE", 0.0)
    assert_same(evaluate(program, row), expected[:1])
    for thread in threading.enumerate():
        if thread.name == "rulec kernels":
            thread.join()
    assert scorer._loaded
    assert_same(evaluate(program, row), expected[:1])

"""Simplifications that keep every answer, the deciding rule's id included. A sum is left as it is."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from rulec.analysis.reach import Reach
from rulec_runtime.ir import Program, Rule, Sum


def drop_dead_rules(program: Program) -> Program:
    """Drop the rules that contradict themselves, or that earlier rules shadow."""
    reach = Reach.of(program)
    alive = (rule for at, rule in enumerate(program.rules) if reach.reaching(at, reach.boxes[at]) is not None)
    return _with_rules(program, alive)


def join_tests(program: Program) -> Program:
    """Write each rule with one test per feature."""
    reach = Reach.of(program)

    def joined(position: int, rule: Rule) -> Rule:
        if len({test.feature for test in rule.tests}) == len(rule.tests):
            return rule
        conditions = reach.grid.conditions(reach.boxes[position] or {})
        return replace(rule, tests=conditions[0]) if len(conditions) == 1 and conditions[0] else rule

    return _with_rules(program, (joined(position, rule) for position, rule in enumerate(program.rules)))


def drop_redundant_tests(program: Program) -> Program:
    """Drop the tests that the rule's other tests imply, or whose failing rows earlier rules have taken."""
    reach = Reach.of(program)
    return _with_rules(program, (replace(rule, tests=reach.needed_tests(at)) for at, rule in enumerate(program.rules)))


PASSES: tuple[Callable[[Program], Program], ...] = (drop_dead_rules, drop_redundant_tests, join_tests)


def simplify(program: Program) -> Program:
    for simplification in () if isinstance(program.combine, Sum) else PASSES:
        program = simplification(program)
    return program


def _with_rules(program: Program, rules: Iterable[Rule]) -> Program:
    return replace(program, lists=(replace(program.lists[0], rules=tuple(rules)),))

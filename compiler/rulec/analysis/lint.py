"""Rules that never apply and tests that change nothing: warnings of them, and a program without them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from rulec.analysis.boxes import Box, grid_of, positions
from rulec.analysis.decisions import DecisionSpace, staged_decisions
from rulec.analysis.search import UNDECIDED, Reach
from rulec.language.problems import Finding
from rulec_runtime.ir import Program, Rule, RuleList, Sum
from rulec_runtime.text import counted, format_test, name_text

_IDS_SHOWN = 5
_MOST_BOXES = 40  # in which a decision's rule is looked for


def find_warnings(program: Program) -> Iterator[Finding]:
    """The lists of a sum that is no card get none: they copy a model's trees, dead branches and all."""
    lets = {let.name for let in program.lets}
    if program.card:
        for rule_list in program.lists:
            reach = Reach(grid_of(program, rule_list.all_rules), rule_list.all_rules)
            yield from _of_list(reach, f"band {name_text(rule_list.name)}.", lets)
            if reach.reaching(len(rule_list.rules), {}) is None:
                name = f"{name_text(rule_list.name)}.{name_text(rule_list.default.id)}"
                yield Finding(f"band {name} never applies: the bands before it take every row", rule_list.default)
    elif not isinstance(program.combine, Sum):
        yield from _of_list(Reach.of(program), "rule ", lets)
    for decision, (rules, earlier) in zip(program.decisions, staged_decisions(program), strict=True):
        yield from _of_decision(decision, DecisionSpace(program, rules, earlier))


def _of_decision(decision: RuleList, space: DecisionSpace) -> Iterator[Finding]:
    """Of its tests nothing is said: a policy may well repeat what the model implies."""
    alone = Reach(space.grid, space.reach.rules)

    def can_occur(position: int, box: Box | None) -> bool:
        boxes = enumerate(space.reach.all_reaching(position, box))
        return any(
            found is UNDECIDED or count >= _MOST_BOXES or space.possible_part(found) is not None
            for count, found in boxes
        )

    for position, (rule, box) in enumerate(zip(decision.all_rules, alone.boxes, strict=True)):
        if can_occur(position, box):
            continue
        name = f"rule {name_text(decision.name)}.{name_text(rule.id)}"
        if not rule.tests:
            yield Finding(f"{name} never applies: the rules before it take every row", rule)
        elif not can_occur(0, box):
            yield Finding(f"{name} never holds: no row can have the values that it asks for", rule)
        elif alone.reaching(position, box) is None:
            yield Finding(f"{name} never applies: it is shadowed by {_shadowing(alone, position)}", rule)
        else:
            yield Finding(f"{name} never applies: earlier rules take every row that can pass its tests", rule)


def _of_list(reach: Reach, prefix: str, lets: set[str]) -> Iterator[Finding]:
    undecided = []
    for position, rule in enumerate(reach.rules[:-1]):
        name = prefix + name_text(rule.id)
        if reach.boxes[position] is None:
            is_derived = any(test.feature in lets for test in rule.tests)
            or_formula = ", or ask for what a formula cannot give" * is_derived
            yield Finding(f"{name} never holds: its tests contradict each other{or_formula}", rule)
        elif (found := reach.reaching(position, reach.boxes[position])) is None:
            yield Finding(f"{name} never applies: it is shadowed by {_shadowing(reach, position)}", rule)
        elif found is UNDECIDED:
            undecided.append(rule)
        else:
            yield from _redundant_tests(reach, position)
    if undecided:
        message = f"undecided whether any row reaches this rule ({counted(len(undecided), 'such rule')} in all)"
        yield Finding(f"{message}: the search hit its cap", undecided[0])


def _shadowing(reach: Reach, position: int) -> str:
    box = reach.boxes[position] or {}
    earlier = (1 << position) - 1
    if alone := reach.obstacles.covering(box) & earlier:
        return name_text(reach.rules[next(positions(alone))].id)
    together = reach.obstacles.touching(box) & earlier
    if together.bit_count() > _IDS_SHOWN:
        return "earlier rules together"
    return ", ".join(name_text(reach.rules[other].id) for other in positions(together)) + " together"


def _redundant_tests(reach: Reach, position: int) -> Iterator[Finding]:
    needed = reach.needed_tests(position)
    for test in reach.rules[position].tests:
        if not any(test is kept for kept in needed):
            why = (
                "the rule's other tests imply it"
                if reach.only_failing(test, needed) is None
                else "earlier rules take the rows that fail it"
            )
            yield Finding(f"the test {format_test(test)} is redundant: {why}", test)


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
    """Every row keeps its answers, the deciding rule's id included. A sum is left as it is."""
    for simplification in () if isinstance(program.combine, Sum) else PASSES:
        program = simplification(program)
    return program


def _with_rules(program: Program, rules: Iterable[Rule]) -> Program:
    return replace(program, lists=(replace(program.lists[0], rules=tuple(rules)),))

"""The totals that a sum of lists can reach, each with a box of rows that reach it.

The lists are added one at a time. Rows that have the same totals so far, and are alike in the features that later lists
test, are one state from then on. So lists on separate columns cost the number of distinct totals, not of combinations.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from operator import add

from rulec.analysis.boxes import Box, Grid, intersection
from rulec.analysis.search import UNDECIDED, Undecided
from rulec_runtime.ir import Program, Rule, Sum

Totals = tuple[float, ...]
Pieces = list[tuple[Box, Totals]]
"""Disjoint boxes that cover every row, each with what it adds."""

_MOST_PIECES = 5_000
_MOST_STEPS = 1_500_000
_EXACT_PARTS = 8  # whole numbers, halves, quarters and eighths add up with no rounding


def regions(grid: Grid, rules: Iterable[Rule]) -> list[tuple[Box, Rule]] | Undecided:
    """The rows that each rule of a list decides, as disjoint boxes."""
    found: list[tuple[Box, Rule]] = []
    left: list[Box] = [{}]
    for rule in rules:
        if (box := grid.box(rule.tests)) is not None:
            found += ((shared, rule) for piece in left if (shared := intersection(piece, box)) is not None)
            left = [rest for piece in left for rest in grid.subtract(piece, box)]
        if len(found) + len(left) > _MOST_PIECES:
            return UNDECIDED
    return found


def reachable(
    terms: Sequence[Pieces], start: Totals, is_hopeless: Callable[[Totals, Sequence[Pieces]], bool] | None = None
) -> dict[Totals, Box] | Undecided:
    """`is_hopeless` is given totals so far and the terms that remain, and says whether to give those rows up."""
    terms = _in_runs(terms)
    later = Counter(name for pieces in terms for name in _features(pieces))
    steps = 0
    states: dict[tuple[Totals, frozenset[tuple[str, int]]], Box] = {(start, frozenset()): {}}
    for place, pieces in enumerate(terms, 1):
        if (steps := steps + len(states) * len(pieces)) > _MOST_STEPS:
            return UNDECIDED
        later.subtract(_features(pieces))
        before = states
        states = {}
        rest = terms[place:]
        for (totals, _), box in before.items():
            for piece, addends in pieces:
                if (shared := intersection(box, piece)) is not None:
                    needed = frozenset(side for side in shared.items() if later[side[0]])
                    states.setdefault((tuple(map(add, totals, addends)), needed), shared)
        if is_hopeless:
            hopeless = {totals for totals in {totals for totals, _ in states} if is_hopeless(totals, rest)}
            states = {key: box for key, box in states.items() if key[0] not in hopeless}
    return {totals: box for (totals, _), box in states.items()}


def _features(pieces: Pieces) -> set[str]:
    return {name for box, _ in pieces for name in box}


def _in_runs(terms: Sequence[Pieces]) -> list[Pieces]:
    """Each next term brings in the fewest new features, so that a feature is done with soon after it is met."""
    left = [(_features(pieces), pieces) for pieces in terms]
    seen = set[str]()
    order = []
    while left:
        costs = [(len(names - seen), not names & seen) for names, _ in left]
        names, pieces = left.pop(min(range(len(left)), key=lambda at: costs[at][::-1]))
        seen |= names
        order.append(pieces)
    return order


def addend(rule: Rule) -> float:
    """What a rule adds to a sum with one score."""
    assert isinstance(rule.outcome, tuple)
    return rule.outcome[0]


def operands_of(program: Program) -> set[str]:
    """The values that a sum multiplies by."""
    exposure = program.combine.exposure if isinstance(program.combine, Sum) else None
    return {term.feature for term in program.terms} | ({exposure} if exposure is not None else set())


def rounding_of(program: Program) -> float:
    """More than the sum of a program's lists can change by, if they are added in another order."""
    total = program.combine
    assert isinstance(total, Sum)
    addends = [[addend(rule) for rule in rule_list.all_rules] for rule_list in program.lists]
    size = abs(total.start[0]) + sum(max(map(abs, numbers)) for numbers in addends)
    are_round = all((number * _EXACT_PARTS).is_integer() for number in map(float, chain(total.start, *addends)))
    if are_round and size * _EXACT_PARTS < (2**24 if total.float32 else 2**53):
        return 0.0
    return size * len(addends) * (1e-6 if total.float32 else 1e-14)

"""A first match as nested branches, in a flat run that a language writes line by line."""

from collections.abc import Iterator
from typing import NamedTuple

from rulec.targets.flow import FirstMatch
from rulec_runtime.branches import MAX_NESTING, Chain, factor
from rulec_runtime.ir import Rule, Test


class Branch(NamedTuple):
    """An arm of a chain of if, elif and else. The else has no tests, and ends its chain.

    It picks the rule at `position`. Without one, it opens a chain that stands one level deeper.
    """

    depth: int
    place: int  # in its chain
    tests: tuple[Test, ...]
    position: int | None


def branches(match: FirstMatch, nesting: int = MAX_NESTING) -> Iterator[Branch]:
    positions = match.positions

    def walk(chain: Chain, depth: int) -> Iterator[Branch]:
        for place, arm in enumerate(chain.arms):
            if isinstance(arm.then, Rule):
                yield Branch(depth, place, arm.tests, positions[id(arm.then)])
            else:
                yield Branch(depth, place, arm.tests, None)
                yield from walk(arm.then, depth + 1)
        yield Branch(depth, len(chain.arms), (), positions[id(chain.otherwise)])

    return walk(factor(match.rules, nesting), 0)

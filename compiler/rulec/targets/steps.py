"""A factored list as a flat run of steps, which a template lays out without recursion."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from rulec_runtime.branches import Chain
from rulec_runtime.ir import Rule, Test


class Step(NamedTuple):
    kind: str  # "if", "elif", "else", "end" or "leaf"
    depth: int
    text: str = ""


def branch_steps(
    node: Chain | Rule, condition: Callable[[tuple[Test, ...], int], str], leaf: Callable[[Rule], str], depth: int = 0
) -> Iterator[Step]:
    """`condition` is given the tests and their depth. What a step governs stands one level deeper."""
    if isinstance(node, Rule) or not node.arms:
        yield Step("leaf", depth, leaf(node if isinstance(node, Rule) else node.otherwise))
        return
    for position, arm in enumerate(node.arms):
        yield Step("elif" if position else "if", depth, condition(arm.tests, depth))
        yield from branch_steps(arm.then, condition, leaf, depth + 1)
    yield Step("else", depth)
    yield Step("leaf", depth + 1, leaf(node.otherwise))
    yield Step("end", depth)


def longest_chain(node: Chain | Rule) -> int:
    if isinstance(node, Rule):
        return 0
    return max([len(node.arms), *(longest_chain(arm.then) for arm in node.arms)])

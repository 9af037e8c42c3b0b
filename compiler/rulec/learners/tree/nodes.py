"""A classification tree. Nodes are numbered as in a heap: the root is 1, and node i has children 2i and 2i + 1."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rulec.learners.tree.auc import Floats
from rulec_runtime.ir import Test

ROOT = 1


@dataclass(frozen=True, slots=True)
class Node:
    """`test` leads to the node from its parent. `counts` are its rows per class, and `weights` their case weights.

    `size` is the evidence in the node: its effective number of rows.
    Pruning leaves a `pinned` node in the tree.
    """

    test: Test | None
    counts: NDArray[np.intp]
    weights: Floats
    size: float
    pinned: bool = False


@dataclass(frozen=True)
class Tree:
    """A node's class is the one with the largest weight x `favour`, which is 1 / the class's threshold."""

    nodes: dict[int, Node]
    favour: Floats

    def is_leaf(self, number: int) -> bool:
        return 2 * number not in self.nodes

    def label(self, number: int) -> int:
        return int((self.nodes[number].weights * self.favour).argmax())

    def walk(self) -> Iterator[int]:
        """Each node before its children, the left one first."""
        waiting = [ROOT]
        while waiting:
            yield (number := waiting.pop())
            if not self.is_leaf(number):
                waiting += children(number)[::-1]

    def leaves(self) -> list[int]:
        return [number for number in self.walk() if self.is_leaf(number)]

    def errors(self, number: int, class_weights: Floats) -> float:
        """The weight, with costs, of the node's rows that are not of its class."""
        masses = self.nodes[number].weights * class_weights
        return float(masses.sum() - masses[self.label(number)])


def children(number: int) -> tuple[int, int]:
    return 2 * number, 2 * number + 1


def depth(number: int) -> int:
    return number.bit_length() - 1


def is_within(number: int, top: int) -> bool:
    """Whether a node is `top`, or below it."""
    return number >= top and number >> (depth(number) - depth(top)) == top

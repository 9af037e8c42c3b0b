"""From an ensemble to the program that gives just its answers.

A tree becomes one list, with a rule for each leaf. At every split one child comes first; a rule holds only the
tests that lead to such first children, as the rules before it have taken the other rows. That is the form in which
the targets find the tree again. The smaller child comes first, which keeps a rule within log2(leaves) tests.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from rulec.coverage.conditions import ABOVE, AMONG, AT_MOST, Conditions, Terms
from rulec.coverage.to_tests import to_tests
from rulec.ensembles.ensemble import LEAF, NUMERIC, Ensemble
from rulec.language.limits import MAX_LIST_RULES, MAX_RULES
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Program, Rule, RuleList, Sum, Test

Path = tuple[tuple[Test, ...], int]
"""The tests of a rule, and its leaf."""


@dataclass(frozen=True)
class _Turns:
    """For each split, its children in the order of the list, and the test that leads to the first.

    A split that sends every value one way has no test, and only its `second` child counts.
    """

    first: list[int]
    second: list[int]
    test: list[Test | None]

    def paths(self, root: int) -> Iterator[Path]:
        pending: list[Path] = [((), root)]
        while pending:
            tests, node = pending.pop()
            if self.first[node] == LEAF:
                yield tests, node
                continue
            pending.append((tests, self.second[node]))
            if test := self.test[node]:
                pending.append(((*tests, test), self.first[node]))


def exact_program(ensemble: Ensemble) -> Program:
    """A sum of lists or, for a single plain tree, a first-match list with rule ids and probabilities."""
    if (leaves := int((ensemble.nodes.left == LEAF).sum())) > MAX_RULES:
        raise RulecError(
            f"this {ensemble.name} has {leaves:,} leaves, and a program holds at most {MAX_RULES:,} rules; "
            "fit a smaller one, or distil it with learn"
        )
    turns = _turns(ensemble)
    total = ensemble.total
    trees = [list(turns.paths(root)) for root in ensemble.roots.tolist()]
    values = ensemble.nodes.value
    if len(trees) == 1 and total == Sum((0.0,) * values.shape[1]) and len(trees[0]) <= MAX_LIST_RULES:
        rules = [_deciding_rule(rule, ensemble) for rule in _rules(trees[0], ensemble)]
        return Program(ensemble.features, ensemble.target, (RuleList("main", tuple(rules[:-1]), rules[-1]),))
    has_slots = values.shape[1] < len(total.start)
    lists = []
    for number, (paths, slot) in enumerate(zip(trees, ensemble.slots.tolist(), strict=True), 1):
        rules = _rules(paths, ensemble)
        lists.append(RuleList(f"tree{number}", tuple(rules[:-1]), rules[-1], slot if has_slots else None))
    return Program(ensemble.features, ensemble.target, tuple(lists), total)


def _rules(paths: list[Path], ensemble: Ensemble) -> list[Rule]:
    leaves = [leaf for _, leaf in paths]
    names = [*(f"r{number}" for number in range(1, len(paths))), "default"]
    values = ensemble.nodes.value[leaves].tolist()
    covers = ensemble.nodes.cover[leaves]
    has_covers = np.isfinite(covers).all() and covers.min() >= 0 and covers.any()
    weights = covers.tolist() if has_covers else [None] * len(leaves)
    return [
        Rule(name, tests, tuple(value), weight=weight)
        for name, (tests, _), value, weight in zip(names, paths, values, weights, strict=True)
    ]


def _deciding_rule(rule: Rule, ensemble: Ensemble) -> Rule:
    assert isinstance(rule.outcome, tuple)
    if not ensemble.target.classes:
        return replace(rule, outcome=rule.outcome[0])
    label = ensemble.target.classes[rule.outcome.index(max(rule.outcome))]
    return replace(rule, outcome=label, probabilities=rule.outcome)


def _turns(ensemble: Ensemble) -> _Turns:
    nodes = ensemble.nodes
    splits = np.flatnonzero(nodes.left != LEAF)
    members = nodes.members[splits]
    missing_left = nodes.missing_left[splits]
    by_set = members != NUMERIC
    threshold = nodes.threshold[splits]
    all_left = missing_left & np.where(
        by_set, np.append(ensemble.sets.all(axis=1), False)[members], threshold == np.inf
    )
    none_left = np.where(by_set, ~np.append(ensemble.sets.any(axis=1), False)[members], threshold == -np.inf)
    all_right = ~missing_left & none_left
    leaves = _leaf_counts(ensemble)
    excess = leaves[nodes.left[splits]] - leaves[nodes.right[splits]]
    # Of equal children, the first is the one whose test needs no `or missing`.
    right_first = (np.where(excess == 0, missing_left, excess > 0) | all_left) & ~all_right
    first, second = nodes.left.copy(), nodes.right.copy()
    turned = splits[right_first]
    first[turned], second[turned] = nodes.right[turned], nodes.left[turned]
    real = ~(all_left | all_right)
    tests: list[Test | None] = [None] * len(first)
    for node, test in zip(splits[real].tolist(), _tests(ensemble, splits[real], right_first[real]), strict=True):
        tests[node] = test
    return _Turns(first.tolist(), second.tolist(), tests)


def _leaf_counts(ensemble: Ensemble) -> NDArray[np.intp]:
    nodes = ensemble.nodes
    level = ensemble.roots
    levels = []
    while len(level := level[nodes.left[level] != LEAF]):
        levels.append(level)
        level = np.concatenate([nodes.left[level], nodes.right[level]])
    counts = np.ones(len(nodes.left), np.intp)
    for splits in reversed(levels):
        counts[splits] = counts[nodes.left[splits]] + counts[nodes.right[splits]]
    return counts


def _tests(ensemble: Ensemble, splits: NDArray[np.intp], to_right: NDArray[np.bool_]) -> list[Test]:
    """The test that sends a row from each split to the given side. Equal tests are one object."""
    if not len(splits):
        return []
    nodes = ensemble.nodes
    sets = ensemble.sets
    numeric = nodes.members[splits] == NUMERIC
    terms, which = Terms(
        feature=nodes.feature[splits],
        kind=np.where(numeric, np.where(to_right, ABOVE, AT_MOST), AMONG).astype(np.int8),
        threshold=np.where(numeric, nodes.threshold[splits], 0.0),
        members=np.where(numeric, -1, nodes.members[splits] + to_right * len(sets)).astype(np.int32),
        missing=nodes.missing_left[splits] != to_right,
        sets=np.vstack([sets, ~sets]),
    ).distinct()
    singles = Conditions(terms, np.arange(len(terms), dtype=np.int32)[:, None])
    tests = to_tests(singles, ensemble.features, ensemble.levels)
    return [tests[term][0] for term in which.tolist()]

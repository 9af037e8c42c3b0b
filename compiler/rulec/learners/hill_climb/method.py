"""`--method hill-climb`: RF+HC and RF+HC_CMPR (Mashayekhi and Gras)."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from rulec.base import progress
from rulec.base.jit import kernel
from rulec.coverage.bitsets import term_bits
from rulec.coverage.conditions import Conditions, distinct_rows
from rulec.coverage.paths import TreePaths, walk
from rulec.coverage.readable import readable
from rulec.coverage.to_tests import to_tests
from rulec.ensembles.ensemble import LEAF, NUMERIC
from rulec.language.limits import MAX_LIST_RULES
from rulec.learners.assembly import classes_by_frequency, vote_program
from rulec.learners.hill_climb.climbing import Draws, Electorate, Pool, climb, sweep
from rulec.learners.hill_climb.options import HillClimbOptions
from rulec.learners.stel.extracting import leaf_predictions
from rulec.learners.task import Learned, Task
from rulec.tables.labels import Labels
from rulec.tables.table import Table
from rulec_runtime.ir import Program, Sum

_K = 4  # the paper's constant in equation 1
_CELLS = 2**21  # rows x trees that are routed at a time, which bounds the memory


def learn(task: Task, options: HillClimbOptions) -> Learned:
    ensemble = task.trees or task.forest(options.max_trees)
    max_rules = min(task.max_rules or MAX_LIST_RULES, MAX_LIST_RULES if options.strict else options.initial_rules)
    with progress.stage("scoring the leaves"):
        nodes = walk(ensemble, task.max_conditions, options.max_trees)
        leaves = distinct_leaves(nodes, task.table, task.goal)
        scores = rule_scores(leaves.correct, leaves.wrong, leaves.length if options.rule_score == "cmpr" else None)
        # A leaf that holds every row has no test left to print.
        usable = np.flatnonzero((scores > 0) & (leaves.correct + leaves.wrong < task.table.row_count))
    if not len(usable):
        return Learned(vote_program(task, [], []), ensemble)
    with progress.stage(f"drawing from {len(usable):,} rules"):
        climbs = _draw(scores[usable], min(options.initial_rules, max_rules), options, task.seed)
        drawn = np.unique(np.concatenate([part for draws in climbs for part in (draws.start, draws.additions)]))
        candidates = usable[drawn]
        conditions = readable(nodes.conditions(leaves.position[candidates]), task.table)
        outcomes = leaves.outcome[candidates]
        pool = _pool(conditions, outcomes, scores[candidates], task)
        climbs = _renumbered(climbs, drawn, conditions, outcomes)
    members = _best_set(pool, climbs, max_rules, options)
    return Learned(_program(task, conditions.take(members), outcomes[members]), ensemble)


def _draw(scores: NDArray[np.float64], initial_rules: int, options: HillClimbOptions, seed: int) -> list[Draws]:
    """All the luck of every climb, drawn beforehand. A rule's chance is in proportion to its score."""
    random = np.random.default_rng(seed)
    size = min(initial_rules, len(scores))
    additions = random.choice(len(scores), (options.restarts, options.steps), p=scores / scores.sum())
    return [
        Draws(
            # The first to finish a race with exponential times: a draw without replacement, in one pass.
            start=np.sort(np.argpartition(random.standard_exponential(len(scores)) / scores, size - 1)[:size]),
            additions=newcomers,
            adds=random.random(options.steps) < 0.5,
            spins=random.random(options.steps),
        )
        for newcomers in additions
    ]


def _pool(conditions: Conditions, outcomes: NDArray[np.intp], scores: NDArray[np.float64], task: Task) -> Pool:
    rank = np.argsort(classes_by_frequency(task.goal))
    bits = term_bits(conditions.terms, task.table)
    return Pool(bits, conditions.ids, rank[outcomes], scores, conditions.lengths, rank[task.goal.values], len(rank))


def _renumbered(
    climbs: list[Draws], drawn: NDArray[np.intp], conditions: Conditions, outcomes: NDArray[np.intp]
) -> list[Draws]:
    """The draws as positions in the pool. Rules that now read the same share the position of the first."""
    first, which = distinct_rows(np.column_stack([conditions.ids, outcomes]))
    position = np.zeros(drawn[-1] + 1, np.intp)
    position[drawn] = first[which]
    return [replace(draws, start=position[draws.start], additions=position[draws.additions]) for draws in climbs]


def _best_set(pool: Pool, climbs: list[Draws], max_rules: int, options: HillClimbOptions) -> NDArray[np.intp]:
    """The best climb's rules, by class and then by score. Ties go to fewer rules, then fewer tests."""

    def standing(voters: Electorate) -> tuple[int, ...]:
        return *voters.merit(options.strict), -len(voters.members), -int(pool.length[voters.members].sum())

    with progress.stage("climbing"):
        best = max((climb(pool, draws, max_rules, options.strict) for draws in climbs), key=standing)
        if options.sweep:
            sweep(best)
    members = np.sort(best.members)
    return members[np.lexsort((-pool.score[members], pool.outcome[members]))]


def _program(task: Task, conditions: Conditions, outcomes: NDArray[np.intp]) -> Program:
    tested = conditions.lengths > 0  # on a huge table, merging thresholds may leave a rule with no test
    tests = to_tests(conditions.take(tested), task.table.features, task.table.levels)
    return vote_program(task, tests, outcomes[tested].tolist())


@dataclass(frozen=True)
class Leaves:
    """Per candidate: its position in the walk, its class, the rows that it gets right and wrong, and its length."""

    position: NDArray[np.intp]
    outcome: NDArray[np.intp]
    correct: NDArray[np.int64]
    wrong: NDArray[np.int64]
    length: NDArray[np.int64]


def rule_scores(
    correct: NDArray[np.int64], wrong: NDArray[np.int64], length: NDArray[np.int64] | None = None
) -> NDArray[np.float64]:
    """Equation 1 or, given the lengths, equation 2. A rule that covers no row scores 0."""
    score = (correct - wrong) / np.maximum(correct + wrong, 1) + correct / (wrong + _K)
    return np.asarray(score if length is None else score + correct / length)


def distinct_leaves(nodes: TreePaths, table: Table, goal: Labels) -> Leaves:
    """Leaves count as one if they have the same class, test the same features the same way and cover the same rows."""
    ends = np.flatnonzero(nodes.is_end)
    ends = ends[np.argsort(nodes.tree[ends], kind="stable")]  # tree by tree, which is kinder to the cache
    # A set is fingerprinted by the sum of its members' random keys.
    keys = np.random.default_rng(0)
    counts, rows_key = _route(nodes, ends, table, goal, keys.random(table.row_count))
    tests = 2 * len(table.features)
    length, tests_key = _distinct_tests(ends, nodes.parent, _test_ids(nodes), keys.integers(2**40, size=tests))
    predicts, of_leaf = leaf_predictions(nodes.ensemble, nodes.node[ends])
    outcome = np.where(predicts, of_leaf, counts.argmax(axis=1))
    correct = counts[np.arange(len(ends)), outcome]
    first = np.sort(np.unique(rows_key.view(np.int64) ^ (tests_key + outcome), return_index=True)[1])
    return Leaves(ends[first], outcome[first], correct[first], (counts.sum(axis=1) - correct)[first], length[first])


def _route(
    nodes: TreePaths, ends: NDArray[np.intp], table: Table, goal: Labels, row_keys: NDArray[np.float64]
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """For each end: its rows in each class, and the sum of their keys."""
    ensemble, classes = nodes.ensemble, len(goal.target.classes)
    # Trees whose leaves hold their own number, each tree adding to a score of its own, tell where every row lands.
    left, number = ensemble.nodes.left.copy(), np.zeros((len(ensemble.nodes.left), 1))
    left[nodes.node[ends]], number[nodes.node[ends], 0] = LEAF, np.arange(len(ends))
    numbered = replace(ensemble, nodes=replace(ensemble.nodes, left=left, value=number))
    trees, step = np.unique(nodes.tree[ends]), max(_CELLS // table.row_count, 1)
    counts, keys = np.zeros((len(ends), classes), np.int64), np.zeros(len(ends))
    for first in range(0, len(trees), step):
        roots = ensemble.roots[trees[first : first + step]]
        some = replace(
            numbered, roots=roots, slots=np.arange(len(roots), dtype=np.int32), total=Sum((0.0,) * len(roots))
        )
        _add_rows(some.scores(table), goal.values, row_keys, counts, keys)
    return counts, keys


def _test_ids(nodes: TreePaths) -> NDArray[np.int64]:
    """For the test that leads to each node, a number that it shares with those that it would merge with."""
    tree_nodes = nodes.ensemble.nodes
    is_lower_bound = (tree_nodes.left[nodes.split] != nodes.node) & (tree_nodes.members[nodes.split] == NUMERIC)
    return np.asarray(2 * tree_nodes.feature[nodes.split] + is_lower_bound, np.int64)


@kernel
def _add_rows(
    landed: NDArray[np.float64],
    classes: NDArray[np.int64],
    row_keys: NDArray[np.float64],
    counts: NDArray[np.int64],
    keys: NDArray[np.float64],
) -> None:
    for row in range(len(landed)):
        for end in landed[row]:
            counts[int(end), classes[row]] += 1
            keys[int(end)] += row_keys[row]


@kernel
def _distinct_tests(
    ends: NDArray[np.intp], parent: NDArray[np.intp], test: NDArray[np.int64], test_keys: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For each end, the number of distinct tests on its path, and the sum of their keys."""
    length, keys = np.zeros(len(ends), np.int64), np.zeros(len(ends), np.int64)
    last_seen_by = np.full(len(test_keys), -1)
    for end in range(len(ends)):
        node = ends[end]
        while node >= 0:
            if last_seen_by[test[node]] != end:
                last_seen_by[test[node]] = end
                length[end] += 1
                keys[end] += test_keys[test[node]]
            node = parent[node]
    return length, keys

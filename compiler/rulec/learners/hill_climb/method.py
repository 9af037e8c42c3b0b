"""`--method hill-climb`: RF+HC and RF+HC_CMPR (Mashayekhi and Gras)."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rulec.base import progress
from rulec.coverage.bitsets import term_bits
from rulec.coverage.conditions import Conditions, distinct_rows
from rulec.coverage.paths import walk
from rulec.coverage.readable import readable
from rulec.coverage.to_tests import to_tests
from rulec.ensembles.forest import train_forest
from rulec.language.limits import MAX_LIST_RULES
from rulec.learners.hill_climb.climbing import Draws, Electorate, Pool, climb, sweep
from rulec.learners.hill_climb.leaves import distinct_leaves, rule_scores
from rulec.learners.hill_climb.options import HillClimbOptions
from rulec.learners.task import Learned, Task
from rulec.learners.voting import classes_by_frequency, vote_program
from rulec_runtime.ir import Program


def learn(task: Task, options: HillClimbOptions) -> Learned:
    ensemble = task.model or train_forest(task.table, task.goal, task.seed, options.max_trees)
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
    random, size, chances = np.random.default_rng(seed), min(initial_rules, len(scores)), scores / scores.sum()
    additions = random.choice(len(scores), (options.restarts, options.steps), p=chances)
    return [
        Draws(
            # The first to finish a race with exponential times: a draw without replacement, in one pass.
            start=np.sort(np.argpartition(random.standard_exponential(len(scores)) / scores, size - 1)[:size]),
            additions=own,
            adds=random.random(options.steps) < 0.5,
            spins=random.random(options.steps),
        )
        for own in additions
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

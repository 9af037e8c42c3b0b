"""The search for the best list of each size, by several walkers at once."""

import numpy as np

from rulec.base.jit import in_threads
from rulec.learners.refine.posing import Posed
from rulec.learners.refine.problem import Draft, Problem
from rulec.learners.refine.walker import Walker

_SHARE_APART = 0.6  # of the work, before the walkers go on from the best list of either
_WORK_PER_CELL, _MOST_WORK = 100, 1e9


def search(posed: Posed, max_rules: int, effort: float, seed: int) -> list[Draft]:
    """The best lists found, from the empty one up, each longer and better than the one before.

    There are always two walkers, and they meet after a fixed amount of work, so threads cannot change the result.
    """
    work = effort * _usual_work(posed.problem, max_rules)
    team = [Walker(posed, max_rules, np.random.default_rng([seed, number])) for number in range(2)]

    def walk_apart(part: slice) -> None:
        for walker in team[part]:
            if walker is team[1]:
                walker.start_by_covering()
            walker.grow()
            walker.wander(work * _SHARE_APART)

    def walk_on(part: slice) -> None:
        for walker in team[part]:
            walker.grow()
            walker.wander(work * (1 - _SHARE_APART))

    for walk in (walk_apart, walk_on):
        in_threads(walk, len(team), work)
        for scored in [*team[0].best.values(), *team[1].best.values()]:
            for walker in team:
                walker.record(scored)
    team[0].shrink()
    return [scored.draft for scored in team[0].frontier()]


def sketch(posed: Posed, max_rules: int, seed: int) -> list[Draft]:
    """The same, roughly, quickly and on one thread."""
    walker = Walker(posed, max_rules, np.random.default_rng(seed))
    walker.grow()
    walker.shrink()
    return [scored.draft for scored in walker.frontier()]


def _usual_work(problem: Problem, max_rules: int) -> float:
    """In histogram updates, of which a core does about a billion a second."""
    return min(_WORK_PER_CELL * (len(problem.cells) + 10 * len(problem.sums)) * max_rules, _MOST_WORK)

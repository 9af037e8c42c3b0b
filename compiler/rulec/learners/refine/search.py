"""The search for the best list of each size, by several walkers at once."""

import numpy as np

from rulec.base.jit import in_threads
from rulec.learners.refine.grid import Grid
from rulec.learners.refine.posing import Posed
from rulec.learners.refine.problem import Draft, Problem
from rulec.learners.refine.walker import Walker

_SHARE_APART = 0.65  # of the work, before the walkers go on from the best list of either
_WORK_PER_CELL, _MOST_WORK = 70, 8e8


def search(posed: Posed, max_rules: int) -> tuple[Grid, list[Draft]]:
    """The best lists found, from the empty one up, each longer and better than the one before; and their grid.

    There are always two walkers, and they meet after a fixed amount of work, so threads cannot change the result.
    """
    work = posed.brief.effort * _usual_work(posed.problem, max_rules)
    rngs = np.random.default_rng(posed.brief.seed).spawn(2)
    team = [Walker(posed, max_rules, rng) for rng in rngs]
    drafts = _walk(team, work * _SHARE_APART, covering=team[1])
    finer = posed.zoomed(drafts[-1])
    team = [Walker(finer, max_rules, rng) for rng in rngs]
    for draft in drafts:
        adopted = finer.adopt(draft, posed.grid)
        for walker in team:
            walker.adopt(adopted)
    return finer.grid, _walk(team, work * (1 - _SHARE_APART))


def _walk(team: list[Walker], work: float, covering: Walker | None = None) -> list[Draft]:
    def advance(part: slice) -> None:
        for walker in team[part]:
            if walker is covering:
                walker.start_by_covering()
            walker.grow()
            walker.wander(work)
            if covering is None:
                walker.shrink()

    in_threads(advance, len(team), work)
    for scored in team[1].best.values():
        team[0].record(scored)
    return [scored.draft for scored in team[0].frontier()]


def sketch(posed: Posed, max_rules: int) -> list[Draft]:
    """A rough list of each size, quickly and on one thread."""
    walker = Walker(posed, max_rules, np.random.default_rng(posed.brief.seed))
    walker.grow()
    walker.shrink()
    return [scored.draft for scored in walker.frontier()]


def _usual_work(problem: Problem, max_rules: int) -> float:
    """In histogram updates, of which a core does about a billion a second."""
    return min(_WORK_PER_CELL * (len(problem.cells) + 10 * len(problem.sums)) * max_rules, _MOST_WORK)

"""Hill climbing over sets of voting rules. A move recounts only the rows that its rule covers."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rulec.base.jit import kernel, popcount
from rulec.coverage.bitsets import Bits, all_rows
from rulec.coverage.counting import Ids, intersect


@dataclass(frozen=True)
class Pool:
    """The rules that a climb may use. Classes are numbered so that the lower wins a tie, and 0 is the default."""

    bits: Bits
    ids: Ids
    outcome: NDArray[np.int64]
    score: NDArray[np.float64]
    length: NDArray[np.intp]
    truth: NDArray[np.int64]  # per row
    class_count: int


@dataclass(frozen=True)
class Draws:
    """One climb's luck: its first rules and, per step, a rule to add, whether to, and a number from 0 to 1."""

    start: NDArray[np.intp]
    additions: NDArray[np.intp]
    adds: NDArray[np.bool_]
    spins: NDArray[np.float64]


class Electorate:
    """A set of rules, its votes on every row, and how many rows they get right."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.members: list[int] = []
        self.correct = int((pool.truth == 0).sum())
        self._votes = np.zeros((len(pool.truth), pool.class_count), np.int32)
        self._is_right = pool.truth == 0
        self._every_row = all_rows(len(pool.truth))

    def add(self, rule: int) -> None:
        self.members.append(rule)
        self._cast(rule, 1)

    def remove(self, rule: int) -> None:
        self.members.remove(rule)
        self._cast(rule, -1)

    def _cast(self, rule: int, votes: int) -> None:
        pool = self.pool
        self.correct += _cast(
            pool.bits,
            pool.ids[rule],
            self._every_row,
            pool.outcome[rule],
            votes,
            pool.truth,
            self._votes,
            self._is_right,
        )


def climb(pool: Pool, draws: Draws, max_rules: int) -> Electorate:
    """Add or remove one rule at a time, and keep the move only if more rows come out right.

    A full set could never gain a rule, so there an addition takes the place of a member.
    """
    voters = Electorate(pool)
    for rule in dict.fromkeys(draws.start.tolist()):
        voters.add(rule)
    for newcomer, adds, spin in zip(draws.additions.tolist(), draws.adds.tolist(), draws.spins.tolist(), strict=True):
        size = len(voters.members)
        if adds and newcomer not in voters.members:
            _try_move(voters, newcomer, voters.members[int(spin * size)] if size == max_rules else None)
        elif not adds and size > 1:
            wheel = pool.score[voters.members].cumsum()
            _try_move(voters, None, voters.members[wheel[:-1].searchsorted(spin * wheel[-1])])
    return voters


def sweep(voters: Electorate) -> None:
    """Drop every rule that no training row needs, the lowest scores first. The paper has no such step."""
    size = 0
    while size != len(voters.members):
        size = len(voters.members)
        for rule in sorted(voters.members, key=voters.pool.score.__getitem__):
            if len(voters.members) > 1:
                _try_move(voters, None, rule, least_gain=0)


def _try_move(voters: Electorate, added: int | None, removed: int | None, least_gain: int = 1) -> None:
    before = voters.correct
    _move(voters, added, removed)
    if voters.correct - before < least_gain:
        _move(voters, removed, added)


def _move(voters: Electorate, added: int | None, removed: int | None) -> None:
    if added is not None:
        voters.add(added)
    if removed is not None:
        voters.remove(removed)


@kernel
def _cast(
    bits: Bits,
    condition: Ids,
    every_row: Bits,
    outcome: int,
    change: int,
    truth: NDArray[np.int64],
    votes: NDArray[np.int32],
    is_right: NDArray[np.bool_],
) -> int:
    """Change one class's votes on a condition's rows. Returns the gain in rows that come out right."""
    rows, one, gain = np.empty_like(every_row), np.uint64(1), 0
    intersect(bits, condition, every_row, rows)
    for word in range(len(rows)):
        rest = rows[word]
        while rest:
            row = word * 64 + popcount(~rest & (rest - one))
            votes[row, outcome] += change
            winner = 0
            for other in range(1, votes.shape[1]):
                if votes[row, other] > votes[row, winner]:
                    winner = other
            gain += int(winner == truth[row]) - int(is_right[row])
            is_right[row] = winner == truth[row]
            rest &= rest - one
    return gain

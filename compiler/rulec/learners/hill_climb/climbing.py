"""Hill climbing over sets of voting rules. A move recounts only the rows that its rule covers."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rulec.base.jit import kernel, popcount
from rulec.coverage.bitsets import Bits, all_rows
from rulec.coverage.counting import Ids, intersect

_MARGIN_UNIT = 2**24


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
    """A set of rules and its votes on every row.

    `correct` counts the rows that they get right. `margin` adds up, with diminishing returns, by how many votes
    each row's true class leads or trails.
    """

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.members: list[int] = []
        self.correct, self.margin = int((pool.truth == 0).sum()), 0
        self._votes = np.zeros((len(pool.truth), pool.class_count), np.int32)
        self._every_row = all_rows(len(pool.truth))

    def move(self, added: int | None, removed: int | None) -> None:
        if added is not None:
            self.members.append(added)
            self._cast(added, 1)
        if removed is not None:
            self.members.remove(removed)
            self._cast(removed, -1)

    def merit(self, strict: bool) -> tuple[int, int]:
        """Training accuracy soon stops telling sets apart, and the margin then does. The paper has only the first."""
        return self.correct, 0 if strict else self.margin

    def _cast(self, rule: int, change: int) -> None:
        pool = self.pool
        gains = _cast(pool.bits, pool.ids[rule], self._every_row, pool.outcome[rule], change, pool.truth, self._votes)
        self.correct += gains[0]
        self.margin += gains[1]


def climb(pool: Pool, draws: Draws, max_rules: int, strict: bool) -> Electorate:
    """Add or remove one rule at a time, and keep the move only if the set's merit rises.

    A full set could never gain a rule, so there an addition takes the place of a member.
    """
    voters = Electorate(pool)
    for rule in dict.fromkeys(draws.start.tolist()):
        voters.move(rule, None)
    for newcomer, adds, spin in zip(draws.additions.tolist(), draws.adds.tolist(), draws.spins.tolist(), strict=True):
        members = voters.members
        if adds and newcomer not in members:
            added, removed = newcomer, members[int(spin * len(members))] if len(members) == max_rules else None
        elif not adds and len(members) > 1:
            wheel = pool.score[members].cumsum()
            added, removed = None, members[wheel[:-1].searchsorted(spin * wheel[-1])]
        else:
            continue
        before = voters.merit(strict)
        voters.move(added, removed)
        if voters.merit(strict) <= before:
            voters.move(removed, added)
    return voters


def sweep(voters: Electorate) -> None:
    """Drop every rule that training accuracy does not need, the lowest scores first. The paper has no such step."""
    size = 0
    while size != len(voters.members):
        size = len(voters.members)
        for rule in sorted(voters.members, key=voters.pool.score.__getitem__):
            before = voters.correct
            voters.move(None, rule)
            if voters.correct < before or not voters.members:
                voters.move(rule, None)


@kernel
def _cast(
    bits: Bits,
    condition: Ids,
    every_row: Bits,
    outcome: int,
    change: int,
    truth: NDArray[np.int64],
    votes: NDArray[np.int32],
) -> tuple[int, int]:
    """Change one class's votes on a condition's rows. Returns the gains in right rows and in margin."""
    rows, one, correct, margin = np.empty_like(every_row), np.uint64(1), 0, 0
    intersect(bits, condition, every_row, rows)
    for word in range(len(rows)):
        rest = rows[word]
        while rest:
            row = word * 64 + popcount(~rest & (rest - one))
            was_right, old_margin = _standing(votes, row, truth[row])
            votes[row, outcome] += change
            is_right, new_margin = _standing(votes, row, truth[row])
            correct += is_right - was_right
            margin += new_margin - old_margin
            rest &= rest - one
    return correct, margin


@kernel
def _standing(votes: NDArray[np.int32], row: int, truth: int) -> tuple[int, int]:
    """Whether the true class wins a row, and its lead as lead / (|lead| + 1), in whole units so that sums are exact."""
    rival, most = 0, -1
    for other in range(votes.shape[1]):
        if other != truth and votes[row, other] > most:
            rival, most = other, votes[row, other]
    lead = votes[row, truth] - most
    return int(lead > 0 or (lead == 0 and truth < rival)), int(_MARGIN_UNIT * lead / (abs(lead) + 1))

"""Histograms of what a rule gains on each row, kept up to date as the list changes.

A row that reaches a rule has a gain: its loss under the later rules, less its loss under this one. A change elsewhere
in the list alters the gain of few rows, so only those are counted again.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulec.base.jit import kernel, popcount
from rulec.coverage.bitsets import Bits
from rulec.learners.refine.problem import Draft, Problem

GAIN, HARM, ROWS = 0, 1, 2
_UPDATES_PER_ROW = 8  # what fetching a row costs


class Tallies(NamedTuple):
    """One entry per `Draft.tally`. Any entry can be brought up to date for any rule; its last user's is just quickest.

    `histograms[t, group, bin]` adds up the GAIN, the HARM (negative gains) and the real ROWS of `counted[t, group]`;
    the bin after the last has the totals. Gains are those of the outcome `own[t]` over `fallback[t, k]`, on the rows
    in `falling[t, k]`. `is_settled[t]` says that no change helped, and nothing has been counted since.
    """

    histograms: NDArray[np.float64]
    counted: Bits
    own: NDArray[np.float64]
    fallback: NDArray[np.float64]
    falling: Bits
    is_settled: NDArray[np.bool_]


def empty_tallies(problem: Problem, count: int, slots: int) -> Tallies:
    words = problem.before.shape[1]
    outcomes = count if problem.is_regression else min(count, problem.sums.shape[1] - 1)
    return Tallies(
        histograms=np.zeros((count, slots + 1, len(problem.bin_price) + 1, 3)),
        counted=np.zeros((count, slots + 1, words), np.uint64),
        own=np.zeros(count),
        fallback=np.full((count, outcomes), np.nan),
        falling=np.zeros((count, outcomes, words), np.uint64),
        is_settled=np.zeros(count, np.bool_),
    )


@kernel
def retarget(problem: Problem, draft: Draft, rule: int, tallies: Tallies) -> tuple[Bits, int]:
    """Take out of a rule's tally the rows whose gain has changed. Returns the rows now at stake, and the work."""
    tally, own = draft.tally[rule], draft.outcome[rule]
    fallback, falling = np.empty(tallies.fallback.shape[1]), np.zeros(tallies.falling.shape[1:], np.uint64)
    fallback.fill(np.nan)
    at_stake = _find_fallbacks(problem, draft, rule, fallback, falling)
    unaffected = _unaffected_rows(tallies, tally, own, fallback, falling)
    work = recount(problem, tallies, tally, tallies.counted[tally], unaffected)
    tallies.own[tally] = own
    for kind in range(len(fallback)):
        tallies.fallback[tally, kind] = fallback[kind]
        for word in range(len(at_stake)):
            tallies.falling[tally, kind, word] = falling[kind, word]
    return at_stake, work


@kernel
def _find_fallbacks(problem: Problem, draft: Draft, rule: int, fallback: NDArray[np.float64], falling: Bits) -> Bits:
    """Group the rows that reach a rule by the outcome that they would get without it. Returns them all."""
    cover, words, kinds = draft.cover, draft.cover.shape[1], 0
    undecided, at_stake = cover[-1].copy(), np.zeros(words, np.uint64)
    for other in range(len(cover)):
        if other > rule and (problem.counts_idle_rows or draft.outcome[other] != draft.outcome[rule]):
            kind = 0
            while kind < kinds and fallback[kind] != draft.outcome[other]:
                kind += 1
            fallback[kind], kinds = draft.outcome[other], max(kinds, kind + 1)
            for word in range(words):
                falling[kind, word] |= undecided[word] & cover[other, word]
                at_stake[word] |= undecided[word] & cover[other, word]
        if other != rule:
            for word in range(words):
                undecided[word] &= ~cover[other, word]
    return at_stake


@kernel
def _unaffected_rows(tallies: Tallies, tally: int, own: float, fallback: NDArray[np.float64], falling: Bits) -> Bits:
    """The rows whose gain is still what the tally holds."""
    rows, known = np.zeros(falling.shape[1], np.uint64), tallies.falling[tally]
    for old in range(len(fallback) if own == tallies.own[tally] else 0):
        for new in range(len(fallback)):
            if fallback[new] == tallies.fallback[tally, old]:
                for word in range(len(rows)):
                    rows[word] |= falling[new, word] & known[old, word]
    return rows


@kernel
def recount(problem: Problem, tallies: Tallies, tally: int, groups: Bits, within: Bits) -> int:
    """Make the tally count the rows of `groups` that are `within`. Returns the number of bins updated."""
    cells, row_starts, sums, one = problem.cells, problem.row_starts, problem.sums, np.uint64(1)
    fallback, falling, own, updates = tallies.fallback[tally], tallies.falling[tally], tallies.own[tally], 0
    for group in range(len(groups)):
        histogram, counted, members = tallies.histograms[tally, group], tallies.counted[tally, group], groups[group]
        staying = leaving = arriving = 0
        for word in range(len(within)):
            wanted = members[word] & within[word]
            staying += popcount(counted[word] & wanted)
            leaving += popcount(counted[word] & ~wanted)
            arriving += popcount(wanted & ~counted[word])
        if not leaving + arriving:
            continue
        tallies.is_settled[tally] = False
        starts_afresh = leaving > staying
        if starts_afresh:
            histogram.fill(0)
        for word in range(len(within)):
            wanted = members[word] & within[word]
            changed, kind = wanted if starts_afresh else wanted ^ counted[word], 0
            counted[word] = wanted
            while changed:
                rest, other = changed & falling[kind, word], fallback[kind]
                changed, kind = changed ^ rest, kind + 1
                while rest:
                    bit = rest & ~(rest - one)
                    rest ^= bit
                    row = np.uint64(word * 64 + popcount(bit - one))
                    if problem.is_regression:
                        gain = (other - own) * (sums[row, 0] * (other + own) - 2 * sums[row, 1])
                    else:
                        gain = sums[row, np.uint64(other)] - sums[row, np.uint64(own)]
                    sign, channel = 1.0 if wanted & bit else -1.0, np.uint64(HARM if gain < 0 else GAIN)
                    gain, count, first, end = sign * gain, sign * sums[row, -1], row_starts[row], row_starts[row + one]
                    updates += int(np.int64(end - first)) + _UPDATES_PER_ROW
                    for entry in range(first, end):
                        histogram[cells[entry], channel] += gain
                        histogram[cells[entry], ROWS] += count
    return updates

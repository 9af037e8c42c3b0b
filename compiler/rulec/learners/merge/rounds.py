"""Merging the parts' rule sets two at a time, until one is left."""

from collections.abc import Sequence

import numpy as np

from rulec.learners.merge.claims import RuleSet
from rulec.learners.merge.conflicts import count_conflicts, find_conflicts, resolved
from rulec.learners.merge.counting import Counts, count_covered, count_decided, count_missing
from rulec.learners.merge.options import MergeOptions
from rulec.learners.merge.runners import Pending, Runner, summed
from rulec.learners.merge.tidying import widened, without_unseen_missing

MAX_CLAIMS = 2_000  # carried from one round into the next
K = dict(z=1.0, log=[])


def merge_all(runner: Runner, sets: Sequence[Pending], parts: Sequence[Pending], options: MergeOptions) -> Pending:
    """Neighbours are merged in a fixed order, each pair on the rows that it came from. An odd set waits a round."""
    if len(sets) == 1:
        return _tidied(runner, sets[0], parts, options)
    groups = [(rules, [part]) for rules, part in zip(sets, parts, strict=True)]
    while len(groups) > 1:
        merged = []
        for (left, left_parts), (right, right_parts) in zip(groups[::2], groups[1::2], strict=False):
            both = left_parts + right_parts
            dispute = runner.submit(find_conflicts, left, right, options.scope_limit)
            settled = runner.submit(resolved, dispute, summed(runner, count_conflicts, both, dispute))
            merged.append((_tidied(runner, settled, both, options), both))
        groups = merged + groups[2 * len(merged) :]
    return groups[0][0]


def _tidied(runner: Runner, rules: Pending, parts: Sequence[Pending], options: MergeOptions) -> Pending:
    rules = runner.submit(supported, rules, summed(runner, count_covered, parts, rules))
    rules = runner.submit(without_unseen_missing, rules, summed(runner, count_missing, parts))
    rules = runner.submit(widened, rules)
    return runner.submit(worthwhile, rules, summed(runner, count_decided, parts, rules), options.pruning)


def supported(rules: RuleSet, covered: Counts) -> RuleSet:
    """The claims whose class leads on their own rows, the largest first."""
    own, rival = _votes(rules, covered)
    return rules.take(place for place in np.argsort(-own, kind="stable") if own[place] > rival[place])


def worthwhile(rules: RuleSet, decided: Counts, pruning: bool) -> RuleSet:
    """The claims that add something to those before them."""
    own, rival = _votes(rules, decided)
    lead = own - rival
    kept = np.flatnonzero(lead > (K["z"] * np.sqrt(own + rival) if pruning else 0))
    kept = np.sort(kept[np.argsort(-lead[kept], kind="stable")[:MAX_CLAIMS]])
    return rules.take(kept)


def _votes(rules: RuleSet, counts: Counts) -> tuple[Counts, Counts]:
    """For each claim, the rows of its class, and of the commonest other class."""
    lines = counts[: len(rules.claims)]
    is_own = np.arange(lines.shape[1]) == np.array(rules.labels, np.intp)[:, None]
    return lines[is_own], np.where(is_own, 0, lines).max(axis=1)

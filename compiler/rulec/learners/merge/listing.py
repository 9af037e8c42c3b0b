"""From claims to an ordered list with a default."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rulec.base.options import require_count
from rulec.learners.merge.claims import Claim, Claims, Space
from rulec.learners.merge.counting import Counts
from rulec_runtime.ir import Program, Rule, RuleList, Target

_NUMBERED = re.compile(r"r\d+|default")


@dataclass(frozen=True)
class Limits:
    max_rules: int | None = None
    max_conditions: int | None = None

    def __post_init__(self) -> None:
        require_count("max_rules", self.max_rules)
        require_count("max_conditions", self.max_conditions)

    def allow(self, claim: Claim, space: Space) -> bool:
        length = Rule("", space.condition(claim.box), claim.label).length
        return 0 < length <= (self.max_conditions or length)


def shortlist(rules: Claims, decided: Counts, target: Target, limits: Limits) -> Program:
    """The list of claims that do not conflict. The default stands in for all those of its class.

    That is the commonest class, unless another makes better use of the limits.
    """
    totals = decided.sum(axis=0)
    labels = np.array(rules.labels, np.intp)
    allowed = np.array([limits.allow(claim, rules.space) for claim in rules.claims], np.bool_)
    correct = decided[np.arange(len(labels)), labels]

    def choice(default: int) -> tuple[int, list[int]]:
        gains = np.where(allowed, correct - decided[:-1, default], 0)
        best = [place for place in np.argsort(-gains, kind="stable").tolist() if gains[place] > 0][: limits.max_rules]
        return int(totals[default] + gains[best].sum()), best

    by_size = np.argsort(-totals, kind="stable").tolist()
    default = by_size[0] if limits == Limits() else max(by_size, key=lambda label: choice(label)[0])
    chosen = by_precision(choice(default)[1], labels.tolist(), decided)
    return as_program(rules.holding([*rules.take(chosen).claims, Claim(default, {})]), target)


def by_precision(places: Iterable[int], labels: Sequence[int], counts: Counts) -> list[int]:
    """Laplace's estimate puts a large rule before a small one that is as pure."""
    return sorted(places, key=lambda place: -(counts[place, labels[place]] + 1) / (counts[place].sum() + 2))


def as_program(ordered: Claims, target: Target) -> Program:
    """The last claim is the default. A rule keeps the reason of the one that it stems from."""
    *rules, default = (
        Rule(name, ordered.space.condition(claim.box), target.classes[claim.label], claim.reason)
        for claim, name in zip(ordered.claims, [*_ids(ordered.claims[:-1]), "default"], strict=True)
    )
    return Program(ordered.space.features, target, (RuleList("main", tuple(rules), default),))


def _ids(claims: Sequence[Claim]) -> Iterator[str]:
    """An id that someone chose is kept, with a suffix if it is taken. The others are numbered anew."""
    taken = set()
    for number, claim in enumerate(claims, 1):
        name = claim.rule.id if claim.rule and not _NUMBERED.fullmatch(claim.rule.id) else f"r{number}"
        while name in taken:
            name += f"_{number}"
        taken.add(name)
        yield name

"""From claims to an ordered list with a default."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rulec.base.options import require_count
from rulec.learners.assembly import _smoothed
from rulec.learners.merge.claims import Claim, RuleSet
from rulec.learners.merge.counting import Counts
from rulec.learners.merge.shapes import Space
from rulec_runtime.ir import Program, Rule, RuleList, Target


@dataclass(frozen=True)
class Limits:
    max_rules: int | None = None
    max_conditions: int | None = None

    def __post_init__(self) -> None:
        require_count("max_rules", self.max_rules)
        require_count("max_conditions", self.max_conditions)

    def allow(self, claim: Claim, space: Space) -> bool:
        length = Rule("", space.condition(claim.boxes[0]), claim.label).length
        return 0 < length <= (self.max_conditions or length)


def shortlist(rules: RuleSet, decided: Counts, target: Target, limits: Limits) -> Program:
    """The list of claims that do not conflict. The default stands in for all those of its class.

    That is the commonest class, unless another makes better use of the limits.
    """
    totals = decided.sum(axis=0)
    labels = np.array([claim.label for claim in rules.claims], np.intp)
    allowed = np.array([limits.allow(claim, rules.space) for claim in rules.claims], np.bool_)
    own = decided[np.arange(len(labels)), labels]

    def choice(default: int) -> tuple[int, list[int]]:
        gains = np.where(allowed, own - decided[:-1, default], 0)
        best = [place for place in np.argsort(-gains, kind="stable").tolist() if gains[place] > 0][: limits.max_rules]
        return int(totals[default] + gains[best].sum()), best

    by_size = np.argsort(-totals, kind="stable").tolist()
    default = by_size[0] if limits == Limits() else max(by_size, key=lambda label: choice(label)[0])
    chosen = by_precision(choice(default)[1], labels.tolist(), decided)
    return as_program(rules.holding(rules.claims[place] for place in chosen), default, target)


def by_precision(places: Iterable[int], labels: Sequence[int], counts: Counts) -> list[int]:
    """Laplace's estimate puts a large rule before a small one that is as pure."""
    return sorted(places, key=lambda place: -(counts[place, labels[place]] + 1) / (counts[place].sum() + 2))


def as_program(rules: RuleSet, default: int, target: Target, default_reason: str | None = None) -> Program:
    """The claims, each one plain box, in their order."""
    listed = tuple(
        Rule(f"r{number}", rules.space.condition(claim.boxes[0]), target.classes[claim.label], claim.reason)
        for number, claim in enumerate(rules.claims, 1)
    )
    last = Rule("default", (), target.classes[default], default_reason)
    return Program(rules.space.features, target, (RuleList("main", listed, last),))


def with_counts(program: Program, decided: Counts) -> Program:
    """Give each rule the rows that it decides, and their class shares."""
    *rules, default = (
        replace(rule, rows=int(counts.sum()), probabilities=_smoothed(counts, program.target))
        for rule, counts in zip(program.lists[0].all_rules, decided, strict=True)
    )
    return replace(program, lists=(replace(program.lists[0], rules=tuple(rules), default=default),))

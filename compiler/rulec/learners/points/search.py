"""The best layout of a given size: grow past it, prune back, then swap terms while that helps."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from rulec.learners.points.candidates import TermCandidate, TermSpace, interaction, splits
from rulec.learners.points.fitting import Fit, fit
from rulec.learners.points.layout import Bands, CardLayout, Interaction, Part

_INTERACTION_COST = 2.5  # in conditions: it has two, and is harder to read than two bands
_ZIGZAG_PRICE = 3.0  # in log likelihood
_OVERSHOOT = 4
_SWAP_ROUNDS = 3
_EXACT_MERGES = 3


@dataclass(frozen=True)
class Size:
    conditions: int
    rules: int

    def holds(self, layout: CardLayout, more_conditions: int = 0) -> bool:
        return (
            layout.conditions + more_conditions <= self.conditions
            and layout.rules + bool(more_conditions) <= self.rules
        )


@dataclass(frozen=True)
class CardSearch:
    """A condition must save `price`. `surcharge` is any further price on a layout."""

    space: TermSpace
    price: float
    interacts: bool
    surcharge: Callable[[CardLayout], float] = lambda _: 0.0

    def best(self, size: Size, start: CardLayout) -> Fit:
        found = self._pruned(fit(start, self.space.evidence), size)
        found = self._swapped(self._grown(found, size), size)
        wider = self._grown(found, Size(size.conditions + _OVERSHOOT, size.rules + _OVERSHOOT))
        other = self._grown(self._pruned(wider, size), size)
        return self._swapped(other, size) if self._is_better(other, found) else found

    def path(self, found: Fit, size: Size) -> Iterator[Fit]:
        """The fit, and those that follow from adding the best term again and again."""
        yield found
        for _ in range(2 * size.conditions):  # a new term can push out one that has a direction
            trials = (self._refit(found.layout.with_part(part), found) for part in self._candidates(found, size))
            if (better := next((trial for trial in trials if self._is_better(trial, found)), None)) is None:
                return
            yield (found := better)

    def _grown(self, found: Fit, size: Size) -> Fit:
        return deque(self.path(found, size), maxlen=1)[0]  # the earlier fits are large, and are not kept

    def _candidates(self, found: Fit, size: Size) -> list[Part]:
        if not size.holds(found.layout, 1):
            return []
        singles = splits(self.space, found)
        candidates = singles[:2]
        if self.interacts and size.holds(found.layout, 2) and (pair := interaction(self.space, found, singles)):
            candidates.append(TermCandidate(pair.part, pair.gain / _INTERACTION_COST))
        candidates.sort(key=lambda candidate: -candidate.gain)
        return [candidate.part for candidate in candidates if candidate.gain > self.price / 2]

    def _pruned(self, found: Fit, size: Size) -> Fit:
        while not size.holds(found.layout) and (merges := _merges(found)):
            trials = [self._refit(layout, found) for layout in merges[:_EXACT_MERGES]]
            losses = [(trial.loss - found.loss) / (_cost(found.layout) - _cost(trial.layout)) for trial in trials]
            found = trials[int(np.argmin(losses))]
        return found

    def _swapped(self, found: Fit, size: Size) -> Fit:
        """Each term in turn makes way for the best that fit in its place, which may be its own cut moved."""
        failures = 0
        for turn in range(_SWAP_ROUNDS * found.layout.rules):
            if failures >= len(merges := _merges(found)):
                break
            trial = self._grown(self._refit(merges[turn % len(merges)], found), size)
            found, failures = (trial, 0) if self._is_better(trial, found) else (found, failures + 1)
        return found

    def _refit(self, layout: CardLayout, near: Fit) -> Fit:
        return fit(layout, self.space.evidence, near.scores)

    def _is_better(self, trial: Fit, found: Fit) -> bool:
        return self._objective(trial) < self._objective(found) - self.price / 10

    def _objective(self, found: Fit) -> float:
        return (
            found.loss
            + self.price * _cost(found.layout)
            + _ZIGZAG_PRICE * _zigzags(found)
            + self.surcharge(found.layout)
        )


def _cost(layout: CardLayout) -> float:
    return layout.conditions + (_INTERACTION_COST - 2) * sum(isinstance(part, Interaction) for part in layout.parts)


def _zigzags(found: Fit) -> int:
    """The times that a list changes direction, beyond its first. Those are mostly chance, and hard to defend."""
    ordered = (
        (part, found.weights[span]) for part, span in found.layout.spans() if isinstance(part, Bands) and part.runs
    )
    return sum(max(int(np.count_nonzero(np.diff(steps[: part.runs - 1] > 0))) - 1, 0) for part, steps in ordered)


def _merges(found: Fit) -> list[CardLayout]:
    """The layouts with one band fewer. Those come first that should lose least for each condition saved."""
    losses = {}
    for part, span in found.layout.spans():
        scores = found.weights[span] @ part.terms
        for first, second in part.neighbours(scores):
            contrast = part.terms[:, first] - part.terms[:, second]
            variance = contrast @ found.covariance[span, span] @ contrast
            layout = found.layout.merged(part, first, second)
            losses[layout] = (scores[first] - scores[second]) ** 2 / variance / (_cost(found.layout) - _cost(layout))
    return sorted(losses, key=losses.__getitem__)

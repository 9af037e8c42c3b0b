"""Whether two first-match lists predict the same on every possible row."""

from collections.abc import Iterator

from rulec.analysis.boxes import Box, Value, intersection
from rulec.analysis.reach import grid_of
from rulec.analysis.search import UNDECIDED, Obstacles, Undecided, positions, steps_each
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Feature, Program, Rule
from rulec_runtime.text import value_text

_MOST_PAIRS = 500_000


def find_difference(first: Program, second: Program) -> dict[str, Value] | Undecided | None:
    """A row on which the predictions differ, or None if there is none."""
    if first.combine or second.combine:
        raise RulecError("diff compares first-match lists, not votes or sums")
    if bool(first.target.classes) != bool(second.target.classes):
        raise RulecError("one file predicts classes and the other a number, so they cannot be compared")
    ours, theirs = first.lists[0].all_rules, second.lists[0].all_rules
    our_features, their_features = joint_features(first, second), joint_features(second, first)
    grid = grid_of(our_features, ours + theirs, their_features)
    their_grid = grid_of(their_features, ours + theirs, our_features)
    boxes = [grid.box(rule.tests) for rule in ours] + [their_grid.box(rule.tests) for rule in theirs]
    obstacles = Obstacles(grid, boxes, steps_each(len(boxes)))

    verdict = None
    for count, (our, their, box) in enumerate(_clashes(ours + theirs, len(ours), obstacles)):
        earlier = (1 << our) - 1 | (1 << their) - (1 << len(ours))
        found = obstacles.escape(box, earlier)
        if count >= _MOST_PAIRS:
            return UNDECIDED
        if found is UNDECIDED:
            verdict = found
            obstacles.steps = max(obstacles.steps // 2, steps_each(_MOST_PAIRS))
        elif found is not None:
            return grid.example(found)
    return verdict


def joint_features(first: Program, second: Program) -> list[Feature]:
    """The features that either tests, as the first declares them where it does."""
    declared = {feature.name: feature for feature in (*second.inputs, *first.inputs)}
    return list(declared.values())


def _clashes(rules: tuple[Rule, ...], our_count: int, obstacles: Obstacles) -> Iterator[tuple[int, int, Box]]:
    """Pairs of overlapping rules with different outcomes, one from each list, that may both decide a row."""
    boxes = obstacles.boxes
    with_outcome: dict[str, int] = {}
    with_box: dict[frozenset[tuple[str, int]], int] = {}
    for their in range(our_count, len(rules)):
        outcome, box = _outcome(rules[their]), frozenset((boxes[their] or {}).items())
        with_outcome[outcome] = with_outcome.get(outcome, 0) | 1 << their
        with_box[box] = with_box.get(box, 0) | 1 << their
    theirs = open_rules = (1 << len(rules)) - (1 << our_count)
    for our, our_box in enumerate(boxes[:our_count]):
        if our_box is None:
            continue
        # None of their rules counts after one that holds on the whole box, or if an earlier one of ours equals it.
        last = next(positions(obstacles.covering(our_box) & theirs))
        differing = open_rules & ~with_outcome.get(_outcome(rules[our]), 0) & (2 << last) - 1
        for their in positions(differing & obstacles.touching(our_box)):
            yield our, their, intersection(our_box, boxes[their] or {}) or {}
        open_rules &= ~with_box.get(frozenset(our_box.items()), 0)


def _outcome(rule: Rule) -> str:
    return value_text(rule.outcome + 0.0 if isinstance(rule.outcome, float) else rule.outcome)

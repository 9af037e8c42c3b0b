"""Whether two first-match lists or cards predict the same on every possible row."""

from collections.abc import Hashable, Iterator, Sequence

from rulec.analysis.boxes import Box, Grid, Value, grid_of, intersection, positions
from rulec.analysis.search import UNDECIDED, Obstacles, Undecided, steps_each
from rulec.analysis.totals import Pieces, reachable, regions
from rulec_runtime.cards import bands
from rulec_runtime.errors import RulecError
from rulec_runtime.interpreter import interpret
from rulec_runtime.ir import Feature, Program, Rule, every_rule
from rulec_runtime.text import value_text

_MOST_PAIRS = 500_000


def find_difference(first: Program, second: Program) -> dict[str, Value] | Undecided | None:
    """A row on which the predictions differ, or None if there is none. Two cards must give the same points too."""
    if any(program.combine and not program.card for program in (first, second)):
        raise RulecError("diff compares first-match lists and cards, not votes or sums")
    if bool(first.target.classes) != bool(second.target.classes):
        raise RulecError("one file predicts classes and the other a number, so they cannot be compared")
    ours, theirs = tuple(every_rule(first)), tuple(every_rule(second))
    our_features, their_features = joint_features(first, second), joint_features(second, first)
    grid = grid_of(our_features, ours + theirs, their_features)
    their_grid = grid_of(their_features, ours + theirs, our_features)
    if first.card or second.card:
        return _by_totals((first, second), (grid, their_grid))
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


def _by_totals(programs: Sequence[Program], grids: Sequence[Grid]) -> dict[str, Value] | Undecided | None:
    """A card's total is its points, and a list's is the place of the rule that decides."""
    if len({(own.card, frozenset(own.inputs), _bands(own)) for own in programs}) == 1:
        return None
    terms: list[Pieces] = []
    for side, (program, grid) in enumerate(zip(programs, grids, strict=True)):
        for rule_list in program.lists:
            if (decided := regions(grid, rule_list.all_rules)) is UNDECIDED:
                return UNDECIDED
            added = [band.points for band in bands(rule_list)] if program.card else range(len(rule_list.all_rules))
            by_id = {rule.id: own for rule, own in zip(rule_list.all_rules, added, strict=True)}
            terms.append([(box, (0, by_id[rule.id]) if side else (by_id[rule.id], 0)) for box, rule in decided])
    if (found := reachable(terms, tuple(own.card.base if own.card else 0 for own in programs))) is UNDECIDED:
        return UNDECIDED
    # A row's prediction depends on its total alone, so one row for each total tells.
    said = [
        {
            total: interpret(program, grids[0].example(box)).prediction
            for total, box in {own[side]: box for own, box in found.items()}.items()
        }
        for side, program in enumerate(programs)
    ]
    differing = [totals for totals in found if said[0][totals[0]] != said[1][totals[1]]]
    if all(program.card for program in programs):
        differing += (totals for totals in found if totals[0] != totals[1])
    return grids[0].example(found[differing[0]]) if differing else None


def _bands(program: Program) -> Hashable:
    return tuple(tuple((frozenset(rule.tests), rule.outcome) for rule in own.all_rules) for own in program.lists)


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

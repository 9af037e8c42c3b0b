"""Whether two programs give the same answers on every possible row."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from rulec.analysis.boxes import Box, Grid, Row, Span, intersection, overlap, positions, spans_of
from rulec.analysis.decisions import DecisionSpace, Stage, output_at, output_features, renamed, stages_of
from rulec.analysis.raw_rows import Derivation, RawRows, as_columns, is_ordinary, made_plain, usual_row
from rulec.analysis.search import UNDECIDED, Obstacles, Undecided, steps_each
from rulec.analysis.staleness import meanings_of
from rulec.analysis.totals import Pieces, addend, reachable, regions, rounding_of
from rulec.analysis.witnesses import find_witnesses
from rulec_runtime.batch import evaluate
from rulec_runtime.errors import RulecError
from rulec_runtime.interpreter import interpret
from rulec_runtime.ir import Derived, Feature, Kind, Members, Outcome, Program, Rule, RuleList, Sum, every_rule
from rulec_runtime.outputs import Output, outputs_of
from rulec_runtime.text import value_text

_MOST_PAIRS = 500_000
_BOXES_TRIED = 8  # for one pair of rules, as the formulas may give no row in the first
_MOST_UNREAL = 200


def find_difference(first: Program, second: Program) -> Row | Undecided | None:
    """A real row on which one of the `compared_outputs` differs, or None if there is none."""
    is_mixed = bool(first.target.classes) != bool(second.target.classes)
    if is_mixed and not all(program.target.classes or program.card for program in (first, second)):
        raise RulecError("one file predicts classes and the other a number, so they cannot be compared")
    usual = usual_row(joint_features(first, second))
    if {decision.name for decision in first.decisions} != {decision.name for decision in second.decisions}:
        return made_plain([usual], (first, second), lambda _: True)[0]
    pair = _Pair(first, second)
    verdict = None
    for found in islice(pair.suspects(), _MOST_UNREAL):
        if isinstance(found, dict) and _differs(first, second, usual | found):
            return made_plain([usual | found], (first, second), partial(_differs, first, second))[0]
        verdict = UNDECIDED
    if verdict is None or pair.is_tangled:
        return verdict
    return _among_witnesses(first, second, usual)


def compared_outputs(first: Program, second: Program) -> list[tuple[Output, Output]]:
    """The prediction, and each decision that both make. Two cards have points too, and two other sums scores."""
    names = {"prediction", *(decision.name for decision in first.decisions)}
    part = "points" if first.card and second.card else "" if first.card or second.card else "scores"
    theirs = {output.name: output for output in outputs_of(second)}
    ours = (output for output in outputs_of(first) if output.name in names or output.part == part)
    return [(output, theirs[output.name]) for output in ours if output.name in theirs]


def joint_features(first: Program, second: Program) -> list[Feature]:
    """The columns that either needs, as the first declares them where it does."""
    declared = {feature.name: feature for feature in second.inputs}
    for feature in first.inputs:
        if (kind := declared.get(feature.name, feature).kind) is not feature.kind:
            raise RulecError(f"feature {feature.name!r} is a {feature.kind} in one file and a {kind} in another")
        declared[feature.name] = feature
    return list(declared.values())


def _differs(first: Program, second: Program, row: Row) -> bool:
    ours, theirs = interpret(first, row), interpret(second, row)
    return any(ours.value(our) != theirs.value(their) for our, their in compared_outputs(first, second))


def _among_witnesses(first: Program, second: Program, usual: Row) -> Row | Undecided:
    """The plainest row that differs in the first output that does."""
    rows = [usual | row for program in (first, second) for row in find_witnesses(program).rows] or [usual]
    rows.sort(key=lambda row: (-sum(map(is_ordinary, row.values())), len(str(row))))
    ours, theirs = (evaluate(program, as_columns(rows)) for program in (first, second))
    for our, their in compared_outputs(first, second):
        for at in np.flatnonzero(ours.column(our).astype(object) != theirs.column(their).astype(object))[:1]:
            if _differs(first, second, rows[at]):
                return made_plain([rows[at]], (first, second), partial(_differs, first, second))[0]
    return UNDECIDED


def _named_by_meaning(program: Program) -> Program:
    """Each derived value is tested under a name that it shares with those of the same formula, and with no other."""
    meanings = meanings_of(program)
    names = {let.name: f"let {meanings[let.name][0]}" for let in program.needed_lets}

    def name_of(name: str) -> str:
        return names.get(program.variable_named(name) or name, name)

    def of_list(rule_list: RuleList) -> RuleList:
        return replace(rule_list, rules=renamed(rule_list.rules, name_of))

    total = program.combine
    if isinstance(total, Sum) and total.exposure:
        total = replace(total, exposure=name_of(total.exposure))
    twins = {names[let.name]: Derived(names[let.name], let.formula) for let in program.needed_lets}
    return replace(
        program,
        lets=(*program.lets, *twins.values()),
        lists=tuple(map(of_list, program.lists)),
        decisions=tuple(map(of_list, program.decisions)),
        terms=tuple(replace(term, feature=name_of(term.feature)) for term in program.terms),
        combine=total,
    )


class _Pair:
    """Two programs on one set of axes. `is_tangled` says that a search through two lists hit its cap."""

    def __init__(self, first: Program, second: Program) -> None:
        self._first, self._second = programs = _named_by_meaning(first), _named_by_meaning(second)
        lets = [
            (program, name)
            for program, plain in zip(programs, (first, second), strict=True)
            for name in program.variables.keys() - plain.variables.keys()
        ]
        self._derived = {name: Derivation(program, name) for program, name in sorted(lets, key=lambda let: let[1])}
        self._spans = {name: spans_of(program).get(name, Span()) for program, name in lets}
        ours = {feature.name: feature for feature in (*self._second.tested, *self._first.tested)}
        theirs = ours | {feature.name: feature for feature in self._second.tested}
        tests = [test for program in programs for rule in every_rule(program) for test in rule.tests]
        self._grids = [
            Grid(list(one.values()), tests, list(other.values()), self._spans)
            for one, other in ((ours, theirs), (theirs, ours))
        ]
        self.is_tangled = False

    def suspects(self) -> Iterator[Row | Undecided | None]:
        """Nothing, if the two are proved equal. Otherwise, rows on which they may differ, or None in place of one."""
        raw = RawRows(self._grids[0], self._derived)
        first, second = self._first, self._second
        if not first.combine and not second.combine:
            boxes = self._by_rules()
        elif self._have_equal_parts():
            boxes = iter(())
        elif all(program.card or not program.combine for program in (first, second)):
            boxes = self._by_totals()
        else:
            boxes = iter([UNDECIDED])
        yield from (box if box is UNDECIDED else raw.row_in(box) for box in boxes)
        if first.decisions:
            yield from self._by_decisions()

    def _by_rules(self) -> Iterator[Box | Undecided]:
        ours, theirs = self._first.lists[0].all_rules, self._second.lists[0].all_rules
        boxes = [
            grid.box(rule.tests) for grid, rules in zip(self._grids, (ours, theirs), strict=True) for rule in rules
        ]
        obstacles = Obstacles(self._grids[0], boxes, steps_each(len(boxes)))
        for count, (our, their, box) in enumerate(_clashes(ours + theirs, len(ours), obstacles)):
            if count >= _MOST_PAIRS:
                self.is_tangled = True
                break
            earlier = (1 << our) - 1 | (1 << their) - (1 << len(ours))
            for found in islice(obstacles.escapes(box, earlier), _BOXES_TRIED):
                if found is UNDECIDED:
                    self.is_tangled = True
                    obstacles.steps = max(obstacles.steps // 2, steps_each(_MOST_PAIRS))
                else:
                    yield found
        if self.is_tangled:
            yield UNDECIDED

    def _have_equal_parts(self) -> bool:
        """Whether they add the same numbers in the same order, however each list is written, or cast the same votes."""
        first, second = self._first, self._second
        if _settings(first) != _settings(second) or len(first.lists) != len(second.lists):
            return False
        return all(map(self._are_equal, first.lists, second.lists))

    def _are_equal(self, ours: RuleList, theirs: RuleList) -> bool:
        written = [
            (rule_list.slot, [(grid.box(rule.tests), rule.outcome) for rule in rule_list.all_rules])
            for grid, rule_list in zip(self._grids, (ours, theirs), strict=True)
        ]
        if written[0] == written[1] or ours.slot != theirs.slot or not isinstance(self._first.combine, Sum):
            return written[0] == written[1]
        olds, news = regions(self._grids[0], ours.all_rules), regions(self._grids[1], theirs.all_rules)
        if olds is UNDECIDED or news is UNDECIDED:
            return False
        return not any(old.outcome != new.outcome and overlap(box, other) for box, old in olds for other, new in news)

    def _by_totals(self) -> Iterator[Box | Undecided]:
        """A card's total is its points, and a list's is the place of the rule that decides."""
        programs = self._first, self._second
        if any(program.terms or (program.card and rounding_of(program)) for program in programs):
            yield UNDECIDED  # such totals are too many, and depend on the order of adding
            return
        terms: list[Pieces] = []
        for side, (program, grid) in enumerate(zip(programs, self._grids, strict=True)):
            for rule_list in program.lists:
                if (decided := regions(grid, rule_list.all_rules)) is UNDECIDED:
                    yield UNDECIDED
                    return
                added = {rule.id: addend(rule) if program.card else at for at, rule in enumerate(rule_list.all_rules)}
                terms.append([(box, (0, added[rule.id]) if side else (added[rule.id], 0)) for box, rule in decided])
        found = reachable(terms, tuple(program.card.base if program.card else 0 for program in programs))
        if found is UNDECIDED:
            yield UNDECIDED
            return
        yield from (
            box
            for (ours, theirs), box in found.items()
            if _prediction(programs[0], ours) != _prediction(programs[1], theirs)
        )
        if self._first.card and self._second.card:
            yield from (box for (ours, theirs), box in found.items() if ours != theirs)

    def _by_decisions(self) -> Iterator[Row | Undecided | None]:
        """Two sums or votes that give the same share the axes of their outputs. All other outputs have their own."""
        first, second = self._first, self._second
        ours, theirs = stages_of(first), stages_of(second)
        twins = {name: f"{name}\0" for stage in theirs for name in stage.gives}
        theirs = [stage.renamed(lambda name: twins.get(name, name)) for stage in theirs]
        features = {
            twins.get(name, name): replace(feature, name=twins.get(name, name))
            for name, feature in output_features(second).items()
        }
        features |= output_features(first) | {feature.name: feature for feature in joint_features(first, second)}
        features |= {name: Feature(name, Kind.NUMBER) for name in self._derived}
        stages = []
        for side, (program, of_side) in enumerate(((first, ours), (second, theirs))):
            names = [""] * (len(of_side) - len(program.decisions)) + [decision.name for decision in program.decisions]
            for name, stage in zip(names, of_side, strict=True):
                said = f"\0\0{side} {name}"
                features[said] = Feature(said, Kind.CATEGORY)
                stages.append(Stage(stage.rules, stage.gives | {said: [_outcome(rule) for rule in stage.rules]}))
        model = max(first, second, key=lambda program: (isinstance(program.combine, Sum), bool(program.combine)))
        for decision in first.decisions:
            our_side, their_side = (f"\0\0{side} {decision.name}" for side in (0, 1))
            outcomes = dict.fromkeys(map(_outcome, decision.all_rules))
            rules = [Rule("", (Members(our_side, (said,)), Members(their_side, (said,), True)), 0) for said in outcomes]
            space = DecisionSpace(model, rules, stages, (), features, self._spans)
            if any(feature != features[feature.name] for feature in second.inputs if feature.name in space.grid.axes):
                yield UNDECIDED  # the two read a column differently
            raw = RawRows(space.grid, self._derived, space.outputs)
            for found in (found for box in space.reach.boxes for found in space.reach.all_reaching(0, box)):
                if found is UNDECIDED:
                    yield found
                elif (part := space.possible_part(found)) is not None:
                    yield raw.row_in(part)


def _settings(program: Program) -> object:
    """All but its lists that settles a sum's compared outputs."""
    total = program.combine
    card = program.card
    operands = [
        (replace(term, reason=None, fill=term.stand_in), _reading(program.variables[term.feature]))
        for term in program.terms
    ]
    if card:
        cutoff = card.flagged, card.below, card.rising and card.flagged is not None
        return card.base, cutoff, card.unit, set(program.target.classes), operands
    if isinstance(total, Sum):
        exposure = total.exposure and _reading(program.variables[total.exposure])
        return replace(total, reasons=0), program.target.classes, operands, exposure
    return total


def _reading(feature: Feature) -> object:
    return feature.missing_ranges, feature.missing_members, set(feature.codes)


def _prediction(program: Program, total: float) -> Outcome:
    if program.card:
        return output_at(program, outputs_of(program)[0], total)  # type: ignore[no-any-return]
    return program.lists[0].all_rules[int(total)].outcome


def _clashes(rules: tuple[Rule, ...], our_count: int, obstacles: Obstacles) -> Iterator[tuple[int, int, Box]]:
    """Pairs of overlapping rules with different outcomes, one from each list, that may both decide a row."""
    boxes = obstacles.boxes
    with_outcome: dict[str, int] = {}
    with_box: dict[frozenset[tuple[str, int]], int] = {}
    for their in range(our_count, len(rules)):
        outcome = _outcome(rules[their])
        box = frozenset((boxes[their] or {}).items())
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
    """Equal for outcomes that are equal, such as 0, -0.0 and false."""
    is_number = isinstance(rule.outcome, float | bool)
    return value_text(rule.outcome + 0.0 if is_number else rule.outcome)  # type: ignore[operator]

"""Which rows can reach each rule of a list."""

from collections.abc import Iterable, Sequence

from rulec.analysis.boxes import Box, Grid
from rulec.analysis.search import Obstacles, Undecided, steps_each
from rulec_runtime.ir import Feature, Program, Rule, Test, Vote


class Reach:
    """In a first-match list, a row reaches a rule if no earlier one holds. In a vote, every row does."""

    def __init__(self, grid: Grid, rules: Sequence[Rule], ordered: bool = True, steps: int | None = None) -> None:
        self.grid, self.rules, self._ordered = grid, rules, ordered
        self.boxes = [grid.box(rule.tests) for rule in rules]
        self.obstacles = Obstacles(grid, self.boxes, steps or steps_each(sum(len(rule.tests) + 1 for rule in rules)))

    @classmethod
    def of(cls, program: Program) -> "Reach":
        """For a first-match list or a vote. Its rules are those of the program, then the default."""
        rules = program.lists[0].all_rules
        return cls(grid_of(program.inputs, rules), rules, ordered=not isinstance(program.combine, Vote))

    def reaching(self, position: int, box: Box | None) -> Box | Undecided | None:
        """A part of the box whose rows reach the rule at `position`."""
        if box is None or not all(box.values()):
            return None
        return self.obstacles.escape(box, (1 << position) - 1 if self._ordered else 0)

    def only_failing(self, test: Test, others: Iterable[Test]) -> Box | None:
        """The rows on which the other tests hold and `test` fails."""
        box, axis = self.grid.box(others), self.grid.axes[test.feature]
        cells = 0 if box is None else box.get(test.feature, axis.full) & ~axis.cells(test)
        return {**box, test.feature: cells} if box is not None and cells else None

    def needed_tests(self, position: int) -> tuple[Test, ...]:
        """The rule's tests without those that can go together, with no row changing. One test always stays."""
        tests = list(self.rules[position].tests)
        for place in reversed(range(len(tests))):
            others = tests[:place] + tests[place + 1 :]
            if others and self.reaching(position, self.only_failing(tests[place], others)) is None:
                tests = others
        return tuple(tests)


def grid_of(features: Sequence[Feature], rules: Iterable[Rule], aligned_with: Sequence[Feature] = ()) -> Grid:
    return Grid(features, (test for rule in rules for test in rule.tests), aligned_with)

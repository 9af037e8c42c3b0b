"""Rows on which a sum or a vote gives the outputs that a decision's rule asks for, as near to a cut-off as can be.

Rows are bred from the model's witnesses, a few columns at a time, and the nearest are kept. So nothing here depends on
the kind of model, and a row that is given has really been scored.
"""

import math
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.analysis.boxes import Box, NumberAxis, Row
from rulec.analysis.decisions import DecisionSpace, model_outputs
from rulec.analysis.raw_rows import crossings
from rulec_runtime.batch import evaluate
from rulec_runtime.interpreter import interpret
from rulec_runtime.ir import Program
from rulec_runtime.outputs import Output

_POPULATION = 200
_KEPT = 20
_MOST_GENERATIONS = 40
_PATIENCE = 4  # generations without a gain


class Climber:
    def __init__(self, program: Program, rows: Sequence[Row]) -> None:
        self._program = program
        self._rows = rows
        self._names = [feature.name for feature in program.inputs]
        self._outputs = model_outputs(program)
        self._found: dict[Any, Row | None] = {}

    def rows_in(self, space: DecisionSpace, box: Box, row: Row, probed: str | None = None) -> list[Row]:
        """`row` lies in the box but for the outputs. If one is `probed`, each of its ends gets a row."""
        box = {name: cells for name, cells in box.items() if name in self._outputs or name not in space.outputs}
        if self._outputs.keys().isdisjoint(box):
            return [row]
        axis = space.grid.axes.get(probed or "")
        aims: list[tuple[str, float] | None] = []
        if probed in self._outputs and isinstance(axis, NumberAxis):
            aims += ((axis.feature.name, cut) for cut in axis.borders(box[axis.feature.name]))
        rows = []
        for aim in aims or [None]:
            if (key := (space, frozenset(box.items()), aim)) not in self._found:
                self._found[key] = self._climb(space, box, row, aim)
            rows.append(self._found[key])
        return [row for row in rows if row is not None]

    @cached_property
    def _pool(self) -> NDArray[np.object_]:
        cells = [[row[name] for name in self._names] for row in self._rows]
        return np.array(cells, object).reshape(len(cells), -1)

    def _climb(self, space: DecisionSpace, box: Box, row: Row, aim: tuple[str, float] | None) -> Row | None:
        chance = np.random.default_rng(0)
        held = {source for name in box.keys() - self._outputs.keys() for source in self._program.sources(name)}
        rows = self._pool[chance.integers(len(self._pool), size=_POPULATION)]
        for column, name in enumerate(self._names):
            if name in held:
                rows[::2, column] = row[name]
        best = (math.inf, math.inf, math.inf)
        waited = 0
        for _ in range(_MOST_GENERATIONS):
            misses = self._misses(space, box, rows, aim)
            order = np.lexsort(misses[::-1])
            kept = rows[order[:_KEPT]]
            least = tuple(misses[:, order[0]].tolist())
            waited = 0 if least < best else waited + 1
            best = least
            if not any(best) or waited == _PATIENCE or not self._names:
                break
            donors = self._pool[chance.integers(len(self._pool), size=_POPULATION)]
            donors[::4] = kept[chance.integers(len(kept), size=len(donors[::4]))]
            shares = chance.choice([1 / len(self._names), 2 / len(self._names), 0.5], (_POPULATION, 1))
            parents = kept[chance.integers(len(kept), size=_POPULATION) // chance.choice([1, _KEPT], _POPULATION)]
            rows = np.vstack([kept, np.where(chance.random(donors.shape) < shares, donors, parents)])
        rows = np.vstack([kept[:1], *self._along_terms(space, box, kept[0], aim)]) if any(best) else kept[:1]
        misses = self._misses(space, box, rows, aim)
        nearest = np.lexsort(misses[::-1])[0]
        return None if misses[:2, nearest].any() else dict(zip(self._names, rows[nearest].tolist(), strict=True))

    def _along_terms(self, space: DecisionSpace, box: Box, cells: Any, aim: tuple[str, float] | None) -> list[Any]:
        """A term moves a score smoothly, so its column can put a row right on each side of a cut."""
        program = self._program
        row = dict(zip(self._names, cells.tolist(), strict=True))
        rows = []
        sources = list(dict.fromkeys(name for term in program.terms for name in program.sources(term.feature)))

        def value_of(output: Output, moved: Row) -> Any:
            return interpret(program, moved).value(output)

        for key in (key for key in box if key in self._outputs):
            axis = space.grid.axes[key]
            output = self._outputs[key]
            if isinstance(axis, NumberAxis) and (aim is None or aim[0] == key):
                for name in sorted(sources, key=lambda name: name in box)[:2]:
                    cuts = [aim[1]] if aim else axis.borders(box[key])
                    pairs = crossings(partial(value_of, output), row, program.variables[name], cuts)
                    rows += [np.array(list((row | {name: value}).values()), object) for pair in pairs for value in pair]
        return rows

    def _misses(
        self, space: DecisionSpace, box: Box, rows: NDArray[np.object_], aim: tuple[str, float] | None
    ) -> NDArray[np.float64]:
        """For each row: its values outside the box, its outputs outside it, and how far it has to go."""
        columns: dict[str, Any] = dict(zip(self._names, rows.T, strict=True))
        answers = evaluate(self._program, columns or {"": np.zeros(len(rows))})
        misses = np.zeros((3, len(rows)))
        for name, cells in box.items():
            axis = space.grid.axes[name]
            is_output = name in self._outputs
            values = answers.column(self._outputs[name]) if is_output else columns.get(name, answers.columns[name])
            is_outside = np.array([not axis.cell(value) & cells for value in values.tolist()])
            misses[int(is_output)] += is_outside
            if aim and aim[0] == name:
                misses[2] += np.abs(values - aim[1])
            elif is_output and isinstance(axis, NumberAxis) and (cuts := axis.borders(cells)):
                misses[2] += is_outside * np.abs(values[:, None] - np.array(cuts)).min(axis=1)
        return misses

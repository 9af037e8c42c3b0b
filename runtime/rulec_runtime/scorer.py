"""A program prepared for scoring: which method suits it, and when compiled kernels are worth their loading."""

import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from importlib import import_module
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from rulec_runtime import accelerator
from rulec_runtime.columns import Coded, Column
from rulec_runtime.elements import Structure
from rulec_runtime.plan import UNNAMED, Plan, Tally, owners, plan_of, position_tally, tally_of
from rulec_runtime.sieve import Sieve
from rulec_runtime.threads import in_threads
from rulec_runtime.walk import Walk

# The sieve passes a row through this many nodes in the time of one step of a walk.
_NODES_PER_STEP, _COMPILED_NODES_PER_STEP = 100, 250
_BLOCK_BYTES = 2**23
_LEAST_BLOCK, _MOST_BLOCK = 1_024, 65_536  # rows
_KERNEL_CELLS = 2**21  # rows times inputs and totals, in one call
_FEW_ROWS = 256  # up to here, NumPy's time goes into its calls, so all terms are added in one
_SMALL_JOB = 0.02  # seconds in NumPy: a call that is quicker never waits for kernels
_PATIENCE = 0.3  # seconds in NumPy, over all of a program's larger calls: about what loading the kernels takes

Values = Sequence[NDArray[np.float64]]


class Kernels(Protocol):
    """Each function adds a block of rows, given by input, to its totals."""

    def sieve(self, plan: Plan, tally: Tally, values: Values, totals: NDArray[Any]) -> None: ...

    def walk(self, walk: Walk, tally: Tally, values: Values, totals: NDArray[Any]) -> None: ...


_scorers: dict[int, "Scorer"] = {}
_loaded: dict[tuple[bool, np.dtype[Any]], Kernels] = {}  # by what they have been compiled for


def scorer_of(program: Structure) -> "Scorer":
    """Kept for as long as the program lives, but beside it, so that a pickle holds none of it."""
    scorer = _scorers.get(id(program))
    if scorer is None:
        scorer = _scorers[id(program)] = Scorer(program)
        weakref.finalize(program, _scorers.pop, id(program), None)
    return scorer


class Scorer:
    def __init__(self, program: Structure) -> None:
        plan = self.plan = plan_of(program)
        self._names = [feature.name for feature in program.tested]
        self._tally = tally_of(program) if program.combine else None
        size = len(plan.tests) + len(plan.flips) + len(plan.cuts)
        # A path is about half as long as the longest run of nodes under one parent, and a few steps more.
        siblings = np.bincount(plan.parents + plan.node_starts[owners(plan.node_starts)]).max(initial=0)
        steps = plan.list_count * (int(siblings) // 2 + 5)
        self.walks = steps * _NODES_PER_STEP < size
        self.kernel_walks = steps * _COMPILED_NODES_PER_STEP < size + 4 * len(plan.cuts)  # these miss the cache
        self._row_seconds = 1e-9 * (10 * steps if self.walks else 3 * plan.list_count + size / 16 + len(plan.cuts) / 3)
        row_bytes = 8 * plan.list_count if self.walks else plan.list_count + size // 8
        self._block = min(max(_BLOCK_BYTES // (row_bytes + 1), _LEAST_BLOCK), _MOST_BLOCK)
        self._numpy_seconds = 0.0

    def positions(self, columns: dict[str, Column], count: int) -> NDArray[Any]:
        """By list and row, the position of the deciding rule; the default comes last."""
        return self._add_up(self._position_tally, columns, count)

    def totals(self, columns: dict[str, Column], count: int) -> NDArray[Any]:
        """By score of a sum, or by class of a vote, and by row."""
        assert self._tally is not None
        return self._add_up(self._tally, columns, count)

    @cached_property
    def _position_tally(self) -> Tally:
        return position_tally(self.plan)

    @cached_property
    def _sieve(self) -> Sieve:
        return Sieve(self.plan)

    @cached_property
    def _walk(self) -> Walk:
        return Walk(self.plan)

    @cached_property
    def _terms_by_total(self) -> list[tuple[NDArray[np.intp], NDArray[np.intp]]]:
        """The lists and the offsets of each total's terms."""
        assert self._tally is not None
        tally, lists = self._tally, owners(self._tally.term_starts)
        chosen = (np.flatnonzero(tally.totals == total) for total in range(len(tally.start)))
        return [(lists[own], tally.offsets[own, None].astype(np.intp)) for own in chosen]

    def _add_up(self, tally: Tally, columns: dict[str, Column], count: int) -> NDArray[Any]:
        inputs = [_numbered(columns[name], own) for name, own in zip(self._names, self.plan.levels, strict=True)]
        totals = np.empty((len(tally.start), count), tally.start.dtype)
        if count == 1:
            values = [own[0][own[1]] if isinstance(own, tuple) else own for own in inputs]
            totals[:, 0] = tally.start
            self._add(tally, self._walk.positions(np.concatenate([*values, ()]), 1), totals)
            return totals
        kernels = self._kernels(tally, count)
        add = self._adder(tally, kernels)
        block = max(_KERNEL_CELLS // (len(inputs) + len(totals)), _LEAST_BLOCK) if kernels else self._block

        def add_rows(rows: slice) -> None:
            for start in range(rows.start, rows.stop, block):
                some = slice(start, min(start + block, rows.stop))
                part = np.repeat(tally.start[:, None], some.stop - start, axis=1)
                add([own[0].take(own[1][some]) if isinstance(own, tuple) else own[some] for own in inputs], part)
                totals[:, some] = part

        in_threads(add_rows, count, self._row_seconds * 1e8)
        return totals

    def _adder(self, tally: Tally, kernels: Kernels | None) -> Callable[[Values, NDArray[Any]], None]:
        if kernels:
            if self.kernel_walks:
                return partial(kernels.walk, self._walk, tally)
            return partial(kernels.sieve, self.plan, tally)
        method = self._walk if self.walks else self._sieve
        return lambda values, totals: self._add(tally, method.positions(values, totals.shape[1]), totals)

    def _add(self, tally: Tally, positions: NDArray[Any], totals: NDArray[Any]) -> None:
        """Both ways add in the order of the lists, on which the last digit of a total depends."""
        if tally is not self._tally:
            totals[:] = positions
        elif totals.shape[1] <= _FEW_ROWS:
            for total, (lists, offsets) in zip(totals, self._terms_by_total, strict=True):
                if len(lists):
                    addends = tally.table.take(positions.take(lists, 0) + offsets)
                    addends[0] += total
                    total[:] = np.add.accumulate(addends)[-1]
        else:
            for total, (lists, offsets) in zip(totals, self._terms_by_total, strict=True):
                for own, offset in zip(lists.tolist(), offsets[:, 0].tolist(), strict=True):
                    total += tally.table[offset:].take(positions[own], mode="clip")

    def _kernels(self, tally: Tally, count: int) -> Kernels | None:
        kind, seconds = (self.kernel_walks, tally.table.dtype), count * self._row_seconds
        if kind not in _loaded and seconds > _SMALL_JOB:
            self._numpy_seconds += seconds
            for name in accelerator.modules if self._numpy_seconds > _PATIENCE else ():
                with suppress(ImportError):
                    kernels = import_module(name)
                    # One row compiles them, before there are threads and before any small job can find them.
                    self._adder(tally, kernels)([np.zeros(1)] * len(self._names), tally.start[:, None].copy())
                    _loaded[kind] = kernels
        return _loaded.get(kind)


def _numbered(column: Column, levels: dict[str, int]) -> Any:
    """Text becomes the plan's number for each of the column's codes, and the codes."""
    if not isinstance(column, Coded):
        return column
    return np.array([*[levels.get(level, UNNAMED) for level in column.levels], np.nan]), column.codes

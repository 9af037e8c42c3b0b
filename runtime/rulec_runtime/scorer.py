"""A program prepared for scoring: which method suits it, and when compiled kernels are worth their loading."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from importlib import import_module
from threading import Lock, Thread
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec_runtime import accelerator
from rulec_runtime.columns import Coded, Column
from rulec_runtime.elements import Kind, Structure, once_per_program
from rulec_runtime.grid import grid_of
from rulec_runtime.plan import UNNAMED, Tally, owners, plan_of, position_tally, tally_of
from rulec_runtime.sieve import Sieve
from rulec_runtime.threads import in_threads
from rulec_runtime.walk import Walk

# The sieve passes a row through this many nodes in the time of one step of a walk.
_NODES_PER_STEP, _COMPILED_NODES_PER_STEP = 100, 200
_BLOCK_BYTES = 2**23
_LEAST_BLOCK, _MOST_BLOCK = 1_024, 65_536  # rows
_KERNEL_CELLS = 2**21  # rows times inputs and totals, in one call
_FEW_ROWS = 256  # up to here, NumPy's time goes into its calls, so all terms are added in one
_SMALL_JOB = 0.02  # seconds in NumPy: a call that is quicker never waits for kernels
_PATIENCE = 0.3  # seconds in NumPy, over all of a program's larger calls: about what loading the kernels takes
_SERVICE = 1.0  # seconds in NumPy, over all of its small calls, after which a thread loads the kernels for them

Values = Sequence[NDArray[np.float64]]
Method = Callable[[Tally, Values, int], NDArray[Any]]
"""Gives the totals of a block of rows, which are given by input, and counted."""

_loaded: dict[tuple[str, np.dtype[Any]], Any] = {}  # the kernels' module, by what it has been compiled for
_loading = Lock()
if hasattr(os, "register_at_fork"):  # a child could never finish an import that another thread had begun
    os.register_at_fork(before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release)


@once_per_program
def scorer_of(program: Structure) -> "Scorer":
    return Scorer(program)


class Scorer:
    def __init__(self, program: Structure) -> None:
        plan = self.plan = plan_of(program)
        self._names = [feature.name for feature in program.tested]
        self._has_text = any(feature.kind is Kind.CATEGORY for feature in program.tested)
        self._tally = tally_of(program) if program.combine else None
        size = len(plan.tests) + len(plan.flips) + len(plan.cuts)
        # A path is about half as long as the longest run of nodes under one parent, and a few steps more.
        siblings = np.bincount(plan.parents + plan.node_starts[owners(plan.node_starts)]).max(initial=0)
        steps = plan.list_count * (int(siblings) // 2 + 5)
        self.walks = steps * _NODES_PER_STEP < size
        self.kernel_walks = steps * _COMPILED_NODES_PER_STEP < size + 4 * len(plan.cuts)  # these miss the cache
        self._row_seconds = 1e-9 * (10 * steps if self.walks else 3 * plan.list_count + size / 16 + len(plan.cuts) / 3)
        self._call_seconds = 1e-8 * len(plan.tests)
        row_bytes = 8 * plan.list_count if self.walks else plan.list_count + size // 8
        self._grid = grid_of(plan)
        if self._grid:
            self._row_seconds = 1e-9 * (15 * plan.list_count + 30 * len(self._names))
            self._call_seconds = 3e-6 * len(self._names)
            row_bytes = 48 * plan.list_count
        self._block = min(max(_BLOCK_BYTES // (row_bytes + 1), _LEAST_BLOCK), _MOST_BLOCK)
        self._large_seconds = 0.0
        self._small_seconds = 0.0
        self._compiled: dict[str, Method | None] = {}

    def positions(self, columns: Mapping[str, Column], count: int) -> NDArray[Any]:
        """By list and row, the position of the deciding rule; the default comes last."""
        return self._add_up(self._position_tally, columns, count)

    def totals(self, columns: Mapping[str, Column], count: int) -> NDArray[Any]:
        """By score of a sum, or by class of a vote, and by row."""
        assert self._tally is not None
        return self._add_up(self._tally, columns, count)

    def reader(self, columns: Mapping[str, Column]) -> Callable[[slice], Values]:
        """Gives some rows of the plan's inputs, in which text is numbered."""
        inputs = [_numbered(columns[name], levels) for name, levels in zip(self._names, self.plan.levels, strict=True)]
        return lambda rows: [
            column[rows] if numbers is None else numbers.take(column[rows]) for column, numbers in inputs
        ]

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
        lists = owners(self._tally.term_starts)
        chosen = (np.flatnonzero(self._tally.totals == total) for total in range(len(self._tally.start)))
        return [(lists[terms], self._tally.offsets[terms, None].astype(np.intp)) for terms in chosen]

    def _add_up(self, tally: Tally, columns: Mapping[str, Column], count: int) -> NDArray[Any]:
        compiled = self._compiled_method(tally, count)
        method = compiled or self._in_numpy
        if count == 1 and not self._has_text:
            return method(tally, list(map(columns.__getitem__, self._names)), 1)  # type: ignore[arg-type]
        read = self.reader(columns)
        if count == 1:
            return method(tally, read(slice(1)), 1)
        totals = np.empty((len(tally.start), count), tally.start.dtype)
        block = max(_KERNEL_CELLS // (len(self._names) + len(totals)), _LEAST_BLOCK) if compiled else self._block

        def add_rows(rows: slice) -> None:
            for start in range(rows.start, rows.stop, block):
                some = slice(start, min(start + block, rows.stop))
                totals[:, some] = method(tally, read(some), some.stop - start)

        in_threads(add_rows, count, self._row_seconds * 1e8)
        return totals

    def _in_numpy(self, tally: Tally, values: Values, count: int) -> NDArray[Any]:
        """Both ways add in the order of the lists, on which the last digit of a total depends."""
        positions = (self._grid or (self._walk if self.walks or count == 1 else self._sieve)).positions(values, count)
        if tally is not self._tally:
            return positions
        totals = tally.start[:, None].repeat(count, axis=1)
        for total, (lists, offsets) in zip(totals, self._terms_by_total, strict=True):
            if count > _FEW_ROWS:
                for position, offset in zip(lists.tolist(), offsets[:, 0].tolist(), strict=True):
                    total += tally.table[offset:].take(positions[position], mode="clip")
            elif len(lists):
                addends = tally.table.take(positions.take(lists, 0) + offsets)
                addends[0] += total
                total[:] = np.add.accumulate(addends)[-1]
        return totals

    def _compiled_method(self, tally: Tally, count: int) -> Method | None:
        """None while the kernels are not loaded. A large job may wait for them, but a small one never does."""
        way = "grid" if self._grid else "walk" if self.kernel_walks or count == 1 else "sieve"
        kind = way, tally.table.dtype
        if kind not in _loaded and (seconds := count * self._row_seconds) > _SMALL_JOB:
            self._large_seconds += seconds
            if self._large_seconds > _PATIENCE:
                self._load(way, tally)
        elif kind not in _loaded:
            self._small_seconds += seconds + self._call_seconds
            if self._small_seconds > _SERVICE and accelerator.modules and not _loading.locked():
                self._small_seconds = 0.0
                Thread(target=partial(self._load, way, tally), name="rulec kernels").start()
        return self._prepared(_loaded[kind], way) if kind in _loaded else None

    def _prepared(self, kernels: Any, way: str) -> Method | None:
        if way not in self._compiled:
            if way == "walk":
                self._compiled[way] = kernels.walker(self.plan, self._walk)
            else:
                self._compiled[way] = kernels.finder(self._grid) if way == "grid" else kernels.sifter(self.plan)
        return self._compiled[way]

    def _load(self, way: str, tally: Tally) -> None:
        for name in accelerator.modules:
            with _loading, suppress(ImportError):
                kernels = import_module(name)
                # One row compiles them, before there are threads and before any small job can find them.
                if method := self._prepared(kernels, way):
                    method(tally, [np.zeros(1)] * len(self._names), 1)
                    _loaded[way, tally.table.dtype] = kernels


def _numbered(column: Column, levels: dict[str, int]) -> tuple[NDArray[Any], NDArray[np.float64] | None]:
    """Text is its codes, and the plan's number for each of them."""
    if not isinstance(column, Coded):
        return column, None
    return column.codes, np.array([*[levels.get(level, UNNAMED) for level in column.levels], np.nan])

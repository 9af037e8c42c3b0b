"""From cases and an ensemble to the problem that the search solves."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from rulec.coverage.bitsets import Bits, group_bits
from rulec.coverage.conditions import distinct_rows
from rulec.coverage.paths import Walk, walk
from rulec.coverage.tighten import tighten
from rulec.ensembles.ensemble import Ensemble
from rulec.learners.refine.axes import make_axis
from rulec.learners.refine.brief import Brief
from rulec.learners.refine.cases import Cases, sums_by
from rulec.learners.refine.fitting import fill_covers
from rulec.learners.refine.grid import Grid
from rulec.learners.refine.problem import UNUSED, Draft, Problem
from rulec.learners.refine.teaching import Lesson, teach

SEARCHED_CASES = 100_000
_MOST_FEATURES = 64
_USUAL_SHARE = 0.3  # of the rows, in the one bin that a column need not store
_PATH_DEPTH = 8
_PATHS = 1000


@dataclass(frozen=True)
class Posed:
    """A problem and what it was made from.

    `paths` are the ensemble's, for new rules to start from. They form no list, and the last has no conditions.
    """

    cases: Cases
    lesson: Lesson | None
    brief: Brief
    grid: Grid
    problem: Problem
    paths: Draft

    def zoomed(self, draft: Draft) -> "Posed":
        """The same problem with finer bins round a draft's thresholds."""
        grid = self.grid.zoomed(draft.feature, draft.allowed)
        finer = replace(self, grid=grid, problem=_problem(self.cases, self.lesson, self.brief, grid))
        return replace(finer, paths=finer.adopt(self.paths, self.grid))

    def adopt(self, draft: Draft, coarser: Grid) -> Draft:
        """A copy of a draft that was made on a coarser grid."""
        allowed = np.take_along_axis(draft.allowed, self.grid.bins_within(coarser)[draft.feature], axis=2)
        return _with_covers(self.problem, draft.copy()._replace(allowed=allowed))


def pose(cases: Cases, teacher: Ensemble, brief: Brief, real_only: bool = False) -> Posed:
    rng = np.random.default_rng(brief.seed)
    paths = walk(teacher, _PATH_DEPTH, max_trees=100)
    grid = _grid(cases, paths, brief)
    lesson = None if real_only else teach(cases, teacher, brief.imitates, rng)
    problem = _problem(cases, lesson, brief, grid)
    return Posed(cases, lesson, brief, grid, problem, _sampled_paths(problem, grid, paths, brief.max_conditions, rng))


def _problem(cases: Cases, lesson: Lesson | None, brief: Brief, grid: Grid) -> Problem:
    cells = grid.cells(cases.table)
    if lesson:
        cells = np.vstack([cells, grid.cells(lesson.table)])
    # Rows that fall in the same bins are one row to the search.
    first, which = distinct_rows(cells)
    sums = sums_by(which, _sums(cases, lesson, brief))
    price = brief.price(cases)
    return Problem(
        *_sparse(cells[first], grid),
        before=_rows_before(cells[first], grid),
        starts=grid.starts,
        is_set=np.array([axis.listed is not None for axis in grid.axes]),
        sums=sums,
        is_regression=brief.objective.costs is None,
        price=price,
        bin_price=price * np.concatenate([axis.prices for axis in grid.axes]),
        min_rows=brief.fewest_rows(cases) - 1e-6,  # sums of shares of rows are not exact
        counts_idle_rows=brief.min_rows is not None,
    )


def _grid(cases: Cases, paths: Walk, brief: Brief) -> Grid:
    """Of many features, and of a model's many thresholds, those that the trees use most and nearest their roots."""
    nodes, features = paths.ensemble.nodes, np.array(brief.features)
    split_feature, importance = nodes.feature[paths.split], 0.5**paths.depth
    use = np.bincount(split_feature, importance, len(cases.table.features))
    axes = []
    for feature in np.sort(features[np.argsort(-use[features], kind="stable")[:_MOST_FEATURES]]).tolist():
        own = (split_feature == feature) & brief.imitates
        cuts, which = np.unique(nodes.threshold[paths.split[own]], return_inverse=True)
        ranked = cuts[np.argsort(-np.bincount(which, importance[own]), kind="stable")]
        axes.append(make_axis(cases, feature, ranked))
    return Grid(cases.table, tuple(axes))


def _sums(cases: Cases, lesson: Lesson | None, brief: Brief) -> NDArray[np.float64]:
    """`Problem.sums` for the real and then the synthetic rows, scaled so that a list with no rules loses 1."""
    costs, weights, counts = brief.objective.costs, cases.weights, brief.row_counts(cases)
    values = cases.goal.values if costs is None else costs[cases.goal.values]
    if lesson:
        weights, counts = np.append(weights, lesson.weights), np.append(counts, np.zeros(len(lesson.weights)))
        values = np.concatenate([values, lesson.answers if costs is None else lesson.answers @ costs])
    weights = weights / weights.sum()
    if costs is None:
        centred = values - np.average(values, weights=weights)
        spread = np.sqrt(np.average(centred**2, weights=weights)) or 1
        return np.column_stack([weights, weights * centred / spread, counts])
    losses = weights[:, None] * values
    return np.column_stack([losses / (losses.sum(axis=0).min() or 1), counts])


def _sparse(cells: NDArray[np.uint16], grid: Grid) -> tuple[NDArray[np.uint16], NDArray[np.uint64], NDArray[np.intp]]:
    """`Problem.cells`, `row_starts` and `usual_bin`."""
    sizes = [np.bincount(column) for column in cells.T]
    usual = np.array([size.argmax() if size.max() > _USUAL_SHARE * len(cells) else UNUSED for size in sizes])
    cells = np.column_stack([cells, np.full(len(cells), grid.starts[-1], np.uint16)])
    kept = cells != np.append(usual, UNUSED)
    return cells[kept], np.append(0, np.cumsum(kept.sum(axis=1))).astype(np.uint64), usual


def _rows_before(cells: NDArray[np.uint16], grid: Grid) -> Bits:
    in_bin = [group_bits(cells[:, at] - np.int64(grid.starts[at]), axis.size) for at, axis in enumerate(grid.axes)]
    return np.bitwise_xor.accumulate(np.vstack([np.zeros_like(in_bin[0][:1]), *in_bin]), axis=0)


def _sampled_paths(problem: Problem, grid: Grid, paths: Walk, slots: int, rng: np.random.Generator) -> Draft:
    short = np.flatnonzero(paths.depth <= slots)
    chosen = rng.choice(short, min(_PATHS, len(short)), replace=False)
    feature = np.full((len(chosen) + 1, slots), UNUSED, np.int32)
    allowed = np.zeros((*feature.shape, grid.width), np.bool_)
    if len(chosen):
        found, passes = grid.nearest(tighten(paths.conditions(chosen)))
        feature[:-1, : found.shape[1]], allowed[:-1, : found.shape[1]] = found, passes
    unset = (np.zeros((0, 0), np.uint64), np.zeros(len(feature)), np.zeros(len(feature), np.intp))
    return _with_covers(problem, Draft(feature, allowed, *unset))


def _with_covers(problem: Problem, draft: Draft) -> Draft:
    draft = draft._replace(cover=np.empty((len(draft.outcome), problem.before.shape[1]), np.uint64))
    fill_covers(problem, draft)
    return draft

"""A smooth teacher: shallow boosting blended with a ridge regression.

Each is fitted once for every fold of the rows. The rows that a fold holds out stop the boosting, choose the ridge's
penalty and weigh the blend, so the teacher is calibrated, and it falls back to the base rate where there is no signal.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from rulec.base.jit import kernel
from rulec.tables.labels import Labels
from rulec.tables.table import Levels, Table
from rulec_runtime.ir import Feature, Target
from rulec_runtime.threads import in_threads

Floats = NDArray[np.float64]
Codes = NDArray[np.uint8]

_CUTS, _LEVELS = 40, 62
_BINS = _LEVELS + 2  # then one for the rare levels, and the last for missing values
_FEWEST_LEVEL_ROWS = 3
_DEPTH = 4
_RATE, _FASTEST_RATE = 0.1, 0.5
_MOST_ROUNDS, _FEWEST_ROUNDS, _PATIENCE = 250, 30, 20
_BOOSTING_WORK = 2e8  # rounds x folds x rows x columns
_LEAF_PENALTY = 3.0
_SKETCHED_CLASSES = 4
_PENALTIES = (100.0, 15.0, 2.0, 0.3)
_RIDGE_STEPS = 25
_MOST_RIDGE_CELLS = 6_000_000
_BLEND_PENALTY = 3.0


@dataclass(frozen=True)
class _Column:
    """A number has `cuts`, and a `line` of its low, high, mean and spread. A category has its commonest `levels`."""

    feature: int
    cuts: Floats | None = None
    line: tuple[float, float, float, float] = (0, 0, 0, 1)
    levels: Floats | None = None
    has_missing: bool = False

    @classmethod
    def of(cls, values: Floats, feature: int, is_category: bool, weights: Floats, most_levels: int) -> "_Column":
        present = ~np.isnan(values)
        distinct, which = np.unique(values[present], return_inverse=True)
        sizes, has_missing = np.bincount(which, weights[present]), not present.all()
        if is_category or not len(distinct):
            common = np.argsort(-sizes, kind="stable")[:most_levels]
            common = common[sizes[common] >= (_FEWEST_LEVEL_ROWS if len(distinct) > _CUTS / 2 else 0)]
            return cls(feature, levels=np.sort(distinct[common]), has_missing=has_missing)
        below = np.cumsum(sizes) / sizes.sum()
        gaps = np.arange(len(distinct) - 1)
        if len(gaps) > _CUTS:  # a very common value must not use up the cuts
            mass = np.cumsum(np.minimum(sizes, sizes.sum() / _CUTS))
            shares = (1 - np.cos(np.linspace(0, np.pi, _CUTS + 2)[1:-1])) / 2
            gaps = np.unique(np.minimum(np.searchsorted(mass, shares * mass[-1]), gaps[-1]))
        middles = distinct[gaps] / 2 + distinct[gaps + 1] / 2
        low, high = distinct[np.searchsorted(below, [0.005, 0.995])] / 2  # halves, whose difference cannot overflow
        scaled = (np.clip(distinct / 2, low, high) - low) / (high - low or 1)
        mean = np.average(scaled, weights=sizes)
        line = (low, high, mean, np.sqrt(np.average((scaled - mean) ** 2, weights=sizes)) or 1)
        return cls(feature, np.where(middles < distinct[gaps + 1], middles, distinct[gaps]), line, None, has_missing)

    @property
    def size(self) -> int:
        """The number of bins for values that are present."""
        return len(self.cuts if self.levels is None else self.levels) + 1  # type: ignore[arg-type]

    def codes(self, values: Floats) -> NDArray[np.intp]:
        if self.levels is None:
            found = np.searchsorted(self.cuts, values)  # type: ignore[arg-type]
        else:
            found = np.searchsorted(self.levels, values)
            found[np.append(self.levels, -1)[found] != values] = len(self.levels)
        return np.where(np.isnan(values), self.size, found)

    def terms(self, values: Floats) -> list[NDArray[Any]]:
        """The column as the ridge regression sees it."""
        missing = [np.isnan(values)] if self.has_missing else []
        if self.levels is not None:
            return [*(values == level for level in self.levels), *missing]
        low, high, mean, spread = self.line
        return [np.nan_to_num(((np.clip(values / 2, low, high) - low) / (high - low or 1) - mean) / spread), *missing]


def _codes(columns: tuple[_Column, ...], values: Floats) -> Codes:
    return np.array([column.codes(values[column.feature]).astype(np.uint8) for column in columns])


def _design(columns: tuple[_Column, ...], values: Floats) -> NDArray[np.float32]:
    terms = [term for column in columns for term in column.terms(values[column.feature])]
    return np.array([np.ones(values.shape[1]), *terms], np.float32)


@dataclass(frozen=True)
class _Trees:
    """Trees that ask all their nodes of one depth the same: whether the bin of `column[t, d]` `passes[t, d]`."""

    column: NDArray[np.intp]
    passes: Codes
    leaves: Floats

    def scores(self, codes: Codes) -> Floats:
        scores = np.zeros((self.leaves.shape[1], codes.shape[1]))
        _add_trees(codes, self.column, self.passes, self.leaves, scores)
        return scores


@dataclass(frozen=True, eq=False)
class SmoothTeacher:
    """Scores have a line per class, or one line for two classes or for a number, which is in units of its `spread`.

    A category with many levels is also seen as a number, its level's `effects`. Those columns follow the table's.
    """

    features: tuple[Feature, ...]
    levels: Levels
    target: Target
    columns: tuple[_Column, ...]
    start: Floats
    trees: _Trees
    coefficients: Floats
    spread: float
    effects: Mapping[int, Floats]
    name: str = "smooth teacher"

    @property
    def has_probabilities(self) -> bool:
        return bool(self.target.classes)

    def predict(self, table: Table) -> NDArray[Any]:
        answers = self._answers(table)
        return np.asarray(answers.argmax(axis=1) if self.target.classes else answers[:, 0])

    def probabilities(self, table: Table) -> Floats | None:
        return self._answers(table) if self.target.classes else None

    def _answers(self, table: Table) -> Floats:
        scores = np.empty((len(self.start), table.row_count))
        step = max(_MOST_RIDGE_CELLS // self.coefficients.shape[1] // 4, 1)

        def score(part: slice) -> None:
            for first in range(0, table.row_count, step)[part]:
                rows = table.take(np.arange(first, min(first + step, table.row_count)))
                encoded = [line[np.minimum(rows.codes(at), len(line) - 1)] for at, line in self.effects.items()]
                values = np.vstack([rows.values[: len(self.features)], *encoded])
                linear = self.coefficients @ _design(self.columns, values)
                scores[:, first : first + step] = self.start + linear + self.trees.scores(_codes(self.columns, values))

        in_threads(score, -(-table.row_count // step), step * len(self.trees.leaves))
        return _as_answers(scores, self.target, self.spread)


def _as_answers(scores: Floats, target: Target, spread: float) -> Floats:
    if not target.classes:
        return scores.T * spread
    shares = _shares(scores)
    return np.column_stack([1 - shares[0], shares[0]]) if len(target.classes) == 2 else shares.T


def _shares(scores: Floats) -> Floats:
    if scores.shape[-2] == 1:
        return np.asarray(1 / (1 + np.exp(-np.clip(scores, -30, 30))))
    powers = np.exp(scores - scores.max(axis=-2, keepdims=True))
    return np.asarray(powers / powers.sum(axis=-2, keepdims=True))


class _Fit:
    """The loss of scores that are added to `start`. Weights and scores have the folds as their first axis."""

    def __init__(self, labels: Labels, weights: Floats, held: Floats) -> None:
        classes, self.spread = len(labels.target.classes), 1.0
        self.is_regression, self.training, self.validation = not classes, weights * (1 - held), weights * held
        if classes:
            sizes = np.log(np.bincount(labels.values, weights, classes) + 0.1)[:, None]
            self.truth = (labels.values == np.arange(classes == 2, classes)[:, None]).astype(np.float64)
            self.start = sizes[1:] - sizes[0] if classes == 2 else sizes
        else:
            mean = np.average(labels.values, weights=weights)
            # At half a unit, the penalties weigh about as they do for two classes.
            self.spread = 2 * float(np.sqrt(np.average((labels.values - mean) ** 2, weights=weights))) or 1.0
            self.truth, self.start = labels.values[None] / self.spread, np.full((1, 1), mean / self.spread)

    def expected(self, scores: Floats) -> Floats:
        return scores + self.start if self.is_regression else _shares(scores + self.start)

    def loss(self, expected: Floats, weights: Floats) -> float:
        if self.is_regression:
            return float((weights * (expected - self.truth)[:, 0] ** 2).sum() / 2)
        right = 1 - np.abs(expected - self.truth)[:, 0] if len(self.truth) == 1 else (expected * self.truth).sum(axis=1)
        return -float((weights * np.log(right + 1e-300)).sum())


def train_smooth_teacher(
    table: Table,
    labels: Labels,
    weights: Floats,
    held: Floats,
    features: tuple[int, ...],
    encodings: Mapping[int, tuple[Floats, Floats]],
    effort: float = 1.0,
) -> tuple[SmoothTeacher, Floats]:
    """The teacher, and its answer for each row from the folds that held the row out.

    `held` has a line per fold, with the share of each row that it holds out. A weight of 1 is one row's evidence.
    `encodings` has, for some categories, each level's effect and each row's cross-fitted one.
    """
    most_levels = int(np.clip(_MOST_RIDGE_CELLS / table.row_count / len(features) * 4, 8, _LEVELS))
    values = np.vstack([table.values, *(cross_fitted for _, cross_fitted in encodings.values())])
    is_category = np.pad(table.is_categorical, (0, len(encodings)))
    seen = (*features, *range(len(table.features), len(values)))
    columns = tuple(_Column.of(values[at], at, is_category[at], weights, most_levels) for at in seen)
    fit = _Fit(labels, weights, held)
    trees, boosted = _boost(fit, columns, _codes(columns, values), effort)
    coefficients, linear = _ridge(fit, _design(columns, values))
    parts = np.array([(scores * held[:, None]).sum(axis=0) for scores in (boosted, linear)])
    blend = _blend(fit, parts, weights)
    trees = _Trees(trees.column, trees.passes, trees.leaves * blend[0])
    effects = {feature: line for feature, (line, _) in encodings.items()}
    teacher = SmoothTeacher(
        table.features,
        table.levels,
        labels.target,
        columns,
        fit.start,
        trees,
        coefficients * blend[1],
        fit.spread,
        effects,
    )
    return teacher, _as_answers(fit.start + np.tensordot(blend, parts, 1), labels.target, fit.spread)


def _boost(fit: _Fit, columns: tuple[_Column, ...], codes: Codes, effort: float) -> tuple[_Trees, Floats]:
    """The mean of the folds' trees, and each fold's scores. Each tree sees half of the rows and of the columns."""
    (folds, rows), lines, rng = fit.training.shape, len(fit.truth), np.random.default_rng(0)
    affordable = _BOOSTING_WORK / (folds * rows * (len(columns) + 3 * lines))
    rounds = int(np.clip(min(affordable, _MOST_ROUNDS * effort**0.5), _FEWEST_ROUNDS, _MOST_ROUNDS))
    rate = min(_RATE * _MOST_ROUNDS / rounds * (1 if lines == 1 else 1.5), _FASTEST_RATE)
    sizes = np.array([column.size for column in columns])
    is_set = np.array([column.levels is not None for column in columns])
    column, passes = np.zeros((rounds, folds, _DEPTH), np.intp), np.zeros((rounds, folds, _DEPTH, _BINS), np.uint8)
    leaves, scores = np.zeros((rounds, folds, lines, 2**_DEPTH)), np.zeros((folds, lines, rows))
    best, best_loss, best_scores, is_heavy = 0, np.inf, scores, fit.training > 3
    for done in range(rounds + 1):
        expected = fit.expected(scores)
        if (loss := fit.loss(expected, fit.validation)) < best_loss:
            best, best_loss, best_scores = done, loss, scores.copy()
        if done in (rounds, best + _PATIENCE):
            break
        weights = (fit.training * np.where(is_heavy, 0.5, rng.random(rows) < 0.5))[:, None]
        slopes = weights * (fit.truth - expected)
        curves = weights * (np.ones_like(expected) if fit.is_regression else expected * (1 - expected))
        # With many classes, the splits are chosen on a few random mixtures of them.
        mixtures = rng.normal(size=(_SKETCHED_CLASSES, lines)) @ slopes if lines > _SKETCHED_CLASSES else slopes
        sums = np.concatenate([curves.sum(axis=1, keepdims=True), mixtures], axis=1)
        for fold in range(folds):
            drawn = rng.permutation(len(columns))[: max(len(columns) // 2, 4)]
            tree = (column[done, fold], passes[done, fold], leaves[done, fold])
            used = np.flatnonzero(weights[fold, 0])
            used_sums = np.ascontiguousarray(sums[fold][:, used])
            _grow(
                codes, sizes, is_set, drawn, used, used_sums, slopes[fold], curves[fold], rate, (done + fold) % 2, *tree
            )
            _add_trees(codes, tree[0][None], tree[1][None], tree[2][None], scores[fold])
    kept = [part[:best].reshape(-1, *part.shape[2:]) for part in (column, passes, leaves / folds)]
    return _Trees(*kept), best_scores  # type: ignore[arg-type]


def _ridge(fit: _Fit, design: NDArray[np.float32]) -> tuple[Floats, Floats]:
    """The mean of the folds' coefficients, and each fold's scores, under the penalty that validates best."""
    shape = (len(fit.training), len(fit.truth), len(design))
    curvature = np.einsum("tr,tr,r->t", design, design, fit.training.mean(axis=0)) / (1 if fit.is_regression else 6)

    def scores_of(coefficients: Floats) -> Floats:
        flat = coefficients.reshape(-1, len(design)).astype(np.float32) @ design
        return flat.reshape(*shape[:2], -1).astype(np.float64)

    def loss_and_slope(scaled: Floats, penalty: Floats, unit: Floats) -> tuple[float, Floats]:
        coefficients = scaled.reshape(shape) * unit
        expected = fit.expected(scores_of(coefficients))
        errors = (fit.training[:, None] * (expected - fit.truth)).reshape(-1, design.shape[1]).astype(np.float32)
        slope = (errors @ design.T).reshape(shape) + penalty * coefficients
        return fit.loss(expected, fit.training) + (penalty * coefficients**2).sum() / 2, (slope * unit).ravel()

    best, best_loss = np.zeros(shape), np.inf
    for strength in _PENALTIES:
        penalty = np.append(1.0, np.full(len(design) - 1, strength))
        unit = (curvature + penalty) ** -0.5
        limits = {"maxiter": _RIDGE_STEPS, "ftol": 1e-5}
        found = minimize(loss_and_slope, (best / unit).ravel(), (penalty, unit), "L-BFGS-B", True, options=limits)
        coefficients = found.x.reshape(shape) * unit
        if (loss := fit.loss(fit.expected(scores_of(coefficients)), fit.validation)) >= best_loss:
            break
        best, best_loss = coefficients, loss
    return best.mean(axis=0), scores_of(best)


def _blend(fit: _Fit, parts: Floats, weights: Floats) -> Floats:
    """The weights of the two parts' held-out scores. A few rows cannot tell them apart, so they are drawn together."""

    def loss_and_slope(blend: Floats) -> tuple[float, Floats]:
        expected, gap = fit.expected(np.tensordot(blend, parts, 1)[None]), blend - blend.mean()
        slope = (parts * (weights * (expected[0] - fit.truth))).sum(axis=(1, 2)) + 2 * _BLEND_PENALTY * gap
        return fit.loss(expected, weights[None]) + _BLEND_PENALTY * float(gap @ gap), slope

    return np.asarray(minimize(loss_and_slope, np.full(2, 0.5), method="L-BFGS-B", jac=True, bounds=[(0, 1.5)] * 2).x)


@kernel
def _grow(
    codes: Codes,
    sizes: NDArray[np.intp],
    is_set: NDArray[np.bool_],
    drawn: NDArray[np.intp],
    rows: NDArray[np.intp],
    sums: Floats,
    slopes: Floats,
    curves: Floats,
    rate: float,
    missing_first: int,
    column: NDArray[np.intp],
    passes: Codes,
    leaves: Floats,
) -> None:
    """Write one tree to `column`, `passes` and `leaves`. `sums` has the curvature and then the slopes of the `rows`."""
    leaf, order = np.zeros(len(rows), np.uint8), np.zeros(_BINS, np.uint8)
    histogram, work = np.zeros((len(sums), 2**_DEPTH * _BINS)), np.zeros((2, _BINS))
    gains, effect = work[0], work[1]
    for depth in range(_DEPTH):
        best, width = -1.0, 1 << depth
        for at in drawn:
            bins, size = codes[at], sizes[at] + 1
            for line in range(len(sums)):
                counts, values = histogram[line], sums[line]
                for cell in range(size * width):
                    counts[cell] = 0
                for index in range(len(rows)):
                    counts[np.uint64(bins[np.uint64(rows[index])] * width + leaf[index])] += values[index]
            # Levels are put in the order of their effect. Missing numbers go first in one tree and last in the next.
            for code in range(size):
                slope = curve = 0.0
                for cell in range(code * width, (code + 1) * width if is_set[at] else 0):
                    slope, curve = slope + histogram[1, cell], curve + histogram[0, cell]
                effect[code] = slope / (curve + 3 * _LEAF_PENALTY) if is_set[at] else (code + missing_first) % size
                place, gains[code] = code, 0
                while place and effect[order[place - 1]] > effect[code]:
                    order[place], place = order[place - 1], place - 1
                order[place] = code
            for node in range(width):
                for line in range(1, len(sums)):
                    slope = curve = slope_below = curve_below = 0.0
                    for cell in range(node, size * width, width):
                        slope, curve = slope + histogram[line, cell], curve + histogram[0, cell]
                    for place in range(size - 1):
                        slope_below += histogram[line, order[place] * width + node]
                        curve_below += histogram[0, order[place] * width + node]
                        gains[place] += slope_below * slope_below / (curve_below + _LEAF_PENALTY)
                        gains[place] += (
                            (slope - slope_below) * (slope - slope_below) / (curve - curve_below + _LEAF_PENALTY)
                        )
            for place in range(size - 1):
                if gains[place] > best:
                    best, column[depth] = gains[place], at
                    for other in range(size):
                        passes[depth, order[other]] = other > place
        for index in range(len(rows)):
            leaf[index] += passes[depth, codes[column[depth], rows[index]]] << depth
    for line in range(len(slopes)):
        for node in range(2**_DEPTH):
            gains[node], effect[node] = 0, _LEAF_PENALTY / len(slopes)
        for index in range(len(rows)):
            gains[leaf[index]] += slopes[line, rows[index]]
            effect[leaf[index]] += curves[line, rows[index]]
        for node in range(2**_DEPTH):
            leaves[line, node] = rate * gains[node] / effect[node]


@kernel
def _add_trees(codes: Codes, column: NDArray[np.intp], passes: Codes, leaves: Floats, scores: Floats) -> None:
    leaf = np.zeros(codes.shape[1], np.uint8)
    for tree in range(len(column)):
        for depth in range(_DEPTH):
            bins, side = codes[column[tree, depth]], passes[tree, depth]
            for row in range(len(leaf)):
                leaf[row] = (leaf[row] if depth else 0) + (side[bins[row]] << depth)
        for line in range(len(scores)):
            values, out = leaves[tree, line], scores[line]
            for row in range(len(leaf)):
                out[row] += values[leaf[row]]

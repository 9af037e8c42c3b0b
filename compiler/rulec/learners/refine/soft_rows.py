"""The rows that annealing works on: real ones and synthetic ones, each with a share of every class."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from rulec.coverage.binning import Binning
from rulec.coverage.bitsets import Bits, group_bits
from rulec.ensembles.forest import train_forest
from rulec.learners.cases import Cases
from rulec.learners.refine.annealing import POSITIVES
from rulec.learners.refine.specification import Specification
from rulec.learners.soft_labels import Answers, SoftLabels, answers_of, as_answers, rarity
from rulec.tables.table import Table

FEWEST_ROWS_TO_TEACH = 30

_SYNTHETIC_ROWS, _MOST_CELLS = 24_576, 8_000_000
_ROWS_PER_CASE = 64
_TEACHER_ROWS = 6000  # the real rows have half of the weight when there are this many, if their labels are all noise
_IMITATION_ROWS = 5000  # the same for a model's answers, where a few times as many need no synthetic rows at all
_FOREST_CASES, _FOREST_TREES = 2000, 100  # a larger table shows its pockets in its own labels
_MOST_COPIES = 8192
_FEWEST_WORDS = 8
_SUM_UNITS = 2**24


@dataclass(frozen=True)
class SoftRows:
    """Rows with their answers and weights, and the user's rows that each stands for. A word holds only one `kind`.

    A bound on precision is kept by the `forecasts`, which lean less on noisy labels than the answers do.
    """

    table: Table
    answers: Answers
    forecasts: Answers
    weights: NDArray[np.float64]
    rows: NDArray[np.float64]
    kinds: NDArray[np.intp]

    def scaled(self, shares: NDArray[np.float64]) -> "SoftRows":
        """Each row times its share. Those with no share are left out."""
        kept = np.flatnonzero(shares)
        weights, rows = (self.weights * shares)[kept], (self.rows * shares)[kept]
        return SoftRows(
            self.table.take(kept), self.answers[kept], self.forecasts[kept], weights, rows, self.kinds[kept]
        )

    def thinned(self, count: int) -> "SoftRows":
        """At most about `count` rows that stand for all, with more of those that are like a rare class."""
        if len(self.weights) <= count:
            return self
        chances = self.weights * (rarity(self.answers, self.weights) if self.answers.shape[1] > 1 else 1)
        order = np.argsort(self.kinds, kind="stable")
        chances = np.minimum(chances * count / chances.sum(), 1)
        shares = np.zeros(len(order))
        shares[order] = np.diff(np.floor(np.cumsum(chances[order]) + 0.5), prepend=0) / chances[order]
        return self.scaled(shares)


def samples(soft: SoftLabels, spec: Specification) -> tuple[SoftRows, SoftRows]:
    """The real rows and the synthetic ones, whose weights add up to 1.

    The less noise the labels have, the more the real rows count, and the more their own labels do.
    """
    cases, noise, labels = soft.cases, soft.noise, as_answers(soft.cases.goal)
    classes, evidence = len(cases.goal.target.classes), cases.contrast
    hard = spec.imitates and not spec.by_log_loss and classes > 0  # only the model's classes count
    if spec.imitates:
        real_share, trust = max(1 / (1 + (_IMITATION_ROWS / evidence) ** 2), 0.25), float(hard)
    else:
        # The rows of a rare class say less about a rate. A budget goes to the sharp peaks, which only labels show.
        is_rated = classes == 2 and not spec.constraints.point
        balance = 2 * np.average(labels, 0, cases.weights).prod() ** 0.5 if is_rated else 1
        real_share = evidence / (evidence + _TEACHER_ROWS * noise / max(balance, 1e-9))
        real_share = real_share if evidence >= FEWEST_ROWS_TO_TEACH else 1.0
        trust = 1 - noise / 2
    index = _copies(cases)
    copies = np.bincount(index)
    real = SoftRows(
        table=cases.table.take(index),
        answers=_standardised(trust * labels + (1 - trust) * soft.expected, cases)[index],
        forecasts=(soft.expected if spec.imitates else (1 - noise) * labels + noise * soft.expected)[index],
        weights=(cases.weights / copies * real_share / cases.weights.sum())[index],
        rows=((cases.repeats if spec.constraints.min_rows is None else cases.rows) / copies)[index],
        kinds=cases.goal.values[index] if classes else np.zeros(len(index), np.intp),
    )
    count = min(
        _SYNTHETIC_ROWS, _ROWS_PER_CASE * len(cases), _MOST_CELLS // max(len(cases.table.features), 16 * classes)
    )
    has_forest = classes > 2 and spec.counts_mistakes and not spec.imitates and len(cases) <= _FOREST_CASES
    table, answers, weights = soft.synthetic_rows(count, hard, within_classes=has_forest)
    if has_forest and real_share < 1:
        answers = _with_forest(answers, table, cases, spec)
    kinds = answers.argmax(axis=1) if hard or classes > 2 else np.zeros(count, np.intp)
    synthetic = SoftRows(table, _standardised(answers, cases), answers, weights, np.zeros(count), kinds)
    return real, synthetic.scaled(np.full(count, 1 - real_share))


def _standardised(answers: Answers, cases: Cases) -> Answers:
    """Numbers go by the labels' spread, as prices do. A teacher's own is small where the labels are mostly noise."""
    if cases.goal.target.classes:
        return answers
    mean = np.average(cases.goal.values, weights=cases.weights)
    spread = np.sqrt(np.average((cases.goal.values - mean) ** 2, weights=cases.weights))
    return np.asarray((answers - mean) / (spread or 1))


def _with_forest(answers: Answers, table: Table, cases: Cases, spec: Specification) -> Answers:
    """A forest finds the small pockets that a smooth teacher misses. The two are right more often than they say."""
    is_allowed = np.isin(np.arange(len(table.features)), spec.constraints.features)
    visible = replace(cases.table, values=np.where(is_allowed[:, None], cases.table.values, 0))
    trees = max(round(_FOREST_TREES * min(spec.effort, 1) ** 0.5), 10)
    votes = answers_of(train_forest(visible, cases.goal, 0, trees, cases.weights), table)
    sharpened = (answers + votes) ** 2
    return np.asarray(sharpened / sharpened.sum(axis=1, keepdims=True))


def labelled(real: SoftRows, soft: SoftLabels) -> tuple[SoftRows, SoftRows]:
    """The real rows with their own labels, and no synthetic ones."""
    labels = _standardised(as_answers(soft.cases.goal), soft.cases)[_copies(soft.cases)]
    return replace(real, answers=labels, weights=real.weights / real.weights.sum()), real.scaled(np.zeros(len(labels)))


def _copies(cases: Cases) -> NDArray[np.intp]:
    """Repeats are written out again, so that the rows of a word are alike in weight."""
    share = min(max(len(cases), _MOST_COPIES) / cases.repeats.sum(), 1)
    return np.repeat(np.arange(len(cases)), np.ceil(cases.repeats * share - 1e-9).astype(np.intp).clip(1))


@dataclass(frozen=True)
class Packing:
    """Both samples in words: `places` has each row's bit, and the other fields are those of `PackedRows`."""

    real: SoftRows
    synthetic: SoftRows
    places: NDArray[np.intp]
    sums: NDArray[np.int32]
    units: NDArray[np.float64]
    real_words: int

    @classmethod
    def of(cls, real: SoftRows, synthetic: SoftRows, spec: Specification) -> "Packing":
        answers = np.vstack([real.answers, synthetic.answers])
        weights = np.append(real.weights, synthetic.weights)
        positive, count = spec.constraints.positive, len(real.weights)
        if positive is None:
            answers = np.column_stack([np.ones(len(weights)), answers])
        events = caught = weights * answers[:, positive or 0]
        if spec.value is not None:
            caught = events * np.nan_to_num(
                np.append(real.table.values[spec.value], synthetic.table.values[spec.value])
            )
        sums = np.column_stack([answers * weights[:, None], caught / (caught.sum() or 1)])
        # Rows are sorted into words by what they catch only if it is a value, and then on the scale of the events.
        alike = sums * np.append(np.ones(answers.shape[1]), 0 if spec.value is None else events.sum())
        shares, extra = real.weights / real.weights.sum(), np.zeros((len(weights), -POSITIVES))
        extra[:count] = np.column_stack([shares * real.forecasts[:, positive or 0], shares, real.rows])
        words = list(_words(alike[:count], real.kinds))
        real_words = len(words)
        words += [count + rows for rows in _words(alike[count:], synthetic.kinds)]
        places = np.empty(len(weights), np.intp)
        for word, rows in enumerate(words):
            places[rows] = 64 * word + np.arange(len(rows))
        means = np.array([np.bincount(places >> 6, line) for line in (*sums.T, *extra.T)]) / np.bincount(places >> 6)
        units = np.abs(means).max(axis=1).clip(1e-300) / _SUM_UNITS
        return cls(real, synthetic, places, np.rint(means / units[:, None]).astype(np.int32), units, real_words)

    @property
    def class_shares(self) -> NDArray[np.float64]:
        return np.maximum(
            self.real.weights @ self.real.answers + self.synthetic.weights @ self.synthetic.answers, 1e-12
        )

    def binned(self, binning: Binning) -> tuple[NDArray[np.uint16], Bits]:
        """`PackedRows.cells` and `before`."""
        words = self.sums.shape[1]
        cells = np.zeros((len(binning.axes), 64 * words), np.uint16)
        bits, bins = [np.zeros((1, words), np.uint64)], np.full(64 * words, -1)
        for line, axis in zip(cells, binning.axes, strict=True):
            column = np.append(self.real.table.values[axis.feature], self.synthetic.table.values[axis.feature])
            line[self.places] = bins[self.places] = axis.bins(column)
            bits.append(group_bits(bins, axis.size))
        return cells, np.bitwise_xor.accumulate(np.vstack(bits), axis=0)


def _words(sums: NDArray[np.float64], kinds: NDArray[np.intp]) -> Iterator[NDArray[np.intp]]:
    """Groups of at most 64 rows, made by halving along the line in which the rows differ most."""
    size = min(max(len(sums) // _FEWEST_WORDS, 1), 64)
    pending = [np.flatnonzero(kinds == kind) for kind in np.unique(kinds)]
    while pending:
        rows = pending.pop()
        if len(rows) <= size:
            yield rows
        else:
            lines = sums[rows]
            rows = rows[np.argsort(lines[:, lines.var(axis=0).argmax()], kind="stable")]
            half = -(-len(rows) // size) // 2
            pending += [rows[: half * size], rows[half * size :]]

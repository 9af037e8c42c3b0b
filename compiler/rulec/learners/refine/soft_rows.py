"""The rows that annealing works on: real ones and synthetic ones, each with a share of every class."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from rulec.coverage.binning import Binning
from rulec.coverage.bitsets import Bits, group_bits
from rulec.learners.cases import Cases
from rulec.learners.refine.annealing import POSITIVES
from rulec.learners.soft_labels import Answers, SoftLabels, answers_of, as_answers, mixed_rows, spread_draw
from rulec.tables.table import Table

_SYNTHETIC_ROWS, _MOST_CELLS = 24_576, 8_000_000
_TEACHER_ROWS = 6000  # the real rows have half of the weight when there are this many, if their labels are all noise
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

    def thinned(self, count: int) -> "SoftRows":
        """About `count` rows, taken evenly from each kind."""
        if len(self.weights) <= count:
            return self
        order = np.argsort(self.kinds, kind="stable")
        kept = order[(np.arange(count) * len(order)) // max(count, 1)]
        weights, rows = (own[kept] * own.sum() / (own[kept].sum() or 1) for own in (self.weights, self.rows))
        return SoftRows(
            self.table.take(kept), self.answers[kept], self.forecasts[kept], weights, rows, self.kinds[kept]
        )


def samples(soft: SoftLabels, count_rows: bool, hard: bool, imitates: bool) -> tuple[SoftRows, SoftRows]:
    """The real rows and the synthetic ones, whose weights add up to 1. A `hard` teacher gives only its classes.

    The less noise the labels have, the more the real rows count, and the more their own labels do.
    """
    cases, noise = soft.cases, soft.noise
    evidence, labels = cases.repeats.sum(), as_answers(cases.goal)
    real_share = 0.25 if imitates else evidence / (evidence + _TEACHER_ROWS * noise)
    trust = float(hard) if imitates else 1 - noise / 2
    real = _copies(cases)
    copies = np.bincount(real)
    return SoftRows(
        cases.table.take(real),
        (trust * labels + (1 - trust) * soft.expected)[real],
        (soft.expected if imitates else (1 - noise) * labels + noise * soft.expected)[real],
        (cases.weights / copies * real_share / cases.weights.sum())[real],
        ((cases.rows if count_rows else cases.repeats) / copies)[real],
        cases.goal.values[real] if cases.goal.target.classes else np.zeros(len(real), np.intp),
    ), _synthetic(soft, cases, 1 - real_share, hard)


def labelled(real: SoftRows, soft: SoftLabels) -> tuple[SoftRows, SoftRows]:
    """The real rows with their own labels, and no synthetic ones."""
    own = replace(
        real, answers=as_answers(soft.cases.goal)[_copies(soft.cases)], weights=real.weights / real.weights.sum()
    )
    return own, real.thinned(0)


def _copies(cases: Cases) -> NDArray[np.intp]:
    """Repeats are written out again, so that the rows of a word are alike in weight."""
    share = min(max(len(cases), _MOST_COPIES) / cases.repeats.sum(), 1)
    return np.repeat(np.arange(len(cases)), np.ceil(cases.repeats * share - 1e-9).astype(np.intp).clip(1))


def _synthetic(soft: SoftLabels, cases: Cases, weight: float, hard: bool) -> SoftRows:
    """Rows like those of a rare class are drawn more often, and weigh less."""
    rng, favour = np.random.default_rng(0), np.ones(len(cases))
    if classes := len(cases.goal.target.classes):
        favour += (soft.expected / (np.average(soft.expected, 0, cases.weights) + 1e-9)).mean(axis=1)
    count = min(_SYNTHETIC_ROWS, _MOST_CELLS // max(len(cases.table.features), 16 * classes))
    base = spread_draw(cases.weights * favour, count, rng)
    table, weights = mixed_rows(cases.table, base, rng), 1 / favour[base]
    answers = answers_of(soft.teacher, table, hard)
    kinds = answers.argmax(axis=1) if hard or classes > 2 else np.zeros(count, np.intp)
    return SoftRows(table, answers, answers, weights * weight / weights.sum(), np.zeros(count), kinds)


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
    def of(cls, real: SoftRows, synthetic: SoftRows, positive: int | None) -> "Packing":
        answers, weights = np.vstack([real.answers, synthetic.answers]), np.append(real.weights, synthetic.weights)
        count, extra = len(real.weights), np.zeros((len(weights), -POSITIVES))
        if positive is None:
            centred = answers[:, 0] - np.average(answers[:, 0], weights=weights)
            spread = np.sqrt(np.average(centred**2, weights=weights)) or 1
            answers = np.column_stack([np.ones(len(weights)), centred / spread])
        shares = real.weights / real.weights.sum()
        extra[:count] = np.column_stack([shares * real.forecasts[:, positive or 0], shares, real.rows])
        sums = answers * weights[:, None]
        words = list(_words(sums[:count], real.kinds))
        real_words = len(words)
        words += [count + own for own in _words(sums[count:], synthetic.kinds)]
        places = np.empty(len(weights), np.intp)
        for word, own in enumerate(words):
            places[own] = 64 * word + np.arange(len(own))
        means = np.array([np.bincount(places >> 6, line) for line in (*sums.T, *extra.T)]) / np.bincount(places >> 6)
        units = np.abs(means).max(axis=1).clip(1e-300) / _SUM_UNITS
        return cls(real, synthetic, places, np.rint(means / units[:, None]).astype(np.int32), units, real_words)

    @property
    def class_shares(self) -> NDArray[np.float64]:
        return np.maximum(
            self.real.weights @ self.real.answers + self.synthetic.weights @ self.synthetic.answers, 1e-12
        )

    def rows_before(self, binning: Binning) -> Bits:
        bits, bins = [np.zeros((1, self.sums.shape[1]), np.uint64)], np.full(64 * self.sums.shape[1], -1)
        for axis in binning.axes:
            column = np.append(self.real.table.values[axis.feature], self.synthetic.table.values[axis.feature])
            bins[self.places] = axis.bins(column)
            bits.append(group_bits(bins, axis.size))
        return np.bitwise_xor.accumulate(np.vstack(bits), axis=0)


def _words(sums: NDArray[np.float64], kinds: NDArray[np.intp]) -> Iterator[NDArray[np.intp]]:
    """Groups of at most 64 rows, made by halving along the line in which the rows differ most."""
    size = min(max(len(sums) // _FEWEST_WORDS, 1), 64)
    pending = [np.flatnonzero(kinds == kind) for kind in np.unique(kinds)]
    while pending:
        rows = pending.pop()
        if len(rows) <= size:
            yield rows
        else:
            own = sums[rows]
            rows, half = rows[np.argsort(own[:, own.var(axis=0).argmax()], kind="stable")], -(-len(rows) // size) // 2
            pending += [rows[: half * size], rows[half * size :]]

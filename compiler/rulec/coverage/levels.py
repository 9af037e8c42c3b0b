"""What the labels say about the levels of a category that has many. The time is linear in the rows and the levels."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc, ndtr
from scipy.stats import rankdata

from rulec.tables.labels import Labels

Floats = NDArray[np.float64]
Codes = NDArray[np.intp]

FEW_LEVELS = 16
"""Up to this many levels, a search may name any of them."""

_FALSE_DISCOVERIES = 0.1
_MOST_TELLING = 500
_FOLDS = 10
_PRIOR_EVENTS, _PRIOR_ROWS = 1.0, 10.0


def telling_levels(codes: Codes, goal: Labels, repeats: Floats) -> Codes:
    """The levels whose labels differ from the rest by more than chance would give among so many levels.

    They pass Benjamini and Hochberg's test, and come in the order of their mean label. A missing value has code -1.
    """
    present = codes >= 0
    codes, repeats, values = codes[present], repeats[present], goal.values[present]
    sizes = np.bincount(codes, repeats).astype(np.float64)
    chances = (_class_chances if goal.target.classes else _rank_chances)(codes, values, repeats, sizes)
    ranked = np.argsort(chances, kind="stable")[:_MOST_TELLING]
    bars = _FALSE_DISCOVERIES * np.arange(1, len(ranked) + 1) / max(int(np.count_nonzero(sizes)), 1)
    telling = ranked[: np.flatnonzero(chances[ranked] <= bars).max(initial=-1) + 1]
    means = np.bincount(codes, repeats * values)[telling] / sizes[telling]
    return telling[np.argsort(means, kind="stable")]


def _class_chances(codes: Codes, classes: Codes, repeats: Floats, sizes: Floats) -> Floats:
    """For each level, the binomial chance of so many rows of the class that it most exceeds in."""
    shares = np.bincount(classes, repeats) / repeats.sum()
    pairs, pair = np.unique(codes * len(shares) + classes, return_inverse=True)
    level, label = np.divmod(pairs, max(len(shares), 1))
    found = np.bincount(pair, repeats)
    chances = np.ones(len(sizes))
    np.minimum.at(chances, level, len(shares) * betainc(found, sizes[level] - found + 1, shares[label]))
    return chances


def _rank_chances(codes: Codes, numbers: Floats, repeats: Floats, sizes: Floats) -> Floats:
    """Ranks stand in for the numbers, so that one outlier cannot make its level stand out."""
    ranks = rankdata(numbers)
    ranks = ranks - repeats @ ranks / max(repeats.sum(), 1e-300)
    variances = sizes * (repeats @ ranks**2) / max(repeats.sum(), 1e-300)
    return np.asarray(2 * ndtr(-np.abs(np.bincount(codes, repeats * ranks)) / np.sqrt(variances + 1e-300)))


def level_effects(codes: Codes, goal: Labels, weights: Floats, repeats: Floats) -> tuple[Floats, Floats]:
    """Target encoding, for two classes or a number: the effect of each level, and of each row's level without its fold.

    The effects end with a 0, which serves missing values and new levels. A row that is repeated lies in several folds.
    """
    is_missing, size = codes < 0, int(codes.max()) + 2
    codes = np.where(is_missing, size - 1, codes)
    mean = np.average(goal.values, weights=weights)

    def effects(shares: Floats) -> Floats:
        counted = weights * shares * ~is_missing
        sizes, sums = np.bincount(codes, counted, size), np.bincount(codes, counted * goal.values, size)
        if not goal.target.classes:
            return np.asarray((sums - mean * sizes) / (sizes + _PRIOR_ROWS), np.float64)
        ones = (sums + _PRIOR_EVENTS) / (sizes * mean + _PRIOR_EVENTS)
        zeros = (sizes - sums + _PRIOR_EVENTS) / (sizes * (1 - mean) + _PRIOR_EVENTS)
        return np.asarray(np.log(ones / zeros), np.float64)

    first_fold = np.random.default_rng(0).integers(_FOLDS, size=len(codes))
    copies = np.maximum(np.rint(repeats), 1)
    in_each, left_over = np.divmod(copies, _FOLDS)
    cross_fitted = np.zeros(len(codes))
    for fold in range(_FOLDS):
        held = (in_each + ((fold - first_fold) % _FOLDS < left_over)) / copies
        cross_fitted[first_fold == fold] = effects(1 - held)[codes[first_fold == fold]]
    return effects(np.ones(len(codes))), cross_fitted

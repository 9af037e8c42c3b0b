"""Rows on which a misread model would show: on thresholds and one double beside them, missing and unseen."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.ensembles.columns import RawColumn
from rulec.ensembles.ensemble import LEAF, NUMERIC, Ensemble
from rulec_runtime.ir import Feature

THOROUGH, QUICK = 2000, 250  # rows: for a program that stands in for the model, and for rules that imitate it
_MOST_CELLS = 2_000_000
_SPECIAL_SHARE = 0.1
_LARGEST = 1e37  # scikit-learn refuses what a float32 cannot hold


def witness_columns(ensemble: Ensemble, raws: Sequence[RawColumn], count: int) -> dict[RawColumn, NDArray[Any]]:
    """A column for each feature, holding only values that the model accepts. The same model gives the same rows."""
    random = np.random.default_rng(0)
    count = max(min(count, _MOST_CELLS // len(raws)), QUICK)
    numbers = _random_cuts(ensemble, count, random)
    _follow_paths(ensemble, numbers, random)
    is_special, draws = random.random(numbers.shape) < _SPECIAL_SHARE, random.integers(2**31, size=numbers.shape)
    columns = {}
    for position, (feature, raw) in enumerate(zip(ensemble.features, raws, strict=True)):
        if raw.is_categorical:
            accepted = [True] * len(raw.levels) + [raw.takes_unseen, raw.takes_missing]
            columns[raw] = _drawn(raw.cases()[accepted], draws[position])
        else:
            special = _drawn(_special_numbers(feature, raw), draws[position])
            columns[raw] = np.where(is_special[position], special, numbers[position])
            columns[raw] = columns[raw].astype(np.float32 if raw.is_float32 else np.float64)
    return columns


def _drawn(values: NDArray[Any], draws: NDArray[np.int64]) -> NDArray[Any]:
    return values[draws % len(values)]


def _beside(thresholds: NDArray[np.float64], above: NDArray[np.bool_]) -> NDArray[np.float64]:
    return np.where(above, np.nextafter(thresholds, np.inf), thresholds)


def _has_usable_cut(ensemble: Ensemble) -> NDArray[np.bool_]:
    nodes = ensemble.nodes
    return np.asarray((nodes.left != LEAF) & (nodes.members == NUMERIC) & (np.abs(nodes.threshold) < _LARGEST))


def _random_cuts(ensemble: Ensemble, count: int, random: np.random.Generator) -> NDArray[np.float64]:
    """For each feature, values drawn from its thresholds and their neighbours; 0 if it has none."""
    nodes = ensemble.nodes
    splits = np.flatnonzero(_has_usable_cut(ensemble))
    cuts = np.append(nodes.threshold[splits[np.argsort(nodes.feature[splits], kind="stable")]], 0.0)
    sizes = np.bincount(nodes.feature[splits], minlength=len(ensemble.features))[:, None]
    drawn = np.cumsum(sizes, axis=0) - sizes + (random.random((len(sizes), count)) * sizes).astype(np.intp)
    return np.where(sizes > 0, _beside(cuts[drawn], random.random(drawn.shape) < 0.5), 0.0)


def _follow_paths(ensemble: Ensemble, numbers: NDArray[np.float64], random: np.random.Generator) -> None:
    """Lead each row down one tree, along the very edge of each split, so that deep nodes are tried too."""
    nodes, usable = ensemble.nodes, _has_usable_cut(ensemble)
    rows = np.arange(numbers.shape[1])
    reached = np.resize(random.permutation(ensemble.roots), len(rows))
    while len(rows):
        goes_right, on_cut = random.random(len(rows)) < 0.5, usable[reached]
        values = _beside(nodes.threshold[reached], goes_right)
        numbers[nodes.feature[reached][on_cut], rows[on_cut]] = values[on_cut]
        inner = nodes.left[reached] != LEAF
        rows, reached = rows[inner], np.where(goes_right, nodes.right[reached], nodes.left[reached])[inner]


def _special_numbers(feature: Feature, raw: RawColumn) -> NDArray[np.float64]:
    special = [0.0]
    for low, high in feature.missing_ranges:
        special += [np.nextafter(low, -np.inf), low, high, np.nextafter(high, np.inf)]
    return np.array(special + [raw.blank] * (len(special) if raw.takes_missing else 0), np.float64)

"""Frequent variable interactions: association rules whose transactions are the extracted rules."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulec.coverage.conditions import AMONG, EMPTY, Conditions, each_once
from rulec.coverage.to_tests import to_tests
from rulec.evaluation.rule_sets import RuleSet, predictions
from rulec.learners.stel.options import Interactions
from rulec_runtime.errors import RulecError
from rulec_runtime.text import format_condition, name_text

_MOST_OCCURRENCES = 10_000_000  # of the patterns of one length in the rules; about 1 GB of working memory


@dataclass(frozen=True)
class _Patterns:
    """A row of `items` per pattern, padded with EMPTY. Counts are of the rules that hold it."""

    items: NDArray[np.int32]
    outcome: NDArray[np.int64]
    with_outcome: NDArray[np.int64]
    with_any_outcome: NDArray[np.int64]


def frequent_pairs(rules: RuleSet, options: Interactions) -> RuleSet:
    """Patterns of variable-value pairs. Each is itself a rule."""
    conditions = rules.conditions.compacted()
    found = _ranked_patterns(conditions.ids, rules, options)
    return replace(
        rules,
        conditions=Conditions(conditions.terms, found.items),
        counts=found.with_outcome,
        outcomes=found.outcome,
        statistics=_statistics(found, rules),
    )


def frequent_variables(rules: RuleSet, options: Interactions, keep_categories: bool) -> pd.DataFrame:
    """Patterns of variables, whatever their values. With `keep_categories`, only numeric ones lose their values."""
    conditions = rules.conditions.compacted()
    terms = conditions.terms
    # Terms are in order of feature, so a variable's first term can stand for it.
    is_pair = (terms.kind == AMONG) & keep_categories
    item = np.where(is_pair, np.arange(len(terms)), np.searchsorted(terms.feature, terms.feature))
    found = _ranked_patterns(np.append(item, EMPTY).astype(np.int32)[conditions.ids], rules, options)
    names = [name_text(rules.features[feature].name) for feature in terms.feature]
    pairs = np.flatnonzero(is_pair).astype(np.int32)
    for term, tests in zip(
        pairs, to_tests(Conditions(terms, pairs[:, None]), rules.features, rules.levels), strict=True
    ):
        names[term] = format_condition(tests)
    assert rules.target is not None
    return pd.DataFrame(
        {
            "variables": [" and ".join(names[term] for term in row if term != EMPTY) for row in found.items],
            "prediction": predictions(rules.target, found.outcome),
            "length": (found.items != EMPTY).sum(axis=1),
            **_statistics(found, rules),
            "count": found.with_outcome,
        }
    )


def _statistics(found: _Patterns, rules: RuleSet) -> dict[str, NDArray[np.float64]]:
    """As in the R package, support counts the rules with both the pattern and its outcome."""
    support = found.with_outcome / max(rules.counts.sum(), 1)
    return {"support": support, "confidence": found.with_outcome / found.with_any_outcome}


def _ranked_patterns(items: NDArray[np.int32], rules: RuleSet, options: Interactions) -> _Patterns:
    if rules.target is None or rules.outcomes is None:
        raise RulecError("interactions need rules with predictions; measure these conditions first")
    if not rules.target.classes:
        raise RulecError("interactions need rules that predict classes; measure these against a discretized target")
    least = round(options.min_support * int(rules.counts.sum()), 6)
    levels = list(_levels(each_once(items), rules.outcomes, rules.counts, least, options.max_length))
    found = _Patterns(*(np.concatenate([getattr(level, part.name) for level in levels]) for part in fields(_Patterns)))
    length, confidence = (found.items != EMPTY).sum(axis=1), found.with_outcome / found.with_any_outcome
    order = np.lexsort((length, -confidence, -found.with_outcome))
    order = order[((confidence >= options.min_confidence) & (length >= options.min_length))[order]]
    return _Patterns(*(getattr(found, part.name)[order] for part in fields(_Patterns)))


def _levels(
    items: NDArray[np.int32], classes: NDArray[np.int64], weights: NDArray[np.int64], least: float, max_length: int
) -> Iterator[_Patterns]:
    """The frequent patterns of each length. Wherever a frequent one occurs, it grows by each later item there."""
    width = min(max_length, items.shape[1])
    sizes, item_count, class_count = (items != EMPTY).sum(axis=1), items.max(initial=0) + 1, classes.max(initial=0) + 1
    patterns = np.full((1, width), EMPTY, np.int32)
    # An occurrence is a rule, a pattern in it, and the place of the pattern's last item.
    rule, pattern, place = np.arange(len(items)), np.zeros(len(items), np.intp), np.full(len(items), -1)
    for length in range(width):
        later = sizes[rule] - place - 1
        if later.sum() > _MOST_OCCURRENCES:
            raise RulecError("there are too many patterns to count; raise min_support, or lower max_length")
        place = np.arange(later.sum()) + np.repeat(sizes[rule] - later.cumsum(), later)
        rule, pattern = np.repeat(rule, later), np.repeat(pattern, later)
        grown, pattern = np.unique(pattern * item_count + items[rule, place], return_inverse=True)
        patterns = patterns[grown // item_count]
        patterns[:, length] = grown % item_count

        pairs, pair = np.unique(pattern * class_count + classes[rule], return_inverse=True)
        with_outcome = np.bincount(pair, weights[rule]).astype(np.int64)
        with_any = np.bincount(pattern, weights[rule]).astype(np.int64)
        frequent, outcome = np.divmod(pairs[with_outcome >= least], class_count)
        yield _Patterns(patterns[frequent], outcome, with_outcome[with_outcome >= least], with_any[frequent])
        grows = np.isin(pattern, frequent)
        rule, pattern, place = rule[grows], pattern[grows], place[grows]

"""A cover of a pool in which the user favours or bans features and rules."""

import math
import warnings
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rulec.base.names import suggestion
from rulec.base.options import require_between
from rulec.coverage.to_tests import from_tests
from rulec.learners.assembly import annotated
from rulec.learners.task import Task
from rulec.learners.te2rules.covering import cover_task
from rulec.learners.te2rules.pool import cap_notes
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Program, Rule, RuleList

FAVOUR = 10.0
_MOST_WEIGHT = 1e9

Names = str | Collection[str]
Favours = Names | Mapping[str, float]


def rule_weights(
    pool: Program, favour: Favours, ban: Names, favour_rules: Favours, ban_rules: Names
) -> NDArray[np.float64]:
    """A rule's weight is its own times those of the features that it tests. A ban is a weight of 0."""
    of_feature = _weights(favour, ban, [feature.name for feature in pool.features], "feature")
    of_rule = _weights(favour_rules, ban_rules, [rule.id for rule in pool.rules], "rule")

    def weight(rule: Rule) -> float:
        tested = dict.fromkeys(test.feature for test in rule.tests)
        return of_rule.get(rule.id, 1.0) * math.prod(of_feature.get(name, 1.0) for name in tested)

    return np.array([weight(rule) for rule in pool.rules], np.float64)


def weighted_cover(pool: Program, weights: NDArray[np.float64], task: Task) -> Program:
    """A first-match list of the pool's rules, which keep their ids."""
    default = pool.lists[0].default
    usable = [i for i, rule in enumerate(pool.rules) if rule.outcome != default.outcome and weights[i] > 0]
    rules = [pool.rules[i] for i in usable]
    outcomes = np.array([pool.target.classes.index(rule.outcome) for rule in rules], np.intp)
    conditions = from_tests([rule.tests for rule in rules], task.table)
    chosen = tuple(rules[i] for i in cover_task(conditions, outcomes, weights[usable], task))
    if not chosen:
        warnings.warn("no rule that is allowed covers a row of its class", RulecWarning, stacklevel=2)
    listed = replace(pool, lists=(RuleList("main", chosen, default),), notes=cap_notes(pool), curve=None)
    return annotated(listed, task)


def _weights(favoured: Favours, banned: Names, known: Collection[str], kind: str) -> dict[str, float]:
    weights = dict(favoured) if isinstance(favoured, Mapping) else dict.fromkeys(_names(favoured), FAVOUR)
    for name, weight in weights.items():
        require_between(f"the weight of {kind} {name!r}", weight, 0, _MOST_WEIGHT)
    if both := [name for name in _names(banned) if name in weights]:
        raise RulecError(f"{kind} {both[0]!r} is both favoured and banned")
    weights |= dict.fromkeys(_names(banned), 0.0)
    if unknown := sorted(map(str, weights.keys() - set(known))):
        raise RulecError(f"the pool has no {kind} {unknown[0]!r}{suggestion(unknown[0], known)}")
    return weights


def _names(names: Names) -> Iterable[str]:
    return [names] if isinstance(names, str) else names

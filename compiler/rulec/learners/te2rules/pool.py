"""A pool of rules, and a cover of it in which the user favours or bans features and rules.

A pool is an ordinary program: one list, named `pool`, whose statistics count all of a rule's rows.
"""

import math
import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.analysis.raw_rows import derivations
from rulec.base.names import suggestion
from rulec.base.options import column_names, require_between
from rulec.coverage.bitsets import Bits, all_rows, group_bits, pack, term_bits
from rulec.coverage.conditions import EMPTY
from rulec.coverage.counting import Ids, tally
from rulec.coverage.to_tests import to_tests
from rulec.language.limits import MAX_LIST_RULES
from rulec.learners.assembly import annotated
from rulec.learners.task import Task
from rulec.learners.te2rules.covering import cover_task, widest
from rulec.learners.te2rules.joining import Side
from rulec.learners.te2rules.mining import Mined
from rulec_runtime.batch import rule_masks
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Program, Rule, RuleList, Test

_LIST_NAME = "pool"
_LEAST_DIGITS = 4
_ABOUT = "A pool: each rule stands alone, and its statistics count every row for which it holds."
FAVOUR = 10.0
_MOST_WEIGHT = 1e9

Names = str | Collection[str]
Favours = Names | Mapping[str, float]


def pool_program(task: Task, mined: Mined) -> Program:
    """The chosen rules come first, so they have the same ids here as in the learned program."""
    assert mined.pool is not None
    table = task.table
    conditions, outcomes = mined.pool.conditions, mined.pool.outcomes
    bits, classes = term_bits(conditions.terms, table), group_bits(task.goal.values, len(task.target.classes))
    counts = tally(bits, conditions.ids, classes, all_rows(table.row_count))
    positives = counts[np.arange(len(counts)), outcomes]
    chosen = len(mined.chosen.outcomes)

    kept = np.arange(chosen, len(counts))
    notes = [_ABOUT, *mined.notes]
    if len(counts) > MAX_LIST_RULES:
        share = (MAX_LIST_RULES - chosen) // len(mined.aim.explained)
        by_class = ((kept[outcomes[kept] == outcome], Side(bits, classes[outcome])) for outcome in mined.aim.explained)
        kept = np.concatenate([at[widest(conditions.ids[at], positives[at], side, share)] for at, side in by_class])
        notes.append(f"A cap thinned the pool: it holds the {chosen + len(kept):,} widest of {len(counts):,} rules.")
    kept = np.append(np.arange(chosen), kept[np.argsort(-positives[kept], kind="stable")])

    tests = to_tests(conditions.take(kept), table.features, table.levels)
    rules = (_rule(task, f"r{place + 1}", tests[place], outcomes[i], counts[i]) for place, i in enumerate(kept))
    default = _rule(task, "default", (), mined.aim.default, np.bincount(task.goal.values, minlength=len(classes)))
    return Program(table.features, task.target, (RuleList(_LIST_NAME, tuple(rules), default),), notes=tuple(notes))


def require_pool(program: Program, source: object) -> None:
    if program.combine is not None or program.lists[0].name != _LIST_NAME or not program.target.classes:
        raise RulecError(f"{source} is not a pool of rules; write one with: rulec learn --method te2rules --save-pool")


def stored_counts(pool: Program) -> NDArray[np.float64]:
    """For each rule and then the default, its mining rows of each class; NaN where the file does not say."""
    unknown = (np.nan,) * len(pool.target.classes)
    rules = pool.lists[0].all_rules
    rows = np.array([rule.rows for rule in rules], np.float64)
    shares = np.array([rule.probabilities or unknown for rule in rules], np.float64)
    return np.asarray(np.round(shares * rows[:, None]))


def _rule(task: Task, name: str, tests: tuple[Test, ...], outcome: int, counts: NDArray[Any]) -> Rule:
    rows = int(counts.sum())
    digits = max(len(str(rows)), _LEAST_DIGITS)  # enough to give the counts back exactly
    shares = tuple(round(count / rows, digits) for count in counts.tolist())
    return Rule(name, tests, task.target.classes[outcome], rows=rows, probabilities=shares)


def rule_weights(
    pool: Program, favour: Favours, ban: Names, favour_rules: Favours, ban_rules: Names
) -> NDArray[np.float64]:
    """A rule's weight is its own times those of all the features behind its tests. A ban is a weight of 0."""
    of_feature = _weights(favour, ban, pool.variables, "feature")
    of_rule = _weights(favour_rules, ban_rules, [rule.id for rule in pool.rules], "rule")
    behind = {name: [name] for name in pool.variables} | {
        name: sorted(let.uses) for name, let in derivations(pool).items()
    }

    def weight(rule: Rule) -> float:
        tested = dict.fromkeys(name for test in rule.tests for name in behind[test.feature])
        return of_rule.get(rule.id, 1.0) * math.prod(of_feature.get(name, 1.0) for name in tested)

    return np.array([weight(rule) for rule in pool.rules], np.float64)


def weighted_cover(pool: Program, weights: NDArray[np.float64], task: Task) -> Program:
    """A first-match list of the pool's rules, which keep their ids."""
    default = pool.lists[0].default
    usable = [i for i, rule in enumerate(pool.rules) if rule.outcome != default.outcome and weights[i] > 0]
    rules = [pool.rules[i] for i in usable]
    outcomes = np.array([pool.target.classes.index(rule.outcome) for rule in rules], np.intp)
    lengths = np.array([rule.length for rule in rules], np.intp)
    chosen = tuple(
        rules[i] for i in cover_task(*_test_bits(pool, rules, task), lengths, outcomes, weights[usable], task)
    )
    if not chosen:
        warnings.warn("no rule that is allowed covers a row of its class", RulecWarning, stacklevel=2)
    notes = tuple(note for note in pool.notes if note != _ABOUT)
    listed = replace(pool, lists=(RuleList("main", chosen, default),), notes=notes, curve=None)
    return annotated(listed, task)


def _test_bits(pool: Program, rules: Sequence[Rule], task: Task) -> tuple[Bits, Ids]:
    """The rows that pass each distinct test, and the positions of each rule's tests among those."""
    place_of = {test: place for place, test in enumerate(dict.fromkeys(test for rule in rules for test in rule.tests))}
    ids = np.full((len(rules), max((len(rule.tests) for rule in rules), default=1)), EMPTY, np.int32)
    for places, rule in zip(ids, rules, strict=True):
        places[: len(rule.tests)] = [place_of[test] for test in rule.tests]
    alone = replace(pool.lists[0], rules=tuple(Rule("", (test,), 0) for test in place_of))
    masks = rule_masks(replace(pool, lists=(alone,), decisions=()), task.table)
    return np.array([*map(pack, masks), all_rows(task.table.row_count)]), ids


def _weights(favoured: Favours, banned: Names, known: Collection[str], kind: str) -> dict[str, float]:
    weights = dict(favoured) if isinstance(favoured, Mapping) else dict.fromkeys(column_names(favoured), FAVOUR)
    for name, weight in weights.items():
        require_between(f"the weight of {kind} {name!r}", weight, 0, _MOST_WEIGHT)
    if both := [name for name in column_names(banned) if name in weights]:
        raise RulecError(f"{kind} {both[0]!r} is both favoured and banned")
    weights |= dict.fromkeys(column_names(banned), 0.0)
    if unknown := sorted(map(str, weights.keys() - set(known))):
        raise RulecError(f"the pool has no {kind} {unknown[0]!r}{suggestion(unknown[0], known)}")
    return weights

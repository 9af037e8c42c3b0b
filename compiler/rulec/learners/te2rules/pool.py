"""A pool of rules as an ordinary program: one list, named `pool`, whose statistics count all of a rule's rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.coverage.bitsets import all_rows, group_bits, term_bits
from rulec.coverage.counting import tally
from rulec.coverage.to_tests import to_tests
from rulec.language.limits import MAX_LIST_RULES
from rulec.learners.task import Task
from rulec.learners.te2rules.covering import widest
from rulec.learners.te2rules.mining import Mined
from rulec.learners.te2rules.sides import Side
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Program, Rule, RuleList, Test

_LIST_NAME = "pool"
_LEAST_DIGITS = 4
_ABOUT = "A pool: each rule stands alone, and its statistics count every row for which it holds."


def pool_program(task: Task, mined: Mined) -> Program:
    """The chosen rules come first, so they have the same ids here as in the learned program."""
    assert mined.pool is not None
    table, conditions, outcomes = task.table, mined.pool.conditions, mined.pool.outcomes
    bits, classes = term_bits(conditions.terms, table), group_bits(task.goal.values, len(task.target.classes))
    counts = tally(bits, conditions.ids, classes, all_rows(table.row_count))
    positives, chosen = counts[np.arange(len(counts)), outcomes], len(mined.chosen.outcomes)

    kept, notes = np.arange(chosen, len(counts)), [_ABOUT, *mined.notes]
    if len(counts) > MAX_LIST_RULES:
        share = (MAX_LIST_RULES - chosen) // len(mined.aim.explained)
        by_class = ((kept[outcomes[kept] == outcome], Side(bits, classes[outcome])) for outcome in mined.aim.explained)
        kept = np.concatenate([own[widest(conditions.ids[own], positives[own], side, share)] for own, side in by_class])
        notes.append(f"A cap thinned the pool: it holds the {chosen + len(kept):,} widest of {len(counts):,} rules.")
    kept = np.append(np.arange(chosen), kept[np.argsort(-positives[kept], kind="stable")])

    tests = to_tests(conditions.take(kept), table.features, table.levels)
    rules = (_rule(task, f"r{place + 1}", tests[place], outcomes[i], counts[i]) for place, i in enumerate(kept))
    default = _rule(task, "default", (), mined.aim.default, np.bincount(task.goal.values, minlength=len(classes)))
    return Program(table.features, task.target, (RuleList(_LIST_NAME, tuple(rules), default),), notes=tuple(notes))


def require_pool(program: Program, source: object) -> None:
    if program.combine is not None or program.lists[0].name != _LIST_NAME or not program.target.classes:
        raise RulecError(f"{source} is not a pool of rules; write one with: rulec learn --method te2rules --save-pool")


def cap_notes(pool: Program) -> tuple[str, ...]:
    """The notes that also hold for a list that is drawn from the pool."""
    return tuple(note for note in pool.notes if note != _ABOUT)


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

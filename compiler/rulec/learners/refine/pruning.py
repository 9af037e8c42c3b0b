"""Take out of a list what the real rows do not bear out."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import rel_entr

from rulec.coverage.bitsets import all_rows, term_bits, unpack
from rulec.coverage.conditions import EMPTY, Conditions
from rulec.coverage.counting import cover
from rulec.coverage.to_tests import from_tests, to_tests
from rulec.evaluation.counts import rule_outcomes
from rulec.learners.cases import Cases
from rulec.learners.refine.specification import Specification
from rulec.learners.shrinking import first_two_matches
from rulec_runtime.ir import Program

_CLEAR_EVIDENCE = 8.0  # a log likelihood ratio


def without_trims(conditions: Conditions, cases: Cases, few: float, rules: Iterable[int]) -> Conditions:
    """Drop from the given rules each condition that keeps out only `few` rows, unless those are clearly different."""
    bits = term_bits(conditions.terms, cases.table)
    ids = conditions.ids.copy()
    reaching = all_rows(len(cases))
    editable = set(rules)
    for rule, terms in enumerate(ids):
        for slot in np.flatnonzero(terms != EMPTY) if rule in editable else ():
            shorter = np.where(np.arange(len(terms)) == slot, EMPTY, terms)
            widened = cover(bits, shorter[None], reaching)[0]
            kept_out = unpack(widened & ~bits[terms[slot]], len(cases))
            is_trim = (shorter != EMPTY).any() and cases.weights[kept_out].sum() <= few
            if is_trim and _evidence(cases, kept_out, unpack(widened, len(cases))) < _CLEAR_EVIDENCE:
                terms[slot] = EMPTY
        reaching = reaching & ~cover(bits, terms[None], reaching)[0]
    return Conditions(conditions.terms, ids)


def _evidence(cases: Cases, part: NDArray[np.bool_], whole: NDArray[np.bool_]) -> float:
    """That the labels of a part of some rows differ from those of the whole."""
    if not part.any():
        return 0.0
    values, weights = cases.goal.values, cases.weights
    if classes := len(cases.goal.target.classes):
        found, overall = (np.bincount(values[rows], weights[rows], classes) for rows in (part, whole))
        return float(rel_entr(found, overall * found.sum() / overall.sum()).sum())
    gaps = values - np.average(values[whole], weights=weights[whole])
    variance = np.average(gaps[whole] ** 2, weights=weights[whole]) or 1
    return float((weights[part] @ gaps[part]) ** 2 / weights[part].sum() / variance / 2)


def without_idle_parts(program: Program, cases: Cases, spec: Specification) -> Program:
    """Drop the learned rules and the tests without which the classes cost no more on the real rows."""
    assert spec.constraints.costs is not None
    losses = cases.weights[:, None] * spec.constraints.costs[cases.goal.values]
    sizes = cases.repeats if spec.constraints.min_rows is None else cases.rows
    table, pinned, every_row = cases.table, len(spec.given.pins), all_rows(len(cases))
    rules, outcomes = list(program.rules), rule_outcomes(program)
    conditions = from_tests([rule.tests for rule in rules], table)
    bits, ids = term_bits(conditions.terms, table), conditions.ids

    def saving(rows: NDArray[np.intp], given: NDArray[np.intp], instead: NDArray[np.intp]) -> NDArray[np.float64]:
        return np.asarray(losses[rows, outcomes[instead]] - losses[rows, outcomes[given]])

    def shorter_rule(first: NDArray[np.intp]) -> tuple[int, NDArray[np.int32]] | None:
        for rule, slot in np.argwhere(ids != EMPTY).tolist():
            shorter = np.where(np.arange(ids.shape[1]) == slot, EMPTY, ids[rule])
            if rule >= pinned and (shorter != EMPTY).any():
                gained = np.flatnonzero(unpack(cover(bits, shorter[None], every_row)[0], len(cases)) & (first > rule))
                if saving(gained, first[gained], np.array(rule)).sum() <= 1e-9:
                    return rule, shorter
        return None

    while len(rules) > pinned:
        first, second = first_two_matches(cover(bits, ids, every_row), len(cases))
        worth = np.bincount(first, saving(np.arange(len(cases)), first, second), len(outcomes))
        worth[np.bincount(first, sizes, len(outcomes)) < spec.fewest_rows(cases) - 1e-6] = -np.inf
        weakest = pinned + int(worth[pinned:-1].argmin())
        if worth[weakest] <= 1e-9:
            del rules[weakest]
            ids, outcomes = np.delete(ids, weakest, axis=0), np.delete(outcomes, weakest)
        elif found := shorter_rule(first):
            ids[found[0]] = found[1]
        else:
            break
    tests = to_tests(Conditions(conditions.terms, ids), table.features, table.levels)
    rules[pinned:] = (replace(rules[at], id=program.rules[at].id, tests=tests[at]) for at in range(pinned, len(rules)))
    return replace(program, lists=(replace(program.lists[0], rules=tuple(rules)),))

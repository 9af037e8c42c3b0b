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
from rulec.evaluation.counts import class_counts, rule_outcomes
from rulec.learners.cases import Cases
from rulec.learners.refine.specification import Specification
from rulec.learners.shrinking import first_two_matches
from rulec.learners.soft_labels import SoftLabels
from rulec_runtime.ir import Program

_CLEAR_EVIDENCE = 8.0  # a log likelihood ratio
_LUCKY_ERRORS = 5.0  # the standard errors that a search gains by luck, if the labels are all noise
_BORNE_OUT = 0.15  # the share of a rule's saving that the teacher must expect, if luck could explain it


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


def without_lucky_rules(program: Program, soft: SoftLabels, spec: Specification) -> Program:
    """Drop the learned rules that save no more mistakes than luck would, unless the teacher bears them out.

    Where classes are nearly tied, luck saves mistakes by the root of the rows, which no price per condition offsets.
    """
    cases, costs, pinned = soft.cases, spec.constraints.costs, len(spec.given.pins)
    assert costs is not None
    paid = cases.weights[:, None] * costs[cases.goal.values]
    expected = cases.weights[:, None] * (soft.expected @ costs)
    rows = np.arange(len(cases))
    rules = list(program.rules)
    conditions = from_tests([rule.tests for rule in rules], cases.table)
    covered = cover(term_bits(conditions.terms, cases.table), conditions.ids, all_rows(len(cases)))

    def classes(deciding: NDArray[np.intp]) -> NDArray[np.intp]:
        counts = class_counts(deciding, len(rules) + 1, cases.goal, cases.weights)
        return np.asarray((counts @ costs).argmin(axis=1)[deciding])

    def worth(given: NDArray[np.intp], instead: NDArray[np.intp]) -> float:
        savings = paid[rows, instead] - paid[rows, given]
        luck = _LUCKY_ERRORS * soft.noise**3 * np.sqrt(savings**2 @ (1 / cases.repeats.clip(1)))
        foreseen = (expected[rows, instead] - expected[rows, given]).sum()
        return float(max(savings.sum() - luck, foreseen - _BORNE_OUT * savings.sum()))

    while len(rules) > pinned:
        first, second = first_two_matches(covered, len(cases))
        given = classes(first)
        worths = [worth(given, classes(np.where(first == at, second, first))) for at in range(pinned, len(rules))]
        if min(worths) > 0:
            break
        weakest = pinned + int(np.argmin(worths))
        del rules[weakest]
        covered = np.delete(covered, weakest, axis=0)
    rules[pinned:] = (replace(rules[at], id=program.rules[at].id) for at in range(pinned, len(rules)))
    return replace(program, lists=(replace(program.lists[0], rules=tuple(rules)),))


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

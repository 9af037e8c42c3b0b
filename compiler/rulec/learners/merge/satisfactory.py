"""Provost and Hennessy's alternative: keep each rule that is satisfactory on its own part and then on all."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rulec.learners.merge.claims import Claim, Claims, aligned
from rulec.learners.merge.counting import Counts, count_covered, count_decided
from rulec.learners.merge.listing import Limits, as_program
from rulec.learners.merge.options import MergeOptions
from rulec.learners.merge.rounds import worthwhile
from rulec.learners.merge.runners import Pending, Runner, summed
from rulec_runtime.ir import Program, Target


def keep_satisfactory(
    runner: Runner,
    sets: Sequence[Pending],
    parts: Sequence[Pending],
    options: MergeOptions,
    target: Target,
    limits: Limits,
) -> Pending:
    """A list of the satisfactory rules. They may overlap, so the most certain come first."""
    proposed = [
        runner.submit(satisfactory, rules, runner.submit(count_covered, part, rules), options.min_certainty)
        for rules, part in zip(sets, parts, strict=True)
    ]
    rules = runner.submit(_pooled, proposed, limits)
    rules = runner.submit(satisfactory, rules, summed(runner, count_covered, parts, rules), options.min_certainty)
    rules = runner.submit(worthwhile, rules, summed(runner, count_decided, parts, rules), options.pruning)
    rules = runner.submit(_within, rules, summed(runner, count_decided, parts, rules), limits.max_rules)
    return runner.submit(_listed, rules, summed(runner, count_decided, parts, rules), target)


def certainty(rules: Claims, covered: Counts) -> NDArray[np.float64]:
    """Equation 4: (TP - 0.5) / (TP + rho FP), where rho is the ratio of positive rows to negative ones."""
    labels, totals = np.array(rules.labels, np.intp), covered[-1]
    true = covered[np.arange(len(labels)), labels]
    false = covered[:-1].sum(axis=1) - true
    rho = totals[labels] / np.maximum(totals.sum() - totals[labels], 1)
    return np.where(true > 0, (true - 0.5) / np.maximum(true + rho * false, 1), -np.inf)


def satisfactory(rules: Claims, covered: Counts, least: float) -> Claims:
    factors = certainty(rules, covered)
    return rules.take(place for place in np.argsort(-factors, kind="stable") if factors[place] >= least)


def _pooled(sets: Sequence[Claims], limits: Limits) -> Claims:
    sets = aligned(sets)
    return sets[0].holding(claim for rules in sets for claim in rules.claims if limits.allow(claim, rules.space))


def _within(rules: Claims, decided: Counts, max_rules: int | None) -> Claims:
    """Past the limit, the claims that gain most over a guess of the commonest class."""
    if max_rules is None or len(rules.claims) <= max_rules:
        return rules
    commonest = decided.sum(axis=0).argmax()
    gains = np.array([line[claim.label] - line[commonest] for claim, line in zip(rules.claims, decided, strict=False)])
    return rules.take(sorted(np.argsort(-gains, kind="stable")[:max_rules]))


def _listed(rules: Claims, decided: Counts, target: Target) -> Program:
    default = int((decided[-1] if decided[-1].any() else decided.sum(axis=0)).argmax())
    claims = list(rules.claims)
    while claims and claims[-1].label == default:
        claims.pop()
    return as_program(rules.holding([*claims, Claim(default, {})]), target)

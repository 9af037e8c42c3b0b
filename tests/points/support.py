import numpy as np

import rulec
from rulec_runtime.ir import every_rule


def card(X, y=None, size=8, **options):
    return rulec.learn(X, y, method="points", max_total_conditions=size, **options)


def conditions(program):
    return sum(rule.length for rule in program.rules)


def columns(program):
    return {feature.name for feature in program.inputs}


def lines(program):
    return {
        (one.name, rule.id, rule.tests, rule.outcome, rule.reason) for one in program.lists for rule in one.all_rules
    }


def smallest_band(program):
    return min(rule.rows for rule in every_rule(program))


def drawn(log_odds, rng):
    return (rng.random(len(log_odds)) < 1 / (1 + np.exp(-np.asarray(log_odds)))).astype(int)

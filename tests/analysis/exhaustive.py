"""An independent judge for small programs: try every combination of edge values in the interpreter."""

import math
from dataclasses import replace
from itertools import combinations, product

from rulec_runtime.interpreter import interpret
from rulec_runtime.ir import Bound, Kind, Members, Missing, Range
from tests.strategies import edge_values


def all_rows(*programs):
    features = {feature.name: feature for program in programs for feature in program.inputs}
    columns = [edge_values(feature, *programs) for feature in features.values()]
    return [dict(zip(features, values, strict=True)) for values in product(*columns)]


def answers(program, rows):
    return [interpret(program, row) for row in rows]


def mutants(program):
    """Every change of one operator, threshold, set member or outcome, and every swap of two rules."""
    rules = list(program.lists[0].all_rules)

    def with_rules(changed):
        return replace(program, lists=(replace(program.lists[0], rules=tuple(changed[:-1]), default=changed[-1]),))

    for position, rule in enumerate(rules):
        classes = program.target.classes
        outcomes = set(classes) - {rule.outcome} if classes else [math.nextafter(rule.outcome, 99)]
        variants = [replace(rule, outcome=outcome) for outcome in outcomes]
        for place, test in enumerate(rule.tests):
            variants += [
                replace(rule, tests=(*rule.tests[:place], changed, *rule.tests[place + 1 :]))
                for changed in _changed_tests(program, test)
            ]
        yield from (with_rules([*rules[:position], variant, *rules[position + 1 :]]) for variant in variants)
    for first, second in combinations(range(len(rules) - 1), 2):
        swapped = list(rules)
        swapped[first], swapped[second] = rules[second], rules[first]
        yield with_rules(swapped)


def _changed_tests(program, test):
    if not isinstance(test, Range):
        yield replace(test, negated=not test.negated)
    if not isinstance(test, Missing):
        yield replace(test, or_missing=not test.or_missing)
    if isinstance(test, Members):
        feature = next(own for own in program.features if own.name == test.feature)
        named = edge_values(feature, program)[1 : None if feature.kind is Kind.BOOLEAN else -1]
        yield from (replace(test, members=tuple(set(test.members) ^ {member})) for member in named)
    if isinstance(test, Range):
        for side in ("lower", "upper"):
            if bound := getattr(test, side):
                near = [Bound(math.nextafter(bound.value, toward), bound.closed) for toward in (-math.inf, math.inf)]
                yield from (replace(test, **{side: own}) for own in (Bound(bound.value, not bound.closed), *near))
        if not (test.lower and test.upper):
            for closed in (False, True):
                bound = Bound((test.lower or test.upper).value, closed)
                yield replace(test, lower=test.upper and bound, upper=test.lower and bound)

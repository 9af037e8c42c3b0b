"""What the names in a `decide` list mean.

A test may name a column, a derived value, or an output: of the model, or of an earlier decision. Engines differ in the
last bits of `exp`, so a test on what passes through it becomes one on the score.
"""

import struct
from collections.abc import Callable, Iterator
from dataclasses import replace

from rulec_runtime.elements import (
    Bound,
    Feature,
    Kind,
    Link,
    Members,
    Range,
    RuleList,
    Structure,
    Sum,
    Test,
    once_per_program,
)
from rulec_runtime.outputs import Output, Type, outputs_of
from rulec_runtime.scores import linked_row
from rulec_runtime.values import holds

_KINDS = {Type.NUMBER: Kind.NUMBER, Type.TEXT: Kind.CATEGORY, Type.TRUTH: Kind.BOOLEAN}
_BEYOND = 1e200  # no score is as large


def key_of(output: Output) -> str:
    """The name that resolved tests have for an output. No column can be tested under it."""
    return f"\0{output.name}"


@once_per_program
def named_outputs(program: Structure) -> dict[str, Output]:
    """The outputs that a decision can test, by their names. `model_` before a name tells it from a column."""
    outputs = outputs_of(program)
    named = {output.title: output for output in outputs if output.part in ("prediction", "probabilities", "points")}
    scores = [output for output in outputs if output.part == "scores"]
    named |= {output.name: output for output in scores} | ({"score": scores[0]} if len(scores) == 1 else {})
    classes = program.target.classes
    event = program.card.flagged if program.card else 1 if set(classes) == {0, 1} else None
    if share := next((output for output in outputs if event is not None and output.label == event), None):
        named["probability"] = share
    named |= {f"model_{name}": output for name, output in named.items()}
    decided = {decision.name for decision in program.decisions}
    return named | {output.name: output for output in outputs if output.part == "decisions" and output.name in decided}


def decision_features(program: Structure) -> dict[str, Feature]:
    """A feature for each output that a decision can test, by its key."""
    return {
        key_of(output): Feature(
            key_of(output), Kind.NUMBER if output.part == "points" else _KINDS.get(output.type, Kind.INTEGER)
        )
        for output in named_outputs(program).values()
    }


def passes_through_link(program: Structure, output: Output) -> bool:
    total = program.combine
    is_linked = isinstance(total, Sum) and (total.link is not Link.IDENTITY or output.part == "probabilities")
    return is_linked and output.type is Type.NUMBER and output.part in ("prediction", "probabilities")


@once_per_program
def resolved(program: Structure) -> tuple[RuleList, ...]:
    """The decisions, with tests only on the names of `program.variables` and on the keys of exact outputs."""
    return tuple(
        replace(
            decision,
            rules=tuple(
                replace(rule, tests=tuple(part for test in rule.tests for part in _resolved(program, test)))
                for rule in decision.rules
            ),
        )
        for decision in program.decisions
    )


def _resolved(program: Structure, test: Test) -> Iterator[Test]:
    if name := program.variable_named(test.feature):
        yield replace(test, feature=name)
        return
    assert isinstance(test, Range | Members)
    output, total = named_outputs(program)[test.feature], program.combine
    if not (passes_through_link(program, output) and isinstance(test, Range) and isinstance(total, Sum)):
        yield replace(test, feature=key_of(output), or_missing=False)
        return
    slot = 0 if total.cutoff else output.place or 0

    def value_at(score: float) -> float:
        return linked_row(total, [score] * len(total.start))[output.place or 0]

    key = key_of(named_outputs(program)[f"model_score_{slot + 1}"])
    for side in (Range("", lower=test.lower), Range("", upper=test.upper)):
        if side.lower or side.upper:
            yield _scores_where(key, lambda score, side=side: holds(side, value_at(score)))  # type: ignore[misc]


def _scores_where(key: str, is_met: Callable[[float], bool]) -> Range:
    """`is_met` changes at most once as the score rises. Bisection finds the two doubles between which it does."""
    low, high, at_low = -_place(_BEYOND), _place(_BEYOND), is_met(-_BEYOND)
    if at_low == is_met(_BEYOND):
        return Range(key, upper=Bound(_BEYOND if at_low else -_BEYOND, closed=True))
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if is_met(_double(middle)) == at_low else (low, middle)
    return Range(key, upper=Bound(_double(low), True)) if at_low else Range(key, lower=Bound(_double(high), True))


def _place(size: float) -> int:
    return int(struct.unpack("q", struct.pack("d", size))[0])


def _double(place: int) -> float:
    size = float(struct.unpack("d", struct.pack("q", abs(place)))[0])
    return size if place >= 0 else -size

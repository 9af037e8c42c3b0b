"""The points that a reviewer should not miss, as sentences."""

from collections.abc import Iterator, Sequence

from rulec.evaluation.segments import Scored
from rulec.report.drift import Movement
from rulec.report.quality import QualityTables
from rulec.report.wording import percent, some_of
from rulec_runtime.ir import Program, Rule, Sum
from rulec_runtime.text import plain_text

FEW_ROWS = 10


def findings(program: Program, scored: Scored, quality: QualityTables, moves: Sequence[Movement]) -> list[str]:
    found = [*_of_quality(program, quality), *_of_drift(moves)]
    return found if isinstance(program.combine, Sum) else [*found, *_of_rules(program, scored)]


def stated_probability(program: Program, rule: Rule) -> float | None:
    """What the file gives as the probability of the rule's own class."""
    classes: Sequence[object] = program.target.classes
    return rule.probabilities[classes.index(rule.outcome)] if rule.probabilities else None


def _of_quality(program: Program, quality: QualityTables) -> Iterator[str]:
    rules, guess = quality.overall.rules, quality.overall.guess
    if rules and guess:
        is_better = rules.value > guess.value if program.target.classes else rules.value < guess.value
        simplest = "the most common class" if program.target.classes else "the mean"
        if not is_better:
            yield f"The rules do no better than always guessing {simplest}."
        elif not rules.is_apart_from(guess):
            yield f"The rules are not clearly better than always guessing {simplest}: the intervals overlap."
    recalls = {plain_text(own.label): own.accuracy.rules.value for own in quality.classes if own.accuracy.rules}
    if missed := [name for name, recall in recalls.items() if recall < 0.5]:
        named = (
            f"class {some_of(missed)} ({percent(recalls[missed[0]], 0)})"
            if len(missed) == 1
            else f"classes {some_of(missed)}"
        )
        yield f"The rules find fewer than half of the rows of {named}."


def _of_drift(moves: Sequence[Movement]) -> Iterator[str]:
    if names := [move.name for move in moves if move.share_moved]:
        yield f"On the newer data, the share of rows has clearly moved for {some_of(names)}."
    if names := [move.name for move in moves if move.error_moved]:
        yield f"On the newer data, the error has clearly moved for {some_of(names)}."


def _of_rules(program: Program, scored: Scored) -> Iterator[str]:
    measured = list(zip(program.lists[0].all_rules, scored.rules, strict=True))
    overstated = [
        rule.id
        for rule, group in measured
        if group.observed
        and group.observed.interval
        and (stated_probability(program, rule) or 0) > group.observed.interval[1]
    ]
    if overstated:
        yield f"The stated probability is clearly above the share that was right for {some_of(overstated)}."
    if idle := [rule.id for rule, group in measured[:-1] if not group.rows]:
        yield f"No row here reaches {some_of(idle)}, so these rows are no evidence on {'them' if idle[1:] else 'it'}."
    if thin := [rule.id for rule, group in measured[:-1] if 0 < group.rows < FEW_ROWS]:
        yield f"The figures for {some_of(thin)} rest on fewer than {FEW_ROWS} rows{' each' if thin[1:] else ''}."

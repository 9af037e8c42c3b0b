"""Votes and sums as a chain of stages, each of which adds columns to the one before."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from rulec.targets.spelling import addends, comment, rule_comment
from rulec.targets.sql.names import OutputNames, quoted
from rulec.targets.sql.spelling import Spelling
from rulec.targets.steps import Step, branch_steps
from rulec_runtime.branches import factor
from rulec_runtime.interpreter import EXP_LIMIT
from rulec_runtime.ir import Link, Program, RuleList, Sum, Vote

_TERMS_PER_STAGE = 250  # engines parse a + b + c recursively; the weakest gives up near 500 terms
_ROUNDED_TERMS_PER_STAGE = 100  # where rounding each addition nests deeper, or loops over the terms
_VOTES_PER_GROUP = 100
_MOST_ARGUMENTS = 100  # SQLite's functions take 127


@dataclass(frozen=True)
class Column:
    """`layout` names the template's macro that lays out `parts`."""

    name: str
    layout: str
    parts: Any


@dataclass
class Query:
    stages: list[list[Column]] = field(default_factory=list)
    outputs: list[Column] = field(default_factory=list)


def vote_query(program: Program, vote: Vote, spelling: Spelling, names: OutputNames) -> Query:
    voters, counts = program.lists[0], []
    for label in vote.ties:
        ballots = [
            (rule_comment(rule), spelling.condition(rule.tests)) for rule in voters.rules if rule.outcome == label
        ]
        # Counts are exact in any order, so groups in brackets keep the expression shallow.
        name = f"{names.working}votes_{program.target.classes.index(label) + 1}"
        counts.append(Column(name, "count", list(_chunks(ballots, _VOTES_PER_GROUP))))
    votes = [_reference(column.name, spelling) for column in counts]
    choices = [("0", voters.default.outcome), *zip(votes, vote.ties, strict=True)]
    return Query([counts], [Column(names.prediction, "lookup", _lookup(_greatest(votes, spelling), choices, spelling))])


def sum_query(program: Program, total: Sum, spelling: Spelling, names: OutputNames) -> Query:
    dialect, query = spelling.dialect, Query()
    rounding = "native" if dialect.single and dialect.adds_singles else "cast" if dialect.single else "loop"
    size = _ROUNDED_TERMS_PER_STAGE if total.float32 and rounding != "native" else _TERMS_PER_STAGE
    scores, list_columns = [], list[Column]()
    for slot, start in enumerate(addends(total, total.start)):
        so_far = dialect.number(start)
        terms = [_term(tree, slot, total, spelling) for tree in program.lists if tree.slot in (None, slot)]
        if dialect.exclude:  # with a column per list, planning is no longer quadratic in their number
            own = [
                Column(f"{names.working}list_{slot + 1}_{n + 1}", "tree", steps) for n, (_, steps) in enumerate(terms)
            ]
            terms = [
                (name, [Step("leaf", 0, _reference(column.name, spelling))])
                for (name, _), column in zip(terms, own, strict=True)
            ]
            list_columns += own
        for stage, chunk in enumerate(_chunks(terms, size)):
            name = f"{names.working}total_{slot + 1}_{stage + 1}"
            query.stages += [[]] if stage == len(query.stages) else []
            layout = f"{rounding}_singles" if total.float32 else "doubles"
            query.stages[stage].append(Column(name, layout, (so_far, chunk)))
            so_far = _reference(name, spelling)
        scores.append(Column(names.scores[slot], "plain", _final_score(so_far, slot, total, spelling)))
    query.stages = [stage for stage in (list_columns, *query.stages, scores) if stage]
    _add_outputs(query, program, total, spelling, names)
    return query


def _term(rule_list: RuleList, slot: int, total: Sum, spelling: Spelling) -> tuple[str, list[Step]]:
    place = slot if rule_list.slot is None else 0
    steps = branch_steps(
        factor(rule_list, spelling.dialect.nesting),
        lambda tests, _: " AND ".join(spelling.condition(tests)),
        lambda rule: spelling.dialect.number(addends(total, rule.outcome)[place]),
    )
    return comment(rule_list.name), list(steps)


def _final_score(sum_of_lists: str, slot: int, total: Sum, spelling: Spelling) -> str:
    number = spelling.dialect.number
    steps = [f" / {number(total.divisor)}"] * (total.divisor != 1) + [f" * {number(total.scale)}"] * (total.scale != 1)
    return sum_of_lists + "".join(steps) + (f" + {number(total.bias[slot])}" if total.bias else "")


def _add_outputs(query: Query, program: Program, total: Sum, spelling: Spelling, names: OutputNames) -> None:
    classes, number = program.target.classes, spelling.dialect.number
    scores = [_reference(name, spelling) for name in names.scores]
    largest = _reference(f"{names.working}largest", spelling)
    linked = _linked(scores, largest, total, spelling)
    if not classes:
        query.outputs.append(Column(names.prediction, "plain", linked[0]))
    elif total.cutoff:
        above = f"{scores[0]} {'>=' if total.cutoff.closed else '>'} {number(total.cutoff.value)}"
        label = f"CASE WHEN {above} THEN {spelling.outcome(classes[1])} ELSE {spelling.outcome(classes[0])} END"
        query.outputs.append(Column(names.prediction, "plain", label))
        linked = [f"{number(1.0)} - {linked[0]}", linked[0]]
    else:
        query.stages.append([Column(f"{names.working}largest", "plain", _greatest(scores, spelling))])
        choices = list(zip(scores, classes, strict=True))
        query.outputs.append(Column(names.prediction, "lookup", _lookup(largest, choices, spelling)))
    query.outputs += [Column(name, "plain", share) for name, share in zip(names.probabilities, linked, strict=False)]


def _linked(scores: list[str], largest: str, total: Sum, spelling: Spelling) -> list[str]:
    dialect, number = spelling.dialect, spelling.dialect.number

    def exp(power: str) -> str:
        return f"EXP({dialect.least}({dialect.greatest}({power}, {number(-EXP_LIMIT)}), {number(EXP_LIMIT)}))"

    if total.link is Link.LOGISTIC:
        return [f"{number(1.0)} / ({number(1.0)} + {exp(f'{number(-total.slope)} * {score}')})" for score in scores]
    if total.link is Link.SOFTMAX:
        powers = [exp(f"{score} - {largest}") for score in scores]
        return [f"{power} / ({' + '.join(powers)})" for power in powers]
    if total.link is Link.EXP:
        return [exp(score) for score in scores]
    return [f"{score} * ABS({score})" for score in scores] if total.link is Link.SQUARE else scores


def _lookup(key: str, choices: Sequence[tuple[str, object]], spelling: Spelling) -> tuple[str, list[tuple[str, str]]]:
    return key, [(value, spelling.outcome(outcome)) for value, outcome in choices]


def _greatest(values: list[str], spelling: Spelling) -> str:
    while len(values) > 1:
        groups = _chunks(values, _MOST_ARGUMENTS)
        values = [f"{spelling.dialect.greatest}({', '.join(own)})" if own[1:] else own[0] for own in groups]
    return values[0]


def _reference(name: str, spelling: Spelling) -> str:
    return "t." + quoted(name, spelling.dialect)


def _chunks(items: list[Any], size: int) -> Iterator[list[Any]]:
    return (items[start : start + size] for start in range(0, len(items), size))

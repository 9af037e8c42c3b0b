"""Votes and sums as queries."""

from collections.abc import Sequence

from rulec.targets.spelling import addends, comment, rule_comment
from rulec.targets.sql.names import OutputNames
from rulec.targets.sql.query import Query, Selected, chunks, extreme, reference
from rulec.targets.sql.spelling import PreparedSpelling, Spelling
from rulec.targets.steps import Step, branch_steps
from rulec_runtime.branches import factor
from rulec_runtime.errors import RulecError
from rulec_runtime.interpreter import EXP_LIMIT
from rulec_runtime.ir import Link, Program, RuleList, Sum, Vote

_TERMS_PER_STAGE = 250  # engines parse a + b + c recursively; the weakest gives up near 500 terms
_ROUNDED_TERMS_PER_STAGE = 100  # where rounding each addition nests deeper, or loops over the terms
_VOTES_PER_GROUP = 100


def vote_query(program: Program, vote: Vote, spelling: Spelling, names: OutputNames) -> Query:
    voters, counts = program.lists[0], []
    for label in vote.ties:
        rules = [rule for rule in voters.rules if rule.outcome == label]
        ballots = [(rule_comment(rule), spelling.condition(rule.tests)) for rule in rules]
        # Counts are exact in any order, so groups in brackets keep the expression shallow.
        name = f"{names.working}votes_{program.target.classes.index(label) + 1}"
        counts.append(Selected(name, "count", chunks(ballots, _VOTES_PER_GROUP), spelling.reads(rules)))
    votes = [reference(column.name, spelling.dialect) for column in counts]
    choices = [("0", voters.default.outcome), *zip(votes, vote.ties, strict=True)]
    return Query(
        [counts],
        [Selected(names.prediction, "lookup", _lookup(extreme(spelling.dialect.greatest, votes), choices, spelling))],
    )


def sum_query(program: Program, total: Sum, spelling: Spelling, names: OutputNames) -> Query:
    dialect, query, prepared = spelling.dialect, Query(), list[Selected]()
    if total.float32 and not dialect.rounding:
        raise RulecError(
            f"{dialect.title} has no single precision, so it cannot add up a float32 sum exactly; "
            "learn rules from the model, or delete 'float32' from the file and accept scores that differ slightly"
        )
    if dialect.shares_tests:
        spelling = PreparedSpelling(program, dialect, "t.", names.working)
        prepared = [Selected(name, "plain", value) for name, value in spelling.prepared.items()]
    layout = f"{dialect.rounding}_singles" if total.float32 else "doubles"
    size = _ROUNDED_TERMS_PER_STAGE if total.float32 and dialect.rounding != "native" else _TERMS_PER_STAGE
    scores, list_columns = [], list[Selected]()
    for slot, start in enumerate(addends(total, total.start)):
        so_far = spelling.number(start)
        for stage, lists in enumerate(chunks([own for own in program.lists if own.slot in (None, slot)], size)):
            terms = [_term(own, slot, total, spelling) for own in lists]
            for place, (title, steps) in enumerate(terms if dialect.column_per_list else ()):
                list_columns.append(
                    Selected(f"{names.working}list_{slot + 1}_{stage * size + place + 1}", "tree", steps)
                )
                sealed = dialect.sealed_list.format(reference(list_columns[-1].name, dialect))
                terms[place] = title, [Step("leaf", 0, sealed)]
            name = f"{names.working}total_{slot + 1}_{stage + 1}"
            reads = spelling.reads(rule for own in lists for rule in own.rules)
            query.stages += [[]] if stage == len(query.stages) else []
            query.stages[stage].append(Selected(name, layout, (so_far, terms), reads))
            so_far = reference(name, dialect)
        score = dialect.sealed_score.format(final_score(so_far, slot, total, spelling))
        scores.append(Selected(names.scores[slot], "plain", score))
    query.stages = [stage for stage in (prepared, list_columns, *query.stages, scores) if stage]
    add_outputs(query, program, total, spelling, names)
    return query


def _term(rule_list: RuleList, slot: int, total: Sum, spelling: Spelling) -> tuple[str, list[Step]]:
    place = slot if rule_list.slot is None else 0
    steps = branch_steps(
        factor(rule_list, spelling.dialect.nesting),
        lambda tests, _: " AND ".join(spelling.condition(tests)),
        lambda rule: spelling.number(addends(total, rule.outcome)[place]),
    )
    return comment(rule_list.name), list(steps)


def final_score(sum_of_lists: str, slot: int, total: Sum, spelling: Spelling) -> str:
    number = spelling.number
    steps = [f" / {number(total.divisor)}"] * (total.divisor != 1) + [f" * {number(total.scale)}"] * (total.scale != 1)
    return sum_of_lists + "".join(steps) + (f" + {number(total.bias[slot])}" if total.bias else "")


def add_outputs(query: Query, program: Program, total: Sum, spelling: Spelling, names: OutputNames) -> None:
    classes, number = program.target.classes, spelling.number
    scores = [reference(name, spelling.dialect) for name in names.scores]
    largest = reference(f"{names.working}largest", spelling.dialect)
    linked = _linked(scores, largest, total, spelling)
    if not classes:
        query.outputs.append(Selected(names.prediction, "plain", linked[0]))
    elif total.cutoff:
        above = f"{scores[0]} {'>=' if total.cutoff.closed else '>'} {number(total.cutoff.value)}"
        label = f"CASE WHEN {above} THEN {spelling.outcome(classes[1])} ELSE {spelling.outcome(classes[0])} END"
        query.outputs.append(Selected(names.prediction, "plain", label))
        linked = [f"{number(1.0)} - {linked[0]}", linked[0]]
    else:
        query.stages.append([Selected(f"{names.working}largest", "plain", extreme(spelling.dialect.greatest, scores))])
        choices = list(zip(scores, classes, strict=True))
        query.outputs.append(Selected(names.prediction, "lookup", _lookup(largest, choices, spelling)))
    query.outputs += [Selected(name, "plain", share) for name, share in zip(names.probabilities, linked, strict=False)]


def _linked(scores: list[str], largest: str, total: Sum, spelling: Spelling) -> list[str]:
    dialect, number = spelling.dialect, spelling.number

    def exp(power: str) -> str:
        return f"EXP({dialect.least}({dialect.greatest}({power}, {number(-EXP_LIMIT)}), {number(EXP_LIMIT)}))"

    def falling(power: str, height: float = 1.0) -> str:
        return f"{number(height)} / ({number(1.0)} + {exp(power)})"

    if total.calibration:
        slope, intercept = total.calibration
        return [falling(f"{number(-intercept)} - {falling(f'{number(-total.slope)} * {scores[0]}', slope)}")]
    if total.link is Link.LOGISTIC:
        return [falling(f"{number(-total.slope)} * {score}") for score in scores]
    if total.link is Link.SOFTMAX:
        powers = [exp(f"{score} - {largest}") for score in scores]
        return [f"{power} / ({' + '.join(powers)})" for power in powers]
    if total.link is Link.EXP:
        return [exp(score) for score in scores]
    return [f"{score} * ABS({score})" for score in scores] if total.link is Link.SQUARE else scores


def _lookup(key: str, choices: Sequence[tuple[str, object]], spelling: Spelling) -> tuple[str, list[tuple[str, str]]]:
    return key, [(value, spelling.outcome(outcome)) for value, outcome in choices]

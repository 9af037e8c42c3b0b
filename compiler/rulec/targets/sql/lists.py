"""First-match lists and cards as queries. One CASE finds a list's rule, and the outputs follow from its number."""

from collections.abc import Iterable

from rulec.targets.spelling import comment, rule_comment
from rulec.targets.sql.dialect import Join
from rulec.targets.sql.names import OutputNames, quoted
from rulec.targets.sql.query import Column, Query, choice, extreme, reference
from rulec.targets.sql.spelling import Spelling
from rulec.targets.sql.sums import add_outputs, final_score
from rulec_runtime.cards import bands
from rulec_runtime.ir import Card, Program, RuleList, Sum


def first_match(name: str, rule_list: RuleList, values: Iterable[object], spelling: Spelling) -> Column:
    """The value of the first rule that holds."""
    rules = rule_list.all_rules
    arms = [
        (rule_comment(rule), spelling.condition(rule.tests), spelling.outcome(value))
        for rule, value in zip(rules, values, strict=True)
    ]
    return Column(name, "first_match", arms, spelling.reads(rules))


def list_query(rule_list: RuleList, spelling: Spelling, names: OutputNames) -> Query:
    dialect, rules = spelling.dialect, rule_list.all_rules
    answers: list[tuple[str | None, Iterable[object]]] = [
        (names.prediction, [rule.outcome for rule in rules]),
        (names.rule_id, [rule.id for rule in rules]),
        (names.reason, [rule.reason for rule in rules]),
        *zip(names.probabilities, zip(*(rule.probabilities or () for rule in rules), strict=True), strict=True),
    ]
    columns = {name: list(map(spelling.outcome, values)) for name, values in answers if name}
    if not rule_list.rules:
        return Query(outputs=[Column(name, "plain", values[0]) for name, values in columns.items()])
    numbers = range(1, len(rules) + 1)
    decision = first_match(f"{names.working}rule", rule_list, numbers, spelling)
    if isinstance(dialect.decision, Join):
        outputs = [Column(name, "plain", f"rulec_answers.{quoted(name, dialect)}") for name in columns]
        return Query([[decision]], outputs, list(map(list, zip(map(str, numbers), *columns.values(), strict=True))))
    key = reference(decision.name, dialect, dialect.decision)
    return Query([[decision]], [choice(name, key, values, dialect) for name, values in columns.items()])


def card_query(program: Program, card: Card, spelling: Spelling, names: OutputNames) -> Query:
    """Bands are numbered from the largest loss down, so a row's reasons are its smallest numbers.

    All the bands that lose nothing share the last number.
    """
    dialect, total, lists = spelling.dialect, program.combine, [bands(own) for own in program.lists]
    assert isinstance(total, Sum) and names.points
    losing = [(at, place) for at, own in enumerate(lists) for place, band in enumerate(own) if band.loss]
    losing.sort(key=lambda found: -lists[found[0]][found[1]].loss)
    numbers, last = {found: number for number, found in enumerate(losing, start=1)}, len(losing) + 1

    reached, terms, contenders = [], [], []
    for at, (rule_list, own) in enumerate(zip(program.lists, lists, strict=True)):
        numbered = [numbers.get((at, place), last) for place in range(len(own))]
        reached.append(first_match(f"{names.working}band_{at + 1}", rule_list, numbered, spelling))
        key = reference(reached[-1].name, dialect)
        terms.append((comment(rule_list.name), key, dict(zip(numbered, (band.points for band in own), strict=True))))
        contenders += [key] * any(band.loss for band in own)

    points = Column(f"{names.working}sum", "points", (card.base, terms))
    score = final_score(f"CAST({reference(points.name, dialect)} AS {dialect.double})", 0, total, spelling)
    query = Query([reached, [points], [Column(names.scores[0], "plain", score)]])
    add_outputs(query, program, total, spelling, names)
    query.outputs.append(Column(names.points, "plain", reference(points.name, dialect)))

    texts, left = [*(spelling.outcome(lists[at][place].reason) for at, place in losing), "NULL"], contenders
    for place, name in enumerate(names.card_reasons):
        if place >= len(contenders):
            query.outputs.append(Column(name, "plain", f"CAST(NULL AS {dialect.varchar})"))
            continue
        worst = Column(f"{names.working}worst_{place + 1}", "plain", extreme(dialect.least, left))
        query.stages += [[]] if place + 1 == len(query.stages) else []
        query.stages[place + 1].append(worst)
        key = reference(worst.name, dialect)
        query.outputs.append(choice(name, key, texts, dialect))
        left = [f"CASE WHEN {band} > {key} THEN {band} ELSE {last} END" for band in contenders]
    return query

"""First-match lists and cards as queries. One CASE finds a list's rule, and the outputs follow from its number."""

from collections.abc import Iterable
from itertools import zip_longest

from rulec.targets.spelling import comment, rule_comment
from rulec.targets.sql.dialect import Join
from rulec.targets.sql.names import OutputNames, quoted
from rulec.targets.sql.query import Query, Selected, choice, reference
from rulec.targets.sql.spelling import Spelling
from rulec.targets.sql.sums import add_outputs, final_score
from rulec_runtime.cards import bands
from rulec_runtime.ir import Card, Program, RuleList, Sum


def first_match(name: str, rule_list: RuleList, values: Iterable[object], spelling: Spelling) -> Selected:
    """The value of the first rule that holds."""
    rules = rule_list.all_rules
    arms = [
        (rule_comment(rule), spelling.condition(rule.tests), spelling.outcome(value))
        for rule, value in zip(rules, values, strict=True)
    ]
    return Selected(name, "first_match", arms, spelling.reads(rules))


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
        return Query(outputs=[Selected(name, "plain", values[0]) for name, values in columns.items()])
    numbers = range(1, len(rules) + 1)
    decision = first_match(f"{names.working}rule", rule_list, numbers, spelling)
    if isinstance(dialect.decision, Join):
        outputs = [Selected(name, "plain", f"rulec_answers.{quoted(name, dialect)}") for name in columns]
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

    reached, terms, contenders = [], [], dict[int, str]()
    for at, (rule_list, own) in enumerate(zip(program.lists, lists, strict=True)):
        numbered = [numbers.get((at, place), last) for place in range(len(own))]
        reached.append(first_match(f"{names.working}band_{at + 1}", rule_list, numbered, spelling))
        key = reference(reached[-1].name, dialect)
        terms.append((comment(rule_list.name), key, dict(zip(numbered, (band.points for band in own), strict=True))))
        contenders |= {at: key} if any(band.loss for band in own) else {}

    points = Selected(f"{names.working}sum", "points", (card.base, terms))
    score = final_score(f"CAST({reference(points.name, dialect)} AS {dialect.double})", 0, total, spelling)
    # Counting, for each band, the worse ones takes one stage. Picking the next worst again and again would be shorter,
    # but a planner that moves a filter through those stages copies each test thousands of times.
    places, picks = [], []
    for at, key in contenders.items():
        worse = [f"CASE WHEN {other} < {key} THEN 1 ELSE 0 END" for other in contenders.values() if other != key]
        places.append(Selected(f"{names.working}place_{at + 1}", "plain", "\n    + ".join(["1", *worse])))
        picks.append((reference(places[-1].name, dialect), key))
    worst = [
        Selected(f"{names.working}worst_{place + 1}", "lookup", (place + 1, picks, last))
        for place in range(min(len(contenders), len(names.card_reasons)))
    ]
    query = Query([reached, [points, *places], [Selected(names.scores[0], "plain", score), *worst]])
    add_outputs(query, program, total, spelling, names)
    query.outputs.append(Selected(names.points, "plain", reference(points.name, dialect)))
    texts = [*(spelling.outcome(lists[at][place].reason) for at, place in losing), "NULL"]
    for name, band in zip_longest(names.card_reasons, worst):
        none = Selected(name, "plain", f"CAST(NULL AS {dialect.varchar})")
        query.outputs.append(choice(name, reference(band.name, dialect), texts, dialect) if band else none)
    return query

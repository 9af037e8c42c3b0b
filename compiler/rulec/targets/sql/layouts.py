"""The larger expressions of a query. Users' text may hold line breaks, so nothing is indented afterwards."""

from collections.abc import Iterable, Iterator, Sequence

from rulec.targets.flow import FirstMatch, Variable
from rulec.targets.spelling import rule_comment, wrapped
from rulec.targets.sql.dialect import Dialect, Sorting
from rulec.targets.sql.spelling import Spelling
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Members

_SHORT = 90  # characters that stay on one line
_LINE = 100
_VOTES_PER_GROUP = 100
_MOST_ARGUMENTS = 100  # the functions of SQLite and Trino take 127
_ROUNDED = "rulec_sum * 536870913.0 - (rulec_sum * 536870913.0 - rulec_sum)"


def first_match(match: FirstMatch, values: Sequence[str], spelling: Spelling) -> str:
    """The value of the first rule that holds."""
    _refuse_if_long(match, 0, spelling.dialect)
    lines = []
    for rule, value in zip(match.rules.all_rules, values, strict=True):
        lines.append(f"    -- {rule_comment(match, rule)}")
        lines.append(f"    WHEN {spelling.condition(rule.tests)} THEN {value}" if rule.tests else f"    ELSE {value}")
    return spelling.with_reads("\n".join(["CASE", *lines, "  END"]), match.needs) if match.rules.rules else values[0]


def tree(match: FirstMatch, result: Variable, spelling: Spelling) -> str:
    """The same for a term of a total, with the tests that its rules share as nested branches."""
    _refuse_if_long(match, spelling.dialect.nesting, spelling.dialect)
    values = spelling.literals(match.column(result))
    lines = []
    for depth, place, tests, position in match.branches(spelling.dialect.nesting):
        margin = "  " * (depth + 2)
        value = "" if position is None else f" {values[position]}"
        if tests:
            keyword = "WHEN" if place else "CASE WHEN"
            lines.append(f"{margin}{keyword} {spelling.condition(tests, wraps=False)} THEN{value}")
        else:
            lines.append(f"{margin}ELSE{value} END" if place else margin + value.strip())
    return "\n".join(lines)


def switch(key: str, pairs: Iterable[tuple[str, str]]) -> str:
    arms = [f"WHEN {value} THEN {outcome}" for value, outcome in pairs]
    if len(key) + sum(map(len, arms)) < _SHORT:
        return f"CASE {key} {' '.join(arms)} END"
    body = "\n    ".join(arms) if any("'" in arm for arm in arms) else _wrapped(arms)  # a text has a line to itself
    return f"CASE {key}\n    {body}\n  END"


def cases(arms: Iterable[tuple[str, str]], otherwise: str) -> str:
    body = "\n    ".join(f"WHEN {condition} THEN {value}" for condition, value in arms)
    return f"CASE {body} ELSE {otherwise} END"


def item(key: str, values: Sequence[str], dialect: Dialect) -> str:
    """The value whose place, from 1, the key gives."""
    if not dialect.array:
        return switch(key, ((str(place), value) for place, value in enumerate(values, 1)))
    opening, closing = dialect.array[0], dialect.array[1].format(key)
    if len(", ".join(values)) < _SHORT:
        return opening + ", ".join(values) + closing
    lines = (f"\n    {value}{',' * (place < len(values))} -- {place}" for place, value in enumerate(values, 1))
    return f"{opening}{''.join(lines)}\n  {closing}"


def count(terms: Sequence[FirstMatch], spelling: Spelling) -> str:
    """Counts are exact in any order, so groups in brackets keep the expression shallow."""
    none, one = spelling.dialect.ballots
    ballots = [
        f"-- {rule_comment(term, rule)}\n    CASE WHEN {spelling.condition(rule.tests)} THEN {one} ELSE {none} END"
        for term in terms
        for rule in term.rules.rules
    ]
    return (
        " + ".join("(\n    " + " +\n    ".join(group) + "\n  )" for group in _chunks(ballots, _VOTES_PER_GROUP)) or none
    )


def added(start: str, trees: Sequence[tuple[str, str]], dialect: Dialect, single: bool) -> str:
    """The start plus each of the trees, which come with their titles."""
    double = dialect.double
    real = dialect.single
    if not single:
        return start + "".join(f"\n  + -- {title}\n{tree}" for title, tree in trees)
    if dialect.rounding == "native":
        terms = "".join(f"\n  + CAST( -- {title}\n{tree}\n  AS {real})" for title, tree in trees)
        return f"CAST(CAST({start} AS {real}){terms}\n  AS {double})"
    if dialect.rounding == "cast":
        terms = "".join(f"\n  + -- {title}\n{tree}\n  AS {real})" for title, tree in trees)
        return f"CAST({'CAST(' * len(trees)}{start}{terms}\n  AS {double})"
    terms = "".join(f"\n  WHEN {step} THEN -- {title}\n{tree}" for step, (title, tree) in enumerate(trees))
    return (
        "(WITH RECURSIVE rulec_run(rulec_step, rulec_sum) AS ( "
        "-- each step rounds to single precision, by Veltkamp splitting\n"
        f"  SELECT 0, {start}\n"
        f"  UNION ALL SELECT rulec_step + 1, {_ROUNDED} + CASE rulec_step{terms}\n"
        f"  END FROM rulec_run WHERE rulec_step < {len(trees)})\n"
        f"  SELECT {_ROUNDED} FROM rulec_run WHERE rulec_step = {len(trees)})"
    )


def groups(terms: Iterable[FirstMatch], size: int, dialect: Dialect) -> Iterator[list[FirstMatch]]:
    """Runs of terms, each of which fits one expression."""
    group: list[FirstMatch] = []
    words = 0
    for term in terms:
        more = _words(term, dialect.nesting) if dialect.most_words else 0
        if len(group) == size or (group and words + more > (dialect.most_words or 0)):
            yield group
            group = []
            words = 0
        group.append(term)
        words += more
    yield from [group] if group else []


def greatest(values: Sequence[str], dialect: Dialect) -> str:
    function = dialect.operators.get("max", "GREATEST(").partition("(")[0]
    while len(values) > 1:
        values = [
            f"{function}({', '.join(some)})" if some[1:] else some[0] for some in _chunks(values, _MOST_ARGUMENTS)
        ]
    return values[0]


def ranked(values: Sequence[str], labels: Sequence[str], sorting: Sorting) -> str:
    """An array in the order of the values, the largest first."""
    rows = (
        sorting.row.format(value, place, label)
        for place, (value, label) in enumerate(zip(values, labels, strict=True), 1)
    )
    return sorting.array.format("\n    " + ",\n    ".join(rows) + "\n  ")


def place(values: Sequence[str], at: int, dialect: Dialect) -> str:
    """The place of one of the values, from 1 for the largest."""
    ahead = [f"{other} >= {values[at]}" for other in values[:at]]
    ahead += [f"{other} > {values[at]}" for other in values[at + 1 :]]
    return _wrapped(["1", *(f"+ {dialect.one_if.format(one)}" for one in ahead)])


def _refuse_if_long(match: FirstMatch, nesting: int, dialect: Dialect) -> None:
    if dialect.most_tests and (size := sum(len(arm.tests) for arm in match.branches(nesting))) > dialect.most_tests:
        limit = f"{dialect.most_tests} tests"
    elif dialect.most_words and (size := _words(match, nesting)) > dialect.most_words:
        limit = f"{dialect.most_words:,} names and constants"
    else:
        return
    raise RulecError(
        f"{dialect.title} can compile {limit} in one expression, and the list {match.rules.name!r} has {size:,}; "
        "use fewer rules or smaller trees"
    )


def _words(match: FirstMatch, nesting: int) -> int:
    """At least as many as the names and constants in a list's CASE."""
    arms = list(match.branches(nesting))
    return len(arms) + sum(
        8 + len(test.members) if isinstance(test, Members) else 8 for arm in arms for test in arm.tests
    )


def _wrapped(parts: Iterable[str]) -> str:
    return "\n    ".join(wrapped(parts, _LINE))


def _chunks(items: Sequence[str], size: int) -> list[Sequence[str]]:
    return [items[start : start + size] for start in range(0, len(items), size)]

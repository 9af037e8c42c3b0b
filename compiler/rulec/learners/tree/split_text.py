"""Splits as they stand in a decisions file, and as an expert types them."""

import re
from collections.abc import Sequence

import numpy as np

from rulec.base.names import nearest, suggestion
from rulec.language.parser import parse
from rulec.language.printer import dumps
from rulec.language.problems import LanguageError
from rulec.learners.task import Task
from rulec.tables.table import Table
from rulec_runtime.errors import RulecError
from rulec_runtime.formulas import formula_text
from rulec_runtime.ir import Label, Members, Program, Rule, RuleList, Target, Test
from rulec_runtime.text import format_test, name_text, number_text, plain_text, value_text

_OPERATOR = r"\s*[<>=!≤≥≠{]|\s+(?:in|is|not)\b"
_SIGNS = {"=>": ">=", "=<": "<=", "≥": ">=", "≤": "<=", "≠": "!=", "<>": "!=", "==": "="}
_ENCLOSED = r""""(?:[^"\\]|\\.)*"|`[^`]*`|\{[^}]*\}"""
_MEMBER = r"""\s*("(?:[^"\\]|\\.)*"|'[^']*'|[^,]+?)\s*(?:,|$)"""
_NUMBER = r"[+-]?[\d.]+(?:[eE][+-]?\d+)?"


def readable_splits(texts: Sequence[str], table: Table) -> dict[str, Test]:
    """Without those whose column is gone, or has become one of another kind."""
    if tests := _parsed(texts, table):
        return dict(zip(texts, tests, strict=True))
    half = len(texts) // 2
    return readable_splits(texts[:half], table) | readable_splits(texts[half:], table) if half else {}


def _parsed(texts: Sequence[str], table: Table) -> list[Test]:
    """As the rules of a program over the table's features. Nothing, unless each is one test with one bound."""
    if not texts or any("\n" in text for text in texts):
        return []
    empty = Program(table.features, Target("side", (0, 1)), (RuleList("splits", (), Rule("right", (), 1)),))
    declarations, default = dumps(empty).rstrip().rsplit("\n", 1)
    lines = [f"  left{place}: if {text} then 0" for place, text in enumerate(texts)]
    try:
        rules = parse("\n".join([declarations, *lines, default])).rules
    except LanguageError:
        return []
    return [rule.tests[0] for rule in rules] if all(rule.length == 1 for rule in rules) else []


def typed_split(text: str, task: Task) -> Test | str:
    """A test, or just the name of a column. Names and categories need no quotes. A refusal says what to type."""
    text = text.strip()
    table = task.table
    spellings = {spelling: name for name in table for spelling in (name_text(name), name)}
    if text in spellings:
        return spellings[text]
    bare = text[1:-1].strip() if text.startswith("(") and text.endswith(")") else text
    leading = [word for word in spellings if bare.startswith(word) and re.match(_OPERATOR, bare[len(word) :])]
    if not leading:
        raise RulecError(_advice_without_column(bare, task))
    spelling = max(leading, key=len)
    name = spellings[spelling]
    rest = bare[len(spelling) :].strip()
    sign = next((sign for sign in _SIGNS if rest.startswith(sign)), "")
    rest = _SIGNS.get(sign, "") + rest.removeprefix(sign)
    if test := _column_test(name, rest, table):
        return test
    raise RulecError(_advice_for_column(name, rest, table))


def _column_test(name: str, rest: str, table: Table) -> Test | None:
    """`rest` is what follows the column's name."""
    feature = table.position[name]
    core = re.sub(r"\s+or\s+(is\s+)?missing$", "", rest)
    if table.is_categorical[feature] and not re.fullmatch(r"is\s+(not\s+)?missing", rest):
        if not (chosen := _chosen_levels(name, core, table)):
            return None
        return Members(name, *chosen, or_missing=core != rest)
    if code := re.fullmatch(rf"=\s*({_NUMBER})", rest):
        rest = f"in {{{code[1]}}}"
    return next(iter(_parsed([f"({name_text(name)} {rest})"], table)), None)


def _chosen_levels(name: str, text: str, table: Table) -> tuple[tuple[Label, ...], bool] | None:
    """The categories that a test names, and whether it is negated."""
    found = re.fullmatch(r"(!=|[<>]=?|=|(?:is\s+not|not\s+in|not|is|in)\b|)\s*(.+)", text)
    if not found:
        return None
    sign, listed = found.groups()
    feature = table.position[name]
    levels = table.levels[feature]
    by_text = {spelling(level): level for spelling in (plain_text, value_text) for level in levels}
    enclosed = re.fullmatch(r"""[{\[(]((?:"(?:[^"\\]|\\.)*"|[^{}])*)[}\])]""", listed)
    if listed not in by_text and not enclosed and _first_part(listed):
        return None
    words = [listed] if listed in by_text else re.findall(_MEMBER, enclosed[1] if enclosed else listed)
    if not words or (sign.startswith(("<", ">")) and (feature not in table.ordered or len(words) > 1)):
        return None
    members = []
    for word in words:
        if (word := word if word in by_text else word.strip("\"'")) not in by_text:
            advice = suggestion(word, map(plain_text, levels)) or f"; type a test such as: {_example(name, table)}"
            raise RulecError(f"column {name!r} has no category {word!r}{advice}")
        members.append(by_text[word])
    if sign.startswith(("<", ">")):
        cut = levels.index(members[0]) + (sign in ("<=", ">"))
        members = list(levels[:cut] if sign.startswith("<") else levels[cut:])
    return (tuple(dict.fromkeys(members)), sign == "!=" or "not" in sign) if members else None


def _first_part(text: str) -> tuple[str, str, str] | None:
    """Around the first word or sign that joins a test to something else."""
    for found in re.finditer(rf"{_ENCLOSED}|\s(and|or|then)\s|(&&?|\|\|?|=>|->)", text, re.IGNORECASE):
        if joint := found[1] or found[2]:
            return text[: found.start()].strip(), joint.lower(), text[found.end() :].strip()
    return None


def _advice_for_column(name: str, rest: str, table: Table) -> str:
    if parts := _first_part(rest):
        first, joint, other = parts
        if joint in ("then", "=>", "->"):
            return f"a split is one test, and its rows give the classes; type only: {name} {first}"
        if joint == "or" and other in map(plain_text, table.levels[table.position[name]]):
            return f"a split lists its categories; type {name} in {{{re.sub(r'^(is|=) *', '', first)}, {other}}}"
        return f"a split is one test; type {name} {first} now, and {other} at the next node"
    if table.is_categorical[table.position[name]]:
        return f"{name} holds categories; type a test such as: {_example(name, table)}"
    if re.match(r"!?=|\{|(not\s+)?in\b", rest) and (number := re.search(_NUMBER, rest)):
        return (
            f"{name} holds numbers, so split it at a bound, such as {name} <= {number[0]}; "
            f"to pick single values, make it a category with --categorical {name}"
        )
    return f"{name} holds numbers; type one test with one bound, such as: {_example(name, table)}"


def _advice_without_column(text: str, task: Task) -> str:
    table, target = task.table, task.target.name
    if between := re.fullmatch(rf"({_NUMBER})\s*([<>])(=?)\s*([^<>]+?)\s*([<>].*)?", text):
        number, sign, closed, name, other = between.groups()
        first = f"{name} {'>' if sign == '<' else '<'}{closed} {number}"
        later = f" now, and {name} {other} at the next node" if other else ""
        return f"a split is one test with one bound, and starts with its column; type {first}{later}"
    typed = re.split(_OPERATOR, text)[0].strip("`")
    example = f"type one test, such as: {_example(table.features[0].name, table)}"
    if typed.casefold() == target.casefold():
        return f"{target} is what the tree predicts, so a split must test another column; {example}"
    if any(feature.name == typed and feature.kind.is_date for feature in task.features):
        advice = f"""--derive 'days = days("2020-01-01", {name_text(typed)})'"""
        return f"{typed} is a date, and a split tests a number made from it; start with a formula, such as {advice}"
    for let in task.lets:
        if formula_text(let.formula).replace(" ", "") == typed.replace(" ", ""):
            return f"that formula has a name; type {name_text(let.name)}{text.removeprefix(typed)}"
    if len(operands := re.split(r"\s*[-+*/]\s*", typed)) > 1 and not set(operands).isdisjoint(table):
        return f"a split tests one column; to split by a formula, start with --derive 'value = {typed}'"
    words = [word.strip("\"'") for word in re.findall(_MEMBER, text.strip("{}[]"))]
    for feature, levels in zip(table.features, table.levels, strict=True):
        if words and set(words) <= set(map(plain_text, levels)):
            return f"a split starts with its column; type {feature.name} in {{{', '.join(words)}}}"
    if not typed:
        return f"a split starts with its column; {example}"
    if (match := nearest(typed, table)) and match != typed:
        return f"there is no column {typed!r}; did you mean {match}?"
    return f"there is no column {typed!r}; {example}"


def _example(name: str, table: Table) -> str:
    feature = table.position[name]
    present = np.unique(table.values[feature][~np.isnan(table.values[feature])])
    if not len(present):
        return f"{name} is missing"
    if table.is_categorical[feature]:
        return format_test(Members(name, table.levels[feature][:1]))
    return f"{name} <= {number_text(present[(len(present) - 1) // 2])}"

"""Splits as text. A split is written as the test of its left child, in the rule language."""

from collections.abc import Sequence

from rulec.base.names import suggestion
from rulec.language.parser import parse
from rulec.language.printer import dumps
from rulec.language.problems import LanguageError
from rulec.tables.table import Table
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Members, Program, Rule, RuleList, Target, Test
from rulec_runtime.text import plain_text, value_text

_FORM = 'a split is one test with one bound or set, such as: age <= 30, colour in {"red"} or age is missing'


def read_splits(texts: Sequence[str], table: Table) -> list[Test]:
    """They are parsed as the rules of a program over the table's features, so they get its checks and messages."""
    if not all(text.strip() and len(text.split("\n")) == 1 for text in texts):
        raise RulecError(_FORM)
    empty = Program(table.features, Target("side", (0, 1)), (RuleList("splits", (), Rule("right", (), 1)),))
    declarations, default = dumps(empty).rstrip().rsplit("\n", 1)
    lines = [f"  left{place}: if {text} then 0" for place, text in enumerate(texts)]
    try:
        rules = parse("\n".join([declarations, *lines, default])).rules
    except LanguageError as error:
        message = error.problems[0].message.removesuffix("; declare it with a 'feature' line")
        # The user typed no `then`, so a message about one would only puzzle.
        raise RulecError(_FORM if "'then'" in message else f"cannot read the split: {message}") from None
    if any(rule.length != 1 for rule in rules):
        raise RulecError(_FORM)
    return [rule.tests[0] for rule in rules]


def require_known_members(test: Test, table: Table) -> None:
    """A category that no row has is most likely a slip of the pen."""
    levels = table.levels[table.position[test.feature]]
    for member in test.members if isinstance(test, Members) else ():
        if member not in levels:
            advice = suggestion(plain_text(member), map(plain_text, levels))
            raise RulecError(f"column {test.feature!r} has no category {value_text(member)}{advice}")

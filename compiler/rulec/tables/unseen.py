"""Counting the scored rows that have a category or a blank which learning never saw."""

import warnings
from collections import Counter
from collections.abc import Iterable

import numpy as np

from rulec.tables.header import loosely, shown
from rulec.tables.table import Table
from rulec_runtime.elements import Structure, once_per_program
from rulec_runtime.errors import RulecWarning
from rulec_runtime.ir import Kind, Label, Members, Program
from rulec_runtime.text import counted, value_text

NEVER_MISSING = "never_missing"
"""The name under which a file records the tested values that every row had."""

MANY_CATEGORIES = "many_categories"
"""And the one for the columns that had too many categories to list, so that a new one cannot be told."""

_EXAMPLES = 3
_VALUES_KEPT = 1000  # per column, so that a column of ids does not fill the memory


class UnseenCategories:
    """Add each batch of rows, then warn once."""

    def __init__(self, program: Program) -> None:
        self._known = _known_categories(program)
        self._lookalikes = {name: _by_loose_spelling(known) for name, known in self._known.items()}
        self._recorded = {seen.feature for seen in program.seen}
        self._unlisted = dict(program.made).get(MANY_CATEGORIES, ())
        self._rows: Counter[str] = Counter()
        self._values: dict[str, Counter[Label]] = {name: Counter() for name in self._known}
        complete = dict(program.made).get(NEVER_MISSING, ())
        self._blanks = {feature.name: 0 for feature in program.tested if feature.name in complete}
        self._lets = program.needed_lets if any(let.name in self._blanks for let in program.lets) else ()

    def add(self, table: Table) -> None:
        table = table.with_derived(self._lets)
        for name in self._blanks:
            self._blanks[name] += int(np.count_nonzero(np.isnan(table.values[table.position[name]])))
        for name, known in self._known.items():
            position, values = table.position[name], self._values[name]
            counts = np.bincount(table.codes(position) + 1, minlength=len(table.levels[position]) + 1)[1:]
            for level, count in zip(table.levels[position], counts.tolist(), strict=True):
                if count and level not in known and (name not in self._unlisted or self._lookalike(name, level)):
                    self._rows[name] += count
                    if level in values or len(values) < _VALUES_KEPT or self._lookalike(name, level):
                        values[level] += count

    def warn(self) -> None:
        if blanks := [f"{name!r} in {counted(rows, 'row')}" for name, rows in self._blanks.items() if rows]:
            message = f"values that learning never saw missing are missing here: {'; '.join(blanks)}"
            warnings.warn(message, RulecWarning, stacklevel=2)
        for name, rows in self._rows.items():
            values = [value for value, _ in self._values[name].most_common()]
            values.sort(key=lambda value: self._lookalike(name, value) is None)
            examples = "; ".join(self._example(name, value) for value in values[:_EXAMPLES])
            more = "; and others" if len(values) > _EXAMPLES else ""
            unseen = "an unseen category" + ("" if name in self._recorded else " (one that no rule names)")
            message = f"column {name!r} has {unseen} in {counted(rows, 'row')}: {examples}{more}"
            warnings.warn(message, RulecWarning, stacklevel=2)

    def _lookalike(self, name: str, value: Label) -> str | None:
        return self._lookalikes[name].get(_spelling(value)) if isinstance(value, str) else None

    def _example(self, name: str, value: Label) -> str:
        text = f"{shown(value) if isinstance(value, str) else value_text(value)} ({self._values[name][value]:,})"
        if (lookalike := self._lookalike(name, value)) is None:
            return text
        same_letters = "".join(str(value).split()).casefold() == "".join(lookalike.split()).casefold()
        difference = "case or spaces" if same_letters else "Unicode form"
        return f"{text}, which differs from {shown(lookalike)} only by {difference}"


@once_per_program
def _known_categories(program: Structure) -> dict[str, set[Label]]:
    """Those that the rules were learned from, where the file records them, and those that a rule names."""
    known: dict[str, set[Label]] = {
        feature.name: set() for feature in program.inputs if feature.kind in (Kind.CATEGORY, Kind.INTEGER)
    }
    for seen in program.seen:
        known.get(seen.feature, set()).update(seen.members)
    for rule in program.rules:
        for test in rule.tests:
            if isinstance(test, Members) and test.feature in known:
                known[test.feature].update(test.members)
    return {name: members for name, members in known.items() if members}


def _by_loose_spelling(categories: Iterable[Label]) -> dict[str, str]:
    return {_spelling(text): text for text in sorted(text for text in categories if isinstance(text, str))}


def _spelling(text: str) -> str:
    return loosely(text).replace(" ", "")

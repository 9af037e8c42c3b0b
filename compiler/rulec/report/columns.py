"""The columns that the rules test: how much they are used, and what is amiss with them in some rows."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from rulec.evaluation.segments import Scored
from rulec.evaluation.stability import category_rows
from rulec.report.sheets import Line, Sheet, sheet, words
from rulec.report.wording import label_words, percent, some_of, visible
from rulec.tables.frames import declared_table
from rulec.tables.table import Table
from rulec_runtime.ir import Feature, Label, Members, Program
from rulec_runtime.text import counted, number_text, plain_text

_GONE_BLANK = 0.5  # a column has lost at least this share of the values that it had


def tested_columns(scored: Scored) -> Table:
    """As the rules read them, with their codes for missing applied."""
    return declared_table(scored.table, scored.program.inputs)


def missing_shares(scored: Scored, table: Table) -> dict[str, float]:
    shares = (float(np.average(np.isnan(values), weights=scored.weights)) for values in table.values)
    return dict(zip(table, shares, strict=True))


def features_sheet(program: Program, scored: Scored | None) -> Sheet | None:
    """The most used first."""
    tested = [{test.feature for test in rule.tests} for rule in program.rules]
    rules = Counter(name for names in tested for name in names)
    decided = dict.fromkeys(rules, 0.0)
    is_traced = scored is not None and program.combine is None
    for names, segment in zip(tested, scored.rules if scored and is_traced else (), strict=False):
        for name in names:
            decided[name] += segment.share.value if segment.share else 0
    missing = missing_shares(scored, tested_columns(scored)) if scored else {}

    def line(feature: Feature) -> Line:
        codes = [" to ".join(dict.fromkeys(map(number_text, ends))) for ends in feature.missing_ranges]
        codes += map(label_words, feature.missing_members)
        return {
            "Feature": words(visible(feature.name)),
            "Type": words(feature.kind, ", ".join(f"{code} means missing" for code in codes)),
            "Rules that test it": f"{rules[feature.name]:,}",
            "Rows decided by those rules": percent(decided[feature.name], 0) if is_traced else None,
            "Missing": percent(missing[feature.name]) if scored else None,
        }

    return sheet(map(line, sorted(program.inputs, key=lambda own: (-decided[own.name], -rules[own.name]))))


def column_faults(scored: Scored, before: Scored | None = None) -> Iterator[tuple[str, str, str]]:
    """A column, what is amiss, and the same as a sentence. A category is new if the file and `before` lack it."""
    program, table = scored.program, tested_columns(scored)
    earlier = before and tested_columns(before)
    missing, was_missing = missing_shares(scored, table), missing_shares(before, earlier) if before and earlier else {}
    seen = {own.feature: own.members for own in program.seen}
    for at, name in enumerate(table):
        now, was = missing[name], was_missing.get(name)
        if was is None and now == 1:
            yield name, "blank", f"column {visible(name)} is blank in every row."
        elif was is not None and was < 1 and 1 - now <= (1 - was) * (1 - _GONE_BLANK):
            yield (
                name,
                "gone blank",
                f"column {visible(name)} is blank in {percent(now)} of the rows, up from {percent(was)}.",
            )
        if not table.is_categorical[at] or not (earlier or name in seen):
            continue
        known = {*seen.get(name, ()), *(category_rows(earlier, name) if earlier else ()), *_named(program, name)}
        if unseen := category_rows(table, name, known):
            yield name, "new categories", _unseen_words(name, unseen, known, table.row_count)


def _named(program: Program, name: str) -> Iterator[Label]:
    for rule in program.rules:
        for test in rule.tests:
            if isinstance(test, Members) and test.feature == name:
                yield from test.members


def _unseen_words(name: str, unseen: dict[Label, int], known: set[Label], total: int) -> str:
    rows, texts = sum(unseen.values()), list(map(plain_text, unseen))
    folded = {plain_text(label).strip().casefold() for label in known}
    respelled = sum(text.strip().casefold() in folded for text in texts)
    which = "It differs" if len(texts) == 1 else "They differ" if respelled == len(texts) else "Some differ"
    hint = f" {which} from known ones only in case or spaces, but the rules match text exactly." if respelled else ""
    size = f"{counted(rows, 'row')} ({percent(rows / total)})"
    what = "a category" if len(texts) == 1 else "categories"
    return f"column {visible(name)} has {what} not seen before in {size}: {some_of(texts, 4)}.{hint}"

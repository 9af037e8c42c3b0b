"""The columns and derived values that the rules need: what they are, and what is amiss with them in some rows."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from rulec.evaluation.segments import FEW_ROWS, Scored
from rulec.evaluation.stability import category_rows, tests_on
from rulec.report.sheets import Line, Sheet, sheet, words
from rulec.report.wording import code_words, label_words, percent, some_of, visible
from rulec_runtime.formulas import formula_text
from rulec_runtime.ir import Feature, Label, Members, Program
from rulec_runtime.text import counted, number_text, plain_text

_GONE_BLANK = 0.5  # a column has lost at least this share of the values that it had


def missing_shares(scored: Scored) -> dict[str, float]:
    shares = (float(np.average(np.isnan(values), weights=scored.weights)) for values in scored.columns.values)
    return dict(zip(scored.columns, shares, strict=True))


def formulas_sheet(program: Program, scored: Scored | None) -> Sheet | None:
    missing = missing_shares(scored) if scored else {}
    return sheet(
        {
            "Value": words(visible(let.name)),
            "Formula": words(formula_text(let.formula)),
            "Missing": percent(missing[let.name]) if scored else None,
        }
        for let in program.needed_lets
    )


def features_sheet(program: Program, scored: Scored | None) -> Sheet | None:
    """The most used first. A rule on a derived value counts for the columns behind it."""
    sources = {feature.name: program.sources(feature.name) for feature in program.tested}
    tested = [{name for test in rule.tests for name in sources[test.feature]} for rule in program.rules]
    rules = Counter(name for names in tested for name in names)
    decided = {feature.name: 0.0 for feature in program.inputs}
    segments = scored.by_rule() if scored and program.combine is None else []
    for names, segment in zip(tested, segments, strict=False):
        for name in names:
            decided[name] += segment.share.value if segment.share else 0
    missing = missing_shares(scored) if scored else {}

    def line(feature: Feature) -> Line:
        name = feature.name
        uses = [visible(let.name) for let in program.needed_lets if name in program.sources(let.name)]
        uses += ["a term"] * any(term.feature == name for term in program.terms)
        uses += ["the exposure"] * (name == getattr(program.combine, "exposure", None))
        uses += [
            f"decision {visible(decision.name)}"
            for decision in program.decisions
            if any(program.variable_named(test.feature) == name for rule in decision.rules for test in rule.tests)
        ]
        return {
            "Feature": words(visible(name)),
            "Type": words(feature.kind, "\n".join(_declarations(feature, scored))),
            "Rules that test it": f"{rules[name]:,}" if program.rules else None,
            "Used for": words(", ".join(uses)) if uses else None,
            "Rows decided by those rules": percent(decided[name], 0) if segments else None,
            "Missing": percent(missing[name]) if scored else None,
        }

    return sheet(map(line, sorted(program.inputs, key=lambda feature: (-decided[feature.name], -rules[feature.name]))))


def _declarations(feature: Feature, scored: Scored | None) -> Iterator[str]:
    if feature.format and feature.format.date:
        yield f"written as {feature.format.date}"
    if feature.order:
        yield f"in the order {', '.join(map(label_words, feature.order))}"
    blanks = [" to ".join(dict.fromkeys(map(number_text, ends))) for ends in feature.missing_ranges]
    yield from (f"{blank} means missing" for blank in (*blanks, *map(label_words, feature.missing_members)))
    for code in feature.codes:
        share = scored and scored.part(np.flatnonzero(scored.columns[feature.name] == code))
        yield code_words(feature, code) + (f", in {percent(share.value)} of the rows" if share else "")


def column_faults(scored: Scored, before: Scored | None = None) -> Iterator[tuple[str, str, str]]:
    """A column, what is amiss, and the same as a sentence. A category is new if the file and `before` lack it."""
    table = scored.columns
    missing = missing_shares(scored)
    was_missing = missing_shares(before) if before else {}
    seen = {record.feature: record.members for record in scored.program.seen}
    for name, is_categorical in zip(table, table.is_categorical, strict=True):
        now, was = missing[name], was_missing.get(name)
        if was is None and now == 1:
            yield name, "blank", f"column {visible(name)} is blank in every row."
        elif was is not None and was < 1 and 1 - now <= (1 - was) * (1 - _GONE_BLANK):
            rise = f"{percent(now)} of the rows, up from {percent(was)}"
            yield name, "gone blank", f"column {visible(name)} is blank in {rise}."
        if not is_categorical or not (before or name in seen):
            continue
        known = {*seen.get(name, ()), *(category_rows(before.columns, name, before.cases) if before else ())}
        known.update(*(test.members for test in tests_on(scored.program, name) if isinstance(test, Members)))
        if unseen := category_rows(table, name, scored.cases, known):
            yield name, "new categories", _unseen_words(name, unseen, known, scored.whole.rows)


def _unseen_words(name: str, unseen: dict[Label, int], known: set[Label], total: int) -> str:
    rows = sum(unseen.values())
    what = "a category" if len(unseen) == 1 else "categories"
    opening = f"column {visible(name)} has {what} not seen before in {counted(rows, 'row')} ({percent(rows / total)})"
    named = [plain_text(label) for label, count in unseen.items() if count >= FEW_ROWS]
    sentences = [f"{opening}: {some_of(named, 4)}." if named else f"{opening}."]
    if len(named) < len(unseen):
        sentences.append(f"A value that fewer than {FEW_ROWS} rows have is withheld.")
    folded = {plain_text(label).strip().casefold() for label in known}
    if respelled := sum(plain_text(label).strip().casefold() in folded for label in unseen):
        which = "It differs" if len(unseen) == 1 else "They differ" if respelled == len(unseen) else "Some differ"
        sentences.append(f"{which} from known ones only in case or spaces, but the rules match text exactly.")
    return " ".join(sentences)

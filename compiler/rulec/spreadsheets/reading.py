"""From a table to a card. Our own layout is turned back into the rule language, whose parser then checks it."""

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import count, groupby
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from rulec.analysis.lint import find_warnings
from rulec.analysis.staleness import stale_message, stale_parts
from rulec.language.parser import parse_source
from rulec.language.problems import Finding, LanguageError, SourceText
from rulec.spreadsheets import writing
from rulec.spreadsheets.bins import card_of_bins
from rulec.spreadsheets.options import BinOptions
from rulec.spreadsheets.sheet import Cell, Row, Sheet, headings_in, read_sheet
from rulec.spreadsheets.writing import AUTOMATIC, AVERAGE, CARD, CONTINUED, DECIDE, DEFINITION, OTHERWISE, RECORD
from rulec.tables.amounts import amount_of
from rulec.tables.files import read_training
from rulec.tables.frames import as_table
from rulec.tables.header import loosely, shown
from rulec.tables.reading import Reading
from rulec_runtime.cards import remainder
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Missing, Program, Range
from rulec_runtime.reasons import grounds_of
from rulec_runtime.text import name_text, number_text, string_text

Statement = tuple[str, Cell]
"""A line of the rule language, and the cell that a mistake in it is laid to."""

_DEFAULT_BANDS = (OTHERWISE, "otherwise", "else")
_TYPOGRAPHY = str.maketrans({"“": '"', "”": '"', "„": '"', "≤": "<=", "≥": ">=", "−": "-", "\xa0": " ", "\n": " "})


def is_card_table(model: Any) -> bool:
    """Whether something that is given as a model is a card in a spreadsheet, a CSV file or a data frame."""
    if not isinstance(model, str | PathLike):
        return isinstance(model, pd.DataFrame) and "points" in headings_in(list(map(str, model.columns)))
    path = Path(model)
    if path.suffix.lower() in (".csv", ".tsv") and path.is_file():
        with path.open("rb") as file:
            return b"daughter" not in file.readline(4096)  # R's forests are the only other models that come as CSV
    return path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")


def read_card(
    table: str | PathLike[str] | pd.DataFrame,
    rows: Any = None,
    target: str | None = None,
    options: BinOptions | None = None,
    reading: Reading | None = None,
) -> Program:
    """The card in a table. `rows`, a data frame or a path, are rows that it scores, and settle what they can."""
    reading = reading or Reading()
    sheet = read_sheet(table if isinstance(table, pd.DataFrame) else Path(table), reading)
    if any(row["list"].text in (CARD, DEFINITION, RECORD) for row in sheet.rows):
        program = _written_card(sheet)
        return replace(program, target=replace(program.target, name=target)) if target else program
    with warnings.catch_warnings(action="ignore", category=RulecWarning):  # they are about learning from the rows
        if isinstance(rows, str | PathLike):
            rows = read_training(Path(rows), None, replace(reading, sheet=None)).table
        elif rows is not None:
            rows = as_table(rows)
    return card_of_bins(sheet, rows, target or "target", options or BinOptions())


def _written_card(sheet: Sheet) -> Program:
    whole = _whole_rows(sheet)
    rows = [row for row in whole if not row["band"].text.startswith(writing.CODE)]
    statements = list(_statements(sheet, rows))
    source = SourceText("\n".join(text for text, _ in statements), sheet.title)

    def located(message: str, line: int) -> str:
        return f"{sheet.title}, cell {statements[line - 1][1].address}: {message}"

    try:
        program = parse_source(source)
    except LanguageError as error:
        raise RulecError("\n".join(located(problem.message, problem.line) for problem in error.problems)) from None
    findings = (*find_warnings(program), *_passed_over(program))
    notes = [located(finding.message, source.locate(finding).line) for finding in findings]
    notes += _ignored_reasons(sheet, rows, program)
    notes += _ignored_code_reasons(sheet, whole, program)
    if stale := [name for name, _ in stale_parts(program)]:
        notes.append(stale_message(stale))
    for note in notes:
        warnings.warn(note, RulecWarning, stacklevel=3)
    return program


def _passed_over(program: Program) -> Iterator[Finding]:
    """A threshold that is moved past the next leaves that band no amount, though it may still take missing values."""
    for rule_list in program.lists:
        taken: dict[str, list[Range]] = {}
        for rule in rule_list.rules:
            if len(rule.tests) == 1 and isinstance(test := rule.tests[0], Range):
                earlier = taken.setdefault(test.feature, [])
                if earlier and isinstance(remainder(earlier, test), Missing):
                    yield Finding("the bands above take every amount of this one, and leave it missing values", rule)
                earlier.append(test)


def _whole_rows(sheet: Sheet) -> list[Row]:
    """Each with its list's name, which a person may give only once, and with the rest of a band that was too long."""
    rows: list[Row] = []
    for row in sheet.rows:
        if rows and row["list"].text == CONTINUED:
            band = rows[-1]["band"]
            rows[-1] = {**rows[-1], "band": replace(band, text=band.text + row["band"].unquoted)}
        elif rows and not row["list"].text:
            rows.append({**row, "list": replace(row["list"], text=rows[-1]["list"].text)})
        else:
            rows.append(row)
    return rows


def _statements(sheet: Sheet, rows: Sequence[Row]) -> Iterator[Statement]:
    bands = [row["band"] for row in rows if row["list"].text in (DEFINITION, RECORD)]
    declared = [(" ".join(cell.text.split("\n")), cell) for cell in bands]
    if not any(text.startswith("target ") for text, _ in declared):
        raise RulecError(
            f"{sheet.title} has lost its {DEFINITION} rows, which declare the columns and the target; "
            "copy them from the table that rulec compile wrote"
        )
    yield next(((text, cell) for text, cell in declared if text.startswith("rules ")), ("rules 3", bands[0]))
    yield from ((text, cell) for text, cell in declared if not text.startswith("rules "))
    settings = [row for row in rows if row["list"].text == CARD]
    yield from _settings(sheet, settings)
    rate_text = _rate_writer(settings, declared)
    for name, members in groupby(rows, lambda row: row["list"].text):
        if name not in (CARD, DEFINITION, RECORD):
            yield from _list(sheet, name, list(members), rate_text)


def _settings(sheet: Sheet, rows: Sequence[Row]) -> Iterator[Statement]:
    words = {writing.BASE: "base", writing.UNIT: "unit", writing.RISING: "reasons rising"}
    words |= zip(writing.SCALE, ("odds", "at", "double"), strict=True)
    found: dict[str, Statement] = {}
    for row in rows:
        label = row["band"].text
        key = writing.CUT_OFF if label.startswith(writing.CUT_OFF) else loosely(label)
        if key in found:
            raise sheet.error(row["band"], "this setting is given twice")
        if key not in (*words, writing.CUT_OFF):
            raise sheet.error(row["band"], f"{shown(label)} is no setting of a card; they are {', '.join(words)}")
        number = "" if key == writing.RISING else _points(sheet, row)
        found[key] = (f"  {words.get(key) or label.removeprefix(key)} {number}", row["points"])
    needed = [writing.BASE, *(writing.SCALE if writing.CUT_OFF in found else ())]
    if absent := [label for label in needed if label not in found]:
        raise RulecError(f"{sheet.title} has lost the row {absent[0]!r} of its {CARD} settings")
    yield "card", rows[0]["points"]
    yield from (found[key] for key in (*words, writing.CUT_OFF) if key in found)


def _rate_writer(settings: Sequence[Row], declared: Sequence[Statement]) -> Callable[[float, Sequence[float]], str]:
    """Gives the probabilities of a band from its rate, or from the unrounded ones if the rate is still theirs."""
    value = r'"(?:[^"\\]|\\.)*"|[-\w]+'
    target = next(text for text, _ in declared if text.startswith("target "))
    classes = re.match(rf"target (?:`(?:[^`\\]|\\.)*`|\S+) class ({value}), *({value})", target)
    flags = (re.match(rf"{writing.CUT_OFF}flag ({value})", row["band"].text) for row in settings)
    flagged = next((found[1] for found in flags if found), None)

    def rate_text(rate: float, unrounded: Sequence[float]) -> str:
        if not classes:
            return ""
        event = int(flagged == classes[2])
        is_kept = len(unrounded) == 2 and round(unrounded[event], 4) == rate
        first, second = map(number_text, unrounded if is_kept else writing.shares_for(rate, event))
        return f"probabilities {classes[1]} {first}, {classes[2]} {second}"

    return rate_text


def _list(
    sheet: Sheet, name: str, rows: Sequence[Row], rate_text: Callable[[float, Sequence[float]], str]
) -> Iterator[Statement]:
    decides = name.startswith(DECIDE)
    averages = [f" average {_points(sheet, row)}" for row in rows if row["band"].text == AVERAGE]
    heading = f"decide {_name(name.removeprefix(DECIDE).strip())}" if decides else f"list {_name(name)}"
    yield heading + "".join(averages), rows[0]["list"]
    bands = [row for row in rows if row["band"].text != AVERAGE]
    if not bands or loosely(bands[-1]["band"].text) not in _DEFAULT_BANDS:
        raise sheet.error(rows[-1]["band"], f"the last band of a list must be {OTHERWISE}")
    for row, rule_id in zip(bands, _ids(bands), strict=True):
        band = row["band"].text
        if not band:
            raise sheet.error(row["band"], "write the band's condition here, such as: age <= 30")
        parts = re.split(r'("(?:[^"\\]|\\.)*"|`(?:[^`\\]|\\.)*`)', band)  # the odd ones are users' text
        parts[::2] = (part.translate(_TYPOGRAPHY) for part in parts[::2])
        condition = "else" if loosely(band) in _DEFAULT_BANDS else f"if {''.join(parts)} then"
        outcome = _decided(sheet, row) if decides else _points(sheet, row)
        yield f"  {rule_id}: {condition} {outcome}", row["band"]
        if row["reason"].text and not row["reason"].text.startswith(AUTOMATIC):
            yield f"    because {string_text(row['reason'].unquoted)}", row["reason"]
        statistics = [
            row["rows"].text and f"rows {number_text(sheet.number(row['rows']))}",
            *(f"weight {number_text(weight)}" for weight in _unrounded(row, "weight")),
            row["rate"].text and rate_text(sheet.number(row["rate"]), _unrounded(row, "rates")),
        ]
        if any(statistics):
            yield f"    [{', '.join(filter(None, statistics))}]", row["rate"] if row["rate"].text else row["band"]


def _ids(rows: Sequence[Row]) -> Iterator[str]:
    """A row that was added or copied gets a new one."""
    given = [row["id"].text and _name(row["id"].text) for row in rows]
    last = given.pop() or "default"
    spare = (name for number in count(1) if (name := f"r{number}") not in (*given, last))
    for place, rule_id in enumerate(given):
        yield next(spare) if rule_id in ("", last, *given[:place]) else rule_id
    yield last


def _name(text: str) -> str:
    return text if text.startswith("`") else name_text(text)


def _points(sheet: Sheet, row: Row) -> str:
    """The unrounded number holds for as long as the cell still shows it."""
    number = sheet.number(row["points"])
    return number_text(next((full for full in _unrounded(row, "points") if writing.shown(full) == number), number))


def _unrounded(row: Row, word: str) -> list[float]:
    found = re.search(rf"{word} ((?:-?\d+(?:\.\d+)?(?:e[-+]\d+)?(?:, )?)+)", row["unrounded"].text)
    return [float(number) for number in found[1].split(", ") if number] if found else []


def _decided(sheet: Sheet, row: Row) -> str:
    text = row["points"].text
    if not text:
        raise sheet.error(row["points"], "write what is decided here")
    if text.lower() in ("true", "false"):
        return text.lower()
    return _points(sheet, row) if amount_of(text).is_number else string_text(row["points"].unquoted)


def _ignored_reasons(sheet: Sheet, rows: Sequence[Row], program: Program) -> Iterator[str]:
    """A person may rewrite an automatic reason and leave its mark. Numbers may differ because a threshold was moved."""
    bands = (row for row in rows if not row["list"].text.startswith("(") and row["band"].text != AVERAGE)
    reasons = (words for rule_list in program.lists for words in writing.automatic_reasons(program, rule_list))
    for row, present in zip(bands, reasons, strict=False):
        text = row["reason"].text
        if text.startswith(AUTOMATIC) and re.sub(r"[\W\d]", "", text) != re.sub(r"[\W\d]", "", present):
            yield (
                f"{sheet.title}, cell {row['reason'].address}: this reason now reads {shown(present)}; "
                f"to keep your own words, delete {AUTOMATIC.strip()!r}"
            )


def _ignored_code_reasons(sheet: Sheet, rows: Sequence[Row], program: Program) -> Iterator[str]:
    """The row of a code that shares a band only shows its reason, which stands in the column's definition."""
    given = {"", *(text for grounds in grounds_of(program) for text in grounds.texts)}
    given |= {code.reason for feature in program.features for code in feature.special}
    for row in rows:
        if row["band"].text.startswith(writing.CODE) and (row["points"].text or row["reason"].unquoted not in given):
            yield (
                f"{sheet.title}, cell {row['band'].address}: this row is not read; a code's reason stands in its "
                f"column's {DEFINITION} row, and for points of its own it needs a band such as: bureau in {{-9}}"
            )

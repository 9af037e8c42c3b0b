"""A card as a table that a person reads and edits.

Nothing in it may change when a spreadsheet program opens and saves it. So text that could pass for a formula, a
number or a date is quoted, and a number with many digits is shown rounded, with its full value as text beside it.
"""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rulec.analysis.boxes import Grid
from rulec.base.files import replacing, write_files
from rulec.language.printer import dumps
from rulec_runtime.cards import band_words, test_words
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Card, Program, Rule, RuleList
from rulec_runtime.reasons import shared_codes
from rulec_runtime.text import format_condition, name_text, number_text, string_text, value_text

CARD, DECIDE, DEFINITION, RECORD, CONTINUED = "(card)", "(decide)", "(definition)", "(record)", "(continued)"
OTHERWISE, AVERAGE, AUTOMATIC = "(otherwise)", "(average)", "auto: "
BASE, UNIT, RISING = "base points", "unit", "more points mean more risk"
SCALE = ("scale: odds", "scale: points at those odds", "scale: points to double the odds")
CUT_OFF = "cut-off: "
CODE = "(of these, the code "

_LONGEST_CELL = 15_000  # Excel holds 32,767 UTF-16 units
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_CONVERTED = re.compile(rf"true|false|auto:.*|{_MONTH}[\d\W]*\d|[a-z]{{1,3}}\W*\d[\d\W]*", re.IGNORECASE)
_WIDTHS = (24, 50, 10, 50, 9, 9, 10, 12)


class Line(NamedTuple):
    """A row of the table. The fields are the columns' names."""

    list: str = ""
    band: str = ""
    points: float | str = ""
    reason: str = ""
    rows: int | str = ""
    rate: float | str = ""
    id: str = ""
    unrounded: str = ""


def card_csv(program: Program) -> str:
    text = io.StringIO()
    rows = ([number_text(cell) if isinstance(cell, float) else cell for cell in line] for line in _lines(program))
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def save_card(program: Program, path: Path) -> None:
    """As a workbook if the name says so, and else as CSV."""
    if path.suffix.lower() == ".xlsx":
        _save_workbook(list(_lines(program)), path)
    elif path.suffix.lower() in (".xls", ".xlsm", ".xlsb", ".ods"):
        raise RulecError(f"cannot write {path}; a table is written as .csv or .xlsx")
    else:
        text = card_csv(program)
        write_files({path: text if text.isascii() else "\ufeff" + text})  # or Excel would not take it for UTF-8


def shown(number: float) -> float:
    """With as many digits as Excel keeps when it saves a CSV file."""
    return float(f"{round(number, 6):.9g}") + 0.0


def shares_for(rate: float, event: int) -> tuple[float, ...]:
    """The probabilities of two classes, of which the one at `event` has this rate."""
    other = round(1 - rate, 6)
    return (other, rate) if event else (rate, other)


def _lines(program: Program) -> Iterator[Line]:
    yield Line(*Line._fields)
    for line in _content(program):
        if len(line.band) <= _LONGEST_CELL:
            yield line
            continue
        yield line._replace(band="")
        step = _LONGEST_CELL // 3  # quoting may double the length
        for start in range(0, len(line.band), step):
            yield Line(CONTINUED, string_text(line.band[start : start + step]))


def _content(program: Program) -> Iterator[Line]:
    if program.card is None:
        raise RulecError("only a points card is written as a table; learn one with --method points")
    yield from _settings(program.card)
    for rule_list in program.lists:
        yield from _bands(program, program.card, rule_list)
    for decision in program.decisions:
        for rule in decision.all_rules:
            line = _rule_line(f"{DECIDE} {name_text(decision.name)}", rule)
            if isinstance(rule.outcome, str | bool):
                outcome = _text(rule.outcome) if isinstance(rule.outcome, str) else value_text(rule.outcome)
                yield line._replace(points=outcome)
            else:
                yield _with_points(line, float(value_text(rule.outcome)))
    statements = [text for text in dumps(program).split("\n") if re.match(r"(?!(card|list|decide)\b)\w", text)]
    yield from (Line(DEFINITION, text) for text in statements if text.startswith(("feature", "target", "let")))
    yield from (Line(RECORD, text) for text in statements if not text.startswith(("feature", "target", "let")))


def _settings(card: Card) -> Iterator[Line]:
    how = "Start from these. In each list, the first band that holds adds its points."
    yield _with_points(Line(CARD, BASE, reason=how), card.base)
    if card.flagged is None:
        yield _with_points(Line(CARD, UNIT, reason="The prediction is the points times this."), card.unit)
        yield from [Line(CARD, RISING)] * card.rising
        return
    flagged = value_text(card.flagged)
    yield _with_points(Line(CARD, f"{CUT_OFF}flag {flagged} {'above' if card.rising else 'below'}"), card.below)
    hints = (f"Against class {flagged}. A band's rate is its smoothed share of that class.", "", "")
    for label, number, hint in zip(SCALE, (card.odds, card.at, card.double), hints, strict=True):
        yield _with_points(Line(CARD, label, reason=hint), number)


def _bands(program: Program, card: Card, rule_list: RuleList) -> Iterator[Line]:
    name = name_text(rule_list.name)
    described = zip(automatic_reasons(program, rule_list), shared_codes(program, rule_list), strict=True)
    for rule, (words, codes) in zip(rule_list.all_rules, described, strict=True):
        assert isinstance(rule.outcome, tuple)
        line = _with_points(_rule_line(name, rule), rule.outcome[0])
        if rule.weight is not None:
            line = line._replace(unrounded=f"{line.unrounded} weight {number_text(rule.weight)}".strip())
        if rule.reason is None and rule_list.rules:
            line = line._replace(reason=words)
        if rule.probabilities and card.flagged is not None:
            event = program.target.classes.index(card.flagged)
            line = line._replace(rate=round(rule.probabilities[event], 4))
            if shares_for(float(line.rate), event) != rule.probabilities:
                line = line._replace(unrounded=f"{line.unrounded} rates {value_text(rule.probabilities)}".strip())
        yield line
        for code, reason in codes:
            yield Line(name, f"{CODE}{number_text(code)})", reason=_text(reason) if reason else "")
    if rule_list.average is not None:
        yield _with_points(Line(name, AVERAGE, reason="Reasons count from here."), rule_list.average)


def automatic_reasons(program: Program, rule_list: RuleList) -> list[str]:
    """Each band in words. In a list on one column, that is what the earlier bands leave to it."""
    rules = rule_list.all_rules
    words = [band_words(rule, rules[:place]) for place, rule in enumerate(rules)]
    tests = [test for rule in rules for test in rule.tests]
    if len({test.feature for test in tests}) == 1:
        name = tests[0].feature
        grid = Grid([program.variables[name]], tests)
        left = grid.axes[name].full
        for place, rule in enumerate(rules):
            cells = (grid.box(rule.tests) or {}).get(name, 0) & left if rule.tests else left
            words[place] = "; or ".join(map(test_words, grid.axes[name].tests(cells))) or "no row"
            left &= ~cells
    visible = ("".join(char if char.isprintable() else " " for char in text[:300]) for text in words)
    return [AUTOMATIC + " ".join(text.split()) for text in visible]


def _rule_line(name: str, rule: Rule) -> Line:
    band = format_condition(rule.tests) or OTHERWISE
    if band.startswith("-"):  # as in -5 < x <= 3, which would be taken for a formula
        first = format_condition(rule.tests[:1])
        band = f"({first}){band.removeprefix(first)}"
    reason = "" if rule.reason is None else _text(rule.reason)
    return Line(name, band, reason=reason, rows="" if rule.rows is None else rule.rows, id=name_text(rule.id))


def _with_points(line: Line, number: float) -> Line:
    is_exact = number_text(shown(number)) == number_text(number)
    return line._replace(points=shown(number), unrounded="" if is_exact else f"points {number_text(number)}")


def _text(text: str) -> str:
    is_safe = text[:1].isalpha() and text.isprintable() and text == text.strip() and not _CONVERTED.fullmatch(text)
    return text if is_safe else string_text(text)


def _save_workbook(lines: list[Line], path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.styles import Alignment, Border, Font, PatternFill, Side
    from openpyxl.utils import get_column_letter

    book = Workbook()
    sheet = book.worksheets[0]
    sheet.title = "card"
    for row, line in enumerate(lines, 1):
        opens_list = row > 1 and line.list not in (lines[row - 2].list, CONTINUED)
        is_record = line.list in (RECORD, CONTINUED)
        for column, (field, value) in enumerate(zip(Line._fields, line, strict=True), 1):
            cell = sheet.cell(row, column, None if value == "" else value)
            if field in ("list", "band", "reason", "id"):
                cell.number_format = "@"  # so that what a person types here stays text too
            elif field == "rate":
                cell.number_format = "0.00%"
            is_aside = is_record or field in ("id", "unrounded") or line.band == AVERAGE
            is_bold = row == 1 or (opens_list and field == "list") or field == "points"
            cell.font = Font(name="Calibri", size=11, bold=is_bold, color="777777" if is_aside else "000000")
            side = "right" if field in ("points", "rows", "rate") else "left"
            cell.alignment = Alignment(side, "top", wrap_text=not is_record and field != "unrounded", indent=1)
            cell.border = Border(top=Side("thin", "999999") if opens_list else None)
            if row == 1:
                cell.fill = PatternFill("solid", "E4E9F0")
    for column, width in enumerate(_WIDTHS, 1):
        sheet.column_dimensions[get_column_letter(column)].width = width
    sheet.freeze_panes = "A2"
    sheet.print_title_rows = "1:1"
    sheet.print_area = f"A1:F{[line.list for line in lines].index(RECORD)}"
    sheet.page_setup.orientation = "landscape"
    sheet.page_setup.fitToHeight = 0
    sheet.sheet_properties.pageSetUpPr.fitToPage = True
    with replacing(path) as scratch:
        book.save(scratch)

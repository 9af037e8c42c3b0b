"""A program as an HTML table, for notebooks; and the table of a card, for terminals too."""

from html import escape
from itertools import islice

from rulec_runtime.cards import bands
from rulec_runtime.elements import Rule, Structure, Sum, Vote, every_rule
from rulec_runtime.text import (
    counted,
    format_condition,
    number_text,
    plain_text,
    share_text,
    value_text,
    without_empty_columns,
)

_ROWS_SHOWN = 200


def html_table(program: Structure) -> str:
    if program.card:
        columns = {name: cells for name, *cells in zip(*card_rows(program), strict=True)}
    else:
        rules = list(islice(every_rule(program), _ROWS_SHOWN))
        columns = {name: [_cells(program, rule)[name] for rule in rules] for name in _cells(program, rules[0])}
    columns = {name: cells for name, cells in columns.items() if any(cells)}
    head = "".join(f'<th style="text-align:left">{escape(name)}</th>' for name in columns)
    body = "".join(
        "<tr>" + "".join(f'<td style="text-align:left">{escape(cell)}</td>' for cell in row) + "</tr>"
        for row in zip(*columns.values(), strict=True)
    )
    caption = escape(card_caption(program) if program.card else _caption(program))
    return f"<table><caption>{caption}</caption><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def card_rows(program: Structure) -> list[list[str]]:
    """A header, the base, and a row for each band. Columns that would be empty are left out."""
    card, classes = program.card, list[object](program.target.classes)
    assert card is not None
    rate = "rate" if card.flagged is None else f"rate of {plain_text(card.flagged)}"
    rows = [["list", "band", "points", "rows", rate, "reason"], ["base", "", str(card.base), "", "", ""]]
    for rule_list in program.lists:
        for rule, band in zip(rule_list.all_rules, bands(rule_list), strict=True):
            name, points = (
                rule_list.name * (rule is rule_list.all_rules[0]),
                f"{band.points:+d}" if band.points else "0",
            )
            size = "" if rule.rows is None else f"{rule.rows:,}"
            share = share_text(rule.probabilities[classes.index(card.flagged)], ".1%") if rule.probabilities else ""
            rows.append([name, format_condition(rule.tests) or "otherwise", points, size, share, rule.reason or ""])
    return without_empty_columns(rows)


def card_caption(program: Structure) -> str:
    card, conditions = program.card, counted(sum(rule.length for rule in program.rules), "condition")
    assert card is not None
    opening = f"A card with {conditions}. Add to the base the points of the first band that matches in each list."
    if card.flagged is None:
        return f"{opening}\nThe prediction is the total times {number_text(card.unit)}."
    odds = f"At {number_text(card.at)} the odds against it are {number_text(card.odds)} to 1"
    label = value_text(card.flagged)
    return f"{opening}\nA total below {card.below} is {label}. {odds}, and {number_text(card.double)} more double them."


def _cells(program: Structure, rule: Rule) -> dict[str, str]:
    cells = {
        "rule": rule.id,
        "if": format_condition(rule.tests) or "otherwise",
        "then": plain_text(rule.outcome),
        "reason": rule.reason or "",
        "rows": "" if rule.rows is None else f"{rule.rows:,}",
    }
    for position, label in enumerate(program.target.classes):
        cells[f"P({plain_text(label)})"] = share_text(rule.probabilities[position], ".3f") if rule.probabilities else ""
    return cells


def _caption(program: Structure) -> str:
    if isinstance(program.combine, Sum):
        how = f"a sum of {counted(len(program.lists), 'list')}"
    else:
        how = "each match votes" if isinstance(program.combine, Vote) else "the first match decides"
    cut = f" The first {_ROWS_SHOWN} are shown." if len(program.rules) + len(program.lists) > _ROWS_SHOWN else ""
    return f"{program.target.name}: {counted(len(program.rules), 'rule')}, {how}.{cut}"

"""A program as an HTML table, for notebooks; and the table of a card, for terminals too."""

from html import escape
from itertools import islice

from rulec_runtime.cards import points_of
from rulec_runtime.elements import Rule, Structure, Sum, Vote, every_rule
from rulec_runtime.formulas import formula_text
from rulec_runtime.reasons import shared_codes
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
_RULE_HEADER = ["rule", "if", "then", "reason", "rows"]


def html_table(program: Structure) -> str:
    lets = [[let.name, formula_text(let.formula)] for let in program.lets]
    terms = [[term.feature, value_text(term.slopes), number_text(term.centre)] for term in program.terms]
    tables = [
        ("Derived values", [["name", "formula"], *lets]),
        (card_caption(program), card_rows(program)) if program.card else (_caption(program), _rule_rows(program)),
        ("Terms", [["value", "coefficient", "from"], *terms]),
        *(
            (f"Decision {decision.name}", [_RULE_HEADER, *map(_rule_cells, decision.all_rules)])
            for decision in program.decisions
        ),
    ]
    return "".join(_html(caption, without_empty_columns(rows)) for caption, rows in tables if rows[1:])


def _html(caption: str, rows: list[list[str]]) -> str:
    def line(tag: str, cells: list[str]) -> str:
        return "<tr>" + "".join(f'<{tag} style="text-align:left">{escape(cell)}</{tag}>' for cell in cells) + "</tr>"

    head = line("th", rows[0])
    body = "".join(line("td", row) for row in rows[1:])
    return f"<table><caption>{escape(caption)}</caption><thead>{head}</thead><tbody>{body}</tbody></table>"


def rate_text(rate: float) -> str:
    """With two digits that count, down to 0.1%."""
    return share_text(rate, ".2%" if 0 < rate < 0.00995 else ".1%")


def card_rows(program: Structure) -> list[list[str]]:
    """A header, the base, and a row for each band: its list, condition, points, rows, rate and reason."""
    card = program.card
    assert card is not None
    classes = list[object](program.target.classes)
    rate = "rate" if card.flagged is None else f"rate of {plain_text(card.flagged)}"
    rows = [["list", "band", "points", "rows", rate, "reason"], ["base", "", number_text(card.base), "", "", ""]]
    for rule_list in program.lists:
        codes = shared_codes(program, rule_list)
        for place, (rule, points) in enumerate(zip(rule_list.all_rules, points_of(rule_list), strict=True)):
            _, band, _, reason, size = _rule_cells(rule)
            share = rate_text(rule.probabilities[classes.index(card.flagged)]) if rule.probabilities else ""
            added = "+" * (points > 0) + number_text(points)
            rows.append(["" if place else rule_list.name, band, added, size, share, reason])
            for code, words in codes[place]:
                rows.append(["", f"of these, the code {number_text(code)}", "", "", "", words or ""])
    return rows


def card_caption(program: Structure) -> str:
    card = program.card
    assert card is not None
    conditions = counted(sum(rule.length for rule in program.rules), "condition")
    opening = f"A card with {conditions}. Add the points of each list's first matching band."
    if card.flagged is None:
        return f"{opening}\nThe prediction is the total{f' times {number_text(card.unit)}' * (card.unit != 1)}."
    side, change = ("above", "halve") if card.rising else ("below", "double")
    return (
        f"{opening}\nA total {side} {number_text(card.below)} is {value_text(card.flagged)}.\n"
        f"At {number_text(card.at)} the odds against it are {number_text(card.odds)} to 1, "
        f"and {number_text(card.double)} more points {change} them."
    )


def _rule_cells(rule: Rule) -> list[str]:
    size = "" if rule.rows is None else f"{rule.rows:,}"
    return [rule.id, format_condition(rule.tests) or "otherwise", plain_text(rule.outcome), rule.reason or "", size]


def _rule_rows(program: Structure) -> list[list[str]]:
    classes = program.target.classes
    rows = [[*_RULE_HEADER, *(f"P({plain_text(label)})" for label in classes)]]
    for rule in islice(every_rule(program), _ROWS_SHOWN):
        shares = [share_text(share, ".3f") for share in rule.probabilities or ()]
        rows.append([*_rule_cells(rule), *(shares or [""] * len(classes))])
    return rows


def _caption(program: Structure) -> str:
    if isinstance(program.combine, Sum):
        how = f"a sum of {counted(len(program.lists), 'list')}"
    else:
        how = "each match votes" if isinstance(program.combine, Vote) else "the first match decides"
    cut = f" The first {_ROWS_SHOWN} are shown." if len(program.rules) + len(program.lists) > _ROWS_SHOWN else ""
    return f"{program.target.name}: {counted(len(program.rules), 'rule')}, {how}.{cut}"

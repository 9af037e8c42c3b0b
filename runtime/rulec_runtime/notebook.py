"""A program as an HTML table, for notebooks."""

from html import escape
from itertools import islice

from rulec_runtime.elements import Rule, Structure, Sum, Vote, every_rule
from rulec_runtime.text import counted, format_condition, plain_text

_ROWS_SHOWN = 200


def html_table(program: Structure) -> str:
    rules = list(islice(every_rule(program), _ROWS_SHOWN))
    columns = {name: [_cells(program, rule)[name] for rule in rules] for name in _cells(program, rules[0])}
    columns = {name: cells for name, cells in columns.items() if any(cells)}
    head = "".join(f'<th style="text-align:left">{escape(name)}</th>' for name in columns)
    body = "".join(
        "<tr>" + "".join(f'<td style="text-align:left">{escape(cell)}</td>' for cell in row) + "</tr>"
        for row in zip(*columns.values(), strict=True)
    )
    caption = escape(_caption(program))
    return f"<table><caption>{caption}</caption><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def _cells(program: Structure, rule: Rule) -> dict[str, str]:
    cells = {
        "rule": rule.id,
        "if": format_condition(rule.tests) or "otherwise",
        "then": plain_text(rule.outcome),
        "reason": rule.reason or "",
        "rows": "" if rule.rows is None else f"{rule.rows:,}",
    }
    for position, label in enumerate(program.target.classes):
        cells[f"P({plain_text(label)})"] = f"{rule.probabilities[position]:.3f}" if rule.probabilities else ""
    return cells


def _caption(program: Structure) -> str:
    if isinstance(program.combine, Sum):
        how = f"a sum of {counted(len(program.lists), 'list')}"
    else:
        how = "each match votes" if isinstance(program.combine, Vote) else "the first match decides"
    cut = f" The first {_ROWS_SHOWN} are shown." if len(program.rules) + len(program.lists) > _ROWS_SHOWN else ""
    return f"{program.target.name}: {counted(len(program.rules), 'rule')}, {how}.{cut}"

"""`rulec grow --terminal`: a tree session as questions and answers."""

import sys
from textwrap import indent

from rulec.api.growing import Study
from rulec.base.text import columns_text, figure_text, loss_text
from rulec.cli.terminal import notice
from rulec.learners.tree.session import Session
from rulec.learners.tree.views import Figures, TreeView
from rulec_runtime.errors import RulecError
from rulec_runtime.text import counted, value_text

_ANSWERS = "a number, show NUMBER, split TEST, leaf, undo, restart, finish or quit"


def converse(study: Study) -> None:
    """Ask until the tree is done or the user quits."""
    if study.session is None:
        study.start(study.settings)
        study.keep()
    session = study.started()
    while True:
        print(_result_text(session.tree) if session.done else _question_text(session), flush=True)
        for note in study.notes:
            notice(note)
        if session.done:
            if not (session.can_undo and sys.stdin.isatty() and _next_line("undo, or Enter to end") == "undo"):
                return
            session.undo()
        elif not _take_answer(session):
            notice("Stopped before the tree was finished.")
            return
        study.keep()


def _take_answer(session: Session) -> bool:
    """Read lines until one changes the tree. False if the user quits."""
    actions = {"leaf": session.make_leaf, "undo": session.undo, "restart": session.restart, "finish": session.finish}
    while (line := _next_line(_ANSWERS)) != "quit":
        if line is None:
            raise RulecError("the input ended before the tree was finished; end it with 'finish' or 'quit'")
        word, _, rest = line.partition(" ")
        try:
            if word == "show":
                print(_tree_text(session.candidates[_position(session, rest)].preview), flush=True)
                continue
            if word == "split":
                session.split(rest)
            elif line in actions:
                actions[line]()
            else:
                session.choose(_position(session, line))
        except RulecError as error:
            notice(f"error: {error}")
        else:
            return True
    return False


def _next_line(answers: str) -> str | None:
    print(f"Answer with {answers}: ", end="", file=sys.stderr, flush=True)
    line = sys.stdin.readline()
    if not (line and sys.stdin.isatty()):  # no Enter was echoed
        notice("")
    return line.strip() if line else None


def _position(session: Session, text: str) -> int:
    numbers = [str(place + 1) for place in range(len(session.candidates))]
    if text.strip() not in numbers:
        raise RulecError(f"{text!r} is no answer; the candidates are numbered 1 to {len(numbers)}")
    return numbers.index(text.strip())


def _question_text(session: Session) -> str:
    offers = [
        f"  {place}: {candidate.split}" + ("  (pruned away again: makes a leaf)" if candidate.collapses else "")
        for place, candidate in enumerate(session.candidates, 1)
    ]
    previews = [(f"finished after {place}", candidate.preview) for place, candidate in enumerate(session.candidates, 1)]
    question = "\n".join([f"How should node {session.node} be split?", *offers])
    parts = [_tree_text(session.tree), question, _figures_text([("so far", session.tree), *previews])]
    return "\n" + "\n\n".join(parts) + "\n"


def _result_text(tree: TreeView) -> str:
    return "\n\n".join(["The finished tree.", _tree_text(tree), _measures_text(tree), _figures_text([("", tree)])])


def _tree_text(tree: TreeView) -> str:
    return f"Rows per class: [{' / '.join(map(value_text, tree.program.target.classes))}]\n{indent(str(tree), '  ')}"


def _figures_text(trees: list[tuple[str, TreeView]]) -> str:
    first = trees[0][1]
    header = ["", "leaves", *_figure_cells(first.training)]
    header += [f"held-out {name}" for name in _figure_cells(first.held_out)]
    rows = [
        [name, str(tree.leaf_count), *_figure_cells(tree.training).values(), *_figure_cells(tree.held_out).values()]
        for name, tree in trees
    ]
    return indent(columns_text([header, *rows]), "  ")


def _figure_cells(figures: Figures | None) -> dict[str, str]:
    if figures is None:
        return {}
    cells = {"accuracy": figure_text(figures.accuracy, ".2%"), "AUC": figure_text(figures.auc)}
    return cells if figures.cost is None else cells | {"cost": loss_text(figures.cost)}


def _measures_text(tree: TreeView) -> str:
    table = tree.measures().set_index("rule_id")
    lines = [f"{counted(len(table), 'leaf', 'leaves')} as rules, measured on the training rows."]
    for name, condition, label in zip(table.index, table.pop("condition"), table.pop("prediction"), strict=True):
        lines.append(f"  {name}: {condition or 'all rows'} -> {value_text(label)}")
    cells = [
        [name, str(rows), str(length), *map(figure_text, rest)] for name, rows, length, *rest in table.itertuples()
    ]
    return "\n".join([*lines, "", indent(columns_text([["", *table.columns], *cells]), "  ")])

"""Growing a tree with an expert. The browser, the terminal and users' own code all drive this one class."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path

import numpy as np

from rulec.base import progress
from rulec.base.files import write_files
from rulec.base.names import class_position, suggestion
from rulec.language.parser import parse
from rulec.language.printer import dumps
from rulec.language.problems import LanguageError
from rulec.learners.task import Task
from rulec.learners.tree.decisions import AUTOMATIC, CHOICE, FINISH, OWN, Decision, Decisions
from rulec.learners.tree.growing import Growth
from rulec.learners.tree.nodes import Node, Tree
from rulec.learners.tree.splitting import Cut, Splitter
from rulec.learners.tree.views import HeldOut, TreeView, view
from rulec.tables.table import Table
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Members, Program, Rule, RuleList, Target, Test
from rulec_runtime.text import counted, format_test, name_text, plain_text, value_text

_FORM = 'a split is one test with one bound or set, such as: age <= 30, colour in {"red"} or age is missing'


@dataclass(frozen=True)
class Candidate:
    """A split on offer, and the whole tree as it ends if this is chosen and the rest is automatic.

    If it `collapses`, pruning takes the split away again, and choosing it makes the node a leaf.
    """

    split: str
    score: float
    preview: TreeView
    collapses: bool


class Session:
    """After each call the tree is grown up to the next question, or to its end.

    `node` is the number of the node in question, or None once the tree is done; `candidates` are the splits on
    offer for it, the best first; and `tree` is the tree so far or, when done, the finished and pruned one.
    """

    node: int | None
    candidates: tuple[Candidate, ...]
    tree: TreeView

    def __init__(self, task: Task, held_out: HeldOut | None, decisions: Decisions) -> None:
        self._settings = settings = decisions.settings.resolved(task.target)
        task = replace(task, max_rules=settings.max_rules, max_conditions=settings.max_conditions)
        self._splitter, self._held_out = Splitter(task, settings.tree), held_out
        self._replay(decisions.steps)

    @property
    def done(self) -> bool:
        return self.node is None

    @property
    def program(self) -> Program:
        """The rules of the finished tree; before it is done, those that `finish` would give."""
        return (self.tree if self.done else self._view(self._growth.finished())).program

    @property
    def decisions(self) -> Decisions:
        """What `save` writes."""
        return Decisions(self._splitter.task.target, self._settings, tuple(self._steps))

    @property
    def can_undo(self) -> bool:
        return any(step.by != AUTOMATIC for step in self._steps)

    def choose(self, index: int) -> None:
        """Take `candidates[index]`."""
        node = self._asked_node()
        if not isinstance(index, Integral) or not 0 <= index < len(self.candidates):
            raise RulecError(f"choose a candidate from 0 to {len(self.candidates) - 1}; got {index!r}")
        self._settle(node, None if self.candidates[index].collapses else self._offered[index], CHOICE)
        self._advance()

    def split(self, test: str) -> None:
        """Split by a test in the rule language or, given just a column's name, by that column's best test.

        The split may go below `min_samples_leaf`, and no overfit mode removes it.
        """
        node, table = self._asked_node(), self._splitter.table
        spellings = {spelling: name for name in table for spelling in (name_text(name), name)}
        if name := spellings.get(test.strip()):
            own = self._best_test_of(node, name)
        else:
            [own] = read_splits([test], table)
            require_known_members(own, table)
        if not self._divides(node, own):
            raise RulecError(f"{format_test(own)} sends all the rows of this node the same way")
        self._settle(node, own, OWN)
        self._advance()

    def make_leaf(self) -> None:
        """Do not split the node in question."""
        self._settle(self._asked_node(), None, CHOICE)
        self._advance()

    def finish(self) -> None:
        """Grow the rest of the tree automatically."""
        with progress.stage("finishing the tree"):
            for place, (node, test) in enumerate(self._growth.automatic_steps()):
                self._record(node, test, AUTOMATIC if place else FINISH)
        self._advance()

    def undo(self) -> None:
        """Go back to before the last `choose`, `split`, `make_leaf` or `finish`."""
        if not self.can_undo:
            raise RulecError("there is no decision to undo")
        last = max(place for place, step in enumerate(self._steps) if step.by != AUTOMATIC)
        self._replay(self._steps[:last])

    def save(self, path: str | Path) -> None:
        """Write the options and the decisions so far, but no rows, to a JSON file."""
        write_files({Path(path): self.decisions.text()})

    def _asked_node(self) -> int:
        if self.node is None:
            raise RulecError("the tree is finished; undo a decision to change it")
        return self.node

    def _replay(self, steps: Sequence[Decision]) -> None:
        texts = [step.split for step in steps if step.split is not None]
        tests = dict(zip(texts, read_splits(texts, self._splitter.table), strict=True)) if texts else {}
        self._growth, self._steps = Growth.start(self._splitter), list[Decision]()
        for step in steps:
            test = None if step.split is None else tests[step.split]
            if step.node in self._growth.waiting and (test is None or self._divides(step.node, test)):
                self._settle(step.node, test, step.by)
        if [step.rows for step in self._steps] != [step.rows for step in steps]:
            lost = len(steps) - len(self._steps)
            detail = f"; {counted(lost, 'step')} did not apply to these" if lost else ""
            warnings.warn(f"the decisions were made on other rows{detail}", RulecWarning, stacklevel=2)
        self._advance()

    def _advance(self) -> None:
        """Settle the nodes that need no expert, and prepare the next question."""
        growth, asking = self._growth, self._settings.asking
        per_column = asking.top_splits if asking.offer == "overall" else 1
        while growth.waiting:
            node = growth.next_node()
            cuts = growth.cuts(node, asking.top_splits, per_column, within_cp=True)
            best = growth.test(node, cuts[0]) if cuts else None
            if best and len(cuts) > 1 and self._is_ambiguous(node, best):
                self._offer(node, cuts)
                if not all(candidate.collapses for candidate in self.candidates):
                    self.node, self.tree = node, self._view(growth.tree)
                    return
                best = None
            self._settle(node, best, AUTOMATIC)
        self.node, self.candidates, self.tree = None, (), self._view(growth.finished())

    def _is_ambiguous(self, node: int, best: Test) -> bool:
        asking, splitter = self._settings.asking, self._splitter
        if asking.ask == "close":
            return min(map(_gap, self._growth.children(node, best))) <= asking.ask_gap + 1e-12
        shares = self._growth.tree.nodes[node].counts / np.maximum(splitter.root.counts, 1)
        watched = {class_position(splitter.task.target, label): share for label, share in asking.ask_classes.items()}
        return asking.ask == "always" or any(shares[own] > share for own, share in watched.items())

    def _offer(self, node: int, cuts: Sequence[Cut]) -> None:
        self._offered = [self._growth.test(node, cut) for cut in cuts]
        candidates: list[Candidate] = []
        for cut, test in zip(cuts, self._offered, strict=True):
            with progress.stage(f"previewing split {len(candidates) + 1} of node {node}"):
                trial = self._growth.copy()
                trial.settle(node, test)
                tree = trial.finished()
                candidates.append(Candidate(format_test(test), cut.score, self._view(tree), tree.is_leaf(node)))
        self.candidates = tuple(candidates)

    def _best_test_of(self, node: int, name: str) -> Test:
        table = self._splitter.table
        for cut in self._growth.cuts(node, top=len(table.features)):
            if cut.feature == table.position[name]:
                return self._growth.test(node, cut)
        raise RulecError(f"the criterion finds no split of {name!r} in this node; write out a test to force one")

    def _divides(self, node: int, test: Test) -> bool:
        return all(child.counts.any() for child in self._growth.children(node, test))

    def _settle(self, node: int, test: Test | None, by: str) -> None:
        self._growth.settle(node, test, pinned=by == OWN)
        self._record(node, test, by)

    def _record(self, node: int, test: Test | None, by: str) -> None:
        rows = int(self._growth.tree.nodes[node].counts.sum())
        self._steps.append(Decision(node, rows, format_test(test) if test else None, by))

    def _view(self, tree: Tree) -> TreeView:
        return view(tree, self._splitter, self._held_out)


def _gap(node: Node) -> float:
    second, first = np.sort(node.weights)[-2:]
    return float((first - second) / node.weights.sum())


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

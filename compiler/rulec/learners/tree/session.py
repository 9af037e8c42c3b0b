"""Growing a tree with an expert. The browser, the terminal and users' own code all drive this one class."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from rulec.base import progress
from rulec.base.files import write_files
from rulec.base.names import class_position
from rulec.learners.task import Task
from rulec.learners.tree.decisions import AUTOMATIC, CHOICE, FINISH, OWN, Checkpoint, Decision, Decisions, Settings
from rulec.learners.tree.growing import Growth
from rulec.learners.tree.nodes import Node, Tree, depth, is_within
from rulec.learners.tree.split_text import readable_splits, typed_split
from rulec.learners.tree.splitting import Cut, Splitter
from rulec.learners.tree.views import HeldOut, TreeView, view
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Members, Program, Test
from rulec_runtime.text import counted, format_test

_CHECKPOINTS = 20
_STEPS_NAMED = 8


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
    `notes` says which decisions the last call could not keep.
    """

    node: int | None
    candidates: tuple[Candidate, ...]
    tree: TreeView
    notes: tuple[str, ...]

    def __init__(self, task: Task, held_out: HeldOut | None, decisions: Decisions) -> None:
        self._task = task
        self._held_out = held_out
        self._opened = decisions
        self._earlier = list(decisions.earlier)
        self._adopt(decisions.settings)
        lost = self._replay(decisions.steps)
        is_same = [step.rows for step in self._steps] == [step.rows for step in decisions.steps]
        self._advance()
        if not is_same:
            self._warn("The decisions were made on other rows or columns." + _lost_words(lost, "to these"))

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
        return replace(self._opened, settings=self._settings, steps=tuple(self._steps), earlier=tuple(self._earlier))

    @property
    def can_undo(self) -> bool:
        return bool(self._earlier or self._decided())

    @property
    def can_restart(self) -> bool:
        return bool(self._decided())

    @property
    def too_deep(self) -> tuple[int, ...]:
        """The leaves of `tree` that hold several classes, and are not asked about as they lie at the greatest depth."""
        mixed = (node for node in self.tree.nodes if node.is_leaf and max(node.counts) < sum(node.counts))
        return tuple(node.number for node in mixed if node.depth >= self._splitter.max_depth)

    def choose(self, index: int) -> None:
        """Take `candidates[index]`. No overfit mode removes it later."""
        node = self._asked_node()
        if not isinstance(index, Integral) or not 0 <= index < len(self.candidates):
            raise RulecError(f"choose a candidate from 0 to {len(self.candidates) - 1}; got {index!r}")
        self._settle(node, None if self.candidates[index].collapses else self._offered[index], CHOICE)
        self._advance()

    def split(self, test: str) -> None:
        """Split by a test in the rule language or, given just a column's name, by that column's best test.

        The split may go below `min_samples_leaf`, and no overfit mode removes it.
        """
        node = self._asked_node()
        typed = typed_split(test, self._splitter.task)
        split = self._best_test_of(node, typed) if isinstance(typed, str) else typed
        if not self._divides(node, split):
            raise RulecError(
                f"{format_test(split)} sends all the rows of this node the same way; "
                f"type another test, or just {split.feature} for that column's best one"
            )
        self._settle(node, split, OWN)
        self._advance()

    def make_leaf(self) -> None:
        """Do not split the node in question."""
        self._settle(self._asked_node(), None, CHOICE)
        self._advance()

    def finish(self) -> None:
        """Grow the rest of the tree automatically."""
        self._finish()
        self._advance()

    def change(self, **options: Any) -> None:
        """Change some options, and keep every decision that still applies. The rest of the tree is grown anew.

        What `finish` decided is asked about after all if the questions are changed, or if it lay too deep before.
        """
        before = self._settings
        settings = Settings.named(before.by_name() | options).resolved(self._task.target)
        if settings == before:
            return
        steps = self._steps
        asks_anew = settings.questions.when != before.questions.when
        tree_changes = replace(settings, questions=before.questions) != before
        finished_depth = 0 if asks_anew else self._finished_depth()
        kept = _of_expert(steps) if tree_changes or asks_anew else steps
        try:
            self._adopt(settings)
            lost = self._replay(kept, within_leaf_size=tree_changes)
            unasked = [step for step in self._steps if asks_anew and step.by in (AUTOMATIC, FINISH)]
            if tree_changes:
                self._finish(finished_depth)
            self._advance()
        except RulecError:
            self._restore(before, steps)
            raise
        self._remember(before, steps)
        if unasked and settings.questions.ask == "always":
            self.notes += (
                f"Your decisions rest on {counted(len(unasked), 'automatic split')}: {_named(unasked)}. "
                "To be asked there too, start again.",
            )
        if words := _lost_words([step for step in lost if step.by in (CHOICE, OWN)], "under these settings"):
            self._warn(f"The settings were changed.{words} Undo brings everything back.")

    def restart(self) -> None:
        """Drop all decisions, and keep the options."""
        steps = self._steps
        self._restore(self._settings, ())
        if self._steps != steps:
            self._remember(self._settings, steps)

    def undo(self) -> None:
        """Go back to before the last `choose`, `split`, `make_leaf`, `finish`, `change` or `restart`."""
        decided = self._decided()
        if self._earlier and len(decided) <= self._earlier[-1].kept:
            checkpoint = self._earlier.pop()
            self._restore(checkpoint.settings, checkpoint.steps)
        elif decided:
            self._restore(self._settings, self._steps[: decided[-1]])
        else:
            raise RulecError("there is no decision to undo")

    def save(self, path: str | Path) -> None:
        """Write the options and the decisions so far, but no rows, to a JSON file."""
        write_files({Path(path): self.decisions.text()})

    def _asked_node(self) -> int:
        if self.node is None:
            raise RulecError("the tree is finished; undo a decision to change it")
        return self.node

    def _decided(self) -> list[int]:
        """The places of the steps that the expert made."""
        return [place for place, step in enumerate(self._steps) if step.by != AUTOMATIC]

    def _adopt(self, settings: Settings) -> None:
        self._settings = settings = settings.resolved(self._task.target)
        task = replace(self._task, max_rules=settings.max_rules, max_conditions=settings.max_conditions)
        self._splitter = Splitter(task, settings.tree, self._opened.is_older)

    def _restore(self, settings: Settings, steps: Sequence[Decision]) -> None:
        if settings != self._settings:
            self._adopt(settings)
        self._replay(steps)
        self._advance()

    def _remember(self, settings: Settings, steps: Sequence[Decision]) -> None:
        self._earlier = [*self._earlier, Checkpoint(settings, tuple(steps), len(self._decided()))][-_CHECKPOINTS:]

    def _warn(self, note: str) -> None:
        self.notes = (note, *self.notes)
        warnings.warn(note, RulecWarning, stacklevel=3)

    def _replay(self, steps: Sequence[Decision], within_leaf_size: bool = False) -> list[Decision]:
        """Grow from the root by these steps. Returns those that do not apply."""
        splitter = self._splitter
        tests = readable_splits([step.split for step in steps if step.split is not None], splitter.table)
        self._growth = Growth.start(splitter)
        self._steps: list[Decision] = []
        lost = []
        for step in steps:
            test = None if step.split is None else tests.get(step.split)
            least = splitter.min_size if within_leaf_size and step.by != OWN else 1
            is_open = step.node in self._growth.waiting
            if is_open and (step.split is None or (test and self._divides(step.node, test, least))):
                self._growth.settle(step.node, test, step.pinned)
                self._record(step.node, test, step.by, step.pinned)
            else:
                lost.append(step)
        return lost

    def _finished_depth(self) -> float:
        """The depth above which the expert has left every open node to `finish`."""
        places = [place for place, step in enumerate(self._steps) if step.by == FINISH]
        if not places:
            return 0
        asked_since = [step.node for step in self._steps[places[-1] :] if step.by in (CHOICE, OWN)]
        return min([self._splitter.max_depth, *map(depth, [*asked_since, *self._growth.waiting])])

    def _finish(self, above: float = math.inf) -> None:
        with progress.stage("finishing the tree"):
            for place, (node, test) in enumerate(self._growth.automatic_steps(above)):
                self._record(node, test, AUTOMATIC if place else FINISH)

    def _advance(self) -> None:
        """Settle the nodes that need no expert, and prepare the next question.

        This never changes the tree that `finish` would give, as that is what the last preview showed.
        """
        growth = self._growth
        self.notes = ()
        while growth.waiting:
            node = growth.next_node()
            automatic = growth.automatic_test(node)
            if self._offer(node, automatic):
                if not all(candidate.collapses for candidate in self.candidates):
                    self.node = node
                    self.tree = view(growth.tree, self._splitter, self._held_out, growth.waiting)
                    return
                if self.candidates[0].preview.nodes == self._view(growth.finished()).nodes:
                    automatic = None  # a leaf spares the questions below a split that will not stay
            self._settle(node, automatic, AUTOMATIC)
        tree = growth.finished()
        self.node = None
        self.candidates = ()
        self.tree = self._view(tree)
        chosen = [step for step in self._steps if step.by in (CHOICE, OWN) and step.split]
        if gone := [step for step in chosen if tree.is_leaf(step.node)]:
            cause = "Pruning" if self._settings.max_rules is None else "The limit on rules"
            self.notes = (f"{cause} took {len(gone)} of your splits out of the finished tree: {_named(gone)}.",)

    def _offer(self, node: int, automatic: Test | None) -> bool:
        """Prepare the candidates, if the node is one to ask about."""
        questions = self._settings.questions
        per_column = questions.top_splits if questions.offer == "overall" else 1
        cuts = self._growth.cuts(node, None, per_column, within_cp=True)
        if len(cuts) < 2 or not self._is_ambiguous(node, self._growth.test(node, cuts[0])):
            return False
        offered = self._takeable_first(node, cuts, per_column)
        candidates = [self._candidate(node, cut) for cut in offered]
        if automatic and cuts[0] not in offered and all(candidate.collapses for candidate in candidates):
            offered = [cuts[0], *offered[:-1]]  # a sliver or a long list, but it may be the one split that stays
            candidates = [self._candidate(node, cuts[0]), *candidates[:-1]]
        self._offered = [self._growth.test(node, cut) for cut in offered]
        self.candidates = tuple(candidates)
        return True

    def _candidate(self, node: int, cut: Cut) -> Candidate:
        test = self._growth.test(node, cut)
        with progress.stage(f"previewing a split of node {node}"):
            tree = self._growth.after(node, test).finished()
            if collapses := tree.is_leaf(node):
                tree = self._growth.after(node, None).finished()
            return Candidate(format_test(test), cut.score, self._view(tree), collapses)

    def _takeable_first(self, node: int, cuts: Sequence[Cut], per_column: int) -> list[Cut]:
        """A criterion favours slivers and long lists of categories. They are offered only for want of others."""
        questions = self._settings.questions
        growth = self._growth
        ample = growth.cuts(node, None, per_column, within_cp=True, min_share=questions.min_offer_share)
        short: dict[object, Cut] = {}
        long: dict[object, Cut] = {}
        for cut in (*ample, *cuts):
            test = growth.test(node, cut)
            key = cut.feature if per_column == 1 else cut
            is_long = isinstance(test, Members) and len(test.members) > (questions.max_offer_categories or np.inf)
            (long if is_long else short).setdefault(key, cut)
            if len(short) == questions.top_splits:
                break
        return [*short.values(), *(cut for key, cut in long.items() if key not in short)][: questions.top_splits]

    def _is_ambiguous(self, node: int, best: Test) -> bool:
        questions = self._settings.questions
        splitter = self._splitter
        if questions.ask == "close":
            return min(map(_gap, self._growth.children(node, best))) <= questions.ask_gap + 1e-12
        shares = self._growth.tree.nodes[node].counts / np.maximum(splitter.root.counts, 1)
        watched = {class_position(splitter.task.target, label): share for label, share in questions.ask_classes.items()}
        return questions.ask == "always" or any(shares[label] > share for label, share in watched.items())

    def _best_test_of(self, node: int, name: str) -> Test:
        table = self._splitter.table
        for cut in self._growth.cuts(node, top=None):
            if cut.feature == table.position[name]:
                return self._growth.test(node, cut)
        raise RulecError(f"the criterion finds no split of {name!r} in this node; write out a test to force one")

    def _divides(self, node: int, test: Test, least: float = 1) -> bool:
        return all(self._splitter.size(child) >= least for child in self._growth.children(node, test))

    def _settle(self, node: int, test: Test | None, by: str) -> None:
        pinned = test is not None and by != AUTOMATIC
        self._growth.settle(node, test, pinned)
        self._record(node, test, by, pinned)

    def _record(self, node: int, test: Test | None, by: str, pinned: bool = False) -> None:
        rows = int(self._growth.tree.nodes[node].counts.sum())
        self._steps.append(Decision(node, rows, format_test(test) if test else None, by, pinned))

    def _view(self, tree: Tree) -> TreeView:
        return view(tree, self._splitter, self._held_out)


def _gap(node: Node) -> float:
    second, first = np.sort(node.weights)[-2:]
    return float((first - second) / node.weights.sum())


def _of_expert(steps: Sequence[Decision]) -> list[Decision]:
    """The expert's decisions, and the automatic splits above them, without which they would be about other rows."""
    decided = [step.node for step in steps if step.by in (CHOICE, OWN)]
    return [step for step in steps if any(is_within(node, step.node) for node in decided)]


def _lost_words(lost: Sequence[Decision], where: str) -> str:
    return f" {counted(len(lost), 'step')} did not apply {where}: {_named(lost)}." if lost else ""


def _named(steps: Sequence[Decision]) -> str:
    names = [f"{step.split or 'a leaf'} at node {step.node}" for step in steps[:_STEPS_NAMED]]
    return "; ".join(names) + (f"; and {len(steps) - _STEPS_NAMED:,} more" if steps[_STEPS_NAMED:] else "")

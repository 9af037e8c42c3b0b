"""Learning on one part, and joining what all the parts learned."""

from collections.abc import Sequence
from typing import Any

from rulec.learners.merge.claims import Claim, Claims, Space, claims_of, expand
from rulec.learners.merge.counting import Part, Rows, count_decided, count_missing
from rulec.learners.merge.listing import Limits, shortlist
from rulec.learners.merge.options import MergeOptions
from rulec.learners.merge.rounds import merge_all
from rulec.learners.merge.runners import Pending, Runner, summed
from rulec.learners.merge.satisfactory import keep_satisfactory
from rulec.learners.merge.tidying import without_unseen_missing
from rulec.learners.registry import Method, find_method
from rulec.learners.task import Learned, Task
from rulec.learners.tree.method import grow
from rulec.learners.tree.rules import leaf_rules
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Target, Test


def part_learner(options: MergeOptions) -> tuple[Method, Any]:
    """The method for each part, and its checked options."""
    if options.part_method == "merge":
        raise RulecError("part_method cannot be merge itself; choose the method that learns on each part")
    method = find_method(options.part_method)
    as_c45 = {
        "criterion": "c45",
        "max_depth": None,
        "min_samples_leaf": 2,
        "overfit": "prune" if options.pruning else "none",
    }
    return method, method.configure({**(as_c45 if method.name == "tree" else {}), **options.part_options})


def learn_part(task: Task, options: MergeOptions) -> Claims:
    """The part's rules as disjoint boxes. A box without a row of the part is left for other parts to claim."""
    part, (method, settings) = Part(task.table, task.goal), part_learner(options)
    if (task.goal.values == task.goal.values[0]).all():
        rules = _of_leaves([((), task.goal.values[0])], task)
    elif method.name == "tree":
        rules = _of_leaves([(leaf.tests, leaf.outcome) for leaf in leaf_rules(grow(task, settings), task)], task)
    else:
        rules = _of_list(method.learn(task, settings), part)
    return without_unseen_missing(rules, count_missing(part))


def _of_leaves(leaves: Sequence[tuple[tuple[Test, ...], int]], task: Task) -> Claims:
    space = Space(task.table.features, (test for tests, _ in leaves for test in tests))
    return Claims(space, tuple(Claim(int(label), space.box(tests) or {}) for tests, label in leaves))


def _of_list(learned: Learned, part: Part) -> Claims:
    if learned.files:
        raise RulecError(f"every part would write {next(iter(learned.files))}; leave that option out when merging")
    if learned.program.combine is not None:
        raise RulecError("the method for each part gives a vote, but only first-match lists can be merged")
    ordered = claims_of(learned.program.lists[0].all_rules, part.table.features, part.goal.target)
    rows = Rows(part, ordered.space)
    pieces = expand(ordered, wanted=lambda box: bool(rows.in_box(box).any()))
    return pieces.holding(Claim(claim.label, claim.box) for claim in pieces.claims)


def joined(
    runner: Runner,
    sets: Sequence[Pending],
    parts: Sequence[Pending],
    options: MergeOptions,
    target: Target,
    limits: Limits,
) -> Pending:
    """One program, as yet without statistics, from each part's rules."""
    if options.combine == "satisfactory":
        return keep_satisfactory(runner, sets, parts, options, target, limits)
    rules = merge_all(runner, sets, parts, options)
    return runner.submit(shortlist, rules, summed(runner, count_decided, parts, rules), target, limits)

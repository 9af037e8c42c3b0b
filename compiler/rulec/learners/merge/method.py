"""`--method merge`: Hall, Chawla and Bowyer's trees, learned on parts of a table and merged."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rulec.base import progress
from rulec.learners.assembly import annotated
from rulec.learners.merge.counting import Part
from rulec.learners.merge.listing import Limits
from rulec.learners.merge.options import MergeOptions
from rulec.learners.merge.parts import joined, learn_part, part_learner
from rulec.learners.merge.runners import InProcess
from rulec.learners.task import Learned, Task
from rulec_runtime.errors import RulecError
from rulec_runtime.text import counted


def learn(task: Task, options: MergeOptions) -> Learned:
    part_learner(options)
    if options.partitions > task.table.row_count:
        raise RulecError(f"{counted(task.table.row_count, 'row')} cannot make {options.partitions:,} partitions")
    sets, parts = [], []
    for number, rows in enumerate(_dealt(task, options.partitions), 1):
        with progress.stage(f"part {number} of {options.partitions}"):
            part = replace(task.take(rows), max_rules=None)  # the limit is on the merged list
            sets.append(learn_part(part, options))
            parts.append(Part(part.table, part.goal))
    with progress.stage("merging"):
        program = joined(InProcess(), sets, parts, options, task.target, Limits(task.max_rules, task.max_conditions))
    return Learned(annotated(program, task), task.model)


def _dealt(task: Task, count: int) -> list[NDArray[np.intp]]:
    """The shuffled rows of each class are dealt out in turn, so that all parts have the same mix of classes."""
    shuffled = np.random.default_rng(task.seed).permutation(task.table.row_count)
    order = shuffled[np.argsort(task.goal.values[shuffled], kind="stable")]
    return [np.sort(order[start::count]) for start in range(count)]

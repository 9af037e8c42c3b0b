"""Which classes the rules explain, and which is left to the default."""

from dataclasses import dataclass

import numpy as np

from rulec.base.names import class_position
from rulec.learners.task import Task
from rulec.learners.te2rules.options import Te2RulesOptions
from rulec_runtime.errors import RulecError
from rulec_runtime.text import counted, value_text


@dataclass(frozen=True)
class Aim:
    """Positions in the target's classes. With all classes, the default's is among those explained."""

    explained: tuple[int, ...]
    default: int


def choose_aim(task: Task, options: Te2RulesOptions) -> Aim:
    sizes = np.bincount(task.goal.values, minlength=len(task.target.classes))
    present = np.flatnonzero(sizes)
    by_size = present[np.argsort(-sizes[present], kind="stable")].tolist()
    asked = None if options.positive_class is None else class_position(task.target, options.positive_class)

    source = "the model predicts" if task.imitates else "the target holds"
    rows = counted(task.table.row_count, "row")
    if asked is not None and not sizes[asked]:
        label = value_text(task.target.classes[asked])
        raise RulecError(f"{source} no positives: none of the {rows} is {label}; give rows of that class")
    if len(present) == 1:
        label, lacking = value_text(task.target.classes[present[0]]), "positives" if asked is None else "negatives"
        raise RulecError(f"{source} no {lacking}: each of the {rows} is {label}; give rows of more than one class")

    if options.all_classes:
        return Aim(tuple(present.tolist()), by_size[0])
    positive = by_size[-1] if asked is None else asked
    return Aim((positive,), next(other for other in by_size if other != positive))

"""Blanks and new categories, within what the user asks of the list."""

from rulec.learners.blanks import reworded_list
from rulec.learners.cases import Cases
from rulec.learners.refine.specification import Specification
from rulec.learners.task import Task
from rulec_runtime.ir import Program


def with_blanks_placed(program: Program, task: Task, cases: Cases, spec: Specification) -> Program:
    directions = {task.table.features[at].name: sign for at, sign in spec.constraints.directions.items()}
    given = (*spec.given.pins, *spec.given.old)
    return reworded_list(program, task, cases, spec.constraints.positive or 0, directions, given)

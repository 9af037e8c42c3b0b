"""`--method te2rules`."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from rulec.coverage.to_tests import to_tests
from rulec.evaluation.fidelity import fidelity_text, measure_fidelity
from rulec.language.printer import dumps
from rulec.learners.assembly import first_match_program
from rulec.learners.blanks import place_blanks
from rulec.learners.task import Learned, Task
from rulec.learners.te2rules.mining import Aim, mine
from rulec.learners.te2rules.options import Te2RulesOptions
from rulec.learners.te2rules.pool import pool_program
from rulec.tables.labels import Labels
from rulec.tables.table import Table
from rulec_runtime.ir import Program
from rulec_runtime.text import value_text


def learn(task: Task, options: Te2RulesOptions) -> Learned:
    mined = mine(task, options, keep_pool=options.save_pool is not None)
    tests = to_tests(mined.chosen.conditions, task.table.features, task.table.levels)
    program = first_match_program(task, tests, [*mined.chosen.outcomes, mined.aim.default])
    program = replace(place_blanks(program, task), notes=mined.notes)
    files = {} if options.save_pool is None else {Path(options.save_pool): dumps(pool_program(task, mined))}
    return Learned(program, task.ensemble, files, partial(_describe, task, mined.aim, program), place_blanks)


def _describe(task: Task, aim: Aim, program: Program, held_out: Table | None) -> str:
    explained = [task.target.classes[position] for position in aim.explained]
    model = task.model or task.ensemble
    tables = {"mining": task.table} | ({} if held_out is None else {"held-out": held_out})
    measured = {
        name: measure_fidelity(program, table, Labels(task.target, model.predict(table)), explained)
        for name, table in tables.items()
    }
    positives = ", ".join(value_text(task.target.classes[c]) for c in aim.explained if c != aim.default)
    return fidelity_text(f"the {model.name} (positive: {positives})", measured)

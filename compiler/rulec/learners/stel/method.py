"""`--method stel`: inTrees' main path."""

import numpy as np

from rulec.base import progress
from rulec.coverage.paths import walk
from rulec.coverage.readable import readable
from rulec.coverage.to_tests import to_tests
from rulec.learners.assembly import first_match_program
from rulec.learners.stel.measuring import Meter
from rulec.learners.stel.options import StelOptions
from rulec.learners.stel.ordering import order_within_limit
from rulec.learners.stel.pruning import prune
from rulec.learners.task import Learned, Task


def learn(task: Task, options: StelOptions) -> Learned:
    ensemble, table = task.ensemble, task.table
    with progress.stage("extracting conditions"):
        nodes = walk(ensemble, min(options.max_depth, task.max_conditions or options.max_depth), options.max_trees)
        ends = np.flatnonzero(nodes.is_end)
        if len(ends) > options.max_candidates:
            ends = np.sort(np.random.default_rng(task.seed).choice(ends, options.max_candidates, replace=False))
        conditions = readable(nodes.conditions(ends), table)
        conditions = conditions.take(conditions.first_of_each())
    with progress.stage(f"pruning {len(conditions):,} conditions"):
        meter = Meter(conditions.terms, table, task.goal)
        conditions = conditions.take(meter.measure(conditions.ids).rows > 0)
        # An absolute decay would depend on the unit of a regression's target.
        conditions = prune(conditions, meter, options.max_decay, relative=not task.target.classes)
        conditions = conditions.take(conditions.first_of_each())
    with progress.stage("ordering rules"):
        chosen, outcomes = order_within_limit(conditions, meter, options.min_frequency, task.max_rules)
    tests = to_tests(conditions.take(chosen), table.features, table.levels)
    return Learned(first_match_program(task, tests, outcomes.tolist()), ensemble)

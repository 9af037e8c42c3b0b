"""`--method stel`: inTrees' stages, one after another."""

from dataclasses import replace

from rulec.base import progress
from rulec.evaluation.levels import as_levels, equal_frequency_cuts, with_cuts
from rulec.evaluation.measures import Meter, measured
from rulec.evaluation.rule_sets import RuleSet
from rulec.evaluation.splits import held_out_rows
from rulec.learners.blanks import place_blanks
from rulec.learners.stel.extracting import path_conditions
from rulec.learners.stel.options import StelOptions
from rulec.learners.stel.ordering import ordered_list
from rulec.learners.stel.pruning import pruned
from rulec.learners.stel.selecting import selected
from rulec.learners.task import Learned, Task
from rulec_runtime.ir import Program

_VALIDATION_SHARE = 1 / 3


def learn(task: Task, options: StelOptions) -> Learned:
    cuts = equal_frequency_cuts(task.goal, options.discretize) if options.discretize else ()
    held = held_out_rows(task.goal, _VALIDATION_SHARE, task.seed) if options.prune_on == "validation" else None
    # The validation rows must be new to the trees. Thresholds are still fitted to all the rows.
    ensemble = (task if held is None else task.take(~held)).ensemble
    with progress.stage("extracting conditions"):
        conditions = path_conditions(replace(task, model=ensemble), options)
    if cuts:
        task = replace(task, goal=as_levels(task.goal, cuts))
    validation = task.take(held) if held is not None and held.any() else None
    program = _summarised(conditions, task, validation, options)
    if cuts:
        return Learned(with_cuts(program, cuts), ensemble)
    return Learned(place_blanks(program, task), ensemble, place_blanks=place_blanks)


def _summarised(rules: RuleSet, task: Task, validation: Task | None, options: StelOptions) -> Program:
    terms = rules.conditions.terms
    with progress.stage(f"pruning {len(rules):,} conditions"):
        meter = Meter(terms, task.table, task.goal)
        if options.prune_on == "none":
            rules = measured(rules, meter)
        else:
            judge = Meter(terms, validation.table, validation.goal) if validation else None
            rules = pruned(rules, meter, options, judge)
    if options.select:
        with progress.stage(f"selecting among {len(rules):,} rules"):
            rules = selected(rules, meter, options, task.seed)
    with progress.stage("ordering rules"):
        return ordered_list(rules, meter, task, options.min_frequency)

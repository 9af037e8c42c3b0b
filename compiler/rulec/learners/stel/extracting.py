"""Conditions and rules from the paths of an ensemble's trees (algorithms 1 and 2)."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.coverage.paths import walk
from rulec.coverage.readable import readable
from rulec.ensembles.ensemble import LEAF, Ensemble
from rulec.evaluation.measures import Meter
from rulec.evaluation.rule_sets import RuleSet, merged
from rulec.learners.stel.codes import codes_apart
from rulec.learners.stel.options import Extraction
from rulec.learners.task import Task
from rulec.tables.labels import Labels
from rulec_runtime.ir import Link


def path_conditions(task: Task, options: Extraction) -> RuleSet:
    """One condition per leaf, or per node at the depth limit."""
    return merged(_paths(task, options)[0])


def extract_conditions(task: Task, options: Extraction) -> RuleSet:
    """As a stage of its own, on a table whose special codes are among its numbers."""
    return _for_raw_table(path_conditions(task, options), task)


def extract_rules(task: Task, options: Extraction) -> RuleSet:
    """Conditions with what their leaves predict.

    A path that is cut short, and a leaf of a boosted tree, predict nothing on their own. They take what the
    whole ensemble predicts on the rows that they cover.
    """
    ensemble = task.ensemble
    rules, nodes = _paths(task, options)
    meter = Meter(rules.conditions.terms, task.table, Labels(task.target, ensemble.predict(task.table)))
    measured = meter.measure(rules.conditions.ids)
    predicts, of_leaf = leaf_predictions(ensemble, nodes)
    outcomes = np.where(predicts, of_leaf, measured.outcome)
    return _for_raw_table(merged(replace(rules, outcomes=outcomes)[predicts | (measured.rows > 0)]), task)


def _for_raw_table(rules: RuleSet, task: Task) -> RuleSet:
    """The conditions of the user's trees take codes as those trees do."""
    return rules if task.trees else codes_apart(rules, task.table)


def leaf_predictions(ensemble: Ensemble, nodes: NDArray[np.int32]) -> tuple[NDArray[np.bool_], NDArray[Any]]:
    """Which of the nodes are leaves of an averaging forest, and the class or number that each then predicts."""
    total, values = ensemble.total, ensemble.nodes.value[nodes]
    averages = total.divisor == len(ensemble.roots) and total.link is Link.IDENTITY and total.scale == 1
    unshifted = not any(total.start) and not any(total.bias) and total.cutoff is None
    predicts = (ensemble.nodes.left[nodes] == LEAF) & (averages and unshifted and values.shape[1] == len(total.start))
    return predicts, values.argmax(axis=1) if ensemble.target.classes else values[:, 0]


def _paths(task: Task, options: Extraction) -> tuple[RuleSet, NDArray[np.int32]]:
    """The conditions, repeats included, and the node at which each ends."""
    depth = min(filter(None, [options.max_depth, task.max_conditions]), default=None)
    nodes = walk(task.ensemble, depth, options.max_trees)
    ends, most = np.flatnonzero(nodes.is_end), options.max_candidates
    if most is not None and len(ends) > most:
        ends = np.sort(np.random.default_rng(task.seed).choice(ends, most, replace=False))
    conditions = readable(nodes.conditions(ends), task.table)
    counts = np.ones(len(ends), np.int64)
    return RuleSet(task.table.features, task.table.levels, conditions, counts, task.target), nodes.node[ends]

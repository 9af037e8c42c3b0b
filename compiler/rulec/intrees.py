"""The stages of inTrees (Deng), one function each.

A stage takes `rules` as a `RuleSet`, as a data frame like the one that `RuleSet.to_frame` gives, or as a
`Program`. `X` and `y` are the rows that it measures them on; to describe a model and not the data, pass the
model's predictions as `y`.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from rulec.analysis.staleness import with_measured
from rulec.base.options import require_count
from rulec.evaluation import rule_sets
from rulec.evaluation.levels import as_levels, equal_frequency_cuts, with_cuts
from rulec.evaluation.measures import Meter, measured, meter_for, with_medians
from rulec.evaluation.rule_sets import RuleSet, as_rule_set, merged, ranked, tests_of
from rulec.language.limits import MAX_LIST_RULES
from rulec.learners.assembly import finished, vote_program
from rulec.learners.preparing import RawColumns, prepare_task, whole_seed
from rulec.learners.stel import extracting, interactions
from rulec.learners.stel.codes import with_codes_named, without_codes
from rulec.learners.stel.options import Extraction, Interactions, Ordering, Pruning, Selection, require_levels
from rulec.learners.stel.ordering import ordered_list
from rulec.learners.stel.pruning import pruned
from rulec.learners.stel.selecting import selected
from rulec.learners.task import Task
from rulec.tables.column_options import ColumnOptions
from rulec.tables.frames import declared_table, labelled_rows
from rulec.tables.labels import as_labels
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Program

__all__ = [
    "RuleSet",
    "build_stel",
    "build_vote",
    "discretize",
    "extract_conditions",
    "extract_rules",
    "frequent_interactions",
    "frequent_variables",
    "measure_rules",
    "prune_rules",
    "rank_rules",
    "select_rules",
]

Rules = RuleSet | Program | pd.DataFrame

_NO_CODES = RawColumns(ColumnOptions(finds_codes=False))  # a rule set has plain numbers


def extract_conditions(
    X: Any,
    y: Any = None,
    *,
    model: Any = None,
    max_depth: int | None = Extraction.max_depth,
    max_trees: int | None = Extraction.max_trees,
    max_candidates: int | None = None,
    task: str | None = None,
    categorical: Collection[str] = (),
    random_state: int = 0,
) -> RuleSet:
    """The conditions on the paths of `model`'s trees or, without a model, of a forest that is trained on `y`.

    A limit of None is no limit. Thresholds are the shortest decimals that split `X` as the trees do.
    """
    options = Extraction(max_trees, max_depth, max_candidates)
    prepared = prepare_task(X, y, model=model, task=task, categorical=categorical, seed=random_state, columns=_NO_CODES)
    return extracting.extract_conditions(prepared, options)


def extract_rules(
    X: Any,
    y: Any = None,
    *,
    model: Any = None,
    max_depth: int | None = Extraction.max_depth,
    max_trees: int | None = Extraction.max_trees,
    max_candidates: int | None = None,
    task: str | None = None,
    categorical: Collection[str] = (),
    random_state: int = 0,
) -> RuleSet:
    """As `extract_conditions`, but each condition comes with what the trees predict there."""
    options = Extraction(max_trees, max_depth, max_candidates)
    prepared = prepare_task(X, y, model=model, task=task, categorical=categorical, seed=random_state, columns=_NO_CODES)
    return extracting.extract_rules(prepared, options)


def measure_rules(rules: Rules, X: Any, y: Any, *, median: bool = False) -> RuleSet:
    """Give each condition its majority class or its mean (or `median`), with its frequency and error.

    Earlier predictions are replaced, and conditions that cover no row are dropped.
    """
    rule_set, meter, task = _matched(rules, X, y, keep_predictions=False)
    if median and task.target.classes:
        raise RulecError(f"a median needs numbers, but target {task.target.name!r} has classes")
    rule_set = measured(merged(rule_set), meter)
    return with_medians(rule_set, meter) if median else rule_set


def rank_rules(rules: Rules, by: str | Sequence[str] = ("error", "frequency", "length")) -> RuleSet:
    """The best rules first: low in error and length, high in every other figure."""
    return ranked(as_rule_set(rules), (by,) if isinstance(by, str) else tuple(by))


def prune_rules(
    rules: Rules,
    X: Any,
    y: Any,
    *,
    max_decay: float = Pruning.max_decay,
    decay: str | None = None,
    validation: tuple[Any, Any] | None = None,
) -> RuleSet:
    """Drop each test whose loss raises the rule's error by at most `max_decay`.

    `decay` is "absolute" (equation 3, the default for classes) or "relative" (equation 2, for a regression).
    With `validation=(X, y)`, the error that may decay is the one on those rows.
    """
    options = Pruning(max_decay, decay)
    rule_set, meter, task = _matched(rules, X, y)
    if validation is None:
        return pruned(rule_set, meter, options)
    if not isinstance(validation, tuple | list) or len(validation) != 2:
        raise RulecError("validation must be a pair: (X, y)")
    rows = labelled_rows(rule_sets.inputs(rule_set), task.target, *validation)
    return pruned(rule_set, meter, options, meter_for(rule_set, *rows))


def select_rules(
    rules: Rules,
    X: Any,
    y: Any,
    *,
    base_coefficient: float = Selection.base_coefficient,
    length_weight: float = Selection.length_weight,
    importance_weight: float = Selection.importance_weight,
    penalize: str = Selection.penalize,
    min_importance: float = Selection.min_importance,
    random_state: int = 0,
) -> RuleSet:
    """A small set of relevant rules that do not repeat each other, with their importance.

    The coefficient and the two weights are lambda 0, gamma and beta of equations 6 and 7.
    """
    options = Selection(base_coefficient, length_weight, importance_weight, penalize, min_importance)
    rule_set, meter, _ = _matched(rules, X, y)
    return selected(merged(rule_set), meter, options, whole_seed(random_state))


def frequent_interactions(
    rules: Rules,
    *,
    min_support: float = Interactions.min_support,
    min_confidence: float = Interactions.min_confidence,
    min_length: int = Interactions.min_length,
    max_length: int = Interactions.max_length,
) -> RuleSet:
    """The combinations of tests that recur in the rules with one class, the most frequent first."""
    options = Interactions(min_support, min_confidence, min_length, max_length)
    return interactions.frequent_pairs(as_rule_set(rules), options)


def frequent_variables(
    rules: Rules,
    *,
    min_support: float = Interactions.min_support,
    min_confidence: float = Interactions.min_confidence,
    min_length: int = Interactions.min_length,
    max_length: int = Interactions.max_length,
    keep_categories: bool = False,
) -> pd.DataFrame:
    """As `frequent_interactions`, by variable alone. With `keep_categories`, only thresholds are ignored."""
    options = Interactions(min_support, min_confidence, min_length, max_length)
    return interactions.frequent_variables(as_rule_set(rules), options, keep_categories)


def build_stel(
    rules: Rules, X: Any, y: Any, *, min_frequency: float = Ordering.min_frequency, max_rules: int | None = None
) -> Program:
    """The simplified tree ensemble learner: a first-match list, each rule the best on the rows that remain."""
    options = Ordering(min_frequency)
    require_count("max_rules", max_rules)
    rule_set, meter, task = _matched(rules, X, y)
    program = ordered_list(
        measured(merged(rule_set), meter), meter, replace(task, max_rules=max_rules), options.min_frequency
    )
    return _finished(program, rule_set, task, y)


def build_vote(rules: Rules, X: Any, y: Any) -> Program:
    """A program in which every rule that matches a row casts one vote."""
    rule_set, meter, task = _matched(rules, X, y)
    if not task.target.classes:
        raise RulecError(f"a vote needs classes, but target {task.target.name!r} is a number; discretize it")
    voters = measured(merged(rule_set), meter)
    if len(voters) > MAX_LIST_RULES:
        raise RulecError(f"a vote holds at most {MAX_LIST_RULES:,} rules, not {len(voters):,}; prune or select first")
    assert voters.outcomes is not None
    return _finished(vote_program(task, tests_of(voters), voters.outcomes.tolist()), voters, task, y)


def discretize(y: Any, levels: int = 3) -> "pd.Series[Any]":
    """Numbers as classes L1, L2, ... of equal frequency. `attrs["cuts"]` holds each level's largest value."""
    require_levels(levels)
    numbers = as_labels(y, "regression")
    cuts = equal_frequency_cuts(numbers, levels)
    classes = as_levels(numbers, cuts)
    index = y.index if isinstance(y, pd.Series) else None
    names = pd.Series(pd.Index(classes.target.classes)[classes.values], index, name=numbers.target.name)
    names.attrs["cuts"] = cuts
    return names


def _matched(rules: Rules, X: Any, y: Any, keep_predictions: bool = True) -> tuple[RuleSet, Meter, Task]:
    if isinstance(rules, Program) and (coded := [feature for feature in rules.inputs if feature.special]):
        rules = without_codes(rules, declared_table(X, coded))
    rule_set = rule_sets.compacted(as_rule_set(rules, rule_sets.declared_by(X)))
    labels = rule_sets.labels_like(rule_set, y)
    rule_set = rule_sets.aimed(rule_set if keep_predictions else replace(rule_set, outcomes=None), labels.target)
    assert rule_set.target is not None
    table, goal = labelled_rows(rule_sets.inputs(rule_set), rule_set.target, X, labels)
    return rule_set, meter_for(rule_set, table, goal), Task(table, goal, goal)


def _finished(program: Program, rules: RuleSet, task: Task, y: Any) -> Program:
    """Declare all the rule set's features and their codes, and record the cuts of a target that `discretize` made."""
    program = with_codes_named(replace(program, features=rules.features), task.table)
    program = with_measured(finished(program, task))
    return with_cuts(program, getattr(y, "attrs", {}).get("cuts", ()))

"""A rule set matched to the rows and the target on which a stage is to run."""

from dataclasses import replace
from typing import Any

import numpy as np

from rulec.learners.stel.adopting import Declare
from rulec.learners.stel.measuring import Meter
from rulec.learners.stel.rule_set import RuleSet
from rulec.tables.frames import as_frame, as_table, declared_table
from rulec.tables.labels import Labels, as_labels, labels_for
from rulec.tables.table import Table
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Feature, Target
from rulec_runtime.text import counted, plain_text, value_text

_TRUTHS = {"true": True, "false": False}


def declared_by(X: Any) -> Declare:
    if isinstance(X, Table):
        return lambda _: X.features
    return lambda names: as_table(as_frame(X).filter(names)).features


def inputs(rules: RuleSet) -> list[Feature]:
    """The features that the rules' terms test."""
    return [rules.features[position] for position in np.unique(rules.conditions.terms.feature)]


def compacted(rules: RuleSet) -> RuleSet:
    """Without unused terms, so that only the columns that some rule tests are required."""
    return replace(rules, conditions=rules.conditions.compacted())


def labels_like(rules: RuleSet, y: Any) -> Labels:
    """Whole numbers may be classes or amounts. They are whatever the rules' own target was."""
    labels, own = as_labels(y), rules.target
    if own is None or isinstance(y, Labels):
        return labels
    if labels.target.classes:
        are_amounts = not own.classes and type(labels.target.classes[0]) is int
        return as_labels(y, "regression") if are_amounts else labels
    return as_labels(y, "classification") if own.classes and type(own.classes[0]) is int else labels


def aimed(rules: RuleSet, target: Target) -> RuleSet:
    """The rules with their predictions restated for `target`, which gains any class that only the rules know.

    Regression rules that are aimed at classes become bare conditions: that is how they turn into class rules.
    """
    own = rules.target
    if own is None or rules.outcomes is None or (target.classes and not own.classes):
        return replace(rules, target=target, outcomes=None)
    if not own.classes:
        return replace(rules, target=target)
    typed = np.array([_typed(label, target) for label in own.classes], object)[rules.outcomes]
    if target.classes:
        target = replace(target, classes=tuple(dict.fromkeys([*target.classes, *typed])))
    return replace(rules, target=target, outcomes=labels_for(target, typed).values)


def _typed(label: Any, target: Target) -> Any:
    """A rule file holds every prediction as text."""
    kind, text = type(target.classes[0]) if target.classes else float, plain_text(label)
    try:
        return _TRUTHS[text.lower()] if kind is bool else kind(text)
    except (KeyError, ValueError):
        holds = (
            f"has the classes {', '.join(map(value_text, target.classes[:10]))}" if target.classes else "is a number"
        )
        raise RulecError(f"a rule predicts {value_text(label)}, but target {target.name!r} {holds}") from None


def rows_for(features: list[Feature], target: Target, X: Any, y: Any) -> tuple[Table, Labels]:
    table, goal = declared_table(X, features), labels_for(target, y)
    if not table.row_count:
        raise RulecError("the table has no rows")
    if len(goal.values) != table.row_count:
        raise RulecError(f"the table has {counted(table.row_count, 'row')}, but the target has {len(goal.values):,}")
    return table, goal


def meter_for(rules: RuleSet, table: Table, goal: Labels, centre: float | None = None) -> Meter:
    """A meter on a table that has the rules' `inputs`, in any order and with any levels."""
    terms = rules.conditions.terms
    tested, position = np.unique(terms.feature, return_inverse=True)
    table = table.select([rules.features[feature].name for feature in tested])
    table = table.with_levels(tuple(rules.levels[feature] for feature in tested))
    return Meter(replace(terms, feature=position.astype(np.int32)), table, goal, centre)

"""The five steps in order, for each class that is explained."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from rulec.base import progress
from rulec.base.names import class_position
from rulec.coverage.bitsets import term_bits
from rulec.coverage.conditions import Conditions, distinct_rows
from rulec.coverage.counting import Ids
from rulec.coverage.readable import readable
from rulec.coverage.tighten import tighten
from rulec.learners.task import Task
from rulec.learners.te2rules.covering import cover_side, cover_task, drop_terms
from rulec.learners.te2rules.options import Te2RulesOptions
from rulec.learners.te2rules.search import Accepted, Search, node_items, printed_lengths, stacked
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.text import counted, value_text

_FOREST_DEPTH = 6  # the forest that stands in for a model is unpruned, and its deeper nodes fit noise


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


@dataclass(frozen=True)
class Candidates:
    """Conditions, each with its class's position."""

    conditions: Conditions
    outcomes: NDArray[np.intp]

    def take(self, index: NDArray[np.intp]) -> "Candidates":
        return Candidates(self.conditions.take(index), self.outcomes[index])


@dataclass(frozen=True)
class Mined:
    """`pool`, if it was asked for, has every accepted rule once, and starts with the `chosen` ones."""

    aim: Aim
    chosen: Candidates
    pool: Candidates | None
    notes: tuple[str, ...]


def mine(task: Task, options: Te2RulesOptions, keep_pool: bool) -> Mined:
    aim, ensemble = choose_aim(task, options), task.ensemble
    with progress.stage("stage 1"):
        items = node_items(ensemble, task.table, options.max_depth or (None if task.trees else _FOREST_DEPTH))
    terms, notes = items.conditions.terms, [*_about_default(task, aim), *items.notes]
    picked, pooled = {}, {}
    for outcome in (outcome for outcome in aim.explained if keep_pool or outcome != aim.default):
        label = value_text(task.target.classes[outcome])
        with progress.stage(f"class {label}"):
            accepted = Search(items, task, outcome, options).run()
            if keep_pool:
                with progress.stage(f"pooling {len(accepted.ids):,} rules"):
                    pooled[outcome] = _shortened(accepted.ids, accepted, options)
            if outcome != aim.default:
                # Shortening only after the cover keeps the better fidelity: a pool of short rules hugs the limit.
                picks = cover_side(accepted.ids, printed_lengths(terms, accepted.ids), accepted.positive)
                picked[outcome] = _shortened(accepted.ids[picks], accepted, options)
        notes += (f"Class {label}: {note}" if options.all_classes else note for note in accepted.notes)
        if not len(accepted.ids):
            advice = "lower rule_precision or min_support, or raise num_stages or jaccard_threshold"
            warnings.warn(f"no rule for class {label} is precise enough; {advice}", RulecWarning, stacklevel=2)

    candidates = _rules(items.conditions, list(picked.items()))
    printable = _readable(candidates, task)
    conditions = printable.conditions
    bits = term_bits(conditions.terms, task.table)
    order = cover_task(bits, conditions.ids, conditions.lengths, printable.outcomes, np.ones(len(conditions)), task)
    if not keep_pool:
        return Mined(aim, printable.take(order), None, tuple(notes))
    leading = [(candidates.outcomes[rule], candidates.conditions.ids[rule : rule + 1]) for rule in order]
    pool = _readable(_rules(items.conditions, [*leading, *pooled.items()]), task)
    return Mined(aim, printable.take(order), _distinct(pool), tuple(notes))


def _about_default(task: Task, aim: Aim) -> list[str]:
    if len(aim.explained) > 1 or len(task.target.classes) == 2:
        return []
    label = value_text(task.target.classes[aim.explained[0]])
    return [f"The rules tell {label} from the rest: the default stands for every other class. See all_classes."]


def _shortened(ids: Ids, accepted: Accepted, options: Te2RulesOptions) -> Ids:
    if not options.drop_conditions:
        return ids
    return drop_terms(ids, accepted.positive, accepted.negative, options.rule_precision)


def _rules(paths: Conditions, parts: list[tuple[int, Ids]]) -> Candidates:
    outcomes = np.repeat([outcome for outcome, _ in parts], [len(ids) for _, ids in parts])
    return Candidates(replace(paths, ids=stacked([ids for _, ids in parts])), outcomes)


def _readable(rules: Candidates, task: Task) -> Candidates:
    """Bounds come from paths that are readable already; only an intersection of sets needs restating."""
    has_sets = task.table.is_categorical.any()
    return replace(rules, conditions=readable(rules.conditions, task.table) if has_sets else tighten(rules.conditions))


def _distinct(rules: Candidates) -> Candidates:
    return rules.take(np.sort(distinct_rows(np.column_stack([rules.conditions.ids, rules.outcomes]))[0]))

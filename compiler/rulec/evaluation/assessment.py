"""The rules beside their model and the simplest guess, on the same rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.ensembles.teacher import Teacher
from rulec.evaluation.counts import class_counts
from rulec.evaluation.levels import in_classes_of, recorded_cuts
from rulec.evaluation.metrics import (
    ClassQuality,
    Floats,
    NumberQuality,
    Quality,
    best_constant,
    list_quality,
    program_quality,
    quality_of,
)
from rulec.tables.files import Dataset
from rulec.tables.frames import declared_table
from rulec.tables.labels import Labels, labels_for
from rulec.tables.table import Table
from rulec.tables.weights import Weights
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Program


@dataclass(frozen=True)
class Assessment:
    """The first three are held against the labels, and `fidelity` holds the rules against the model.

    Each is None where it cannot be had. The simplest guess always says `guessed`: a class's position, or a number.
    """

    rows: int
    rules: Quality | None = None
    model: Quality | None = None
    guess: Quality | None = None
    fidelity: Quality | None = None
    guessed: Any = None


def assess(
    program: Program,
    data: Dataset,
    model: Teacher | None = None,
    training: Labels | None = None,
    training_weights: Weights = None,
) -> Assessment:
    """The simplest guess comes from the `training` labels if they are known, and else from these rows."""
    table = data.table
    weights = data.weights
    answers, probabilities = (None, None) if model is None else model_answers(model, program, table)
    fidelity = program_quality(program, table, answers, weights) if answers else None
    if data.labels is None:
        return Assessment(table.row_count, fidelity=fidelity)
    truth = in_classes_of(program, data.labels)
    known = truth if training is None else in_classes_of(program, training)
    known_weights = weights if training is None else training_weights
    guessed = best_constant(known, known_weights)
    guess: Quality
    if program.target.classes:
        guess = _base_rate(_class_totals(truth, weights), _class_totals(known, known_weights))
    else:
        guess = NumberQuality(guessed - truth.values, weights)
    of_model = quality_of(answers.values, truth, probabilities, weights) if answers else None
    return Assessment(
        table.row_count, program_quality(program, table, truth, weights), of_model, guess, fidelity, guessed
    )


def assess_counts(
    program: Program, labels: NDArray[Any] | None, answers: NDArray[Any] | None, training: NDArray[Any]
) -> Assessment:
    """Of a list, from its `rule_counts` by the `labels`, by a model's `answers`, and by the `training` labels."""
    fidelity = None if answers is None else list_quality(program, answers)
    if labels is None:
        return Assessment(0 if answers is None else int(answers.sum()), fidelity=fidelity)
    guess = _base_rate(labels.sum(axis=0), training.sum(axis=0))
    return Assessment(int(labels.sum()), list_quality(program, labels), None, guess, fidelity, guess.outcomes[0])


def model_answers(model: Teacher, program: Program, table: Table) -> tuple[Labels, Floats | None]:
    """The model's predictions and probabilities, in the program's classes, which it may order differently."""
    target = program.target
    if bool(model.target.classes) != bool(target.classes) and not recorded_cuts(program):
        raise RulecError(
            "one of the rules and the model predicts classes and the other numbers; is it the right model?"
        )
    rows = declared_table(table, model.features).with_levels(model.levels)
    answers = in_classes_of(program, Labels(model.target, model.predict(rows)))
    probabilities = model.probabilities(rows) if set(model.target.classes) == set(target.classes) else None
    if probabilities is None:
        return answers, None
    return answers, probabilities[:, labels_for(model.target, np.array(target.classes, object)).values]


def _class_totals(labels: Labels, weights: Weights) -> NDArray[Any]:
    return np.asarray(class_counts(np.zeros(len(labels.values)), 1, labels, weights)[0])


def _base_rate(actual: NDArray[Any], known: NDArray[Any]) -> ClassQuality:
    """Of always giving the majority class of the `known` rows, with their shares as its probabilities."""
    return ClassQuality(actual[None], np.array([known.argmax()]), known[None] / known.sum())

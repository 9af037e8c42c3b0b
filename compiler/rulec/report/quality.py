"""How often the predictions are right, beside the model's and the simplest guess."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.evaluation.counts import class_counts
from rulec.evaluation.intervals import Estimate, mean, root_mean_square
from rulec.evaluation.metrics import best_constant
from rulec.evaluation.segments import Positions, Scored, rows_by_value
from rulec.report.sheets import Line, Sheet, bare, figure, sheet, words
from rulec.report.wording import amount, label_words, percent
from rulec.tables.labels import Labels
from rulec.tables.weights import Weights

_LARGEST_MATRIX = 25
_MISTAKES_SHOWN = 20
_NAMED_COLUMNS_WIDTH = 60  # characters; beyond that, the columns of a matrix are numbered


@dataclass(frozen=True)
class Comparison:
    """One measure of the three predictors, and of the rules against the model. None where it cannot be had."""

    rules: Estimate | None
    model: Estimate | None
    guess: Estimate | None
    fidelity: Estimate | None


@dataclass(frozen=True)
class Matrix:
    """The rows by `side` and by the rules' class. With many classes it has the commonest `mistakes` instead."""

    side: str
    counts: Sequence[Sequence[float]]
    mistakes: Sheet | None
    is_dense: bool


@dataclass(frozen=True)
class Accuracy:
    """`overall` is the accuracy or the root mean squared error. The simplest guess always says `guess`."""

    overall: Comparison
    guess: str | None
    sheet: Sheet | None
    recalls: Sequence[Comparison] = ()
    matrices: Sequence[Matrix] = ()


def accuracy(scored: Scored, training: Labels | None, training_weights: Weights, model_title: str) -> Accuracy:
    """The simplest guess comes from the `training` labels if they are known, and else from these rows."""
    target, known = scored.program.target, scored.known
    guessed = None
    if len(known):
        own = Labels(target, scored.truth[known])
        guessed = (
            best_constant(training, training_weights) if training else best_constant(own, scored.weights_of(known))
        )
    constant = None if guessed is None else np.full(len(scored.truth), guessed)
    imitated = scored.imitated
    if target.classes:
        return _of_classes(scored, constant, imitated, model_title)

    def each(measure: Any) -> Comparison:
        predictors = (scored.predictions, scored.model_predictions, constant)
        errors = (None if said is None else (said - scored.truth)[known] for said in predictors)
        rules, model, guess = (None if own is None else measure(own, scored.weights_of(known)) for own in errors)
        distance = None if imitated is None else measure(scored.predictions - imitated, scored.weights)
        return Comparison(rules, model, guess, distance)

    squared, absolute = each(root_mean_square), each(_mean_absolute)
    lines: Iterator[Line] = (
        {
            "Measure": words(name),
            "Rules": figure(own.rules, amount),
            model_title: figure(own.model, amount),
            "Guessing the mean": figure(own.guess, amount),
            "Distance from the model": figure(own.fidelity, amount),
        }
        for name, own in (("Root mean squared error (RMSE)", squared), ("Mean absolute error", absolute))
    )
    return Accuracy(squared, None if guessed is None else amount(guessed), sheet(lines))


def _mean_absolute(errors: NDArray[Any], weights: Weights) -> Estimate | None:
    return mean(np.abs(errors), weights)


def _of_classes(
    scored: Scored, constant: NDArray[Any] | None, imitated: NDArray[Any] | None, model_title: str
) -> Accuracy:
    classes, known, truth, said = scored.program.target.classes, scored.known, scored.truth, scored.predictions
    hits = [None if own is None else own == truth for own in (said, scored.model_predictions, constant)]
    is_right, agrees = said == truth, None if imitated is None else said == imitated

    def compared(actual: Positions, of_model: Positions) -> Comparison:
        rules, model, guess = (None if own is None else scored.share_among(actual, own) for own in hits)
        return Comparison(rules, model, guess, None if agrees is None else scored.share_among(of_model, agrees))

    def line(name: str, own: Comparison, actual: Positions, predicted: Positions, of_model: Positions) -> Line:
        return {
            "Class": words(name),
            "Rows": f"{len(actual):,}" if len(known) else None,
            ("Share found", "Rules"): figure(own.rules, percent),
            ("Share found", model_title): figure(own.model, percent),
            ("Share found", "Majority guess"): bare(own.guess, percent),
            "Right when predicted": figure(scored.share_among(predicted, is_right), percent),
            ("Fidelity", "Model’s rows"): None if imitated is None else f"{len(of_model):,}",
            ("Fidelity", "Rules say the same"): figure(own.fidelity, percent),
        }

    everyone, size = np.arange(len(said)), len(classes)
    by_truth, by_rules = ([known[rows] for rows in rows_by_value(own[known], size)] for own in (truth, said))
    by_model = rows_by_value(said if imitated is None else imitated, size)
    overall, recalls = compared(known, everyone), list(map(compared, by_truth, by_model))
    lines = [line("All classes", overall, known, known[:0], everyone)]
    lines += map(line, map(label_words, classes), recalls, by_truth, by_rules, by_model)
    matrices = [_matrix(scored, "Actual", truth, known)] if len(known) else []
    matrices += [] if imitated is None else [_matrix(scored, "Model", imitated, everyone)]
    guess = None if constant is None else label_words(classes[constant[0]])
    return Accuracy(overall, guess, sheet(lines), recalls, matrices)


def _matrix(scored: Scored, side: str, against: NDArray[Any], rows: Positions) -> Matrix:
    target = scored.program.target
    names = list(map(label_words, target.classes))
    counts = class_counts(against[rows], len(names), Labels(target, scored.predictions[rows]), scored.weights_of(rows))
    if len(names) <= _LARGEST_MATRIX:
        width = sum(max(len(name), 8) for name in names)
        return Matrix(side, counts.tolist(), None, len(names) > 4 or width > _NAMED_COLUMNS_WIDTH)
    pairs = [(actual, said) for actual, said in np.argwhere(counts).tolist() if actual != said]
    lines: Iterator[Line] = (
        {side: words(names[actual]), "Rules": words(names[said]), "Rows": amount(counts[actual, said])}
        for actual, said in sorted(pairs, key=lambda pair: -counts[pair])[:_MISTAKES_SHOWN]
    )
    return Matrix(side, (), sheet(lines), False)

"""How often the predictions are right, beside the model's and the simplest guess."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.evaluation.counts import class_counts
from rulec.evaluation.intervals import Estimate, mean, root_mean_square, share_of
from rulec.evaluation.metrics import best_constant
from rulec.evaluation.segments import Positions, Scored, rows_by_value
from rulec.report.sheets import THIN, Cell, Line, Sheet, bare, figure, sheet, words
from rulec.report.wording import amount, class_words, label_words, percent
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
    names: Sequence[str]


@dataclass(frozen=True)
class Accuracy:
    """`overall` is the accuracy or the root mean squared error. The simplest guess always says `guess`.

    `recalls` go by the position of the class, with the commonest first. `mean_recall` is over all the classes that have
    rows, however few.
    """

    overall: Comparison
    guess: str | None
    sheet: Sheet | None
    recalls: Mapping[int, Comparison] = field(default_factory=dict)
    matrices: Sequence[Matrix] = ()
    mean_recall: Estimate | None = None


def accuracy(scored: Scored, training: Labels | None, training_weights: Weights, model_title: str) -> Accuracy:
    """The simplest guess comes from the `training` labels if they are known, and else from these rows."""
    target = scored.program.target
    known = scored.known
    guessed = None
    if len(known) and training:
        guessed = best_constant(training, training_weights)
    elif len(known):
        guessed = best_constant(Labels(target, scored.truth[known]), scored.weights_of(known))
    constant = None if guessed is None else np.full(len(scored.truth), guessed)
    imitated = scored.imitated
    if target.classes:
        return _of_classes(scored, constant, imitated, model_title)

    def each(measure: Any) -> Comparison:
        def distance(rows: Positions, said: NDArray[Any] | None, truth: NDArray[Any] | None) -> Any:
            if said is None or truth is None or not scored.are_enough(rows):
                return None
            return measure((said - truth)[rows], scored.weights_of(rows))

        predictors = (scored.predictions, scored.model_predictions, constant)
        rules, model, guess = (distance(known, said, scored.truth) for said in predictors)
        return Comparison(rules, model, guess, distance(scored.everyone, scored.predictions, imitated))

    squared, absolute = each(root_mean_square), each(_mean_absolute)
    lines: Iterator[Line] = (
        {
            "Measure": words(name),
            "Rules": figure(errors.rules, amount),
            model_title: figure(errors.model, amount),
            "Guessing the mean": figure(errors.guess, amount),
            "Distance from the model": figure(errors.fidelity, amount),
        }
        for name, errors in (("Root mean squared error (RMSE)", squared), ("Mean absolute error", absolute))
    )
    return Accuracy(squared, None if guessed is None else amount(guessed), sheet(lines))


def _mean_absolute(errors: NDArray[Any], weights: Weights) -> Estimate | None:
    return mean(np.abs(errors), weights)


def _of_classes(
    scored: Scored, constant: NDArray[Any] | None, imitated: NDArray[Any] | None, model_title: str
) -> Accuracy:
    classes = scored.program.target.classes
    known = scored.known
    truth = scored.truth
    said = scored.predictions
    hits = [None if answers is None else answers == truth for answers in (said, scored.model_predictions, constant)]
    is_right = said == truth
    agrees = None if imitated is None else said == imitated

    def compared(actual: Positions, of_model: Positions) -> Comparison:
        rules, model, guess = (None if is_hit is None else scored.share_among(actual, is_hit) for is_hit in hits)
        return Comparison(rules, model, guess, None if agrees is None else scored.share_among(of_model, agrees))

    def line(name: str, found: Comparison, actual: Positions, predicted: Positions, of_model: Positions) -> Line:
        remark = THIN if scored.count(actual) and not found.rules else ""
        return {
            "Class": words(name),
            "Rows": Cell(f"{scored.count(actual):,}", remark=remark) if len(known) else None,
            ("Share found", "Rules"): figure(found.rules, percent),
            ("Share found", model_title): figure(found.model, percent),
            ("Share found", "Majority guess"): bare(found.guess, percent),
            "Right when predicted": figure(scored.share_among(predicted, is_right), percent),
            ("Fidelity", "Model’s rows"): None if imitated is None else f"{scored.count(of_model):,}",
            ("Fidelity", "Rules say the same"): figure(found.fidelity, percent),
        }

    by_truth, by_rules = ([known[rows] for rows in rows_by_value(of[known], len(classes))] for of in (truth, said))
    by_model = rows_by_value(said if imitated is None else imitated, len(classes))
    order = list(range(len(classes)))
    if len(classes) > 2:
        order.sort(key=lambda at: (-scored.count(by_truth[at]), -scored.count(by_model[at])))
    overall = compared(known, scored.everyone)
    recalls = {at: compared(by_truth[at], by_model[at]) for at in order}
    lines = [line("All classes", overall, known, known[:0], scored.everyone)]
    lines += [line(label_words(classes[at]), recalls[at], by_truth[at], by_rules[at], by_model[at]) for at in order]
    sides = [("Actual", truth, known), *([] if imitated is None else [("Model", imitated, scored.everyone)])]
    matrices = [_matrix(scored, *side, order) for side in sides if scored.are_enough(side[2])]
    guess = None if constant is None else class_words(scored.program.target, classes[constant[0]])
    shares = [share.value for rows in by_truth if (share := share_of(is_right[rows], scored.weights_of(rows)))]
    mean_recall = Estimate(float(np.mean(shares)), None) if overall.rules else None
    return Accuracy(overall, guess, sheet(lines), recalls, matrices, mean_recall)


def _matrix(scored: Scored, side: str, against: NDArray[Any], rows: Positions, order: list[int]) -> Matrix:
    target = scored.program.target
    names = [label_words(target.classes[at]) for at in order]
    counts = class_counts(against[rows], len(names), Labels(target, scored.predictions[rows]), scored.weights_of(rows))
    counts = counts[np.ix_(order, order)]
    if len(names) <= _LARGEST_MATRIX:
        width = sum(max(len(name), 8) for name in names)
        return Matrix(side, counts.tolist(), None, len(names) > 4 or width > _NAMED_COLUMNS_WIDTH, names)
    pairs = [(actual, said) for actual, said in np.argwhere(counts).tolist() if actual != said]
    lines: Iterator[Line] = (
        {side: words(names[actual]), "Rules": words(names[said]), "Rows": amount(counts[actual, said])}
        for actual, said in sorted(pairs, key=lambda pair: -counts[pair])[:_MISTAKES_SHOWN]
    )
    return Matrix(side, (), sheet(lines), False, names)

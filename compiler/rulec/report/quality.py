"""The rules beside the source model and the simplest guess."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.ensembles.ensemble import Ensemble
from rulec.report.estimates import Estimate, mean, root_mean_square, share_of
from rulec.report.scoring import Scored
from rulec.tables.frames import declared_table
from rulec.tables.labels import Labels, labels_for
from rulec.tables.table import Table
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Label, Target

_LARGEST_MATRIX = 25
_MISTAKES_SHOWN = 20


@dataclass(frozen=True)
class Comparison:
    """One measure of the three predictors, and of the rules against the model. None where it cannot be had."""

    rules: Estimate | None
    model: Estimate | None
    guess: Estimate | None
    fidelity: Estimate | None


@dataclass(frozen=True)
class ClassQuality:
    label: Label
    rows: int | None
    accuracy: Comparison
    precision: Estimate | None


@dataclass(frozen=True)
class Quality:
    """`overall` is the accuracy or the root mean squared error; `absolute` a regression's mean absolute error.

    With many classes there is no `confusion` matrix, but the commonest `mistakes`: actual, predicted and rows.
    """

    overall: Comparison
    guess: Label | float | None
    absolute: Comparison | None = None
    classes: Sequence[ClassQuality] = ()
    confusion: Sequence[Sequence[int]] = ()
    mistakes: Sequence[tuple[Label, Label, int]] = ()


def model_predictions(model: Ensemble, target: Target, table: Table) -> NDArray[Any]:
    """As positions in the classes of the rules' `target`, which the model may order differently."""
    if bool(model.target.classes) != bool(target.classes):
        raise RulecError(
            "one of the rules and the model predicts classes and the other numbers; is it the right model?"
        )
    predictions = model.predict(declared_table(table, model.features).with_levels(model.levels))
    return labels_for(target, Labels(model.target, predictions)).values


def assess(target: Target, scored: Scored, source: NDArray[Any] | None) -> Quality:
    return _of_classes(target.classes, scored, source) if target.classes else _of_numbers(scored, source)


def _of_numbers(scored: Scored, source: NDArray[Any] | None) -> Quality:
    rules, truth = scored.predictions, scored.truth
    guess = None if truth is None else float(truth.mean())
    pairs = [(rules, truth), (source, truth), (guess, truth), (rules, source)]
    errors = [None if said is None or aim is None else said - aim for said, aim in pairs]
    squared = Comparison(*(None if error is None else root_mean_square(error) for error in errors))
    return Quality(squared, guess, Comparison(*(None if error is None else mean(abs(error)) for error in errors)))


def _of_classes(classes: Sequence[Label], scored: Scored, source: NDArray[Any] | None) -> Quality:
    rules, truth = scored.predictions, scored.truth
    sizes = None if truth is None else np.bincount(truth, minlength=len(classes))
    guess = None if sizes is None else int(sizes.argmax())
    pairs = [(rules, truth), (source, truth), (guess, truth), (rules, source)]
    matches = [None if said is None or aim is None else (np.equal(said, aim), aim) for said, aim in pairs]

    def of_class(position: int) -> ClassQuality:
        accuracy = Comparison(*(match and share_of(match[0][match[1] == position]) for match in matches))
        rows = None if sizes is None else int(sizes[position])
        return ClassQuality(classes[position], rows, accuracy, scored.predicted_as[position].observed)

    overall = Comparison(*(match and share_of(match[0]) for match in matches))
    by_class = [of_class(position) for position in range(len(classes))]
    if truth is None or guess is None:
        return Quality(overall, None, classes=by_class)
    if len(classes) > _LARGEST_MATRIX:
        return Quality(overall, classes[guess], classes=by_class, mistakes=_mistakes(classes, truth, rules))
    matrix = np.bincount(truth * len(classes) + rules, minlength=len(classes) ** 2).reshape(len(classes), -1)
    return Quality(overall, classes[guess], classes=by_class, confusion=matrix.tolist())


def _mistakes(classes: Sequence[Label], truth: NDArray[Any], rules: NDArray[Any]) -> list[tuple[Label, Label, int]]:
    pairs, counts = np.unique(np.column_stack([truth, rules])[truth != rules], axis=0, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:_MISTAKES_SHOWN]
    return [(classes[pairs[place, 0]], classes[pairs[place, 1]], int(counts[place])) for place in commonest]

"""An assessment as the page lays it out, each figure with its interval."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rulec.evaluation.assessment import Assessment
from rulec.evaluation.intervals import Estimate, mean, root_mean_square, share
from rulec.evaluation.metrics import ClassQuality
from rulec_runtime.ir import Label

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
class ClassLine:
    label: Label
    rows: int | None
    accuracy: Comparison
    precision: Estimate | None


@dataclass(frozen=True)
class QualityTables:
    """`overall` is the accuracy or the root mean squared error; `absolute` a regression's mean absolute error.

    With many classes there is no `confusion` matrix, but the commonest `mistakes`: actual, predicted and rows.
    """

    overall: Comparison
    guess: Label | float | None
    absolute: Comparison | None = None
    classes: Sequence[ClassLine] = ()
    confusion: Sequence[Sequence[int]] = ()
    mistakes: Sequence[tuple[Label, Label, int]] = ()


def quality_tables(classes: Sequence[Label], assessment: Assessment) -> QualityTables:
    def each(figure: Callable[[Any], Estimate | None]) -> Comparison:
        qualities = (assessment.rules, assessment.model, assessment.guess, assessment.fidelity)
        return Comparison(*(figure(quality) if quality else None for quality in qualities))

    rules, guessed = assessment.rules, assessment.guessed
    if not classes:
        squared, absolute = each(lambda own: root_mean_square(own.errors)), each(lambda own: mean(abs(own.errors)))
        return QualityTables(squared, None if guessed is None else float(guessed), absolute)

    def line(position: int) -> ClassLine:
        recall = each(lambda own: share(int(own.right[position]), int(own.actual[position])))
        if not isinstance(rules, ClassQuality):
            return ClassLine(classes[position], None, recall, None)
        precision = share(int(rules.right[position]), int(rules.said[position]))
        return ClassLine(classes[position], int(rules.actual[position]), recall, precision)

    overall = each(lambda own: share(int(own.right.sum()), int(own.actual.sum())))
    lines = [line(position) for position in range(len(classes))]
    if not isinstance(rules, ClassQuality):
        return QualityTables(overall, None, classes=lines)
    if len(classes) > _LARGEST_MATRIX:
        return QualityTables(overall, classes[guessed], classes=lines, mistakes=_mistakes(classes, rules))
    return QualityTables(overall, classes[guessed], classes=lines, confusion=rules.confusion.tolist())


def _mistakes(classes: Sequence[Label], rules: ClassQuality) -> list[tuple[Label, Label, int]]:
    pairs = [(actual, said) for actual, said in np.argwhere(rules.confusion).tolist() if actual != said]
    commonest = sorted(pairs, key=lambda pair: -rules.confusion[pair])[:_MISTAKES_SHOWN]
    return [(classes[actual], classes[said], int(rules.confusion[actual, said])) for actual, said in commonest]

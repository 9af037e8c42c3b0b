"""A numeric target as classes of equal frequency, so that regression conditions give descriptive rules."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

import numpy as np

from rulec.tables.labels import Labels, labels_for
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Program, Target
from rulec_runtime.text import value_text

_NOTE = "The levels of the target, each up to and including its cut: "


def equal_frequency_cuts(numbers: Labels, levels: int) -> tuple[float, ...]:
    """Cut i is the order statistic nearest n * i / levels (R's quantile type 3). Equal cuts are merged."""
    name = numbers.target.name
    if numbers.target.classes:
        raise RulecError(f"only numbers can be discretized, but target {name!r} has classes; set task to regression")
    values = np.sort(numbers.values)
    ranks = np.rint(len(values) * np.arange(1, levels) / levels).astype(np.intp).clip(min=1)
    below_top = values[values < values[-1]]
    if not len(below_top):
        raise RulecError(f"target {name!r} has only one value, so it cannot be discretized")
    # A cut at the largest value would leave the last level empty.
    return tuple(np.unique(np.minimum(values[ranks - 1], below_top[-1])).tolist())


def level_names(count: int) -> tuple[str, ...]:
    """L1, L2 and so on, padded so that they sort in order."""
    return tuple(f"L{level:0{len(str(count))}}" for level in range(1, count + 1))


def as_levels(numbers: Labels, cuts: Sequence[float]) -> Labels:
    target = Target(numbers.target.name, level_names(len(cuts) + 1))
    return Labels(target, np.searchsorted(cuts, numbers.values).astype(np.int64))


def in_classes_of(program: Program, labels: Labels) -> Labels:
    """The labels as the program predicts them: in the order of its classes or, if it has cuts, as levels."""
    if (cuts := recorded_cuts(program)) and not labels.target.classes:
        return Labels(program.target, as_levels(labels, cuts).values)
    return labels if labels.target == program.target else labels_for(program.target, labels)


def with_cuts(program: Program, cuts: Sequence[float]) -> Program:
    """The program with the cuts of its levels, if there are any, and a note that explains them to a reader."""
    if not cuts:
        return program
    return replace(program, cuts=tuple(cuts), notes=(*program.notes, _NOTE + value_text(tuple(cuts))))


def recorded_cuts(program: Program) -> tuple[float, ...]:
    """The cuts by which a raw target is read as the program's classes. A `rules 1` file has only the note."""
    for note in () if program.cuts else program.notes:
        if note.startswith(_NOTE):
            with suppress(ValueError):  # a note is free text, which the user may have edited
                cuts = tuple(map(float, note.removeprefix(_NOTE).split(",")))
                if program.target.classes == level_names(len(cuts) + 1) and all(a < b for a, b in pairwise(cuts)):
                    return cuts
    return program.cuts

"""Put the user's words and cut-off on a model that has been read."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from rulec.ensembles.black_box import BlackBox
from rulec.ensembles.ensemble import Ensemble
from rulec.ensembles.introspection import plain_labels
from rulec.ensembles.teacher import Teacher
from rulec.ensembles.thresholds import last_at_most
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Bound, Link, Target
from rulec_runtime.scores import linked
from rulec_runtime.text import counted, value_text


def renamed_classes(target: Target, names: Sequence[Any]) -> Target:
    """`names` stand for the model's classes, in their order."""
    classes = tuple(plain_labels(names, "the names of the classes"))
    if len(set(classes)) != len(classes) or len(classes) != len(target.classes):
        own = ", ".join(map(value_text, target.classes)) or "it predicts a number"
        raise RulecError(
            f"the model has {counted(len(target.classes), 'class', 'classes')} ({own}); "
            f"give one distinct name for each, not {len(set(classes))}"
        )
    return replace(target, classes=classes)


def has_numbered_classes(target: Target) -> bool:
    """Classes that may be only positions: XGBoost and native files count them from 0, and R from 1."""
    count = len(target.classes)
    is_run = target.classes in (tuple(range(count)), tuple(range(1, count + 1)))
    return count > 0 and is_run and type(target.classes[0]) is int


def with_classes_of(target: Target, values: Sequence[Any]) -> Target:
    """Numbered classes take the labels among `values` in sorted order, as LabelEncoder and R number them."""
    if not has_numbered_classes(target) or len(values) != len(target.classes):
        return target
    if any(isinstance(value, float) and not value.is_integer() for value in values):
        return target
    found = tuple(sorted(plain_labels(values, f"the classes of target {target.name!r}")))
    if found != target.classes:
        pairs = ", ".join(f"{own} as {value_text(name)}" for own, name in zip(target.classes, found, strict=True))
        message = f"the model only numbers its classes, and they are read in sorted order: {pairs}"
        warnings.warn(message, RulecWarning, stacklevel=2)
    return replace(target, classes=found)


def with_cutoff(teacher: Teacher, cutoff: float | None) -> Teacher:
    """The model that gives its second class wherever that has a probability of `cutoff` or more."""
    if cutoff is None:
        return teacher
    if not isinstance(cutoff, Real) or not 0 < cutoff < 1:
        raise RulecError(f"the cutoff is a probability above 0 and below 1; got {cutoff!r}")
    if len(teacher.target.classes) != 2 or not teacher.has_probabilities:
        raise RulecError(f"a cutoff needs the probabilities of two classes, which this {teacher.name} does not give")
    if isinstance(teacher, BlackBox):
        return replace(teacher, cutoff=float(cutoff))
    if not isinstance(teacher, Ensemble):
        raise RulecError(f"a cutoff is for a model of your own, and rulec fitted this {teacher.name}")
    ensemble = teacher if teacher.total.cutoff else _with_one_score(teacher)
    below = np.nextafter([float(cutoff)], 0)
    last = last_at_most(lambda scores: linked(ensemble.total, scores[:, None])[:, 0], below)
    return replace(ensemble, total=replace(ensemble.total, cutoff=Bound(float(last[0]), closed=False)))


def _with_one_score(ensemble: Ensemble) -> Ensemble:
    """Of two scores, the second; under a softmax, its lead over the first, which is a logit."""
    total, nodes = ensemble.total, ensemble.nodes
    is_softmax = total.link is Link.SOFTMAX
    weights = np.array([-float(is_softmax), 1.0])
    if nodes.value.shape[1] == 2:
        value = nodes.value @ weights[:, None]
    else:
        tree_sizes = np.diff(ensemble.roots, append=len(nodes.left))
        value = nodes.value * np.repeat(weights[ensemble.slots], tree_sizes)[:, None]
    total = replace(
        total,
        start=(float(weights @ total.start),),
        bias=(float(weights @ total.bias),) if total.bias else (),
        link=Link.LOGISTIC if is_softmax else total.link,
    )
    return replace(ensemble, total=total, nodes=replace(nodes, value=value), slots=np.zeros_like(ensemble.slots))

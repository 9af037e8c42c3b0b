"""Put the user's words and cut-off on a model that has been read."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.ensembles.black_box import BlackBox
from rulec.ensembles.ensemble import Ensemble
from rulec.ensembles.introspection import plain_labels
from rulec.ensembles.teacher import Teacher
from rulec.ensembles.thresholds import last_at_most
from rulec.tables.table import Table
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Bound, Link, Target
from rulec_runtime.scores import linked
from rulec_runtime.text import counted, value_text

Matching = Callable[[], tuple[NDArray[Any], NDArray[np.float64]]]
"""For some rows, the position of each one's label (-1 if it has none), and the model's share for each class."""

_CLEAR = 2.5  # standard errors


def renamed_classes(target: Target, names: Sequence[Any]) -> Target:
    """`names` stand for the model's classes, in their order."""
    classes = tuple(plain_labels(names, "the names of the classes"))
    if len(set(classes)) != len(classes) or len(classes) != len(target.classes):
        listed = ", ".join(map(value_text, target.classes)) or "it predicts a number"
        raise RulecError(
            f"the model has {counted(len(target.classes), 'class', 'classes')} ({listed}); "
            f"give one distinct name for each, not {len(set(classes))}"
        )
    return replace(target, classes=classes)


def has_numbered_classes(target: Target) -> bool:
    """Classes that may be only positions: XGBoost and native files count them from 0, and R from 1."""
    count = len(target.classes)
    is_run = target.classes in (tuple(range(count)), tuple(range(1, count + 1)))
    return count > 0 and is_run and type(target.classes[0]) is int


def with_classes_of(target: Target, values: Sequence[Any], rows: Matching | None = None) -> Target:
    """Numbered classes take the labels among `values` in sorted order, as LabelEncoder and R number them.

    Where `rows` clearly show another order, as after `y == "bad"`, they take that.
    """
    if not has_numbered_classes(target) or len(values) != len(target.classes):
        return target
    if any(isinstance(value, float) and not value.is_integer() for value in values):
        return target
    labels = plain_labels(values, f"the classes of target {target.name!r}")
    order = sorted(range(len(labels)), key=labels.__getitem__)
    if tuple(sorted(labels)) != target.classes:
        shown = None if rows is None else _shown_order(*rows(), order)
        order = shown or order
        pairs = ", ".join(
            f"{number} as {value_text(labels[at])}" for number, at in zip(target.classes, order, strict=True)
        )
        how = "as its answers on the rows show" if shown else "in sorted order"
        warnings.warn(
            f"the model only numbers its classes, and they are read {how}: {pairs}", RulecWarning, stacklevel=2
        )
    return replace(target, classes=tuple(labels[at] for at in order))


def shares_of(teacher: Teacher, table: Table) -> NDArray[np.float64]:
    """Probabilities or, from a model that has none, 1 for the class that it gives."""
    shares = teacher.probabilities(table)
    return np.eye(len(teacher.target.classes))[teacher.predict(table)] if shares is None else shares


def _shown_order(truth: NDArray[Any], shares: NDArray[np.float64], usual: list[int]) -> list[int] | None:
    """For each class, the label whose rows it favours, if that order fits them clearly better than the usual one."""
    from scipy.optimize import linear_sum_assignment

    if len(truth) != len(shares) or not (truth >= 0).any():
        return None
    shares = shares[truth >= 0]
    truth = truth[truth >= 0]
    excess = shares - shares.mean(axis=0)
    order = linear_sum_assignment(excess.T @ np.eye(len(usual))[truth], maximize=True)[1]
    rows = np.arange(len(truth))
    gain = excess[rows, np.argsort(order)[truth]] - excess[rows, np.argsort(usual)[truth]]
    return order.tolist() if gain.sum() > _CLEAR * np.sqrt(gain @ gain) else None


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
    total = ensemble.total
    nodes = ensemble.nodes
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

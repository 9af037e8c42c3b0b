"""`rulec.screen`: how much each column says on its own about an event."""

import warnings
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from rulec.api.options import Request
from rulec.api.training import read_task
from rulec.base import progress
from rulec.coverage.levels import FEW_LEVELS, telling_levels
from rulec.evaluation.metrics import auc_of, weight_of_evidence
from rulec.learners.cases import distinct_cases
from rulec.learners.constraints import positive_position
from rulec.learners.points.admission import FEW_ROWS, LABEL, ROWS, WEIGHT, Admission
from rulec.learners.points.axes import CardAxis, Shape, make_axes
from rulec.learners.points.given import band_tests
from rulec.learners.points.layout import Floats, Mask
from rulec.learners.points.options import bands_by_column
from rulec.learners.task import Task
from rulec.tables.order import ranked
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Members, Missing, Range, Rule, Test
from rulec_runtime.text import format_test, name_text, number_text

_MOST_BANDS = 10
_WORTH_A_CUT = 4.0  # the log likelihood that the best of a column's cuts gains by chance about one time in ten
_ALL_ONE_CLASS = 0.05  # of a class's rows; a band of one class that holds as many hides much of the information


def screen(
    X: Any,
    y: Any = None,
    *,
    bands: Mapping[str, Any] | Collection[str] | bool | None = None,
    by_band: bool = False,
    positive_class: Any = None,
    **options: Any,
) -> pd.DataFrame:
    """A row for each column, the most telling first: its information value `iv`, its Gini, and more.

    `y` holds two classes, or names their column. With `by_band`, or `bands=True`, there is a row for each band instead,
    with its weight of evidence `woe`. Missing values and each special code have a band to themselves.
    `bands` fixes a column's cut points or groups, as in `learn`. The other keywords are those of `learn` that say how
    a table is read: `ignore`, `categorical`, `derive`, `special`, `ordered`, `sample_weight`, `counts` and so on.
    """
    if isinstance(bands, bool):
        by_band, bands = by_band or bands, None
    request = Request.of(X, y, **options)
    if unknown := next(iter(request.options), None):
        raise RulecError(f"screen has no option {unknown!r}")
    columns, of_bands = screened(request, bands, positive_class)
    return of_bands if by_band else columns


def screened(request: Request, bands: Any, positive_class: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The frame of the columns, and that of their bands. Both have the event in their `attrs`."""
    if request.data.target is None:
        raise RulecError("say what to screen the columns for: --target COLUMN")
    task = read_task(request)
    task = replace(task, table=ranked(task.table))
    if len(classes := task.target.classes) != 2:
        found = f"has {len(classes)}" if classes else "is a number"
        raise RulecError(f"screen needs a target of two classes, but {task.target.name!r} {found}")
    event = positive_position(task, positive_class) or 0
    fixed = {name: band_tests(task.table, name, groups) for name, groups in bands_by_column(bands).items()}
    with progress.stage("screening the columns"):
        found_columns = sorted(_columns(task, event, fixed), key=lambda pair: -pair[0]["iv"])
    columns = pd.DataFrame([column for column, _ in found_columns])
    of_bands = pd.concat([frame for _, frame in found_columns], ignore_index=True)
    columns.attrs = of_bands.attrs = {"event": classes[event]}
    return columns, of_bands


def _columns(task: Task, event: int, fixed: Mapping[str, tuple[Test, ...]]) -> Iterator[tuple[dict[str, Any], Any]]:
    cases = distinct_cases(task)
    table = cases.table
    admission = Admission(cases, (cases.goal.values == event).astype(np.float64))
    positions = range(len(table.features))
    many = [position for position in positions if len(table.levels[position]) > FEW_LEVELS]
    telling = {at: tuple(telling_levels(table.codes(at), cases.goal, cases.repeats).tolist()) for at in many}
    shapes = {table.position[name]: Shape(grouped=True) for name in fixed}
    for axis in make_axes(table, cases, positions, telling, shapes, [test for one in fixed.values() for test in one]):
        name = axis.feature.name
        tallies = admission.tallies(axis.cells(table), axis.column.size)
        if name in fixed:
            deciding = axis.deciding([*(Rule("", (test,), 0) for test in fixed[name]), Rule("", (), 0)])
            masks = [axis.is_value & (deciding == place) for place in range(len(fixed[name]) + 1)]
        else:
            masks = _found_bands(axis, tallies, admission, axis.bins.feature in many)
        masks += [np.arange(axis.column.size) == place for place in np.flatnonzero(~axis.is_value)]
        masks = [mask for mask in masks if tallies[mask, ROWS].any()]
        counts = np.array([tallies[mask].sum(axis=0) for mask in masks])
        yield _described(axis, [_band_text(axis, mask, tallies) for mask in masks], counts, tallies)


def _found_bands(axis: CardAxis, tallies: Floats, admission: Admission, has_many_levels: bool) -> list[Mask]:
    """The best cut is made again and again, as long as it gains more than chance would."""
    places = np.flatnonzero(axis.is_value)
    groups = [places[at : at + 1] for at in range(len(places))]
    if not axis.column.ordered:
        # Sorted by their rates, many levels would always seem to differ. So only the telling ones stand alone.
        is_alone = np.isin(np.append(axis.bins.listed, -1), axis.bins.telling) | (not has_many_levels)  # type: ignore[arg-type]
        groups = [*(groups[at] for at in places[is_alone]), places[~is_alone]]
        groups.sort(key=lambda group: tallies[group, LABEL].sum() / (tallies[group, WEIGHT].sum() + 1e-9))
    sums = np.cumsum([np.zeros(tallies.shape[1]), *(tallies[group].sum(axis=0) for group in groups)], axis=0)
    edges = np.array([0, len(groups)])
    cuts = np.arange(1, len(groups))
    while len(cuts) and len(edges) <= _MOST_BANDS:
        after = np.searchsorted(edges, cuts)
        below, above = sums[cuts] - sums[edges[after - 1]], sums[edges[after]] - sums[cuts]
        gains = admission.contrast(below, above) * admission.admits(below, above)
        gains[gains < _WORTH_A_CUT] = 0
        # A band of one class has no weight of evidence, so it is made only where nothing else can be.
        mixed = gains * (_has_both(below) & _has_both(above))
        gains = mixed if mixed.any() or len(edges) > 2 else gains
        if not gains.any():
            break
        edges = np.union1d(edges, cuts[gains.argmax()])
    bands = (np.concatenate(groups[start:stop]) for start, stop in pairwise(edges))
    return [np.isin(np.arange(axis.column.size), band) for band in bands]


def _has_both(tally: Floats) -> Mask:
    return np.asarray(np.minimum(tally[:, LABEL], tally[:, WEIGHT] - tally[:, LABEL]) > 1e-9 * tally[:, WEIGHT].max())


def _band_text(axis: CardAxis, mask: Mask, tallies: Floats) -> str:
    name = axis.feature.name
    if mask[-1] or mask[axis.is_value].all():
        but_codes = " and no code" if axis.feature.special and mask[0] else ""
        return format_test(Missing(name, negated=not mask[-1])) + but_codes
    if not axis.is_number or not mask[axis.is_value].any():
        has_rare = axis.other_bin is not None and bool(mask[axis.other_bin] and tallies[axis.other_bin, ROWS])
        return format_test(Members(name, axis.named(mask != has_rare), negated=has_rare))
    first, *_, last = np.flatnonzero(mask).repeat(2)
    places = np.arange(len(mask))
    ends = (axis.test(axis.is_value & side) for side in (places >= first, places <= last))
    bounds = [end for end in ends if isinstance(end, Range)]
    return format_test(Range(name, bounds[0].lower, bounds[-1].upper))


def _described(axis: CardAxis, texts: list[str], counts: Floats, bins: Floats) -> tuple[dict[str, Any], Any]:
    name = axis.feature.name
    events = counts[:, LABEL]
    others = np.where(counts[:, WEIGHT] - events > 1e-9 * counts[:, WEIGHT], counts[:, WEIGHT] - events, 0)
    weights, values = weight_of_evidence(events, others)
    rates = events / counts[:, WEIGHT]
    shares = np.maximum(events / events.sum(), others / others.sum())
    if (((events == 0) | (others == 0)) & (shares >= _ALL_ONE_CLASS) & (counts[:, ROWS] >= FEW_ROWS)).any():
        message = f"a large band of {name_text(name)} holds only one class, which its information value leaves out"
        warnings.warn(f"{message}; go by its Gini, and ask whether it leaks the outcome", RulecWarning, stacklevel=2)
    total = counts[:, WEIGHT].sum()
    column = {
        "column": name,
        "kind": str(axis.feature.kind),
        "iv": float(values.sum()),
        "gini": 2 * auc_of(rates, events, others) - 1,
        "missing": float(bins[-1, WEIGHT] / total),
        "codes": ", ".join(map(number_text, axis.feature.codes)),
        "bands": len(texts),
    }
    of_bands = {"column": name, "band": texts, "rows": counts[:, ROWS].round().astype(int)}
    of_bands |= {"share": counts[:, WEIGHT] / total, "rate": rates, "woe": weights, "iv": values}
    return column, pd.DataFrame(of_bands)

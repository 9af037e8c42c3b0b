"""Restate an additive model over raw columns: a term for each straight line, and a list for each table of bins.

A table is filled by running one value of each of its cells through the pipeline's own steps.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.base.names import unused_name
from rulec.ensembles.sample import HOW_TO_GIVE_ROWS, Sample
from rulec.ensembles.thresholds import LARGEST, shortest_bound
from rulec.importers.columns import Derived, Inexact, Inputs, Jumps, Line, RawColumn
from rulec.importers.fitted import Effect, Fitted
from rulec.importers.folding import both_ways, feature_of, note_booleans, note_refusals
from rulec.importers.intervals import breaks_of
from rulec.language.limits import MAX_CARD_LISTS, MAX_RULES
from rulec.tables.frames import table_of
from rulec_runtime import ir
from rulec_runtime.cards import card_sum
from rulec_runtime.ir import Feature, Kind, Members, Missing, Program, Range, Rule, RuleList, Target, Term, Test
from rulec_runtime.values import is_missing

Numbers = NDArray[np.float64]
Rows = dict[RawColumn, Numbers]
"""The user's rows: numbers, or positions among a column's levels."""

_FEWEST_ROWS = 20  # for an average
_MOST_ROWS = 200_000
_MOST_LISTED = 50  # categories, up to which a list also names those that add what an unseen one does
_DIGITS = 6  # of a centre or an average, which change no score


@dataclass(frozen=True)
class _Straight:
    """One of the estimator's columns that is a straight line in a raw one."""

    column: Derived
    line: Line
    coefficients: Numbers
    centre: float | None

    def added(self, value: Any) -> Numbers:
        return np.asarray(float(self.column(np.array([value], np.float64))[0]) * self.coefficients)


class _Axis:
    """The cells of a raw column. For a number: missing, each special code, and then the intervals in rising order."""

    def __init__(self, raw: RawColumn, cuts: Numbers) -> None:
        self.raw = raw
        if raw.is_categorical:
            self.cuts = np.empty(0)
            self.cases = raw.cases()
            return
        # Such a value has a cell of its own, so it neither stands for an interval nor ends one.
        apart = [*raw.special, *([] if is_missing(raw.blank) else [raw.blank])]
        ends = np.append(np.unique(cuts[np.abs(cuts) < LARGEST]), LARGEST)
        inside = np.where(np.isin(ends, apart), np.nextafter(ends, -np.inf), ends)
        is_kept = ~np.isin(inside, ends) | (inside == ends)
        self.cuts = ends[is_kept][:-1]
        inside = inside[is_kept]
        inside[-1] = np.nextafter(ends[-2], np.inf) if len(ends) > 1 else 1.0
        while inside[-1] in apart:
            inside[-1] = np.nextafter(inside[-1], np.inf)
        self.cases = np.array([raw.blank, *raw.special, *inside], np.float64)
        self._ranges = [Range(raw.name, upper=shortest_bound(cut, is_upper=True)) for cut in self.cuts.tolist()]

    @property
    def missing(self) -> int:
        return len(self.cases) - 1 if self.raw.is_categorical else 0

    def cells(self, values: Numbers) -> NDArray[np.intp]:
        if self.raw.is_categorical:
            found = np.minimum(values, len(self.raw.levels))
        else:
            found = 1 + len(self.raw.special) + np.searchsorted(self.cuts, values)
            for cell, code in enumerate(self.raw.special, 1):
                found[values == code] = cell
        return np.where(np.isnan(values), self.missing, found).astype(np.intp)

    def bands(self, keys: Sequence[bytes], names_all: bool) -> Iterator[tuple[tuple[Test, ...], int]]:
        """The tests of a first-match list, each with one of its cells. Cells with equal keys may share a band."""
        raw = self.raw
        default = len(raw.levels) if raw.is_categorical else len(keys) - 1
        if keys[self.missing] != keys[default]:
            yield (Missing(raw.name),), self.missing
        names_all = names_all and raw.kind is not Kind.BOOLEAN and len(raw.levels) <= _MOST_LISTED
        groups: dict[bytes, dict[int, Any]] = {}
        for cell, member in enumerate(raw.levels) if raw.is_categorical else enumerate(raw.special, 1):
            if names_all or keys[cell] != keys[default]:
                groups.setdefault(keys[cell], {})[cell] = member
        for members in groups.values():
            yield (Members(raw.name, tuple(members.values())),), min(members)
        for cell, test in () if raw.is_categorical else enumerate(self._ranges, 1 + len(raw.special)):
            if keys[cell] != keys[cell + 1]:
                yield (test,), cell
        yield (), default


def fold_additive(name: str, fitted: Fitted, inputs: Inputs, raws: Sequence[RawColumn]) -> tuple[Program, Rows]:
    """The program, and for each numeric column the values on which a misreading would show."""
    note_booleans(inputs.columns, inputs)
    note_refusals(fitted, inputs.columns, raws)
    features = tuple(map(_feature, raws))
    rows = _rows(inputs.sample, raws, features)
    straight, effects = _parts(fitted, inputs.columns)
    groups: dict[tuple[RawColumn, ...], list[Effect]] = {}
    for effect in effects:
        groups.setdefault(tuple(dict.fromkeys(inputs.columns[at].raw for at in effect.columns)), []).append(effect)

    start = np.array(fitted.total.start)
    terms: list[Term] = []
    lets: list[ir.Derived] = []
    if_missing: dict[RawColumn, Numbers] = {}
    points: Rows = {raw: np.zeros(1) for raw in raws}
    uncentred = []
    for (raw, low, high), parts in straight.items():
        centre = _centre(parts, rows.get(raw), low, high)
        uncentred += [raw.name] if centre is None else []
        centre = min(max(centre or 0.0, low), high)
        fill = parts[0].line.fill
        if fill is not None and _rounded(fill) == centre:  # or rounding would make a reason of a mean that is filled in
            centre = fill
        anchor = centre if centre != raw.blank else math.nextafter(centre, math.inf)
        at_centre = np.sum([part.added(anchor) for part in parts], axis=0)
        start = start + at_centre
        slopes = np.sum([part.line.slope * part.coefficients for part in parts], axis=0)
        # One part speaks for a missing value, so that its reason is given once.
        if (raw,) in groups or any(part.line.fill != fill for part in parts):
            groups.setdefault((raw,), [])
            if_missing[raw] = if_missing.get(raw, 0.0) + sum(part.added(raw.blank) for part in parts) - at_centre
            fill = None
        variable = raw.name
        if (low, high) != (-math.inf, math.inf):
            lets.append(_clipped(raw.name, low, high, {*(raw.name for raw in raws), *(let.name for let in lets)}))
            variable = lets[-1].name
        terms.append(Term(variable, tuple(slopes.tolist()), centre, fill))
        spread = min(1 / (np.abs(slopes).max() or 1.0), 1e6 * max(abs(centre), 1))
        around = centre + spread * np.linspace(-1, 1, 101)
        points[raw] = np.concatenate([points[raw], around, np.multiply([low, high], 2), [low - 1, high + 1]])

    lists = []
    is_guessed = False
    for group, members in sorted(groups.items(), key=lambda item: len(item[0])):
        axes = [_Axis(raw, _cuts(raw, members, inputs.columns)) for raw in group]
        table = _table(axes, members, inputs.columns, len(start))
        if len(group) == 1:
            table[axes[0].missing] += if_missing.get(group[0], 0.0)
        for place, axis in enumerate(axes):
            points[axis.raw] = np.concatenate([points[axis.raw], axis.cuts, np.nextafter(axis.cuts, np.inf)])
            if not axis.raw.takes_missing:
                np.moveaxis(table, place, 0)[axis.missing] = np.nan
        average = _average(axes, table, members, rows)
        if len(group) == 1 and group[0] in if_missing and not group[0].is_categorical and (table[1:] == table[1]).all():
            # The term counts from the mean of the values that are there, so merely having one is no reason.
            start = start + table[1]
            table = table - table[1]
            average = np.zeros(len(start))
        if average is None:
            is_guessed = True
            average = np.nanmean(table.reshape(-1, len(start)), axis=0)
        average = np.array(list(map(_rounded, average.tolist())))
        table = np.where(np.isnan(table), average, table) + 0.0  # where the model gives no answer
        if table.any():
            lists.append(_list(axes, table, float(average[0])))
        if sum(len(rule_list.rules) for rule_list in lists) > MAX_RULES:
            raise Inexact(f"this {name} needs more than the {MAX_RULES:,} rules that a program holds; use fewer bins")
    if not lists and not terms:
        raise Inexact(f"this {name} gives every row the same answer")

    target = Target("target", fitted.classes)
    total = replace(fitted.total, start=tuple(start.tolist()))
    gives_reasons = len(start) == 1 and not uncentred and len(lists) + len(terms) <= MAX_CARD_LISTS
    notes = []
    if fitted.card:
        total = card_sum(fitted.card, target, lists)
    elif gives_reasons:
        total = replace(total, reasons=1)
        if is_guessed:
            notes.append(
                f"Reasons count from the plain mean of each list's bands. For its mean over rows, {HOW_TO_GIVE_ROWS}."
            )
    else:
        lists = [replace(rule_list, average=None) for rule_list in lists]
        if len(start) == 1:
            lack = f"the mean of {uncentred[0]!r} is not known; {HOW_TO_GIVE_ROWS}" if uncentred else ""
            notes.append(f"There are no reasons, as {lack or f'the model has over {MAX_CARD_LISTS} parts'}.")
    program = Program(
        features, target, tuple(lists), total, tuple(notes), card=fitted.card, lets=tuple(lets), terms=tuple(terms)
    )
    return program, {raw: np.append(values[np.isfinite(values)], list(raw.special)) for raw, values in points.items()}


def _feature(raw: RawColumn) -> Feature:
    return replace(feature_of(raw), special=tuple(ir.SpecialCode(*code) for code in raw.special.items()))


def _rows(sample: Sample | None, raws: Sequence[RawColumn], features: Sequence[Feature]) -> Rows:
    if sample is None:
        return {}
    frame = sample.read([str(raw.name_in_sample) for raw in raws])
    if len(frame) < _FEWEST_ROWS:
        return {}
    frame = frame.iloc[:: -(-len(frame) // _MOST_ROWS)]
    table = table_of({raw.name: frame[raw.name_in_sample] for raw in raws}, tuple(features), len(frame))
    return dict(zip(raws, table.with_levels(tuple(tuple(raw.levels) for raw in raws)).values, strict=True))


def _parts(
    fitted: Fitted, columns: Sequence[Derived]
) -> tuple[dict[tuple[RawColumn, float, float], list[_Straight]], list[Effect]]:
    """The straight lines, by their raw column and the limits that it is clipped to, and all else as effects."""
    straight: dict[tuple[RawColumn, float, float], list[_Straight]] = {}
    effects = list(fitted.effects)
    for position, coefficients in fitted.coefficients.items():
        column = columns[position]
        raw = column.raw
        shape = column.shape
        if not coefficients.any():
            continue
        if raw.kind is Kind.INTEGER and column.is_binned:
            raise both_ways(raw)
        if column.is_encoded or raw.kind in (Kind.BOOLEAN, Kind.CATEGORY) or isinstance(shape, Jumps):
            effects.append(Effect((position,), partial(_multiplied, coefficients)))
        elif isinstance(shape, Line):
            part = _Straight(column, shape, coefficients, fitted.centres.get(position))
            straight.setdefault((raw, shape.low, shape.high), []).append(part)
        else:
            raise Inexact(
                f"{shape} bends column {raw.name!r}, and a term of a sum is a straight line; bin the column instead, "
                "or work it out in the table and fit the model on that"
            )
    return straight, effects


def _multiplied(coefficients: Numbers, values: NDArray[Any]) -> Numbers:
    return np.asarray(values.astype(np.float64)[:, None] * coefficients)


def _centre(parts: Sequence[_Straight], values: Numbers | None, low: float, high: float) -> float | None:
    """The mean that the model kept, or else that of the rows, or else what a scaler or an imputer took for typical."""
    raw = parts[0].column.raw
    known = [part.centre for part in parts]
    if values is not None and not raw.is_categorical and np.isfinite(values).any():
        known.append(float(values[np.isfinite(values)].clip(low, high).mean()))
    known += [part.line.centre for part in parts]
    return next((_rounded(centre) for centre in known if centre is not None), None)


def _rounded(number: float) -> float:
    return 0.0 if abs(number) < 1e-12 else float(f"{number:.{max(_DIGITS, len(f'{abs(number):.0f}'))}g}")


def _clipped(name: str, low: float, high: float, taken: set[str]) -> ir.Derived:
    formula: ir.Formula = ir.Name(name)
    for function, limit in (("max", low), ("min", high)):
        if math.isfinite(limit):
            formula = ir.Call(function, (formula, limit))
    return ir.Derived(unused_name(f"{name}_clipped", taken), formula)


def _cuts(raw: RawColumn, effects: Sequence[Effect], columns: Sequence[Derived]) -> Numbers:
    """The raw numbers above which any of the effects may change."""
    probes: dict[int, Derived] = {}  # the one-hot columns of one set of bins share theirs
    for effect in () if raw.is_categorical else effects:
        for position in effect.columns:
            column = columns[position]
            if column.raw is raw:
                shape = column.shape
                probe = shape.probe if isinstance(shape, Jumps) else column.turning(effect.limits[position])
                probes[id(probe)] = probe
    return np.concatenate([np.empty(0), *map(breaks_of, probes.values())])


def _table(axes: Sequence[_Axis], effects: Sequence[Effect], columns: Sequence[Derived], scores: int) -> Numbers:
    shape = [len(axis.cases) for axis in axes]
    cases = {axis.raw: (axis.cases, cells.ravel()) for axis, cells in zip(axes, np.indices(shape), strict=True)}
    table = np.zeros((math.prod(shape), scores))
    for effect in effects:
        given = [(columns[position], *cases[columns[position].raw]) for position in effect.columns]
        table += effect.added(*(column(values)[cells] for column, values, cells in given))
    return table.reshape(*shape, scores)


def _average(axes: Sequence[_Axis], table: Numbers, effects: Sequence[Effect], rows: Rows) -> Numbers | None:
    known = [effect.average for effect in effects if effect.average is not None]
    if effects and len(known) == len(effects):
        return np.asarray(np.sum(known, axis=0))
    if rows:
        added = table[tuple(axis.cells(rows[axis.raw]) for axis in axes)]
        if not np.isnan(added).all():
            return np.asarray(np.nanmean(added, axis=0))
    return None


def _list(axes: Sequence[_Axis], table: Numbers, average: float) -> RuleList:
    *bands, (_, rest) = _bands(axes, table, names_all=len(axes) == 1)
    rules = tuple(Rule(f"r{number}", tests, added) for number, (tests, added) in enumerate(bands, 1))
    return RuleList(" & ".join(axis.raw.name for axis in axes), rules, Rule("default", (), rest), average=average)


def _bands(
    axes: Sequence[_Axis], table: Numbers, names_all: bool
) -> Iterator[tuple[tuple[Test, ...], tuple[float, ...]]]:
    """Within each band of the first axis, the bands of the others."""
    for tests, cell in axes[0].bands([part.tobytes() for part in table], names_all):
        if len(axes) == 1:
            yield tests, tuple(table[cell].tolist())
        else:
            yield from (((*tests, *more), added) for more, added in _bands(axes[1:], table[cell], names_all))

"""What is declared about each column of a raw table: as an earlier file has it, as the user says, or as it looks."""

import warnings
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rulec.base.names import suggestion
from rulec.tables.column_options import ColumnOptions
from rulec.tables.frames import declared_table
from rulec.tables.header import listed
from rulec.tables.order import order_by_numbers
from rulec.tables.screening import apparent_codes, placeholder_days
from rulec.tables.spelling import NOT_A_NUMBER
from rulec.tables.table import Table
from rulec.tables.units import refuse_fractions
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Feature, Kind, Label, SpecialCode
from rulec_runtime.text import number_text, plain_text


def declared(
    table: Table,
    options: ColumnOptions,
    earlier: Sequence[Feature] = (),
    settled: Container[str] = (),
    counts: NDArray[np.float64] | None = None,
) -> Table:
    """The table with its special codes and orders; also those that plainly show in a column that is not `settled`."""
    known = {(feature.name, feature.kind): feature for feature in earlier}
    features: list[Feature] = []
    found: dict[str, list[float]] = {}
    for position, feature in enumerate(table.features):
        name, values, levels = feature.name, table.values[position], table.levels[position]
        if former := known.get((name, feature.kind)):
            feature = _as_declared(feature, former, values)
        if name in options.special:
            feature = _with_codes(feature, options.special[name])
        is_open = name not in settled
        may_have_codes = is_open and options.finds_codes and options.special.get(name) != ()
        if may_have_codes and feature.kind is Kind.NUMBER:
            found[name] = _further_codes(feature, values, counts)
            feature = replace(feature, special=(*feature.special, *map(SpecialCode, found[name])))
        elif may_have_codes and feature.kind.is_date:
            feature = _with_placeholders_missing(feature, values)
        if name in options.ordered:
            feature = _with_order(feature, levels, options.ordered[name])
        elif feature.order or (is_open and feature.kind in (Kind.CATEGORY, Kind.INTEGER)):
            feature = with_apparent_order(feature, levels, position in table.ordered)
        features.append(feature)
    warn_of_codes(found)
    if list(map(_blanks, features)) == list(map(_blanks, table.features)):
        return replace(table, features=tuple(features))
    return declared_table(table, features)


def _further_codes(feature: Feature, values: NDArray[np.float64], counts: NDArray[np.float64] | None) -> list[float]:
    codes = (code for code in apparent_codes(values, counts) if code not in feature.codes)
    return [code for code in codes if not any(low <= code <= high for low, high in feature.missing_ranges)]


def _with_placeholders_missing(feature: Feature, seconds: NDArray[np.float64]) -> Feature:
    if not (days := [day for day in placeholder_days(seconds) if day not in feature.missing_members]):
        return feature
    undo = f"undo this with --special {f'{feature.name}='!r}"
    warnings.warn(f"read as no date: {', '.join(days)} in {feature.name!r}; {undo}", RulecWarning, stacklevel=2)
    return replace(feature, missing_members=(*feature.missing_members, *days))


def _blanks(feature: Feature) -> tuple[object, object]:
    return feature.missing_ranges, feature.missing_members


def check_declared_names(table: Table, options: ColumnOptions) -> None:
    for option, names in (("special", options.special), ("ordered", options.ordered)):
        for name in names:
            if name in options.derive:
                raise RulecError(f"{option} is for columns, but {name!r} is derived")
            if name not in table:
                raise RulecError(f"{option} names {name!r}, which is no column to learn from{suggestion(name, table)}")
    for name, codes in options.special.items():
        values = table.values[table.position[name]]
        if absent := [number_text(code.value) for code in codes if not np.any(values == code.value)]:
            message = f"column {name!r} never holds the code {', '.join(absent)}, so nothing is learned about it"
            warnings.warn(message, RulecWarning, stacklevel=2)


def _as_declared(found: Feature, former: Feature, values: NDArray[np.float64]) -> Feature:
    """With all that was declared before, and whatever else now means missing."""
    if not (found.format and found.format.unit):
        refuse_fractions(former, values)
    return replace(
        former,
        missing_ranges=tuple(dict.fromkeys((*former.missing_ranges, *found.missing_ranges))),
        missing_members=tuple(dict.fromkeys((*former.missing_members, *found.missing_members))),
        format=found.format if found.format and found.format.date else former.format,
    )


def _with_codes(feature: Feature, codes: tuple[SpecialCode, ...]) -> Feature:
    """They add to those that it has. None at all says that it has none."""
    if codes and feature.kind is not Kind.NUMBER:
        raise RulecError(f"special codes are for numbers, but {feature.name!r} is a {feature.kind}")
    for code in codes:
        if any(low <= code.value <= high for low, high in feature.missing_ranges):
            raise RulecError(f"{number_text(code.value)} means missing in {feature.name!r}, so it cannot be a code too")
    known = {code.value: code for code in feature.special} if codes else {}
    known |= {code.value: code for code in codes if code.reason or code.value not in known}
    return replace(feature, special=tuple(known.values()))


def _with_order(feature: Feature, levels: Sequence[Label], texts: Sequence[str]) -> Feature:
    if not texts:
        return replace(feature, order=())
    if feature.kind not in (Kind.CATEGORY, Kind.INTEGER):
        raise RulecError(
            f"ordered is for categories, but {feature.name!r} is a {feature.kind}, which has its own order"
        )
    by_text = {plain_text(level): level for level in levels}
    texts = [text if text in by_text else text.strip() for text in texts]
    if unlisted := [text for text in by_text if text not in texts]:
        raise RulecError(
            f"the order of column {feature.name!r} must list all its categories, but lacks {listed(unlisted)}"
            + "; if that means missing, give --missing" * all(text in NOT_A_NUMBER for text in unlisted)
        )
    order = (by_text.get(text, text) for text in texts if text in by_text or feature.kind is Kind.CATEGORY)
    return replace(feature, order=tuple(dict.fromkeys(order)))


def with_apparent_order(feature: Feature, levels: Sequence[Label], is_typed: bool = False) -> Feature:
    """`is_typed` says that a data frame has given the levels their order."""
    new = [level for level in levels if level not in (*feature.order, *feature.missing_members)]
    if not new:
        return feature
    if is_typed:
        return replace(feature, order=tuple(levels))
    if feature.kind is Kind.CATEGORY and (order := order_by_numbers([*feature.order, *new])):
        blanks = (level for level in new if level in NOT_A_NUMBER)
        return replace(feature, order=order, missing_members=(*feature.missing_members, *blanks))
    if feature.order:
        raise RulecError(
            f"column {feature.name!r} has {listed(list(map(plain_text, new)))}, which its recorded order lacks; "
            "give the whole order with --ordered"
        )
    return feature


def warn_of_codes(found: Mapping[str, Sequence[float]]) -> None:
    if not (found := {name: codes for name, codes in found.items() if codes}):
        return
    columns_by_codes: dict[str, list[str]] = {}
    for name, codes in found.items():
        columns_by_codes.setdefault(", ".join(map(number_text, codes)), []).append(name)
    where = "; ".join(f"{codes} in {listed(names)}" for codes, names in columns_by_codes.items())
    name, codes = next(iter(found.items()))
    warnings.warn(
        f"read as special codes, not as amounts: {where}. Give a code its reason with "
        f"--special {f'{name}={number_text(codes[0])}:Its meaning'!r}, or undo this with --special {f'{name}='!r}",
        RulecWarning,
        stacklevel=2,
    )

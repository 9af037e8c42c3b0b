"""The category that each of XGBoost's codes stands for. A model keeps the names only from version 3.1 on."""

import warnings
from collections.abc import Callable
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pandas as pd

from rulec.ensembles.columns import Inputs
from rulec.ensembles.sample import HOW_TO_GIVE_ROWS, distinct_values, holds_categories
from rulec.tables.frames import as_table
from rulec.tables.screening import warn_of_spellings
from rulec_runtime.errors import RulecError, RulecWarning

Json = dict[str, Any]
Categories = dict[int, list[Any]]


def read_categories(booster: Any, forest: Json, inputs: Inputs) -> tuple[Categories, dict[int, Callable[[Any], Any]]]:
    """The categories of some columns, and for each what turns its values into the form that the model takes."""
    stored = {
        position: _names(entry, inputs, position) if "offsets" in entry else entry["values"]
        for position, entry in enumerate(forest.get("cats", {}).get("enc", []))
        if entry["values"] or entry.get("offsets")
    }
    if stored or not booster.feature_names:  # a model without names was fitted on an array, which holds the codes
        return stored, {position: partial(_cast, known) for position, known in stored.items()}
    found = _of_sample(booster, forest, inputs)
    return found, {position: partial(_coded, known) for position, known in found.items()}


def _names(entry: Json, inputs: Inputs, position: int) -> list[str]:
    """XGBoost counts characters where it means bytes, and so cuts short a list of names that are not ASCII."""
    stored, offsets = bytes(byte % 256 for byte in entry["values"]), entry["offsets"]
    if stored.isascii():
        return [stored[start:end].decode() for start, end in pairwise(offsets)]
    for column in inputs.examples([position]) or []:
        names = list(map(str, distinct_values(column)))
        lengths = ([len(name) for name in names], [len(name.encode()) for name in names])
        if "".join(names).encode().startswith(stored) and any([0, *accumulate(own)] == offsets for own in lengths):
            return names
    raise RulecError(
        f"XGBoost damages category names that are not ASCII, as in column {inputs.columns[position].raw.name!r}; "
        f"{HOW_TO_GIVE_ROWS}, with all of its categories"
    )


def _of_sample(booster: Any, forest: Json, inputs: Inputs) -> Categories:
    """An older model knows a category only by its place among those of the training frame's column."""
    highest = _highest_codes(forest)
    found: Categories = {}
    for position, kind in enumerate(booster.feature_types or ()):
        if kind != "c" or inputs.columns[position].is_encoded:
            continue
        name, column = inputs.columns[position].raw.name, next(iter(inputs.examples([position]) or []), None)
        lack = f"this XGBoost model keeps only codes for the categories of column {name!r}, as any before 3.1 does"
        if column is None or not column.notna().any():
            raise RulecError(f"{lack}; {HOW_TO_GIVE_ROWS}, with all of its categories")
        known = found[position] = distinct_values(column)
        is_typed = inputs.sample is not None and not inputs.sample.is_from_file
        if is_typed and not holds_categories(column) and known != list(range(len(known))):
            raise RulecError(
                f"{lack}, and your column holds numbers, which may be codes or values; give it pandas' type for "
                "categories, as in training (for codes, pd.Categorical(column, range(count)))"
            )
        if not is_typed and holds_categories(column):  # a spelling of missing would shift the codes after it
            warn_of_spellings(as_table({name: column}))
        if highest.get(position, -1) >= len(known):
            raise RulecError(f"{lack}; it has at least {highest[position] + 1}, but your rows have {len(known)}")
    if found:
        listed = ", ".join(repr(inputs.columns[position].raw.name) for position in found)
        message = (
            f"this XGBoost model does not name the categories of {listed}, so they are taken from your rows, in their "
            "declared or else their sorted order; they must be just those of the training rows, in the same order"
        )
        warnings.warn(message, RulecWarning, stacklevel=2)
    return found


def _highest_codes(forest: Json) -> dict[int, int]:
    highest: dict[int, int] = {}
    for tree in forest["trees"]:
        parts = (tree[f"categories_{part}"] for part in ("nodes", "segments", "sizes"))
        for node, start, size in zip(*parts, strict=True):
            column = tree["split_indices"][node]
            highest[column] = max([highest.get(column, -1), *tree["categories"][start : start + size]])
    return highest


def _cast(categories: list[Any], column: "pd.Series[Any]") -> Any:
    """XGBoost refuses an unseen name. Casting to the training categories, as its users must, makes it missing."""
    known = pd.Index(categories)
    return pd.Categorical.from_codes(known.get_indexer(pd.Index(column)), known)


def _coded(categories: list[Any], column: "pd.Series[Any]") -> Any:
    codes = _cast(categories, column).codes
    return np.where(codes < 0, np.nan, codes)

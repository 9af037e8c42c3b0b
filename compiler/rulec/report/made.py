"""A file's record of how it was made, in a reader's words."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

from rulec.report.wording import label_words
from rulec_runtime.ir import Label, Program

_TITLES = {
    "rulec": "Version of rulec",
    "rows": "Rows learned from",
    "data": "Hash of the data",
    "holdout": "Share held out",
    "cutoff": "Cut-off of the model",
    "weights": "Case weights",
    "class_weight": "Class weights",
    "ban": "Banned",
    "ignore": "Left out",
    "counts": "Cases in a row",
    "positive_class": "The event",
    "split_by": "Held out: the latest by",
    "value": "Value to catch",
    "special": "Special codes looked for",
    "increasing": "Risk never falls with",
    "decreasing": "Risk never rises with",
    "peak": "Risk has one peak in",
    "valley": "Risk has one valley in",
    "max_flagged": "Largest share to flag",
    "min_precision": "Least precision",
    "never_missing": "Never missing when learned",
    "pin": "Pinned rules",
    "pinned_lists": "Lists with fixed bands",
    "only_pinned": "No other lists",
    "start_from": "Started from the rules",
    "refreshed_rows": "Rows refreshed on",
    "refreshed_data": "Hash of those rows",
}


def has_own_costs(program: Program) -> bool:
    """Whether the rules were made to give another class than the likeliest."""
    return any(name in ("class_weight", "costs", "max_flagged", "min_precision", "cutoff") for name, _ in program.made)


def made_lines(program: Program) -> Iterator[tuple[str, str]]:
    for name, values in program.made:
        yield _TITLES.get(name) or name.replace("_", " ").capitalize(), _words(name, values, program.target.classes)


def _words(name: str, values: Sequence[Any], classes: Sequence[Label]) -> str:
    texts = list(map(label_words, values))
    if name.endswith("rows") and len(values) == 1 and isinstance(values[0], int):
        return f"{values[0]:,}"
    if name == "class_weight" and len(values) % 2 == 0:
        return ", ".join(map("=".join, zip(texts[::2], texts[1::2], strict=True)))
    if name == "costs" and len(values) == len(classes) ** 2:
        cells = zip(product(map(label_words, classes), repeat=2), texts, strict=True)
        unusual = [
            f"{cost} for taking {true} for {said}" for (true, said), cost in cells if true != said and cost != "1"
        ]
        rest = ["1 for any other mistake"] if len(unusual) < len(values) - len(classes) else []
        return "; ".join([*unusual, *rest]) if unusual else "1 for any mistake"
    return ", ".join(texts)

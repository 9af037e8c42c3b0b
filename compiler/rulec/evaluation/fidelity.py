"""How well finished rules explain what they aim at: precision and recall by rule, and fidelity overall."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulec.evaluation.counts import predicted
from rulec.evaluation.metrics import ClassQuality, quality_of
from rulec.tables.labels import Labels
from rulec.tables.table import Table
from rulec_runtime.batch import rule_masks
from rulec_runtime.ir import Outcome, Program
from rulec_runtime.text import counted, format_condition

_RULES_SHOWN = 100


@dataclass(frozen=True)
class Fidelity:
    """The share of rows on which the rules agree: of all, of the classes explained, and of the others.

    `rules` has a row per rule, measured on every row for which it holds. A share of no rows is NaN.
    """

    overall: float
    positives: float
    negatives: float
    rows: int
    rules: pd.DataFrame


def measure_fidelity(program: Program, table: Table, goal: Labels, explained: Collection[Outcome]) -> Fidelity:
    """The classes that are not explained count as one, for which the default stands."""
    classes = program.target.classes
    default = program.lists[0].default.outcome
    is_explained = np.array([label in explained and label != default for label in classes])
    merged = np.where(is_explained, np.arange(len(classes)), is_explained.argmin())
    quality = quality_of(merged[predicted(program, table).values], Labels(goal.target, merged[goal.values]))
    assert isinstance(quality, ClassQuality)
    covered = chain((goal.values[rows] for rows in rule_masks(program, table)), [goal.values])
    counts = [np.bincount(values, minlength=len(classes)) for values in covered]
    positives, negatives = quality.recall_of(is_explained), quality.recall_of(~is_explained)
    return Fidelity(
        quality.accuracy, positives, negatives, table.row_count, rule_frame(program, np.array(counts, np.float64))
    )


def rule_frame(program: Program, counts: NDArray[np.float64]) -> pd.DataFrame:
    """`counts` has each rule's rows by class and, last, those of the whole table."""
    rules = program.rules
    outcomes = np.array([program.target.classes.index(rule.outcome) for rule in rules], np.intp)
    rows = pd.Series(counts[:-1].sum(axis=1))
    right = pd.Series(counts[np.arange(len(rules)), outcomes])
    columns = {
        "rule_id": [rule.id for rule in rules],
        "condition": [format_condition(rule.tests) for rule in rules],
        "outcome": [rule.outcome for rule in rules],
        "length": [rule.length for rule in rules],
        "rows": rows.astype("Int64"),
        "precision": right / rows,
        "recall": right / counts[-1, outcomes],
    }
    return pd.DataFrame(columns)


def fidelity_text(against: str, measured: Mapping[str, Fidelity]) -> str:
    """Two tables, with columns or lines for each named set of rows."""
    by_rule = {
        name: part.rules.set_index("rule_id")[["rows", "precision", "recall"]] for name, part in measured.items()
    }
    rules = pd.concat(by_rule, axis=1).rename_axis(None)
    lines = {
        f"{counted(part.rows, name + ' row')}": (part.overall, part.positives, part.negatives)
        for name, part in measured.items()
    }
    overall = pd.DataFrame.from_dict(lines, orient="index", columns=["overall", "positives", "negatives"])
    sections = [f"Fidelity to {against}\n{_plain(overall)}"]
    if len(rules):
        rest = f"\n  ... and {len(rules) - _RULES_SHOWN:,} more" if len(rules) > _RULES_SHOWN else ""
        sections.insert(0, f"Each rule alone, against {against}\n{_plain(rules.head(_RULES_SHOWN))}{rest}")
    return "\n\n".join(sections)


def _plain(frame: pd.DataFrame) -> str:
    text = frame.to_string(float_format="{:.3f}".format, na_rep="-")
    return "\n".join(f"  {line}".rstrip() for line in text.splitlines())

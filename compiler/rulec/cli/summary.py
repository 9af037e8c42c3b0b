"""What `learn` and `build` print: the rules, and how they do on held-out rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.cli.terminal import columns_text
from rulec.cli.training import Run
from rulec.language.printer import rule_text
from rulec.learners.quality import predicted, quality, quality_per_class
from rulec.learners.shrinking import best_outcome
from rulec.learners.stel.levels import as_levels, recorded_cuts
from rulec.tables.files import Dataset
from rulec.tables.labels import Labels
from rulec_runtime.ir import Program, Rule, Vote
from rulec_runtime.text import counted, plain_text

_RULES_SHOWN = 100
_CLASSES_SHOWN = 6


def rules_text(program: Program) -> str:
    how = "each that matches casts a vote" if isinstance(program.combine, Vote) else "the first that matches decides"
    conditions = counted(sum(rule.length for rule in program.rules), "condition")
    lines = [f"{counted(len(program.rules), 'rule')} with {conditions}; {how}."]
    lines += [f"  {rule_text(rule)}{_statistics(program, rule)}" for rule in program.rules[:_RULES_SHOWN]]
    if len(program.rules) > _RULES_SHOWN:
        lines.append(f"  ... and {len(program.rules) - _RULES_SHOWN:,} more in the file")
    default = program.lists[0].default
    lines.append(f"  {rule_text(default)}{_statistics(program, default)}")
    return "\n".join([*lines, *program.notes])


def quality_text(run: Run) -> str:
    describe = run.learned.describe
    of_method = describe(run.held_out.table if run.held_out else None) if describe else ""
    return "\n\n".join(filter(None, [of_method, _held_out_text(run)]))


def _held_out_text(run: Run) -> str:
    if run.held_out is None:
        return "No rows were held out, so there is no figure for new data."
    classes = run.learned.program.target.classes
    shown = classes if len(classes) <= _CLASSES_SHOWN or run.task.model else ()
    heading = f"On {counted(run.held_out.table.row_count, 'held-out row')}"
    rows = [[heading, "all", *(f"class {plain_text(label)}" for label in shown)]]
    for name, predictions, truth in _comparisons(run, run.held_out):
        figures = [quality(predictions, truth), *(quality_per_class(predictions, truth).tolist() if shown else [])]
        rows.append([f"  {name}", *(_figure(value, bool(classes)) for value in figures)])
    caveat = "\nThe model may have seen these rows in its training." if run.task.model else ""
    return columns_text(rows) + caveat


def _comparisons(run: Run, held_out: Dataset) -> Iterator[tuple[str, NDArray[Any], Labels]]:
    """Each line of the table: its name, some predictions, and what they are held against."""
    program, table, ensemble = run.learned.program, held_out.table, run.learned.ensemble or run.task.model
    is_class, cuts = bool(program.target.classes), recorded_cuts(program)

    def as_in_rules(labels: Labels) -> Labels:
        return as_levels(labels, cuts) if cuts else labels

    rules = predicted(program, table).values
    source = ensemble and as_in_rules(Labels(run.task.target, ensemble.predict(table)))
    if held_out.labels and run.task.labels:
        measure, labels = "accuracy" if is_class else "RMSE", as_in_rules(held_out.labels)
        yield f"{measure} of the rules", rules, labels
        if ensemble and source:
            yield f"{measure} of the {ensemble.name}", source.values, labels
        guess = np.full(table.row_count, best_outcome(as_in_rules(run.task.labels)))
        yield f"{measure} of the {'majority guess' if is_class else 'mean'}", guess, labels
    if run.task.model and source:
        yield "fidelity to the model" if is_class else "RMSE from the model", rules, source


def _figure(value: float, is_share: bool) -> str:
    if np.isnan(value):
        return "-"
    return f"{value:.3f}" if is_share else f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"


def _statistics(program: Program, rule: Rule) -> str:
    parts = [] if rule.rows is None else [counted(rule.rows, "row")]
    if rule.probabilities:
        parts.append(f"p={rule.probabilities[program.target.classes.index(rule.outcome)]:.2f}")
    return f"  [{', '.join(parts)}]" if parts else ""

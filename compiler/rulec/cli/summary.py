"""What `learn` and `build` print: the rules, and how they do on held-out rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.cli.terminal import columns_text
from rulec.cli.training import Run
from rulec.language.printer import rule_text
from rulec.learners.quality import predicted, quality, quality_per_class
from rulec.learners.shrinking import best_outcome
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
    table, labels, ensemble = run.held_out.table, run.held_out.labels, run.learned.ensemble or run.task.model
    rules = predicted(run.learned.program, table).values
    source = ensemble and Labels(run.task.target, ensemble.predict(table))
    is_class = bool(run.task.target.classes)
    lines: list[tuple[str, NDArray[Any], Labels]] = []
    if labels and run.task.labels:
        measure = "accuracy" if is_class else "RMSE"
        lines.append((f"{measure} of the rules", rules, labels))
        if ensemble and source:
            lines.append((f"{measure} of the {ensemble.name}", source.values, labels))
        guess = np.full(table.row_count, best_outcome(run.task.labels))
        lines.append((f"{measure} of the {'majority guess' if is_class else 'mean'}", guess, labels))
    if run.task.model and source:
        lines.append(("fidelity to the model" if is_class else "RMSE from the model", rules, source))
    classes = run.task.target.classes if len(run.task.target.classes) <= _CLASSES_SHOWN or run.task.model else ()
    rows = [
        [
            f"On {counted(table.row_count, 'held-out row')}",
            "all",
            *(f"class {plain_text(c)}" for c in classes),
        ]
    ]
    for name, predictions, truth in lines:
        per_class = quality_per_class(predictions, truth).tolist() if classes else []
        rows.append([f"  {name}", *(_figure(value, is_class) for value in [quality(predictions, truth), *per_class])])
    caveat = "\nThe model may have seen these rows in its training." if run.task.model else ""
    return columns_text(rows) + caveat


def _figure(value: float, is_share: bool) -> str:
    if np.isnan(value):
        return "-"
    return f"{value:.3f}" if is_share else f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"


def _statistics(program: Program, rule: Rule) -> str:
    parts = [] if rule.rows is None else [counted(rule.rows, "row")]
    if rule.probabilities:
        parts.append(f"p={rule.probabilities[program.target.classes.index(rule.outcome)]:.2f}")
    return f"  [{', '.join(parts)}]" if parts else ""

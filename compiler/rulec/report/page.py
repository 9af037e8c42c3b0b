"""Gathers the parts of the report, and lays the page out."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup

from rulec.analysis.staleness import stale_rules
from rulec.base.version import VERSION
from rulec.ensembles.teacher import Teacher
from rulec.evaluation.counts import event_of
from rulec.evaluation.levels import in_classes_of
from rulec.evaluation.segments import FEW_ROWS, Cohort, Grouping, Scored
from rulec.evaluation.splits import repeated_rows
from rulec.language.printer import fingerprint
from rulec.report import findings, plots, rules, wording
from rulec.report.columns import column_faults, features_sheet, formulas_sheet
from rulec.report.drift import Drift, periods_of, verdict
from rulec.report.groups import Groups
from rulec.report.quality import accuracy
from rulec.report.risk import cutoffs_sheet, labelled_bands, risk_of
from rulec.report.sheets import PRESENT, figure
from rulec.tables.files import Dataset
from rulec.tables.labels import Labels
from rulec.tables.table import Table
from rulec.tables.weights import Counts, Weights
from rulec.verification.verdicts import Verdict
from rulec_runtime.ir import Program, Sum, Vote
from rulec_runtime.text import counted, number_text

_LONGEST_WORD = 14
_LEAK = "Likely leak:"


def _breakable(text: str) -> Markup:
    """So that no table is wider than the sheet, a name breaks after an underscore, and a very long word anywhere."""
    parts = Markup("<wbr>").join(re.split(r"(?<=[^\W_]_)", text))
    is_long = max(map(len, re.split(r"\s|(?<=[^\W_])_|(?<=[^\W\d])-(?=[^\W\d])", text))) > _LONGEST_WORD
    return Markup('<span class="long">{}</span>').format(parts) if is_long else parts


_FILTERS = {
    "breakable": _breakable,
    "amount": wording.amount,
    "counted": counted,
    "exact": number_text,
    "joined": wording.joined,
    "label": wording.label_words,
    "outcome": wording.outcome_words,
    "some_of": wording.some_of,
    "thousands": "{:,}".format,
    "verdict": verdict,
    "visible": wording.visible,
}
_GLOBALS = {
    "few_rows": FEW_ROWS,
    "present": PRESENT,
    "version": VERSION,
    "figure": figure,
    "percent": wording.percent,
    "amount": wording.amount,
    "score": wording.score,
}


def report_html(
    program: Program,
    held_out: Dataset | Cohort | None,
    *,
    model: Teacher | None = None,
    model_is_users: bool = True,
    cutoff: float | None = None,
    training: Labels | None = None,
    training_weights: Weights = None,
    learned_from: Table | None = None,
    repeated: int = 0,
    grouping: Grouping | None = None,
    positive_class: Any = None,
    verdicts: Sequence[Verdict] = (),
    newer: Cohort | None = None,
    period: str | None = None,
    data_name: str = "",
    newer_name: str = "",
    weights_name: str = "",
    held_out_by_rulec: bool = False,
) -> str:
    """The page. The simplest guess comes from the `training` labels, if they are known.

    It calls the rows held out only if `held_out_by_rulec`, and if they do not repeat those of `learned_from`.
    Without that table, `repeated` says how many of them are known to be training rows.
    """
    scored = None
    if held_out is not None:
        scored = Scored(program, _cohort(program, held_out), model, positive_class, model_is_users)
    event = scored.event if scored else event_of(program, positive_class)
    # Two grouped tables have the same rows, though not the same cases.
    if scored and learned_from is not None and not isinstance(scored.weights, Counts):
        repeated = repeated_rows(scored.table, learned_from)
    is_held_out = held_out_by_rulec and not repeated
    # Probabilities that were learned with weights say nothing about rows that are counted once each.
    was_weighted = bool(dict(program.made).keys() & {"weights", "counts"})
    is_comparable = not was_weighted or (scored is not None and scored.weights is not None)
    listed = rules.entries(program, scored, event, is_comparable)
    title = "Source model" if model_is_users else "Model for comparison"
    values = {
        **_of_program(program, scored),
        "scored": scored,
        "event": None if event is None else wording.class_words(program.target, program.target.classes[event]),
        "listed": [entry for of_list in listed for entry in of_list],
        "rules_sheet": rules.rules_sheet(program, scored, listed, "Held out" if is_held_out else "Measured"),
        "model_name": model.name if model and scored else None,
        "model_title": title,
        "imitates": bool(model and scored and model_is_users),
        "cutoff": cutoff,
        "guessed_from": "these rows" if training is None else "the rows that were learned from",
        "verdicts": verdicts,
        "failed": [verdict.target for verdict in verdicts if verdict.failure or verdict.mismatches],
        "repeated": repeated,
        "is_held_out": is_held_out,
        "is_comparable": is_comparable,
        "data_name": data_name,
        "newer_name": newer_name,
        "weights_name": weights_name,
        **dict.fromkeys(("accuracy", "risk", "cutoffs", "groups", "drift", "periods", "findings")),
    }
    if scored:
        later = scored.on(_cohort(program, newer)) if newer else None
        values["accuracy"] = accuracy(scored, training and in_classes_of(program, training), training_weights, title)
        values["risk"] = risk_of(scored, title)
        values["cutoffs"] = cutoffs_sheet(scored)
        values["groups"] = grouping and Groups(scored, grouping, is_comparable)
        values["drift"] = later and Drift(scored, later)
        values["periods"] = periods_of(scored, later, period)
        values["findings"] = list(_findings(scored, values))
    return _environment().get_template("page.html.j2").render(values | {"plots": _plots(program, scored, values)})


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rulec.report", "layout"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= _FILTERS
    environment.globals |= _GLOBALS
    return environment


def _cohort(program: Program, rows: Dataset | Cohort) -> Cohort:
    if isinstance(rows, Dataset):
        rows = Cohort(rows.table, rows.labels, np.full(rows.table.row_count, rows.labels is not None), rows.weights)
    return replace(rows, labels=rows.labels and in_classes_of(program, rows.labels))


def _of_program(program: Program, scored: Scored | None) -> dict[str, Any]:
    form = "vote" if program.combine else "list"
    if isinstance(program.combine, Sum):
        form = "card" if program.card else "additive" if rules.is_additive(program) else "sum"
    return {
        "program": program,
        "classes": program.target.classes,
        "form": form,
        "class_words": partial(wording.class_words, program.target),
        "fingerprint": fingerprint(program),
        "stale": stale_rules(program),
        "leaks": [note for note in program.notes if note.startswith(_LEAK)],
        "has_own_costs": wording.has_own_costs(program),
        "made": list(wording.made_lines(program)),
        "lengths": [rule.length for rule in program.rules],
        "formulas_sheet": formulas_sheet(program, scored),
        "terms_sheet": rules.terms_sheet(program),
        "scale_sheet": program.card and rules.scale_sheet(program, program.card),
        "decisions": list(rules.decision_sheets(program, scored)),
        "features_sheet": features_sheet(program, scored),
        "unused": [feature.name for feature in program.features if feature not in program.inputs],
    }


def _findings(scored: Scored, parts: dict[str, Any]) -> Iterator[str]:
    """Faults in the data come first, as they may explain all the rest."""
    yield from (f"In the measured rows, {sentence}" for *_, sentence in column_faults(scored))
    if parts["drift"]:
        yield from findings.of_drift(parts["drift"])
    elif parts["periods"]:
        yield from findings.of_periods(parts["periods"])
    yield from findings.of_accuracy(scored, parts["accuracy"], parts["model_title"], parts["has_own_costs"])
    if parts["risk"]:
        yield from findings.of_risk(parts["risk"], parts["model_title"])
    if parts["is_comparable"]:
        yield from findings.of_level(scored)
    if parts["groups"]:
        yield from parts["groups"].findings()
    yield from findings.of_rules(parts["listed"], not scored.program.target.classes)


def _plots(program: Program, scored: Scored | None, parts: dict[str, Any]) -> dict[str, str]:
    drawn: dict[str, str] = {"size": plots.size_curve(program.curve, len(program.rules))} if program.curve else {}
    if scored is None:
        return drawn
    if program.combine is None:
        drawn["flow"] = plots.flow(program, scored.by_rule(), scored.is_weighted)
    elif isinstance(program.combine, Vote):
        drawn["flow"] = plots.votes(scored.votes, scored.cases)
    if parts["risk"]:
        drawn["calibration"] = plots.calibration(parts["risk"].bands)
    if not program.target.classes and scored.are_enough(scored.known):
        drawn["residuals"] = plots.residuals(scored, labelled_bands(scored, scored.predictions))
    return drawn

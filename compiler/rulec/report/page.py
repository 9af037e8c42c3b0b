"""Gathers the parts of the report, and lays the page out."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup

from rulec.analysis.monotonicity import positive_position
from rulec.analysis.staleness import stale_rules
from rulec.base.version import VERSION
from rulec.ensembles.teacher import Teacher
from rulec.evaluation.levels import in_classes_of
from rulec.evaluation.segments import Cohort, Grouping, Scored
from rulec.evaluation.splits import repeated_rows
from rulec.language.printer import fingerprint
from rulec.report import findings, plots, rules, wording
from rulec.report.columns import column_faults, features_sheet
from rulec.report.drift import drift_of, verdict
from rulec.report.groups import groups_of
from rulec.report.made import has_own_costs, made_lines
from rulec.report.quality import accuracy
from rulec.report.risk import risk_of
from rulec.report.sheets import figure
from rulec.tables.files import Dataset
from rulec.tables.labels import Labels
from rulec.tables.table import Table
from rulec.tables.weights import Weights
from rulec.verification.verdicts import Verdict
from rulec_runtime.ir import Program, Sum, Vote, has_probabilities
from rulec_runtime.text import counted, number_text

_LONGEST_WORD = 14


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
    "figure": figure,
    "percent": wording.percent,
    "amount": wording.amount,
    "score": wording.score,
    "times": wording.times,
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
    data_name: str = "",
    newer_name: str = "",
    weights_name: str = "",
    held_out_by_rulec: bool = False,
) -> str:
    """The page. The simplest guess comes from the `training` labels, if they are known.

    It calls the rows held out only if `held_out_by_rulec`, and if they do not repeat those of `learned_from`.
    Without that table, `repeated` says how many of them are known to be training rows.
    """
    positive = _positive(program, positive_class)
    scored = None if held_out is None else Scored(program, _cohort(program, held_out), model, positive, model_is_users)
    positive = scored.positive if scored else len(program.target.classes) - 1 if positive is None else positive
    repeated = repeated_rows(scored.table, learned_from) if scored and learned_from is not None else repeated
    is_held_out, stale = held_out_by_rulec and not repeated, stale_rules(program)
    # Probabilities that were learned with weights say nothing about rows that are counted once each.
    is_comparable = dict(program.made).keys().isdisjoint(("weights", "counts")) or (
        scored is not None and scored.weights is not None
    )
    listed = rules.entries(program, scored, positive, is_comparable)
    lay_out = rules.card_sheet if program.card else rules.rules_sheet
    values = {
        **_of_program(program, scored),
        "scored": scored,
        "positive": wording.class_words(program.target.classes[positive]) if program.target.classes else None,
        "listed": listed,
        "rules_sheet": lay_out(program, listed, "Held out" if is_held_out else "Measured"),
        "model_name": model.name if model and scored else None,
        "model_title": "Source model" if model_is_users else "Model for comparison",
        "imitates": bool(model and scored and model_is_users),
        "cutoff": cutoff,
        "guessed_from": "these rows" if training is None else "the rows that were learned from",
        "verdicts": verdicts,
        "failed": [verdict.target for verdict in verdicts if verdict.failure or verdict.mismatches],
        "stale": stale,
        "repeated": repeated,
        "is_held_out": is_held_out,
        "is_comparable": is_comparable,
        "data_name": data_name,
        "newer_name": newer_name,
        "weights_name": weights_name,
        **dict.fromkeys(("accuracy", "risk", "groups", "drift", "findings")),
    }
    if scored:
        title = values["model_title"]
        values["accuracy"] = accuracy(scored, training and in_classes_of(program, training), training_weights, title)
        values["risk"] = risk_of(scored, title)
        values["groups"] = grouping and groups_of(scored, grouping, is_comparable)
        values["drift"] = newer and drift_of(scored, Scored(program, _cohort(program, newer), None, positive))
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


def _positive(program: Program, given: Any) -> int | None:
    """None where the file gives no sign, so that the rows must tell which class is the rarest."""
    has_rates = len(program.target.classes) == 2 and not program.combine and program.lists[0].default.rows is not None
    is_known = given is not None or program.card or "positive_class" in dict(program.made) or has_rates
    return positive_position(program, given) if is_known else None


def _of_program(program: Program, scored: Scored | None) -> dict[str, Any]:
    tested = {feature.name for feature in program.inputs}
    form = "sum" if isinstance(program.combine, Sum) else "vote" if program.combine else "list"
    return {
        "program": program,
        "classes": program.target.classes,
        "form": "card" if program.card else form,
        "fingerprint": fingerprint(program),
        "has_probabilities": has_probabilities(program),
        "has_own_costs": has_own_costs(program),
        "made": list(made_lines(program)),
        "lengths": [rule.length for rule in program.rules],
        "scale_sheet": program.card and rules.scale_sheet(program, program.card),
        "features_sheet": features_sheet(program, scored),
        "unused": [feature.name for feature in program.features if feature.name not in tested],
        "version": VERSION,
    }


def _findings(scored: Scored, parts: dict[str, Any]) -> Iterator[str]:
    """Faults in the data come first, as they may explain all the rest."""
    yield from (f"In the measured rows, {sentence}" for *_, sentence in column_faults(scored))
    if parts["drift"]:
        yield from findings.of_drift(parts["drift"])
    yield from findings.of_accuracy(scored, parts["accuracy"], parts["has_own_costs"])
    if parts["risk"]:
        yield from findings.of_risk(parts["risk"], parts["model_title"], parts["is_comparable"])
    if parts["groups"]:
        yield from findings.of_groups(parts["groups"], parts["is_comparable"])
    yield from findings.of_rules(parts["listed"])


def _plots(program: Program, scored: Scored | None, parts: dict[str, Any]) -> dict[str, str]:
    drawn: dict[str, str] = {"size": plots.size_curve(program.curve, len(program.rules))} if program.curve else {}
    if scored is None:
        return drawn
    if program.combine is None:
        drawn["flow"] = plots.flow(program, scored.rules, scored.weights is not None)
    elif isinstance(program.combine, Vote):
        drawn["flow"] = plots.votes(scored.votes)
    if parts["risk"]:
        drawn["calibration"] = plots.calibration(parts["risk"].bands)
    if len(scored.known) and not program.target.classes:
        drawn["residuals"] = plots.residuals(scored.predictions[scored.known], scored.truth[scored.known])
    return drawn

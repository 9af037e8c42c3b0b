"""Gathers the figures, and lays the page out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jinja2
import numpy as np

from rulec.base.version import VERSION
from rulec.ensembles.teacher import Teacher
from rulec.evaluation.assessment import Assessment, assess
from rulec.evaluation.segments import Scored, score
from rulec.language.printer import fingerprint
from rulec.report import plots, wording
from rulec.report.drift import Movement, movements
from rulec.report.findings import findings, stated_probability
from rulec.report.quality import quality_tables
from rulec.tables.files import Dataset
from rulec.tables.frames import declared_table
from rulec.tables.labels import Labels
from rulec.verification.verdicts import Verdict
from rulec_runtime.ir import Feature, Program, Sum, Vote
from rulec_runtime.text import counted, number_text, plain_text

_VOTERS_SHOWN = 200
_FILTERS = {
    "amount": wording.amount,
    "counted": counted,
    "exact": number_text,
    "joined": wording.joined,
    "label": wording.label_words,
    "percent": wording.percent,
    "plain": plain_text,
    "some_of": wording.some_of,
    "thousands": "{:,}".format,
    "visible": wording.visible,
    "words": wording.test_words,
}


def report_html(
    program: Program,
    held_out: Dataset | None,
    *,
    model: Teacher | None = None,
    training: Labels | None = None,
    verdicts: Sequence[Verdict] = (),
    newer: Dataset | None = None,
    data_name: str = "",
    newer_name: str = "",
    held_out_by_rulec: bool = False,
) -> str:
    """The page. It says that the rows were kept from the learner only if `held_out_by_rulec`.

    The simplest guess comes from the `training` labels, if they are known.
    """
    scored = None if held_out is None else score(program, held_out)
    assessment = assess(program, held_out, model, training) if held_out else None
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rulec.report", "layout"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= _FILTERS
    environment.globals |= {"program": program, "classes": program.target.classes, "stated": stated_probability}
    return environment.get_template("page.html.j2").render(
        **_of_program(program, scored),
        **_of_data(program, scored, assessment, newer),
        guessed_from="these rows" if training is None else "the rows that were learned from",
        model_name=model.name if model and scored else None,
        verdicts=verdicts,
        failed=[verdict.target for verdict in verdicts if verdict.failure or verdict.mismatches],
        data_name=data_name,
        newer_name=newer_name,
        held_out_by_rulec=held_out_by_rulec,
        version=VERSION,
    )


def _of_program(program: Program, scored: Scored | None) -> dict[str, Any]:
    rules = program.lists[0].all_rules
    tested = {feature.name for feature in program.inputs}
    return {
        "form": "sum" if isinstance(program.combine, Sum) else "vote" if program.combine else "list",
        "fingerprint": fingerprint(program),
        "lengths": [rule.length for rule in program.rules],
        "shown": [(rules[place], scored.rules[place] if scored else None) for place in _shown(program, scored)],
        "uses": feature_uses(program, scored),
        "unused": [feature.name for feature in program.features if feature.name not in tested],
        "curve_plot": plots.size_curve(program.curve, len(program.rules)) if program.curve else None,
    }


def _of_data(
    program: Program, scored: Scored | None, assessment: Assessment | None, newer: Dataset | None
) -> dict[str, Any]:
    if scored is None or assessment is None:
        return {"scored": None, "quality": None, "findings": [], "flow_plot": None, "drift": None}
    quality = quality_tables(program.target.classes, assessment)
    drift = None if newer is None else _of_drift(program, scored, score(program, newer))
    values = {"scored": scored, "quality": quality, "drift": drift, "flow_plot": None, "residual_plot": None}
    values["findings"] = findings(program, scored, quality, [drift["whole"], *drift["moves"]] if drift else [])
    if program.combine is None:
        values["flow_plot"] = plots.flow(program, scored.rules)
    elif scored.votes is not None:
        values["flow_plot"] = plots.votes(scored.votes)
    if scored.truth is not None and not program.target.classes:
        values["residual_plot"] = plots.residuals(scored.predictions, scored.truth)
    return values


def _of_drift(program: Program, before: Scored, after: Scored) -> dict[str, Any]:
    moves = movements(program, before, after)
    if isinstance(program.combine, Vote):
        moves = [moves[place] for place in _shown(program, before)]
    plot = plots.drift(moves, bool(program.target.classes)) if 0 < len(moves) <= plots.MOST_BARS else None
    return {"moves": moves, "whole": Movement("all rows", before.whole, after.whole), "plot": plot}


def _shown(program: Program, scored: Scored | None) -> list[int]:
    """The positions of the rules to print: all of a list, the busiest of a vote, none of a sum."""
    if isinstance(program.combine, Sum):
        return []
    places = list(range(len(program.rules)))
    if isinstance(program.combine, Vote):
        busiest = sorted(places, key=lambda place: -scored.rules[place].rows) if scored else places
        places = sorted(busiest[:_VOTERS_SHOWN])
    return [*places, len(program.rules)]


@dataclass(frozen=True)
class FeatureUse:
    """`decides` is the share of rows whose deciding rule tests the feature, for a first-match list."""

    feature: Feature
    rules: int
    decides: float | None
    missing: float | None


def feature_uses(program: Program, scored: Scored | None) -> list[FeatureUse]:
    """The tested features, the most used first."""
    tested = [{test.feature for test in rule.tests} for rule in program.rules]
    rules = Counter(name for names in tested for name in names)
    decided: Counter[str] = Counter()
    is_traced = scored is not None and program.combine is None
    for names, group in zip(tested, scored.rules if scored is not None and is_traced else (), strict=False):
        decided.update(dict.fromkeys(names, group.rows))

    def use(feature: Feature) -> FeatureUse:
        if scored is None:
            return FeatureUse(feature, rules[feature.name], None, None)
        missing = float(np.isnan(declared_table(scored.table, [feature]).values).mean())
        decides = decided[feature.name] / scored.whole.rows if is_traced else None
        return FeatureUse(feature, rules[feature.name], decides, missing)

    return sorted(map(use, program.inputs), key=lambda use: (-(use.decides or 0), -use.rules))

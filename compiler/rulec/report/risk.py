"""For two classes: how well the stated risk ranks the rows, and whether it comes true."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.evaluation.intervals import Estimate
from rulec.evaluation.ranking import Discrimination, auc_gap, discrimination, equal_bands
from rulec.evaluation.segments import Scored, Segment
from rulec.report.sheets import Cell, Line, Sheet, bare, figure, sheet, words
from rulec.report.wording import Style, percent, score, times

_BANDS = 10
_MEASURES = {"auc": "AUC", "gini": "Gini", "ks": "KS", "brier": "Brier score"}


@dataclass(frozen=True)
class Risk:
    """`gap` is the rules' AUC less the model's. The bands run from the highest stated risk down.

    `whole` is all the rows that have an outcome.
    """

    rules: Discrimination
    model: Discrimination | None
    gap: Estimate | None
    whole: Segment
    bands: Sequence[Segment]
    measures: Sheet | None
    gains: Sheet | None


def risk_of(scored: Scored, model_title: str) -> Risk | None:
    """None without two classes, probabilities, and outcomes of both classes."""
    known, stated = scored.known, scored.risk
    if len(scored.program.target.classes) != 2 or stated is None:
        return None
    is_positive, weights = scored.truth[known] == scored.positive, scored.weights_of(known)
    rules, model = (
        None if own is None else discrimination(own[known], is_positive, weights) for own in (stated, scored.model_risk)
    )
    if rules is None:
        return None
    ends = equal_bands(stated[known], _BANDS, weights)
    codes = np.searchsorted(ends, stated[known])
    rows = [known[codes == band] for band in reversed(range(len(ends)))]
    bands = list(map(scored.segment, rows))
    measures: Iterator[Line] = (
        {
            "Measure": words(title),
            "Rules": figure(getattr(rules, name), score),
            model_title: figure(getattr(model, name, None), score),
        }
        for name, title in _MEASURES.items()
    )
    gap = auc_gap(rules, model, is_positive, weights) if model else None
    gains = sheet(_gains(scored, stated, rows, bands))
    return Risk(rules, model, gap, scored.segment(known), bands, sheet(measures), gains)


def _gains(scored: Scored, stated: NDArray[Any], rows: list[NDArray[Any]], bands: list[Segment]) -> Iterator[Line]:
    weights = np.ones(len(stated)) if scored.weights is None else scored.weights
    positive, points = weights * (scored.truth == scored.positive), scored.answers.points
    taken, found = (np.cumsum([amounts[own].sum() for own in rows]) for amounts in (weights, positive))
    for own, band, part, caught in zip(rows, bands, taken / taken[-1], found / found[-1], strict=True):
        yield {
            "Stated risk": words(_span(stated[own], percent)),
            "Points": None if points is None else Cell(_span(points[own], "{:,}".format)),
            "Rows": f"{band.rows:,}",
            "Mean stated": bare(band.stated, percent),
            "Actual rate": figure(band.actual, percent),
            ("Cumulative", "Share of rows"): percent(part),
            ("Cumulative", "Share of cases"): percent(caught),
            ("Cumulative", "Lift"): times(caught / part) if part else None,
        }


def _span(values: NDArray[Any], style: Style) -> str:
    return " to ".join(dict.fromkeys((style(values.min()), style(values.max()))))

"""The report's plots, as SVG to stand inside the page."""

import io
import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib.style
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import NDArray

from rulec.evaluation.segments import Positions, Scored, Segment
from rulec.report.wording import amount, outcome_words, visible
from rulec_runtime.ir import Curve, Program

_MOST_BARS = 30

_BLUE, _ORANGE, _GREY, _PALE, _INK = "#2b6597", "#dd7f2b", "#8a94a0", "#e2e6eb", "#1d2733"
_WIDTH = 4.6  # inches; at this width the text is legible on a phone
_BAR_HEIGHT = 0.2
_LABEL_LENGTH = 20
_STYLE = {
    "svg.fonttype": "none",  # text stays text: it can be searched, and the browser finds fonts for any script
    "text.parse_math": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _GREY,
    "axes.axisbelow": True,
    "grid.color": _PALE,
    "legend.frameon": False,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), _INK),
    **dict.fromkeys(("xtick.color", "ytick.color"), _GREY),
}


def flow(program: Program, segments: Sequence[Segment], is_weighted: bool) -> Markup:
    rules = program.lists[0].all_rules
    rows = np.array([segment.share.value if segment.share else 0 for segment in segments])
    passed = 1 - rows.cumsum()

    def bars(figure: Figure) -> None:
        axes = figure.subplots()
        places = _label_rows(axes, [f"{visible(rule.id)} → {outcome_words(rule.outcome)}" for rule in rules])
        axes.barh(places, passed, 0.72, color=_PALE, label="passed on")
        errors = [segment.error if program.target.classes else None for segment in segments]
        wrong = rows * [error.value if error else 0 for error in errors]
        unjudged = rows * [error is None for error in errors]
        if unjudged.any():
            axes.barh(places, unjudged, 0.72, passed, color=_GREY if any(errors) else _BLUE, label="decided")
        if any(errors):
            axes.barh(places, rows - wrong - unjudged, 0.72, passed, color=_BLUE, label="right")
            axes.barh(places, wrong, 0.72, passed + rows - wrong, color=_ORANGE, label="wrong")
        axes.set(xlabel=f"{'weighted ' * is_weighted}rows that reach the rule", xlim=(0, 1))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        figure.legend(loc="outside upper right", ncols=4, columnspacing=1, handlelength=1)

    def line(figure: Figure) -> None:
        axes = figure.subplots()
        axes.plot(np.arange(len(rows)), np.append(1, passed[:-1]), color=_BLUE, drawstyle="steps-post")
        axes.set(xlabel="rules tried", ylabel="rows still undecided", ylim=(0, 1.02), xlim=(0, len(rows) - 1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(axis="y")

    title = "How the rows flow down the list"
    return _svg(title, 0.9 + _BAR_HEIGHT * len(rules), bars) if len(rules) <= _MOST_BARS else _svg(title, 3, line)


def votes(cast: NDArray[np.intp], cases: NDArray[np.float64]) -> Markup:
    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        levels, rank = np.unique(cast, return_inverse=True)
        axes.bar(levels, np.bincount(rank, cases), color=_BLUE)
        axes.set(xlabel="rules that vote on a row", ylabel="rows")
        _whole_numbers(axes.xaxis)
        _whole_numbers(axes.yaxis)

    return _svg("How many rules vote on a row", 2.4, draw)


def residuals(scored: Scored, bands: Sequence[Positions]) -> Markup:
    """By bands of the prediction, as a dot for each row would give its outcome away."""
    errors = scored.truth - scored.predictions

    def summary(rows: Positions) -> list[Any]:
        weights = np.ones(len(rows)) if scored.weights is None else np.asarray(scored.weights[rows])
        order = np.argsort(errors[rows])
        places = np.searchsorted(weights[order].cumsum() / weights.sum(), (0.1, 0.25, 0.75, 0.9))
        means = (np.average(values[rows], weights=weights) for values in (scored.predictions, errors))
        return [*means, *errors[rows][order][places]]

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        axes.locator_params(axis="x", nbins=5)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(lambda value, _: amount(value))
        predicted, means, lowest, low, high, highest = np.array(list(map(summary, bands))).T
        axes.axhline(0, color=_INK, linewidth=0.8)
        axes.vlines(predicted, lowest, highest, _GREY, linewidth=1, label="middle 80%")
        axes.vlines(predicted, low, high, _BLUE, linewidth=4, label="middle half")
        axes.plot(predicted, means, "o", color=_ORANGE, markersize=5, label="mean")
        axes.set(xlabel="predicted", ylabel="actual minus predicted")
        figure.legend(loc="outside upper right", ncols=3, columnspacing=1)

    return _svg("Residuals", 3.2, draw)


def size_curve(curve: Curve, rule_count: int) -> Markup:
    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        points = sorted(curve.points)
        axes.plot(*zip(*points, strict=True), "o-", color=_BLUE, markersize=4 if len(points) <= _MOST_BARS else 0)
        axes.axvline(rule_count, color=_ORANGE, linestyle="--", linewidth=1.2, label=f"these rules ({rule_count:,})")
        axes.set(xlabel="number of rules", ylabel=_shortened(visible(curve.measure), 2 * _LABEL_LENGTH))
        axes.yaxis.set_major_formatter(lambda value, _: amount(value))
        axes.grid(axis="y")
        _whole_numbers(axes.xaxis)
        figure.legend(loc="outside upper right")

    return _svg("Size against quality", 2.7, draw)


def calibration(bands: Sequence[Segment]) -> Markup:
    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        points = [(band.stated.value, band.actual) for band in bands if band.stated and band.actual]
        stated = [risk for risk, _ in points]
        lows, highs = zip(*(actual.interval or (actual.value,) * 2 for _, actual in points), strict=True)
        top = min(1.0, 1.08 * max(*stated, *highs))
        axes.plot([0, top], [0, top], color=_GREY, linestyle="--", linewidth=1)
        axes.vlines(stated, lows, highs, _BLUE, linewidth=1)
        axes.plot(stated, [actual.value for _, actual in points], "o", color=_BLUE, markersize=5, clip_on=False)
        axes.set(xlabel="stated risk", ylabel="actual rate", xlim=(0, top), ylim=(0, top))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(lambda value, _: f"{100 * value:.4g}%")
        axes.grid()

    return _svg("Stated against actual risk", 3.1, draw)


def _label_rows(axes: Axes, names: Sequence[str]) -> NDArray[np.intp]:
    places = np.arange(len(names))
    axes.set_yticks(places, list(map(_shortened, names)))
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    return places


def _whole_numbers(axis: Any) -> None:
    axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    axis.set_major_formatter("{x:,.0f}")


def _shortened(text: str, length: int = _LABEL_LENGTH) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def _svg(title: str, height: float, draw: Callable[[Figure], None]) -> Markup:
    """The same bytes on every run, whatever the user's own matplotlib settings are."""
    buffer = io.StringIO()
    with matplotlib.style.context(["default", _STYLE, {"svg.hashsalt": title}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure = Figure((_WIDTH, height), layout="constrained")
        draw(figure)
        figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    # Every plot numbers its groups alike, and ids must not repeat in a page.
    body = re.sub(r'<g id="[^"]*"', "<g", re.split(r"<svg[^>]*>", buffer.getvalue(), maxsplit=1)[1])
    opening = Markup('<svg role="img" aria-label="{}" viewBox="0 0 {:.1f} {:.1f}">')
    return opening.format(title, 72 * _WIDTH, 72 * height) + Markup(body)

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

from rulec.evaluation.intervals import Estimate
from rulec.evaluation.segments import Group
from rulec.report.drift import Movement
from rulec.report.wording import amount, label_words, visible
from rulec_runtime.ir import Curve, Program

MOST_BARS = 50  # so many fit a printed page

_BLUE, _ORANGE, _GREY, _PALE, _INK = "#2b6597", "#dd7f2b", "#8a94a0", "#e2e6eb", "#1d2733"
_WIDTH, _BAR_HEIGHT = 8.6, 0.2  # inches
_MOST_POINTS = 1500
_LABEL_LENGTH = 40
_STYLE = {
    "svg.fonttype": "none",  # text stays text: it can be searched, and the browser finds fonts for any script
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _GREY,
    "axes.axisbelow": True,
    "grid.color": _PALE,
    "legend.frameon": False,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), _INK),
    **dict.fromkeys(("xtick.color", "ytick.color"), _GREY),
}


def flow(program: Program, groups: Sequence[Group]) -> Markup:
    rules, rows = program.lists[0].all_rules, np.array([group.rows for group in groups])
    passed = rows.sum() - rows.cumsum()

    def bars(figure: Figure) -> None:
        axes = figure.subplots()
        names = [f"{visible(rule.id)} → {label_words(rule.outcome)}" for rule in rules]
        places = _label_rows(axes, names)
        axes.barh(places, passed, 0.72, color=_PALE, label="passed on to the next rule")
        if program.target.classes and any(group.error for group in groups):
            wrong = np.array([group.rows * group.error.value if group.error else 0 for group in groups])
            axes.barh(places, rows - wrong, 0.72, passed, color=_BLUE, label="decided, and right")
            axes.barh(places, wrong, 0.72, passed + rows - wrong, color=_ORANGE, label="decided, and wrong")
        else:
            axes.barh(places, rows, 0.72, passed, color=_BLUE, label="decided")
        for place, (end, count) in enumerate(zip(passed + rows, rows, strict=True)):
            axes.annotate(f"{count:,}", (end, place), (4, 0), textcoords="offset points", va="center", size=8)
        axes.set(xlabel="rows that reach the rule", xlim=(0, rows.sum() * 1.08))
        _whole_numbers(axes.xaxis)
        figure.legend(loc="outside upper right", ncols=3)

    def line(figure: Figure) -> None:
        axes = figure.subplots()
        axes.plot(np.arange(len(rows)), np.append(1, passed[:-1] / rows.sum()), color=_BLUE, drawstyle="steps-post")
        axes.set(xlabel="rules tried", ylabel="rows still undecided", ylim=(0, 1.02), xlim=(0, len(rows) - 1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(axis="y")

    title = "How the rows flow down the list"
    return _svg(title, 0.9 + _BAR_HEIGHT * len(rules), bars) if len(rules) <= MOST_BARS else _svg(title, 3, line)


def votes(cast: NDArray[np.intp]) -> Markup:
    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        axes.bar(*np.unique(cast, return_counts=True), color=_BLUE)
        axes.set(xlabel="rules that vote on a row", ylabel="rows")
        _whole_numbers(axes.xaxis)
        _whole_numbers(axes.yaxis)

    return _svg("How many rules vote on a row", 2.4, draw)


def residuals(predictions: NDArray[Any], truth: NDArray[Any]) -> Markup:
    def draw(figure: Figure) -> None:
        scatter, spread = figure.subplots(1, 2, sharey=True, width_ratios=(3, 1))
        errors = truth - predictions
        sample = np.random.default_rng(0).permutation(len(errors))[:_MOST_POINTS]
        scatter.plot(predictions[sample], errors[sample], "o", color=_BLUE, alpha=0.3, markersize=3.5, mew=0)
        sampled = f" (a sample of {_MOST_POINTS:,} rows)" if len(errors) > _MOST_POINTS else ""
        scatter.set(xlabel=f"predicted{sampled}", ylabel="actual minus predicted")
        spread.hist(errors, 40, orientation="horizontal", color=_BLUE)
        spread.set(xlabel="rows")
        for axes in (scatter, spread):
            axes.axhline(0, color=_INK, linewidth=0.8)

    return _svg("Residuals", 3.2, draw)


def size_curve(curve: Curve, rule_count: int) -> Markup:
    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        points = sorted(curve.points)
        axes.plot(*zip(*points, strict=True), "o-", color=_BLUE, markersize=4 if len(points) <= MOST_BARS else 0)
        axes.axvline(rule_count, color=_ORANGE, linestyle="--", linewidth=1.2, label=f"these rules ({rule_count:,})")
        axes.set(xlabel="number of rules", ylabel=_shortened(visible(curve.measure)))
        axes.grid(axis="y")
        _whole_numbers(axes.xaxis)
        figure.legend(loc="outside upper right")

    return _svg("Size against quality", 2.7, draw)


def drift(moves: Sequence[Movement], of_classes: bool) -> Markup:
    def draw(figure: Figure) -> None:
        has_errors = any(move.after.error for move in moves)
        panels = figure.subplots(1, 1 + has_errors, sharey=True, squeeze=False)[0]
        _label_rows(panels[0], [visible(move.name) for move in moves])
        _paired(panels[0], [(move.before.share, move.after.share) for move in moves], "share of rows", True)
        if has_errors:
            errors = [(move.before.error, move.after.error) for move in moves]
            _paired(panels[1], errors, "share wrong" if of_classes else "root mean squared error", of_classes)
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=2)

    return _svg("Each rule before, and on the newer data", 0.9 + _BAR_HEIGHT * len(moves), draw)


def _paired(axes: Axes, pairs: Sequence[tuple[Estimate | None, Estimate | None]], label: str, is_share: bool) -> None:
    for side, (name, colour, marker, shift) in enumerate([("before", _GREY, "o", -0.17), ("newer", _BLUE, "D", 0.17)]):
        known = {place + shift: estimate for place, pair in enumerate(pairs) if (estimate := pair[side])}
        spans = {place: estimate.interval for place, estimate in known.items() if estimate.interval}
        axes.hlines(list(spans), [low for low, _ in spans.values()], [high for _, high in spans.values()], colour, lw=1)
        axes.plot(
            [estimate.value for estimate in known.values()], list(known), marker, color=colour, ms=3.5, label=name
        )
    axes.set(xlabel=label, xlim=(0, None))
    axes.xaxis.set_major_formatter(PercentFormatter(1) if is_share else lambda value, _: amount(value))
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")


def _label_rows(axes: Axes, names: Sequence[str]) -> NDArray[np.intp]:
    places = np.arange(len(names))
    axes.set_yticks(places, list(map(_shortened, names)))
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    return places


def _whole_numbers(axis: Any) -> None:
    axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    axis.set_major_formatter("{x:,.0f}")


def _shortened(text: str) -> str:
    return text if len(text) <= _LABEL_LENGTH else text[: _LABEL_LENGTH - 1] + "…"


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

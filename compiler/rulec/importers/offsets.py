"""A column that a model adds to its score, or multiplies its prediction by, without its being one of its inputs."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulec.base.names import suggestion
from rulec.ensembles.sample import HOW_TO_GIVE_ROWS, Sample
from rulec.importers.fitted import Offsets
from rulec.importers.options import ImportOptions
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Feature, Kind, Link, Program, Sum, Term
from rulec_runtime.text import name_text

_LEAST_GAP = 0.4  # on the log scale, between a base score and a mean exposure that cannot be the same thing
_TELLING_TREES = 30  # whose roots show how far subsampling moves one


def with_offsets(program: Program, known: Offsets, options: ImportOptions, sample: Sample | None) -> Program:
    offset = options.offset
    exposure = options.exposure
    total = program.combine
    if len(options.columns) < known.count and not options.no_offset:
        raise RulecError(
            f"{known.evidence}, and would give wrong answers without that. Name the column with offset= (--offset) if "
            "it is added to the raw score, or with exposure= (--exposure) if its logarithm is. To score with none, "
            "give no_offset=True (--no-offset)"
        )
    if not options.columns:
        return program
    if not (known.are_taken and isinstance(total, Sum) and len(total.start) == 1):
        raise RulecError("an offset or an exposure is for a GLM, an EBM or boosted trees, with one uncalibrated score")
    if exposure is not None and total.link is not Link.EXP:
        raise RulecError("an exposure is for a model with a log link, such as Poisson, gamma or Tweedie; use offset")
    for name in options.columns:
        if sample and not sample.is_bare and name not in sample.names:
            raise RulecError(f"the data has no column {name!r}{suggestion(name, sample.names)}")
    _refuse_mix_up(known, options, sample)
    added = tuple(Feature(name, Kind.NUMBER) for name in options.columns if name not in program.variables)
    notes = [f"A missing {name_text(exposure)} counts as 1."] if exposure else []
    start = total.start[0]
    if known.replaces_start and (offset is not None or _was_margin(known, options, sample, start)):
        start = 0.0
        margin = " + ".join(filter(None, [offset and name_text(offset), exposure and f"log({name_text(exposure)})"]))
        notes.append(f"The rules answer as the model does with base_margin = {margin}, to single precision.")
    terms = program.terms
    if offset is not None:
        slope = total.divisor / total.scale
        term = next((term for term in terms if term.feature == offset), None)
        if term is None:  # reasons count from the usual offset
            term = Term(offset, (0.0,), _mean(sample, offset) if total.reasons else 0.0, fill=0.0)
            notes.append(f"A missing {name_text(offset)} counts as 0.")
        start += slope * term.centre
        terms = (*(other for other in terms if other is not term), replace(term, slopes=(term.slopes[0] + slope,)))
    return replace(
        program,
        features=(*program.features, *added),
        combine=replace(total, start=(start,), exposure=exposure),
        terms=terms,
        notes=(*program.notes, *notes),
    )


def _was_margin(known: Offsets, options: ImportOptions, sample: Sample | None, start: float) -> bool:
    """Whether the exposure's logarithm stood in the place of XGBoost's base score in training."""
    if options.no_offset or not known.start_was_used:
        return not options.no_offset
    mean = _mean(sample, options.columns[0])
    if known.doubt is None or (mean <= 0 and not known.doubt and not known.count):
        return False
    # A margin would have left the first tree in balance only if its mean was that of the labels.
    if mean > 0 and abs(math.log(mean) - start) > _LEAST_GAP + known.doubt:
        return False
    if mean > 0 and known.count:
        return True
    raise RulecError(
        f"the trees do not show whether this model was fitted with base_margin = log({options.exposure}), or on rates. "
        "For rates, add no_offset=True (--no-offset). For a margin, name a column of that logarithm with offset= "
        "(--offset)" + ("" if sample else f". The rows may also tell: {HOW_TO_GIVE_ROWS}")
    )


def _refuse_mix_up(known: Offsets, options: ImportOptions, sample: Sample | None) -> None:
    """Where the model keeps its training offsets, they tell an exposure from its logarithm."""
    if known.margins is None or len(options.columns) > 1:
        return
    name = options.columns[0]
    values = _values(sample, name)
    margins = known.margins.round(6)
    as_offset = np.isin(values.round(6), margins).sum()
    as_exposure = np.isin(np.log(values[values > 0]).round(6), margins).sum()
    stated, other = (as_offset, as_exposure) if options.offset else (as_exposure, as_offset)
    if other > max(stated, len(values) / 2):
        wanted = "exposure" if options.offset else "offset"
        raise RulecError(f"column {name!r} was this model's {wanted} in training; name it with {wanted}= (--{wanted})")


def _values(sample: Sample | None, name: str) -> NDArray[np.float64]:
    if sample is None or name not in sample.names:
        return np.empty(0)
    values = pd.to_numeric(sample.read([name])[name], errors="coerce").to_numpy(np.float64, na_value=np.nan)
    return np.asarray(values[np.isfinite(values)])


def _mean(sample: Sample | None, name: str) -> float:
    values = _values(sample, name)
    return float(f"{values.mean():.6g}") if len(values) else 0.0


def xgboost_offsets(learner: dict[str, Any], trees: Sequence[dict[str, Any]], total: Sum) -> Offsets:
    """A dump does not record a base_margin, but its trees can betray one.

    The base score is fitted to the labels, so a tree that starts from it finds its rows in balance at the root.
    """
    unknown = Offsets(are_taken=True, replaces_start=True)
    settings = learner["learner_model_param"]
    objective = learner["objective"]
    base = float(settings["base_score"].strip("[]").split(",")[0])
    if len(total.start) > 1 or settings.get("boost_from_average") != "1" or base == 0.5:
        return unknown
    if (expected := _first_root(objective, base, total.start[0])) is None:
        return unknown
    unit, rest = expected
    first = trees[0]
    hessians = np.array(first["sum_hessian"])
    roots = np.array([tree["base_weights"][0] for tree in trees[:_TELLING_TREES]])
    rounding = 1e-4 * (1 + abs(total.start[0]) + np.abs(first["base_weights"]).max())
    # Penalties, which a dump does not record, can shrink the rest to anything down to 0.
    step = abs(roots[0] - np.clip(roots[0], min(rest, 0), max(rest, 0))) - rounding
    noise = _subsampling_noise(roots)
    gains = [gain for gain in first["loss_changes"] if gain > 0]  # their mean also bounds what subsampling brings
    is_off = step > noise and roots[0] * roots[1] > 0
    is_off |= step > 0 and bool(gains) and step**2 * hessians[0] > 4 * np.mean(gains)
    counts = hessians / unit if unit and len(hessians) > 1 else np.full(1, np.inf)
    # Without a margin, each node holds whole rows, or weights that are often whole months or hundredths.
    if any(_are_whole(counts * parts) for parts in (1, 12, 100)):
        return replace(unknown, start_was_used=True)
    if is_off:
        return replace(unknown, count=1, evidence="the first trees show that this model was fitted with a base_margin")
    is_exact = abs(roots[0]) <= rounding
    doubt = 0.0 if is_exact else max(abs(roots[0]), min(noise, 4 * step))
    balanced = replace(unknown, start_was_used=True, doubt=doubt)
    if objective["name"] == "count:poisson" and is_exact and _are_whole(counts[:1]):
        evidence = "unless its weights averaged 1, this model was fitted with a base_margin"
        return replace(balanced, count=1, evidence=evidence)
    return balanced


def _are_whole(counts: NDArray[np.float64]) -> bool:
    """As far as single precision can tell."""
    return bool(counts.min() < 1e5 and (np.abs(counts - counts.round()) < 0.002 + 3e-7 * counts).all())


def _first_root(objective: dict[str, Any], base: float, start: float) -> tuple[float, float] | None:
    """Without a margin: one row's hessian, if all have the same, and the step that may be left for the first root.

    A step is left before 3.0 and under scale_pos_weight, where the base score is itself only one Newton step.
    """
    name = objective["name"]
    if name in ("binary:logistic", "reg:logistic"):
        unit = base * (1 - base)
        mean = 0.5 + start / 4
        return unit, (mean - base) / unit if 0 < mean < 1 else 0.0
    if name == "count:poisson":
        stiffness = math.exp(float(objective["poisson_regression_param"]["max_delta_step"]))
        mean = 1 + start * stiffness
        return base * stiffness, (mean - base) / (base * stiffness) if mean > 0 else 0.0
    if name in ("reg:gamma", "reg:tweedie"):
        power = float(objective.get("tweedie_regression_param", {}).get("tweedie_variance_power", 2))
        mean = (1 + start * (2 - power)) / ((1 - start * (power - 1)) or 1e-9)
        return 0.0, (mean - base) / (mean * (power - 1) + (2 - power) * base) if mean > 0 else 0.0
    return (0.0, 0.0) if name == "reg:squarederror" else None


def _subsampling_noise(roots: NDArray[np.float64]) -> float:
    """How far chance can move a root's step. Learning changes it smoothly, so chance shows in second differences."""
    bends = np.diff(roots, 2)
    return float((5 + 20 / len(bends)) * np.sqrt(np.mean(bends**2) / 6)) if len(bends) else math.inf

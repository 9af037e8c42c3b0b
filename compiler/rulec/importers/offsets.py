"""A column that a model adds to its score, or multiplies its prediction by, without its being one of its inputs."""

import math
from dataclasses import replace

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

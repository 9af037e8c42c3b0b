"""A column that a model adds to its score, or multiplies its prediction by, without its being one of its inputs."""

from dataclasses import replace

import numpy as np
import pandas as pd

from rulec.base.names import suggestion
from rulec.ensembles.sample import Sample
from rulec.importers.fitted import Offsets
from rulec.importers.options import ImportOptions
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Feature, Kind, Link, Program, Sum, Term
from rulec_runtime.text import name_text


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
    added = tuple(Feature(name, Kind.NUMBER) for name in options.columns if name not in program.variables)
    notes = [f"A missing {name_text(exposure)} counts as 1."] if exposure else []
    start = total.start[0]
    if known.replaces_start and (offset is not None or not known.start_was_used):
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


def _mean(sample: Sample | None, name: str) -> float:
    if sample is None or name not in sample.names:
        return 0.0
    values = pd.to_numeric(sample.read([name])[name], errors="coerce").to_numpy(np.float64, na_value=np.nan)
    return float(f"{values[np.isfinite(values)].mean():.6g}") if np.isfinite(values).any() else 0.0

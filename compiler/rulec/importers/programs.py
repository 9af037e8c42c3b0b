"""From a fitted model to a checked program, in the user's words."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from rulec.base import progress
from rulec.ensembles.ensemble import Ensemble
from rulec.ensembles.sample import Sample
from rulec.importers.columns import RawColumn
from rulec.importers.offsets import with_offsets
from rulec.importers.options import ImportOptions
from rulec.importers.sources import import_model
from rulec.importers.tree_lists import exact_program
from rulec.language.validator import find_mistakes
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Kind, Label, Program, Target
from rulec_runtime.text import name_text
from rulec_runtime.values import is_missing


def import_program(model: Any, sample: Sample | None, options: ImportOptions) -> tuple[Program, dict[str, list[Label]]]:
    """The program, once it has given the model's answers, and all the categories of some columns."""
    inputs = sample and replace(sample, spare=options.columns)
    with progress.stage("reading the model"):
        imported = import_model(model, inputs, options.xgboost_missing)
        program = exact_program(imported.form) if isinstance(imported.form, Ensemble) else imported.form
    with progress.stage("checking the rules against the model"):
        imported.evidence.confirm_program(program)
    program = replace(program, notes=(*imported.notes, *_extension_notes(program, imported.raws)))
    program = with_offsets(program, imported.offsets, options, sample)
    return program, {raw.name: raw.levels for raw in imported.raws if raw.lists_all}


def _extension_notes(program: Program, raws: Sequence[RawColumn]) -> Iterator[str]:
    """Rules answer every row, so the file says where that goes beyond the model."""
    tested = {feature.name for feature in program.inputs}
    refused = {
        "missing values": [raw.name for raw in raws if not raw.takes_missing or not is_missing(raw.blank)],
        "unseen categories": [raw.name for raw in raws if not raw.takes_unseen and raw.kind is not Kind.BOOLEAN],
    }
    for what, names in refused.items():
        if names := [name for name in names if name in tested]:
            where = "" if len(names) == len(tested) else f" in {', '.join(map(name_text, names))}"
            yield f"The model refuses {what}{where}. These rules give an answer there too, which is not the model's."


def with_target(program: Program, target: Target) -> Program:
    """The program with other names for its target and classes, and valid."""
    lists = program.lists
    name_of = dict(zip(program.target.classes, target.classes, strict=True))
    if program.card and program.card.flagged is not None:
        program = replace(program, card=replace(program.card, flagged=name_of[program.card.flagged]))
    if program.combine is None and target.classes:
        *rules, default = (replace(rule, outcome=name_of[rule.outcome]) for rule in lists[0].all_rules)  # type: ignore[index]
        lists = (replace(lists[0], rules=tuple(rules), default=default),)
    program = replace(program, target=target, lists=lists)
    if mistake := next(find_mistakes(program), None):
        raise RulecError(f"this model cannot be written as rules: {mistake.message}")
    return program

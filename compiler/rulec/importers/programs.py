"""From a fitted model to a checked program, in the user's words."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from rulec.analysis.attribution import explained_class
from rulec.base import progress
from rulec.ensembles.ensemble import Ensemble
from rulec.ensembles.sample import Sample
from rulec.importers.columns import RawColumn
from rulec.importers.offsets import with_offsets
from rulec.importers.options import ImportOptions
from rulec.importers.sources import import_model
from rulec.importers.tree_lists import exact_program
from rulec.language.validator import find_mistakes
from rulec_runtime.cards import card_sum, is_whole, losses_of, remainder, test_words
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Kind, Label, Program, Range, RuleList, Sum, Target
from rulec_runtime.reasons import against
from rulec_runtime.text import name_text
from rulec_runtime.values import is_missing

_MOST_BANDS = 20  # beyond that, a band is too narrow to be a reason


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


def with_target(program: Program, target: Target, positive_class: Any) -> Program:
    """The program with the user's names for its target, its classes and its event, and valid."""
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
    return _with_event(program, positive_class)


def _with_event(program: Program, given: Any) -> Program:
    """The program with its event recorded, and its own reasons turned to explain that."""
    total = program.combine
    card = program.card
    classes = program.target.classes
    if len(classes) != 2 and given is not None:
        raise RulecError("positive_class (--positive-class) is for a model of two classes")
    if len(classes) == 2 and (given is not None or against(program)):
        event = explained_class(program, given)
        program = replace(program, made=(*program.made, ("positive_class", (classes[event],))))
        if card and card.flagged != classes[event]:
            below = card.below + is_whole(card, program.lists) * (1 if card.rising else -1)
            card = replace(card, flagged=classes[event], below=below, odds=1 / card.odds, rising=not card.rising)
            program = replace(program, card=card, combine=card_sum(card, program.target, program.lists))
        elif isinstance(total, Sum) and total.reasons:
            program = replace(program, combine=replace(total, reasons=1 if event else -1))
    if card or not against(program):
        return program
    return replace(program, lists=tuple(_worded(rule_list, against(program) > 0) for rule_list in program.lists))


def _worded(rule_list: RuleList, rising: bool) -> RuleList:
    """With reasons in words where a band's own tests would say too little."""
    rules = list(rule_list.all_rules)
    is_adverse = [loss > 0 for loss in losses_of(rule_list, rising)]
    names = list(dict.fromkeys(test.feature for rule in rules for test in rule.tests))
    if len(names) > 1:
        text = f"{' and '.join(names)} together are less favourable"
        rules = [replace(rule, reason=text) if flag else rule for rule, flag in zip(rules, is_adverse, strict=True)]
    elif sum(isinstance(test, Range) for rule in rules for test in rule.tests) > _MOST_BANDS:
        # Neighbouring bands that all count against a row are named as one range.
        places = [place for place, rule in enumerate(rules) if all(isinstance(test, Range) for test in rule.tests)]
        for run in (list(run) for flag, run in groupby(places, is_adverse.__getitem__) if flag):
            before = rules[run[0] - 1].tests if run[0] > places[0] else ()
            tests = rules[run[-1]].tests
            span = remainder(before, *tests) if before else next(iter(tests), None)
            if isinstance(span, Range):
                for place in run:
                    rules[place] = replace(rules[place], reason=test_words(replace(span, or_missing=False)))
    return replace(rule_list, rules=tuple(rules[:-1]), default=rules[-1])

"""Whose risk an additive model's reasons explain, and their words where a band's own tests would say too little."""

from dataclasses import replace
from itertools import groupby
from typing import Any

from rulec.analysis.attribution import event_of
from rulec_runtime.cards import card_sum, is_whole, losses_of, remainder, test_words
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Program, Range, RuleList, Sum
from rulec_runtime.reasons import against

_MOST_BANDS = 20  # beyond that, a band is too narrow to be a reason


def with_event(program: Program, given: Any) -> Program:
    """The program with its event recorded, and its own reasons turned to explain that."""
    total = program.combine
    card = program.card
    classes = program.target.classes
    if len(classes) != 2 and given is not None:
        raise RulecError("positive_class (--positive-class) is for a model of two classes")
    if len(classes) == 2 and (given is not None or against(program)):
        event = event_of(program, given)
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

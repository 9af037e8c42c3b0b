"""What changed between two versions of a file, in a reviewer's terms."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import fields
from difflib import SequenceMatcher
from typing import Any

from rulec.language.printer import card_settings, rule_text, term_text
from rulec_runtime.formulas import formula_text
from rulec_runtime.ir import Bound, Label, Program, Range, Rule, RuleList, Sum, Test, Vote
from rulec_runtime.text import format_test, name_text, number_text, string_text, value_text

_MOST_COMPARED = 200  # each with every new rule


def find_edits(before: Program, after: Program) -> Iterator[str]:
    """A line for each formula, rule or term that was added, removed, moved or changed. Statistics are left out."""
    programs = before, after
    yield from _of_lines(_formula_lines(before), _formula_lines(after))
    # A sum's scores go by the order of its classes.
    compared = tuple if isinstance(before.combine, Sum) and not before.card else set
    if compared(before.target.classes) != compared(after.target.classes):
        yield _changed("the classes", before.target.classes, after.target.classes)
    if isinstance(before.combine, Vote) and isinstance(after.combine, Vote) and before.combine != after.combine:
        yield _changed("the order in a tie", before.combine.ties, after.combine.ties)
    if before.card and after.card:
        olds, news = ({line.split()[0]: line for line in card_settings(card)} for card in (before.card, after.card))
        settings = ((olds.get(word, "none"), news.get(word, "none")) for word in olds | news)
        yield from (f"changed the card: {old} -> {new}" for old, new in settings if old != new)
    elif isinstance(before.combine, Sum) and isinstance(after.combine, Sum) and before.card == after.card:
        for name in (setting.name for setting in fields(Sum)):
            if (was := getattr(before.combine, name)) != (now := getattr(after.combine, name)):
                yield _changed(f"the sum's {name}", was, now)
    if not isinstance(before.combine, Sum) and type(before.combine) is type(after.combine):
        yield from _of_list(before.lists[0], after.lists[0], "")
    elif type(before.combine) is type(after.combine) and bool(before.card) == bool(after.card):
        yield from _of_lists(before.lists, after.lists)
        yield from _of_lines(*({term.feature: term_text(term) for term in program.terms} for program in programs))
    yield from _of_lists(before.decisions, after.decisions)
    declared = {feature.name: feature for feature in before.inputs}
    for new in after.inputs:
        old = declared.get(new.name, new)
        name = name_text(new.name)
        if (old.missing_ranges, old.missing_members) != (new.missing_ranges, new.missing_members):
            yield f"changed which values of {name} mean missing"
        if set(old.codes) != set(new.codes):
            yield _changed(f"the special codes of {name}", old.codes, new.codes)
        elif set(old.special) != set(new.special):
            yield f"changed the reasons for the special codes of {name}"
        if old.order != new.order:
            yield f"changed the order of the categories of {name}"
        if old.format != new.format:
            yield f"changed how table files write {name}"


def _formula_lines(program: Program) -> dict[str, str]:
    return {let.name: f"let {name_text(let.name)} = {formula_text(let.formula)}" for let in program.lets}


def _of_lines(olds: Mapping[str, str], news: Mapping[str, str]) -> Iterator[str]:
    for name in {**olds, **news}:
        if name not in olds or name not in news:
            yield f"removed {olds[name]}" if name in olds else f"added {news[name]}"
        elif olds[name] != news[name]:
            yield f"changed {olds[name]} -> {news[name]}"


def _of_lists(before: Sequence[RuleList], after: Sequence[RuleList]) -> Iterator[str]:
    olds, news = ({rule_list.name: rule_list for rule_list in lists} for lists in (before, after))
    for name in olds | news:
        if name in olds and name in news:
            yield from _of_list(olds[name], news[name], f"{name_text(name)}.")
            if olds[name].average != news[name].average:  # from which reasons count
                yield _changed(f"the average of {name_text(name)}", olds[name].average, news[name].average)
        else:
            how, rule_list = ("removed", olds[name]) if name in olds else ("added", news[name])
            yield from (f"{how} {name_text(name)}.{rule_text(rule)}" for rule in rule_list.all_rules)


def _changed(what: str, was: Any, now: Any) -> str:
    return f"changed {what}: {_setting_text(was)} -> {_setting_text(now)}"


def _setting_text(value: Any) -> str:
    if isinstance(value, Bound):
        return f"{'>=' if value.closed else '>'} {number_text(value.value)}"
    if isinstance(value, tuple):
        return ", ".join(map(value_text, value)) or "none"
    return "none" if value is None else value_text(value)


def new_probabilities(before: Program, after: Program, positive: Label | None) -> Iterator[str]:
    """Of the rules that two lists share: the probability of the `positive` class or, without one, of the rule's own."""
    olds, news = before.lists[0].all_rules, after.lists[0].all_rules
    for new, old in [*sorted(_matched(olds[:-1], news[:-1]).items()), (-1, -1)]:
        label = news[new].outcome if positive is None else positive
        was, now = (
            dict[object, float](zip(program.target.classes, rule.probabilities or (), strict=False)).get(label)
            for program, rule in ((before, olds[old]), (after, news[new]))
        )
        if was != now:
            ends = ("none" if share is None else number_text(share) for share in (was, now))
            yield f"{name_text(news[new].id)}: {' -> '.join(ends)}"


def _of_list(before: RuleList, after: RuleList, prefix: str) -> Iterator[str]:
    olds, news = before.rules, after.rules
    old_of = _matched(olds, news)
    kept = [old_of[new] for new in sorted(old_of)]
    blocks = SequenceMatcher(None, sorted(kept), kept, autojunk=False).get_matching_blocks()
    in_order = {old for block in blocks for old in kept[block.b : block.b + block.size]}
    yield from (f"removed {prefix}{rule_text(olds[old])}" for old in sorted(set(range(len(olds))) - set(kept)))
    for new, rule in enumerate(news):
        if new not in old_of:
            yield f"added {prefix}{rule_text(rule)}"
            continue
        if old_of[new] not in in_order:
            yield f"moved {prefix}{name_text(rule.id)} from place {old_of[new] + 1} to place {new + 1}"
        yield from _of_rule(olds[old_of[new]], rule, prefix)
    yield from _of_rule(before.default, after.default, prefix)


def _matched(olds: Sequence[Rule], news: Sequence[Rule]) -> dict[int, int]:
    """For each new rule, the place of the old one that it is a version of. Ids prove little: learners reuse them."""
    likenesses: list[Callable[[Rule], Hashable]] = [
        lambda rule: (rule.id, frozenset(rule.tests)),
        lambda rule: frozenset(rule.tests),
        lambda rule: (rule.id, frozenset(map(_shape, rule.tests))),
        lambda rule: (rule.outcome, frozenset(map(_shape, rule.tests))),
        lambda rule: rule.id,
    ]
    old_of: dict[int, int] = {}
    for likeness in likenesses:
        taken = set(old_of.values())
        free = {likeness(olds[old]): old for old in reversed(range(len(olds))) if old not in taken}
        for new, rule in enumerate(news):
            if new not in old_of and (old := free.get(likeness(rule))) is not None and _are_akin(olds[old], rule):
                old_of[new] = free.pop(likeness(rule))
    # A rule that gained or lost a condition in retraining has a new id.
    left = sorted(set(range(len(olds))) - set(old_of.values()))
    for new, rule in enumerate(news if len(left) <= _MOST_COMPARED else ()):
        if new not in old_of and (old := next((at for at in left if _is_varied(olds[at], rule)), None)) is not None:
            old_of[new] = old
            left.remove(old)
    return old_of


def _is_varied(old: Rule, new: Rule) -> bool:
    ours, theirs = (set(map(_shape, rule.tests)) for rule in (old, new))
    is_near = len(ours ^ theirs) == 1 and len(ours & theirs) > 1
    return old.outcome == new.outcome and is_near and not set(old.tests).isdisjoint(new.tests)


def _are_akin(old: Rule, new: Rule) -> bool:
    ours, theirs = ({test.feature for test in rule.tests} for rule in (old, new))
    return 2 * len(ours & theirs) >= max(len(ours), len(theirs))


def _shape(test: Test) -> Hashable:
    if isinstance(test, Range):
        return test.feature, bool(test.lower), bool(test.upper)
    return test.feature, type(test).__name__


def _of_rule(old: Rule, new: Rule, prefix: str) -> Iterator[str]:
    gone = [test for test in old.tests if test not in new.tests]
    changes = [] if old.id == new.id else [f"it was {name_text(old.id)}"]
    for test in (test for test in new.tests if test not in old.tests):
        if was := next((other for other in gone if other.feature == test.feature), None):
            gone.remove(was)
        changes.append(f"{format_test(was)} -> {format_test(test)}" if was else f"now needs {format_test(test)}")
    changes += (f"no longer needs {format_test(test)}" for test in gone)
    if old.outcome != new.outcome:
        changes.append(f"then {value_text(old.outcome)} -> {value_text(new.outcome)}")
    if old.reason != new.reason:
        was_said, now_said = ("no reason" if text is None else string_text(text) for text in (old.reason, new.reason))
        changes.append(f"because {was_said} -> {now_said}")
    if changes:
        yield f"changed {prefix}{name_text(new.id)}: {'; '.join(changes)}"

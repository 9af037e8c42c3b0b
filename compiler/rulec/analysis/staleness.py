"""Whether a file's statistics were measured for the rules as they now stand.

The record `measured` holds a short hash for each rule: of its condition, the conditions before it, its outcome and its
statistics. A condition includes the formulas, missing values and special codes behind what it tests. Ids, reasons,
decisions, and the order of a rule's tests or of the earlier rules are no part of it.
"""

import hashlib
import warnings
from collections.abc import Iterator
from dataclasses import replace

from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.formulas import formula_text, names_of
from rulec_runtime.ir import Members, Program, Range, Rule, RuleList, Test, Vote, every_rule, has_probabilities
from rulec_runtime.text import format_test, name_text, number_text, value_text

_HASHES_PER_LINE = 8
_NAMES_SHOWN = 30
_CARD = "card"


def with_measured(program: Program) -> Program:
    """The program with a record that its statistics, if it has any, are those of its present rules."""
    record: list[tuple[str, tuple[str, ...]]] = [(_CARD, (_card_hash(program),))] if program.card else []
    meanings = meanings_of(program)
    for rule_list in program.lists:
        hashes = tuple(_hashes(program, rule_list, meanings))
        record += (
            (rule_list.name, hashes[at : at + _HASHES_PER_LINE]) for at in range(0, len(hashes), _HASHES_PER_LINE)
        )
    return replace(program, measured=tuple(record) if _has_statistics(program) else ())


def stale_rules(program: Program) -> list[str]:
    """The names of the rules that were edited, or that an edit before them affects. A file with no record has none."""
    return [name for name, _ in stale_parts(program)]


def stale_parts(program: Program) -> Iterator[tuple[str, object]]:
    if not program.measured or not _has_statistics(program):
        return
    known = {value for _, values in program.measured for value in values}
    meanings = meanings_of(program)
    if program.card and _card_hash(program) not in known:
        yield "the card's settings or its set of lists", program.card
    for rule_list in program.lists:
        for rule, digest in zip(rule_list.all_rules, _hashes(program, rule_list, meanings), strict=True):
            if digest not in known:
                yield rule_name(program, rule_list, rule), rule


def rule_name(program: Program, rule_list: RuleList, rule: Rule) -> str:
    """Its id, after that of its list if there are several."""
    return (f"{name_text(rule_list.name)}." if len(program.lists) > 1 else "") + name_text(rule.id)


def stale_message(names: list[str]) -> str:
    rest = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return (
        f"stale statistics: the rules were edited after their counts and probabilities were measured, which affects "
        f"{', '.join(names[:_NAMES_SHOWN])}{rest}; run rulec refresh to measure them anew"
    )


def warn_if_stale(program: Program) -> None:
    if names := stale_rules(program):
        warnings.warn(stale_message(names), RulecWarning, stacklevel=3)


def require_fresh(program: Program, allow_stale: bool) -> None:
    """For whatever gives the probabilities to others. Stale counts alone change no answer."""
    if has_probabilities(program) and not allow_stale and (names := stale_rules(program)):
        raise RulecError(f"{stale_message(names)}, or give --allow-stale (allow_stale=True) to go on with them")
    warn_if_stale(program)


def _has_statistics(program: Program) -> bool:
    return any(rule.rows is not None or rule.probabilities for rule in every_rule(program))


def _hashes(program: Program, rule_list: RuleList, meanings: dict[str, list[str]]) -> Iterator[str]:
    earlier = 0
    for rule in rule_list.all_rules:
        condition = _digest(*sorted({" ".join([_test_text(test), *meanings[test.feature]]) for test in rule.tests}))
        is_alone = isinstance(program.combine, Vote) and rule.tests
        shares = zip(map(value_text, program.target.classes), map(number_text, rule.probabilities or ()), strict=False)
        says = (value_text(rule.outcome), rule.rows, sorted(shares))
        yield _digest(0 if is_alone else earlier, condition, *says)[:8]
        earlier += int(condition, 16)


def _card_hash(program: Program) -> str:
    card = program.card
    assert card is not None
    settings = (card.base, card.flagged, card.below, card.odds, card.at, card.double, card.unit, card.rising or None)
    return _digest(*(value_text(value) for value in settings if value is not None), len(program.lists))[:8]


def _test_text(test: Test) -> str:
    if isinstance(test, Members):
        test = replace(test, members=tuple(sorted(set(test.members))))
    if isinstance(test, Range):
        test = replace(test, or_codes=tuple(sorted(set(test.or_codes))))
    return format_test(test)


def meanings_of(program: Program) -> dict[str, list[str]]:
    """For each column and derived value, what settles the rows that a test of it takes."""
    meanings = {
        feature.name: sorted(map(value_text, (*feature.missing_ranges, *feature.missing_members)))
        + sorted(f"special {number_text(code)}" for code in feature.codes)
        for feature in program.features
    }
    for let in program.needed_lets:
        meanings[let.name] = [_digest(formula_text(let.formula), *(meanings[name] for name in names_of(let.formula)))]
    return meanings


def _digest(*parts: object) -> str:
    return hashlib.sha256("\n".join(map(str, parts)).encode(errors="replace")).hexdigest()

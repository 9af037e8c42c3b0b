"""From text to a validated program."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from rulec.base import progress
from rulec.language.formula_checks import AS_DATE, check_lets
from rulec.language.limits import FORMAT_VERSION, MAX_FILE_BYTES, MAX_PROBLEMS, MAX_RULES
from rulec.language.printer import dumps
from rulec.language.problems import LanguageError, Problem, SourceText
from rulec.language.statements import TreeRules, parse_statement, split_statements
from rulec.language.transformer import Cuts, Entry, Header, LetLine, Mistake, Note, RuleLine, Statement, Version
from rulec.language.validator import card_mistake, find_mistakes
from rulec_runtime.cards import card_sum
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import (
    Card,
    CellFormat,
    Curve,
    Derived,
    Feature,
    Members,
    Program,
    Rates,
    Rule,
    RuleList,
    Seen,
    Sum,
    Target,
    Term,
    Test,
    Vote,
)
from rulec_runtime.text import name_text, value_text

_RULE_START = re.compile(r"(\w+|`.*?`)(\s*:|\s+(if|else)\b)")

_parsed: WeakValueDictionary[int, Program] = WeakValueDictionary()


def parse(text: str) -> Program:
    """Read a program from the text of a `.rules` file. Raises `LanguageError` with every mistake."""
    if not isinstance(text, str):
        raise RulecError(f"expected the text of a rules file, not {type(text).__name__}; rulec.load reads a path")
    return parse_source(SourceText(text.removeprefix("\ufeff"), "<text>"))


def load(path: str | Path) -> Program:
    """Read a program from a `.rules` file."""
    with progress.stage(f"reading {Path(path).name}"):
        return parse_source(read_source(Path(path)))


def as_program(given: Program | str | PathLike[str]) -> Program:
    """A program as it is, or the one in a file."""
    if isinstance(given, str | PathLike):
        return load(Path(given))
    if not isinstance(given, Program):
        raise RulecError(f"expected a program, such as rulec.load gives, not {type(given).__name__}")
    return given


def validated(program: Program) -> Program:
    """The program as its own text reads back, so that what is compiled is what a person can read."""
    if not isinstance(program, Program):
        raise RulecError(f"expected a Program, not {type(program).__name__}; see rulec.load and rulec.from_model")
    return program if _parsed.get(id(program)) is program else parse(dumps(program))


def parse_lets(formulas: Mapping[str, str], features: Sequence[Feature]) -> tuple[Derived, ...]:
    """Derived values from their names and the text of their formulas, checked against these columns."""
    lets = []
    lines = [f"let {name_text(name)} = {' '.join(str(text).splitlines())}" for name, text in formulas.items()]
    source, offset = SourceText("\n".join(lines), "derive"), 0
    for line in lines:
        try:
            statement = parse_statement(line)
        except Mistake as mistake:
            raise LanguageError([source.problem(mistake.message, offset + mistake.offset)]) from None
        assert isinstance(statement, LetLine)
        lets.append(statement.let)
        for part, place in (*statement.places, (statement.let, 0)):
            source.mark(part, offset + place)
        offset += len(line) + 1
    if not (findings := list(islice(check_lets(lets, features), MAX_PROBLEMS))):
        return tuple(lets)
    error = LanguageError(list(map(source.locate, findings)))
    if any(finding.part == AS_DATE for finding in findings):
        hint = "If such a column does hold dates, say how they are written, as in --date-format '%Y%m%d'."
        raise RulecError(f"{error}\n{hint}")
    raise error


def read_source(path: Path) -> SourceText:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise RulecError(f"{path} is larger than the limit of {MAX_FILE_BYTES // 2**20} MB for a rules file")
    try:
        return SourceText(path.read_text(encoding="utf-8-sig"), str(path))
    except UnicodeDecodeError:
        raise RulecError(f"{path} is not a rules file in UTF-8; save it with that encoding") from None


def parse_source(source: SourceText) -> Program:
    assembly = _Assembly(source)
    assembly.read_statements()
    program = assembly.program() if not assembly.declarations_broken else None
    problems = assembly.problems
    if program is not None:
        problems += map(source.locate, islice(find_mistakes(program), MAX_PROBLEMS))
    if problems or program is None:
        raise LanguageError(sorted(problems, key=lambda problem: (problem.line, problem.column))[:MAX_PROBLEMS])
    _parsed[id(program)] = program
    return program


@dataclass
class _Block:
    header: Header
    offset: int
    lines: list[tuple[int, RuleLine]] = field(default_factory=list)
    broken: bool = False  # a rule did not parse, and it may have been the default

    @cached_property
    def has_fractions(self) -> bool:
        return any(
            isinstance(value, float) and not value.is_integer() for _, line in self.lines for value in line.outcome
        )


class _Assembly:
    """Collects statements, and reports the mistakes that concern their order and number."""

    def __init__(self, source: SourceText) -> None:
        self.source = source
        self.problems: list[Problem] = []
        self.declarations_broken = False
        self._features: list[Feature] = []
        self._blocks: list[_Block] = []
        self._notes: list[str] = []
        self._lets: list[Derived] = []
        self._terms: list[Term] = []
        self._seen: list[Seen] = []
        self._records: dict[str, list[Any]] = {"made": [], "measured": []}
        self._single: dict[type, Any] = {}
        self._version = 1

    def read_statements(self) -> None:
        text = self.source.text
        if len(text) > MAX_FILE_BYTES:
            raise self._fatal(f"the text is longer than the limit of {MAX_FILE_BYTES // 2**20} MB", 0)
        statements = list(islice(split_statements(text), 2 * MAX_RULES + 1))
        if sum(1 for _, words in statements if _RULE_START.match(words)) > MAX_RULES or len(statements) > 2 * MAX_RULES:
            raise self._fatal(f"the file has more than the limit of {MAX_RULES:,} rules", 0)
        self._read_version(*(statements[0] if statements else (0, "")))
        trees = TreeRules()
        for offset, words in statements[1:]:
            is_tree = Sum in self._single and not (self._blocks and self._blocks[-1].header.decides)
            try:
                self._add(trees.parse(words) if is_tree else parse_statement(words), offset)
            except Mistake as mistake:
                self._report(mistake.message, offset + mistake.offset)
                if self._blocks and _RULE_START.match(words):
                    self._blocks[-1].broken = True
                else:
                    self.declarations_broken = True

    def program(self) -> Program | None:
        end = len(self.source.text.rstrip())
        if Target not in self._single:
            self._report('there is no target; declare one, such as: target risk class "bad", "good"', end)
        blocks = [block for block in self._blocks if not block.header.decides]
        if not (blocks or self._terms):
            self._report("there are no rules; start a list of them with: list main", end)
        if Target not in self._single or not (blocks or self._terms):
            return None
        if self._terms and (Sum not in self._single or Card in self._single):
            self._report("a term adds to a 'sum', and this file has none", self.source.offset_of(self._terms[0]))
            return None
        if card := self._single.get(Card):
            if mistake := card_mistake(card, self._single[Target]) or (
                Sum in self._single and "a card is a sum itself"
            ):
                self._report(mistake, self.source.offset_of(card))
                return None
            self._single[Sum] = card_sum(card, self._single[Target])
        lists = tuple(map(self._rule_list, blocks))
        if card:
            self._single[Sum] = card_sum(card, self._single[Target], lists)
            self.source.mark(self._single[Sum], self.source.offset_of(card))
        combine = self._single.get(Sum)
        for block in blocks:
            if block.header.ties is not None:
                if combine is not None:
                    self._report("a vote stands alone: it cannot be joined by a sum or another vote", block.offset)
                    return None
                combine = Vote(block.header.ties)  # type: ignore[arg-type]  # the validator checks the types
                self.source.mark(combine, block.offset)
        return Program(
            features=tuple(self._features),
            target=self._single[Target],
            lists=lists,
            combine=combine,
            notes=tuple(self._notes),
            curve=self._single.get(Curve),
            seen=tuple(self._seen),
            cuts=self._single.get(Cuts, Cuts(())).values,
            card=card,
            rates=self._single.get(Rates),
            made=tuple(self._records["made"]),
            measured=tuple(self._records["measured"]),
            lets=tuple(self._lets),
            terms=tuple(self._terms),
            decisions=tuple(self._rule_list(block) for block in self._blocks if block.header.decides),
        )

    def _read_version(self, offset: int, words: str) -> None:
        found = re.match(r"rules[ \t]+([0-9]{1,9})\b", words)
        if found is None:
            raise self._fatal("a rules file starts with its format version: rules 1", offset)
        if int(found[1]) > FORMAT_VERSION:
            message = f"format version {found[1]} is newer than this rulec reads ({FORMAT_VERSION}); upgrade rulec"
            raise self._fatal(message, offset + found.start(1))
        self._version = int(found[1])
        try:
            if parse_statement(words) != Version(max(int(found[1]), 1)):
                raise Mistake(f"there is no format version {found[1]}", found.start(1))
        except Mistake as mistake:
            raise self._fatal(mistake.message, offset + mistake.offset) from None

    def _add(self, statement: Statement, offset: int) -> None:
        if isinstance(statement, RuleLine):
            if self._blocks:
                self._blocks[-1].lines.append((offset, statement))
            elif not self.declarations_broken:
                raise Mistake("a rule must stand in a list; put a line such as 'list main' above it", 0)
            return
        if isinstance(statement, LetLine):
            self._lets.append(statement.let)
            for part, place in (*statement.places, (statement.let, 0)):
                self.source.mark(part, offset + place)
            return
        if isinstance(statement, Feature) and self._version >= 3:  # from here on, no unit means plain numbers
            statement = replace(statement, format=statement.format or CellFormat())
        self.source.mark(statement.values if isinstance(statement, Cuts) else statement, offset)
        if isinstance(statement, Header):
            self._blocks.append(_Block(statement, offset))
        elif isinstance(statement, Feature):
            self._features.append(statement)
        elif isinstance(statement, Term):
            self._terms.append(statement)
        elif isinstance(statement, Seen):
            self._seen.append(statement)
        elif isinstance(statement, Entry):
            self._records[statement.record].append((statement.name, statement.values))
        elif isinstance(statement, Note):
            self._notes.append(statement.text)
        elif isinstance(statement, Version) or type(statement) in self._single:
            self._report(f"a file has only one {type(statement).__name__.lower()}", offset)
        else:
            self._single[type(statement)] = statement

    def _rule_list(self, block: _Block) -> RuleList:
        rules = [self._rule(offset, line, block) for offset, line in block.lines]
        defaults = [rule for rule in rules if not rule.tests]
        if not defaults and not block.broken:
            name = name_text(block.header.name)
            self._report(f"list {name} has no default; end it with a line such as: default: else ...", block.offset)
        elif defaults and defaults[0] is not rules[-1]:
            self._report("the default must be the last rule of its list", self.source.offset_of(defaults[0]))
        # Without a default, a stand-in is made so that the other rules can still be checked.
        default = defaults[0] if defaults else self._stand_in(rules, block.header)
        header = block.header
        rule_list = RuleList(
            header.name, tuple(rule for rule in rules if rule.tests), default, header.slot, header.average
        )
        self.source.mark(rule_list, block.offset)
        return rule_list

    def _stand_in(self, rules: list[Rule], header: Header) -> Rule:
        if header.decides:
            return Rule("\0default", (), rules[0].outcome if rules else "")
        target, total = self._single[Target], self._single.get(Sum)
        if total:
            return Rule("\0default", (), rules[0].outcome if rules else total.start)
        shares = next((rule.probabilities for rule in rules), None)
        return Rule("\0default", (), target.classes[0] if target.classes else 0.0, probabilities=shares)

    def _rule(self, offset: int, line: RuleLine, block: _Block) -> Rule:
        in_sum = Sum in self._single and not block.header.decides
        values: list[Any] = line.outcome
        if block.has_fractions if block.header.decides else in_sum or not self._single[Target].classes:
            values = [float(value) if type(value) is int else value for value in values]
        elif block.header.decides:  # 2.0 prints as 2, and must read back as what it was
            values = [int(value) if type(value) is float else value for value in values]
        outcome = tuple(values) if in_sum or len(values) > 1 else values[0]
        placed = [(self._with_codes(test), place) for test, place in line.tests] if self._coded else line.tests
        tests = tuple(test for test, _ in placed)
        rule = Rule(line.id, tests, outcome, line.reason, line.rows, self._probabilities(offset, line), line.weight)
        self.source.mark(rule, offset)
        self.source.mark(rule, offset + line.outcome_offset, "outcome")
        for test, test_offset in placed:
            self.source.mark(test, offset + test_offset)
        return rule

    @cached_property
    def _coded(self) -> set[str]:
        return {prefix + feature.name for feature in self._features if feature.special for prefix in ("", "column_")}

    def _with_codes(self, test: Test) -> Test:
        """Special codes are doubles, however they are written."""
        if not isinstance(test, Members) or test.feature not in self._coded:
            return test
        return replace(test, members=tuple(float(one) if type(one) is int else one for one in test.members))  # type: ignore[misc]

    def _probabilities(self, offset: int, line: RuleLine) -> tuple[float, ...] | None:
        if not line.shares:
            return None
        classes = [value_text(label) for label in self._single[Target].classes]
        shares = {value_text(label): share for label, share in line.shares}
        if len(line.shares) != len(classes) or set(shares) != set(classes):
            wanted = f"must name each class once: {', '.join(classes)}" if classes else "need a class target"
            self._report(f"probabilities {wanted}", offset + line.outcome_offset)
            return tuple(1 / len(classes) for _ in classes) or None
        return tuple(shares[label] for label in classes)

    def _report(self, message: str, offset: int) -> None:
        self.problems.append(self.source.problem(message, offset))
        if len(self.problems) >= MAX_PROBLEMS:
            raise LanguageError(self.problems)

    def _fatal(self, message: str, offset: int) -> LanguageError:
        return LanguageError([self.source.problem(message, offset)])

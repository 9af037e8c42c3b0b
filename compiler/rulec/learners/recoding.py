"""Between a raw table and the plain one that a method searches, which has no dates, formulas or special codes.

A derived value is an ordinary number there. A number with codes is two columns: its amounts, with the codes blanked,
and a category that says which code a row has. Tests translate both ways, and never become more on the way back.
A value to catch that is no column to learn from is a banned column there.
"""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import fields, replace
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from rulec.base.options import column_names
from rulec.base.phrases import read_phrases
from rulec.ensembles.recoded import Recoded
from rulec.ensembles.teacher import Teacher
from rulec.language.parser import as_program, parse
from rulec.language.printer import dumps
from rulec.learners.assembly import finished
from rulec.learners.constraints import positive_position
from rulec.learners.reasons import with_true_reasons
from rulec.learners.task import Learned, Task
from rulec.tables.header import loosely
from rulec.tables.order import ranked
from rulec.tables.table import Table
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Bound, Feature, Kind, Members, Missing, Program, Range, Rule, Test
from rulec_runtime.text import number_text
from rulec_runtime.values import holds

_AMOUNT = "an amount"
_GIVEN_RULES = ("start_from", "pin")
_DIRECTIONS = {"increasing": 1, "decreasing": -1}
_SHAPES = ("peak", "valley")
_ROWS_TRIED = 20_000

Tests = tuple[Test, ...]


class _Values(NamedTuple):
    """The values of a number that pass some tests: the `amounts` between two bounds, some codes, and missing."""

    amounts: tuple[Bound | None, Bound | None] | None
    codes: tuple[Any, ...]
    missing: bool


def learn_from_raw(
    learn: Callable[[Task, Any], Learned], task: Task, options: Any, reads_codes: bool, mines_trees: bool
) -> Learned:
    """What a method learns on the plain table, as a finished program for the raw one.

    Conditions that are mined from the user's trees take codes as those trees do, and then name the ones that pass.
    """
    recoding = Recoding(task, reads_codes, blanked=not reads_codes and not (mines_trees and task.trees))
    given = {known.name: getattr(options, known.name) for known in fields(options) if known.init}
    changed = {name: value for name, value in recoding.options(given).items() if value is not given[name]}
    learned = learn(recoding.task, replace(options, **changed) if changed else options)
    program = finished(recoding.program(learned.program, learned.place_blanks), task)
    if program.combine is None and not reads_codes:
        program = _worded(program, task, given)
    program = _for_raw_table(program, task)
    files = dict(learned.files)
    if task.raw_features or any(feature.special for feature in task.features):  # these are rules too
        files = {path: dumps(_for_raw_table(recoding.program(parse(text)), task)) for path, text in files.items()}

    def describe(held_out: Table | None) -> str:
        return learned.describe(None if held_out is None else recoding.table(held_out)) if learned.describe else ""

    return Learned(program, recoding.teacher(learned.ensemble), files, describe)


def _worded(program: Program, task: Task, options: Mapping[str, Any]) -> Program:
    options = options.get("part_options", options)
    phrases = {} if options.get("reasons") is None else read_phrases(options["reasons"])
    earlier = [
        rule for name in _GIVEN_RULES if options.get(name) is not None for rule in as_program(options[name]).rules
    ]
    event = positive_position(task, options.get("positive_class")) if len(task.target.classes) == 2 else None
    return with_true_reasons(program, task, phrases, earlier, event)


def _for_raw_table(program: Program, task: Task) -> Program:
    """A method may have given a code its reason."""
    if not task.raw_features:
        return program
    features = tuple(program.variables.get(feature.name, feature) for feature in task.raw_features)
    return replace(program, features=features, lets=task.lets)


class Recoding:
    """`task` is what the method gets. Its codes are `blanked`, or it `reads_codes` itself, or they pass as amounts."""

    def __init__(self, raw: Task, reads_codes: bool, blanked: bool) -> None:
        self._raw = raw
        self._reads_codes = reads_codes
        self._coded = {feature.name: feature for feature in raw.table.features if feature.special}
        self._code_columns = {name: _free_name(f"{name} code", raw.table) for name in self._coded if blanked}
        self._given: dict[Tests, Tests] = {}
        is_value_apart = raw.value is not None and raw.value_name not in raw.table.position
        self._value_column = _free_name("value caught", raw.table) if is_value_apart else None
        table = self.table(raw.table) if blanked or reads_codes else self._without_codes(raw.table)
        model = raw.model
        if model and (self._code_columns or table.levels != raw.table.levels):
            model = Recoded.of(model, table, self._as_raw)
        plain = replace(raw, table=table, model=model, raw_features=None, untested=None)
        worked_out = (*raw.worked_out, *(let.name for let in raw.lets))
        self.task = replace(plain, lets=(), worked_out=worked_out, value_name=self._value_column or raw.value_name)

    def table(self, raw: Table) -> Table:
        """Any rows that have the columns of the raw task."""
        table = ranked(raw if raw is self._raw.table else raw.select(list(self._raw.table)))
        if self._value_column:  # the search needs it beside each row, although no rule or teacher may read it
            value = self._raw.value if raw is self._raw.table else np.zeros(raw.row_count)
            table = table.beside(Table((Feature(self._value_column, Kind.NUMBER),), np.array([value]), ((),)))
        if not self._code_columns:
            return table
        coded = [table.position[name] for name in self._coded]
        which = np.array([np.where(np.isnan(table.values[at]), np.nan, table.code_positions(at) + 1) for at in coded])
        levels = tuple((_AMOUNT, *map(number_text, feature.codes)) for feature in self._coded.values())
        codes = Table(tuple(Feature(name, Kind.CATEGORY) for name in self._code_columns.values()), which, levels)
        table = self._without_codes(table).beside(codes)
        table.values[coded] = np.where(which == 0, table.values[coded], np.nan)
        return table

    def _without_codes(self, table: Table) -> Table:
        if self._reads_codes or not self._coded:
            return table
        return replace(table, features=tuple(replace(feature, special=()) for feature in table.features))

    def _as_raw(self, table: Table) -> Table:
        raw = table.select(list(self._raw.table))
        for name, column in self._code_columns.items():
            amounts, which = raw.values[raw.position[name]], table.codes(table.position[column])
            # A synthetic row may have the blank of one real row, and "an amount" from another.
            fallback = self._coded[name].codes[0]
            codes = np.array([fallback, *self._coded[name].codes, np.nan])[which]
            raw.values[raw.position[name]] = np.where((which > 0) | np.isnan(amounts), codes, amounts)
        return raw.with_levels(self._raw.table.levels)

    def teacher(self, used: Teacher | None) -> Teacher | None:
        """The teacher that the method used, for raw rows."""
        if used is None or used is self.task.model:
            return used and self._raw.model
        if self.task.table.features == self._raw.table.features and self.task.table.levels == self._raw.table.levels:
            return used
        return Recoded.of(used, self._raw.table, self.table)

    def options(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """A method's options, of which some name columns or give rules."""
        options = dict(given)
        if "part_options" in options:
            options["part_options"] = self.options(options["part_options"])
        for name in _GIVEN_RULES:
            if isinstance(options.get(name), Program | str | PathLike):
                options[name] = self._plain_program(as_program(options[name]))
        if options.get("ban"):
            options["ban"] = self._banned(column_names(options["ban"]))
        if self._raw.lets and any(options.get(name) for name in (*_DIRECTIONS, *_SHAPES)):
            options |= _derived_directions(self._raw, options)
        if self._value_column:
            options["ban"] = (*options["ban"], self._value_column)
        return options

    def _banned(self, names: Sequence[str]) -> tuple[str, ...]:
        """A ban holds in any letter case."""
        raw = self._raw
        known = [*raw.table, *(raw.untested or ())]
        spelled = {loosely(name): name for name in known}
        names = [name if name in known else spelled.get(loosely(name), name) for name in names]
        derived = [let.name for let in raw.lets if set(names) & raw.names_behind(let.name)]
        tested = [name for name in names if raw.untested is None or name not in raw.untested]
        return tuple(dict.fromkeys((*tested, *derived, *filter(None, map(self._code_columns.get, names)))))

    def _plain_program(self, program: Program) -> Program:
        """Given rules, with the same answers, in the terms of the method's table."""
        if not (program.lets or program.decisions or any(map(_is_declared, (*program.features, *self._raw.features)))):
            return program
        table, features = self.task.table, {}
        for feature in program.tested:
            found = table.features[table.position[feature.name]] if feature.name in table else feature
            features[feature.name] = replace(feature, special=found.special, order=found.order)
        columns = (self._code_columns[name] for name in features if name in self._code_columns)
        features |= {column: Feature(column, Kind.CATEGORY) for column in list(columns)}

        def plain(rule: Rule) -> Rule | None:
            tests = _by_feature(rule.tests, lambda name, tests: self._plain_tests(program.variables[name], tests))
            if tests and self._code_columns and all(map(self._has_same_codes, map(program.variables.get, features))):
                self._given[tests] = rule.tests
            return None if tests is None else replace(rule, tests=tests)

        seen = tuple(seen for seen in program.seen if seen.feature in features)
        program = _with_rules(program, plain)
        return replace(program, features=tuple(features.values()), seen=seen, lets=(), decisions=())

    def _has_same_codes(self, feature: Feature | None) -> bool:
        return feature is None or feature.codes == self._coded.get(feature.name, replace(feature, special=())).codes

    def _plain_tests(self, former: Feature, tests: Tests) -> Tests | None:
        name = former.name
        if former.kind is not Kind.NUMBER or not (former.special or name in self._coded):
            return tests
        feature = self._coded.get(name, replace(former, special=()))
        if self._reads_codes and feature.codes == former.codes:
            return tests
        values = _passing(tests, feature.codes, lambda test, value: holds(test, value, former.codes))
        if name not in self._code_columns:
            return _tests_of(feature, values)
        column = self._code_columns[name]
        on_codes = _tests_of(feature, values._replace(amounts=values.amounts and (None, None)))
        on_codes = on_codes and tuple(_on_column(test, column) for test in on_codes)
        if values.amounts in (None, (None, None)):
            return on_codes
        if not values.codes and not values.missing:
            return (Range(name, *values.amounts),)
        return (Range(name, *values.amounts, or_missing=True), *(on_codes or ()))

    def program(self, plain: Program, place_blanks: Callable[[Program, Task], Program] | None = None) -> Program:
        """What the method learned, in the terms of the raw task's table."""
        if self._value_column:
            plain = replace(plain, features=self._raw.table.features)
        if self._reads_codes or not self._coded:
            return plain
        owner = {column: name for name, column in self._code_columns.items()}

        def raw(rule: Rule) -> Rule | None:
            if rule.tests in self._given:
                return replace(rule, tests=self._given[rule.tests])
            tests = _by_feature(rule.tests, self._raw_tests, lambda test: owner.get(test.feature, test.feature))
            return replace(rule, tests=tests) if tests else None

        seen = tuple(seen for seen in plain.seen if seen.feature not in owner)
        program = replace(_with_rules(plain, raw), features=self._raw.table.features, seen=seen)
        if place_blanks is None:
            return program
        given = {rule.id: rule for rule in program.rules if rule.tests in self._given.values()}
        return _with_rules(place_blanks(program, self._raw), lambda rule: given.get(rule.id, rule))

    def _raw_tests(self, name: str, tests: Tests) -> Tests | None:
        if name not in self._coded:
            return tests

        def passes(test: Test, value: float | None) -> bool:
            if name not in self._code_columns or value is None:
                return holds(test, value)
            return holds(test, None if test.feature == name else number_text(value))

        values = _passing([test for test in tests if test.feature == name], (), passes)
        has_amounts = all(holds(test, _AMOUNT) for test in tests if test.feature != name)
        codes = tuple(code for code in self._coded[name].codes if all(passes(test, code) for test in tests))
        missing = all(passes(test, None) for test in tests)
        if codes and name in self._code_columns:  # "or missing" was then meant for the codes
            missing &= bool(self._raw.table.has_missing[self._raw.table.position[name]])
        return _tests_of(self._coded[name], _Values(values.amounts if has_amounts else None, codes, missing))


def _is_declared(feature: Feature) -> bool:
    return bool(feature.special or feature.order)


def _free_name(name: str, table: Table) -> str:
    return _free_name(f"{name}_", table) if name in table else name


def _with_rules(program: Program, changed: Callable[[Rule], Rule | None]) -> Program:
    """A rule for which no row can hold is None, and goes."""
    lists = (replace(rules, rules=tuple(filter(None, map(changed, rules.rules)))) for rules in program.lists)
    return replace(program, lists=tuple(lists))


def _by_feature(
    tests: Tests,
    translate: Callable[[str, Tests], Tests | None],
    key: Callable[[Test], str] = lambda test: test.feature,
) -> Tests | None:
    translated: list[Test] = []
    for name in dict.fromkeys(map(key, tests)):
        if (group := translate(name, tuple(test for test in tests if key(test) == name))) is None:
            return None
        translated += group
    return tuple(translated)


def _passing(tests: Sequence[Test], codes: Iterable[float], passes: Callable[[Test, float | None], bool]) -> _Values:
    ranges = [test for test in tests if isinstance(test, Range)]
    lower = max(filter(None, (test.lower for test in ranges)), key=lambda at: (at.value, not at.closed), default=None)
    upper = min(filter(None, (test.upper for test in ranges)), key=lambda at: (at.value, at.closed), default=None)
    has_amounts = all(isinstance(test, Range) or test.negated for test in tests)
    if lower and upper and (lower.value, not lower.closed) >= (upper.value, upper.closed):
        has_amounts = False
    passing = tuple(code for code in codes if all(passes(test, code) for test in tests))
    return _Values((lower, upper) if has_amounts else None, passing, all(passes(test, None) for test in tests))


def _tests_of(feature: Feature, values: _Values) -> Tests | None:
    """One test, or none if every value passes. None if no value does."""
    name = feature.name
    if values.amounts is None:
        if values.codes:
            return (Members(name, values.codes, or_missing=values.missing),)
        return (Missing(name),) if values.missing else None
    if values.amounts != (None, None):
        return (Range(name, *values.amounts, values.missing, values.codes),)
    failing: tuple[Any, ...] = tuple(code for code in feature.codes if code not in values.codes)
    if failing:
        return (Members(name, failing, negated=True, or_missing=values.missing),)
    return () if values.missing else (Missing(name, negated=True),)


def _on_column(test: Test, column: str) -> Test:
    if isinstance(test, Members):
        return replace(test, feature=column, members=tuple(number_text(float(code)) for code in test.members))
    return replace(test, feature=column)


def _derived_directions(task: Task, options: Mapping[str, Any]) -> dict[str, tuple[str, ...]]:
    """A direction on a column only holds if the values that are derived from it have the matching one."""
    given = {name: sign for option, sign in _DIRECTIONS.items() for name in column_names(options.get(option))}
    signs, banned = dict(given), column_names(options.get("ban"))
    shaped = {name: 0 for option in _SHAPES for name in column_names(options.get(option))}
    for name, sign in (given | shaped).items():
        derived = [let.name for let in task.lets if name in task.names_behind(let.name) and let.name not in banned]
        for other, trend in _trends(task, name, derived).items():
            if not sign * trend or signs.setdefault(other, sign * trend) != sign * trend:
                raise RulecError(
                    f"{name!r} is given a direction or a shape that rules on {other!r}, which is derived from it, "
                    f"would break; leave that out, or ban {other!r}"
                )
    untested = [name for name in given if task.untested is not None and name in task.untested]
    if idle := [name for name in untested if not any(name in task.names_behind(let.name) for let in task.lets)]:
        warnings.warn(f"the direction of {idle[0]!r} does nothing, as no rule tests it", RulecWarning, stacklevel=2)
    return {
        option: tuple(name for name in signs if signs[name] == sign and name not in untested)
        for option, sign in _DIRECTIONS.items()
    }


def _trends(task: Task, name: str, derived: Sequence[str]) -> dict[str, int]:
    """Whether each derived value rises (1), falls (-1) or does both (0) as `name` grows, on the rows at hand."""
    if not derived:
        return {}
    rows = task.take(np.arange(0, task.table.row_count, task.table.row_count // _ROWS_TRIED + 1)).rows
    moved = rows.select([other for other in rows if other not in derived])
    position = moved.position[name]
    before = moved.amounts(position)
    moved.values[position] = np.roll(before, 1)
    change = np.sign(moved.values[position] - before)
    moved = moved.with_derived([let for let in task.lets if let.name in derived])
    trends = {}
    for other in derived:
        slopes = np.sign(moved.values[moved.position[other]] - rows.values[rows.position[other]]) * change
        rises, falls = bool((slopes > 0).any()), bool((slopes < 0).any())
        if rises or falls:
            trends[other] = rises - falls
    return trends

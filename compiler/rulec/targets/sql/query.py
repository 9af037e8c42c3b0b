"""The SELECT that scores a table, round which every form but the bare CASE is built.

It has stages, each of which adds working columns to the row, and then the outputs.
A value gets a working column if several steps use it. Any other is written in the place where it is used.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from rulec.targets.flow import (
    Apply,
    Constant,
    Expression,
    FirstMatch,
    Flow,
    Let,
    TopK,
    Total,
    Value,
    Variable,
    names_in,
    tested_by,
)
from rulec.targets.spelling import Namespace, array, comment, render
from rulec.targets.sql import layouts
from rulec.targets.sql.dialect import Cascade, Dialect, Join, Sorting
from rulec.targets.sql.names import OutputNames, quoted
from rulec.targets.sql.spelling import Spelling
from rulec_runtime.errors import RulecError
from rulec_runtime.outputs import Type

_TERMS_PER_STAGE = 250  # engines parse a + b + c recursively; the weakest gives up near 500 terms
_ROUNDED_TERMS_PER_STAGE = 100  # where rounding each addition nests deeper, or loops over the terms
_MOST_INLINE_OPERANDS = 100
_MOST_SHARED_TESTS = 1_500
_MOST_INLINE_VALUES = 3  # of which the largest is sought; some engines work that out again for each of them


def select(flow: Flow, dialect: Dialect, names: OutputNames, table: str, keep: Sequence[str] | None) -> str:
    """`table` is SQL already."""
    query = Query(flow, dialect, names)
    if len(query.stages) > dialect.most_stages:
        count = sum(1 for _ in flow.matches())
        raise RulecError(f"{count:,} lists are more than {dialect.title} can add up in one statement")
    staging = query.staging
    working = [column.name for stage in query.stages for column in stage]
    if keep is not None:
        passed = [*kept_columns(keep, names, dialect), *map(query.reference, names.scores)]
    elif isinstance(staging, Cascade):
        hidden = [quoted(name, dialect) for name in working if name not in names.scores]
        passed = [
            f"t.* {staging.exclude} {array(hidden, '(', ')', '  ', '  ')}" if staging.exclude and hidden else "t.*"
        ]
    else:
        passed = ["t.*", *map(query.reference, names.scores)]
    plan = "join" if isinstance(staging, Join) else "lateral"
    if isinstance(staging, Cascade) or not working:
        plan = "cascade"
    return render_sql("select", dialect, query=query, plan=plan, staging=staging, table=table, passed=passed).rstrip()


def kept_columns(keep: Sequence[str], names: OutputNames, dialect: Dialect) -> list[str]:
    return [f"t.{quoted(name, dialect)}" for name in dict.fromkeys(keep) if name not in names.scores]


def render_sql(template: str, dialect: Dialect, **context: Any) -> str:
    return render(f"sql/{template}.sql.j2", dialect=dialect, quoted=partial(quoted, dialect=dialect), **context)


class Selected(NamedTuple):
    name: str
    sql: str


class Query:
    """`answers` holds, where the dialect joins them, the outputs of each rule after its number."""

    def __init__(self, flow: Flow, dialect: Dialect, names: OutputNames) -> None:
        self.staging = dialect.decision if flow.only_match else dialect.stages
        self.stages: list[list[Selected]] = []
        self.answers: list[list[str]] = []
        self._flow = flow
        self._dialect = dialect
        self._names = names
        self._spelling = Spelling(flow, dialect, "t.")
        self._namespace = Namespace(name.removeprefix(names.working) for name in names.scores)
        self._stage = dict.fromkeys(self._spelling.features, 0)  # by variable, the number of stages that it needs
        self._fixed = {
            value.name: names.columns[output]
            for output, value in flow.outputs.items()
            if output.part == "scores" and isinstance(value, Variable)
        }
        self._keyed: list[tuple[FirstMatch, str, list[str], int]] = []  # with its column, that one's values and stage
        self._uses = self._count_uses()
        for name, read in self._spelling.long_reads().items():
            self._spelling.read_once(name, self._column(f"{name} read", read, 0))
            self._stage[name] = 1
        if flow.only_match:
            self._decide(flow.only_match)
        for step in () if flow.only_match else flow.steps:
            if isinstance(step, Let):
                self._let(step)
            elif isinstance(step, FirstMatch):
                self._first_match(step)
            elif isinstance(step, Total):
                self._total(step)
            else:
                self._largest(step)
        self.outputs = [
            Selected(name, self._output(flow.outputs[output]))
            for output, name in names.columns.items()
            if name not in names.scores
        ]

    def reference(self, name: str) -> str:
        """A working column of an earlier stage. No column of the table has its prefix, and no keyword has."""
        return name if re.fullmatch(r"[a-z][a-z0-9_]{,62}", name) else quoted(name, self._dialect)

    def _count_uses(self) -> Counter[str]:
        """A value that is tested, or compared with others, is used many times."""
        uses = Counter([*self._flow.tested, *self._fixed] * 2)
        for step in self._flow.steps:
            if isinstance(step, Let):
                uses.update(names_in([step.value]))
            elif isinstance(step, TopK):
                is_sorted = self._sorting(step) is not None
                uses.update([*names_in(step.values)] * (2 if len(step.results) == 1 else 1))
                uses.update([*names_in(step.labels)] * (1 if is_sorted else len(step.results)))
        return uses

    def _sorting(self, step: TopK) -> Sorting | None:
        sorting = self._dialect.sorting
        return sorting if sorting and len(step.results) > 1 and len(step.values) > sorting.above else None

    def _output(self, value: Expression) -> str:
        if value == Constant(None):
            return f"CAST(NULL AS {self._dialect.varchar})"
        return self._spelling.expression(value)

    def _column(self, wish: str, sql: str, after: int, name: str | None = None) -> str:
        """Add a working column to the stage that follows so many, and give the way to read it."""
        name = name or self._names.working + self._namespace.fresh(wish.lower()[:32])
        self.stages += [[] for _ in range(after + 1 - len(self.stages))]
        self.stages[after].append(Selected(name, sql))
        return self.reference(name)

    def _after(self, names: Iterable[str]) -> int:
        return max((self._stage[name] for name in names), default=0)

    def _set(self, variable: Variable, sql: str, after: int) -> None:
        self._spelling.names[variable.name] = sql
        self._stage[variable.name] = after

    def _give(self, variable: Variable, sql: str, after: int) -> None:
        """`sql` must be able to stand as an operand."""
        if self._uses[variable.name] > 1:
            self._set(variable, self._column(variable.name, sql, after), after + 1)
        else:
            self._set(variable, sql, after)

    def _let(self, step: Let) -> None:
        result = step.result
        after = self._after(step.needs)
        sql = self._spelling.with_reads(self._spelling.expression(step.value), step.needs)
        if result.name in self._fixed:
            sql = self._dialect.sealed_score.format(sql) if self._flow.total else sql
        is_long = isinstance(step.value, Apply) and len(step.value.operands) > _MOST_INLINE_OPERANDS
        if self._uses[result.name] > 1 or is_long:
            self._set(result, self._column(result.name, sql, after, self._fixed.get(result.name)), after + 1)
        else:
            is_bare = not self._uses[result.name] or sql == self._spelling.expression(step.value, 4)
            self._set(result, sql if is_bare else f"({sql})", after)

    def _decide(self, match: FirstMatch) -> None:
        """The one CASE finds the number of the rule, and each output follows from that."""
        given = [self._flow.outputs[output] for output in self._names.columns]
        columns = {result: self._spelling.literals(match.column(result)) for result in match.results if result in given}
        if not match.rules.rules:
            for result, values in columns.items():
                self._set(result, values[0], 0)
            return
        numbers = list(map(str, range(1, len(match.table) + 1)))
        after = self._after(match.needs)
        key = self._column("rule", layouts.first_match(match, numbers, self._spelling), after)
        if self._dialect.records:
            rows = [f"({', '.join(row)})" for row in zip(*columns.values(), strict=True)]
            answer = self._column("answer", layouts.item(key, rows, self._dialect), after + 1)
            for place, result in enumerate(columns, 1):
                self._set(result, f"{answer}[{place}]", after + 2)
            return
        for (result, values), name in zip(columns.items(), self._names.columns.values(), strict=True):
            if isinstance(self.staging, Join):
                self._set(result, f"rulec_answers.{quoted(name, self._dialect)}", after + 1)
            else:
                self._set(result, layouts.item(key, values, self._dialect), after + 1)
        self.answers = list(map(list, zip(numbers, *columns.values(), strict=True)))

    def _first_match(self, match: FirstMatch) -> None:
        """The CASE gives the first result itself, if that tells the others. Otherwise it gives the rule's number."""
        if any(self._extends(match, *keyed) for keyed in self._keyed):
            return
        spelling = self._spelling
        first = match.results[0]
        keys = spelling.literals(match.column(first))
        is_telling = first.type in (Type.WHOLE, Type.NUMBER) and _tell(keys, match.table)
        keys = keys if is_telling else [str(number) for number in range(1, len(keys) + 1)]
        after = self._after(match.needs)
        case = layouts.first_match(match, keys, spelling)
        key = self._column(first.name if is_telling else f"{match.rules.name} rule", case, after)
        self._keyed.append((match, key, keys, after + 1))
        for result in match.results:
            if is_telling and result == first:
                self._set(result, key, after + 1)
            else:
                self._give(result, self._looked_up(key, keys, match.column(result)), after + 1)

    def _extends(self, match: FirstMatch, earlier: FirstMatch, key: str, keys: list[str], after: int) -> bool:
        """Write a list that only sets some cases of an earlier one's rules apart, without repeating its tests."""
        extra = len(match.table) - len(earlier.table)
        cases = match.rules.rules[:extra]
        spelling = self._spelling
        place = {rule.id: position for position, rule in enumerate(earlier.rules.all_rules, extra)}
        if extra <= 0 or match.rules.all_rules[extra:] != earlier.rules.all_rules:
            return False
        if not (all(rule.id in place for rule in cases) and _tell(keys, match.table[extra:])):
            return False
        for result in match.results:
            values = match.column(result)
            apart = values[:extra]
            is_plain = apart == [values[place[rule.id]] for rule in cases]
            conditions = (spelling.condition(rule.tests, wraps=False) for rule in cases)
            arms = [] if is_plain else list(zip(conditions, spelling.literals(apart), strict=True))
            rest = self._looked_up(key, keys, values[extra:])
            self._give(result, spelling.with_reads(layouts.cases(arms, rest), match.needs) if arms else rest, after)
        return True

    def _looked_up(self, key: str, keys: Sequence[str], values: Sequence[Value]) -> str:
        pairs = {
            known: self._spelling.literal(value) for known, value in zip(keys, values, strict=True) if value is not None
        }
        return layouts.switch(key, pairs.items()) if pairs else self._output(Constant(None))

    def _total(self, total: Total) -> None:
        dialect = self._dialect
        spelling = self._spelling
        after = self._after(total.needs)
        if total.single and not dialect.rounding:
            raise RulecError(
                f"{dialect.title} has no single precision, so it cannot add up a float32 sum exactly; "
                "learn rules from the model, or delete 'float32' from the file and accept scores that differ slightly"
            )
        if dialect.shares_tests and not total.counts and total.needs:
            uses = Counter(test for term in total.terms for rule in term.rules.rules for test in rule.tests)
            common = [test for test, _ in uses.most_common(_MOST_SHARED_TESTS)]
            spelling.shared = {
                test: self._column(f"test_{number}", spelling.alone(test), after)
                for number, test in enumerate(common, 1)
            }
            after += 1
        for result, start in zip(total.results, total.start, strict=True):
            terms = [term for term in total.terms if result in term.results]
            if total.counts:
                count = spelling.with_reads(layouts.count(terms, spelling), tested_by(terms))
                self._set(result, self._column(result.name, count, after), after + 1)
            else:
                self._add_up(result, start, terms, total.single, after)
        spelling.shared = {}

    def _add_up(self, result: Variable, start: float, terms: list[FirstMatch], single: bool, after: int) -> None:
        dialect = self._dialect
        spelling = self._spelling
        size = _ROUNDED_TERMS_PER_STAGE if single and dialect.rounding != "native" else _TERMS_PER_STAGE
        so_far = spelling.number(start)
        stage = after + dialect.column_per_list
        for group in layouts.groups(terms, size, dialect):
            trees = [(comment(term.rules.name), layouts.tree(term, result, spelling)) for term in group]
            if dialect.column_per_list:
                columns = [self._column(f"{result.name} {title}", tree.strip(), after) for title, tree in trees]
                trees = [
                    (title, "    " + dialect.sealed_list.format(column))
                    for (title, _), column in zip(trees, columns, strict=True)
                ]
            added = layouts.added(so_far, trees, dialect, single)
            so_far = self._column(result.name, spelling.with_reads(added, tested_by(group)), stage)
            stage += 1
        self._set(result, so_far, stage if terms else 0)

    def _largest(self, step: TopK) -> None:
        spelling = self._spelling
        after = self._after(step.needs)
        values = [spelling.expression(value, 2) for value in step.values]
        labels = list(map(spelling.expression, step.labels))
        if len(step.results) == 1:
            largest = layouts.greatest(values, self._dialect)
            if len(values) > _MOST_INLINE_VALUES:
                largest = self._column(f"most {step.name}", largest, after)
                after += 1
            self._give(step.results[0], layouts.switch(largest, zip(values, labels, strict=True)), after)
        elif sorting := self._sorting(step):
            ranked = self._column(f"by {step.name}", layouts.ranked(values, labels, sorting), after)
            for place, result in enumerate(step.results, 1):
                self._give(result, sorting.item.format(ranked, place), after + 1)
        else:
            # Counting, for each value, the larger ones takes one stage. Picking the largest again and again would be
            # shorter, but a planner that moves a filter through those stages copies each test thousands of times.
            before = self._after(names_in(step.values))
            values = [self._column(f"value_{number}", value, before) for number, value in enumerate(values, 1)]
            places = [
                self._column(f"place_{at + 1}", layouts.place(values, at, self._dialect), before + 1)
                for at in range(len(values))
            ]
            for place, result in enumerate(step.results, 1):
                self._give(result, layouts.switch(str(place), zip(places, labels, strict=True)), max(after, before + 2))


def _tell(keys: Sequence[str], rows: Sequence[tuple[Value, ...]]) -> bool:
    """Whether equal keys always go with equal rows."""
    by_key = dict(zip(keys, rows, strict=True))
    return all(by_key[key] == row for key, row in zip(keys, rows, strict=True))

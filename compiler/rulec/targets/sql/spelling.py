"""Values and tests in SQL. A test gives NULL or false where it fails, and nothing ever negates one."""

from collections import Counter
from collections.abc import Iterable, Sequence

from rulec.targets.spelling import comparisons, identifiers
from rulec.targets.sql.dialect import Dialect
from rulec.targets.sql.names import quoted
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Feature, Kind, Label, Members, Missing, Program, Range, Rule, Test

_MOST_PREPARED_TESTS = 1_500


class Spelling:
    """Spells tests on the columns of the table that has the given qualifier, such as `t.`."""

    def __init__(self, program: Program, dialect: Dialect, qualifier: str) -> None:
        self.dialect = dialect
        self.features = {feature.name: feature for feature in program.inputs}
        self._reads = {
            own.name: dialect.read[own.kind].format(qualifier + quoted(own.name, dialect)) for own in program.inputs
        }
        aliases = identifiers(map(str.lower, self.features), reserved=("true", "false"))  # no subquery can give those
        self._aliases = {name: dialect.quote(aliases[name.lower()]) for name in self.features}
        self._values = {feature.name: self._value(feature) for feature in program.inputs}

    def reads(self, rules: Iterable[Rule]) -> dict[str, str]:
        """By name, the columns of the subquery `v` that an expression over these rules needs, if the dialect has it."""
        tested = (test.feature for rule in rules for test in rule.tests) if self.dialect.reads_once else ()
        return {self._aliases[name]: self._reads[name] for name in tested}

    def number(self, value: float) -> str:
        if 0 < abs(value) < self.dialect.smallest:
            raise RulecError(f"{self.dialect.title} cannot hold {value!r}, which is too near to 0; write 0 instead")
        return self.dialect.number(value)

    def outcome(self, value: object) -> str:
        if value is None:
            return "NULL"
        if isinstance(value, bool):
            return self.dialect.booleans[value]
        if isinstance(value, str):
            return self.dialect.text(value)
        return self.number(value) if isinstance(value, float) else str(value)

    def condition(self, tests: Sequence[Test]) -> list[str]:
        """The parts of a conjunction. The guards against NaN come last, where few rows reach them."""
        spelled = [self._test(test) for test in tests]
        return [holds for holds, _ in spelled] + list(dict.fromkeys(guard for _, guard in spelled if guard))

    def _test(self, test: Test) -> tuple[str, str | None]:
        x, kind = self._values[test.feature], self.features[test.feature].kind
        nan = self.dialect.nan if kind in (Kind.NUMBER, Kind.INTEGER) else None
        missing = f"{x} IS NULL" + (f" OR {nan.test.format(x)}" if nan else "")
        not_nan = nan.negated.format(x) if nan else None
        if isinstance(test, Missing):
            return (not_nan or f"{x} IS NOT NULL") if test.negated else f"({missing})", None
        if isinstance(test, Members):
            holds, passes_nan = self._among(x, kind, test.members, test.negated), test.negated
        else:
            holds = " AND ".join(f"{x} {comparison}" for comparison in comparisons(test, self.number))
            passes_nan = test.upper is None and (nan is None or nan.is_largest)
        if test.or_missing:
            return f"({holds} OR {f'{x} IS NULL' if passes_nan else missing})", None
        return holds, not_nan if passes_nan else None

    def _among(self, x: str, kind: Kind, members: tuple[Label, ...], negated: bool = False) -> str:
        if not members:
            return f"{x} IS NOT NULL" if negated else "1 = 0"
        literals = (self.dialect.member(m) if isinstance(m, str) else self._code(kind, m) for m in members)
        return f"{x} {'NOT IN' if negated else 'IN'} ({', '.join(literals)})"

    def _code(self, kind: Kind, member: int) -> str:
        return str(int(member)) if kind is Kind.BOOLEAN else self.number(float(member))

    def _value(self, feature: Feature) -> str:
        x = f"v.{self._aliases[feature.name]}" if self.dialect.reads_once else self._reads[feature.name]
        missing = [f"{x} BETWEEN {self.number(low)} AND {self.number(high)}" for low, high in feature.missing_ranges]
        missing += [self._among(x, feature.kind, feature.missing_members)] if feature.missing_members else []
        return f"CASE WHEN {' OR '.join(missing)} THEN NULL ELSE {x} END" if missing else x


class PreparedSpelling(Spelling):
    """For a sum, whose trees repeat their tests: each common test is worked out once, as a working column."""

    def __init__(self, program: Program, dialect: Dialect, qualifier: str, working: str) -> None:
        super().__init__(program, dialect, qualifier)
        uses = Counter(test for rule in program.rules for test in rule.tests)
        common = [test for test, _ in uses.most_common(_MOST_PREPARED_TESTS)]
        names = {test: f"{working}test_{number + 1}" for number, test in enumerate(common)}
        self.prepared = {name: self._without_guards(test) for test, name in names.items()}
        self._references = {test: qualifier + quoted(name, dialect) for test, name in names.items()}

    def condition(self, tests: Sequence[Test]) -> list[str]:
        others = super().condition([test for test in tests if test not in self._references])
        return [self._references[test] for test in tests if test in self._references] + others

    def _without_guards(self, test: Test) -> str:
        """A bound is one comparison once an infinity stands in for missing, and the engine shares that work."""
        nan, infinities = self.dialect.nan, self.dialect.infinities
        if not isinstance(test, Range) or (test.lower and test.upper) or not (nan and infinities):
            return " AND ".join(super().condition([test]))
        stand_in = infinities[bool(test.lower) == test.or_missing]
        x = f"COALESCE(NULLIF({self._values[test.feature]}, {nan.literal}), {stand_in})"
        return f"{x} {comparisons(test, self.number)[0]}"

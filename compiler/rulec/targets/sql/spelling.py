"""Values, tests and expressions in SQL. A test gives NULL or false where it fails, and nothing ever negates one."""

from collections.abc import Iterable, Sequence

from rulec.targets.flow import Apply, Flow, Let, Value
from rulec.targets.spelling import Writer, comparisons, identifiers, split_codes
from rulec.targets.sql.dialect import Dialect, Nan
from rulec.targets.sql.names import quoted
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Feature, Kind, Label, Members, Missing, Range, Test

_LONGEST_CONDITION = 80
_GIVING_INTEGERS = ("number", "floor", "year", "month", "day", "hour", "day_number")


class Spelling(Writer):
    """Reads the inputs from the table that has the given qualifier, such as `t.`."""

    margin = "    "
    nan = "NULL"
    operators = {  # noqa: RUF012
        "if": "CASE WHEN {} THEN {} ELSE {} END",
        "abs": "ABS({})",
        "min": "LEAST({}, {})",
        "max": "GREATEST({}, {})",
        "exp": "EXP({})",
        "floor": "FLOOR({})",
        "==": "{} = {}",
        "missing": "{} IS NULL",
        "year": "EXTRACT(YEAR FROM {})",
        "month": "EXTRACT(MONTH FROM {})",
        "day": "EXTRACT(DAY FROM {})",
        "hour": "EXTRACT(HOUR FROM {})",
        "day_number": "CAST({} AS DATE) - DATE '1970-01-01'",
    }

    def __init__(self, flow: Flow, dialect: Dialect, qualifier: str) -> None:
        super().__init__(flow)
        self.dialect = dialect
        self.features = {feature.name: feature for feature in flow.inputs}
        flags = _possible_flags(flow) if dialect.read_flag else set()
        self._reads = {
            name: (dialect.read_flag if name in flags else dialect.read[feature.kind]).format(
                qualifier + quoted(name, dialect)
            )
            for name, feature in self.features.items()
        }
        aliases = identifiers(map(str.lower, self.features), reserved=("true", "false"))  # no subquery can give those
        self._aliases = {name: dialect.quote(aliases[name.lower()]) for name in self.features}
        self.names = {feature.name: self._value(feature) for feature in flow.inputs}
        self.shared: dict[Test, str] = {}  # tests that an earlier stage has worked out

    def format_of(self, operator: str) -> str | None:
        form = self.dialect.operators.get(operator) or super().format_of(operator)
        return f"CAST({form} AS {self.dialect.double})" if operator in _GIVING_INTEGERS else form

    def applied(self, expression: Apply) -> str:
        text = super().applied(expression)
        if expression.operator != "if" or len(text) < _LONGEST_CONDITION + 20:
            return text
        return "CASE WHEN {}\n    THEN {}\n    ELSE {} END".format(*map(self.expression, expression.operands))

    def long_reads(self) -> dict[str, str]:
        """The inputs that deserve a working column: dates, and numbers whose NaN must become NULL."""
        nan = self.dialect.nan
        reads = {}
        for name, feature in self.features.items():
            if feature.kind.is_date:
                reads[name] = self.with_reads(self.names[name], [name])
            elif nan and nan.as_null and self._nan(name):
                reads[name] = self._value(feature, nan.as_null)
        return reads

    def read_once(self, name: str, reference: str) -> None:
        """From now on, an input is in a working column."""
        self.names[name] = reference
        del self._reads[name]

    def with_reads(self, expression: str, names: Iterable[str]) -> str:
        """With the subquery `v` that holds these inputs, if the dialect has it."""
        wanted = set(names) if self.dialect.reads_once else set()
        reads = [f"      {read} AS {self._aliases[name]}" for name, read in self._reads.items() if name in wanted]
        return f"(SELECT {expression}\n  FROM (SELECT\n" + ",\n".join(reads) + "\n  ) AS v)" if reads else expression

    def number(self, value: float) -> str:
        if 0 < abs(value) < self.dialect.smallest:
            raise RulecError(f"{self.dialect.title} cannot hold {value!r}, which is too near to 0; write 0 instead")
        return self.dialect.number(value)

    def literal(self, value: Value) -> str:
        if value is None:
            return "NULL"
        if isinstance(value, bool):
            return self.dialect.booleans[value]
        if isinstance(value, str):
            return self.dialect.text(value)
        return self.number(value) if isinstance(value, float) else str(value)

    def condition(self, tests: Sequence[Test], wraps: bool = True) -> str:
        """The guards against NaN come last, where few rows reach them."""
        parts = [self.shared[test] for test in tests if test in self.shared] if self.shared else []
        spelled = [self._test(test) for test in tests if not self.shared or test not in self.shared]
        parts += [holds for holds, _ in spelled] + list(dict.fromkeys(guard for _, guard in spelled if guard))
        return ("\n      AND " if wraps and sum(map(len, parts)) >= _LONGEST_CONDITION else " AND ").join(parts)

    def alone(self, test: Test) -> str:
        """A bound is one comparison once an infinity stands in for missing, and the engine shares that work."""
        infinities = self.dialect.infinities
        if not isinstance(test, Range) or (test.lower and test.upper) or test.or_codes or not infinities:
            return self.condition([test], wraps=False)
        stand_in = infinities[bool(test.lower) == test.or_missing]
        return f"COALESCE({self.names[test.feature]}, {stand_in}) {comparisons(test, self.number)[0]}"

    def _nan(self, name: str) -> Nan | None:
        """A working column holds none."""
        is_number = name in self._reads and self.features[name].kind in (Kind.NUMBER, Kind.INTEGER)
        return self.dialect.nan if is_number else None

    def _test(self, test: Test) -> tuple[str, str | None]:
        if parts := split_codes(test):
            return f"({' OR '.join(self.condition([part], wraps=False) for part in parts)})", None
        x = self.names[test.feature]
        kind = self.flow.tested[test.feature].kind
        nan = self._nan(test.feature)
        missing = f"{x} IS NULL" + (f" OR {nan.test.format(x)}" if nan else "")
        not_nan = nan.negated.format(x) if nan else None
        if isinstance(test, Missing):
            return (not_nan or f"{x} IS NOT NULL") if test.negated else f"({missing})", None
        if isinstance(test, Members):
            holds = self._among(x, kind, test.members, test.negated)
            passes_nan = test.negated
        else:
            holds = " AND ".join(f"{x} {comparison}" for comparison in comparisons(test, self.number))
            passes_nan = test.upper is None and (nan is None or nan.order == "largest")
        is_unsure = nan is not None and nan.order == "unsure"
        if test.or_missing:
            return f"({holds} OR {f'{x} IS NULL' if passes_nan and not is_unsure else missing})", None
        return holds, not_nan if passes_nan or is_unsure else None

    def _among(self, x: str, kind: Kind, members: tuple[Label, ...], negated: bool = False) -> str:
        if not members:
            return f"{x} IS NOT NULL" if negated else "1 = 0"
        string = self.dialect.member or self.dialect.text
        literals = (string(member) if isinstance(member, str) else self._code(kind, member) for member in members)
        return f"{x} {'NOT IN' if negated else 'IN'} ({', '.join(literals)})"

    def _code(self, kind: Kind, member: int) -> str:
        return str(int(member)) if kind is Kind.BOOLEAN else self.number(float(member))

    def _value(self, feature: Feature, arms: str = "") -> str:
        """The input, or NULL for what it declares missing. `arms` end the CASE, with {0} for the input."""
        x = f"v.{self._aliases[feature.name]}" if self.dialect.reads_once else self._reads[feature.name]
        missing = [f"{x} BETWEEN {self.number(low)} AND {self.number(high)}" for low, high in feature.missing_ranges]
        missing += [self._among(x, feature.kind, feature.missing_members)] if feature.missing_members else []
        if not missing:
            return f"CASE {arms.format(x)} END" if arms else x
        return f"CASE WHEN {' OR '.join(missing)} THEN NULL {(arms or 'ELSE {0}').format(x)} END"


def _possible_flags(flow: Flow) -> set[str]:
    """The numbers that are only ever compared with 0, 1 or a half, so that a table may hold them as booleans."""
    flags = {feature.name for feature in flow.inputs if feature.kind in (Kind.NUMBER, Kind.INTEGER)}
    flags -= {name for step in flow.steps if isinstance(step, Let) for name in step.needs}
    for test in (test for match in flow.matches() for rule in match.rules.rules for test in rule.tests):
        if test.feature in flags and not isinstance(test, Missing):
            values = (
                test.members if isinstance(test, Members) else [end.value for end in (test.lower, test.upper) if end]
            )
            if any(min(abs(float(value) - usual) for usual in (0, 0.5, 1)) > 1e-6 for value in values):
                flags.remove(test.feature)
    return flags

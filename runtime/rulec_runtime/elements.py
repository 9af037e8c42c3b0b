"""What a program is made of. Other packages take these names from `ir`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property, wraps
from graphlib import TopologicalSorter
from typing import Any, TypeVar

Label = str | int | bool
"""A class label or a member of a category set."""

Outcome = Label | float | tuple[float, ...]
"""A class, a regression value or, in a sum, the numbers that a rule adds to the scores."""


class Kind(StrEnum):
    NUMBER = "number"
    CATEGORY = "category"
    INTEGER = "integer category"
    BOOLEAN = "boolean"
    DATE = "date"
    TIMESTAMP = "timestamp"

    @property
    def is_date(self) -> bool:
        return self in (Kind.DATE, Kind.TIMESTAMP)


@dataclass(frozen=True, slots=True)
class CellFormat:
    """How table files write a column: its unit (% or a currency), decimal mark, and words that mean missing.

    `date` is the `strptime` pattern of dates that are not in ISO 8601.
    """

    unit: str = ""
    decimal: str = ""
    missing: tuple[str, ...] = ()
    date: str = ""


@dataclass(frozen=True, slots=True)
class SpecialCode:
    """A value of a number that is no amount, such as -9 for "no accounts"."""

    value: float
    reason: str | None = None


@dataclass(frozen=True, slots=True)
class Feature:
    """An input column, with the closed ranges or the members that also mean missing.

    Before `rules 3`, a feature has no `format`, so nothing is known of its unit. The missing members of a date are
    days in ISO 8601. `order` ranks the members of a category for learners and checks, and lets reasons name them.
    """

    name: str
    kind: Kind
    missing_ranges: tuple[tuple[float, float], ...] = ()
    missing_members: tuple[Label, ...] = ()
    format: CellFormat | None = field(default=None, compare=False)
    special: tuple[SpecialCode, ...] = ()
    order: tuple[Label, ...] = ()

    @property
    def codes(self) -> tuple[float, ...]:
        return tuple(code.value for code in self.special)


@dataclass(frozen=True, slots=True)
class Name:
    name: str


@dataclass(frozen=True, slots=True)
class DateConstant:
    text: str  # in ISO 8601
    seconds: float


@dataclass(frozen=True, slots=True)
class Call:
    """`function` is one of + - * /, "negative", or the name of a function."""

    function: str
    arguments: tuple[Formula, ...]


Formula = Call | Name | DateConstant | float


@dataclass(frozen=True, slots=True)
class Derived:
    """A number that a `let` works out from others."""

    name: str
    formula: Formula


def names_of(formula: Formula) -> Iterator[str]:
    waiting = [formula]
    while waiting:
        part = waiting.pop()
        if isinstance(part, Name):
            yield part.name
        elif isinstance(part, Call):
            waiting += part.arguments[::-1]


@dataclass(frozen=True, slots=True)
class Target:
    """What is predicted. A regression has no classes."""

    name: str
    classes: tuple[Label, ...] = ()
    format: CellFormat | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class Bound:
    """A finite threshold; a closed bound admits the threshold itself."""

    value: float
    closed: bool


@dataclass(frozen=True, slots=True)
class Range:
    """Of its feature's special codes, it holds for those in `or_codes` and for no other."""

    feature: str
    lower: Bound | None = None
    upper: Bound | None = None
    or_missing: bool = False
    or_codes: tuple[float, ...] = ()


@dataclass(frozen=True, slots=True)
class Members:
    """On a number, the members are special codes."""

    feature: str
    members: tuple[Label, ...]
    negated: bool = False
    or_missing: bool = False


@dataclass(frozen=True, slots=True)
class Missing:
    feature: str
    negated: bool = False


Test = Range | Members | Missing


@dataclass(frozen=True, slots=True)
class Rule:
    """A conjunction of tests and its outcome. `probabilities` follow the order of the classes.

    `weight` is the training weight that reached the leaf of an imported tree.
    """

    id: str
    tests: tuple[Test, ...]
    outcome: Outcome
    reason: str | None = None
    rows: int | None = None
    probabilities: tuple[float, ...] | None = None
    weight: float | None = None

    @property
    def length(self) -> int:
        """The number of conditions; an interval counts as two."""
        intervals = sum(1 for test in self.tests if isinstance(test, Range) and test.lower and test.upper)
        return len(self.tests) + intervals


@dataclass(frozen=True, slots=True)
class RuleList:
    """Rules in order, then a default with no tests.

    In a sum, a list with a `slot` adds one number to that score; any other adds to every score.
    Reasons count from its `average`.
    """

    name: str
    rules: tuple[Rule, ...]
    default: Rule
    slot: int | None = None
    average: float | None = None

    @property
    def all_rules(self) -> tuple[Rule, ...]:
        return (*self.rules, self.default)


@dataclass(frozen=True, slots=True)
class Term:
    """Adds slope * (value - centre) to each score of a sum. A missing value is the `fill`, or else the centre."""

    feature: str
    slopes: tuple[float, ...]
    centre: float = 0.0
    fill: float | None = None
    reason: str | None = None

    @property
    def stand_in(self) -> float:
        return self.centre if self.fill is None else self.fill


@dataclass(frozen=True, slots=True)
class Vote:
    """Every rule that holds casts one vote. Of tied classes, the first in `ties` wins."""

    ties: tuple[Label, ...]


class Link(StrEnum):
    """From raw scores to probabilities, or to the prediction of a regression."""

    IDENTITY = "identity"
    LOGISTIC = "logistic"
    SOFTMAX = "softmax"
    EXP = "exp"
    SQUARE = "square"  # keeps the sign: score * |score|
    NONE = "none"  # a classifier that gives no probabilities


@dataclass(frozen=True)
class Sum:
    """score = (start + each list's outcome + each term, in order) / divisor * scale + bias.

    With `float32`, the start, the outcomes and each addition of one are rounded to single precision.
    A classifier with a `cutoff` has one score, and gives its second class above the cutoff;
    one without has a score per class, and gives the first largest.
    `bias` is empty or as long as `start`; `slope` multiplies the score inside the logistic link.
    With a `calibration` (a, b), that link's probability p becomes 1 / (1 + exp(-(a * p + b))).
    `exposure` names a number that multiplies the prediction, and is 1 where it is missing.
    `reasons` is 1 if what raises the score is a reason against a row, -1 if what lowers it is, and 0 for no reasons.
    """

    start: tuple[float, ...]
    float32: bool = False
    divisor: float = 1.0
    scale: float = 1.0
    bias: tuple[float, ...] = ()
    link: Link = Link.IDENTITY
    slope: float = 1.0
    cutoff: Bound | None = None
    calibration: tuple[float, ...] = ()
    exposure: str | None = None
    reasons: int = 0


@dataclass(frozen=True)
class Card:
    """A sum in points: `base`, plus what each list adds. `cards.card_sum` gives its `Sum`.

    For two classes, more points mean less risk. A row is `flagged` if it has fewer points than `below`. The odds
    against that class are `odds` to 1 `at` that many points, and `double` more points double them.
    A regression has no `flagged` class, and predicts its points times `unit`.
    In a `rising` card, more points mean more risk: a row is flagged above `below`, and `double` more halve the odds.
    """

    base: float
    flagged: Label | None = None
    below: float = 0
    odds: float = 50.0
    at: float = 600.0
    double: float = 20.0
    unit: float = 1.0
    rising: bool = False


class Rates(StrEnum):
    """What the stated probabilities estimate."""

    LABELS = "labels"  # the rate of the true classes
    MODEL = "model"  # the mean probability of the model that the rules imitate


Record = tuple[tuple[str, tuple[Label | float, ...]], ...]
"""Names, each with its values."""


@dataclass(frozen=True, slots=True)
class Curve:
    """The quality that a learner reached at each number of rules."""

    measure: str
    points: tuple[tuple[int, float], ...]


@dataclass(frozen=True, slots=True)
class Seen:
    """The categories of a feature in the rows that were learned from. Only a card's reasons can name them."""

    feature: str
    members: tuple[Label, ...]


@dataclass(frozen=True, repr=False)
class Structure:
    """One first-match list, a vote of one list's rules, or a sum of lists.

    With `cuts`, the classes are levels of a number: each holds the values up to and including its cut.
    `made` says how the program was learned, and `measured` for which rules its statistics were measured.
    """

    features: tuple[Feature, ...]
    target: Target
    lists: tuple[RuleList, ...]
    combine: Vote | Sum | None = None
    notes: tuple[str, ...] = ()
    curve: Curve | None = None
    seen: tuple[Seen, ...] = ()
    cuts: tuple[float, ...] = ()
    card: Card | None = None
    rates: Rates | None = None
    made: Record = field(default=(), compare=False)
    measured: Record = field(default=(), compare=False)
    lets: tuple[Derived, ...] = ()
    terms: tuple[Term, ...] = ()
    decisions: tuple[RuleList, ...] = ()

    @cached_property
    def rules(self) -> tuple[Rule, ...]:
        """The rules, without the default."""
        return tuple(rule for rule_list in self.lists for rule in rule_list.rules)

    @cached_property
    def variables(self) -> dict[str, Feature]:
        """The columns and the derived values, by name."""
        derived = (Feature(let.name, Kind.NUMBER) for let in self.lets)
        return {feature.name: feature for feature in (*self.features, *derived)}

    @cached_property
    def tested(self) -> tuple[Feature, ...]:
        """The columns and the derived values that the model uses directly."""
        used = {test.feature for rule in self.rules for test in rule.tests} | {term.feature for term in self.terms}
        exposure = self.combine.exposure if isinstance(self.combine, Sum) else None
        return tuple(feature for name, feature in self.variables.items() if name in used or name == exposure)

    @cached_property
    def inputs(self) -> tuple[Feature, ...]:
        """The columns that scoring requires, for the model, its formulas and its decisions."""
        return tuple(feature for feature in self.features if feature.name in self._needed)

    @cached_property
    def needed_lets(self) -> tuple[Derived, ...]:
        """The derived values that scoring requires, each after those that it uses."""
        lets = {let.name: let for let in self.lets if let.name in self._needed}
        order = TopologicalSorter({name: list(names_of(let.formula)) for name, let in lets.items()}).static_order()
        return tuple(lets[name] for name in order if name in lets)

    def sources(self, name: str) -> tuple[str, ...]:
        """The columns behind a derived value, or a column itself."""
        behind = self._behind([name])
        return tuple(feature.name for feature in self.features if feature.name in behind)

    def variable_named(self, name: str) -> str | None:
        """The variable that a decision's test names. `column_` before a name tells it from an output."""
        return next((found for found in (name, name.removeprefix("column_")) if found in self.variables), None)

    @cached_property
    def _needed(self) -> set[str]:
        tests = (test for decision in self.decisions for rule in decision.rules for test in rule.tests)
        decided_by = (self.variable_named(test.feature) for test in tests)
        return self._behind(
            [*(feature.name for feature in self.tested), *(name for name in decided_by if name is not None)]
        )

    def _behind(self, waiting: list[str]) -> set[str]:
        formulas = {let.name: let.formula for let in self.lets}
        found = set()
        while waiting:
            if (name := waiting.pop()) not in found:
                found.add(name)
                waiting += names_of(formulas.get(name, 0.0))
        return found


Result = TypeVar("Result")


def once_per_program(work: Callable[[Structure], Result]) -> Callable[[Structure], Result]:
    """Keep a function's result with the program, as `cached_property` does."""

    @wraps(work)
    def kept(program: Structure) -> Result:
        results: dict[str, Any] = vars(program)
        if work.__name__ not in results:
            results[work.__name__] = work(program)
        return results[work.__name__]  # type: ignore[no-any-return]

    return kept


def has_probabilities(program: Structure) -> bool:
    if isinstance(program.combine, Sum):
        return bool(program.target.classes) and program.combine.link is not Link.NONE
    return program.combine is None and program.lists[0].default.probabilities is not None


def every_rule(program: Structure) -> Iterator[Rule]:
    """All rules of all lists, defaults included."""
    for rule_list in program.lists:
        yield from rule_list.all_rules

"""What a program is made of. Other packages take these names from `ir`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

Label = str | int | bool
"""A class label or a member of a category set."""

Outcome = Label | float | tuple[float, ...]
"""A class, a regression value or, in a sum, the numbers that a rule adds to the scores."""


class Kind(StrEnum):
    NUMBER = "number"
    CATEGORY = "category"
    INTEGER = "integer category"
    BOOLEAN = "boolean"


@dataclass(frozen=True, slots=True)
class CellFormat:
    """How table files write a column: its unit (% or a currency), decimal mark, and words that mean missing."""

    unit: str = ""
    decimal: str = ""
    missing: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Feature:
    """An input column, with the closed ranges or the members that also mean missing.

    Before `rules 3`, a feature has no `format`, so nothing is known of its unit.
    """

    name: str
    kind: Kind
    missing_ranges: tuple[tuple[float, float], ...] = ()
    missing_members: tuple[Label, ...] = ()
    format: CellFormat | None = field(default=None, compare=False)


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
    feature: str
    lower: Bound | None = None
    upper: Bound | None = None
    or_missing: bool = False


@dataclass(frozen=True, slots=True)
class Members:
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
    """A conjunction of tests and its outcome. `probabilities` follow the order of the classes."""

    id: str
    tests: tuple[Test, ...]
    outcome: Outcome
    reason: str | None = None
    rows: int | None = None
    probabilities: tuple[float, ...] | None = None

    @property
    def length(self) -> int:
        """The number of conditions; an interval counts as two."""
        intervals = sum(1 for test in self.tests if isinstance(test, Range) and test.lower and test.upper)
        return len(self.tests) + intervals


@dataclass(frozen=True, slots=True)
class RuleList:
    """Rules in order, then a default with no tests.

    In a sum, a list with a `slot` adds one number to that score; any other adds to every score.
    """

    name: str
    rules: tuple[Rule, ...]
    default: Rule
    slot: int | None = None

    @property
    def all_rules(self) -> tuple[Rule, ...]:
        return (*self.rules, self.default)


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
    """score = (start + each list's outcome, in order) / divisor * scale + bias.

    With `float32`, the start, the outcomes and each addition are rounded to single precision.
    A classifier with a `cutoff` has one score, and gives its second class above the cutoff;
    one without has a score per class, and gives the first largest.
    `bias` is empty or as long as `start`; `slope` multiplies the score inside the logistic link.
    With a `calibration` (a, b), that link's probability p becomes 1 / (1 + exp(-(a * p + b))).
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


@dataclass(frozen=True)
class Card:
    """A sum in whole points: `base`, plus what each list adds. `cards.card_sum` gives its `Sum`.

    For two classes, more points mean less risk. A row is `flagged` if it has fewer points than `below`. The odds
    against that class are `odds` to 1 `at` that many points, and `double` more points double them.
    A regression has no `flagged` class, and predicts its points times `unit`.
    """

    base: int
    flagged: Label | None = None
    below: int = 0
    odds: float = 50.0
    at: float = 600.0
    double: float = 20.0
    unit: float = 1.0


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
    """The categories of a feature in the rows that were learned from. They change no answer."""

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

    @cached_property
    def rules(self) -> tuple[Rule, ...]:
        """The rules, without the default."""
        return tuple(rule for rule_list in self.lists for rule in rule_list.rules)

    @cached_property
    def inputs(self) -> tuple[Feature, ...]:
        """The features that some rule tests: the only ones that scoring requires."""
        tested = {test.feature for rule in self.rules for test in rule.tests}
        return tuple(feature for feature in self.features if feature.name in tested)


def has_probabilities(program: Structure) -> bool:
    if isinstance(program.combine, Sum):
        return bool(program.target.classes) and program.combine.link is not Link.NONE
    return program.combine is None and program.lists[0].default.probabilities is not None


def every_rule(program: Structure) -> Iterator[Rule]:
    """All rules of all lists, defaults included."""
    for rule_list in program.lists:
        yield from rule_list.all_rules

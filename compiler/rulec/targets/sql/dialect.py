"""What can be special to an engine. The generator reads these fields, and knows no engine by name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from rulec.targets.sql import literals
from rulec_runtime.branches import MAX_NESTING
from rulec_runtime.ir import Kind


@dataclass(frozen=True)
class Cascade:
    """Each stage is a common table expression that selects the one before, and adds columns to it.

    `fence` ends a stage. It keeps the planner from copying the stage's expressions into each place that uses them,
    but lets a filter through to the table. In it, {table} is the table and {nulls} a NULL for each column added.
    `fenced` does the same by standing round the stage's first column.
    `exclude` is the keyword that drops working columns from *.
    """

    fence: str = ""
    fenced: str = "{}"
    exclude: str | None = None


@dataclass(frozen=True)
class Lateral:
    """Each stage is joined to the row, between these two texts, of which the second has {} for its name."""

    opening: str
    closing: str


@dataclass(frozen=True)
class Join:
    """A list's outputs are a table with a row for each rule, joined on the number of the rule that decides."""

    beside: Lateral | None = None  # where that number is worked out, if the join would do it twice


@dataclass(frozen=True)
class Nan:
    """NaN, in an engine that has it, and the tests for it; {} is the value."""

    literal: str
    test: str
    negated: str
    order: Literal["largest", "none", "unsure"]  # it passes every lower bound, no bound, or any test at all
    as_null: str = (
        ""  # the arms of a CASE that gives any value but NaN, where that costs less than a guard on each test
    )


@dataclass(frozen=True)
class Sorting:
    """How rows of a value, a place and a label become an array, the largest value first and then the earliest place."""

    row: str
    array: str  # round the rows
    item: str  # the label in an array at a place, from 1
    above: int = 0  # up to so many values, counting is faster


@dataclass(frozen=True, kw_only=True)
class Dialect:
    title: str
    has_been_run: bool

    # Names
    quote: Callable[[str], str]
    name_flaw: Callable[[str], str | None] = lambda _: None
    names_ignore_case: bool = True

    # Values
    read: dict[Kind, str]  # how a column of each kind is made comparable; {} is the column
    number: Callable[[float], str] = literals.with_exponent
    text: Callable[[str], str] = literals.standard_string
    member: Callable[[str], str] | None = None  # for text to compare with, if it is written otherwise
    double: str = "DOUBLE"
    varchar: str = "VARCHAR"
    read_flag: str = ""  # for a number that the table may hold as a boolean, if `read` would refuse that
    boolean: str = "BOOLEAN"
    booleans: tuple[str, str] = ("FALSE", "TRUE")
    nan: Nan | None = None
    infinities: tuple[str, str] | None = None
    smallest: float = 0.0  # the least size of a double other than 0

    # Arithmetic
    single: str = "REAL"
    rounding: Literal["native", "cast", "loop"] | None = "native"  # how a sum is rounded to float32 at each step
    ballots: tuple[str, str] = ("0", "1")  # what a rule of a vote adds to its count
    operators: Mapping[str, str] = field(default_factory=dict)  # those that it spells otherwise than `Spelling` does
    sorting: Sorting | None = None  # without it, a value's place is found by counting the larger ones
    one_if: str = "CASE WHEN {} THEN 1 ELSE 0 END"

    # The plan
    decision: Cascade | Lateral | Join = Cascade()  # where a list works out its rule; it must add no column to *
    stages: Cascade | Lateral = Cascade()  # where any other flow works out its values
    array: tuple[str, str] | None = None  # stands round constants to take the one at {}; otherwise a CASE does
    records: bool = False  # whether such an array can hold a rule's outputs together, to be taken by their places
    constants: Literal["values", "derived", "union", "structs"] = "derived"  # the macro that lays out such a table
    sealed_score: str = "{}"  # stands round a sum's score, to keep a filter on it from being moved into the stages
    sealed_list: str = "{}"  # stands round a list's column, to keep its CASE from being moved into the sum
    reads_once: bool = False  # whether `read` is so long that a subquery should hold it, once for each column
    shares_tests: bool = False  # whether a sum works out each common test once, as a working column
    column_per_list: bool = False  # whether a sum works out each list as a working column

    # Limits
    nesting: int = MAX_NESTING
    most_stages: int = 1_000
    most_tests: int | None = None  # in the expression for one list
    most_words: int | None = None  # names and constants in one expression
    most_characters: int | None = None
    most_view_characters: int | None = None  # where a view is held to less
    freezes_views: bool = False  # whether * in a view keeps the places that the columns had when it was made
    dbt_needs_ascii: bool = False
    size_limit: str = "takes about {:,} unless its limit is raised"  # ends the warning about a longer statement

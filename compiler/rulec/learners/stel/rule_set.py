"""The unordered rules that pass between the stages."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulec.coverage.conditions import Conditions, distinct_rows
from rulec.coverage.to_tests import to_tests
from rulec.tables.table import Levels
from rulec_runtime.batch import outcome_array
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Bound, Feature, Range, Target, Test
from rulec_runtime.text import counted, format_condition, number_text

_RULES_SHOWN = 20


@dataclass(frozen=True, eq=False, repr=False)
class RuleSet:
    """Candidate rules, or bare conditions. It is not a program: it has no order and no default.

    The public part is `to_frame()`, `len(rules)` and `rules[which]`.
    """

    features: tuple[Feature, ...]
    levels: Levels
    conditions: Conditions
    counts: NDArray[np.int64]  # how often each rule was extracted
    target: Target | None = None
    outcomes: NDArray[Any] | None = None  # positions in the target's classes, or numbers
    statistics: Mapping[str, NDArray[Any]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.conditions)

    def __getitem__(self, which: Any) -> "RuleSet":
        """Some of the rules, by a position, a slice, a list of positions or a mask."""
        index = np.atleast_1d(np.arange(len(self))[which])
        return replace(
            self,
            conditions=self.conditions.take(index),
            counts=self.counts[index],
            outcomes=None if self.outcomes is None else self.outcomes[index],
            statistics={name: values[index] for name, values in self.statistics.items()},
        )

    def to_frame(self) -> pd.DataFrame:
        """A row per rule: its condition in the rule language, its prediction and its figures."""
        columns: dict[str, Any] = {"condition": [format_condition(tests) for tests in tests_of(self)]}
        if self.target is not None and self.outcomes is not None:
            columns["prediction"] = predictions(self.target, self.outcomes)
        return pd.DataFrame({**columns, **figures(self)})

    def __repr__(self) -> str:
        shown = self[:_RULES_SHOWN].to_frame().to_string() if len(self) else ""
        return f"{_heading(self)}\n{shown}".rstrip()

    def _repr_html_(self) -> str:
        return f"<p>{_heading(self)}</p>" + self[:_RULES_SHOWN].to_frame().to_html()


def _heading(rules: RuleSet) -> str:
    size = counted(len(rules), "condition" if rules.outcomes is None else "rule")
    return f"RuleSet of {size}" + (f"; the first {_RULES_SHOWN}:" if len(rules) > _RULES_SHOWN else "")


def figures(rules: RuleSet) -> dict[str, NDArray[Any]]:
    return {"length": rules.conditions.lengths, **rules.statistics, "count": rules.counts}


def predictions(target: Target, outcomes: NDArray[Any]) -> NDArray[Any]:
    return outcome_array(target.classes)[outcomes] if target.classes else outcomes


def tests_of(rules: RuleSet) -> list[tuple[Test, ...]]:
    return [tuple(map(_as_written, tests)) for tests in to_tests(rules.conditions, rules.features, rules.levels)]


def _as_written(test: Test) -> Test:
    """Arrays hold a user's `x < 5` as `x <= 4.999999999999999`. Both cover the same doubles; this gives the first."""
    if not isinstance(test, Range):
        return test
    return replace(test, lower=test.lower and _shorter(test.lower), upper=test.upper and _shorter(test.upper))


def _shorter(bound: Bound) -> Bound:
    above = float(np.nextafter(bound.value, np.inf)) + 0.0
    is_shorter = np.isfinite(above) and len(number_text(above)) < len(number_text(bound.value))
    return Bound(above, not bound.closed) if is_shorter else bound


def merged(rules: RuleSet) -> RuleSet:
    """Each rule once, in its first place, with the counts of its repeats. Rules with no test are dropped."""
    keys = np.sort(rules.conditions.ids, axis=1)
    if rules.outcomes is not None:
        keys = np.column_stack([keys, np.unique(rules.outcomes, return_inverse=True)[1]])
    first, which = distinct_rows(keys)
    counts = np.bincount(which, rules.counts, len(first)).astype(np.int64)
    first = np.sort(first)
    return replace(rules, counts=counts[which])[first[rules.conditions.lengths[first] > 0]]


def ranked(rules: RuleSet, by: tuple[str, ...]) -> RuleSet:
    """Best first: a low error or length, and a high value of anything else. Ties keep their order."""
    known = figures(rules)
    if not by:
        raise RulecError(f"name a figure to rank by: {', '.join(known)}")
    if unknown := [name for name in by if name not in known]:
        advice = "" if "error" in known else "; measure the rules to get frequency and error"
        raise RulecError(f"cannot rank by {unknown[0]!r}: these rules have {', '.join(known)}{advice}")
    return rules[np.lexsort([known[name] * (1 if name in ("error", "length") else -1) for name in reversed(by)])]

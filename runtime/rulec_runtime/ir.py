"""The intermediate representation: what learners produce and targets consume."""

from __future__ import annotations

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

from rulec_runtime.elements import (
    Bound,
    Call,
    Card,
    CellFormat,
    Curve,
    DateConstant,
    Derived,
    Feature,
    Formula,
    Kind,
    Label,
    Link,
    Members,
    Missing,
    Name,
    Outcome,
    Range,
    Rates,
    Record,
    Rule,
    RuleList,
    Seen,
    SpecialCode,
    Structure,
    Sum,
    Target,
    Term,
    Test,
    Vote,
    every_rule,
    has_probabilities,
)
from rulec_runtime.errors import RulecError
from rulec_runtime.notebook import html_table
from rulec_runtime.pickles import teach_to_unpickle

if TYPE_CHECKING:
    from numpy.typing import NDArray

__all__ = [
    "Bound",
    "Call",
    "Card",
    "CellFormat",
    "Curve",
    "DateConstant",
    "Derived",
    "Feature",
    "Formula",
    "Kind",
    "Label",
    "Link",
    "Members",
    "Missing",
    "Name",
    "Outcome",
    "Program",
    "Range",
    "Rates",
    "Record",
    "Rule",
    "RuleList",
    "Seen",
    "SpecialCode",
    "Sum",
    "Target",
    "Term",
    "Test",
    "Vote",
    "every_rule",
    "has_probabilities",
]


@dataclass(frozen=True, repr=False)
class Program(Structure):
    """A model: one first-match list, a vote of one list's rules, or a sum of lists."""

    def predict(self, X: Any) -> NDArray[Any]:
        """The prediction for each row of a data frame or a mapping of columns."""
        from rulec_runtime.batch import evaluate

        return evaluate(self, X).predictions

    def predict_proba(self, X: Any) -> NDArray[Any]:
        """One column per class, in the order of `target.classes`."""
        from rulec_runtime.batch import evaluate

        if not has_probabilities(self):
            raise RulecError("these rules hold no class probabilities; use predict")
        probabilities = evaluate(self, X).probabilities
        assert probabilities is not None
        return probabilities

    def __reduce__(self) -> tuple[Any, ...]:
        """As its text, which every later release reads."""
        return _from_text, (import_module("rulec").dumps(self),)

    def __copy__(self) -> Program:
        return self

    def __deepcopy__(self, memo: Any) -> Program:
        return self

    def __repr__(self) -> str:
        return f"<Program predicting {self.target.name!r} with {len(self.rules)} rules>"

    def _repr_html_(self) -> str:
        return html_table(self)


def _from_text(text: str) -> Any:
    """Stored pickles name this function."""
    return import_module("rulec").parse(text)


teach_to_unpickle(globals())

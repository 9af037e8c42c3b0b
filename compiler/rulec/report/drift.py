"""How each rule's share of the rows, and its error, have moved on newer data."""

from dataclasses import dataclass

from rulec.evaluation.intervals import Estimate
from rulec.evaluation.segments import Group, Scored
from rulec.report.wording import label_words
from rulec_runtime.ir import Program, Sum


@dataclass(frozen=True)
class Movement:
    name: str
    before: Group
    after: Group

    @property
    def share_moved(self) -> bool:
        return _apart(self.before.share, self.after.share)

    @property
    def error_moved(self) -> bool:
        return _apart(self.before.error, self.after.error)


def movements(program: Program, before: Scored, after: Scored) -> list[Movement]:
    """One per rule. A sum has no deciding rule, so it has one per predicted class."""
    if isinstance(program.combine, Sum):
        names = [f"predicted {label_words(label)}" for label in program.target.classes]
        return list(map(Movement, names, before.predicted_as, after.predicted_as))
    return list(map(Movement, (rule.id for rule in program.lists[0].all_rules), before.rules, after.rules))


def _apart(before: Estimate | None, after: Estimate | None) -> bool:
    return before is not None and after is not None and before.is_apart_from(after)

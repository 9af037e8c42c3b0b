"""What a program gives for each row. `predict`, every target and the verifier take their outputs from here."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from rulec_runtime.cards import REASONS, is_whole
from rulec_runtime.elements import Label, Structure, Sum, every_rule, has_probabilities, once_per_program
from rulec_runtime.text import plain_text

_LARGEST_WHOLE = 2**31 - 1


class Type(StrEnum):
    NUMBER = "number"  # a double
    WHOLE = "whole"  # within 32 bits
    LARGE = "large"  # a class that is a larger integer
    TEXT = "text"
    TRUTH = "truth"


@dataclass(frozen=True)
class Output:
    """`part` is the attribute of an answer that holds it, at the given `place` if that is a sequence."""

    name: str
    type: Type
    part: str
    place: int | None = None
    label: Label | None = None  # the class of a probability
    is_void: bool = False  # a reason that no rule gives, for which a table needs no column

    @property
    def title(self) -> str:
        """The name of its column, in which a probability has its class."""
        return self.name if self.label is None else f"probability_{plain_text(self.label)}"

    @property
    def is_grouped(self) -> bool:
        """Whether a record holds it in one array or mapping with the others of its part."""
        return self.part in ("probabilities", "scores")


@once_per_program
def outputs_of(program: Structure) -> tuple[Output, ...]:
    classes = program.target.classes
    outputs = [Output("prediction", type_of(classes) if classes else Type.NUMBER, "prediction")]
    if program.combine is None:
        is_void = all(rule.reason is None for rule in every_rule(program))
        outputs += [Output("rule_id", Type.TEXT, "rule_id"), Output("reason", Type.TEXT, "reason", is_void=is_void)]
    for place, label in enumerate(classes if has_probabilities(program) else ()):
        outputs.append(Output(f"probability_{place + 1}", Type.NUMBER, "probabilities", place, label))
    for place in range(len(program.combine.start) if isinstance(program.combine, Sum) else 0):
        outputs.append(Output(f"score_{place + 1}", Type.NUMBER, "scores", place))
    if program.card:
        outputs.append(Output("points", Type.WHOLE if is_whole(program.card, program.lists) else Type.NUMBER, "points"))
    if program.card or (isinstance(program.combine, Sum) and program.combine.reasons):
        outputs += [Output(f"reason_{place + 1}", Type.TEXT, "card_reasons", place) for place in range(REASONS)]
    for number, decision in enumerate(program.decisions):
        name, rules = decision.name, decision.all_rules
        outputs += [
            Output(name, type_of(rule.outcome for rule in rules), "decisions", 3 * number),
            Output(f"{name}_rule_id", Type.TEXT, "decisions", 3 * number + 1),
            Output(f"{name}_reason", Type.TEXT, "decisions", 3 * number + 2),
        ]
    return tuple(outputs)


def type_of(values: Iterable[object]) -> Type:
    """The type that holds all of these values, which are of one kind. None is missing text."""
    first, *others = values
    if isinstance(first, bool):
        return Type.TRUTH
    if isinstance(first, int):
        return Type.WHOLE if all(abs(value) <= _LARGEST_WHOLE for value in (first, *others)) else Type.LARGE  # type: ignore[arg-type]
    return Type.NUMBER if isinstance(first, float) else Type.TEXT
